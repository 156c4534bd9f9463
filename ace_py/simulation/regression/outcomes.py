"""What a baseline keeps of each replication."""

import string
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ace_py.maths.arrays import Floats
from ace_py.simulation.experiment import Experiment, Results
from ace_py.simulation.parallel import Failure
from ace_py.simulation.replication import Replication, world_for

DIGITS = 5
ARM_MARKS = string.digits + string.ascii_letters


@dataclass(frozen=True)
class Outcome:
    """Lists have an entry for each contrast. `units` and `arms` are in the order of the decisions."""

    error: list[float] = field(default_factory=list)
    width: list[float | None] = field(default_factory=list)
    """None for an unbounded interval."""
    covered: list[int] = field(default_factory=list)
    regret: float | None = None
    units: str = ""
    """Row numbers with spaces between. Empty where units arrive."""
    arms: str = ""
    """One of `ARM_MARKS` for each unit."""
    failed: str | None = None

    def fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value not in (None, "", [])}

    def decisions(self) -> list[tuple[int, int]]:
        """Each unit and its arm."""
        arms = list(map(ARM_MARKS.index, self.arms))
        return list(zip(map(int, self.units.split()) if self.units else range(len(arms)), arms, strict=True))

    def numbers(self) -> Floats:
        return np.array([*self.error, *self.width, *self.covered, self.regret], dtype=float)


def outcomes_of(experiment: Experiment, results: Results) -> list[Outcome]:
    return [
        Outcome(failed=result.message) if isinstance(result, Failure) else _outcome(experiment, index, result)
        for index, result in enumerate(results)
    ]


def _outcome(experiment: Experiment, index: int, replication: Replication) -> Outcome:
    design, look = experiment.design, replication.looks[-1]
    pairs = [pair for name, effects in look.effects.items() for pair in zip(effects, look.truth_of(name), strict=True)]
    if not all(np.isfinite(effect.value) for effect, _ in pairs):
        return Outcome(failed="The estimate is not a finite number.")
    regret = replication.regret.sum() if design.scenario == "bandit" else None
    if design.scenario == "targeting":
        # Against the best n of the pool, in the effect to be expected before a unit's arm is seen.
        world = world_for(experiment.problem, design, experiment.n, experiment.seed, index)
        assert world.units.propensity is not None
        gain = design.sign * world.units.propensity * (world.means[:, 1] - world.means[:, 0])
        regret = (np.sort(gain)[-experiment.n :] - np.sort(gain[replication.rows])).sum()
    return Outcome(
        [_rounded(effect.value - truth) for effect, truth in pairs],
        [_rounded(width) if np.isfinite(width := effect.upper - effect.lower) else None for effect, _ in pairs],
        [int(effect.lower <= truth <= effect.upper) for effect, truth in pairs],
        None if regret is None else _rounded(regret),
        " ".join(map(str, replication.rows)) if design.chooses else "",
        "".join(ARM_MARKS[arm] for arm in replication.arms),
    )


def _rounded(value: float) -> float:
    return float(f"{value:.{DIGITS}g}")
