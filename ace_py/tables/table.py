"""Named columns from a file, a data frame or a dictionary, read strictly: each refusal names its cell."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ace_py import checks, limits
from ace_py.errors import AceError, BadCell
from ace_py.gp.linalg import Floats
from ace_py.tables.cells import BOUND, INITIALS, MISSING, QUANTITY, TRUTHS, as_key, as_number, as_text, notation_of
from ace_py.wording import function, option

Column = NDArray[Any]
_ROWS_FOR_DECIMAL_MARK = 1000
_EXACT_INTEGERS = 2.0**53


class Table:
    """Columns are found by name in any letter case. `lines` places each row in its file."""

    def __init__(
        self,
        names: Sequence[str],
        columns: Sequence[Column],
        source: str,
        *,
        lines: Sequence[int] | None = None,
        categorical: Sequence[str] = (),
        ordered: Mapping[str, Sequence[str]] | None = None,
        index: Any = None,
        decimal: str | None = None,
        usual_decimal: str = ".",
    ) -> None:
        self.names = list(names)
        self.source = source
        self.categorical = categorical
        """Columns whose own type says that they hold categories."""
        self.ordered = ordered or {}
        """The categories, lowest first, of each column whose own type orders them."""
        self.index = index
        """The rows' labels in pandas, which an answer about these rows keeps."""
        self.missing: checks.Missing = {}
        """The design's codes for a missing value. By default no column's are declared."""
        self.labels: dict[str, Mapping[str, str]] = {}
        """For each column that has them, the labels of its codes."""
        self.real: Sequence[float] = ()
        """Values that look like such codes, but that the user has confirmed."""
        self.is_matrix = False
        """Whether its ids are only the numbers of a matrix's rows."""
        self._columns = columns
        self._spellings: dict[str, list[str]] = {}
        for name in names:
            self._spellings.setdefault(as_key(name), []).append(name)
        self._lines = lines
        self.given_decimal = decimal
        self._usual_decimal = usual_decimal
        limits.check_limit(len(self), limits.UNITS, f"rows in {source}")

    def __len__(self) -> int:
        return len(self._columns[0]) if self._columns else 0

    def set_labels(self, labels: Mapping[str, Mapping[Any, str]]) -> None:
        """A coded column gives its labels as text and its codes as numbers. With no code unlabelled, it is categorical.

        Codes that share a label are still different, as two villages called Newton are.
        """
        for name, given in labels.items():
            own = {as_text(code): as_text(label) for code, label in given.items() if as_text(code) and as_text(label)}
            uses = Counter(map(as_key, own.values()))
            self.labels[name] = {
                code: f"{text} ({code})" if uses[as_key(text)] > 1 else text for code, text in own.items()
            }
            if (used := set(self.unlabelled(name)) - {""}) and used <= own.keys():
                self.categorical = [*self.categorical, name]

    def find(self, *names: str) -> str | None:
        """This table's spelling of the first of `names` that it has."""
        for name in names:
            alike = self._spellings.get(as_key(name), [])
            matches = [own for own in alike if own == name] or alike
            if len(matches) > 1:
                raise AceError(f"There are {len(matches)} columns named {name!r} in {self.source}. Keep one.")
            if matches:
                return matches[0]
        return None

    def require(self, *names: str) -> str:
        found = self.find(*names)
        if found is None:
            present = ", ".join(map(repr, self.names[:30])) or "none"
            raise AceError(f"There is no column {names[0]!r} in {self.source}. Its columns are: {present}.")
        return found

    def with_units(self) -> "Table":
        if not len(self):
            raise AceError(f"There are no units in {self.source}.")
        return self

    def codes(self, name: str) -> list[float]:
        """The numbers that stand for a missing value in this column."""
        return [code for code in checks.codes_in(self.missing, name) if not isinstance(code, str)]

    def is_code(self, name: str, text: str) -> bool:
        return as_number(text, ".") in self.codes(name) or as_key(text) in self._words(name)

    def _words(self, name: str) -> set[str]:
        return {as_key(code) for code in checks.codes_in(self.missing, name) if isinstance(code, str)}

    def is_declared(self, name: str) -> bool:
        """Whether the user has said just what codes this column has, so that none is guessed."""
        return self.missing == () or (isinstance(self.missing, Mapping) and as_key(name) in map(as_key, self.missing))

    def cells(self, name: str) -> Column:
        """A word that is declared as a code is left empty."""
        column, labels, words = self._stored(name), self.labels.get(self.require(name), {}), self._words(name)
        if not words or (column.dtype.kind in "fiu" and not labels):
            return column
        gaps = {cell for cell in set(column.tolist()) if as_key(labels.get(as_text(cell), cell)) in words}
        return np.where([cell in gaps for cell in column.tolist()], "", column.astype(object))

    def _stored(self, name: str) -> Column:
        column = self._columns[self.names.index(self.require(name))]
        return column.astype(object) if column.dtype.kind == "T" else column

    def error(self, row: int, name: str, problem: str) -> BadCell:
        place = f"row {row + 1}" if self._lines is None else f"line {self._lines[row]}"
        return BadCell(f"In {self.source}, {place}, column {name!r}: {problem}")

    def text(self, name: str) -> list[str]:
        """A missing cell is the empty string, and a labelled code is its label."""
        texts, labels = self.unlabelled(name), self.labels.get(self.require(name))
        return [labels.get(text, text) for text in texts] if labels else texts

    def unlabelled(self, name: str) -> list[str]:
        cells = (column := self.cells(name)).tolist()
        if column.dtype.kind in "iu":
            return list(map(str, cells))
        with suppress(TypeError):
            if (joined := "".join(cells)).isascii() and "'" not in joined:
                return list(map(str.strip, cells))
        return list(map(as_text, cells))

    def ids(self, name: str) -> list[str]:
        cells = self._stored(name)
        if cells.dtype.kind in "fO":
            for row, cell in enumerate(cells.tolist()):
                if isinstance(cell, float) and not math.isnan(cell) and (cell % 1 or abs(cell) >= _EXACT_INTEGERS):
                    raise self.error(row, name, f"the id {cell!r} is not an exact whole number. Give ids as text.")
        ids = self.text(name)
        if "" in ids:
            problem = "a code for a missing value" if as_text(cells[ids.index("")]) else "empty"
            raise self.error(ids.index(""), name, f"the id is {problem}.")
        return ids

    def has_integer_ids(self, name: str) -> bool:
        """Whether there is such a column, and it holds numbers and not text."""
        own = self.find(name)
        return (
            own is not None
            and own not in self.labels
            and all(isinstance(cell, Real) for cell in self.cells(name)[:1].tolist())
        )

    def numbers(self, name: str, *, truths: bool = False, advice: str = "") -> Floats:
        """Finite numbers, and NaN where missing. With `truths`, yes, Y and true are 1, and no, N and false are 0."""
        if (own := self.require(name)) in self.labels and own in self.categorical:
            # Labels that are themselves numbers, or yes and no, count for more than their codes: 1 yes, 2 no.
            texts, words = self.text(name), TRUTHS | INITIALS if truths else {}
            meant = {text: words.get(as_key(text), as_number(text, ".")) for text in set(texts) - {""}}
            if None not in meant.values():
                return np.array(list(map(meant.get, texts)), float)
        values = self.plain_numbers(name)
        if values is None:
            values = self._spelled_numbers(name, truths, advice)
        for row in np.flatnonzero(np.abs(values) > limits.MAGNITUDE)[:1]:
            problem = "is infinite" if np.isinf(values[row]) else f"is past the limit of {limits.MAGNITUDE:g}"
            raise self.error(row, name, f"{str(self.cells(name)[row])!r} {problem}. Leave a missing value empty.")
        return values

    def plain_numbers(self, name: str) -> Floats | None:
        """The whole column at once, if it needs no interpretation."""
        cells = self.cells(name)
        if cells.dtype.kind in "fiu":
            return cells.astype(float)
        try:
            if set(map(type, cells.tolist())) <= {int, float, type(None)}:
                return cells.astype(float)
            text = "".join(cells.tolist())
            # float() reads 1_2 as 12.
            if "_" in text or ("." in text and (self.decimal or self._usual_decimal) != "."):
                return None
            return np.where(cells == "", "nan", cells).astype(float)
        except (TypeError, ValueError, OverflowError):
            return None

    @property
    def decimal(self) -> str | None:
        """The decimal mark, if it was given or the table's numbers agree on one."""
        return self.given_decimal or (min(self._marks) if len(self._marks) == 1 else None)

    @cached_property
    def _has_fractions(self) -> bool:
        """In a frame's own columns of numbers, which were therefore read with the right mark."""
        numbers = (column[:_ROWS_FOR_DECIMAL_MARK] for column in self._columns if column.dtype.kind == "f")
        return any((column > np.floor(column)).any() for column in numbers)

    @cached_property
    def _marks(self) -> set[str]:
        marks: set[str] = set()
        for column in self._columns:
            for cell in column[:_ROWS_FOR_DECIMAL_MARK].tolist():
                if isinstance(cell, str) and ("." in cell or "," in cell):
                    readable = [mark for mark in ".," if as_number(cell.strip(), mark) is not None]
                    marks.update(readable if len(readable) == 1 else ())
        return marks

    def _spelled_numbers(self, name: str, truths: bool, advice: str) -> Floats:
        cells = self.cells(name).tolist()
        values = np.empty(len(cells))
        known: dict[str, float] = {}
        # Among other codes, an N may stand for "not done".
        if truths and set(map(as_key, texts := set(map(as_text, cells)))) <= {*MISSING, *TRUTHS, *INITIALS}:
            known = {text: INITIALS[as_key(text)] for text in texts if as_key(text) in INITIALS}
        for row, cell in enumerate(cells):
            if isinstance(cell, float):
                values[row] = cell
                continue
            text = as_text(cell)
            if text not in known:
                try:
                    known[text] = self._number(text, truths)
                except LookupError:
                    raise self.error(row, name, f"{text!r} {_not_a_number(cell, advice)}".strip()) from None
                except ValueError as problem:
                    raise self.error(row, name, f"{text!r} {problem}") from None
            values[row] = known[text]
        return values

    def _number(self, text: str, truths: bool) -> float:
        key = text.casefold()
        if key in MISSING:
            return math.nan
        if truths and key in TRUTHS:
            return TRUTHS[key]
        if truths and key in INITIALS:
            raise ValueError("stands among other codes. Write the whole column as Y and N, and leave a gap empty.")
        if key.lstrip("+-") in ("inf", "infinity"):
            return math.inf
        readings = {mark: value for mark in ".," if (value := as_number(text, mark)) is not None}
        if not readings:
            raise LookupError(text)
        if self.given_decimal and self.given_decimal not in readings:
            raise ValueError(f"is not a number with the decimal mark {self.given_decimal!r}.")
        is_foreign = self._usual_decimal not in readings and not self.given_decimal
        if is_foreign and (self._usual_decimal in self._marks or self._has_fractions):  # 14,15 may be a list.
            raise ValueError(f"has another decimal mark than other numbers. Mend it, or give {option('decimal')}.")
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        # As in 1,234. The table's other numbers decide, unless they would turn its usual decimal mark into thousands.
        mark, usual = self.decimal, self._usual_decimal in text
        if mark and (self.given_decimal or mark in text or not usual):
            return readings[mark]
        if usual and not mark:
            return readings[self._usual_decimal]
        raise ValueError(
            f"could be {readings['.']:g} or {readings[',']:g}. Name the decimal mark with {option('decimal')}."
        )


