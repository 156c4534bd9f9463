"""Results in the few shapes that reticulate converts faithfully. R/convert.R finishes the job."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from types import NoneType
from typing import Any

import numpy as np

_R_INTEGERS = 2**31
_EXACT_INTEGERS = 2**53


class Columns(dict[str, Any]):
    """What is to become a data frame."""

    @classmethod
    def of(cls, records: Sequence[Mapping[str, Any]]) -> "Columns":
        names = dict.fromkeys(name for record in records for name in record)
        columns = cls({name: [record.get(name) for record in records] for name in names})
        if "notes" in columns:
            columns["notes"] = [" ".join(map(str, notes or ())) for notes in columns["notes"]]
        return columns


def parts(result: Any) -> dict[str, Any]:
    """A dataclass's fields, without copying them."""
    return {field.name: getattr(result, field.name) for field in fields(result)}


def classes(value: object) -> list[str]:
    """R's names for ACE's types of this value, the narrowest first: `WorkerLost` is `ace_worker_lost`."""
    own = [kind for kind in type(value).__mro__ if kind.__module__.startswith("ace_py.")]
    words = ["".join(f"_{each.lower()}" if each.isupper() else each for each in kind.__name__) for kind in own]
    return [f"ace{name}" for name in words if not name.startswith("_ace_")]


def to_r(value: Any) -> Any:
    if isinstance(value, Columns):
        return {".columns": {name: _column(column) for name, column in value.items()}}
    if hasattr(value, "to_numpy"):
        frame = value if value.index.name is None else value.reset_index(allow_duplicates=True)
        return to_r(Columns(frame.items()))
    if isinstance(value, Exception):
        return {".warning" if isinstance(value, Warning) else ".error": str(value), "class": classes(value)}
    if isinstance(value, dict):
        return {name: to_r(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(to_r, value))
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int) and abs(value) >= _R_INTEGERS:
        return float(value) if abs(value) < _EXACT_INTEGERS else str(value)
    return str(value) if isinstance(value, Path) else value


def record(result: Any) -> Columns:
    """A dataclass of single values as a data frame of one row."""
    return Columns.of([parts(result)])


def _column(values: Any) -> dict[str, Any]:
    """`values` holds a stand-in wherever `missing` says, because reticulate makes a vector only of one type."""
    if hasattr(values, "cat"):
        codes, levels = values.cat.codes.to_numpy(float) + 1, list(values.cat.categories)
        return {"type": "factor", "values": codes, "levels": levels, "ordered": bool(values.cat.ordered)}
    if hasattr(values, "to_numpy"):
        values = values.to_numpy() if values.dtype.kind in "fiub" else values.to_numpy(object, na_value=None)
    if isinstance(values, np.ndarray) and values.dtype.kind in "fb":
        type_ = "double" if values.dtype.kind == "f" else "logical"
        return {"type": type_, "values": values, "missing": np.isnan(values)}
    cells = values.tolist() if isinstance(values, np.ndarray) else list(values)
    kinds = set(map(type, cells)) - {NoneType}
    small = kinds == {int} and max(map(abs, filter(None, cells)), default=0) < _R_INTEGERS
    if not (small or kinds <= {str, bool, float}):  # Cell by cell is slow.
        cells = list(map(to_r, cells))
        kinds = set(map(type, cells)) - {NoneType}
    missing = np.array([cell is None or cell != cell for cell in cells], dtype=bool)
    if cells and kinds <= {bool, int, float}:
        type_ = "logical" if kinds <= {bool} else "integer" if kinds == {int} else "double"
        return {"type": type_, "values": np.array([cell or 0 for cell in cells], dtype=float), "missing": missing}
    return {"type": "character", "values": list(map(str, cells)), "missing": missing}
