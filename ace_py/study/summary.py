"""A cache in the file of a long bandit without covariates, so that `ask` and `tell` need not read its history.

It holds the arms' running sums, and an index of the units. A call runs as usual, but on a state that has only the units
which it mentions. The cache counts only while it names the journal's last entry, and `verify` checks it.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest
from math import isnan
from sqlite3 import Connection
from typing import Any, NamedTuple

import numpy as np

from ace_py import limits
from ace_py.allocation.bandits import RunningSums
from ace_py.design import Design
from ace_py.errors import AceError
from ace_py.maths.beliefs import RunningMeans
from ace_py.study import commands
from ace_py.study.events import State
from ace_py.study.journal import Entry, FileJournal, Journal, execute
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
_TABLES = {
    "summary": "body TEXT NOT NULL, checksum TEXT NOT NULL",
    "summary_units": "row INTEGER PRIMARY KEY, id TEXT, spelling TEXT, arm INTEGER, probability REAL, outcome REAL,"
    " place INTEGER, standing TEXT",
    "summary_keys": "key TEXT PRIMARY KEY, n INTEGER, rows TEXT",
}


class _Unit(NamedTuple):
    row: int
    id: str
    spelling: str
    arm: int
    probability: float
    outcome: float | None
    place: int | None
    """Among the outcomes that count."""
    standing: str
    """The methods of `Data` that would withdraw or exclude it as it is."""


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
        part.store(database, journal)
        return result


def renew(state: State) -> None:
    """After a call that read the whole journal. That call is stored already, so a failure here must not fail it."""
    journal = state.journal
    if not (isinstance(journal, FileJournal) and _holds_all_of(state)):
        return
    last = journal.entries[state.position - 1].checksum
    with suppress(AceError), journal.locked(write=True) as database:
        if _last_entry(database)[1] != last or _current(database) is not None:
            return
        for name, columns in _TABLES.items():
            execute(database, f"DROP TABLE IF EXISTS {name}")
            execute(database, f"CREATE TABLE {name} ({columns})")
        _save(database, _totals(state), last, *_rows(state))
        for column in ("spelling", "place"):
            execute(database, f"CREATE INDEX summary_{column} ON summary_units ({column})")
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
        units, keys = execute(database, "SELECT * FROM summary_units"), execute(database, "SELECT * FROM summary_keys")
    if not _holds_all_of(state):
        return False
    right, (right_units, right_keys) = _totals(state), _rows(state)
    # Another machine may round the sums otherwise.
    close = np.allclose(totals.pop("means"), right.pop("means"), 1e-9, 0)
    same_units = all(saved == unit for saved, unit in zip_longest(units, right_units))
    return close and totals == right and same_units and set(keys) == set(right_keys)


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
        self.state = state = State(_Drafts(journal.entries[:1]), design)
        call = execute(database, "SELECT n, rows FROM summary_keys WHERE key = ?", key)
        spellings = [] if table is None else list(map(id_key, table.text(design.id)))
        # The latest outcomes show that the warm-up is over, and are what a number like 999 is judged against.
        latest = max(design.warmup or 0, OUTCOMES_TO_JUDGE_BY * _may_hold_a_code(table, design))
        query = (
            "SELECT * FROM summary_units WHERE row IN (SELECT row FROM summary_units WHERE place >= ?"
            " UNION SELECT value FROM json_each(?)"
            " UNION SELECT row FROM summary_units WHERE spelling IN (SELECT value FROM json_each(?)))"
        )
        wanted = (sum(totals["outcomes"]) - latest, call[0][1] if call else "[]", json.dumps(spellings))
        self._units = sorted(map(_Unit._make, execute(database, query, *wanted)), key=lambda unit: unit.place or 0)
        self._load(totals)
        if key is not None and call:
            local = {unit.row: row for row, unit in enumerate(self._units)}
            state.keys[key] = {"n": call[0][0], "rows": [local[row] for row in json.loads(call[0][1])]}

    def _load(self, totals: dict[str, Any]) -> None:
        state, data, units = self.state, self.state.data, self._units
        state.adopt(Schema(()))
        batch = Batch(np.empty((len(units), 0)), {})
        state.roster.extend([unit.id for unit in units], batch, totals["numbered"])
        state.roster.unlisted = totals["units"] - len(units)
        data.append(state.roster.units(batch))
        for row, unit in enumerate(units):
            data.enrol(row, unit.arm, unit.probability * (np.arange(data.arms) == unit.arm))
            if unit.outcome is not None:
                data.record(row, unit.outcome)
            for method in unit.standing.split():
                getattr(data, method)(row)
        self._loaded_outcomes, self._outcomes = len(data.completed), sum(totals["outcomes"])
        data.step = totals["units"]
        data.arm_counts, data.outcome_counts = np.array(totals["arms"]), np.array(totals["outcomes"])
        self._means = RunningMeans.of(totals["means"])
        state.engine.remember(RunningSums, RunningSums(self._means, data.revision))

    def store(self, database: Connection, journal: FileJournal) -> None:
        """Appends the call's entries to the real journal, with the real rows, and brings the summary up to them."""
        state, data = self.state, self.state.data
        if state.position == 1:
            return
        limits.check_limit(data.step, limits.UNITS, "enrolled units")
        real = [*(unit.row for unit in self._units), *range(len(self._units) + state.roster.unlisted, data.step)]
        tail, touched, keys = Journal.after(*_last_entry(database)), [], []
        for entry in state.journal.entries[1:]:
            fields = dict(entry.fields)
            if "row" in fields:
                touched.append(fields["row"])
                fields["row"] = real[fields["row"]]
            if entry.kind == "key":
                fields["rows"] = [real[row] for row in fields["rows"]]
                keys.append(_key(fields))
            tail.append(entry.kind, fields, entry.data)
        places = {row: place for place, row in enumerate(data.completed[self._loaded_outcomes :], self._outcomes)}
        for row in places:
            self._means.add(data.arm[row], data.values[row, 0])
        units = _units(state, touched, real, places)
        _save(database, _totals(state, self._means), tail.entries[-1].checksum, units, keys)
        journal.commit(database, tail.entries[1:])


