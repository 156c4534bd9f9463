"""Giving a study earlier units, which teach it how outcomes depend on covariates and nothing about the effect."""

from collections import Counter
from dataclasses import asdict, dataclass

import numpy as np

from ace_py import limits
from ace_py.design.design import Design
from ace_py.errors import AceError, notify
from ace_py.gp.linalg import Bools, Floats
from ace_py.study.events import State
from ace_py.study.results import read_results
from ace_py.study.store import Batch
from ace_py.tables.cells import MISSING, as_key
from ace_py.tables.history import EarlierUnits
from ace_py.tables.schema import Schema
from ace_py.tables.table import Table
from ace_py.wording import option


@dataclass(frozen=True)
class HistoryReceipt:
    """All of a study's history, and what it has taught."""

    units: int
    covariates: list[str]
    """Those that the history has."""
    explained: float | None
    """The score's share of the variance, by cross-validation. None until the study knows its covariates."""
    unmatched: list[str]
    """The study's covariates whose values the history lacks, or a table of it has only outside the study's range."""

    def __str__(self) -> str:
        if self.explained is None:
            found = "It will be used once the first units show the study's covariates"
        elif self.explained:
            found = f"Its prognostic score explains {self.explained:.0%} of the variance in its outcomes"
        else:
            found = "Its covariates explain nothing of its outcomes"
        text = f"The history has {self.units:,} units. {found}."
        if self.unmatched:
            names = ", ".join(self.unmatched)
            text += (
                f" It has a table with no values like the study's for {names}. Check the names, units and categories."
            )
        return text


def check_takes_history(design: Design, columns: int | None) -> None:
    """`columns` is the study's number of them, if that is known."""
    if design.traits.repeats:
        raise AceError("Paired runs take no history. Add the pool's earlier runs, or give their results as covariates.")
    if design.covariates == () or columns == 0:
        raise AceError("A history teaches how outcomes depend on covariates, and this study has none.")
    if design.outcome_model.is_fixed:
        raise AceError("Fixed hyperparameters have no place for what a history teaches. Let the model be fitted.")
    if not (isinstance(design.propensity, str) or design.estimates_propensity):
        raise AceError(
            "A history adds a column to the covariates, which the study's propensity model could not take. Give the "
            "propensities as a column, or let the study estimate them."
        )


def add_history(state: State, table: Table) -> HistoryReceipt:
    check_takes_history(state.design, len(state.roster.schema.covariates) if state.roster.settled else None)
    limits.check_limit(len(table) + sum(len(each.values) for each in state.history), limits.HISTORY, "units of history")
    outcomes = read_results(state, table, own_units=False)
    rows = [row for row, outcome in enumerate(outcomes) if outcome is not None]
    if not rows:
        raise AceError(f"There are no outcomes in {table.source}, so there is nothing to learn from it.")
    empty = len(table) - len(rows)
    schema, values = _covariates(state, table).read(table)
    rows = _not_own(state, table, schema, values, _once_each(state.design, table, values, rows))
    arm = _arm_codes(state.design, table)[rows]
    results, response = np.array([outcomes[row] for row in rows]), np.empty(len(rows))
    for own in arm == np.unique(arm)[:, None]:  # Each arm by itself, so that none is ever compared with another.
        response[own] = state.design.family.response(results[own], np.zeros(own.sum(), np.intp))
    new = EarlierUnits(schema, values[rows], response, arm)
    fresh = np.ones(len(rows), bool)
    for earlier in state.history:
        fresh &= not _same(new, earlier) and ~_repeated(new, earlier)
    if not fresh.any():
        notify("Nothing changed: the study already has this history.")
        return summary(state)
    if empty:
        notify(f"{empty} rows of {table.source} have no outcome, and are left out.")
    if not fresh.all():
        notify(f"{np.count_nonzero(~fresh)} rows of {table.source} are in the history already, and count once.")
    fields, data = Batch(new.values[fresh], {"response": response[fresh], "arm": arm[fresh]}).stored()
    state.write("history", fields | {"columns": [asdict(each) for each in schema.covariates]}, data)
    return summary(state)


def summary(state: State) -> HistoryReceipt:
    names = {as_key(each.name): each.name for earlier in state.history for each in earlier.schema.covariates}
    if state.roster.settled:
        names = {each.name: each.name for each in state.roster.schema.covariates if as_key(each.name) in names}
    units = sum(len(each.values) for each in state.history)
    return HistoryReceipt(units, list(names.values()), state.explained, _unmatched(state) if state.history else [])


def _unmatched(state: State) -> list[str]:
    """A column under another name, in other units or with other categories leaves the score with nothing to go on."""
    schema, names = state.roster.schema, []
    tables = [each.read_as(schema).T for each in state.history]
    for covariate, *columns in zip(schema.covariates, state.roster.all_values().T, *tables, strict=True):
        now, *earlier = (column[~np.isnan(column)] for column in columns)
        apart = (now.min() > then.max() or now.max() < then.min() for then in earlier if len(then))
        if len(now) and (not any(map(len, earlier)) or any(apart)):
            names.append(covariate.name)
    return names


