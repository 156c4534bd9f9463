"""Giving a study earlier units, which teach it how outcomes depend on covariates and nothing about the effect."""

from collections import Counter
from dataclasses import asdict, dataclass

import numpy as np

from ace_py import limits
from ace_py.design import Design
from ace_py.errors import AceError, notify
from ace_py.maths.linalg import Floats
from ace_py.study.events import State
from ace_py.study.intake import named_columns
from ace_py.study.results import Result, read_results
from ace_py.study.store import Batch
from ace_py.tables.cells import MISSING, as_key
from ace_py.tables.history import EarlierUnits, possible_covariates
from ace_py.tables.schema import Schema
from ace_py.tables.table import Table

_OWN_UNITS_TO_JUDGE = 5
_COINCIDENCE = 1e-9


@dataclass(frozen=True)
class HistoryReceipt:
    """All of a study's history, and what it has taught."""

    units: int
    covariates: list[str]
    """Those that the history has."""
    explained: float | None
    """The score's share of the variance, by cross-validation. None until the study knows its covariates."""
    unmatched: list[str]
    """The study's covariates whose values the history lacks, or has only outside the study's range."""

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
            text += f" It has no values like the study's for {names}. Check the names, units and categories."
        return text


def check_takes_history(design: Design, columns: int | None) -> None:
    """`columns` is the study's number of them, if that is known."""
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
    outcomes = read_results(state, table)
    rows = [row for row, outcome in enumerate(outcomes) if outcome is not None]
    if not rows:
        raise AceError(f"There are no outcomes in {table.source}, so there is nothing to learn from it.")
    schema, values = _covariates(state, table).read(table)
    arm = _arm_codes(state.design, table)[rows]
    results, response = np.array([outcomes[row] for row in rows]), np.empty(len(rows))
    for own in arm == np.unique(arm)[:, None]:  # Each arm by itself, so that none is ever compared with another.
        response[own] = state.design.family.response(results[own], np.zeros(own.sum(), np.intp))
    new = EarlierUnits(schema, values[rows], response, arm)
    _check_not_own(state, table, outcomes)
    _check_not_alike(state, table, new, results[:, 0])
    if any(_same(new, earlier) for earlier in state.history):
        notify("Nothing changed: the study already has this history.")
    else:
        if len(rows) < len(table):
            notify(f"{len(table) - len(rows)} rows of {table.source} have no outcome, and are left out.")
        fields, data = Batch(new.values, {"response": response, "arm": arm}).stored()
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
    earlier = np.concatenate([each.read_as(schema) for each in state.history])
    for covariate, *columns in zip(schema.covariates, state.roster.all_values().T, earlier.T, strict=True):
        now, then = (column[~np.isnan(column)] for column in columns)
        if len(now) and (not len(then) or now.min() > then.max() or now.max() < then.min()):
            names.append(covariate.name)
    return names


def _covariates(state: State, table: Table) -> Schema:
    """Those of the study's that the table has. Its other columns may date from after the outcome, and are not read."""
    design, roster = state.design, state.roster
    if roster.settled or design.covariates is not None:
        wanted = (roster.schema if roster.settled else Schema.of(table, design, state.categorical)).covariates
    else:
        taken = [name for name in named_columns(state) if name not in state.categorical]
        wanted = possible_covariates(table, [*taken, *design.outcome_columns], state.categorical).covariates
    lacking = ", ".join(each.name for each in wanted if table.find(each.name) is None)
    found = tuple(each for each in wanted if table.find(each.name) is not None)
    if not found:
        problem = f"none of the study's covariates: {lacking}. Name its columns as the study does"
        raise AceError(f"A history needs covariates, and {table.source} has {problem if lacking else 'none'}.")
    if lacking:
        notify(f"The study must learn these covariates for itself, since they are not in {table.source}: {lacking}.")
    return Schema(found)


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


def _check_not_own(state: State, table: Table, outcomes: list[Result | None]) -> None:
    """A score that has seen the study's outcomes would take the effect for noise. Its units' earlier ones are safe."""
    data, column = state.data, table.find(state.design.id, "id")
    told = {state.roster.ids[row]: row for row in data.completed}
    if column is None or not told:
        return
    pairs = [(told[id], outcome) for id, outcome in zip(table.text(column), outcomes, strict=True) if id in told]
    same = sum(outcome is not None and bool(np.isclose(outcome[0], data.values[row, 0])) for row, outcome in pairs)
    varied = len({data.values[row, 0] for row, _ in pairs}) > 1
    if varied and same == len(pairs) >= _OWN_UNITS_TO_JUDGE:
        raise AceError(
            f"{same} of the study's own units are in {table.source}, with their outcomes. A history must not include "
            "them. Remove those rows, or else the column of ids if the ids only coincide."
        )


def _check_not_alike(state: State, table: Table, new: EarlierUnits, outcomes: Floats) -> None:
    """Whatever their ids, rows are the study's own if they have its units' covariates and outcomes beyond chance."""
    rows = state.data.completed
    if not rows:
        return
    earlier, told = new.read_as(state.roster.schema), state.data.values[rows, 0].tolist()
    shared = ~np.isnan(earlier).all(axis=0)
    own, earlier = (np.nan_to_num(x[:, shared], nan=np.inf) for x in (state.roster.all_values()[rows], earlier))
    seen: dict[bytes, set[float]] = {x.tobytes(): set() for x in own}
    for x, outcome in zip(earlier, outcomes.tolist(), strict=True):
        seen.get(x.tobytes(), set()).add(outcome)
    # Covariates that come with several outcomes in the history identify nobody.
    pairs = {(key, outcome) for x, outcome in zip(own, told, strict=True) if len(seen[key := x.tobytes()]) == 1}
    counts = Counter(told)
    chance = np.prod([counts[outcome] / len(told) for _, outcome in pairs])
    if chance < _COINCIDENCE and all(np.isclose(outcome, min(seen[key])) for key, outcome in pairs):
        raise AceError(
            f"At least {len(pairs)} of the study's own units are in {table.source}, to judge by their covariates and "
            "outcomes. A history must not include them. Remove those rows."
        )


def _same(one: EarlierUnits, other: EarlierUnits) -> bool:
    if not np.array_equal(np.sort(one.response), np.sort(other.response)):
        return False
    first, second = (each.encoded(other.schema) for each in (one, other))
    return np.array_equal(np.sort(first, axis=0), np.sort(second, axis=0), equal_nan=True)
