"""A Gaussian process conditioned on observations, which can be added to and taken back (Eq. 4)."""

from copy import copy

import numpy as np

from ace_py.maths.arrays import Floats, Ints
from ace_py.maths.estimands import Functional, Target
from ace_py.maths.linalg import blocks, cholesky, unwhiten, whiten
from ace_py.maths.prior import Prior, Sample, needed_components
from ace_py.maths.probit import Risk, expectation_propagation, linearise
from ace_py.maths.sources import same_source


class Process:
    """Holds the Cholesky factor L of the observations' covariance, and their residuals whitened by it.

    For a binary outcome the observations are Gaussian stand-ins on the probit scale.
    """

    def __init__(self, prior: Prior, sample: Sample) -> None:
        self.prior, self.binary = prior, sample.binary
        self.x, self.arm = sample.x, sample.arm
        self.points = prior.embed(sample.x)
        covariance = self._covariance(self.points, self.arm, self.points, self.arm)
        if sample.source is not None:
            # A source's level is noise that its units share, so no prediction carries it.
            covariance += same_source(sample.source) * (2 * covariance.diagonal()[sample.source > 0].mean())
        y, self.noise = sample.y, prior.noise[sample.arm]
        if sample.binary:
            y, self.noise = expectation_propagation(covariance, sample.y)
        self.factor = _factor_with_noise(covariance, self.noise)
        self.residual = whiten(self.factor, (y - prior.mean[sample.arm])[:, None])[:, 0]
        self.told = copy(self) if sample.binary else None
        """A binary outcome is linearised about this, the process before any pending unit, whatever their order."""

    def __len__(self) -> int:
        return len(self.arm)

    def condition(self, x: Floats, arm: Ints, y: Floats | None) -> None:
        """Add observations. Without `y` they lower the variances and leave the means, as pending units should."""
        n, points = len(self), self.prior.embed(x)
        noise = self.prior.noise[arm]
        if self.binary:
            noise = self.risk(points).noise[arm, np.arange(len(arm))]
        covariance = self._covariance(points, arm, np.concatenate([self.points, points]), np.append(self.arm, arm))
        left = whiten(self.factor, covariance[:, :n].T.copy()).T
        corner = _factor_with_noise(covariance[:, n:] - left @ left.T, noise)
        surprise = np.zeros(len(arm)) if y is None else y - self.prior.mean[arm] - left @ self.residual
        self.append(x, points, arm, noise, left, corner, whiten(corner, surprise[:, None])[:, 0])

    def append(
        self, x: Floats, points: Floats, arm: Ints, noise: Floats, left: Floats, corner: Floats, residual: Floats
    ) -> None:
        """Add observations whose rows of the factor, [left, corner], and whitened residuals are already known."""
        n = len(self.arm)
        self.x, self.points = np.concatenate([self.x, x]), np.concatenate([self.points, points])
        self.arm, self.noise = np.concatenate([self.arm, arm]), np.concatenate([self.noise, noise])
        factor = np.zeros((len(self.arm), len(self.arm)), order="F")
        factor[:n, :n], factor[n:, :n], factor[n:, n:] = self.factor, left, corner
        self.factor, self.residual = factor, np.concatenate([self.residual, residual])

    def rewind(self, n: int) -> None:
        """Keep only the first n observations."""
        self.x, self.points, self.arm, self.noise = self.x[:n], self.points[:n], self.arm[:n], self.noise[:n]
        self.factor, self.residual = np.asfortranarray(self.factor[:n, :n]), self.residual[:n]

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        """Each arm's expected outcome (K, m), and the covariance between the arms' (K, K, m)."""
        mean, covariance = self._latent(self.prior.embed(x))
        if not self.binary:
            return mean, covariance
        risk = linearise(mean, np.einsum("aam->am", covariance))
        return risk.mean, covariance * risk.gain * risk.gain[:, None]

    def mean(self, x: Floats, contrasts: Floats | None = None) -> Floats:
        """Each arm's expected outcome (K, m), or each contrast of them (C, m). O(n m) for a continuous outcome."""
        contrasts = np.eye(len(self.prior.mean)) if contrasts is None else contrasts
        if self.binary:
            return contrasts @ self.predict(x)[0]
        loadings = contrasts @ self.prior.couplings
        needed = needed_components(loadings)
        weights = unwhiten(self.factor, self.residual) * loadings[needed][:, :, self.arm]
        mean = np.empty((len(contrasts), len(x)))
        for rows in blocks(len(x), len(weights) * len(self)):
            kernels = self.prior.kernels(self.prior.embed(x[rows]), self.points, needed)
            mean[:, rows] = (weights @ kernels.transpose(0, 2, 1)).sum(axis=0)
        return mean + (contrasts @ self.prior.mean)[:, None]

    def functional(self, target: Target) -> Functional:
        """The target as a linear functional of the process; a risk difference is linearised about the present fit."""
        return Functional(self.prior, target, self.risk(self.prior.embed(target.x)).gain if self.binary else None)

    def risk(self, points: Floats) -> Risk:
        """A binary outcome's linearisation at embedded points: arrays of (K, m)."""
        assert self.told is not None
        mean, covariance = self.told._latent(points)
        return linearise(mean, np.einsum("aam->am", covariance))

    def covariance_with(self, functional: Functional, start: int = 0) -> Floats:
        """The prior covariance of the observations from `start` on with the functional: (n - start, C)."""
        arm = self.arm[start:]
        return functional.covariance_with(self.points[start:])[:, arm, np.arange(len(arm))].T.copy()

    def whitened_cross(self, points: Floats) -> Floats:
        """L^-1 times the prior covariance of the observations with every arm at embedded points: (n, K, m)."""
        cross = self.prior.cross(self.points, self.arm, points)
        return whiten(self.factor, cross.reshape(len(self), cross.shape[1] * len(points))).reshape(cross.shape)

    def _latent(self, points: Floats) -> tuple[Floats, Floats]:
        mean = np.repeat(self.prior.mean[:, None], len(points), axis=1)
        covariance = self.prior.between_arms(points)
        for rows in blocks(len(points), min(2 * len(self), 128)):
            whitened = self.whitened_cross(points[rows])
            mean[:, rows] += np.tensordot(self.residual, whitened, 1)
            covariance[:, :, rows] -= np.einsum("nam,nbm->abm", whitened, whitened)
        return mean, covariance

    def _covariance(self, points: Floats, arm: Ints, others: Floats, other_arm: Ints) -> Floats:
        covariance = np.empty((len(points), len(others)))
        columns = np.arange(len(others))
        for rows in blocks(len(points), 2 * len(others)):
            covariance[rows] = self.prior.cross(points[rows], arm[rows], others)[:, other_arm, columns]
        return covariance


def _factor_with_noise(covariance: Floats, noise: Floats) -> Floats:
    covariance.reshape(-1)[:: len(noise) + 1] += noise
    return cholesky(covariance)
