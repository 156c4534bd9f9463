"""A journal in one SQLite file, shared safely between processes. docs/file-format.md describes it."""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

from ace_py.errors import AceError
from ace_py.storage.entry import FORMAT, Entry, check_format
from ace_py.storage.journal import Journal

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
                _execute(database, "BEGIN IMMEDIATE")
                for statement in _SCHEMA:
                    _execute(database, statement)
                _commit(database, entries)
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
            with self._connect() as database:
                self._catch_up(database, "BEGIN")
            yield
            return
        with self._connect() as database:
            self._catch_up(database, "BEGIN IMMEDIATE")
            start = len(self.entries)
            with super().transaction(write):
                yield
                _commit(database, self.entries[start:])

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        """Closing the connection rolls back whatever was not committed."""
        if not self.path.is_file():
            raise AceError(f"There is no study at {self._name}.")
        try:
            uri = _address(self.path)
            with closing(sqlite3.connect(uri, uri=True, timeout=0.05, isolation_level=None)) as database:
                # EXTRA also syncs the folder once the rollback journal is deleted, which is the moment of commit.
                for setting in ("trusted_schema = OFF", "synchronous = EXTRA", "fullfsync = ON"):
                    _execute(database, f"PRAGMA {setting}")
                yield database
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0)
            problem = _PROBLEMS.get(code) or _PROBLEMS.get(
                code & 0xFF, "cannot be used, for a reason that SQLite gives"
            )
            raise AceError(f"{self._name} {problem} ({error}).") from None

    def _catch_up(self, database: sqlite3.Connection, begin: str) -> None:
        _execute(database, begin)
        application, found, pages, page_size = (
            _execute(database, f"PRAGMA {name}")[0][0]
            for name in ("application_id", "user_version", "page_count", "page_size")
        )
        if application != APPLICATION_ID:
            raise AceError(f"{self._name} is not an ACE study.")
        check_format(found, self._name)
        if self.path.stat().st_size < pages * page_size:
            raise AceError(f"{self._name} {_PROBLEMS[sqlite3.SQLITE_CORRUPT]}.")
        seen = len(self.entries)
        if seen and _execute(database, "SELECT checksum FROM journal WHERE number = ?", seen) != [
            (self._last_checksum,)
        ]:
            raise AceError(f"{self._name} was replaced by another file after it was opened. Open it again.")
        parts: dict[int, list[bytes]] = {}
        query = "SELECT entry, CAST(data AS BLOB) FROM units WHERE entry > ? ORDER BY entry, part"
        for number, part in _execute(database, query, seen):
            parts.setdefault(number, []).append(part)
        query = "SELECT number, time, version, kind, body, checksum FROM journal WHERE number > ? ORDER BY number"
        self.receive(
            (
                Entry(number, when, version, kind, body, b"".join(parts.pop(number, ())), checksum)
                for number, when, version, kind, body, checksum in _execute(database, query, seen)
            ),
            self._name,
        )


def already_exists(path: str | os.PathLike[str]) -> AceError:
    return AceError(f"{os.fspath(path)} already exists, and a study never overwrites a file. Choose another name.")


def _address(path: PurePath) -> str:
    """SQLite refuses a host, so the server of a Windows network path stays in the path: file:////server/share."""
    name = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file://{'' if name.startswith('/') else '/'}{name}?mode=rw"


def _commit(database: sqlite3.Connection, entries: Sequence[Entry]) -> None:
    # A file of an earlier format is marked with its first new entry, which an earlier ACE might misread.
    if entries and _execute(database, "PRAGMA user_version") != [(FORMAT,)]:
        _execute(database, f"PRAGMA user_version = {FORMAT}")
    for e in entries:
        row = (e.number, e.time, e.version, e.kind, e.body, e.checksum)
        _execute(database, "INSERT INTO journal VALUES (?, ?, ?, ?, ?, ?)", *row)
        for part, start in enumerate(range(0, len(e.data), PART_BYTES)):
            data = memoryview(e.data)[start : start + PART_BYTES]
            _execute(database, "INSERT INTO units VALUES (?, ?, ?)", e.number, part, data)
    _execute(database, "COMMIT")


def _execute(database: sqlite3.Connection, statement: str, *parameters: Any) -> list[Any]:
    """Waits for a lock in short spells: SQLite's own wait backs off to a crawl, and is deaf to Ctrl-C."""
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            return database.execute(statement, parameters).fetchall()
        except sqlite3.OperationalError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
