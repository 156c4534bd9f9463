"""A Bayesian linear model of each arm's outcome, fitted from running sums at a cost that the units do not change."""

import numpy as np

from ace_py.maths.arrays import Floats, Ints
from ace_py.maths.moments import Moments

# Prior ratios of the variance that all the covariates explain to the noise. None is zero, so an arm can always differ.
_SIGNALS = np.geomspace(0.1, 1e5, 25)
_BORROWED_OUTCOMES = 2.0


def with_outcomes(moments: Moments, x: Floats, arms: Ints, outcomes: Floats) -> Moments:
    """Adds units to the sums that `LinearFit` reads, which have the outcome as their last column."""
    return moments.plus(np.column_stack([x, outcomes]), arms)


class LinearFit:
    """y = a mean for each arm + x' (slopes that the arms share + the arm's own), on standardised covariates.

    The shared slopes come first, and each arm's own from what those leave. Both have normal priors whose scale
    maximises the marginal likelihood. Every arm needs an outcome.
    """

    def __init__(self, moments: Moments) -> None:
        columns = len(moments.origin) - 1
        self._moments, self._standardiser = moments, moments.standardiser(columns)
        self._counts = counts = moments.counts
        project = np.column_stack([self._standardiser, np.eye(len(self._standardiser))[columns + 1]])
        means = moments.sums[:, 0] @ project / counts[:, None]
        within = project.T @ moments.sums @ project - counts[:, None, None] * means[:, :, None] * means[:, None]
        self._x_mean, self._y_mean = means[:, :-1], means[:, -1]
        gram, cross, scatter = within[:, :-1, :-1], within[:, :-1, -1], within[:, -1, -1]

        freedom = counts.sum() - len(counts)
        (shared,), _, _ = _ridge(gram.sum(axis=0)[None], cross.sum(axis=0)[None], scatter.sum()[None], freedom)
        explained = gram @ shared
        own, self._spread, left = _ridge(gram, cross - explained, scatter - (2 * cross - explained) @ shared, freedom)
        self._slopes = shared + own
        # One outcome's worth of the variance between arms, in case those within each arm are all equal.
        pooled = (left.sum() + self._y_mean.var()) / (freedom + 1)
        self._noise = (left + _BORROWED_OUTCOMES * pooled) / (counts - 1 + _BORROWED_OUTCOMES)

    def mean(self, x: Floats) -> Floats:
        """Each arm's expected outcome: (units, arms)."""
        offset = self._y_mean - (self._x_mean * self._slopes).sum(axis=1)
        return np.asarray(self._features(x) @ self._slopes.T + offset + self._moments.origin[-1])

    def sd(self, x: Floats) -> Floats:
        """The uncertainty of each arm's expected outcome, apart from what the arms share: (units, arms)."""
        spread = (self._features(x) - self._x_mean[:, None]) @ self._spread
        return np.asarray(np.sqrt(self._noise * (1 / self._counts + np.einsum("kmp,kmp->mk", spread, spread))))

    def _features(self, x: Floats) -> Floats:
        return self._moments.terms(np.column_stack([x, np.zeros(len(x))])) @ self._standardiser


def _ridge(gram: Floats, cross: Floats, scatter: Floats, freedom: float) -> tuple[Floats, Floats, Floats]:
    """Ridge regressions of several groups with one penalty, from centred X'X, X'y and y'y.

    Returns the slopes, a root of (X'X + penalty)^-1, and each group's penalised sum of squares.
    """
    values, vectors = np.linalg.eigh(gram)
    rotated = np.einsum("gpq,gp->gq", vectors, cross)
    penalty = (max(gram.shape[-1], 1) / _SIGNALS)[:, None, None]
    precision = np.maximum(values, 0.0) + penalty
    left = np.maximum(scatter - (rotated**2 / precision).sum(axis=2), 0.0)
    deviance = freedom * np.log(left.sum(axis=1) + 1e-300) + np.log(precision / penalty).sum(axis=(1, 2))
    # With few units the likelihood is flat, and a light pull towards small slopes keeps the fit from chasing noise.
    best = int((deviance + 0.5 * np.log(_SIGNALS)).argmin())
    slopes = np.einsum("gpq,gq->gp", vectors, rotated / precision[best])
    return slopes, vectors / np.sqrt(precision[best])[:, None], left[best]
