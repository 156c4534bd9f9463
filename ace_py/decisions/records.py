"""What a study knows, as arrays: its units, and what has happened to those enrolled."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ace_py.maths.arrays import Bools, Floats, Ints
from ace_py.maths.scaling import fences

UNKNOWN_ARM = -1
OWN, ADDED = 0, 1
"""Sources: the design itself, and units added a few at a time. Each larger table of added units has a later number."""
LEAST_SOURCE = 10


@dataclass(frozen=True)
class Units:
    """Covariates `x` (units, columns) in the data's own units, NaN where missing, and optional columns (units,)."""

    x: Floats
    propensity: Floats | None = None
    weight: Floats | None = None
    cost: Floats | None = None
    factors: Any = None
    """The covariate that each column comes from, where a category has several: (columns,)."""

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: Ints | slice) -> "Units":
        extras = (None if column is None else column[rows] for column in (self.propensity, self.weight, self.cost))
        return Units(self.x[rows], *extras, factors=self.factors)  # type: ignore[misc]

    def without_wild_values(self) -> "Units":
        low, high = fences(self.x)
        wild = (self.x < low) | (self.x > high)
        return replace(self, x=np.where(wild, np.nan, self.x)) if wild.any() else self


class Records:
    """Units by row number, in the order in which they became known.

    Arrays indexed by row may be longer than `size`: they double when full, so that an arrival costs O(1).
    """

    def __init__(self, columns: int, arms: int, factors: Ints | None = None, screens: bool = True) -> None:
        self.size, self.factors = 0, factors
        self.x: Floats = np.empty((0, columns))
        """A wild value is missing here, so that no model sees it."""
        self.wild: dict[tuple[int, int], float] = {}
        """Those values, by row and column."""
        self.rescreenings = 0
        """How often new units have changed which of the earlier values are wild."""
        self._fences = np.array([[-np.inf], [np.inf]])
        self._screen_at = 1 if screens and columns else np.inf
        self.propensity: Floats = np.empty(0)
        """The known chance of the second arm, or NaN."""
        self.weight: Floats = np.empty(0)
        self.cost: Floats = np.empty(0)
        self.member: Bools = np.empty(0, bool)
        """In the pool, or arrived. Units added from outside the design are not."""
        self.free: Bools = np.empty(0, bool)
        """A member that is neither enrolled nor withdrawn."""
        self.arm: Ints = np.empty(0, np.intp)
        self.outcome: Floats = np.empty(0)
        self.source: Ints = np.empty(0, np.intp)
        self.told_after: Ints = np.empty(0, np.intp)
        """How many units had been assigned when the outcome came."""
        self.added = 0
        """Units that were run outside the design."""
        self._last_source = ADDED
        self.enrolled: list[int] = []
        """Rows in the order of enrolment, withdrawn ones too."""
        self.told: list[int] = []
        """Rows with an outcome, in the order in which the outcomes came."""
        self.pending: dict[int, None] = {}
        """Rows that wait for an outcome, as an ordered set."""
        self.withdrawn: set[int] = set()
        self.probabilities: dict[int, Floats] = {}
        """For each row that we assigned, every arm's probability."""
        self.arm_counts: Ints = np.zeros(arms, np.intp)
        """Units in each arm, pending ones included and withdrawn ones not."""
        self.outcome_counts: Ints = np.zeros(arms, np.intp)
        self.history: list[tuple[str, int, int, float | None]] = []
        """Each change in order, for replaying the design: the method's name, the row, the arm (or end), the outcome."""

    def append(self, units: Units, member: bool) -> Ints:
        start, self.size = self.size, self.size + len(units)
        is_source = not member and len(units) >= LEAST_SOURCE
        self._last_source += is_source
        columns = {
            "source": self._last_source if is_source else OWN,
            "told_after": 0,
            "x": units.x,
            "propensity": np.nan if units.propensity is None else units.propensity,
            "weight": 1.0 if units.weight is None else units.weight,
            "cost": float(member) if units.cost is None else units.cost,
            "member": member,
            "free": member,
            "arm": UNKNOWN_ARM,
            "outcome": np.nan,
        }
        for name, values in columns.items():
            array = getattr(self, name)
            if len(array) < self.size:
                grown = np.zeros((max(self.size, 2 * start), *array.shape[1:]), array.dtype)
                grown[:start] = array[:start]
                setattr(self, name, array := grown)
            array[start : self.size] = values
        if self.size > start:
            self.history.append(("append", start, self.size, None))
            if self.size >= self._screen_at or ((units.x < self._fences[0]) | (units.x > self._fences[1])).any():
                self._screen(start)
        return np.arange(start, self.size)

    def units(self, rows: Ints | slice) -> Units:
        return Units(self.x[rows], self.propensity[rows], self.weight[rows], self.cost[rows], self.factors)

    def as_given(self) -> Units:
        """Every unit, with its wild values."""
        units = self.units(slice(self.size))
        x = units.x.copy()
        for cell, value in self.wild.items():
            x[cell] = value
        return replace(units, x=x)

    def population_rows(self) -> Ints | slice:
        """The pool or the arrivals, else the units that were added. A slice spares a copy of a large pool."""
        members = self.member[: self.size]
        return slice(self.size) if members.all() or not members.any() else np.flatnonzero(members)

    def enrol(self, row: int, arm: int, probabilities: Floats | None) -> None:
        self.free[row] = False
        self.enrolled.append(row)
        self.history.append(("enrol", row, arm, None))
        self.pending[row] = None
        self._set_arm(row, arm)
        if probabilities is not None:
            self.probabilities[row] = probabilities

    def add(self, row: int, arm: int, outcome: float) -> None:
        """A unit that was run outside the design."""
        self.source[row] = self.source[row] or ADDED
        self.added += 1
        self.enrol(row, arm, None)
        self.record(row, outcome, None)
        self.history[-2:] = [("add", row, arm, outcome)]

    def record(self, row: int, outcome: float, arm: int | None) -> None:
        if row in self.pending:
            del self.pending[row]
            self.told.append(row)
            self.told_after[row] = len(self.probabilities)
        else:
            self.outcome_counts[self.arm[row]] -= 1
        if arm is not None:
            self._set_arm(row, arm)
        self.outcome[row] = outcome
        self.history.append(("record", row, int(self.arm[row]), outcome))
        self.outcome_counts[self.arm[row]] += 1

    def withdraw(self, row: int) -> None:
        self.free[row] = False
        self.withdrawn.add(row)
        self.history.append(("withdraw", row, UNKNOWN_ARM, None))
        self.pending.pop(row, None)
        if self.arm[row] != UNKNOWN_ARM:
            self.arm_counts[self.arm[row]] -= 1
        if not np.isnan(self.outcome[row]):
            self.told.remove(row)
            self.outcome_counts[self.arm[row]] -= 1
            self.outcome[row] = np.nan

    def _screen(self, earlier: int) -> None:
        """Judges every value afresh. That is repeated as the units grow by a quarter, or one passes a fence."""
        x, before = self.x[: self.size], self.wild.keys()
        for cell, value in self.wild.items():
            x[cell] = value
        self._fences, self._screen_at = fences(x), 1.25 * self.size
        wild = (x < self._fences[0]) | (x > self._fences[1])
        self.wild = {(row, column): float(x[row, column]) for row, column in np.argwhere(wild).tolist()}
        x[wild] = np.nan
        self.rescreenings += before != {cell for cell in self.wild if cell[0] < earlier}

    def _set_arm(self, row: int, arm: int) -> None:
        if self.arm[row] != UNKNOWN_ARM:
            self.arm_counts[self.arm[row]] -= 1
        if arm != UNKNOWN_ARM:
            self.arm_counts[arm] += 1
        self.arm[row] = arm
