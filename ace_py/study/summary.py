"""A cache in the file of a long bandit without covariates, so that `ask` and `tell` need not read its history.

It holds the arms' running sums, and an index from ids and keys to the journal's entries. A call runs as usual, but on a
state that has only the units which it mentions. All that it knows of them comes from their own entries, whose checksums
are checked. The cache counts only while it names the journal's last entry, and any change to the index voids it.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from sqlite3 import Connection
from typing import Any

import numpy as np

from ace_py import limits
from ace_py.allocation.bandits import RunningSums
from ace_py.design.design import Design
from ace_py.errors import StorageError
from ace_py.models.beliefs import RunningMeans
from ace_py.study import commands
from ace_py.study.events import State, event_of
from ace_py.study.journal import Entry, FileJournal, Journal, commit, entries_at, execute
from ace_py.study.results import OUTCOMES_TO_JUDGE_BY
from ace_py.study.store import Batch
from ace_py.tables.cells import as_text, id_key
from ace_py.tables.codes import is_code
from ace_py.tables.schema import Schema, extra_columns
from ace_py.tables.table import Table
from ace_py.version import __version__

LEAST_UNITS = 1000
"""A shorter study is quick enough to read whole."""
COMMANDS = (commands.ask, commands.tell)

_KINDS = {"create", "arrivals", "assign", "tell", "amend", "withdraw", "exclude", "reinstate", "key"}
"""The entries whose whole effect it holds."""
_ID, _ROW, _KEY = "id ", "row ", "key "
_TRIGGERS = {f"summary_{change}": change for change in ("insert", "update", "delete")}
_TABLES = {
    "summary": "(body TEXT NOT NULL, checksum TEXT NOT NULL)",
    "summary_index": "(name TEXT, entry INTEGER, PRIMARY KEY (name, entry)) WITHOUT ROWID",
}


def open_journal(journal: FileJournal) -> None:
    """Reads its entries: only the first, if a current summary can stand for the rest."""
    with journal.locked(write=False) as database:
        journal.read(database, np.inf if _current(database) is None else 1)


def is_in_use(path: str) -> bool:
    """Whether the study in this file has a current summary, and so has no covariates."""
    with FileJournal(path).locked(write=False) as database:
        return _current(database) is not None


def run(journal: FileJournal, design: Design, command: Callable[..., Any], *arguments: Any) -> Any:
    """The result of one of `COMMANDS`, or None if it needs the whole journal."""
    table, key = (*arguments[command is commands.ask :], None)[:2]  # The number of units comes first in `ask`.
    if not (journal.entries and _suits(design)) or (table is not None and table.find(design.id) is None):
        return None
    with journal.locked(write=True) as database:
        totals = _current(database)
        if totals is None or (table is None and not totals["numbered"]):
            return None
        part = _Part(database, journal, design, totals, table, None if key is None else as_text(key))
        result = command(part.state, *arguments)
        part.store(database)
        return result


def renew(state: State) -> None:
    """After a call that read the whole journal. That call is stored already, so a failure here must not fail it."""
    journal = state.journal
    if not (isinstance(journal, FileJournal) and _holds_all_of(state)):
        return
    last = journal.entries[state.position - 1].checksum
    with suppress(StorageError), journal.locked(write=True) as database:
        if _last_entry(database)[1] != last or _current(database) is not None:
            return
        for name, columns in _TABLES.items():
            execute(database, f"DROP TABLE IF EXISTS {name}")
            execute(database, f"CREATE TABLE {name} {columns}")
        _save(database, _totals(state), journal.entries[: state.position])
        for name, change in _TRIGGERS.items():
            trigger = f"{name} AFTER {change} ON summary_index BEGIN DELETE FROM summary; END"
            execute(database, f"CREATE TRIGGER {trigger}")
        execute(database, "COMMIT")


def agrees(state: State) -> bool:
    """Whether the summary, if one is in use, is what the whole journal gives."""
    journal = state.journal
    if not isinstance(journal, FileJournal):
        return True
    with journal.locked(write=False) as database:
        totals = _current(database)
        if totals is None or _last_entry(database)[1] != journal.entries[-1].checksum:
            return True
        index = execute(database, "SELECT name, entry FROM summary_index")
    if not _holds_all_of(state):
        return False
    right = _totals(state)
    # Another machine may round the sums otherwise.
    close = np.allclose(totals.pop("means"), right.pop("means"), 1e-9, 0)
    return close and totals == right and set(index) == set(_index(journal.entries))


class _Drafts(Journal):
    """A call's entries, which are written out only once they have their real rows."""

    def append(self, kind: str, fields: dict[str, Any], data: bytes = b"") -> None:
        self.entries.append(Entry.draft(kind, fields, data))


