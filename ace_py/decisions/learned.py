"""What a study has learned about which arm is best. Nothing here changes the study."""

from dataclasses import dataclass

import numpy as np

from ace_py.decisions import checks
from ace_py.decisions.bandits import ArmMeans, LinearArms
from ace_py.decisions.engine import Engine
from ace_py.decisions.randomised import Randomised
from ace_py.decisions.sources import comparable_counts
from ace_py.errors import AceError
from ace_py.maths.arrays import Floats
from ace_py.maths.beliefs import Beta, Normal
from ace_py.maths.policies import WARM_OUTCOMES

_DENSITY_POINTS = 201
_DENSITY_TAIL = 1e-4


@dataclass(frozen=True)
class ArmBeliefs:
    """Beliefs about each arm's mean outcome: arrays of (arms,), and of (arms, points) for drawing densities."""

    arms: list[str]
    mean: Floats
    lower: Floats
    upper: Floats
    chance_best: Floats
    grid: Floats
    density: Floats


def does_without_gp(engine: Engine) -> bool:
    """Whether this is a bandit with no covariates, or with the linear model."""
    return engine.design.scenario == "bandit" and (engine.records.x.shape[1] == 0 or engine.design.model == "linear")


def expected_outcomes(engine: Engine, x: Floats) -> Floats:
    """Each arm's expected outcome (m, arms) at covariates `x`, in a bandit that does without a GP."""
    design, records = _checked(engine).design, engine.records
    if records.x.shape[1] == 0:
        return np.repeat(_about_outcomes(engine).mean, len(x), axis=0)
    means = LinearArms(design).fit(records).mean(engine.screened(x))
    if design.binary:
        # A line leaves [0, 1]. Its ends are bent back, in a way that keeps the arms' order.
        beyond = np.maximum(np.abs(means - 0.5) - 0.45, 0.0)
        means = np.clip(means, 0.05, 0.95) + np.sign(means - 0.5) * beyond / (1 + 20 * beyond)
    return means


def arm_beliefs(engine: Engine, level: float = 0.95) -> ArmBeliefs:
    """The beliefs that drive a bandit, which are not corrected for its choices as `Randomised.arm_values` are.

    With covariates, the arms' plain means describe different people, so the beliefs are normal about the AIPW values.
    """
    design, tail = _checked(engine).design, (1 - checks.level(level)) / 2
    if engine.records.x.shape[1] == 0:
        belief = _about_outcomes(engine)
    else:
        values = Randomised(engine).intervals(np.eye(len(design.arms)), level)
        belief = Normal(values.value[None], values.se[None])
    if not (np.isfinite(belief.sd) & (belief.sd > 0)).all():
        raise AceError("The outcomes have not varied yet, so nothing is known about their noise.")
    grid = np.linspace(belief.quantile(_DENSITY_TAIL)[0], belief.quantile(1 - _DENSITY_TAIL)[0], _DENSITY_POINTS)
    lower, upper = belief.quantile(tail)[0], belief.quantile(1 - tail)[0]
    if design.binary:
        lower, upper = np.maximum(lower, 0.0), np.minimum(upper, 1.0)
    chance_best = belief.turned(design.sign).chance_best()[0]
    return ArmBeliefs(list(design.arms), belief.mean[0], lower, upper, chance_best, grid.T, belief.density(grid).T)


def _about_outcomes(engine: Engine) -> Normal | Beta:
    return ArmMeans(engine.design).belief(engine.records).turned(engine.design.sign)


def _checked(engine: Engine) -> Engine:
    design, counts = engine.design, comparable_counts(engine.records)
    if design.scenario != "bandit":
        raise AceError(f"Beliefs about the best arm belong to the 'bandit' scenario, not to {design.scenario!r}.")
    if counts.min() < WARM_OUTCOMES:
        arm = design.arms[int(counts.argmin())]
        raise AceError(f"The best arm needs {WARM_OUTCOMES} outcomes in each arm, and {arm!r} has {counts.min()}.")
    return engine
