"""A study at each stated limit, in a process of its own under a cap on memory."""

import sys

import numpy as np
import pandas as pd

import ace_py as ace
from ace_py import limits
from ace_py.allocation.coin import draw_arm
from ace_py.study.journal import FileJournal, Journal, load_entries
from benchmarks.markdown import table
from benchmarks.runner import capped, scratch, section, sized

UNITS, ENROLLED, HISTORY = sized((limits.UNITS, limits.ENROLLED, limits.HISTORY), (2000, 100, 500))
GIGABYTES, BATCH = 16, 20
FEWER = sized(4000, 100)
"""Outcomes for the two slowest cases, which would take many minutes at their limit."""
PLAYED = UNITS // 5
WIDEST = limits.CELLS // limits.UNITS


def _write_history(path, units):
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


def _units(rng, count, columns=5):
    return pd.DataFrame(rng.normal(size=(count, columns))).add_prefix("x").assign(id=range(count))


def _finish(study, rng):
    """The first batch is a study's warm-up, so the second is chosen by the model."""
    for _ in range(2):
        study.tell(study.ask(BATCH).assign(outcome=rng.normal(size=BATCH)))
    study.estimate()


def largest_file(folder, rng):
    """Each cell takes eight bytes with its comma, and the ids a few fewer."""
    path, step = folder / "pool.csv", UNITS // 100
    with path.open("wb") as file:
        file.write(",".join(["id", *(f"x{column}" for column in range(1, WIDEST))]).encode() + b"\n")
        for first in range(0, UNITS, step):
            cells = rng.integers(ord("0"), ord("9") + 1, (step, WIDEST - 1, 8), np.uint8)
            cells[..., 0], cells[..., 2] = ord(","), ord(".")
            file.writelines(b"%d%b\n" % (id, row.tobytes()) for id, row in enumerate(cells, first))
    _finish(ace.Study(ace.Design("pool"), pool=ace.read_table(path), path=folder / "study.ace"), rng)


def widest(folder, rng):
    size = sized(5000, 1000)
    sizes = (limits.CATEGORIES, limits.CATEGORIES, 103)
    labels = {f"c{j}": [f"level {k}" for k in rng.permutation(size) % each] for j, each in enumerate(sizes)}
    pool = _units(rng, size, 497).assign(**labels)
    _finish(ace.Study(ace.Design("pool"), pool=pool, path=folder / "study.ace"), rng)


def _after_outcomes(folder, rng, count, **settings):
    study = ace.Study(ace.Design("pool", **settings), pool=_units(rng, count + 2000), path=folder / "study.ace")
    arms = rng.choice(["control", "treatment"], count)
    study.add({"id": range(count), "arm": arms, "outcome": rng.normal(size=count)})
    return study


def most_pending(folder, rng):
    study = ace.Study(ace.Design("arrivals"), path=folder / "study.ace")
    units = _units(rng, 100 + ENROLLED)
    study.tell(study.ask(arrivals=units[:100]).assign(outcome=rng.normal(size=100)))
    study.ask(arrivals=units[100:])


def paper_model(folder, rng):
    _finish(_after_outcomes(folder, rng, FEWER - 2 * BATCH, model="paper"), rng)


def space_filling(folder, rng):
    _finish(_after_outcomes(folder, rng, FEWER - 2 * BATCH, method="space-filling"), rng)


def longest_history(folder, rng):
    study = ace.Study(ace.Design("pool"), pool=_units(rng, 2000, 20), path=folder / "study.ace")
    history = _units(rng, HISTORY, 20).drop(columns="id")
    study.add_history(history.assign(outcome=np.sin(history.x0) + rng.normal(size=len(history))))
    _finish(study, rng)


def longest_bandit(folder, rng):
    _write_history(folder / "study.ace", PLAYED - 2 * BATCH)
    _finish(ace.Study.open(folder / "study.ace"), rng)


CASES = {
    largest_file: f"A pool of {UNITS:,} with {WIDEST} columns, from a CSV file of 2 GB",
    widest: "A pool of 5,000 with 500 covariates, which make 1,000 columns",
    most_pending: f"{ENROLLED:,} arrivals assigned at once after 100 outcomes, and left pending",
    paper_model: f"{FEWER:,} outcomes with the paper's model",
    space_filling: f"{FEWER:,} outcomes with `space-filling`",
    longest_history: f"A history of {HISTORY:,} with 20 covariates",
    longest_bandit: f"A bandit of {PLAYED:,} units with no covariates",
}


@section("at_limits", "At the limits")
def at_limits():
    rows = [(label, capped(GIGABYTES, "-m", __name__, case.__name__)) for case, label in CASES.items()]
    return (
        f"Each row makes its data, stores a study, asks for and tells two batches of {BATCH}, and estimates the "
        "effect. The row of pending units only asks. There are five covariates unless the row says otherwise. The "
        f"figures are the CPU time and the peak memory of all that, on one thread, under a cap of {GIGABYTES} GB. "
        f"The two rows of {FEWER:,} outcomes stop short of their limit of {ENROLLED:,}. Their time grows at most with "
        "the cube of that number, and their memory with its square. The bandit is at a fifth of its limit, and its "
        "time and memory grow in proportion to its units.\n\n" + table(["Study", "Time and memory"], rows)
    )


if __name__ == "__main__":
    with scratch() as folder:
        globals()[sys.argv[1]](folder, np.random.default_rng(1))
