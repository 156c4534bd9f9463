"""`ace demo`: two made-up solvers and a made-up trial of a drug for blood pressure, in which the truth is known."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import click
import numpy as np

from ace_py.cli.options import plot_option, print_table
from ace_py.design.design import Design
from ace_py.simulation.catalogue import table_problem
from ace_py.simulation.loop import Replication
from ace_py.simulation.results import Simulation
from ace_py.simulation.simulate import resolve_seed, simulate
from ace_py.study.study import Study

if TYPE_CHECKING:
    from pandas import DataFrame


POOL, UNITS, BATCH = 400, 60, 10
NOISE = 3.0
"""The standard deviation, in mmHg, of what the covariates cannot predict."""
ARMS = ("placebo", "drug")
COVARIATES = ("age", "baseline", "smoker", "clinic")
RIVALS = {
    ("ace", "model"): "ACE",
    ("random", "model"): "Random, with ACE's model",
    ("random", "difference"): "Random, difference in means",
}
"""By method and estimator. The middle one tells what the design gains apart from what the model gains."""


def made_up_people() -> "DataFrame":
    """Covariates, and for each arm the expected blood pressure after treatment and a measured one."""
    import pandas as pd

    rng = np.random.default_rng(0)
    age = rng.integers(30, 81, POOL)
    baseline = np.round(135 + 0.3 * age + rng.normal(0, 9, POOL))
    smoker = rng.random(POOL) < 0.25
    clinic = rng.choice(3, POOL, p=[0.5, 0.3, 0.2])
    placebo = 30 + 0.75 * baseline + 0.006 * (age - 45) ** 2 + 4 * smoker + np.array([0, 3, -3])[clinic]
    drug = placebo - 3 - 12 / (1 + np.exp((152 - baseline) / 5)) + 4 * smoker
    noise = NOISE * rng.standard_normal((2, POOL))
    return pd.DataFrame(
        {
            "id": [f"P{number:03}" for number in range(1, POOL + 1)],
            "age": age,
            "baseline": baseline.astype(int),
            "smoker": np.where(smoker, "yes", "no"),
            "clinic": np.array(["City", "Harbour", "Valley"])[clinic],
            **{f"mean_{arm}": mean for arm, mean in zip(ARMS, (placebo, drug), strict=True)},
            **{arm: (mean + e).round(1) for arm, mean, e in zip(ARMS, (placebo, drug), noise, strict=True)},
        }
    )


def true_effect(people: "DataFrame") -> float:
    return float((people["mean_drug"] - people["mean_placebo"]).mean())


def run_study(people: "DataFrame", path: Path, seed: int) -> Study:
    """In batches, as a real study goes. One person drops out on the way, and another is asked for instead."""
    design = Design("pool", arms=ARMS, better="lower")
    study, outcomes = Study(design, pool=people[["id", *COVARIATES]], seed=seed, path=path), people.set_index("id")
    for batch in range(UNITS // BATCH):
        if batch == 2:
            study.withdraw(study.ask(1)["id"], "Moved away")
        asked = study.ask(BATCH)
        study.tell(asked.assign(outcome=[outcomes.at[id, arm] for id, arm in asked[["id", "arm"]].to_numpy()]))
    return study


def compare(people: "DataFrame", replications: int, seed: int, looks: Sequence[int] = ()) -> Simulation:
    """ACE and random assignment on the same people, with fresh noise in each pair of studies."""
    problem = table_problem(people, ARMS, [f"mean_{arm}" for arm in ARMS], covariates=COVARIATES)
    return simulate(
        problem,
        "pool",
        methods=["ace", "random"],
        estimators=["model", "difference"],
        n=UNITS,
        looks=looks,
        replications=replications,
        seed=seed,
        jobs=1,
        progress=True,
    )


def error_ratio(simulation: Simulation, rival: tuple[str, str]) -> tuple[float, float, float]:
    """ACE's RMSE over the rival's, and a 95% interval for that from resampling the pairs."""
    results = {run.design.method_name: run.results for run in simulation.runs}

    def square(result: Replication, estimator: str) -> float:
        last = result.looks[-1]
        return float(last.effects[estimator][0].value - last.truth_of(estimator)[0]) ** 2

    squares = np.transpose(
        [
            (square(ours, "model"), square(theirs, rival[1]))
            for ours, theirs in zip(results["ace"], results[rival[0]], strict=True)
            if isinstance(ours, Replication) and isinstance(theirs, Replication)
        ]
    )
    pairs = squares.shape[1]
    resampled = squares[:, np.random.default_rng(0).integers(pairs, size=(2000, pairs))].mean(axis=2)
    lower, upper = np.quantile(resampled[0] / resampled[1], [0.025, 0.975]) ** 0.5
    return float((squares[0].mean() / squares[1].mean()) ** 0.5), float(lower), float(upper)


_LOOKS = range(20, UNITS, 10)


@click.command()
@click.option(
    "--replications", type=click.IntRange(5, 10_000), default=60, show_default=True, help="Pairs of studies to compare."
)
@click.option("--seed", type=click.IntRange(min=0), help="By default one is drawn, and printed.")
@plot_option("Also draw the error against the number of units.")
def demo(replications: int, seed: int | None, plot: Path | None) -> None:
    """Run a paired comparison and a trial on made-up data, each beside a random design.

    The trial's report and files go in a new folder: ace-demo, or ace-demo-2 and so on if that name is taken.
    """
    from ace_py.plots.simulations import error_figure
    from ace_py.plots.style import save
    from ace_py.reports.page import report

    seed = resolve_seed(seed)
    _show_pairs(seed)
    folder, people = _new_folder(), made_up_people()
    people[["id", *COVARIATES]].to_csv(folder / "people.csv", index=False)
    click.echo(
        f"A made-up trial: does a drug lower blood pressure? There are {POOL} volunteers, and money to measure "
        f"{UNITS}.\nACE chooses whom to enrol and leans each person's coin towards the arm that teaches most.\n"
    )
    study = run_study(people, folder / "study.ace", seed)
    _show_study(study, people)
    simulation = compare(people, replications, seed, _LOOKS if plot else ())
    _show_comparison(simulation, replications)
    if plot:
        save(error_figure(simulation, RIVALS), plot, dpi=130)
    page = report(study, folder / "report.html", title="A made-up trial of a drug for blood pressure")
    click.echo(f"\nGo on with the study:  ace ask {folder / 'study.ace'} -n 5")
    click.echo(f"Open the report:       {page.absolute().as_uri()}")


def _new_folder() -> Path:
    for number in count(1):
        with suppress(FileExistsError):
            (folder := Path("ace-demo" if number == 1 else f"ace-demo-{number}")).mkdir()
            break
    return folder


def _show_pairs(seed: int) -> None:
    rng = np.random.default_rng(0)
    size, density = rng.integers(10, 500, POOL), rng.random(POOL)
    quirks = rng.normal(1, 0.05, (2, POOL))
    seconds = {"old": quirks[0] * size / 10, "new": quirks[1] * size / 10 / (1 + density)}
    click.echo(f"A made-up benchmark: is a new solver faster? There are {POOL} inputs, and time for {UNITS} runs.")
    rows = []
    for method, name in (("ace", "Chosen by ACE"), ("random", "Drawn at random")):
        design = Design("paired", arms=list(seconds), method=method)
        study = Study(design, pool={"id": range(POOL), "size": size, "density": density}, seed=seed)
        (found,) = study.execute(lambda unit, arm: seconds[arm][unit["id"]], UNITS, progress=False).estimates
        interval = f"{found.lower:.1f} to {found.upper:.1f}"
        rows.append(
            {"inputs, each run under both": name, "new - old": f"{found.value:.1f} s", "95% interval": interval}
        )
    print_table(rows)
    click.echo(f"All {2 * POOL} runs would give {np.mean(seconds['new'] - seconds['old']):.1f} s.\n")


def _show_study(study: Study, people: "DataFrame") -> None:
    log = study.log()
    chosen = log.query("event == 'assign'").drop(columns="outcome").merge(people, on="id")
    chosen = chosen.merge(log.query("event == 'tell'")[["id", "outcome"]], on="id")
    click.echo(f"The last 5 of the {len(chosen)} measured, with the chance that each had of their arm:")
    print_table(chosen[["id", *COVARIATES, "arm", "probability", "outcome"]].tail(5).to_dict("records"))
    effect = study.estimate()
    click.echo(
        f"\nThe drug's effect over all {POOL}: {effect.value:.1f} mmHg (95% interval {effect.lower:.1f} to "
        f"{effect.upper:.1f}). The truth is {true_effect(people):.1f}.\n"
    )


def _show_comparison(simulation: Simulation, replications: int) -> None:
    errors = {(row["method"], row["estimator"]): row["rmse"] for row in simulation.records() if row["n"] == UNITS}
    click.echo(
        f"One study can be lucky, so here are {replications} more of each design, paired (seed {simulation.seed}):"
    )
    rows = []
    for order, (rival, name) in enumerate(RIVALS.items()):
        against = "{:.0%} ({:.0%} to {:.0%})".format(*error_ratio(simulation, rival)) if order else ""
        rows.append(
            {
                "design": name,
                "typical error": f"{errors[rival]:.2f} mmHg",
                "ACE's error against it (95% interval)": against,
            }
        )
    print_table(rows)
    click.echo(
        f"Noise alone leaves about {2 * NOISE / UNITS**0.5:.2f}.\nThe gain depends on how well the "
        "covariates predict the outcome, and here they predict it well."
    )
