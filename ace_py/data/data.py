"""What a study knows: its three tables, and the steps that change them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isnan
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from ace_py.data.tables import NONE, OWN, SINGLES, UNKNOWN_ARM, MeasurementTable, RunTable, Units, UnitTable
from ace_py.gp.linalg import Bools, Floats, Ints
from ace_py.outcomes import Outcome, PseudoOutcome

STAGES = ("pending", "completed", "withdrawn", "excluded")
PRIMARY = 0
_UNMEASURED: dict[str, Any] = {"failed": False, "latest": NONE, "settled": NONE}
Values = float | Sequence[float] | Floats
"""One run's outcome: a number for each of its type's columns."""
Runs = Ints | list[int] | range | slice
Result = TypeVar("Result")


@dataclass
class Decisions:
    """What the engine has decided, apart from the runs."""

    count: int = 0
    seeds: dict[int, int] = field(default_factory=dict)
    """By number, the seed of each decision that had one of its own."""
    plan: Ints = field(default_factory=lambda: np.empty((0, 2), np.intp))
    """The latest plan of the units to come: each one's row, and the arm that it was planned under."""
    period_began: int = 0
    """Their count when an arm last opened or closed."""
    informed: bool = False
    """Whether any was made with an outcome known."""
    own_rule: bool = False
    """Whether any arm was favoured that no built-in score would have, so that the arms may hold unlike units."""
    chances: dict[int, tuple[float, int]] = field(default_factory=dict)
    """By number, for each decision that drew its unit: the unit's chance, and how many units the study then had."""

    def note(self, record: Mapping[str, Any], units: int) -> None:
        """Takes what the next decision's record says, beside its run."""
        self.own_rule |= "own_rule" in record
        if "plan" in record:
            self.plan = np.array(record["plan"])
        if "chance" in record:
            self.chances[self.count] = record["chance"], units


class Revision(NamedTuple):
    """How far the data have come. While `rewrites` stays the same, they have only grown."""

    rewrites: int = -1
    units: int = 0
    runs: int = 0
    completed: int = 0
    updates: int = 0


@dataclass
class _Tally:
    """Where the runs stand with the primary outcome. It follows new runs and results, and is else counted afresh."""

    completed: list[int]
    pending: dict[int, None]
    counts: Ints
    """(2, arms): the runs that are pending or completed, and those that are completed."""
    dropped: int


