"""An estimator's arm means for an analysis set, whatever its clusters and its type of outcome."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ace_py.data.analysis_set import AnalysisSet
from ace_py.data.data import pooled_together
from ace_py.data.tables import OWN, SINGLES
from ace_py.design.design import Design
from ace_py.errors import TooFewOutcomes, Unavailable
from ace_py.estimators.base import Estimator, Means
from ace_py.estimators.propensity import Weighting, known_weights, weights_label
from ace_py.estimators.visits import completed
from ace_py.gp.inference import Estimate
from ace_py.gp.linalg import Floats
from ace_py.inference.intervals import Intervals, Reference, intervals
from ace_py.outcomes import Outcome

_LEAST_CHANCE = 0.02


@dataclass(frozen=True)
class Fit:
    """One estimator's `means` for one `analysis`, ready for any contrasts at any level."""

    estimator: Estimator
    analysis: AnalysisSet
    means: Means
    limit: str = ""
    """What follows the name of its population, if it was given only part of the study's own runs."""

    @classmethod
    def of(cls, estimator: Estimator, analysis: AnalysisSet, family: Outcome | None = None) -> "Fit":
        """With the responses of this `family`, by default the outcome's own."""
        if reason := _refusal(estimator, analysis.design):
            raise Unavailable(reason)
        limit = ""
        if analysis.block.any() and not estimator.counts_blocks:
            analysis, limit = analysis.once(_one_level, partial(_one_level, analysis))
        analysis = completed(with_responses(analysis, family or analysis.family, not estimator.needs_alike_arms))
        if analysis.group is None or estimator.counts_groups:
            return cls(estimator, analysis, estimator.arm_means(analysis), limit)
        clusters = analysis.once(_ByCluster, lambda: cluster_set(analysis))
        if np.ptp(np.asarray(clusters.units.weight)) and (reason := _refusal(estimator, clusters.design)):
            raise Unavailable(
                f"A cluster trial gives an estimator the clusters' means, weighted by their sizes. {reason}"
            )
        return cls(estimator, analysis, _ByCluster(estimator.arm_means(clusters), estimator.about_enrolled), limit)

    def linear(self, contrasts: Floats, level: float, null: Floats | float = 0.0) -> tuple[Intervals, Reference]:
        estimate, family = self.means.linear(contrasts), self.analysis.family
        information = self.means.information(self.analysis, contrasts) if self.estimator.anytime else None
        return intervals(estimate, contrasts, family, level, information, null), Reference(estimate.df, information)


def _refusal(estimator: Estimator, design: Design) -> str | None:
    """A subclass's own reasons do not replace the rule about weights."""
    return estimator.unavailable(design) or Estimator.unavailable(estimator, design)


def _one_level(analysis: AnalysisSet) -> tuple[AnalysisSet, str]:
    """The runs that a plain mean may pool, and words for any of the study's own that are left out.

    Where every run had the same chances, the periods' levels fall on all the arms alike. Otherwise one block is kept.
    """
    own = analysis.source == OWN
    chances = analysis.probability[own]
    kept = own if analysis.known[own].any() and np.allclose(chances, chances[0]) else analysis.block == 0
    runs = replace(analysis.take(kept), block=np.zeros_like(analysis.block[kept]))
    runs.check_arms()
    return runs.responding(runs.family), " in one period alone" * bool((own & analysis.known & ~kept).any())


def cluster_set(analysis: AnalysisSet) -> AnalysisSet:
    """A run for each cluster, which weighs as much as its members do together."""
    analysis.check_arms()
    analysis.check_groups()
    weights = (known_weights(analysis.design, units) for units in (analysis.observed.units, analysis.population))
    return analysis.by_group(*weights)


@dataclass(frozen=True)
class _ByCluster(Means):
    """The `means` of the clusters, described in terms of their members."""

    means: Means
    about_enrolled: bool

    def linear(self, contrasts: Floats) -> Estimate:
        return self.means.linear(contrasts)

    def about(self, analysis: AnalysisSet, contrast: Floats) -> tuple[int, str]:
        units = analysis.observed.units if self.about_enrolled else analysis.population
        assert units.cluster is not None
        whom = f"the {len(units)} units{' with outcomes' * self.about_enrolled} in {len(set(units.cluster))} clusters"
        return len(analysis.observed), whom + weights_label(analysis.design)


def with_responses(analysis: AnalysisSet, family: Outcome, weighs: bool) -> AnalysisSet:
    """With this type's responses. If it `weighs`, pseudo-outcomes are about the estimand's population."""
    design = analysis.design
    weighs = weighs and family.pooled and not (design.assigns and design.estimand == "ate" and design.weights is None)
    if family == analysis.family and not weighs:
        return analysis
    return analysis.once((family, weighs), lambda: analysis.responding(family, balance(analysis) if weighs else None))


def balance(analysis: AnalysisSet) -> Floats | None:
    """Weights under which each arm is like the estimand's population, so that the linearisation is about the truth."""
    runs, design = analysis.observed, analysis.design
    if not len(runs) or (isinstance(design.propensity, str) and np.isnan(runs.units.propensity).any()):  # type: ignore[arg-type]
        return None
    weighting = Weighting(design, runs.x, runs.arm)
    weights = weighting.weights(runs.units, else_equal=True) * len(runs) + 1e-6
    if design.assigns:
        return weights
    second = weighting.propensity(runs.units)
    return np.asarray(weights / np.maximum(np.where(runs.arm == 1, second, 1 - second), _LEAST_CHANCE))


def check_ready(analysis: AnalysisSet, family: Outcome, contrasts: Floats) -> None:
    """Raises unless every source's values in the compared arms allow an estimate of this type."""
    runs, compared = analysis.observed, np.flatnonzero(contrasts.any(axis=0)).tolist()
    groups = pooled_together(runs.arm, runs.source) if family.pooled else {}
    for source, together in groups.items():
        values = {runs.design.arms[arm]: runs.values[together & (runs.arm == arm)] for arm in compared}
        values = {arm: own for arm, own in values.items() if len(own)}
        if values and (source != SINGLES or len(groups) == 1) and (reason := family.unready(values)):
            raise TooFewOutcomes(reason)
