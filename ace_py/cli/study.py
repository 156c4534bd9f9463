"""The commands of a live study."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import wraps
from typing import Any

import click

import ace_py
from ace_py.cli.options import (
    confirm_option,
    design_options,
    file_options,
    json_option,
    level_option,
    plug_in,
    print_columns,
    print_csv,
    print_json,
    print_result,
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
from ace_py.inference.multiplicity import SubgroupEffect
from ace_py.inference.randomisation import DRAWS
from ace_py.inference.scales import SCALES
from ace_py.study import commands, estimates, queries, summary
from ace_py.study.status import described_covariates, wild_values
from ace_py.study.study import Study
from ace_py.tables.cells import as_key
from ace_py.tables.files import read_table
from ace_py.tables.table import Table, as_table


def on_study(show: Callable[[Any, bool], None] | None = None) -> Callable[[Callable[..., Any]], click.Command]:
    """Makes a command of a function of the open STUDY. `show` prints what that returns, as JSON if that is asked."""

    def decorate(function: Callable[..., Any]) -> click.Command:
        @click.command()
        @study_argument
        @wraps(function)
        def command(path: str, as_json: bool = False, **options: Any) -> None:
            result = function(Study.open(path), **options)
            if show:
                show(result, as_json)

        return json_option(command) if show else command

    return decorate


def with_table(file: Callable[[Any], Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Gives such a function the table that the parameter `file` names, as the study reads it."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @together(file, real_option, file_options)
        @wraps(function)
        def read(study: Study, file: str | None, real: Any, **options: Any) -> Any:
            reading, design = take_reading(options), study.design
            if file is None:
                return function(study, None, **options)
            table = read_table(file, id=design.id, **reading)
            return function(study, as_table(table, real=real, missing=design.missing), **options)

        return read

    return decorate


file_argument = with_table(click.argument("file"))
optional_file = with_table(click.argument("file", required=False))
better_option = click.option("--better", type=click.Choice(["higher", "lower"]), help="Default: the design's.")


def _acknowledge(receipt: object, as_json: bool) -> None:
    say(receipt)
    if as_json:
        print_json([receipt])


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


@on_study(print_columns)
@click.option("-n", type=int, help="How many units. Default: 1.")
@click.option("--key", help="A name for this call. Repeating it gives the same units, and enrols nobody new.")
@confirm_option("a planned look has ended the study")
@with_table(click.option("--arrivals", "file", metavar="FILE", help="Units that have arrived: id and covariates."))
def ask(study: Study, table: Table | None, n: int | None, key: str | None, confirm: bool) -> Any:
    """Choose the next units, or assign arrivals. Prints CSV: id, arm, probability."""
    with _listing_first_covariates(study):
        return study.run(commands.ask, n, table, key, confirm)


@on_study(_acknowledge)
@file_argument
def tell(study: Study, table: Table) -> Any:
    """Record outcomes. FILE has id, outcome, and arm where it is observed."""
    return study.tell(table)


@on_study(_acknowledge)
@file_argument
def add(study: Study, table: Table) -> Any:
    """Record units run outside the design. FILE has id, arm, outcome, and covariates unless they are in the pool."""
    with _listing_first_covariates(study):
        return study.run(commands.add, table)


@click.command(context_settings={"ignore_unknown_options": True})  # so that OUTCOME may be negative
@study_argument
@click.argument("id")
@click.argument("outcome", required=False)
@click.option("--value", metavar="COLUMN=VALUE", multiple=True, help="The right event, exposure or secondary outcome.")
@click.option("--arm", help="The right arm, if the study did not assign it.")
@click.option("--covariate", metavar="NAME=VALUE", multiple=True, help="A covariate's right value. It may be repeated.")
@click.option("--reason", required=True)
@real_option
def amend(path: str, id: str, outcome: Any, value: Sequence[str], covariate: Sequence[str], **options: Any) -> None:
    """Correct a unit's outcome or covariates. The log keeps the old values."""
    covariates = {name: value for name, equals, value in (pair.partition("=") for pair in covariate) if equals}
    if len(covariates) < len(covariate):
        raise click.UsageError("Give each --covariate once, as NAME=VALUE, such as age=54.")
    study = Study.open(path)
    before = study.entries
    if value:
        pairs = {column.strip(): cell for column, _, cell in (text.partition("=") for text in value)}
        outcome = pairs | ({} if outcome is None else {study.design.outcome: outcome})
    study.amend(id, outcome, covariates=covariates or None, **options)
    if study.entries > before:
        say(f"Amended unit {id}.")


@on_study()
@file_argument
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


@on_study(print_result)
@click.option("--width", type=float, help="Say about how many more outcomes bring the interval to this width.")
@level_option
def status(study: Study, width: float | None, level: float | None) -> Any:
    """Show the counts, and how wide the interval is."""
    return study.status(width, level)


