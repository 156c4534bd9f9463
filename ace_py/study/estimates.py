"""A study's estimates: of each outcome, within subgroups, and allowing for its planned looks."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import takewhile
from math import nan
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ace_py import checks
from ace_py.errors import AceError, notify
from ace_py.estimators.bandit import not_randomised
from ace_py.estimators.base import Contrasts, Effect, Estimator
from ace_py.estimators.least_squares import why_confounded
from ace_py.estimators.pseudo import holm, secondary_view
from ace_py.estimators.registry import ESTIMATORS, AnyEstimator, estimates, estimator_named
from ace_py.gp.linalg import Bools
from ace_py.inference.monitoring import after_looks
from ace_py.inference.scales import scale_named
from ace_py.inference.subgroups import SubgroupEffect, subgroup_effects
from ace_py.study.events import State
from ace_py.study.notes import notes_on
from ace_py.wording import function

MODEL_BESIDE_A_BANDIT = 1000
"""Outcomes up to which a Gaussian process is quick enough to fit without being asked for."""

MOST_NUMBERS = 10
"""A column of numbers with more values than this is a measurement, and not a set of groups."""

_UNADJUSTED = ", with no allowance for the planned looks"
AnyEffect = TypeVar("AnyEffect", bound=Effect)


def estimate(
    state: State, contrast: Any, level: float, estimator: AnyEstimator, scale: str | None = None, outcome: Any = None
) -> Effect:
    effect = _of_contrast(view := about(state, outcome), contrast, level, estimator, scale)
    return _announced([effect] if view is state else _with_holm(state, [effect], estimator))[0]


def _of_contrast(state: State, contrast: Any, level: float, estimator: AnyEstimator, scale: str | None) -> Effect:
    design = state.design
    names = design.contrast_names
    if contrast is None and len(names) > 1:
        raise AceError(
            f"Name one contrast of {', '.join(map(repr, names))}, or use {function('estimates')}() for them all."
        )
    if contrast is not None and contrast not in names:
        (wanted,) = checks.contrasts([contrast], design.arms).values()
        matches = [name for name, coefficients in design.contrasts.items() if coefficients == wanted]
        if not matches:
            return effects_by(state, level, estimator, [contrast], scale)[0]
        contrast = matches[0]
    if (state.data.changed_course or design.family.pooled) and contrast is not None:  # Other arms may not be ready.
        return effects_by(state, level, estimator, {contrast: design.contrasts[contrast]}, scale)[0]
    return effects_by(state, level, estimator, scale=scale)[0 if contrast is None else names.index(contrast)]


def effects_on(state: State, /, outcome: Any = None, **arguments: Any) -> list[Effect]:
    """`effects_by` for the named outcome, with the warnings that go with its estimates."""
    return _announced(effects_by(about(state, outcome), **arguments))


def _announced(effects: list[AnyEffect]) -> list[AnyEffect]:
    """Warns once of each of their notes."""
    for note in dict.fromkeys(note for effect in effects for note in effect.notes):
        notify(note)
    return effects


def unmonitored(state: State, effects: list[AnyEffect], estimator: Estimator | None = None) -> list[AnyEffect]:
    """With the study's notes, for effects that no planned look tested."""
    notes, words = notes_on(state, estimator), _UNADJUSTED * bool(state.looks)
    return [replace(effect, notes=notes, population=effect.population + words) for effect in effects]


def _with_holm(state: State, effects: list[Effect], estimator: AnyEstimator) -> list[Effect]:
    """A secondary outcome's effects. Those that are in the family of `secondary_effects` gain their adjustment."""
    family = (
        secondary_effects(state, partial(effects_by, estimator=estimator))[0]
        if effects[0].scale == "difference"
        else []
    )
    adjusted = {(each.outcome, each.contrast, each.estimator): each.p_holm for each in family}
    return [
        replace(each, p_holm=adjusted.get((each.outcome, each.contrast, each.estimator), np.nan)) for each in effects
    ]


def main_estimator(state: State) -> str:
    """Only the model reaches a given population, and only AIPW is tested at planned looks."""
    if state.data.population is not None:
        return "model"
    return "aipw" if state.design.interims else state.design.traits.estimators[0]


def effects_by(
    state: State,
    level: float = 0.95,
    estimator: AnyEstimator = None,
    contrasts: Any = None,
    scale: str | None = None,
) -> list[Effect]:
    """The design's contrasts, unless others are given, by one estimator."""
    chosen = estimator_named(main_estimator(state) if estimator is None else estimator, state.design)
    if state.data.population is not None and chosen.about_enrolled:
        raise AceError(
            f"The {chosen.name!r} estimator is about the enrolled units, so it cannot honour the study's population. "
            "Only the model reaches units that were never enrolled."
        )
    effects, notes = estimates(state.design, state.data, level, chosen, contrasts, scale), notes_on(state, chosen)
    return [replace(effect, notes=notes) for effect in allowing_for_looks(state, effects, contrasts)]


def contrast_within(
    state: State, contrast: Any, level: float, estimator: AnyEstimator, scale: str | None, by: str, outcome: Any
) -> list[SubgroupEffect]:
    """`effects_within` for one contrast of the named outcome, with the warnings that go with its estimates."""
    return _announced(effects_within(about(state, outcome), by, level, estimator, scale, [contrast]))


