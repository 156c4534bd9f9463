"""The paper's experiments with its model and settings, beside its tables and a rerun of its scripts."""

import csv
from collections import defaultdict
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np

from ace_py.allocation.coin import generator
from ace_py.maths.linalg import Floats
from ace_py.paper.franke import franke, paper_sizes
from ace_py.simulation.experiment import Experiment
from ace_py.simulation.results import Run, Tabular, error_figures, mean_with_error
from ace_py.simulation.setup import set_up
from ace_py.simulation.simulate import resolve_seed, run_each
from ace_py.simulation.workers import Execution

PAPER_NAMES = {"arrivals": "1", "pool": "2A", "observed": "2B", "targeting": "3"}

PAPER: dict[tuple[str, str], dict[str, tuple[float, float] | None]] = {
    ("arrivals", "ate"): {"random": (1.13, 7.42), "alc": (0.06, 4.75), "imse": (-0.29, 5.65), "ace": None},
    ("pool", "ate"): {"random": (1.13, 7.42), "alc": (0.29, 1.28), "ace": (0.20, 1.11)},
    ("observed", "ate"): {"random": (5.56, 45.80), "alc": (-13.55, 49.92), "ace": (3.55, 32.92)},
    ("observed", "atte"): {"random": (2.62, 12.83), "alc": (0.69, 4.56), "ace": (0.45, 2.88)},
    ("observed", "ato"): {"random": (5.70, 13.68), "alc": (1.93, 5.49), "ace": (0.05, 3.14)},
    ("targeting", "ate"): {"random": None, "greedy": None, "ucb": None},
}
"""Bias and RMSE x 1000 in the paper's Tables 3 and 4. Its "ACE" in Scenario 1 was computed with `imse`."""

LEAST_FOR_A_VERDICT = 10
"""Replications. Fewer could agree with almost anything."""
SHUFFLES = 10_000


@dataclass(frozen=True, repr=False)
class Reproduction(Tabular):
    runs: dict[tuple[str, str, str], Run]
    """By scenario, estimand and method."""
    seed: int

    def records(self) -> list[dict[str, Any]]:
        """Our figures, the paper's and the rerun's. The verdicts hold together at 95%."""
        rerun, results, records = rerun_figures(), rerun_results(), []
        for (scenario, estimand, method), run in self.runs.items():
            record = {"paper_scenario": PAPER_NAMES[scenario], **run.records()[0]}
            if printed := PAPER[scenario, estimand][method]:
                record |= {"paper_bias": round(printed[0] / 1000, 5), "paper_rmse": round(printed[1] / 1000, 5)}
            if theirs := rerun.get(cell := (PAPER_NAMES[scenario], record["estimand"], method)):
                record |= {f"rerun_{name}": value for name, value in theirs.items()}
                record["verdict"] = verdict(*_losses(run, np.array(results[cell])), cells=len(results))
            records.append(record)
        return records


def reproduce(replications: int = 50, seed: int = 1, jobs: int | None = None, progress: bool = False) -> Reproduction:
    """Run every cell of the paper's Tables 3 and 4 and Figure 4.

    Each has so many `replications`, from this `seed`, in so many `jobs`, with a `progress` bar if asked.
    """
    execution, seed = Execution(jobs, progress=progress), resolve_seed(seed)
    experiments = {
        (scenario, estimand, method): Experiment(
            franke(),
            set_up(franke(), scenario, {"method": method, "estimand": estimand, "model": "paper", "floor": 0})[0],
            paper_sizes(scenario, estimand)[0],
            replications,
            seed,
            redraw_warmup=True,
        )
        for (scenario, estimand), methods in PAPER.items()
        for method in methods
    }
    return Reproduction(dict(zip(experiments, run_each(list(experiments.values()), execution), strict=True)), seed)


def verdict(ours: Floats, theirs: Floats, cells: int) -> str:
    """By a permutation test of the mean loss, which skew cannot upset, with Bonferroni's correction."""
    if len(ours) < LEAST_FOR_A_VERDICT:
        return "too few runs"
    both, rng = np.append(ours, theirs), generator(0, 0, "verdict")
    totals = np.hstack(
        [rng.permuted(np.tile(both, (100, 1)), axis=1)[:, len(ours) :].sum(axis=1) for _ in range(SHUFFLES // 100)]
    )
    for word, as_extreme in (("better", totals >= theirs.sum()), ("worse", totals <= theirs.sum())):
        if (1 + as_extreme.sum()) / (1 + SHUFFLES) <= 0.025 / cells:
            return word
    return "agrees"


def _losses(run: Run, theirs: Floats) -> tuple[Floats, Floats]:
    """Each replication's squared error, or minus its total effect."""
    if run.design.traits.counts_total_effect:
        return -np.array([each.total_effect for each in run.replications]), -theirs
    looks = [each.looks[-1] for each in run.replications]
    return np.array([look.effects["model"][0].value - look.truth[0] for look in looks]) ** 2, theirs**2


def rerun_results() -> dict[tuple[str, str, str], list[float]]:
    """Each replication's error, or total effect, in the authors' own scripts: by scenario, estimand and method."""
    cells = defaultdict(list)
    with (files("ace_py.paper") / "data" / "authors_replications.csv").open() as file:
        for row in csv.DictReader(file):
            truth = 0.0 if row["scenario"] == "3" else float(row["truth"])
            cells[row["scenario"], row["estimand"], row["method"]].append(float(row["value"]) - truth)
    return cells


def rerun_figures() -> dict[tuple[str, str, str], dict[str, float]]:
    return {
        cell: mean_with_error("mean", values) if cell[0] == "3" else error_figures(values)
        for cell, values in rerun_results().items()
    }
