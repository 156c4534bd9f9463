"""The default model: a surface that the arms share plus an effect surface, each a smooth part plus a linear one.

f_a(x) = g(x) + (h_a(x) - sum_b pi_b h_b(x)) / sqrt(2), where g is shared and the h_a are independent. With two arms and
pi = (1/2, 1/2) that is one effect surface, coded -1/2 and +1/2. The data may move pi towards whichever arm is the
plainer, and its prior favours none. Both kernels are a constant + a linear part + a radial part, on covariates
weighted by one shared vector of relevances.
"""

from dataclasses import dataclass

import numpy as np

from ace_py.maths.kernels import RadialKernel, matern52
from ace_py.maths.likelihoods import GAUSSIAN, PROBIT, Likelihood
from ace_py.maths.linalg import Floats, Ints, cholesky, invert_factor, whiten
from ace_py.maths.optimise import Derivatives, Optimum, minimise
from ace_py.maths.prior import Model, Parameters, Prior, Sample
from ace_py.maths.process import Process
from ace_py.maths.sources import same_source

SMOOTH, LINEAR, LENGTH, NOISE = slice(0, 2), slice(2, 4), slice(4, 6), 6
"""Places in the vector of hyperparameters, all logs of standard deviations or lengths. Pairs are (shared, effect)."""

MEDIANS = (0.7, 0.4, 0.5, 0.25, 1.3, 1.1, 0.65)
"""For outcomes and covariates of unit variance: an effect that varies less than the outcome, and much noise."""
TARGETING_MEDIANS = (0.7, 1.2, 0.3, 0.2, 1.5, 1.0, 0.3)
"""A search for those who gain most must expect the effect to vary, or it settles for the first that it finds."""
SPREADS = (0.7, 0.7, 0.7, 0.7, 0.7, 0.7, 0.6)
ARM_NOISE_SPREAD, CODING_SPREAD, RELEVANCE_SPREAD = 0.3, 0.45, 0.5
PRIOR_DF = 4
"""Each prior is Student's t, whose tails let clear evidence overrule it: outcomes without noise, for one."""
LEAST_NOISE = 1e-4


class Layout:
    """The hyperparameters for K arms and d columns, with their priors."""

    def __init__(self, arms: int, columns: int, likelihood: Likelihood, medians: tuple[float, ...]) -> None:
        self.arms, self.columns = arms, columns
        self.arm_noise, self.coding = slice(7, 7 + arms), slice(7 + arms, 7 + 2 * arms)
        self.relevance = slice(7 + 2 * arms, None)
        self.constant = likelihood.mean_variance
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
        room = PRIOR_DF + z * z
        weight = (PRIOR_DF + 1) / (room * self.spread)
        return float((PRIOR_DF + 1) / 2 * np.log(room / PRIOR_DF).sum()), weight * z, weight / self.spread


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


FIT_LIMIT = 1000
"""Hyperparameters are fitted to at most this many units, evenly spaced in each arm. The posterior uses all."""
ADDED_LIMIT = 300
"""Of those, at most this many come from other sources, unless the reference has more."""
TOLERANCE = 0.03
"""In log density."""


@dataclass(frozen=True)
class JointGP(Model):
    """The default model, `model="joint"`: a surface that the arms share, plus a surface for the effect.

    Args:
        kernel: Maps squared distances, in lengthscales, to correlations and their derivatives.
        medians: The centres of the priors, for standardised data: the shared and the effect surface's smooth
            amplitudes, their linear amplitudes, their lengthscales, and the noise.
    """

    kernel: RadialKernel = matern52
    medians: tuple[float, ...] = MEDIANS

    def fit(self, sample: Sample, previous: Parameters | None) -> Parameters:
        centre, scale = sample.likelihood.centre_and_scale(sample.y)
        rows, source = np.argsort(sample.arm, kind="stable"), sample.source
        if source is not None:
            # Thousands of older controls must not drown the units that the estimate rests on.
            own, others = rows[source[rows] == 0], rows[source[rows] > 0]
            rows = np.concatenate([own, _evenly(others, max(len(own), ADDED_LIMIT))])
        rows = _evenly(rows, FIT_LIMIT)
        y, source = (sample.y[rows] - centre) / scale, None if source is None else source[rows]
        standard = Sample(sample.x[rows], sample.arm[rows], y, sample.arms, sample.likelihood, source)
        likelihood = JointLikelihood(standard, self.kernel, self.medians)
        layout = likelihood.layout
        start = layout.centre if previous is None else np.array(previous["point"])
        optimum = likelihood.maximise(start, TOLERANCE)
        # The effective number of hyperparameters: each counts by how far the data, not the prior, pin it down.
        tuned = len(start) - np.linalg.inv(optimum.curvature).diagonal() @ layout.penalty(optimum.point)[2]
        return {"centre": centre, "scale": scale, "point": optimum.point.tolist(), "tuned": float(tuned / len(rows))}

    def prior(self, parameters: Parameters, sample: Sample) -> Prior:
        layout = Layout(sample.arms, sample.x.shape[1], sample.likelihood, self.medians)
        return JointPrior(layout, np.array(parameters["point"]), self.kernel, parameters["centre"], parameters["scale"])

    def guess(self, x: Floats, arms: int, binary: bool) -> Prior:
        layout = Layout(arms, x.shape[1], PROBIT if binary else GAUSSIAN, self.medians)
        return JointPrior(layout, layout.centre, self.kernel)

    def settings(self) -> str | None:
        return "joint" if self == JointGP() else None

    def description(self) -> str | None:
        known = type(self) is JointGP and self.kernel is matern52
        return "a Gaussian process with a surface shared by the arms and a surface for the effect" if known else None


