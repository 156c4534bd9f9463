"""The commands that simulate: `ace simulate`, `ace plan` and `ace reproduce`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import ace_py
from ace_py.cli.options import (
    design_options,
    file_options,
    given,
    json_option,
    missing_option,
    plot_option,
    plug_in,
    print_table,
    real_option,
    say,
    split_names,
    take_reading,
    together,
)
from ace_py.design.scenarios import SCENARIOS, scenario_named
from ace_py.errors import AceError
from ace_py.outcomes import OUTCOMES
from ace_py.progress import working
from ace_py.simulation.catalogue import load_object, named_problem, table_problem
from ace_py.simulation.problems import AnyProblem
from ace_py.tables.files import read_table

_LISTS = {
    "outcomes": "each arm's outcome column, the reference first; or one, with --effect or --arm.",
    "means": "each arm's mean, so that noise is drawn afresh.",
    "events": "for times, each arm's column that is 1 for an event.",
    "exposures": "for counts, each arm's column of exposures.",
    "covariates": "its covariates.  [default: all other columns]",
    "categorical": "numeric columns that are categories.",
}
_SINGLES = {
    "outcome_type": f"one of {', '.join(OUTCOMES)}.",
    "id": "the id column.",
    "effect": "what treatment adds to one column of outcomes, as a number or a column.",
    "arm": "the arm that each unit had, where there is one column of outcomes.",
    "propensity": "the column of true propensities.",
    "weights": "the column of the estimand's weights.",
    "cost": "the column of costs.",
    "cluster": "the column of clusters, which are assigned whole.",
}


def _list_of(kind: Callable[..., Any]) -> Callable[[click.Context, click.Parameter, str | None], list[Any] | None]:
    def convert(context: click.Context, parameter: click.Parameter, text: str | None) -> list[Any] | None:
        names = split_names(context, parameter, text)
        return None if names is None else list(map(kind, names))

    return convert


def _numbers_or_function(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    if text is None or ":" in text:
        return text and load_object(text)
    numbers = _list_of(click.FLOAT)(context, parameter, text) or []
    return numbers[0] if len(numbers) == 1 else numbers


condition_options = together(
    click.option("--batch", type=int, help="Units assigned at once.  [default: 1]"),
    click.option("--delay", type=int, help="Further units enrolled before an outcome is known.  [default: 0]"),
    click.option(
        "--dropout",
        callback=_numbers_or_function,
        help="The chance of no outcome, one for each arm, or module:function.",
    ),
    click.option(
        "--drift", callback=_numbers_or_function, help="The outcome's rise from first unit to last, or module:function."
    ),
)
metrics_option = click.option(
    "--metrics", callback=_list_of(plug_in), help="Such as pehe,policy_regret,pick_regret,power, or module:function."
)
jobs_option = click.option("--jobs", type=int, help="Worker processes.  [default: one for each core]")
execution_options = together(
    jobs_option,
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers."),
    click.option("--resume", metavar="FILE", help="Save replications here as they finish, and go on from them."),
)
problem_options = together(
    *(click.option(f"--{name}", callback=split_names, help=f"For a table: {text}") for name, text in _LISTS.items()),
    *(click.option(f"--{name.replace('_', '-')}", help=f"For a table: {text}") for name, text in _SINGLES.items()),
    missing_option,
    real_option,
    file_options,
)


def take_problems(names: Sequence[str], options: dict[str, Any]) -> list[AnyProblem]:
    """Removes `problem_options`."""
    table = {name: options.pop(name) for name in (*_LISTS, *_SINGLES, "missing", "real") if name in options}
    reading = take_reading(options)
    is_table = [
        not name.endswith(".py") and (Path(name).is_file() or ("." in name and ":" not in name)) for name in names
    ]
    if any(is_table) and "outcomes" not in table:
        raise AceError("For a table, name each arm's outcome column, as in --outcomes y0,y1.")
    source = click.get_current_context().get_parameter_source
    typed = [name for name in table | reading if source(name) != ParameterSource.DEFAULT]
    if typed and not any(is_table):
        raise AceError(f"--{typed[0].replace('_', '-')} is for a table, and no problem here is a table's file.")
    with suppress(KeyError, ValueError):  # An effect that is no number names a column.
        table["effect"] = float(table["effect"])
    shared = ["levels", "horizon", *["arms"] * ("arm" in table)]
    details = {name: options.pop(name) for name in shared if name in options and any(is_table)}
    problems: list[AnyProblem] = []
    for name, tabular in zip(names, is_table, strict=True):
        if tabular:
            problem = table_problem(
                read_table(name, id=table.get("id", "id"), **reading), name=Path(name).stem, **table, **details
            )
            say_covariates(problem.covariates)
            problems.append(problem)
        else:
            problems.append(named_problem(name))
    return problems


def say_covariates(names: Sequence[str]) -> None:
    """So that a column which was not meant as one, such as an outcome, is noticed."""
    say(f"Covariates: {', '.join(names) or 'none'}.")


@design_options(but=["method"])
@click.command()
@click.argument("problems", metavar="PROBLEM...", nargs=-1, required=True)
@click.option("--scenario", default="pool", show_default=True, help=f"One of {', '.join(SCENARIOS)}.")
@click.option(
    "--methods", callback=_list_of(plug_in), help="Names or module:function.  [default: the scenario's, and random]"
)
@click.option("--models", callback=_list_of(plug_in), help="Several models, to run each method with.")
@click.option("-n", callback=_list_of(click.INT), help="Units in each study, or sizes such as 50,100.  [default: 100]")
@click.option(
    "--against", metavar="NAME", help="Print paired differences from this method, or from model=NAME or estimator=NAME."
)
@click.option("--replications", type=int, default=50, show_default=True)
@click.option("--estimators", callback=_list_of(plug_in), help="Such as model,aipw,difference,ancova, or module:name.")
@click.option("--history", type=int, help="Earlier units, under the reference arm, for each study to learn from.")
@metrics_option
@condition_options
@click.option("--model", help="joint, paper, linear or module:name.  [default: joint]")
@click.option("--estimate-propensity", is_flag=True, help="Keep the true propensity from the study.")
@click.option("--seed", type=int, help="By default one is drawn, and printed.")
@plot_option("For bandit: draw regret, shares and beliefs.")
@execution_options
@problem_options
@json_option
def simulate(
    problems: tuple[str, ...],
    against: str | None,
    as_json: bool,
    estimate_propensity: bool,
    plot: Path | None,
    **options: Any,
) -> None:
    """Compare methods in simulated studies.

    Each PROBLEM is a built-in one such as franke, a table with an outcome column for each arm, or a Python file that
    defines `problem` (or module:name). Arms without covariates are written gaussian:0,0.5,1 (add :2 for a standard
    deviation other than 1) or bernoulli:0.1,0.2.
    """
    options = given(options)
    is_one = len(problems) == len(options.get("models", [0])) == len(options.get("n", [0])) == 1
    if plot and not (is_one and scenario_named(options["scenario"]).counts_regret):
        raise click.UsageError("--plot draws one problem, model and size of a bandit, so it needs --scenario bandit.")
    kind, _, reference = (against or "").rpartition("=")
    if kind not in ("", "method", "model", "estimator"):
        raise click.UsageError("--against takes a method's name, model=NAME or estimator=NAME.")
    sources = dict(zip(problems, take_problems(problems, options), strict=True))
    if estimate_propensity:
        options["propensity"] = None
    simulation = ace_py.simulate(sources, progress=True, **options)
    records = simulation.records()
    if against:
        records = [each | {"seed": simulation.seed} for each in simulation.differences(**{kind or "method": reference})]
    if not as_json:
        # What every row shares is said once, so that the table fits a terminal.
        varied = {"method", "mean", "bias", "rmse", "coverage", "half_width", "regret", "figure", "difference"}
        varied |= {"population_rmse", *simulation.runs[0].metrics}
        shared = {
            name: value
            for name, value in records[0].items()
            if name.removesuffix("_se") not in varied and all(record.get(name) == value for record in records)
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
    for note in simulation.notes:
        say(note)
    if plot:
        from ace_py.plots.simulations import bandit_figure
        from ace_py.plots.style import save

        save(bandit_figure(simulation, sources[problems[0]]), plot)


CURVES = Path("ace-plan.png")


@design_options()
@click.command()
@click.option("--pool", metavar="FILE", required=True, help="The units to choose among, or some like the arrivals.")
@click.option("--pilot", metavar="FILE", help="id, arm, outcome, and covariates for units outside the pool.")
@click.option("--history", metavar="FILE", help="Earlier units' outcomes and covariates, as for add-history.")
@click.option(
    "--effect",
    callback=_list_of(click.FLOAT),
    help="The effect to detect, on --scale, or one for each arm after the first.  [default: the pilot's estimate]",
)
@click.option("--noise", type=float, help="Without a pilot: the outcome's standard deviation, less any --explained.")
@click.option(
    "--rate",
    callback=_numbers_or_function,
    help="Without a pilot: the reference arm's rate, mean count, risk by the horizon, or share at each level.",
)
@click.option(
    "--censoring",
    type=float,
    help="Without a pilot: the chance that follow-up ends before the horizon.  [default: 0.2]",
)
@click.option("--explained", type=float, help="Without a pilot: the covariates' share of the variance.  [default: 0]")
@click.option("--icc", type=float, help="With --cluster: the correlation within a cluster. Sizes then count clusters.")
@click.option(
    "-n", callback=_list_of(click.INT), help="The largest size, or a list such as 50,100.  [default: around the answer]"
)
@click.option("--simulate-to", type=int, help="Larger sizes are extended from this one.  [default: 200]")
@click.option("--power", default=0.8, show_default=True, help="The power to aim for.")
@click.option("--width", type=float, help="The interval's width to aim for, from end to end.")
@click.option("--scenario", default="pool", show_default=True, help="pool, arrivals or paired.")
@click.option("--method", help="A name or module:function.  [default: ace]")
@click.option("--model", help="joint, paper or module:name.  [default: joint]")
@click.option("--id", default="id", show_default=True, help="The column of ids.")
@click.option("--categorical", callback=split_names, help="Covariates whose categories look like numbers.")
@click.option("--estimator", help="A name or module:name.  [default: model, or aipw with --interims or --margin]")
@condition_options
@click.option("--replications", default=100, show_default=True)
@click.option("--seed", type=int, help="By default one is drawn, and printed.")
@plot_option(f"The curves.  [default: {CURVES}]")
@execution_options
@real_option
@file_options
@json_option
def plan(plot: Path | None, as_json: bool, **options: Any) -> None:
    """Forecast width and power against the number of units, for ACE, random assignment and the textbook.

    Give --pilot, or --effect with --history or --noise, or for another type of outcome --effect with --rate.
    """
    from ace_py.plots.simulations import plan_figure
    from ace_py.plots.style import save

    options = given(options)
    reading = take_reading(options)
    options |= {
        name: read_table(options[name], id=options["id"], **reading)
        for name in ("pool", "pilot", "history") & options.keys()
    }
    with working("Planning"):
        result = ace_py.plan(progress=True, **options)
    say_covariates(result.covariates)
    tell, records = say if as_json else click.echo, result.records()
    tell(f"{result.supposition} The seed is {result.seed}.")
    print_table(records if as_json else [{k: v for k, v in row.items() if k != "seed"} for row in records], as_json)
    tell("\n".join(result.conclusions()))
    save(plan_figure(result), plot or CURVES)
    say(f"The curves are in {plot or CURVES}.")


_ERRORS = ("bias", "paper_bias", "rmse", "rmse_se", "paper_rmse", "rerun_rmse", "rerun_rmse_se")
_TOTALS = ("mean", "mean_se", "rerun_mean", "rerun_mean_se")


@click.command()
@click.option("--replications", type=click.IntRange(min=2), default=50, show_default=True)
@click.option("--seed", type=int, default=1, show_default=True)
@click.option(
    "--figures",
    type=click.Path(file_okay=False, path_type=Path),
    default="ace-reproduce",
    show_default=True,
    help="The folder for Figures 2 to 4.",
)
@click.option("--method", help="One more row in each table: a name or module:function.")
@click.option("--model", help="The model for that row: joint or module:name.")
@jobs_option
@json_option
def reproduce(figures: Path, as_json: bool, **options: Any) -> None:
    """Rerun the paper's tables and figures, with its model and settings."""
    from ace_py.plots.paper import FIGURES
    from ace_py.plots.style import save

    figures.mkdir(parents=True, exist_ok=True)
    reproduction = ace_py.reproduce(progress=True, **given(options))
    records = reproduction.records()
    if as_json:
        print_table(records, as_json)
    else:
        _show(
            "Table 3, x 1000", [record for record in records if record["paper_scenario"] in ("1", "2A")], _ERRORS, 1000
        )
        _show("Table 4, x 1000", [record for record in records if record["paper_scenario"] == "2B"], _ERRORS, 1000)
        _show("Figure 4", [record for record in records if record["paper_scenario"] == "3"], _TOTALS, 1)
        say("The rerun is of the authors' scripts. The paper's ACE in Scenario 1 is our imse.")
    for name, draw in FIGURES.items():
        save(draw(reproduction), figures / name, dpi=120)
    say(f"Figures 2 to 4 are in {figures}.")


def _show(title: str, records: list[dict[str, Any]], figures: tuple[str, ...], scale: float) -> None:
    click.echo(title)
    has_other_model = len({record["model"] for record in records}) > 1
    print_table(
        [
            {"scenario": record["paper_scenario"], "estimand": record["estimand"], "method": record["method"]}
            | ({"model": record["model"]} if has_other_model else {})
            | {name: round(scale * record[name], 2) if name in record else None for name in figures}
            | {"verdict": record.get("verdict")}
            for record in records
        ]
    )
    click.echo()