def _print_effects(effects: Sequence[Effect], as_json: bool, outcomes: bool = False) -> None:
    """With the columns that bear on them. `outcomes` says whether the study has several."""
    if as_json:
        return print_json(effects)
    by, tests = isinstance(effects[0], SubgroupEffect), effects[0].estimand != "mean"
    wanted = {"outcome": outcomes and tests, "contrast": True, "subgroup": by, "estimator": True}
    wanted |= {"scale": len({effect.scale for effect in effects}) > 1}
    wanted |= dict.fromkeys(("value", "se", "lower", "upper"), True)
    wanted |= {"p_value": tests, "p_holm": outcomes and tests and not by, "p_interaction": by, "n": True}
    wanted |= dict.fromkeys(("left_out", "estimand", "population"), not by)
    print_table([{name: getattr(effect, name) for name in wanted if wanted[name]} for effect in effects])


@click.command()
@study_argument
@click.option(
    "--estimator", help=f"{', '.join(ESTIMATORS)} or module:name. Default: each that applies, the main one first."
)
@click.option("--contrast", metavar="B-A", help="Give this contrast alone, by one estimator.")
@click.option("--scale", type=click.Choice(list(SCALES)), help="Default: the design's, or the difference in means.")
@click.option("--outcome", metavar="COLUMN", help="Give this outcome alone. Default: the primary, then the secondary.")
@click.option("--by", metavar="COVARIATE", help="Give the effect in each subgroup, and test whether they differ.")
@click.option("--among", type=click.Choice(["compliers"]), help="Give the effect in those treated only if assigned.")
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
    study, estimator = Study.open(path), estimator and plug_in(estimator)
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
    _print_effects(effects, as_json, bool(study.design.secondary))
    if as_json:
        return
    for effect in effects if by is None else ():
        if effect.verdict and effect.estimator == effects[0].estimator:
            say(f"{effect.contrast}: {effect.verdict} The p-values are against the margin.")
    if SCALES[effects[0].scale].logarithmic:
        say(f"The scale is {effects[0].scale!r}: no effect is 1, and se is that of the logarithm.")
    used = {effect.estimator for effect in effects}
    has_check = study.design.assigns and not study.design.traits.repeats
    if has_check and "aipw" not in used and not (estimator or contrast or by or among or arm_values):
        try:
            study.read(estimates.effects_by, level, "aipw", scale=scale, outcome=outcome)
        except NoAnswer as reason:
            say(f"There is no check by 'aipw'. {reason}")
    if len(used) > 1:
        main = effects[0]
        say(f"The main estimator is {main.estimator!r}; the rest are checks. Level: {100 * main.level:g}%.")


@on_study(print_table)
@level_option
def ranking(study: Study, level: float | None) -> Any:
    """Rank the arms of a paired study, best first, with each one's chance of being best."""
    columns = study.read(queries.ranking, level)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@on_study(print_columns)
@optional_file
@level_option
def effects(study: Study, table: Table | None, level: float | None) -> Any:
    """Predict the effect for each unit of FILE, or of the population. Prints CSV."""
    return study.read(queries.unit_effects, table, level)


@on_study(print_columns)
@optional_file
@better_option
def policy(study: Study, table: Table | None, better: str | None) -> Any:
    """Give the best arm for each unit of FILE, or of the population. Prints CSV."""
    return study.read(queries.policy, table, better)


@on_study(_print_effects)
@click.option("--share", type=float, help="Treat at most this share of the units, such as 0.2.")
@better_option
@level_option
def policy_value(study: Study, **options: Any) -> Any:
    """Estimate what the policy gains over the first arm. It is judged on units that did not teach it."""
    return [study.policy_value(**options)]


@on_study(print_columns)
def scores(study: Study) -> Any:
    """Score each candidate in the pool. Prints CSV."""
    ids, columns = study.read(queries.scores)
    return {"id": ids, **columns}


@on_study(print_csv)
def log(study: Study) -> Any:
    """Export the journal. Prints CSV."""
    return study.read(queries.log_rows)


@click.command()
@study_argument
@json_option
def verify(path: str, as_json: bool) -> None:
    """Replay the journal, and check every decision. Exits with status 1 at the first that fails."""
    found = Study.open(path).verify()
    print_result(found, as_json)
    if not found:
        raise click.exceptions.Exit(1)


@on_study()
@click.option("-o", "--output", metavar="FILE", help="Default: the study's name, ending in .html.")
@click.option("--title", help="Default: the study's name.")
@click.option("--individuals", is_flag=True, help="List each unit's id, arm and outcome, and the reasons for changes.")
@click.option("--blind", is_flag=True, help="Pool the arms, and give no estimate. The name then ends in -blind.html.")
@click.option("--by", callback=split_names, help="Covariates whose subgroups are shown, such as sex,site.")
@click.option("--scale", type=click.Choice(list(SCALES)), help="That of the subgroups. Default: the design's.")
@level_option
def report(study: Study, output: str | None, by: list[str] | None, **options: Any) -> None:
    """Write one HTML page for a board or a co-author. It replaces an earlier report, but no other file."""
    say(f"Wrote {ace_py.report(study, output, by=by or (), **options)}.")


@on_study(_acknowledge)
@file_argument
def add_history(study: Study, table: Table) -> Any:
    """Learn from earlier units how outcomes depend on covariates. FILE has the outcome, covariates, and perhaps arm."""
    return study.add_history(table)
