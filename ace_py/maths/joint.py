"""The default model: a surface that the arms share plus an effect surface, each a smooth part plus a linear one."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ace_py.maths.arrays import Floats
from ace_py.maths.joint_likelihood import JointLikelihood
from ace_py.maths.joint_prior import MEDIANS, JointPrior, Layout
from ace_py.maths.kernels import RadialKernel, matern52
from ace_py.maths.prior import Parameters, Prior, Sample

FIT_LIMIT = 1000
"""Hyperparameters are fitted to at most this many units, evenly spaced in each arm. The posterior uses all."""
TOLERANCE = 0.03
"""In log density."""


@dataclass(frozen=True)
class JointGP:
    """`model="joint"`. `kernel` maps squared distances to correlations and their derivatives.

    `medians` centre the priors, for standardised data: the shared and the effect surface's smooth amplitudes, their
    linear amplitudes, their lengthscales, and the noise.
    """

    kernel: RadialKernel = matern52
    medians: tuple[float, ...] = MEDIANS
    standardises: ClassVar[bool] = True

    def fit(self, sample: Sample, previous: Parameters | None) -> Parameters:
        centre, scale = (0.0, 1.0) if sample.binary else (float(sample.y.mean()), float(sample.y.std()) or 1.0)
        rows = np.argsort(sample.arm, kind="stable")
        if len(rows) > FIT_LIMIT:
            rows = rows[np.linspace(0, len(rows) - 1, FIT_LIMIT).astype(int)]
        standard = Sample(
            sample.x[rows], sample.arm[rows], (sample.y[rows] - centre) / scale, sample.arms, sample.binary
        )
        likelihood = JointLikelihood(standard, self.kernel, self.medians)
        layout = likelihood.layout
        start = layout.centre if previous is None else np.array(previous["point"])
        optimum = likelihood.maximise(start, TOLERANCE)
        # The effective number of hyperparameters: each counts by how far the data, not the prior, pin it down.
        tuned = len(start) - np.linalg.inv(optimum.curvature).diagonal() @ layout.penalty(optimum.point)[2]
        return {"centre": centre, "scale": scale, "point": optimum.point.tolist(), "tuned": float(tuned / len(rows))}

    def prior(self, parameters: Parameters, sample: Sample) -> Prior:
        layout = Layout(sample.arms, sample.x.shape[1], sample.binary, self.medians)
        return JointPrior(layout, np.array(parameters["point"]), self.kernel, parameters["centre"], parameters["scale"])

    def guess(self, x: Floats, arms: int, binary: bool) -> Prior:
        layout = Layout(arms, x.shape[1], binary, self.medians)
        return JointPrior(layout, layout.centre, self.kernel)
