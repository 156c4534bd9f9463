"""Whether rounding could have decided between the scores.

Outcomes without noise leave so little variance that a posterior which was updated step by step, one that was built
afresh, and one on another machine can differ in a score's second digit.
"""

from typing import NamedTuple

import numpy as np

from ace_py.decisions.coin import TIE
from ace_py.maths.arrays import Bools, Floats, Ints
from ace_py.maths.posterior import Posterior

_TWINS_STAY_TIED = 1e-6
"""Identical units are rounded almost alike, so up to this error their tie is no close call."""


class Contest(NamedTuple):
    """What one decision compared: the units in `rows`, and then the arms of the best."""

    posterior: Posterior
    rows: Ints
    unit_scores: Floats
    arm_scores: Floats

    def is_close(self) -> bool:
        return self._is_close(self.unit_scores) or self.could_favour_another_arm()

    def could_choose(self, row: int) -> bool:
        """Whether other rounding could have chosen this unit."""
        contenders = self.rows[_near_best(self.unit_scores, TIE + self.posterior.rounding)]
        return self._is_close(self.unit_scores) and row in contenders

    def could_favour_another_arm(self) -> bool:
        return self._is_close(self.arm_scores)

    def _is_close(self, scores: Floats) -> bool:
        rounding = self.posterior.rounding
        safely_tied = _near_best(scores, TIE / 10).sum() if rounding < _TWINS_STAY_TIED else 1
        return bool(_near_best(scores, TIE + rounding).sum() > safely_tied)


def _near_best(scores: Floats, tolerance: float) -> Bools:
    top = scores.max()
    near: Bools = np.greater_equal(scores, top - tolerance * abs(top))
    return near
