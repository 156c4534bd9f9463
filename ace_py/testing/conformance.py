"""Runs a plug-in through the invariants that ours obey. Each is a method, whose name is its line in the report."""

import json
from dataclasses import dataclass, replace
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
    POOL,
    Broken,
    MethodInvariants,
    NotApplicable,
    Trial,
    require,
    require_close,
)

TOLERANCE = 0.05
"""In standard errors, between fits to the same data in two forms."""
SAMPLED_TOLERANCE = 0.5
"""The same, where each fit is a finite run of a sampler."""
NULL_TRIALS, MOST_MISSES = 200, 22
"""An interval that covers 95% of the time misses more often than that in 1 check of 5,000."""


@dataclass(frozen=True)
class KernelInvariants:
    """Of a radial kernel."""

    kernel: RadialKernel

    def gives_finite_values_and_slopes_in_the_shape_given(self) -> None:
        squared = np.array([0, *np.geomspace(1e-30, 1e12, 23)]).reshape(2, 3, 4)
        result = self.kernel(squared)
        require(isinstance(result, tuple) and len(result) == 2, "It must return a pair: correlations and derivatives.")
        for part in result:
            require(np.shape(part) == squared.shape, f"Shape {squared.shape} became {np.shape(part)}.")
            require(np.isfinite(part).all(), "A value is not finite between squared distances of 0 and 1e12.")

    def is_one_at_distance_zero(self) -> None:
        require_close(self.kernel(np.zeros(1))[0], 1.0, 1e-9, "The correlation and 1")

    def leaves_the_distances_unchanged(self) -> None:
        squared = np.linspace(0, 9, 10)
        self.kernel(squared)
        require(np.array_equal(squared, np.linspace(0, 9, 10)), "It wrote over its argument.")

    def has_the_derivative_that_it_states(self) -> None:
        squared = np.geomspace(0.01, 30, 40)
        step = 1e-6 * squared
        numerical = (self.kernel(squared + step)[0] - self.kernel(squared - step)[0]) / (2 * step)
        require_close(
            self.kernel(squared)[1], numerical, 1e-5, "Stated and numerical derivatives in the squared distance"
        )

    def is_positive_semidefinite(self) -> None:
        rng = np.random.default_rng(0)
        for columns in (1, 3, 30):
            for spread in (0.1, 0.5, 2.0):
                x = rng.standard_normal((120, columns)) * spread / columns**0.5
                least = np.linalg.eigvalsh(self.kernel(((x[:, None] - x) ** 2).sum(axis=2))[0])[0]
                require(least > -1e-8, f"Points in {columns} dimensions give an eigenvalue of {least:.3g}.")


class EstimateInvariants(Trial):
    """Of any estimate, whether a model or an estimator is being checked."""

    def finds_a_plain_effect(self) -> None:
        (value, se), truth = self._estimate(), 2 + 0.4 * self.x[:, 0].mean()
        require(
            abs(value - truth) < 4 * se < 2 * truth, f"An effect of {truth:.3g} came out as {value:.3g} (se {se:.3g})."
        )

    def ignores_the_order_of_rows(self) -> None:
        self._require_same(self.shuffled()[0]._estimate())

    def follows_the_units_of_measure(self) -> None:
        if not self._model().standardises:
            raise NotApplicable("It takes covariates in their own units.")
        self._require_same(self.in_other_units()._estimate() / 1000)

    def negates_the_effect_when_the_arms_are_swapped(self) -> None:
        self._require_same(replace(self, arm=1 - self.arm)._estimate() * [-1, 1])

    def _model(self) -> Model:
        return self.engine().design.outcome_model

    def _effect(self, engine: Engine) -> Effect:
        return estimates(engine.design, engine.data, estimator=self.estimator)[0]

    def _estimate(self) -> Floats:
        effect = self._effect(self.engine())
        return np.array([effect.value, effect.se])

    def _require_same(self, found: Floats) -> None:
        wanted = self._estimate()
        problem = "The estimate and its standard error are {:.4g} and {:.4g}, not {:.4g} and {:.4g}.".format(
            *found, *wanted
        )
        tolerance = TOLERANCE if self._model().leaves_one_out else SAMPLED_TOLERANCE
        require(np.abs(found - wanted).max() <= tolerance * wanted[1], problem)


