"""The one door from R. Errors and warnings go back as values, since reticulate would lose or clutter them."""

import warnings
from contextvars import copy_context
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import ace_py
from ace_py import AceError, AceWarning
from ace_py.wording import WORDING
from acecausal.results import to_r
from acecausal.wording import InR

_EXACT_INTEGERS = 2**53


class Abandoned(KeyboardInterrupt):
    """R is leaving one of the user's functions for a handler outside the call to Python."""


def answer(request: dict[str, Any]) -> dict[str, Any]:
    """R's words last only for the call, since Python code in the same session has its own."""
    return copy_context().run(_answer, request)


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    WORDING.set(InR())
    reply: dict[str, Any] = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", AceWarning)
        try:
            reply["value"] = to_r(from_r(request))
        except Abandoned:
            reply["abandoned"] = True
            reply["error"] = to_r(AceError("The call was interrupted inside one of your functions."))
        except AceError as error:
            reply["error"] = to_r(error)
        except Exception as error:
            reply["error"] = to_r(AceError(f"{type(error).__name__}: {error}"))
    reply["warnings"] = [to_r(warning.message) for warning in caught]
    return reply


def running() -> dict[str, Any]:
    return {"folder": Path(ace_py.__file__).parent, "version": ace_py.__version__}


def check(made: Any) -> None:
    """Making the argument was the check."""


def from_r(value: Any) -> Any:
    """Makes the calls that R describes, innermost first. R writes 80.0 for 80, so whole numbers become integers."""
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < _EXACT_INTEGERS else value
    if isinstance(value, list):
        return list(map(from_r, value))
    if not isinstance(value, dict):
        return value
    if ".call" in value:
        return resolve_name(value[".call"])(**from_r(value["arguments"] or {}), **(value["as_is"] or {}))
    return {name: from_r(item) for name, item in value.items()}
