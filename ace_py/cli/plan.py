"""`ace plan`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ace_py.cli.init import _arm_costs
from ace_py.cli.options import file_options, level_option, missing_option, real_option, split_names
from ace_py.cli.output import json_option, print_table, say
from ace_py.cli.pictures import plot_option
from ace_py.cli.simulation_options import execution_options, given, plug_in, say_covariates, take_reading
from ace_py.simulation.plan import plan as make_plan
from ace_py.tables.files import read_table

CURVES = Path("ace-plan.png")


def _list_of(kind: Any) -> Callable[[click.Context, click.Parameter, str | None], list[Any] | None]:
    def convert(context: click.Context, parameter: click.Parameter, text: str | None) -> list[Any] | None:
        names = split_names(context, parameter, text)
        return None if names is None else [kind(name, parameter, context) for name in names]

    return convert


@click.command()
@click.option("--pool", metavar="FILE", required=True, help="The units to choose among, or some like the arrivals.")
@click.option("--pilot", metavar="FILE", help="id, arm, outcome, and covariates for units outside the pool.")
@click.option(
    "--effect",
    callback=_list_of(click.FLOAT),
    help="The effect to detect, or one for each arm after the first.  [default: the pilot's estimate]",
)
@click.option("--noise", type=float, help="Without a pilot: the outcome's standard deviation, less any --explained.")
@click.option("--rate", type=float, help="Without a pilot: a binary outcome's rate in the reference arm.")
@click.option("--explained", type=float, help="Without a pilot: the covariates' share of the variance.  [default: 0]")
@click.option(
    "-n", callback=_list_of(click.INT), help="The largest size, or a list such as 50,100.  [default: around the answer]"
)
@click.option("--simulate-to", type=int, help="Larger sizes are extended from this one.  [default: 200]")
@click.option("--power", default=0.8, show_default=True, help="The power to aim for.")
@click.option("--width", type=float, help="The interval's width to aim for, from end to end.")
@level_option
@click.option("--scenario", default="pool", show_default=True, help="pool or arrivals.")
@click.option("--method", help="A name or module:function.  [default: ace]")
@click.option("--model", help="joint, paper or module:name.  [default: joint]")
@click.option("--floor", type=float, help="Each arm's least probability.  [default: 0.4 / arms]")
@click.option("--arms", callback=split_names, help="The reference first.  [default: control,treatment]")
@click.option("--outcome-type", help="continuous or binary.")
@click.option("--contrasts", metavar="B-A,C-A", callback=split_names, help="[default: each arm against the first]")
@click.option("--estimand", help="ate, atte, ato, truncated or matching.  [default: ate]")
@click.option("--propensity", metavar="COL", help="Known chances of the second arm, for the estimand's weights.")
@click.option("--trim", type=float, help="The propensity below which the truncated estimand gives no weight.")
@click.option("--weights", metavar="COL", help="Each unit's weight in the estimand.")
@click.option("--cost", metavar="COL", help="Each unit's cost.")
@click.option("--arm-costs", metavar="A=1,B=5", callback=_arm_costs, help="Each arm's cost.")
@click.option("--floor-decay", type=float, help="The power of the step by which the floor falls.")
@click.option("--warmup", type=int, help="Units to randomise before the model takes over.")
@click.option("--refit-growth", type=float, help="Refit when the outcomes have grown by this fraction.")
@click.option("--id", default="id", show_default=True, help="The column of ids.")
@click.option("--covariates", callback=split_names, help="[default: all other columns]")
@click.option("--categorical", callback=split_names, help="Covariates whose categories look like numbers.")
@click.option("--replications", default=100, show_default=True)
@click.option("--seed", type=int, help="By default one is drawn, and printed.")
@plot_option(f"The curves.  [default: {CURVES}]")
@execution_options
@missing_option
@real_option
@file_options
@json_option
def plan(plot: Path | None, as_json: bool, **options: Any) -> None:
    """Forecast width and power against the number of units, for ACE, random assignment and the textbook.

    Give --pilot, or --effect with --noise, or for a binary outcome --effect with --rate.
    """
    from ace_py.plots.planning import plan_figure
    from ace_py.plots.style import save

    options = given(options)
    reading = take_reading(options)
    options |= {
        name: read_table(options[name], id=options["id"], **reading) for name in ("pool", "pilot") & options.keys()
    }
    options |= {name: plug_in(options[name]) for name in ("method", "model") & options.keys()}
    result = make_plan(progress=True, **options)
    say_covariates(result.covariates)
    tell, records = say if as_json else click.echo, result.records()
    tell(f"{result.supposition} The seed is {result.seed}.")
    print_table(records if as_json else [{k: v for k, v in row.items() if k != "seed"} for row in records], as_json)
    tell("\n".join(result.conclusions()))
    save(plan_figure(result), plot or CURVES)
    say(f"The curves are in {plot or CURVES}.")
