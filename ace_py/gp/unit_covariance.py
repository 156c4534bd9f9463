"""The sums behind `imse`: each candidate's squared covariances with the units' own effects.

With E the weighted covariances (effects, candidates), one more observation takes a v' from E, where a and v are its
whitened covariances with the effects and the candidates. So a column's sum of squares falls by 2 v (a' E) - |a|^2 v^2,
which costs one product of a vector with the E of an earlier moment, and no kernel matrix.
"""

from dataclasses import dataclass, replace

import numpy as np

from ace_py.gp.linalg import Floats, blocks, whiten
from ace_py.gp.prior import needed_components
from ace_py.gp.process import Functional, Process

MOST_KEPT = 8_000_000
"""Elements of E. A larger one is worked out in blocks, and forgotten."""
LEAST_LEFT = 1e-3
"""Sums that have fallen below this share of their first values have lost digits, and are worked out afresh."""


@dataclass(frozen=True)
class UnitCovariance:
    """For a process of n observations, P effects (contrasts times units) and N choices (arms times candidates)."""

    loadings: Floats
    """What each arm's surface adds to each effect: (C, K, units)."""
    whitened: Floats
    """The a: (n, P)."""
    first: Floats | None
    """E after the first `start` observations: (P, N)."""
    start: int
    sums: Floats
    """After each number of observations from `start` to n: (n - start + 1, N)."""

    @classmethod
    def of(cls, process: Process, functional: Functional, points: Floats, cache: Floats) -> "UnitCovariance":
        """`cache` (n, N) holds the v, for the candidates at these embedded `points`."""
        prior, units, target = process.prior, functional.points, functional.target
        shape = len(target.contrasts), len(prior.mean), len(units)
        loadings = np.broadcast_to(target.contrasts[:, :, None] * functional.weights / np.sqrt(target.weights), shape)
        whitened = np.einsum("nap,cap->ncp", process.whitened_cross(units), loadings)
        couplings = np.einsum("cap,jab->jcbp", loadings, prior.couplings)
        needed, v = needed_components(couplings), cache.reshape(len(cache), shape[1], len(points))
        sums = np.zeros((shape[1], len(points)))
        first = np.empty((shape[0], len(units), *sums.shape)) if loadings.size * len(points) <= MOST_KEPT else None
        for rows in blocks(len(points), len(units) // 2):
            kernels = prior.kernels(units, points[rows], needed)
            for contrast, arm in np.ndindex(shape[:2]):
                block = whitened[:, contrast].T @ -v[:, arm, rows]
                for kernel, weight in zip(kernels, couplings[needed, contrast, arm], strict=True):
                    if weight.any():
                        block += weight[:, None] * kernel
                sums[arm, rows] += np.einsum("pm,pm->m", block, block)
                if first is not None:
                    first[contrast, :, arm, rows] = block
        effects = shape[0] * len(units)
        kept = None if first is None else first.reshape(effects, sums.size)
        return cls(loadings, whitened.reshape(len(cache), effects), kept, len(cache), sums.reshape(1, -1))

    def updated(self, process: Process, functional: Functional, cache: Floats) -> "UnitCovariance | None":
        """With the process's later observations, or None if it must be worked out afresh."""
        if (n := len(self.whitened)) == len(process):
            return self
        if self.first is None:
            return None
        cross = process.prior.cross(process.points[n:], process.arm[n:], functional.points)
        new = np.einsum("nap,cap->ncp", cross, self.loadings).reshape(len(cross), -1)
        new = whiten(process.factor[n:, n:], new - process.factor[n:, :n] @ self.whitened)
        whitened, v = np.concatenate([self.whitened, new]), cache[self.start :]
        products = new @ whitened[self.start :].T
        along = new @ self.first - np.tril(products, n - self.start - 1) @ v
        falls = cache[n:] * (2 * along - products.diagonal(n - self.start)[:, None] * cache[n:])
        sums = np.concatenate([self.sums, self.sums[-1] - falls.cumsum(axis=0)])
        return replace(self, whitened=whitened, sums=sums) if sums[-1].max() > LEAST_LEFT * sums[0].max() else None

    def rewound(self, n: int) -> "UnitCovariance | None":
        """With only the first n observations, if that can be had."""
        if n < self.start:
            return None
        return replace(self, whitened=self.whitened[:n], sums=self.sums[: n - self.start + 1])
