"""What can be asked of a study about its arms, its units and its journal, without changing it."""

from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from ace_py import checks
from ace_py.data.analysis_set import AnalysisSet, analysis_set
from ace_py.data.data import STAGES
from ace_py.errors import AceError, notify
from ace_py.estimators.registry import AIPW
from ace_py.gp.linalg import Floats
from ace_py.inference import effects, predictions
from ace_py.inference.best_arm import expected_outcomes
from ace_py.inference.draws import posterior_draws
from ace_py.inference.policy import policy_value
from ace_py.inference.randomisation import RandomisationTest, randomisation_test
from ace_py.inference.ranking import standings
from ace_py.study.estimates import main_estimator, unmonitored
from ace_py.study.events import State, event_of, in_log
from ace_py.study.intake import labels
from ace_py.study.notes import announced, notes_on
from ace_py.study.replay import replay
from ace_py.study.results import outcome_columns
from ace_py.tables.cells import as_key
from ace_py.tables.schema import extra_columns
from ace_py.tables.table import Table
from ace_py.wording import option

Columns = dict[str, Any]


def ready(state: State) -> AnalysisSet:
    """The open arms' set. It refuses outcomes that allow no answer, and warns of the notes that limit one."""
    analysis = effects.ready_set(state.design, state.data)
    announced(state)
    return analysis


def arm_values(state: State, level: float | None) -> list[effects.Effect]:
    estimator = main_estimator(state) if state.data.repeats else AIPW
    return unmonitored(state, effects.arm_values(estimator, ready(state), state.design.level_or(level)))


def ranking(state: State, level: float | None) -> Columns:
    design, data = state.design, state.data
    found = standings(analysis_set(design, data), data.open_arms, design.level_or(level))
    announced(state)
    return found._asdict() | {"arm": [design.arms[arm] for arm in found.arm]}


def randomisation(
    state: State, draws: int | None, jobs: int | None = None, progress: bool = False
) -> RandomisationTest:
    ready(state)
    again, notes = partial(replay, state.journal.entries[: state.position], state.first_design), notes_on(state)
    found = randomisation_test(state.design, state.data, state.seed, again, draws, jobs, progress)
    # Other coins might have stopped it at another look, or have lost other outcomes.
    return replace(found, exact=found.exact and not (state.looks or notes), notes=notes)


def unit_effects(state: State, units: Table | None, level: float | None, by_arm: bool = False) -> Columns:
    """Each unit's expected effects or, `by_arm`, its expected outcomes, with intervals."""
    analysis, (ids, x) = ready(state), described(state, units)
    design = analysis.design
    column, names = ("arm", list(design.arms)) if by_arm else ("contrast", design.contrast_names)
    found = predictions.unit_effects(analysis, x, design.level_or(level), np.eye(len(names)) if by_arm else None)
    return {"id": [id for id in ids for _ in names], column: names * len(ids), **found.columns()}


def draws(state: State, count: int, units: Table | None, seed: int) -> tuple[list[str], Floats]:
    """Ids, and joint draws of their expected outcomes: (draws, units, arms)."""
    ids, x = described(state, units)
    ready(state)
    return ids, posterior_draws(state.design, state.data, count, None if units is None else x, seed)


def _sign(state: State, better: str | None) -> int:
    if better is None and state.design.better is None:
        raise AceError(
            f"The best arm depends on whether a higher or a lower outcome is better. Give {option('better')}."
        )
    return 1 if checks.one_of("better", better or state.design.better, ["higher", "lower"]) == "higher" else -1


def policy_gain(state: State, share: float | None, better: str | None, level: float | None) -> effects.Effect:
    share = 1.0 if share is None else checks.number("share", share, 1.0)
    sign, level = _sign(state, better), state.design.level_or(level)
    return unmonitored(state, [policy_value(ready(state), sign, share, level)])[0]


def policy(state: State, units: Table | None, better: str | None) -> Columns:
    sign = _sign(state, better)
    (ids, x), analysis = described(state, units), ready(state)
    means, arms = expected_outcomes(state.engine, x), analysis.design.arms
    return {
        "id": ids,
        "arm": [arms[arm] for arm in (sign * means).argmax(axis=1)],
        **{f"mean_{arm}": column for arm, column in zip(arms, means.T, strict=True)},
    }


def scores(state: State) -> tuple[list[str], Columns]:
    """The candidates' ids, and their scores."""
    if not state.design.chooses:
        raise AceError(f"The {state.design.scenario!r} scenario takes units as they arrive, so it has no candidates.")
    rows, values = state.engine.scores()
    arms = compress(state.design.arms, state.data.open_arms)
    columns = dict(zip(arms, values.T, strict=True)) if state.design.assigns else {"score": values}
    return [state.roster.ids[row] for row in rows.tolist()], columns


