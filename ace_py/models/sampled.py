"""A model that is known only by its posterior draws, such as BART.

The draws' mean and covariance make a Gaussian process of finite rank, which gives Eq. 9's covariances. Outcomes that
came after the fit, and pending units, then update it as in an ensemble Kalman filter.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from ace_py.errors import AceError
from ace_py.gp.likelihoods import Likelihood
from ace_py.gp.linalg import Floats, Ints
from ace_py.gp.prior import Model, Parameters, Prior, Sample
from ace_py.models.joint import JointGP

Predict = Callable[[Floats], Floats]
LEAST_DRAWS = 20


@dataclass(frozen=True)
class DrawsModel(Model):
    """Any Bayesian model of the outcomes, for `Design(model=...)`.

    Parameters
    ----------
    sampler
        `sampler(x, arm, y, seed)` fits the model to standardised covariates, arms numbered from 0, and outcomes. It
        returns a function from covariates to posterior draws of every arm's expected outcome, of shape (draws, units,
        arms). Each call of that function must use the same posterior draws.

    Examples
    --------
    >>> def sampler(x, arm, y, seed):
    ...     means = np.random.default_rng(seed).normal([y[arm == k].mean() for k in (0, 1)], 0.1, (200, 1, 2))
    ...     return lambda units: means.repeat(len(units), axis=1)
    >>> design = ace.Design("pool", model=ace.DrawsModel(sampler))
    """

    sampler: Callable[[Floats, Ints, Floats, int], Predict]
    levels_sources = leaves_one_out = False

    def __post_init__(self) -> None:
        if not callable(self.sampler):
            raise AceError(f"DrawsModel takes a function of x, arm, y and seed, not a {type(self.sampler).__name__}.")

    def fit(self, sample: Sample, previous: Parameters | None) -> Parameters:
        """Draws are too many to store, so `prior` makes them again from the same outcomes and seed."""
        return {"count": len(sample.y), "tuned": 0.0}

    def prior(self, parameters: Parameters, sample: Sample) -> Prior:
        count = parameters["count"]
        x, arm, y = sample.x[:count], sample.arm[:count], sample.y[:count]
        return SampledPrior(self.sampler(x.copy(), arm.copy(), y.copy(), count), Sample(x, arm, y, sample.arms))

    def guess(self, x: Floats, arms: int, binary: bool) -> Prior:
        return JointGP().guess(x, arms, binary)

    def refuses(self, likelihood: Likelihood) -> str | None:
        return None if likelihood.conjugate else "A DrawsModel is updated as if the noise were normal"


class SampledPrior(Prior):
    """The posterior after `sample`. Component (a, b) is the covariance of arm a's draws with arm b's."""

    covers_mean = True

    def __init__(self, predict: Predict, sample: Sample) -> None:
        if not callable(predict):
            raise AceError(f"A DrawsModel's sampler must return a function, not a {type(predict).__name__}.")
        arms, self.absorbed = sample.arms, len(sample.y)
        self._predict, self.mean = predict, np.zeros(arms)
        self._pairs = list(product(range(arms), repeat=2))
        self.couplings = np.eye(arms**2).reshape(-1, arms, arms)
        draws = self._draws(sample.x)
        if not np.allclose(self._draws(sample.x[:2]), draws[:, :2], 0, 1e-3 * draws.std() + 1e-300):
            raise AceError(
                "A DrawsModel's function gave other draws when it was called again. Draw once, in the sampler, and "
                "only predict in the function that it returns."
            )
        # Averaged over the draws, the squared residuals estimate the noise without flattering the fit.
        errors = draws[:, np.arange(len(sample.y)), sample.arm] - sample.y
        self.noise = np.full(arms, max(float((errors**2).mean()), 1e-8 * (float(sample.y.var()) or 1.0)))

    def embed(self, x: Floats) -> Floats:
        """For each arm, the mean and then the draws' deviations, scaled so that their products are covariances."""
        if not len(x):
            return np.empty((0, self._width))
        draws = self._draws(x).transpose(1, 2, 0)
        mean = draws.mean(axis=2, keepdims=True)
        return np.concatenate([mean, (draws - mean) / (draws.shape[2] - 1) ** 0.5], axis=2).reshape(len(x), -1)

    def mean_at(self, x: Floats) -> Floats:
        return x[:, :: self._width // len(self.mean)].T.copy()

    def kernels(self, x: Floats, y: Floats, components: slice) -> Floats:
        return np.array([self._of_arm(x, a) @ self._of_arm(y, b).T for a, b in self._pairs[components]])

    def diagonals(self, x: Floats) -> Floats:
        return np.array([np.einsum("ms,ms->m", self._of_arm(x, a), self._of_arm(x, b)) for a, b in self._pairs])

    def _of_arm(self, x: Floats, arm: int) -> Floats:
        width = self._width // len(self.mean)
        return x[:, arm * width + 1 : (arm + 1) * width]

    def _draws(self, x: Floats) -> Floats:
        draws, arms = np.asarray(self._predict(x.copy()), dtype=float), len(self.mean)
        if draws.shape[1:] != (len(x), arms) or len(draws) < LEAST_DRAWS or not np.isfinite(draws).all():
            raise AceError(
                f"A DrawsModel's function must return finite draws of shape (at least {LEAST_DRAWS}, {len(x)}, "
                f"{arms}), which is (draws, units, arms). It returned {draws.shape}."
            )
        self._width = arms * (len(draws) + 1)
        return draws
