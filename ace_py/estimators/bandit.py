"""Augmented inverse-probability weighting as an estimator, and a bandit's scores from its logged probabilities.

Arrays are (units, arms), with the units in the order of assignment.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ace_py.data.data import Data
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.estimators.aipw import EfficientAipw
from ace_py.estimators.analysed import randomised_rows
from ace_py.estimators.base import Contrasts, Effect, Estimator, Intervals, intervals, t_quantile
from ace_py.gp.linalg import Bools, Floats, Ints, one_thread
from ace_py.inference.sequence import critical_value, sequence_effects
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


class AipwScores:
    """The units that the study's coin assigned and whose outcomes are known, with their AIPW scores."""

    def __init__(self, design: Design, data: Data) -> None:
        self._design = design
        if reason := not_randomised(design):
            raise AceError(reason)
        assigned = randomised_rows(data)
        rows = assigned[known := data.is_completed[assigned]]
        chances = np.reshape([data.probabilities[row] for row in rows.tolist()], (len(rows), len(design.arms)))
        # Measured from the first outcome, so that rounding cannot pass for variation.
        response = data.response(rows)
        self._origin = response[:1]
        awaited, weights = np.isin(assigned, list(data.pending)), None
        if awaited.any():
            weights = waiting_weights(data.arm[assigned], awaited, data.arms)[known]
        self._log = log = AssignmentLog(data.arm[rows], response - self._origin, chances, weights)
        self.n, self.left_out = len(rows), len(data.completed) - len(rows)
        self.population = f"the {self.n} randomised units with outcomes"
        if not log.scored.any():
            arm = design.arms[int(log.taken[:-1].sum(axis=0).argmin())]
            raise AceError(
                f"The arm {arm!r} has too few outcomes from randomised units. "
                "The first in each arm start the outcome model, and the estimate comes from those that follow."
            )
        # With time among the covariates, a drift does not leave a rare arm's prediction stale.
        x, self._predictions = np.column_stack([data.compressed(data.x[rows]), np.flatnonzero(known)]), 0.0 * log.taken
        with one_thread():
            self._epochs = earlier_fits(log, x)
            for epoch, fit in self._epochs:
                self._predictions[epoch] = fit.mean(x[epoch])
        self._scores = log.scores(self._predictions)

    def effects(self, level: float, contrasts: Contrasts | None = None) -> list[Effect]:
        """Each contrast by adaptively weighted AIPW."""
        names, matrix = contrasts or Contrasts.of(self._design)
        return self._named("aipw", self._design.estimand_name, names, *self.intervals(matrix, level), level)

    def arm_values(self, level: float) -> list[Effect]:
        """The mean outcome had everyone been given each arm."""
        arms = list(self._design.arms)
        return self._named("aipw", "mean", arms, *self.intervals(np.eye(len(arms)), level), level)

    def sequence(self, level: float, contrasts: Contrasts | None = None) -> list[Effect]:
        """For each contrast, an interval that covers at every look at once, however many there are."""
        design, (names, matrix) = self._design, contrasts or Contrasts.of(self._design)
        # A unit's variance, against one that was randomised equally.
        inflation = (1 / self._log.probabilities) @ matrix.T**2 / (len(design.arms) * (matrix**2).sum(axis=1))
        worth, (value, variance, df) = (self._weights**2 * inflation).sum(axis=0), self._linear(matrix)
        found = intervals(value, variance, critical_value(worth, df, level), matrix, design.family)
        return sequence_effects(self._named("sequence", design.estimand_name, names, found, df, level), worth)

    def intervals(self, contrasts: Floats, level: float) -> tuple[Intervals, Floats]:
        """With their degrees of freedom."""
        value, variance, df = self._linear(contrasts)
        return intervals(value, variance, t_quantile(df, level), contrasts, self._design.family), df

    def _linear(self, contrasts: Floats) -> tuple[Floats, Floats, Floats]:
        average = weighted_average(self._scores, self._weights)
        variance, df = contrast_variance(average, self._log, self._predictions, contrasts, self._design.family)
        return contrasts @ average.value + self._origin * contrasts.sum(axis=1).round(9), variance, df

    @cached_property
    def _weights(self) -> Floats:
        """(units, 1). The arms share them, so that a drift cancels, and they give every unit about the same variance.

        They must not depend on a unit's own covariates, so an epoch takes the mean of the one before.
        """
        own = (1 / self._log.probabilities).mean(axis=1, keepdims=True) / len(self._design.arms)
        inflation, last = own.copy(), slice(self._epochs[0][0].start)
        for epoch, _ in self._epochs:
            inflation[epoch], last = own[last].mean(), epoch
        return np.asarray(self._log.importance / np.sqrt(inflation))

    def _named(
        self, estimator: str, estimand: str, names: list[str], found: Intervals, df: Floats, level: float
    ) -> list[Effect]:
        units = {"n": self.n, "population": self.population, "left_out": self.left_out}
        return found.effects(names, df, estimand=estimand, estimator=estimator, level=level, **units)


def not_randomised(design: Design) -> str | None:
    """Why the logged probabilities cannot support inference, if they cannot."""
    if not design.assigns:
        return f"The {design.scenario!r} scenario only observes the arms, so none was randomised."
    if design.floor == 0:
        return (
            "With floor=0 a unit's arm can be certain, so the logged probabilities cannot support inference. "
            "The estimators 'model' and 'difference' do not use them, but may be biased."
        )
    return None


def aipw_of(design: Design, data: Data) -> AipwScores | EfficientAipw:
    """A bandit's arms follow its outcomes, so it keeps each toss's own probability."""
    if reason := not_randomised(design):
        raise AceError(reason)
    return AipwScores(design, data) if design.traits.counts_regret else EfficientAipw(design, data)


class Aipw(Estimator):
    """For one look, at a size fixed beforehand."""

    name = "aipw"
    counts_clusters = True

    def unavailable(self, design: Design, data: Data) -> str | None:
        return not_randomised(design)

    def estimate(self, design: Design, data: Data, contrasts: Contrasts, level: float) -> list[Effect]:
        return self.answer(aipw_of(design, data), contrasts, level)

    def answer(self, scores: AipwScores | EfficientAipw, contrasts: Contrasts, level: float) -> list[Effect]:
        return scores.effects(level, contrasts)


class ConfidenceSequence(Aipw):
    """For any number of looks."""

    name = "sequence"

    def answer(self, scores: AipwScores | EfficientAipw, contrasts: Contrasts, level: float) -> list[Effect]:
        return scores.sequence(level, contrasts)
