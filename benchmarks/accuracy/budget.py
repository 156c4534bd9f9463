"""What planning the rest of the budget gains, and what it costs."""

from time import process_time

import numpy as np

import ace_py as ace
from benchmarks.markdown import table

TITLE = "Planning the budget"
REPLICATIONS, UNITS, FLOORS = 120, 100, (0, 0.2)


def _study(budget, floor, seed):
    """The error, whether the interval covers, and the CPU seconds."""
    start = process_time()
    found = ace.simulate(
        "franke", "pool", methods="ace", budget=budget, n=UNITS, floor=floor, replications=1, seed=seed, jobs=1
    )
    record = found.records()[0]
    return record["bias"], record["coverage"], process_time() - start


def section():
    rows, methods = [], {"One at a time": 1, "Planned": UNITS}  # A budget of 1 leaves nothing to plan.
    _study(UNITS, 0, 0)  # Imports are not timed.
    for floor in FLOORS:
        # The methods take turns, so that a busy machine slows both alike.
        found = np.array([[_study(each, floor, seed) for each in methods.values()] for seed in range(REPLICATIONS)])
        for name, (error, covered, seconds) in zip(methods, found.transpose(1, 2, 0), strict=True):
            rmse = np.sqrt(np.mean(error**2))
            se = (error**2).std(ddof=1) / REPLICATIONS**0.5 / 2 / rmse
            time = seconds.sum() / found[:, 0, 2].sum()
            rows.append([floor, name, f"{1000 * rmse:.2f} ± {1000 * se:.2f}", f"{covered.mean():.1%}", f"{time:.2f}"])
    return (
        f"The paper's Scenario 2A: {UNITS} units from a pool of 500, on the Franke function, by `ace` with the default "
        f"model. Each row has the same {REPLICATIONS} pools. RMSE is x 1000, ± one Monte Carlo standard error. CPU "
        "time is relative to choosing one unit at a time.\n\n"
        + table(["Floor", "Units are chosen", "RMSE", "Coverage", "CPU time"], rows)
    )
