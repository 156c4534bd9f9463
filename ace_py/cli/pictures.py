"""The option that names a file for a picture."""

from collections.abc import Callable
from pathlib import Path

import click

from ace_py.cli.options import Command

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
