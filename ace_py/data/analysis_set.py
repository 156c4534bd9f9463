"""Who is analysed. The design and the journal alone decide it, and every estimate, diagram and export reads it here."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ace_py.data.clusters import as_clusters, cluster_means
from ace_py.data.data import Data, responses
from ace_py.data.tables import Units
from ace_py.design.arms import with_arms
from ace_py.design.design import Design
from ace_py.errors import TooFewOutcomes, Unavailable
from ace_py.gp.levels import cell_counts, comparable, linked_arms, with_reference
from ace_py.gp.linalg import Bools, Floats, Ints
from ace_py.gp.scaling import Compression
from ace_py.models.prognosis import Score
from ace_py.outcomes import CONTINUOUS, Outcome

Result = TypeVar("Result")
_BY_RUN = ("run", "row", "arm", "values", "y", "visits", "probability", "awaited", "source", "block", "group")


class Draws(NamedTuple):
    """The paired units that were drawn since the pool last gained one, in order. Some may since have been excluded."""

    row: Ints
    chance: Floats
    excluded: int
    """How many units the pool has lost since the first, drawn or not."""
    missed: list[int]
    """The rows of the units that are out, and had no chance in some draw."""

    @classmethod
    def of(cls, data: Data) -> "Draws":
        chances = {step: each for step, (each, size) in data.decisions.chances.items() if size == len(data.units)}
        if not chances:
            return cls(np.empty(0, np.intp), np.empty(0), 0, [])
        rows, began = data.runs.row[np.isin(data.runs.step, list(chances))], min(chances)
        first = np.sort(np.unique(rows, return_index=True)[1])
        excluded = sum(step > began for row, step in data.left_at.items() if data.units.excluded[row])
        missed = list(filter(data.missed_a_draw, data.left_at))
        return cls(rows[first], np.array(list(chances.values()))[first], excluded, missed)


@dataclass(frozen=True, eq=False)
class AnalysisSet:
    """The runs that count towards one outcome and one comparison, in the order of enrolment.

    A randomised run is here even if it has no outcome, and its `y` is then NaN. `observed` has only those with one.

    Attributes
    ----------
    design
        The study's design, with only the arms that are compared.
    outcome
        The outcome's name.
    family
        Its type.
    run
        Each run's number in the study.
    row
        Its unit's number.
    units
        The units' covariates `x`, and their `weight`, `cost`, `propensity` and `stratum`.
    arm
        Each run's arm, counted from 0.
    values
        The result as it was told: (runs, the type's columns).
    y
        The response, whose mean the arms are compared on.
    visits
        The earlier measurements of the outcome (runs, visits), or NaN.
    probability
        Every arm's chance (runs, arms), or NaN where the study did not draw the arm.
    draws
        The paired units that were drawn from the whole pool, and their chances.
    awaited
        Whether the outcome is yet to come.
    source
        0 for the design's own runs, and a number for each table of added ones.
    block
        Runs of one source and period, which have a level of their own. Block 0 is the reference.
    group
        Runs whose outcomes are correlated, a cluster's or one unit's. It is None if all are independent.
    population
        The units that a model's estimate is about.
    population_rows
        Their rows, unless the population was given apart from the study's units.
    everyone
        The covariates of every unit that the study has met, by which a model scales its columns.
    costs
        Each of those units' cost.
    starts
        The first row of each set of units that joined the pool together.
    shut_out
        The rows that were withdrawn or excluded for over half of the decisions, and not run before.
    lacking
        The rows of paired units that have an added run without this outcome, which the study will never make again.
    score
        The prognostic score, if the last column of covariates is one.
    compression
        Draws in far covariate values, for linear terms.
    own_rule
        Whether a plug-in method may have given the arms different kinds of unit.
    outcomes
        How many outcomes the study has in all, or the subgroup if this is one.
    is_subgroup
        Whether it is one.
    predicted
        How many more responses were predicted from visits.
    whole
        For a subgroup, the set that it is part of.
    """

    design: Design
    outcome: str
    family: Outcome
    run: Ints
    row: Ints
    units: Units
    arm: Ints
    values: Floats
    y: Floats
    visits: Floats
    probability: Floats
    draws: Draws
    awaited: Bools
    source: Ints
    block: Ints
    group: Ints | None
    population: Units
    population_rows: Ints | slice | None
    everyone: Floats
    costs: Floats
    starts: list[int]
    shut_out: Ints
    lacking: Ints
    score: Score | None
    compression: Compression
    own_rule: bool
    outcomes: int
    predicted: int = 0
    is_subgroup: bool = False
    whole: "AnalysisSet | None" = None
    _results: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.run)

    @property
    def arms(self) -> int:
        return len(self.design.arms)

    @property
    def x(self) -> Floats:
        return self.units.x

    @cached_property
    def known(self) -> Bools:
        """Whether each run has its outcome."""
        return ~np.isnan(self.values[:, 0])

    @property
    def observed(self) -> "AnalysisSet":
        """The runs with outcomes."""
        return self if self.known.all() else self.once("observed", lambda: self.take(self.known))

    @property
    def randomised(self) -> "AnalysisSet":
        """The runs whose arms the study drew."""
        drawn = ~np.isnan(self.probability[:, 0])
        return self if drawn.all() else self.once("randomised", lambda: self.take(drawn))

    @cached_property
    def counts(self) -> Ints:
        """Each arm's outcomes."""
        return np.bincount(self.arm[self.known], minlength=self.arms)

    @cached_property
    def time(self) -> Floats:
        """How far through these assignments each run came, from 0 to 1, or NaN if the study did not assign it."""
        drawn = ~np.isnan(self.probability[:, 0])
        return np.where(drawn, (drawn.cumsum() - 0.5) / max(drawn.sum(), 1), np.nan)

    def once(self, key: Hashable, make: Callable[[], Result]) -> Result:
        """The one result of `make`, so that a fit serves every contrast, scale and level."""
        if key not in self._results:
            self._results[key] = make()
        result: Result = self._results[key]
        return result

    def take(self, runs: Bools) -> "AnalysisSet":
        """Some of the runs, with their responses as they are."""
        columns: dict[str, Any] = {name: getattr(self, name) for name in _BY_RUN}
        columns = {name: None if column is None else column[runs] for name, column in columns.items()}
        return replace(self, **columns, units=self.units.take(runs))

    def responding(self, family: Outcome, weights: Floats | None = None) -> "AnalysisSet":
        """With the responses of this type. The observed runs' `weights` make each arm stand for the population."""
        y, known = np.full(len(self), np.nan), self.known
        if known.any():
            y[known] = responses(family, self.values[known], self.arm[known], self.source[known], weights)
        return replace(self, family=family, y=y)

    def subgroup(self, among: Bools) -> "AnalysisSet":
        """As if the study had met only the units `among` a mask of its rows."""
        assert self.population_rows is not None
        rows, part = np.arange(len(among))[self.population_rows], self.take(among[self.row])
        part = replace(part, population=self.population.take(among[rows]), population_rows=rows[among[rows]])
        part = replace(part, outcomes=int(part.known.sum()), is_subgroup=True, block=_rebased(part.block, part))
        # Pseudo-outcomes are found again within it, so the whole's predictions would be of other responses.
        return part.responding(self.family) if self.family.pooled else replace(part, whole=self)

    def by_group(self, weights: Floats, population_weights: Floats) -> "AnalysisSet":
        """A run for each group of the observed runs, with their mean response under these `weights`."""
        members, weights = self.observed.take(weights > 0), weights[weights > 0]
        units, place = as_clusters(replace(members.units, weight=weights, cluster=members.group))
        first = np.unique(place, return_index=True)[1]
        order, y = np.argsort(first), cluster_means(members.y[:, None], place, weights)
        return replace(
            members.take(np.isin(np.arange(len(members)), first)),
            design=self.design.of_clusters,
            family=CONTINUOUS,
            units=units.take(order),
            values=y[order],
            y=y[order, 0],
            group=None,
            population=as_clusters(replace(self.population, weight=population_weights))[0],
            everyone=units.x,
            score=None,
            compression=Compression.of(units.x),
        )

    def check_arms(self) -> None:
        """Refuses unless the outcomes let every arm be compared."""
        names, observed = self.design.arms, self.observed
        for arm in np.flatnonzero(self.counts == 0)[:1].tolist():
            raise TooFewOutcomes(
                f"No outcome is known yet in the arm {names[arm]!r}, so there is nothing to estimate from."
                + " Outcomes from outside this comparison, such as those of added units in one arm, do not count."
                * (self.outcomes > len(observed))
            )
        if observed.block.any() and not (linked := linked_arms(observed.block, observed.arm, self.arms)).all():
            raise TooFewOutcomes(
                f"The arms {names[0]!r} and {names[int(linked.argmin())]!r} cannot be compared yet. Added units count "
                "only against those that were added with them, so the study needs outcomes of its own in both."
            )

    def check_groups(self) -> None:
        """One cluster in an arm cannot tell the arm from the cluster."""
        if (observed := self.observed).group is None:
            return
        counts = np.bincount(observed.arm[np.unique(observed.group, return_index=True)[1]], minlength=self.arms)
        if counts.min() < 2:
            arm = self.design.arms[int(counts.argmin())]
            raise TooFewOutcomes(
                f"An estimate needs outcomes from 2 clusters in each arm, and {arm!r} has {counts.min()}."
            )


def analysis_set(design: Design, data: Data, outcome: str | None = None, arms: Ints | None = None) -> AnalysisSet:
    """For an outcome, by default the primary one. Given some `arms`, it has the runs that could have had any."""
    outcome, chosen = (
        outcome or design.outcome,
        None if arms is None or not data.changed_course else tuple(arms.tolist()),
    )
    # The design is kept beside the set, so that no other can take its id.
    return data.cached((id(design), outcome, chosen), lambda: (_built(design, data, outcome, chosen), design))[0]


def open_set(design: Design, data: Data, outcome: str | None = None) -> AnalysisSet:
    """For an answer about all the arms at once: the open ones."""
    return analysis_set(design, data, outcome, np.flatnonzero(data.open_arms))


def _built(design: Design, data: Data, outcome: str, arms: tuple[int, ...] | None) -> AnalysisSet:
    runs, units, place = data.runs, data.units, design.outcome_place(outcome)
    known, arm, probability = data.known(place), runs.arm, runs.probability
    kept = known | (runs.randomised & ~units.excluded[runs.row])
    if arms is not None:
        names, chosen = [design.arms[each] for each in arms], np.array(arms)
        if data.opened[chosen].max() >= data.closed[chosen].min():
            raise Unavailable(f"The arms {' and '.join(map(repr, names))} were never open together.")
        kept, design = kept & data.concurrent(chosen), with_arms(design, names)
        arm, probability = chosen.searchsorted(arm), probability[:, chosen]
    (run,) = np.nonzero(kept)
    row, arm, probability, family = runs.row[run], arm[run], probability[run], data.families[place]
    block = runs.source[run] * (not data.repeats)
    if (
        data.changed_course
    ):  # The arms' shares differ between periods, so each has a level. The largest is the reference.
        probability, period = probability / probability.sum(axis=1, keepdims=True), data.periods()[run]
        others = (period > 0) & (period != np.bincount(period, known[run] & (period > 0), 1).argmax())
        block = np.where(others, runs.source.max(initial=0) + period, block)
    rows = None if units.given_population is not None else units.population_rows()
    visits = [data.values(run, design.outcome_place(name)) for name in design.visits or () if outcome == design.outcome]
    found = AnalysisSet(
        design=design,
        outcome=outcome,
        family=family,
        run=run,
        row=row,
        units=units.take(row),
        arm=arm,
        values=data.values(run, place),
        y=np.empty(len(run)),
        visits=np.hstack([np.empty((len(run), 0)), *visits]),
        probability=probability,
        draws=Draws.of(data),
        awaited=data.awaited(place)[run],
        source=runs.source[run],
        block=block,
        group=units.cluster[row] if design.cluster else row if data.repeats else None,
        population=units.population(),
        population_rows=rows,
        everyone=units.x,
        costs=units.cost,
        starts=units.starts,
        shut_out=data.shut_out(),
        lacking=np.unique(runs.row[(runs.source > 0) & ~known & data.repeats]),
        score=units.score,
        compression=units.compression,
        own_rule=data.decisions.own_rule,
        outcomes=int(known.sum()),
    ).responding(family)
    return _comparable(replace(found, block=_rebased(block, found))) if block.any() else found


def _rebased(block: Ints, runs: AnalysisSet) -> Ints:
    """The blocks, with a reference that has outcomes."""
    if not (block.any() and runs.known.any()):
        return block
    block = block.copy()
    block[runs.known] = with_reference(block[runs.known], runs.arm[runs.known], runs.arms)
    return block


def _comparable(runs: AnalysisSet) -> AnalysisSet:
    """Without the added runs that can be compared with none.

    A model that has no level for a source would take the level for an effect, unless the source's arms are equal.
    """
    model, block, arm = runs.design.outcome_model, runs.block, runs.arm
    kept = comparable(block, arm, runs.arms)
    if runs.design.assigns and not (model.levels_sources or model.is_fixed):
        kept = (block == 0) | (np.ptp(cell_counts(block, arm, runs.arms), axis=1) == 0)[block]
    return runs.take(kept | (runs.source == 0))
