"""The suites of cases, and recording a baseline of them."""

import os
import platform
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ace_py import checks
from ace_py.allocation.coin import uniform
from ace_py.design.design import Design, known_settings, refusal
from ace_py.design.scenarios import SCENARIOS, scenario_named
from ace_py.errors import AceError
from ace_py.estimators.registry import AnyEstimator, estimator_named
from ace_py.plug_ins import plug_in_name, record_of
from ace_py.simulation.catalogue import as_problem, built_in
from ace_py.simulation.conditions import Conditions, take_conditions
from ace_py.simulation.experiment import MOST_REPLICATIONS, Experiment, refuse_if_all_failed, run_experiments
from ace_py.simulation.metrics import METRICS, Metrics, named_metrics
from ace_py.simulation.problems import FAMILIES, AnyProblem
from ace_py.simulation.setup import own_columns, refuse_unused, set_up
from ace_py.simulation.workers import Execution, Failure, run_all
from ace_py.testing.baseline_file import Baseline, Recorded, read_baseline, stored_replications
from ace_py.testing.studies import STUDIES, Answers, answers_of
from ace_py.version import __version__
from ace_py.wording import function, option


@dataclass(init=False)
class Case:
    """A case for `baseline`: `n` units of a `problem` in a `scenario`, under an optional `name`.

    `settings` are those of `Design`, and `simulate`'s batch, delay, dropout and drift.
    The rest follow the package's defaults.

    Examples
    --------
    >>> case = ace.Case("linear", "pool", 40, batch=10)
    """

    problem: AnyProblem | str
    scenario: str
    n: int
    name: str
    settings: Mapping[str, Any]
    conditions: Conditions

    def __init__(
        self, problem: AnyProblem | str, scenario: str = "pool", n: int = 60, name: str | None = None, **settings: Any
    ) -> None:
        self.problem, self.scenario, self.n = problem, checks.one_of("scenario", scenario, SCENARIOS), n
        self.conditions = Conditions(**take_conditions(settings))
        self.settings = known_settings(settings)
        label = problem if isinstance(problem, str) else as_problem(problem).name
        estimand = self.settings.get("estimand", "")
        parts = [label, self.scenario, plug_in_name(estimand) if callable(estimand) else estimand]
        self.name = str(name or " ".join(map(str, filter(None, [*parts, *self.conditions.settings()])))).strip()


@dataclass(frozen=True)
class Suite:
    replications: int
    cases: tuple[Case, ...]


_THREE_ARMS = "gaussian:0,0.3,0.6"

SUITES = {
    "quick": Suite(
        50,
        (
            Case("franke", "arrivals", 60),
            Case("franke", "pool", 50),
            Case("franke", "observed", 50),
            Case("rough", "observed", 30, estimand="atte"),
            Case("franke", "targeting", 30),
            Case("linear", "arrivals", 40),
            Case("stepped", "pool", 40),
            Case("binary", "arrivals", 30),
            Case("rough", "bandit", 50, better="higher"),
            Case(_THREE_ARMS, "bandit", 100),
            Case("interactions", "pool", 40, batch=10, delay=10),
            Case("linear", "arrivals", 40, batch=5, dropout=(0.1, 0.3), drift=1),
        ),
    ),
    "full": Suite(
        400,
        (
            Case("franke", "arrivals", 100),
            Case("franke", "pool", 100),
            Case("franke", "observed", 100),
            Case("franke", "observed", 100, estimand="atte"),
            Case("franke", "targeting", 50),
            Case("linear", "arrivals", 60),
            Case("rough", "pool", 60),
            Case("stepped", "pool", 60),
            Case("no-effect", "observed", 60),
            Case("unequal-noise", "arrivals", 60),
            Case("irrelevant", "pool", 60),
            Case("heavy-tails", "arrivals", 60),
            Case("binary", "arrivals", 60),
            Case("rough", "bandit", 100, better="higher"),
            Case(_THREE_ARMS, "bandit", 300),
            Case("bernoulli:0.2,0.35", "bandit", 300),
            Case("franke", "pool", 100, batch=25),
            Case("rough", "arrivals", 60, batch=10, delay=20),
            Case("linear", "arrivals", 60, dropout=(0.1, 0.3)),
            Case("stepped", "pool", 60, delay=10, drift=1),
            Case(_THREE_ARMS, "bandit", 300, batch=20, delay=20),
        ),
    ),
    "none": Suite(100, ()),
}