def _not_a_number(cell: Any, advice: str) -> str:
    if as_key(cell) in TRUTHS:
        return (
            "is not a number. Put one in its place or, if the outcome is a yes or a no, create the study with "
            f"{option('outcome_type', 'binary')}. {advice}"
        )
    notation = notation_of(cell)
    if (word := as_text(cell))[:1].isalpha() and notation is None:
        return (
            "is not a number. If it marks a missing value, leave the cell empty, or create the study with "
            f"{option('missing', [word])}. {advice}"
        )
    if notation is None or notation is QUANTITY:  # 5l is a slip, and 3a a stage.
        return f"is not a number. {advice}"
    # The last of 0, 1, 2 and >2 may well be a category.
    return f"{notation.problem} {advice if notation is BOUND and as_text(cell)[0] in '>≥' else ''}"


def is_table(data: Any) -> bool:
    return isinstance(data, Table | Mapping) or _columns_of_frame(data) is not None


def as_table(data: Any, source: str = "the table", real: Any = None, missing: checks.Missing | None = None) -> Table:
    """A `Table` of a data frame, a dictionary of columns or a matrix. `source` names it in messages."""
    table = copy(data) if isinstance(data, Table) else _new_table(data, source)
    if real is not None:
        table.real = [checks.number("A value in real", value, lowest=-math.inf) for value in np.ravel(real).tolist()]
    if missing is not None:
        table.missing = missing
    return table


