"""Options that the commands which simulate share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from ace_py.cli.options import Command, file_options, missing_option, real_option, split_names
from ace_py.cli.output import say
from ace_py.errors import AceError
from ace_py.simulation.catalogue import load_object, named_problem, table_problem
from ace_py.simulation.problem import AnyProblem
from ace_py.tables.files import read_table

_LISTS = {
    "outcomes": "each arm's outcome column, the reference first.",
    "means": "each arm's mean, so that noise is drawn afresh.",
    "covariates": "its covariates.  [default: all other columns]",
    "categorical": "numeric columns that are categories.",
}
_SINGLES = {
    "outcome_type": "continuous or binary.",
    "id": "the id column.",
    "propensity": "the column of true propensities.",
    "weights": "the column of the estimand's weights.",
    "cost": "the column of costs.",
}


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


jobs_option = click.option("--jobs", type=int, help="Worker processes.  [default: one for each core]")
execution_options = _together(
    jobs_option,
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers."),
    click.option("--resume", metavar="FILE", help="Save replications here as they finish, and go on from them."),
)
problem_options = _together(
    *(click.option(f"--{name}", callback=split_names, help=f"For a table: {text}") for name, text in _LISTS.items()),
    *(click.option(f"--{name.replace('_', '-')}", help=f"For a table: {text}") for name, text in _SINGLES.items()),
    missing_option,
    real_option,
    file_options,
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were typed, so that the rest keep Python's defaults."""
    return {name: value for name, value in options.items() if value is not None}


def take_reading(options: dict[str, Any]) -> dict[str, Any]:
    """Removes `read_table`'s options."""
    return {name: options.pop(name) for name in ("encoding", "decimal", "sheet") if name in options}


def take_problems(names: Sequence[str], options: dict[str, Any]) -> list[AnyProblem]:
    """Removes `problem_options`."""
    table = {name: options.pop(name) for name in (*_LISTS, *_SINGLES, "missing", "real") if name in options}
    reading = take_reading(options)
    is_table = [not name.endswith(".py") and (Path(name).is_file() or _looks_like_file(name)) for name in names]
    if any(is_table) and "outcomes" not in table:
        raise AceError("For a table, name each arm's outcome column, as in --outcomes y0,y1.")
    source = click.get_current_context().get_parameter_source
    typed = [name for name in table | reading if source(name) != ParameterSource.DEFAULT]
    if typed and not any(is_table):
        raise AceError(f"--{typed[0].replace('_', '-')} is for a table, and no problem here is a table's file.")
    problems: list[AnyProblem] = []
    for name, tabular in zip(names, is_table, strict=True):
        if tabular:
            problem = table_problem(
                read_table(name, id=table.get("id", "id"), **reading), name=Path(name).stem, **table
            )
            say_covariates(problem.covariates)
            problems.append(problem)
        else:
            problems.append(named_problem(name))
    return problems


def say_covariates(names: Sequence[str]) -> None:
    """So that a column which was not meant as one, such as an outcome, is noticed."""
    say(f"Covariates: {', '.join(names) or 'none'}.")


def plug_in(name: str) -> Any:
    """A built-in's name as it is, or the object that `module:name` names."""
    return load_object(name) if ":" in name else name


def _looks_like_file(name: str) -> bool:
    return "." in name and ":" not in name
