"""Reading tables from files as people save them."""

import csv
import gzip
import io
import os
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from ace_py import checks, limits
from ace_py.errors import AceError, notify
from ace_py.progress import working
from ace_py.tables.cells import as_key, as_number, as_text
from ace_py.tables.table import Table
from ace_py.tables.typed import FORMATS, read_typed
from ace_py.wording import option

Row = tuple[int, Sequence[Any]]
"""A line number and its cells."""

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_UNREAD = {
    **dict.fromkeys(
        (".rds", ".rdata", ".rda"),
        "Load it in R. Give the data frame to the R package, or save it: write.csv(data, file, row.names = FALSE).",
    ),
    **dict.fromkeys((".zip", ".7z", ".bz2", ".xz", ".zst"), "Unpack it first."),
    **dict.fromkeys((".sas7bdat", ".xpt", ".feather", ".pkl", ".numbers"), "Save the table as CSV."),
}
"""Formats that would otherwise be refused as text in the wrong encoding, and what to do about each."""
_DELIMITERS = "\t;|,"
_BLANK = " \t\N{NO-BREAK SPACE}-"
"""A row of nothing else is empty, or a rule."""
_HEAD_ROWS = 100
_PACKED_AT_ONCE = 2**14
"""Cells. In an array of text each takes 16 bytes, and as a Python string about 70."""
_SUMMARIES = frozenset({"total", "totals", "grand total", "sum", "mean", "average"})


@working("Reading the file")
def read_table(
    path: str | os.PathLike[str],
    *,
    id: str = "id",
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
    multiline: bool = False,
) -> Table:
    """The table in a file. Cells stay as typed until a column is asked for.

    Parameters
    ----------
    path
        Delimited text, a workbook, or a file from Parquet, Stata or SPSS.
    id
        The name of a column that helps to find the header.
    encoding
        A text file's encoding.
    decimal
        The decimal mark, "." or ",", where the numbers leave it in doubt.
    sheet
        The name of a workbook's sheet.
    multiline
        Whether a quoted cell may run over lines that look like rows, as it would after a stray quotation mark.

    Returns
    -------
    Table
        It goes wherever a data frame does.

    Examples
    --------
    >>> pd.DataFrame({"id": ["007", "008"], "age": [34, 61]}).to_csv("people.csv", index=False)
    >>> len(ace.read_table("people.csv"))
    2
    """
    path = Path(checks.file_name(path))
    if decimal not in (None, ".", ","):
        raise AceError(f"decimal must be '.' or ',', not {decimal!r}.")
    known = {as_key(id), "id"}
    delimiter, ending = None, path.suffix.lower()
    if ending in _UNREAD:
        raise AceError(f"{path} is in a format that ACE does not read. {_UNREAD[ending]}")
    try:
        limits.check_limit(path.stat().st_size, limits.FILE_BYTES, f"bytes in {path}")
        if not path.stat().st_size and path.is_file():
            raise AceError(f"{path} is empty.")
        if ending in FORMATS:
            return read_typed(path, decimal)
        if ending in _WORKBOOKS:
            names, cells, lines = _grid(_sheet_rows(path, sheet), known, path, object)
        else:
            content = _unpacked(path) if ending == ".gz" else path.read_bytes()
            delimiter = max(_DELIMITERS, key=lambda mark: _regularity(_text_rows(content, encoding, mark, path), known))
            rows = _text_rows(content, encoding, delimiter, path, strict=True, multiline=multiline)
            names, cells, lines = _grid(rows, known, path, np.dtypes.StringDType())
    except OSError as error:
        raise AceError(f"Cannot read {path}: {error.strerror or error}.") from None
    named = [position for position, name in enumerate(names) if name]
    for position, name in enumerate(names):
        if not name and _filled(cells[:_HEAD_ROWS, position]):
            notify(f"Column {position + 1} of {path} has no name, so it is ignored.")
    return Table(
        [names[position] for position in named],
        [cells[:, position] for position in named],
        str(path),
        lines=lines,
        decimal=decimal,
        usual_decimal="," if delimiter == ";" else ".",
    )


def _unpacked(path: Path) -> bytes:
    if Path(path.stem).suffix.lower() in (*_WORKBOOKS, *FORMATS, *_UNREAD, ".tar"):
        raise AceError(f"Only text is read from a compressed file. Unpack {path} first.")
    try:
        with gzip.open(path) as file:
            content = file.read(limits.FILE_BYTES + 1)
    except (EOFError, zlib.error):
        raise AceError(f"{path} is damaged or cut short.") from None
    limits.check_limit(len(content), limits.FILE_BYTES, f"bytes unpacked from {path}")
    return content


