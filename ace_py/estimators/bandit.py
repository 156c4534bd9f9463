"""A bandit's AIPW, from its logged probabilities.

Arrays are (units, arms), with the units in the order of assignment.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ace_py.data.analysis_set import AnalysisSet
from ace_py.errors import TooFewOutcomes
from ace_py.estimators.base import Means
from ace_py.gp.inference import Estimate
from ace_py.gp.linalg import Bools, Floats, Ints, one_thread
from ace_py.models.linear import LinearFit, Moments, with_outcomes
from ace_py.outcomes import Outcome

_EPOCH_GROWTH = 0.15
_PERIODS = 20


@dataclass(frozen=True)
class AssignmentLog:
    """What was logged: `arms` and `outcomes` (units,), every arm's probability, and any weights of the units."""

    arms: Ints
    outcomes: Floats
    probabilities: Floats
    weights: Floats | None = None

    @cached_property
    def taken(self) -> Bools:
        return np.asarray(self.arms[:, None] == np.arange(self.probabilities.shape[1]))

    @cached_property
    def earlier(self) -> Ints:
        """Each arm's count before each unit."""
        return np.asarray(self.taken.cumsum(axis=0) - self.taken)

    @cached_property
    def scored(self) -> Bools:
        """(units, 1). Until every arm has an outcome there is no prediction, so those units only start the model."""
        return np.asarray((self.earlier > 0).all(axis=1, keepdims=True))

    @cached_property
    def importance(self) -> Floats:
        """(units, 1): each scored unit's weight, scaled so that they sum to the effective number of units."""
        weights = self.scored * (1.0 if self.weights is None else self.weights[:, None] / self.weights.max())
        return np.asarray(weights * weights.sum() / (weights**2).sum())

    def residuals(self, predictions: Floats) -> Floats:
        return np.asarray(self.taken * (self.outcomes[:, None] - predictions))

    def scores(self, predictions: Floats) -> Floats:
        """m + 1{arm} (y - m) / e: unbiased for each arm's outcome, whatever m was predicted from earlier units."""
        return predictions + self.residuals(predictions) / self.probabilities


def waiting_weights(arm: Ints, awaited: Bools, arms: int) -> Floats:
    """Weights under which every arm has reported alike in each period, so that a late arm and a drift make no effect.

    If r is the share of a period's units in an arm that are no longer awaited, a unit's weight is min r over its own r.
    """
    cell = np.arange(len(arm)) * _PERIODS // len(arm) * arms + arm
    came, given = (np.bincount(cell, each, _PERIODS * arms).reshape(-1, arms) for each in (~awaited, None))
    shares = np.ones(given.shape)
    for period in range(_PERIODS):  # An arm that was seldom drawn is taken to go on as before.
        shares[period] = (came[period] + shares[period - 1] / 4) / (given[period] + 1 / 4)
    return np.asarray((shares.min(axis=1, keepdims=True) / shares).ravel()[cell])


def earlier_fits(log: AssignmentLog, x: Floats) -> list[tuple[slice, LinearFit]]:
    """The scored units of one study in epochs of growing length, each with a linear model of all the units before."""
    moments, epochs = Moments.empty(x.shape[1] + 1, log.probabilities.shape[1]), []
    epoch = slice(0, int(log.scored.argmax()))
    while epoch.stop < len(x):
        moments = with_outcomes(moments, x[epoch], log.arms[epoch], log.outcomes[epoch])
        epoch = slice(epoch.stop, min(epoch.stop + max(int(_EPOCH_GROWTH * epoch.stop), 2), len(x)))
        epochs.append((epoch, LinearFit(moments)))
    return epochs


class Average(NamedTuple):
    """Each arm's `value` (arms,), with each unit's `weight` in it and its `influence` on it."""

    value: Floats
    weight: Floats
    influence: Floats


def weighted_average(scores: Floats, weights: Floats) -> Average:
    """Hadad, Hirshberg, Zhan, Wager and Athey (2021): Q = sum h G / sum h, with influence h (G - Q) / sum h.

    Each h must be known before its unit arrives.
    """
    weight = weights / weights.sum(axis=0)
    value = (weight * scores).sum(axis=0)
    return Average(value, weight, weight * (scores - value))