class ModelInvariants(EstimateInvariants):
    """Of the model in the settings."""

    def fits_to_plain_json(self) -> None:
        model, sample = self._model(), self._sample()
        parameters = model.fit(sample, None)
        stored = json.loads(json.dumps(parameters, allow_nan=False))
        require(stored == parameters, "The parameters do not survive JSON. Use lists, numbers and text.")
        model.prior(model.fit(sample, stored), sample)

    def gives_the_same_fit_again(self) -> None:
        fits = [self._model().fit(self._sample(), None) for _ in range(2)]
        require(fits[0] == fits[1], "Two fits to one sample differ, so a study could not be verified.")

    def has_a_valid_covariance(self) -> None:
        for prior in (self._fitted(), self._model().guess(self.x, 2, False)):
            points = prior.embed(self.x)
            covariance = np.concatenate([prior.cross(points, np.full(POOL, arm), points) for arm in (0, 1)])
            covariance = covariance.reshape(2 * POOL, 2 * POOL)
            require_close(covariance, covariance.T, 1e-9, "The covariance and its transpose")
            values = np.linalg.eigvalsh(covariance)
            require(values[0] >= -1e-9 * values[-1], f"The covariance has an eigenvalue of {values[0]:.3g}.")
            require((prior.noise > 0).all(), "Each arm's noise must be above 0.")
            kernels = prior.kernels(points, points, slice(None))
            require_close(prior.diagonals(points), np.einsum("jnn->jn", kernels), 1e-7, "diagonals and kernels")
            for j, kernel in enumerate(kernels):
                require_close(
                    prior.kernels(points, points, slice(j, None))[0], kernel, 1e-9, "Kernels by slice and whole"
                )

    def conditions_one_unit_at_a_time_as_all_at_once(self) -> None:
        if (prior := self._fitted()).absorbed:
            raise NotApplicable("It conditions on the outcomes itself.")
        whole, stepped = self._posterior(prior, COMPLETED), self._posterior(prior, COMPLETED // 2)
        for row in range(COMPLETED // 2, COMPLETED):
            stepped.condition(self.x[[row]], self.arm[[row]], self.y[[row]])
        require_close(stepped.mean, whole.mean, 1e-5, "The means")
        require_close(stepped.variance, whole.variance, 1e-5, "The variances")

    def lowers_the_variance_by_what_it_forecasts(self) -> None:
        posterior = self._posterior(self._fitted(), COMPLETED)
        drops = posterior.target_covariance[:, :, 0] ** 2 / (posterior.variance + posterior.noise)
        before = posterior.target_variance[0]
        require(
            0 < drops.max() <= before * (1 + 1e-6),
            f"A unit would take {drops.max():.3g} off a variance of {before:.3g}.",
        )
        row, arm = np.unravel_index(drops.argmax(), drops.shape)
        posterior.condition(posterior.x[[row]], np.array([arm]))
        require_close(before - posterior.target_variance[0], drops.max(), 1e-4, "The real and the forecast drop")

    def is_not_certain_of_outcomes_that_are_all_equal(self) -> None:
        value, se = replace(self, y=0 * self.y)._estimate()
        require(np.isfinite(value) and se > 0, f"The estimate is {value:.3g} with a standard error of {se:.3g}.")

    def runs_a_study_in_batches(self) -> None:
        require(np.isfinite(self._effect(self.run(12)).se), "The standard error is not finite.")

    def _sample(self, size: int = COMPLETED) -> Sample:
        return Sample(self.x[:size], self.arm[:size], self.y[:size], 2)

    def _fitted(self) -> Prior:
        model, sample = self._model(), self._sample()
        return model.prior(model.fit(sample, None), sample)

    def _posterior(self, prior: Prior, size: int) -> Posterior:
        target = Target(self.x, np.full(POOL, 1 / POOL), np.array([[-1.0, 1.0]]))
        return Posterior(Process(prior, self._sample(size)), self.x[COMPLETED:], target)


class EstimatorInvariants(EstimateInvariants):
    """Of the `estimator`."""

    def gives_the_same_estimate_again(self) -> None:
        require(np.array_equal(self._estimate(), self._estimate()), "Two estimates from the same data differ.")

    def leaves_the_data_unchanged(self) -> None:
        engine = self.engine()
        before = [np.array(part) for part in (engine.data.x, engine.data.runs.arm, engine.data.values())]
        self._effect(engine)
        pairs = zip(before, (engine.data.x, engine.data.runs.arm, engine.data.values()), strict=True)
        require(all(np.array_equal(*pair, equal_nan=True) for pair in pairs), "It wrote to the study's arrays.")

    def covers_the_truth_in_randomised_trials(self) -> None:
        rng, misses = np.random.default_rng(3), 0
        for _ in range(NULL_TRIALS):
            x, arm = rng.standard_normal(self.x.shape), rng.permutation(POOL) % 2
            y = np.sin(x[:, 0]) + 0.5 * x[:, 1] + 2 * arm + rng.standard_normal(POOL)
            effect = self._effect(replace(self, x=x, arm=arm, y=y).engine())
            misses += not effect.lower <= 2 <= effect.upper
        require(misses <= MOST_MISSES, f"Its 95% interval missed in {misses} of {NULL_TRIALS} trials of {POOL} units.")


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
        results += _checked("method", MethodInvariants.of(method=method, scenario=scenario))
    if kernel is not None:
        results += (own := _checked("kernel", KernelInvariants(kernel)))
        if Conformance(own):
            results += _checked("model with this kernel", ModelInvariants.of(model=JointGP(kernel)))
    if model is not None:
        results += _checked("model", ModelInvariants.of(model=model))
    if estimator is not None:
        trial = EstimatorInvariants.of(method="random")
        results += _checked("estimator", replace(trial, estimator=estimator_named(estimator, trial.engine().design)))
    if not results:
        raise AceError("Give a method, a kernel, a model or an estimator to check.")
    return Conformance(results)


def _checked(part: str, subject: Trial | KernelInvariants) -> list[dict[str, Any]]:
    """The invariants are the subject's public methods, less those of every `Trial`."""
    if isinstance(subject, Trial):
        subject.engine()  # Bad settings are refused, not reported as broken invariants.
    names = [name for kind in type(subject).__mro__ for name in vars(kind) if not hasattr(Trial, name)]
    records = []
    for name in (name for name in names if not name.startswith("_")):
        try:
            with one_thread():
                getattr(subject, name)()
            result, detail = "passed", ""
        except NotApplicable as reason:
            result, detail = "skipped", str(reason)
        except Exception as error:
            named = "" if isinstance(error, Broken | AceError) else f"{type(error).__name__}: "
            result, detail = "failed", f"{named}{error}"
        records.append({"part": part, "invariant": name.replace("_", " "), "result": result, "detail": detail})
    return records
