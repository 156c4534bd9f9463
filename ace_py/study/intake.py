"""Taking units into a study (the pool, the population, arrivals and added units), with their strata and clusters."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import count, islice

import numpy as np

from ace_py.errors import AceError, notify
from ace_py.gp.linalg import Floats
from ace_py.plug_ins import AbsentPlugIn
from ace_py.study.events import State
from ace_py.study.journal import FileJournal
from ace_py.study.store import Batch, Store
from ace_py.tables.cells import MISSING, as_key, as_text, id_key
from ace_py.tables.codes import check_no_unit_dominates
from ace_py.tables.covariates import level_key
from ace_py.tables.roles import NEVER_COVARIATES, check_no_other_id, check_no_outcomes
from ace_py.tables.schema import (
    EXTRAS,
    Schema,
    check_allowed,
    check_strata,
    read_extras,
    read_labels,
    reserved_columns,
    stratum_positions,
)
from ace_py.tables.table import Table, as_table
from ace_py.wording import option

_CELLS_TO_JUDGE_BY = 200_000


def extend_pool(state: State, table: Table) -> int:
    """Returns how many units were new."""
    if not state.design.chooses:
        raise AceError(f"The {state.design.scenario!r} scenario takes units as they arrive, so it has no pool.")
    before = len(state.roster.ids)
    take_members(state, table.with_units(), "pool")
    return len(state.roster.ids) - before


def take_population(state: State, table: Table) -> None:
    schema, batch = read_batch(state, table.with_units(), optional=["cost"])
    schema.check_filled(table, batch.values)
    fields, data = batch.stored()
    state.write(
        "population",
        {"ids": labels(state, table)} | _id_type(state, table) | fields | state.roster.changes(schema),
        data,
    )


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
    elif table.is_matrix and kind == "pool" and column == "id":  # As if it were stacked under the pool.
        ids = running_numbers(state, len(table), first=0)
    else:
        ids = distinct_ids(table, table.require(state.design.id))
    schema, batch = read_batch(state, table, ids)
    if table.is_matrix and kind == "pool" and state.roster.ids:
        _check_new_rows(state.roster.all_values(), batch.values, table)
    if kind == "pool" and not state.roster.settled:
        schema.check_filled(table, batch.values)
    write_new_units(state, table, kind, ids, schema, batch, numbered=column is None)
    if ids and column is None:
        notify(f"There is no id column in {table.source}, so its rows have the ids {ids[0]} to {ids[-1]}.")
    return ids


def _check_new_rows(known: Floats, given: Floats, table: Table) -> None:
    """A matrix has no ids by which to know a unit again, as when it holds the whole pool, or is sent twice."""
    same = partial(np.array_equal, equal_nan=True)
    if same(given[: len(known)], known) or same(given, known[-len(given) :]):
        raise AceError(
            f"The first rows of {table.source} are those that the pool already has, and a matrix has no ids to tell "
            "whether they are the same units. Give only the new rows, or a table with ids."
        )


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
    return ["id", *reserved_columns(design), *covariates, *state.categorical]


def running_numbers(state: State, how_many: int, first: int = 1) -> list[str]:
    taken = state.roster.rows
    numbers = map(str, count(len(taken) + state.roster.unlisted + first))
    return list(islice((id for id in numbers if id not in taken), how_many))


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
        check_no_outcomes(table, design.endpoints, reserved_columns(design))
    check_allowed(table, design, whole_units=True)
    check_strata(table, design.strata or ())
    schema = roster.schema if roster.settled else Schema.of(table, design, state.categorical)
    schema, values = schema.read(table, roster.column)
    check_columns(state, table, schema)
    if design.traits.repeats:
        _check_spellings(table, schema, values)
    if design.covariates is None:
        named = ["id", *reserved_columns(design), *(covariate.name for covariate in schema.covariates)]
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
    if design.weights and len(extras.get("weight", ())):
        check_no_unit_dominates(table, design.weights, extras["weight"], roster.column("weight"))
    clusters = read_labels(table, design.cluster, "cluster") if design.cluster else None
    return schema, Batch(values, extras, clusters)


def _check_digits(table: Table, name: str, numbers: Floats) -> None:
    """Refuses labels that reading as numbers would change: 007, the versions 3.1 and 3.10, and a seed of 19 digits."""
    cells, first = table.cells(name)[: len(numbers)], dict[float, str]()
    if cells.dtype.kind == "f" or (cells.dtype.kind in "iu" and np.abs(numbers).max(initial=0) < 2**53):
        return
    for row, (text, number) in enumerate(zip(map(as_text, cells.tolist()), numbers.tolist(), strict=True)):
        is_twin = text.replace(".", "", 1).isdigit() and "." in text and first.setdefault(number, text) != text
        if is_twin or (text.isdigit() and not np.isnan(number) and text != f"{number:.0f}"):
            raise table.error(
                row,
                name,
                f"{text!r} would be run as the number {number:.15g}. If it is a label, leave the column out of the "
                "covariates and look it up by the id, or put a letter before each value. If not, write it plainly.",
            )


def _check_spellings(table: Table, schema: Schema, values: Floats) -> None:
    """A run is given its unit's text, in which letter case may matter, as in a file's name or a molecule's."""
    some = _CELLS_TO_JUDGE_BY // max(len(schema.covariates), 1)
    for covariate, codes in zip(schema.covariates, values.T, strict=True):
        if covariate.kind == "number":
            _check_digits(table, covariate.name, codes[:some])
        texts = table.text(covariate.name) if covariate.kind == "category" else []
        for row in np.unique(texts, return_index=True)[1].tolist():
            if not np.isnan(codes[row]) and (level := covariate.levels[int(codes[row])]) != texts[row]:
                raise table.error(
                    row,
                    covariate.name,
                    f"{texts[row]!r} would count as the category {level!r}, and be run as that. If they are the same, "
                    "write them alike. If not, give them names that differ in more than letter case or spacing.",
                )


