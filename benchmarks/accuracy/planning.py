"""The width that `ace plan` forecasts on IHDP, against the width that simulated studies then reach."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import ace_py as ace
from benchmarks.markdown import table, verdict

TITLE = "Planning"
FILES, REPLICATIONS, PILOT = range(1, 9), 30, 100
SIZES = [50, 100]
TARGET = 0.2


def widths(number, replications):
    """ACE's width at each size: reached, forecast from a pilot, and forecast from the stated noise."""
    data = pd.read_csv(Path(os.environ["ACE_DATA_DIR"]) / "ihdp" / f"replicate_{number:02d}.csv")
    pool, shared = data.drop(columns=["y0", "y1", "mu0", "mu1"]), {"replications": replications, "seed": number}
    chosen, treated = data.sample(PILOT, random_state=number), np.arange(PILOT) % 2 == 1
    arms, outcomes = np.where(treated, "treatment", "control"), np.where(treated, chosen.y1, chosen.y0)
    problem = ace.table_problem(data, ["y0", "y1"], ["mu0", "mu1"])
    studies = ace.simulate(problem, "pool", methods="ace", n=SIZES[-1], looks=SIZES, **shared)
    plans = [
        ace.plan(pool, n=SIZES, **source, **shared)
        for source in ({"pilot": {"id": chosen.id, "arm": arms, "outcome": outcomes}}, {"effect": 4, "noise": 1})
    ]
    forecasts = [[point["width"] for point in plan.curves["ace"]] for plan in plans]
    return np.array([[2 * record["half_width"] for record in studies.records()], *forecasts])


def section(files=FILES, replications: int = REPLICATIONS) -> str:
    if "ACE_DATA_DIR" not in os.environ:
        return "Not measured: `ACE_DATA_DIR` is not set."
    found = np.array([widths(number, replications) for number in files])
    rows = []
    for source, name in enumerate([f"A pilot of {PILOT}", "Stated noise, default `explained`"], 1):
        for position, n in enumerate(SIZES):
            reached, forecast = found[:, 0, position], found[:, source, position]
            misses = forecast / reached - 1
            within = np.abs(misses) <= TARGET
            spread, count = f"{misses.min():+.0%} to {misses.max():+.0%}", f"{within.sum()} of {len(within)}"
            rows.append(
                [name, n, f"{forecast.mean():.2f}", f"{reached.mean():.2f}", spread, count, verdict(within.all())]
            )
    return (
        f"IHDP files {files[0]} to {files[-1]}, in the pool scenario, with {replications} replications each. The pilot "
        "is one random sample of the file, in balanced arms. The target is a forecast within 20% in every file.\n\n"
        + table(["Plan from", "Units", "Mean forecast", "Mean reached", "Miss, by file", "Within 20%", "Verdict"], rows)
    )
