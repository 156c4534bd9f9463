"""What a study knows, as arrays: its units, and what has happened to those enrolled."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from ace_py.gp.linalg import Bools, Floats, Ints
from ace_py.gp.scaling import Compression
from ace_py.models.prognosis import Score
from ace_py.outcomes import Outcome, PseudoOutcome

UNKNOWN_ARM = -1
OWN, SINGLES = 0, 1
"""Sources: the design itself, and units that were added one at a time. Each table of added units has a later number."""
STAGES = ("pending", "completed", "withdrawn", "excluded")

LEAST_GROUP = 20
"""Added units from which a source has pseudo-outcomes of its own."""

Values = float | Sequence[float] | Floats
"""One unit's outcome: a number for each of its type's columns."""


@dataclass(frozen=True)
class Units:
    """Covariates `x` (units, columns) in the data's own units, NaN where missing, and optional columns (units,)."""

    x: Floats
    propensity: Floats | None = None
    weight: Floats | None = None
    cost: Floats | None = None
    factors: Any = None
    """The covariate that each column comes from, where a category has several: (columns,)."""
    stratum: Ints | None = None
    cluster: Ints | None = None

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: Ints | list[int] | slice) -> "Units":
        propensity, weight, cost = (None if c is None else c[rows] for c in (self.propensity, self.weight, self.cost))
        stratum, cluster = (None if c is None else c[rows] for c in (self.stratum, self.cluster))
        return Units(self.x[rows], propensity, weight, cost, self.factors, stratum, cluster)

    def put(self, row: int, unit: "Units") -> None:
        """Overwrites a row with one unit's values, in the columns that both have."""
        for name in ("x", "propensity", "weight", "cost", "stratum"):
            if getattr(self, name) is not None and getattr(unit, name) is not None:
                getattr(self, name)[row] = getattr(unit, name)[0]


class Change(NamedTuple):
    """One step in the life of the data, named after the method of `Data` that took it."""

    kind: str
    row: int
    arm: int = UNKNOWN_ARM
    """For `append`, the row after the last."""
    values: Any = None


