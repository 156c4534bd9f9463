"""A Bayesian linear model of each arm's outcome, fitted from running sums at a cost that the units do not change."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ace_py.gp.likelihoods import GAUSSIAN
from ace_py.gp.linalg import Floats, Ints
from ace_py.gp.prior import Model, Parameters, Prior, Sample
from ace_py.models.joint import JointGP


@dataclass(frozen=True)
class Moments:
    """Sums (arms, terms, terms) of products of the terms: 1, the values, and a flag for each missing value.

    Values are measured from `origin`, the first seen in each column, so that a large offset costs no precision.
    """

    origin: Floats
    sums: Floats

    @classmethod
    def empty(cls, columns: int, arms: int = 1) -> "Moments":
        return cls(np.full(columns, np.nan), np.zeros((arms, 1 + 2 * columns, 1 + 2 * columns)))

    @property
    def counts(self) -> Floats:
        return self.sums[:, 0, 0]

    def plus(self, values: Floats, arms: Ints | None = None) -> "Moments":
        """These sums and those of `values` (units, columns), which are in the first arm unless `arms` says."""
        if not len(values):
            return self
        origin = self.origin
        if (unset := np.isnan(origin)).any():
            first_seen = values[np.isnan(values).argmin(axis=0), np.arange(len(origin))]
            origin = np.where(unset, first_seen, origin)
        more = Moments(origin, self.sums.copy())
        terms = more.terms(values)
        for arm in {0} if arms is None else set(arms.tolist()):
            in_arm = terms if arms is None else terms[arms == arm]
            more.sums[arm] += np.dot(in_arm.T, in_arm)
        return more

    def terms(self, values: Floats) -> Floats:
        """(units, columns) -> (units, terms)."""
        shifted = values - self.origin
        missing = np.isnan(shifted)
        shifted[missing] = 0.0
        return np.concatenate([np.ones((len(values), 1)), shifted, missing], axis=1)

    def standardiser(self, columns: int | None = None) -> Floats:
        """The matrix (terms, features) that takes terms to features of mean 0 and variance 1.

        The features are those values and flags that vary, of the first `columns`. A missing value gets the mean.
        """
        width = len(self.origin)
        total = self.sums.sum(axis=0)
        count, first, second = max(total[0, 0], 1.0), total[0, 1:], total.diagonal()[1:]
        mean = first / count
        mean[:width] = first[:width] / np.maximum(count - first[width:], 1.0)
        scatter = second - first * mean
        if columns is not None:
            scatter.reshape(2, width)[:, columns:] = 0.0
        (kept,) = np.nonzero(scatter > 0)
        scale, feature = np.sqrt(count / scatter[kept]), np.arange(len(kept))
        matrix = np.zeros((len(total), len(kept)))
        matrix[0] = -mean[kept] * scale
        matrix[1 + kept, feature] = scale
        is_value = kept < width
        matrix[1 + width + kept[is_value], feature[is_value]] = -matrix[0, is_value]
        return matrix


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

        df = counts.sum() - len(counts)
        (shared,), _, _, common = _ridge(gram.sum(axis=0)[None], cross.sum(axis=0)[None], scatter.sum()[None], df)
        explained = gram @ shared
        own, self._spread, left, apart = _ridge(gram, cross - explained, scatter - (2 * cross - explained) @ shared, df)
        self._slopes, self.signals = shared + own, (common, apart)
        # One outcome's worth of the variance between arms, in case those within each arm are all equal.
        pooled = (left.sum() + self._y_mean.var()) / (df + 1)
        self.noise = (left + _BORROWED_OUTCOMES * pooled) / (counts - 1 + _BORROWED_OUTCOMES)

    def mean(self, x: Floats) -> Floats:
        """Each arm's expected outcome: (units, arms)."""
        offset = self._y_mean - (self._x_mean * self._slopes).sum(axis=1)
        return np.asarray(self._features(x) @ self._slopes.T + offset + self._moments.origin[-1])

    def sd(self, x: Floats) -> Floats:
        """The uncertainty of each arm's expected outcome, apart from what the arms share: (units, arms)."""
        spread = (self._features(x) - self._x_mean[:, None]) @ self._spread
        return np.asarray(np.sqrt(self.noise * (1 / self._counts + np.einsum("kmp,kmp->mk", spread, spread))))

    def _features(self, x: Floats) -> Floats:
        return self._moments.terms(np.column_stack([x, np.zeros(len(x))])) @ self._standardiser