def population(state: State) -> tuple[list[str], Floats]:
    """Ids and values of the given population, else of the pool or the arrivals, else of the added units."""
    roster, data = state.roster, state.data
    if roster.population is not None:
        return roster.population_ids, roster.population.values
    rows = np.arange(len(data.units))[data.units.population_rows()]
    return [roster.ids[row] for row in rows.tolist()], roster.all_values()[rows]


def enrolled(state: State) -> Columns:
    """The runs, in their order."""
    runs = state.data.runs
    return {
        "id": [state.roster.ids[row] for row in runs.row.tolist()],
        "arm": [state.arm_name(arm) for arm in runs.arm.tolist()],
        "probability": runs.own_probability,
        **outcome_columns(state),
        "withdrawn": state.data.units.withdrawn[runs.row],
    }


def log_rows(state: State) -> list[dict[str, Any]]:
    """One row for each entry of the journal."""
    design = state.design
    chances = ["probability", *(f"probability_{arm}" for arm in design.arms)] if design.assigns else []
    columns = list(dict.fromkeys(column for each in design.endpoints.values() for column in each.family.columns))
    outcomes = [*(["secondary"] if len(design.endpoints) > 1 else []), *map(in_log, columns)]
    previous = [f"previous_{column}" for column in columns]
    names = ["id", "arm", *chances, *outcomes, *previous, "reason", "detail", "units"]
    return [
        {"entry": entry.number, "time": entry.time, "event": entry.kind}
        | dict.fromkeys(names)
        | event_of(entry).log_row(state)
        | {"by": entry.fields.get("by"), "version": entry.version}
        for entry in state.journal.entries[: state.position]
    ]


def described(state: State, units: Table | None) -> tuple[list[str], Floats]:
    """Ids and encoded covariates of the given units, or else of the population."""
    roster = state.roster
    if units is None:
        ids, values = population(state)
        return ids, roster.schema.encode(values)
    grown, values = roster.schema.read(units.with_units(), roster.column)
    for known, read, column in zip(roster.schema.covariates, grown.covariates, values.T, strict=True):
        if read != known:
            notify(f"Column {known.name!r} has values unlike any that the study has seen. They count as missing.")
            column[(column >= len(known.levels)) | (read.kind != known.kind)] = np.nan
    return labels(state, units), roster.schema.encode(values)


def pending(state: State) -> Columns:
    """The units that are awaited or in follow-up, as `ask` gave them, with when that was and under which key."""
    runs = np.flatnonzero(state.data.stages() == STAGES.index("pending")).tolist()
    keys, times = {row: key for key, call in state.keys.items() for row in call["rows"]}, enrolled_at(state)
    asked = {"enrolled": [times[run] for run in runs], "key": list(map(keys.get, state.data.runs.row[runs].tolist()))}
    return state.assignments(runs) | asked


def analysis_data(state: State) -> Columns:
    """Flags are 0 or 1, which every statistical package reads as numbers."""
    import pandas as pd

    data, roster, design = state.data, state.roster, state.design
    rows = data.runs.row
    columns = enrolled(state)
    columns["arm"] = pd.Categorical(columns["arm"], pd.Index(design.arms, dtype=object))
    del columns["withdrawn"]
    if not design.assigns or data.repeats:
        del columns["probability"]
    flags = {
        "analysed": np.isin(np.arange(len(rows)), analysis_set(design, data).observed.run),
        "withdrawn": data.units.withdrawn[rows],
        "excluded": data.units.excluded[rows],
        "added": data.runs.source > 0,
    } | ({"failed": data.runs.failed} if data.repeats or state.failures else {})
    flags |= {"discontinued": np.isin(rows, list(state.discontinued))} if state.discontinued else {}
    ours: Columns = {name: flag.astype(int) for name, flag in flags.items()}
    ours["enrolled"] = enrolled_at(state)
    if data.changed_course:
        ours["period"] = np.where(data.runs.randomised, data.periods(), np.nan)
    if design.strata:
        columns["stratum"] = data.units.stratum[rows] + 1
    outcomes = set(map(as_key, design.outcome_columns))
    columns |= {f"ace_{name}" if name in outcomes else name: column for name, column in ours.items()}
    own: dict[str, Any] = roster.schema.decode(roster.all_values()[rows])
    for extra, name in extra_columns(design).items():
        if as_key(name) not in map(as_key, own):
            own[name] = (
                list(map(roster.cluster_of, rows.tolist())) if extra == "cluster" else getattr(data.units, extra)[rows]
            )
    # A covariate keeps its name, so a column of ours that shares it gives way.
    taken = set(map(as_key, own))
    return {f"ace_{name}" if as_key(name) in taken else name: column for name, column in columns.items()} | own


def enrolled_at(state: State) -> list[str]:
    """By run."""
    return [entry.time for entry in state.journal.entries[: state.position] if entry.kind in ("assign", "add")]


def reasons(state: State, kind: str) -> dict[int, str]:
    """By row, the reason in each unit's latest entry of this kind."""
    entries = state.journal.entries[: state.position]
    return {entry.fields["row"]: entry.fields["reason"] for entry in entries if entry.kind == kind}
