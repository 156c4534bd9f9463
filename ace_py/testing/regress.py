"""Runs a baseline's cases again, on the same units and noise, and says whether anything got worse."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ace_py import checks
from ace_py.design import Design
from ace_py.errors import AceError
from ace_py.estimators.registry import AnyEstimator
from ace_py.plug_ins import PLUG_INS, AbsentPlugIn, difference, record_of
from ace_py.scenarios import SCENARIOS
from ace_py.settings import SETTINGS
from ace_py.simulation.catalogue import as_problem, named_problem
from ace_py.simulation.conditions import Conditions, Drift, Dropout
from ace_py.simulation.experiment import Experiment, refuse_if_all_failed, run_experiments
from ace_py.simulation.metrics import SHARES, Metrics, named_metrics
from ace_py.simulation.problems import AnyProblem
from ace_py.simulation.results import Tabular
from ace_py.simulation.setup import set_up
from ace_py.simulation.simulate import several
from ace_py.simulation.workers import Execution, Failure
from ace_py.testing.baseline import (
    Case,
    changed_design,
    changes_of,
    estimator_refusal,
    given_conditions,
    is_built_in,
    listed,
    metric_records,
    refuse_untaken,
    versions,
    with_budget,
)
from ace_py.testing.baseline_file import Baseline, Recorded, read_baseline, stored_replications
from ace_py.testing.comparison import BETTER, FIGURES, NO_WORSE, UNDECIDED, WORSE, Pairing, compare

MARGIN, COVERAGE_MARGIN = 0.1, 0.05


@dataclass(frozen=True, repr=False)
class Regression(Tabular):
    """The result of `regress`."""

    comparisons: list[dict[str, Any]]
    changes: list[dict[str, Any]]
    """The first changed decision of each replication that has one."""
    replications: int
    level: float
    notes: list[str]
    """Cases that were left out, and versions that differ from the baseline's."""

    def records(self) -> list[dict[str, Any]]:
        """`change`, `lower`, `upper` and `margin` are relative for a loss, and a difference for coverage and power."""
        firsts = {change["case"]: change for change in reversed(self.changes)}
        return [
            record
            | {f"first_changed_{key}": firsts.get(record["case"], {}).get(key) for key in ("replication", "decision")}
            for record in self.comparisons
        ]

    @property
    def verdict(self) -> str:
        """Worse if any comparison is; else undecided if any is; else better if any is."""
        verdicts = {record["verdict"] for record in self.comparisons}
        return next((verdict for verdict in (WORSE, UNDECIDED, BETTER) if verdict in verdicts), NO_WORSE)

    @property
    def passed(self) -> bool:
        return self.verdict != WORSE

    def decisions(self) -> str:
        """Whether any decision changed, and where first."""
        if not self.changes:
            return f"No decision changed in {self.replications} replications."
        return (
            "Decisions changed in {count} of {total} replications. The first is in {case!r} (seed {seed}), replication "
            "{replication}, decision {decision}: unit {baseline_unit} in {baseline_arm!r} became unit {current_unit} "
            "in {current_arm!r}."
        ).format(count=len(self.changes), total=self.replications, **self.changes[0])

    def conclusion(self) -> str:
        verdicts = [record["verdict"] for record in self.comparisons]
        counts = ", ".join(f"{verdicts.count(each)} {each}" for each in (WORSE, UNDECIDED, NO_WORSE, BETTER))
        return f"Verdict: {self.verdict} ({counts}). The intervals hold together at {100 * self.level:g}%."

    def readable(self) -> list[dict[str, Any]]:
        """The comparisons for a person, with changes in per cent or in points of coverage."""
        return [
            {name: record[name] for name in ("case", "figure", "baseline", "current")}
            | {"change": _change(record), "verdict": _verdict(record)}
            for record in self.comparisons
        ]

    def __repr__(self) -> str:
        lines = ["{case}, {figure}: {change}, {verdict}".format(**row) for row in self.readable()]
        return "\n".join([self.decisions(), *lines, *self.notes, self.conclusion()])


