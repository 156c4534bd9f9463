"""What the built-in models obey. Each function's name is its line in the report."""

import json
from collections.abc import Callable

import numpy as np

from ace_py.decisions.estimators import estimates
from ace_py.maths.arrays import Floats
from ace_py.maths.estimands import Target
from ace_py.maths.posterior import Posterior
from ace_py.maths.prior import Model, Prior, Sample
from ace_py.maths.process import Process
from ace_py.simulation.conformance.trial import POOL, TOLD, NotApplicable, Trial, require, require_close

TOLERANCE = 0.05
"""In standard errors, between fits to the same data in two forms."""


def fits_to_plain_json(trial: Trial) -> None:
    model, sample = _model(trial), _sample(trial)
    parameters = model.fit(sample, None)
    stored = json.loads(json.dumps(parameters, allow_nan=False))
    require(stored == parameters, "The parameters do not survive JSON. Use lists, numbers and text.")
    model.prior(model.fit(sample, stored), sample)


def gives_the_same_fit_again(trial: Trial) -> None:
    fits = [_model(trial).fit(_sample(trial), None) for _ in range(2)]
    require(fits[0] == fits[1], "Two fits to one sample differ, so a study could not be verified.")


def has_a_valid_covariance(trial: Trial) -> None:
    for prior in (_fitted(trial), _model(trial).guess(trial.x, 2, False)):
        points = prior.embed(trial.x)
        covariance = np.concatenate([prior.cross(points, np.full(POOL, arm), points) for arm in (0, 1)])
        covariance = covariance.reshape(2 * POOL, 2 * POOL)
        require_close(covariance, covariance.T, 1e-9, "The covariance and its transpose")
        values = np.linalg.eigvalsh(covariance)
        require(values[0] >= -1e-9 * values[-1], f"The covariance has an eigenvalue of {values[0]:.3g}.")
        require((prior.noise > 0).all(), "Each arm's noise must be above 0.")
        kernels = prior.kernels(points, points, slice(None))
        require_close(prior.diagonals(points), np.einsum("jnn->jn", kernels), 1e-7, "diagonals and kernels")
        for j, kernel in enumerate(kernels):
            require_close(prior.kernels(points, points, slice(j, None))[0], kernel, 1e-9, "Kernels by slice and whole")


def conditions_one_unit_at_a_time_as_all_at_once(trial: Trial) -> None:
    prior = _fitted(trial)
    whole, stepped = _posterior(trial, prior, TOLD), _posterior(trial, prior, TOLD // 2)
    for row in range(TOLD // 2, TOLD):
        stepped.condition(trial.x[[row]], trial.arm[[row]], trial.y[[row]])
    require_close(stepped.mean, whole.mean, 1e-5, "The means")
    require_close(stepped.variance, whole.variance, 1e-5, "The variances")


def lowers_the_variance_by_what_it_forecasts(trial: Trial) -> None:
    posterior = _posterior(trial, _fitted(trial), TOLD)
    drops = posterior.target_covariance[:, :, 0] ** 2 / (posterior.variance + posterior.noise)
    before = posterior.target_variance[0]
    require(
        0 < drops.max() <= before * (1 + 1e-6), f"A unit would take {drops.max():.3g} off a variance of {before:.3g}."
    )
    row, arm = np.unravel_index(drops.argmax(), drops.shape)
    posterior.condition(posterior.x[[row]], np.array([arm]))
    require_close(before - posterior.target_variance[0], drops.max(), 1e-4, "The real and the forecast drop")


def finds_a_plain_effect(trial: Trial) -> None:
    (value, se), truth = _estimate(trial), 2 + 0.4 * trial.x[:, 0].mean()
    require(abs(value - truth) < 4 * se < 2 * truth, f"An effect of {truth:.3g} came out as {value:.3g} (se {se:.3g}).")


def ignores_the_order_of_rows(trial: Trial) -> None:
    _require_same(_estimate(trial.shuffled()[0]), trial)


def follows_the_units_of_measure(trial: Trial) -> None:
    if not _model(trial).standardises:
        raise NotApplicable("It takes covariates in their own units.")
    _require_same(_estimate(trial.in_other_units()) / 1000, trial)


def negates_the_effect_when_the_arms_are_swapped(trial: Trial) -> None:
    _require_same(_estimate(trial.but(arm=1 - trial.arm)) * [-1, 1], trial)


def is_not_certain_of_outcomes_that_are_all_equal(trial: Trial) -> None:
    value, se = _estimate(trial.but(y=0 * trial.y))
    require(np.isfinite(value) and se > 0, f"The estimate is {value:.3g} with a standard error of {se:.3g}.")


def runs_a_study_in_batches(trial: Trial) -> None:
    require(np.isfinite(estimates(trial.run(12))[0].se), "The standard error is not finite.")


def _model(trial: Trial) -> Model:
    return trial.engine().design.gp


def _sample(trial: Trial, size: int = TOLD) -> Sample:
    return Sample(trial.x[:size], trial.arm[:size], trial.y[:size], 2)


def _fitted(trial: Trial) -> Prior:
    model, sample = _model(trial), _sample(trial)
    return model.prior(model.fit(sample, None), sample)


def _posterior(trial: Trial, prior: Prior, size: int) -> Posterior:
    target = Target(trial.x, np.full(POOL, 1 / POOL), np.array([[-1.0, 1.0]]))
    return Posterior(Process(prior, _sample(trial, size)), trial.x[TOLD:], target)


def _estimate(trial: Trial) -> Floats:
    effect = estimates(trial.engine())[0]
    return np.array([effect.value, effect.se])


def _require_same(found: Floats, trial: Trial) -> None:
    wanted = _estimate(trial)
    problem = "The estimate and its standard error are {:.4g} and {:.4g}, not {:.4g} and {:.4g}.".format(
        *found, *wanted
    )
    require(np.abs(found - wanted).max() <= TOLERANCE * wanted[1], problem)


INVARIANTS: tuple[Callable[[Trial], None], ...] = (
    fits_to_plain_json,
    gives_the_same_fit_again,
    has_a_valid_covariance,
    conditions_one_unit_at_a_time_as_all_at_once,
    lowers_the_variance_by_what_it_forecasts,
    finds_a_plain_effect,
    ignores_the_order_of_rows,
    follows_the_units_of_measure,
    negates_the_effect_when_the_arms_are_swapped,
    is_not_certain_of_outcomes_that_are_all_equal,
    runs_a_study_in_batches,
)
