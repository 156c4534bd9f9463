"""The defaults beside the designs that a trialist would use."""

import numpy as np

import ace_py as ace
from benchmarks.markdown import table
from benchmarks.real_data import ihdp

TITLE = "Beside the trialists' designs"
REPLICATIONS, N, FILES = 40, 100, range(1, 9)
DESIGNS = {
    "ace, the default": {"methods": "ace"},
    "minimisation, ANCOVA": {"methods": "minimisation", "estimators": "ancova"},
    "atkinson, ANCOVA": {"methods": "atkinson", "estimators": "ancova"},
    "matching-on-the-fly, ANCOVA": {"methods": "matching-on-the-fly", "estimators": "ancova"},
    # A warm-up that lasts the whole study, with no floor, assigns in balanced pairs.
    "balanced, ANCOVA": {"methods": "ace", "estimators": "ancova", "warmup": N, "floor": 0},
    "balanced, difference in means": {"methods": "ace", "estimators": "difference", "warmup": N, "floor": 0},
}


def _squared_errors(problems, scenario, settings, replications):
    """(problems, replications). A seed gives every design the same units and noise."""
    runs = [
        ace.simulate(problem, scenario, n=N, replications=replications, seed=seed, **settings).runs[0]
        for seed, problem in enumerate(problems, 1)
    ]
    looks = [[result.looks[0] for result in run.results] for run in runs]
    return (
        np.array([[next(iter(look.effects.values()))[0].value - look.truth[0] for look in row] for row in looks]) ** 2
    )


def _mean_rmse(squares):
    """The mean over problems, and each replication's share in its error."""
    rmse = np.sqrt(squares.mean(axis=1, keepdims=True))
    return rmse.mean(), (squares / (2 * rmse)).mean(axis=0)


def _error(shares):
    return shares.std(ddof=1) / len(shares) ** 0.5


def _compare(problems, scenario, replications):
    """Each design's RMSE, and its error."""
    found = {
        name: _mean_rmse(_squared_errors(problems, scenario, design, replications)) for name, design in DESIGNS.items()
    }
    return {name: (rmse, _error(shares)) for name, (rmse, shares) in found.items()}


def section():
    files = [ihdp(number) for number in FILES]
    columns = {
        f"{title}, {scenario}": _compare(problems, scenario, replications)
        for title, problems, replications in (("IHDP", files, REPLICATIONS), ("Linear", ["linear"], 4 * REPLICATIONS))
        for scenario in ("arrivals", "pool")
    }
    rows = [[name, *(f"{c[name][0]:.3f} ± {c[name][1]:.3f}" for c in columns.values())] for name in DESIGNS]
    return (
        f"RMSE at n = {N}, on the same units and noise: the mean over IHDP files {FILES[0]} to {FILES[-1]} with "
        f"{REPLICATIONS} replications each, and the `linear` problem with {4 * REPLICATIONS:,}. "
        "Noise alone allows 0.20 in both. "
        "Files 5 to 8 played no part in choosing the defaults.\n\n" + table(["Design and estimator", *columns], rows)
    )