class Data:
    """The one store of a study's units and enrolments. Units are row numbers, and arms are 0 to `arms` - 1.

    Arrays indexed by row may be longer than `size`: they double when full, so that an arrival costs O(1). The caller
    has already checked ids, ranges and repeats.
    """

    def __init__(self, columns: int, arms: int, family: Outcome) -> None:
        self.arms, self.family, self.size = arms, family, 0
        self.x: Floats = np.empty((0, columns))
        """If there is a `score`, it is the last column."""
        self.score: Score | None = None
        """The prognostic score that a history has taught."""
        self.factors: Ints | None = None
        self.propensity: Floats = np.empty(0)
        """The known chance of the second arm, or NaN."""
        self.weight: Floats = np.empty(0)
        self.cost: Floats = np.empty(0)
        self.stratum: Ints = np.empty(0, np.intp)
        self.cluster: Ints = np.empty(0, np.intp)
        """-1 in a study without clusters."""
        self.leaders: dict[int, int] = {}
        """Each cluster's first enrolled row, whose arm the rest follow."""
        self.planned_at: set[int] = set()
        """The decisions that made a plan."""
        self.plan: Ints = np.empty((0, 2), np.intp)
        """The latest plan of the units to come: each one's row, and the arm that it was planned under."""
        self.together: dict[int, int] = {}
        """For each decision that began a joint draw, how many decisions it made."""
        self.own_rule = False
        """Whether any arm was favoured that no built-in score would have, so that the arms may hold unlike units."""
        self.member: Bools = np.empty(0, bool)
        """In the pool, or arrived. Units added from outside the design are not."""
        self.source: Ints = np.empty(0, np.intp)
        self.free: Bools = np.empty(0, bool)
        """A member that is neither enrolled nor dropped."""
        self.arm: Ints = np.empty(0, np.intp)
        self.values: Floats = np.empty((0, len(family.columns)))
        """NaN until the outcome has come."""
        self.is_completed: Bools = np.empty(0, bool)
        self.completed_after: Ints = np.empty(0, np.intp)
        """How many decisions had been made when the outcome came."""
        self.updates = 0
        """How many results have carried on a unit's follow-up."""
        self.first_values: dict[int, Floats] = {}
        """What those units were first told, or last amended to."""
        self.secondary: dict[str, dict[int, tuple[float, ...]]] = {}
        """Each secondary outcome's values by row, in the order in which they came. No decision reads them."""
        self.secondary_after: dict[tuple[str, int], int] = {}
        """As `completed_after`, by outcome and row."""
        self.told: dict[str | None, list[int]] = {None: []}
        """The row of every result and every update, in order, by secondary outcome. None is a pooled primary one."""
        self.balance: Floats | None = None
        """Weights by row that make each arm stand for the population, for pseudo-outcomes."""
        self.simulated = False
        """Whether an estimate must be given even from follow-up that stops short."""
        self._responses: tuple[int, Floats] | None = None
        self.population: Units | None = None
        """One that was given, in place of the members."""
        self.arrived = range(0)
        """The latest members to come together."""
        self.enrolled: dict[int, None] = {}
        """Rows in the order of enrolment, withdrawn ones too, as an ordered set."""
        self.completed: list[int] = []
        """Rows whose outcomes count, in the order in which they came."""
        self.pending: dict[int, None] = {}
        self.withdrawn: set[int] = set()
        """Rows that are no longer offered or awaited. Their outcomes count all the same: intention to treat."""
        self.excluded: set[int] = set()
        """Rows that are out of the analysis and the population."""
        self.dropped: set[int] = set()
        """Rows that the two sets above leave with nothing to give. They are neither free, pending nor completed."""
        self.corrected: list[tuple[int, Units]] = []
        """For each correction of covariates, the row and what it had before."""
        self.probabilities: dict[int, Floats] = {}
        """For each row that the study assigned, in order, every arm's probability."""
        self.parts: dict[int, int] = {}
        """By row, which of its arm's equal parts of the ratio a unit was drawn into, where it is not the first."""
        self.arm_counts: Ints = np.zeros(arms, np.intp)
        """Units in each arm, pending ones included and dropped ones not."""
        self.outcome_counts: Ints = np.zeros(arms, np.intp)
        self.open_arms: Bools = np.ones(arms, bool)
        """The arms that a decision may give."""
        self.opened: Floats = np.zeros(arms)
        """How many decisions had been made when each arm opened."""
        self.closed: Floats = np.full(arms, np.inf)
        """And when it closed."""
        self.before_last_change = 0
        """In a view of the open arms, the units that were assigned while other arms were open too."""
        self.locked = False
        """Whether the study is closed, which ends every unit's follow-up."""
        self.step = 0
        """The number of decisions made."""
        self.seeds: dict[int, int] = {}
        """By number, the seed of each decision that had one of its own."""
        self.added = 0
        """The number of units that were run outside the design."""
        self.recodings = 0
        """How often earlier units' covariates have changed, by a correction or a score."""
        self.changes: list[Change] = []
        self.rewritten = 0
        """The last revision that altered what was already known. Whatever was cached before it is void."""
        self._compression: tuple[int, Compression | None] = 0, None
        self.last_source = SINGLES

    @property
    def revision(self) -> int:
        return len(self.changes)

    @property
    def changed_course(self) -> bool:
        """Whether some unit could not have had every arm."""
        return bool(self.opened.any() or not self.open_arms.all())

    @property
    def columns(self) -> int:
        """Those of `x` that hold covariates."""
        return int(self.x.shape[1]) - (self.score is not None)

    def set_plan(self, plan: list[list[int]]) -> None:
        """With the next decision."""
        self.plan = np.array(plan)
        self.planned_at.add(self.step)

    def rows_since(self, revision: int, kind: str) -> list[int]:
        """The rows of the later changes of one kind, in order."""
        return [change.row for change in self.changes[revision:] if change.kind == kind]

    def response(self, rows: Ints | list[int]) -> Floats:
        """The number that the arms are compared on, for each of these completed rows."""
        if not self.family.pooled:
            return self.family.response(self.values[rows], self.arm[rows])
        family = cast(PseudoOutcome, self.family)
        if self._responses is None or self._responses[0] != self.revision:
            responses = np.full(self.size, np.nan)
            for group in self.groups().values():
                weights = None if self.balance is None else self.balance[group]
                responses[group] = family.response(self.values[group], self.arm[group], weights)
            self._responses = self.revision, responses
        return self._responses[1][rows]

    def groups(self) -> dict[int, Ints]:
        """The completed rows whose pseudo-outcomes are found together, by source, since follow-up differs by source.

        Added sources that are small, or of one arm, all go with `SINGLES`.
        """
        rows = np.array(self.completed, np.intp)
        groups: dict[int, Ints] = {}
        for source in np.unique(self.source[rows]).tolist():
            own = rows[self.source[rows] == source]
            key = source if source == OWN or (len(own) >= LEAST_GROUP and np.ptp(self.arm[own])) else SINGLES
            groups[key] = np.append(groups.get(key, rows[:0]), own)
        return groups

    @property
    def information(self) -> float:
        """How many fully followed units the outcomes are worth."""
        return self.family.information(self.values[self.completed], self.arm[self.completed])

    def seen_as(self, family: Outcome, secondary: str | None = None) -> "Data":
        """A view to estimate from, with responses of another type, or with a secondary outcome as its outcome."""
        view = copy(self)
        view.family, view._responses = family, None
        if secondary is None:
            return view
        counted = [row for row in self.enrolled if row not in self.excluded]
        known = {row for row in counted if self.arm[row] != UNKNOWN_ARM}
        told = {row: values for row, values in self.secondary.get(secondary, {}).items() if row in known}
        view.dropped = self.excluded | (self.withdrawn - told.keys())
        view.completed, view.told = list(told), {None: self.told.get(secondary, [])}
        view.pending = dict.fromkeys(row for row in counted if row not in told and row not in view.dropped)
        view.values = np.full((len(self.arm), len(family.columns)), np.nan)
        view.values[view.completed] = np.reshape(list(told.values()), (len(told), len(family.columns)))
        view.is_completed, view.completed_after = ~np.isnan(view.values[:, 0]), np.zeros_like(self.arm)
        view.completed_after[view.completed] = [self.secondary_after[secondary, row] for row in told]
        view.outcome_counts = np.bincount(self.arm[view.completed], minlength=self.arms)
        view.arm_counts = np.bincount(self.arm[list(known - view.dropped)], minlength=self.arms)
        return view

    def units(self, rows: Ints | list[int] | slice) -> Units:
        whole = Units(self.x, self.propensity, self.weight, self.cost, self.factors, self.stratum, self.cluster)
        return whole.take(rows)

    def leader(self, row: int) -> int | None:
        """The enrolled unit whose arm this one must follow, if its cluster has one."""
        return self.leaders.get(int(self.cluster[row]))

    def unassigned_members(self) -> Bools:
        """The free units whose clusters have no arm yet: (size,)."""
        return self.free[: self.size] & ~np.isin(self.cluster[: self.size], list(self.leaders))

    def as_given(self) -> Units:
        """Every unit, without its score."""
        units = self.units(slice(self.size))
        x = units.x[:, : self.columns].copy()
        return replace(units, x=x, factors=None if self.factors is None else self.factors[: self.columns])

    def as_first_given(self) -> tuple[Units, list[Units]]:
        """`as_given`, before any correction; and what each correction then made of its unit, in order."""
        units, later = self.as_given(), []
        units = units.take(np.arange(self.size)) if self.corrected else units
        for row, before in reversed(self.corrected):
            later.append(units.take(np.array([row])))
            units.put(row, before)
        return units, later[::-1]

    def population_rows(self) -> Ints | slice:
        """The pool or the arrivals, else the units that were added. A slice spares a copy of a large pool."""
        members = self.member[: self.size]
        if self.excluded:
            kept = members.copy() if members.any() else ~members
            kept[list(self.excluded)] = False
            members = kept if kept.any() else members
        return slice(self.size) if members.all() or not members.any() else np.flatnonzero(members)

    def population_units(self) -> Units:
        """The units that an estimate is about."""
        return self.units(self.population_rows()) if self.population is None else self.population

    def scored(self, x: Floats) -> Floats:
        """The columns of `self.x`, from covariates that may already have a score beside them."""
        x = x[:, : self.columns]
        return x if self.score is None else np.column_stack([x, self.score(x)])

    def compressed(self, x: Floats) -> Floats:
        """For running sums, which need a fixed transform. It is found again as the units double, which voids them."""
        size, compression = self._compression
        if compression is None:
            self._compression = size, (compression := Compression.of(self.x[:size]))
        return compression(x)

    def append(self, units: Units, member: bool = True) -> Ints:
        """Arrivals or more of the pool; or, with `member=False`, units from outside the design. Returns their rows."""
        start, self.size = self.size, self.size + len(units)
        self._set_factors(units.factors)
        columns = {
            "x": self.scored(units.x),
            "propensity": np.nan if units.propensity is None else units.propensity,
            "weight": 1.0 if units.weight is None else units.weight,
            "cost": float(member) if units.cost is None else units.cost,
            "stratum": 0 if units.stratum is None else units.stratum,
            "cluster": -1 if units.cluster is None else units.cluster,
            "member": member,
            "source": OWN,
            "free": member,
            "arm": UNKNOWN_ARM,
            "values": np.nan,
        }
        if len(self.free) < self.size:
            for name in (*columns, "is_completed", "completed_after"):
                array = getattr(self, name)
                grown = np.zeros((max(self.size, 2 * start), *array.shape[1:]), array.dtype)
                grown[:start] = array[:start]
                setattr(self, name, grown)
        for name, values in columns.items():
            getattr(self, name)[start : self.size] = values
        if self.size > start:
            self.arrived = range(start, self.size) if member else self.arrived
            self.changes.append(Change("append", start, self.size))
            if self.size >= 2 * self._compression[0] and self.columns:
                self._compression, self.rewritten = (self.size, None), self.revision
        return np.arange(start, self.size)

    def recode(self, x: Floats) -> None:
        """Every unit's covariates in other columns, as when a category gains a level. A score of the old ones goes."""
        self.x, self.score = np.zeros((len(self.free), x.shape[1])), None
        self.x[: self.size] = x
        self._recoded(Change("recode", 0))

    def set_score(self, score: Score | None) -> None:
        """Gives every unit, now and later, the score as one more covariate, in place of any that it had."""
        self.x, self.score = self.x[:, : self.columns], None
        if score is not None:
            self.x, self.score = np.column_stack([self.x, score(self.x)]), score
        self._set_factors(self.factors)
        if self.population is not None:
            self.population = replace(self.population, x=self.scored(self.population.x))
        self._recoded(Change("set_score", 0, values=score))

    def set_population(self, units: Units) -> None:
        """The units that estimates are about."""
        self.population = replace(units, x=self.scored(units.x))
        self._rewrite(Change("set_population", 0))

    def enrol(self, row: int, arm: int, probabilities: Floats | None, part: int = 0) -> None:
        """A decision's unit, which is then pending."""
        self._admit(row, arm)
        if probabilities is not None:
            self.probabilities[row] = probabilities
        if part:
            self.parts[row] = part
        self.step += 1
        self.changes.append(Change("enrol", row, arm))
        if self.step == 1 and self.added:
            self.rewritten = self.revision  # From now on the added units' levels differ from the design's.

    def include(self, row: int, arm: int, values: Values) -> None:
        """A unit that counts as the design's own although no decision chose it, as a given warm-up does."""
        self._admit(row, arm)
        self._complete(row, arm, values)
        self._rewrite(Change("include", row, arm, values))

    def add(self, row: int, arm: int, values: Values, source: int | None = None) -> None:
        """A unit that was run outside the design, and so may be at another level.

        By default, units that are added with nothing else between them are one source.
        """
        if source is None:
            source = self.last_source + (self.changes[-1].kind != "add")
        self.source[row], self.last_source = source, max(source, self.last_source)
        self.added += 1
        self._admit(row, arm)
        self._complete(row, arm, values)
        self._rewrite(Change("add", row, arm, values))

    def record(self, row: int, values: Values, arm: int | None = None) -> None:
        """An enrolled unit's outcome, with its arm if that was observed."""
        if row in self.dropped:
            self.completed_after[row] = self.step
            return self._note_dropped("record", row, values, arm)
        self._complete(row, arm, values)
        self.changes.append(Change("record", row, int(self.arm[row]), values))

    def update(self, row: int, values: Values, arm: int | None = None) -> None:
        """A later result of a unit that is still followed. Its `arm` stays."""
        self.first_values.setdefault(row, self.values[row].copy())
        self.told[None].append(row)
        self.values[row], self.updates = values, self.updates + 1
        self.changes.append(Change("update", row, int(self.arm[row]), values))

    def measure(self, row: int, secondary: str, values: Sequence[float]) -> None:
        """A secondary outcome, or its update or correction."""
        known = self.secondary.setdefault(secondary, {})
        if row not in known or not known[row][-1]:  # A change after the event is a correction, and no follow-up.
            self.told.setdefault(secondary, []).append(row)
        known[row] = tuple(values)
        self.secondary_after.setdefault((secondary, row), self.step)

    def amend(self, row: int, values: Values, arm: int | None = None) -> None:
        """The right outcome, and the right arm if it is given, of a unit that has an outcome."""
        if row in self.dropped:
            return self._note_dropped("amend", row, values, arm)
        self.outcome_counts[self.arm[row]] -= 1
        self._set_arm(row, arm)
        self.outcome_counts[self.arm[row]] += 1
        if self.family.is_open(self.values[row].tolist()):
            self.told[None].append(row)
        self.values[row] = values
        self.first_values.pop(row, None)
        self._rewrite(Change("amend", row, int(self.arm[row]), values))

    def correct(self, row: int, unit: Units) -> None:
        """One unit's right covariates. Once it is enrolled, it stays in the stratum in which it was assigned."""
        self.corrected.append((row, self.as_given().take(np.array([row]))))
        unit = replace(unit, x=self.scored(unit.x))
        self.units(slice(self.size)).put(row, replace(unit, stratum=None) if row in self.enrolled else unit)
        self._recoded(Change("correct", row))

    def withdraw(self, row: int) -> None:
        self.withdrawn.add(row)
        self._recount(Change("withdraw", row))

    def exclude(self, row: int) -> None:
        self.excluded.add(row)
        self._recount(Change("exclude", row))

    def reinstate(self, row: int) -> None:
        for rows in (self.withdrawn, self.excluded):
            rows.discard(row)
        self._recount(Change("reinstate", row))

    def close_arm(self, arm: int) -> None:
        self.open_arms[arm], self.closed[arm] = False, self.step
        self._rewrite(Change("close_arm", 0, arm))

    def add_arm(self) -> None:
        """It is the last, and had no chance in any earlier decision."""
        self.arms += 1
        new = {"open_arms": True, "opened": self.step, "closed": np.inf, "arm_counts": 0, "outcome_counts": 0}
        for name, value in new.items():
            setattr(self, name, np.append(getattr(self, name), value))
        self.probabilities = {row: np.append(chances, 0.0) for row, chances in self.probabilities.items()}
        self._rewrite(Change("add_arm", 0, self.arms - 1))

    def stage(self, row: int) -> str:
        """Which of `STAGES` an enrolled unit is in."""
        if row in self.excluded or row in self.withdrawn:
            return "excluded" if row in self.excluded else "withdrawn"
        return "pending" if row in self.pending or self._is_followed(row, self.family.horizon) else "completed"

    def in_follow_up(self, horizon: float | None = None) -> list[int]:
        """The rows that were censored before the horizon, and whose follow-up nobody has said is over."""
        horizon = self.family.horizon if horizon is None else min(horizon, self.family.horizon)
        return [row for row in self.completed if self._is_followed(row, horizon)] if horizon < np.inf else []

    def _is_followed(self, row: int, horizon: float) -> bool:
        ended = self.locked or row in self.withdrawn or self.source[row] != OWN
        return not ended and self.family.is_open(self.values[row]) and bool(self.values[row, 0] < horizon)

    def _note_dropped(self, kind: str, row: int, values: Values, arm: int | None) -> None:
        self.values[row], self.arm[row] = values, self.arm[row] if arm is None else arm
        self._recount(Change(kind, row, int(self.arm[row]), values))

    def _recount(self, change: Change) -> None:
        """Drops the change's unit, or takes it back, if its standing calls for that."""
        row, arm = change.row, self.arm[change.row]
        known, enrolled = not np.isnan(self.values[row, 0]), row in self.enrolled
        dropped = row in self.excluded or (row in self.withdrawn and not known)
        if dropped != (row in self.dropped):
            self.dropped ^= {row}
            self.free[row] = self.member[row] and not (dropped or enrolled)
            if arm != UNKNOWN_ARM:
                self.arm_counts[arm] += -1 if dropped else 1
            if known:
                self.is_completed[row] = not dropped
                self.outcome_counts[arm] += -1 if dropped else 1
                (self.completed.remove if dropped else self.completed.append)(row)
            elif dropped:
                self.pending.pop(row, None)
            elif enrolled:
                self.pending[row] = None
        self._rewrite(change)

    def _admit(self, row: int, arm: int) -> None:
        self.free[row] = False
        self.enrolled[row] = self.pending[row] = None
        if self.cluster[row] >= 0:
            self.leaders.setdefault(int(self.cluster[row]), row)
        self._set_arm(row, arm)

    def _complete(self, row: int, arm: int | None, values: Values) -> None:
        del self.pending[row]
        self._set_arm(row, arm)
        self.completed.append(row)
        if self.family.pooled:
            self.told[None].append(row)
        self.values[row], self.is_completed[row], self.completed_after[row] = values, True, self.step
        self.outcome_counts[self.arm[row]] += 1

    def _set_arm(self, row: int, arm: int | None) -> None:
        if arm is None or arm == (old := self.arm[row]):
            return
        if old != UNKNOWN_ARM:
            self.arm_counts[old] -= 1
        self.arm_counts[arm] += 1
        self.arm[row] = arm

    def _set_factors(self, factors: Ints | None) -> None:
        self.factors = None if factors is None else factors[: self.columns]
        if self.factors is not None and self.score is not None:
            self.factors = np.append(self.factors, self.factors.max() + 1)

    def _rewrite(self, change: Change) -> None:
        self.changes.append(change)
        self.rewritten = self.revision

    def _recoded(self, change: Change) -> None:
        self.recodings, self._compression = self.recodings + 1, (self._compression[0], None)
        self._rewrite(change)
