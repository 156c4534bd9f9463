"""Whether the arms keep equal shares when they do not differ, and leave them when their noise does."""

import numpy as np

import ace_py as ace
from benchmarks.markdown import table
from benchmarks.real_data import trials

TITLE = "The arms' shares"
N, REPLICATIONS = 100, 60


def _skewed(rng, x):
    return (rng.random((len(x), 2)) < 0.3) * rng.lognormal(0, 1, (len(x), 2)) * np.exp(0.3 * x[:, :1])


def section():
    problems = {
        "No effect; 70% zeros, and the rest log-normal": ace.Problem(
            lambda rng, size: rng.standard_normal((size, 3)), lambda x: np.zeros((len(x), 2)), _skewed
        ),
        "No effect; the sore throats of licorice_gargle": trials()["licorice_gargle"],
        "The second arm has three times the noise": "unequal-noise",
    }
    rows = []
    for name, problem in problems.items():
        (run,) = ace.simulate(problem, "arrivals", methods=None, n=N, replications=REPLICATIONS, seed=2, jobs=1).runs
        counts = np.array([result.arms.sum() for result in run.results])
        rows.append(
            [name, f"{counts.mean():.1f}", f"{counts.min()} to {counts.max()}", np.sum(np.abs(counts - 50) <= 10)]
        )
    return (
        f"This is how many of {N} arrivals the defaults give to the second arm, in {REPLICATIONS} studies.\n\n"
        + table(["Outcome", "Mean", "Range", "Studies with 40 to 60"], rows)
    )
