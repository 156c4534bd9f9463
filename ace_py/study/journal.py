"""The append-only journal that is the whole of a study: in memory, as text, or in one SQLite file that processes share.

docs/reference/study-file.md describes it.
"""

import base64
import hashlib
import json
import math
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

from ace_py.errors import AceError, StorageError
from ace_py.study.upgrade import upgrade
from ace_py.version import __version__
from ace_py.wording import function

FORMAT = 3
"""What is written. Every earlier format is read too."""
_JSON = json.JSONEncoder(separators=(",", ":"), allow_nan=False)


@dataclass(slots=True)
class Entry:
    number: int
    time: str
    version: str
    kind: str
    body: str
    """A JSON object."""
    data: bytes
    """The values of the units that the entry brings, if any."""
    checksum: str
    stored: "Entry | None" = None
    """The entry as an earlier format has it, if it was upgraded when it was read. The checksum is of that."""
    _fields: dict[str, Any] | None = field(default=None, init=False, compare=False, repr=False)

    @classmethod
    def draft(cls, kind: str, fields: dict[str, Any], data: bytes) -> "Entry":
        """One that can be applied, but has no place in a journal yet."""
        entry = cls(0, "", __version__, kind, "", data, "")
        entry._fields = fields
        return entry

    @property
    def fields(self) -> dict[str, Any]:
        if self._fields is None:
            self._fields = json.loads(self.body)
        return self._fields


def checksum(previous: str, number: int, time: str, version: str, kind: str, body: str, data: bytes) -> str:
    """Chained, so that it also vouches for every earlier entry."""
    digest = hashlib.sha256(f"{previous}\n{number}\n{time}\n{version}\n{kind}\n{body}\n".encode())
    digest.update(data)
    return digest.hexdigest()


def _checked(e: Entry, previous: str, place: int, source: str) -> Entry:
    if e.checksum != checksum(previous, e.number, e.time, e.version, e.kind, e.body, e.data):
        raise AceError(f"{source} is damaged or was edited: entry {place} does not match its checksum.")
    return e


@lru_cache(1)
def _timestamp(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def check_format(found: int, source: str) -> None:
    if not 1 <= found <= FORMAT:
        raise StorageError(
            f"{source} is in format {found}, but this version of ACE reads formats 1 to {FORMAT}. Upgrade ACE."
        )


def dump_entries(entries: Iterable[Entry]) -> str:
    """One line of ASCII for each entry, so that texts can be joined end to end."""
    return "".join(
        f"{FORMAT}\t{e.number}\t{e.time}\t{e.version}\t{e.kind}\t{e.body}\t{base64.b64encode(e.data).decode()}"
        f"\t{e.checksum}\n"
        for e in (entry.stored or entry for entry in entries)
    )


def load_entries(text: str) -> Iterator[Entry]:
    for line in text.splitlines():
        try:
            found, number, time, version, kind, body, data, check = line.split("\t")
            entry, format_number = (
                Entry(int(number), time, version, kind, body, base64.b64decode(data), check),
                int(found),
            )
        except ValueError:
            raise AceError(f"The text is not one that {function('Study.dump')} gave, or it is cut short.") from None
        check_format(format_number, "The text")
        yield entry


class Journal:
    """Entries are numbered from 1, and are only ever appended."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries = list(entries)

    @staticmethod
    def after(number: int, checksum: str) -> "Journal":
        """For new entries that follow this one, which alone stands for all before it."""
        return Journal([Entry(number, "", "", "", "", b"", checksum)])

    @contextmanager
    def transaction(self, write: bool) -> Iterator[None]:
        """Inside, `entries` is up to date. What is appended is kept only if the block ends without an exception."""
        start = len(self.entries)
        try:
            yield
        except BaseException:
            del self.entries[start:]
            raise

    def reread(self) -> "Journal":
        """The same journal with nothing remembered, so that every entry is read and checked again."""
        return Journal(self.entries)

    def append(self, kind: str, fields: dict[str, Any], data: bytes = b"") -> None:
        number = self.entries[-1].number + 1 if self.entries else 1
        parts = (number, _timestamp(int(time.time())), __version__, kind, _JSON.encode(fields), data)
        self.entries.append(Entry(*parts, checksum(self._last_checksum, *parts)))

    def receive(self, entries: Iterable[Entry], source: str) -> None:
        """Take entries that were written elsewhere, if they follow on from these."""
        for e in entries:
            _checked(e, self._last_checksum, len(self.entries) + 1, source)
            if change := upgrade(e, self.entries):
                e = replace(e, kind=change[0], body=_JSON.encode(change[1]), stored=e)
            self.entries.append(e)
        if not self.entries:
            raise AceError(f"{source} holds no study.")

    @property
    def _last_checksum(self) -> str:
        return self.entries[-1].checksum if self.entries else ""


APPLICATION_ID = int.from_bytes(b"ACEs")
PART_BYTES = 2**26
"""SQLite refuses a value above 1 GB, so units' values are stored in parts."""
LOCK_WAIT_SECONDS = 600

_SCHEMA = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    "CREATE TABLE journal (number INTEGER PRIMARY KEY, time TEXT NOT NULL, version TEXT NOT NULL,"
    " kind TEXT NOT NULL, body TEXT NOT NULL, checksum TEXT NOT NULL)",
    "CREATE TABLE units (entry INTEGER NOT NULL, part INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (entry, part))",
    *(
        f"CREATE TRIGGER no_{change}_{table} BEFORE {change} ON {table}"
        " BEGIN SELECT RAISE(ABORT, 'a study is append-only'); END"
        for table in ("journal", "units")
        for change in ("update", "delete")
    ),
)
_PROBLEMS = {
    sqlite3.SQLITE_FULL: "cannot be written: the disk is full. Nothing was recorded",
    sqlite3.SQLITE_IOERR: "cannot be read or written: the disk is full or failing. Nothing was recorded",
    # The folder is synced after the commit, so this failure undoes nothing.
    sqlite3.SQLITE_IOERR_DIR_FSYNC: "is on a disk that may be failing. The call may have been recorded: check the log",
    sqlite3.SQLITE_READONLY: "cannot be written: the file or its folder is read-only. Nothing was recorded",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened: check the permissions of the file and its folder",
    sqlite3.SQLITE_NOTADB: "is not an ACE study",
    sqlite3.SQLITE_CORRUPT: "is damaged or cut short. Restore it from a copy",
    sqlite3.SQLITE_BUSY: f"has been locked by another program for {LOCK_WAIT_SECONDS} seconds. Nothing was recorded",
}


