"""Estimates for a secondary outcome, and for the types whose responses are pseudo-outcomes.

Each is an ordinary estimator's, on a view of the study in which the wanted responses stand as its outcome.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from ace_py.data.data import SINGLES, Data
from ace_py.design.design import Design, one_against_the_rest
from ace_py.errors import AceError
from ace_py.estimators.analysed import lags
from ace_py.estimators.base import Contrasts, Effect, Estimator, intervals, kept, p_values, t_quantile
from ace_py.estimators.propensity import Weighting
from ace_py.gp.inference import LEAST_DF
from ace_py.gp.linalg import Floats
from ace_py.inference.boundaries import root
from ace_py.inference.follow_up import check_times
from ace_py.inference.scales import Scale
from ace_py.outcomes import Outcome, Pairwise, PseudoOutcome
from ace_py.outcomes.survival import Cox

View = tuple[Design, Data]
Run = Callable[[Estimator, Design, Data, Contrasts, float], list[Effect]]
_LEAST_CHANCE = 0.02


def secondary_view(design: Design, data: Data, name: str) -> View:
    """The study as if this secondary outcome were its primary one."""

    def make() -> View:
        endpoint = design.endpoints[name]
        values: dict[str, Any] = design.values | endpoint.settings() | {"secondary": None}
        return Design(design.scenario, **values, _inherited="all"), data.seen_as(endpoint.family, name)

    return kept(design, data, ("secondary", name), make, dict(data.secondary.get(name, {})))


def pseudo_effects(
    design: Design, data: Data, estimator: Estimator, run: Run, contrasts: Contrasts, level: float, scale: Scale
) -> list[Effect]:
    """`run` applies the `estimator` to one view."""
    # Sources, strata, clusters and a trend need least squares, and the textbook's formulas have none of them.
    plain = estimator.name == "difference" and not (
        design.cluster or design.strata or lags(data) or np.ptp(data.source[data.completed] if data.completed else 0)
    )
    own = design.family.on_scale(scale.name)
    family = own or design.family
    if not family.pairwise:
        check_follow_up(design, data, family, contrasts.matrix)

    def estimate(family: Outcome, contrasts: Contrasts) -> list[Effect]:
        weighs = not estimator.needs_alike_arms
        view = view_as(design, data, family, weighs)
        effects = run(estimator, *view, contrasts, level)
        return _unadjusted(effects, view[1], contrasts, level) if plain else effects

    def between_arms(name: str, row: Floats) -> Effect:
        served, paired = one_against_the_rest(name, row), cast(Pairwise, family)
        paired = paired if len(row) == 2 else replace(paired, contrast=served)
        # A ratio compares the two sides' averages, whatever the size of the coefficients.
        one, test = Contrasts([name], row[None] / (-min(served) if family.logged else 1)), paired.tested_by()
        cox = _cox(data, row) if test and np.count_nonzero(row) == 2 else None
        one_sided = cox is not None and cox.had_event.sum() == 1
        check_follow_up(design, data, test if test and one_sided else paired, row[None])
        (effect,) = estimate(paired, one)
        if test:
            (tested,) = estimate(test, one)
            p = float(p_values(np.array(cox.log_rank()), np.array(np.inf))) if cox and plain else tested.p_value
            effect = replace(effect, p_value=p)
        if cox and one_sided:
            effect = _one_sided(effect, cox)
        if not family.logged:
            return effect
        with np.errstate(over="ignore"):
            value, lower, upper = np.exp([effect.value, effect.lower, effect.upper]).tolist()
        return replace(effect, value=value, lower=lower, upper=upper, scale=scale.name)

    if family.pairwise:
        return list(map(between_arms, *contrasts))
    if own is None:
        return scale.effects(design, data, partial(estimate, family), contrasts)
    return [replace(effect, scale=scale.name) for effect in estimate(family, contrasts)]


def check_follow_up(design: Design, data: Data, family: Outcome, contrasts: Floats) -> None:
    """Raises unless every source's values in the compared arms allow an estimate of this type."""
    check_times(design, data, family.horizon)
    groups, compared = data.groups() if family.pooled else {}, np.flatnonzero(contrasts.any(axis=0))
    for source, rows in groups.items():
        if source == SINGLES and len(groups) > 1:
            continue
        values = {design.arms[arm]: data.values[rows[data.arm[rows] == arm]] for arm in compared.tolist()}
        values = {arm: own for arm, own in values.items() if len(own)}
        reason = family.unready(values) if values else None
        if reason and (family.logged or not data.simulated):
            raise AceError(reason)


