"""One entry of a journal, and entries as plain text."""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ace_py.errors import AceError

FORMAT = 2
"""What is written. Every earlier format is read too."""


@dataclass(frozen=True)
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

    @cached_property
    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = json.loads(self.body)
        return fields


def checksum(previous: str, number: int, time: str, version: str, kind: str, body: str, data: bytes) -> str:
    """Chained, so that it also vouches for every earlier entry."""
    digest = hashlib.sha256(f"{previous}\n{number}\n{time}\n{version}\n{kind}\n{body}\n".encode())
    digest.update(data)
    return digest.hexdigest()


def check_format(found: int, source: str) -> None:
    if not 1 <= found <= FORMAT:
        raise AceError(
            f"{source} is in format {found}, but this version of ACE reads formats 1 to {FORMAT}. Upgrade ACE."
        )


def dump_entries(entries: Iterable[Entry]) -> str:
    """One line of ASCII for each entry, so that texts can be joined end to end."""
    return "".join(
        f"{FORMAT}\t{e.number}\t{e.time}\t{e.version}\t{e.kind}\t{e.body}\t{base64.b64encode(e.data).decode()}"
        f"\t{e.checksum}\n"
        for e in entries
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
            raise AceError("The text is not one that Study.dump gave, or it is cut short.") from None
        check_format(format_number, "The text")
        yield entry
