"""The time of a decision in a search for the best arm."""

from time import process_time

import numpy as np

import ace_py as ace
from ace_py.data.tables import Units
from ace_py.gp.linalg import one_thread
from ace_py.simulation.loop import advance, start
from benchmarks.markdown import table
from benchmarks.runner import section, sized


@section("best_arm", "A decision among 50 arms, with 5,000 units and 20 covariates")
def speed():
    rng, times = np.random.default_rng(0), []
    x = rng.normal(size=(sized(5000, 50), 20))
    y = x[:, :1] + rng.normal(size=(len(x), 50)) + rng.normal(0, 0.3, 50)
    design = ace.Design("paired", method="best-arm", better="higher", arms=[f"arm {each}" for each in range(50)])
    engine = start(design, 0, Units(x), None)
    for runs in range(1, sized(500, 110) + 1):
        began = process_time()
        with one_thread():
            advance(engine, Units(y[:0]), runs, lambda row, arm: (arm, y[row, arm]))
        times.append(1000 * (process_time() - began))
    figures = [f"{each:.1f}" for each in np.quantile(times, [0.5, 0.95, 1])]
    return table(["Runs", "Median CPU ms", "95th percentile", "Slowest, with a refit"], [[len(times), *figures]])
