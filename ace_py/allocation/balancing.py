"""The designs that a trialist would use. They balance every assigned unit's covariates, and ignore outcomes."""

import numpy as np
import scipy
from scipy.linalg.lapack import dpstrf, dtrtrs

from ace_py.allocation.base import Allocator, ArmRule, Request, earlier_runs, keep_ratio, parts_of
from ace_py.allocation.coin import favour
from ace_py.data.data import Data
from ace_py.data.sources import balance_weights
from ace_py.data.tables import OWN
from ace_py.gp.linalg import Floats, Ints
from ace_py.models.linear import Moments

_NORMAL_TERCILE = 0.4307
_RIDGE = 1e-3  # Keeps Atkinson's information matrix invertible while units are fewer than covariates.
_MATCHING_QUANTILE = 0.1  # Kapelner and Krieger's lambda.


def marginal_totals(x: Floats, factors: Ints | None, arms: Ints, weights: Floats, arm_count: int) -> Floats:
    """Pocock and Simon (1975): for each arm, how often its units share a factor's level with the newcomer.

    `x` is (units + 1, columns) with the newcomer last, and `factors` says which factor each column belongs to. The arm
    with the least total leaves the least summed variance of counts. A column has three levels, cut where a normal
    variable's terciles would be, which always separates 0 from 1. Missing is a fourth.
    """
    if not x.shape[1]:
        return np.bincount(arms, weights, arm_count).astype(float)
    shifted = x - np.fmin.reduce(x, axis=0)
    missing = np.isnan(shifted)
    shifted[missing] = 0.0
    ones = np.ones(len(x))
    seen = np.maximum(len(x) - ones @ missing, 1.0)
    mean = ones @ shifted / seen
    cut = _NORMAL_TERCILE * np.sqrt(np.maximum(ones @ shifted**2 / seen - mean**2, 0.0))
    level = (shifted > mean + cut).astype(np.int8) - (shifted < mean - cut)
    level[missing] = 2
    shared = level[:-1] == level[-1]
    if factors is not None:  # A category's columns lie side by side, and must all agree.
        shared = np.logical_and.reduceat(shared, np.flatnonzero(np.diff(factors, prepend=-1)), axis=1)
    return np.bincount(arms, weights * shared.sum(axis=1), arm_count).astype(float)


def atkinson_probabilities(moments: Moments, x: Floats) -> Floats:
    """Atkinson (1982): each arm in proportion to d_A = f' M^-1 A (A' M^-1 A)^-1 A' M^-1 f.

    M is the information of a linear model with a mean for each arm, A its contrasts, f the newcomer's row in that arm.
    """
    arms = len(moments.counts)
    standardiser = moments.standardiser()
    size = arms + standardiser.shape[1]
    information = np.zeros((size, size))
    information[arms:, arms:] = standardiser.T @ moments.sums.sum(axis=0) @ standardiser
    information[:arms, arms:] = moments.sums[:, 0] @ standardiser
    information[arms:, :arms] = information[:arms, arms:].T
    diagonal = information.reshape(-1)[:: size + 1]
    diagonal[:arms] = moments.counts
    diagonal += _RIDGE
    contrasts = np.eye(size, arms - 1, -1)
    contrasts[0] = -1.0
    solved = np.linalg.solve(information, contrasts)
    leverage = solved[:arms] + moments.terms(x[None]) @ standardiser @ solved[arms:]
    gain = (leverage * np.linalg.solve(contrasts.T @ solved, leverage.T).T).sum(axis=1)
    return np.asarray(gain / gain.sum())


def nearest_match(moments: Moments, reservoir: Floats, x: Floats) -> int | None:
    """Kapelner and Krieger (2014): the index of the unit in `reservoir` that is close enough to pair with `x`.

    With t units in `moments`, `x` among them, and covariance S of rank p, a pair needs
    (x - r)' S^-1 (x - r) / 2 <= p (t - 1) / (t - p) times the 10% quantile of F(p, t - p).
    """
    if not len(reservoir):
        return None
    standardiser = moments.standardiser()
    if not standardiser.size:
        return 0
    count = moments.counts[0]
    # Pivoting drops redundant columns, such as a category's last level.
    factor, order, rank, _ = dpstrf(standardiser.T @ moments.sums[0] @ standardiser / (count - 1), tol=1e-9)
    if count <= rank + 1:
        return None
    terms = moments.terms(np.concatenate([reservoir, x[None]]))
    gaps = (terms[:-1] - terms[-1]) @ standardiser[:, order[:rank] - 1]
    whitened, _ = dtrtrs(factor[:rank, :rank], gaps.T, trans=1)
    # Rounded, so that the earliest of equally near units wins on every machine.
    distance = (np.einsum("ij,ij->j", whitened, whitened) / 2).round(8)
    nearest = int(distance.argmin())
    limit = rank * (count - 1) / (count - rank) * scipy.special.fdtri(rank, count - rank, _MATCHING_QUANTILE)
    return nearest if distance[nearest] <= limit else None