def check_columns(state: State, table: Table, schema: Schema) -> None:
    """Fixed lengthscales, and a propensity model that the study does not fit, know the columns only by position."""
    design, columns = state.design, schema.column_names
    design.check_width(len(columns))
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
                f"them, or create the study with none ({option('covariates', [])})."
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
    if not numbered and (roster.ids or _has_two_spellings(ids)):
        check_new_ids(table, table.require(state.design.id), given, ids, roster.known_as)
    schema.check_size(len(roster.ids) + len(ids))
    if not roster.ids:
        state.design.check_coded_columns([covariate.name for covariate in schema.covariates])
    for old, grown in zip(roster.schema.covariates, schema.covariates, strict=False):
        if old.kind != "unknown" and old.levels and (levels := grown.levels[len(old.levels) :]):
            notify(f"New in column {old.name!r}: the category {', '.join(map(repr, levels))}.")
    fields, data = batch.stored()
    state.write(
        kind, {"ids": ids, "numbered": numbered} | _id_type(state, table) | fields | roster.changes(schema), data
    )


def _id_type(state: State, table: Table) -> dict[str, bool]:
    """Ids are stored as text. The study's first units show whether they are to come back as integers."""
    is_first = not (state.roster.ids or state.roster.unlisted)
    return {"integer_ids": True} if is_first and table.has_integer_ids(state.design.id) else {}


def _check_unchanged(
    state: State, table: Table, ids: list[str], repeats: list[int], schema: Schema, batch: Batch, gaps_agree: bool
) -> None:
    """A unit may come again with any value that it has had, so a table that was made before a correction still goes."""
    roster, given = state.roster, batch.values[repeats]
    rows = np.array([roster.rows[ids[position]] for position in repeats], np.intp)
    # The tolerance allows for the digits that a spreadsheet drops on saving.
    same = partial(np.isclose, rtol=1e-9, atol=0, equal_nan=True)
    agree = same(given, np.array(list(map(roster.values, rows.tolist())))) | (gaps_agree & np.isnan(given))
    for row, before in roster.corrected:
        places = rows == row
        agree[places] |= same(given[places], before.values[0])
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
    for extra, values in batch.extras.items():
        stored = getattr(state.data.units, extra)[rows]
        if changed := np.count_nonzero(~same(values[repeats], stored) & state.data.units.member[rows]):
            notify(
                f"{changed} known units have another {extra} in {table.source}. The study's values stand, and amend "
                "corrects them."
            )


