"""What many arms say of one another: which behave alike, and how far apart their means lie."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky, helmert, lapack

from ace_py.gp.linalg import Floats, Ints
from ace_py.paired.pool import Pool
from ace_py.paired.surface import FLAT, JITTER, Runs, Surface, fit

UNALIKE, LIKENESS_STEPS, LIKENESS_LIMIT = 15, 5, 400
"""The prior that arms are unalike, as a number of units; the steps of EM; and the most runs that they read."""
LEAST_SHARE = 0.3
"""Of the arms' mean variance, the least that one arm has in whole numbers. A streak of right answers shows none."""
SPREADS = np.geomspace(1e-3, 1e3, 61)
"""The standard deviations of the arms' means that are weighed, over that of the outcomes within a unit."""


@dataclass(frozen=True)
class Alike(Surface):
    """A surface whose departures H have the covariance `likeness` between arms (K, K), before each is scaled."""

    likeness: Floats = field(kw_only=True)
    least: float = 0.0

    @cached_property
    def factored(self) -> tuple[Floats, Floats]:
        """For G and for H: the parts' variances (2, 5), and the covariance between arms (2, K, K)."""
        level, loading, own = self.sizes
        size = np.sqrt(np.maximum(own[0] / own[0].mean(), self.least))
        between = [np.outer(loading, loading), np.outer(size, size) * self.likeness]
        return np.array([level, own.mean(axis=1)]), np.array(between)

    @cached_property
    def couplings(self) -> Floats:
        return np.asarray(np.einsum("gp,gab->pab", *self.factored))

    def whitener(self, parts: Floats, arm: Ints) -> Floats:
        variances, between = self.factored
        covariance = (np.tensordot(variances, parts, 1) * between[:, arm].take(arm, axis=2)).sum(axis=0)
        return whitened(covariance + FLAT * (arm[:, None] == arm) + JITTER * np.eye(len(arm)))


def whitened(covariance: Floats) -> Floats:
    """The inverse of its Cholesky factor."""
    return np.asarray(lapack.dtrtri(cholesky(covariance, lower=True, check_finite=False), lower=True)[0])


def fit_alike(pool: Pool, runs: Runs, arms: int, whole: bool = False) -> Alike:
    """The surface, and then a few steps of EM for the likeness, under an inverse Wishart prior."""
    plain = fit(pool, runs, arms)
    surface = Alike(pool, arms, plain.point, plain.scale, plain.effect, LEAST_SHARE * whole, likeness=np.eye(arms))
    if not len(runs):
        return surface
    rows = np.argsort(runs.unit * 0.6180339887 % 1, kind="stable")[:LIKENESS_LIMIT]  # Whole units, evenly spread.
    arm, points, units = runs.arm[rows], surface.points(runs.unit[rows]), len(np.unique(runs.unit[rows]))
    y, parts = (runs.y - runs.arm_means(arms)[runs.arm])[rows] / surface.scale, points.kernels(points)
    variances, between = surface.factored
    departures, member = np.tensordot(variances[1], parts, 1), np.diag(between[1].diagonal() ** 0.5)[arm]
    for _ in range(LIKENESS_STEPS):
        whitener, old = surface.whitener(parts, arm), surface.likeness
        alpha = whitener @ y @ whitener
        slope = member.T @ (departures * (np.outer(alpha, alpha) - whitener.T @ whitener)) @ member
        new = (UNALIKE * np.eye(arms) + units * old + old @ slope @ old) / (UNALIKE + units)
        surface = replace(surface, likeness=(new + new.T) / 2)
    return surface


class Shrinkage:
    """Estimated `means` with their `covariance`, if the true ones are drawn from one normal distribution.

    Its standard deviation has a half-Cauchy prior of the size `within`. Such a posterior needs no correction for the
    picking of its greatest mean (Dawid, 1994).
    """

    def __init__(self, means: Floats, covariance: Floats, within: float) -> None:
        contrasts = helmert(len(means)).T
        errors, vectors = np.linalg.eigh(contrasts.T @ covariance @ contrasts)
        self._axes, self.spreads = contrasts @ vectors, within * SPREADS
        self._slopes, self._totals = covariance @ self._axes, errors.clip(0) + self.spreads[:, None] ** 2
        seen = means @ self._axes
        log = np.log(SPREADS / (1 + SPREADS**2)) - (np.log(self._totals) + seen**2 / self._totals).sum(axis=1) / 2
        self.chances = np.exp(log - np.logaddexp.reduce(log))
        self.means = means - self._slopes @ (self.chances @ (seen / self._totals))

    def draws(self, unshrunk: Floats, rng: np.random.Generator) -> Floats:
        """From draws under a flat prior (n, K), by Matheron's rule."""
        which = rng.choice(len(SPREADS), len(unshrunk), p=self.chances)
        seen = (unshrunk + self.spreads[which, None] * rng.standard_normal(unshrunk.shape)) @ self._axes
        return np.asarray(unshrunk - seen / self._totals[which] @ self._slopes.T)
