"""The functions of the authors' `Simulation.R`, by their names and arguments, on our engine with the paper's model.

The callbacks follow the scripts. `Covariate_model(n)` draws a matrix of n units. `Propensity_model(x)` gives one unit's
*logit*, and `Outcome_model(x, a)` its outcome under arm 0 or 1; it is called only for units that are run. Each
simulation returns one number for each of its `B` replications. `seed` fixes our draws, and not the callbacks' own.
`progress=False` hides the bar. docs/specification/paper.md lists the departures from the scripts.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from ace_py import checks
from ace_py.gp.linalg import Floats
from ace_py.paper.scripts import Covariates, Logit, OutcomeModel, Script, number, numbers
from ace_py.simulation.results import error_figures

inv_logit = expit


def Simulation_random(
    B: int,
    n_train: int,
    Covariate_model: Covariates,
    Propensity_model: Logit | None = None,
    Outcome_model: OutcomeModel | None = None,
    X_test: ArrayLike | None = None,
    target: str = "ATE",
    *,
    seed: int | None = None,
    progress: bool = True,
) -> Floats:
    """Estimates from units as they come, in arms given by a fair coin or by their propensity."""
    script = Script(Covariate_model, Propensity_model, Outcome_model, X_test, progress=progress)
    return script.run(B, seed, script.design("random", target), n_train, n_train)


def Simulation_space_filling(
    B: int,
    n_train: int,
    n_cand: int,
    Covariate_model: Covariates,
    Propensity_model: Logit | None = None,
    Outcome_model: OutcomeModel | None = None,
    X_test: ArrayLike | None = None,
    target: str = "ATE",
    *,
    seed: int | None = None,
    progress: bool = True,
) -> Floats:
    """Estimates from a minimum energy design. Its weights use an estimated propensity, as the script's do."""
    script = Script(Covariate_model, Propensity_model, Outcome_model, X_test, progress=progress)
    return script.run(B, seed, script.design("space-filling", target, known=False), n_train, n_cand)


def Simulation1_VR(
    B: int,
    n_train: int,
    n_init: int,
    n_batch: int = 10,
    Covariate_model: Covariates | None = None,
    Outcome_model: OutcomeModel | None = None,
    X_test: ArrayLike | None = None,
    *,
    seed: int | None = None,
    progress: bool = True,
) -> Floats:
    """Scenario 1 by the script's rule, our `imse`, refitted at every multiple of `n_batch` units."""
    return Script(Covariate_model, None, Outcome_model, X_test, progress=progress).arrivals(
        B, seed, "imse", n_train, n_init, n_batch
    )


def Simulation1_ALC(
    B: int,
    n_train: int,
    n_init: int,
    n_batch: int = 10,
    Covariate_model: Covariates | None = None,
    Outcome_model: OutcomeModel | None = None,
    X_test: ArrayLike | None = None,
    *,
    seed: int | None = None,
    progress: bool = True,
) -> Floats:
    """Scenario 1, by the arm with the larger variance."""
    return Script(Covariate_model, None, Outcome_model, X_test, progress=progress).arrivals(
        B, seed, "alc", n_train, n_init, n_batch
    )


def Simulation2_VR(
    B: int,
    n_train: int,
    n_cand: int,
    n_init: int,
    Covariate_model: Covariates,
    Propensity_model: Logit | None = None,
    Outcome_model: OutcomeModel | None = None,
    X_test: ArrayLike | None = None,
    target: str = "ATE",
    *,
    seed: int | None = None,
    progress: bool = True,
) -> Floats:
    """Scenario 2A by Eq. 10 or, given a propensity, Scenario 2B by Eq. 11."""
    script = Script(Covariate_model, Propensity_model, Outcome_model, X_test, progress=progress)
    return script.run(B, seed, script.design("ace", target, n_init), n_train, n_cand)


def Simulation2_ALC(
    B: int,
    n_train: int,
    n_cand: int,
    n_init: int,
    Covariate_model: Covariates,
    Propensity_model: Logit | None = None,
    Outcome_model: OutcomeModel | None = None,
    X_test: ArrayLike | None = None,
    target: str = "ATE",
    *,
    seed: int | None = None,
    progress: bool = True,
) -> Floats:
    """Scenario 2A by the largest variance or, given a propensity, Scenario 2B by Eq. 16."""
    script = Script(Covariate_model, Propensity_model, Outcome_model, X_test, progress=progress)
    return script.run(B, seed, script.design("alc", target, n_init), n_train, n_cand)


def Simulation3_random(
    B: int,
    n_train: int,
    Covariate_model: Covariates,
    Propensity_model: Logit,
    Outcome_model: OutcomeModel,
    *,
    seed: int | None = None,
    progress: bool = True,
) -> Floats:
    """Total effects (Eq. 13) of units as they come."""
    return Script(Covariate_model, Propensity_model, Outcome_model, progress=progress).targeting(
        B, seed, "random", n_train, n_train
    )


def Simulation3_greedy(
    B: int,
    n_train: int,
    n_cand: int,
    n_init: int,
    Covariate_model: Covariates,
    Propensity_model: Logit,
    Outcome_model: OutcomeModel,
    *,
    seed: int | None = None,
    progress: bool = True,
) -> Floats:
    """Total effects of units chosen by Eq. 17."""
    script = Script(Covariate_model, Propensity_model, Outcome_model, progress=progress)
    return script.targeting(B, seed, "greedy", n_train, n_cand, n_init)


def Simulation3_UCB(
    B: int,
    n_train: int,
    n_cand: int,
    n_init: int,
    Covariate_model: Covariates,
    Propensity_model: Logit,
    Outcome_model: OutcomeModel,
    c: float = 1.0,
    *,
    seed: int | None = None,
    progress: bool = True,
) -> Floats:
    """Total effects of units chosen by Eq. 14. This `c` is the scripts': the square of the paper's."""
    script = Script(Covariate_model, Propensity_model, Outcome_model, progress=progress)
    return script.targeting(B, seed, "ucb", n_train, n_cand, n_init, checks.number("c", c) ** 0.5)


def Eval(est: ArrayLike, true: float) -> dict[str, float]:
    """The bias and RMSE of the estimates."""
    figures = error_figures(numbers("est", np.atleast_1d(est), 1) - number("true", true))
    return {"bias": figures["bias"], "RMSE": figures["rmse"]}
