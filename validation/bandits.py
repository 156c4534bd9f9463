"""The bandit lecture's two rules: R's runs, replayed through the engine."""

from collections.abc import Iterator

import numpy as np

from ace_py.allocation.engine import Engine
from ace_py.data.tables import Units
from ace_py.design.design import Design
from validation import session
from validation.checks import AGREEMENT, Check

QUADRATURE = 1e-3
"""With more than two arms Thompson's probabilities are integrals, which the engine takes on a small grid."""


def check_bandit(method: str, arms: int, alpha: float, n: int) -> Iterator[Check]:
    """Equal probabilities for Thompson sampling, since the draws themselves are R's; the same arm for UCB."""
    rng = np.random.default_rng(arms)
    outcomes = rng.normal(np.linspace(0, 0.5, arms), np.linspace(0.5, 1.5, arms), (n, arms))
    theirs = session.call("watch_bandit", outcomes, method, alpha)
    names = list(map(str, range(arms)))
    design = Design("bandit", method=method, model="paper", arms=names, better="higher", alpha=alpha, floor=0)
    engine = Engine.start(design, 0, Units(np.empty((0, 0))))
    for row, arm in enumerate(theirs["arm"].astype(int)):
        engine.data.units.append(Units(np.empty((1, 0))))
        ours, where = engine.propose(row), f"{arms} arms, alpha {alpha}, unit {row}"
        if row >= 2 * arms and method == "ucb":
            yield Check("bandit, UCB's arms", float(ours.arm != arm), 0.0, where=where)
        elif row >= 2 * arms:
            gap = float(np.abs(ours.probabilities - theirs["probabilities"][row - 2 * arms]).max())
            label, tolerance = ("2 arms", AGREEMENT) if arms == 2 else ("more arms", QUADRATURE)
            yield Check(f"bandit, Thompson's chances, {label}", gap, tolerance, where=where)
        engine.data.enrol(ours.row, arm, ours.probabilities)
        engine.data.record(row, outcomes[row, arm])


def check_bandits(n: int) -> Iterator[Check]:
    for method in ("ucb", "thompson"):
        for arms, alpha in ((2, 1.0), (3, 2.0), (5, 1.5)):
            yield from check_bandit(method, arms, alpha, n)
