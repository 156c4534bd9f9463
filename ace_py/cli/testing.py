"""`ace baseline`, `ace regress` and `ace check`."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import ace_py
from ace_py.cli.options import design_options, given, json_option, plot_option, print_table, say, split_names, together
from ace_py.cli.simulation import condition_options, execution_options, metrics_option, problem_options, take_problems
from ace_py.progress import working
from ace_py.simulation.metrics import named_metrics
from ace_py.simulation.setup import refuse_unused, set_up
from ace_py.testing.baseline import SUITES, Case, is_built_in
from ace_py.testing.conformance import check_plug_in
from ace_py.testing.regress import COVERAGE_MARGIN, MARGIN

model_option = click.option("--model", help="joint, paper or module:name.")
estimator_option = click.option("--estimator", help="A name or module:name.")
method_option = click.option("--method", help="A name or module:function.")
change_options = together(method_option, model_option, estimator_option, metrics_option, condition_options)
problem_option = click.option(
    "--problem", "problems", multiple=True, help="A problem of your own, as `ace simulate` takes it. May be repeated."
)


@click.command()
@click.argument("file")
@click.option("--suite", type=click.Choice(list(SUITES)), default="quick", show_default=True)
@change_options
@click.option("--replications", type=int, help="In each case.  [default: 50 in quick, 400 in full, else 100]")
@click.option("--seed", type=int, default=1, show_default=True)
@click.option("--overwrite", is_flag=True, help="Replace an earlier baseline.")
@problem_option
@click.option("--scenarios", callback=split_names, default="pool", show_default=True, help="For your problems.")
@click.option("-n", type=int, default=60, show_default=True, help="For your problems: units in each study.")
@click.option("--estimand", help="For your problems.  [default: ate]")
@click.option("--better", help="For your problems: higher or lower, in targeting and bandit.")
@execution_options
@problem_options
@json_option
def baseline(file: str, problems: tuple[str, ...], scenarios: Any, n: int, as_json: bool, **options: Any) -> None:
    """Run a suite of simulations, and store each replication in FILE for `ace regress`."""
    options = given(options)
    own: dict[str, Any] = {name: options.pop(name) for name in ("estimand", "better") if name in options}
    source = click.get_current_context().get_parameter_source
    if not problems and (own or any(source(name) != ParameterSource.DEFAULT for name in ("scenarios", "n"))):
        raise click.UsageError("--scenarios, -n, --estimand and --better describe your own problems. Add --problem.")
    cases, unused = [], []
    for name, problem in zip(problems, take_problems(problems, options), strict=True):
        for scenario in scenarios:
            # Each option goes to the scenarios that take it.
            unused.append(set_up(problem, scenario, own, metrics=named_metrics(options.get("metrics")))[1])
            taken = {setting: value for setting, value in own.items() if setting not in unused[-1]}
            cases.append(Case(name if is_built_in(name) else problem, scenario, n, **taken))
    refuse_unused(unused, own)
    print_table(ace_py.baseline(file, problems=cases, progress=True, **options).records(), as_json)
    say(f"The baseline is in {file}.")


@design_options()
@click.command()
@click.argument("file")
@click.option("--exact", is_flag=True, help="Fail on any change beyond rounding, good or bad.")
@change_options
@click.option("--scenarios", callback=split_names, help="Only these.  [default: all that take the change]")
@click.option("--margin", default=MARGIN, show_default=True, help="The relative rise in a loss to tolerate.")
@click.option("--coverage-margin", default=COVERAGE_MARGIN, show_default=True, help="The fall in a share to tolerate.")
@click.option("--level", default=0.95, show_default=True, help="The level at which all the intervals hold together.")
@click.option("--coins", type=int, help="A number above 0 gives the method other random numbers.")
@plot_option("Draw a forest plot.")
@problem_option
@execution_options
@problem_options
@json_option
def regress(file: str, problems: tuple[str, ...], plot: Path | None, as_json: bool, **options: Any) -> None:
    """Run a baseline's suite again on the same units and noise. Exits with status 1 if anything is worse."""
    if plot and options["exact"]:
        raise click.UsageError("An exact check has no intervals to draw, so leave out --plot.")
    options = given(options)
    own = take_problems(problems, options)
    result = ace_py.regress(file, problems=own, progress=True, **options)
    tell = say if as_json else click.echo
    tell(result.decisions())
    print_table(result.records() if as_json else result.readable(), as_json)
    for note in result.notes:
        say(note)
    tell(result.conclusion())
    if plot:
        from ace_py.plots.simulations import forest_figure
        from ace_py.plots.style import save

        save(forest_figure(result), plot)
    if not result.passed:
        raise SystemExit(1)


@click.command()
@click.option("--method", help="An acquisition, as module:function.")
@click.option("--kernel", help="A radial kernel, as module:function.")
@model_option
@estimator_option
@click.option("--scenario", default="pool", show_default=True, help="The one that the acquisition is for.")
@json_option
def check(as_json: bool, **options: Any) -> None:
    """Run a plug-in through the invariants that ours obey. Exits with status 1 if it breaks one."""
    with working("Checking"):
        result = check_plug_in(**given(options))
    print_table(result.records(), as_json)
    if not result.passed:
        raise SystemExit(1)
