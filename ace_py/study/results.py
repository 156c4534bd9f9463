"""Reading a table of results, for every outcome of a study, and checking it against what is recorded."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ace_py import checks
from ace_py.design.endpoints import Endpoint
from ace_py.design.settings import Unstated
from ace_py.errors import AceError, notify
from ace_py.gp.linalg import Floats
from ace_py.study.events import State
from ace_py.study.intake import named_columns
from ace_py.tables import roles
from ace_py.tables.cells import EVENTS, MISSING, TRUTHS, as_key, as_number
from ace_py.tables.codes import Known, read_numbers, read_text
from ace_py.tables.covariates import level_key
from ace_py.tables.schema import check_allowed
from ace_py.tables.table import Table

Result = tuple[float, ...]
"""One outcome of one unit: a number for each column of its type."""

RunName = tuple[str, int | None]
"""A unit's id and, if it may have several runs, the arm."""

OUTCOMES_TO_JUDGE_BY = 10_000
_LEAST_GAPS = 5


def read_results(
    state: State, table: Table, endpoint: Endpoint | None = None, own_units: bool = True
) -> list[Result | None]:
    """Each row's result, by default for the primary outcome. It is None where the first column is empty.

    Other units than the study's own, as in a history, are never compared with those, so may differ in what they have.
    """
    endpoint = endpoint or state.design.primary
    family, named = endpoint.family, named_columns(state)
    table.require(state.design.outcome, *state.design.endpoints)
    if own_units:
        check_allowed(table, state.design)
    roles.check_spelling(table, endpoint.name, named)
    if table.find(endpoint.name) is None:
        return [None] * len(table)
    if isinstance(state.design.outcome_type, Unstated) and endpoint is state.design.primary:
        roles.check_not_censored(table, endpoint.name, named)
        roles.check_not_a_count(table, endpoint.name, named)
    for column in endpoint.columns[1:]:
        roles.check_spelling(table, column, named)
    if family.optional and state.design.exposure != "" and not roles.holds_values(table, endpoint.columns[1]):
        # A history has many columns of its own, and paired runs take no exposures.
        any_name = own_units and not (state.data.repeats or endpoint.required)
        roles.check_no_exposure(table, endpoint.name, named, endpoint.columns[1], any_name)
    values = np.column_stack([read_column(state, table, endpoint, place) for place in range(len(family.columns))])
    if own_units:
        _keep_coding(state, table, endpoint, values)
    given = ~np.isnan(values[:, 0])
    for place, (own, column) in enumerate(zip(family.columns, endpoint.columns, strict=True)):
        is_optional = own in family.optional and not (endpoint.required and own_units)
        absent = np.isnan(values[:, place]).all() if is_optional else _source(table, column) is None
        if absent and given.any() and not is_optional:
            raise AceError(
                f"There is no column {column!r} in {table.source}, and the outcome {endpoint.name!r} needs its {own}. "
                f"{family.advice} Add the column, or rename the one that holds it."
            )
        earlier = _recorded(state, endpoint, place) if is_optional and own_units and given.any() else np.empty(0)
        if len(earlier) and absent != (earlier[-1] == 0):
            raise AceError(
                f"Unlike the earlier results, {table.source} has {'no ' if absent else ''}values of {column!r}, so the "
                f"rates would not be comparable. Give the {own} of every unit, or of none."
            )
        if is_optional and state.data.repeats and not absent:
            raise AceError(f"Paired runs compare plain counts, so {column!r} cannot be used. Give rates as continuous.")
        if absent:
            values[:, place] = 0
        else:
            check_cells(table, endpoint, values, place, given)
    for row, place in np.argwhere(~given[:, None] & (values == 1) & np.isin(family.columns, family.flags))[:1].tolist():
        raise table.error(
            row, endpoint.name, f"the cell is empty, though {endpoint.columns[place]!r} is 1. Fill it in."
        )
    return [tuple(row) if known else None for row, known in zip(values.tolist(), given, strict=True)]


