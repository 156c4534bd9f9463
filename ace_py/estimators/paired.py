"""Estimators for paired runs. Each is about the mean over the whole pool, and is exact once the pool is used up."""

from abc import abstractmethod
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from ace_py.data.analysis_set import AnalysisSet, Draws
from ace_py.data.tables import Units
from ace_py.design.design import Design
from ace_py.errors import TooFewOutcomes, Unavailable
from ace_py.estimators.base import Estimator, Means
from ace_py.estimators.propensity import weights_label
from ace_py.gp.inference import EXACT, Estimate
from ace_py.gp.linalg import Bools, Floats, Ints, one_thread
from ace_py.paired.panel import Panel, by_unit, is_whole
from ace_py.paired.posterior import TINY, Frame, PoolPosterior, freedom
from ace_py.paired.surface import FIRST_FIT, Runs, fit, fitted_at
from ace_py.wording import function

LEAST_UNITS = 5
"""With fewer in an arm, nothing shows how much the pool varies."""
APART = 2
"""Standard deviations by which units that the runs do not stand for may differ together, as time-outs do."""
Figures = tuple[float, float, float]
"""An estimate, its variance, and their degrees of freedom."""


class _OverPool(Means):
    """The analysis set by unit: each unit's weight, and its outcome under each arm."""

    def __init__(self, analysis: AnalysisSet) -> None:
        self.analysis, told, size = analysis, analysis.observed, len(analysis.everyone)
        self.runs, self.weights = Runs(told.row, told.arm, told.y), np.zeros(size)
        self.added = self.runs[told.source > 0]
        self.weights[analysis.population_rows] = analysis.population.weight
        if not len(told) or not self.weights.any():
            raise TooFewOutcomes("No outcome is known yet, so there is nothing to estimate from.")
        self.weights /= self.weights.sum()
        self.step = float(is_whole(analysis.family, told.y))
        """The least difference between two outcomes, if they are whole numbers."""

    @abstractmethod
    def figures(self, contrast: Floats, values: Floats) -> Figures:
        """`values` has the contrast of each unit for which it is known, and else NaN."""

    def values(self, contrast: Floats, runs: Runs | None = None) -> Floats:
        size, runs = len(self.weights), self.runs if runs is None else runs
        return np.asarray(sum(contrast[arm] * by_unit(runs, arm, size) for arm in np.flatnonzero(contrast).tolist()))

    def linear(self, contrasts: Floats) -> Estimate:
        for arm in np.flatnonzero(contrasts.any(axis=0) & (self.analysis.counts == 0))[:1].tolist():
            raise TooFewOutcomes(f"No outcome is known yet in the arm {self.analysis.design.arms[arm]!r}.")
        found, inside = [], self.weights > 0
        for contrast in contrasts:
            values = self.values(contrast)
            exact = float(self.weights[inside] @ values[inside])
            with one_thread(len(self.runs)):
                found.append(self._widened(contrast, values) if np.isnan(exact) else (exact, EXACT, np.inf))
        return Estimate(*np.array(found).T)

    @cached_property
    def late(self) -> Floats:
        """For each run that was added for a unit that the study never chose, the share of its own runs before it."""
        runs, own = self.runs, self.analysis.observed.source == 0
        before = own.cumsum() / max(own.sum(), 1) * ~np.isin(runs.unit, runs.unit[own])
        return np.asarray(before * (self.panel.place(runs.arm) >= 0) if before.any() else before)

    @cached_property
    def without_late(self) -> "_OverPool":
        return type(self)(self.analysis.observed.take(self.late == 0))

    @cached_property
    def base_gaps(self) -> float:
        """A variance for the units that lack the base's run. They cancel from a difference, but not from a mean."""
        if not len(self.added) or (arm := self.panel.base) is None:
            return 0.0
        base = by_unit(self.runs, arm, len(self.weights))
        filled = base[np.isnan(by_unit(self.added, arm, len(base))) & ~np.isnan(base)]
        gaps, shift = self.weights[np.isnan(base)], filled.mean() - np.nanmean(base) if len(filled) else 0
        return float(np.nanvar(base) * (gaps @ gaps + (APART * gaps.sum()) ** 2) + (shift * gaps.sum()) ** 2)

    def _widened(self, contrast: Floats, values: Floats) -> Figures:
        """The figures, with an allowance for added units, which may have been picked for their outcomes."""
        value, variance, df = self.figures(contrast, values)
        variance, unknown = variance + contrast.sum() ** 2 * self.base_gaps, self.weights * np.isnan(values)
        if np.isinf(variance) or not len(known := values[~np.isnan(values)]):
            return value, variance, df
        if self.late.any():  # Earlier runs stood for the late units too, so those may count twice.
            with suppress(TooFewOutcomes):
                earlier, share = self.without_late, self.late[self.late > 0].mean()
                other = earlier.figures(contrast, earlier.values(contrast))
                excess = (share * (value - other[0])) ** 2 + share * max(other[1] - variance, 0)
                variance += min(excess, (unknown.sum() * np.ptp(known)) ** 2)
        return value, variance + (APART * known.std() * unknown[self.analysis.lacking].sum()) ** 2, df

    def about(self, analysis: AnalysisSet, contrast: Floats) -> tuple[int, str]:
        return len(self.runs), f"the pool of {len(analysis.population)} units{weights_label(analysis.design)}"

    @cached_property
    def panel(self) -> Panel:
        analysis = self.analysis
        units = Units(analysis.everyone, cost=analysis.costs, factors=analysis.units.factors)
        panel = Panel.of(units, self.weights, analysis.arms, self.added)
        return replace(panel, pool=panel.pool.with_levels(np.isin(np.arange(len(self.weights)), analysis.shut_out)))

    def posterior(self, runs: Runs) -> PoolPosterior:
        """From these runs alone."""
        learned = self.panel.learned_from(runs)
        return PoolPosterior(
            Frame.of(fit(self.panel.pool, learned, len(self.panel.modelled)), learned.unit, 0), learned
        )

    def offsets(self, runs: Runs) -> Floats:
        """What each unit's outcomes (units, arms) are known to be, apart from what the model learns."""
        size = len(self.weights)
        offsets = np.zeros((size, self.analysis.arms))
        if len(self.added) and (panel := self.panel).base is not None:
            offsets = runs.table(size, panel.arms)
            base = offsets[:, panel.base]
            base[np.isnan(base)] = np.nanmean(base)
            offsets[:, panel.modelled] = base[:, None]
        return np.nan_to_num(offsets)

    def least_variance(self, known: Bools) -> float:
        """The rule of three, for whole numbers that have seldom differed."""
        return float(self.step * 1.5 * (1 - self.weights[known].sum()) / max(known.sum(), 1)) ** 2