def _new_table(data: Any, source: str) -> Table:
    if isinstance(data, np.ndarray) and data.ndim == 2 and data.dtype.kind in "fiub":
        # A unit's id is its row, so that `matrix[id]` finds it.
        named = {f"x{place}": column for place, column in enumerate(np.ma.filled(data.astype(float), np.nan).T.copy())}
        table = _new_table({"id": np.arange(len(data))} | named, source)
        table.is_matrix = True
        return table
    items = list(data.items()) if isinstance(data, Mapping) else _columns_of_frame(data)
    if items is None:
        forms = f"a data frame, a dict of columns, a matrix of numbers or {function('ace.read_table')}(path)"
        raise AceError(f"Give {source} as {forms}, not {type(data).__name__}.")
    names, given = [as_text(name) for name, _ in items], [_from_arrow(values) for _, values in items]
    columns = list(map(_as_column, given))
    nested = any(isinstance(values, Mapping | set) for values in given)
    if nested or any(column.shape != (len(columns[0]),) for column in columns):
        raise AceError(f"The columns of {source} must be flat lists or arrays, and of one length.")
    types = {name: getattr(values, "dtype", None) for name, values in zip(names, given, strict=True)}
    return Table(
        names,
        columns,
        source,
        categorical=[name for name, dtype in types.items() if hasattr(dtype, "categories")],
        ordered={name: list(map(as_text, dtype.categories)) for name, dtype in types.items() if _is_ordered(dtype)},  # type: ignore[union-attr]
        index=_shared_index(names, given, columns, source) if isinstance(data, Mapping) else _index(data),
    )


