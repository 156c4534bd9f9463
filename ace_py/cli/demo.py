"""`ace demo`."""

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ace_py.cli.output import print_table
from ace_py.cli.pictures import plot_option
from ace_py.simulation import demo as trial
from ace_py.simulation.simulate import Simulation, resolve_seed
from ace_py.study.study import Study

if TYPE_CHECKING:
    from pandas import DataFrame

_LOOKS = range(20, trial.UNITS, 10)


@click.command()
@click.option(
    "--replications", type=click.IntRange(5, 10_000), default=60, show_default=True, help="Pairs of studies to compare."
)
@click.option("--seed", type=click.IntRange(min=0), help="By default one is drawn, and printed.")
@plot_option("Also draw the error against the number of units.")
def demo(replications: int, seed: int | None, plot: Path | None) -> None:
    """Run a small study on made-up data, compare it with random assignment, and write its report.

    Its files go in a new folder: ace-demo, or ace-demo-2 and so on if that name is taken.
    """
    from ace_py.plots.simulations import error_figure
    from ace_py.plots.style import save
    from ace_py.reports.page import report

    seed = resolve_seed(seed)
    folder, people = _new_folder(), trial.made_up_people()
    people[["id", *trial.COVARIATES]].to_csv(folder / "people.csv", index=False)
    click.echo(
        f"A made-up trial: does a drug lower blood pressure? There are {trial.POOL} volunteers, and money to measure "
        f"{trial.UNITS}.\nACE chooses whom to enrol and leans each person's coin towards the arm that teaches most.\n"
    )
    study = trial.run_study(people, folder / "study.ace", seed)
    _show_study(study, people)
    simulation = trial.compare(people, replications, seed, _LOOKS if plot else ())
    _show_comparison(simulation, replications)
    if plot:
        save(error_figure(simulation, trial.RIVALS), plot, dpi=130)
    page = report(study, folder / "report.html", title="A made-up trial of a drug for blood pressure")
    click.echo(f"\nGo on with the study:  ace ask {folder / 'study.ace'} -n 5")
    click.echo(f"Open the report:       {page.absolute().as_uri()}")


def _new_folder() -> Path:
    names = (Path("ace-demo" if number == 1 else f"ace-demo-{number}") for number in count(1))
    while True:
        try:
            (folder := next(names)).mkdir()
        except FileExistsError:
            continue
        return folder


def _show_study(study: Study, people: "DataFrame") -> None:
    log = study.log()
    chosen = log.query("event == 'assign'").drop(columns="outcome").merge(people, on="id")
    chosen = chosen.merge(log.query("event == 'tell'")[["id", "outcome"]], on="id")
    click.echo(f"The last 5 of the {len(chosen)} measured, with the chance that each had of their arm:")
    print_table(chosen[["id", *trial.COVARIATES, "arm", "probability", "outcome"]].tail(5).to_dict("records"))
    effect = study.estimate()
    click.echo(
        f"\nThe drug's effect over all {trial.POOL}: {effect.value:.1f} mmHg (95% interval {effect.lower:.1f} to "
        f"{effect.upper:.1f}). The truth is {trial.true_effect(people):.1f}.\n"
    )


def _show_comparison(simulation: Simulation, replications: int) -> None:
    errors = {(row["method"], row["estimator"]): row["rmse"] for row in simulation.records() if row["n"] == trial.UNITS}
    click.echo(
        f"One study can be lucky, so here are {replications} more of each design, paired (seed {simulation.seed}):"
    )
    rows = []
    for order, (rival, name) in enumerate(trial.RIVALS.items()):
        against = "{:.0%} ({:.0%} to {:.0%})".format(*trial.error_ratio(simulation, rival)) if order else ""
        rows.append(
            {
                "design": name,
                "typical error": f"{errors[rival]:.2f} mmHg",
                "ACE's error against it (95% interval)": against,
            }
        )
    print_table(rows)
    click.echo(
        f"Noise alone leaves about {2 * trial.NOISE / trial.UNITS**0.5:.2f}.\nThe gain depends on how well the "
        "covariates predict the outcome, and here they predict it well."
    )
