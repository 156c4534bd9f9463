"""The joint model's covariance, and the priors on its hyperparameters.

f_a(x) = g(x) + (h_a(x) - sum_b pi_b h_b(x)) / sqrt(2), where g is shared and the h_a are independent. With two arms and
pi = (1/2, 1/2) that is one effect surface, coded -1/2 and +1/2. The data may move pi towards whichever arm is the
plainer, and its prior favours none. Both kernels are a constant + a linear part + a radial part, on covariates
weighted by one shared vector of relevances.
"""

import numpy as np

from ace_py.maths.arrays import Floats
from ace_py.maths.kernels import RadialKernel
from ace_py.maths.prior import Prior

SMOOTH, LINEAR, LENGTH, NOISE = slice(0, 2), slice(2, 4), slice(4, 6), 6
"""Places in the vector of hyperparameters, all logs of standard deviations or lengths. Pairs are (shared, effect)."""

MEDIANS = (0.7, 0.4, 0.5, 0.25, 1.3, 1.1, 0.65)
"""For outcomes and covariates of unit variance: an effect that varies less than the outcome, and much noise."""
TARGETING_MEDIANS = (0.7, 1.2, 0.3, 0.2, 1.5, 1.0, 0.3)
"""A search for those who gain most must expect the effect to vary, or it settles for the first that it finds."""
SPREADS = (0.7, 0.7, 0.7, 0.7, 0.7, 0.7, 0.6)
ARM_NOISE_SPREAD, CODING_SPREAD, RELEVANCE_SPREAD = 0.3, 0.45, 0.5
FREEDOM = 4
"""Each prior is Student's t, whose tails let clear evidence overrule it: outcomes without noise, for one."""
LEAST_NOISE = 1e-4


class Layout:
    """The hyperparameters for K arms and d columns, with their priors."""

    def __init__(self, arms: int, columns: int, binary: bool, medians: tuple[float, ...]) -> None:
        self.arms, self.columns = arms, columns
        self.arm_noise, self.coding = slice(7, 7 + arms), slice(7 + arms, 7 + 2 * arms)
        self.relevance = slice(7 + 2 * arms, None)
        self.constant = 2.0 if binary else 25.0
        """The variance of the overall mean, and of a mean effect."""
        self.centre: Floats = np.concatenate([np.log(medians), np.zeros(2 * arms + columns)])
        self.spread: Floats = np.array(
            [*SPREADS, *[ARM_NOISE_SPREAD] * arms, *[CODING_SPREAD] * arms, *[RELEVANCE_SPREAD] * columns]
        )
        self.lower, self.upper = self.centre - 8 * self.spread, self.centre + 5 * self.spread
        self.lower[NOISE] = np.log(LEAST_NOISE)

    def penalty(self, point: Floats) -> tuple[float, Floats, Floats]:
        """Minus the log prior, its gradient, and a curvature that bounds it from above."""
        z = (point - self.centre) / self.spread
        room = FREEDOM + z * z
        weight = (FREEDOM + 1) / (room * self.spread)
        return float((FREEDOM + 1) / 2 * np.log(room / FREEDOM).sum()), weight * z, weight / self.spread


class JointPrior(Prior):
    """The covariance at one `point`, for outcomes with this centre and scale."""

    covers_mean = True

    def __init__(
        self, layout: Layout, point: Floats, kernel: RadialKernel, centre: float = 0.0, scale: float = 1.0
    ) -> None:
        squares = np.exp(2 * point[:NOISE])[:, None, None]
        self.smooth, self.linear, self.sharpness = squares[SMOOTH], squares[LINEAR], 1 / squares[LENGTH]
        self.constant, self.kernel = layout.constant, kernel
        self.relevance = np.exp(point[layout.relevance]) / max(layout.columns, 1) ** 0.5
        coding = point[layout.coding]
        self.pi = pi = coding + (1 - coding.sum()) / layout.arms
        self.couplings = np.ones((2, layout.arms, layout.arms))
        self.couplings[1] = 0.5 * (np.eye(layout.arms) - pi - pi[:, None] + pi @ pi)
        self.couplings *= scale**2
        self.mean = np.full(layout.arms, centre)
        self.noise = scale**2 * np.exp(2 * (point[NOISE] + point[layout.arm_noise]))

    def embed(self, x: Floats) -> Floats:
        """The weighted covariates, then their squared length."""
        points = np.empty((len(x), x.shape[1] + 1))
        weighted = np.multiply(x, self.relevance, out=points[:, :-1])
        points[:, -1] = np.einsum("ij,ij->i", weighted, weighted)
        return points

    @staticmethod
    def geometry(x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Inner products and squared distances."""
        inner = x[:, :-1] @ y[:, :-1].T
        squared = inner * -2.0
        squared += x[:, -1:]
        squared += y[:, -1]
        return inner, np.abs(squared, out=squared)

    def kernels(self, x: Floats, y: Floats, components: slice) -> Floats:
        inner, squared = self.geometry(x, y)
        kernels = self.kernel(squared * self.sharpness[components])[0]
        kernels *= self.smooth[components]
        kernels += inner * self.linear[components]
        kernels += self.constant
        return kernels

    def diagonals(self, x: Floats) -> Floats:
        return self.constant + self.smooth[:, 0] + self.linear[:, 0] * x[:, -1]
