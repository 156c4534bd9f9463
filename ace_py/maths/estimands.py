"""The estimands of the paper's Table 2, each a linear functional of the Gaussian process."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ace_py.maths.arrays import Floats
from ace_py.maths.linalg import blocks
from ace_py.maths.prior import Prior, needed_components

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
    """A target under one prior. `gain` (K, P), if given, multiplies each arm's surface at each point."""

    def __init__(self, prior: Prior, target: Target, gain: Floats | None = None) -> None:
        self.prior, self.target = prior, target
        self.points = prior.embed(target.x)
        self.weights = target.weights[None] if gain is None else target.weights * gain
        loadings = np.einsum("ca,jab->cbja", target.contrasts, prior.couplings)
        if gain is None:
            loadings = loadings.sum(axis=3, keepdims=True)
        self._components = needed_components(loadings.swapaxes(0, 2))
        self._loadings = loadings[:, :, self._components].reshape(target.contrasts.size, -1)

    def covariance_with(self, points: Floats) -> Floats:
        """The prior covariance with every arm at embedded points: (C, K, m)."""
        sums = np.empty((self._loadings.shape[1], len(points)))
        for rows in blocks(len(points), len(self.points)):
            kernels = self.prior.kernels(points[rows], self.points, self._components)
            sums[:, rows] = (self.weights @ kernels.transpose(0, 2, 1)).reshape(len(sums), -1)
        covariance: Floats = self._loadings @ sums
        return covariance.reshape(*self.target.contrasts.shape, len(points))

    def prior_variance(self) -> Floats:
        """(C,)."""
        by_arm = (self.covariance_with(self.points) * self.weights).sum(axis=2)
        variance: Floats = (by_arm * self.target.contrasts).sum(axis=1)
        return variance
