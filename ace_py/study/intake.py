"""Taking units into a study: the pool, the population, arrivals, and units run outside the design."""

from collections import Counter
from collections.abc import Collection
from itertools import count, islice

import numpy as np

from ace_py.errors import AceError, notify
from ace_py.plug_ins import AbsentPlugIn
from ace_py.study.events import State
from ace_py.study.groups import check_groups
from ace_py.study.journal import FileJournal
from ace_py.study.store import Batch
from ace_py.tables.cells import as_key
from ace_py.tables.codes import check_no_unit_dominates, check_one_unit
from ace_py.tables.ids import check_new_ids
from ace_py.tables.schema import (
    EXTRAS,
    NEVER_COVARIATES,
    Schema,
    check_no_other_id,
    check_no_outcomes,
    check_strata,
    extra_columns,
    read_extras,
    read_labels,
)
from ace_py.tables.table import Table, as_table


def take_pool(state: State, table: Table) -> int:
    """Returns how many units were new."""
    if not len(table):
        raise AceError(f"There are no units in {table.source}.")
    before = len(state.roster.ids)
    take_members(state, table, "pool")
    return len(state.roster.ids) - before


def take_population(state: State, table: Table) -> None:
    if not len(table):
        raise AceError(f"There are no units in {table.source}.")
    schema, batch = read_batch(state, table, optional=["cost"])
    schema.check_filled(table, batch.values)
    fields, data = batch.stored()
    state.write("population", {"ids": labels(state, table)} | fields | state.roster.changes(schema), data)


def take_members(state: State, table: Table, kind: str) -> list[str]:
    """Returns the table's ids. Units that the study already has are left as they are."""
    column = table.find(state.design.id)
    if column is None and state.design.id == "id" and state.roster.numbered:
        check_no_other_id(table, named_columns(state))
        if kind == "arrivals" and isinstance(state.journal, FileJournal):
            raise AceError(
                f"There is no column 'id' in {table.source}. Arrivals to a stored study need ids, so that a unit which "
                "is sent twice is not randomised twice. Add the column."
            )
        ids = running_numbers(state, len(table))
    else:
        ids = distinct_ids(table, table.require(state.design.id))
    schema, batch = read_batch(state, table, ids)
    if kind == "pool" and not state.roster.settled:
        schema.check_filled(table, batch.values)
    write_new_units(state, table, kind, ids, schema, batch, numbered=column is None)
    if ids and column is None:
        notify(f"There is no id column in {table.source}, so its rows have the ids {ids[0]} to {ids[-1]}.")
    return ids


def labels(state: State, table: Table) -> list[str]:
    """Ids, or else row numbers, for units that are only described and never enrolled."""
    column = table.find(state.design.id, "id")
    if column is not None:
        return table.ids(column)
    check_no_other_id(table, named_columns(state))
    return list(map(str, range(1, len(table) + 1)))


def named_columns(state: State) -> list[str]:
    """The columns that already have a job in the study."""
    design = state.design
    covariates = design.covariates or [covariate.name for covariate in state.roster.schema.covariates]
    return ["id", design.id, *design.outcome_columns, *extra_columns(design).values(), *covariates, *state.categorical]


def running_numbers(state: State, how_many: int) -> list[str]:
    taken = state.roster.rows
    return list(
        islice((id for id in map(str, count(len(taken) + state.roster.unlisted + 1)) if id not in taken), how_many)
    )


def distinct_ids(table: Table, column: str) -> list[str]:
    ids = table.ids(column)
    if len(set(ids)) < len(ids):
        seen = set()
        for row, id in enumerate(ids):
            if id in seen:
                raise table.error(row, column, f"the id {id!r} is there twice. Give each unit one row.")
            seen.add(id)
    return ids


def read_batch(
    state: State, table: Table, ids: list[str] | None = None, optional: Collection[str] = ()
) -> tuple[Schema, Batch]:
    design, roster = state.design, state.roster
    table = as_table(table, missing=design.missing)
    if design.covariates is None and not roster.settled:
        check_no_outcomes(table, design)
    check_strata(table, design.strata or ())
    schema = roster.schema if roster.settled else Schema.of(table, design, state.categorical)
    schema, values = schema.read(table, roster.column)
    check_columns(state, table, schema)
    if design.covariates is None:
        named = (
            "id",
            design.id,
            *design.outcome_columns,
            *extra_columns(design).values(),
            *(c.name for c in schema.covariates),
        )
        used = NEVER_COVARIATES | set(map(as_key, named))
        for setting in ("propensity", "weights", "cost") if not roster.settled else ():
            if (name := table.find(setting)) and setting not in map(as_key, named):
                notify(
                    f"Column {name!r} of {table.source} is not used. To use it, create the study with "
                    f"--{setting} or {setting}=, or list it among the covariates."
                )
        if unused := [name for name in table.names if as_key(name) not in used]:
            notify(f"The study's first table fixed its covariates, so these columns are ignored: {', '.join(unused)}.")
    extras = read_extras(table, design, ids, optional, roster.column)
    if len(table) >= 3 or (roster.settled and state.data.wild):  # Odd values that come singly are wild at first.
        for position, covariate in enumerate(schema.covariates):
            if covariate.kind == "number":
                check_one_unit(table, covariate.name, values[:, position], roster.column(position))
    if design.weights and len(extras.get("weight", ())):
        check_no_unit_dominates(table, design.weights, extras["weight"], roster.column("weight"))
    clusters = read_labels(table, design.cluster, "cluster") if design.cluster else None
    return schema, Batch(values, extras, clusters)


