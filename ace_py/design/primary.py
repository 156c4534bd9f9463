"""The primary analysis: the scales and estimators that it may name, and the null hypothesis that a margin sets."""

import re
from collections.abc import Sequence
from math import log
from typing import Any

from ace_py import checks
from ace_py.design.endpoints import Endpoint
from ace_py.errors import AceError, Unavailable
from ace_py.wording import option

RATIOS = ("ratio", "odds-ratio", "hazard-ratio")
"""The scales on which no effect is 1, and the standard error is that of the logarithm."""
SCALE_NAMES = ("difference", *RATIOS, "survival")
MONITORED = ("aipw", "difference", "ancova")
"""The estimators that planned looks can test. The first is the default, with a margin too."""
LEAST_LEVEL = 0.5
"""A lower level is an error rate, typed in its place."""
LEVEL_ADVICE = "The level is the interval's coverage: 0.95 for an alpha of 0.05, or of 0.025 on one side."
MOST_RATIO = 3
"""The factor by which a ratio's margin may differ from 1."""
_COMPARATOR = re.compile(r"(?<![a-z])(control|placebo|standard|reference|usual|sham|old|baseline)s?(?![a-z])")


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
    if has_looks and not LEAST_LEVEL <= level <= 0.9999:
        raise AceError(f"With interims, level must be from {LEAST_LEVEL} to 0.9999, not {level:g}. {LEVEL_ADVICE}")
    if level < LEAST_LEVEL:
        raise AceError(f"A design's level must be at least {LEAST_LEVEL}, not {level:g}. {LEVEL_ADVICE}")
    if has_margin and estimator not in (*MONITORED, "sequence"):
        raise AceError(
            f"With a margin, the estimator must be one of {', '.join(MONITORED)} or sequence. A model draws its "
            "estimate towards no effect, which would favour non-inferiority."
        )


def check_comparator(arms: Sequence[str]) -> None:
    """For a margin with no stated contrasts. With the arms reversed, a harmful treatment would pass."""
    first, *others = (set(_COMPARATOR.findall(arm.casefold())) for arm in arms)
    for arm, words in zip(arms[1:], others, strict=True):
        if words - first:
            raise AceError(
                f"The first arm is the comparator, so the margin would test whether {arm!r} is no worse than "
                f"{arms[0]!r}. Put the comparator first in arms. If that test is meant, state it with "
                f"{option('contrasts', [f'{arm} - {arms[0]}'])}."
            )


def null_at(margin: float, is_ratio: bool, benefit: float) -> float:
    """The difference, or the logarithm of the ratio, at the margin. `benefit` is the sign of a good effect."""
    if not margin:
        raise AceError("margin must be above 0. To test for superiority, leave it out.")
    if is_ratio and not 1 / MOST_RATIO <= margin <= MOST_RATIO:
        raise AceError(
            f"On this scale, margin is the ratio itself, from 1/{MOST_RATIO} to {MOST_RATIO}, and not {margin:g}. "
            f"For a harm of 10%, write {0.9 if benefit > 0 else 1.1}."
        )
    if is_ratio and benefit * log(margin) >= 0:
        side, example = ("below", 0.8) if benefit > 0 else ("above", 1.25)
        raise AceError(
            f"By the design's better, which is about the outcome itself, harm is a ratio {side} 1. So margin must be "
            f"{side} 1, such as {example}, and not {margin:g}."
        )
    return log(margin) if is_ratio else -benefit * margin
