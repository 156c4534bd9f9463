"""What happens to units once they are known: outcomes, amendments and withdrawals."""

import difflib
import math
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from ace_py.decisions.design import Design
from ace_py.decisions.records import UNKNOWN_ARM
from ace_py.errors import AceError
from ace_py.maths.arrays import Floats
from ace_py.study.asking import check_room
from ace_py.study.intake import distinct_ids, named_columns, notify, take_outsiders
from ace_py.study.state import Enrolment, State
from ace_py.tables.cells import MISSING, as_key, as_number, as_text
from ace_py.tables.codes import read_numbers
from ace_py.tables.selection import check_plain_outcomes
from ace_py.tables.table import Table, as_table

_OUTCOMES_TO_JUDGE_BY = 10_000


@dataclass(frozen=True)
class Receipt:
    """What became of the rows of a table of results."""

    recorded: int
    unchanged: int = 0
    """Rows that the study already had."""
    empty: int = 0
    """Rows with no outcome. A pending unit stays pending."""

    def __str__(self) -> str:
        parts = [f"Recorded {self.recorded} outcome{'' if self.recorded == 1 else 's'}"]
        parts += [f"{self.unchanged} already recorded"] if self.unchanged else []
        parts += [f"{self.empty} left empty"] if self.empty else []
        return "; ".join(parts) + "."


def tell(state: State, table: Table) -> Receipt:
    design = state.design
    id_column = table.require(design.id, "id")
    ids = table.ids(id_column)
    outcomes = _outcomes(state, table)
    arms = _arms(table, design) if table.find("arm") or not design.assigns else [None] * len(ids)
    new: dict[int, Enrolment] = {}
    unchanged = empty = early_arms = 0
    for position, (id, outcome, arm) in enumerate(zip(ids, outcomes, arms, strict=True)):
        row = _row(state, table, position, id_column, id)
        known = new.get(row) or state.enrolments.get(row)
        if outcome is None:
            empty += 1
            early_arms += arm is not None and known is not None and known.arm == UNKNOWN_ARM
            if known and design.assigns:
                _check_arm(state, table, position, id, arm, known)
            continue
        if row in state.withdrawn and (known is None or known.outcome is None):
            raise table.error(position, id_column, f"unit {id!r} was withdrawn, so it takes no outcome.")
        if known is None:
            problem = f"unit {id!r} has not been asked for. Use add for a unit that was run outside the design."
            raise table.error(position, id_column, problem)
        if design.assigns or known.outcome is not None:
            _check_arm(state, table, position, id, arm, known)
            arm = known.arm
        if arm is None:
            raise table.error(position, "arm", f"unit {id!r} has an outcome, but no arm.")
        if known.outcome is None:
            new[row] = Enrolment(arm, outcome=outcome)
        elif row in new and outcome != known.outcome:
            raise table.error(position, "outcome", f"unit {id!r} is there twice, with different outcomes.")
        else:
            _check_outcome(table, position, id, outcome, known.outcome)
            unchanged += 1
    for row, result in new.items():
        state.write_event("tell", row, arm=result.arm, outcome=result.outcome)
    if early_arms:
        notify(f"An arm is recorded only with its outcome, so give it again then. Arms not recorded: {early_arms}.")
    return _receipt(len(new), unchanged, empty)


def add(state: State, table: Table) -> Receipt:
    id_column = table.require(state.design.id, "id")
    ids = distinct_ids(table, id_column)
    results = list(zip(ids, _arms(table, state.design), _outcomes(state, table), strict=True))
    new = []
    for position, (id, arm, outcome) in enumerate(results):
        if arm is None or outcome is None:
            missing = "arm" if arm is None else "outcome"
            raise table.error(position, missing, f"unit {id!r} has no {missing}. Add it once it has.")
        row = state.roster.rows.get(id, -1)
        known = state.enrolments.get(row)
        if known is None and row in state.withdrawn:
            raise table.error(position, id_column, f"unit {id!r} was withdrawn.")
        if known is None:
            new.append((id, arm, outcome))
        elif not known.added or known.outcome is None:
            raise table.error(position, id_column, f"unit {id!r} was enrolled by the study. Use tell for its outcome.")
        else:
            _check_arm(state, table, position, id, arm, known)
            _check_outcome(table, position, id, outcome, known.outcome)
    take_outsiders(state, table, ids)
    check_room(state, len(new))
    for id, arm, outcome in new:
        state.write_event("add", state.roster.rows[id], arm=arm, outcome=outcome)
    return _receipt(len(new), len(ids) - len(new), 0)