def listed(problems: Any) -> list[Any]:
    return list(problems) if isinstance(problems, list | tuple) else [] if problems is None else [problems]


LEAST_REPLICATIONS = 2


def baseline(
    path: str | os.PathLike[str],
    suite: str = "quick",
    *,
    problems: Any = (),
    estimator: AnyEstimator = None,
    metrics: Any = (),
    replications: int | None = None,
    seed: int = 1,
    overwrite: bool = False,
    **settings: Any,
) -> Baseline:
    """Run a suite of simulations, and store each replication for `regress`.

    Parameters
    ----------
    path
        The file to write.
    suite
        "quick", "full", or "none" for your own problems alone.
    problems
        Your own problems, or `Case` objects.
    estimator
        Used in each case that takes it. The other cases keep their own.
    metrics
        As in `simulate`. RMSE, coverage and regret are always stored.
    replications
        The studies in each case. By default, the suite's own number.
    seed
        Fixes the units, the noise and the coins.
    overwrite
        Whether to replace an earlier baseline.
    **settings
        Those of `Design`, such as `method` and `model`. Each is used in the cases that take it, and refused if none
        does. Also the conditions and the execution, as in `simulate`, for every case.

    Returns
    -------
    Baseline
        What was stored.

    Examples
    --------
    >>> case = ace.Case("linear", "pool", 20)
    >>> stored = ace.baseline("base.json", "none", problems=[case], replications=10, jobs=1)
    """
    path, execution, conditions = Path(path), Execution.taken_from(settings), take_conditions(settings)
    _check_destination(path, overwrite, execution)
    chosen = SUITES[checks.one_of("suite", suite, SUITES)]
    wanted = (*chosen.cases, *(each if isinstance(each, Case) else Case(each) for each in listed(problems)))
    if not checks.names("The suite", [case.name for case in wanted]):
        raise AceError("The suite 'none' is empty, so add a problem of your own.")
    seed = checks.number("seed", seed, whole=True)
    count = chosen.replications if replications is None else replications
    count = checks.number("replications", count, MOST_REPLICATIONS, lowest=LEAST_REPLICATIONS, whole=True)
    changes, experiments, given, untaken = changes_of(settings), [], [], []
    metrics = named_metrics(metrics)
    for case in wanted:
        problem = as_problem(case.problem)
        sized = {"budget": checks.whole_number(case.n, "n", 1), **case.settings}
        design, unused, refused = changed_design(problem, case.scenario, sized, changes, metrics=metrics)
        if design is None:
            design, unused = set_up(problem, case.scenario, sized, metrics=metrics)
        if own := {
            name: value for name, value in (own_columns(problem) | dict(case.settings)).items() if name in unused
        }:
            # A case's own setting may give way to a change, but must not be idle both with it and without.
            refuse_unused([unused, set_up(problem, case.scenario, sized, metrics=metrics)[1]], own)
        refused |= estimator_refusal(design, estimator)
        untaken.append(refused)
        # With a seed of its own, each case is independent of the others, and of which others there are.
        run = (problem, with_budget(design, case.n), case.n, count, int(uniform(seed, 0, case.name) * 2**31))
        under, own_estimator = replace(case.conditions, **conditions), None if "estimator" in refused else estimator
        experiments.append(Experiment(*run, [own_estimator], conditions=under, metrics=metrics))
        named = {*case.settings, *changes.keys() - refused.keys()}
        given.append({name: value for name, value in design.settings().items() if name in named})
    refuse_untaken(untaken)
    cases = []
    for case, experiment, kept, results in zip(
        wanted, experiments, given, run_experiments(experiments, execution), strict=True
    ):
        refuse_if_all_failed(experiment, results)
        experiment.report_failures(results)
        cases.append(_recorded(case, experiment, kept, stored_replications(experiment, results)))
    studies = {}
    for name, answers in run_studies(STUDIES if chosen.cases else (), execution).items():
        if isinstance(answers, Failure):
            raise AceError(f"The scripted study {name!r} failed. {answers.message}")
        studies[name] = answers
    recorded = Baseline(suite, seed, versions(), cases, metrics=metric_records(metrics), studies=studies)
    recorded.write(path)
    return recorded


def run_studies(names: Iterable[str], execution: Execution) -> dict[str, Answers | Failure]:
    tasks = {name: partial(answers_of, name) for name in names}
    found = dict(run_all(tasks, execution))
    return {name: found[name] for name in tasks}


