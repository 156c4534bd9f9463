"""Bandit policies. Each turns a belief (..., arms), in which higher is better, into every arm's probability."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ace_py.maths.arrays import Floats, Ints
from ace_py.maths.beliefs import Belief

WARM_OUTCOMES = 2
"""Outcomes that every arm needs before a policy is followed: the fewest that give a variance."""


@dataclass(frozen=True)
class Tuning:
    """`alpha` is the lecture's, or None for each policy's own. `step` counts the decisions already made."""

    alpha: float | None
    epsilon: float
    step: int
    told: Floats | float = 1.0
    """The share of each arm's units whose outcomes have come."""

    @property
    def width(self) -> float:
        return 1.0 if self.alpha is None else self.alpha


def thompson(belief: Belief, tuning: Tuning) -> Floats:
    """The chance that each arm's draw from N(mean, alpha^2 se^2), or from its beta, is the highest (Knaus, Eq. 2)."""
    return belief.widened(tuning.width).chance_best()


def ucb(belief: Belief, tuning: Tuning) -> Floats:
    """The arm with the highest mean + alpha se (Knaus, Eq. 1).

    A fixed alpha can drop the best arm for good. Without one it is the normal's 1 - 1/t quantile, which grows just
    fast enough (Kaufmann, Cappé and Garivier, 2012). Pending units narrow the bound as their outcomes will, so that a
    batch spreads over the arms.
    """
    alpha = NormalDist().inv_cdf(1 - 1 / (tuning.step + 2)) if tuning.alpha is None else tuning.alpha
    return highest(belief.mean + alpha * np.sqrt(tuning.told) * belief.sd)


def epsilon_greedy(belief: Belief, tuning: Tuning) -> Floats:
    """Any arm with chance epsilon, else the one with the highest mean."""
    return (1 - tuning.epsilon) * highest(belief.mean) + tuning.epsilon * uniform(belief, tuning)


def uniform(belief: Belief, tuning: Tuning) -> Floats:
    """A plain randomised trial."""
    return np.full(belief.mean.shape, 1 / belief.mean.shape[-1])


def exploration(belief: Belief, tuning: Tuning) -> Floats:
    """In proportion to p (1 - p), where p is Thompson's probability (Kasy and Sautmann, 2021)."""
    # Once the leader is beyond doubt, its half stays and the rest share the other half.
    chance = thompson(belief, tuning) + 1e-12
    share = chance * (chance.sum(axis=-1, keepdims=True) - chance)
    return np.asarray(share / share.sum(axis=-1, keepdims=True))


def warm_up(assigned: Ints | Floats) -> Floats:
    """The arms furthest from their first two units; all alike while those units' outcomes are awaited."""
    return highest(-np.minimum(assigned, WARM_OUTCOMES))


def highest(scores: Ints | Floats) -> Floats:
    """All the probability on the highest score, shared equally among ties."""
    top = scores == scores.max(axis=-1, keepdims=True)
    return np.asarray(top / top.sum(axis=-1, keepdims=True))


Policy = Callable[[Belief, Tuning], Floats]
POLICIES: dict[str, Policy] = {
    "thompson": thompson,
    "ucb": ucb,
    "epsilon-greedy": epsilon_greedy,
    "uniform": uniform,
    "exploration": exploration,
}