def _ridge(gram: Floats, cross: Floats, scatter: Floats, df: float) -> tuple[Floats, Floats, Floats, float]:
    """Ridge regressions of several groups with one penalty, from centred X'X, X'y and y'y.

    Returns the slopes, a root of (X'X + penalty)^-1, each group's penalised sum of squares, and the signal's ratio.
    """
    values, vectors = np.linalg.eigh(gram)
    rotated = np.einsum("gpq,gp->gq", vectors, cross)
    penalty = (max(gram.shape[-1], 1) / _SIGNALS)[:, None, None]
    precision = np.maximum(values, 0.0) + penalty
    left = np.maximum(scatter - (rotated**2 / precision).sum(axis=2), 0.0)
    deviance = df * np.log(left.sum(axis=1) + 1e-300) + np.log(precision / penalty).sum(axis=(1, 2))
    # With few units the likelihood is flat, and a light pull towards small slopes keeps the fit from chasing noise.
    best = int((deviance + 0.5 * np.log(_SIGNALS)).argmin())
    slopes = np.einsum("gpq,gq->gp", vectors, rotated / precision[best])
    return slopes, vectors / np.sqrt(precision[best])[:, None], left[best], float(_SIGNALS[best])


@dataclass(frozen=True)
class LinearModel(Model):
    """`model="linear"`: slopes that the arms share plus each arm's own, for bandits.

    The built-in policies follow it through `LinearFit`. An acquisition sees the same model as a Gaussian process.
    """

    has_running_sums: ClassVar[bool] = True

    def fit(self, sample: Sample, previous: Parameters | None) -> Parameters:
        if not sample.likelihood.conjugate:  # Least squares says nothing of the latent scale.
            return {"mean": 0.0, "signals": [1.0, 0.25], "noise": [1.0] * sample.arms}
        found = LinearFit(
            with_outcomes(Moments.empty(sample.x.shape[1] + 1, sample.arms), sample.x, sample.arm, sample.y)
        )
        noise = np.maximum(found.noise, 1e-8 * (sample.y.var() or 1.0))
        return {"mean": float(sample.y.mean()), "signals": list(found.signals), "noise": noise.tolist()}

    def prior(self, parameters: Parameters, sample: Sample) -> Prior:
        return LinearPrior(parameters["mean"], np.array(parameters["signals"]), np.array(parameters["noise"]))

    def guess(self, x: Floats, arms: int, binary: bool) -> Prior:
        return LinearPrior(0.0, np.array([1.0, 0.25]), np.ones(arms))

    def for_estimates(self) -> Model:
        """A line that misses a curve is biased once arms follow the covariates, so intervals use the joint model."""
        return JointGP()

    def settings(self) -> str:
        return "linear"


class LinearPrior(Prior):
    """`signals` are the variances that the shared and the arms' own slopes explain, as multiples of the noise."""

    def __init__(self, mean: float, signals: Floats, noise: Floats) -> None:
        arms = len(noise)
        self.mean, self.noise, self._signals = np.full(arms, mean), noise, signals[:, None]
        self.couplings = noise.mean() * np.array([np.ones((arms, arms)), np.eye(arms)])

    def kernels(self, x: Floats, y: Floats, components: slice) -> Floats:
        return GAUSSIAN.mean_variance + self._signals[components, None] * (x @ y.T) / max(x.shape[1], 1)

    def diagonals(self, x: Floats) -> Floats:
        return np.asarray(GAUSSIAN.mean_variance + self._signals * (x * x).sum(axis=1) / max(x.shape[1], 1))
