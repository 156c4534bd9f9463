"""The commands that correct a study, change its course, and hand on its data."""

from dataclasses import asdict

import click

from ace_py.cli.options import confirm_option, json_option, print_columns, print_json, say, study_argument
from ace_py.study import queries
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
@click.argument("id")
@click.option("--arm", help="The run's arm, in paired runs.")
@reason_option
def fail(path: str, id: str, arm: str | None, reason: str) -> None:
    """Record that this unit's run gave no outcome. It is no longer awaited."""
    Study.open(path).fail(id, arm, reason)
    say("The failure is logged.")


@click.command()
@study_argument
@ids_argument
@reason_option
def discontinue(path: str, ids: tuple[str, ...], reason: str) -> None:
    """Record that these units stopped their treatment. Their outcomes are still awaited."""
    say(f"Units that discontinued: {Study.open(path).discontinue(ids, reason)}.")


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
    """Undo the withdrawal or the exclusion of these units, or else their discontinuation."""
    say(f"Units reinstated: {Study.open(path).reinstate(ids, reason)}.")


@click.command()
@study_argument
@json_option
def pending(path: str, as_json: bool) -> None:
    """List the units whose outcomes are awaited. Prints CSV."""
    print_columns(Study.open(path).read(queries.pending), as_json)


@click.command()
@study_argument
@json_option
def data(path: str, as_json: bool) -> None:
    """Export a row for each enrolled unit, with its arm, outcome and covariates. Prints CSV."""
    print_columns(Study.open(path).read(queries.analysis_data), as_json)


@click.command("close-arm")
@study_argument
@click.argument("arm")
@reason_option
def close_arm(path: str, arm: str, reason: str) -> None:
    """Give this arm to nobody more. Its units' outcomes can still be told."""
    Study.open(path).close_arm(arm, reason)
    say(f"The arm {arm} is closed.")


@click.command()
@study_argument
@confirm_option("this look is one more than was planned, or is decisive while outcomes seem untold")
@json_option
def interim(path: str, confirm: bool, as_json: bool) -> None:
    """Take and log a planned look, or the final one, and say whether to stop."""
    look = Study.open(path).interim(confirm=confirm)
    if as_json:
        return print_json([asdict(look)])
    click.echo(look)


@click.command("add-arm")
@study_argument
@click.argument("arm")
@click.option("--cost", type=float, help="The arm's cost, in a study with --arm-costs.")
@click.option("--ratio", type=float, help="The arm's size over the first arm's, in a study with --ratio.")
@reason_option
def add_arm(path: str, arm: str, cost: float | None, ratio: float | None, reason: str) -> None:
    """Open a new arm. It is compared only with units that are assigned from now on."""
    Study.open(path).add_arm(arm, reason, cost=cost, ratio=ratio)
    say(f"The arm {arm} is open.")


@click.command()
@study_argument
@reason_option
@confirm_option("outcomes are still awaited")
def close(path: str, reason: str, confirm: bool) -> None:
    """Lock the study for good. It can still be read and analysed."""
    Study.open(path).close(reason, confirm=confirm)
    say("The study is closed.")
