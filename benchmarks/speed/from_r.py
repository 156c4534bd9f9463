"""What the R package adds to Python's time, and its drop-in beside the authors' unmodified function."""

import os
import subprocess
from pathlib import Path

import click
import numpy as np

from ace_py.paper.franke import paper_sizes
from benchmarks.markdown import table
from benchmarks.peers import RSCRIPT, authors_script, r_numbers
from benchmarks.runner import ROOT, scratch, section, sized

PYTHON = RSCRIPT.with_name("python")
STUDIES = sized({100: 60, 10_000: 100, 100_000: 20}, {100: 10})
"""Each pool's size, and how many units are asked for and told, one at a time."""
REPEATS, THEIR_REPLICATIONS, OUR_REPLICATIONS = sized((3, 2, 15), (2, 1, 1))

# Both sides read the same pool and tell the same outcomes, so they make the same decisions.
IN_PYTHON = """
import sys, time
import pandas as pd
import ace_py as ace

def once(pool, steps):
    effects, start = pool["x1"].to_numpy(), time.process_time()
    study = ace.Study(ace.Design("pool"), pool=pool, seed=1)
    begun = time.process_time()
    for step in range(steps):
        batch = study.ask()
        batch["outcome"] = step % 7 / 7 + effects[int(batch["id"][0]) - 1] * (batch["arm"][0] == "treatment")
        study.tell(batch)
    return begun - start, (time.process_time() - begun) / steps

pools = [(pd.read_csv(path), int(steps)) for path, steps in zip(sys.argv[2::2], sys.argv[3::2])]
once(*pools[0])
for pool in pools:
    print(*map(min, zip(*(once(*pool) for _ in range(int(sys.argv[1]))))))
"""
ATTACH = """
given <- commandArgs(TRUE)
Sys.setenv(RETICULATE_PYTHON = given[1])
cat(system.time(library(acecausal, lib.loc = given[2]))[["elapsed"]], "")
cat(system.time(ace_ask(ace_study("pool", data.frame(id = 1:3, age = c(30, 40, 70)))))[["elapsed"]], "")
given <- given[-(1:2)]
"""
IN_R = """
once <- function(pool, steps) {
  c(seconds(study <- ace_study("pool", pool, seed = 1)), seconds(for (step in seq_len(steps) - 1) {
    batch <- ace_ask(study)
    batch$outcome <- step %% 7 / 7 + pool$x1[as.integer(batch$id)] * (batch$arm == "treatment")
    ace_tell(study, batch)
  }) / steps)
}
studies <- matrix(given[-1], 2)
invisible(once(read.csv(studies[1, 1]), as.integer(studies[2, 1])))
for (each in asplit(studies, 2)) {
  pool <- read.csv(each[1])
  cat(apply(replicate(as.integer(given[1]), once(pool, as.integer(each[2]))), 1, min), "")
}
"""
DROP_IN = """
sizes <- as.numeric(given[2:6])
population <- unname(as.matrix(read.csv("ace_py/paper/data/test_points.csv")))
case <- list(scenario = "pool", estimand = "ate", n = sizes[1], warmup = sizes[2], units = sizes[3], noise = 0)
theirs <- function(seed) run_script(given[1], "Simulation2_VR", c(case, seed = seed), population)
ours <- function(seed) {
  set.seed(seed)
  call_script(asNamespace("acecausal"), "Simulation2_VR", case, population, franke_callbacks(0))
}
invisible(ours(0))
cat(seconds(lapply(seq_len(sizes[4]), theirs)) / sizes[4], seconds(lapply(seq_len(sizes[5]), ours)) / sizes[5])
"""


def _pool(folder, size):
    path = Path(folder, f"{size}.csv")
    rows = np.column_stack([np.arange(1, size + 1), np.random.default_rng(0).random((size, 4))])
    np.savetxt(path, rows, ["%d"] + ["%.4f"] * 4, ",", header="id,x1,x2,x3,x4", comments="")
    return path


def _run(*command):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(list(map(str, command)), cwd=ROOT, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(done.stderr)
    return done.stdout


@section("from_r", "From R")
def from_r():
    script = authors_script()
    if not (ROOT / ".renv" / ".installed").exists():
        raise click.ClickException("This section needs R. Build it with `make .renv/.installed`.")
    with scratch() as folder:
        _run(RSCRIPT.with_name("R"), "CMD", "INSTALL", "--no-docs", "--no-test-load", "-l", folder, "r_package")
        _run(PYTHON, "-m", "compileall", "-q", folder)  # As the first use would.
        studies = [part for size, steps in STUDIES.items() for part in (_pool(folder, size), steps)]
        in_python = np.array(_run(PYTHON, "-c", IN_PYTHON, REPEATS, *studies).split(), float).reshape(-1, 2)
        attach, first_call, *in_r = r_numbers(ATTACH + IN_R, PYTHON, folder, REPEATS, *studies)
        sizes = (*paper_sizes("pool", "ate"), THEIR_REPLICATIONS, OUR_REPLICATIONS)
        *_, theirs, ours = r_numbers(ATTACH + DROP_IN, PYTHON, folder, script, *sizes)
    rows = []
    for (size, steps), r, python in zip(STUDIES.items(), np.reshape(in_r, (-1, 2)), in_python, strict=True):
        ratio = r[1] / python[1]
        times = (f"{1000 * seconds:.3g}" for seconds in (r[0], python[0], r[1], python[1]))
        rows.append((f"{size:,}", steps, *times, f"{ratio:.2f}x"))
    header = ["Pool", "Steps", "Start, R", "Start, Python", "Step, R", "Step, Python", "Ratio"]
    drop_in = [f"{theirs:.2f}", f"{ours:.3f}", f"{theirs / ours:.0f}x"]
    return (
        "CPU milliseconds on one thread to start a study in memory with 4 covariates, and for a step: one ask and one "
        f"tell, with data frames. Both sides use the same Python, and take the best of {REPEATS} runs. Once in each R "
        f"session, `library()` takes {attach:.2f} s, and the first study with its first ask, which starts Python, "
        f"{first_call:.1f} s by the clock.\n\n{table(header, rows)}\n\n"
        "CPU seconds for one replication of `Simulation2_VR` in Scenario 2A, with the same R callbacks: the mean of "
        f"{THEIR_REPLICATIONS} by the script in `ACE_AUTHORS_DIR`, and of {OUR_REPLICATIONS} by the drop-in.\n\n"
        + table(["Script", "Drop-in", "Faster"], [drop_in])
    )
