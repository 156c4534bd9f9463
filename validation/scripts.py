"""The parts of the authors' scripts that no replay reaches, beside `ace_py.mirror`."""

from collections.abc import Iterator
from inspect import signature

import numpy as np
from scipy.spatial.distance import pdist

from ace_py import mirror
from ace_py.allocation.engine import Engine
from ace_py.data.tables import Units
from ace_py.design.design import Design
from ace_py.paper.franke import franke_means
from validation import session
from validation.checks import Check, compare
from validation.runs import Run

SPREAD_SLACK = 0.1
"""Two greedy searches for a minimum energy design pick different points, so only their quality is compared."""


def check_mirror(script: str) -> Iterator[Check]:
    for name, theirs in session.call("script_arguments", script).items():
        ours = [key for key in signature(getattr(mirror, name)).parameters if key not in ("seed", "progress")]
        yield Check("mirror's arguments", float(ours != theirs.tolist()), 0.0, where=name)
    x = np.random.default_rng(0).random((50, 2))
    theirs = session.call("script_eval", script, x[:, 0], 0.4)
    for figure, value in mirror.Eval(x[:, 0], 0.4).items():
        yield compare("Eval", value, theirs[figure].item(), where=figure)
    total = mirror.Simulation3_random(
        1,
        len(x),
        lambda n: x,
        lambda unit: 50 if unit[0] > unit[1] else -np.inf,
        lambda unit, a: franke_means(unit[None])[0, a],
    )
    yield compare("total effects", total, session.call("script_total_effect", script, x), where="mirror")


def check_spread(run: Run) -> Check:
    """By how much the two closest points of our design are closer than those of the script's."""
    engine = Engine.start(Design("pool", method="space-filling"), run.case.seed, Units(run.x))
    rows = [engine.decide().row for _ in run.rows]
    shortfall = 1 - pdist(run.x[rows]).min() / pdist(run.x[run.rows]).min()
    return Check("space filling's least distance", float(shortfall), SPREAD_SLACK, where=run.case.name)
