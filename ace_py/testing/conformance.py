"""Runs a plug-in through the invariants that ours obey. Each invariant's name is its line in the report."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ace_py.allocation.engine import Engine
from ace_py.errors import AceError
from ace_py.estimators.registry import estimator_named
from ace_py.gp.kernels import RadialKernel
from ace_py.gp.linalg import Floats, one_thread
from ace_py.gp.posterior import Posterior
from ace_py.gp.prior import Model, Prior, Sample
from ace_py.gp.process import Process, Target
from ace_py.inference.effects import Effect, estimates
from ace_py.models.joint import JointGP
from ace_py.simulation.results import Tabular
from ace_py.testing.method_invariants import (
    COMPLETED,
    METHOD_INVARIANTS,
    POOL,
    Broken,
    NotApplicable,
    Trial,
    require,
    require_close,
)


def gives_finite_values_and_slopes_in_the_shape_given(kernel: RadialKernel) -> None:
    squared = np.array([0, *np.geomspace(1e-30, 1e12, 23)]).reshape(2, 3, 4)
    result = kernel(squared)
    require(isinstance(result, tuple) and len(result) == 2, "It must return a pair: correlations and derivatives.")
    for part in result:
        require(np.shape(part) == squared.shape, f"Shape {squared.shape} became {np.shape(part)}.")
        require(np.isfinite(part).all(), "A value is not finite between squared distances of 0 and 1e12.")


def is_one_at_distance_zero(kernel: RadialKernel) -> None:
    require_close(kernel(np.zeros(1))[0], 1.0, 1e-9, "The correlation and 1")


def leaves_the_distances_unchanged(kernel: RadialKernel) -> None:
    squared = np.linspace(0, 9, 10)
    kernel(squared)
    require(np.array_equal(squared, np.linspace(0, 9, 10)), "It wrote over its argument.")


def has_the_derivative_that_it_states(kernel: RadialKernel) -> None:
    squared = np.geomspace(0.01, 30, 40)
    step = 1e-6 * squared
    numerical = (kernel(squared + step)[0] - kernel(squared - step)[0]) / (2 * step)
    require_close(kernel(squared)[1], numerical, 1e-5, "Stated and numerical derivatives in the squared distance")


def is_positive_semidefinite(kernel: RadialKernel) -> None:
    rng = np.random.default_rng(0)
    for columns in (1, 3, 30):
        for spread in (0.1, 0.5, 2.0):
            x = rng.standard_normal((120, columns)) * spread / columns**0.5
            least = np.linalg.eigvalsh(kernel(((x[:, None] - x) ** 2).sum(axis=2))[0])[0]
            require(least > -1e-8, f"Points in {columns} dimensions give an eigenvalue of {least:.3g}.")


KERNEL_INVARIANTS: tuple[Callable[[RadialKernel], None], ...] = (
    gives_finite_values_and_slopes_in_the_shape_given,
    is_one_at_distance_zero,
    leaves_the_distances_unchanged,
    has_the_derivative_that_it_states,
    is_positive_semidefinite,
)


TOLERANCE = 0.05
"""In standard errors, between fits to the same data in two forms."""
SAMPLED_TOLERANCE = 0.5
"""The same, where each fit is a finite run of a sampler."""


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
    if (prior := _fitted(trial)).absorbed:
        raise NotApplicable("It conditions on the outcomes itself.")
    whole, stepped = _posterior(trial, prior, COMPLETED), _posterior(trial, prior, COMPLETED // 2)
    for row in range(COMPLETED // 2, COMPLETED):
        stepped.condition(trial.x[[row]], trial.arm[[row]], trial.y[[row]])
    require_close(stepped.mean, whole.mean, 1e-5, "The means")
    require_close(stepped.variance, whole.variance, 1e-5, "The variances")


def lowers_the_variance_by_what_it_forecasts(trial: Trial) -> None:
    posterior = _posterior(trial, _fitted(trial), COMPLETED)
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
    require(np.isfinite(_effect(trial.run(12), trial).se), "The standard error is not finite.")


def _model(trial: Trial) -> Model:
    return trial.engine().design.outcome_model


def _sample(trial: Trial, size: int = COMPLETED) -> Sample:
    return Sample(trial.x[:size], trial.arm[:size], trial.y[:size], 2)


def _fitted(trial: Trial) -> Prior:
    model, sample = _model(trial), _sample(trial)
    return model.prior(model.fit(sample, None), sample)


def _posterior(trial: Trial, prior: Prior, size: int) -> Posterior:
    target = Target(trial.x, np.full(POOL, 1 / POOL), np.array([[-1.0, 1.0]]))
    return Posterior(Process(prior, _sample(trial, size)), trial.x[COMPLETED:], target)


def _effect(engine: Engine, trial: Trial) -> Effect:
    return estimates(engine.design, engine.data, estimator=trial.estimator)[0]


def _estimate(trial: Trial) -> Floats:
    effect = _effect(trial.engine(), trial)
    return np.array([effect.value, effect.se])


def _require_same(found: Floats, trial: Trial) -> None:
    wanted = _estimate(trial)
    problem = "The estimate and its standard error are {:.4g} and {:.4g}, not {:.4g} and {:.4g}.".format(
        *found, *wanted
    )
    tolerance = TOLERANCE if _model(trial).leaves_one_out else SAMPLED_TOLERANCE
    require(np.abs(found - wanted).max() <= tolerance * wanted[1], problem)


MODEL_INVARIANTS: tuple[Callable[[Trial], None], ...] = (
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


def gives_the_same_estimate_again(trial: Trial) -> None:
    require(np.array_equal(_estimate(trial), _estimate(trial)), "Two estimates from the same data differ.")


def leaves_the_data_unchanged(trial: Trial) -> None:
    engine = trial.engine()
    before = [np.array(part) for part in (engine.data.x, engine.data.runs.arm, engine.data.values())]
    _effect(engine, trial)
    pairs = zip(before, (engine.data.x, engine.data.runs.arm, engine.data.values()), strict=True)
    require(all(np.array_equal(*pair, equal_nan=True) for pair in pairs), "It wrote to the study's arrays.")


NULL_TRIALS, MOST_MISSES = 200, 22
"""An interval that covers 95% of the time misses more often than that in 1 check of 5,000."""


def covers_the_truth_in_randomised_trials(trial: Trial) -> None:
    rng, misses = np.random.default_rng(3), 0
    for _ in range(NULL_TRIALS):
        x, arm = rng.standard_normal(trial.x.shape), rng.permutation(POOL) % 2
        y = np.sin(x[:, 0]) + 0.5 * x[:, 1] + 2 * arm + rng.standard_normal(POOL)
        effect = _effect(trial.but(x=x, arm=arm, y=y).engine(), trial)
        misses += not effect.lower <= 2 <= effect.upper
    require(misses <= MOST_MISSES, f"Its 95% interval missed in {misses} of {NULL_TRIALS} trials of {POOL} units.")


ESTIMATOR_INVARIANTS: tuple[Callable[[Trial], None], ...] = (
    gives_the_same_estimate_again,
    leaves_the_data_unchanged,
    finds_a_plain_effect,
    ignores_the_order_of_rows,
    follows_the_units_of_measure,
    negates_the_effect_when_the_arms_are_swapped,
    covers_the_truth_in_randomised_trials,
)


@dataclass(frozen=True, repr=False)
class Conformance(Tabular):
    """The result of `check_plug_in`. It is true if nothing failed, so it can be asserted."""

    results: list[dict[str, Any]]

    def records(self) -> list[dict[str, Any]]:
        """`part`, `invariant`, `result` (passed, failed or skipped) and `detail`."""
        return self.results

    @property
    def passed(self) -> bool:
        return all(record["result"] != "failed" for record in self.results)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        failures_first = sorted(self.results, key=lambda record: record["result"] != "failed")
        return "\n".join("{result}: the {part} {invariant}. {detail}".format(**row).strip() for row in failures_first)


def check_plug_in(
    method: Any = None, *, kernel: Any = None, model: Any = None, estimator: Any = None, scenario: str = "pool"
) -> Conformance:
    """Run a `method` (as used in `scenario`), a `kernel`, a `model` or an `estimator` through the invariants.

    Returns
    -------
    Conformance
        It prints each check, and is true if all passed.

    Examples
    --------
    >>> bool(ace.check_plug_in(kernel=lambda r2: (np.exp(-r2 / 2), -np.exp(-r2 / 2) / 2)))
    True
    """
    results = []
    for name, plug_in in {"method": method, "kernel": kernel}.items():
        if plug_in is not None and not callable(plug_in):
            raise AceError(f"The {name} to check must be a function, not {plug_in!r}.")
    if method is not None:
        results += _checked("method", METHOD_INVARIANTS, _trial(method=method, scenario=scenario))
    if kernel is not None:
        results += _checked("kernel", KERNEL_INVARIANTS, kernel)
        if Conformance(results[-len(KERNEL_INVARIANTS) :]):
            results += _checked("model with this kernel", MODEL_INVARIANTS, _trial(model=JointGP(kernel)))
    if model is not None:
        results += _checked("model", MODEL_INVARIANTS, _trial(model=model))
    if estimator is not None:
        trial = _trial(method="random")
        chosen = estimator_named(estimator, trial.engine().design)
        results += _checked("estimator", ESTIMATOR_INVARIANTS, trial.but(estimator=chosen))
    if not results:
        raise AceError("Give a method, a kernel, a model or an estimator to check.")
    return Conformance(results)


def _trial(**settings: Any) -> Trial:
    trial = Trial.of(**settings)
    trial.engine()  # Bad settings are refused, not reported as broken invariants.
    return trial


def _checked(part: str, invariants: Iterable[Callable[[Any], None]], subject: Any) -> list[dict[str, Any]]:
    records = []
    for invariant in invariants:
        try:
            with one_thread():
                invariant(subject)
            result, detail = "passed", ""
        except NotApplicable as reason:
            result, detail = "skipped", str(reason)
        except Exception as error:
            named = "" if isinstance(error, Broken | AceError) else f"{type(error).__name__}: "
            result, detail = "failed", f"{named}{error}"
        records.append(
            {"part": part, "invariant": invariant.__name__.replace("_", " "), "result": result, "detail": detail}
        )
    return records
