"""Estimates from the Gaussian process, refitted to all the outcomes. Nothing here changes the study."""

from dataclasses import replace
from weakref import proxy

import numpy as np

from ace_py import checks, limits
from ace_py.allocation.coin import generator
from ace_py.data.data import Data
from ace_py.data.sources import model_for, sample_of, times_of
from ace_py.design.design import Design
from ace_py.estimators.analysed import compared_rows
from ace_py.estimators.base import Contrasts, Effect, Estimator, Intervals, intervals, kept, t_quantile
from ace_py.estimators.clustered import refuse_clusters
from ace_py.estimators.propensity import Weighting, weights_label
from ace_py.gp.inference import Inference
from ace_py.gp.linalg import Floats, Ints, one_thread
from ace_py.gp.low_rank import EXACT_UP_TO, LowRankInference
from ace_py.gp.process import Target
from ace_py.gp.scaling import representatives

VARIANCE_POINTS = 4096
"""A larger population is stood for by this many points in the variance. The mean uses everyone."""
WEIGHT_POINTS, WEIGHT_DRAWS, SHIFT_DRAWS = 1024, 100, 10
"""For an estimated propensity: units weighted, draws of the weights, and draws whose posterior variance is found."""


class FittedModel:
    """The model's answers from the outcomes known now."""

    def __init__(self, design: Design, data: Data) -> None:
        self._design, self._data, model = design, data, design.outcome_model.for_estimates()
        low_rank = model.has_low_rank
        most = limits.LOW_RANK if low_rank else limits.ENROLLED
        limits.check_limit(len(data.completed), most, "outcomes for a Gaussian process")
        self._rows = rows = compared_rows(design, data)
        self.scaling = model.scaling(data.x[: data.size])
        sample = sample_of(data, model, self.scaling, rows)
        if model.levels_sources and data.probabilities:
            sample = replace(sample, time=times_of(data, rows))
        infer = LowRankInference if low_rank and len(rows) > EXACT_UP_TO else Inference
        with one_thread(len(rows)):
            self.inference = infer(model_for(data, model, self.scaling), sample)
        self._weighting = Weighting(design, data.x[rows], data.arm[rows])
        self._population = data.population_units()

    def effects(self, level: float, contrasts: Contrasts | None = None) -> list[Effect]:
        """By default, the design's contrasts."""
        refuse_clusters(self._design, "A model of single units")
        design, (names, matrix) = self._design, contrasts or Contrasts.of(self._design)
        everyone, few = self.targets(matrix)
        with one_thread(len(self._rows)):
            value, variance, df = self.inference.estimand(everyone, few)
            variance = variance + self.weight_variance(everyone.x, matrix)
        return intervals(value, variance, t_quantile(df, level), matrix, design.family).effects(
            names,
            df,
            estimand=design.estimand_name,
            estimator="model",
            level=level,
            n=len(self._rows),
            left_out=len(self._data.completed) - len(self._rows),
            population=self._population_name() + weights_label(design),
        )

    def weighted_population(self) -> tuple[Floats, Floats]:
        """Its covariates as the model sees them, and the estimand's weights."""
        return self.scaling(self._population.x), self._weighting.weights(self._population)

    def targets(self, contrasts: Floats) -> tuple[Target, Target]:
        """The estimand over everyone, and over the few points that stand for them in its variance."""
        x, weights = self.weighted_population()
        rows, shares = representatives(x, weights, VARIANCE_POINTS)
        return Target(x, weights, contrasts), Target(x[rows], shares, contrasts)

    def unit_effects(self, x: Floats, level: float, contrasts: Floats | None = None) -> Intervals:
        """Each contrast's expected effect at these covariates, by default the design's: arrays of (m, C)."""
        refuse_clusters(self._design, "An interval for a single unit")
        contrasts = self._design.contrast_matrix if contrasts is None else contrasts
        with one_thread(len(self._rows)):
            value, variance, df = self.inference.unit_effects(self.scaling(self._data.scored(x)), contrasts)
        return intervals(value, variance, t_quantile(df, checks.level(level)), contrasts, self._design.family)

    def covariance(self, x: Floats) -> Floats:
        """The posterior covariance of the expected outcomes, with each unit's arms side by side: (m K, m K)."""
        refuse_clusters(self._design, "The posterior covariance")
        process, arms = self.inference.process, self._data.arms
        points = process.prior.embed(self.scaling(self._data.scored(x)))
        prior = process.prior.cross(points.repeat(arms, axis=0), np.tile(np.arange(arms), len(x)), points)
        whitened = process.whitened_cross(points).transpose(0, 2, 1).reshape(len(process), len(x) * arms)
        gain = np.ones(1) if process.likelihood.conjugate else process.linearised(points).gain.T.ravel()
        return np.asarray(
            (prior.transpose(0, 2, 1).reshape(len(prior), -1) - whitened.T @ whitened) * gain * gain[:, None]
        )

    def arm_means(self, x: Floats) -> Floats:
        """Each arm's expected outcome: (m, K)."""
        return self.inference.process.mean(self.scaling(self._data.scored(x))).T

    def leave_one_out(self) -> tuple[Ints, Floats, Floats]:
        """The rows with outcomes, and each outcome's mean and standard deviation as predicted from the others."""
        mean, sd = self.inference.leave_one_out()
        levels = self._data.response(self._rows) - self.inference.sample.y
        return np.array(self._rows), mean + levels, sd

    def weight_variance(self, x: Floats, contrasts: Floats) -> Floats | float:
        """How much the estimate moves over plausible values of an estimated propensity."""
        if not self._design.estimates_propensity or self._design.estimand == "ate":
            return 0.0
        own = self._population.weight
        rows = np.arange(len(x)) if own is None else np.flatnonzero(own)
        rows = rows[:: -(-len(rows) // WEIGHT_POINTS)]
        rng = generator(0, len(self._rows), "weights")
        weights = self._weighting.plausible_weights(self._population.take(rows), WEIGHT_DRAWS, rng)
        if len(weights) < 2:
            return np.inf
        seen = (weights @ self.inference.process.mean(x[rows], contrasts).T).var(axis=0)
        # Other weights also matter through whatever variation in the effect the outcomes have not yet shown.
        shifts = [Target(x[rows], shift, contrasts) for shift in weights[:SHIFT_DRAWS] - weights.mean(axis=0)]
        variance: Floats = seen + np.mean([self.inference.estimand(shift, shift).variance for shift in shifts], axis=0)
        return variance

    def _population_name(self) -> str:
        size = len(self._population)
        if self._data.population is not None:
            return f"the given population of {size} units"
        if not self._data.member.any():
            return f"the {size} added units"
        return f"the pool of {size} units" if self._design.chooses else f"the {size} units that have arrived"


def fitted_model(design: Design, data: Data) -> FittedModel:
    """One fit serves every estimator, scale and subgroup, until the data change or are dropped."""
    return kept(design, data, FittedModel, lambda: FittedModel(design, proxy(data)))


class ModelEstimator(Estimator):
    """The model's predicted effects, averaged over the population."""

    name = "model"
    about_enrolled = False

    def estimate(self, design: Design, data: Data, contrasts: Contrasts, level: float) -> list[Effect]:
        return fitted_model(design, data).effects(level, contrasts)
