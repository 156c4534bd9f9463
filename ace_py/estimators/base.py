"""What every estimator has in common: effects, and intervals that stay within what is possible."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from ace_py import checks
from ace_py.data.data import Data
from ace_py.design.design import Design
from ace_py.errors import AceWarning
from ace_py.gp.linalg import Floats
from ace_py.outcomes import Outcome

Result = TypeVar("Result")
_KEPT: WeakKeyDictionary[Data, dict[Hashable, tuple[Design, object, Any]]] = WeakKeyDictionary()


def kept(design: Design, data: Data, key: Hashable, make: Callable[[], Result], inputs: object = None) -> Result:
    """The result of `make`, until the study or other `inputs` change. One that refers to the data is never freed."""
    results, stamp = _KEPT.setdefault(data, {}), (data.revision, inputs)
    if key not in results or results[key][0] is not design or results[key][1] != stamp:
        results[key] = design, stamp, make()
    result: Result = results[key][2]
    return result


@dataclass(frozen=True)
class Effect:
    """One contrast between arms, with its interval and the population that it is about.

    Attributes:
        contrast: Its name, such as "treatment - control".
        estimand: The weighting of the population, such as "ate".
        estimator: The name of what estimated it.
        value: The estimate.
        se: Its standard error or, for a ratio, that of its logarithm.
        lower: The lower end of the interval.
        upper: The upper end.
        level: The interval's coverage.
        n: The units whose outcomes were used.
        population: Whom it is about, in words.
        left_out: The units with an outcome that this estimator could not use.
        p_value: Two-sided, for the hypothesis of no effect.
        scale: What `value` is, such as "difference" or "ratio".
        df: The interval's degrees of freedom, or NaN if it is not Student's.
        outcome: The name of the outcome.
        p_holm: For a secondary outcome, the p-value after Holm's adjustment over all of them.
        notes: Whatever limits the result, such as uneven losses. Each was also given as a warning.
    """

    contrast: str
    estimand: str
    estimator: str
    value: float
    se: float
    lower: float
    upper: float
    level: float
    n: int
    population: str
    left_out: int = 0
    p_value: float = np.nan
    scale: str = "difference"
    df: float = np.nan
    outcome: str = "outcome"
    p_holm: float = np.nan
    notes: tuple[AceWarning, ...] = ()

    def __str__(self) -> str:
        name = self.contrast if self.scale == "difference" else f"{self.contrast}, {self.scale}"
        name = name if self.outcome == "outcome" else f"{self.outcome}, {name}"
        return (
            f"{name}: {self.value:.4g} ({100 * self.level:g}% interval {self.lower:.4g} to {self.upper:.4g}), "
            f"{self.estimand} over {self.population}, from {self.n} outcomes"
        ) + "".join(f"\nNote: {note}" for note in self.notes)


class Contrasts(NamedTuple):
    """Comparisons between arms: their names, and their coefficients (contrasts, arms)."""

    names: list[str]
    matrix: Floats

    @classmethod
    def of(cls, design: Design, contrasts: Any = None) -> "Contrasts":
        """The design's own, unless others are given in any form that `Design` takes."""
        if contrasts is None:
            return cls(design.contrast_names, design.contrast_matrix)
        rows = checks.contrasts(contrasts, design.arms)
        return cls(list(rows), np.array([[row.get(arm, 0.0) for arm in design.arms] for row in rows.values()]))


class Estimator(ABC):
    """A way to estimate contrasts from a design and its data. An object goes wherever an estimator's name does."""

    name: str
    about_enrolled = True
    """Whether its estimate is about the units with outcomes, and not the study's population."""
    needs_alike_arms = False
    """Whether it is biased where the design gives the arms different kinds of unit."""
    counts_clusters = False
    """Whether it allows for `data.cluster` itself. If not, a cluster trial gives it one row for each cluster."""

    def unavailable(self, design: Design, data: Data) -> str | None:
        """Why it cannot serve this study, if it cannot."""
        return None

    @abstractmethod
    def estimate(self, design: Design, data: Data, contrasts: Contrasts, level: float) -> list[Effect]:
        """An effect for each contrast, with an interval at this `level`. It changes nothing."""


class Intervals(NamedTuple):
    value: Floats
    se: Floats
    lower: Floats
    upper: Floats

    def effects(self, names: Sequence[str], df: Floats, **shared: Any) -> list[Effect]:
        """One effect for each name. `shared` holds the other fields."""
        # An arm's own mean is no effect, so it has nothing to test.
        p = np.full(len(df), np.nan) if shared["estimand"] == "mean" else p_values(self.value / self.se, df)
        return [
            Effect(contrast=name, value=value, se=se, lower=lower, upper=upper, p_value=p, df=df, **shared)
            for name, value, se, lower, upper, p, df in zip(names, *np.array([*self, p, df]).tolist(), strict=True)
        ]


def p_values(t: Floats, df: Floats) -> Floats:
    from scipy.special import stdtr

    return np.asarray(2 * stdtr(df, -np.abs(t)))


def t_quantile(df: Floats, level: float) -> Floats:
    from scipy.special import stdtrit

    return np.asarray(stdtrit(df, 0.5 + level / 2))


def intervals(value: Floats, variance: Floats, critical: Floats, contrasts: Floats, family: Outcome) -> Intervals:
    """value +- critical x se, for `contrasts` (C, arms) along the last axis.

    Outcomes that never vary give a variance of 0, which is ignorance of the noise and not certainty.
    """
    se = np.sqrt(np.where(variance > 0, variance, np.inf))
    least, most = family.contrast_bounds(contrasts)
    value = np.clip(value, least, most)
    return Intervals(value, se, np.maximum(value - critical * se, least), np.minimum(value + critical * se, most))
