"""What a simulation runs on: a source of units whose outcomes are known under every arm."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from ace_py.decisions import checks
from ace_py.decisions.design import Design
from ace_py.decisions.records import Units
from ace_py.errors import AceError
from ace_py.maths.arrays import Floats, Ints
from ace_py.tables.cells import as_key

KNOWN_PROPENSITY = "propensity"
"""The name under which a design is given a problem's true propensity."""


@dataclass(frozen=True)
class World:
    """One replication's units, in their order of arrival. Every method meets the same world."""

    units: Units
    means: Floats
    """(units, K)."""
    outcomes: Floats
    """(units, K)."""
    natural_arm: Ints | None
    """The arm that each unit takes where it is only observed."""
    population: Units | None = None
    population_means: Floats | None = None


@dataclass(frozen=True)
class Problem:
    """A problem written as functions of a covariate matrix x, of shape (units, d)."""

    covariates: Callable[[np.random.Generator, int], Floats]
    """Draws x for so many units."""
    means: Callable[[Floats], Floats]
    """Each arm's expected outcome: (units, K)."""
    noise: float | tuple[float, ...] | Callable[[np.random.Generator, Floats], Floats] = 0.0
    """Normal noise's standard deviation, one or one for each arm, or a function that draws (units, K) for x."""
    propensity: Callable[[Floats], Floats] | None = None
    """The chance of the second arm, for the scenarios that only observe it."""
    population: Floats | None = None
    """The covariates over which the effect is averaged. By default, those of the pool or the arrivals."""
    pool_size: int = 500
    arms: tuple[str, ...] = ("control", "treatment")
    outcome_type: str = "continuous"
    name: str = "problem"

    has_covariates: ClassVar[bool] = True

    def defaults(self, scenario: str, estimand: str) -> dict[str, Any]:
        """Settings of the design that follow from the problem."""
        known = {"propensity": KNOWN_PROPENSITY} if self.propensity is not None else {}
        return {"arms": self.arms, "outcome_type": self.outcome_type, **known}

    def world(self, rng: np.random.Generator, design: Design, n: int) -> World:
        size = self.pool_size if design.chooses else n
        x = self._checked("covariates", self.covariates(rng, size), size)
        means = self._checked("means", self.means(x), size, len(self.arms))
        if self.outcome_type == "binary":
            if means.min() < 0 or means.max() > 1:
                raise AceError(f"The means of the binary problem {self.name!r} must lie between 0 and 1.")
            outcomes = (rng.random((size, 1)) < means).astype(float)
        elif callable(self.noise):
            outcomes = means + self._checked("noise", self.noise(rng, x), size, len(self.arms))
        else:
            spreads = [checks.number("noise", spread) for spread in np.ravel(self.noise).tolist()]
            if len(spreads) not in (1, len(self.arms)):
                raise AceError(f"The problem {self.name!r} needs one noise, or one for each arm, not {len(spreads)}.")
            outcomes = means + rng.standard_normal(means.shape) * spreads
        units = self._units(x)
        if self.population is None:
            return World(units, means, outcomes, natural_arms(rng, units))
        population = np.asarray(self.population, dtype=float)
        return World(units, means, outcomes, natural_arms(rng, units), self._units(population), self.means(population))

    def _units(self, x: Floats) -> Units:
        if self.propensity is None:
            return Units(x)
        chance = self._checked("propensity", self.propensity(x), len(x), 1)[:, 0]
        if chance.min() < 0 or chance.max() > 1:
            raise AceError(f"The propensity of the problem {self.name!r} must lie between 0 and 1.")
        return Units(x, chance)

    def _checked(self, part: str, values: Any, rows: int, columns: int | None = None) -> Floats:
        wanted = f"The {part} of the problem {self.name!r} must be numbers of shape ({rows}, {columns or 'd'})"
        try:
            array = np.asarray(values, dtype=float)
        except (TypeError, ValueError):
            raise AceError(f"{wanted}.") from None
        array = array[:, None] if array.ndim == 1 else array
        if array.ndim != 2 or array.shape != (rows, columns or array.shape[1]):
            raise AceError(f"{wanted}, not {array.shape}.")
        if np.isinf(array).any() or (columns and np.isnan(array).any()):
            raise AceError(f"{wanted}, all finite.")
        return array


@dataclass(frozen=True)
class TableProblem:
    """Real units with an outcome for each arm. With `means`, the noise is drawn afresh from the table's residuals."""

    units: Units
    outcomes: Floats
    means: Floats | None = None
    arms: tuple[str, ...] = ("control", "treatment")
    outcome_type: str = "continuous"
    name: str = "table"
    covariates: tuple[str, ...] = ()
    """The names of the columns that became `units`."""
    columns: tuple[str, ...] = ()
    """The covariate behind each column of `units.x`."""
    named: Mapping[str, str] = field(default_factory=dict)
    """The table's columns of `propensity`, `weights` and `cost`, where it has them."""

    @property
    def has_covariates(self) -> bool:
        return bool(self.units.x.shape[1])

    def positions(self, design: Design) -> list[int]:
        """The columns of x that a study with this design sees, in its order."""
        keys = list(map(as_key, self.columns))
        wanted = dict.fromkeys(keys) if design.covariates is None else map(as_key, design.covariates)
        return [position for name in wanted for position, key in enumerate(keys) if key == name]

    def seen(self, units: Units, design: Design) -> Units:
        """The units with only the covariates and weights that the design names."""
        if self.columns:
            positions = self.positions(design)
            names = [self.columns[position] for position in positions]
            numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
            factors = np.array([numbers[name] for name in names]) if len(numbers) < len(names) else None
            units = replace(units, x=units.x.take(positions, axis=1), factors=factors)
        return replace(units, weight=None) if "weights" in self.named and design.weights is None else units

    def defaults(self, scenario: str, estimand: str) -> dict[str, Any]:
        known = {"propensity": KNOWN_PROPENSITY} if self.units.propensity is not None else {}
        return {"arms": self.arms, "outcome_type": self.outcome_type, **known}

    def world(self, rng: np.random.Generator, design: Design, n: int) -> World:
        rows = rng.permutation(len(self.units))[: None if design.chooses else n]
        units = self.units.take(rows)
        if self.means is None:
            return World(units, self.outcomes[rows], self.outcomes[rows], natural_arms(rng, units))
        means = self.means[rows]
        if self.outcome_type == "binary":
            outcomes = (rng.random((len(rows), 1)) < means).astype(float)
        else:
            residuals = self.outcomes - self.means
            outcomes = means + rng.choice(residuals - residuals.mean(axis=0), len(rows))
        return World(units, means, outcomes, natural_arms(rng, units))


AnyProblem = Problem | TableProblem


def natural_arms(rng: np.random.Generator, units: Units) -> Ints | None:
    return None if units.propensity is None else (rng.random(len(units)) < units.propensity).astype(np.intp)
