"""One call on a stored bandit, as its history grows."""

import tempfile
from pathlib import Path

import numpy as np
import pandas  # noqa: F401  (so that no timed call pays for the import)

import ace_py as ace
from ace_py.allocation.coin import draw_arm
from ace_py.study.journal import FileJournal, Journal, load_entries
from benchmarks.markdown import table
from benchmarks.timing import least_seconds

TITLE = "A long stored bandit"
SIZES, SEED = (1000, 1_000_000), 1


def write_history(path, units):
    """The entries that `ask` and `tell` would write. With equal chances, no decision has to be worked out."""
    study = ace.Study(ace.Design("bandit", better="higher", method="uniform"), seed=SEED)
    journal, ids, chances = Journal(load_entries(study.dump())), list(map(str, range(1, units + 1))), [0.5, 0.5]
    journal.append("arrivals", {"ids": ids, "numbered": True, "count": units, "extras": [], "covariates": []})
    for row, outcome in enumerate(np.random.default_rng(0).normal(size=units).tolist()):
        unit = {"row": row, "id": ids[row], "arm": draw_arm(SEED, row, chances)}
        journal.append("assign", unit | {"probabilities": chances, "step": row})
        if row % 5 == 0:
            journal.append("tell", unit | {"outcome": outcome})
    FileJournal.create(path, journal.entries)


def _ask_and_tell(path):
    asked = []
    ask = least_seconds(lambda: asked.extend(ace.Study.open(path).ask().id), 1)
    return ask, least_seconds(lambda: ace.Study.open(path).tell({"id": asked, "outcome": [0.5]}), 1)


def section():
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{units}.ace") for units in SIZES]
        for path, units in zip(paths, SIZES, strict=True):
            write_history(path, units)
        # The sizes take turns, so that a change in the machine's load falls on them alike.
        first, *later = np.array([list(map(_ask_and_tell, paths)) for _ in range(21)])
        rows = [
            [f"{units:,}", *(f"{1000 * each:.1f} ms" for each in best), f"{whole:.2g} s", f"{size / 1e6:.1f} MB"]
            for units, best, whole, size in zip(
                SIZES, np.min(later, axis=0), first[:, 0], [path.stat().st_size for path in paths], strict=True
            )
        ]
    return (
        "The study has no covariates, gives its arms equal chances, and knows one outcome in five. Each call opens the "
        "file and asks for one unit, or tells one outcome. Times are CPU time, the best of 20, without Python's start. "
        "Any other call reads the whole journal. So does the first `ask` after an upgrade or a correction, which saves "
        "the summary again.\n\n" + table(["Units so far", "`ask`", "`tell`", "`ask` with no summary", "File"], rows)
    )
