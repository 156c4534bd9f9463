"""Two groups on an ordered scale. Each estimate comes with every unit's influence: the derivative in its weight."""

import numpy as np

from ace_py.maths.linalg import Bools, Floats, Ints


def above_less_below(shares: Floats) -> Floats:
    """For each level on the last axis, the share of a group that it lies above, less the share that it lies below."""
    return np.asarray(2 * shares.cumsum(axis=-1) - shares - 1)


def net_benefit(y: Floats, treated: Bools, weights: Floats) -> tuple[float, Floats]:
    """P(treated > control) - P(treated < control), which is Somers' D, or 2 U / (n m) - 1 for Mann and Whitney's U."""
    level, counts = _table(y, treated, weights)
    totals = counts.sum(axis=1)
    placement = above_less_below(counts / totals[:, None])
    value = float(placement[0] @ counts[1] / totals[1])
    return value, np.where(
        treated, (placement[0, level] - value) / totals[1], -(placement[1, level] + value) / totals[0]
    )


def overlap(y: Floats, treated: Bools) -> bool:
    """Whether each group has a unit above one of the other's. If not, the odds ratio is 0 or infinite."""
    return bool(y[treated].max() > y[~treated].min() and y[~treated].max() > y[treated].min())


def log_odds_ratio(y: Floats, treated: Bools, weights: Floats) -> tuple[float, Floats]:
    """The b of McCullagh's model logit P(y <= level j) = a_j - b treated, by Newton's method. The groups `overlap`."""
    from scipy.special import expit, logit

    level, counts = _table(y, treated, weights)
    size = counts.shape[1]
    # The derivatives of each group's cumulative logits in (a, b), with a row of zeros at either end.
    slopes = np.zeros((2, size + 1, size))
    slopes[:, 1:-1, :-1], slopes[1, 1:-1, -1] = np.eye(size - 1), -1

    def cumulative(point: Floats) -> Floats:
        return np.asarray(expit(slopes @ point + [-np.inf, *np.zeros(size - 1), np.inf]))

    def log_likelihood(point: Floats) -> float:
        chances = np.diff(cumulative(point))
        return float((counts * np.log(chances)).sum()) if chances.min() > 0 else -np.inf

    point = np.append(logit(counts.sum(axis=0).cumsum()[:-1] / counts.sum()), 0.0)
    for _ in range(100):
        below = cumulative(point)
        chances, density = np.diff(below), below * (1 - below)
        scores = np.diff(density[..., None] * slopes, axis=1) / chances[..., None]
        bend = density * (1 - 2 * below) * np.diff(np.pad(counts / chances, ((0, 0), (1, 1))))
        information = sum(
            (each.T * weight) @ each for each, weight in zip((*scores, *slopes), (*counts, *bend), strict=True)
        )
        step = np.linalg.solve(information, np.tensordot(counts, scores, 2))
        if np.abs(step).max() < 1e-10:
            break
        while log_likelihood(point + step) < log_likelihood(point) - 1e-9:
            step = step / 2
        point = point + step
    influence = scores @ np.linalg.solve(information, np.eye(size)[-1])
    return float(point[-1]), influence[treated.astype(np.intp), level]


def _table(y: Floats, treated: Bools, weights: Floats) -> tuple[Ints, Floats]:
    """Each unit's place among the levels that occur, and the weight (2, levels) of each group at each."""
    level = np.unique(y, return_inverse=True)[1]
    return level, np.array([np.bincount(level, weights * group) for group in (~treated, treated)])
