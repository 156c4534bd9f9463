"""Augmented inverse-probability weighting for adaptive experiments.

Arrays are (units, arms), with the units in the order of assignment.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ace_py.maths.arrays import Bools, Floats, Ints
from ace_py.maths.linear import LinearFit, with_outcomes
from ace_py.maths.moments import Moments

_EPOCH_GROWTH = 0.15
_BORROWED_OUTCOMES = 2.0
_EXTRA_EVENTS = 1.5
_TIGHTEST_AT = 100  # Units at which a confidence sequence is narrowest against a fixed interval.


@dataclass(frozen=True)
class Log:
    """What was logged: `arms` and `outcomes` (units,), every arm's probability, and any weights in the estimand."""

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
        scored = (self.earlier > 0).all(axis=1, keepdims=True)
        return np.asarray(scored if self.weights is None else scored & (self.weights[:, None] > 0))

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


def earlier_means(log: Log) -> Floats:
    """Predictions without covariates: each arm's mean over the earlier units."""
    by_arm = log.taken * log.outcomes[:, None]
    return np.asarray((by_arm.cumsum(axis=0) - by_arm) / np.maximum(log.earlier, 1))


def earlier_fits(log: Log, x: Floats) -> list[tuple[slice, LinearFit]]:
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

    Each h must be known before its unit arrives. h = sqrt(e) gives every unit the same variance.
    """
    weight = weights / weights.sum(axis=0)
    value = (weight * scores).sum(axis=0)
    return Average(value, weight, weight * (scores - value))


def contextual_average(scores: Floats, weights: Floats, epoch: Ints) -> Average:
    """Zhan, Hadad, Hirshberg and Athey (2021): Q = sum_t B_t, with B_t = G_t h_t(x_t) / sum_s h_s(x_t).

    `weights` (epochs, units, arms) holds each epoch's h at every unit's covariates, and `epoch` each unit's own epoch.
    Unit t has influence B_t - sum_s B_s h_t(x_s) / sum_r h_r(x_s).
    """
    shares = weights / np.tensordot(np.bincount(epoch, minlength=len(weights)), weights, 1)
    weight = shares[epoch, np.arange(len(epoch))]
    terms = weight * scores
    return Average(terms.sum(axis=0), weight, terms - (shares * terms).sum(axis=1)[epoch])


def contrast_variance(
    average: Average, log: Log, predictions: Floats, contrasts: Floats, binary: bool, skew_matters: bool = True
) -> tuple[Floats, Floats]:
    """The variance and Satterthwaite's degrees of freedom of each of `contrasts` (C, arms).

    It is the sum of squared influences, except that each arm's noise counts for at least what its probabilities lead
    one to expect. The plain sum is too small when an arm was seldom drawn, or had no event.
    """
    squares = log.scored * log.residuals(predictions) ** 2
    count = (log.scored & log.taken).sum(axis=0)
    noise = _cautious_noise(squares, count, binary, skew_matters)
    exposure = average.weight**2 / log.probabilities
    expected, seen = noise * exposure.sum(axis=0), (exposure * squares / log.probabilities).sum(axis=0)
    variance = ((average.influence @ contrasts.T) ** 2).sum(axis=0) + np.maximum(expected - seen, 0) @ contrasts.T**2
    parts = np.maximum(expected, seen)
    parts = (parts / (parts.max() + 1e-300) + 1e-30) * contrasts**2
    terms = log.taken * log.importance**2  # A few heavy units leave few degrees of freedom.
    effective = terms.sum(axis=0) ** 2 / np.maximum((terms**2).sum(axis=0), 1e-300)
    return variance, parts.sum(axis=1) ** 2 / (parts**2 / np.maximum(effective, 1)).sum(axis=1)


def _cautious_noise(squares: Floats, count: Ints, binary: bool, skew_matters: bool) -> Floats:
    """Each arm's variance from its squared residuals.

    Where rare events carry the variance, an arm that had too few has a low estimate and a low variance together. So
    the events are counted one standard deviation higher, and one and a half more, much as Agresti and Coull do.
    """
    total = squares.sum(axis=0)
    if binary:
        cautious = (total + np.sqrt(total) + _EXTRA_EVENTS) / (count + 4)
        return np.asarray(np.maximum(np.minimum(cautious, 0.25), total / np.maximum(count, 1)))
    pooled = total.sum() / count.sum()
    # An event's square is the excess kurtosis times the variance, so normal outcomes have none.
    event = max((squares / (total.sum() + 1e-300) * squares).sum() - 3 * pooled, 0.0) if skew_matters else 0.0
    cautious = total + np.sqrt(total) * np.sqrt(event) + _EXTRA_EVENTS * event
    return np.asarray((cautious + _BORROWED_OUTCOMES * pooled) / (count + _BORROWED_OUTCOMES))


def sequence_critical_value(information: Floats, freedom: Floats, level: float) -> Floats:
    """Standard errors in the half-width of a confidence sequence; infinite while the data are too few.

    It is where a normal mixture over standardised effects, with the variance unknown, reaches 1 / (1 - level)
    (Lai, 1976; Wang and Ramdas, 2023). `information` is the number of equally randomised units that the data are worth.
    """
    prior_units = _TIGHTEST_AT / 8
    ratio = prior_units / (information + prior_units)
    root = ((1 - level) ** 2 * ratio) ** (1 / (freedom + 1))
    squared = np.divide(freedom * (1 - root), root - ratio, out=np.full(root.shape, np.inf), where=root > ratio)
    return np.asarray(np.sqrt(squared))
