"""What a model hands to the posterior: cov((x, a), (x', b)) = sum_j B_j[a, b] k_j(x, x')."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ace_py.maths.arrays import Floats, Ints

Parameters = dict[str, Any]
"""A model's fitted values, as plain JSON."""


class Prior(ABC):
    """A Gaussian process over covariates and K arms, in the outcome's units (the probit's for a binary outcome)."""

    couplings: Floats
    """The B_j: (J, K, K)."""
    mean: Floats
    """(K,)."""
    noise: Floats
    """The variance of an outcome about its mean: (K,)."""
    covers_mean = False
    """Whether the kernels allow for the arms' means being unknown. If not, a fitted model's intervals add that."""

    def embed(self, x: Floats) -> Floats:
        """Whatever the kernels need of each row, worked out once. The other methods take embedded rows."""
        return x

    @abstractmethod
    def kernels(self, x: Floats, y: Floats, components: slice) -> Floats:
        """k_j(x, y) for the given j: (j, n, m)."""

    @abstractmethod
    def diagonals(self, x: Floats) -> Floats:
        """k_j(x, x): (J, n)."""

    def cross(self, x: Floats, arm: Ints, y: Floats) -> Floats:
        """The covariance of each (x, arm) with y under every arm: (n, K, m)."""
        return self.couplings[:, arm].transpose(1, 2, 0) @ self.kernels(x, y, slice(None)).transpose(1, 0, 2)

    def between_arms(self, x: Floats) -> Floats:
        """The covariance of the arms at each row: (K, K, n)."""
        covariance: Floats = np.tensordot(self.couplings, self.diagonals(x), (0, 0))
        return covariance


def needed_components(loadings: Floats) -> slice:
    """Skips leading components (the first axis) that load on nothing, as a shared surface does in a contrast."""
    return slice(int(loadings.reshape(len(loadings), -1).any(axis=1).argmax()), None)


@dataclass(frozen=True)
class Sample:
    """Units with outcomes: scaled covariates (n, d), arms (n,) and outcomes (n,)."""

    x: Floats
    arm: Ints
    y: Floats
    arms: int
    binary: bool = False
    source: Ints | None = None
    """(n,). The units of each source but 0 share an unknown level, which the posterior allows for."""


class Model(Protocol):
    """What `Design(model=...)` takes."""

    @property
    def standardises(self) -> bool:
        """Whether the model wants covariates on a common scale, or in their own units."""

    def fit(self, sample: Sample, previous: Parameters | None) -> Parameters:
        """Fit, starting from `previous` if there is one."""

    def prior(self, parameters: Parameters, sample: Sample) -> Prior:
        """The prior at fitted parameters."""

    def guess(self, x: Floats, arms: int, binary: bool) -> Prior:
        """A prior for units like these, for use until there are outcomes enough to fit."""
