"""What a study has learned about which arm is best. Nothing here changes the study."""

from dataclasses import dataclass

import numpy as np

from ace_py import checks
from ace_py.allocation.bandits import WARM_OUTCOMES, RunningSums, arm_posterior
from ace_py.allocation.engine import Engine
from ace_py.data.analysis_set import open_set
from ace_py.data.data import Data
from ace_py.data.sources import comparable_counts
from ace_py.design.design import Design
from ace_py.errors import TooFewOutcomes, Unavailable
from ace_py.estimators.model import fitted_model
from ace_py.estimators.registry import AIPW
from ace_py.gp.linalg import Floats
from ace_py.inference.means import Fit
from ace_py.models.beliefs import Beta, Normal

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


def expected_outcomes(engine: Engine, x: Floats) -> Floats:
    """Each open arm's expected outcome (m, arms) at covariates `x`, by the model that steers the study."""
    if engine.design.needs_gp(engine.data.x.shape[1]):
        return fitted_model(open_set(engine.design, engine.data)).predict(x)
    design, data = _open_bandit(engine)
    if data.x.shape[1] == 0:
        return np.repeat(_about_outcomes(design, data).mean, len(x), axis=0)
    return design.family.bounded(RunningSums().linear_fit(data).mean(data.units.compression(data.units.scored(x))))


def arm_beliefs(engine: Engine, level: float = 0.95) -> ArmBeliefs:
    """The beliefs that drive a bandit, which are not corrected for its choices as `arm_values` are.

    With covariates, the arms' plain means describe different people, so the beliefs are normal about the AIPW values.
    """
    design, data = _open_bandit(engine)
    tail = (1 - checks.level(level)) / 2
    if data.x.shape[1] == 0:
        belief = _about_outcomes(design, data)
    else:
        values = Fit.of(AIPW, open_set(engine.design, engine.data)).linear(np.eye(data.arms), level)[0]
        belief = Normal(values.value[None], values.se[None])
    if not (np.isfinite(belief.sd) & (belief.sd > 0)).all():
        raise TooFewOutcomes("The outcomes have not varied yet, so nothing is known about their noise.")
    grid = np.linspace(belief.quantile(_DENSITY_TAIL)[0], belief.quantile(1 - _DENSITY_TAIL)[0], _DENSITY_POINTS)
    lower, upper = (np.clip(belief.quantile(share)[0], *design.family.bounds) for share in (tail, 1 - tail))
    chance_best = belief.turned(design.sign).chance_best()[0]
    return ArmBeliefs(list(design.arms), belief.mean[0], lower, upper, chance_best, grid.T, belief.density(grid).T)


def _about_outcomes(design: Design, data: Data) -> Normal | Beta:
    return arm_posterior(RunningSums().means(data), design.family, design.outcome_model)


def _open_bandit(engine: Engine) -> tuple[Design, Data]:
    design, data = engine.current().design, engine.current().data
    counts = comparable_counts(data)
    if not design.traits.counts_regret:
        raise Unavailable(f"Beliefs about the best arm belong to the 'bandit' scenario, not to {design.scenario!r}.")
    if counts.min() < WARM_OUTCOMES:
        arm = design.arms[int(counts.argmin())]
        raise TooFewOutcomes(
            f"The best arm needs {WARM_OUTCOMES} outcomes in each arm, and {arm!r} has {counts.min()}."
        )
    return design, data
