"""What batches and late outcomes cost."""

import ace_py as ace
from benchmarks.markdown import table

TITLE = "Batches and late outcomes"
REPLICATIONS, UNITS = 60, 100
PROBLEMS = ("franke", "interactions")
CONDITIONS = ((1, 0), (10, 0), (50, 0), (1, 30), (50, 30), (1, 100))


def _figures(problem, method, batch, delay):
    options = {"n": UNITS, "replications": REPLICATIONS, "seed": 1, "metrics": "pehe", "jobs": 1}
    [found] = ace.simulate(problem, "pool", methods=method, batch=batch, delay=delay, **options).records()
    return [f"{found['rmse']:.3g} ± {found['rmse_se']:.2g}", f"{found['pehe']:.3g}", f"{found['coverage']:.0%}"]


def section():
    rows = [
        [f"`{problem}`", f"`{method}`", batch, delay, *_figures(problem, method, batch, delay)]
        for problem in PROBLEMS
        for method, conditions in (("ace", CONDITIONS), ("random", ((1, 0), (50, 30))))
        for batch, delay in conditions
    ]
    return (
        f"Each row is {REPLICATIONS} studies of {UNITS} units in the `pool` scenario, on the same units and noise, "
        "with the model's estimate once all the outcomes are in. The delay is the number of further units that are "
        f"enrolled before an outcome is known, so at {UNITS} the design sees no outcome at all. Random assignment "
        "reads no outcome, so no batch or delay changes it. The RMSE is given ± its Monte Carlo error, and the "
        "coverage's error is about 3 points.\n\n"
        + table(["Problem", "Method", "Batch", "Delay", "RMSE", "Root PEHE", "Coverage"], rows)
    )
