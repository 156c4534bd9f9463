"""The commands of a live study."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import wraps
from typing import Any

import click

from ace_py.cli.options import (
    confirm_option,
    design_options,
    file_options,
    json_option,
    level_option,
    named_plug_in,
    print_columns,
    print_csv,
    print_json,
    print_table,
    real_option,
    say,
    split_names,
    study_argument,
    take_reading,
    together,
)
from ace_py.design.design import Design
from ace_py.design.scenarios import SCENARIOS
from ace_py.errors import NoAnswer
from ace_py.estimators.registry import ESTIMATORS
from ace_py.inference.effects import Effect
from ace_py.inference.randomisation import DRAWS
from ace_py.inference.scales import SCALES
from ace_py.study import commands, estimates, queries, summary
from ace_py.study.commands import Receipt
from ace_py.study.history import HistoryReceipt
from ace_py.study.status import described_covariates, wild_values
from ace_py.study.study import Study
from ace_py.tables.cells import as_key
from ace_py.tables.files import read_table
from ace_py.tables.table import Table, as_table


def table_for(study: Study, file: str | None, real: Any, reading: dict[str, Any]) -> Table | None:
    """A file as the study reads it."""
    table = None if file is None else read_table(file, id=study.design.id, **reading)
    return None if table is None else as_table(table, real=real, missing=study.design.missing)


def on_table(required: bool = True) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """For a command on a STUDY and a FILE. Its function is given the open study, and the table as that reads it."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @together(study_argument, click.argument("file", required=required), real_option, file_options)
        @wraps(command)
        def run(path: str, file: str | None, real: Any, **options: Any) -> None:
            study, reading = Study.open(path), take_reading(options)
            command(study, table_for(study, file, real, reading), **options)

        return run

    return decorate


@design_options()
@click.command()
@study_argument
@click.option("--scenario", required=True, type=click.Choice(list(SCENARIOS), case_sensitive=False))
@click.option("--pool", metavar="FILE", help="The units to choose among.")
@click.option("--population", metavar="FILE", help="The units that the estimate is about. Default: pool or arrivals.")
@click.option(
    "--categorical", metavar="A,B", callback=split_names, help="Covariates whose categories look like numbers."
)
@real_option
@click.option("--seed", type=int, help="Fixes every draw, for a rehearsal. Default: nobody can foresee a draw.")
@file_options
def init(
    path: str, pool: str | None, population: str | None, seed: int | None, categorical: Any, real: Any, **options: Any
) -> None:
    """Create a study. It never overwrites a file."""
    reading = take_reading(options)
    design = Design(**{name: value for name, value in options.items() if value is not None})
    tables = [None if file is None else read_table(file, id=design.id, **reading) for file in (pool, population)]
    study = Study(
        design, pool=tables[0], population=tables[1], seed=seed, path=path, categorical=categorical or (), real=real
    )
    given = [table for table in tables if table is not None]
    size = f", with a pool of {len(study.ids)} units" if design.chooses else ""
    say(
        f"Created {path}: scenario {design.scenario}, method {design.method_name}, arms {', '.join(design.arms)}{size}."
    )
    if design.primary_analysis:
        say(design.primary_analysis)
    if not given:
        names = "the other columns" if design.covariates is None else ", ".join(design.covariates) or "none"
        return say(f"Covariates: {names}. The first arrivals set their types.")
    described = study.read(described_covariates)
    say("\n  ".join(["Covariates:", *(described.values() or ["none"])]))
    if wild := study.read(wild_values):
        say(wild)
    used = {as_key(name) for name in (design.id, *described)}
    if others := [name for name in given[0].names if as_key(name) not in used]:
        say(f"Not covariates: {', '.join(others)}")


