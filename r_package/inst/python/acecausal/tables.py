"""R's data frames as tables, and files as R's data frames."""

from typing import Any

import numpy as np

from ace_py import AceError
from ace_py.errors import BadCell
from ace_py.gp.linalg import Floats
from ace_py.tables.files import read_table
from ace_py.tables.roles import check_no_other_id
from ace_py.tables.table import Column, Table, as_typed
from acecausal.results import Columns

_MISSING_INTEGER64 = -(2**63)


class _Frame(Table):
    """A column with a unit of measure is refused only if it is used, so that an export may hold one."""

    problems: dict[str, str]

    def plain_numbers(self, name: str) -> Floats | None:
        return None if self.require(name) in self.problems else super().plain_numbers(name)

    def numbers(self, name: str, **options: Any) -> Floats:
        if (problem := self.problems.get(self.require(name))) and any(self.text(name)):
            raise AceError(f"In {self.source}, column {name!r} {problem}")
        return super().numbers(name, **options)


def table(
    names: list[str],
    columns: list[Any],
    source: str,
    labels: dict[str, Any],
    problems: dict[str, str],
    taken: list[str] | None,
    from_stata: list[str],
    **types: Any,
) -> Table:
    """Numbers come as arrays with NaN for missing, and all else as text with "" for missing."""
    coded = {name: dict(zip(own["codes"], own["labels"], strict=True)) for name, own in dict(labels).items()}
    cells = [_column(values, name in from_stata) for name, values in zip(names, columns, strict=True)]
    frame = _Frame(names, cells, source, **types)
    frame.set_labels(coded)
    frame.problems = dict(problems)
    if taken is not None:
        check_no_other_id(frame, taken)
    return frame


def integer64(bits: Any) -> list[str] | str:
    """bit64 keeps its integers in the bits of doubles. As in R, a single value is not a list."""
    texts = ["" if value == _MISSING_INTEGER64 else str(value) for value in bits.view(np.int64).tolist()]
    return texts[0] if len(texts) == 1 else texts


def whole_number(digits: str) -> int:
    return int(digits)


def read(path: str, id: str = "id", **options: Any) -> Columns:
    """A column with a typo stays text, so that the study which reads it can name the cell."""
    import pandas as pd

    found = read_table(path, id=id, **options)
    columns = Columns()
    for name in found.names:
        # A flag keeps even a single label, which may say that 0 is the event.
        is_flag = name in found.labels and set(found.unlabelled(name)) <= {"", "0", "1"}
        if (is_flag or name in found.categorical) and name != found.find(id):
            levels = found.ordered.get(name)
            columns[name] = pd.Series(pd.Categorical([text or None for text in found.text(name)], levels, bool(levels)))
            continue
        try:
            columns[name] = found.ids(name) if name == found.find(id) else found.numbers(name)
        except BadCell:
            columns[name] = [text or None for text in found.text(name)]
    return columns


def _column(values: Any, from_stata: bool) -> Column:
    """haven widens Stata's floats, and does not say which columns they were."""
    if from_stata and isinstance(values, np.ndarray):
        with np.errstate(over="ignore"):
            single = values.astype(np.float32)
        if np.array_equal(single, values, equal_nan=True):
            return as_typed(single)
    if isinstance(values, dict):
        values = integer64(values["bits"])
    return values.copy() if isinstance(values, np.ndarray) else np.array(values, dtype=object, ndmin=1)
