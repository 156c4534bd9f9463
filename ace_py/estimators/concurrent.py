"""Estimates after an arm has closed or been added. Each contrast has its own concurrent units."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ace_py.data.data import Data
from ace_py.design.arms import for_contrast
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.estimators.base import Contrasts, Effect


def concurrent_effects(
    design: Design, data: Data, contrasts: Contrasts, estimate: Callable[[Design, Data], list[Effect]]
) -> list[Effect]:
    """A new arm with no outcomes must not hold up the rest, so its row is empty, and its population says why."""
    found: dict[str, Effect] = {}
    reasons: dict[str, AceError] = {}
    for name, coefficients in zip(*contrasts, strict=True):
        try:
            (effect,) = estimate(*for_contrast(design, data, name, coefficients))
        except AceError as reason:
            reasons[name] = reason
        else:
            population = f"{effect.population}, by concurrent comparison"
            found[name] = replace(effect, population=population, left_out=len(data.completed) - effect.n)
    if not found:
        raise next(iter(reasons.values()))
    first = next(iter(found.values()))
    empty = replace(first, value=np.nan, se=np.inf, lower=-np.inf, upper=np.inf, p_value=np.nan, df=np.nan, n=0)
    return [
        found.get(name) or replace(empty, contrast=name, population=f"nobody. {reasons[name]}", left_out=0)
        for name in contrasts.names
    ]
