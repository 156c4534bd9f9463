"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

study_argument = click.argument("path", metavar="STUDY")
level_option = click.option("--level", type=float, default=0.95, show_default=True, help="The intervals' level.")


def file_options(command: Command) -> Command:
    """Adds `encoding`, `decimal` and `sheet`, which are `read_table`'s arguments."""
    options = (
        click.option("--sheet", help="The sheet to read, if a workbook has several."),
        click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if it is ambiguous."),
        click.option("--encoding", default="utf-8", show_default=True, help="The encoding of text files."),
    )
    for option in options:
        command = option(command)
    return command


def _split_numbers(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> list[float] | None:
    try:
        return [float(number) for text in texts for number in text.split(",")] or None
    except ValueError:
        raise click.BadParameter("give numbers with commas between them, as in -99,999.") from None


missing_option = click.option(
    "--missing", metavar="-99,999", multiple=True, callback=_split_numbers, help="Codes for a missing value."
)
real_option = click.option(
    "--real",
    metavar="999",
    multiple=True,
    callback=_split_numbers,
    help="Values that only look like missing-value codes.",
)


def split_names(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[str, ...] | None:
    """A callback that reads `a,b`."""
    return None if text is None else tuple(name.strip() for name in text.split(",") if name.strip())
