"""What a bandit believes about each arm's mean. Arrays are (..., arms), and leading axes are replications or units."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import scipy

from ace_py.gp.linalg import Floats, Ints, symmetric_root

_TINY = 1e-300
_REACH = 4.5  # Standard deviations within which a belief is taken to lie.
_GRID = np.linspace(0.0, 1.0, 33)
_DRAWS = 2000
_BORROWED_OUTCOMES = 2.0


@dataclass(frozen=True)
class Normal:
    """Independent normal beliefs."""

    mean: Floats
    sd: Floats

    def widened(self, alpha: float) -> "Normal":
        return Normal(self.mean, alpha * self.sd)

    def turned(self, sign: float) -> "Normal":
        return Normal(sign * self.mean, self.sd)

    def draw(self, rng: np.random.Generator) -> Floats:
        return self.mean + self.sd * rng.standard_normal(self.mean.shape)

    def quantile(self, share: float) -> Floats:
        return self.mean + self.sd * NormalDist().inv_cdf(share)

    def density(self, at: Floats) -> Floats:
        return np.asarray(np.exp(-0.5 * ((at - self.mean) / self.sd) ** 2) / (self.sd * np.sqrt(2 * np.pi)))

    def chance_best(self) -> Floats:
        mean = self.mean - self.mean.max(axis=-1, keepdims=True)
        # A certain belief becomes a very narrow one, so that equal arms share their chance.
        sd = np.maximum(self.sd, 1e-9 * (self.sd - mean).max(axis=-1, keepdims=True) + 1e-150)
        if mean.shape[-1] == 2:
            return np.asarray(scipy.special.ndtr((mean - mean[..., ::-1]) / np.hypot(sd, sd[..., ::-1])))
        grid = _grid_for_maximum(mean - _REACH * sd, mean + _REACH * sd)
        return _chance_largest(scipy.special.ndtr((grid - mean[..., None]) / sd[..., None]))


@dataclass(frozen=True)
class Beta:
    """Independent beliefs about chances of success, from a uniform prior."""

    successes: Floats
    failures: Floats

    @property
    def mean(self) -> Floats:
        return (1 + self.successes) / (2 + self.successes + self.failures)

    @property
    def sd(self) -> Floats:
        mean = self.mean
        return np.sqrt(mean * (1 - mean) / (3 + self.successes + self.failures))

    def widened(self, alpha: float) -> "Beta":
        """Each outcome counts 1 / alpha^2, which makes the belief about alpha times as wide."""
        worth = 1 / max(alpha, 1e-3) ** 2  # Narrower than this is the same as greedy.
        return Beta(worth * self.successes, worth * self.failures)

    def turned(self, sign: float) -> "Beta":
        return self if sign > 0 else Beta(self.failures, self.successes)

    def draw(self, rng: np.random.Generator) -> Floats:
        return rng.beta(1 + self.successes, 1 + self.failures)

    def quantile(self, share: float) -> Floats:
        return np.asarray(scipy.special.betaincinv(1 + self.successes, 1 + self.failures, share))

    def density(self, at: Floats) -> Floats:
        log_kernel = self.successes * np.log(at) + self.failures * np.log1p(-at)
        return np.asarray(np.exp(log_kernel - scipy.special.betaln(1 + self.successes, 1 + self.failures)))

    def chance_best(self) -> Floats:
        mean, reach = self.mean, _REACH * self.sd
        grid = _grid_for_maximum(np.maximum(mean - reach, 0.0), np.minimum(mean + reach, 1.0))
        return _chance_largest(scipy.special.betainc(1 + self.successes[..., None], 1 + self.failures[..., None], grid))


@dataclass(frozen=True)
class JointNormal:
    """One unit's normal belief, with arms that covary: `covariance` is (arms, arms)."""

    mean: Floats
    covariance: Floats
    rng: np.random.Generator

    @property
    def sd(self) -> Floats:
        """The spread of each arm, less what it shares with the others, which cannot change which is best."""
        own = self.covariance.diagonal()
        shared = (self.covariance.sum(axis=1) - own) / (len(own) - 1)
        return np.asarray(np.sqrt(np.maximum(own - shared, 0.0)))

    def widened(self, alpha: float) -> "JointNormal":
        return JointNormal(self.mean, alpha**2 * self.covariance, self.rng)

    def chance_best(self) -> Floats:
        """Exact for two arms, else the share of many draws: the coin then uses exactly these shares."""
        if len(self.mean) == 2:
            return Normal(self.mean, np.sqrt(2 * np.maximum(self._relative().diagonal(), 0.0))).chance_best()
        noise = self.rng.standard_normal((_DRAWS // 2, len(self.mean))) @ symmetric_root(self._relative())
        winners = (self.mean + np.concatenate([noise, -noise])).argmax(axis=1)
        return np.bincount(winners, minlength=len(self.mean)) / _DRAWS

    def _relative(self) -> Floats:
        centred = self.covariance - self.covariance.mean(axis=0)
        return np.asarray(centred - centred.mean(axis=1, keepdims=True))


ArmPosterior = Normal | Beta | JointNormal


def _grid_for_maximum(lower: Floats, upper: Floats) -> Floats:
    """Points (..., 1, grid) that span the largest draw. They crowd at the low end, the only place for a narrow arm."""
    start, stop = lower.max(axis=-1, keepdims=True), upper.max(axis=-1, keepdims=True)
    # Evenly spaced across the narrowest arm that can win, and geometrically beyond it.
    scale = np.where(upper >= start, upper - lower, np.inf).min(axis=-1, keepdims=True) / 2
    scale = np.maximum(scale, 1e-3 * (stop - start))
    grid = start + scale * np.sinh(_GRID * np.arcsinh((stop - start) / scale))
    return np.asarray(np.minimum(grid, stop)[..., None, :])


def _chance_largest(cdf: Floats) -> Floats:
    """From distribution functions (..., arms, grid), each arm's chance of the largest draw.

    The maximum has distribution G = prod F_k. Arm k takes the share d log F_k / d log G of each cell's mass.
    """

    def integrate(log_cdf: Floats) -> Floats:
        log_joint = log_cdf.sum(axis=-2)
        mass_per_log = np.diff(np.exp(log_joint)) / np.maximum(np.diff(log_joint), _TINY)
        return np.asarray(np.einsum("...kg,...g->...k", np.diff(log_cdf), mass_per_log))

    log_cdf = np.log(np.maximum(cdf, _TINY))
    # Richardson's extrapolation from every second point removes the leading error.
    chance = np.maximum(4 * integrate(log_cdf) - integrate(log_cdf[..., ::2]), 0.0)
    return np.asarray(chance / chance.sum(axis=-1, keepdims=True))


class RunningMeans:
    """Each arm's count, mean and sum of squared deviations, as (replications, arms), by Welford's updates."""

    def __init__(self, replications: int, arms: int) -> None:
        self.count, self.mean, self.scatter = np.zeros((3, replications, arms))
        self._cubes = np.zeros(replications)
        self._first_cell = np.arange(replications) * arms

    def sums(self) -> list[float]:
        """All that one replication has gathered, as `of` takes it back."""
        return list(np.concatenate([self.count[0], self.mean[0], self.scatter[0], self._cubes]).tolist())

    @classmethod
    def of(cls, sums: list[float]) -> "RunningMeans":
        means = cls(1, len(sums) // 3)
        (means.count[0], means.mean[0], means.scatter[0]), means._cubes[0] = np.reshape(sums[:-1], (3, -1)), sums[-1]
        return means

    def add(self, arm: Ints | int, outcome: Floats | float) -> None:
        """One more outcome in each replication."""
        count, mean, scatter = self.count.reshape(-1), self.mean.reshape(-1), self.scatter.reshape(-1)
        cell = self._first_cell + arm
        count[cell] += 1
        surprise = outcome - mean[cell]
        mean[cell] += surprise / count[cell]
        square = np.abs(surprise * (outcome - mean[cell]))
        scatter[cell] += square
        self._cubes += square * np.sqrt(square)

    def beta(self) -> Beta:
        """About each arm's chance, for outcomes of 0 and 1."""
        ones = np.rint(self.count * np.clip(self.mean, 0, 1))  # A source's level can take a mean past them.
        return Beta(ones, self.count - ones)

    def normal(self, plain: bool = False) -> Normal:
        """About each arm's mean.

        An arm's variance borrows two outcomes' worth from the variance of all outcomes, or one large outcome's where
        those are rare, so that a run of near or equal outcomes does not pass for certainty.
        `plain` is the lecture's rule: each arm's own sample variance.
        """
        count = np.maximum(self.count, 1.0)
        if plain:
            variance = self.scatter / np.maximum(count - 1, 1.0)
        else:
            total = np.einsum("rk->r", count)[:, None]
            # Measured from one arm's mean, so that equal outcomes give a variance of exactly zero.
            gap = self.mean - self.mean[:, :1]
            gap -= np.einsum("rk,rk->r", count, gap)[:, None] / total
            overall = np.einsum("rk->r", self.scatter + self.count * gap**2)[:, None] / (total - 1)
            # sum |r|^3 / sum r^2 is the size of the deviations that carry the variance: 1.6 sd if they are normal.
            event = (self._cubes / (np.einsum("rk->r", self.scatter) + _TINY))[:, None] ** 2
            variance = (self.scatter + np.maximum(_BORROWED_OUTCOMES * overall, event)) / (
                count - 1 + _BORROWED_OUTCOMES
            )
        return Normal(self.mean.copy(), np.sqrt(variance / count))
