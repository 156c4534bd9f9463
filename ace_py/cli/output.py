"""Results go to standard output, as CSV, an aligned table or JSON. Messages go to standard error."""

import json
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import click

from ace_py.tables.export import write_csv

Rows = Sequence[Mapping[str, Any]]

json_option = click.option("--json", "as_json", is_flag=True, help="Print a list of JSON records.")


def say(message: object) -> None:
    click.echo(message, err=True)


def print_json(rows: Rows) -> None:
    click.echo(json.dumps(_plain(rows), indent=2, allow_nan=False))


def print_csv(rows: Rows, as_json: bool = False, header: Sequence[str] | None = None) -> None:
    """For results that a program or a spreadsheet reads next. `header` matters when there may be no rows."""
    if as_json:
        return print_json(rows)
    names = header or _names(rows)
    write_csv(sys.stdout, names, ([row.get(name) for name in names] for row in rows))
    sys.stdout.flush()


def print_table(rows: Rows, as_json: bool = False) -> None:
    """For results that a person reads: four significant digits, with numbers aligned on the right."""
    if as_json:
        return print_json(rows)
    columns = []
    for name in _names(rows):
        cells = [name, *(shown(row.get(name)) for row in rows)]
        align = str.ljust if any(isinstance(row.get(name), str) for row in rows) else str.rjust
        width = max(map(len, cells))
        columns.append([align(cell, width) for cell in cells])
    for line in zip(*columns, strict=True):
        click.echo("  ".join(line).rstrip())


def print_columns(columns: Mapping[str, Any], as_json: bool = False) -> None:
    """`print_csv` for a dictionary of columns."""
    lists = [column.tolist() if hasattr(column, "tolist") else column for column in columns.values()]
    print_csv([dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)], as_json, list(columns))


def shown(value: Any) -> str:
    if isinstance(value, float) and not math.isnan(value):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    return "" if _plain(value) is None else str(value)


def _names(rows: Rows) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _plain(value: Any) -> Any:
    """Python's own types, with None for the numbers that JSON lacks."""
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value
