"""Stata, SPSS and Parquet files, whose columns have types, and the value labels of the first two."""

from base64 import b64decode
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ace_py import limits
from ace_py.errors import AceError, LimitExceeded
from ace_py.tables.table import Table, as_table

Labels = Mapping[str, Mapping[Any, str]]
"""For each column that has them, the labels of its codes."""


def read_typed(path: Path, decimal: str | None) -> Table:
    read, library, kind = FORMATS[path.suffix.lower()]
    if find_spec(library) is None:
        raise AceError(
            f"Reading {path} needs {library}. Run `pip install {library}`, or in R "
            f'reticulate::py_require("{library}"); or save the table as CSV.'
        )
    try:
        frame, labels = read(path)
    except LimitExceeded:
        raise
    except StopIteration:  # pandas' answer to a Stata file with no observations
        raise AceError(f"{path} is empty: it has no rows.") from None
    except Exception as error:  # These libraries meet a broken file with errors of many types.
        raise AceError(f"Cannot read {path}. It is damaged, cut short or not {kind} file: {error}") from None
    table = as_table(frame, str(path))
    table.given_decimal = decimal
    table.set_labels(labels)
    return table


def _stata(path: Path) -> tuple[Any, Labels]:
    import pandas as pd

    with pd.read_stata(path, iterator=True, convert_categoricals=False) as reader:
        frame, sets = reader.read(limits.UNITS + 1), reader.value_labels()
        # pandas has no public record of which set of labels each column uses.
        return frame, {name: sets[used] for name, used in zip(frame, reader._lbllist, strict=True) if used in sets}


def _spss(path: Path) -> tuple[Any, Labels]:
    import pyreadstat

    _, about = pyreadstat.read_sav(str(path), metadataonly=True)
    _check_size(about.number_rows or 0, about.number_columns or 0, path)
    frame, about = pyreadstat.read_sav(str(path), row_limit=0 if about.number_rows else limits.UNITS + 1)
    return frame, about.variable_value_labels


def _parquet(path: Path) -> tuple[Any, Labels]:
    from pandas import CategoricalDtype
    from pyarrow import ipc, py_buffer, types
    from pyarrow.parquet import ParquetFile

    with path.open("rb") as file:
        stored = ParquetFile(file)
        _check_size(stored.metadata.num_rows, stored.metadata.num_columns, path)
        frame = stored.read().to_pandas(integer_object_nulls=True)
    # pyarrow restores categories that are text, but not those that are numbers, such as sites 1 to 5.
    written = (stored.metadata.metadata or {}).get(b"ARROW:schema")
    for field in ipc.read_schema(py_buffer(b64decode(written))) if written else ():
        if types.is_dictionary(field.type) and field.name in frame:
            frame[field.name] = frame[field.name].astype(CategoricalDtype(ordered=field.type.ordered))
    return frame, {}


def _check_size(rows: int, columns: int, path: Path) -> None:
    """A compressed file can hold far more than its bytes suggest."""
    limits.check_limit(rows, limits.UNITS, f"rows in {path}")
    limits.check_limit(rows * columns, limits.CELLS, f"cells in {path}")


FORMATS = {
    ".dta": (_stata, "pandas", "a Stata"),
    ".sav": (_spss, "pyreadstat", "an SPSS"),
    ".zsav": (_spss, "pyreadstat", "an SPSS"),
    ".parquet": (_parquet, "pyarrow", "a Parquet"),
}
"""By ending: the reader, the library that it needs, and the format's name."""
