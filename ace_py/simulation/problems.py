"""What a simulation runs on: a source of units whose outcomes are known under every arm."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from ace_py import checks
from ace_py.data.tables import Units
from ace_py.design.design import Design
from ace_py.design.endpoints import Endpoint
from ace_py.errors import AceError
from ace_py.gp.linalg import Floats, Ints
from ace_py.limits import HISTORY, MAGNITUDE
from ace_py.models.prognosis import History, Score
from ace_py.outcomes import Outcome, outcome_named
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
    history: History | None = None
    score: Score | None = None
    """What the study has learned from the history, in the columns that it sees."""


@dataclass(frozen=True)
class Problem:
    """A problem to simulate, written as functions of a covariate matrix x, of shape (units, d).

    Parameters
    ----------
    covariates
        Draws x from a NumPy generator, for so many units.
    means
        Gives each of K arms' expected outcome at x: (units, K).
    noise
        Normal noise's standard deviation, or one for each arm; or a function of a generator and x that draws the noise:
        (units, K).
    propensity
        Gives the chance of the second arm at x, for the scenarios that only observe it.
    population
        The covariates over which the effect is averaged. By default, those of the pool or the arrivals.
    pool_size
        The units in each replication's pool.
    arms
        The arms' names, the reference first.
    outcome_type
        As in `Design`.
    name
        What messages and baselines call it.
    levels
        An ordinal outcome's. Its `means` are the log odds of a higher level; at 0 all levels are as likely.
    horizon
        A time to an event's. Its `means` are the expected times, without the horizon.
    censoring
        For a time, the chance that follow-up ends before the horizon, or one for each arm. By default 0.2.
    dispersion
        The coefficient of variation of the gamma times (by default 1, for exponential ones), or of a gamma factor on
        each count's rate (by default 0, for Poisson counts).
    history
        Earlier units for each study to learn from: a number of them, drawn like the others under the reference arm; or
        a function of a generator that gives their x and their outcomes (units,).

    Examples
    --------
    >>> problem = ace.Problem(lambda rng, n: rng.random((n, 1)), lambda x: x * [1, 2], noise=0.1)
    """

    covariates: Callable[[np.random.Generator, int], Floats]
    means: Callable[[Floats], Floats]
    noise: float | tuple[float, ...] | Callable[[np.random.Generator, Floats], Floats] = 0.0
    propensity: Callable[[Floats], Floats] | None = None
    population: Floats | None = None
    pool_size: int = 500
    arms: tuple[str, ...] = ("control", "treatment")
    outcome_type: str | Outcome = "continuous"
    name: str = "problem"
    levels: Sequence[Any] | None = None
    horizon: float | None = None
    censoring: float | Sequence[float] | None = None
    dispersion: float | None = None
    history: int | Callable[[np.random.Generator], tuple[Floats, Floats]] | None = None

    has_covariates: ClassVar[bool] = True

    def defaults(self, scenario: str, estimand: str) -> dict[str, Any]:
        """Settings of the design that follow from the problem."""
        return _defaults(self, self.propensity is not None)

    def world(self, rng: np.random.Generator, design: Design, n: int) -> World:
        family = self._family(design)
        x, means, outcomes = self._drawn(rng, family, self.pool_size if design.chooses else n)
        units = self._units(x)
        world = World(units, means, outcomes, natural_arms(rng, units), history=self._history(rng, design, x.shape[1]))
        if self.population is None:
            return world
        population = np.asarray(self.population, dtype=float)
        return replace(
            world, population=self._units(population), population_means=family.expected(self.means(population))
        )

    def _history(self, rng: np.random.Generator, design: Design, columns: int) -> History | None:
        """It is drawn last, so the study's own units are the same without it."""
        if self.history is None:
            return None
        if not callable(self.history):
            x, _, outcomes = self._drawn(
                rng, self._family(design), checks.number("history", self.history, HISTORY, lowest=1, whole=True)
            )
            return _as_history(design, x, outcomes[:, 0])
        x, outcomes = self.history(rng)
        x, width = self._checked("history's covariates", x, len(outcomes)), len(design.family.columns)
        if x.shape[1] != columns or not len(x):
            raise AceError(f"The history of the problem {self.name!r} needs units with {columns} covariates.")
        return _as_history(design, x, self._checked("history's outcomes", outcomes, len(x), width))

    def _drawn(self, rng: np.random.Generator, family: Outcome, size: int) -> tuple[Floats, Floats, Floats]:
        """Covariates, expected responses and outcomes."""
        x = self._checked("covariates", self.covariates(rng, size), size)
        means = self._checked("means", self.means(x), size, len(self.arms))
        low, high = family.bounds
        if means.min() < low or means.max() > high:
            raise AceError(
                f"The means of the {family.name} problem {self.name!r} must lie between {low:g} and {high:g}."
            )
        return x, family.expected(means), family.draw(rng, means, partial(self._noise, rng, x))

    def _family(self, design: Design) -> Outcome:
        """The type of outcome, with the design's levels or horizon, and this problem's way of drawing it."""
        family, own = family_in(self, design), dict[str, Any]()
        if self.dispersion is not None:
            own["dispersion"] = checks.number("dispersion", self.dispersion, 100)
        if self.censoring is not None:
            own["censoring"] = _numbers("censoring", by_arm("censoring", self.censoring, self.arms), 0, 1)
            if len(own["censoring"]) not in (1, len(self.arms)):
                raise AceError(f"The problem {self.name!r} needs one censoring, or one for each arm.")
        unused = [name for name in own if not hasattr(family, name)]
        if unused or (family.pooled and (callable(self.noise) or any(by_arm("noise", self.noise, self.arms)))):
            raise AceError(f"The {family.name} problem {self.name!r} cannot use {[*unused, 'noise'][0]}. Leave it out.")
        return replace(family, **own) if own else family  # type: ignore[type-var]

    def _noise(self, rng: np.random.Generator, x: Floats) -> Floats:
        if callable(self.noise):
            return self._checked("noise", self.noise(rng, x), len(x), len(self.arms))
        spreads = [checks.number("noise", spread) for spread in by_arm("noise", self.noise, self.arms)]
        if len(spreads) not in (1, len(self.arms)):
            raise AceError(f"The problem {self.name!r} needs one noise, or one for each arm, not {len(spreads)}.")
        return np.asarray(rng.standard_normal((len(x), len(self.arms))) * spreads)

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
    outcome_type: str | Outcome = "continuous"
    name: str = "table"
    covariates: tuple[str, ...] = ()
    """The names of the columns that became `units`."""
    columns: tuple[str, ...] = ()
    """The covariate behind each column of `units.x`."""
    named: Mapping[str, str] = field(default_factory=dict)
    """The table's columns of `propensity`, `weights`, `cost` and `cluster`, where it has them."""
    history: int | None = None
    """How many of the units each replication sets aside as earlier ones, under the reference arm."""
    levels: Sequence[Any] | None = None
    horizon: float | None = None
    outcome_columns: tuple[str, ...] = ()
    """Where each arm has its own."""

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
            strata = [place for place, name in enumerate(names) if as_key(name) in map(as_key, design.strata or ())]
            if strata:
                keys = np.nan_to_num(units.x[:, strata], nan=np.inf)
                units = replace(units, stratum=np.unique(keys, axis=0, return_inverse=True)[1].ravel())
        units = units if design.cluster else replace(units, cluster=None)
        return replace(units, weight=None) if "weights" in self.named and design.weights is None else units

    def defaults(self, scenario: str, estimand: str) -> dict[str, Any]:
        return _defaults(self, self.units.propensity is not None)

    def world(self, rng: np.random.Generator, design: Design, n: int) -> World:
        rows, cluster = rng.permutation(len(self.units)), self.units.cluster
        if cluster is not None:  # The members of a cluster come together.
            rows = rows[np.argsort(rng.permutation(cluster.max() + 1)[cluster[rows]], kind="stable")]
        history = None
        if self.history is not None:
            count = checks.number(
                "history, with n units left for the study,", self.history, len(rows) - n, lowest=1, whole=True
            )
            rows, earlier = np.split(rows, [len(rows) - count])
            history = _as_history(design, self.units.x[earlier], self.outcomes[earlier, 0])
        rows = rows[: None if design.chooses else n]
        units = self.units.take(rows)
        family = family_in(self, design)
        if self.means is None:
            # Every unit is seen under every arm, so the truth is the estimate from all of them.
            values, arms = self.outcomes.reshape(-1, len(family.columns)), len(self.arms)
            if reason := family.unready({name: values[arm::arms] for arm, name in enumerate(self.arms)}):
                raise AceError(reason)
            means = family.response(values, np.arange(len(values)) % arms).reshape(-1, arms)
            return World(units, means[rows], self.outcomes[rows], natural_arms(rng, units), history=history)
        means, residuals = self.means[rows], self.outcomes - self.means

        def noise() -> Floats:
            """The members of a cluster keep their residuals, under one random sign, and so their correlation."""
            centred = residuals - residuals.mean(axis=0)
            if cluster is None:
                return np.asarray(rng.choice(centred, len(rows)))
            return np.asarray(centred[rows] * rng.choice([-1, 1], cluster.max() + 1)[cluster[rows], None])

        outcomes = family.draw(rng, means, noise)
        return World(units, family.expected(means), outcomes, natural_arms(rng, units), history=history)