def read_outcome(table: Table, endpoint: Endpoint, place: int, known: Known | None = None) -> Floats:
    """One of an outcome's columns as it is stored, with NaN where it is empty or absent."""
    family, column = endpoint.family, endpoint.columns[place]
    if (source := _source(table, column)) is None:
        return np.full(len(table), np.nan)
    if family.levels:
        return read_levels(table, column, family.levels)
    is_flag = family.columns[place] in family.flags
    if table.find(column) is None:
        return _read_marked(table, source, column.partition("=")[2])
    if not is_flag:
        return read_numbers(table, column, known, truths=family.reads_truths, advice=family.advice)
    _check_labels(table, source)
    advice = f"If the column has its own words, create the study with the event's, as in event='{column}=Dead'."
    return read_numbers(table, column, known, truths=True, advice=advice)


def _source(table: Table, column: str) -> str | None:
    """The flag `status=Dead` is read from `status`, unless it has a column of its own, as in the study's export."""
    return table.find(column, column.partition("=")[0])


def _read_marked(table: Table, column: str, mark: str) -> Floats:
    """1 where the column has this code or label, and 0 where it has its one other value."""
    texts, wanted = read_text(table, column), level_key(mark)
    flags, others = [], set()
    for row, (text, code) in enumerate(zip(texts, table.unlabelled(column), strict=True)):
        flags.append(np.nan if as_key(text) in MISSING else float(wanted in (level_key(text), level_key(code))))
        others |= {level_key(text)} if flags[-1] == 0 else set()
        if len(others) > 1:
            problem = f"{mark!r} marks the event, so there can be one other value, but there are {sorted(others)}."
            raise table.error(row, column, problem)
        if flags[-1] == 0 and EVENTS.get(as_key(text), -1) == EVENTS.get(as_key(mark)):
            problem = f"only {mark!r} marks the event, so {text!r} would count as censored. Write it as {mark!r}."
            raise table.error(row, column, problem)
    return np.array(flags)


def _keep_coding(state: State, table: Table, endpoint: Endpoint, values: Floats) -> None:
    """The first value to stand for a censored time in a column such as `status=Dead` is the only one from then on."""
    for column, flags in zip(endpoint.columns, values.T, strict=True):
        if table.find(column) or not (source := _source(table, column)) or not (flags == 0).any():
            continue
        row = int((flags == 0).argmax())
        spellings = [table.text(source)[row], table.unlabelled(source)[row]]
        if column not in state.codings:
            state.write("coding", {"column": column, "censored": spellings})
        elif set(map(level_key, spellings)).isdisjoint(map(level_key, state.codings[column])):
            raise table.error(
                row,
                source,
                f"{column.partition('=')[2]!r} marks the event and {state.codings[column][0]!r} a censored time, so "
                f"{spellings[0]!r} is neither. Write it as one of those, or give a column {column!r} of 1 and 0.",
            )


def _check_labels(table: Table, column: str) -> None:
    """Where a flag's codes have labels, 1 is taken for the event only if they plainly say so."""
    labels = {code: as_key(label) for code, label in table.labels.get(column, {}).items()}
    agree = {code == str(EVENTS[label]) for code, label in labels.items() if label in EVENTS}
    says_yes_or_no = column in table.categorical and set(map(as_key, set(table.text(column)))) <= {"", *TRUTHS}
    if labels and agree != {True} and not says_yes_or_no:
        listed = ", ".join(f"{code} = {label}" for code, label in table.labels[column].items())
        raise AceError(
            f"Column {column!r} of {table.source} is labelled {listed}, which does not show that 1 is the event. Give "
            f"a plain column that is 1 for the event, or create the study with the value that marks it, as in "
            f"event='{column}={min(labels, key=lambda code: -EVENTS.get(labels[code], 0.5))}'."
        )


def read_column(state: State, table: Table, endpoint: Endpoint, place: int) -> Floats:
    # Any time up to the horizon is an ordinary one.
    expected = [0, endpoint.family.horizon] if not place and math.isfinite(endpoint.family.horizon) else []
    return read_outcome(table, endpoint, place, lambda: np.append(expected, _recorded(state, endpoint, place)))


