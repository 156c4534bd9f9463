"""A user's plain function as an estimator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ace_py.data.analysis_set import AnalysisSet
from ace_py.errors import AceError, Unavailable
from ace_py.estimators.base import Estimator, Means
from ace_py.gp.inference import Estimate
from ace_py.gp.linalg import Bools, Floats
from ace_py.gp.scaling import Scaling
from ace_py.plug_ins import plug_in_name


class TwoArms(NamedTuple):
    """The units with outcomes in the two arms of a contrast."""

    x: Floats
    """Standardised covariates, with missing values filled in and flagged: (n, d)."""
    treated: Bools
    """Whether the unit is in the arm that the contrast counts as positive."""
    y: Floats
    probability: Floats
    """The chance that it was, given one of the two. NaN where the study did not assign the unit."""


EstimatorFunction = Callable[[TwoArms], Any]
"""Gives the estimate and its standard error; or, for Student's t, a dictionary of `value`, `se` and `df`."""


@dataclass
class FunctionEstimator(Estimator):
    function: EstimatorFunction

    def __post_init__(self) -> None:
        if isinstance(self.function, type):
            raise AceError(f"estimator must be an object, not a class: write {self.function.__name__}().")
        self.name = plug_in_name(self.function)

    def arm_means(self, analysis: AnalysisSet) -> Means:
        analysis.check_arms()
        return _Differences(self.function, self.name, analysis.observed)


@dataclass(frozen=True)
class _Differences(Means):
    """What the `function` makes of each pair of arms."""

    function: EstimatorFunction
    name: str
    runs: AnalysisSet

    def linear(self, contrasts: Floats) -> Estimate:
        value, se, df = np.hstack([self._checked(self.function(self._two_arms(each))) for each in contrasts])
        return Estimate(value, se**2, df)

    def about(self, analysis: AnalysisSet, contrast: Floats) -> tuple[int, str]:
        return super().about(self.runs.take(contrast[self.runs.arm] != 0), contrast)

    def _two_arms(self, contrast: Floats) -> TwoArms:
        pair = [int(contrast.argmin()), int(contrast.argmax())]
        if np.count_nonzero(contrast) != 2 or contrast[pair].tolist() != [-1, 1]:
            raise Unavailable(
                f"The function {self.name!r} gives only the difference of two arms. For another contrast or scale, "
                "write a subclass of ace.Estimator."
            )
        runs = self.runs.take(np.isin(self.runs.arm, pair))
        chances = runs.probability[:, pair]
        return TwoArms(Scaling.of(runs.x)(runs.x), runs.arm == pair[1], runs.y, chances[:, 1] / chances.sum(axis=1))

    def _checked(self, result: Any) -> Floats:
        """The estimate, standard error and degrees of freedom: (3, 1).

        Three numbers must be named, since an estimate and the ends of its interval would pass for them.
        """
        try:
            if isinstance(result, Mapping) and result.keys() <= {"value", "se", "df"}:
                value, se, df = result["value"], result["se"], result.get("df", np.inf)
            else:
                (value, se), df = np.ravel(result), np.inf
            numbers = np.array([value, se, df], dtype=float).reshape(3, 1)
        except (TypeError, ValueError, KeyError):
            numbers = np.full((3, 1), np.nan)
        if not (np.isfinite(numbers[0]) and numbers[1] >= 0 and numbers[2] >= 1):
            raise AceError(
                f"The estimator {self.name!r} must return a finite estimate and its standard error, and no interval. "
                f"For Student's t, name them: {{'value': ..., 'se': ..., 'df': ...}}. It returned {result!r}."
            )
        return numbers
