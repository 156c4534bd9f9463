"""Compares methods over many simulated studies."""

import os
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from ace_py import checks
from ace_py.design.design import refusal
from ace_py.design.scenarios import scenario_named
from ace_py.errors import AceError
from ace_py.estimators.registry import AnyEstimator
from ace_py.plug_ins import plug_in_name
from ace_py.simulation.bandits import runs_together
from ace_py.simulation.catalogue import as_problem
from ace_py.simulation.conditions import Conditions, take_conditions
from ace_py.simulation.experiment import Experiment, refuse_if_all_failed, run_experiments, saved_seed
from ace_py.simulation.metrics import OF_A_RACE, named_metrics
from ace_py.simulation.problems import AnyProblem
from ace_py.simulation.results import Run, Simulation
from ace_py.simulation.setup import designs_for
from ace_py.simulation.workers import Execution


def simulate(
    problem: Any,
    scenario: str,
    *,
    methods: Any = (None, "random"),
    models: Any = None,
    n: int | Sequence[int] = 100,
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

    Parameters
    ----------
    problem
        A built-in problem's name, a `Problem`, or what `table_problem` gives; or several.
    scenario
        As in `Design`.
    methods
        Names or plug-ins. None is the scenario's default.
    models
        Several models to run each method with, in place of `model`. These, the methods and the problems are lists, or
        dictionaries that name their members.
    n
        The units in each study, or several sizes.
    replications
        The studies for each method.
    estimators
        Names, functions or `Estimator` objects. None is the scenario's default.
    looks
        Sizes below `n` at which to estimate as well.
    metrics
        Any of "pehe", "unit_coverage", "policy_regret", "pick_regret", "power", "regret" and your own functions. Where
        a method seeks the best arm, "pick_regret" is always given.
    history
        How many earlier units, under the reference arm, each study is given as in `Study.add_history`.
    level
        The intervals' coverage, 0.95 by default.
    seed
        By default one is drawn, and kept in the result.
    redraw_warmup
        Whether to draw an observed warm-up until each arm has three units, as the paper does.
    **settings
        Those of `Design`. Each goes to the methods that take it, and is refused if none does. `budget` is `n` unless it
        is given. Also the conditions and the execution below.

    Conditions
    ----------
    batch
        The units that are assigned at once. By default, 1.
    delay
        The further units that are enrolled before an outcome is known.
    dropout
        The chance that a unit gives no outcome: one number, one for each arm, or a function of the covariates that
        gives (units,) or (units, arms).
    drift
        How far every arm's expected outcome rises from the first unit to the last; or a function that gives the rise at
        each time from 0 to 1.

    Execution
    ---------
    jobs
        Local processes. By default, one for each core.
    scheduler
        The address of a Dask scheduler, to run on its workers.
    client
        An open Dask client, for the same.
    resume
        A file that keeps finished replications, so that an interrupted run goes on.
    progress
        Whether to show a progress bar.

    Returns
    -------
    Simulation
        Its `summary()` has a row for each method, estimator and size.

    Examples
    --------
    >>> list(ace.simulate("linear", "pool", n=20, replications=2, seed=1, jobs=1).summary().method)
    ['ace', 'random']
    """
    execution, conditions = Execution.taken_from(settings), Conditions(**take_conditions(settings))
    seed, estimators, looks = resolve_seed(seed, execution.resume), several(estimators), several(looks)
    metrics, sizes = named_metrics(metrics), sorted({checks.whole_number(size, "n", 1) for size in several(n)})
    if models is not None and "model" in settings:
        raise AceError("Give model or models, not both.")
    if looks and len(sizes) > 1:
        raise AceError("looks stops one study at several sizes, so give it a single n.")
    members = (
        problem.values() if isinstance(problem, Mapping) else problem if isinstance(problem, list | tuple) else [0]
    )
    problem = problem if all(isinstance(each, str | AnyProblem) for each in members) else [problem]
    problems = labelled(problem, lambda each: each if isinstance(each, str) else as_problem(each).name)
    by_model = labelled([settings.get("model", "joint")] if models is None else models)
    by_method = labelled(methods, lambda each: name_of(each or next(iter(scenario_named(scenario).methods))))
    experiments, labels, untaken = [], [], []
    for (name, source), (model_name, model), size in product(problems.items(), by_model.items(), sizes):
        source = as_problem(source)
        source = source if history is None else replace(source, history=checks.whole_number(history, "history", 1))
        given = settings | {"budget": size if settings.get("budget") is None else settings["budget"]}
        given |= {} if models is None else {"model": model}
        found = designs_for(source, scenario, list(by_method.values()), given, estimators, metrics)
        designs = [design for design, _ in found]
        untaken += [unused for _, unused in found]
        metrics |= OF_A_RACE if any(design.allocator.seeks_best for design in designs) else {}
        together = all(runs_together(source, design) for design in designs)
        shared = (size, replications, seed, estimators, looks, redraw_warmup, 0.95 if level is None else level)
        for method, design in zip(by_method, designs, strict=True):
            experiments.append(
                Experiment(source, design, *shared, together=together, conditions=conditions, metrics=metrics)
            )
            labels.append({"problem": name, "model": model_name, "method": method})
    if not experiments:
        raise AceError("There is nothing to simulate: the list of problems, models or sizes is empty.")
    if designs[0].traits.counts_total_effect and (looks or any(estimators)):
        raise refusal("looks" if looks else "estimators", "Targeting is judged by its total effect at the end")
    if not any(experiment.estimators for experiment in experiments):
        has_intervals = any(metric for name, metric in metrics.items() if name not in OF_A_RACE)
        for name in ["level"] * (level is not None and not has_intervals) + ["power"] * ("power" in metrics):
            raise refusal(name, "This simulation estimates no effect")
    if "regret" in metrics and designs[0].traits.counts_total_effect:
        raise refusal("regret", "Targeting is judged by its total effect at the end")
    if redraw_warmup:
        _check_redrawing(experiments)
    runs = zip(run_each(experiments, execution), labels, untaken, strict=True)
    return Simulation([replace(run, labels=own, untaken=unused) for run, own, unused in runs], seed)


def name_of(choice: Any) -> str:
    return choice.strip().casefold() if isinstance(choice, str) else plug_in_name(choice)


def labelled(choices: Any, name: Callable[[Any], str] = name_of) -> dict[str, Any]:
    """One, a list or a dictionary, by label. A name that comes again is numbered."""
    if isinstance(choices, Mapping):
        return {str(label): choice for label, choice in choices.items()}
    names = list(map(name, choices := several(choices)))
    counts = [names[: place + 1].count(each) for place, each in enumerate(names)]
    return {
        each + f" ({count})" * (count > 1): choice for each, count, choice in zip(names, counts, choices, strict=True)
    }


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
        design = experiment.design
        labels = {"problem": experiment.problem.name, "model": name_of(design.model), "method": design.method_name}
        runs.append(Run(design, results, tuple(experiment.metrics), experiment.conditions, labels))
    return runs


def resolve_seed(seed: int | None, resume: str | os.PathLike[str] | None = None) -> int:
    seed = saved_seed(resume) if seed is None else seed
    return secrets.randbits(31) if seed is None else int(checks.number("seed", seed, whole=True))


def several(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