@click.command()
@study_argument
@click.option("-n", type=int, help="How many units. Default: 1.")
@click.option("--arrivals", metavar="FILE", help="Units that have arrived: id and covariates.")
@click.option("--key", help="A name for this call. Repeating it gives the same units, and enrols nobody new.")
@confirm_option("a planned look has ended the study")
@real_option
@file_options
@json_option
def ask(
    path: str,
    n: int | None,
    arrivals: str | None,
    key: str | None,
    confirm: bool,
    as_json: bool,
    real: Any,
    **reading: Any,
) -> None:
    """Choose the next units, or assign arrivals. Prints CSV: id, arm, probability."""
    study = Study.open(path)
    table = table_for(study, arrivals, real, reading)
    with _listing_first_covariates(study):
        assignments = study.run(commands.ask, n, table, key, confirm)
    print_columns(assignments, as_json)


@click.command()
@on_table()
@json_option
def tell(study: Study, table: Table, as_json: bool) -> None:
    """Record outcomes. FILE has id, outcome, and arm where it is observed."""
    _acknowledge(study.tell(table), as_json)


@click.command()
@on_table()
@json_option
def add(study: Study, table: Table, as_json: bool) -> None:
    """Record units run outside the design. FILE has id, arm, outcome, and covariates unless they are in the pool."""
    with _listing_first_covariates(study):
        receipt = study.run(commands.add, table)
    _acknowledge(receipt, as_json)


@click.command(context_settings={"ignore_unknown_options": True})  # so that OUTCOME may be negative
@study_argument
@click.argument("id")
@click.argument("outcome", required=False)
@click.option("--value", metavar="COLUMN=VALUE", multiple=True, help="The right event, exposure or secondary outcome.")
@click.option("--arm", help="The right arm, if the study did not assign it.")
@click.option("--covariate", metavar="NAME=VALUE", multiple=True, help="A covariate's right value. It may be repeated.")
@click.option("--reason", required=True)
@real_option
def amend(
    path: str,
    id: str,
    outcome: Any,
    value: tuple[str, ...],
    arm: str | None,
    covariate: tuple[str, ...],
    reason: str,
    real: Any,
) -> None:
    """Correct a unit's outcome or covariates. The log keeps the old values."""
    covariates = {name: value for name, equals, value in (pair.partition("=") for pair in covariate) if equals}
    if len(covariates) < len(covariate):
        raise click.UsageError("Give each --covariate once, as NAME=VALUE, such as age=54.")
    study = Study.open(path)
    before = study.entries
    if value:
        pairs = {column.strip(): cell for column, _, cell in (text.partition("=") for text in value)}
        outcome = pairs | ({} if outcome is None else {study.design.outcome: outcome})
    study.amend(id, outcome, reason, arm=arm, covariates=covariates or None, real=real)
    if study.entries > before:
        say(f"Amended unit {id}.")


@click.command("extend-pool")
@on_table()
def extend_pool(study: Study, table: Table) -> None:
    """Add candidates to the pool."""
    say(f"New units in the pool: {study.extend_pool(table)}.")


@contextmanager
def _listing_first_covariates(study: Study) -> Iterator[None]:
    """Without a pool, a command's table may be the one that fixes the covariates."""
    are_fixed = study.design.chooses or summary.is_in_use(str(study.path))
    are_fixed = are_fixed or study.read(lambda state: state.roster.settled)
    yield
    if not are_fixed and (described := study.read(described_covariates)):
        say("\n  ".join(["Covariates:", *described.values()]))


def _acknowledge(receipt: Receipt | HistoryReceipt, as_json: bool) -> None:
    say(receipt)
    if as_json:
        print_json([asdict(receipt)])


_SHOWN = (
    "contrast",
    "estimator",
    "value",
    "se",
    "lower",
    "upper",
    "p_value",
    "n",
    "left_out",
    "estimand",
    "population",
)


@click.command()
@study_argument
@click.option("--width", type=float, help="Say about how many more outcomes bring the interval to this width.")
@level_option
@json_option
def status(path: str, width: float | None, level: float | None, as_json: bool) -> None:
    """Show the counts, and how wide the interval is."""
    found = Study.open(path).status(width, level)
    if as_json:
        return print_json([asdict(found)])
    click.echo(found)


