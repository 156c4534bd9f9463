"""Compares methods over many simulated studies."""

import os
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ace_py import checks
from ace_py.allocation.acquisitions import Acquisition
from ace_py.allocation.base import Allocator
from ace_py.design import Design, known_settings, refusal
from ace_py.errors import AceError
from ace_py.estimators.registry import AnyEstimator
from ace_py.simulation.bandits import runs_together
from ace_py.simulation.catalogue import as_problem
from ace_py.simulation.conditions import Conditions, take_conditions
from ace_py.simulation.experiment import Experiment, refuse_if_all_failed, run_experiments, saved_seed
from ace_py.simulation.metrics import named_metrics
from ace_py.simulation.problems import AnyProblem
from ace_py.simulation.results import Run, Simulation
from ace_py.simulation.setup import designs_for
from ace_py.simulation.workers import Execution


def simulate(
    problem: AnyProblem | str,
    scenario: str,
    *,
    methods: Sequence[str | Acquisition | Allocator | None] | str | Acquisition | Allocator = (None, "random"),
    n: int = 100,
    replications: int = 50,
    estimators: Sequence[AnyEstimator] | AnyEstimator = (None,),
    looks: Sequence[int] = (),
    metrics: Any = (),
    history: int | None = None,
    level: float | None = None,
    seed: int | None = None,
    redraw_warmup: bool = False,
    **settings: Any,
) -> Simulation:
    """Run each method on the same units and noise.

    Args:
        problem: A built-in problem's name, a `Problem`, or what `table_problem` gives.
        scenario: As in `Design`.
        methods: Names or plug-ins. None is the scenario's default.
        n: The units in each study.
        replications: The studies for each method.
        estimators: Names, functions or `Estimator`s. None is the scenario's default.
        looks: Sizes below `n` at which to estimate as well.
        metrics: Any of "pehe", "unit_coverage", "policy_regret", "power", "regret" and your own functions.
        batch: The units that are assigned at once.
        delay: The further units that are enrolled before an outcome is known.
        dropout: The chance that a unit gives no outcome: one number, one for each arm, or a function of the
            covariates that gives (units,) or (units, arms).
        drift: How far every arm's expected outcome rises from the first unit to the last; or a function that gives
            the rise at each time from 0 to 1.
        history: How many earlier units, under the reference arm, each study is given as in `Study.add_history`.
        level: The intervals' coverage, 0.95 by default.
        seed: By default one is drawn, and kept in the result.
        jobs: Local processes. By default, one for each core.
        scheduler: The address of a Dask scheduler, to run on its workers.
        client: An open Dask client, for the same.
        resume: A file that keeps finished replications, so that an interrupted run goes on.
        progress: Whether to show a progress bar.
        redraw_warmup: Whether to draw an observed warm-up until each arm has three units, as the paper does.
        settings: Those of `Design`. Each goes to the methods that take it, and is refused if none does.
            `budget` is `n` unless it is given.
    """
    problem, execution = as_problem(problem), Execution.taken_from(settings)
    if history is not None:
        problem = replace(problem, history=checks.whole_number(history, "history", 1))
    seed, estimators, looks = resolve_seed(seed, execution.resume), several(estimators), several(looks)
    if settings.get("budget") is None:
        settings["budget"] = checks.whole_number(n, "n", 1)
    metrics, conditions = named_metrics(metrics), Conditions(**take_conditions(settings))
    designs = designs_for(problem, scenario, several(methods), settings, estimators, metrics)
    together = all(runs_together(problem, design) for design in designs)
    shared = (n, replications, seed, estimators, looks, redraw_warmup, 0.95 if level is None else level)
    experiments = [
        Experiment(problem, design, *shared, together=together, conditions=conditions, metrics=metrics)
        for design in designs
    ]
    if designs[0].traits.counts_total_effect and (looks or any(estimators)):
        raise refusal("looks" if looks else "estimators", "Targeting is judged by its total effect at the end")
    if not any(experiment.estimators for experiment in experiments):
        for name in ["level"] * (level is not None and not any(metrics.values())) + ["power"] * ("power" in metrics):
            raise refusal(name, "This simulation estimates no effect")
    if "regret" in metrics and designs[0].traits.counts_total_effect:
        raise refusal("regret", "Targeting is judged by its total effect at the end")
    if redraw_warmup:
        _check_redrawing(experiments)
    return Simulation(run_each(experiments, execution), seed)


def _check_redrawing(experiments: Sequence[Experiment]) -> None:
    if given := experiments[0].conditions.settings().keys() & {"dropout", "drift"}:
        raise AceError(f"A warm-up that is redrawn is given whole beforehand, so it cannot have {min(given)}.")
    warmup = max(e.design.warmup or 0 if e.design.warms_up else 0 for e in experiments)
    if experiments[0].design.assigns or not warmup:
        raise refusal("redraw_warmup", "No method here has a warm-up whose arms are observed")
    if min(experiments[0].looks, default=warmup) < warmup:
        raise AceError(f"A warm-up that is redrawn comes all at once, so no look can be below its {warmup} units.")


def run_each(experiments: Sequence[Experiment], execution: Execution) -> list[Run]:
    """Warns of replications that failed, and raises if all of an experiment's did."""
    runs = []
    for experiment, results in zip(experiments, run_experiments(experiments, execution), strict=True):
        refuse_if_all_failed(experiment, results)
        experiment.report_failures(results)
        runs.append(Run(experiment.design, results, tuple(experiment.metrics), experiment.conditions))
    return runs


def checked_design(scenario: str, /, **settings: Any) -> Design:
    """Refuses a misspelt setting as bad input."""
    return Design(scenario, **known_settings(settings))


def resolve_seed(seed: int | None, resume: str | os.PathLike[str] | None = None) -> int:
    seed = saved_seed(resume) if seed is None else seed
    return secrets.randbits(31) if seed is None else int(checks.number("seed", seed, whole=True))


def several(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