def _suits(design: Design) -> bool:
    plain = isinstance(design.model, str) and isinstance(design.outcome_type, str) and not design.family.pooled
    return plain and not (design.needs_gp(0) or design.covariates or design.secondary or extra_columns(design))


def _holds_all_of(state: State) -> bool:
    data = state.data
    return (
        _suits(state.design)
        and not (state.roster.schema.covariates or data.added or data.changed_course)
        and data.step == data.size >= LEAST_UNITS
        and len(data.completed) >= (state.design.warmup or 0)
        and all(entry.kind in _KINDS for entry in state.journal.entries)
    )


def _may_hold_a_code(table: Table | None, design: Design) -> bool:
    if table is None or table.find(design.outcome) is None or design.family.reads_truths:
        return False
    numbers = table.plain_numbers(design.outcome)
    return numbers is None or bool(is_code(numbers).any())


def _last_entry(database: Connection) -> tuple[int, str]:
    rows = execute(database, "SELECT number, checksum FROM journal ORDER BY number DESC LIMIT 1")
    return rows[0] if rows else (0, "")


def _seal(last: str, body: str) -> str:
    return hashlib.sha256(f"{last}\n{__version__}\n{body}".encode()).hexdigest()


def _current(database: Connection) -> dict[str, Any] | None:
    """The totals, if they are whole, and by this version, and of the journal as it stands."""
    if not _TABLES.keys() <= {name for (name,) in execute(database, "SELECT name FROM sqlite_master")}:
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
        "arms": data.arm_counts.tolist(),
        "outcomes": data.outcome_counts.tolist(),
        "means": (means or RunningSums().means(data)).sums(),
    }


def _units(state: State, rows: Sequence[int], real: Sequence[int], places: dict[int, int]) -> Iterator[_Unit]:
    """`real` gives each row's number in the whole study."""
    data, ids = state.data, state.roster.ids
    methods = {"withdraw": data.withdrawn, "exclude": data.excluded}
    for row, arm, outcome in zip(rows, data.arm[rows].tolist(), data.values[rows, 0].tolist(), strict=True):
        standing = " ".join([method for method, members in methods.items() if row in members])
        probability, known = float(data.probabilities[row][arm]), None if isnan(outcome) else outcome
        yield _Unit(real[row], ids[row], id_key(ids[row]), arm, probability, known, places.get(row), standing)


def _key(fields: dict[str, Any]) -> tuple[Any, ...]:
    return fields["key"], fields["n"], json.dumps(fields["rows"])


def _rows(state: State) -> tuple[Iterator[_Unit], list[tuple[Any, ...]]]:
    places = {row: place for place, row in enumerate(state.data.completed)}
    rows = range(state.data.size)
    return _units(state, rows, rows, places), list(map(_key, state.keys.values()))


def _save(
    database: Connection, totals: dict[str, Any], last: str, units: Iterator[_Unit], keys: list[tuple[Any, ...]]
) -> None:
    body = json.dumps(totals)
    execute(database, "DELETE FROM summary")
    execute(database, "INSERT INTO summary VALUES (?, ?)", body, _seal(last, body))
    database.executemany("INSERT OR REPLACE INTO summary_units VALUES (?, ?, ?, ?, ?, ?, ?, ?)", units)
    database.executemany("INSERT INTO summary_keys VALUES (?, ?, ?)", keys)
