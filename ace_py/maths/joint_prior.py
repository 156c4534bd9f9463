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
"""Places in the vector of hyperparameters. Pairs are (shared, effect); all are logs of standard deviations or lengths."""

P = dict(
    s0=(0.7, 1.0),
    s1=(0.4, 1.0),
    l0=(0.5, 1.0),
    l1=(0.25, 1.0),
    len0=(1.5, 0.7),
    len1=(1.5, 0.7),
    noise=(0.4, 1.0),
    arm=0.3,
    code=0.35,
    rel=0.5,
    tail=1.5,
)


class Layout:
    """The hyperparameters for K arms and d columns, with their priors, for outcomes of unit variance."""

    def __init__(self, arms: int, columns: int, binary: bool) -> None:
        self.arms, self.columns, self.binary = arms, columns, binary
        self.arm_noise, self.coding = slice(7, 7 + arms), slice(7 + arms, 7 + 2 * arms)
        self.relevance = slice(7 + 2 * arms, None)
        self.constant = 2.0 if binary else 25.0
        """The variance of the overall mean, and of a mean effect."""
        medians, spreads = zip(*(P[k] for k in ("s0", "s1", "l0", "l1", "len0", "len1", "noise")), strict=True)
        self.centre: Floats = np.concatenate([np.log(medians), np.zeros(2 * arms + columns)])
        self.spread: Floats = np.array([*spreads, *[P["arm"]] * arms, *[P["code"]] * arms, *[P["rel"]] * columns])
        self.lower, self.upper = self.centre - 6 * self.spread, self.centre + 4 * self.spread
        self.lower[NOISE] = np.log(1e-4)

    def penalty(self, point: Floats) -> tuple[float, Floats, Floats]:
        """Minus the log prior, its gradient and a curvature. It is normal in the middle, with exponential tails."""
        z = (point - self.centre) / self.spread
        root = np.sqrt(1 + (z / P["tail"]) ** 2)
        return float(P["tail"] ** 2 * (root - 1).sum()), z / (root * self.spread), 1 / (root * self.spread**2)


class JointPrior(Prior):
    """The covariance at one `point`, for outcomes with this centre and scale."""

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