@click.command()
@study_argument
@click.option(
    "--estimator",
    callback=named_plug_in,
    help=f"{', '.join(ESTIMATORS)} or module:name. Default: each that applies, the main one first.",
)
@click.option("--contrast", metavar="B-A", help="Give this contrast alone, by one estimator.")
@click.option("--scale", type=click.Choice(list(SCALES)), help="Default: the design's, or the difference in means.")
@click.option("--outcome", metavar="COLUMN", help="Give this outcome alone. Default: the primary, then the secondary.")
@click.option("--by", metavar="COVARIATE", help="Give the effect in each subgroup, and test whether they differ.")
@click.option("--among", type=click.Choice(["compliers"]), help="Give the effect in those who take the arm assigned.")
@confirm_option("most controls are said to have taken the treatment")
@click.option("--arm-values", is_flag=True, help="Give each arm's mean outcome instead.")
@click.option("--test", is_flag=True, help="Run the randomisation test instead.")
@click.option("--draws", type=int, help=f"Replays in the randomisation test. Default: up to {DRAWS}.")
@click.option("--jobs", type=int, help="Processes for the randomisation test. Default: every core, if it is slow.")
@level_option
@json_option
def estimate(
    path: str,
    estimator: str | None,
    contrast: str | None,
    scale: str | None,
    outcome: str | None,
    by: str | None,
    among: str | None,
    confirm: bool,
    arm_values: bool,
    test: bool,
    draws: int | None,
    jobs: int | None,
    level: float | None,
    as_json: bool,
) -> None:
    """Estimate each contrast: value, se, lower, upper, p_value."""
    if bool(estimator or contrast or scale or by or among or outcome) + arm_values + test > 1:
        raise click.UsageError("--arm-values and --test each stand alone.")
    if confirm and not among:
        raise click.UsageError("--confirm belongs to --among compliers.")
    if among and by:
        raise click.UsageError("Compliers are not estimated within subgroups. Give --among or --by.")
    if (draws, jobs) != (None, None) and not test:
        raise click.UsageError("--draws and --jobs belong to the randomisation test. Add --test, or leave them out.")
    if test and level is not None:
        raise click.UsageError("The randomisation test gives no interval, so --level would have no effect.")
    study = Study.open(path)
    if test:
        found = study.randomisation_test(draws, jobs=jobs, progress=True)
        return print_table([{key: cell for key, cell in asdict(found).items() if as_json or key != "notes"}], as_json)
    effects: Sequence[Effect]
    if arm_values:
        effects = study.read(queries.arm_values, level)
    elif among and contrast is None:
        effects = study.read(estimates.among_compliers, level, estimator, None, scale, outcome, confirm)
    elif contrast is None or by is not None:
        effects = study.read(estimates.all_effects, level, estimator, scale, by, outcome, contrast and [contrast])
    else:
        effects = [
            study.estimate(contrast, level, estimator, scale=scale, outcome=outcome, among=among, confirm=confirm)
        ]
    rows = list(map(asdict, effects))
    if as_json:
        return print_json(rows)
    shown = [name for name in _SHOWN if name != "p_value" or not arm_values]
    if by is not None:
        shown = [shown[0], "subgroup", *shown[1:7], "p_interaction", "n"]
    if study.design.secondary and not arm_values:
        shown = ["outcome", *shown]
        if by is None:
            shown.insert(shown.index("p_value") + 1, "p_holm")
    if len({effect.scale for effect in effects}) > 1:
        shown.insert(shown.index("value"), "scale")
    print_table([{name: row[name] for name in shown} for row in rows])
    for effect in effects if by is None else ():
        if effect.verdict and effect.estimator == effects[0].estimator:
            say(f"{effect.contrast}: {effect.verdict} The p-values are against the margin.")
    if SCALES[rows[0]["scale"]].logarithmic:
        say(f"The scale is {rows[0]['scale']!r}: no effect is 1, and se is that of the logarithm.")
    used = {row["estimator"] for row in rows}
    if study.design.assigns and "aipw" not in used and not (estimator or contrast or by or among or arm_values):
        try:
            study.read(estimates.effects_by, level, "aipw", scale=scale, outcome=outcome)
        except NoAnswer as reason:
            say(f"There is no check by 'aipw'. {reason}")
    if len(used) > 1:
        say(f"The main estimator is {rows[0]['estimator']!r}; the rest are checks. Level: {100 * effects[0].level:g}%.")


