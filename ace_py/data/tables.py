"""A unit has covariates, a run is a unit under an arm, and a measurement is a run's value of an outcome."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ace_py.gp.linalg import Bools, Floats, Ints
from ace_py.gp.scaling import Compression
from ace_py.models.prognosis import Score

UNKNOWN_ARM = NONE = -1
OWN, SINGLES = 0, 1
"""Sources: the design itself, and units that were added one at a time. Each table of added units has a later number."""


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

    def take(self, rows: Ints | Bools | list[int] | slice) -> "Units":
        propensity, weight, cost = (None if c is None else c[rows] for c in (self.propensity, self.weight, self.cost))
        stratum, cluster = (None if c is None else c[rows] for c in (self.stratum, self.cluster))
        return Units(self.x[rows], propensity, weight, cost, self.factors, stratum, cluster)


class GrowingTable:
    """Arrays of one length, as attributes. Each has spare room that doubles when full, so a new row costs O(1)."""

    def __init__(self, **columns: np.ndarray[Any, Any]) -> None:
        self._room, self._length = columns, len(next(iter(columns.values())))
        self.__dict__.update(columns)

    def __len__(self) -> int:
        return self._length

    def extend(self, count: int | None = None, **values: Any) -> int:
        """Adds one row, or `count` rows, with values for every column. Returns the first one's number."""
        start, stop, views = self._length, self._length + (1 if count is None else count), self.__dict__
        new, filled = start if count is None else slice(start, stop), slice(stop)
        for name, room in self._room.items():
            if len(room) < stop:
                full, room = room, np.empty((max(stop, 2 * start), *room.shape[1:]), room.dtype)
                room[:start], self._room[name] = full[:start], room
            room[new], views[name] = values[name], room[filled]
        self._length = stop
        return start

    def put(self, name: str, column: np.ndarray[Any, Any]) -> None:
        """Replaces a column, perhaps by a wider one."""
        self._room[name] = self.__dict__[name] = column

    def __getstate__(self) -> dict[str, Any]:
        """A copy of a view would no longer be part of its room."""
        return self.__dict__ | {"_room": {name: self.__dict__[name] for name in self._room}}