def check_columns(state: State, table: Table, schema: Schema) -> None:
    """Fixed lengthscales, and a propensity model that the study does not fit, know the columns only by position."""
    design, columns = state.design, schema.column_names
    fitted = not (isinstance(design.propensity, str) or design.estimates_propensity)
    if not (fitted or design.outcome_model.is_fixed):
        return
    if state.roster.settled and (added := Counter(columns) - Counter(state.roster.schema.column_names)):
        if isinstance(design.propensity, AbsentPlugIn):
            design.propensity()  # Only the plug-in can tell whether it is refitted, so this asks for it.
        reader = "the propensity model" if fitted else "the fixed hyperparameters"
        raise AceError(
            f"The new values of {next(iter(added))!r} in {table.source} need more columns, but {reader} can only take "
            "the present ones, by position. Leave those units out, or start a study with every category in its "
            "first table."
        )
    features, keys = list(map(str, getattr(design.propensity, "feature_names_in_", ()))), list(map(as_key, columns))
    if any(key in keys and keys[place : place + 1] != [key] for place, key in enumerate(map(as_key, features))):
        raise AceError(
            f"The propensity model was fitted to the columns {', '.join(features)}, but would be given "
            f"{', '.join(columns)}. List the covariates in its order, or give its predictions as a column."
        )


def take_outsiders(state: State, table: Table, ids: list[str]) -> None:
    """A unit of the pool needs no covariates. Any that it is given must agree, or the id is somebody else's."""
    roster = state.roster
    strangers = [id for id in ids if id not in roster.rows]
    absent = [c.name for c in roster.schema.covariates if table.find(c.name) is None]
    absent += [name for name in filter(None, [state.design.cluster]) if table.find(name) is None]
    if strangers and absent:
        raise table.error(
            ids.index(strangers[0]),
            table.require(state.design.id, "id"),
            f"unit {strangers[0]!r} is new to the study, so it needs its covariates. Missing: {', '.join(absent)}.",
        )
    if not absent:
        schema, batch = read_batch(state, table, ids, optional=EXTRAS)
        if state.expects_covariates and not schema.covariates:
            raise AceError(
                f"A study's first table fixes its covariates, and there are no covariates in {table.source}. Give "
                "them, or create the study with none (--covariates '', or covariates=[])."
            )
        write_new_units(state, table, "outside", ids, schema, batch, numbered=False)


def write_new_units(
    state: State, table: Table, kind: str, ids: list[str], schema: Schema, batch: Batch, numbered: bool
) -> None:
    roster = state.roster
    known, given = roster.rows, ids
    check_groups(state, table, schema, batch, ids)
    if repeats := [position for position, id in enumerate(ids) if id in known] if known else []:
        _check_unchanged(state, table, ids, repeats, schema, batch, gaps_agree=kind == "outside")
        new = [position for position, id in enumerate(ids) if id not in known]
        ids, batch = [ids[position] for position in new], batch.take(new)
    if not ids:
        return
    if not numbered:
        check_new_ids(table, table.require(state.design.id), given, ids, roster.known_as)
    schema.check_size(len(roster.ids) + len(ids))
    for old, grown in zip(roster.schema.covariates, schema.covariates, strict=False):
        if old.kind != "unknown" and old.levels and (levels := grown.levels[len(old.levels) :]):
            notify(f"New in column {old.name!r}: the category {', '.join(map(repr, levels))}.")
    fields, data = batch.stored()
    state.write(kind, {"ids": ids, "numbered": numbered} | fields | roster.changes(schema), data)


def _check_unchanged(
    state: State, table: Table, ids: list[str], repeats: list[int], schema: Schema, batch: Batch, gaps_agree: bool
) -> None:
    roster = state.roster
    rows = roster.rows
    stored = np.array([roster.values(rows[ids[position]]) for position in repeats])
    given = batch.values[repeats]
    # The tolerance allows for the digits that a spreadsheet drops on saving.
    agree = np.isclose(given, stored, rtol=1e-9, atol=0, equal_nan=True) | (gaps_agree & np.isnan(given))
    for index, (old, new) in enumerate(zip(roster.schema.covariates, schema.covariates, strict=True)):
        if old.kind == "unknown" and new.kind in ("number", "boolean"):
            agree[:, index] = np.isnan(given[:, index])
    for repeat, index in np.argwhere(~agree)[:1]:
        raise table.error(
            repeats[repeat],
            schema.covariates[index].name,
            f"the study already has a unit {ids[repeats[repeat]]!r}, with another value here. "
            "A different unit needs its own id. To correct a value, use amend.",
        )
