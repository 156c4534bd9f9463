"""Turns covariates in their own units, with gaps, into the numbers that a model sees."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ace_py.maths.arrays import Floats, Ints


@dataclass(frozen=True)
class Scaling:
    """One value for each column: a gap takes `fill`, then x becomes (x - centre) / scale.

    A column of scale 0 is dropped. Each column that is `flagged` adds another, which says where the gaps were.
    """

    fill: list[float]
    centre: list[float]
    scale: list[float]
    flagged: list[int]

    @classmethod
    def of(cls, x: Floats, standardise: bool = True) -> "Scaling":
        fill, centre, scale, flagged = [], [], [], []
        for index, column in enumerate(x.T):
            known = column[~np.isnan(column)]
            if 0 < len(known) < len(column):
                flagged.append(index)
            fill.append(float(known.mean()) if len(known) else 0.0)
            middle, spread = _middle_and_spread(known, fill[-1]) if standardise else (0.0, 1.0)
            centre.append(middle)
            scale.append(spread)
        return cls(fill, centre, scale, flagged)

    def settings(self) -> dict[str, object]:
        return {"fill": self.fill, "centre": self.centre, "scale": self.scale, "flagged": self.flagged}

    @property
    def columns(self) -> tuple[list[bool], list[int]]:
        """Equal for two scalings whose results have the same columns."""
        return [scale > 0 for scale in self.scale], self.flagged

    def impute(self, x: Floats) -> Floats:
        return np.where(np.isnan(x), self.fill, x)

    def __call__(self, x: Floats) -> Floats:
        kept, fill, centre, scale = self._arrays
        scaled = x[:, kept]
        np.copyto(scaled, fill, where=np.isnan(scaled))
        scaled -= centre
        scaled /= scale
        return np.hstack([scaled, 2.0 * np.isnan(x[:, self.flagged])]) if self.flagged else scaled

    @cached_property
    def _arrays(self) -> tuple[Ints, Floats, Floats, Floats]:
        kept = np.flatnonzero(self.scale)
        fill, centre, scale = np.array([self.fill, self.centre, self.scale])[:, kept]
        return kept, fill, centre, scale


def _middle_and_spread(known: Floats, mean: float) -> tuple[float, float]:
    if len(known) == 0 or (low := known.min()) == (high := known.max()):
        return mean, 0.0
    # Dividing a rare indicator by its standard deviation would put its few units far from everybody.
    two_valued = ((known == low) | (known == high)).all()
    return mean, float((high - low) / 2 if two_valued else known.std())
