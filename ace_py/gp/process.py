"""A Gaussian process conditioned on observations (Eq. 4), and the estimands that are linear functionals of it."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass

import numpy as np

from ace_py.gp.likelihoods import Linearisation
from ace_py.gp.linalg import Floats, Ints, blocks, factor_with_noise, unwhiten, whiten
from ace_py.gp.prior import Prior, Sample, needed_components

WEIGHTS: dict[str, Callable[[Floats, float], Floats]] = {
    "ate": lambda e, trim: np.ones_like(e),
    "atte": lambda e, trim: e,
    "ato": lambda e, trim: e * (1 - e),
    "truncated": lambda e, trim: ((trim < e) & (e < 1 - trim)).astype(float),
    "matching": lambda e, trim: np.minimum(e, 1 - e),
}
"""w(x), from the propensity e(x) and Table 2's alpha."""


@dataclass(frozen=True)
class Target:
    """Eq. 5 for C contrasts: sum over arms a and points k of contrasts[c, a] weights[k] f_a(x[k])."""

    x: Floats
    """(P, d)."""
    weights: Floats
    """(P,), summing to 1."""
    contrasts: Floats
    """(C, K)."""


class Functional:
    """A target at its embedded `points`. Given a `linear` likelihood (K, P), its gain multiplies each arm's surface."""

    def __init__(self, prior: Prior, target: Target, points: Floats, linear: Linearisation | None) -> None:
        self.prior, self.target, self.points, self.linear = prior, target, points, linear
        self.weights = target.weights[None] if linear is None else target.weights * linear.gain
        loadings = np.einsum("ca,jba->cbja", target.contrasts, prior.couplings)
        if linear is None:
            loadings = loadings.sum(axis=3, keepdims=True)
        self._components = needed_components(loadings.swapaxes(0, 2))
        self._loadings = loadings[:, :, self._components].reshape(target.contrasts.size, -1)

    def covariance_with(self, points: Floats) -> Floats:
        """The prior covariance with every arm at embedded points: (C, K, m)."""
        sums = self.prior.kernel_sums(points, self.points, self.weights, self._components)
        covariance: Floats = self._loadings @ sums.reshape(self._loadings.shape[1], len(points))
        return covariance.reshape(*self.target.contrasts.shape, len(points))

    def prior_mean(self) -> Floats:
        """(C,)."""
        return np.asarray(self.target.contrasts @ (self.prior.mean_at(self.points) * self.weights).sum(axis=1))

    def prior_variance(self) -> Floats:
        """(C,)."""
        by_arm = (self.covariance_with(self.points) * self.weights).sum(axis=2)
        variance: Floats = (by_arm * self.target.contrasts).sum(axis=1)
        return variance