def regress(
    path: str | os.PathLike[str],
    *,
    method: Any = None,
    model: Any = None,
    estimator: AnyEstimator = None,
    metrics: Any = None,
    batch: int | None = None,
    delay: int | None = None,
    dropout: Dropout | None = None,
    drift: Drift | None = None,
    problems: Any = (),
    scenarios: Sequence[str] | str | None = None,
    margin: float = MARGIN,
    coverage_margin: float = COVERAGE_MARGIN,
    level: float = 0.95,
    coins: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    client: Any = None,
    resume: str | os.PathLike[str] | None = None,
    progress: bool = False,
    **settings: Any,
) -> Regression:
    """Run a baseline's cases again with today's code and the changes given, and say whether anything got worse.

    Args:
        path: The baseline's file.
        method: A change of method. Cases that cannot take it are left out.
        model: A change of model.
        estimator: A change of estimator.
        metrics: The figures to judge by, as in `simulate`, and "rmse" and "coverage". By default, all that were stored.
        batch: A change of `simulate`'s argument, in every case.
        delay: Likewise.
        dropout: Likewise.
        drift: Likewise.
        problems: Your own problems, passed again.
        scenarios: Only these are run.
        margin: The relative rise in RMSE, regret or another loss to tolerate.
        coverage_margin: The fall in coverage or power to tolerate.
        level: The level at which all the intervals hold together.
        coins: A number above 0 gives the method other random numbers, which shows how much is chance.
        jobs: Local processes. By default, one for each core.
        scheduler: The address of a Dask scheduler, to run on its workers.
        client: An open Dask client, for the same.
        resume: A file that keeps finished replications, so that an interrupted run goes on.
        progress: Whether to show a progress bar.
        settings: Other changes, as in `Design`. One that no case takes is refused.
    """
    execution, level = Execution(jobs, scheduler, client, resume, progress), checks.level(level)
    margin, coverage_margin = checks.number("margin", margin), checks.number("coverage_margin", coverage_margin, 0.5)
    coins = checks.number("coins", coins, whole=True)
    wanted = (
        list(SCENARIOS) if scenarios is None else [checks.one_of("scenario", s, SCENARIOS) for s in several(scenarios)]
    )
    changes = changes_of(method, model, settings)
    stored = read_baseline(path)
    own = [as_problem(each.problem if isinstance(each, Case) else each) for each in listed(problems)]
    if unused := {problem.name for problem in own} - {case.problem for case in stored.cases}:
        raise AceError(f"The baseline has no problem called {min(unused)!r}. Record a new one that does.")
    for passed in listed(problems):
        if isinstance(passed, Case):
            _check_recorded(passed, stored.cases, changes)
    if absent := [each for each in wanted if scenarios is not None and each not in {c.scenario for c in stored.cases}]:
        raise AceError(f"The baseline has no case in: {', '.join(absent)}.")
    experiments, cases, refusals = [], [], []
    judged, notes = _metrics(stored, metrics)
    conditions, passed_cases = (
        given_conditions(batch, delay, dropout, drift),
        {each.name: each for each in listed(problems) if isinstance(each, Case)},
    )
    for case in (case for case in stored.cases if case.scenario in wanted):
        problem, then = _problem(case, own), stored.settings_of(case)
        design, _, refused = changed_design(
            problem,
            case.scenario,
            _replaced(case, then, changes),
            changes,
            anywhere=scenarios is not None,
            metrics=judged,
        )
        if design is not None and (unfit := estimator_refusal(design, estimator)):
            design, refused = design if changes or conditions else None, refused | unfit
        refusals.append(refused)
        if design is None:
            notes.append(f"Left out {case.name!r}. {next(iter(refused.values()))}")
            continue
        notes += [f"In {case.name!r}: {error}" for error in refused.values()]
        _check_same_truth(case, problem, then, changes, design)
        seed = checks.number("The baseline's seed", case.seed, whole=True)
        run = (problem, with_budget(design, case.n), case.n, len(case.replications), seed)
        own_estimator = _estimator(case, None if "estimator" in refused else estimator)
        under = _conditions(case, passed_cases.get(case.name), conditions)
        experiments.append(Experiment(*run, [own_estimator], coins=coins, conditions=under, metrics=judged))
        cases.append(case)
        if experiments[-1].fingerprint() != case.worlds:
            raise AceError(
                f"The units or noise of {case.name!r} are not the baseline's, so the runs cannot be paired. "
                "Pass the problem as it was, or record a new baseline."
            )
    if not refusals:
        raise AceError("The baseline has no case to run.")
    refuse_untaken(refusals)
    results = run_experiments(experiments, execution)
    if all(isinstance(result, Failure) for each in results for result in each):
        refuse_if_all_failed(experiments[0], results[0])
    pairings = []
    for case, experiment, each in zip(cases, experiments, results, strict=True):
        experiment.report_failures(each)
        after = stored_replications(experiment, each)
        pairings.append(Pairing(case.name, case.seed, experiment.design.arms, case.replications, after))
    notes += [
        f"The baseline had {name} {stored.versions.get(name)}, and this run {now}."
        for name, now in versions().items()
        if stored.versions.get(name) != now
    ]
    comparisons = compare(pairings, margin, coverage_margin, level, list(judged))
    compared = {record["figure"] for record in comparisons}
    if metrics is not None and (absent := [name for name in judged if name not in compared]):
        raise AceError(f"No case that was run has the figure {absent[0]!r}, so there is no verdict on it.")
    return Regression(
        comparisons,
        [change for pairing in pairings for change in pairing.changes()],
        sum(len(pairing.pairs) for pairing in pairings),
        level,
        notes,
    )


