"""Bandits without covariates, with many replications at once. The policies and estimators are the live study's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ace_py.allocation.bandits import WARM_OUTCOMES, Tuning, arm_posterior, highest, policy_of, thompson, warm_up
from ace_py.allocation.coin import generator, with_floor
from ace_py.allocation.engine import Engine
from ace_py.data.data import Data
from ace_py.data.tables import Units
from ace_py.design.design import Design
from ace_py.estimators.registry import AnyEstimator, estimator_named
from ace_py.gp.linalg import Floats
from ace_py.models.beliefs import RunningMeans
from ace_py.simulation.loop import Look, Replication, look_at
from ace_py.simulation.metrics import Metrics
from ace_py.simulation.problems import AnyProblem, Arms, World
from ace_py.simulation.workers import Failure

_MOST_AT_ONCE = 500
_LOGGED_NUMBERS = 30_000_000


@dataclass(frozen=True)
class Plays:
    """Arrays of (units, replications)."""

    arms: NDArray[np.int8]
    outcomes: Floats
    leads: Floats
    """Whether, as each unit arrived, the arm that looked best was best. A tie counts in part."""
    probabilities: Floats | None
    """(units, replications, arms), where there is a floor."""

    def data(self, design: Design, replication: int, n: int) -> Data:
        """One replication's first n units as a study's data, to estimate from."""
        data = design.new_data(0)
        data.units.append(Units(np.empty((n, 0))))
        chances = None if self.probabilities is None else self.probabilities[:n, replication]
        data.run_all(self.arms[:n, replication].astype(np.intp), chances, self.outcomes[:n, replication])
        return data


def runs_together(problem: AnyProblem, design: Design) -> bool:
    """A user's own method needs the engine."""
    return isinstance(problem, Arms) and design.traits.counts_regret and isinstance(design.method, str)


def bandit_groups(replications: int, design: Design, n: int) -> list[range]:
    """The replications that run together. They follow from the sizes alone, so workers change no result."""
    size = max(min(_MOST_AT_ONCE, _LOGGED_NUMBERS // (n * len(design.arms) if design.floor else n)), 1)
    return [range(start, min(start + size, replications)) for start in range(0, replications, size)]


def play(problem: Arms, design: Design, n: int, seed: int, group: range, stream: int = 0) -> Plays:
    """Every method meets the same noise."""
    assert design.warmup is not None
    policy, size, arm_count = policy_of(design.allocator), len(group), len(design.arms)
    coins, noise = generator(seed + (stream << 256), group.start, "coins"), generator(seed, group.start, "world")
    gains = design.sign * problem.values
    is_best = 1.0 * (gains == gains.max())
    below = np.triu(np.ones((arm_count, arm_count - 1)))
    means, cold = RunningMeans(size, arm_count), np.full(size, design.warms_up)
    arms, outcomes, leads = np.empty((n, size), np.int8), np.empty((n, size)), np.empty((n, size))
    logged = np.empty((n, size, arm_count)) if design.floor else None
    for step in range(n):
        belief, tuning = (
            arm_posterior(means, design.family, design.outcome_model).turned(design.sign),
            Tuning(design.alpha, design.epsilon, step),
        )
        leads[step] = highest(belief.mean) @ is_best
        if any_cold := cold.any():
            cold = means.count.min(axis=1) < WARM_OUTCOMES
        balancing = design.warms_up and step < design.warmup
        if logged is None and policy is thompson and not (any_cold or balancing):
            # Nothing needs the probabilities, and one draw has exactly them.
            chosen = belief.widened(tuning.width).draw(coins).argmax(axis=1)
        else:
            chances = highest(-means.count) if balancing else policy(belief, tuning)
            if any_cold and not balancing:
                chances[cold] = warm_up(means.count[cold])
            if logged is not None:
                logged[step] = chances = with_floor(chances, design.floor_at(step))
            chosen = (chances @ below <= coins.random((size, 1))).sum(axis=1)
        arms[step], outcomes[step] = chosen, problem.draw(noise, chosen)
        means.add(chosen, outcomes[step])
    return Plays(arms, outcomes, leads, logged)


def replicate_together(
    problem: Arms,
    design: Design,
    n: int,
    seed: int,
    group: range,
    estimators: Sequence[AnyEstimator],
    looks: Sequence[int],
    level: float,
    coins: int,
    metrics: Metrics,
) -> list[Replication | Failure]:
    """What `replicate` gives, for each replication in the group."""
    plays, rows = play(problem, design, n, seed, group, coins), np.arange(n)
    gains, truth = design.sign * problem.values, design.contrast_matrix @ problem.values
    # Transposed as single bytes, which stay in the cache however long the run.
    all_arms = plays.arms.T.copy().astype(np.intp)

    means, chosen = np.tile(problem.values, (n, 1)), [estimator_named(each, design) for each in estimators]
    world = World(Units(np.empty((n, 0))), means, means, None)

    def look(index: int, size: int) -> Look:
        if not (estimators or any(metrics.values())):
            return Look(size, truth, {})
        return look_at(world, Engine(design, 0, plays.data(design, index, size)), chosen, level, metrics)

    def replication(index: int) -> Replication | Failure:
        arms = all_arms[index]
        try:
            taken = [look(index, size) for size in sorted({*looks, n})]
        except Exception as error:  # The others in its group go on.
            return Failure.of(error)
        total = (problem.values[1] - problem.values[0]) * np.count_nonzero(arms == 1)
        return Replication(rows, arms, taken, total, (gains.max() - gains)[arms], plays.leads[:, index])

    return [replication(index) for index in range(len(group))]
