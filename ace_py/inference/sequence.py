"""Confidence sequences: a normal mixture over standardised effects, with the variance unknown.

See Lai (1976) and Wang and Ramdas (2023). `information` is the number of equally randomised units that the data are
worth.
"""

from dataclasses import replace

import numpy as np

from ace_py.estimators.base import Effect
from ace_py.gp.linalg import Floats

_PRIOR_UNITS = 12.5
"""The sequence is then narrowest, against a fixed interval, at about 100 units."""


def critical_value(information: Floats, df: Floats, level: float) -> Floats:
    """Standard errors at which the mixture reaches 1 / (1 - level); infinite while the data are too few."""
    ratio = _PRIOR_UNITS / (information + _PRIOR_UNITS)
    root = ((1 - level) ** 2 * ratio) ** (1 / (df + 1))
    squared = np.divide(df * (1 - root), root - ratio, out=np.full(root.shape, np.inf), where=root > ratio)
    return np.asarray(np.sqrt(squared))


def sequence_effects(effects: list[Effect], information: Floats) -> list[Effect]:
    """With p-values that hold at every look: one over the mixture. The intervals are not Student's, so `df` is NaN."""
    ratio, df = _PRIOR_UNITS / (information + _PRIOR_UNITS), np.array([effect.df for effect in effects])
    squared = np.array([effect.value / effect.se for effect in effects]) ** 2
    p_values = np.minimum(((df + ratio * squared) / (df + squared)) ** ((df + 1) / 2) / np.sqrt(ratio), 1.0)
    return [replace(effect, p_value=p, df=np.nan) for effect, p in zip(effects, p_values.tolist(), strict=True)]
