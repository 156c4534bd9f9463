"""A made-up trial of a drug for blood pressure, in which the truth is known."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ace_py.decisions.design import Design
from ace_py.simulation.catalogue import table_problem
from ace_py.simulation.replication import Replication
from ace_py.simulation.simulate import Simulation, simulate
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