class FileJournal(Journal):
    """Each transaction has its own connection, so a handle holds no lock or descriptor between calls."""

    writes = 0
    """The changes that this process has stored, so that a front end can tell whether a failure came after one."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__()
        self.path = Path(path).expanduser().absolute()
        self._name = os.fspath(path)

    @classmethod
    def create(cls, path: str | os.PathLike[str], entries: Sequence[Entry]) -> "FileJournal":
        journal = cls(path)
        try:
            journal.path.touch(exist_ok=False)
        except FileExistsError:
            raise already_exists(path) from None
        except OSError as error:
            raise AceError(f"Cannot create {journal._name}: {error.strerror}.") from None
        try:
            with journal._connect() as database:
                execute(database, "BEGIN IMMEDIATE")
                for statement in _SCHEMA:
                    execute(database, statement)
                commit(database, entries)
        except BaseException:
            journal.path.unlink()
            raise
        journal.entries = list(entries)
        return journal

    def reread(self) -> "FileJournal":
        return FileJournal(self.path)

    @contextmanager
    def transaction(self, write: bool) -> Iterator[None]:
        if not write:
            # The lock is released before the caller computes, so that a slow estimate holds up nobody.
            with self.locked(write) as database:
                self.read(database)
            yield
            return
        with self.locked(write) as database:
            self.read(database)
            start = len(self.entries)
            with super().transaction(write):
                yield
                commit(database, self.entries[start:])

    @contextmanager
    def locked(self, write: bool) -> Iterator[sqlite3.Connection]:
        """A transaction on a file that is still this study's. It reads no entries, and commits nothing by itself."""
        with self._connect() as database:
            execute(database, "BEGIN IMMEDIATE" if write else "BEGIN")
            self._check(database)
            yield database

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        """Closing the connection rolls back whatever was not committed."""
        if not self.path.is_file():
            raise StorageError(f"There is no study at {self._name}.")
        try:
            uri = _address(self.path)
            with closing(sqlite3.connect(uri, uri=True, timeout=0.05, isolation_level=None)) as database:
                # EXTRA also syncs the folder once the rollback journal is deleted, which is the moment of commit.
                for setting in ("trusted_schema = OFF", "synchronous = EXTRA", "fullfsync = ON"):
                    execute(database, f"PRAGMA {setting}")
                yield database
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0)
            problem = _PROBLEMS.get(code) or _PROBLEMS.get(
                code & 0xFF, "cannot be used, for a reason that SQLite gives"
            )
            raise StorageError(f"{self._name} {problem} ({error}).") from None

    def _check(self, database: sqlite3.Connection) -> None:
        application, found, pages, page_size = (
            execute(database, f"PRAGMA {name}")[0][0]
            for name in ("application_id", "user_version", "page_count", "page_size")
        )
        if application != APPLICATION_ID:
            raise StorageError(f"{self._name} is not an ACE study.")
        check_format(found, self._name)
        if self.path.stat().st_size < pages * page_size:
            raise StorageError(f"{self._name} {_PROBLEMS[sqlite3.SQLITE_CORRUPT]}.")
        seen = len(self.entries)
        if seen and execute(database, "SELECT checksum FROM journal WHERE number = ?", seen) != [
            (self._last_checksum,)
        ]:
            raise StorageError(f"{self._name} was replaced by another file after it was opened. Open it again.")

    def read(self, database: sqlite3.Connection, most: float = math.inf) -> None:
        """Takes in the file's new entries, up to the one numbered `most`."""
        span = len(self.entries), most
        parts: dict[int, list[bytes]] = {}
        query = "SELECT entry, CAST(data AS BLOB) FROM units WHERE entry > ? AND entry <= ? ORDER BY entry, part"
        for number, part in execute(database, query, *span):
            parts.setdefault(number, []).append(part)
        query = (
            "SELECT number, time, version, kind, body, checksum FROM journal"
            " WHERE number > ? AND number <= ? ORDER BY number"
        )
        self.receive(
            (
                Entry(number, when, version, kind, body, b"".join(parts.pop(number, ())), checksum)
                for number, when, version, kind, body, checksum in execute(database, query, *span)
            ),
            self._name,
        )


