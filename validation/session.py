"""One embedded R with r_reference/ loaded, and plain data in and out of it. Nothing else imports rpy2."""

import os
import shutil
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ace_py.errors import AceError

HERE = Path(__file__).parent
REMEDY = "`make validate` builds the right R in .renv, from environment.yml; then use .renv/bin/python."


class RError(AceError):
    """R refused a call."""


@cache
def r() -> Any:
    """rpy2's low-level interface, started. Raises AceError if R, rpy2 or DiceKriging is missing."""
    own_r = Path(sys.prefix, "lib", "R")
    if own_r.is_dir():
        os.environ["R_HOME"] = str(own_r)  # A conda environment's rpy2 works with no other R.
    if find_spec("rpy2") is None:
        raise AceError(f"This Python has no rpy2. {REMEDY}")
    if "R_HOME" not in os.environ and shutil.which("R") is None:
        raise AceError(f"R was not found. {REMEDY}")
    try:
        from rpy2 import rinterface

        rinterface.initr()
    except (OSError, ImportError, RuntimeError, ValueError) as error:
        raise AceError(f"R did not start ({error}). {REMEDY}") from error
    if not rinterface.baseenv["requireNamespace"]("DiceKriging", quietly=True)[0]:
        raise AceError(f"The R in {os.environ.get('R_HOME')} has no DiceKriging. {REMEDY}")
    rinterface.evalr("options(show.error.messages = FALSE)")  # They come back as RError.
    for script in [*sorted(HERE.parent.glob("r_reference/*.R")), *sorted(HERE.glob("r/*.R"))]:
        rinterface.baseenv["source"](str(script))
    return rinterface


def call(function: str, *arguments: Any, **named: Any) -> Any:
    """Call an R function. Dicts and lists are R's lists, and every R vector comes back as an array."""
    target = r().evalr(function)
    try:
        return _from_r(target(*map(_to_r, arguments), **{name: _to_r(value) for name, value in named.items()}))
    except r().embedded.RRuntimeError as error:
        raise RError(f"R failed in {function}: {' '.join(str(error).split())}") from error


def installed(package: str) -> bool:
    return bool(call("requireNamespace", package, quietly=True).item())


def versions() -> str:
    return f"R {call('function() format(getRversion())').item()}, DiceKriging {call('kriging_version').item()}"


def _to_r(value: Any) -> Any:
    if value is None:
        return r().NULL
    if isinstance(value, dict):
        return r().baseenv["list"](**{name: _to_r(item) for name, item in value.items()})
    if isinstance(value, list):
        return r().baseenv["list"](*map(_to_r, value))
    if isinstance(value, str | bool):
        return value
    array = np.asarray(value, float)
    vector = r().FloatSexpVector(array.ravel(order="F").tolist())
    return r().baseenv["matrix"](vector, *array.shape) if array.ndim == 2 else vector


def _from_r(value: Any) -> Any:
    if value is r().NULL:
        return None
    if isinstance(value, r().ListSexpVector):
        items = [_from_r(item) for item in value]
        return items if value.names is r().NULL else dict(zip(value.names, items, strict=True))
    array = np.array(list(value))
    shape = r().baseenv["dim"](value)
    return array if shape is r().NULL else array.reshape(tuple(shape), order="F")
