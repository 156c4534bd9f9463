"""The designs that a trialist would use, as rules. They balance covariates, and count pending units too."""

from typing import TYPE_CHECKING

import numpy as np

from ace_py.decisions.coin import favour
from ace_py.decisions.records import Records
from ace_py.decisions.sources import balance_weights
from ace_py.decisions.turn import Turn
from ace_py.maths.arrays import Floats
from ace_py.maths.balance import atkinson_probabilities, marginal_totals, nearest_match
from ace_py.maths.moments import Moments

if TYPE_CHECKING:
    from ace_py.decisions.design import Design


def _enrolled_since(records: Records, start: int) -> list[int]:
    """The design's own units."""
    return [row for row in records.enrolled[start:] if row not in records.withdrawn and not records.source[row]]


class Minimisation:
    """Pocock and Simon's rule. The floor is its biased coin: by default the better of two arms has probability 0.8."""

    def __init__(self, design: "Design") -> None:
        self._arms = len(design.arms)

    def __call__(self, turn: Turn) -> Floats:
        records = turn.records
        earlier = np.array([row for row in records.enrolled if row not in records.withdrawn], np.intp)
        weights = balance_weights(records, earlier)
        earlier, weights = earlier[weights > 0], weights[weights > 0]
        x = records.x[np.append(earlier, turn.row)]
        return favour(-marginal_totals(x, records.factors, records.arm[earlier], weights, self._arms))


class Atkinson:
    """Atkinson's D_A-optimal biased coin."""

    def __init__(self, design: "Design") -> None:
        self._arms, self._seen = len(design.arms), 0
        self._moments: Moments | None = None

    def __call__(self, turn: Turn) -> Floats:
        records = turn.records
        rows, self._seen = _enrolled_since(records, self._seen), len(records.enrolled)
        earlier = self._moments or Moments.empty(records.x.shape[1], self._arms)
        self._moments = earlier.plus(records.x[rows], records.arm[rows])
        return atkinson_probabilities(self._moments, records.x[turn.row])


class MatchingOnTheFly:
    """Kapelner and Krieger's rule: the other arm than a close unmatched unit's, else a fair coin.

    Where the floor gives the newcomer its match's own arm, no pair forms and both wait in the reservoir.
    """

    def __init__(self, design: "Design") -> None:
        self._seen = 0
        self._reservoir: list[int] = []
        self._moments: Moments | None = None
        self._searched: tuple[int, Moments, int | None] | None = None

    def __call__(self, turn: Turn) -> Floats:
        records = turn.records
        for row in _enrolled_since(records, self._seen):
            _, self._moments, match = self._search(records, row)
            self._searched = None
            if match is not None and records.arm[match] != records.arm[row]:
                self._reservoir.remove(match)
            else:
                self._reservoir.append(row)
        self._seen = len(records.enrolled)
        _, _, match = self._search(records, turn.row)
        return np.full(2, 0.5) if match is None else 1.0 * (np.arange(2) != records.arm[match])

    def _search(self, records: Records, row: int) -> tuple[int, Moments, int | None]:
        """The row, the sums with it, and its match. The answer is kept, since enrolling the row needs it again."""
        if self._searched is None or self._searched[0] != row:
            moments = (self._moments or Moments.empty(records.x.shape[1])).plus(records.x[row : row + 1])
            index = nearest_match(moments, records.x[self._reservoir], records.x[row])
            self._searched = row, moments, None if index is None else self._reservoir[index]
        return self._searched
