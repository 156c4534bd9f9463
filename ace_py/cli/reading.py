"""The commands that only read a study."""

from dataclasses import asdict
from typing import Any

import click

from ace_py.cli.options import file_options, level_option, real_option, study_argument
from ace_py.cli.output import json_option, print_columns, print_csv, print_json, print_table, say
from ace_py.decisions.estimators import ESTIMATORS
from ace_py.decisions.rerandomisation import DRAWS
from ace_py.errors import AceError
from ace_py.study.log import log_rows
from ace_py.study.study import Study
from ace_py.tables.files import read_table

_SHOWN = ("contrast", "estimator", "value", "se", "lower", "upper", "n", "left_out", "estimand", "population")


@click.command()
@study_argument
@click.option("--width", type=float, help="Say about how many more outcomes bring the interval to this width.")
@level_option
@json_option
def status(path: str, width: float | None, level: float, as_json: bool) -> None:
    """Show the counts, and how wide the interval is."""
    found = Study.open(path).status(width, level)
    if as_json:
        return print_json([asdict(found)])
    click.echo(found)


@click.command()
@study_argument
@click.option(
    "--estimator", type=click.Choice(list(ESTIMATORS)), help="Default: each that applies, the main one first."
)
@click.option("--contrast", metavar="B-A", help="Give this contrast alone, by one estimator.")
@click.option("--arm-values", is_flag=True, help="Give each arm's mean outcome instead.")
@click.option("--test", is_flag=True, help="Run the randomisation test instead.")
@click.option("--draws", type=int, default=DRAWS, show_default=True, help="Replays in the randomisation test.")
@level_option
@json_option
def estimate(
    path: str,
    estimator: str | None,
    contrast: str | None,
    arm_values: bool,
    test: bool,
    draws: int,
    level: float,
    as_json: bool,
) -> None:
    """Estimate each contrast: value, se, lower, upper."""
    if bool(estimator or contrast) + arm_values + test > 1:
        raise click.UsageError("--arm-values and --test each stand alone.")
    study = Study.open(path)
    if test:
        return print_table([asdict(study.randomisation_test(draws))], as_json)
    if contrast is not None:
        rows = [asdict(study.estimate(contrast, level, estimator))]
    else:
        rows = (study.arm_values(level) if arm_values else study.estimates(level, estimator)).to_dict("records")
    if as_json:
        return print_json(rows)
    print_table([{name: row[name] for name in _SHOWN} for row in rows])
    used = {row["estimator"] for row in rows}
    if study.design.assigns and "aipw" not in used and not (estimator or contrast):
        try:
            study.estimates(level, "aipw")
        except AceError as reason:
            say(f"There is no check by 'aipw'. {reason}")
    if len(used) > 1:
        say(f"The main estimator is {rows[0]['estimator']!r}; the others are checks. Level: {100 * level:g}%.")


@click.command()
@study_argument
@click.argument("file", required=False)
@level_option
@real_option
@file_options
@json_option
def effects(path: str, file: str | None, level: float, as_json: bool, real: Any, **reading: Any) -> None:
    """Predict the effect for each unit of FILE, or of the population. Prints CSV."""
    study = Study.open(path)
    units = None if file is None else read_table(file, id=study.design.id, **reading)
    print_columns(dict(study.unit_effects(units, level, real=real).items()), as_json)


@click.command()
@study_argument
@click.argument("file", required=False)
@click.option("--better", type=click.Choice(["higher", "lower"]), help="Default: the design's.")
@real_option
@file_options
@json_option
def policy(path: str, file: str | None, better: str | None, as_json: bool, real: Any, **reading: Any) -> None:
    """Give the best arm for each unit of FILE, or of the population. Prints CSV."""
    study = Study.open(path)
    units = None if file is None else read_table(file, id=study.design.id, **reading)
    print_columns(dict(study.policy(units, better, real=real).items()), as_json)


@click.command()
@study_argument
@json_option
def scores(path: str, as_json: bool) -> None:
    """Score each candidate in the pool. Prints CSV."""
    found = Study.open(path).scores()
    print_columns({"id": found.index, **dict(found.items())}, as_json)


@click.command()
@study_argument
@json_option
def log(path: str, as_json: bool) -> None:
    """Export the journal. Prints CSV."""
    with Study.open(path).session() as state:
        print_csv(log_rows(state), as_json)


@click.command()
@study_argument
@json_option
def verify(path: str, as_json: bool) -> None:
    """Replay the journal, and check every decision. Exits with status 1 at the first that fails."""
    found = Study.open(path).verify()
    if as_json:
        print_json([asdict(found)])
    else:
        click.echo(found)
    if not found:
        raise click.exceptions.Exit(1)
