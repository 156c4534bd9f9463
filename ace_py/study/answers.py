"""What the outcomes so far say: effects, each unit's effect, the best arm, and the candidates' scores."""

from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ace_py.decisions import checks, estimators
from ace_py.decisions.effect import Effect
from ace_py.decisions.learned import does_without_gp, expected_outcomes
from ace_py.decisions.model_estimates import Analysis
from ace_py.errors import AceError
from ace_py.maths.arrays import Floats
from ace_py.study.intake import labels, notify
from ace_py.study.state import State
from ace_py.tables import limits
from ace_py.tables.table import Table

Columns = dict[str, Any]

_NEED_FAIR_ALLOCATION = ("difference", "ancova")
"""Biased where arms are observed or follow the outcomes or the costs, so there they are given only when named."""
MODEL_BESIDE_A_BANDIT = 1000
"""Outcomes up to which a Gaussian process is quick enough to fit without being asked for."""


def estimate(state: State, contrast: Any, level: float, estimator: str | None) -> Effect:
    design = state.design
    names = design.contrast_names
    if contrast is None and len(names) > 1:
        raise AceError(f"Name one contrast of {', '.join(map(repr, names))}, or use estimates() for them all.")
    if contrast is not None and contrast not in names:
        (wanted,) = checks.contrasts([contrast], design.arms).values()
        matches = [name for name, coefficients in design.contrasts.items() if coefficients == wanted]
        if not matches:
            return effects_by(state, level, estimator, contrasts=[contrast])[0]
        contrast = matches[0]
    return effects_by(state, level, estimator)[0 if contrast is None else names.index(contrast)]


def effects_by(state: State, level: float, estimator: str | None, contrasts: Any = None) -> list[Effect]:
    """The design's contrasts, unless others are given."""
    if state.roster.population is not None:
        estimator = checks.one_of("estimator", estimator or "model", estimators.ESTIMATORS)
        if estimator != "model":
            raise AceError(
                f"The {estimator!r} estimator is about the enrolled units, so it cannot honour the study's population. "
                "Only the model reaches units that were never enrolled."
            )
    if estimator == "model":
        _check_model_size(state)
    engine = state.engine
    if contrasts is not None:
        engine = copy(engine)
        engine.design = replace(engine.design, contrasts=contrasts)
    return estimators.estimates(engine, level, estimator)


def all_effects(state: State, level: float, estimator: str | None) -> list[Effect]:
    """By the named estimator; or else by the default, and then by each other one that applies."""
    effects = effects_by(state, level, estimator)
    if estimator is not None:
        return effects
    design, skipped = state.design, {effects[0].estimator}
    if not design.assigns or design.scenario == "bandit" or (design.cost and design.arm_costs):
        skipped.update(_NEED_FAIR_ALLOCATION)
    if len(state.engine.records.told) > MODEL_BESIDE_A_BANDIT:
        skipped.add("model")
    for name in estimators.ESTIMATORS:
        if name not in skipped:
            with suppress(AceError):
                effects += effects_by(state, level, name)
    return effects


def unit_effects(state: State, units: Table | None, level: float) -> Columns:
    analysis = _analysis(state)
    ids, x = _described(state, units)
    names = state.design.contrast_names
    intervals = analysis.unit_effects(x, level)._asdict()
    return {
        "id": [id for id in ids for _ in names],
        "contrast": names * len(ids),
        **{name: values.ravel() for name, values in intervals.items()},
    }


def policy(state: State, units: Table | None, better: str | None) -> Columns:
    design = state.design
    if better is None and design.better is None:
        raise AceError(
            "The best arm depends on whether a higher or a lower outcome is better. Give --better, or better=."
        )
    sign = 1 if checks.one_of("better", better or design.better, ["higher", "lower"]) == "higher" else -1
    engine = state.engine
    predict = partial(expected_outcomes, engine) if does_without_gp(engine) else _analysis(state).arm_means
    ids, x = _described(state, units)
    means = predict(x)
    return {
        "id": ids,
        "arm": [design.arms[arm] for arm in (sign * means).argmax(axis=1)],
        **{f"mean_{arm}": column for arm, column in zip(design.arms, means.T, strict=True)},
    }


def scores(state: State) -> tuple[list[str], Columns]:
    """The candidates' ids, and their scores."""
    if not state.design.chooses:
        raise AceError(f"The {state.design.scenario!r} scenario takes units as they arrive, so it has no candidates.")
    rows, values = state.engine.scores()
    columns = dict(zip(state.design.arms, values.T, strict=True)) if state.design.assigns else {"score": values}
    return [state.roster.ids[row] for row in rows.tolist()], columns


def population(state: State) -> tuple[list[str], Floats]:
    """Ids and values of the given population, else of the pool or the arrivals, else of the added units."""
    roster, records = state.roster, state.engine.records
    if roster.population is not None:
        return roster.population_ids, roster.population.values
    rows = np.arange(records.size)[records.population_rows()]
    return [roster.ids[row] for row in rows.tolist()], roster.all_values()[rows]


def _check_model_size(state: State) -> None:
    limits.check_limit(len(state.engine.records.told), limits.ENROLLED, "outcomes for a Gaussian process")


def _analysis(state: State) -> Analysis:
    _check_model_size(state)
    return Analysis(state.engine)


def _described(state: State, units: Table | None) -> tuple[list[str], Floats]:
    """Ids and encoded covariates of the given units, or else of the population."""
    roster = state.roster
    if units is None:
        ids, values = population(state)
        return ids, roster.schema.encode(values)
    if not len(units):
        raise AceError(f"There are no units in {units.source}.")
    grown, values = roster.schema.read(units, roster.column)
    for known, read, column in zip(roster.schema.covariates, grown.covariates, values.T, strict=True):
        if read != known:
            notify(f"Column {known.name!r} has values unlike any that the study has seen. They count as missing.")
            column[(column >= len(known.levels)) | (read.kind != known.kind)] = np.nan
    return labels(state, units), roster.schema.encode(values)