def _columns_of_frame(data: Any) -> list[tuple[Any, Any]] | None:
    """Of a frame from pandas, polars or Arrow."""
    if hasattr(data, "get_columns"):
        return [(column.name, column) for column in data.get_columns()]
    if hasattr(data, "to_pydict"):
        return list(zip(data.column_names, data.columns, strict=True))
    if _index(data) is None or not hasattr(data, "columns"):
        return None
    levels = [name for name in data.index.names if name is not None and name not in data.columns]
    return [*data.items(), *((name, data.index.get_level_values(name)) for name in levels)]


def _from_arrow(values: Any) -> Any:
    """An Arrow column in pandas' types, which keep its categories, their order and its precision."""
    if hasattr(getattr(values, "dtype", None), "pyarrow_dtype") and hasattr(values, "index"):
        return type(values)(_from_arrow(values.array.__arrow_array__()), index=values.index)
    return values.to_pandas(integer_object_nulls=True).values if hasattr(values, "to_pylist") else values


def _index(data: Any) -> Any:
    index = getattr(data, "index", None)
    return index if hasattr(index, "names") else None


def _shared_index(names: list[str], given: list[Any], columns: list[Column], source: str) -> Any:
    """Rows are paired by position, so each Series must be labelled as the others are, or by a column such as the id."""
    indexes = {name: index for name, index in zip(names, map(_index, given), strict=True) if index is not None}
    first = next(iter(indexes.values()), None)
    if first is None or (len(indexes) == len(names) and all(map(first.equals, indexes.values()))):
        return first
    texts = {name: list(map(as_text, column.tolist())) for name, column in zip(names, columns, strict=True)}
    shared = None
    for name, index in indexes.items():
        labels = list(map(as_text, index))
        textual = index.dtype.kind not in "iu"
        keys = [key for key in names if key == index.name or (textual and set(texts[key]) == set(labels))]
        keys = [key for key in keys if texts[key] != labels]
        if not keys and any(texts[key] == labels for key in names if key != name):
            continue
        shared = shared or name
        if keys or not index.equals(indexes[shared]):
            raise AceError(
                f"In {source}, the index of the Series {name!r} does not match {[*keys, shared][0]!r}, so their rows "
                "may be of different units. Align them in one data frame, or use .to_numpy() to pair them by position."
            )
    return first if shared is None else indexes[shared]


def _is_ordered(dtype: Any) -> bool:
    return bool(getattr(dtype, "ordered", type(dtype).__name__ == "Enum")) and hasattr(dtype, "categories")


def as_typed(single: NDArray[np.float32]) -> Floats:
    """Single precision holds 0.7 as 0.699999988. The shortest decimal that gives the same bits is what was typed."""
    distinct, position = np.unique(single, return_inverse=True)
    return np.where(distinct == distinct.round(), distinct, distinct.astype(str).astype(float))[position]


def _as_column(values: Any) -> Column:
    """Numbers stay numbers. Anything else becomes objects, with None or NaN for each kind of missing value."""
    if np.ma.isMaskedArray(values):
        return np.where(np.ma.getmaskarray(values), None, _as_column(values.data))  # type: ignore[call-overload,no-any-return]
    dtype = getattr(values, "dtype", None)
    if str(dtype).lower() == "float32":
        return as_typed(np.atleast_1d(np.asarray(values, np.float32)))
    if isinstance(dtype, np.dtype) and dtype.kind in "fiu":
        return np.atleast_1d(np.asarray(values))
    if hasattr(values, "isna"):
        return np.where(np.asarray(values.isna()), None, np.asarray(values.astype(object)))  # type: ignore[call-overload,no-any-return]
    if isinstance(dtype, np.dtype) and dtype.kind in "mM":
        # Cast to objects, nanoseconds would become plain integers.
        return np.array([None if np.isnat(cell).all() else cell for cell in np.atleast_1d(values)], dtype=object)
    return np.atleast_1d(np.asarray(values.to_list() if hasattr(values, "to_list") else values, dtype=object))
