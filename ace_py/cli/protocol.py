"""The commands that correct a study, change its course, and hand on its data."""

import click

from ace_py.cli.options import json_option, print_columns, say, study_argument
from ace_py.study import unit_tables
from ace_py.study.study import Study

ids_argument = click.argument("ids", nargs=-1, required=True)
reason_option = click.option("--reason", default="", help="Why, for the log.")


@click.command()
@study_argument
@ids_argument
@reason_option
def withdraw(path: str, ids: tuple[str, ...], reason: str) -> None:
    """Stop offering and awaiting these units. Their outcomes still count, even those that come later."""
    say(f"Units withdrawn: {Study.open(path).withdraw(ids, reason)}.")


@click.command()
@study_argument
@ids_argument
@click.option("--reason", required=True, help="Why, for the log.")
def exclude(path: str, ids: tuple[str, ...], reason: str) -> None:
    """Take these units out of the analysis. They stay in the log and the counts."""
    say(f"Units excluded: {Study.open(path).exclude(ids, reason)}.")


@click.command()
@study_argument
@ids_argument
@reason_option
def reinstate(path: str, ids: tuple[str, ...], reason: str) -> None:
    """Undo the withdrawal or the exclusion of these units."""
    say(f"Units reinstated: {Study.open(path).reinstate(ids, reason)}.")


@click.command()
@study_argument
@json_option
def pending(path: str, as_json: bool) -> None:
    """List the units whose outcomes are awaited. Prints CSV."""
    print_columns(Study.open(path).read(unit_tables.pending), as_json)


@click.command()
@study_argument
@json_option
def data(path: str, as_json: bool) -> None:
    """Export a row for each enrolled unit, with its arm, outcome and covariates. Prints CSV."""
    print_columns(Study.open(path).read(unit_tables.analysis_data), as_json)
