"""How the cost grows: with the pool, the population, the outcomes, the journal and the workers."""

import resource
import shutil
import subprocess
import sys
from functools import partial
from time import perf_counter, process_time
from unittest.mock import patch

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import ace_py as ace
from ace_py.allocation.coin import draw_arm
from ace_py.gp import linalg
from ace_py.inference.effects import estimates
from ace_py.study.journal import FileJournal, Journal, load_entries
from benchmarks.engines import outcome, running_engine
from benchmarks.markdown import table
from benchmarks.runner import capped, least_seconds, scratch, section, sized, timed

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


def _stored(folder, n):
    """A pool study with n outcomes, whose hyperparameters have been fitted."""
    rng, path = np.random.default_rng(n), folder / f"{n}.ace"
    x, treated = rng.normal(size=(n + 5000, COLUMNS)), rng.random(n) < 0.5
    y = np.sin(x[:n, 0]) + x[:n, 1] * x[:n, 2] / 2 + treated * (1 + (x[:n, 3] > 0)) + rng.normal(size=n)
    study = ace.Study(ace.Design("pool"), pool=pd.DataFrame(x).add_prefix("x").assign(id=range(len(x))), path=path)
    study.add({"id": range(n), "arm": np.where(treated, "treatment", "control"), "outcome": y})
    study.tell(study.ask(20).assign(outcome=rng.normal(size=20)))
    return path


@section("long", "Long studies")
def long_studies():
    gigabytes, rows = 8, []
    with scratch() as folder:
        for n in sized((1000, 9900, 199_900), (40,)):
            path = _stored(folder, n)
            costs = [capped(gigabytes, "-m", "ace_py", command, path) for command in ("ask", "estimate", "report")]
            rows.append([f"{n:,}", *costs])
    return (
        f"Each study has {COLUMNS} covariates and 5,000 free units in its pool. The figures are the CPU time and the "
        f"peak memory of one call, on one thread, under a cap of {gigabytes} GB. The `ask` is for one unit, between "
        "refits.\n\n" + table(["Outcomes", "`ace ask`", "`ace estimate`", "`ace report`"], rows)
    )


def write_history(path, units):
    """The entries that `ask` and `tell` would write. With equal chances, no decision has to be worked out."""
    study = ace.Study(ace.Design("bandit", better="higher", method="uniform"), seed=1)
    journal, ids, chances = Journal(load_entries(study.dump())), list(map(str, range(1, units + 1))), [0.5, 0.5]
    journal.append("arrivals", {"ids": ids, "numbered": True, "count": units, "extras": [], "covariates": []})
    for row, y in enumerate(np.random.default_rng(0).normal(size=units).tolist()):
        unit = {"row": row, "id": ids[row], "arm": draw_arm(1, row, chances)}
        journal.append("assign", unit | {"probabilities": chances, "step": row})
        if row % 5 == 0:
            journal.append("tell", unit | {"outcome": y})
    FileJournal.create(path, journal.entries)


def _ask_and_tell(path):
    asked = []
    ask = least_seconds(lambda: asked.extend(ace.Study.open(path).ask().id), 1)
    return ask, least_seconds(lambda: ace.Study.open(path).tell({"id": asked, "outcome": [0.5]}), 1)


@section("long_bandit", "A long stored bandit")
def long_bandit():
    sizes = 1000, 1_000_000 // FEWER
    with scratch() as folder:
        paths = [folder / f"{units}.ace" for units in sizes]
        for path, units in zip(paths, sizes, strict=True):
            write_history(path, units)
        # The sizes take turns, so that a change in the machine's load falls on them alike.
        first, *later = np.array([list(map(_ask_and_tell, paths)) for _ in range(21)])
        rows = [
            [f"{units:,}", *(f"{1000 * each:.1f} ms" for each in best), f"{whole:.2g} s", f"{size / 1e6:.1f} MB"]
            for units, best, whole, size in zip(
                sizes, np.min(later, axis=0), first[:, 0], [path.stat().st_size for path in paths], strict=True
            )
        ]
    return (
        "The study has no covariates, gives its arms equal chances, and knows one y in five. Each call opens the "
        "file and asks for one unit, or tells one outcome. Times are CPU time, the best of 20, without Python's start. "
        "Any other call reads the whole journal. So does the first `ask` after an upgrade or a correction, which saves "
        "the summary again.\n\n" + table(["Units so far", "`ask`", "`tell`", "`ask` with no summary", "File"], rows)
    )


