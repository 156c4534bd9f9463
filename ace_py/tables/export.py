"""Writing files: wholly or not at all, and CSV that is safe to open in a spreadsheet."""

import csv
import math
import os
import secrets
import shutil
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from ace_py.errors import AceError
from ace_py.tables.cells import escape

_CELLS_AT_ONCE = 200_000


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """A full disk or a crash leaves the earlier file as it was. A link is followed, and permissions are kept."""
    target = Path(path).expanduser()
    try:
        if target.exists() and not target.is_file():  # A device or a pipe is written to, and never replaced.
            target.write_bytes(content)
        else:
            _replace(target.resolve(), content)
    except OSError as error:
        raise AceError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from None


def _replace(target: Path, content: bytes) -> None:
    partial = target.with_name(f".ace-{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                target.open("r+b").close()  # A rename alone would overwrite a read-only file.
                shutil.copymode(target, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_csv(stream: TextIO, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Numbers keep every digit, missing values are empty, and text that looks like a formula is escaped."""
    plain = csv.writer(stream, lineterminator="\n")
    # Some spreadsheets split on semicolons or tabs, which would start a new cell in the middle of unquoted text.
    quoted = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    everything, size = chain([header], rows), max(_CELLS_AT_ONCE // max(len(header), 1), 1)
    while columns := list(map(_cells, zip(*islice(everything, size), strict=True))):
        splitting = set[str]().union(*(texts for _, texts in columns))
        for row in zip(*(cells for cells, _ in columns), strict=True):
            (quoted if splitting and not splitting.isdisjoint(row) else plain).writerow(row)


def _cells(column: Sequence[Any]) -> tuple[Sequence[Any], set[str]]:
    """As they are written; and the texts among them at which a spreadsheet might split."""
    if set(map(type, column)) <= {int, float} and not any(map(math.isnan, column)):
        return column, set()
    texts = {text: escape(text) for text in set(column) if isinstance(text, str)}
    cells = [None if isinstance(cell, float) and math.isnan(cell) else texts.get(cell, cell) for cell in column]
    return cells, {text for text in texts.values() if not set(text).isdisjoint(";\t\r")}
