"""What the report of paired runs shows. The words are in its template."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from ace_py import plots
from ace_py.plots.findings import Findings
from ace_py.plots.races import MOST_ROWS
from ace_py.reports.analysis import or_reason
from ace_py.reports.numbers import number, shown
from ace_py.reports.pictures import MOST_CONTRASTS, picture
from ace_py.study import estimates, queries
from ace_py.study.notes import notes_on

MOST_MESSAGES = 10


def paired_sections(found: Findings, individuals: bool) -> dict[str, Any]:
    design, data, runs = found.design, found.data, found.data.runs
    flags = (data.known() & (runs.source == 0), data.known() & (runs.source > 0), data.awaited(), runs.failed)
    counts = np.column_stack([np.bincount(runs.arm[each], minlength=data.arms) for each in flags])
    failures = Counter(found.state.failures[run] for run in np.flatnonzero(runs.failed).tolist())
    races = design.allocator.seeks_best
    few = [] if races else design.contrast_names[:MOST_CONTRASTS]
    return {
        "result": or_reason(_race if races else _result, found),
        "runs": list(zip(design.arms, counts.tolist(), strict=True)),
        "totals": counts.sum(axis=0).tolist(),
        "pool": len(found.population),
        "failures": failures.most_common(MOST_MESSAGES) if individuals else [],
        "pairs": [picture(name, partial(plots.pairs, found, contrast=name)) for name in few],
        "over_time": [picture(name, partial(plots.estimate_over_time, found, contrast=name)) for name in few],
        "covariates": [covariate.name for covariate in found.covariates],
    }


def _result(found: Findings) -> dict[str, Any]:
    effects = found.effects(found.estimators[0])
    effects = effects + estimates.secondary_effects(found.state, found.level, None)[0]
    return {
        "rows": [(effect, shown([effect])[0]) for effect in effects],
        "means": shown(queries.arm_values(found.state, found.level)),
        "notes": dict.fromkeys(note for effect in effects for note in effect.notes),
    }


def _race(found: Findings) -> dict[str, Any]:
    rows = [dict(zip(found.ranking, row, strict=True)) for row in zip(*found.ranking.values(), strict=True)]
    reach, figures = (
        (rows[0]["upper"] - rows[0]["lower"]) / 2,
        ("mean", "lower", "upper", "gain", "gain_lower", "gain_upper"),
    )
    drawn = {"The ranking": plots.ranking, "The race": plots.race}
    return {
        "ranking": [row | {name: number(row[name], reach) for name in figures} for row in rows],
        "pictures": [picture(name, partial(plot, found), min(len(rows), MOST_ROWS)) for name, plot in drawn.items()],
        "notes": notes_on(found.state),
    }