class Minimisation(ArmRule):
    """Pocock and Simon's rule. The floor is its biased coin: by default the better of two arms has probability 0.8."""

    takes = frozenset({"floor", "ratio", "strata"})

    def probabilities(self, request: Request, row: int) -> Floats:
        data = request.data
        columns, factors = np.arange(data.x.shape[1]), data.units.factors
        if data.units.score is not None:  # It counts for as much as all the covariates together.
            own = columns[:-1] if factors is None else factors[:-1]
            copies = np.arange(len(set(own)))
            columns, factors = np.append(columns[:-1], 0 * copies - 1), np.append(own, own.max() + 1 + copies)
        if request.keeps_ratio:
            runs = earlier_runs(data, row)
            x = data.units.compression(data.x[np.append(data.runs.row[runs], row)])[:, columns]
            totals = marginal_totals(x, factors, parts_of(request, runs), np.ones(len(runs)), request.parts)
            return keep_ratio(request, row, totals)
        (runs,) = np.nonzero((data.runs.source == OWN) | ~data.units.excluded[data.runs.row])
        weights = balance_weights(data, runs)
        runs, weights = runs[weights > 0], weights[weights > 0]
        x = data.units.compression(data.x[np.append(data.runs.row[runs], row)])[:, columns]
        return favour(-marginal_totals(x, factors, data.runs.arm[runs], weights, data.arms))


class Atkinson(ArmRule):
    """Atkinson's D_A-optimal biased coin."""

    crosses_columns = True

    def probabilities(self, request: Request, row: int) -> Floats:
        data = request.data
        return atkinson_probabilities(
            request.memo(_Information).moments(data), data.units.compression(data.x[[row]])[0]
        )


class MatchingOnTheFly(ArmRule):
    """Kapelner and Krieger's rule: the other arm than a close unmatched unit's, else a fair coin.

    Where the floor gives the newcomer its match's own arm, no pair forms and both wait in the reservoir.
    """

    crosses_columns = True
    arms = 2

    def probabilities(self, request: Request, row: int) -> Floats:
        match = request.memo(_Reservoir).match(request.data, row)
        return np.full(2, 0.5) if match is None else 1.0 * (np.arange(2) != request.data.runs.arm[match])


def _own_runs(data: Data, start: int) -> Ints:
    """The design's own, from this one on."""
    return start + np.flatnonzero(data.runs.source[start:] == OWN)


class _Information:
    """Running sums of the enrolled units' covariates, by arm."""

    def __init__(self) -> None:
        self._seen = 0
        self._moments: Moments | None = None

    def moments(self, data: Data) -> Moments:
        runs, self._seen = _own_runs(data, self._seen), len(data.runs)
        earlier = self._moments or Moments.empty(data.x.shape[1], data.arms)
        self._moments = earlier.plus(data.units.compression(data.x_of(runs)), data.runs.arm[runs])
        return self._moments


class _Reservoir:
    """The runs that have no partner yet."""

    def __init__(self) -> None:
        self._seen = 0
        self._unmatched: list[int] = []
        self._moments: Moments | None = None
        self._searched: tuple[int, Moments, int | None] | None = None

    def match(self, data: Data, newcomer: int) -> int | None:
        for run in _own_runs(data, self._seen).tolist():
            _, self._moments, match = self._search(data, int(data.runs.row[run]))
            self._searched = None
            if match is not None and data.runs.arm[match] != data.runs.arm[run]:
                self._unmatched.remove(match)
            else:
                self._unmatched.append(run)
        self._seen = len(data.runs)
        return self._search(data, newcomer)[2]

    def _search(self, data: Data, row: int) -> tuple[int, Moments, int | None]:
        """The row, the sums with it, and its match. The answer is kept, since enrolling the row needs it again."""
        if self._searched is None or self._searched[0] != row:
            x = data.units.compression(data.x[np.append(data.runs.row[self._unmatched], row)])
            moments = (self._moments or Moments.empty(data.x.shape[1])).plus(x[-1:])
            index = nearest_match(moments, x[:-1], x[-1])
            self._searched = row, moments, None if index is None else self._unmatched[index]
        return self._searched


BALANCING: dict[str, Allocator] = {
    "minimisation": Minimisation(),
    "atkinson": Atkinson(),
    "matching-on-the-fly": MatchingOnTheFly(),
}