def _evenly(rows: Ints, most: int) -> Ints:
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(int)]


class JointLikelihood:
    """Minus the log density, for a sample whose outcomes are on the standardised latent scale."""

    def __init__(self, sample: Sample, kernel: RadialKernel, medians: tuple[float, ...]) -> None:
        self.sample, self.kernel = sample, kernel
        self.layout = Layout(sample.arms, sample.x.shape[1], sample.likelihood, medians)
        if sample.likelihood.conjugate:
            # The variance of a log variance is (kurtosis - 1) / n, not the normal's 2 / n. Under heavy tails the
            # likelihood overstates the evidence that the arms' spreads differ, and the quieter arm would be starved.
            self.layout.spread[self.layout.arm_noise.start : self.layout.coding.stop] *= 2 / max(
                np.mean(sample.y**4) - 1, 2
            )
        self._in_arm = np.eye(sample.arms)[sample.arm]
        self._y = sample.y
        self._levels = self.layout.constant * (1.0 if sample.source is None else 1.0 + 2 * same_source(sample.source))
        self._site_noise: Floats | None = None

    def maximise(self, start: Floats, tolerance: float) -> Optimum:
        layout = self.layout
        # At a fixed point of expectation propagation, the gradient is that of its Gaussian stand-ins.
        for _ in range(1 if self.sample.likelihood.conjugate else 3):
            if not self.sample.likelihood.conjugate:
                process = Process(JointPrior(layout, start, self.kernel), self.sample)
                self._y, self._site_noise = process.factor @ process.residual, process.noise
            optimum = minimise(self, start, layout.lower, layout.upper, tolerance)
            if np.array_equal(optimum.point, start):
                break
            start = optimum.point
        return optimum

    def __call__(self, point: Floats) -> tuple[float, Derivatives]:
        layout, arm, in_arm, n = self.layout, self.sample.arm, self._in_arm, len(self._y)
        prior = JointPrior(layout, point, self.kernel)
        points = prior.embed(self.sample.x)
        inner, squared = prior.geometry(points, points)
        smooth, slope = self.kernel(squared * prior.sharpness)
        smooth *= prior.smooth
        coupling = prior.couplings[1][arm] @ in_arm.T
        effect = inner * prior.linear[1]
        effect += smooth[1]
        effect += prior.constant
        covariance = effect * coupling
        covariance += smooth[0]
        covariance += inner * prior.linear[0]
        covariance += self._levels
        noise = prior.noise[arm] if self._site_noise is None else self._site_noise
        covariance.reshape(-1)[:: n + 1] += noise
        factor = cholesky(covariance)
        residual = whiten(factor, self._y[:, None].copy())[:, 0]
        penalty, penalty_gradient, penalty_curvature = layout.penalty(point)

        def derivatives() -> tuple[Floats, Floats]:
            """For each parameter, with D = dK/dp: the gradient is tr(K^-1 D)/2 - alpha' D alpha/2."""
            inverse_factor = invert_factor(factor)
            inverse, alpha = inverse_factor.T @ inverse_factor, residual @ inverse_factor
            traces, moved = np.zeros(len(point)), np.zeros((len(point), n))

            def put(place: slice, matrices: Floats, times: Floats | float) -> None:
                traces[place] = matrices.reshape(2, -1) @ inverse.ravel() * times
                moved[place] = (matrices @ alpha) * np.reshape(times, (-1, 1))

            smooth[1] *= coupling
            put(SMOOTH, smooth, 2.0)
            smooth[0] = inner
            np.multiply(inner, coupling, out=smooth[1])
            put(LINEAR, smooth, 2 * prior.linear.ravel())
            slope[1] *= coupling
            np.multiply(slope, prior.smooth * prior.sharpness, out=slope)
            put(LENGTH, np.multiply(slope, squared, out=smooth), -2.0)

            if self._site_noise is None:
                by_arm = 2 * noise * in_arm.T
                traces[layout.arm_noise], moved[layout.arm_noise] = by_arm @ inverse.diagonal(), by_arm * alpha
                traces[NOISE], moved[NOISE] = traces[layout.arm_noise].sum(), 2 * noise * alpha

            # dB[a, b]/d pi_c = (u_a + u_b)/2 with u_a = pi_c - [a = c], and the pi sum to one.
            u = prior.pi - in_arm
            u -= u.mean(axis=1, keepdims=True)
            traces[layout.coding] = np.einsum("ij,ij->i", inverse, effect) @ u
            moved[layout.coding] = 0.5 * (u.T * (effect @ alpha) + (u.T * alpha) @ effect)

            # A relevance moves K[i, k] by 2 (S[i, k] (x_i^2 + x_k^2) + Q[i, k] x_i x_k), in its own column of x.
            s = np.add(slope[0], slope[1], out=slope[0])
            q = np.multiply(coupling, prior.linear[1], out=slope[1])
            q += prior.linear[0]
            q -= s
            q -= s
            x = points[:, :-1].T
            x2 = x * x
            moved[layout.relevance] = 2 * (x2 * (s @ alpha) + (x2 * alpha) @ s + x * ((x * alpha) @ q))
            q *= inverse
            traces[layout.relevance] = 4 * x2 @ np.einsum("ij,ij->i", inverse, s) + 2 * ((x @ q) * x).sum(axis=1)

            whitened = moved @ inverse_factor.T
            gradient = 0.5 * (traces - moved @ alpha) + penalty_gradient
            return gradient, 0.5 * whitened @ whitened.T + np.diag(penalty_curvature)

        return float(0.5 * residual @ residual + np.log(factor.diagonal()).sum() + penalty), derivatives