AnyProblem = Problem | TableProblem


def _as_history(design: Design, x: Floats, outcomes: Floats) -> History:
    return History.of(x, design.family.response(outcomes.reshape(len(x), -1), np.zeros(len(x), np.intp)))


def family_in(problem: AnyProblem, design: Design) -> Outcome:
    """The problem's type of outcome, with the design's levels or horizon if the design is of that type."""
    if design.outcome_type == problem.outcome_type:
        return design.family
    return Endpoint.of("outcome", outcome_named(problem.outcome_type), _details(problem)).family


def _defaults(problem: AnyProblem, has_propensity: bool) -> dict[str, Any]:
    known = {"propensity": KNOWN_PROPENSITY} if has_propensity else {}
    return {"arms": problem.arms, "outcome_type": problem.outcome_type, **_details(problem), **known}


def by_arm(setting: str, values: Any, arms: Sequence[str]) -> list[Any]:
    """One value or several as a list. A dictionary or a labelled Series is put in the order of these arms."""
    if isinstance(values := checks.labelled(values), Mapping):
        return list(checks.for_each_arm(setting, values, arms).values())
    return list(np.ravel(values).tolist())


def _details(problem: AnyProblem) -> dict[str, Any]:
    return {name: value for name in ("levels", "horizon") if (value := getattr(problem, name)) is not None}