def _text_rows(
    content: bytes, encoding: str, delimiter: str, path: Path, strict: bool = False, multiline: bool = True
) -> Iterator[Row]:
    line, width = 1, 0
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding, newline="")
        first = text.readline().removeprefix("\ufeff")
        reader = csv.reader(chain([first], text), delimiter=delimiter, skipinitialspace=True)
        is_spaced = f"{delimiter} " in first
        for cells in reader:
            if (joined := "".join(cells)).strip(_BLANK):
                if strict and "\0" in joined:
                    raise csv.Error(
                        "a cell holds an invisible NUL character. Remove it, or name the file's encoding, such as "
                        f"utf-16-le, with {option('encoding')}"
                    )
                if not multiline and reader.line_num > line and _swallows_rows(cells, delimiter, width, is_spaced):
                    raise csv.Error(
                        "a quotation mark is not closed on its line, so the next rows would join this one. Remove it. "
                        f"If the cell really runs over several lines, give {option('multiline', True)}"
                    )
                yield line, cells
                width = len(cells)
            line = reader.line_num + 1
    except UnicodeError:
        raise AceError(
            f"{path} is not {encoding} text. Name its encoding, such as cp1252 or utf-16, with {option('encoding')}."
        ) from None
    except LookupError:
        raise AceError(f"There is no text encoding named {encoding!r}.") from None
    except csv.Error as error:
        if strict:
            raise AceError(f"In {path}, line {line}: {error}.") from None


def _swallows_rows(cells: Sequence[str], delimiter: str, width: int, is_spaced: bool) -> bool:
    """Whether, but for its quotes, each line of a cell would be a whole row, of this `width` or of the row's own.

    Prose has a space after each comma. That tells it from rows, unless the file `is_spaced` too.
    """
    for place, cell in enumerate(cells):
        is_prose = not is_spaced and 0 < cell.count(delimiter) == cell.count(f"{delimiter} ")
        whole = delimiter * place + cell + delimiter * (len(cells) - 1 - place)
        first, *later = [line.count(delimiter) + 1 for line in whole.splitlines() if line] or [0]
        if not is_prose and any(first >= each and set(later) == {each} for each in (width, len(cells))):
            return True
    return False


def _sheet_rows(path: Path, sheet: str | None) -> Iterator[Row]:
    from python_calamine import CalamineError, CalamineWorkbook, CellError

    merges = path.suffix.lower() != ".ods"  # The library cannot read them there.
    try:
        with CalamineWorkbook.from_path(path) as book:
            found = book.get_sheet_by_name(_sheet_name(book, sheet, path), load_merged_cells=merges)
    except CalamineError as error:
        raise AceError(f"Cannot read {path} as a workbook: {error}.") from None
    limits.check_limit(found.total_height * found.total_width, limits.CELLS, f"cells in {path}")
    rows: list[list[Any]] = found.to_python(skip_empty_area=False, preserve_errors=True)
    # An error such as #DIV/0! reads as its text, as it would from CSV. Only #N/A means that there is no value.
    for cells in rows:
        if CellError in map(type, cells):
            cells[:] = [cell.value.replace("#N/A", "") if isinstance(cell, CellError) else cell for cell in cells]
    # A cell that is merged down several rows is stored in the first alone, but speaks for each.
    for (top, left), (bottom, _) in found.merged_cell_ranges if merges else ():
        for cells in rows[top + 1 : bottom + 1]:
            cells[left : left + 1] = rows[top][left : left + 1]
    for line, cells in enumerate(rows, 1):
        if _filled(cells):
            yield line, cells


def _sheet_name(book: Any, wanted: str | None, path: Path) -> str:
    """The sheet that was named, or else the only visible one with content."""
    from python_calamine import CalamineError, SheetTypeEnum, SheetVisibleEnum

    def has_content(name: str) -> bool:
        try:
            return bool(book.get_sheet_by_name(name, load_merged_cells=False).height)
        except CalamineError:
            return True

    sheets = {sheet.name: sheet.visible for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet}
    if wanted is not None and wanted in sheets:
        return wanted
    names: list[str] = [name for name, visible in sheets.items() if visible == SheetVisibleEnum.Visible]
    if wanted is None and len(names) > 1:
        names = list(filter(has_content, names)) or names[:1]
    if wanted is None and len(names) == 1:
        return names[0]
    raise AceError(
        f"Choose a sheet of {path} with {option('sheet')}. It has: {', '.join(map(repr, names or sheets)) or 'none'}."
    )


def _filled(cells: Iterable[Any]) -> int:
    return sum(bool(as_text(cell)) for cell in cells)