def read_levels(table: Table, column: str, levels: Sequence[str]) -> Floats:
    """Each cell's position among the levels. Letter case does not count, and 2.0 is 2."""

    def key(text: str) -> str | float:
        number = as_number(text, table.decimal or ".")
        return as_key(text) if number is None else number

    places: dict[str | float, float] = dict.fromkeys(MISSING, np.nan)
    places |= {as_key(each) if (n := as_number(each, ".")) is None else n: at for at, each in enumerate(levels)}
    order = [places.get(key(text), np.nan) for text in table.ordered.get(table.require(column), ())]
    if {-1, 1} <= set(np.sign(np.diff([place for place in order if not math.isnan(place)])).tolist()):
        raise AceError(
            f"Column {column!r} of {table.source} has its categories in another order than the outcome's levels: "
            f"{', '.join(levels)}. If those are wrong, create the study again. If not, give the column as text."
        )
    texts = read_text(table, column)
    for text in dict.fromkeys(texts):
        if key(text) not in places:
            listed = ", ".join(map(repr, levels))
            raise table.error(texts.index(text), column, f"{text!r} is not one of the outcome's levels: {listed}.")
    return np.array([places[key(text)] for text in texts], float)


def check_cells(table: Table, endpoint: Endpoint, values: Floats, place: int, given: Any = True) -> None:
    family = endpoint.family
    for row in np.flatnonzero(given & (np.isnan(values) | family.invalid(values))[:, place])[:1].tolist():
        cell = "an empty cell" if math.isnan(values[row, place]) else f"{values[row, place]:g}"
        wanted = family.name if len(family.columns) == 1 else f"a valid {family.columns[place]} here"
        raise table.error(row, endpoint.columns[place], f"{cell} is not {wanted}. {family.advice}".strip())
    if place == len(family.columns) - 1 and not family.pooled:  # A user's type may take a logarithm, or divide.
        rows = np.flatnonzero(given & ~np.isnan(values).any(axis=1))
        with np.errstate(all="ignore"):
            responses = family.response(values[rows], np.zeros(len(rows), np.intp)) if len(rows) else np.empty(0)
        for row in rows[~np.isfinite(responses)][:1].tolist():
            problem = f"{type(family).__name__}.response gives no finite number for this result. {family.advice}"
            raise table.error(row, endpoint.columns[place], problem.strip())


def is_later(table: Table, position: int, id: str, endpoint: Endpoint, new: Result, old: Result) -> bool:
    """Whether a result carries on a unit's follow-up, or else repeats the one recorded. Any other is refused."""
    # A spreadsheet keeps 15 digits.
    same = [math.isclose(one, other, rel_tol=1e-14) for one, other in zip(new, old, strict=True)]
    if all(same):
        return False
    place = same.index(False)
    was, now = (_text(endpoint, result, place) for result in (old, new))
    problem = f"already has the {endpoint.family.columns[place]} {was}, not {now}."
    if endpoint.family.is_open(old):
        if same[0] or new[0] > old[0]:
            return True
        problem = f"was already followed to {was}, and its time cannot go back to {now}."
    raise table.error(position, endpoint.columns[place], f"unit {id!r} {problem} Use amend to correct it.")


def secondary_results(
    state: State, table: Table, runs: Sequence[RunName]
) -> tuple[dict[tuple[int, str], Result], set[int]]:
    """The results to record, by the row's position and the outcome; and the positions that hold any result."""
    new: dict[tuple[int, str], Result] = {}
    filled: set[int] = set()
    for endpoint in list(state.design.endpoints.values())[1:]:
        seen: dict[RunName, Result] = {}
        for position, ((id, arm), result) in enumerate(zip(runs, read_results(state, table, endpoint), strict=True)):
            if result is None:
                continue
            if seen.get((id, arm), result) != result:
                raise table.error(position, endpoint.name, f"unit {id!r} is there twice, with different outcomes.")
            old = seen.get((id, arm)) or recorded_result(state, endpoint, state.roster.rows.get(id, -1), arm)
            if old is None or is_later(table, position, id, endpoint, result, old):
                new[position, endpoint.name] = result
            seen[id, arm] = result
            filled.add(position)
        _check_zeros(state, table, endpoint, [id for id, _ in runs], {id: each for (id, _), each in seen.items()})
    unknown = (name for name in list(state.design.endpoints)[1:] if not table.find(name))
    awaited = [name for name in unknown if not _told(state, name)]
    if awaited and (unread := roles.unread_columns(table, named_columns(state))):
        notify(
            f"No {' or '.join(map(repr, awaited))} has been told yet, and these columns of {table.source} are not "
            f"read: {', '.join(unread[:30])}. If one holds such an outcome, rename it and give the table again."
        )
    return new, filled


