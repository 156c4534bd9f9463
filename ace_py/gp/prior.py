"""What a model is given, and the prior that it hands back: cov((x, a), (x', b)) = sum_j B_j[a, b] k_j(x, x')."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ace_py.errors import Unavailable
from ace_py.gp.levels import centred, waves
from ace_py.gp.likelihoods import GAUSSIAN, Likelihood, Probit
from ace_py.gp.linalg import Floats, Ints, blocks
from ace_py.gp.scaling import FAR, NEAR, Scaling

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
    independent_arms = False
    """Whether each B_j selects arm j alone. Most covariances are then zero, and need no work."""
    group_spread = 0.0
    """The standard deviation of a group's random effect."""
    absorbed = 0
    """How many of a sample's first outcomes it has taken in already, as a posterior that serves as a prior has."""

    @cached_property
    def scale(self) -> float:
        """The outcomes' unit. It is fixed at the fit, so that a posterior which is built again is the same."""
        return float(np.sqrt(self.noise.mean()))

    @cached_property
    def drift(self) -> float:
        """The standard deviation of the slowest wave in the outcomes' level, over the time of a study."""
        return float(0.5 * np.sqrt(self.noise.mean()))

    def embed(self, x: Floats) -> Floats:
        """Whatever the kernels need of each row, worked out once. The other methods take embedded rows."""
        return x

    def mean_at(self, x: Floats) -> Floats:
        """Each arm's mean, which a subclass may let vary: (K, n)."""
        return np.repeat(self.mean[:, None], len(x), axis=1)

    @abstractmethod
    def kernels(self, x: Floats, y: Floats, components: slice) -> Floats:
        """k_j(x, y) for the given j: (j, n, m)."""

    @abstractmethod
    def diagonals(self, x: Floats) -> Floats:
        """k_j(x, x): (J, n)."""

    def has_slight_noise(self) -> bool:
        """Whether outcomes are so exact that decisions turn on fine detail."""
        return False

    def for_decisions(self) -> "Prior":
        """The prior under which units and arms are chosen. It may be more cautious than the one for estimates."""
        return self

    def variations(self) -> list[tuple[float, "Prior"]]:
        """The priors that a unit's interval averages over, with their weights, from the least varying effect up."""
        return [(1.0, self)]

    def kernel_sums(self, x: Floats, support: Floats, mass: Floats, components: slice) -> Floats:
        """The sums of k_j(x, support) with each row of weights in `mass`, for the given j: (j, rows, n)."""
        sums = np.empty((len(self.couplings[components]), len(mass), len(x)))
        for rows in blocks(len(x), len(support)):
            sums[:, :, rows] = mass @ self.kernels(x[rows], support, components).transpose(0, 2, 1)
        return sums

    def cross(self, x: Floats, arm: Ints, y: Floats) -> Floats:
        """The covariance of each (x, arm) with y under every arm: (n, K, m)."""
        return self.couplings[:, arm].transpose(1, 2, 0) @ self.kernels(x, y, slice(None)).transpose(1, 0, 2)

    def similarity(self, x: Floats, y: Floats) -> Floats:
        """The covariance of expected outcomes under one arm, averaged over the arms: (n, m)."""
        weights = np.einsum("jaa->j", self.couplings) / len(self.mean)
        return np.asarray(np.tensordot(weights, self.kernels(x, y, slice(None)), 1))

    def between_arms(self, x: Floats) -> Floats:
        """The covariance of the arms at each row: (K, K, n)."""
        covariance: Floats = self.couplings.transpose(1, 2, 0) @ self.diagonals(x)
        return covariance

    def variance(self, x: Floats, arm: int) -> Floats:
        """Of one arm at each row: (n,)."""
        return np.asarray(self.couplings[:, arm, arm] @ self.diagonals(x))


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
    likelihood: Likelihood = GAUSSIAN
    source: Ints | None = None
    """(n,). The units of each source but 0 share an unknown level, which the posterior allows for."""
    time: Floats | None = None
    """(n,). How far through the study each unit was assigned, from 0 to 1, or NaN if the study did not assign it."""
    group: Ints | None = None
    """(n,). The units of each group, such as a cluster, share a random effect."""

    def take(self, rows: Ints) -> "Sample":
        optional: list[Any] = [None if each is None else each[rows] for each in (self.source, self.time, self.group)]
        return Sample(self.x[rows], self.arm[rows], self.y[rows], self.arms, self.likelihood, *optional)

    def levels(self) -> Floats:
        """Features (n, sources) for their levels. Predictions are at the mean level of the units that were assigned."""
        return (
            self.x[:, :0]
            if self.source is None
            else centred(self.source[:, None] == np.setdiff1d(self.source, 0), self.time)
        )

    def shifts(self, drift: float, scale: float, group_spread: float = 0.0) -> Floats:
        """Features (n, q) with standard normal coefficients, for what moves outcomes in every arm but is no prediction.

        They are a random walk over the study's time, the slopes by which added units differ from its own, and the
        groups' effects.
        """
        parts = [self.x[:, :0] if self.time is None else drift * waves(self.time)]
        if self.source is not None:
            added = (self.source > 0) & (True if self.time is None else np.isnan(self.time))
            parts.append(scale / max(self.x.shape[1], 1) ** 0.5 * added[:, None] * self.x)
        if self.group is not None:
            parts.append(group_spread * (self.group[:, None] == np.unique(self.group)))
        return np.hstack(parts)

    @property
    def binary(self) -> bool:
        """Whether the outcomes are 0 and 1, and the prior is on the probit scale."""
        return isinstance(self.likelihood, Probit)


