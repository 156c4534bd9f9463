"""R's data frames as tables, and files as R's data frames."""

from typing import Any

import numpy as np

from ace_py import AceError
from ace_py.tables.files import read_table
from ace_py.tables.table import Column, Table
from acecausal.results import Columns

_MISSING_INTEGER64 = -(2**63)


def table(names: list[str], columns: list[Any], categorical: list[str], source: str) -> Table:
    """Numbers come as arrays with NaN for missing, and all else as text with "" for missing."""
    return Table(names, list(map(_column, columns)), source, categorical=categorical)


def integer64(bits: Any) -> list[str] | str:
    """bit64 keeps its integers in the bits of doubles. As in R, a single value is not a list."""
    texts = ["" if value == _MISSING_INTEGER64 else str(value) for value in bits.view(np.int64).tolist()]
    return texts[0] if len(texts) == 1 else texts


def whole_number(digits: str) -> int:
    return int(digits)


def read(path: str, id: str = "id", **options: Any) -> Columns:
    """A column with a typo stays text, so that the study which reads it can name the cell."""
    found = read_table(path, id=id, **options)
    columns = Columns()
    for name in found.names:
        try:
            columns[name] = found.ids(name) if name == found.find(id) else found.numbers(name)
        except AceError:
            columns[name] = [text or None for text in found.text(name)]
    return columns


def _column(values: Any) -> Column:
    if isinstance(values, dict):
        values = integer64(values["bits"])
    return values.copy() if isinstance(values, np.ndarray) else np.array(values, dtype=object, ndmin=1)
