"""The primary analysis: the scales and estimators that it may name, and the null hypothesis that a margin sets."""

from math import log
from typing import Any

from ace_py import checks
from ace_py.design.endpoints import Endpoint
from ace_py.errors import AceError, Unavailable

RATIOS = ("ratio", "odds-ratio", "hazard-ratio")
"""The scales on which no effect is 1, and the standard error is that of the logarithm."""
SCALE_NAMES = ("difference", *RATIOS, "survival")
MONITORED = ("aipw", "difference", "ancova")
"""The estimators that planned looks can test. The first is the default, with a margin too."""


def why_unsuited(scale: str, outcome: Endpoint) -> str | None:
    family = outcome.family
    if scale == "difference" or family.on_scale(scale):
        return None
    if scale not in ("ratio", "odds-ratio"):
        return f"The scale {scale!r} needs a time-to-event outcome, and {outcome.name!r} is {family.name}."
    if scale == "odds-ratio" and family.bounds != (0.0, 1.0):
        return f"An odds ratio needs a binary outcome or ordered levels, not a {family.name} one. Try 'ratio'."
    if family.pairwise:
        return "Ordered levels have no mean, so they have no ratio of means. Use the scale 'odds-ratio'."
    return None


def checked_scale(scale: Any, outcome: Endpoint) -> str:
    """None is the difference. One that does not suit the outcome is refused."""
    name = checks.one_of("scale", "difference" if scale is None else scale, SCALE_NAMES)
    if reason := why_unsuited(name, outcome):
        raise Unavailable(reason)
    return name


def check_tested(estimator: Any, level: float, has_looks: bool, has_margin: bool) -> None:
    """Refuses an estimator or a level under which planned looks, or a test against a margin, would not hold."""
    if has_looks and estimator not in MONITORED:
        raise AceError(f"With interims, the estimator must be one of {', '.join(MONITORED)}, whose level is known.")
    if has_looks and not 0.5 <= level <= 0.9999:
        raise AceError(f"With interims, level must be from 0.5 to 0.9999, not {level:g}.")
    if has_margin and estimator not in (*MONITORED, "sequence"):
        raise AceError(
            f"With a margin, the estimator must be one of {', '.join(MONITORED)} or sequence. A model draws its "
            "estimate towards no effect, which would favour non-inferiority."
        )


def null_at(margin: float, is_ratio: bool, benefit: float) -> float:
    """The difference, or the logarithm of the ratio, at the margin. `benefit` is the sign of a good effect."""
    if not margin:
        raise AceError("margin must be above 0. To test for superiority, leave it out.")
    if is_ratio and benefit * log(margin) >= 0:
        side, example = ("below", 0.8) if benefit > 0 else ("above", 1.25)
        raise AceError(
            f"By the design's better, which is about the outcome itself, harm is a ratio {side} 1. So margin must be "
            f"{side} 1, such as {example}, and not {margin:g}."
        )
    return log(margin) if is_ratio else -benefit * margin
