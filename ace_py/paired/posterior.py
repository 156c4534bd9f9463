"""What runs say of the arms' means over a finite pool."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ace_py.gp.linalg import Floats, Ints, slices
from ace_py.paired.surface import FLAT, OWN, SHARED, SIZES, Points, Runs, Surface

FRAME = 2048
"""Units without runs that stand for a larger pool."""
TIE = 0.01
"""Gains are shaken by this share, so that the seed decides between near equals."""
TINY = 1e-100


@dataclass(frozen=True)
class Frame:
    """The `units` that stand for the pool, each with the weight `mass`. They are the candidates too."""

    surface: Surface
    units: Ints
    mass: Floats
    shake: Floats

    @classmethod
    def of(cls, surface: Surface, sure: Ints, seed: int, count: int = FRAME) -> "Frame":
        """The units in `sure`, and a priority sample of `count` more (Duffield et al., 2007) that favours far ones."""
        pool, rng = surface.pool, np.random.default_rng([seed, len(sure)])
        size = pool.weights * np.sqrt(1 + np.einsum("ij,ij->i", pool.values, pool.values))
        priority = size / (1 - rng.random(len(size)))
        priority[sure] = 0
        threshold = np.partition(priority, -count - 1)[-count - 1] if len(size) > count else 0.0
        units = np.union1d(sure, np.flatnonzero(priority > threshold))
        mass, drawn = pool.weights[units], (priority[units] > 0) & (size[units] < threshold)
        if drawn.any():
            share = mass[drawn] / size[units[drawn]]
            mass[drawn] = share * (1 - mass[~drawn].sum()) / share.sum()
        return cls(surface, units, mass, np.exp(TIE * rng.standard_normal(len(units))))

    @cached_property
    def points(self) -> Points:
        return self.surface.points(self.units)

    @cached_property
    def sums(self) -> Floats:
        return self.sums_at(self.points)

    def sums_at(self, points: Points) -> Floats:
        """Each part's covariance between `points` and its mean over the pool, for which the frame stands: (5, n)."""
        own = points.diagonals[OWN] * self.surface.pool.weights[points.units]
        return np.vstack([points.sums(self.points, self.mass), own])


def exact_sums(surface: Surface, points: Points) -> Floats:
    """As `Frame.sums_at`, over the pool itself."""
    weights, units = surface.pool.weights, np.arange(len(surface.pool.weights))
    shared = sum(points.sums(surface.points(units[rows]), weights[rows]) for rows in slices(len(units), FRAME))
    return np.vstack([shared, points.diagonals[OWN] * weights[points.units]])


def with_means(surface: Surface, sums: Floats, arm: Ints) -> Floats:
    """The covariance of runs with each arm's mean over the pool, from their parts' sums: (n, K)."""
    return np.asarray(np.einsum("cn,cnk->nk", sums, surface.couplings[:, arm]) + FLAT * np.eye(surface.arms)[arm])