class Data:
    """Units, runs and measurements. Each is known by its number in its table, and arms are 0 to `arms` - 1.

    `families` has the type of each outcome, the primary first. The caller has already checked ids, ranges and repeats.
    """

    def __init__(
        self, units: UnitTable, arms: int, families: Sequence[Outcome], decisions: Decisions | None = None
    ) -> None:
        self.arms, self.families, self.family = arms, families, families[PRIMARY]
        self.units, self.runs = units, RunTable(arms, len(families))
        self.measurements = MeasurementTable(max(len(family.columns) for family in families))
        self.decisions = decisions or Decisions()
        self.runs_of: dict[int, list[int]] = {}
        """By row, for each unit that has been enrolled."""
        self.left_at: dict[int, int] = {}
        """By row, how many decisions had been made when a unit was withdrawn or excluded."""
        self._returned: set[int] = set()
        self.leaders: dict[int, int] = {}
        """Each cluster's first run, whose arm the rest follow."""
        self.opened, self.closed = np.zeros(arms), np.full(arms, np.inf)
        """How many decisions had been made when each arm opened, and when it closed."""
        self.repeats = False
        """Whether a unit may be run under every arm. Its outcomes are then the same whenever they are measured."""
        self.locked = False
        """Whether the study is closed, which ends every unit's follow-up."""
        self.simulated = False
        """Whether an estimate must be given even from follow-up that stops short."""
        self.added = self.updates = 0
        """The runs made outside the design, and the results that have carried on a run's follow-up."""
        self.unlisted: Ints | int = 0
        """What the tables leave out of `_Tally.counts`, when a call works from a saved summary."""
        self._rewrites = 0
        self._tally: _Tally | None = None
        self._cache: dict[Hashable, tuple[object, Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_cache": {}}

    @property
    def x(self) -> Floats:
        """Each unit's covariates, by row."""
        return self.units.x

    @property
    def free(self) -> Bools:
        """By row, whether a unit can still be chosen."""
        return self.units.free

    @property
    def step(self) -> int:
        """The number of decisions made."""
        return self.decisions.count

    @property
    def rewrites(self) -> int:
        """How often what was already known has been altered. That voids every cache."""
        return self._rewrites + self.units.rewrites

    @property
    def revision(self) -> Revision:
        return Revision(self.rewrites, len(self.units), len(self.runs), len(self.completed), self.updates)

    @property
    def open_arms(self) -> Bools:
        return np.asarray(np.isinf(self.closed))

    @property
    def changed_course(self) -> bool:
        """Whether some unit could not have had every arm."""
        return not self.repeats and bool(self.opened.any() or self.closed.min() < np.inf)

    @property
    def available(self) -> int:
        """How many more runs the pool can offer."""
        return int(np.count_nonzero(self.unmade() if self.repeats else self.free))

    @property
    def completed(self) -> list[int]:
        """The runs whose primary outcomes count, in the order in which they came."""
        return (self._tally or self._recount()).completed

    @property
    def pending(self) -> dict[int, None]:
        """The runs whose primary outcomes are awaited, as an ordered set."""
        return (self._tally or self._recount()).pending

    @property
    def arm_counts(self) -> Ints:
        """Each arm's runs that are pending or completed."""
        counts: Ints = ((self._tally or self._recount()).counts + self.unlisted)[0]
        return counts

    @property
    def outcome_counts(self) -> Ints:
        """Each arm's completed runs."""
        counts: Ints = ((self._tally or self._recount()).counts + self.unlisted)[1]
        return counts

    @property
    def dropped(self) -> int:
        """How many units have nothing to give: those that are excluded, or withdrawn with no outcome."""
        return (self._tally or self._recount()).dropped

    def cached(self, key: Hashable, make: Callable[[], Result]) -> Result:
        """The result of `make`, until the data change."""
        stamp = self.rewrites, len(self.units), len(self.runs), len(self.measurements)
        if key not in self._cache or self._cache[key][0] != stamp:
            self._cache = {key: kept for key, kept in self._cache.items() if kept[0] == stamp}
            self._cache[key] = stamp, make()
        result: Result = self._cache[key][1]
        return result

    def run_of(self, row: int, arm: int | None = None) -> int | None:
        """The unit's run: the one under this `arm`, if it has several."""
        runs = self.runs_of.get(row, ())
        if self.repeats:
            return next((run for run in runs if self.runs.arm[run] == arm), None)
        return runs[0] if runs else None

    def unmade(self, rows: Ints | slice = slice(None)) -> Bools:
        """For paired runs, those that these units can still be given: (units, arms)."""
        units, made = self.units, np.zeros((len(self.units), self.arms), bool)
        made[self.runs.row, self.runs.arm] = True
        offered = units.member[rows] & ~(units.withdrawn[rows] | units.excluded[rows])
        return np.asarray(~made[rows] & offered[:, None] & self.open_arms)

    def x_of(self, runs: Runs) -> Floats:
        return self.units.x[self.runs.row[runs]]

    def values(self, runs: Runs = slice(None), outcome: int = PRIMARY) -> Floats:
        """The latest of each run, or NaN: (runs, the outcome's columns)."""
        latest, columns = self.runs.latest[runs, outcome], len(self.families[outcome].columns)
        if not len(self.measurements):
            return np.full((len(latest), columns), np.nan)
        values = self.measurements.values[latest, :columns]
        values[latest == NONE] = np.nan
        return values

    def result(self, run: int | None, outcome: int = PRIMARY) -> tuple[float, ...] | None:
        """One run's latest values, if it has any."""
        if run is None or (latest := self.runs.latest[run, outcome]) == NONE:
            return None
        return tuple(self.measurements.values[latest, : len(self.families[outcome].columns)].tolist())

    def response(self, runs: Runs) -> Floats:
        """The number that the arms are compared on, for each of these completed runs."""
        if not self.family.pooled:
            return self.family.response(self.values(runs), self.runs.arm[runs])

        def everyone() -> Floats:
            known, found = self.completed, np.full(len(self.runs), np.nan)
            found[known] = responses(self.family, self.values(known), self.runs.arm[known], self.runs.source[known])
            return found

        return self.cached(responses, everyone)[runs]

    def known(self, outcome: int = PRIMARY) -> Bools:
        """By run, whether it has this outcome, and counts."""
        runs = self.runs
        return np.asarray(
            (runs.latest[:, outcome] != NONE) & (runs.arm != UNKNOWN_ARM) & ~self.units.excluded[runs.row]
        )

    def awaited(self, outcome: int = PRIMARY) -> Bools:
        """By run, whether this outcome is yet to come."""
        rows = self.runs.row
        return ~(self.known(outcome) | self.runs.failed | self.units.withdrawn[rows] | self.units.excluded[rows])

    def in_follow_up(self, outcome: int = PRIMARY, horizon: float = np.inf) -> Bools:
        """By run, whether it was censored before the horizon, and nobody has said that its follow-up is over."""
        family, runs = self.families[outcome], self.runs
        if family.horizon == np.inf or self.locked:
            return np.zeros(len(runs), bool)
        time, event = self.values(outcome=outcome).T
        ended = self.units.withdrawn[runs.row] | (runs.source != OWN)
        return np.asarray(self.known(outcome) & ~ended & (event == 0) & (time < min(horizon, family.horizon)))

    def stages(self) -> Ints:
        """Each run's place in `STAGES`. One that failed counts as withdrawn."""
        rows, waiting = self.runs.row, self.awaited() | self.in_follow_up()
        return np.select(
            [self.units.excluded[rows], self.units.withdrawn[rows] | self.runs.failed, waiting], [3, 2, 0], 1
        )

    def stage_counts(self) -> Ints:
        """The runs at each of `STAGES`: (arms + 1, stages). The last row has those whose arms are not yet known."""
        counts = np.zeros((self.arms + 1, len(STAGES)), np.intp)
        np.add.at(counts, (self.runs.arm, self.stages()), 1)
        return counts

    def left(self, row: int) -> str | None:
        """Whether the unit was "excluded" or "withdrawn", if either."""
        return "excluded" if self.units.excluded[row] else "withdrawn" if self.units.withdrawn[row] else None

    def shut_out(self) -> Ints:
        """The units that are or were out of the study's reach for over half of its decisions."""
        return np.array(sorted(self._returned.union(filter(self._is_shut_out, self.left_at))), np.intp)

    def _is_shut_out(self, row: int) -> bool:
        return 2 * self.left_at.get(row, self.step) < self.step and row not in self.runs_of

    def missed_a_draw(self, row: int) -> bool:
        """Whether units were drawn while this one, which the study had not chosen and had yet to run, was out."""
        if self.left_at.get(row, np.inf) > next(reversed(self.decisions.chances), NONE):
            return False
        runs = self.runs_of.get(row, [])
        return bool(self.units.weight[row] and len(runs) < self.arms and (self.runs.step[runs] == NONE).all())

    def periods(self) -> Ints:
        """Each run's period, from 1. A new one begins when an arm opens or closes. It is 0 for an added run."""
        return np.union1d(self.opened, self.closed).searchsorted(self.runs.step, "right")

    def concurrent(self, arms: Ints, since_start: bool = False) -> Bools:
        """The runs under these arms that were assigned while all were open, or `since_start` until one closed.

        Added runs count only against each other, so they stay.
        """
        step, start = self.runs.step, 0 if since_start else self.opened[arms].max()
        in_time = (step == NONE) | ((start <= step) & (step < self.closed[arms].min()))
        return np.asarray(np.isin(self.runs.arm, arms) & in_time)

    def leader(self, row: int) -> int | None:
        """The run whose arm this unit must follow, if its cluster has one."""
        return self.leaders.get(int(self.units.cluster[row]))

    def unassigned_members(self) -> Bools:
        """By row, the free units whose clusters have no arm yet."""
        return self.free & ~np.isin(self.units.cluster, list(self.leaders))

    def begin(
        self, row: int, arm: int, probability: Floats | None = None, part: int = 0, source: int = OWN, step: int = NONE
    ) -> int:
        """A new run, which is then pending. Returns its number."""
        chances = np.nan if probability is None else probability
        run = self.runs.extend(
            row=row, arm=arm, probability=chances, part=part, source=source, step=step, **_UNMEASURED
        )
        self.runs_of.setdefault(row, []).append(run)
        self.units.free[row] = False
        if (cluster := self.units.cluster[row]) != NONE:
            self.leaders.setdefault(int(cluster), run)
        if step == NONE or self.added == run > 0:  # With a first run of its own, the added ones' levels differ from it.
            self._rewrite()
        self.added += source != OWN
        if tally := self._tally:
            tally.pending[run] = None
            tally.counts[0, arm] += arm != UNKNOWN_ARM
        return run

    def enrol(self, row: int, arm: int, probabilities: Floats | None, part: int = 0) -> int:
        """The next decision's run."""
        decisions = self.decisions
        decisions.count, decisions.informed = decisions.count + 1, decisions.informed or bool(len(self.measurements))
        return self.begin(row, arm, probabilities, part, OWN, decisions.count - 1)

    def run_all(self, arms: Ints, probabilities: Floats | None, outcomes: Floats) -> None:
        """`enrol` and `record` for each unit in turn, at once. There must be no runs so far, and no clusters."""
        rows, chances = np.arange(n := len(arms)), np.nan if probabilities is None else probabilities
        self.runs.extend(n, row=rows, arm=arms, probability=chances, part=0, source=OWN, step=rows, **_UNMEASURED)
        self.measurements.extend(n, run=rows, outcome=PRIMARY, values=outcomes[:, None])
        self.runs.latest[:, PRIMARY] = self.runs.settled[:] = rows
        self.runs_of, self.units.free[:] = {row: [row] for row in range(n)}, False
        self.decisions.count, self.decisions.informed, self._tally = n, n > 1, None

    def add(self, row: int, arm: int, values: Values, source: int = SINGLES) -> None:
        """A run that no decision chose. Unless its `source` is `OWN`, as a given warm-up's is, it has its own level."""
        self.record(self.begin(row, arm, source=source), values)

    def record(
        self, run: int, values: Values, arm: int | None = None, outcome: int = PRIMARY, amends: bool = False
    ) -> None:
        """A run's result, with its arm if that was observed. One that `amends` is a correction, and no follow-up."""
        runs, tally, told = self.runs, self._tally, self.measurements
        is_first, was_unknown = runs.latest.item(run, outcome) == NONE, runs.arm.item(run) == UNKNOWN_ARM
        runs.latest[run, outcome] = number = told.extend(run=run, outcome=outcome, values=np.nan)
        told.values[number, : len(self.families[outcome].columns)] = values
        if outcome != PRIMARY:  # No decision reads it.
            return
        if arm is not None and isnan(runs.probability[run, 0]):
            runs.arm[run] = arm
        if not (is_first or amends):
            self.updates += 1
            return
        runs.settled[run] = number
        if amends or runs.failed[run] or self.left(runs.row.item(run)):
            runs.failed[run] = False
            self._rewrite()
        elif tally:
            del tally.pending[run]
            tally.completed.append(run)
            tally.counts[0, arm := runs.arm.item(run)] += was_unknown
            tally.counts[1, arm] += 1

    def fail(self, run: int) -> None:
        self.runs.failed[run], self._cache = True, {}
        if self.repeats:  # No cache there takes an awaited run as settled.
            self._tally = None
        else:
            self._rewrite()

    def correct(self, row: int, unit: Units) -> None:
        """One unit's right covariates. Once it is enrolled, it stays in the stratum in which it was assigned."""
        self.units.correct(row, replace(unit, stratum=None) if row in self.runs_of else unit)

    def withdraw(self, row: int) -> None:
        self.units.withdrawn[row], self.units.free[row] = True, False
        self.left_at.setdefault(row, self.step)
        self._rewrite()

    def exclude(self, row: int) -> None:
        self.units.excluded[row], self.units.free[row] = True, False
        self.left_at.setdefault(row, self.step)
        self._rewrite()

    def reinstate(self, row: int) -> None:
        if self.missed_a_draw(row):  # As when the pool grows, the draws so far were from a part of it.
            self.decisions.chances.clear()
        if self._is_shut_out(row):
            self._returned.add(row)
        self.left_at.pop(row, None)
        self.units.withdrawn[row] = self.units.excluded[row] = False
        self.units.free[row] = self.units.member[row] and row not in self.runs_of
        self._rewrite()

    def close_arm(self, arm: int) -> None:
        self.closed[arm] = self.decisions.period_began = self.step
        self._rewrite()

    def add_arm(self) -> None:
        """It is the last, and had no chance in any earlier decision."""
        self.arms, self.decisions.period_began = self.arms + 1, self.step
        self.opened, self.closed = np.append(self.opened, self.step), np.append(self.closed, np.inf)
        self.runs.put("probability", np.column_stack([self.runs.probability, 0 * self.runs.probability[:, 0]]))
        self._rewrite()

    def lock(self) -> None:
        self.locked = True
        self._rewrite()

    def _rewrite(self) -> None:
        self._rewrites, self._tally = self._rewrites + 1, None

    def _recount(self) -> _Tally:
        known, awaited, arm = self.known(), self.awaited(), self.runs.arm
        told = self.measurements.run[self.measurements.outcome == PRIMARY]
        told = told[np.sort(np.unique(told, return_index=True)[1])]
        counts = [np.bincount(arm[each], minlength=self.arms) for each in (known | awaited & (arm >= 0), known)]
        pending = dict.fromkeys(np.flatnonzero(awaited).tolist())
        left = self.units.withdrawn | self.units.excluded
        left[self.runs.row[self.runs.failed]] = True
        dropped = int(np.count_nonzero(left) - np.count_nonzero(left[self.runs.row[known]]))
        self._tally = _Tally(told[known[told]].tolist(), pending, np.array(counts), dropped)
        return self._tally


LEAST_POOLED = 20
"""Added runs from which a source has pseudo-outcomes of its own."""


def pooled_together(arm: Ints, source: Ints) -> dict[int, Bools]:
    """The runs whose pseudo-outcomes are found together, by source, since follow-up differs by source.

    Added sources that are small, or of one arm, all go with `SINGLES`.
    """
    groups: dict[int, Bools] = {}
    for number in np.unique(source).tolist():
        own = source == number
        key = number if number == OWN or (own.sum() >= LEAST_POOLED and np.ptp(arm[own])) else SINGLES
        groups[key] = groups.get(key, own) | own
    return groups


def responses(family: Outcome, values: Floats, arm: Ints, source: Ints, weights: Floats | None = None) -> Floats:
    """Of runs with these values. `weights` make each arm stand for the population, for pseudo-outcomes."""
    if not family.pooled:
        return family.response(values, arm)
    found, pooled = np.empty(len(arm)), cast(PseudoOutcome, family)
    for own in pooled_together(arm, source).values():
        found[own] = pooled.response(values[own], arm[own], None if weights is None else weights[own])
    return found