def assert_no_regression(path: str | os.PathLike[str], **options: Any) -> Regression:
    """For pytest: `regress` on this `path` with these `options`.

    It raises `AssertionError` with the whole comparison if anything is worse.
    """
    __tracebackhide__ = True
    result = regress(path, **options)
    if not result.passed:
        raise AssertionError(f"Worse than the baseline {path}.\n{result!r}")
    return result


def _metrics(stored: Baseline, named: Any) -> tuple[Metrics, list[str]]:
    """Those to judge by, and a note for each of the user's own that was not passed again."""
    if named is None:
        ours = dict.fromkeys([*FIGURES, *(name for name, record in stored.metrics.items() if record is None)])
        notes = [
            f"Left out your metric {name!r}, which was not passed again." for name in stored.metrics if name not in ours
        ]
        return named_metrics(list(ours)), notes
    if not (metrics := named_metrics(named)):
        raise AceError("metrics is empty. Leave it out to judge by all that the baseline holds.")
    for name, record in metric_records(metrics).items():
        if name not in (*FIGURES, *stored.metrics):
            raise AceError(f"The baseline does not hold {name!r}. Record one that does: --metrics, or metrics=.")
        if record and (differs := difference(stored.metrics[name] or record, record)):
            raise AceError(f"The baseline's metric {name!r} is {differs}. Pass it as it was, or record a new baseline.")
    return metrics, []


def _estimator(case: Recorded, change: AnyEstimator) -> AnyEstimator:
    if change is not None:
        return change
    if isinstance(case.estimator, dict):
        raise _own(case, "estimator", case.estimator)
    return case.estimator


def _conditions(case: Recorded, passed: Case | None, changes: Mapping[str, Any]) -> Conditions:
    """A function is only named in the file, so it comes from the case that was passed again, or is changed."""
    conditions = dict(case.conditions)
    for name, value in case.conditions.items():
        if isinstance(value, dict) and "plug_in" in value and name not in changes:
            if passed is None or not callable(getattr(passed.conditions, name, None)):
                raise _own(case, name, value)
            conditions[name] = getattr(passed.conditions, name)
    try:
        return Conditions(**{**conditions, **changes})
    except TypeError:
        raise AceError(f"The conditions of {case.name!r} in the baseline are damaged.") from None


