"""A user's plain function as an estimator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ace_py.data.data import Data
from ace_py.data.sources import sources_of
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.estimators.analysed import compared_rows
from ace_py.estimators.base import Contrasts, Effect, Estimator, intervals, t_quantile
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
class OwnEstimator(Estimator):
    function: EstimatorFunction

    def __post_init__(self) -> None:
        if isinstance(self.function, type):
            raise AceError(f"estimator must be an object, not a class: write {self.function.__name__}().")
        self.name = plug_in_name(self.function)

    def unavailable(self, design: Design, data: Data) -> str | None:
        if design.estimand == "ate" and design.weights is None:
            return None
        return (
            f"The function {self.name!r} is given no weights, so it cannot honour the study's estimand. "
            "Write a subclass of ace.Estimator."
        )

    def estimate(self, design: Design, data: Data, contrasts: Contrasts, level: float) -> list[Effect]:
        analysed = compared_rows(design, data)
        # The function knows nothing of sources, whose levels differ, so it is given one alone.
        everyone, effects = np.array(analysed)[sources_of(data, analysed) == 0], []
        for name, contrast in zip(*contrasts, strict=True):
            pair = [int(contrast.argmin()), int(contrast.argmax())]
            if np.count_nonzero(contrast) != 2 or contrast[pair].tolist() != [-1, 1]:
                raise AceError(
                    f"The function {self.name!r} gives only the difference of two arms. For another contrast or scale, "
                    "write a subclass of ace.Estimator."
                )
            rows = everyone[np.isin(data.arm[everyone], pair)]
            if len(set(data.arm[rows].tolist())) < 2:
                raise AceError(f"The function {self.name!r} needs the study's own outcomes in both arms of {name!r}.")
            unknown = np.full(data.arms, np.nan)
            chances = np.array([data.probabilities.get(row, unknown)[pair] for row in rows.tolist()])
            x, treated = Scaling.of(data.x[rows])(data.x[rows]), data.arm[rows] == pair[1]
            units = TwoArms(x, treated, data.response(rows), chances[:, 1] / chances.sum(axis=1))
            value, se, df = self._checked(self.function(units))
            effects += intervals(value, se**2, t_quantile(df, level), contrast[None], design.family).effects(
                [name],
                df,
                estimand="ate",
                estimator=self.name,
                level=level,
                n=len(rows),
                left_out=len(data.completed) - len(everyone),
                population=f"the {len(rows)} units with outcomes",
            )
        return effects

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