def natural_arms(rng: np.random.Generator, units: Units) -> Ints | None:
    return None if units.propensity is None else (rng.random(len(units)) < units.propensity).astype(np.intp)


FAMILIES = ("gaussian", "bernoulli")


@dataclass(frozen=True)
class Arms(Problem):
    """Made by `gaussian_arms` or `bernoulli_arms`. A bandit runs all its replications on these at once."""

    has_covariates = False

    @cached_property
    def values(self) -> Floats:
        """Each arm's mean."""
        return np.asarray(self.means(np.empty((1, 0)))[0])

    def defaults(self, scenario: str, estimand: str) -> dict[str, Any]:
        return {**super().defaults(scenario, estimand), "better": "higher"}

    def draw(self, rng: np.random.Generator, arms: Ints) -> Floats:
        """An outcome under each of these arms."""
        family = outcome_named(self.outcome_type)
        return family.draw(
            rng, self.values[arms], lambda: np.asarray(self.noise)[arms] * rng.standard_normal(len(arms))
        )


def gaussian_arms(
    means: Iterable[float], sd: float | Iterable[float] = 1.0, names: Sequence[str] | None = None
) -> Arms:
    """Arms with normal outcomes about these `means`, with one `sd` or one for each, and optional `names`.

    Returns
    -------
    Arms
        A problem for `simulate`, in the scenario "bandit".

    Examples
    --------
    >>> problem = ace.gaussian_arms([0.0, 0.5, 1.0], sd=2)
    """
    values = _numbers("An arm's mean", means, -MAGNITUDE, MAGNITUDE)
    spreads = _numbers("sd", sd if isinstance(sd, Iterable) else [sd], 0, MAGNITUDE)
    if len(spreads) not in (1, len(values)):
        raise AceError(f"Give one sd, or one for each of the {len(values)} arms, not {len(spreads)}.")
    return _arms("gaussian", values, names, noise=spreads * (len(values) // len(spreads)))


def bernoulli_arms(chances: Iterable[float], names: Sequence[str] | None = None) -> Arms:
    """Arms whose outcomes are 1 with these `chances`, and else 0, with optional `names`.

    Returns
    -------
    Arms
        A problem for `simulate`, in the scenario "bandit".

    Examples
    --------
    >>> problem = ace.bernoulli_arms([0.1, 0.3], names=["old", "new"])
    """
    return _arms("bernoulli", _numbers("An arm's chance", chances, 0, 1), names, outcome_type="binary")


def written_arms(text: str) -> Arms:
    """From `gaussian:MEANS`, `gaussian:MEANS:SD` or `bernoulli:CHANCES`, with commas between the numbers."""
    family, *lists = text.split(":")
    try:
        numbers = [[float(number) for number in part.split(",")] for part in lists]
    except ValueError:
        numbers = []
    if len(numbers) == 1:
        return gaussian_arms(numbers[0]) if family == "gaussian" else bernoulli_arms(numbers[0])
    if len(numbers) == 2 and family == "gaussian":
        return gaussian_arms(numbers[0], numbers[1])
    raise AceError(f"Write arms as gaussian:0,0.5, or gaussian:0,0.5:2 with an sd, or bernoulli:0.1,0.2, not {text!r}.")


def _numbers(what: str, values: Iterable[float], lowest: float, highest: float) -> tuple[float, ...]:
    if not isinstance(values, Iterable):
        raise AceError(f"Give a list with a number for each arm, not {values!r}.")
    return tuple(checks.number(what, value, highest, lowest=lowest) for value in values)


def _arms(family: str, means: tuple[float, ...], names: Sequence[str] | None, **settings: Any) -> Arms:
    arms = checks.names("names", [f"arm{arm + 1}" for arm in range(len(means))] if names is None else names)
    if len(arms) != len(means):
        raise AceError(f"There are {len(means)} arms, but {len(arms)} names.")
    return Arms(
        covariates=lambda rng, size: np.empty((size, 0)),
        means=lambda x: np.tile(means, (len(x), 1)),
        arms=arms,
        name=family,
        **settings,
    )