def changes_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A method or a model of None is no change."""
    for name in sorted(settings.keys() & {"n", "scenario"}):
        raise AceError(f"Each case has its own {name}. Give it to {function('ace.Case')}, and pass that in problems.")
    return known_settings({name: v for name, v in settings.items() if v is not None or name not in ("method", "model")})


def metric_records(metrics: Metrics) -> dict[str, Any]:
    return {name: None if metric is None or name in METRICS else record_of(metric) for name, metric in metrics.items()}


def with_budget(design: Design, n: int) -> Design:
    """As in `simulate`."""
    return design if design.budget else replace(design, budget=checks.whole_number(n, "n", 1))


def estimator_refusal(design: Design, estimator: AnyEstimator) -> dict[str, AceError]:
    """Why a case with this design cannot take the estimator, if it cannot."""
    if estimator is None:
        return {}
    chosen, traits, reason = estimator_named(estimator, design), design.traits, None
    if traits.counts_total_effect or (isinstance(estimator, str) and chosen.name not in traits.estimators):
        reason = f"The {design.scenario!r} scenario is not judged by the estimator {chosen.name!r}."
    else:
        reason = chosen.unavailable(design)
    return {"estimator": AceError(reason)} if reason else {}


def changed_design(
    problem: AnyProblem,
    scenario: str,
    settings: Mapping[str, Any],
    changes: Mapping[str, Any],
    anywhere: bool = False,
    metrics: Metrics | None = None,
) -> tuple[Design | None, dict[str, str], dict[str, AceError]]:
    """A case's design with the changes, what it leaves unused, and why it refuses each change that it does.

    The design is None if the case takes none of them. A plug-in method aims at precision, unless `anywhere`.
    """
    try:
        if (
            not isinstance(changes.get("method"), str | None)
            and scenario_named(scenario).seeks_outcomes
            and not anywhere
        ):
            raise AceError(f"A plug-in method runs in the {scenario!r} scenario only when that is asked for.")
        design, unused = set_up(problem, scenario, {**settings, **changes}, metrics=metrics)
    except AceError as error:
        if not changes:
            raise
        return None, {}, dict.fromkeys(changes, error)
    refused = {name: refusal(name, unused[name]) for name in changes if name in unused}
    if "model" in refused and "model" in settings and not Design.is_off("model", settings["model"]):
        del refused["model"]  # It has the effect of replacing the case's own.
    return None if changes and len(refused) == len(changes) else design, unused, refused


def refuse_untaken(refusals: Sequence[Mapping[str, AceError]]) -> None:
    """Raises for a change that every case refused."""
    for name, error in refusals[0].items():
        if all(name in each for each in refusals):
            raise error


def is_built_in(problem: Any) -> bool:
    """Whether a name can be looked up without loading anything."""
    return isinstance(problem, str) and (problem in built_in() or problem.partition(":")[0] in FAMILIES)


def versions() -> dict[str, str]:
    return {
        "ace": __version__,
        "python": platform.python_version(),
        **{name: version(name) for name in ("numpy", "scipy")},
    }


def _recorded(case: Case, experiment: Experiment, settings: dict[str, Any], outcomes: list[Any]) -> Recorded:
    known, estimator = is_built_in(case.problem), next(iter(experiment.estimators), None)
    return Recorded(
        name=case.name,
        problem=str(case.problem) if known else experiment.problem.name,
        built_in=known,
        scenario=case.scenario,
        n=experiment.n,
        seed=experiment.seed,
        settings=settings,
        method=experiment.design.method_name,
        worlds=experiment.fingerprint(),
        replications=outcomes,
        conditions=experiment.conditions.settings(),
        estimator=estimator if isinstance(estimator, str | None) else record_of(estimator),
    )


def _check_destination(path: Path, overwrite: bool, execution: Execution) -> None:
    """Before the run, so that none is wasted."""
    if not os.access(path.parent, os.W_OK):
        raise AceError(f"Cannot write {path}: its folder is missing or read-only.")
    if execution.resume is not None and Path(execution.resume).resolve() == path.resolve():
        raise AceError("The file to resume from must not be the baseline itself.")
    if path.exists():
        if not overwrite:
            raise AceError(f"{path} already exists. To replace a baseline, use {option('overwrite', True)}.")
        if path.is_dir() or path.stat().st_size:
            read_baseline(path)  # Only a baseline is ever replaced.
