"""Long studies with covariates, through the command line, each call in a process of its own."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import ace_py as ace
from benchmarks.markdown import table
from benchmarks.timing import capped

TITLE = "Long studies"
COLUMNS, GIGABYTES = 10, 8


def _stored(folder, n):
    """A pool study with n outcomes, whose hyperparameters have been fitted."""
    rng, path = np.random.default_rng(n), folder / f"{n}.ace"
    x, treated = rng.normal(size=(n + 5000, COLUMNS)), rng.random(n) < 0.5
    y = np.sin(x[:n, 0]) + x[:n, 1] * x[:n, 2] / 2 + treated * (1 + (x[:n, 3] > 0)) + rng.normal(size=n)
    study = ace.Study(ace.Design("pool"), pool=pd.DataFrame(x).add_prefix("x").assign(id=range(len(x))), path=path)
    study.add({"id": range(n), "arm": np.where(treated, "treatment", "control"), "outcome": y})
    study.tell(study.ask(20).assign(outcome=rng.normal(size=20)))
    return path


def section():
    with tempfile.TemporaryDirectory() as name:
        rows = []
        for n in (1000, 9900, 199_900):
            path = _stored(Path(name), n)
            costs = [capped(GIGABYTES, "-m", "ace_py", command, path) for command in ("ask", "estimate", "report")]
            rows.append([f"{n:,}", *costs])
    return (
        f"Each study has {COLUMNS} covariates and 5,000 free units in its pool. The figures are the CPU time and the "
        f"peak memory of one call, on one thread, under a cap of {GIGABYTES} GB. The `ask` is for one unit, between "
        "refits.\n\n" + table(["Outcomes", "`ace ask`", "`ace estimate`", "`ace report`"], rows)
    )