class Columns(NamedTuple):
    """The columns that a model sees: their names, and the centres and scales that took them from the data's units."""

    names: list[str]
    centres: Floats
    scales: Floats

    def named(self, values: Floats) -> dict[str, float]:
        return dict(zip(self.names, values.tolist(), strict=True))


class Model(ABC):
    """A model of the outcomes: it fits hyperparameters, and gives the `Prior` at them.

    `Design(model=...)` takes a subclass, or any object with `standardises`, `fit`, `prior` and `guess`.
    """

    standardises: ClassVar[bool] = True
    """Whether it wants covariates on a common scale, or in their own units."""
    levels_sources: ClassVar[bool] = True
    """Whether each source of added units has a level of its own, and the level may drift."""
    counts_groups: ClassVar[bool] = False
    """Whether it fits the spread of the groups in its sample. If not, it says nothing of a cluster's members."""
    has_running_sums: ClassVar[bool] = False
    """Whether a bandit can follow it at a constant cost for each outcome, with no Gaussian process."""
    has_low_rank: ClassVar[bool] = False
    """Whether a long study may use a low-rank posterior."""
    crosses_columns: ClassVar[bool] = True
    """Whether its work may be cubic in the columns, so that it takes fewer."""
    takes_slope: ClassVar[bool] = False
    """Whether a slope on a prognostic score may be added to it. If not, it just has the score among its columns."""
    leaves_one_out: ClassVar[bool] = True
    """Whether it can predict an outcome from the others without being fitted again."""
    is_the_papers: ClassVar[bool] = False
    """Whether a study keeps to the paper's and the lecture's plain rules: no plan, and each arm's own variance."""
    warmup_per_arm: ClassVar[int] = 4
    refit_growth: ClassVar[float | None] = None
    """Its own default for that setting, in place of the scenario's."""

    @abstractmethod
    def fit(self, sample: Sample, previous: Parameters | None) -> Parameters:
        """The hyperparameters for `sample`, as plain JSON, starting from `previous` if there is one."""

    @abstractmethod
    def prior(self, parameters: Parameters, sample: Sample) -> Prior:
        """The prior at fitted `parameters`."""

    @abstractmethod
    def guess(self, x: Floats, arms: int, binary: bool) -> Prior:
        """A prior for units like `x` (units, d), for use until there are outcomes enough to fit."""

    @property
    def is_fixed(self) -> bool:
        """Whether the hyperparameters are given, and never fitted."""
        return False

    def scaling(self, x: Floats) -> Scaling:
        """For units like `x`. Covariates in their own units stay as other software has them, unless they are slips."""
        beyond = np.inf if self.is_fixed else NEAR if self.standardises else FAR
        return Scaling.of(x, self.standardises, beyond, ranks=self.standardises)

    def refuses(self, likelihood: Likelihood) -> str | None:
        """Why it cannot model outcomes of this likelihood, if it cannot."""
        return None

    def for_estimates(self) -> "Model":
        """The model behind intervals."""
        return self

    def for_columns(self, columns: Sequence[str]) -> "Model":
        """This model once the covariate behind each column is known."""
        return self

    def checked(self, arms: Sequence[str]) -> "Model":
        """This model with any fixed values in the order of these arms. It refuses values for other arms."""
        return self

    def for_arms(self, arms: Sequence[str]) -> "Model":
        """This model with only these arms."""
        return self

    def settings(self) -> str | dict[str, Any] | None:
        """What the journal needs to make it again. With None it is a plug-in, which the user passes again."""
        return None

    def hyperparameters(
        self, parameters: Parameters, sample: Sample, arms: Sequence[str], columns: Columns
    ) -> dict[str, Any]:
        """The fitted `parameters` by name, and in the data's units."""
        raise Unavailable("Only the joint and the paper's model have named hyperparameters. This study has another.")

    def description(self) -> str | None:
        """Its words in a report's methods paragraph."""
        return None


class PlugInModel(Model):
    """A user's `model`, which has the four documented members, with the defaults for the rest."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self.standardises = model.standardises  # type: ignore[misc]

    def fit(self, sample: Sample, previous: Parameters | None) -> Parameters:
        parameters: Parameters = self._model.fit(sample, previous)
        return parameters

    def prior(self, parameters: Parameters, sample: Sample) -> Prior:
        prior: Prior = self._model.prior(parameters, sample)
        return prior

    def guess(self, x: Floats, arms: int, binary: bool) -> Prior:
        prior: Prior = self._model.guess(x, arms, binary)
        return prior


def guessed_prior(model: Model, x: Floats, arms: int, likelihood: Likelihood) -> Prior:
    """The model's prior for units like `x`, before any outcome."""
    return model.guess(x, arms, isinstance(likelihood, Probit))
