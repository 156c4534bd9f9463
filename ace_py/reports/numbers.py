"""Numbers as a reader wants them: no more digits than are known."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, inf, isfinite, log10

from ace_py.inference.effects import Effect
from ace_py.inference.scales import SCALES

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
    """An effect as text."""

    contrast: str
    value: str
    size: str
    interval: str | None
    """None while it rules nothing out."""
    is_negative: bool
    excludes_zero: bool


def shown(effects: Sequence[Effect], scale: float = 1) -> list[Shown]:
    """The rows of one table, with the decimals that its narrowest interval needs."""
    reach = scale * min((effect.upper - effect.lower for effect in effects), default=0) / 2

    def end(bound: float, no_effect: float) -> str:
        # Which side of no effect an interval ends on is what the reader looks for, so rounding may not hide it.
        nearest = scale * min(abs(bound), abs(bound - no_effect))
        return number(scale * bound, min(reach, 10 * nearest) or reach) if isfinite(bound) else "\N{INFINITY}"

    def row(effect: Effect) -> Shown:
        is_ratio = SCALES[effect.scale].logarithmic
        precision = min(reach, effect.value) if is_ratio else reach
        bounded = effect.lower > 0 or isfinite(effect.upper - effect.lower)
        return Shown(
            effect.contrast,
            "\N{INFINITY}" if effect.value == inf else number(scale * effect.value, precision),
            number(scale * abs(effect.value), precision),
            f"{end(effect.lower, is_ratio)} to {end(effect.upper, is_ratio)}" if bounded else None,
            effect.value < 0,
            effect.lower > 0 or effect.upper < 0,
        )

    return list(map(row, effects))
