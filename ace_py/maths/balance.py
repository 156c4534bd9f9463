"""Classical rules that balance covariates between arms. None of them looks at outcomes."""

import numpy as np
from scipy.linalg.lapack import dpstrf, dtrtrs

from ace_py.maths.arrays import Floats, Ints
from ace_py.maths.moments import Moments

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
    from scipy.special import fdtri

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
    limit = rank * (count - 1) / (count - rank) * fdtri(rank, count - rank, _MATCHING_QUANTILE)
    return nearest if distance[nearest] <= limit else None
