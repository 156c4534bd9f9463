"""The paper's experiments with its model and settings, beside its tables and a rerun of its scripts."""

import csv
from collections import defaultdict
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any

import numpy as np

from ace_py import checks
from ace_py.allocation.coin import generator
from ace_py.design.scenarios import SCENARIOS
from ace_py.gp.linalg import Floats
from ace_py.paper.franke import franke, paper_sizes
from ace_py.simulation.experiment import Experiment
from ace_py.simulation.results import Run, Tabular, error_figures, mean_with_error
from ace_py.simulation.setup import set_up
from ace_py.simulation.simulate import name_of, resolve_seed, run_each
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

YOURS = "yours"
LEAST_FOR_A_VERDICT = 10
"""Replications. Fewer could agree with almost anything."""
SHUFFLES = 10_000


@dataclass(frozen=True, repr=False)
class Reproduction(Tabular):
    runs: dict[tuple[str, str, str], Run]
    """By scenario, estimand and method, which is `YOURS` for a user's own."""
    seed: int

    def records(self) -> list[dict[str, Any]]:
        """Our figures, the paper's and the rerun's. The verdicts hold together at 95%."""
        rerun, results, records = rerun_figures(), rerun_results(), []
        for (scenario, estimand, method), run in self.runs.items():
            record = {"paper_scenario": PAPER_NAMES[scenario], **run.records()[0]}
            if printed := PAPER[scenario, estimand].get(method):
                record |= {"paper_bias": round(printed[0] / 1000, 5), "paper_rmse": round(printed[1] / 1000, 5)}
            if theirs := rerun.get(cell := (PAPER_NAMES[scenario], record["estimand"], method)):
                record |= {f"rerun_{name}": value for name, value in theirs.items()}
                record["verdict"] = verdict(*_losses(run, np.array(results[cell])), cells=len(results))
            records.append(record)
        return records


def reproduce(
    replications: int = 50,
    seed: int = 1,
    jobs: int | None = None,
    progress: bool = False,
    *,
    method: Any = None,
    model: Any = None,
) -> Reproduction:
    """Run every cell of the paper's Tables 3 and 4 and Figure 4.

    Each has so many `replications`, from this `seed`, in so many `jobs`, with a `progress` bar if asked.
    Your own `method` or `model` is one more row of each table, on the same units. The other of the two is the paper's.
    A method by name runs in the scenarios that have it. A plug-in aims at precision, so it is left out of Figure 4.

    Returns
    -------
    Reproduction
        It prints our figures beside the paper's.

    Examples
    --------
    >>> print(ace.reproduce(replications=50))  # doctest: +SKIP
    """
    execution, seed, experiments = Execution(jobs, progress=progress), resolve_seed(seed), {}
    if isinstance(method, str):
        method = checks.one_of("method", method, {name: None for each, _ in PAPER for name in SCENARIOS[each].methods})
    for (scenario, estimand), methods in PAPER.items():
        rows, traits = {name: (name, "paper") for name in methods}, SCENARIOS[scenario]
        fits = method in traits.methods if isinstance(method, str) else method is None or not traits.seeks_outcomes
        if fits and (method is not None or model is not None):
            rows[YOURS] = list(methods)[-1] if method is None else method, "paper" if model is None else model
        for name, row in rows.items():
            settings = {"method": row[0], "model": row[1], "estimand": estimand, "floor": 0}
            design, n = set_up(franke(), scenario, settings)[0], paper_sizes(scenario, estimand)[0]
            # As in `simulate`, the study knows its size. The paper's model makes no use of that.
            design = replace(design, budget=n)
            experiments[scenario, estimand, name] = Experiment(
                franke(), design, n, replications, seed, redraw_warmup=True
            )
    runs = dict(zip(experiments, run_each(list(experiments.values()), execution), strict=True))
    for cell, run in runs.items():  # A design drops a model that it has no use for.
        runs[cell] = replace(
            run, labels={**run.labels, "model": name_of(model if cell[2] == YOURS and model else "paper")}
        )
    return Reproduction(runs, seed)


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
