"""Which run would best tell the leading arms apart."""

import numpy as np

from ace_py.gp.linalg import Bools, Floats, Ints, slices
from ace_py.paired.arms import Alike, whitened
from ace_py.paired.posterior import Frame

COMMON, NUGGET, BLOCK = 10.0, 1e-6, 64
"""The variance of the arms' common mean, one that keeps matrices regular, and the runs that are taken in at once."""
TAILS = 8
"""The degrees of freedom of a rival's chance, since real outcomes have heavier tails than the model's."""
SHARPNESS, LEAD = 2, 2
"""A rival must pass the other rivals too, so its gap counts so many times over. And the leader's weight, in rivals."""


class GridPrior:
    """The covariance on a grid of arms by `units`, where the arms' means differ by `spread`.

    The grid's last unit is the mean over the pool, for which the `frame` stands.
    """

    def __init__(self, surface: Alike, frame: Frame, units: Ints, spread: float) -> None:
        points, (variances, self.between) = surface.points(units), surface.factored
        parts = np.pad(points.kernels(points), ((0, 0), (0, 1), (0, 1)))
        parts[:, -1, :-1] = parts[:, :-1, -1] = frame.sums_at(points)
        parts[:, -1, -1] = frame.sums @ frame.mass
        self.units, self.kernels = units, np.tensordot(variances, parts, 1)
        self.means = COMMON + spread**2 * np.eye(surface.arms)

    def of(self, at: Ints, arm: Ints, other_at: Ints, other_arm: Ints) -> Floats:
        """Between two lists of the grid's cells."""
        kernels, between = self.kernels[:, at[:, None], other_at], self.between[:, arm[:, None], other_arm]
        return np.asarray((kernels * between).sum(axis=0) + self.means[arm[:, None], other_arm])

    def of_sums(self, coefficients: Floats, at: Ints, arm: Ints) -> Floats:
        """Between sums of cells (b, n) and the whole grid: (b, K, m + 1)."""
        used, place = np.unique(at, return_inverse=True)
        grid = np.zeros((len(coefficients), len(self.means), len(used)))
        grid[:, arm, place] = coefficients
        shared = np.tensordot(self.between[:, None] @ grid, self.kernels[:, used], ((0, 3), (0, 1)))
        return np.asarray(shared + (coefficients @ self.means[arm])[:, :, None])


class Conditioned:
    """A growing list of runs, with the inverse of their covariance's Cholesky factor."""

    def __init__(self, prior: GridPrior) -> None:
        self.prior, self.count, self._whitener = prior, 0, np.zeros((0, 0))

    def take(self, unit: Ints, arm: Ints) -> None:
        """All the runs so far, of which the first `count` have been taken already."""
        at = self.prior.units.searchsorted(unit)
        if len(at) > len(self._whitener):
            self._whitener = np.pad(self._whitener, (0, len(at) + BLOCK - len(self._whitener)))
        for old in range(self.count, len(at), BLOCK):
            self.count = new = min(old + BLOCK, len(at))
            cross, whitener = self.prior.of(at[old:new], arm[old:new], at[:new], arm[:new]), self._whitener[:old, :old]
            known = cross[:, :old] @ whitener.T
            own = whitened(cross[:, old:] - known @ known.T + NUGGET * np.eye(new - old))
            self._whitener[old:new, :new] = np.hstack([-own @ known @ whitener, own])
            self._learn(self._whitener[old:new, :new], at[:new], arm[:new])

    def _learn(self, rows: Floats, at: Ints, arm: Ints) -> None:
        """From the whitener's new rows."""


class Belief(Conditioned):
    """The arms' means over the pool, from the runs that have outcomes."""

    def __init__(self, prior: GridPrior) -> None:
        super().__init__(prior)
        self._cells = np.full(len(prior.means), -1), np.arange(len(prior.means))
        self.covariance, self.coefficients = prior.of(*self._cells, *self._cells), np.zeros((0, len(prior.means)))

    def _learn(self, rows: Floats, at: Ints, arm: Ints) -> None:
        known = rows @ self.prior.of(at, arm, *self._cells)
        self.covariance -= known.T @ known
        self.coefficients = np.vstack([self.coefficients, np.zeros_like(known)]) + rows.T @ known


class Contest(Conditioned):
    """What each further run would teach, given those that were asked for. It needs no outcome."""

    rounding = 1e-3
    """The relative error that outcomes without noise may leave in a gain."""

    def __init__(self, prior: GridPrior) -> None:
        super().__init__(prior)
        # Each cell's covariance with the arms' means, and with the other cells of its unit: (m + 1, K, K).
        self._target = np.tensordot(prior.kernels[:, -1].T, prior.between, 1) + prior.means
        self._within = np.tensordot(np.einsum("gii->ig", prior.kernels), prior.between, 1) + prior.means

    def _learn(self, rows: Floats, at: Ints, arm: Ints) -> None:
        known = np.ascontiguousarray(self.prior.of_sums(rows, at, arm).T)
        for part in slices(len(known), BLOCK):
            self._target[part] -= known[part] @ known[-1].T
            self._within[part] -= known[part] @ known[part].transpose(0, 2, 1)

    def gains(self, shares: Floats, partner: int, free: Bools) -> Floats:
        """The fall in the variance of each mean about their average, both weighted by `shares`: (2, m, K).

        The first is for a run alone, and the second for it with the `partner`'s. A unit's first run says little of a
        gap, so single runs would open too few units. Where arms are known exactly, the shares sum to less than 1.
        """
        target, within = self._target[:-1], self._within[:-1]
        centre, variance = target @ shares, np.maximum(np.einsum("iaa->ia", within), 0) + NUGGET
        squares = np.square(target) @ shares - centre**2
        products = (target @ (target[:, partner] * shares)[:, :, None])[:, :, 0] - centre * centre[:, [partner]]
        alone, slope = squares / variance, within[:, partner] / variance[:, [partner]]
        rest = squares - 2 * slope * products + slope**2 * squares[:, [partner]]
        both = alone[:, [partner]] + rest / np.maximum(variance - slope * within[:, partner], NUGGET)
        paired = free & free[:, [partner]] & (np.arange(len(shares)) != partner)
        return np.where([free, paired], np.maximum([alone, both], 0), -1.0)


def shares_of(means: Floats, covariance: Floats, tolerance: float) -> Floats:
    """Each arm's weight: the density of its being ahead of the leader by just the `tolerance`.

    That is how fast the expected regret falls with the variance of their gap.
    """
    leader = int(means.argmax())
    variance = np.maximum(covariance.diagonal() + covariance[leader, leader] - 2 * covariance[leader], 0) + NUGGET
    variance[leader] = np.inf
    gaps = SHARPNESS * (means[leader] - means + tolerance)
    shares = (1 + gaps**2 / variance / TAILS) ** (-(TAILS + 1) / 2) / variance**0.5
    shares[leader] = LEAD * variance[shares.argmax()] ** -0.5
    return np.asarray(shares / shares.sum())
