"""Choosing units and assigning their arms."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from ace_py.errors import AceError
from ace_py.study.intake import notify, running_numbers, take_members, write_new_units
from ace_py.study.roster import Batch
from ace_py.study.state import State
from ace_py.tables import limits
from ace_py.tables.schema import extra_columns
from ace_py.tables.table import Table

Assignments = dict[str, list[Any]]


def whole_number(value: Any, name: str, least: int) -> int:
    """R and spreadsheets give 5.0 for 5."""
    exact = isinstance(value, Integral) or (isinstance(value, Real) and value % 1 == 0 and abs(float(value)) < 2**53)
    if isinstance(value, bool) or not exact or value < least:
        raise AceError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def check_room(state: State, more: int) -> None:
    design = state.design
    needs_gp = design.scenario != "bandit" or (state.roster.schema.covariates and design.model != "linear")
    limits.check_limit(len(state.enrolments) + more, limits.ENROLLED if needs_gp else limits.UNITS, "enrolled units")


def ask(state: State, n: Any, arrivals: Table | None) -> Assignments:
    """The columns id, arm and probability. Where arms are observed, there is only the id."""
    design = state.design
    if arrivals is not None and design.chooses:
        raise AceError(
            f"A {design.scenario!r} study chooses from its pool. Ask for a number of units, or extend the pool."
        )
    if arrivals is not None and n is not None:
        raise AceError("Give either a number of units or the arrivals, not both.")
    if arrivals is None:
        n = whole_number(1 if n is None else n, "n", 1)
        rows = _choose(state, n) if design.chooses else _assign(state, _anonymous_arrivals(state, n))
    else:
        rows = _assign(state, take_members(state, arrivals, "arrivals"))
    assignments: Assignments = {"id": [state.roster.ids[row] for row in rows]}
    if design.assigns:
        enrolments = [state.enrolments[row] for row in rows]
        assignments["arm"] = [state.arm_name(e.arm) for e in enrolments]
        assignments["probability"] = [e.probabilities and e.probabilities[e.arm] for e in enrolments]
    return assignments


def _choose(state: State, n: int) -> list[int]:
    left = int(np.count_nonzero(state.engine.records.free))
    if n > left:
        problem = f"Only {left} of the {n} units asked for are left in the pool" if left else "The pool is used up"
        raise AceError(f"{problem}. Extend the pool to ask for more.")
    check_room(state, n)
    return [_decide(state, None) for _ in range(n)]


def _anonymous_arrivals(state: State, n: int) -> list[str]:
    design, schema = state.design, state.roster.schema
    if design.covariates or schema.covariates or state.categorical or extra_columns(design) or state.expects_covariates:
        raise AceError("This study assigns units as they arrive. Give their covariates with --arrivals, or arrivals=.")
    check_room(state, n)
    ids = running_numbers(state, n)
    write_new_units(state, Table([], [], "the arrivals"), "arrivals", ids, schema, Batch(np.empty((n, 0)), {}), True)
    return ids


def _assign(state: State, ids: list[str]) -> list[int]:
    rows = [state.roster.rows[id] for id in ids]
    for id, row in zip(ids, rows, strict=True):
        if row in state.withdrawn:
            raise AceError(f"Unit {id!r} was withdrawn, and is not assigned again. Remove it from the arrivals.")
        if row in state.enrolments and state.enrolments[row].added:
            raise AceError(
                f"Unit {id!r} was added with its outcome, so it cannot be assigned. Remove it from the arrivals."
            )
    new = [row for row in rows if row not in state.enrolments]
    check_room(state, len(new))
    if len(new) < len(rows):
        notify(f"{len(rows) - len(new)} of these units had arrived before. Their first assignments stand.")
    for row in new:
        _decide(state, row)
    return rows


def _decide(state: State, row: int | None) -> int:
    state.unsettled = True
    engine = state.engine
    decision, _ = engine.propose_repeatably(row)
    state.write_event(
        "assign",
        int(decision.row),
        arm=int(decision.arm),
        probabilities=None if decision.probabilities is None else decision.probabilities.tolist(),
        step=int(decision.step),
        **({} if engine.fit == state.fit else {"fit": engine.fit}),
    )
    return int(decision.row)