def effects_within(
    state: State, by: str, level: float, estimator: AnyEstimator, scale: str | None, contrasts: Any = None
) -> list[SubgroupEffect]:
    """Within each subgroup of a covariate, by one estimator: by default AIPW, where the study randomises."""
    design, data, level = state.design, state.data, checks.level(level)
    if data.population is not None:
        raise AceError(
            "Subgroups are of the study's own units, so they cannot honour its population. Use unit_effects."
        )
    randomised = data.probabilities and not not_randomised(design)
    chosen = estimator_named("aipw" if estimator is None and randomised else estimator, design)
    if reason := chosen.unavailable(design, data):
        raise AceError(reason)
    scale = scale_named(scale, design).name
    within = partial(estimates, design, data, level, chosen, contrasts, scale)
    return unmonitored(state, subgroup_effects(*subgroups(state, by), within), chosen)


def all_effects(
    state: State,
    level: float,
    estimator: AnyEstimator,
    scale: str | None = None,
    by: str | None = None,
    outcome: Any = None,
) -> list[Effect]:
    """Of the named outcome. With no outcome, scale or subgroups named, the secondary outcomes follow the primary."""
    view = about(state, outcome)
    effects = _by_each_estimator(view, level, estimator, scale, by)
    if by is not None or (view is state and (outcome is not None or scale is not None)):
        return _announced(effects)
    if view is not state:
        return _announced(_with_holm(state, effects, estimator))
    others, reasons = secondary_effects(state, partial(effects_by, level=level, estimator=estimator))
    for name, reason in reasons.items():
        notify(f"There is no estimate for {name!r}. {reason}")
    return _announced(effects + others)


def _by_each_estimator(
    state: State, level: float, estimator: AnyEstimator, scale: str | None, by: str | None
) -> list[Effect]:
    """By the named estimator; or else by the default, and then by each other one that applies and is not biased."""
    if by is not None:
        return list(effects_within(state, by, level, estimator, scale))
    effects = effects_by(state, level, estimator, scale=scale)
    if estimator is not None:
        return effects
    design, skipped = state.design, {effects[0].estimator}
    if why_confounded(design, state.data):
        skipped |= {name for name, each in ESTIMATORS.items() if each.needs_alike_arms}
    if len(state.data.completed) > MODEL_BESIDE_A_BANDIT:
        skipped.add("model")
    for name in design.traits.estimators:
        if name not in skipped:
            with suppress(AceError):
                effects += effects_by(state, level, name, scale=scale)
    return effects


def about(state: State, outcome: Any) -> State:
    """The study with the named outcome in place of its primary one. It may be read, and never changed."""
    design = state.design
    name = design.outcome if outcome is None else checks.one_of("outcome", outcome, design.endpoints)
    if name == design.outcome:
        return state
    view = copy(state)
    view.design, view.data = secondary_view(design, state.data, name)
    view.looks = []  # They tested the primary outcome.
    return view


def secondary_effects(state: State, estimate: Callable[[State], list[Effect]]) -> tuple[list[Effect], dict[str, str]]:
    """Every contrast of every secondary outcome, adjusted as one family; and why any outcome has no estimate."""
    effects, reasons = [], {}
    for name in state.design.secondary or ():
        try:
            effects += estimate(about(state, name))
        except AceError as reason:
            reasons[name] = str(reason)
    adjusted = holm([effect.p_value for effect in effects] + [nan] * (len(reasons) * len(state.design.contrasts)))
    return [replace(effect, p_holm=p) for effect, p in zip(effects, adjusted, strict=False)], reasons


def subgroups(state: State, by: Any) -> tuple[str, dict[str, Bools]]:
    """The covariate's name, and a mask of the data's rows for each value that an enrolled unit has."""
    covariates = {covariate.name: covariate for covariate in state.roster.schema.covariates}
    if not covariates:
        raise AceError("Subgroups are the values of a covariate, and this study has none.")
    name = checks.one_of("by", by, covariates)
    column, levels = state.roster.all_values()[:, list(covariates).index(name)], covariates[name].levels
    enrolled = column[list(state.data.enrolled)]
    values = np.unique(enrolled[~np.isnan(enrolled)]).tolist()
    if not levels and len(values) > MOST_NUMBERS:
        raise AceError(
            f"{name!r} is a number with {len(values)} values, so it does not define subgroups. Use a covariate with "
            "categories, such as bands fixed before the study, or predict each unit's own effect with unit_effects."
        )
    groups = {levels[int(value)] if levels else f"{value:.12g}": column == value for value in values}
    if np.isnan(enrolled).any():
        groups["(missing)"] = np.isnan(column)
    return name, groups


class Since(NamedTuple):
    """Whether outcomes have been told or data corrected, and how many units have been withdrawn or excluded."""

    told: bool
    corrected: bool
    withdrawn: int


def since_last_look(state: State) -> Since:
    entries = reversed(state.journal.entries[: state.position])
    kinds = [entry.kind for entry in takewhile(lambda entry: entry.kind != "look", entries)]
    return Since(
        not {"tell", "update"}.isdisjoint(kinds),
        not {"amend", "exclude", "reinstate", "correct"}.isdisjoint(kinds),
        kinds.count("withdraw") + kinds.count("exclude"),
    )


def allowing_for_looks(state: State, effects: list[Effect], contrasts: Any) -> list[Effect]:
    """Only the monitored statistic is adjusted, and the others say so. `contrasts` are those that were estimated."""
    if not state.looks:
        return effects
    rows, withdrawn = dict(zip(*Contrasts.of(state.design, contrasts), strict=True)), since_last_look(state).withdrawn
    return [
        after_looks(state.design, state.data, state.looks, effect, rows[effect.contrast], withdrawn)
        or replace(effect, population=effect.population + _UNADJUSTED)
        for effect in effects
    ]
