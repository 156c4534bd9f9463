"""A study's estimates: of each outcome, within subgroups, and allowing for its planned looks."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile
from math import nan
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ace_py import checks
from ace_py.errors import AceError, NoAnswer, Unavailable, notify
from ace_py.estimators.base import Estimator
from ace_py.estimators.least_squares import why_confounded
from ace_py.estimators.registry import AIPW, ESTIMATORS, MODEL, AnyEstimator, estimator_named
from ace_py.gp.linalg import Bools
from ace_py.inference.compliers import complier_effects
from ace_py.inference.effects import Contrasts, Effect, estimates
from ace_py.inference.monitoring import after_looks
from ace_py.inference.multiplicity import SubgroupEffect, holm, subgroup_effects
from ace_py.inference.scales import DIFFERENCE, SCALES, scale_named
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
    state: State,
    contrast: Any,
    level: float | None,
    estimator: AnyEstimator,
    scale: str | None = None,
    outcome: Any = None,
    among: str | None = None,
    confirm: bool = False,
) -> Effect:
    """One contrast, which may be left unnamed if the design has no other."""
    design, names = state.design, state.design.contrast_names
    if contrast is None and len(names) > 1:
        raise AceError(
            f"Name one contrast of {', '.join(map(repr, names))}, or use {function('estimates')}() for them all."
        )
    if contrast is None or contrast in names:
        wanted = {name: design.contrasts[name] for name in ([contrast] if contrast else names)}
    else:  # It keeps the design's name for it, if there is one.
        ((name, row),) = checks.contrasts([contrast], design.arms).items()
        wanted = {next((own for own, each in design.contrasts.items() if each == row), name): row}
    if among is not None and checks.one_of("among", among, ["compliers"]):
        return among_compliers(state, level, estimator, wanted, scale, outcome, confirm)[0]
    if confirm:
        raise AceError("Only the effect among compliers needs confirm. Leave it out.")
    return _announced(_with_holm(state, effects_by(state, level, estimator, wanted, scale, outcome), estimator))[0]


def effects_on(state: State, /, **arguments: Any) -> list[Effect]:
    """`effects_by`, with the warnings that go with its estimates."""
    return _announced(effects_by(state, **arguments))


def _announced(effects: list[AnyEffect]) -> list[AnyEffect]:
    """Warns once of each of their notes."""
    for note in dict.fromkeys(note for effect in effects for note in effect.notes):
        notify(note)
    return effects


def unmonitored(state: State, effects: list[AnyEffect], estimator: Estimator | None = None) -> list[AnyEffect]:
    """With the study's notes, for effects of one outcome that no planned look tested."""
    outcome = effects[0].outcome
    is_exposed = bool(state.looks) and outcome == state.design.outcome and not (estimator and estimator.anytime)
    notes, words = notes_on(state, estimator, outcome), _UNADJUSTED * is_exposed
    words += ", with no allowance for the picking of a winner" * state.design.allocator.seeks_best
    return [replace(effect, notes=notes, population=effect.population + words) for effect in effects]


def _with_holm(state: State, effects: list[Effect], estimator: AnyEstimator) -> list[Effect]:
    """One outcome's effects. Those that are in the family of `secondary_effects` gain their adjustment."""
    if effects[0].outcome == state.design.outcome or SCALES[effects[0].scale] is not DIFFERENCE:
        return effects
    family = secondary_effects(state, effects[0].level, estimator)[0]
    adjusted = {(each.outcome, each.contrast, each.estimator): each.p_holm for each in family}
    return [replace(each, p_holm=adjusted.get((each.outcome, each.contrast, each.estimator), nan)) for each in effects]


def main_estimator(state: State) -> Estimator:
    """The primary analysis's. Only the model reaches a given population."""
    return estimator_named(None, state.design) if state.data.units.given_population is None else MODEL


def effects_by(
    state: State,
    level: float | None = None,
    estimator: AnyEstimator = None,
    contrasts: Any = None,
    scale: str | None = None,
    outcome: Any = None,
) -> list[Effect]:
    """The design's contrasts, unless others are given, by one estimator. Only the primary analysis allows for looks."""
    design, data, name = state.design, state.data, state.design.endpoint(outcome).name
    chosen = main_estimator(state) if estimator is None else estimator_named(estimator, design)
    if data.units.given_population is not None and chosen.about_enrolled:
        raise Unavailable(
            f"The {chosen.name!r} estimator is about the enrolled units, so it cannot honour the study's population. "
            "Only the model reaches units that were never enrolled."
        )
    effects = estimates(
        design, data, design.level_or(level), chosen, contrasts, design.scale_or(scale, name), outcome=name
    )
    plain = unmonitored(state, effects, chosen)
    primary = main_estimator(state), design.scale_or(None, name), design.outcome
    if not (state.looks and (chosen, effects[0].scale, name) == primary):
        return plain
    rows, withdrawn = Contrasts.of(design, contrasts).matrix, since_last_look(state).withdrawn
    return [
        after_looks(design, data, state.looks, replace(effect, notes=other.notes), row, withdrawn) or other
        for effect, other, row in zip(effects, plain, rows, strict=True)
    ]


