"""`ace simulate`."""

from pathlib import Path
from typing import Any

import click

from ace_py.cli.options import file_options, split_names
from ace_py.cli.output import json_option, print_table, say
from ace_py.errors import AceError
from ace_py.simulation.catalogue import load_object, named_problem, table_problem
from ace_py.simulation.problem import AnyProblem
from ace_py.simulation.simulate import simulate as run_simulation
from ace_py.tables.files import read_table

jobs_option = click.option("--jobs", type=int, help="Worker processes.  [default: one for each core]")
_TABLE_OPTIONS = (
    "outcomes",
    "means",
    "covariates",
    "categorical",
    "outcome_type",
    "id",
    "weights",
    "cost",
    "propensity",
)
_FILE_OPTIONS = ("encoding", "decimal", "sheet")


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
@jobs_option
@click.option("--outcomes", callback=split_names, help="For a table: each arm's outcome column, the reference first.")
@click.option("--means", callback=split_names, help="For a table: each arm's mean, so that noise is drawn afresh.")
@click.option("--covariates", callback=split_names, help="For a table.  [default: all other columns]")
@click.option("--categorical", callback=split_names, help="For a table: numeric columns that are categories.")
@click.option("--outcome-type", help="For a table: continuous or binary.")
@click.option("--id", help="For a table: the id column.")
@click.option("--propensity", help="For a table: the column of true propensities.")
@click.option("--weights", help="For a table: the column of the estimand's weights.")
@click.option("--cost", help="For a table: the column of costs.")
@file_options
@json_option
def simulate(problem: str, as_json: bool, estimate_propensity: bool, **options: Any) -> None:
    """Compare methods in simulated studies.

    PROBLEM is a built-in one such as franke, a table with an outcome column for each arm, or a Python file that
    defines `problem` (or module:name). Arms without covariates are written gaussian:0,0.5,1 (add :2 for a standard
    deviation other than 1) or bernoulli:0.1,0.2.
    """
    given = {name: value for name, value in options.items() if value is not None}
    table = {name: given.pop(name) for name in _TABLE_OPTIONS if name in given}
    source = _problem(problem, table, {name: given.pop(name) for name in _FILE_OPTIONS if name in given})
    given |= {name: table[name] for name in ("weights", "cost") if name in table}
    if estimate_propensity:
        given["propensity"] = None
    if "methods" in given:
        given["methods"] = [plug_in(method) for method in given["methods"]]
    if "model" in given:
        given["model"] = plug_in(given["model"])
    simulation = run_simulation(source, progress=True, **given)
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


def plug_in(name: str) -> Any:
    """A built-in's name as it is, or the object that `module:name` names."""
    return load_object(name) if ":" in name else name


def _problem(name: str, table: dict[str, Any], reading: dict[str, Any]) -> AnyProblem:
    if "outcomes" in table:
        return table_problem(read_table(name, id=table.get("id", "id"), **reading), **table)
    if table or (Path(name).is_file() and not name.endswith(".py")):
        raise AceError("For a table, name each arm's outcome column, as in --outcomes y0,y1.")
    return named_problem(name)
