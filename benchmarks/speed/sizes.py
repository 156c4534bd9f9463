"""How the cost grows: with the pool, the population, the threads and the workers."""

import resource
import subprocess
import sys
from functools import partial
from time import perf_counter, process_time
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

import ace_py as ace
from ace_py.gp import linalg
from ace_py.inference.effects import estimates
from benchmarks.engines import outcome, running_engine
from benchmarks.markdown import table
from benchmarks.runner import least_seconds, section, sized

FEWER = sized(1, 40)
"""Every large size is divided by this."""
N, COLUMNS = 200, 10
MILLION = """
import resource, sys, time, numpy as np, ace_py as ace
rng, size = np.random.default_rng(1), int(sys.argv[1])
pool = {"id": np.arange(size), **{f"x{column}": rng.normal(size=size) for column in range(10)}}
study = ace.Study(ace.Design("pool"), pool=pool, seed=1)
outcomes = pool["x0"][:200] + rng.normal(size=200)
study.add({"id": np.arange(200), "arm": ["control", "treatment"] * 100, "outcome": outcomes})
start = time.perf_counter()
assert len(study.ask(20)) == 20
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9)
"""


def _step(engine):
    decision = engine.decide()
    engine.data.record(engine.data.run_of(decision.row), outcome(engine.data.x[decision.row], decision.arm))


def _between_refits():
    engine = running_engine(ace.Design("pool"), 100_000 // FEWER, COLUMNS, N)
    _step(engine)
    step = least_seconds(partial(_step, engine), 10)
    cache, vector = np.random.default_rng(0).random((N, 2 * 100_000 // FEWER)), np.ones(N)
    one_pass = least_seconds(lambda: vector @ cache, 10)
    work = "A step between refits, pool of 100,000; beside one product with the cached matrix"
    return _ratio(work, step, one_pass)


def _ask_and_estimate(pool, population):
    def work():
        engine = running_engine(ace.Design("pool"), pool, COLUMNS, N, population=population)
        engine.decide()
        estimates(engine.design, engine.data)

    return least_seconds(work, 2)


def _ratio(work, ours, other):
    return [work, f"{ours:.4f} s", f"{other:.4f} s", f"{ours / other:.1f}x"]


def _small_study():
    """Wall and CPU milliseconds, and page faults, for a study of 100 units from a pool of 500."""
    runs, wall, cpu, faults = (
        sized(20),
        perf_counter(),
        process_time(),
        resource.getrusage(resource.RUSAGE_SELF).ru_minflt,
    )
    for _ in range(runs):
        engine = running_engine(ace.Design("pool"), 500, 2, 0)
        for _ in range(100):
            _step(engine)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults
    return [
        f"{1000 * (perf_counter() - wall) / runs:.0f}",
        f"{1000 * (process_time() - cpu) / runs:.0f}",
        faults // runs,
    ]


@section("scale", "Large pools, threads and memory")
def scale():
    done = subprocess.run(
        [sys.executable, "-c", MILLION, str(10**6 // FEWER)], check=True, capture_output=True, text=True
    )
    seconds, gigabytes = map(float, done.stdout.split())
    with threadpool_limits(2):
        small = [["The default", *_small_study()]]
        with patch.object(linalg, "THREADED_FROM", 0):
            small.append(["BLAS left on two threads", *_small_study()])
        with patch.object(linalg, "BLOCK", 10**9):
            small.append(["Whole temporary arrays, not blocks", *_small_study()])
    with threadpool_limits(1):
        rows = [
            _between_refits(),
            _ratio(
                "Fit, ask and estimate, pool of 100,000; beside 10,000",
                *(_ask_and_estimate(size // FEWER, None) for size in (100_000, 10_000)),
            ),
            _ratio(
                "The same, population of 500,000; beside 50,000",
                *(_ask_and_estimate(1000, size // FEWER) for size in (500_000, 50_000)),
            ),
        ]
    work = "`ask(20)` from a pool of 1 million, which is its own population"
    rows.append([work, f"{seconds:.1f} s", "", f"peak {gigabytes:.2f} GB"])
    return (
        f"With {N} outcomes and {COLUMNS} covariates; CPU time on one thread, but wall time for the last row.\n\n"
        + table(["Work", "Time", "Beside", "Result"], rows)
        + "\n\nA study of 100 units from a pool of 500, in a process that allows two BLAS threads:\n\n"
        + table(["Setting", "Wall ms", "CPU ms", "Page faults"], small)
    )


def _wall_seconds(*arguments):
    start = perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return perf_counter() - start


@section("workers", "Two workers against one")
def workers():
    rows, default = [], 50
    for replications in sized((200, default), (2,)):
        command = "-m", "ace_py", "simulate", "franke", "--seed", "1", "--replications", str(replications), "--jobs"
        one, two = (_wall_seconds(*command, jobs) for jobs in "12")
        rows.append([replications, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}x"])
    return (
        "Wall time of `ace simulate franke --jobs J`, which runs ACE and random assignment, from the start of the "
        f"process to its end. So it includes starting the workers. {default} replications is the default.\n\n"
        + table(["Replications", "One worker (s)", "Two workers (s)", "Throughput"], rows)
    )
