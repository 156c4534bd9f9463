"""A Gaussian process for every arm's outcome on every unit of a finite pool.

    y(i, a) = mu_a + lambda_a G(i) + s_a H_a(i)

G is the level that a unit's runs share, and H_a is arm a's departure from it. Each is a sum of five parts: smooth in
the covariates' ranks; linear in their values; a curve in each numeric covariate; a unit's own; and a unit's own that
grows with its numeric values. A run's noise is in the last two, so it belongs to the truth, and a run that has been
made is known exactly.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from scipy.linalg import cholesky, lapack

from ace_py.gp.linalg import Bools, Floats, Ints, slices
from ace_py.paired.pool import Pool

PARTS, SHARED, OWN = 5, slice(0, 3), slice(3, 5)
SIZES = 2 * PARTS + 2
"""The hyperparameters that belong to no arm and no covariate."""
LEVEL, EFFECT = (0.9, 0.7, 0.3, 0.3, 0.1), (0.9, 0.7, 0.3, 0.4, 0.4)
"""The prior medians of the parts' standard deviations, in G and in H."""
PART_SPREAD, LENGTH_SPREAD, LOADING_SPREAD, ARM_SPREAD, RELEVANCE_SPREAD = 0.7, 0.5, 0.3, 0.3, 0.7
FLAT, JITTER, LEAST_EFFECT = 100.0, 1e-10, 1e-4
"""The variance of an arm's mean, a variance that keeps matrices regular, and the least size of H."""
FEW_RUNS, QUIET = 60, -4.0
"""Up to so many runs, a fit also starts with the units' own parts this many spreads below their medians."""
FIRST_FIT, FIT_LIMIT, FIT_STEPS = 16, 300, 20
"""The fewest and the most runs that hyperparameters are fitted to, and the optimiser's steps."""


@dataclass(frozen=True)
class Runs:
    """Each run's unit, arm and outcome. No unit has an arm twice."""

    unit: Ints
    arm: Ints
    y: Floats

    def __len__(self) -> int:
        return len(self.unit)

    def __getitem__(self, rows: slice | Ints | Bools) -> "Runs":
        return Runs(self.unit[rows], self.arm[rows], self.y[rows])

    def table(self, units: int, arms: int) -> Floats:
        """Each unit's outcome under each arm, or NaN: (units, arms)."""
        table = np.full((units, arms), np.nan)
        table[self.unit, self.arm] = self.y
        return table

    def arm_means(self, arms: int) -> Floats:
        """An arm without runs gets the mean of all."""
        counts, overall = np.bincount(self.arm, minlength=arms), self.y.sum() / max(len(self), 1)
        return np.asarray(overall + np.bincount(self.arm, self.y - overall, arms) / np.maximum(counts, 1))


@dataclass(frozen=True)
class Points:
    """Units with their ranks in lengthscales, values and waves, each times its relevance. `reach` is the fifth part."""

    units: Ints
    ranks: Floats
    values: Floats
    waves: Floats
    reach: Floats

    def __getitem__(self, rows: Ints) -> "Points":
        return Points(self.units[rows], self.ranks[rows], self.values[rows], self.waves[rows], self.reach[rows])

    @cached_property
    def _sides(self) -> tuple[Floats, Floats]:
        """1 + |u - v|^2 is the product of u's row in the first and v's row in the second."""
        squares, ones = _squares(self.ranks), np.ones(len(self.units))
        return np.column_stack([-2 * self.ranks, 1 + squares, ones]), np.column_stack([self.ranks, ones, squares])

    def smooth(self, other: "Points", rows: slice = slice(None)) -> Floats:
        """The rational quadratic kernel, 1 / sqrt(1 + |u - v|^2)."""
        k = self._sides[0][rows] @ other._sides[1].T
        return np.asarray(np.reciprocal(np.sqrt(k, out=k), out=k))

    def kernels(self, other: "Points") -> Floats:
        """The five parts: (5, n, m)."""
        same = self.units[:, None] == other.units
        linear, curves = self.values @ other.values.T, self.waves @ other.waves.T
        return np.array([self.smooth(other), linear, curves, same, same * other.reach])

    @cached_property
    def diagonals(self) -> Floats:
        """The five parts between each unit and itself: (5, n)."""
        ones = np.ones(len(self.units))
        return np.array([ones, _squares(self.values), _squares(self.waves), ones, self.reach])

    def sums(self, other: "Points", mass: Floats) -> Floats:
        """The parts that units share, summed over `other` with the weights `mass`: (3, n)."""
        smooth = np.concatenate([[], *(self.smooth(other, rows) @ mass for rows in slices(len(self.units), 64))])
        return np.array([smooth, self.values @ (mass @ other.values), self.waves @ (mass @ other.waves)])


