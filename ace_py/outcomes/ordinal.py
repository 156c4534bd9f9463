"""Ordered levels. Each estimate comes with every unit's influence: the derivative in its weight."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import scipy

from ace_py.gp.linalg import Bools, Floats, Ints
from ace_py.outcomes.base import Outcome
from ace_py.outcomes.pseudo import Pairwise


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
    level, counts = _table(y, treated, weights)
    size = counts.shape[1]
    # The derivatives of each group's cumulative logits in (a, b), with a row of zeros at either end.
    slopes = np.zeros((2, size + 1, size))
    slopes[:, 1:-1, :-1], slopes[1, 1:-1, -1] = np.eye(size - 1), -1

    def cumulative(point: Floats) -> Floats:
        return np.asarray(scipy.special.expit(slopes @ point + [-np.inf, *np.zeros(size - 1), np.inf]))

    def log_likelihood(point: Floats) -> float:
        chances = np.diff(cumulative(point))
        return float((counts * np.log(chances)).sum()) if chances.min() > 0 else -np.inf

    point = np.append(scipy.special.logit(counts.sum(axis=0).cumsum()[:-1] / counts.sum()), 0.0)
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


@dataclass(frozen=True)
class Ordinal(Pairwise):
    """Ordered levels, stored as their positions. A secondary outcome with no `levels` holds numbers."""

    levels: tuple[str, ...] = ()

    name = "ordinal"
    settings = ("levels",)
    advice = "If its levels are words, list them, as in the type 'ordinal:none:mild:severe'."
    in_points = True
    mean_name = "The chance of having the higher level of a pair"
    effect_name = "difference between the chances that a unit lies above and below one of the other arm"
    measures = (
        ("difference", "Chance above less chance below, in points"),
        ("odds-ratio", "Odds ratio of a higher level"),
    )
    method = "An ordinal outcome's odds ratio is that of a proportional-odds model of the arms, with a robust variance."

    def compare(self, values: Floats, treated: Bools, weights: Floats) -> tuple[float, Floats]:
        return net_benefit(values[:, 0], treated, weights)

    def contrast_bounds(self, contrasts: Floats) -> tuple[Floats, Floats]:
        most = np.maximum(contrasts, 0).sum(axis=1)
        return -most, most

    def on_scale(self, scale: str) -> "Outcome | None":
        return LogOddsRatio() if scale == "odds-ratio" else None

    def draw(self, rng: np.random.Generator, means: Floats, noise: Callable[[], Floats]) -> Floats:
        """`means` are log odds of a higher level. At 0, all levels are equally likely."""
        return np.asarray((rng.random((len(means), 1, 1)) > self._at_most(means)).sum(axis=-1), float)

    def expected(self, means: Floats) -> Floats:
        shares = np.diff(self._at_most(means), prepend=0, append=1)
        placement = above_less_below(shares.mean(axis=0))
        expected = shares @ placement[0]
        expected[:, 0] = shares[:, 0] @ placement[1:].mean(axis=0)
        expected[:, 0] -= expected[:, 0].mean()
        return np.asarray(expected)

    def _at_most(self, means: Floats) -> Floats:
        below = np.arange(1, len(self.levels))
        return np.asarray(below / (below + below[::-1] * np.exp(np.minimum(means, 300))[..., None]))


@dataclass(frozen=True)
class LogOddsRatio(Pairwise):
    """Of a higher level, between whole arms, under proportional odds. Its variance does not assume them."""

    logged = True

    def compare(self, values: Floats, treated: Bools, weights: Floats) -> tuple[float, Floats]:
        y = values[:, 0]
        return (log_odds_ratio if overlap(y, treated) else net_benefit)(y, treated, weights)

    def unready(self, values: Mapping[str, Floats]) -> str | None:
        for first, second in combinations(values, 2):
            y = np.concatenate([values[first], values[second]])[:, 0]
            if not overlap(y, np.arange(len(y)) < len(values[first])):
                return (
                    f"The levels of {first!r} and {second!r} do not overlap, so there is no finite odds ratio. "
                    "Use the scale 'difference'."
                )
        return None
