"""From estimates and their variances to intervals that stay within what is possible."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ace_py.decisions.effect import Effect
from ace_py.maths.arrays import Floats


class Intervals(NamedTuple):
    value: Floats
    se: Floats
    lower: Floats
    upper: Floats

    def effects(self, names: Sequence[str], **shared: Any) -> list[Effect]:
        """One effect for each name. `shared` holds the other fields."""
        return [
            Effect(contrast=name, value=value, se=se, lower=lower, upper=upper, **shared)
            for name, value, se, lower, upper in zip(names, *np.array(self).tolist(), strict=True)
        ]


def t_quantile(freedom: Floats, level: float) -> Floats:
    from scipy.special import stdtrit

    return np.asarray(stdtrit(freedom, 0.5 + level / 2))


def intervals(value: Floats, variance: Floats, critical: Floats, contrasts: Floats, binary: bool) -> Intervals:
    """value +- critical x se, for `contrasts` (C, arms) along the last axis.

    Outcomes that never vary give a variance of 0, which is ignorance of the noise and not certainty.
    """
    se = np.sqrt(np.where(variance > 0, variance, np.inf))
    least, most = -np.inf, np.inf
    if binary:
        least, most = np.minimum(contrasts, 0).sum(axis=1), np.maximum(contrasts, 0).sum(axis=1)
    value = np.clip(value, least, most)
    return Intervals(value, se, np.maximum(value - critical * se, least), np.minimum(value + critical * se, most))