def _squares(x: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", x, x))


@dataclass(frozen=True)
class Surface:
    """The covariance of outcomes divided by `scale`, where H is expected to have the size `effect`.

    Each hyperparameter is its prior's centre plus its spread times its entry of `point`.
    """

    pool: Pool
    arms: int
    point: Floats
    scale: float = 1.0
    effect: float = 0.5

    @classmethod
    def guess(cls, pool: Pool, arms: int) -> "Surface":
        return cls(pool, arms, np.zeros(SIZES + 2 * arms + pool.covariates + pool.numeric.sum()))

    @cached_property
    def spreads(self) -> list[Floats]:
        """Of G's parts, H's parts, H's size, the lengthscale, lambda, s, the relevances and the curves' relevances."""
        relevance = RELEVANCE_SPREAD * self.pool.fewness**0.25
        spreads = [*[PART_SPREAD] * 3, LENGTH_SPREAD, LOADING_SPREAD * self.effect, ARM_SPREAD, relevance, relevance]
        counts = [PARTS, PARTS, 1, 1, self.arms, self.arms, self.pool.covariates, self.pool.numeric.sum()]
        return [np.full(count, spread) for count, spread in zip(counts, spreads, strict=True)]

    @property
    def relevances(self) -> Floats:
        """The entries of `point` that say how much each covariate counts."""
        return self.point[SIZES + 2 * self.arms :]

    @cached_property
    def factors(self) -> list[Floats]:
        """Each hyperparameter over its prior median, in the groups of `spreads`."""
        factors = np.exp(self.point * np.concatenate(self.spreads))
        return np.split(factors, np.cumsum([len(spread) for spread in self.spreads[:-1]]))

    @cached_property
    def sizes(self) -> tuple[Floats, Floats, Floats]:
        """The parts' variances in G (5,), lambda (K,), and the parts' variances in each s_a H_a (5, K)."""
        level, effect, size, _, loading, arm = self.factors[:6]
        # Ordinary units say little of the last part, so it does not follow `size`.
        own = EFFECT * effect * np.append(np.repeat(size, PARTS - 1), self.pool.fewness**0.5)
        return np.square(LEVEL * level), loading, np.outer(own * self.effect, arm) ** 2

    @cached_property
    def couplings(self) -> Floats:
        """Each part's covariance between the arms: (5, K, K)."""
        level, loading, own = self.sizes
        return np.asarray(level[:, None, None] * np.outer(loading, loading) + own[:, :, None] * np.eye(self.arms))

    def points(self, units: Ints, waves: Floats | None = None) -> Points:
        pool, length, curving = self.pool, self.factors[3], self.factors[7]
        relevance = self.factors[6][pool.covariate] * pool.emphasis
        values = pool.values[units] * relevance
        waves = (pool.waves(units) if waves is None else waves) * curving[:, None]
        flat = waves.reshape(len(units), waves.shape[1] * waves.shape[2])
        return Points(units, pool.ranks[units] * (relevance / length), values, flat, values**2 @ pool.numeric)

    def own_variance(self, contrasts: Floats) -> Floats:
        """By unit, the contrasts' variance that no other unit's runs can explain."""
        plain, growing = np.einsum("pab,ca,cb->p", self.couplings, contrasts, contrasts)[OWN]
        return np.asarray(plain + growing * self._reaches)

    @cached_property
    def _reaches(self) -> Floats:
        units = np.arange(len(self.pool.weights))
        return np.concatenate([self.points(units[rows]).reach for rows in slices(len(units), 4096)])

    def whitener(self, parts: Floats, arm: Ints) -> Floats:
        """The inverse of the Cholesky factor of the covariance of runs under `arm`, from their `kernels`."""
        level, loading, own = self.sizes
        shared, apart = np.tensordot(level, parts, 1), (own.T[arm, None] @ parts.transpose(1, 0, 2))[:, 0]
        covariance = shared * np.outer(loading[arm], loading[arm]) + (apart + FLAT) * (arm[:, None] == arm)
        covariance.flat[:: len(arm) + 1] *= 1 + JITTER / FLAT
        factor = cholesky(covariance, lower=True, check_finite=False)
        return np.asarray(lapack.dtrtri(factor, lower=True)[0] if len(arm) else factor)


def fitted_at(told: int) -> int:
    """How many of the first outcomes the hyperparameters for decisions are fitted to. With 0, they are guessed."""
    return 1 << (told.bit_length() - 1) if told >= FIRST_FIT else 0


def fit(pool: Pool, runs: Runs, arms: int) -> Surface:
    """The posterior mode of the hyperparameters, from a cold start, so that it depends on these runs alone."""
    if not len(runs):
        return Surface.guess(pool, arms)
    centred = runs.y - runs.arm_means(arms)[runs.arm]
    scale = float(np.sqrt(np.mean(centred**2))) or 1.0
    _, unit, counts = np.unique(runs.unit, return_inverse=True, return_counts=True)
    within, freedom = centred - (np.bincount(unit, centred) / counts)[unit], len(runs) - len(counts) - arms + 1
    effect = max(float(np.sqrt(within @ within / freedom)) / scale, LEAST_EFFECT) if freedom > 1 else 0.5
    # Units with most runs come first. The golden ratio spreads the rest evenly, and keeps a unit's runs together.
    rows = np.lexsort((unit * 0.6180339887 % 1, -counts[unit]))[:FIT_LIMIT]
    sample, start = Runs(runs.unit, runs.arm, centred / scale)[rows], Surface.guess(pool, arms).point
    waves = pool.waves(sample.unit)
    # A few runs of a simulator have two explanations, as noise and as an exact curve, with a valley between them.
    quiet = start.copy()
    quiet[[3, 4, PARTS + 3, PARTS + 4]] = QUIET
    optima = [
        scipy.optimize.minimize(
            lambda point: minus_log_posterior(Surface(pool, arms, point, scale, effect), sample, waves),
            each,
            jac=True,
            method="L-BFGS-B",
            bounds=[(-12, 6)] * len(start),
            options={"maxiter": FIT_STEPS, "gtol": 0.2},
        )
        for each in [start, quiet][: 1 + (len(runs) <= FEW_RUNS)]
    ]
    return Surface(pool, arms, min(optima, key=lambda optimum: optimum.fun).x, scale, effect)


def minus_log_posterior(surface: Surface, runs: Runs, waves: Floats) -> tuple[float, Floats]:
    """With its gradient, for standardised outcomes.

    The sizes have t priors with 4 degrees of freedom, which clear evidence overrules. The relevances have normal ones,
    since among a hundred columns one would otherwise take over by chance.
    """
    point, pool, arm, points = surface.point, surface.pool, runs.arm, surface.points(runs.unit, waves)
    parts = points.kernels(points)
    whitener = surface.whitener(parts, arm)
    white = whitener @ runs.y
    alpha = white @ whitener
    tailed = np.arange(len(point)) < len(point) - len(surface.relevances)
    penalty = np.where(tailed, 2.5 * np.log1p(point**2 / 4), point**2 / 2).sum()
    value = white @ white / 2 - np.log(whitener.diagonal()).sum() + penalty

    # A change dC in the covariance changes the value by sum(w * dC) / 2.
    w, member = whitener.T @ whitener - np.outer(alpha, alpha), np.eye(surface.arms)[arm]
    by_arms = member.T @ (parts * w) @ member
    level, loading, own = surface.sizes
    loaded, owned = level[:, None] * (by_arms @ loading) * loading, own * np.einsum("caa->ca", by_arms)
    smooth, linear, curves, _, growing = w * surface.couplings[:, arm].take(arm, axis=2)
    slope, u, z = smooth * parts[0] * parts[0] * parts[0], points.ranks, points.values
    by_rank = (slope @ u * u).sum(axis=0) - slope.sum(axis=1) @ u**2
    by_value = (linear @ z * z).sum(axis=0) + (growing * parts[3]).sum(axis=1) @ z**2 * pool.numeric
    by_wave = (curves @ points.waves * points.waves).reshape(waves.shape).sum(axis=(0, 2))
    by_sizes = [loaded.sum(1), owned.sum(1), [owned[:-1].sum(), -by_rank.sum()], loaded.sum(0), owned.sum(0)]
    gradient = np.concatenate([*by_sizes, np.bincount(pool.covariate, by_rank + by_value), by_wave])
    return float(value), gradient * np.concatenate(surface.spreads) + point * np.where(tailed, 5 / (4 + point**2), 1)
