"""The commands that change a study."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import click

from ace_py.cli.options import file_options, real_option, study_argument
from ace_py.cli.output import json_option, print_columns, print_json, say
from ace_py.study import asking, results
from ace_py.study.state import State
from ace_py.study.study import Study
from ace_py.tables.files import read_table
from ace_py.tables.table import Table, as_table


@click.command()
@study_argument
@click.option("-n", type=int, help="How many units. Default: 1.")
@click.option("--arrivals", metavar="FILE", help="Units that have arrived: id and covariates.")
@real_option
@file_options
@json_option
def ask(path: str, n: int | None, arrivals: str | None, as_json: bool, real: Any, **reading: Any) -> None:
    """Choose the next units, or assign arrivals. Prints CSV: id, arm, probability."""
    study = Study.open(path)
    table = None if arrivals is None else _read(study, arrivals, real, reading)
    with _listing_first_covariates(study) as state:
        assignments = asking.ask(state, n, table)
    print_columns(assignments, as_json)


@click.command()
@study_argument
@click.argument("file")
@real_option
@file_options
@json_option
def tell(path: str, file: str, as_json: bool, real: Any, **reading: Any) -> None:
    """Record outcomes. FILE has id, outcome, and arm where it is observed."""
    study = Study.open(path)
    _acknowledge(study.tell(_read(study, file, real, reading)), as_json)


@click.command()
@study_argument
@click.argument("file")
@real_option
@file_options
@json_option
def add(path: str, file: str, as_json: bool, real: Any, **reading: Any) -> None:
    """Record units run outside the design. FILE has id, arm, outcome, and covariates unless they are in the pool."""
    study = Study.open(path)
    table = _read(study, file, real, reading)
    with _listing_first_covariates(study) as state:
        receipt = results.add(state, table)
    _acknowledge(receipt, as_json)


@click.command()
@study_argument
@click.argument("ids", nargs=-1, required=True)
@click.option("--reason", default="")
def withdraw(path: str, ids: tuple[str, ...], reason: str) -> None:
    """Stop offering, awaiting and fitting these units. They stay in the log."""
    say(f"Units withdrawn: {Study.open(path).withdraw(ids, reason)}.")


@click.command(context_settings={"ignore_unknown_options": True})  # so that OUTCOME may be negative
@study_argument
@click.argument("id")
@click.argument("outcome", required=False)
@click.option("--arm", help="The right arm, if the study did not assign it.")
@click.option("--reason", required=True)
@real_option
def amend(path: str, id: str, outcome: str | None, arm: str | None, reason: str, real: Any) -> None:
    """Correct a recorded outcome. The log keeps both."""
    study = Study.open(path)
    before = study.entries
    study.amend(id, outcome, reason, arm=arm, real=real)
    if study.entries > before:
        say(f"Amended unit {id}.")


@click.command("extend-pool")
@study_argument
@click.argument("file")
@real_option
@file_options
def extend_pool(path: str, file: str, real: Any, **reading: Any) -> None:
    """Add candidates to the pool."""
    study = Study.open(path)
    say(f"New units in the pool: {study.extend_pool(_read(study, file, real, reading))}.")


def _read(study: Study, file: str, real: Any, reading: dict[str, Any]) -> Table:
    return as_table(read_table(file, id=study.design.id, **reading), real=real, missing=study.design.missing)


@contextmanager
def _listing_first_covariates(study: Study) -> Iterator[State]:
    """A session that may change the study. Without a pool, its table may be the one that fixes the covariates."""
    with study.session(write=True) as state:
        before = state.roster.schema
        yield state
    if not before.covariates and state.roster.schema.covariates:
        say("\n  ".join(["Covariates:", *state.roster.described()]))


def _acknowledge(receipt: results.Receipt, as_json: bool) -> None:
    say(receipt)
    if as_json:
        print_json([asdict(receipt)])
