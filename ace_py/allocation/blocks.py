"""Permuted blocks of random sizes, drawn one arm at a time so that nothing is ever decided ahead."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ace_py.allocation.base import ArmRule, Proposal, Request
from ace_py.allocation.coin import draw_arm
from ace_py.data.data import Data
from ace_py.gp.linalg import Floats, Ints


def block_rounds(ratio: Ints) -> tuple[int, ...]:
    """How many times a block may hold the ratio, each as likely. A block of two would be too easy to guess."""
    return (2, 3, 4) if ratio.sum() == 2 else (1, 2, 3)


class BlockFilter:
    """One stratum's arms so far, and the chance of each place at which its present block may end.

    If the block ends after e rounds of the ratio, then e * ratio - counts is what it has left. So e is the whole hidden
    state, and summing it out gives exactly the law of blocks that were drawn beforehand.
    """

    def __init__(self, ratio: Ints) -> None:
        self.ratio, self._counts = ratio, np.zeros_like(ratio)
        self._ends = dict.fromkeys(block_rounds(ratio), 1.0)

    def chances(self) -> Floats:
        """Each arm's, for the next unit."""
        chances = np.sum([weight * self._left(end) for end, weight in self._ends.items()], axis=0)
        return np.asarray(chances / chances.sum())

    def see(self, arm: int) -> None:
        ends, total, rounds = defaultdict[int, float](float), sum(self._ends.values()), block_rounds(self.ratio)
        for end, weight in self._ends.items():
            if chance := weight / total * self._left(end)[arm]:
                is_last = self._counts.sum() + 1 == end * self.ratio.sum()
                for more in rounds if is_last else (0,):
                    ends[end + more] += chance / (len(rounds) if is_last else 1)
        self._ends = ends
        self._counts[arm] += 1

    def _left(self, end: int) -> Floats:
        left = end * self.ratio - self._counts
        return np.asarray(left / left.sum())


class PermutedBlocks(ArmRule):
    """A unit that is withdrawn keeps its place in its block."""

    takes = frozenset({"ratio", "strata"})

    def probabilities(self, request: Request, row: int) -> Floats:
        """Before any arm of its stratum is seen, these are each unit's chances. They are what an analysis needs."""
        return request.shares

    def propose(self, request: Request) -> Sequence[Proposal]:
        (proposal,), data = super().propose(request), request.data
        chances = request.memo(_Strata).filter_for(data, proposal.row, request.ratio).chances()
        arm = draw_arm(request.seed, data.step, chances)
        return [proposal._replace(arm=arm, record={"conditional": chances.tolist()})]


class _Strata:
    """A filter for each stratum. All begin afresh when an arm is closed or added."""

    def __init__(self) -> None:
        self._seen = 0
        self._filters: dict[int, BlockFilter] = {}

    def filter_for(self, data: Data, newcomer: int, ratio: Ints) -> BlockFilter:
        def of(row: int) -> BlockFilter:
            return self._filters.setdefault(int(data.units.stratum[row]), BlockFilter(ratio))

        for run in (self._seen + np.flatnonzero(data.runs.step[self._seen :] >= data.decisions.period_began)).tolist():
            of(data.runs.row[run]).see(data.runs.arm[run])
        self._seen = len(data.runs)
        return of(newcomer)
