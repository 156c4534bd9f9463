"""Null trials that begin with thousands of older controls."""

import numpy as np
from joblib import Parallel, delayed

import ace_py as ace
from benchmarks.markdown import table
from benchmarks.real_data import AFTER_TREATMENT, read

TITLE = "Older controls"
REPLICATIONS, ADDED, UNITS, BATCH, SHIFTS = 200, 2000, 100, 10, (0, 0.2, 1)


def _trial(data, shift, seed):
    """Whether the interval covers zero, its half-width, and how many were treated."""
    covariates = list(data.units.columns.drop(["pidnum", "arms", "cd420", *AFTER_TREATMENT]))
    data = data.sample(frac=1, random_state=seed).rename(columns={"pidnum": "id", "cd420": "outcome"})
    older, study = data[-ADDED:], ace.Study(ace.Design("arrivals", covariates=covariates), seed=seed)
    lowered = older.outcome - shift * data.outcome.std()
    study.add(older[["id", *covariates]].assign(arm="control", outcome=lowered))
    for start in range(0, UNITS, BATCH):
        batch = data[start : start + BATCH]
        study.ask(arrivals=batch[["id", *covariates]])
        study.tell(batch[["id", "outcome"]])
    effect, treated = study.estimate(), (study.log().query("event == 'assign'").arm == "treatment").sum()
    return effect.lower <= 0 <= effect.upper, (effect.upper - effect.lower) / 2, treated


def section():
    data, rows = read("trials/actg175.csv"), []
    for place, shift in enumerate(SHIFTS):
        seeds = range(place * REPLICATIONS, (place + 1) * REPLICATIONS)
        covered, reach, treated = np.mean(Parallel(-1)(delayed(_trial)(data, shift, seed) for seed in seeds), axis=0)
        rows.append([shift, f"{covered:.1%}", f"{reach:.1f}", f"{treated:.1f}"])
    return (
        f"Each study adds {ADDED:,} patients of actg175 as controls, with their outcomes lowered. It then assigns "
        f"{UNITS} others in batches of {BATCH}, and no arm has any effect. There are {REPLICATIONS} studies in each "
        "row, so the coverage's Monte Carlo error is 1.5 points.\n\n"
        + table(["Shift, in standard deviations", "Coverage", "Half-width", "Treated"], rows)
    )
