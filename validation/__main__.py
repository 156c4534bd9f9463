"""`python -m validation`: exits with 1 on a disagreement, and with 2 on bad input or a missing R."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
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
from validation.default_model import check_default_model
from validation.own_data import check_engine, engine_of_table
from validation.packages import PACKAGES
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
@click.option("--quick", is_flag=True, help="Cut each run to a few steps, and leave out the packages.")
@click.option("--report", type=FOLDER, default="validation-report", show_default=True, help="The report's folder.")
def run(authors: Path | None, quick: bool, report: Path) -> None:
    """Check the engine against r_reference/, established packages, and the authors' scripts."""
    notes = [f"Checked with {session.versions()}."]
    sources = [oracles.Reference(quick), oracles.Recorded()]
    if authors is None:
        notes.append("The authors' scripts were not run: name a checkout with --authors or ACE_AUTHORS_DIR.")
    else:
        sources.append(oracles.Authors(authors, quick))
    notes += [note for source in sources for note in source.notes]
    packages = [] if quick else [name for name in PACKAGES if session.installed(name)]
    if skipped := [name for name in PACKAGES if name not in packages]:
        notes.append(f"These packages were not run: {', '.join(skipped)}. `make validate` installs and runs them.")
    for note in notes:
        say(note)
    runs: dict[str, Callable[[], Iterable[Check]]] = {source.name: partial(check_oracle, source) for source in sources}
    runs["default model"] = partial(check_default_model, quick)
    results = {}
    for name, checks in (runs | {name: PACKAGES[name] for name in packages}).items():
        results[name] = list(checks())
        click.echo(f"\nOracle: {name}")
        print_table(verdicts(results[name]))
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