def _wall_seconds(work, repeats=3):
    """The best of a few runs, by the clock."""
    times = []
    for _ in range(repeats):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return min(times)


def _python(*arguments):
    return _wall_seconds(lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True), 1)


def _pool(size):
    rng = np.random.default_rng(0)
    numbers = {f"x{column}": rng.normal(size=size) for column in range(4)}
    return {"id": np.arange(size), **numbers, "site": rng.choice(["north", "south", "east"], size)}


def _run(study, units, batch):
    rng = np.random.default_rng(1)
    for _ in range(units // batch):
        asked = study.ask(batch)
        study.tell(asked.assign(outcome=rng.normal(size=batch) + (asked.arm == "treatment")))


def _start_up(folder):
    """An ask between refits, and one that refits."""
    rows = []
    for name, batch in (("", 1), (", refitting", 200)):
        path = folder / f"start{batch}.ace"
        _run(ace.Study(ace.Design("pool"), pool=_pool(10_000), seed=1, path=path), 200, batch)
        pairs = [
            (
                _python("-m", "ace_py", "ask", str(shutil.copy(path, folder / "copy.ace"))),
                _python("-c", "import numpy, scipy.linalg, pandas"),
            )
            for _ in range(sized(5, 1))
        ]
        work = f"`ace ask`: 200 units, a pool of 10,000{name}; beside importing NumPy, `scipy.linalg` and pandas"
        rows.append((work, *np.min(pairs, axis=0)))
    return rows


def _journal(folder, units):
    path = folder / f"journal{units}.ace"
    _run(ace.Study(ace.Design("bandit", better="higher"), seed=1, path=path), units, 100)
    return _wall_seconds(lambda: ace.Study.open(path).ask())


def _creation(folder, size):
    path, pool = folder / f"pool{size}.ace", _pool(size)
    create = partial(ace.Study, ace.Design("pool"), pool=pool, seed=1, path=path)
    return _wall_seconds(lambda: (path.unlink(missing_ok=True), create())), _wall_seconds(
        lambda: ace.Study.open(path).ask()
    )


@section("stored_study", "Stored studies")
def stored_study():
    with scratch() as folder:
        large, small = _creation(folder, 2_000_000 // FEWER), _creation(folder, 200_000 // FEWER)
        rows = [
            *_start_up(folder),
            (
                "Open and ask: a bandit of 5,000 units; beside 500",
                _journal(folder, sized(5000, 200)),
                _journal(folder, 500),
            ),
            ("Create: a pool of 2 million; beside 200,000", large[0], small[0]),
            ("Open and ask: a pool of 2 million; beside 200,000", large[1], small[1]),
        ]
    return "Wall time, the best of 3 to 5 runs. Pools have four numbers and one category.\n\n" + table(
        ["Work", "Seconds", "Beside", "Ratio"],
        [(work, f"{ours:.3f}", f"{other:.3f}", f"{ours / other:.1f}x") for work, ours, other in rows],
    )


@section("workers", "Two workers against one")
def workers():
    rows, default = [], 50
    for replications in sized((480, default), (2,)):
        command = "-m", "ace_py", "simulate", "franke", "--seed", "1", "--replications", str(replications), "--jobs"
        one, two = (_python(*command, jobs) for jobs in "12")
        rows.append([replications, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}x"])
    return (
        "Wall time of `ace simulate franke --jobs J`, which runs ACE and random assignment, from the start of the "
        f"process to its end. So it includes starting the workers. {default} replications is the default.\n\n"
        + table(["Replications", "One worker (s)", "Two workers (s)", "Throughput"], rows)
    )


@section("report", "The report")
def report():
    rows, covariates = [], 5
    for pool, outcomes in sized(((500, 100), (10_000, 2_000), (1_000_000, 500)), ((100, 20),)):
        rng = np.random.default_rng(0)
        x = rng.standard_normal((covariates, pool))
        columns = {"id": np.arange(pool), **{f"x{index}": column for index, column in enumerate(x)}}
        study = ace.Study(ace.Design("pool", method="random"), pool=columns, seed=1)
        asked = study.ask(outcomes)
        x = x[:, asked["id"].astype(int)]
        y = np.sin(x[0]) + (asked["arm"] == "treatment") * (1 + x[1]) + rng.standard_normal(outcomes)
        study.tell(asked.assign(outcome=y))
        with scratch() as folder:
            seconds, page = timed(ace.report, study, folder / "report.html")
            rows.append([f"{pool:,}", f"{outcomes:,}", f"{seconds:.1f} s", f"{page.stat().st_size / 1e6:.1f} MB"])
    method = f"CPU time of `ace.report` for a pool study with {covariates} covariates."
    return f"{method}\n\n{table(['Pool', 'Outcomes', 'Time', 'Page'], rows)}"


POOL, COVARIATES, BEFORE, STEPS = 10_000 // sized(1, 50), 5, 100, sized(50)
TYPES = {
    "continuous": ({}, lambda y, u: {"outcome": y}),
    "binary": ({}, lambda y, u: {"outcome": y > 0}),
    "count": ({}, lambda y, u: {"outcome": np.floor(u * np.exp(1 + y / 2)), "exposure": u}),
    "ordinal": ({"levels": range(5)}, lambda y, u: {"outcome": np.digitize(y, [-1, 0, 1, 2])}),
    "time-to-event": (
        {"horizon": 2},
        lambda y, u: {"outcome": np.minimum(np.exp(y), 4 * u), "event": np.exp(y) < 4 * u},
    ),
}


def _ask_and_tell_seconds(name):
    (settings, result), rng = TYPES[name], np.random.default_rng(0)
    x = rng.standard_normal((COVARIATES, POOL))
    pool = {"id": np.arange(POOL), **{f"x{index}": column for index, column in enumerate(x)}}
    study, seconds = ace.Study(ace.Design("pool", outcome_type=name, **settings), pool=pool, seed=1), []
    for size in [BEFORE, *[1] * (STEPS + 1)]:
        start = process_time()
        asked = study.ask(size)
        y = x[0, asked.id.astype(int)] + 0.5 * (asked.arm == "treatment").to_numpy() + rng.standard_normal(size)
        told = {"id": asked.id.to_numpy(), **result(y, rng.uniform(0.2, 1, size))}
        study.tell(told)
        if "event" in told and not told["event"][0]:
            study.tell({"id": told["id"][:1], "outcome": told["outcome"][:1] + 0.5, "event": [0]})
        seconds.append(process_time() - start)
    return np.median(seconds[2:]), np.mean(seconds[2:])


@section("outcome_types", "Types of outcome")
def outcome_types():
    found = {name: _ask_and_tell_seconds(name) for name in TYPES}
    rows = [
        [
            name,
            *(
                f"{1e3 * own:.1f} ms ({own / plain:.1f}x)"
                for own, plain in zip(times, found["continuous"], strict=True)
            ),
        ]
        for name, times in found.items()
    ]
    return (
        f"CPU time of one `ask` and its `tell`, on a pool of {POOL:,} with {COVARIATES} covariates, over {STEPS} units "
        f"after the first {BEFORE}. The mean includes refits. Each censored time is then updated once, and that counts "
        "too. In brackets is the ratio to a continuous outcome.\n\n" + table(["Outcome", "Median", "Mean"], rows)
    )