def _own(case: Recorded, name: str, record: Mapping[str, Any]) -> AceError:
    return AceError(
        f"The baseline's {name} in {case.name!r} is your own, {record.get('plug_in', 'SeparateGP')!r}. "
        f"Pass it or its successor again: --{name}, or {name}=."
    )


def _problem(case: Recorded, own: list[AnyProblem]) -> AnyProblem:
    if case.built_in and is_built_in(case.problem):
        return named_problem(case.problem)
    for problem in own:
        if problem.name == case.problem:
            return problem
    raise AceError(f"The baseline holds your own problem {case.problem!r}. Pass it again: --problem, or problems=.")


def _replaced(case: Recorded, settings: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The case's settings, if the changes replace each plug-in among them."""
    for name in PLUG_INS:
        if isinstance(value := settings.get(name), dict) and name not in changes:
            raise _own(case, name, value)
    return settings


def _check_same_truth(
    case: Recorded, problem: AnyProblem, then: Mapping[str, Any], changes: Mapping[str, Any], design: Design
) -> None:
    if isinstance(own := then.get("estimand"), dict) and not difference(own, record_of(changes["estimand"])):
        then = {**then, "estimand": changes["estimand"]}  # The same function, passed again.
    elif isinstance(own, dict):
        then = {**then, "estimand": AbsentPlugIn("estimand", own)}
    defining = [name for name in changes if SETTINGS[name].metadata.get("truth")]
    others = {name: value for name, value in changes.items() if name not in defining}
    before = set_up(problem, case.scenario, {**then, **others})[0] if defining else design
    differing = [name for name in defining if getattr(before, name) != getattr(design, name)]
    # A problem with no propensity of its own takes the design's for the true one.
    if "propensity" in changes and design.estimand != "ate" and "propensity" not in problem.defaults("pool", "ate"):
        differing.append("propensity")
    if differing:
        raise AceError(
            f"In {case.name!r}, {differing[0]} changes what the truth is, so the errors would be of different things. "
            f"Record a baseline with this {differing[0]}."
        )


def _check_recorded(passed: Case, cases: Sequence[Recorded], changes: Mapping[str, Any]) -> None:
    """A case is run as it was recorded, so one that is passed again must not say otherwise."""
    problem, names = as_problem(passed.problem), passed.settings.keys() - set(PLUG_INS)
    now = set_up(problem, passed.scenario, passed.settings)[0].settings() if names else {}
    for case in cases:
        alike = all(case.settings.get(name) == now[name] for name in names - changes.keys())
        for name, value in passed.conditions.settings().items():
            was = case.conditions.get(name)
            is_function = isinstance(was, dict) and "plug_in" in was and callable(getattr(passed.conditions, name))
            alike = alike and (not difference(was or {}, value) if is_function else was == value)
        replaces = any(name in passed.settings and name not in case.settings for name in PLUG_INS)
        if alike and not replaces and (case.name, case.scenario, case.n) == (passed.name, passed.scenario, passed.n):
            return
    raise AceError(
        f"The case {passed.name!r} is not as the baseline recorded it. Pass its problem alone, and give a change to "
        "regress itself."
    )


def _change(record: Mapping[str, Any]) -> str:
    if record["figure"] == "failures":
        return f"{record['change']:+d}"
    change, lower, upper = (f"{100 * record[name]:+.1f}" for name in ("change", "lower", "upper"))
    return f"{change}{' points' if record['figure'] in SHARES else '%'} ({lower} to {upper})"


def _verdict(record: Mapping[str, Any]) -> str:
    verdict, needed = str(record["verdict"]), record["replications_needed"]
    if verdict == NO_WORSE and record["figure"] != "failures":
        return f"no worse within {100 * record['margin']:g}{' points' if record['figure'] in SHARES else '%'}"
    return f"undecided: about {needed} replications would decide" if needed else verdict
