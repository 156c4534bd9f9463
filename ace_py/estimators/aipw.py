"""Augmented inverse-probability weighting: the model's leave-one-out predictions, corrected by calibrated residuals.

mean_a = sum_i w_i m_a(x_i) + sum_i g_ia (y_i - m_a(x_i)). The first sum is over all the randomised units, and the
second over those seen in arm a. The weights g follow the long-run chance of being seen there, and not one toss's.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ace_py.data.analysis_set import AnalysisSet
from ace_py.design.design import Design
from ace_py.errors import TooFewOutcomes
from ace_py.estimators.bandit import AdaptiveMeans
from ace_py.estimators.base import ArmMeans, Estimator, Means
from ace_py.estimators.calibration import calibrated, candidate_terms, selected_terms, within_range
from ace_py.estimators.model import block_levels, fitted_model
from ace_py.estimators.propensity import known_weights, weights_label
from ace_py.gp.inference import MOST_TUNED, Estimate, totals
from ace_py.gp.linalg import Floats, Ints, one_thread
from ace_py.models.joint import JointGP

LEAST_OUTCOMES = 2


def numbered(group: Ints | None) -> Ints | None:
    """From 0, with no gaps."""
    return None if group is None or not len(group) else np.unique(group, return_inverse=True)[1]


class Predictions(NamedTuple):
    """Each arm's expected outcome (runs, arms), none of which rests on the run's own outcome or its group's."""

    run: Ints
    means: Floats
    optimism: float = 1.0
    """How much the residuals' variance understates a new unit's, since they also tuned the hyperparameters."""

    @classmethod
    def of(cls, runs: AnalysisSet) -> "Predictions":
        """For randomised runs, from the model of those alone, so that no added outcome moves the estimate."""
        # A whole group is held out, so the model needs no effect for it.
        singly = runs if runs.group is None else replace(runs, group=None)
        model = fitted_model(singly, None if runs.design.outcome_model.leaves_one_out else JointGP())
        known, observed, inference = runs.known, runs.observed, model.inference
        means = np.empty((len(runs), runs.arms))
        with one_thread(len(observed)):
            means[known] = inference.held_out(numbered(observed.group)) + model.levels[observed.block, None]
            if not known.all():
                points = model.within(model.points(runs.x[~known]))  # No residual would correct an extrapolation.
                means[~known] = inference.process.mean(points).T + block_levels(runs)[runs.block[~known], None]
        tuned = min(inference.parameters.get("tuned", 0.0), MOST_TUNED) if inference.parameters else 0.0
        return cls(runs.run, means, 1 / (1 - tuned))


