"""Whole studies with planned looks: their level, their size, and the estimate after stopping."""

from dataclasses import replace
from functools import cache

import numpy as np

import ace_py as ace
from ace_py.data.tables import Units
from ace_py.gp.linalg import one_thread
from ace_py.inference.effects import estimates
from ace_py.inference.monitoring import after_looks, take_look
from ace_py.simulation.loop import advance, start
from benchmarks.markdown import table
from benchmarks.replications import columns, on_all_cores, share

TITLE = "Planned looks"
BUDGET, BATCH, SEED = 100, 20, 3
NEAR_MISS, HORIZON = 1.96, 1.0
FIVE = {"interims": (0.2, 0.4, 0.6, 0.8)}
CELLS = {
    "the default design": (FIVE, 0.0),
    "the same, with an effect": (FIVE, 0.7),
    "stopped for futility when advised": ({"method": "random"}, 0.6),
    "closed after a near miss": ({"method": "random"}, 0.0),
    "blocks within strata": ({"method": "blocks", "strata": ["site"]}, 0.0),
    "clusters": ({"method": "random", "cluster": "school"}, 0.0),
    "censored times": ({"method": "random", "outcome_type": "time-to-event", "horizon": HORIZON}, 0.0),
}
"""The design's settings, and every unit's effect."""


@cache
def _design(cell):
    return ace.Design("arrivals", **{"budget": BUDGET, "interims": (0.6, 0.8), "better": "higher"} | CELLS[cell][0])


def _world(design, rng):
    """The units, and their outcomes under control."""
    x = rng.standard_normal((BUDGET, 2))
    units, y = Units(x), x[:, 0] + rng.standard_normal(BUDGET)
    if design.strata:
        x[:, 1] = x[:, 1] > 0
        units, y = replace(units, stratum=x[:, 1].astype(np.intp)), y + x[:, 1]
    if design.cluster:
        cluster = np.repeat(np.arange(BUDGET), rng.integers(1, 8, BUDGET))[:BUDGET]
        units, y = replace(units, cluster=cluster), y + rng.standard_normal(BUDGET)[cluster] / 2
    return units, np.exp(y / 2) if design.family.pooled else y


def replication(cell, index):
    """One study, looked at as planned until a look ends it."""
    design, effect = _design(cell), CELLS[cell][1]
    units, y = _world(design, np.random.default_rng([SEED, index]))
    engine, looks = start(design, index, units, None), []
    data = engine.data

    def followed(row, now):
        """Units enter evenly over three horizons, and the last is followed for one."""
        so_far = min(3 * HORIZON * (now - row) / BUDGET, HORIZON)
        return min(y[row], so_far), float(y[row] <= so_far)

    def respond(row, arm):
        return arm, followed(row, len(data.units)) if design.family.pooled else y[row] + effect * arm

    with one_thread():
        for size in (round(BUDGET * each) for each in (*design.interims, 1)):
            advance(engine, units, size, respond, BATCH)
            for row in range(size) if design.family.pooled else ():
                data.update(row, followed(row, size if size < BUDGET else 2 * BUDGET))
            try:
                looks.append(take_look(design, data, looks))
            except ace.AceError:  # An arm has too few clusters so far.
                continue
            if cell == "closed after a near miss" and looks[-1].z > NEAR_MISS and not looks[-1].ends_study:
                data.locked = True
                looks.append(take_look(design, data, looks))
            if looks[-1].ends_study or (
                cell == "stopped for futility when advised" and looks[-1].decision == "futility"
            ):
                break
        (plain,) = estimates(design, data, estimator="aipw")
        allowed = after_looks(design, data, looks, plain, design.contrast_matrix[0])
    return {
        "efficacy": float(looks[-1].decision == "efficacy"),
        "covers": float(allowed.lower <= effect <= allowed.upper),
        "too low": float(allowed.upper < effect),
        "size": looks[-1].n,
        "plain": plain.value,
        "allowed": allowed.value,
    }


def section(run=on_all_cores):
    """`run(replication, cell)` gives a cell's results."""
    rows = []
    for cell, (_, effect) in CELLS.items():
        efficacy, covers, too_low, size, *values = columns(run(replication, cell)).values()
        figures = *map(share, (efficacy, covers, too_low)), f"{size.mean():.0f}"
        figures += tuple(f"{np.median(each):.3f}" for each in values)
        rows.append((cell, len(_design(cell).interims) + 1, effect, f"{len(size):,}", *figures))
    shares = ["Efficacy shown", "Coverage", "Upper limit under the truth"]
    medians = ["Median plain estimate", "Median allowing for the looks"]
    return (
        f"Each study has a budget of {BUDGET} units, which arrive in batches of {BATCH} with two covariates. One "
        "covariate explains half of the outcome's variance, and every unit has the same effect. Five looks are equally "
        "spaced, and three fall after 60, 80 and 100 units. Except in one row, advice to stop for futility is ignored, "
        "which is the worst case for the level. Shares are given with their Monte Carlo errors.\n\n"
        f"The last five rows assign by a fair coin or by blocks. A near miss is a z above {NEAR_MISS} at any look. "
        "Clusters have 1 to 7 members. Times are censored at each look, where a third of the budget can be under "
        "follow-up.\n\n" + table(["Study", "Looks", "Effect", "Studies", *shares, "Mean size", *medians], rows)
    )
