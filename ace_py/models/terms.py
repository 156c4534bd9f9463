"""The joint model's additive part: a rough function of each covariate, in the shared and in the effect surface.

Few covariates matter, so a term's variance is most likely 0 (a spike and slab prior). The mode of such a posterior
overfits, and sampling it is slow. Instead each term gets the one variance at which it explains as much as it does on
average over its own posterior, given the other terms. The model then stays a Gaussian process.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import cheb2poly
from scipy.linalg import block_diag

from ace_py.gp.linalg import Floats, Ints, blocks

FEATURES = 11
SLAB = (0.03, 0.1, 0.3)
"""The equally likely variances of a term that matters, for outcomes of unit variance."""
LEAST_VARIANCE, MOST_TERMS = 3e-4, 16
"""Smaller terms are dropped, and only so many columns keep theirs, which bounds the cost of a kernel."""

_KNOTS = np.array([0.0, LEAST_VARIANCE, 0.001, 0.003, 0.01, *SLAB])
_VALUES = [0, *range(len(_KNOTS) - len(SLAB), len(_KNOTS))]
"""The places of the spike and the slab among the knots."""
_FROM_POWERS = block_diag(
    0.45, np.transpose([np.pad(cheb2poly([0] * k + [1 / k]), (0, FEATURES - 1 - k)) for k in range(1, FEATURES)])
)
"""cos(k t) is Chebyshev's polynomial in cos(t), and a power costs less than a cosine."""


def features(x: Floats) -> Floats:
    """A line, then cosines whose sizes fall as a Brownian motion's do: (n, d) -> (n, d, FEATURES).

    For a standard normal column their squares sum to about 1.
    """
    powers = np.empty((FEATURES + 1, x.size))
    powers[0], powers[1] = x.ravel(), 1
    np.sin(-0.5 * np.pi * np.tanh(0.6 * powers[0]), out=powers[2])
    for known in 1, 2, 4, 8:
        new = powers[2 + known : 2 + 2 * known]
        np.multiply(powers[2 : 2 + len(new)], powers[1 + known], out=new)
    values: Floats = (powers.T @ _FROM_POWERS).reshape(*x.shape, FEATURES)
    return values


@dataclass(frozen=True)
class Terms:
    """The columns that have terms (T,), and the terms' variances in the shared and the effect surface (2, T)."""

    columns: Ints
    variances: Floats

    @classmethod
    def read(cls, stored: dict[str, Any]) -> "Terms":
        return cls(np.array(stored["columns"], np.intp), np.array([stored["shared"], stored["effect"]]))

    def stored(self) -> dict[str, Any]:
        shared, effect = self.variances.tolist()
        return {"columns": self.columns.tolist(), "shared": shared, "effect": effect}

    def features(self, x: Floats) -> Floats:
        """(n, T x FEATURES)."""
        return features(x[:, self.columns]).reshape(len(x), len(self.columns) * FEATURES)

    @property
    def weights(self) -> Floats:
        """The variance of each feature's coefficient: (2, T x FEATURES)."""
        return self.variances.repeat(FEATURES, axis=1)


NO_TERMS = Terms(np.empty(0, np.intp), np.empty((2, 0)))


class TermSearch:
    """Fits the terms of covariates `x`. A column of two values needs none, since a line fits it."""

    def __init__(self, x: Floats, start: Terms | None) -> None:
        self._columns = np.flatnonzero(((x > x.min(axis=0)) & (x < x.max(axis=0))).any(axis=0))
        self._features = features(x[:, self._columns]).transpose(1, 2, 0).copy()
        self._chance = 6 / (12 + len(self._columns))
        variances = np.zeros((2, x.shape[1]))
        if start is not None:
            variances[:, start.columns] = start.variances
        else:
            variances.T[:] = 0.1 * self._chance, 0.05 * self._chance
        self._variances = variances[:, self._columns]
        self.expected = 0.0
        """How many terms matter, on average over the posterior."""

    @property
    def terms(self) -> Terms:
        kept = self._variances.any(axis=0)
        return Terms(self._columns[kept], self._variances[:, kept])

    def kernels(self) -> Floats:
        """Between the units, in the shared and the effect surface: (2, n, n)."""
        kept = self._variances.any(axis=0)
        scaled = self._features[kept] * np.sqrt(self._variances[:, kept, None, None])
        scaled = scaled.reshape(2, kept.sum() * FEATURES, self._features.shape[2])
        return scaled.transpose(0, 2, 1) @ scaled

    def sweep(self, inverse_factor: Floats, residual: Floats, loadings: Floats) -> None:
        """Updates all the terms at once.

        Args:
            inverse_factor: L^-1, where L L' is the outcomes' covariance with the present terms: (n, n).
            residual: L^-1 y.
            loadings: How the effect surfaces enter each outcome: (K - 1, n).
        """
        n, chances = len(residual), np.empty_like(self._variances)
        for part in blocks(len(self._columns), len(loadings) * n):
            shared = self._features[part]
            effect = (shared[:, None] * loadings[:, None]).reshape(len(shared), -1, n)
            chance: Floats | float = self._chance
            for surface, values in enumerate((shared, effect)):
                whitened = (values.reshape(-1, n) @ inverse_factor.T).reshape(values.shape)
                place = surface, part
                self._variances[place], chances[place] = averaged(whitened, residual, self._variances[place], chance)
                # A covariate that predicts the outcome is the likelier to modify the effect.
                chance = (self._chance + chances[place]) / 3
        self._variances[self._variances < LEAST_VARIANCE] = 0
        self._variances[:, np.argsort(-self._variances.sum(axis=0), kind="stable")[MOST_TERMS:]] = 0
        self.expected = float(chances.sum())


def averaged(whitened: Floats, residual: Floats, variances: Floats, chance: Floats | float) -> tuple[Floats, Floats]:
    """Each term's new variance, and the posterior chance that it matters, from its whitened features (T, F, n).

    With S = F' K^-1 F and q = F' K^-1 y for the covariance K without the term, a variance u explains
    E(u) = u q' (I + u S)^-1 q, and has the log likelihood (E(u) - log det(I + u S)) / 2.
    """
    sizes, vectors = np.linalg.eigh(whitened @ whitened.transpose(0, 2, 1))
    fits = ((whitened @ residual)[:, None] @ vectors)[:, 0]
    without = np.maximum(1 - variances[:, None] * sizes, 1e-9)  # Takes the term itself out of K, by Woodbury.
    growth = 1 + _KNOTS[:, None, None] * (np.maximum(sizes, 0) / without)
    explained = _KNOTS[:, None] * ((fits / without) ** 2 / growth).sum(axis=2)
    log = 0.5 * (explained[_VALUES] - np.log(growth[_VALUES]).sum(axis=2))
    posterior = np.exp(log - log.max(axis=0))
    posterior[1:] *= chance / (1 - chance) / len(SLAB)
    posterior /= posterior.sum(axis=0)
    # E rises with u, so this inverts it by linear interpolation between the knots.
    average = (posterior * explained[_VALUES]).sum(axis=0)
    passed = (average - explained[:-1]) / np.maximum(explained[1:] - explained[:-1], 1e-300)
    return (_KNOTS[1:] - _KNOTS[:-1]) @ passed.clip(0, 1), 1 - posterior[0]
