"""How a message names an option or a function, so that each front end can have it in its own words."""

from contextvars import ContextVar
from typing import Any


class Wording:
    """For the command line and Python together."""

    def option(self, name: str, value: Any) -> str:
        typed = "" if value is None or value is True else " " + _typed(value)
        return f"--{name.replace('_', '-')}{typed}, or {name}={'' if value is None else self.literal(value)}"

    def function(self, name: str) -> str:
        return name

    def literal(self, value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key!r}: {self.literal(item)}" for key, item in value.items()) + "}"
        return f"[{', '.join(map(_single, value))}]" if isinstance(value, list) else _single(value)


WORDING = ContextVar("wording", default=Wording())  # noqa: B039


def option(name: str, value: Any = None) -> str:
    """Such as "--real 999, or real=[999]"."""
    return WORDING.get().option(name, value)


def function(name: str) -> str:
    """From its name in Python, such as "Study.open"."""
    return WORDING.get().function(name)


def _single(value: Any) -> str:
    return f"{value:.12g}" if isinstance(value, float) else repr(value)


def _typed(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}={_typed(item)}" for key, item in value.items())
    return ",".join(map(_single, value)) or "''" if isinstance(value, list) else _single(value)
