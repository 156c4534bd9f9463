"""A journal in memory. `FileJournal` adds the file."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from ace_py.errors import AceError
from ace_py.storage.entry import Entry, checksum
from ace_py.version import __version__


class Journal:
    """Entries are numbered from 1, and are only ever appended."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries = list(entries)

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
        time = datetime.now(UTC).isoformat(timespec="seconds")
        body = json.dumps(fields, separators=(",", ":"), allow_nan=False)
        parts = (len(self.entries) + 1, time, __version__, kind, body, data)
        self.entries.append(Entry(*parts, checksum(self._last_checksum, *parts)))

    def receive(self, entries: Iterable[Entry], source: str) -> None:
        """Take entries that were written elsewhere, if they follow on from these."""
        for e in entries:
            if e.checksum != checksum(self._last_checksum, e.number, e.time, e.version, e.kind, e.body, e.data):
                raise AceError(
                    f"{source} is damaged or was edited: entry {len(self.entries) + 1} does not match its checksum."
                )
            self.entries.append(e)
        if not self.entries:
            raise AceError(f"{source} holds no study.")

    @property
    def _last_checksum(self) -> str:
        return self.entries[-1].checksum if self.entries else ""