def check_groups(store: Store, table: Table, schema: Schema, batch: Batch, ids: list[str]) -> None:
    """A unit that comes again keeps its cluster, and a cluster lies in one stratum."""
    design, roster = store.design, store.roster
    check_stratum_names(store, table)
    if batch.clusters is None or design.cluster is None:
        return
    _check_names(table, design.cluster, "cluster", roster.cluster_codes)
    keys = list(map(level_key, batch.clusters))
    for position, (id, key) in enumerate(zip(ids, keys, strict=True)):
        if id in roster.rows and level_key(own := roster.cluster_of(roster.rows[id])) != key:
            problem = f"the study already has a unit {id!r}, in the cluster {own!r}. A different unit needs its own id."
            raise table.error(position, design.cluster, problem)
    if not design.strata:
        return
    positions, data = stratum_positions(schema, design), store.data
    codes, firsts = np.unique(data.units.cluster, return_index=True)
    first_of, strata = dict(zip(codes.tolist(), firsts.tolist(), strict=True)), dict[str, list[float]]()
    for position, (key, stratum) in enumerate(zip(keys, batch.values[:, positions].tolist(), strict=True)):
        if ids[position] in roster.rows:
            continue
        if key not in strata:
            known = first_of.get(roster.cluster_codes.get(key, -2))
            strata[key] = stratum if known is None else roster.values(known)[positions].tolist()
        if stratum != strata[key]:
            raise table.error(
                position,
                design.cluster,
                f"the members of {batch.clusters[position]!r} differ in {', '.join(design.strata)}. A whole cluster "
                "lies in one stratum, so stratify only by what its members share.",
            )


def check_stratum_names(store: Store, table: Table) -> None:
    known = {as_key(covariate.name): covariate.levels for covariate in store.roster.schema.covariates}
    for column in filter(table.find, store.design.strata or ()):
        _check_names(table, column, "stratum", set(map(level_key, known.get(as_key(column), ()))))


def _check_names(table: Table, column: str, what: str, known: Collection[str]) -> None:
    """Refuses a new stratum or cluster that stands for a gap, or is a `known` one with its number written otherwise."""
    texts = read_labels(table, column, what)
    given = {level_key(text): text for text in dict.fromkeys(texts)}
    new = {key: text for key, text in given.items() if key not in known}
    if not new:
        return
    # Beside words, N/A can be a real stratum.
    named = {*known, *given} - MISSING
    gaps = MISSING if what == "cluster" or (named and all(map(str.isdigit, named))) else ()
    # Software drops the leading zeros of a whole column, so 007 and 7 side by side are two.
    spellings = {id_key(key): key for key in known if key not in given}
    for key, text in new.items():
        if key in gaps:
            problem = f"{text!r} marks a missing value, and every unit needs a {what}. If it is a name, choose another."
            raise table.error(texts.index(text), column, problem)
        if other := spellings.get(id_key(key)):
            problem = (
                f"the {what} {text!r} is new, but the study already has {other!r}. If they are the same, write it as "
                f"{other!r}. If not, give it a name that differs in more than the way a number is written."
            )
            raise table.error(texts.index(text), column, problem)


def check_whole_clusters(store: Store, rows: list[int], arms: list[int]) -> None:
    """For units that are about to be recorded under these arms."""
    design, data = store.design, store.data
    if not design.cluster:
        return
    given = {cluster: int(data.runs.arm[leader]) for cluster, leader in data.leaders.items()}
    for row, arm in zip(rows, arms, strict=True):
        if (own := given.setdefault(int(data.units.cluster[row]), arm)) != arm:
            raise AceError(
                f"Unit {store.roster.ids[row]!r} cannot be under {design.arms[arm]!r}, since its cluster "
                f"{store.roster.cluster_of(row)!r} is under {design.arms[own]!r}. Give every member the arm that its "
                "cluster was assigned."
            )


def _has_two_spellings(ids: list[str]) -> bool:
    """Of distinct ids. It is far quicker than `check_new_ids`, which matters in a large pool."""
    keys = list(map(id_key, ids))
    return keys != ids and len(set(keys)) < len(keys)


def check_new_ids(
    table: Table, column: str, ids: Sequence[str], new: Sequence[str], known_as: Callable[[str], str | None]
) -> None:
    """Refuses one of the table's `new` ids that is another spelling of a known id, or of one beside it."""
    given = set(ids)
    seen: dict[str, str] = {}
    for id in new:
        key = id_key(id)
        known = known_as(key)
        other = known or seen.setdefault(key, id)
        # Software drops the leading zeros of a whole column, so 007 and 7 side by side are two units.
        if other != id and not (other in given and (id + other).isdigit()):
            where = "the study already has a unit" if known else "there is also a unit"
            raise table.error(
                ids.index(id),
                column,
                f"the id {id!r} is new, but {where} {other!r}. If they are the same unit, write the id as {other!r}, "
                "so that it is not enrolled twice. If not, give it an id that differs in more than letter case or the "
                "way a number is written.",
            )
