"""What `execute` adds to each run."""

from time import perf_counter

import numpy as np

import ace_py as ace
from benchmarks.markdown import table
from benchmarks.runner import scratch, section, sized, timed


def _outcome(unit, arm):
    return 3 * unit["x0"] + unit["x1"] * unit["x2"] + (arm == "treatment") * (unit["x3"] ** 2 + unit["id"] % 7 / 50)


def _cost(scenario, runs, function, options):
    x = np.random.default_rng(0).random((20, sized(10_000, 60)))
    pool = {"id": np.arange(x.shape[1])} | {f"x{number}": column for number, column in enumerate(x)}
    with scratch() as folder:
        study = ace.Study(ace.Design(scenario), pool=pool, seed=1, path=folder / "study.ace")
        began = perf_counter()
        seconds, result = timed(study.execute, function, runs, progress=False, **options)
        elapsed = perf_counter() - began
    assert result.made == runs and not result.failures
    return [f"{1000 * each / runs:.1f}" for each in (seconds, elapsed)]


@section("execution", "Executing a study")
def execution():
    cases = [
        ("A function", 100, _outcome, {}),
        ("A function", 400, _outcome, {}),
        ("A function, looking at the width", 100, _outcome, {"width": 1e-6}),
        ("A function, 2 jobs", 100, _outcome, {"jobs": 2}),
        ("A command", 100, ["printf", r"%s\n", "{arm}", "{id}"], {}),
        ("A function that the model fits exactly", 100, lambda unit, arm: unit["x0"], {}),
    ]
    rows = []
    for scenario in ("paired", "pool"):
        _cost(scenario, 12, _outcome, {})  # For the imports.
        rows += [[f"`{scenario}`", name, n, *_cost(scenario, sized(n, 12), *rest)] for name, n, *rest in cases]
    return (
        "A stored study with a pool of 10,000 and 20 covariates, whose runs take no time of their own. The times cover "
        "the whole call, with every fit and the final estimate. CPU time is that of the calling process.\n\n"
    ) + table(["Scenario", "Run by", "Runs", "CPU ms for each run", "Elapsed ms for each run"], rows)
