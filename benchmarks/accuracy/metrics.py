"""Two rules with different aims, judged by both."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import ace_py as ace
from benchmarks.markdown import table

TITLE = "The mean effect or the effect curve"
REPLICATIONS, UNITS, BATCH = 150, 30, 5
SKEWED = ace.Problem(
    lambda rng, size: rng.lognormal(0, 0.6, (size, 4)),
    lambda x: np.column_stack([np.zeros(len(x)), x.sum(axis=1)]),
    noise=1.0,
    pool_size=200,
    name="skewed sum",
)


def section():
    case = ace.Case(SKEWED, "pool", UNITS, batch=BATCH)
    with TemporaryDirectory() as folder:
        path = Path(folder) / "ace.json"
        ace.baseline(path, "none", problems=case, metrics="pehe", replications=REPLICATIONS, jobs=1)
        found = ace.regress(path, problems=case, method="imse", metrics=["rmse", "pehe"], jobs=1)
    rows = [
        [name, f"{row['baseline']:.3f}", f"{row['current']:.3f}", row["change"], row["verdict"]]
        for name, row in zip(("RMSE of the mean effect", "Root PEHE"), found.readable(), strict=True)
    ]
    return (
        "`regress` compares `imse` with a baseline of `ace`, under the default model. The effect is the sum of four "
        f"log-normal covariates, and the noise is 1. Each of {REPLICATIONS} studies takes {UNITS} units from a pool of "
        f"200, in batches of {BATCH}.\n\n" + table(["Figure", "`ace`", "`imse`", "Change", "Verdict"], rows)
    )
