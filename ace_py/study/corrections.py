"""Corrections to units: withdrawals, exclusions, reinstatements and amendments. None changes a past assignment."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ace_py import checks
from ace_py.errors import AceError, BadCell, notify
from ace_py.estimators.propensity import check_weights
from ace_py.study.commands import check_arm, enrolment, find_row, read_arms
from ace_py.study.events import State
from ace_py.study.intake import check_columns, check_stratum_names, check_whole_clusters
from ace_py.study.results import corrected, fields_of
from ace_py.tables.cells import as_key, as_text
from ace_py.tables.schema import EXTRAS, Schema, check_allowed, check_strata, extra_columns, read_extras
from ace_py.tables.table import Table, as_table, is_table
from ace_py.wording import option


def withdraw(state: State, ids: Any, reason: Any) -> int:
    rows = rows_of(state, ids)
    new = [row for row in rows if not state.data.units.withdrawn[row]]
    return _write(state, "withdraw", rows, new, "had already been withdrawn", reason)


def discontinue(state: State, ids: Any, reason: Any) -> int:
    if problem := state.design.not_a_trial:
        raise AceError(f"{problem}, so there is no treatment to discontinue. Use withdraw for a unit that has left.")
    rows = rows_of(state, ids)
    for row in rows:
        if row not in state.data.runs_of:
            raise AceError(f"Unit {state.roster.ids[row]!r} has no arm to discontinue. Use withdraw if it has left.")
    new = [row for row in rows if row not in state.discontinued]
    return _write(state, "discontinue", rows, new, "had already discontinued", reason)


def exclude(state: State, ids: Any, reason: Any) -> int:
    rows = rows_of(state, ids)
    if not as_text(reason):
        raise AceError("An exclusion needs a reason.")
    new = [row for row in rows if not state.data.units.excluded[row]]
    return _write(state, "exclude", rows, new, "had already been excluded", reason)


def reinstate(state: State, ids: Any, reason: Any) -> int:
    rows = rows_of(state, ids)
    new = [row for row in rows if state.data.left(row) or row in state.discontinued]
    return _write(state, "reinstate", rows, new, "had been neither withdrawn nor excluded", reason)


def _write(state: State, kind: str, rows: list[int], new: list[int], idle: str, reason: Any) -> int:
    if len(new) < len(rows):
        notify(f"{len(rows) - len(new)} of these units {idle}.")
    for row in new:
        state.write_event(kind, row, reason=as_text(reason))
    return len(new)


def fail(state: State, id: Any, arm: Any, message: Any) -> None:
    table = Arguments(id=[id], arm=[arm])
    (row,), (code,) = rows_of(state, [id]), read_arms(table, state.design)
    if state.data.repeats and code is None:
        raise AceError("A unit has a run under each arm, so say which one failed.")
    if (known := enrolment(state, row, code)) is None or known.outcome is not None:
        raise AceError(
            f"That run of unit {state.roster.ids[row]!r} {'has an outcome' if known else 'was not asked for'}."
        )
    if known.assigned:
        check_arm(state, table, 0, state.roster.ids[row], code, known)
    state.write_event("fail", row, arm=known.arm, reason=as_text(message))


def amend(state: State, id: Any, outcome: Any, arm: Any, covariates: Any, reason: Any, real: Any) -> None:
    if not as_text(reason):
        raise AceError("An amendment needs a reason.")
    if covariates is not None:
        _amend_covariates(state, id, covariates, reason, real)
    if covariates is None or outcome is not None or arm is not None:
        _amend_results(state, id, outcome, arm, reason, real)


def _amend_results(state: State, id: Any, outcome: Any, arm: Any, reason: Any, real: Any) -> None:
    """`outcome` is the primary outcome's value, or else {column: value} for any of the outcomes' columns."""
    design = state.design
    given = outcome if isinstance(outcome, Mapping) else {design.outcome: outcome} if as_text(outcome) else {}
    table = as_table(Arguments(id=[id], arm=[arm]), missing=design.missing)
    (id,), (arm,) = table.ids("id"), read_arms(table, design)
    row = find_row(state, table, 0, "id", id)
    if state.data.repeats and arm is None:
        raise AceError(f"A unit has a run under each arm, so say which to amend with {option('arm')}.")
    known = enrolment(state, row, arm)
    cells = Arguments(**{str(column): [value] for column, value in given.items()})
    changes = corrected(state, as_table(cells, real=real, missing=design.missing), row, arm)
    if known is None or (known.outcome is None and (arm is not None or not changes)):
        raise AceError(f"Unit {id!r} has no outcome to amend. Use tell to record one.")
    if not changes and arm is None:
        raise AceError("An amendment needs the right outcome, the right arm, or the right covariates.")
    if known.assigned:
        check_arm(state, table, 0, id, arm, known)
    arm = known.arm if arm is None else arm
    changes = {name: (old, new) for name, (old, new) in changes.items() if old != new}
    if known.outcome is not None and arm != known.arm:
        changes.setdefault(design.outcome, (known.outcome, known.outcome))
    if not changes:
        return notify(f"Nothing changed: that is what unit {id!r} already has.")
    check_whole_clusters(state, [row], [arm])
    for name, (old, new) in changes.items():
        fields, was = (fields_of(design.endpoints[name], result) for result in (new, old))
        others = {f"previous_{column}": value for column, value in list(was.items())[1:] if value != fields[column]}
        which = ({} if name == design.outcome else {"name": name}) | {"arm": arm}
        state.write_event("amend", row, **which, **fields, previous=old[0], **others, reason=as_text(reason))


def _amend_covariates(state: State, id: Any, covariates: Any, reason: Any, real: Any) -> None:
    if not isinstance(covariates, Mapping) or not covariates:
        raise AceError("covariates must map each column's name to its right value, as in {'age': 54}.")
    (row,) = rows_of(state, [id])
    roster, design = state.roster, state.design
    columns = [*(covariate.name for covariate in roster.schema.covariates), *extra_columns(design).values()]
    if not columns:
        raise AceError("The study has no covariates to amend.")
    keyed = {as_key(name): name for name in columns}
    given = {}
    for name, value in covariates.items():
        column = keyed.get(as_key(name)) or checks.one_of("covariate", name, columns)
        if column == design.cluster:
            raise AceError("A unit's cluster cannot be amended. Exclude the unit, and give it again under a new id.")
        if np.ndim(value):
            raise AceError(f"Give {column!r} one value, not several.")
        given[column] = [value]
    table = as_table(Arguments(**given), real=real, missing=design.missing)
    strata = {table.require(name): given[table.require(name)] for name in design.strata or () if table.find(name)}
    check_allowed(table, design)
    check_strata(table, list(strata))
    check_stratum_names(state, table)
    if not _correct(state, row, table, reason):
        notify(f"No covariate changed: those are the values that unit {roster.ids[row]!r} already has.")
    if design.cluster and strata:
        (members,) = np.nonzero(state.data.units.cluster == state.data.units.cluster[row])
        if others := sum(_correct(state, member, Arguments(**strata), reason) for member in members.tolist()):
            notify(f"A cluster's members share their stratum, so {others} more of them were corrected too.")


def _correct(state: State, row: int, table: Table, reason: Any) -> bool:
    """Gives the unit the values in the table's one row. False if it had them already."""
    roster, design = state.roster, state.design
    extras, old = extra_columns(design), roster.unit(row)
    new, read = old.take([0]), list(roster.schema.covariates)
    for position, covariate in enumerate(read):
        if covariate.name in table.names:
            read[position], new.values[:, position] = covariate.read(table, lambda at=position: roster.column(at))  # type: ignore[misc]
    schema = Schema(tuple(read))
    schema.check_size(len(roster.ids))
    check_columns(state, table, schema)
    given_extras = read_extras(table, design, optional=EXTRAS, known=roster.column)
    new.extras |= {name: values for name, values in given_extras.items() if name in old.extras}

    before, after = roster.schema.plain(old.values[0]), schema.plain(new.values[0])
    for name, values in new.extras.items():
        before[extras[name]], after[extras[name]] = float(old.extras[name][0]), float(values[0])
    if changed := [name for name in after if after[name] != before[name]]:
        for covariate, grown in zip(roster.schema.covariates, read, strict=True):
            if covariate.levels and len(grown.levels) > len(covariate.levels):
                notify(f"New in column {covariate.name!r}: the category {grown.levels[-1]!r}.")
        state.write_event(
            "correct",
            row,
            values=[None if math.isnan(value) else value for value in new.values[0].tolist()],
            extras={name: float(values[0]) for name, values in new.extras.items()},
            changes={name: [before[name], after[name]] for name in changed},
            reason=as_text(reason),
            **roster.changes(schema),
        )
        if design.chooses:
            check_weights(design, state.data)
    return bool(changed)


def rows_of(state: State, ids: Any) -> list[int]:
    """The rows of one id or of several, each once."""
    if is_table(ids):
        raise AceError("Give one id or a list of ids, not a table. Its column of ids will do.")
    table = Arguments(id=[ids] if isinstance(ids, str) or not np.iterable(ids) else list(ids))
    return list(
        dict.fromkeys(find_row(state, table, position, "id", id) for position, id in enumerate(table.ids("id")))
    )


class Arguments(Table):
    """A call's arguments, read by the same rules as cells."""

    def __init__(self, /, **columns: list[Any]) -> None:
        super().__init__(list(columns), [np.fromiter(cells, object) for cells in columns.values()], "the arguments")

    def error(self, row: int, name: str, problem: str) -> BadCell:
        return BadCell(f"Bad {name}: {problem}")
