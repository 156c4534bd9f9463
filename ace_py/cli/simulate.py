"""`ace simulate`."""

from pathlib import Path
from typing import Any

import click

from ace_py.cli.options import split_names
from ace_py.cli.output import json_option, print_table, say
from ace_py.cli.pictures import plot_option
from ace_py.cli.simulation_options import execution_options, given, plug_in, problem_options, take_problems
from ace_py.simulation.simulate import simulate as run_simulation


@click.command()
@click.argument("problem")
@click.option("--scenario", default="pool", show_default=True, help="arrivals, pool, observed, targeting or bandit.")
@click.option(
    "--methods", callback=split_names, help="Names or module:function.  [default: the scenario's, and random]"
)
@click.option("-n", type=int, default=100, show_default=True, help="Units in each study.")
@click.option("--replications", type=int, default=50, show_default=True)
@click.option("--estimand", help="ate, atte, ato, truncated or matching.  [default: ate]")
@click.option("--estimators", callback=split_names, help="Such as model,aipw,difference,ancova.")
@click.option("--level", type=float, help="The intervals' level.  [default: 0.95]")
@click.option("--model", help="joint, paper, linear or module:name.  [default: joint]")
@click.option("--floor", type=float, help="Each arm's least probability.  [default: 0.4 / arms]")
@click.option("--warmup", type=int, help="Units taken at random first.")
@click.option("--trim", type=float, help="The truncated estimand's alpha.")
@click.option("--better", help="higher or lower, for targeting and bandit.")
@click.option("--alpha", type=float, help="For bandit: standard errors in a bound or a draw.")
@click.option("--epsilon", type=float, help="For bandit: epsilon-greedy's share of random arms.  [default: 0.1]")
@click.option("--floor-decay", type=float, help="The floor falls as t to minus this.  [default: 0.4 for bandit]")
@click.option("--estimate-propensity", is_flag=True, help="Keep the true propensity from the study.")
@click.option("--seed", type=int, help="By default one is drawn, and printed.")
@plot_option("For bandit: draw regret, shares and beliefs.")
@execution_options
@problem_options
@json_option
def simulate(problem: str, as_json: bool, estimate_propensity: bool, plot: Path | None, **options: Any) -> None:
    """Compare methods in simulated studies.

    PROBLEM is a built-in one such as franke, a table with an outcome column for each arm, or a Python file that
    defines `problem` (or module:name). Arms without covariates are written gaussian:0,0.5,1 (add :2 for a standard
    deviation other than 1) or bernoulli:0.1,0.2.
    """
    if plot and options["scenario"].strip().casefold() != "bandit":
        raise click.UsageError("--plot draws a bandit's simulation, so it needs --scenario bandit.")
    options = given(options)
    [source] = take_problems([problem], options)
    if estimate_propensity:
        options["propensity"] = None
    if "methods" in options:
        options["methods"] = [plug_in(method) for method in options["methods"]]
    if "model" in options:
        options["model"] = plug_in(options["model"])
    simulation = run_simulation(source, progress=True, **options)
    records = simulation.records()
    if not as_json:
        # What every row shares is said once, so that the table fits a terminal.
        varied = (
            "method",
            "mean",
            "bias",
            "bias_se",
            "rmse",
            "rmse_se",
            "coverage",
            "coverage_se",
            "mean_se",
            "half_width",
            "regret",
            "regret_se",
        )
        shared = {
            name: value
            for name, value in records[0].items()
            if name not in varied and all(record[name] == value for record in records)
        }
        say(
            ", ".join(
                f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
                for name, value in shared.items()
            )
        )
        records = [
            {name: value for name, value in record.items() if name not in shared and value is not None}
            for record in records
        ]
    print_table(records, as_json)
    if plot:
        from ace_py.plots.simulations import bandit_figure
        from ace_py.plots.style import save

        save(bandit_figure(simulation, source), plot)