@click.command()
@study_argument
@level_option
@json_option
def ranking(path: str, level: float | None, as_json: bool) -> None:
    """Rank the arms of a paired study, best first, with each one's chance of being best."""
    columns = Study.open(path).read(queries.ranking, level)
    print_table([dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)], as_json)


@click.command()
@on_table(required=False)
@level_option
@json_option
def effects(study: Study, table: Table | None, level: float | None, as_json: bool) -> None:
    """Predict the effect for each unit of FILE, or of the population. Prints CSV."""
    print_columns(study.read(queries.unit_effects, table, level), as_json)


@click.command()
@on_table(required=False)
@click.option("--better", type=click.Choice(["higher", "lower"]), help="Default: the design's.")
@json_option
def policy(study: Study, table: Table | None, better: str | None, as_json: bool) -> None:
    """Give the best arm for each unit of FILE, or of the population. Prints CSV."""
    print_columns(study.read(queries.policy, table, better), as_json)


@click.command("policy-value")
@study_argument
@click.option("--share", type=float, help="Treat at most this share of the units, such as 0.2.")
@click.option("--better", type=click.Choice(["higher", "lower"]), help="Default: the design's.")
@click.option("--level", type=float, help="The interval's coverage. Default: the design's.")
@json_option
def policy_value(path: str, share: float | None, better: str | None, level: float | None, as_json: bool) -> None:
    """Estimate what the policy gains over the first arm. It is judged on units that did not teach it."""
    row = asdict(Study.open(path).policy_value(share, better=better, level=level))
    print_table([row if as_json else {name: row[name] for name in _SHOWN}], as_json)


@click.command()
@study_argument
@json_option
def scores(path: str, as_json: bool) -> None:
    """Score each candidate in the pool. Prints CSV."""
    ids, columns = Study.open(path).read(queries.scores)
    print_columns({"id": ids, **columns}, as_json)


@click.command()
@study_argument
@json_option
def log(path: str, as_json: bool) -> None:
    """Export the journal. Prints CSV."""
    print_csv(Study.open(path).read(queries.log_rows), as_json)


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


@click.command()
@study_argument
@click.option("-o", "--output", metavar="FILE", help="Default: the study's name, ending in .html.")
@click.option("--title", help="Default: the study's name.")
@click.option("--individuals", is_flag=True, help="List each unit's id, arm and outcome, and the reasons for changes.")
@click.option("--blind", is_flag=True, help="Pool the arms, and give no estimate. The name then ends in -blind.html.")
@click.option("--by", callback=split_names, help="Covariates whose subgroups are shown, such as sex,site.")
@click.option("--scale", type=click.Choice(list(SCALES)), help="That of the subgroups. Default: the design's.")
@level_option
def report(path: str, output: str | None, by: list[str] | None, **options: Any) -> None:
    """Write one HTML page for a board or a co-author. It replaces an earlier report, but no other file."""
    from ace_py.reports.page import report as write_report

    page = write_report(Study.open(path), output, by=by or (), **options)
    say(f"Wrote {page}.")


@click.command()
@on_table()
@json_option
def add_history(study: Study, table: Table, as_json: bool) -> None:
    """Learn from earlier units how outcomes depend on covariates. FILE has the outcome, covariates, and perhaps arm."""
    _acknowledge(study.add_history(table), as_json)