class PoolMeans(_OverPool):
    """The runs that were made, with the model's predictions for all that were not."""

    @cached_property
    def fitted(self) -> PoolPosterior:
        return self.posterior(self.runs)

    @cached_property
    def offset(self) -> Floats:
        """Each arm's mean, less what the model learns."""
        return np.asarray(self.weights @ self.offsets(self.runs))

    @cached_property
    def chosen(self) -> Bools:
        """The units that have a run of the study's own."""
        return np.isin(np.arange(len(self.weights)), self.runs.unit[self.analysis.observed.source == 0])

    @cached_property
    def unexplored(self) -> int:
        """How many more units the study must itself choose, among those that came late to its reach.

        Added runs, and those from before the pool grew, may all lie in one corner of it.
        """
        analysis, each = self.analysis, np.array([self.weights, self.weights > 0, self.chosen])
        since = each[:, ::-1].cumsum(axis=1)[:, ::-1][:, analysis.starts]
        weight, units, run = np.column_stack([since, each[:, analysis.shut_out].sum(axis=1)])
        return int(max((np.minimum(np.floor(20 * weight + 1e-9), units.clip(max=LEAST_UNITS)) - run).max(), 0))

    def about(self, analysis: AnalysisSet, contrast: Floats) -> tuple[int, str]:
        n, whom = super().about(analysis, contrast)
        waits = self.unexplored and np.isnan(self.values(contrast)[self.weights > 0]).any()
        return n, whom + f", with no interval until the study has chosen and run {self.unexplored} more" * bool(waits)

    def beyond(self, fitted: PoolPosterior, contrast: Floats) -> float:
        """A variance for units dearer than any that was run: what is extrapolated to them may as well be nothing."""
        costs, units = self.analysis.costs, fitted.runs.unit
        dearest = units[costs[units].argmax()]
        if not (weights := self.weights * (costs > costs[dearest])).any():
            return 0.0
        predicted = fitted.predict(contrast)
        return float(weights @ (predicted - predicted[dearest]) / 2) ** 2

    def figures(self, contrast: Floats, values: Floats) -> Figures:
        own, value, variance, df = contrast[self.panel.modelled], 0.0, 0.0, np.inf
        if own.any():
            runs = self.fitted.runs
            if not len(runs):
                raise TooFewOutcomes("No unit has been run under both arms yet.")
            value, variance, df = self.fitted.estimate(own, self.step, self.chosen.sum())
            variance += self.beyond(self.fitted, own)
            fewest = np.bincount(runs.arm, minlength=len(own))[own != 0].min()
            if fewest < LEAST_UNITS or self.unexplored or not (self.step or np.ptp(runs.y)):
                variance = np.inf
        return value + float(contrast @ self.offset), variance, df


def _checked_draws(analysis: AnalysisSet, weights: Floats, known: Bools) -> Draws:
    """Refuses unless they stand for every unit with weight, and one of them is `known`."""
    draws = analysis.draws
    if missed := np.count_nonzero(weights[draws.missed]):
        raise Unavailable(
            f"The estimate is about the whole pool, but {missed} of its units had been withdrawn and could not be "
            f"drawn. Use {function('exclude')} to leave them out of it, {function('reinstate')} and then draw more "
            "units, or the estimator 'model', which predicts them."
        )
    if not known[draws.row].any():
        raise TooFewOutcomes(
            "No unit that was drawn since the pool last gained or regained a unit has its outcomes in all the compared "
            "arms yet. Make more runs, or use the estimator 'model'."
        )
    return draws