class CalibratedMeans(Means):
    """Of randomised `runs`. A subgroup takes the whole's predictions, but only its own residuals correct them."""

    def __init__(self, runs: AnalysisSet, predictions: Predictions | None = None) -> None:
        design, weight = runs.design, np.ones(len(runs))
        if len(runs) and (design.estimand != "ate" or design.weights is not None):
            weight = known_weights(design, runs.units)
        self._runs, self._weight = runs.take(weight > 0), weight[weight > 0]
        self._whole, self._predictions = (runs.whole or runs).randomised, predictions
        self._seen = 1.0 * (self._runs.arm[:, None] == np.arange(runs.arms)) * self._runs.known[:, None]
        if runs.own_rule:  # It may follow anything, so each toss's own chance counts.
            self._seen /= np.take_along_axis(self._runs.probability, self._runs.arm[:, None], 1)
        self._counts = np.count_nonzero(totals(self._seen, numbered(self._runs.group)), axis=0)
        self._means: ArmMeans | None = None

    def check(self, contrasts: Floats) -> None:
        """Refuses if an arm that they compare has too few outcomes, or clusters with them."""
        for arm in np.flatnonzero(contrasts.any(axis=0) & (self._counts < LEAST_OUTCOMES))[:1]:
            raise TooFewOutcomes(
                f"The arm {self._runs.design.arms[arm]!r} has too few outcomes from randomised units. "
                f"It needs {LEAST_OUTCOMES}, and has {self._counts[arm]}."
            )

    def linear(self, contrasts: Floats) -> Estimate:
        self.check(contrasts)
        self._means = self._means or self._corrected()
        return self._means.linear(contrasts)

    def about(self, analysis: AnalysisSet, contrast: Floats) -> tuple[int, str]:
        runs = analysis.randomised
        whom = f"the {len(runs)} randomised units{' with outcomes' * bool(runs.known.all())}"
        return int(runs.known.sum()), whom + weights_label(runs.design)

    def _corrected(self) -> ArmMeans:
        runs, whole, family = self._runs, self._whole, self._runs.family
        predictions = self._predictions or whole.once(Predictions, lambda: Predictions.of(whole))
        means, known, group = (
            predictions.means[predictions.run.searchsorted(runs.run)],
            runs.known,
            numbered(runs.group),
        )
        arms, weight = np.flatnonzero(self._counts >= LEAST_OUTCOMES), self._weight / self._weight.mean()
        seen, residual = self._seen[:, arms], np.where(known, runs.y - means[np.arange(len(runs)), runs.arm], 0.0)
        # The newest units often lack outcomes. So the arms are made alike in time, and are not projected beyond it.
        periods = runs.block[:, None] == np.unique(runs.block)[1:]
        timing = np.where(known[:, None], np.column_stack([np.arange(len(runs)), periods]), np.nan)
        columns = runs.compression(runs.x), np.isnan(runs.x), timing, runs.units.cost, weight
        with one_thread():
            terms = selected_terms(candidate_terms(np.column_stack(columns)), seen, residual, weight, group)  # type: ignore[arg-type]
            corrections = [calibrated(terms, each, residual, weight, group) for each in seen.T]
        # Equal outcomes leave residuals of rounding alone, which must not pass for knowledge of the noise.
        varies = not family.free_noise or bool(np.ptp(runs.y[known]))
        value, variance, dfs = np.zeros(runs.arms), np.zeros(runs.arms), np.ones(runs.arms)
        for arm, own, (correction, influence, df) in zip(arms.tolist(), seen.T > 0, corrections, strict=True):
            value[arm] = mean = weight @ means[:, arm] / len(runs) + correction
            if group is not None:
                value[arm] = within_range(mean, runs.y[own], weight[own], group[own], family.bounds)
            squares = influence @ influence + (mean - value[arm]) ** 2  # What is cut off is one more error.
            variance[arm], dfs[arm] = max(squares * varies, family.least_variance(runs.values[own])), df
        return ArmMeans(value, np.diag(variance * predictions.optimism), dfs)


def not_randomised(design: Design) -> str | None:
    """Why the logged probabilities cannot support inference, if they cannot."""
    if not design.assigns:
        return f"The {design.scenario!r} scenario only observes the arms, so none was randomised."
    if design.traits.repeats:
        return "In paired runs a unit has every arm, so no arm was randomised."
    if design.floor == 0:
        return (
            "With floor=0 a unit's arm can be certain, so the logged probabilities cannot support inference. "
            "The estimators 'model' and 'difference' do not use them, but may be biased."
        )
    return None


@dataclass(frozen=True)
class Aipw(Estimator):
    """For one look at a size fixed beforehand; or, if `anytime`, a confidence sequence for any number of looks."""

    name: str = "aipw"
    anytime: bool = False
    counts_groups = counts_blocks = counts_weights = True

    def reads(self, design: Design) -> set[str]:
        return {"covariates"} if design.traits.counts_regret else {"model", "covariates"}

    def unavailable(self, design: Design) -> str | None:
        return not_randomised(design)

    def arm_means(self, analysis: AnalysisSet) -> Means:
        # A bandit's arms follow its outcomes, so it keeps each toss's own probability.
        kind = AdaptiveMeans if analysis.design.traits.counts_regret else CalibratedMeans
        runs = analysis.randomised
        return runs.once(kind, lambda: kind(runs))
