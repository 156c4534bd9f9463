"""One call on a stored bandit, as its history grows."""

import tempfile
from pathlib import Path

import numpy as np

import ace_py as ace
from ace_py.study import commands
from benchmarks.markdown import table
from benchmarks.timing import least_seconds

TITLE = "A long stored bandit"
SIZES, BATCH = (1000, 100_000), 50_000


def _grown(path, units):
    """Equal chances make the history quickly. How the arms came about has no bearing on the time of a later call."""
    study, rng = ace.Study(ace.Design("bandit", better="higher", method="uniform"), path=path), np.random.default_rng(0)
    for _ in range(-(-units // BATCH)):
        ids = study.run(commands.ask, min(units, BATCH), None)["id"][::5]
        study.tell({"id": ids, "outcome": rng.normal(size=len(ids))})


def _calls(path, units):
    _grown(path, units)
    asked = []
    ask = least_seconds(lambda: asked.extend(ace.Study.open(path).ask().id), 20)
    tell = least_seconds(lambda: ace.Study.open(path).tell({"id": [asked.pop()], "outcome": [0.5]}), 20)
    return [f"{units:,}", f"{1000 * ask:.1f}", f"{1000 * tell:.1f}", f"{path.stat().st_size / 1e6:.1f}"]


def section():
    with tempfile.TemporaryDirectory() as folder:
        rows = [_calls(Path(folder, f"{units}.ace"), units) for units in SIZES]
    return (
        "The study has no covariates, gives its arms equal chances, and knows one outcome in five. Each call opens the "
        "file and asks for one unit, or tells one outcome. Times are CPU milliseconds, the best of 20, without "
        "Python's start.\n\n" + table(["Units so far", "`ask`", "`tell`", "File, in MB"], rows)
    )