class SampleMeans(_OverPool):
    """The paired t interval on the units that were drawn, with the correction for a finite pool."""

    def figures(self, contrast: Floats, values: Floats) -> Figures:
        every, known, drawn = np.ones_like(contrast), ~np.isnan(values), np.zeros(len(values), bool)
        given = ~np.isnan(self.values(every, self.added))
        drawn[_checked_draws(self.analysis, self.weights, known & ~given).row] = True
        # A unit that lacks some arm could be drawn, so the draws stand for it, whatever else is known of it.
        outside, offsets = given | (~np.isnan(self.values(every)) & ~drawn), self.offsets(self.added) @ contrast
        values = values - offsets
        sample = values[known & drawn & ~outside]
        share, count = 1 - self.weights[outside].sum(), np.count_nonzero(self.weights[~outside])
        variance = sample.var(ddof=1) * (1 / len(sample) - 1 / count) * share**2 if len(sample) > 1 else np.inf
        value = self.weights @ offsets + self.weights[outside] @ values[outside] + share * sample.mean()
        return float(value), max(variance, self.least_variance(known)), max(len(sample) - 1, 1)


class DrawnMeans(_OverPool):
    """Des Raj's (1956) estimator for units drawn one by one, on what the model failed to predict of each.

    Each draw is predicted from earlier draws alone, so the estimate is unbiased whatever the model.
    """

    def figures(self, contrast: Floats, values: Floats) -> Figures:
        known, weights = ~np.isnan(values), self.weights
        units, chances, excluded, _ = _checked_draws(self.analysis, weights, known)
        terms, given = np.full(len(units), np.nan), ~np.isnan(self.values(contrast, self.added))
        stage = np.array([fitted_at(draw * self.panel.arms) // self.panel.arms for draw in range(len(units))], np.intp)
        for size in np.unique(stage).tolist():
            unseen = np.isin(np.arange(len(weights)), units[size:])
            guess = np.where(given | (known & ~unseen), values, self._predicted(contrast, self.before(units[size:])))
            errors = np.where(weights > 0, weights * (values - guess), 0)[units[size:]]
            terms[size:] = weights @ guess + np.nancumsum(errors) - errors + errors / chances[size:]
        # An excluded unit's draw gives a term with no error, since the other units' chances allowed for it.
        told = np.flatnonzero(~np.isnan(terms))
        # Later draws have less of the pool left, and a better model. The shares are fixed in advance, so add no bias.
        left = np.count_nonzero(weights) + excluded - told
        shares = np.minimum((told + 1) / FIRST_FIT, 1) ** 0.5 / (left * np.maximum(left - 1, TINY))
        shares /= shares.sum()
        value = shares @ terms[told]
        squares = np.square(shares * (terms[told] - value)) / np.maximum(1 - shares, TINY)
        variance = max(squares.sum(), self.least_variance(known)) if known[units].sum() >= LEAST_UNITS else np.inf
        return float(value), variance, freedom(squares)

    def before(self, units: Ints) -> Runs:
        """The runs that were known before these units were drawn."""
        return self.runs[~np.isin(self.runs.unit, units) | (self.analysis.observed.source > 0)]

    def _predicted(self, contrast: Floats, runs: Runs) -> Floats:
        own, plain = contrast[self.panel.modelled], self.offsets(self.added) @ contrast
        if not own.any() or len(self.panel.learned_from(runs)) < FIRST_FIT // 2:
            return np.asarray(plain)
        return np.asarray(plain + self.posterior(runs).predict(own))


class PairedEstimator(Estimator):
    """One of the above `means`, by `name`."""

    about_enrolled = False
    counts_groups = counts_blocks = counts_weights = True

    def __init__(self, name: str, means: type[_OverPool]) -> None:
        self.name, self._means = name, means

    def arm_means(self, analysis: AnalysisSet) -> Means:
        return analysis.once(self._means, lambda: self._means(analysis))


class _NeedsDraws(PairedEstimator):
    """For a method that draws units: with `equal` chances, or with any."""

    def __init__(self, name: str, means: type[_OverPool], equal: bool) -> None:
        super().__init__(name, means)
        self._equal = equal

    def unavailable(self, design: Design) -> str | None:
        if self._equal and not (design.allocator.has_fixed_chances and design.weights is None):
            return f"In paired runs, the estimator {self.name!r} needs method='random', and no weights."
        if not design.allocator.draws_units:
            return f"The estimator {self.name!r} needs units that were drawn, by method='sampling' or 'random'."
        return None

    def arm_means(self, analysis: AnalysisSet) -> Means:
        if not self._equal and analysis.is_subgroup:
            raise Unavailable("The logged chances are of the whole pool, so a subgroup needs the estimator 'model'.")
        return super().arm_means(analysis)


POOL_MODEL = PairedEstimator("model", PoolMeans)
PAIRED_ESTIMATORS: dict[str, Estimator] = {
    each.name: each
    for each in (POOL_MODEL, _NeedsDraws("sampling", DrawnMeans, False), _NeedsDraws("difference", SampleMeans, True))
}
