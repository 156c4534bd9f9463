"""The tables that people hand on: a row for each enrolled unit, and the units whose outcomes are awaited."""

from typing import Any

import numpy as np

from ace_py.study import queries
from ace_py.study.events import State
from ace_py.study.queries import Columns
from ace_py.tables.cells import as_key
from ace_py.tables.schema import extra_columns


def pending(state: State) -> Columns:
    """As `ask` gave them, with when that was and under which key."""
    rows = [row for row in state.data.enrolled if row in state.data.pending]
    keys = {row: key for key, call in state.keys.items() for row in call["rows"]}
    times = _enrolled_at(state)
    return state.assignments(rows) | {"enrolled": [times[row] for row in rows], "key": [keys.get(row) for row in rows]}


def analysis_data(state: State) -> Columns:
    """Flags are 0 or 1, which every statistical package reads as numbers."""
    import pandas as pd

    data, roster, design = state.data, state.roster, state.design
    rows, times = list(data.enrolled), _enrolled_at(state)
    columns = queries.enrolled(state)
    columns["arm"] = pd.Categorical(columns["arm"], pd.Index(design.arms, dtype=object))
    del columns["withdrawn"]
    if not design.assigns:
        del columns["probability"]
    flags = {
        "analysed": data.is_completed[rows],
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
