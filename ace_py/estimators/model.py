"""Estimates from the Gaussian process, refitted to all the outcomes."""

import numpy as np

from ace_py import limits
from ace_py.allocation.coin import generator
from ace_py.data.analysis_set import AnalysisSet
from ace_py.design.design import Design
from ace_py.errors import Unavailable
from ace_py.estimators.base import Estimator, Means
from ace_py.estimators.propensity import Weighting, weights_label
from ace_py.gp.inference import Estimate, Inference
from ace_py.gp.levels import centred, source_levels
from ace_py.gp.linalg import Floats, one_thread
from ace_py.gp.low_rank import EXACT_UP_TO, LowRankInference
from ace_py.gp.prior import Model, Sample
from ace_py.gp.process import Target
from ace_py.gp.scaling import representatives
from ace_py.models.scored import with_score

VARIANCE_POINTS = 4096
"""A larger population is stood for by this many points in the variance. The mean uses everyone."""
MOST_MEMBERSHIPS = 20_000_000
WEIGHT_POINTS, WEIGHT_DRAWS, SHIFT_DRAWS = 1024, 100, 10
"""For an estimated propensity: units weighted, draws of the weights, and draws whose posterior variance is found."""


def block_levels(analysis: AnalysisSet) -> Floats:
    """How far each block's outcomes lie above those of the units that were assigned, or else the reference's."""
    runs, levels = analysis.observed, np.zeros(analysis.block.max() + 1)
    if runs.block.any():
        own = source_levels(runs.block, runs.arm, runs.y, runs.arms)[runs.block]
        levels[runs.block] = centred(own, runs.time)
    return levels


def least_variances(runs: AnalysisSet) -> Floats:
    """Of each arm's mean: that of one more event, or of one outcome's moving by the least step between outcomes.

    Where nearly all the outcomes are equal, a model can explain the few others by chance, and then see no noise.
    """
    steps = np.diff(np.unique(runs.y))
    of_events = [runs.family.least_variance(runs.values[runs.arm == arm]) for arm in range(runs.arms)]
    return np.asarray(np.maximum(of_events, (min(steps, default=0.0) / runs.counts) ** 2))


