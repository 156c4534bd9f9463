"""Estimates from the Gaussian process, refitted to all the outcomes. Nothing here changes the study."""

import numpy as np

from ace_py.decisions import checks
from ace_py.decisions.belief import population_of, sample_of
from ace_py.decisions.coin import generator
from ace_py.decisions.effect import Effect
from ace_py.decisions.engine import Engine
from ace_py.decisions.intervals import Intervals, intervals, t_quantile
from ace_py.decisions.sources import compared_rows, with_contrasts
from ace_py.decisions.weighting import Weighting, weights_label
from ace_py.maths.arrays import Floats, Ints
from ace_py.maths.estimands import Target
from ace_py.maths.inference import Inference
from ace_py.maths.linalg import one_thread
from ace_py.maths.representatives import representatives
from ace_py.maths.scaling import Scaling
from ace_py.maths.separate import SeparateGP

VARIANCE_POINTS = 4096
"""A larger population is stood for by this many points in the variance. The mean uses everyone."""
WEIGHT_POINTS, WEIGHT_DRAWS, SHIFT_DRAWS = 1024, 100, 10
"""For an estimated propensity: units weighted, draws of the weights, and draws whose posterior variance is found."""


class Analysis:
    """The model's answers from the outcomes known now."""

    def __init__(self, engine: Engine) -> None:
        design, records = engine.design, engine.records
        rows = compared_rows(records, design.arms)
        # The paper's model has no level for a source, so one of a single arm has no place beside the design's units.
        self._rows = with_contrasts(records, rows) if isinstance(design.gp, SeparateGP) else rows
        self._engine, self.scaling = engine, Scaling.of(records.x[: records.size], design.gp.standardises)
        with one_thread(len(self._rows)):
            self.inference = Inference(design.gp, sample_of(records, design, self.scaling, self._rows))
        fitted = with_contrasts(records, rows)
        self._weighting = Weighting(design, records.x[fitted], records.arm[fitted])
        self._population = population_of(records, engine.population)

    def effects(self, level: float) -> list[Effect]:
        design, level = self._engine.design, checks.level(level)
        x, weights = self.scaling(self._population.x), self._weighting.weights(self._population)
        rows, shares = representatives(x, weights, VARIANCE_POINTS)
        everyone, few = Target(x, weights, design.contrast_matrix), Target(x[rows], shares, design.contrast_matrix)
        with one_thread(len(self._rows)):
            value, variance, freedom = self.inference.estimand(everyone, few)
            variance = variance + self._weight_variance(x)
        return self._intervals(value, variance, freedom, level).effects(
            design.contrast_names,
            estimand=design.estimand,
            estimator="model",
            level=level,
            n=len(self._rows),
            left_out=len(self._engine.records.told) - len(self._rows),
            population=self._population_name() + weights_label(design),
        )

    def unit_effects(self, x: Floats, level: float) -> Intervals:
        """Each contrast's expected effect at these covariates: arrays of (m, C)."""
        with one_thread(len(self._rows)):
            scaled = self.scaling(self._engine.screened(x))
            value, variance, freedom = self.inference.unit_effects(scaled, self._engine.design.contrast_matrix)
        return self._intervals(value, variance, freedom, checks.level(level))

    def arm_means(self, x: Floats) -> Floats:
        """Each arm's expected outcome: (m, K)."""
        return self.inference.process.mean(self.scaling(self._engine.screened(x))).T

    def leave_one_out(self) -> tuple[Ints, Floats, Floats]:
        """The rows with outcomes, and each outcome's mean and standard deviation as predicted from the others."""
        mean, sd = self.inference.leave_one_out()
        levels = self._engine.records.outcome[self._rows] - self.inference.sample.y
        return np.array(self._rows), mean + levels, sd

    def _weight_variance(self, x: Floats) -> Floats | float:
        """How much the estimate moves over plausible values of an estimated propensity."""
        if not self._engine.design.estimates_propensity or self._engine.design.estimand == "ate":
            return 0.0
        own = self._population.weight
        rows = np.arange(len(x)) if own is None else np.flatnonzero(own)
        rows = rows[:: -(-len(rows) // WEIGHT_POINTS)]
        rng = generator(self._engine.seed, len(self._rows), "weights")
        weights = self._weighting.plausible_weights(self._population.take(rows), WEIGHT_DRAWS, rng)
        if len(weights) < 2:
            return np.inf
        contrasts = self._engine.design.contrast_matrix
        seen = (weights @ self.inference.process.mean(x[rows], contrasts).T).var(axis=0)
        # Other weights also matter through whatever variation in the effect the outcomes have not yet shown.
        shifts = [Target(x[rows], shift, contrasts) for shift in weights[:SHIFT_DRAWS] - weights.mean(axis=0)]
        variance: Floats = seen + np.mean([self.inference.estimand(shift, shift).variance for shift in shifts], axis=0)
        return variance

    def _intervals(self, value: Floats, variance: Floats, freedom: Floats, level: float) -> Intervals:
        design = self._engine.design
        return intervals(value, variance, t_quantile(freedom, level), design.contrast_matrix, design.binary)

    def _population_name(self) -> str:
        engine, size = self._engine, len(self._population)
        if engine.population is not None:
            return f"the given population of {size} units"
        if not engine.records.member.any():
            return f"the {size} added units"
        return f"the pool of {size} units" if engine.design.chooses else f"the {size} units that have arrived"