def _check_zeros(state: State, table: Table, endpoint: Endpoint, ids: Sequence[str], seen: dict[str, Result]) -> None:
    """Refuses a secondary count that goes down to 1, and is often left empty where it seems to be 0."""
    if not (seen and endpoint.family.counts_events and endpoint.family.free_noise):
        return
    rows, earlier = state.roster.rows, _told(state, endpoint.name)
    finished = np.flatnonzero(~np.isnan(read_column(state, table, state.design.primary, 0))).tolist()
    empty = [at for at in finished if ids[at] not in seen and rows.get(ids[at]) not in earlier]
    told: dict[int | str, Result] = dict(earlier.items())
    told |= {rows.get(id, id): result for id, result in seen.items()}
    if min(result[0] for result in told.values()) == 1 and len(empty) >= max(_LEAST_GAPS, len(told) / 10):
        raise table.error(
            empty[0],
            endpoint.name,
            f"this cell and {len(empty) - 1} more are empty, and no count is 0. An empty cell is unknown, and its unit "
            "is left out, so write 0 for a unit that had no events. If they really are unknown, tell this column in a "
            f"table without {state.design.outcome!r}.",
        )


def corrected(state: State, table: Table, row: int, arm: int | None) -> dict[str, tuple[Result, Result]]:
    """For each outcome that a one-row table of corrections touches, its old result and its new one."""
    design, found = state.design, {}
    check_allowed(table, design)
    sources = [column.partition("=")[0] for column in design.outcome_columns]
    for column in table.names:
        checks.one_of("outcome", column, [*design.outcome_columns, *sources])
    for name, endpoint in design.endpoints.items():
        places = [place for place, column in enumerate(endpoint.columns) if _source(table, column)]
        if not places:
            continue
        if (old := recorded_result(state, endpoint, row, arm)) is None:
            raise AceError(f"Unit {state.roster.ids[row]!r} has no {name} to amend. Use tell to record one.")
        values = np.array([old])
        for place in places:
            if endpoint.family.columns[place] in endpoint.family.optional and not old[place]:
                raise AceError(f"This study's results have no {endpoint.columns[place]}, so one unit cannot have it.")
            values[:, place] = read_column(state, table, endpoint, place)
            if np.isnan(values[0, place]):
                raise AceError(f"That {endpoint.columns[place]} is a code for a missing value. Give the right one.")
            check_cells(table, endpoint, values, place)
        _keep_coding(state, table, endpoint, values)
        found[name] = old, tuple(values[0].tolist())
    return found


def recorded_result(state: State, endpoint: Endpoint, row: int, arm: int | None = None) -> Result | None:
    return state.data.result(state.data.run_of(row, arm), state.design.outcome_place(endpoint.name))


def _told(state: State, outcome: str) -> dict[int, Result]:
    """By row."""
    values = state.data.values(outcome=state.design.outcome_place(outcome))
    told = ~np.isnan(values[:, 0])
    return dict(zip(state.data.runs.row[told].tolist(), map(tuple, values[told].tolist()), strict=True))


def fields_of(endpoint: Endpoint, result: Result | None) -> dict[str, float]:
    """For the journal."""
    return dict(zip(endpoint.family.columns, result or (), strict=True))


def outcome_columns(state: State) -> dict[str, Any]:
    """Every outcome of every run, under the user's own names."""
    columns: dict[str, Any] = {}
    for number, endpoint in enumerate(state.design.endpoints.values()):
        for place, values in enumerate(state.data.values(outcome=number).T.tolist()):
            cells = [None if math.isnan(value) else endpoint.shown(place, value) for value in values]
            columns.setdefault(endpoint.columns[place], np.array(cells, object if endpoint.in_words else float))
    return columns


def _recorded(state: State, endpoint: Endpoint, place: int) -> Floats:
    """The latest values in one column."""
    data, outcome = state.data, state.design.outcome_place(endpoint.name)
    runs = np.flatnonzero(data.known(outcome)) if outcome else data.completed
    return data.values(runs[-OUTCOMES_TO_JUDGE_BY:], outcome)[:, place]


def _text(endpoint: Endpoint, result: Result, place: int) -> str:
    value = endpoint.shown(place, result[place])
    return f"{value:.15g}" if isinstance(value, float) else repr(value)