class FittedModel(Means):
    """The `model`, fitted to the observed runs of an analysis set."""

    def __init__(self, analysis: AnalysisSet, model: Model) -> None:
        runs, self.design, self.family, self._score = (
            analysis.observed,
            analysis.design,
            analysis.family,
            analysis.score,
        )
        most = limits.LOW_RANK if model.has_low_rank else limits.ENROLLED
        limits.check_limit(len(runs), most, "outcomes for a Gaussian process")
        analysis.check_arms()
        analysis.check_groups()
        if runs.group is not None:
            if not model.counts_groups:
                raise Unavailable(
                    "This model would treat a cluster's members as independent, so it says nothing of single units. "
                    "Use model='joint'."
                )
            limits.check_limit(len(runs) * len(np.unique(runs.group)), MOST_MEMBERSHIPS, "outcomes times clusters")
        self.scaling, self._population = model.scaling(analysis.everyone), analysis.population
        block = runs.block if model.levels_sources and runs.block.any() else None
        time = runs.time if model.levels_sources and not np.isnan(runs.time).all() else None
        is_levelled = model.levels_sources and self.family.likelihood.conjugate
        self.levels = block_levels(analysis) if is_levelled else np.zeros(analysis.block.max() + 1)
        """The model is given the outcomes without these."""
        y = runs.y - self.levels[runs.block]
        sample = Sample(self.scaling(runs.x), runs.arm, y, runs.arms, self.family.likelihood, block, time, runs.group)
        infer = LowRankInference if model.has_low_rank and len(runs) > EXACT_UP_TO else Inference
        with one_thread(len(runs)):
            self.inference = infer(with_score(model, self.scaling) if analysis.score else model, sample)
        self._least = least_variances(runs) * (sample.likelihood.conjugate and not model.is_fixed)
        self._weighting, self._size = Weighting(self.design, runs.x, runs.arm), len(runs)

    def linear(self, contrasts: Floats) -> Estimate:
        everyone, few = self.targets(contrasts)
        with one_thread(self._size):
            value, variance, df = self.inference.estimand(everyone, few)
            least = contrasts**2 @ self._least
            variance, df = np.maximum(variance, least), np.where(variance < least, self._size - len(self._least), df)
            variance += self._extrapolated(everyone) ** 2 / 4 + self.weight_variance(everyone.x, contrasts)
            return Estimate(value, variance, df)

    def _extrapolated(self, everyone: Target) -> Floats:
        """What the estimate owes to values beyond those of any unit with an outcome. They may as well be slips."""
        within, mean = self.within(everyone.x), self.inference.process.mean
        if within is everyone.x:
            return np.zeros(1)
        (rows,) = np.nonzero((within != everyone.x).any(axis=1))
        gained = mean(everyone.x[rows], everyone.contrasts) - mean(within[rows], everyone.contrasts)
        return np.asarray(gained @ everyone.weights[rows])

    def within(self, points: Floats) -> Floats:
        """With the heavy-tailed columns, which are not compressed, cut to their range among units with outcomes."""
        if not self.scaling.ranked:
            return points
        heavy, points = np.cumsum(self.scaling.columns[0])[self.scaling.ranked] - 1, points.copy()
        seen = self.inference.sample.x[:, heavy]
        points[:, heavy] = points[:, heavy].clip(seen.min(axis=0), seen.max(axis=0))
        return points

    def about(self, analysis: AnalysisSet, contrast: Floats) -> tuple[int, str]:
        size = len(self._population)
        whom = f"the pool of {size} units" if self.design.chooses else f"the {size} units that have arrived"
        if analysis.population_rows is None:
            whom = f"the given population of {size} units"
        elif (
            analysis.source.all()
            and np.isin(np.arange(len(analysis.everyone))[analysis.population_rows], analysis.row).all()
        ):
            whom = f"the {size} added units"
        return self._size, whom + weights_label(self.design)

    def points(self, x: Floats) -> Floats:
        """Units with these covariates as the model sees them, with any prognostic score."""
        if self._score is not None and x.shape[1] < self._population.x.shape[1]:
            x = np.column_stack([x, self._score(x)])
        return self.scaling(x)

    def weighted_population(self) -> tuple[Floats, Floats]:
        """Its covariates as the model sees them, and the estimand's weights."""
        return self.scaling(self._population.x), self._weighting.weights(self._population)

    def targets(self, contrasts: Floats) -> tuple[Target, Target]:
        """The estimand over everyone, and over the few points that stand for them in its variance."""
        x, weights = self.weighted_population()
        rows, shares = representatives(x, weights, VARIANCE_POINTS)
        return Target(x, weights, contrasts), Target(x[rows], shares, contrasts)

    def unit_effects(self, x: Floats, contrasts: Floats) -> Estimate:
        """Each contrast's expected effect at these covariates: arrays of (m, C)."""
        with one_thread(self._size):
            return self.inference.unit_effects(self.points(x), contrasts)

    def covariance(self, x: Floats) -> Floats:
        """The posterior covariance of the expected outcomes, with each unit's arms side by side: (m K, m K)."""
        process, arms = self.inference.process, len(self.design.arms)
        points = process.prior.embed(self.points(x))
        prior = process.prior.cross(points.repeat(arms, axis=0), np.tile(np.arange(arms), len(x)), points)
        whitened = process.whitened_cross(points).transpose(0, 2, 1).reshape(len(process), len(x) * arms)
        gain = np.ones(1) if process.likelihood.conjugate else process.linearised(points).gain.T.ravel()
        return np.asarray(
            (prior.transpose(0, 2, 1).reshape(len(prior), -1) - whitened.T @ whitened) * gain * gain[:, None]
        )

    def predict(self, x: Floats) -> Floats:
        """Each arm's expected outcome: (m, K)."""
        return self.inference.process.mean(self.points(x)).T

    def leave_one_out(self) -> tuple[Floats, Floats]:
        """Each outcome's mean and standard deviation, as predicted from the others."""
        (mean, sd), block = self.inference.leave_one_out(), self.inference.sample.source
        return mean + (0.0 if block is None else self.levels[block]), sd

    def weight_variance(self, x: Floats, contrasts: Floats) -> Floats | float:
        """How much the estimate moves over plausible values of an estimated propensity."""
        if not self.design.estimates_propensity or self.design.estimand == "ate":
            return 0.0
        own = self._population.weight
        rows = np.arange(len(x)) if own is None else np.flatnonzero(own)
        rows = rows[:: -(-len(rows) // WEIGHT_POINTS)]
        rng = generator(0, self._size, "weights")
        weights = self._weighting.plausible_weights(self._population.take(rows), WEIGHT_DRAWS, rng)
        if len(weights) < 2:
            return np.inf
        seen = (weights @ self.inference.process.mean(x[rows], contrasts).T).var(axis=0)
        # Other weights also matter through whatever variation in the effect the outcomes have not yet shown.
        shifts = [Target(x[rows], shift, contrasts) for shift in weights[:SHIFT_DRAWS] - weights.mean(axis=0)]
        variance: Floats = seen + np.mean([self.inference.estimand(shift, shift).variance for shift in shifts], axis=0)
        return variance


def fitted_model(analysis: AnalysisSet, model: Model | None = None) -> FittedModel:
    """By default, of the design's model. One fit serves every estimator, scale and subgroup."""
    if analysis.design.traits.repeats:
        raise Unavailable("Paired runs are analysed for means over the pool, so they have no model of single units.")
    chosen = model or analysis.design.outcome_model.for_estimates()
    return analysis.once((FittedModel, model), lambda: FittedModel(analysis, chosen))


class ModelEstimator(Estimator):
    """The model's predictions, averaged over the population."""

    name = "model"
    about_enrolled = False
    counts_blocks = counts_weights = True

    def reads(self, design: Design) -> set[str]:
        return {"model", "covariates"}

    def arm_means(self, analysis: AnalysisSet) -> Means:
        return fitted_model(analysis)
