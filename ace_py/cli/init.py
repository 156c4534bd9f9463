"""`ace init`."""

from typing import Any

import click

from ace_py.cli.options import file_options, missing_option, real_option, split_names, study_argument
from ace_py.cli.output import say
from ace_py.decisions.design import MODELS, Design
from ace_py.decisions.methods import SCENARIOS
from ace_py.study.status import wild_values
from ace_py.study.study import Study
from ace_py.tables.cells import as_key
from ace_py.tables.files import read_table


def _arm_costs(context: click.Context, parameter: click.Parameter, text: str | None) -> dict[str, float] | None:
    if text is None:
        return None
    try:
        return {arm.strip(): float(cost) for arm, cost in (pair.rsplit("=", 1) for pair in text.split(","))}
    except ValueError:
        raise click.BadParameter("give arm=cost for each arm, as in control=1,treatment=5.") from None


@click.command()
@study_argument
@click.option("--scenario", required=True, type=click.Choice(SCENARIOS, case_sensitive=False))
@click.option("--pool", metavar="FILE", help="The units to choose among.")
@click.option("--population", metavar="FILE", help="The units that the estimate is about. Default: pool or arrivals.")
@click.option("--id", metavar="COL", default="id", show_default=True, help="The column of ids.")
@click.option("--covariates", metavar="A,B", callback=split_names, help="Default: all other columns.")
@click.option(
    "--categorical", metavar="A,B", callback=split_names, help="Covariates whose categories look like numbers."
)
@missing_option
@real_option
@click.option("--arms", metavar="A,B", callback=split_names, help="The reference first. Default: control,treatment.")
@click.option("--outcome-type", type=click.Choice(["continuous", "binary"]), help="Default: continuous.")
@click.option("--better", type=click.Choice(["higher", "lower"]), help="Required for bandit and targeting.")
@click.option("--estimand", help="ate (the default), atte, ato, truncated or matching.")
@click.option("--contrasts", metavar="B-A,C-A", callback=split_names, help="Default: each arm against the first.")
@click.option("--method", help="Default: ace; ucb for targeting; thompson for bandit.")
@click.option("--model", type=click.Choice(list(MODELS)), help="Default: joint.")
@click.option("--seed", type=int, help="Default: drawn from the operating system, so that nobody knows it.")
@click.option("--floor", type=float, help="The least probability of any arm. Default: 0.4 over the number of arms.")
@click.option("--floor-decay", type=float, help="The power of the step by which the floor falls.")
@click.option("--trim", type=float, help="The propensity below which the truncated estimand gives no weight.")
@click.option("--propensity", metavar="COL", help="Known chances of the second arm. Default: estimated.")
@click.option("--weights", metavar="COL", help="Each unit's weight in the estimand.")
@click.option("--cost", metavar="COL", help="Each unit's cost.")
@click.option("--arm-costs", metavar="A=1,B=5", callback=_arm_costs, help="Each arm's cost.")
@click.option("--warmup", type=int, help="Units to randomise before the model takes over.")
@click.option("--refit-growth", type=float, help="Refit when the outcomes have grown by this fraction.")
@click.option("--c", type=float, help="Exploration in targeting's ucb.")
@click.option("--alpha", type=float, help="Exploration in a bandit's ucb and thompson.")
@click.option("--epsilon", type=float, help="Exploration in epsilon-greedy.")
@file_options
def init(
    path: str, pool: str | None, population: str | None, seed: int | None, categorical: Any, real: Any, **options: Any
) -> None:
    """Create a study. It never overwrites a file."""
    reading = {name: options.pop(name) for name in ("encoding", "decimal", "sheet")}
    design = Design(**{name: value for name, value in options.items() if value is not None})
    tables = [None if file is None else read_table(file, id=design.id, **reading) for file in (pool, population)]
    study = Study(
        design, pool=tables[0], population=tables[1], seed=seed, path=path, categorical=categorical or (), real=real
    )
    with study.session() as state:
        roster, wild = state.roster, wild_values(state)
    size = f", with a pool of {len(roster.ids)} units" if design.chooses else ""
    say(
        f"Created {path}: scenario {design.scenario}, method {design.method_name}, arms {', '.join(design.arms)}{size}."
    )
    if not roster.settled:
        names = "the other columns" if design.covariates is None else ", ".join(design.covariates) or "none"
        return say(f"Covariates: {names}. The first arrivals set their types.")
    say("\n  ".join(["Covariates:", *(roster.described() or ["none"])]))
    if wild:
        say(wild)
    used = {as_key(name) for name in (design.id, *(covariate.name for covariate in roster.schema.covariates))}
    first = next(table for table in tables if table is not None)
    if others := [name for name in first.names if as_key(name) not in used]:
        say(f"Not covariates: {', '.join(others)}")
