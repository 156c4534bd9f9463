"""The primary analysis in whole studies: its error at a margin, and with looks that are timed by events."""

from dataclasses import replace

import numpy as np

import ace_py as ace
from ace_py.data.tables import Units
from ace_py.inference.effects import estimates
from ace_py.inference.monitoring import after_looks, take_look
from ace_py.simulation.loop import advance, start
from benchmarks.markdown import table
from benchmarks.runner import grid, section, share, sized

UNITS, EVENTS, SEED = 200, 120, 29
PLAIN = {"method": "random", "estimator": "difference", "better": "higher"}
LOOKS = {"interims": (0.5, 0.75)}
TIMES = {"outcome_type": "time-to-event", "horizon": 1.0, "events": EVENTS} | LOOKS
SITES = {"method": "blocks", "strata": ["site"]}
BINARY = {"outcome_type": "binary"}
CELLS = {
    "Means": ({"margin": 0.4}, -0.4),
    "Means, by ANCOVA, with looks": ({"margin": 0.4, "estimator": "ancova", "budget": UNITS} | LOOKS, -0.4),
    "Risks of 80% and 70%": (BINARY | {"margin": 0.1}, -0.1),
    "The ratio of those risks, with looks": (
        BINARY | {"margin": 0.875, "scale": "ratio", "budget": UNITS} | LOOKS,
        0.875,
    ),
    "Log-rank, with looks": (TIMES, 1.0),
    "Log-rank within sites at 1:2, with looks": (TIMES | SITES | {"ratio": (1, 2)}, 1.0),
    "Hazard ratio, with looks": (TIMES | {"margin": 1.3}, 1.3),
    "Log-rank, with looks and a real effect": (TIMES, 0.55),
}
"""The design's settings, and the true effect on its scale."""


def _outcomes(design, truth, x, rng):
    """Under each arm: (units, 2)."""
    if design.events:  # A covariate would make a true hazard ratio other than 1 change over time.
        return rng.exponential(np.exp(x[:, :1] * (truth == 1))) / [1, truth]
    if design.family.free_noise:
        return x[:, :1] + rng.standard_normal((UNITS, 1)) + [0, truth]
    return 1.0 * (rng.random((UNITS, 1)) < [0.8, 0.8 * truth if design.scale else 0.8 + truth])


def _follow(engine, units, y, entry, events):
    """Enrols and follows up until the day of this many events."""
    data = engine.data

    def events_by(day):
        return np.sort(entry[: len(data.runs)] + y[data.runs.row, data.runs.arm]).searchsorted(day, "right")

    # No batch is enrolled after the look, and the arms do not depend on the times that are told.
    while len(data.runs) < UNITS and events_by(entry[len(data.runs)]) < events:
        advance(engine, units, len(data.runs) + 10, lambda row, arm: (arm, (0.0, 0.0)), 10)
    began, time = entry[: len(data.runs)], y[data.runs.row, data.runs.arm]
    day = np.sort(began + time)[events - 1]
    for run, (own, so_far, ended) in enumerate(zip(time, day - began, began + time <= day, strict=True)):
        data.record(run, (own if ended else so_far, float(ended)))


def one_study(seed, settings, truth):
    """Looked at as planned, whatever the advice on futility, until a look ends it."""
    design, rng = ace.Design("arrivals", **PLAIN | settings), np.random.default_rng([SEED, seed])
    x = rng.integers(2, size=(UNITS, 1)).astype(float) if design.strata else rng.standard_normal((UNITS, 1))
    units = replace(Units(x), stratum=x[:, 0].astype(np.intp)) if design.strata else Units(x)
    y, entry = _outcomes(design, truth, x, rng), np.arange(UNITS) // 10 / 10
    engine, looks = start(design, seed, units, None), []
    for reached in (*(design.interims or ()), 1):
        if design.events:
            _follow(engine, units, y, entry, round(reached * EVENTS))
        else:
            advance(engine, units, round(reached * UNITS), lambda row, arm: (arm, y[row, arm]), 50)
        if design.interims:
            looks.append(take_look(design, engine.data, looks))
            if looks[-1].ends_study:
                break
    (effect,) = estimates(design, engine.data, scale=design.scale)
    effect = after_looks(design, engine.data, looks, effect, design.contrast_matrix[0]) if looks else effect
    shown = looks[-1].decision == "efficacy" if looks else effect.non_inferior
    return {"shown": shown, "covers": effect.lower <= truth <= effect.upper}


@section("primary", "Margins, and looks by events")
def primary():
    studies = sized(1000)
    rows = [
        [name, settings.get("margin", ""), truth, share(found["shown"]), share(found["covers"])]
        for (name, (settings, truth)), found in zip(
            CELLS.items(), grid(one_study, CELLS, studies).values(), strict=True
        )
    ]
    return (
        f"Each row is {studies:,} studies of up to {UNITS} units, assigned by a fair coin or by blocks within two "
        "sites. The estimator is `difference` unless another is named. Looks fall at half, three quarters and all of "
        f"the units, or of {EVENTS} events, and advice to stop for futility is ignored. Times are exponential, and "
        "units enter over two mean lifetimes. Except in the last row, the truth is the null hypothesis, so a success "
        "is an error, whose chance should be 2.5%. [Planned looks](#planned-looks) has these events with AIPW.\n\n"
        + table(["Study", "Margin", "Truth", "Efficacy or non-inferiority shown", "Coverage"], rows)
    )
