"""Augmented inverse-probability weighting as an estimator, and a bandit's scores from its logged probabilities.

Arrays are (units, arms), with the units in the order of assignment.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ace_py.allocation.bandits import Tuning, policy_of
from ace_py.allocation.coin import with_floor
from ace_py.data import Data
from ace_py.design import Design
from ace_py.errors import AceError
from ace_py.estimators.analysed import randomised_rows
from ace_py.estimators.base import Contrasts, Effect, Estimator, Intervals, intervals, t_quantile
from ace_py.estimators.efficient import EfficientAipw
from ace_py.estimators.sequence import critical_value, sequence_effects
from ace_py.maths.beliefs import Normal
from ace_py.maths.linalg import Bools, Floats, Ints, blocks, one_thread
from ace_py.maths.linear import LinearFit, Moments, with_outcomes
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
    came, given = (np.bincount(cell, each, _PERIODS * arms).reshape(-1, arms) + 0.25 for each in (~awaited, None))
    shares = came / given
    return np.asarray((shares.min(axis=1, keepdims=True) / shares).ravel()[cell])


def earlier_means(log: AssignmentLog) -> Floats:
    """Predictions without covariates: each arm's mean over the earlier units."""
    by_arm = log.taken * log.outcomes[:, None]
    return np.asarray((by_arm.cumsum(axis=0) - by_arm) / np.maximum(log.earlier, 1))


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
        (self._steps,) = np.nonzero(known := data.is_completed[assigned])
        rows = assigned[known]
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
        self._x = data.compressed(data.x[rows])
        self._epochs = []
        self._predictions = earlier_means(log)
        if self._x.shape[1]:
            with one_thread():
                self._epochs = earlier_fits(log, self._x)
                for epoch, fit in self._epochs:
                    self._predictions[epoch] = fit.mean(self._x[epoch])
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
        design, log, found, dfs, worth = self._design, self._log, [], [], []
        names, matrix = contrasts or Contrasts.of(design)
        for contrast in matrix[:, None]:
            # A unit's variance, against one that was randomised equally.
            inflation = (1 / log.probabilities) @ contrast.T**2 / (len(design.arms) * (contrast**2).sum())
            # All arms share the weights, so that the contrast is one martingale. They may not depend on covariates.
            weights = log.importance * (1.0 if self._epochs else inflation**-0.5)
            average = weighted_average(self._scores, weights)
            variance, df = contrast_variance(average, log, self._predictions, contrast, design.family)
            dfs.append(df)
            worth.append((weights**2 * inflation).sum(axis=0))
            critical = critical_value(worth[-1], df, level)
            value = contrast @ average.value + contrast.sum().round(9) * self._origin  # A ratio needs arms' own means.
            found.append(intervals(value, variance, critical, contrast, design.family))
        effects = self._named(
            "sequence", design.estimand_name, names, Intervals(*np.hstack(found)), np.hstack(dfs), level
        )
        return sequence_effects(effects, np.hstack(worth))

    def intervals(self, contrasts: Floats, level: float) -> tuple[Intervals, Floats]:
        """With their degrees of freedom."""
        log, family = self._log, self._design.family
        total = contrasts.sum(axis=1).round(9)
        if self._epochs:
            average = self._contextual_average()
        else:
            # Hadad and others' constant allocation needs no horizon, so an estimate can be made at any time.
            average = weighted_average(self._scores, log.importance * log.probabilities**0.5)
        variance, df = contrast_variance(average, log, self._predictions, contrasts, family)
        value = contrasts @ average.value + self._origin * total
        return intervals(value, variance, t_quantile(df, level), contrasts, family), df

    def _contextual_average(self) -> Average:
        """The weights are sqrt(e), with e the policy's probabilities on the linear model as each epoch began.

        Any weights fixed beforehand are valid, so that model also stands in for a GP.
        """
        design, start = self._design, self._epochs[0][0].start
        policy, weights = policy_of(design.allocator), []
        parts = [self._x[start:][rows] for rows in blocks(self.n - start, 8 * len(design.arms))]
        for epoch, fit in self._epochs:
            step = int(self._steps[epoch.start])
            tuning = Tuning(design.alpha, design.epsilon, step)
            chances = np.concatenate([policy(Normal(design.sign * fit.mean(x), fit.sd(x)), tuning) for x in parts])
            weights.append(np.sqrt(with_floor(chances, design.floor_at(step))))
        epoch_of = np.repeat(np.arange(len(weights)), [epoch.stop - epoch.start for epoch, _ in self._epochs])
        # These weights sum to 1 only on average, so without centring the result would depend on the outcome's origin.
        importance = self._log.importance[start:] / self._log.importance[start:].mean()
        centre = (importance * self._scores[start:]).mean(axis=0)
        centred = importance * (self._scores[start:] - centre)
        value, weight, influence = contextual_average(centred, np.array(weights), epoch_of)
        by_unit = importance * weight, influence
        return Average(centre + value, *(np.pad(part, ((start, 0), (0, 0))) for part in by_unit))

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