def contrast_variance(
    average: Average,
    log: AssignmentLog,
    predictions: Floats,
    contrasts: Floats,
    family: Outcome,
) -> tuple[Floats, Floats]:
    """The variance and Satterthwaite's degrees of freedom of each of `contrasts` (C, arms).

    It is the sum of squared influences, except that each arm's noise counts for at least what its probabilities lead
    one to expect. The plain sum is too small when an arm was seldom drawn, or had no event.
    """
    squares = log.scored * log.residuals(predictions) ** 2
    count = (log.scored & log.taken).sum(axis=0)
    noise = family.cautious_variance(squares, count)
    exposure = average.weight**2 / log.probabilities
    expected, seen = noise * exposure.sum(axis=0), (exposure * squares / log.probabilities).sum(axis=0)
    variance = ((average.influence @ contrasts.T) ** 2).sum(axis=0) + np.maximum(expected - seen, 0) @ contrasts.T**2
    parts = np.maximum(expected, seen)
    parts = (parts / (parts.max() + 1e-300) + 1e-30) * contrasts**2
    terms = log.taken * log.importance**2  # A few heavy units leave few degrees of freedom.
    effective = terms.sum(axis=0) ** 2 / np.maximum((terms**2).sum(axis=0), 1e-300)
    return variance, parts.sum(axis=1) ** 2 / (parts**2 / np.maximum(effective, 1)).sum(axis=1)


class AdaptiveMeans(Means):
    """The weighted means of the AIPW scores of those randomised `runs` that have outcomes."""

    def __init__(self, runs: AnalysisSet) -> None:
        known, observed, self._family = runs.known, runs.observed, runs.family
        # Measured from the first outcome, so that rounding cannot pass for variation.
        self._origin = observed.y[:1]
        waiting = waiting_weights(runs.arm, runs.awaited, runs.arms)[known] if runs.awaited.any() else None
        self._log = log = AssignmentLog(observed.arm, observed.y - self._origin, observed.probability, waiting)
        if not log.scored.any():
            raise TooFewOutcomes(
                f"The arm {runs.design.arms[int(log.taken[:-1].sum(axis=0).argmin())]!r} has too few outcomes from "
                "randomised units. The first in each arm start the outcome model, and the estimate comes from those "
                "that follow."
            )
        # With time among the covariates, a drift does not leave a rare arm's prediction stale.
        x = np.column_stack([runs.compression(observed.x), np.flatnonzero(known)])
        own = (1 / log.probabilities).mean(axis=1, keepdims=True) / runs.arms
        self._predictions, inflation, last = np.zeros(log.taken.shape), own.copy(), slice(int(log.scored.argmax()))
        with one_thread():
            for epoch, fit in earlier_fits(log, x):
                self._predictions[epoch], inflation[epoch], last = fit.mean(x[epoch]), own[last].mean(), epoch
        # The arms share the weights, so that a drift cancels, and they give every unit about the same variance. They
        # must not depend on a unit's own covariates, so an epoch takes the mean of the one before.
        self._weights = log.importance / np.sqrt(inflation)
        self._average = weighted_average(log.scores(self._predictions), self._weights)

    def linear(self, contrasts: Floats) -> Estimate:
        variance, df = contrast_variance(self._average, self._log, self._predictions, contrasts, self._family)
        return Estimate(contrasts @ self._average.value + self._origin * contrasts.sum(axis=1).round(9), variance, df)

    def information(self, analysis: AnalysisSet, contrasts: Floats) -> Floats:
        # A unit's variance, against one that was randomised equally.
        inflation = (1 / self._log.probabilities) @ contrasts.T**2 / (analysis.arms * (contrasts**2).sum(axis=1))
        return np.asarray((self._weights**2 * inflation).sum(axis=0))

    def about(self, analysis: AnalysisSet, contrast: Floats) -> tuple[int, str]:
        return len(self._log.arms), f"the {len(self._log.arms)} randomised units with outcomes"
