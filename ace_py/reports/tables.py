"""The descriptive tables of a paper: outcomes by arm, and accrual by stratum."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ace_py.data.data import STAGES
from ace_py.gp.linalg import Bools, Floats
from ace_py.plots.findings import Findings
from ace_py.reports.numbers import NONE, count, number, share
from ace_py.study.queries import enrolled_at


def outcome_rows(found: Findings, groups: Sequence[Bools], names: Sequence[str]) -> list[tuple[str, list[str]]]:
    """A row for each column or level of the named outcomes, with a cell for each group of runs."""
    data, rows = found.data, []
    for outcome, endpoint in ((found.design.outcome_place(each), found.design.endpoints[each]) for each in names):
        family, known, results = endpoint.family, data.known(outcome), data.values(outcome=outcome)
        for name, column, values in (
            zip(endpoint.columns, family.columns, results.T, strict=True) if known.any() else ()
        ):
            parts = [values[known & group] for group in groups]
            if family.levels:
                for code, level in enumerate(family.levels):
                    rows.append((f"{name}: {level}", [_events(part == code) for part in parts]))
            elif family.reads_truths or column in family.flags:
                rows.append((name, [_events(part == 1) for part in parts]))
            elif column not in family.optional or values[known].any():
                followed = " (time followed, with or without the event)" * ("horizon" in family.settings)
                rows.append((name + followed, [_mean(part, family.counts_events) for part in parts]))
    return rows


def _events(had: Bools) -> str:
    return f"{count(int(had.sum()))}/{count(len(had))} ({share(had.mean())})" if len(had) else NONE


def _mean(values: Floats, with_total: bool) -> str:
    if not len(values):
        return NONE
    sd, total = values.std(ddof=1) if len(values) > 1 else np.nan, f", total {values.sum():,.10g}" * with_total
    return f"{number(values.mean())} ({number(sd)}), n = {count(len(values))}{total}"


def accrual(found: Findings, names: Sequence[str]) -> dict[str, Any]:
    """For each stratum and then for all: the units enrolled in each month, where they stand, and what has been told."""
    data, design = found.data, found.design
    stratum, stages = data.units.stratum[data.runs.row], data.stages()
    months = np.array([time[:7] for time in enrolled_at(found.state)])
    codes = {name: code for code, name in found.state.roster.stratum_names().items() if (stratum == code).any()}
    known = [data.known(design.outcome_place(name)) for name in names]
    rows = [
        {
            "name": name,
            "enrolled": int(own.sum()),
            "months": Counter(months[own].tolist()),
            "stages": dict(zip(STAGES, np.bincount(stages[own], minlength=len(STAGES)).tolist(), strict=True)),
            "told": [_events(each[own & (stages != STAGES.index("excluded"))]) for each in known],
        }
        for name, own in [*((name, stratum == codes[name]) for name in sorted(codes)), ("All", stratum >= 0)]
    ]
    return {
        "by": ", ".join(design.strata or ()),
        "months": sorted(set(months)),
        "measured": names,
        "rows": rows,
    }