class _Part:
    """A `state` with the study's totals, and only the units that one call needs. It numbers its rows from 0."""

    def __init__(
        self,
        database: Connection,
        journal: FileJournal,
        design: Design,
        totals: dict[str, Any],
        table: Table | None,
        key: str | None,
    ) -> None:
        self.state = State(_Drafts(journal.entries[:1]), design)
        keyed = _entries(database, journal, [] if key is None else [_KEY + key])
        # The latest outcomes show that the warm-up is over, and are what a number like 999 is judged against.
        latest = max(design.warmup or 0, OUTCOMES_TO_JUDGE_BY * _may_hold_a_code(table, design)) + totals["excluded"]
        told = execute(database, "SELECT body FROM journal WHERE kind = 'tell' ORDER BY number DESC LIMIT ?", latest)
        ids = [*(json.loads(body)["id"] for (body,) in told), *([] if table is None else table.text(design.id))]
        rows = [_ROW + str(row) for entry in keyed for row in entry.fields["rows"]]
        ids += [entry.fields["id"] for entry in _entries(database, journal, rows)]
        self._load(_entries(database, journal, [_ID + id_key(id) for id in ids]) + keyed, totals)

    def _load(self, entries: list[Entry], totals: dict[str, Any]) -> None:
        state, data = self.state, self.state.data
        units = {entry.fields["row"]: entry.fields["id"] for entry in entries if entry.kind == "assign"}
        self._rows, self._totals = list(units), totals
        state.adopt(Schema(()))
        batch = Batch(np.empty((len(units), 0)), {})
        state.roster.extend(list(units.values()), batch, totals["numbered"])
        state.roster.unlisted = totals["units"] - len(units)
        data.units.append(state.roster.units(batch))
        local = {row: place for place, row in enumerate(units)}
        for entry in entries:
            event_of(Entry.draft(entry.kind, _renumbered(entry, local), b"")).apply(state)
        self._loaded_outcomes, data.decisions.count = len(data.completed), totals["units"]
        data.unlisted = np.array([totals["arms"], totals["outcomes"]]) - [data.arm_counts, data.outcome_counts]
        self._means = RunningMeans.of(totals["means"])
        state.engine.remember(RunningSums, RunningSums(self._means, self._loaded_outcomes))

    def store(self, database: Connection) -> None:
        """Appends the call's entries to the real journal, with the real rows, and brings the summary up to them."""
        state, data = self.state, self.state.data
        if state.position == 1:
            return
        limits.check_limit(data.step, limits.UNITS, "enrolled units")
        real = dict(enumerate([*self._rows, *range(self._totals["units"], data.step)]))
        tail = Journal.after(*_last_entry(database))
        for entry in state.journal.entries[1:]:
            tail.append(entry.kind, _renumbered(entry, real), entry.data)
        RunningSums(self._means, self._loaded_outcomes).means(data)
        _save(database, _totals(state, self._means) | {"excluded": self._totals["excluded"]}, tail.entries[1:])
        commit(database, tail.entries[1:])


def _entries(database: Connection, journal: FileJournal, names: list[str]) -> list[Entry]:
    """Those that the index lists under these names, in order."""
    query = "SELECT entry FROM summary_index WHERE name IN (SELECT value FROM json_each(?))"
    return entries_at(
        database, [number for (number,) in execute(database, query, json.dumps(names))], str(journal.path)
    )


def _renumbered(entry: Entry, rows: dict[int, int]) -> dict[str, Any]:
    fields = entry.fields
    if entry.kind == "key":
        return fields | {"rows": [rows[row] for row in fields["rows"]]}
    return fields | {"row": rows[fields["row"]]} if "row" in fields else fields


def _suits(design: Design) -> bool:
    plain = isinstance(design.model, str) and isinstance(design.outcome_type, str) and not design.family.pooled
    return plain and not (design.needs_gp(0) or design.covariates or design.secondary or extra_columns(design))


def _holds_all_of(state: State) -> bool:
    data = state.data
    return (
        _suits(state.design)
        and not (state.roster.schema.covariates or data.added or data.changed_course)
        and data.step == len(data.units) >= LEAST_UNITS
        and len(data.completed) >= (state.design.warmup or 0)
        and all(entry.kind in _KINDS and entry.kind == (entry.stored or entry).kind for entry in state.journal.entries)
    )


def _may_hold_a_code(table: Table | None, design: Design) -> bool:
    if table is None or table.find(design.outcome) is None or design.family.reads_truths:
        return False
    numbers = table.plain_numbers(design.outcome)
    return numbers is None or bool((is_code(numbers) | np.isin(numbers, table.codes(design.outcome))).any())


def _last_entry(database: Connection) -> tuple[int, str]:
    rows = execute(database, "SELECT number, checksum FROM journal ORDER BY number DESC LIMIT 1")
    return rows[0] if rows else (0, "")


def _seal(last: str, body: str) -> str:
    return hashlib.sha256(f"{last}\n{__version__}\n{body}".encode()).hexdigest()


def _current(database: Connection) -> dict[str, Any] | None:
    """The totals, if they are whole, and by this version, and of the journal as it stands."""
    if not {*_TABLES, *_TRIGGERS} <= {name for (name,) in execute(database, "SELECT name FROM sqlite_master")}:
        return None
    for body, checksum in execute(database, "SELECT body, checksum FROM summary"):
        if checksum == _seal(_last_entry(database)[1], body):
            return dict(json.loads(body))
    return None


def _totals(state: State, means: RunningMeans | None = None) -> dict[str, Any]:
    data = state.data
    return {
        "units": data.step,
        "numbered": state.roster.numbered,
        "excluded": int(data.units.excluded.sum()),
        "arms": data.arm_counts.tolist(),
        "outcomes": data.outcome_counts.tolist(),
        "means": (means or RunningSums().means(data)).sums(),
    }


def _index(entries: Sequence[Entry]) -> Iterator[tuple[str, int]]:
    """Each entry's number, under its key or its unit's id. An assignment is also under its row, as a key names it."""
    for entry in entries:
        if entry.kind == "key":
            yield _KEY + entry.fields["key"], entry.number
        elif "id" in entry.fields:
            yield _ID + id_key(entry.fields["id"]), entry.number
        if entry.kind == "assign":
            yield _ROW + str(entry.fields["row"]), entry.number


def _save(database: Connection, totals: dict[str, Any], entries: Sequence[Entry]) -> None:
    """`entries` are those that the index lacks, up to the journal's last."""
    body = json.dumps(totals)
    database.executemany("INSERT INTO summary_index VALUES (?, ?)", _index(entries))
    execute(database, "DELETE FROM summary")
    execute(database, "INSERT INTO summary VALUES (?, ?)", body, _seal(entries[-1].checksum, body))
