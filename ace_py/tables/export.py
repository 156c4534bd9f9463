"""Writing rows as CSV that is safe to open in a spreadsheet."""

import csv
import math
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from ace_py.tables.cells import escape


def write_csv(stream: TextIO, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Numbers keep every digit, missing values are empty, and text that looks like a formula is escaped."""
    plain = csv.writer(stream, lineterminator="\n")
    # Some spreadsheets split on semicolons or tabs, which would start a new cell in the middle of unquoted text.
    quoted = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for row in (header, *rows):
        cells = [_cell(value) for value in row]
        splits = any(isinstance(cell, str) and not set(cell).isdisjoint(";\t\r") for cell in cells)
        (quoted if splits else plain).writerow(cells)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return escape(value)
    return None if isinstance(value, float) and math.isnan(value) else value
