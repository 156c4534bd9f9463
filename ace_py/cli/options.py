"""What the commands share: options, and output. Results go to standard output, and messages to standard error."""

import json
import math
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import click

from ace_py.design.settings import SETTINGS, shape_of
from ace_py.outcomes import OUTCOMES
from ace_py.progress import working
from ace_py.tables.export import write_csv

Command = TypeVar("Command", bound=Callable[..., Any])

study_argument = click.argument("path", metavar="STUDY")
level_option = click.option("--level", type=float, help="The intervals' level. Default: the design's.")


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


file_options = together(
    click.option("--encoding", default="utf-8", show_default=True, help="The encoding of text files."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if it is ambiguous."),
    click.option("--sheet", help="The sheet to read, if a workbook has several."),
    click.option("--multiline", is_flag=True, help="Let a quoted cell run over lines that look like rows."),
)


def take_reading(options: dict[str, Any]) -> dict[str, Any]:
    """Removes `file_options`, which are `read_table`'s arguments."""
    return {name: options.pop(name) for name in ("encoding", "decimal", "sheet", "multiline") if name in options}


def _reader(example: str, item: type = float, form: str = "list") -> Callable[..., Any]:
    """A callback for an option that takes a "list", or "pairs" written NAME=VALUE, and may be repeated."""

    def read(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> Any:
        parts = split_names(context, parameter, ",".join(texts)) or ()
        try:
            if form == "list":
                return tuple(map(item, parts)) if texts else None
            return {key.strip(): item(value.strip()) for key, value in (part.split("=", 1) for part in parts)} or None
        except ValueError:
            raise click.BadParameter(f"give values with commas between them, as in {example}.") from None

    return read


def _codes(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> Any:
    """A callback that reads `-99,UNK`, or `age=-99,UNK` once for each column."""
    by_column: dict[str, list[str]] = {}
    for column, _, codes in (text.rpartition("=") for text in texts):
        by_column.setdefault(column.strip(), []).extend(filter(str.strip, codes.split(",")))
    if ("" in by_column and len(by_column) > 1) or any("=" in text.partition("=")[2] or ";" in text for text in texts):
        raise click.BadParameter("give codes for all columns, as in -99,999, or repeat it for each, as in age=-99,UNK.")
    return by_column.get("", by_column) if texts else None


def _allowed(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> Any:
    """A callback that reads `site=Leeds,York` or `age=18..90`, once for each column."""
    found: dict[str, Any] = {}
    for column, _, values in (text.partition("=") for text in texts):
        if column in found or not values:
            raise click.BadParameter("give it once for each column, as in site=Leeds,York or age=18..90.")
        found[column] = values.split(",")
        if len(ends := values.split("..")) == 2:
            found[column] = tuple(click.FLOAT(end, parameter, context) if end else None for end in ends)
    return found or None


_MISSING: dict[str, Any] = {"metavar": "[COLUMN=]-99,UNK", "multiple": True, "callback": _codes}
missing_option = click.option("--missing", help=SETTINGS["missing"].metadata["meaning"], **_MISSING)
real_option = click.option(
    "--real",
    metavar="999",
    multiple=True,
    callback=_reader("999,9999"),
    help="Values that only look like missing-value codes.",
)


def split_names(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[str, ...] | None:
    """A callback that reads `a,b`."""
    return None if text is None else tuple(name.strip() for name in text.split(",") if name.strip())


_PLUG_INS = ("method", "model", "estimator", "estimand", "kernel")
_ROWS_AT_ONCE = 200
_KINDS = (".png", ".svg", ".pdf")


def plot_option(purpose: str) -> Callable[[Command], Command]:
    file = click.Path(dir_okay=False, path_type=Path)
    return click.option("--plot", type=file, callback=_checked, help=f"{purpose} The name ends in {', '.join(_KINDS)}.")


def _checked(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    """Before a long simulation, so that a slip in the name does not waste it."""
    if path and path.suffix.lower() not in _KINDS:
        raise click.BadParameter(f"the name must end in one of {', '.join(_KINDS)}.")
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {path.parent}.")
    return path


Rows = Sequence[Mapping[str, Any]]


def confirm_option(step: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option("--confirm", is_flag=True, help=f"Go ahead even if {step}.")


json_option = click.option("--json", "as_json", is_flag=True, help="Print a list of JSON records.")


def say(message: object) -> None:
    click.echo(message, err=True)


def print_json(rows: Iterable[Any]) -> None:
    with working("Writing"):
        text = json.dumps(list(map(plain, rows)), indent=2, allow_nan=False)
    sys.stdout.write(text + "\n")
    sys.stdout.flush()


def print_result(result: Any, as_json: bool = False) -> None:
    """For a result that has words of its own."""
    if as_json:
        return print_json([result])
    click.echo(result)


def print_csv(rows: Rows, as_json: bool = False) -> None:
    """For results that a program or a spreadsheet reads next."""
    if as_json:
        return print_json(rows)
    print_columns({name: [row.get(name) for row in rows] for name in _names(rows)})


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
    done, total = 0, len(next(iter(columns.values())))

    def rows() -> Iterator[tuple[Any, ...]]:
        nonlocal done
        for done in range(0, total, _ROWS_AT_ONCE):
            parts = (column[done : done + _ROWS_AT_ONCE] for column in columns.values())
            yield from zip(*(part.tolist() if hasattr(part, "tolist") else part for part in parts), strict=True)

    if as_json:
        return print_json(dict(zip(columns, row, strict=True)) for row in rows())
    with nullcontext() if sys.stdout.isatty() else working("Writing", total, lambda: done):
        write_csv(sys.stdout, list(columns), rows())
    sys.stdout.flush()


def shown(value: Any) -> str:
    if isinstance(value, float) and not math.isnan(value):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    return "" if plain(value) is None else str(value)


def _names(rows: Rows) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def plain(value: Any) -> Any:
    """Python's own types, with None for the numbers that JSON lacks."""
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Warning):
        return str(value)
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def plug_in(name: str) -> Any:
    """A built-in's name as it is, or the object that `module:name` names."""
    if ":" not in name:
        return name
    from ace_py.simulation.catalogue import load_object

    return load_object(name)


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were typed, so that the rest keep Python's defaults, with each plug-in loaded."""
    typed = {name: value for name, value in options.items() if value is not None}
    return typed | {name: plug_in(typed[name]) for name in _PLUG_INS if name in typed}


def design_options(but: Collection[str] = ()) -> Callable[[click.Command], click.Command]:
    """Gives a command every setting for which it has no option of its own, `but` those that it cannot take."""

    def add(command: click.Command) -> click.Command:
        own = {*but, *(parameter.name for parameter in command.params)}
        command.params += [_option(name) for name in SETTINGS if name not in own]
        return command

    return add


def _option(name: str) -> click.Option:
    setting, (form, item) = SETTINGS[name], shape_of(name)
    default = ",".join(setting.default) if isinstance(setting.default, tuple) else setting.default
    flags = [f"--{name.replace('_', '-')}"]
    text = setting.metadata["meaning"] + ("" if default is None else f"  [default: {default}]")
    if name == "outcome_type":
        return click.Option(flags, type=click.Choice(list(OUTCOMES)), help=text)
    if name == "missing":
        return click.Option(flags, help=text, **_MISSING)
    if name == "allowed":
        return click.Option(flags, metavar="site=A,B|age=18..90", multiple=True, callback=_allowed, help=text)
    if form == "one":
        return click.Option(flags, type=item, help=text)
    example = setting.metadata.get("example", "A,B")
    return click.Option(flags, metavar=example, multiple=True, callback=_reader(example, item, form), help=text)
