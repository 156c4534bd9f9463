"""What every benchmark runs on: named sections, grids of replications, and timers.

To add one, put a function under `@section` in any file of `accuracy/` or `speed/`. It returns Markdown:

    @section("coin", "A fair coin")
    def coin():
        found = grid(one_study, {"Small": (30,), "Large": (300,)}, sized(1000))  # one_study(seed, n) gives a dict.
        return table(["Study", "Coverage"], [[name, share(each["covers"])] for name, each in found.items()])
"""

import os
import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
from joblib import Parallel, delayed

import ace_py as ace
from ace_py.errors import NoAnswer
from ace_py.gp.linalg import one_thread
from ace_py.inference.effects import estimates

ROOT = Path(__file__).parents[1]
TINY = bool(os.environ.get("ACE_BENCH_TINY"))
"""Whether to run at a size that only shows that the benchmark works. Other processes inherit it."""
SECTIONS = {}
"""By name: the title, and the function that measures it."""


def section(name, title):
    def register(measure):
        SECTIONS[name] = title, measure
        return measure

    return register


def sized(full, tiny=2):
    return tiny if TINY else full


def repeat(study, seeds, *arguments):
    """`study(seed, *arguments)` for these seeds, or so many, on all the cores. It gives a dictionary of numbers.

    The result has an array for each key, with NaN where a replication had no such number.
    """
    seeds = range(seeds) if isinstance(seeds, int) else seeds
    results = Parallel(sized(-1, 1))(delayed(_on_one_thread)(study, seed, *arguments) for seed in seeds)
    names = dict.fromkeys(name for result in results for name in result)
    return {name: np.array([result.get(name, np.nan) for result in results], float) for name in names}


def grid(study, cells, seeds):
    """`repeat` for each of the `cells`, which map a name to the study's arguments."""
    return {name: repeat(study, seeds, *arguments) for name, arguments in cells.items()}


def _on_one_thread(study, *arguments):
    with one_thread():
        return study(*arguments)


def simulated(problem, scenario, **settings):
    """`ace.simulate`, by default of the scenario's own method with the seed 1."""
    return ace.simulate(problem, scenario, **{"methods": None, "seed": 1, "jobs": sized(None, 1)} | settings)


def judged(name, effect, truth):
    """An effect's figures for `repeat`, under the keys (name, "error"), (name, "half-width") and (name, "covers")."""
    return {
        (name, "error"): effect.value - truth,
        (name, "half-width"): (effect.upper - effect.lower) / 2,
        (name, "covers"): effect.lower <= truth <= effect.upper,
    }


def estimated(name, truth, design, data, estimator, **options):
    """`judged` for the one effect that the estimator gives, and nothing if it has no answer."""
    try:
        (effect,) = estimates(design, data, estimator=estimator, **options)
    except NoAnswer:
        return {}
    return judged(name, effect, truth)


def share(happened):
    """With its Monte Carlo error, in points."""
    mean = np.mean(happened)
    return f"{mean:.1%} ± {100 * (mean * (1 - mean) / len(happened)) ** 0.5:.1f}"


def coverage_error(replications):
    """The Monte Carlo error of a coverage of 95%, in points."""
    return f"{100 * (0.95 * 0.05 / replications) ** 0.5:.1f}"


def rmse(errors):
    """The root mean square, and its Monte Carlo error."""
    squares = np.square(errors)
    return squares.mean() ** 0.5, squares.std(ddof=1) / (4 * squares.sum()) ** 0.5


def timed(work, *arguments, **settings):
    """The CPU seconds of one call, and its result."""
    start = process_time()
    result = work(*arguments, **settings)
    return process_time() - start, result


def least_seconds(work, repeats=3):
    """The CPU time of the best of a few runs."""
    return min(timed(work)[0] for _ in range(repeats))


def process_cost(*arguments, **options):
    """The CPU seconds and the peak megabytes of a Python process with these arguments, on one thread."""
    command, environment = [sys.executable, *map(str, arguments)], os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment, **options)
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def capped(gigabytes, *arguments):
    """`process_cost` in words, under a cap on memory."""
    cost = process_cost(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (gigabytes * 2**30,) * 2))
    return "{:.1f} s, {:,.0f} MB".format(*cost)


@contextmanager
def scratch():
    """A temporary folder."""
    with TemporaryDirectory() as name:
        yield Path(name)