def amend(state: State, id: Any, outcome: Any, arm: Any, reason: Any, real: Any = None) -> None:
    if not as_text(reason):
        raise AceError("An amendment needs a reason.")
    table = as_table(Arguments(id=[id], outcome=[outcome], arm=[arm]), real=real, missing=state.design.missing)
    if as_number(as_text(outcome), ".") in table.missing:
        raise AceError(f"{as_text(outcome)} is a code for a missing value in this study. Give the right outcome.")
    (id,), (outcome,), (arm,) = table.ids("id"), _outcomes(state, table), _arms(table, state.design)
    row = _row(state, table, 0, "id", id)
    known = state.enrolments.get(row)
    if row in state.withdrawn:
        raise AceError(f"Unit {id!r} was withdrawn, so there is nothing to amend.")
    if known is None or known.outcome is None:
        raise AceError(f"Unit {id!r} has no outcome to amend. Use tell to record one.")
    if outcome is None and arm is None:
        raise AceError("An amendment needs the right outcome, or the right arm.")
    if known.probabilities is not None:
        _check_arm(state, table, 0, id, arm, known)
    outcome, arm = known.outcome if outcome is None else outcome, known.arm if arm is None else arm
    if (outcome, arm) == (known.outcome, known.arm):
        return notify(f"Nothing changed: that is what unit {id!r} already has.")
    state.write_event("amend", row, arm=arm, outcome=outcome, previous=known.outcome, reason=as_text(reason))


def withdraw(state: State, ids: Any, reason: Any) -> int:
    table = Arguments(id=[ids] if isinstance(ids, str) or not np.iterable(ids) else list(ids))
    rows = dict.fromkeys(_row(state, table, position, "id", id) for position, id in enumerate(table.ids("id")))
    new = [row for row in rows if row not in state.withdrawn]
    if len(new) < len(rows):
        notify(f"{len(rows) - len(new)} of these units had already been withdrawn.")
    for row in new:
        state.write_event("withdraw", row, reason=as_text(reason))
    return len(new)


class Arguments(Table):
    """A call's arguments, read by the same rules as cells."""

    def __init__(self, **columns: list[Any]) -> None:
        super().__init__(list(columns), [np.fromiter(cells, object) for cells in columns.values()], "the arguments")

    def error(self, row: int, name: str, problem: str) -> AceError:
        return AceError(f"Bad {name}: {problem}")


def _receipt(recorded: int, unchanged: int, empty: int) -> Receipt:
    if unchanged and not recorded:
        notify("Nothing changed: these outcomes were already recorded.")
    return Receipt(recorded, unchanged, empty)


def _row(state: State, table: Table, position: int, column: str, id: str) -> int:
    if id in state.roster.rows:
        return state.roster.rows[id]
    # Spreadsheets drop leading zeros and add decimals, and people change case.
    number = as_number(id, ".")
    enrolled = (state.roster.ids[row] for row in state.enrolments)
    near = (
        own for own in enrolled if as_key(own) == as_key(id) or (number is not None and as_number(own, ".") == number)
    )
    hint = "".join(f" Did you mean {own!r}? Ids must be exactly as first given." for own in list(near)[:1])
    raise table.error(position, column, f"the study has no unit with the id {id!r}.{hint}")


def _outcomes(state: State, table: Table) -> list[float | None]:
    def known() -> Floats:
        latest = islice(reversed(state.enrolments.values()), _OUTCOMES_TO_JUDGE_BY)
        return np.array([enrolment.outcome for enrolment in latest], float)[::-1]

    table.require("outcome")
    check_plain_outcomes(table, named_columns(state))
    binary = state.design.binary
    advice = "A binary outcome is 0 or 1, true or false, or yes or no." if binary else ""
    values = read_numbers(table, "outcome", state.design.missing, known, truths=binary, advice=advice).tolist()
    outcomes = [None if math.isnan(value) else value for value in values]
    for position, outcome in enumerate(outcomes):
        if binary and outcome not in (None, 0, 1):
            raise table.error(position, "outcome", f"{outcome:g} is not binary. {advice}")
    return outcomes


def _arms(table: Table, design: Design) -> list[int | None]:
    codes: dict[str, int | None] = dict.fromkeys([*MISSING, *map(as_key, design.missing or ())])
    codes |= {as_key(arm): code for code, arm in enumerate(design.arms)}
    texts = table.text("arm")
    for position, text in enumerate(texts):
        if as_key(text) not in codes:
            hint = "".join(f" Did you mean {arm!r}?" for arm in difflib.get_close_matches(text, design.arms, 1))
            arms = ", ".join(map(repr, design.arms))
            raise table.error(position, "arm", f"{text!r} is not one of the study's arms: {arms}.{hint}")
    return [codes[as_key(text)] for text in texts]


def _check_arm(state: State, table: Table, position: int, id: str, arm: int | None, known: Enrolment) -> None:
    if arm is None or arm == known.arm:
        return
    given, own = state.arm_name(arm), state.arm_name(known.arm)
    if known.probabilities is None:
        raise table.error(
            position, "arm", f"unit {id!r} is recorded under {own!r}, not {given!r}. Use amend to correct it."
        )
    problem = (
        f"unit {id!r} was assigned to {own!r}, not {given!r}. Units are analysed under the arm that they were assigned."
    )
    raise table.error(position, "arm", problem)


def _check_outcome(table: Table, position: int, id: str, outcome: float, recorded: float) -> None:
    # A spreadsheet keeps 15 digits.
    if not math.isclose(outcome, recorded, rel_tol=1e-14):
        problem = f"unit {id!r} already has the outcome {recorded:.15g}, not {outcome:.15g}. Use amend to correct it."
        raise table.error(position, "outcome", problem)