def entries_at(database: sqlite3.Connection, numbers: list[int], source: str) -> list[Entry]:
    """Some entries that have no data, in order and as they are stored. Each is checked against the one before it."""
    query = (
        "SELECT before.checksum, own.number, own.time, own.version, own.kind, own.body, own.checksum"
        " FROM journal AS own JOIN journal AS before ON before.number = own.number - 1"
        " WHERE own.number IN (SELECT value FROM json_each(?)) ORDER BY own.number"
    )
    rows = execute(database, query, json.dumps(numbers))
    return [
        _checked(Entry(number, when, version, kind, body, b"", own), before, number, source)
        for before, number, when, version, kind, body, own in rows
    ]


def already_exists(path: str | os.PathLike[str]) -> AceError:
    return AceError(f"{os.fspath(path)} already exists, and a study never overwrites a file. Choose another name.")


def _address(path: PurePath) -> str:
    """SQLite refuses a host, so the server of a Windows network path stays in the path: file:////server/share."""
    name = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file://{'' if name.startswith('/') else '/'}{name}?mode=rw"


def commit(database: sqlite3.Connection, entries: Sequence[Entry]) -> None:
    """Ends a transaction by storing these entries."""
    # A file of an earlier format is marked with its first new entry, which an earlier ACE might misread.
    if entries and execute(database, "PRAGMA user_version") != [(FORMAT,)]:
        execute(database, f"PRAGMA user_version = {FORMAT}")
    for e in entries:
        row = (e.number, e.time, e.version, e.kind, e.body, e.checksum)
        execute(database, "INSERT INTO journal VALUES (?, ?, ?, ?, ?, ?)", *row)
        for part, start in enumerate(range(0, len(e.data), PART_BYTES)):
            data = memoryview(e.data)[start : start + PART_BYTES]
            execute(database, "INSERT INTO units VALUES (?, ?, ?)", e.number, part, data)
    execute(database, "COMMIT")
    FileJournal.writes += bool(entries)


def execute(database: sqlite3.Connection, statement: str, *parameters: Any) -> list[Any]:
    """Waits for a lock in short spells: SQLite's own wait backs off to a crawl, and is deaf to Ctrl-C."""
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            return database.execute(statement, parameters).fetchall()
        except sqlite3.OperationalError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