def _covariates(state: State, table: Table) -> Schema:
    """Those of the study's that the table has. Its other columns may date from after the outcome, and are not read."""
    design, roster = state.design, state.roster
    if not roster.settled and design.covariates is None:
        raise AceError(
            f"The study does not know its covariates yet, and would keep every column of {table.source} for good. "
            f"Create it with the covariates named ({option('covariates')}), or give the history after its first "
            "units."
        )
    wanted = (roster.schema if roster.settled else Schema.of(table, design, state.categorical)).covariates
    lacking = ", ".join(each.name for each in wanted if table.find(each.name) is None)
    found = tuple(each for each in wanted if table.find(each.name) is not None)
    if not found:
        raise AceError(f"There are none of the study's covariates in {table.source}: {lacking}. Name them alike.")
    if lacking:
        notify(f"The study must learn these covariates for itself, since they are not in {table.source}: {lacking}.")
    return Schema(found)


def _once_each(design: Design, table: Table, values: Floats, rows: list[int]) -> list[int]:
    """A unit with a row for each visit would predict itself, so the score would overfit, and seem to explain more."""
    if (column := table.find(design.id, "id")) is None:
        return rows
    ids = table.text(column)
    last = {row if as_key(ids[row]) in MISSING else (ids[row], values[row].tobytes()): row for row in rows}
    if len(last) < len(rows):
        notify(
            f"{len(rows) - len(last)} rows of {table.source} have the id and the covariates of a later row, and are "
            "left out, since a unit counts once. If they are different units, remove the column of ids."
        )
    return sorted(last.values())


def _arm_codes(design: Design, table: Table) -> Floats:
    """Each arm has a level of its own and nothing more, so it need not be one of the study's."""
    if table.find("arm") is None:
        return np.zeros(len(table))
    texts = table.text("arm")
    codes = dict.fromkeys(MISSING, 0) | {as_key(arm): code for code, arm in enumerate(design.arms)}
    others = sorted({key for text in set(texts) if (key := as_key(text)) not in codes})
    limits.check_limit(len(others), limits.CATEGORIES, f"arms in {table.source}")
    if others:
        notify(f"These arms of {table.source} are not the study's, and each has its own level: {', '.join(others)}.")
    codes |= {key: code for code, key in enumerate(others, len(design.arms))}
    by_text = {text: codes[as_key(text)] for text in set(texts)}
    return np.array([by_text[text] for text in texts], float)


def _not_own(state: State, table: Table, schema: Schema, values: Floats, rows: list[int]) -> list[int]:
    """Without the rows that could be enrolled units. A score that had seen their outcomes would take in the effect.

    Such a row has an enrolled unit's id, or covariates that the table has no more often than the enrolled units do.
    """
    if not (enrolled := list(state.data.runs_of)):
        return rows
    x = EarlierUnits(schema, values[rows], np.empty(0), np.empty(0)).read_as(state.roster.schema)
    shared = ~np.isnan(x).all(axis=0)
    keys, known = _keys(x[:, shared]), Counter(_keys(state.roster.all_values()[enrolled][:, shared]))
    counts, own_ids = Counter(keys), {state.roster.ids[row] for row in enrolled}
    ids = table.text(column) if (column := table.find(state.design.id, "id")) else [""] * len(table)
    kept = [row for row, key in zip(rows, keys, strict=True) if counts[key] > known[key] and ids[row] not in own_ids]
    if len(kept) < len(rows):
        problem = (
            f"{len(rows) - len(kept)} rows of {table.source} could be the study's own units, to judge by their ids or "
            "covariates, and a unit's own outcome must not enter its score."
        )
        if not kept:
            raise AceError(f"{problem} Use tell for their results, and give earlier ones before enrolment.")
        notify(f"{problem} They are left out. If the ids only coincide, give the table again without them.")
    return kept


def _keys(values: Floats) -> list[bytes]:
    """Equal for rows that agree to the seven digits that any file keeps."""
    with np.errstate(over="ignore"):
        return [row.tobytes() for row in np.nan_to_num(values, nan=np.inf).astype(np.float32)]


def _repeated(new: EarlierUnits, earlier: EarlierUnits) -> Bools:
    """The rows whose covariates and response stand just once in each table."""
    keys, known = (_keys(np.column_stack([each.read_as(new.schema), each.response])) for each in (new, earlier))
    here, there = Counter(keys), Counter(known)
    return np.array([here[key] == there[key] == 1 for key in keys])


def _same(one: EarlierUnits, other: EarlierUnits) -> bool:
    if not np.array_equal(np.sort(one.response), np.sort(other.response)):
        return False
    first, second = (each.encoded(other.schema) for each in (one, other))
    return np.array_equal(np.sort(first, axis=0), np.sort(second, axis=0), equal_nan=True)
