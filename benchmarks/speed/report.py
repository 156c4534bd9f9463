"""How long a report takes, from a small study to a very large one."""

import tempfile
import time
from pathlib import Path

import numpy as np

import ace_py as ace
from benchmarks.markdown import table

TITLE = "The report"
COVARIATES = 5
SIZES = ((500, 100), (10_000, 2_000), (1_000_000, 500))


def _study(pool: int, outcomes: int) -> "ace.Study":
    rng = np.random.default_rng(0)
    x = rng.standard_normal((COVARIATES, pool))
    columns = {"id": np.arange(pool), **{f"x{index}": column for index, column in enumerate(x)}}
    study = ace.Study(ace.Design("pool", method="random"), pool=columns, seed=1)
    asked = study.ask(outcomes)
    x = x[:, asked["id"].astype(int)]
    outcome = np.sin(x[0]) + (asked["arm"] == "treatment") * (1 + x[1]) + rng.standard_normal(outcomes)
    study.tell(asked.assign(outcome=outcome))
    return study


def section() -> str:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for pool, outcomes in SIZES:
            study, start = _study(pool, outcomes), time.process_time()
            page = ace.report(study, Path(folder) / "report.html")
            seconds, megabytes = time.process_time() - start, page.stat().st_size / 1e6
            rows.append([f"{pool:,}", f"{outcomes:,}", f"{seconds:.1f} s", f"{megabytes:.1f} MB"])
    method = f"CPU time of `ace.report` for a pool study with {COVARIATES} covariates."
    return f"{method}\n\n{table(['Pool', 'Outcomes', 'Time', 'Page'], rows)}"
