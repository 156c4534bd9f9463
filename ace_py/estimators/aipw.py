"""AIPW for studies that aim at precision: the model's leave-one-out predictions, corrected by calibrated residuals.

mean_a = sum_i w_i m_a(x_i) + sum_i g_ia (y_i - m_a(x_i)). The first sum is over all the randomised units, and the
second over those seen in arm a. The weights g follow the long-run chance of being seen there, and not one toss's.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ace_py.data.data import Data
from ace_py.data.sources import levels_of
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.estimators.analysed import randomised_rows
from ace_py.estimators.base import Contrasts, Effect, intervals, kept, t_quantile
from ace_py.estimators.calibration import calibrated, candidate_terms, selected_terms, within_range
from ace_py.estimators.model import FittedModel, fitted_model
from ace_py.estimators.propensity import known_weights, weights_label
from ace_py.gp.inference import MOST_TUNED, Estimate, totals
from ace_py.gp.linalg import Bools, Floats, Ints, one_thread
from ace_py.inference.scales import score_limits
from ace_py.inference.sequence import critical_value, sequence_effects
from ace_py.inference.subgroups import restricted
from ace_py.models.sampled import DrawsModel

LEAST_OUTCOMES = 2
ArmMeans = dict[int, tuple[float, Floats, float, float]]
"""For each arm: its mean, the influences on it, their degrees of freedom, and the least variance that it can have."""


def clusters_of(data: Data, rows: Ints) -> Ints | None:
    """The cluster of each row, numbered from 0; or None where units are assigned one by one."""
    return np.unique(data.cluster[rows], return_inverse=True)[1] if data.leaders and len(rows) else None


def randomised_model(design: Design, data: Data) -> FittedModel:
    """The model of the randomised units alone, so that no added outcome moves the estimate."""
    if isinstance(design.outcome_model, DrawsModel):  # It could leave a unit out only by sampling again.
        design = design.with_method(design.method, model="joint")
    randomised = np.isin(np.arange(data.size), list(data.probabilities))
    if randomised[data.completed].all():
        return fitted_model(design, data)
    return FittedModel(design, restricted(data, randomised))


class Predictions(NamedTuple):
    """Each arm's expected outcome (units, arms), none of which rests on the unit's own outcome."""

    means: Floats
    optimism: float = 1.0
    """How much the residuals' variance understates a new unit's, since they also tuned the hyperparameters."""

    @classmethod
    def of(cls, design: Design, data: Data, rows: Ints) -> "Predictions":
        model = randomised_model(design, data)
        fitted, inference = model.leave_one_out()[0], model.inference
        means, place = np.empty((len(rows), data.arms)), np.full(data.size, -1)
        place[fitted] = np.arange(len(fitted))
        used = place[rows] >= 0
        with one_thread(len(fitted)):
            found = inference.held_out(clusters_of(data, fitted))
            means[used] = (found + (data.response(fitted) - inference.sample.y)[:, None])[place[rows[used]]]
            if not used.all():
                means[~used] = model.arm_means(data.x[rows[~used]])
                if data.source[rows].any():  # The model answers for one period.
                    levels = levels_of(data, rows[data.is_completed[rows]].tolist())
                    means[~used] += levels[data.source[rows[~used]], None]
        tuned = min(inference.parameters.get("tuned", 0.0), MOST_TUNED) if inference.parameters else 0.0
        return cls(means, 1 / (1 - tuned))


class EfficientAipw:
    """The randomised units, or those of them `among` a subgroup (a mask of the data's rows)."""

    def __init__(
        self,
        design: Design,
        data: Data,
        among: Bools | None = None,
        predictions: Predictions | None = None,
    ) -> None:
        self._design, self._data, self._given = design, data, predictions
        self._randomised = rows = randomised_rows(data)
        self._rows = rows = rows if among is None else rows[among[rows]]
        self._known = data.is_completed[rows]
        self.n = int(self._known.sum())
        self.left_out = (len(data.completed) if among is None else int(among[data.completed].sum())) - self.n
        whom = f"the {len(rows)} randomised units{' with outcomes' * (self.n == len(rows))}"
        self.population = whom + weights_label(design)
        self._weight = np.ones(len(rows))
        if len(rows) and (design.estimand != "ate" or design.weights is not None):
            self._weight = known_weights(design, data.units(rows))
        self._seen = 1.0 * (data.arm[rows, None] == np.arange(data.arms)) * self._known[:, None]
        if data.own_rule and len(rows):  # It may follow anything, so each toss's own chance counts.
            self._seen /= np.array([data.probabilities[row][data.arm[row]] for row in rows.tolist()])[:, None]

    def effects(self, level: float, contrasts: Contrasts | None = None) -> list[Effect]:
        names, matrix = contrasts or Contrasts.of(self._design)
        return self._named("aipw", self._design.estimand_name, names, matrix, level, partial(t_quantile, level=level))

    def arm_values(self, level: float) -> list[Effect]:
        """The mean outcome had everyone been given each arm."""
        arms, family = list(self._design.arms), self._design.family
        found = self._named("aipw", "mean", arms, np.eye(len(arms)), level, partial(t_quantile, level=level))
        for arm, (each, least, most) in enumerate(zip(found, *family.contrast_bounds(np.eye(len(arms))), strict=True)):
            if least == 0 and np.isfinite(each.se):  # With few events, a symmetric interval ends too near the bound.
                z = t_quantile(np.array(each.df), level) * np.array([-1, 1])
                lower, upper = score_limits(np.array(each.value), np.array(each.se), z, most).tolist()
                found[arm] = replace(each, lower=lower, upper=upper)
        return found

    def sequence(self, level: float, contrasts: Contrasts | None = None) -> list[Effect]:
        """For each contrast, an interval that covers at every look at once, however many there are."""
        names, matrix = contrasts or Contrasts.of(self._design)
        information = np.full(len(names), float(self.n))
        critical = partial(critical_value, information, level=level)
        effects = self._named("sequence", self._design.estimand_name, names, matrix, level, critical)
        return sequence_effects(effects, information)

    def check_outcomes(self, contrasts: Floats) -> None:
        """Refuses if an arm that they compare has too few."""
        for arm in np.flatnonzero(contrasts.any(axis=0) & (self._counts < LEAST_OUTCOMES))[:1]:
            raise AceError(
                f"The arm {self._design.arms[arm]!r} has too few outcomes from randomised units. "
                f"It needs {LEAST_OUTCOMES}, and has {self._counts[arm]}."
            )

    def linear(self, contrasts: Floats) -> Estimate:
        self.check_outcomes(contrasts)
        found = []
        for contrast in contrasts:
            (arms,) = np.nonzero(contrast)
            fits = (self._arm_means[arm] for arm in arms.tolist())
            means, influences, dfs, least = map(np.array, zip(*fits, strict=True))
            c = contrast[arms]
            parts = c**2 * np.maximum((influences**2).sum(axis=1) * self._varies, least)
            shares = parts / (parts.sum() + 1e-300) + 1e-30
            variance = parts.sum() * self._predictions.optimism
            df = shares.sum() ** 2 / (shares**2 / dfs).sum()  # Welch and Satterthwaite
            found.append((c @ means, variance, df))
        return Estimate(*map(np.array, zip(*found, strict=True)))

    @cached_property
    def _counts(self) -> Ints:
        """Each arm's units, or clusters, that have an outcome and a weight."""
        return np.asarray(np.count_nonzero(totals(self._seen * (self._weight > 0)[:, None], self._cluster), axis=0))

    @cached_property
    def _arm_means(self) -> ArmMeans:
        """The whole study's serve every contrast, scale and level."""
        if self._given or len(self._rows) < len(self._randomised):
            return self._corrected()
        return kept(self._design, self._data, EfficientAipw, self._corrected, len(self._rows))

    def _corrected(self) -> ArmMeans:
        used, arms = self._weight > 0, np.flatnonzero(self._counts >= LEAST_OUTCOMES)
        data, rows, known = self._data, self._rows[used], self._known[used]
        means, seen, weight = self._predictions.means[used], self._seen[used][:, arms], self._weight[used]
        weight = weight / weight.mean()
        residual = np.zeros(len(rows))
        residual[known] = data.response(rows[known]) - means[known, data.arm[rows[known]]]
        # The newest units often lack outcomes. So the arms are made alike in time, and are not projected beyond it.
        periods = data.source[rows, None] == np.unique(data.source[rows])[1:]
        timing = np.where(known[:, None], np.column_stack([np.flatnonzero(used), periods]), np.nan)
        gaps = np.isnan(data.x[rows])
        offered = candidate_terms(
            np.column_stack([data.compressed(data.x[rows]), gaps, timing, data.cost[rows], weight])
        )
        cluster = None if self._cluster is None else self._cluster[used]
        with one_thread():
            terms = selected_terms(offered, seen, residual, weight, cluster)
            corrections = [calibrated(terms, each, residual, weight, cluster) for each in seen.T]
        found, family = {}, self._design.family
        for arm, own, (value, influence, df) in zip(arms.tolist(), seen.T > 0, corrections, strict=True):
            mean = held = weight @ means[:, arm] / len(rows) + value
            if cluster is not None:
                held = within_range(mean, data.response(rows[own]), weight[own], cluster[own], family.bounds)
            least = family.least_variance(data.values[rows[own]])
            found[arm] = held, np.append(influence, mean - held), df, least  # What is cut off is one more error.
        return found

    @cached_property
    def _cluster(self) -> Ints | None:
        return clusters_of(self._data, self._rows)

    @cached_property
    def _predictions(self) -> Predictions:
        """Those of all the randomised units are made once, for every subgroup."""
        if self._given:
            return self._given
        design, data, rows = self._design, self._data, self._randomised
        everyone = kept(design, data, Predictions, partial(Predictions.of, design, data, rows), len(rows))
        return everyone._replace(means=everyone.means[np.isin(rows, self._rows)])

    @cached_property
    def _varies(self) -> bool:
        """Equal outcomes leave residuals of rounding alone, which must not pass for knowledge of the noise."""
        return not self._design.family.free_noise or bool(np.ptp(self._data.response(self._rows[self._known])))

    def _named(
        self,
        estimator: str,
        estimand: str,
        names: list[str],
        matrix: Floats,
        level: float,
        critical: Callable[[Floats], Floats],
    ) -> list[Effect]:
        value, variance, df = self.linear(matrix)
        units = {"n": self.n, "population": self.population, "left_out": self.left_out}
        found = intervals(value, variance, critical(df), matrix, self._design.family)
        return found.effects(names, df, estimand=estimand, estimator=estimator, level=level, **units)