class Process:
    """Holds the Cholesky factor L of the observations' covariance, and their residuals whitened by it.

    Unless the likelihood is conjugate, the observations are Gaussian stand-ins on the latent scale.
    """

    def __init__(self, prior: Prior, sample: Sample) -> None:
        self.prior, self.likelihood = prior, sample.likelihood
        self.sample, self.x, self.arm = sample, sample.x, sample.arm
        self.points = prior.embed(sample.x)
        covariance = self._covariance(self.points, self.arm, self.points, self.arm)
        if sample.source is not None:
            # A source's level is noise that its units share, so no prediction carries it.
            levels = sample.levels()
            covariance += levels @ levels.T * (2 * covariance.diagonal()[sample.source > 0].mean())
        if any(each is not None for each in (sample.source, sample.time, sample.group)):
            shifts = sample.shifts(prior.drift, prior.scale, prior.group_spread)
            covariance += shifts @ shifts.T
        y, self.noise = self.likelihood.stand_ins(covariance, sample.y, prior.noise[sample.arm])
        self.noise[: prior.absorbed] *= 1e12  # So that they do not count twice.
        self._factor = factor_with_noise(covariance, self.noise)
        self._later_rows: tuple[tuple[Floats, Floats], ...] = ()
        self.residual = whiten(self.factor, (y - self._own_mean(self.points, self.arm))[:, None])[:, 0]
        self.completed: Process | None = None
        """Any other likelihood is linearised about this, the process before any pending unit, whatever their order."""
        self._first: Process | None = None
        self.settle()
        self._first = self.completed

    def __len__(self) -> int:
        return len(self.arm)

    @property
    def factor(self) -> Floats:
        """New rows join it only when it is read, since a copy for each unit of a batch would be most of the work."""
        if self._later_rows:
            factor, n = np.zeros((len(self), len(self)), order="F"), len(self._factor)
            factor[:n, :n] = self._factor
            for left, corner in self._later_rows:
                rows = slice(n, n + len(corner))
                factor[rows, :n], factor[rows, rows], n = left, corner, rows.stop
            self._factor, self._later_rows = factor, ()
        return self._factor

    def condition(self, x: Floats, arm: Ints, y: Floats | None) -> None:
        """Add observations. Without `y` they lower the variances and leave the means, as pending units should."""
        points = self.prior.embed(x)
        if self.likelihood.conjugate:
            self._observe(x, points, arm, y, self.prior.noise[arm])
        elif y is None:
            self._observe(x, points, arm, None, self.linearised(points).noise[arm, np.arange(len(arm))])
        else:  # Assumed density filtering: each stand-in is matched to the posterior so far.
            for one in np.arange(len(arm))[:, None]:
                (mean, covariance), own = self.latent(points[one]), arm[one[0]]
                stand_in = self.likelihood.stand_in(mean[own], covariance[own, own], y[one])
                self._observe(x[one], points[one], arm[one], *stand_in)
            self.settle()

    def settle(self) -> None:
        """Notes that every observation so far has its outcome."""
        if not self.likelihood.conjugate:
            self.completed = None
            self.completed = copy(self)

    def restate(self, y: Floats) -> None:
        """Other outcomes for the first observations. The rest are pending. No covariance depends on them."""
        centred = np.zeros((len(self), 1))
        centred[: len(y), 0] = y - self._own_mean(self.points, self.arm)[: len(y)]
        self.residual = whiten(self.factor, centred)[:, 0] * (np.arange(len(self)) < len(y))

    def _observe(self, x: Floats, points: Floats, arm: Ints, y: Floats | None, noise: Floats) -> None:
        n = len(self)
        covariance = self._covariance(points, arm, np.concatenate([self.points, points]), np.append(self.arm, arm))
        left = whiten(self.factor, covariance[:, :n].T.copy()).T
        corner = factor_with_noise(covariance[:, n:] - left @ left.T, noise)
        surprise = np.zeros(len(arm)) if y is None else y - self._own_mean(points, arm) - left @ self.residual
        self.append(x, points, arm, noise, left, corner, whiten(corner, surprise[:, None])[:, 0])

    def append(
        self, x: Floats, points: Floats, arm: Ints, noise: Floats, left: Floats, corner: Floats, residual: Floats
    ) -> None:
        """Add observations whose rows of the factor, [left, corner], and whitened residuals are already known."""
        self.x, self.points = np.concatenate([self.x, x]), np.concatenate([self.points, points])
        self.arm, self.noise = np.concatenate([self.arm, arm]), np.concatenate([self.noise, noise])
        self._later_rows, self.residual = (*self._later_rows, (left, corner)), np.concatenate([self.residual, residual])

    def rewind(self, n: int) -> None:
        """Keep only the first n observations."""
        rows = len(self)
        while self._later_rows and rows - len(self._later_rows[-1][1]) >= n:  # They need never join the factor.
            rows, self._later_rows = rows - len(self._later_rows[-1][1]), self._later_rows[:-1]
        if rows > n:
            self._factor = np.asfortranarray(self.factor[:n, :n])
        self.residual = self.residual[:n]
        self.x, self.points, self.arm, self.noise = self.x[:n], self.points[:n], self.arm[:n], self.noise[:n]

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        """Each arm's expected outcome (K, m), and the covariance between the arms' (K, K, m)."""
        mean, covariance = self.latent(self.prior.embed(x))
        if self.likelihood.conjugate:
            return mean, covariance
        linear = self.likelihood.linearise(mean, np.einsum("aam->am", covariance))
        return linear.mean, covariance * linear.gain * linear.gain[:, None]

    def mean(self, x: Floats, contrasts: Floats | None = None) -> Floats:
        """Each arm's expected outcome (K, m), or each contrast of them (C, m). O(n m) if it is conjugate."""
        contrasts = np.eye(len(self.prior.mean)) if contrasts is None else contrasts
        if not self.likelihood.conjugate:
            return contrasts @ np.hstack([self.predict(x[rows])[0] for rows in blocks(max(len(x), 1), 1)])
        loadings = contrasts @ self.prior.couplings
        needed = needed_components(loadings)
        weights = unwhiten(self.factor, self.residual) * loadings[needed][:, :, self.arm]
        mean = np.empty((len(contrasts), len(x)))
        for rows in blocks(len(x), len(weights) * len(self)):
            points = self.prior.embed(x[rows])
            kernels = self.prior.kernels(points, self.points, needed)
            mean[:, rows] = (weights @ kernels.transpose(0, 2, 1)).sum(axis=0) + contrasts @ self.prior.mean_at(points)
        return mean

    def functional(self, target: Target) -> Functional:
        """The target as a linear functional of the process; it is linearised about the sample that it began with."""
        prior, first, points = self.prior, self._first, self.prior.embed(target.x)
        if first is None or len(first):
            return Functional(prior, target, points, None if first is None else first._linearised(points))
        variance = np.zeros((len(prior.mean), len(points)))
        for arm in np.flatnonzero(target.contrasts.any(axis=0)).tolist():  # The others' gains count for nothing.
            variance[arm] = prior.variance(points, arm)
        return Functional(prior, target, points, self.likelihood.linearise(prior.mean_at(points), variance))

    def linearised(self, points: Floats) -> Linearisation:
        """The likelihood's linearisation at embedded points: arrays of (K, m)."""
        assert self.completed is not None
        return self.completed._linearised(points)

    def _linearised(self, points: Floats) -> Linearisation:
        mean, covariance = self.latent(points)
        return self.likelihood.linearise(mean, np.einsum("aam->am", covariance))

    def covariance_with(self, functional: Functional, start: int = 0) -> Floats:
        """The prior covariance of the observations from `start` on with the functional: (n - start, C)."""
        arm = self.arm[start:]
        return functional.covariance_with(self.points[start:])[:, arm, np.arange(len(arm))].T.copy()

    def whitened_cross(self, points: Floats) -> Floats:
        """L^-1 times the prior covariance of the observations with every arm at embedded points: (n, K, m)."""
        cross = self.prior.cross(self.points, self.arm, points)
        return whiten(self.factor, cross.reshape(len(self), cross.shape[1] * len(points))).reshape(cross.shape)

    def whitened_in_arm(self, points: Floats, arm: int, own: Ints) -> Iterator[tuple[slice, Floats]]:
        """`whitened_cross` of an independent arm with its `own` observations, in blocks of points.

        The factor is then a separate one for each arm, interleaved.
        """
        factor, observed = self.factor.T.take(own, axis=0).take(own, axis=1).T, self.points.take(own, axis=0)
        for rows in blocks(len(points), min(len(own) // 2, 128)):
            kernel = self.prior.kernels(observed, points[rows], slice(arm, arm + 1))[0]
            yield rows, whiten(factor, self.prior.couplings[arm, arm, arm] * kernel)

    def latent(self, points: Floats) -> tuple[Floats, Floats]:
        """`predict` at embedded points, before any link."""
        mean = self.prior.mean_at(points)
        covariance = self.prior.between_arms(points)
        for rows in blocks(len(points), min(2 * len(self), 128)):
            whitened = self.whitened_cross(points[rows])
            mean[:, rows] += np.tensordot(self.residual, whitened, 1)
            covariance[:, :, rows] -= np.einsum("nam,nbm->abm", whitened, whitened)
        return mean, covariance

    def _own_mean(self, points: Floats, arm: Ints) -> Floats:
        return self.prior.mean_at(points)[arm, np.arange(len(arm))]

    def _covariance(self, points: Floats, arm: Ints, others: Floats, other_arm: Ints) -> Floats:
        if self.prior.independent_arms:
            covariance = np.zeros((len(points), len(others)))
            for index, variance in enumerate(self.prior.couplings.diagonal().diagonal()):
                (own,), (other,) = (arm == index).nonzero(), (other_arm == index).nonzero()
                for rows in blocks(len(own), len(other)):
                    pair = points.take(own[rows], axis=0), others.take(other, axis=0)
                    kernel = self.prior.kernels(*pair, slice(index, index + 1))[0]
                    covariance[own[rows, None], other] = variance * kernel
            return covariance
        covariance = np.empty((len(points), len(others)))
        columns = np.arange(len(others))
        for rows in blocks(len(points), 2 * len(others)):
            covariance[rows] = self.prior.cross(points[rows], arm[rows], others)[:, other_arm, columns]
        return covariance
