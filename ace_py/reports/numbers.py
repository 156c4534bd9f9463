"""Numbers as a reader wants them: no more digits than are known."""

from dataclasses import dataclass
from math import floor, isfinite, log10

from ace_py.decisions.effect import Effect

NONE = "\N{EN DASH}"


def count(number: int, noun: str = "") -> str:
    return f"{number:,} {noun}{'s' if noun and number != 1 else ''}".strip()


def share(fraction: float) -> str:
    """What is not quite none or all never reads as if it were."""
    if 0 < fraction < 0.005 or 0.995 <= fraction < 1:
        return "<1%" if fraction < 0.5 else ">99%"
    return f"{fraction:.0%}" if isfinite(fraction) else NONE


def number(value: float, precision: float | None = None) -> str:
    """Down to the second significant digit of `precision`. By default, three significant digits."""
    if not isfinite(value):
        return NONE
    precision = precision if precision and isfinite(precision) else abs(value) / 10 or 10
    decimals = 1 - floor(log10(precision))
    if decimals > 6 or abs(value) >= 1e12:
        text = f"{value:.{max(decimals + floor(log10(abs(value) or precision)), 1)}e}"
    else:
        text = f"{value:z,.{max(decimals, 0)}f}"
    return text.replace("-", "\N{MINUS SIGN}")


@dataclass(frozen=True)
class Shown:
    """An effect as text. A binary outcome's is in hundredths."""

    contrast: str
    value: str
    size: str
    interval: str | None
    """None while it is infinite."""
    sign: int
    excludes_zero: bool

    @classmethod
    def of(cls, effect: Effect, binary: bool) -> "Shown":
        scale = 100 if binary else 1
        reach = scale * (effect.upper - effect.lower) / 2
        value, size, lower, upper = (
            number(scale * figure, reach) for figure in (effect.value, abs(effect.value), effect.lower, effect.upper)
        )
        interval = f"{lower} to {upper}" if isfinite(reach) else None
        sign = (effect.value > 0) - (effect.value < 0)
        return cls(effect.contrast, value, size, interval, sign, effect.lower > 0 or effect.upper < 0)