@dataclass(frozen=True)
class PoolPosterior:
    """What the runs say of the arms' means over the pool. Every unit with a run must be sure in the frame."""

    frame: Frame
    runs: Runs

    @cached_property
    def _points(self) -> Points:
        return self.frame.surface.points(self.runs.unit)

    @cached_property
    def _whitener(self) -> Floats:
        return self.frame.surface.whitener(self._points.kernels(self._points), self.runs.arm)

    @cached_property
    def _inverse(self) -> Floats:
        return np.asarray(self._whitener.T @ self._whitener)

    @cached_property
    def _coefficients(self) -> Floats:
        """Each run's coefficient in each arm's mean: (n, K)."""
        surface = self.frame.surface
        cross = with_means(surface, exact_sums(surface, self._points), self.runs.arm)
        return np.asarray(self._whitener.T @ (self._whitener @ cross))

    @cached_property
    def _centred(self) -> Floats:
        return np.asarray(self.runs.y - self.runs.arm_means(self.frame.surface.arms)[self.runs.arm])

    @cached_property
    def means(self) -> Floats:
        return np.asarray(self.runs.arm_means(self.frame.surface.arms) + self._centred @ self._coefficients)

    @cached_property
    def covariance(self) -> Floats:
        """Of the means, under the model. In a large pool it includes the frame's sampling error."""
        frame, surface = self.frame, self.frame.surface
        known = self._whitener @ with_means(surface, frame.sums_at(self._points), self.runs.arm)
        prior = np.tensordot(frame.sums @ frame.mass, surface.couplings, 1) + FLAT * np.eye(surface.arms)
        return np.asarray((prior - known.T @ known) * surface.scale**2)

    def _cross(self, points: Points, contrast: Floats) -> Floats:
        """The covariance of the runs with the contrast at each of `points`: (n, m)."""
        sizes = (self.frame.surface.couplings @ contrast)[:, self.runs.arm]
        cross = np.einsum("cn,cnm->nm", sizes, self._points.kernels(points))
        return np.asarray(cross + FLAT * contrast[self.runs.arm, None])

    def predict(self, contrast: Floats) -> Floats:
        """The contrast's posterior mean for every unit."""
        surface, units = self.frame.surface, np.arange(len(self.frame.surface.pool.weights))
        alpha = self._inverse @ self._centred
        parts = [alpha @ self._cross(surface.points(units[rows]), contrast) for rows in slices(len(units), FRAME)]
        return np.asarray(np.concatenate(parts) + contrast @ self.runs.arm_means(surface.arms))

    def _model_variance(self, contrast: Floats) -> float:
        """The posterior variance, less what comes only from the frame's being a sample."""
        frame, surface = self.frame, self.frame.surface
        variance = contrast @ self.covariance @ contrast
        excess = frame.mass * (frame.mass - surface.pool.weights[frame.units])
        if excess.any():
            prior = (surface.couplings @ contrast @ contrast)[SHARED] @ frame.points.diagonals[SHARED]
            known = np.square(self._whitener @ self._cross(frame.points, contrast)).sum(axis=0)
            variance -= excess @ (prior + FLAT * contrast @ contrast - known) * surface.scale**2
        return max(float(variance), 0.0)

    def estimate(self, contrast: Floats, step: float = 0.0, chosen: float = np.inf) -> tuple[float, float, float]:
        """A contrast (K,) of the means, its variance, and their degrees of freedom.

        `step` is 1 for binary outcomes and counts, whose differences may be rare. The study has itself `chosen` so many
        units. Others may have been picked for their outcomes, so do not show how far the model can be trusted.
        """
        runs, surface, weights = self.runs, self.frame.surface, self.frame.surface.pool.weights
        # Each unit is left out in turn. Its errors count by the coefficients with which it predicts runs not made.
        predicting = self._coefficients @ contrast - weights[runs.unit] * contrast[runs.arm]
        spread = np.linalg.solve(self._inverse * (runs.unit[:, None] == runs.unit), predicting)
        units, unit = np.unique(runs.unit, return_inverse=True)
        squares = np.bincount(unit, spread * (self._inverse @ self._centred)).astype(float) ** 2
        expected = spread @ predicting * surface.scale**2
        # Those errors flatter what was fitted: the sizes, and the share of each relevance that the data decide.
        count = max(min(len(units), chosen), 1)
        tuned = SIZES / count + 2 * min(float(surface.relevances @ surface.relevances) / count, 1)
        variance = self._model_variance(contrast) * max(squares.sum() / max(expected, TINY), 1) * (1 + tuned)
        complete = units[np.bincount(unit, contrast[runs.arm] != 0) == np.count_nonzero(contrast)]
        least = (step * 1.5 * (1 - weights[complete].sum()) / count) ** 2  # The rule of three.
        return float(contrast @ self.means), max(variance, least), min(freedom(squares), max(count - 1, 1))


def freedom(squares: Floats) -> float:
    """Satterthwaite's degrees of freedom for the sum of these squares, 2 n / (kurtosis - 1), and at most n - 1."""
    count, shares = len(squares), squares / max(squares.sum(), TINY)
    return float(max(min(2 / max(shares @ shares - 1 / count, TINY), count - 1), 1))
