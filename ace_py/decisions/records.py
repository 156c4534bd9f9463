"""What a study knows, as arrays: its units, and what has happened to those enrolled."""

from dataclasses import dataclass, fields

import numpy as np

from ace_py.maths.arrays import Bools, Floats, Ints

UNKNOWN_ARM = -1


@dataclass(frozen=True)
class Units:
    """Covariates `x` (units, columns) in the data's own units, NaN where missing, and optional columns (units,)."""

    x: Floats
    propensity: Floats | None = None
    weight: Floats | None = None
    cost: Floats | None = None

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: Ints | slice) -> "Units":
        columns = (getattr(self, field.name) for field in fields(self))
        return Units(*(None if column is None else column[rows] for column in columns))  # type: ignore[arg-type]


class Records:
    """Units by row number, in the order in which they became known.

    Arrays indexed by row may be longer than `size`: they double when full, so that an arrival costs O(1).
    """

    def __init__(self, columns: int, arms: int) -> None:
        self.size = 0
        self.x: Floats = np.empty((0, columns))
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
        self.history: list[tuple[str, int, float]] = []
        """Each change in order, for replaying the design: the method's name, the row, and the end, arm or outcome."""

    def append(self, units: Units, member: bool) -> Ints:
        start, self.size = self.size, self.size + len(units)
        columns = {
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
            self.history.append(("append", start, self.size))
        return np.arange(start, self.size)

    def units(self, rows: Ints | slice) -> Units:
        return Units(self.x[rows], self.propensity[rows], self.weight[rows], self.cost[rows])

    def population_rows(self) -> Ints | slice:
        """The pool or the arrivals, else the units that were added. A slice spares a copy of a large pool."""
        members = self.member[: self.size]
        return slice(self.size) if members.all() or not members.any() else np.flatnonzero(members)

    def enrol(self, row: int, arm: int, probabilities: Floats | None) -> None:
        self.free[row] = False
        self.enrolled.append(row)
        self.history.append(("enrol", row, arm))
        self.pending[row] = None
        self._set_arm(row, arm)
        if probabilities is not None:
            self.probabilities[row] = probabilities

    def record(self, row: int, outcome: float, arm: int | None) -> None:
        if row in self.pending:
            del self.pending[row]
            self.told.append(row)
        else:
            self.outcome_counts[self.arm[row]] -= 1
        if arm is not None:
            self._set_arm(row, arm)
        self.outcome[row] = outcome
        self.history.append(("record", row, outcome))
        self.outcome_counts[self.arm[row]] += 1

    def withdraw(self, row: int) -> None:
        self.free[row] = False
        self.withdrawn.add(row)
        self.history.append(("withdraw", row, np.nan))
        self.pending.pop(row, None)
        if self.arm[row] != UNKNOWN_ARM:
            self.arm_counts[self.arm[row]] -= 1
        if not np.isnan(self.outcome[row]):
            self.told.remove(row)
            self.outcome_counts[self.arm[row]] -= 1
            self.outcome[row] = np.nan

    def _set_arm(self, row: int, arm: int) -> None:
        if self.arm[row] != UNKNOWN_ARM:
            self.arm_counts[self.arm[row]] -= 1
        if arm != UNKNOWN_ARM:
            self.arm_counts[arm] += 1
        self.arm[row] = arm