class UnitTable(GrowingTable):
    """Every unit that the study has met. Its number is its *row*."""

    x: Floats
    """If there is a `score`, it is the last column."""
    propensity: Floats
    """The known chance of the second arm, or NaN."""
    weight: Floats
    cost: Floats
    stratum: Ints
    cluster: Ints
    """`NONE` in a study without clusters."""
    member: Bools
    """In the pool, or arrived. Units added from outside the design are not."""
    free: Bools
    """A member that has no run, and is neither withdrawn nor excluded."""
    withdrawn: Bools
    """No longer offered or awaited. Its outcomes count all the same: intention to treat."""
    excluded: Bools
    """Out of the analysis and the population."""

    def __init__(self, columns: int) -> None:
        numbers = {name: np.empty(0) for name in ("propensity", "weight", "cost")}
        codes = {name: np.empty(0, np.intp) for name in ("stratum", "cluster")}
        flags = {name: np.empty(0, bool) for name in ("member", "free", "withdrawn", "excluded")}
        super().__init__(x=np.empty((0, columns)), **numbers, **codes, **flags)
        self.factors: Ints | None = None
        self.score: Score | None = None
        """The prognostic score that a history has taught."""
        self.given_population: Units | None = None
        """The units that estimates are about, in place of the members."""
        self.arrived = range(0)
        """The latest members to come together."""
        self.starts = [0]
        """The first row of each set that came together."""
        self.recodings = 0
        """How often earlier units' covariates have changed, by a correction or a score."""
        self.rewrites = 0
        """How often anything has changed that a cache may have taken as settled."""
        self._compressed_by, self._compression = 0, Compression.of(self.x)
        self._compression_is_due = False

    @property
    def columns(self) -> int:
        """Those of `x` that hold covariates."""
        return int(self.x.shape[1]) - (self.score is not None)

    @property
    def compression(self) -> Compression:
        """For running sums, which need a fixed transform. It is found again whenever the units have doubled."""
        if self._compression_is_due:
            self._compression, self._compression_is_due = Compression.of(self.x[: self._compressed_by]), False
        return self._compression

    def take(self, rows: Ints | Bools | list[int] | slice) -> Units:
        return Units(self.x, self.propensity, self.weight, self.cost, self.factors, self.stratum, self.cluster).take(
            rows
        )

    def population_rows(self) -> Ints | slice:
        """The pool or the arrivals, else the units that were added. A slice spares a copy of a large pool."""
        rows = self.member if self.member.any() else ~self.member
        if self.excluded.any() and (kept := rows & ~self.excluded).any():
            rows = kept
        return slice(None) if rows.all() else np.flatnonzero(rows)

    def population(self) -> Units:
        """The units that an estimate is about."""
        return self.take(self.population_rows()) if self.given_population is None else self.given_population

    def scored(self, x: Floats) -> Floats:
        """The columns of `self.x`, from covariates that may already have a score beside them."""
        x = x[:, : self.columns]
        return x if self.score is None else np.column_stack([x, self.score(x)])

    def append(self, units: Units, member: bool = True) -> Ints:
        """Arrivals or more of the pool; or, with `member=False`, units from outside the design. Returns their rows."""
        self._set_factors(units.factors)
        start = self.extend(
            len(units),
            x=self.scored(units.x),
            propensity=np.nan if units.propensity is None else units.propensity,
            weight=1.0 if units.weight is None else units.weight,
            cost=float(member) if units.cost is None else units.cost,
            stratum=0 if units.stratum is None else units.stratum,
            cluster=NONE if units.cluster is None else units.cluster,
            member=member,
            free=member,
            withdrawn=False,
            excluded=False,
        )
        if len(units) and member:
            self.arrived = range(start, len(self))
            self.starts.append(start)
        if len(units) and len(self) >= 2 * self._compressed_by and self.columns:
            self._compressed_by, self._compression_is_due, self.rewrites = len(self), True, self.rewrites + 1
        return np.arange(start, len(self))

    def recode(self, x: Floats) -> None:
        """Every unit's covariates in other columns, as when a category gains a level. A score of the old ones goes."""
        self.score = None
        self.put("x", np.array(x))
        self._recoded()

    def set_score(self, score: Score | None) -> None:
        """Gives every unit, now and later, the score as one more covariate, in place of any that it had."""
        x, self.score = self.x[:, : self.columns], score
        self.put("x", x if score is None else np.column_stack([x, score(x)]))
        self._set_factors(self.factors)
        if self.given_population is not None:
            self.set_population(self.given_population)
        self._recoded()

    def set_population(self, units: Units) -> None:
        self.given_population, self.rewrites = replace(units, x=self.scored(units.x)), self.rewrites + 1

    def correct(self, row: int, unit: Units) -> None:
        """Overwrites a row with one unit's right values, in the columns that it has."""
        self.x[row] = self.scored(unit.x)[0]
        for name in ("propensity", "weight", "cost", "stratum"):
            if getattr(unit, name) is not None:
                getattr(self, name)[row] = getattr(unit, name)[0]
        self._recoded()

    def _set_factors(self, factors: Ints | None) -> None:
        self.factors = None if factors is None else factors[: self.columns]
        if self.factors is not None and self.score is not None:
            self.factors = np.append(self.factors, self.factors.max() + 1)

    def _recoded(self) -> None:
        self.recodings, self.rewrites, self._compression_is_due = self.recodings + 1, self.rewrites + 1, True


class RunTable(GrowingTable):
    """Each time that a unit was put under an arm, in order."""

    row: Ints
    arm: Ints
    """`UNKNOWN_ARM` until an observed arm has been told."""
    probability: Floats
    """Every arm's chance (runs, arms), or NaN where the study did not draw the arm."""
    part: Ints
    """Which of its arm's equal parts of the ratio the run fills."""
    source: Ints
    step: Ints
    """The decision that made it, or `NONE`."""
    failed: Bools
    """It gave no outcome, so it is neither awaited nor made again."""
    latest: Ints
    """Each outcome's latest measurement (runs, outcomes), or `NONE`."""
    settled: Ints
    """The measurement of the primary outcome that was first told or last amended, and not a later follow-up."""

    def __init__(self, arms: int, outcomes: int) -> None:
        codes = {name: np.empty(0, np.intp) for name in ("row", "arm", "part", "source", "step", "settled")}
        latest = np.empty((0, outcomes), np.intp)
        super().__init__(**codes, probability=np.empty((0, arms)), failed=np.empty(0, bool), latest=latest)

    @property
    def randomised(self) -> Bools:
        return ~np.isnan(self.probability[:, 0])

    @property
    def own_probability(self) -> Floats:
        """The chance of the arm that each run had."""
        return self.probability[np.arange(len(self)), self.arm]


class MeasurementTable(GrowingTable):
    """Every result that was told, in order. A later one of the same run and outcome replaces the earlier."""

    run: Ints
    outcome: Ints
    """Its place among the design's outcomes. The primary one is 0."""
    values: Floats
    """A number for each column of the outcome's type: (measurements, the most columns)."""

    def __init__(self, columns: int) -> None:
        super().__init__(run=np.empty(0, np.intp), outcome=np.empty(0, np.intp), values=np.empty((0, columns)))
