"""The results of simulations, as data frames."""

from typing import Any

from ace_py.simulation.plan import Plan
from ace_py.simulation.results import Simulation, Tabular
from ace_py.simulation.workers import Failure
from ace_py.testing.conformance import Conformance
from ace_py.testing.regress import Regression
from acecausal.results import Columns, parts


def tabulate(result: Tabular) -> dict[str, Any]:
    """`text` is printed under the table."""
    details: dict[str, Any] = {}
    text = []
    match result:
        case Simulation():
            details = {"failures": Columns.of(result.failures())}
        case Plan():
            details = {"needed": Columns.of(result.needed()), "supposition": result.supposition}
            details["with_looks"] = Columns.of(result.with_looks())
            text = [result.supposition, *result.conclusions()]
        case Regression():
            details = {"passed": result.passed, "verdict": result.verdict}
            details |= {"changes": Columns.of(result.changes), "notes": result.notes}
            text = [result.decisions(), *result.notes, result.conclusion()]
        case Conformance():
            details = {"passed": result.passed}
    return {"table": Columns.of(result.records()), "handle": result, "details": details, "text": text}


def replications(result: Simulation) -> Columns:
    rows: list[dict[str, Any]] = []
    for run in result.runs:
        for index, found in enumerate(run.results):
            head = {"method": run.design.method_name, "replication": index}
            if isinstance(found, Failure):
                rows.append(head | {"error": found.message})
                continue
            head |= {"total_effect": found.total_effect, "regret": found.regret.sum()}
            rows += [
                head | parts(effect) | {"n": look.n, "truth": truth}
                for look in found.looks
                for name, effects in look.effects.items()
                for effect, truth in zip(effects, look.truth_of(name), strict=True)
            ] or [head]
    return Columns.of(rows)


def curves(result: Simulation) -> Columns:
    rows = []
    for run in result.runs:
        found = parts(run.curves())
        found["regret_lower"], found["regret_upper"] = found.pop("regret_band")
        found |= {f"share_{arm}": share for arm, share in zip(run.design.arms, found.pop("shares").T, strict=True)}
        if found["picks_best"] is None:
            del found["picks_best"]
        rows += [
            {"method": run.design.method_name, **dict(zip(found, point, strict=True))}
            for point in zip(*found.values(), strict=True)
        ]
    return Columns.of(rows)
