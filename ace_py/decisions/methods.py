"""The methods that each scenario offers, by name.

An acquisition scores every candidate from the posterior. A rule gives one unit's arm probabilities from the records.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ace_py.decisions.bandits import BanditRule
from ace_py.decisions.trialists import Atkinson, MatchingOnTheFly, Minimisation
from ace_py.decisions.turn import Rule, Turn
from ace_py.maths import acquisitions
from ace_py.maths.acquisitions import Acquisition
from ace_py.maths.arrays import Floats
from ace_py.maths.policies import POLICIES

if TYPE_CHECKING:
    from ace_py.decisions.design import Design

ESTIMATING = ("arrivals", "pool", "observed")
SCENARIOS = (*ESTIMATING, "targeting", "bandit")


@dataclass(frozen=True)
class Method:
    scenarios: tuple[str, ...]
    acquisition: Acquisition | None = None
    rule: Callable[["Design"], Rule] | None = None
    fits: bool = True
    """Whether an acquisition needs fitted hyperparameters."""
    warms_up: bool = True


class EqualChances:
    """Complete randomisation."""

    def __init__(self, design: "Design") -> None:
        self._chances = np.full(len(design.arms), 1 / len(design.arms))

    def __call__(self, turn: Turn) -> Floats:
        return self._chances


METHODS = {
    "ace": Method(ESTIMATING, acquisitions.ace),
    "alc": Method(ESTIMATING, acquisitions.alc),
    "imse": Method(ESTIMATING, acquisitions.imse),
    "space-filling": Method(("pool", "observed"), acquisitions.space_filling, fits=False, warms_up=False),
    "ucb": Method(("targeting",), acquisitions.ucb),
    "greedy": Method(("targeting",), acquisitions.greedy),
    "random": Method(SCENARIOS, rule=EqualChances, warms_up=False),
    "minimisation": Method(("arrivals", "pool"), rule=Minimisation, warms_up=False),
    "atkinson": Method(("arrivals", "pool"), rule=Atkinson, warms_up=False),
    "matching-on-the-fly": Method(("arrivals", "pool"), rule=MatchingOnTheFly, warms_up=False),
}

BANDIT_METHODS = {
    **{name: Method(("bandit",), rule=partial(BanditRule, policy)) for name, policy in POLICIES.items()},
    "uniform": METHODS["random"],
    "random": METHODS["random"],
}

DEFAULT_METHODS = {"arrivals": "ace", "pool": "ace", "observed": "ace", "targeting": "ucb", "bandit": "thompson"}


def methods_for(scenario: str) -> dict[str, Method]:
    table = BANDIT_METHODS if scenario == "bandit" else METHODS
    return {name: method for name, method in table.items() if scenario in method.scenarios}
