"""The results of simulations, as plain data. Nothing in them refers back to Python."""

from typing import Any

from ace_py.paper.reproduce import Reproduction
from ace_py.simulation import results
from ace_py.simulation.plan import Plan
from ace_py.simulation.results import Run, Simulation, Tabular
from ace_py.tables.table import Table
from ace_py.testing.conformance import Conformance
from ace_py.testing.regress import Regression
from acecausal.results import Columns, classes, parts

_LABELS = {"problem", "scenario", "estimand", "model", "method", "estimator", "contrast", "n", "seed"}
_LABELS |= {"paper_scenario", "weights", "cost"}


def tabulate(result: Tabular) -> dict[str, Any]:
    """`text` is printed under the table."""
    records = result.records()
    details: dict[str, Any] = {}
    text, studies = [], None
    match result:
        case Simulation():
            details = {"failures": Columns.of(result.failures()), "notes": result.notes}
            text, studies = result.notes, _studies(result.runs, records)
        case Reproduction():
            from ace_py.plots.paper import treated_units  # matplotlib is slow to load.

            studies = _studies(list(result.runs.values()), records)
            for key, run, own in zip(result.runs, result.runs.values(), studies, strict=True):
                if key[1] == "atte":
                    own["treated"] = treated_units(run, result.seed)
        case Plan():
            details = {"needed": Columns.of(result.needed()), "supposition": result.supposition}
            details |= {"with_looks": Columns.of(result.with_looks()), "counted": result.counted}
            text = [result.supposition, *result.conclusions()]
        case Regression():
            details = {"passed": result.passed, "verdict": result.verdict, "report": repr(result)}
            details |= {"changes": Columns.of(result.changes), "moved": Columns.of(result.moved), "notes": result.notes}
            text = [result.decisions(), *result.notes, result.conclusion()]
        case Conformance():
            details = {"passed": result.passed}
    kind = classes(result)[0]
    return {"table": Columns.of(records), "class": kind, "studies": studies, "details": details, "text": text}


def differences(rows: Table, **reference: Any) -> Columns:
    """`rows` are R's copy of the records of replications, in which a figure that a record lacks is missing."""
    columns = {name: rows.cells(name).tolist() for name in rows.names}
    columns |= {name: list(map(int, columns[name])) for name in ("n", "replication")}
    records = [
        {name: cell for name, cell in zip(columns, cells, strict=True) if cell == cell and cell != ""}
        for cells in zip(*columns.values(), strict=True)
    ]
    return Columns.of(results.differences(records, **reference))


def _studies(runs: list[Run], records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """What lies behind each of the `records`, which are those of the `runs` in turn."""
    studies = []
    for run in runs:
        curves, singles = _curves(run), run.replication_records()
        for record in run.records():
            # One that failed belongs to every row, and a row that names no contrast has the first.
            cell = {"contrast": run.design.contrast_names[0]} | record
            keys = [key for key in ("estimator", "contrast", "n") if key in cell]
            own = [each for each in singles if all(each.get(key, cell[key]) == cell[key] for key in keys)]
            studies.append({"replications": Columns.of(own), "curves": curves})
    return [
        own | {"figures": [name for name in record if name not in _LABELS]}
        for own, record in zip(studies, records, strict=True)
    ]


def _curves(run: Run) -> Columns:
    found = parts(run.curves())
    found["regret_lower"], found["regret_upper"] = found.pop("regret_band")
    found |= {f"share_{arm}": share for arm, share in zip(run.design.arms, found.pop("shares").T, strict=True)}
    head = {**run.labels, "n": int(found["units"][-1])}
    return Columns(
        {name: [value] * len(found["units"]) for name, value in head.items()}
        | {name: values for name, values in found.items() if values is not None}
    )
