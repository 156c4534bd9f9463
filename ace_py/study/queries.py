"""What can be asked of a study about its arms, its units and its journal, without changing it."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from ace_py import checks
from ace_py.design.arms import among_open_arms
from ace_py.errors import AceError, AceWarning, notify
from ace_py.estimators.analysed import analysed_rows
from ace_py.estimators.bandit import aipw_of
from ace_py.estimators.base import Effect
from ace_py.estimators.model import FittedModel
from ace_py.estimators.pseudo import check_follow_up, view_as
from ace_py.gp.linalg import Floats
from ace_py.inference.best_arm import ArmBeliefs, arm_beliefs, expected_outcomes
from ace_py.inference.draws import posterior_draws
from ace_py.inference.randomisation import RandomisationTest, randomisation_test
from ace_py.study.estimates import unmonitored
from ace_py.study.events import State, event_of, in_log
from ace_py.study.intake import labels
from ace_py.study.notes import announced
from ace_py.study.results import outcome_columns
from ace_py.tables.cells import as_key
from ace_py.tables.schema import extra_columns
from ace_py.tables.table import Table
from ace_py.wording import option

Columns = dict[str, Any]


def _checked(state: State) -> tuple[AceWarning, ...]:
    """Refuses outcomes that allow no answer, and warns of the notes that limit one."""
    design, data = among_open_arms(state.design, state.data)
    check_follow_up(design, data, design.family, design.contrast_matrix)
    return announced(state)


def arm_values(state: State, level: float) -> list[Effect]:
    if state.design.family.pairwise:
        raise AceError("An ordinal outcome's effect lies between two arms, so one arm has no value. Use estimate.")
    _checked(state)
    design, data = view_as(*among_open_arms(state.design, state.data), state.design.family, weighs=True)
    return unmonitored(state, aipw_of(design, data).arm_values(checks.level(level)))


def beliefs(state: State, level: float) -> ArmBeliefs:
    return arm_beliefs(*among_open_arms(state.design, state.data), level)


def randomisation(
    state: State, draws: int | None, jobs: int | None = None, progress: bool = False
) -> RandomisationTest:
    notes = _checked(state)
    found = randomisation_test(state.design, state.data, state.seed, draws, jobs, progress)
    # Other coins might have stopped it at another look, or have lost other outcomes.
    return replace(found, exact=found.exact and not (state.looks or notes), notes=notes)


def unit_effects(state: State, units: Table | None, level: float) -> Columns:
    design, data = among_open_arms(state.design, state.data)
    _checked(state)
    analysis = FittedModel(design, data)
    ids, x = described(state, units)
    names = design.contrast_names
    intervals = analysis.unit_effects(x, level)._asdict()
    return {
        "id": [id for id in ids for _ in names],
        "contrast": names * len(ids),
        **{name: values.ravel() for name, values in intervals.items()},
    }


def draws(state: State, count: int, units: Table | None, seed: int) -> tuple[list[str], Floats]:
    """Ids, and joint draws of their expected outcomes: (draws, units, arms)."""
    ids, x = described(state, units)
    _checked(state)
    return ids, posterior_draws(state.design, state.data, count, None if units is None else x, seed)


def policy(state: State, units: Table | None, better: str | None) -> Columns:
    design, data = among_open_arms(state.design, state.data)
    if better is None and design.better is None:
        raise AceError(
            f"The best arm depends on whether a higher or a lower outcome is better. Give {option('better')}."
        )
    sign = 1 if checks.one_of("better", better or design.better, ["higher", "lower"]) == "higher" else -1
    ids, x = described(state, units)
    _checked(state)
    means = expected_outcomes(design, data, x)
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
    arms = compress(state.design.arms, state.data.open_arms)
    columns = dict(zip(arms, values.T, strict=True)) if state.design.assigns else {"score": values}
    return [state.roster.ids[row] for row in rows.tolist()], columns


def population(state: State) -> tuple[list[str], Floats]:
    """Ids and values of the given population, else of the pool or the arrivals, else of the added units."""
    roster, data = state.roster, state.data
    if roster.population is not None:
        return roster.population_ids, roster.population.values
    rows = np.arange(data.size)[data.population_rows()]
    return [roster.ids[row] for row in rows.tolist()], roster.all_values()[rows]


def enrolled(state: State) -> Columns:
    """The enrolled units, in their order."""
    data, rows = state.data, list(state.data.enrolled)
    chances = [data.probabilities[row][data.arm[row]] if row in data.probabilities else np.nan for row in rows]
    return {
        "id": [state.roster.ids[row] for row in rows],
        "arm": [state.arm_name(arm) for arm in data.arm[rows].tolist()],
        "probability": np.array(chances, float),
        **outcome_columns(state, rows),
        "withdrawn": np.isin(rows, list(data.withdrawn)),
    }


def log_rows(state: State) -> list[dict[str, Any]]:
    """One row for each entry of the journal."""
    design = state.design
    chances = ["probability", *(f"probability_{arm}" for arm in design.arms)] if design.assigns else []
    columns = list(dict.fromkeys(column for each in design.endpoints.values() for column in each.family.columns))
    outcomes = [*(["secondary"] if design.secondary else []), *map(in_log, columns)]
    names = [
        "id",
        "arm",
        *chances,
        *outcomes,
        *(f"previous_{column}" for column in columns),
        "reason",
        "detail",
        "units",
    ]
    return [
        {"entry": entry.number, "time": entry.time, "event": entry.kind}
        | dict.fromkeys(names)
        | event_of(entry).log_row(state)
        | {"by": entry.fields.get("by"), "version": entry.version}
        for entry in state.journal.entries[: state.position]
    ]


def identity(state: State) -> str:
    """The checksum of the first entry, which tells this study from any other."""
    return state.journal.entries[0].checksum


def described(state: State, units: Table | None) -> tuple[list[str], Floats]:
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


def pending(state: State) -> Columns:
    """The units that are awaited or in follow-up, as `ask` gave them, with when that was and under which key."""
    rows = [row for row in state.data.enrolled if state.data.stage(row) == "pending"]
    keys = {row: key for key, call in state.keys.items() for row in call["rows"]}
    times = _enrolled_at(state)
    return state.assignments(rows) | {"enrolled": [times[row] for row in rows], "key": [keys.get(row) for row in rows]}


def analysis_data(state: State) -> Columns:
    """Flags are 0 or 1, which every statistical package reads as numbers."""
    import pandas as pd

    data, roster, design = state.data, state.roster, state.design
    rows, times = list(data.enrolled), _enrolled_at(state)
    columns = enrolled(state)
    columns["arm"] = pd.Categorical(columns["arm"], pd.Index(design.arms, dtype=object))
    del columns["withdrawn"]
    if not design.assigns:
        del columns["probability"]
    flags = {
        "analysed": np.isin(rows, analysed_rows(design, data)),
        "withdrawn": np.isin(rows, list(data.withdrawn)),
        "excluded": np.isin(rows, list(data.excluded)),
        "added": data.source[rows] > 0,
    }
    ours: Columns = {name: flag.astype(int) for name, flag in flags.items()}
    ours["enrolled"] = [times[row] for row in rows]
    if data.changed_course:
        starts = np.union1d(data.opened, data.closed)
        periods = dict(
            zip(data.probabilities, starts.searchsorted(np.arange(data.step), "right").tolist(), strict=True)
        )
        ours["period"] = np.array([periods.get(row, np.nan) for row in rows])
    if design.strata:
        columns["stratum"] = data.stratum[rows] + 1
    outcomes = set(map(as_key, design.outcome_columns))
    columns |= {f"ace_{name}" if name in outcomes else name: column for name, column in ours.items()}
    own: dict[str, Any] = roster.schema.decode(roster.all_values()[rows])
    for extra, name in extra_columns(design).items():
        if as_key(name) not in map(as_key, own):
            own[name] = list(map(roster.cluster_of, rows)) if extra == "cluster" else getattr(data, extra)[rows]
    # A covariate keeps its name, so a column of ours that shares it gives way.
    taken = set(map(as_key, own))
    return {f"ace_{name}" if as_key(name) in taken else name: column for name, column in columns.items()} | own


def _enrolled_at(state: State) -> dict[int, str]:
    entries = state.journal.entries[: state.position]
    return {entry.fields["row"]: entry.time for entry in entries if entry.kind in ("assign", "add")}