def holm(p: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment. A test that could not be made counts as one with a p-value of 1."""
    given = np.nan_to_num(np.array(p, float), nan=1.0)
    order, adjusted = np.argsort(given), np.empty(len(given))
    adjusted[order] = np.maximum.accumulate(given[order] * np.arange(len(given), 0, -1))
    return list(np.where(np.isnan(p), np.nan, np.minimum(adjusted, 1)).tolist())


def view_as(design: Design, data: Data, family: Outcome, weighs: bool) -> View:
    """The study with this type's responses. If it `weighs`, pseudo-outcomes are about the estimand's population."""
    weighs = weighs and family.pooled and not (design.assigns and design.estimand == "ate" and design.weights is None)
    if family == data.family and not weighs:
        return design, data

    def make() -> View:
        view = data.seen_as(family)
        with suppress(AceError):  # The weights only refine the responses, and the estimator reports what they lack.
            view.balance = _balance(design, data) if weighs and data.completed else None
        seen = copy(design)
        vars(seen)["family"] = family
        return seen, view

    return kept(design, data, (family, weighs), make)


def _balance(design: Design, data: Data) -> Floats:
    """Weights under which each arm is like the estimand's population, so that the linearisation is about the truth."""
    rows = np.array(data.completed)
    units, weighting = data.units(rows), Weighting(design, data.x[rows], data.arm[rows])
    weights, balance = weighting.weights(units) * len(rows) + 1e-6, np.ones(data.size)
    if not design.assigns:
        second = weighting.propensity(units)
        weights = weights / np.maximum(np.where(data.arm[rows] == 1, second, 1 - second), _LEAST_CHANCE)
    balance[rows] = weights
    return balance


def _unadjusted(effects: list[Effect], data: Data, contrasts: Contrasts, level: float) -> list[Effect]:
    """With the field's usual standard errors, such as Greenwood's. The degrees of freedom count their terms.

    That count is at most n / 3, as normal errors would make it.
    """
    rows, family = data.completed, cast(PseudoOutcome, data.family)
    value, influence = family.linearised(data.values[rows], data.arm[rows], np.ones(len(rows)))
    means = np.bincount(data.arm[rows], value, data.arms) / np.bincount(data.arm[rows], minlength=data.arms).clip(1)
    terms = (contrasts.matrix[:, data.arm[rows]] * influence) ** 2
    shares = terms / (terms.sum(axis=1, keepdims=True) + 1e-300)
    df = np.clip(1 / ((shares**2).sum(axis=1) + 1e-300), LEAST_DF, max(len(rows) / 3, LEAST_DF))
    found = intervals(contrasts.matrix @ means, terms.sum(axis=1), t_quantile(df, level), contrasts.matrix, family)
    names = (*found._fields, "df", "p_value")
    figures = np.array([*found, df, p_values(found.value / found.se, df)]).T.tolist()
    return [replace(effect, **dict(zip(names, own, strict=True))) for effect, own in zip(effects, figures, strict=True)]


def _cox(data: Data, contrast: Floats) -> Cox | None:
    """Of the two arms that it compares, unadjusted, if they have outcomes."""
    rows = [row for row in data.completed if contrast[data.arm[row]]]
    time, event = data.values[rows].T
    return Cox(time, event, contrast[data.arm[rows]] > 0, np.ones(len(rows))) if rows else None


def _one_sided(effect: Effect, cox: Cox) -> Effect:
    """With events in one arm alone, the log hazard ratio is infinite, and its interval ends where a score test rejects.

    The score is scaled to give the `effect`'s own p-value at no effect, so that clusters and covariates count.
    """
    from scipy.special import ndtri

    side, far = (1 if cox.had_event[1] else -1), 30.0
    critical = abs(cox.score_statistic(0.0) * ndtri((1 - effect.level) / 2))
    z = abs(ndtri(max(effect.p_value, 1e-300) / 2))

    def excess(beta: float) -> float:
        return float(side * cox.score_statistic(beta) * z - critical)

    end = root(excess, 0.0, far) if excess(-far) * excess(far) < 0 else -side * np.inf
    lower, upper = sorted([end, side * np.inf])
    return replace(effect, value=side * np.inf, se=np.inf, lower=lower, upper=upper, df=np.nan)
