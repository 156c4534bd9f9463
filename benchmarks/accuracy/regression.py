"""How often `ace regress` raises a false alarm, and how often it catches a planted rise in RMSE."""

from dataclasses import replace

import numpy as np

from ace_py.simulation.catalogue import as_problem
from ace_py.simulation.experiment import Experiment, run_experiments
from ace_py.simulation.setup import design_for
from ace_py.simulation.workers import Execution
from ace_py.testing.baseline import SUITES
from ace_py.testing.baseline_file import stored_replications
from ace_py.testing.comparison import compare
from ace_py.testing.moved import Pairing
from ace_py.testing.regress import COVERAGE_MARGIN, MARGIN
from benchmarks.markdown import table

TITLE = "Regression checks"
PAIRS, TRIALS, RISE = 90, 200, 1.3
FULL, QUICK = SUITES["full"], SUITES["quick"]


def twin_runs(pairs):
    """For each case, pairs of replications on the same units and noise, with other random numbers."""
    twins = {}
    for seed, case in enumerate(FULL.cases):
        problem = as_problem(case.problem)
        design = design_for(problem, case.scenario, **case.settings)
        both = [Experiment(problem, design, case.n, pairs, seed, coins=coins) for coins in (0, 1)]
        twins[case.name] = list(zip(*map(stored_replications, both, run_experiments(both, Execution())), strict=True))
    return twins


def called_worse(twins, replications, planted, rng):
    pairings = []
    for name, pairs in twins.items():
        drawn = zip(rng.integers(len(pairs), size=replications), rng.integers(2, size=replications), strict=True)
        before, after = zip(*((pairs[pair][side], pairs[pair][1 - side]) for pair, side in drawn), strict=True)
        if name in planted:
            after = [replace(outcome, error=[RISE * error for error in outcome.error]) for outcome in after]
        pairings.append(Pairing(name, 0, range(3), before, after))
    return any(record["verdict"] == "worse" for record in compare(pairings, MARGIN, COVERAGE_MARGIN, 0.95))


def section(pairs: int = PAIRS, trials: int = TRIALS) -> str:
    twins, rng = twin_runs(pairs), np.random.default_rng(1)
    estimating = [case.name for case in FULL.cases if case.scenario not in ("targeting", "bandit")]
    rows = []
    for change, replications, planted in (
        ("Random numbers alone", QUICK.replications, lambda: ()),
        ("Random numbers alone", FULL.replications, lambda: ()),
        ("And RMSE up 30%", FULL.replications, lambda: estimating),
        ("And RMSE up 30% in just one case", FULL.replications, lambda: [rng.choice(estimating)]),
    ):
        worse = sum(called_worse(twins, replications, planted(), rng) for _ in range(trials))
        rows.append([change, replications, f"{worse} of {trials}"])
    return (
        f"Each case of the full suite is run {pairs} times with two sets of random numbers. A trial draws its "
        "replications from those pairs with replacement, tosses a coin for which half of each is the baseline, and "
        f"applies `ace regress`'s test. A rise is planted by multiplying the errors by {RISE}.\n\n"
        + table(["Change", "Replications in a case", "Called worse"], rows)
    )
