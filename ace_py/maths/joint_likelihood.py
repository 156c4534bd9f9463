"""The posterior density of the joint model's hyperparameters, with its gradient and average information."""

import numpy as np

from ace_py.maths.arrays import Floats
from ace_py.maths.joint_prior import LENGTH, LINEAR, NOISE, SMOOTH, JointPrior, Layout
from ace_py.maths.kernels import RadialKernel
from ace_py.maths.linalg import cholesky, invert_factor, whiten
from ace_py.maths.optimise import Derivatives, Optimum, minimise
from ace_py.maths.prior import Sample
from ace_py.maths.process import Process
from ace_py.maths.sources import same_source


class JointLikelihood:
    """Minus the log density, for a sample whose outcomes are standardised or binary."""

    def __init__(self, sample: Sample, kernel: RadialKernel, medians: tuple[float, ...]) -> None:
        self.sample, self.kernel = sample, kernel
        self.layout = Layout(sample.arms, sample.x.shape[1], sample.binary, medians)
        if not sample.binary:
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
        for _ in range(3 if self.sample.binary else 1):
            if self.sample.binary:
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
