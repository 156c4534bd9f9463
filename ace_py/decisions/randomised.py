"""Estimates that rest on the logged probabilities, and so hold whether or not any model is right."""

import numpy as np

from ace_py.decisions.coin import with_floor
from ace_py.decisions.effect import Effect
from ace_py.decisions.engine import Engine
from ace_py.decisions.follow_up import FollowUp
from ace_py.decisions.intervals import Intervals, intervals, t_quantile
from ace_py.decisions.weighting import Weighting, weights_label
from ace_py.errors import AceError
from ace_py.maths import aipw
from ace_py.maths.arrays import Floats
from ace_py.maths.beliefs import Normal
from ace_py.maths.linalg import blocks, one_thread
from ace_py.maths.policies import POLICIES, Tuning, uniform


class Randomised:
    """The units that the study's coin assigned and whose outcomes are known, with their AIPW scores."""

    def __init__(self, engine: Engine, due: int | None = None) -> None:
        """Only the first `due` units count: by default, those whose outcomes are due under every arm."""
        self._design = design = engine.design
        records = engine.records
        if not design.assigns:
            raise AceError(f"The {design.scenario!r} scenario only observes the arms, so none was randomised.")
        if design.floor == 0:
            raise AceError(
                "With floor=0 a unit's arm can be certain, so the logged probabilities cannot support inference. "
                "The estimators 'model' and 'difference' do not use them, but may be biased."
            )
        follow_up = FollowUp(records)
        assigned = follow_up.rows[: follow_up.due if due is None else due]
        # A unit with a wild covariate cannot be predicted, and its one residual could outweigh all the others.
        # Leaving it out biases no comparison, since its covariates were fixed before its coin was tossed.
        predictable = ~np.isin(assigned, [row for row, _ in records.wild])
        (self._steps,) = np.nonzero(~np.isnan(records.outcome[assigned]) & predictable)
        rows = assigned[self._steps]
        chances = np.reshape([records.probabilities[row] for row in rows.tolist()], (len(rows), len(design.arms)))
        # Measured from the first outcome, so that rounding cannot pass for variation.
        self._origin = records.outcome[rows[:1]]
        weights = None
        if len(rows) and (design.estimand != "ate" or design.weights is not None):
            weights = Weighting(design, records.x[:0], rows[:0]).weights(records.units(rows))
        self._log = log = aipw.Log(records.arm[rows], records.outcome[rows] - self._origin, chances, weights)
        self.n, self.left_out = len(rows), len(records.told) - len(rows)
        self.population = f"the {self.n} randomised units with outcomes{weights_label(design)}"
        if not log.scored.any() or (weights is not None and not (log.scored & log.taken).any(axis=0).all()):
            counted = log.scored & log.taken if log.scored.any() else log.taken[:-1]
            arm = design.arms[int(counted.sum(axis=0).argmin())]
            raise AceError(
                f"The arm {arm!r} has too few outcomes from randomised units. "
                "The first in each arm start the outcome model, and the estimate comes from those that follow."
            )
        self._x = records.x[rows]
        self._epochs = []
        self._predictions = aipw.earlier_means(log)
        if self._x.shape[1]:
            with one_thread():
                self._epochs = aipw.earlier_fits(log, self._x)
                for epoch, fit in self._epochs:
                    self._predictions[epoch] = fit.mean(self._x[epoch])
        self._scores = log.scores(self._predictions)

    def effects(self, level: float) -> list[Effect]:
        """Each contrast by AIPW, adaptively weighted in a bandit."""
        design = self._design
        found = self.intervals(design.contrast_matrix, level)
        return self._named("aipw", design.estimand, design.contrast_names, found, level)

    def arm_values(self, level: float) -> list[Effect]:
        """The mean outcome had everyone been given each arm."""
        arms = list(self._design.arms)
        return self._named("aipw", "mean", arms, self.intervals(np.eye(len(arms)), level), level)

    def sequence(self, level: float) -> list[Effect]:
        """For each contrast, an interval that covers at every look at once, however many there are."""
        design, log, found = self._design, self._log, []
        for contrast in design.contrast_matrix[:, None]:
            # A unit's variance, against one that was randomised equally.
            inflation = (1 / log.probabilities) @ contrast.T**2 / (len(design.arms) * (contrast**2).sum())
            # All arms share the weights, so that the contrast is one martingale. They may not depend on covariates.
            steady = design.scenario == "bandit" and not self._epochs
            weights = log.importance * (inflation**-0.5 if steady else 1.0)
            average = aipw.weighted_average(self._scores, weights)
            variance, freedom = aipw.contrast_variance(average, log, self._predictions, contrast, design.binary)
            critical = aipw.sequence_critical_value((weights**2 * inflation).sum(axis=0), freedom, level)
            found.append(intervals(contrast @ average.value, variance, critical, contrast, design.binary))
        return self._named("sequence", design.estimand, design.contrast_names, Intervals(*np.hstack(found)), level)

    def intervals(self, contrasts: Floats, level: float) -> Intervals:
        log, binary, bandit = self._log, self._design.binary, self._design.scenario == "bandit"
        total = contrasts.sum(axis=1).round()
        if bandit and self._epochs:
            average = self._contextual_average()
        else:
            # Hadad and others' constant allocation needs no horizon, so an estimate can be made at any time.
            average = aipw.weighted_average(self._scores, log.importance * log.probabilities ** (0.5 if bandit else 0))
        # Skew cancels in a contrast between arms of like size, but not in one arm's value or after a bandit.
        skew_matters = bandit or bool(total.any())
        variance, freedom = aipw.contrast_variance(average, log, self._predictions, contrasts, binary, skew_matters)
        value = contrasts @ average.value + self._origin * total
        return intervals(value, variance, t_quantile(freedom, level), contrasts, binary)

    def _contextual_average(self) -> aipw.Average:
        """The weights are sqrt(e), with e the policy's probabilities on the linear model as each epoch began.

        Any weights fixed beforehand are valid, so that model also stands in for a GP.
        """
        design, start = self._design, self._epochs[0][0].start
        policy, weights = POLICIES.get(design.method_name, uniform), []
        parts = [self._x[start:][rows] for rows in blocks(self.n - start, 8 * len(design.arms))]
        for epoch, fit in self._epochs:
            step = int(self._steps[epoch.start])
            tuning = Tuning(design.alpha, design.epsilon, step)
            chances = np.concatenate([policy(Normal(design.sign * fit.mean(x), fit.sd(x)), tuning) for x in parts])
            weights.append(np.sqrt(with_floor(chances, design.floor_at(step))))
        epoch_of = np.repeat(np.arange(len(weights)), [epoch.stop - epoch.start for epoch, _ in self._epochs])
        # These weights sum to 1 only on average, so without centring the result would depend on the outcome's origin.
        centre = self._scores[start:].mean(axis=0)
        value, *by_unit = aipw.contextual_average(self._scores[start:] - centre, np.array(weights), epoch_of)
        return aipw.Average(centre + value, *(np.pad(part, ((start, 0), (0, 0))) for part in by_unit))

    def _named(self, estimator: str, estimand: str, names: list[str], found: Intervals, level: float) -> list[Effect]:
        units = {"n": self.n, "population": self.population, "left_out": self.left_out}
        return found.effects(names, estimand=estimand, estimator=estimator, level=level, **units)
