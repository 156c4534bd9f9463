"""`python -m validation`: exits with 1 on a disagreement, and with 2 on bad input or a missing R."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from ace_py.cli import Refusal
from ace_py.cli.options import file_options, print_table, say, split_names
from ace_py.errors import AceError
from ace_py.study.study import Study
from ace_py.tables.files import read_table
from validation import oracles, session
from validation.checks import Check, disagreements, verdicts
from validation.own_data import check_engine, engine_of_table
from validation.report import write_report
from validation.suite import check_oracle

FOLDER = click.Path(file_okay=False, path_type=Path)
AUTHORS: dict[str, Any] = {
    "type": FOLDER,
    "envvar": "ACE_AUTHORS_DIR",
    "show_envvar": True,
    "help": "A checkout of the authors' scripts.",
}


class Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (AceError, OSError) as error:
            raise Refusal(str(error)) from None


@click.group(cls=Group)
def main() -> None:
    """Run R beside Python, and compare them."""


@main.command()
@click.option("--authors", **AUTHORS)
@click.option("--quick", is_flag=True, help="Cut each run to a few steps.")
@click.option("--report", type=FOLDER, default="validation-report", show_default=True, help="The report's folder.")
def run(authors: Path | None, quick: bool, report: Path) -> None:
    """Check the engine against r_reference/, the recorded runs and the authors' scripts."""
    notes = [f"Checked with {session.versions()}."]
    sources = [oracles.Reference(quick), oracles.Recorded()]
    if authors is None:
        notes.append("The authors' scripts were not run: name a checkout with --authors or ACE_AUTHORS_DIR.")
    else:
        sources.append(oracles.Authors(authors, quick))
    notes += [note for source in sources for note in source.notes]
    for note in notes:
        say(note)
    results = {}
    for source in sources:
        results[source.name] = check_oracle(source)
        click.echo(f"\nOracle: {source.name}")
        print_table(verdicts(results[source.name]))
    say(f"\nThe report is {write_report(report, results, notes)}")
    _finish(*results.values())


@main.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option("--arm", help="The table's column of arms. Without it and --outcome, FILE is a stored study.")
@click.option("--outcome", help="The table's column of outcomes. Rows with none are candidates.")
@click.option("--arms", callback=split_names, help="The table's arms, the reference first. By default, sorted.")
@click.option("--covariates", callback=split_names, help="The table's covariates. By default, all other columns.")
@click.option("--id", default="id", show_default=True, help="The table's column of ids, if it has one.")
@file_options
def check(
    file: str,
    arm: str | None,
    outcome: str | None,
    arms: Sequence[str],
    covariates: Sequence[str],
    id: str,
    **reading: Any,
) -> None:
    """Cross-check your own table or stored study against r_reference/."""
    if arm and outcome:
        engine = engine_of_table(read_table(file, **reading), arm, outcome, arms, covariates=covariates, id=id)
    elif arm or outcome or arms or covariates:
        raise AceError("A table needs both --arm and --outcome, and a stored study takes no options.")
    else:
        engine = Study.open(file).engine
    say(f"Checking the paper's model on these data, with {session.versions()}.")
    checks, estimates = check_engine(engine)
    print_table(verdicts(checks))
    click.echo("\nFrom each side's own fit:")
    print_table(estimates)
    _finish(checks)


@main.command()
@click.option("--authors", required=True, **AUTHORS)
@click.option("--into", type=FOLDER, default=oracles.RECORDINGS, help="By default, validation/recorded.")
def record(authors: Path, into: Path) -> None:
    """Record short runs of the authors' scripts, for the tests that have no R."""
    source = oracles.Authors(authors, quick=True)
    for note in source.notes:
        say(note)
    into.mkdir(parents=True, exist_ok=True)
    for case in source.cases():
        if case.method != "space-filling":  # So that the recordings are the same with and without mined.
            oracles.record(source, case, into)


def _finish(*results: Sequence[Check]) -> None:
    if failed := sorted({quantity for checks in results for quantity in disagreements(checks)}):
        say(f"Python and R disagree on: {'; '.join(failed)}.")
        sys.exit(1)
    say("Python and R agree.")


if __name__ == "__main__":
    main()