def _regularity(rows: Iterator[Row], known: set[str]) -> tuple[bool, int, int]:
    """The right delimiter sets a known column apart, and gives the most rows of one width."""
    head = [cells for _, cells in islice(rows, _HEAD_ROWS)]
    width, count = Counter(len(cells) for cells in head).most_common(1)[0] if head else (0, 0)
    found = any(len(cells) > 1 and as_key(cell) in known for cells in head for cell in cells)
    return found, count if width > 1 else 0, width


def _header_position(head: Sequence[Row], known: set[str]) -> int:
    """The first row to start with a known column, or else the first with a word for every column, or else the top."""
    rows = [[as_key(cell) for cell in cells] for _, cells in head]
    usual_length = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    width = max((i + 1 for keys in rows if len(keys) == usual_length for i, key in enumerate(keys) if key), default=1)
    # A first column of row names has no heading.
    is_full = {line: len(keys) >= width and all(keys[1:width]) for (line, _), keys in zip(head, rows, strict=True)}
    full = next((position for position, whole in enumerate(is_full.values()) if whole), 0)
    for position, (line, keys) in enumerate(zip(is_full, rows, strict=True)):
        # Below a row that could be the header, ID may be a value, such as Idaho.
        in_body = (is_full.get(line - 1) and is_full.get(line - 2)) or any(
            as_number(key, ".") is not None for key in keys
        )
        if not known.isdisjoint(keys if position <= full else () if in_body else keys[:1]):
            return position
    return full if all(as_number(key, ".") is None for key in rows[full]) else 0


def _grid(rows: Iterator[Row], known: set[str], path: Path, dtype: Any) -> tuple[list[str], Any, list[int]]:
    """The header, the cells below it as (rows, columns), and each row's line."""
    head = list(islice(rows, _HEAD_ROWS))
    if not head:
        raise AceError(f"{path} is empty.")
    start = _header_position(head, known)
    header_line, header = head[start]
    names = [as_text(cell) for cell in header]
    while names and not names[-1]:
        names.pop()
    if all(as_number(name, ".") is not None for name in names if name):
        raise AceError(f"In {path}, line {header_line}: expected the names of the columns, but found only numbers.")
    width = len(names)
    flat: list[Any] = []
    parts, lines = [], []
    below = head[start + 1 :]
    below = below[_survey_headings(header, [cells for _, cells in below[:2]]) :]
    for line, cells in chain(below, islice(rows, limits.UNITS + 1)):
        if cells == header:
            continue
        if dtype is object and _filled(cells[width:]):  # A sheet has no delimiter that could be at fault.
            column = next(at for at, cell in enumerate(cells, 1) if at > width and as_text(cell))
            raise AceError(
                f"In {path}, line {line}: column {column} has a value, but no name in the header on line "
                f"{header_line}. Name the column, or clear it."
            )
        if len(cells) < width or (len(cells) > width and _filled(cells[width:])):
            raise AceError(
                f"In {path}, line {line}: found {len(cells)} cells, but the header on line {header_line} has {width}. "
                "Give every row a cell for each column, quote cells that hold the delimiter, and remove any notes."
            )
        flat += cells[:width]
        lines.append(line)
        if len(flat) >= _PACKED_AT_ONCE:
            limits.check_limit(len(lines) * width, limits.CELLS, f"cells in {path}")
            parts.append(np.array(flat, dtype))
            flat.clear()
    grid = np.concatenate([*parts, np.array(flat, dtype)]).reshape(len(lines), width)
    if lines and _is_footer(grid[-1].tolist(), grid[:-1, 0][:_HEAD_ROWS].tolist(), as_key(names[0]) in known):
        raise AceError(f"In {path}, line {lines[-1]}: {grid[-1, 0]!r} starts a total or a note, not a unit. Remove it.")
    return names, grid, lines


def _survey_headings(header: Sequence[Any], rows: Sequence[Sequence[Any]]) -> int:
    """How many rows a Qualtrics export has under its header: its questions, and perhaps its internal names."""
    for count, cells in enumerate(rows, 1):
        if any(as_text(cell).startswith('{"ImportId":') for cell in cells):
            return count
    return int(bool(rows) and ("ResponseId", "Response ID") in zip(header, rows[0], strict=False))


def _is_footer(last: Sequence[Any], above: Sequence[Any], in_id_column: bool) -> bool:
    """`above` is the top of the first column. Outside the ids, Total or Average may be a category."""
    label, labels = as_key(last[0]).rstrip(":"), set(map(as_key, above))
    if label in labels or len(above) < (1 if in_id_column else 4):
        return False
    if label in _SUMMARIES:
        return in_id_column or "total" in label
    return len(last) > 1 and _filled(last) == 1 and label.count(" ") > max(other.count(" ") for other in labels)
