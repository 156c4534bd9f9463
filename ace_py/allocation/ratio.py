"""ACE where the protocol fixes the arms' shares, overall or within strata."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ace_py.allocation.acquisitions import Scoring, Shortlist
from ace_py.allocation.base import Proposal, Ranking, Request, earlier_runs, keep_ratio, parts_of
from ace_py.allocation.coin import TIE, near_best
from ace_py.gp.linalg import Floats, one_thread

_CENTRES = 32
"""Units whose mean stands for everyone's."""
_COUNT_WEIGHT = 0.25
"""What a unit too many in a part costs, against one unit's covariates."""


@dataclass(frozen=True)
class AceInRatio(Scoring):
    """Eq. 9 would undo any ratio but its own, so it only chooses the unit.

    The favoured part of the ratio is the one that adds least to the model's variance of the imbalance, the sum of
    z' K z over the parts. Here z is each unit's indicator of a part, and K is the centred covariance, which counts
    twice within a stratum.
    """

    takes: frozenset[str] = frozenset({"floor", "warmup", "cost", "ratio", "strata"})
    counts_pending: bool = True
    """Only the choice of a unit needs them, since the arm follows from the prior."""
    rule = "a biased coin that kept the arms in ratio, and balanced on the model's covariance between units"

    def propose(self, request: Request) -> Sequence[Proposal]:
        if request.rows is not None:
            return [Proposal(request.rows[0], self._favoured(request, request.rows[0]))]
        rows = request.memo(Shortlist).rows(request)
        posterior, scores = self._for_the_money(request, rows)
        free = request.data.free[rows]
        expected = np.where(free, scores @ (request.shares / scores[free].mean(axis=0).clip(1e-300)), -np.inf)
        (tied,) = near_best(expected, TIE).nonzero()
        row = int(rows[tied[request.pick(len(tied))]])
        return [Proposal(row, self._favoured(request, row), Ranking(posterior, rows, expected, np.zeros(1)))]

    def _favoured(self, request: Request, row: int) -> Floats:
        data = request.data
        rows = np.append(data.runs.row[runs := earlier_runs(data)], row)
        with one_thread(len(rows)):
            process, x = request.posteriors.process(rows)
            points = process.prior.embed(x)
            centres = np.arange(0, len(rows), -(-len(rows) // _CENTRES))
            found = process.prior.similarity(points, points[np.append(centres, -1)])
            own = process.prior.between_arms(points).trace() / data.arms
        level = found[:, :-1].mean(axis=1)
        centred = found[:, -1] - level - level[-1] + level[centres].mean()
        # Units that are all alike have no spread, and then only the counts decide.
        spread = max((own - 2 * level).mean() + level[centres].mean(), 1e-6 * own.mean())
        same = data.units.stratum[rows] == data.units.stratum[row]
        weights = (centred / spread + _COUNT_WEIGHT) * (1 + same)
        return keep_ratio(request, row, np.bincount(parts_of(request, runs), weights[:-1], request.parts).astype(float))
