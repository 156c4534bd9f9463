"""Whole studies with planned looks: their level, their size, and the estimate after stopping."""

import numpy as np

import ace_py as ace
from ace_py.estimators.looks import after_stopping, take_look
from ace_py.estimators.registry import estimates
from ace_py.maths.linalg import one_thread
from ace_py.simulation.catalogue import named_problem
from ace_py.simulation.loop import advance, start, world_for
from benchmarks.markdown import table

TITLE = "Planned looks"
BUDGET, BATCH, SEED = 100, 20, 3
REPLICATIONS = {0.0: 379, 0.7: 95}
"""By effect."""
DESIGN = ace.Design("arrivals", budget=BUDGET, interims=(0.2, 0.4, 0.6, 0.8), better="higher")


def _study(effect, index):
    world, looks = world_for(named_problem("linear"), DESIGN, BUDGET, SEED, index), []
    engine = start(DESIGN, index, world.units, None)
    while not (looks and looks[-1].ends_study):
        size = len(engine.data.enrolled) + BATCH
        advance(engine, world.units, size, lambda row, arm: (arm, world.outcomes[row, 0] + effect * arm), BATCH)
        looks.append(take_look(DESIGN, engine.data, looks))
    (plain,) = estimates(DESIGN, engine.data, estimator="aipw")
    allowed = after_stopping(DESIGN, engine.data, looks, plain, DESIGN.contrast_matrix[0])
    covers = allowed.lower <= effect <= allowed.upper
    return looks[-1].decision == "efficacy", covers, looks[-1].n, plain.value, allowed.value


def section():
    rows = []
    for effect, count in REPLICATIONS.items():
        with one_thread():
            found = np.array([_study(effect, index) for index in range(count)])
        shares = [f"{p:.1%} ± {100 * (p * (1 - p) / count) ** 0.5:.1f}" for p in found[:, :2].mean(axis=0)]
        medians = [f"{median:.3f}" for median in np.median(found[:, 3:], axis=0)]
        rows.append((effect, count, *shares, f"{found[:, 2].mean():.0f}", *medians))
    return (
        f"The default design on the problem `linear`, with one effect for every unit, a budget of {BUDGET} and a look "
        f"after every {BATCH} outcomes. Advice to stop for futility is ignored, which is the worst case for the level. "
        "Shares are given with their Monte Carlo errors.\n\n"
        + table(
            [
                "Effect",
                "Studies",
                "Efficacy shown",
                "Coverage",
                "Mean size",
                "Median plain estimate",
                "Median allowing for the looks",
            ],
            rows,
        )
    )
