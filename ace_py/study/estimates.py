"""A study's estimates: of each outcome, within subgroups, and allowing for its planned looks."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import takewhile
from math import isfinite, nan
from typing import Any, NamedTuple

import numpy as np

from ace_py import checks
from ace_py.errors import AceError, notify
from ace_py.estimators.aipw import not_randomised
from ace_py.estimators.ascertainment import without_a_time
from ace_py.estimators.base import Contrasts, Effect
from ace_py.estimators.follow_up import uneven_losses
from ace_py.estimators.least_squares import why_confounded
from ace_py.estimators.monitoring import after_looks
from ace_py.estimators.pseudo import holm, secondary_view
from ace_py.estimators.registry import AnyEstimator, estimates, estimator_named
from ace_py.estimators.scales import scale_named
from ace_py.estimators.subgroups import SubgroupEffect, subgroup_effects
from ace_py.maths.linalg import Bools
from ace_py.periods import among_open_arms
from ace_py.study.events import State
from ace_py.study.results import lacks_zeros
from ace_py.wording import function

MODEL_BESIDE_A_BANDIT = 1000
"""Outcomes up to which a Gaussian process is quick enough to fit without being asked for."""

MOST_NUMBERS = 10
"""A column of numbers with more values than this is a measurement, and not a set of groups."""

_LEAST_SQUARES = ("difference", "ancova")


def estimate(
    state: State, contrast: Any, level: float, estimator: AnyEstimator, scale: str | None = None, outcome: Any = None
) -> Effect:
    effect = _of_contrast(view := _with_warnings(state, outcome, estimator), contrast, level, estimator, scale)
    return effect if view is state else _with_holm(state, [effect], estimator)[0]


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
    return effects_by(_with_warnings(state, outcome, arguments.get("estimator")), **arguments)


def _with_warnings(state: State, outcome: Any, estimator: AnyEstimator) -> State:
    """The study `about` this outcome, once the user has been warned of anything that may bias its estimates."""
    view = about(state, outcome)
    _warn(view)
    if estimator in _LEAST_SQUARES and (reason := why_confounded(state.design, state.data)):
        notify(f"{reason}, so the estimator {estimator!r} may be biased. The default estimator allows for that.")
    return view


def _warn(state: State) -> None:
    for text in cautions(state):
        notify(text)


def cautions(state: State) -> Iterator[str]:
    """What a reader of this outcome's estimates must be told."""
    yield from uneven_losses(*among_open_arms(state.design, state.data))
    yield from _only_events_told(state)
    if not state.looks:
        return
    last = state.looks[-1]
    if (
        last.final
        and not all(each.settled for each in last.comparisons)
        and (more := state.data.step - state.looked_at[-1])
    ):
        yield (
            f"The final look did not show efficacy, and units were enrolled after it: {more}. The intervals and "
            "p-values do not allow for that choice, so they cannot overturn the look."
        )


def _only_events_told(state: State) -> Iterator[str]:
    """The signs that an outcome has been told only for the units that had an event."""
    design, data = state.design, state.data
    if not (data.completed and (isfinite(design.family.horizon) or design.family.counts_events)):
        return
    untold = len(without_a_time(data))
    if isfinite(design.family.horizon) and untold:
        yield (
            f"{untold} enrolled units have no time for {design.outcome!r} yet. If only events are told, "
            "survival looks too short. Tell each with its time so far, or until it was withdrawn, and an event of 0."
        )
    if design.family.counts_events and lacks_zeros(data.values[data.completed, 0], untold):
        yield (
            f"No {design.outcome!r} told so far is 0, and {untold} enrolled units have none. If those had no events, "
            "the estimate is wrong, since it leaves them out. Tell each of them with a 0."
        )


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
    return allowing_for_looks(state, estimates(state.design, state.data, level, chosen, contrasts, scale), contrasts)


def contrast_within(
    state: State, contrast: Any, level: float, estimator: AnyEstimator, scale: str | None, by: str, outcome: Any
) -> list[SubgroupEffect]:
    """`effects_within` for one contrast of the named outcome, with the warnings that go with its estimates."""
    return effects_within(_with_warnings(state, outcome, estimator), by, level, estimator, scale, [contrast])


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
    return subgroup_effects(*subgroups(state, by), partial(estimates, design, data, level, chosen, contrasts, scale))


def all_effects(
    state: State,
    level: float,
    estimator: AnyEstimator,
    scale: str | None = None,
    by: str | None = None,
    outcome: Any = None,
) -> list[Effect]:
    """Of the named outcome. With no outcome, scale or subgroups named, the secondary outcomes follow the primary."""
    view = _with_warnings(state, outcome, estimator)
    biased = _LEAST_SQUARES if why_confounded(state.design, state.data) else ()
    effects = _by_each_estimator(view, level, estimator, scale, by, biased)
    if by is not None or (view is state and (outcome is not None or scale is not None)):
        return effects
    if view is not state:
        return _with_holm(state, effects, estimator)
    others, reasons = secondary_effects(state, partial(effects_by, level=level, estimator=estimator))
    for name, reason in reasons.items():
        notify(f"There is no estimate for {name!r}. {reason}")
    for name in dict.fromkeys(effect.outcome for effect in others):
        _warn(about(state, name))
    return effects + others


def _by_each_estimator(
    state: State, level: float, estimator: AnyEstimator, scale: str | None, by: str | None, biased: tuple[str, ...]
) -> list[Effect]:
    """By the named estimator; or else by the default, and then by each other one that applies and is not `biased`."""
    if by is not None:
        return list(effects_within(state, by, level, estimator, scale))
    effects = effects_by(state, level, estimator, scale=scale)
    if estimator is not None:
        return effects
    design, skipped = state.design, {effects[0].estimator, *biased}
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


def stopped(state: State) -> bool:
    """Whether the study has taken a look that AIPW must allow for."""
    return bool(state.looks)


def allowing_for_looks(state: State, effects: list[Effect], contrasts: Any) -> list[Effect]:
    """Only the monitored statistic is adjusted, and the others say so. `contrasts` are those that were estimated."""
    if not state.looks:
        return effects
    rows, withdrawn = dict(zip(*Contrasts.of(state.design, contrasts), strict=True)), since_last_look(state).withdrawn
    return [
        after_looks(state.design, state.data, state.looks, effect, rows[effect.contrast], state.closed, withdrawn)
        or replace(effect, population=f"{effect.population}, with no allowance for the planned looks")
        for effect in effects
    ]
