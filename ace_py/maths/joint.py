"""The default model: a surface that the arms share plus an effect surface, each a smooth part plus a linear one."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ace_py.maths.arrays import Floats, Ints
from ace_py.maths.joint_likelihood import JointLikelihood
from ace_py.maths.joint_prior import MEDIANS, JointPrior, Layout
from ace_py.maths.kernels import RadialKernel, matern52
from ace_py.maths.prior import Parameters, Prior, Sample

FIT_LIMIT = 1000
"""Hyperparameters are fitted to at most this many units, evenly spaced in each arm. The posterior uses all."""
ADDED_LIMIT = 300
"""Of those, at most this many come from other sources, unless the reference has more."""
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
        rows, source = np.argsort(sample.arm, kind="stable"), sample.source
        if source is not None:
            # Thousands of older controls must not drown the units that the estimate rests on.
            own, others = rows[source[rows] == 0], rows[source[rows] > 0]
            rows = np.concatenate([own, _evenly(others, max(len(own), ADDED_LIMIT))])
        rows = _evenly(rows, FIT_LIMIT)
        y, source = (sample.y[rows] - centre) / scale, None if source is None else source[rows]
        standard = Sample(sample.x[rows], sample.arm[rows], y, sample.arms, sample.binary, source)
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


def _evenly(rows: Ints, most: int) -> Ints:
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(int)]
