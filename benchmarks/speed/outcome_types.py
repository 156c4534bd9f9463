"""What an ask and a tell cost for each type of outcome."""

from time import process_time

import numpy as np

import ace_py as ace
from benchmarks.markdown import table

TITLE = "Types of outcome"
POOL, COVARIATES, BEFORE, STEPS = 10_000, 5, 100, 50
TYPES = {
    "continuous": ({}, lambda y, u: {"outcome": y}),
    "binary": ({}, lambda y, u: {"outcome": y > 0}),
    "count": ({}, lambda y, u: {"outcome": np.floor(u * np.exp(1 + y / 2)), "exposure": u}),
    "ordinal": ({"levels": range(5)}, lambda y, u: {"outcome": np.digitize(y, [-1, 0, 1, 2])}),
    "time-to-event": (
        {"horizon": 2},
        lambda y, u: {"outcome": np.minimum(np.exp(y), 4 * u), "event": np.exp(y) < 4 * u},
    ),
}


def _seconds(name):
    (settings, result), rng = TYPES[name], np.random.default_rng(0)
    x = rng.standard_normal((COVARIATES, POOL))
    pool = {"id": np.arange(POOL), **{f"x{index}": column for index, column in enumerate(x)}}
    study, seconds = ace.Study(ace.Design("pool", outcome_type=name, **settings), pool=pool, seed=1), []
    for size in [BEFORE, *[1] * (STEPS + 1)]:
        start = process_time()
        asked = study.ask(size)
        y = x[0, asked.id.astype(int)] + 0.5 * (asked.arm == "treatment").to_numpy() + rng.standard_normal(size)
        told = {"id": asked.id.to_numpy(), **result(y, rng.uniform(0.2, 1, size))}
        study.tell(told)
        if "event" in told and not told["event"][0]:
            study.tell({"id": told["id"][:1], "outcome": told["outcome"][:1] + 0.5, "event": [0]})
        seconds.append(process_time() - start)
    return np.median(seconds[2:]), np.mean(seconds[2:])


def section():
    found = {name: _seconds(name) for name in TYPES}
    rows = [
        [
            name,
            *(
                f"{1e3 * own:.1f} ms ({own / plain:.1f}x)"
                for own, plain in zip(times, found["continuous"], strict=True)
            ),
        ]
        for name, times in found.items()
    ]
    return (
        f"CPU time of one `ask` and its `tell`, on a pool of {POOL:,} with {COVARIATES} covariates, over {STEPS} units "
        f"after the first {BEFORE}. The mean includes refits. Each censored time is then updated once, and that counts "
        "too. In brackets is the ratio to a continuous outcome.\n\n" + table(["Outcome", "Median", "Mean"], rows)
    )