def among_compliers(
    state: State,
    level: float | None,
    estimator: AnyEstimator = None,
    contrasts: Any = None,
    scale: str | None = None,
    outcome: Any = None,
    confirm: bool = False,
) -> list[Effect]:
    """By the primary estimator if it can serve, and else by ANCOVA, with the warnings that go with its estimates."""
    checks.confirmed(confirm, None)
    design, endpoint = state.design, state.design.endpoint(outcome)
    if state.data.units.given_population is not None:
        raise Unavailable("Compliers are among the study's own units, so they cannot honour its population.")
    if scale is not None and scale_named(scale, endpoint) is not DIFFERENCE:
        raise Unavailable("The effect among compliers is a difference, so leave out scale.")
    chosen = main_estimator(state) if estimator is None else estimator_named(estimator, design)
    chosen = ESTIMATORS["ancova"] if estimator is None and not chosen.is_linear else chosen
    level, wanted = design.level_or(level), Contrasts.of(design, contrasts)
    effects = complier_effects(design, state.data, level, chosen, wanted, endpoint.name, confirm)
    return _announced(unmonitored(state, effects, chosen))


def effects_within(
    state: State,
    by: str,
    level: float | None,
    estimator: AnyEstimator,
    scale: str | None,
    contrasts: Any = None,
    outcome: Any = None,
) -> list[SubgroupEffect]:
    """Within each subgroup of a covariate, by one estimator: by default the design's, or AIPW if it can."""
    design, data, endpoint = state.design, state.data, state.design.endpoint(outcome)
    if data.units.given_population is not None:
        raise Unavailable(
            "Subgroups are of the study's own units, so they cannot honour its population. Use unit_effects."
        )
    randomised = data.runs.randomised.any() and not AIPW.unavailable(design)
    chosen = estimator_named(
        estimator or design.estimator or (AIPW if randomised else design.traits.estimators[0]), design
    )
    if reason := chosen.unavailable(design):
        raise Unavailable(reason)
    scale = scale_named(design.scale_or(scale, endpoint.name), endpoint).name
    within = partial(estimates, design, data, design.level_or(level), chosen, contrasts, scale, outcome=endpoint.name)
    return unmonitored(state, subgroup_effects(*subgroups(state, by), within), chosen)


def all_effects(
    state: State,
    level: float | None,
    estimator: AnyEstimator,
    scale: str | None = None,
    by: str | None = None,
    outcome: Any = None,
    contrasts: Any = None,
) -> list[Effect]:
    """By the named estimator, or else by the default and then the others.

    With no outcome, scale or subgroups named, the secondary outcomes follow the primary. `contrasts` go with `by`.
    """
    if by is not None:
        return _announced(list(effects_within(state, by, level, estimator, scale, contrasts, outcome)))
    effects = effects_by(state, level, estimator, scale=scale, outcome=outcome)
    for other in _other_estimators(state) if estimator is None else ():
        with suppress(NoAnswer):
            effects += effects_by(state, level, other, scale=scale, outcome=outcome)
    if outcome is not None or scale is not None:
        return _announced(_with_holm(state, effects, estimator))
    others, reasons = secondary_effects(state, level, estimator)
    for name, reason in reasons.items():
        notify(f"There is no estimate for {name!r}. {reason}")
    return _announced(effects + others)


def _other_estimators(state: State) -> list[Estimator]:
    """Those of the scenario, less the main one, any that the design would bias, and a model that would be slow."""
    if state.data.repeats:  # Each method has its own.
        return []
    skipped = [main_estimator(state), *[MODEL] * (len(state.data.completed) > MODEL_BESIDE_A_BANDIT)]
    confounded, listed = (
        why_confounded(state.design, state.data),
        map(ESTIMATORS.__getitem__, state.design.traits.estimators),
    )
    return [each for each in listed if each not in skipped and not (confounded and each.needs_alike_arms)]


def secondary_effects(
    state: State, level: float | None, estimator: AnyEstimator
) -> tuple[list[Effect], dict[str, str]]:
    """Every contrast of every secondary outcome, adjusted as one family; and why any outcome has no estimate."""
    effects, reasons = [], {}
    for name in state.design.secondary or ():
        try:
            effects += effects_by(state, level, estimator, outcome=name)
        except NoAnswer as reason:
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
    enrolled = column[state.data.runs.row]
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
