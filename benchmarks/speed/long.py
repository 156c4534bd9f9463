"""Long studies with covariates, through the command line, each call in a process of its own."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import ace_py as ace
from benchmarks.markdown import table

TITLE = "Long studies"
COLUMNS, MEMORY = 10, 8 * 2**30


def _stored(folder, n):
    """A pool study with n outcomes, whose hyperparameters have been fitted."""
    rng, path = np.random.default_rng(n), folder / f"{n}.ace"
    x, treated = rng.normal(size=(n + 5000, COLUMNS)), rng.random(n) < 0.5
    y = np.sin(x[:n, 0]) + x[:n, 1] * x[:n, 2] / 2 + treated * (1 + (x[:n, 3] > 0)) + rng.normal(size=n)
    study = ace.Study(ace.Design("pool"), pool=pd.DataFrame(x).add_prefix("x").assign(id=range(len(x))), path=path)
    study.add({"id": range(n), "arm": np.where(treated, "treatment", "control"), "outcome": y})
    study.tell(study.ask(20).assign(outcome=rng.normal(size=20)))
    return path


def _run(*arguments):
    """CPU seconds, and the peak memory in MB."""
    process = subprocess.Popen(
        [sys.executable, "-m", "ace_py", *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY)),
    )
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return f"{used.ru_utime + used.ru_stime:.1f} s, {used.ru_maxrss / 1024:,.0f} MB"


def section():
    with tempfile.TemporaryDirectory() as name:
        rows = []
        for n in (1000, 9900, 199_900):
            path = _stored(Path(name), n)
            rows.append([f"{n:,}", *(_run(command, path) for command in ("ask", "estimate", "report"))])
    return (
        f"Each study has {COLUMNS} covariates and 5,000 free units in its pool. The figures are the CPU time and the "
        "peak memory of one call, on one thread, under a cap of 8 GB. The `ask` is for one unit, between refits.\n\n"
        + table(["Outcomes", "`ace ask`", "`ace estimate`", "`ace report`"], rows)
    )
