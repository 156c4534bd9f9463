"""Estimates and their variances from a model fitted to a sample."""

import numpy as np

from ace_py.maths.arrays import Floats
from ace_py.maths.estimands import Target
from ace_py.maths.linalg import invert_factor, whiten
from ace_py.maths.prior import Model, Sample
from ace_py.maths.probit import linearise
from ace_py.maths.process import Process


class Inference:
    def __init__(self, model: Model, sample: Sample) -> None:
        self.sample = sample
        self.parameters = model.fit(sample, None)
        self.process = Process(model.prior(self.parameters, sample), sample)
        self._freedom = max(len(sample.y) - sample.arms, 1)
        unscaled = np.ptp(sample.y) == 0 or len(sample.y) == sample.arms
        self._unknown = np.inf if unscaled and self.parameters and not sample.binary else 0.0

    def estimand(self, everyone: Target, few: Target) -> tuple[Floats, Floats, Floats]:
        process = self.process
        value = everyone.contrasts @ process.mean(everyone.x) @ everyone.weights
        functional = process.functional(few)
        whitened = whiten(process.factor, process.covariance_with(functional))
        variance = np.maximum(functional.prior_variance() - (whitened**2).sum(axis=0), 0.0)
        return value, variance + self._unknown, np.full(len(value), self._freedom)

    def unit_effects(self, x: Floats, contrasts: Floats) -> tuple[Floats, Floats, Floats]:
        mean, covariance = self.process.predict(x)
        variance = np.maximum(np.einsum("ca,abm,cb->mc", contrasts, covariance, contrasts), 0.0)
        return (contrasts @ mean).T, variance + self._unknown, np.full(len(contrasts), self._freedom)

    def leave_one_out(self) -> tuple[Floats, Floats]:
        process = self.process
        inverse = invert_factor(process.factor)
        precision = np.einsum("ij,ij->j", inverse, inverse)
        error = process.residual @ inverse / precision
        if not process.binary:
            return self.sample.y - error, precision**-0.5
        risk = linearise(process.factor @ process.residual - error, np.maximum(1 / precision - process.noise, 0)).mean
        return risk, np.sqrt(risk * (1 - risk))
