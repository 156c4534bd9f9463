"""The width that `ace plan` forecasts on IHDP, against the width that simulated studies then reach."""

import numpy as np

import ace_py as ace
from benchmarks.markdown import table, verdict
from benchmarks.real_data import ihdp, read

TITLE = "Planning"
FILES, WILD_FILES = range(1, 9), (9, 10)
REPLICATIONS, PILOT = 25, 100
SIZES = [50, 100]
TARGET = 0.2
SOURCES = (f"A pilot of {PILOT}", "The true noise and `explained`", "The true noise alone")


def widths(number, replications):
    """ACE's width at each size: reached, then as forecast from each of `SOURCES`."""
    data = read(f"ihdp/replicate_{number:02d}.csv")
    pool, shared = data.drop(columns=["y0", "y1", "mu0", "mu1"]), {"replications": replications, "seed": number}
    chosen, treated = data.sample(PILOT, random_state=number), np.arange(PILOT) % 2 == 1
    arms, outcomes = np.where(treated, "treatment", "control"), np.where(treated, chosen.y1, chosen.y0)
    studies = ace.simulate(ihdp(number), "pool", methods="ace", n=SIZES[-1], looks=SIZES, **shared)
    signal, stated = data[["mu0", "mu1"]].var().mean(), {"effect": 4, "noise": 1}
    pilot = {"id": chosen.id, "arm": arms, "outcome": outcomes}
    sources = ({"pilot": pilot}, {**stated, "explained": signal / (signal + 1)}, stated)
    plans = [ace.plan(pool, n=SIZES, **source, **shared) for source in sources]
    forecasts = [[point["width"] for point in plan.curves["ace"]] for plan in plans]
    return np.array([[2 * record["half_width"] for record in studies.records()], *forecasts])


def section(replications: int = REPLICATIONS) -> str:
    found = np.array([widths(number, replications) for number in (*FILES, *WILD_FILES)])
    rows = []
    for source, name in enumerate(SOURCES, 1):
        for position, n in enumerate(SIZES):
            misses, wild = np.split(found[:, source, position] / found[:, 0, position] - 1, [len(FILES)])
            within = np.abs(misses) <= TARGET
            spread, count = f"{misses.min():+.0%} to {misses.max():+.0%}", f"{within.sum()} of {len(within)}"
            rows.append([name, n, spread, count, verdict(within.all()), ", ".join(f"{miss:+.0%}" for miss in wild)])
    return (
        "The width that `ace plan` forecasts for ACE in the pool scenario, against the mean width that studies on "
        f"IHDP then reach, with {replications} replications each. The pilot is one random sample of the file, in "
        "balanced arms. The target is a miss of at most 20% in each of files 1 to 8. In files 9 and 10, the units' "
        "effects have standard deviations of 27 and 9 times the noise's.\n\n"
        + table(["Plan from", "Units", "Miss, files 1 to 8", "Within 20%", "Verdict", "Miss, files 9 and 10"], rows)
    )
