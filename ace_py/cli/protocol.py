"""The commands that correct a study, change its course, and hand on its data."""

from typing import Any

import click

from ace_py.cli.options import confirm_option, print_columns, print_result, say
from ace_py.cli.study import on_study
from ace_py.study import queries
from ace_py.study.study import Study

ids_argument = click.argument("ids", nargs=-1, required=True)
reason_option = click.option("--reason", default="", help="Why, for the log.")


@on_study()
@ids_argument
@reason_option
def withdraw(study: Study, ids: tuple[str, ...], reason: str) -> None:
    """Stop offering and awaiting these units. Their outcomes still count, even those that come later."""
    say(f"Units withdrawn: {study.withdraw(ids, reason)}.")


@on_study()
@click.argument("id")
@click.option("--arm", help="The run's arm, in paired runs.")
@reason_option
def fail(study: Study, id: str, arm: str | None, reason: str) -> None:
    """Record that this unit's run gave no outcome. It is no longer awaited."""
    study.fail(id, arm, reason)
    say("The failure is logged.")


@on_study()
@ids_argument
@reason_option
def discontinue(study: Study, ids: tuple[str, ...], reason: str) -> None:
    """Record that these units stopped their treatment. Their outcomes are still awaited."""
    say(f"Units that discontinued: {study.discontinue(ids, reason)}.")


@on_study()
@ids_argument
@click.option("--reason", required=True, help="Why, for the log.")
def exclude(study: Study, ids: tuple[str, ...], reason: str) -> None:
    """Take these units out of the analysis. They stay in the log and the counts."""
    say(f"Units excluded: {study.exclude(ids, reason)}.")


@on_study()
@ids_argument
@reason_option
def reinstate(study: Study, ids: tuple[str, ...], reason: str) -> None:
    """Undo the withdrawal or the exclusion of these units, or else their discontinuation."""
    say(f"Units reinstated: {study.reinstate(ids, reason)}.")


@on_study(print_columns)
def pending(study: Study) -> Any:
    """List the units whose outcomes are awaited. Prints CSV."""
    return study.read(queries.pending)


@on_study(print_columns)
def data(study: Study) -> Any:
    """Export a row for each enrolled unit, with its arm, outcome and covariates. Prints CSV."""
    return study.read(queries.analysis_data)


@on_study()
@click.argument("arm")
@reason_option
def close_arm(study: Study, arm: str, reason: str) -> None:
    """Give this arm to nobody more. Its units' outcomes can still be told."""
    study.close_arm(arm, reason)
    say(f"The arm {arm} is closed.")


@on_study(print_result)
@confirm_option("this look is one more than was planned, or is decisive while outcomes seem untold")
def interim(study: Study, confirm: bool) -> Any:
    """Take and log a planned look, or the final one, and say whether to stop."""
    return study.interim(confirm=confirm)


@on_study()
@click.argument("arm")
@click.option("--cost", type=float, help="The arm's cost, in a study with --arm-costs.")
@click.option("--ratio", type=float, help="The arm's size over the first arm's, in a study with --ratio.")
@reason_option
def add_arm(study: Study, arm: str, cost: float | None, ratio: float | None, reason: str) -> None:
    """Open a new arm. It is compared only with units that are assigned from now on."""
    study.add_arm(arm, reason, cost=cost, ratio=ratio)
    say(f"The arm {arm} is open.")


@on_study()
@reason_option
@confirm_option("outcomes are still awaited")
def close(study: Study, reason: str, confirm: bool) -> None:
    """Lock the study for good. It can still be read and analysed."""
    study.close(reason, confirm=confirm)
    say("The study is closed.")
