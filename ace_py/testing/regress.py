"""Runs a baseline's cases again, on the same units and noise, and says whether anything got worse."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ace_py import checks
from ace_py.design.design import Design, refusal
from ace_py.design.scenarios import SCENARIOS
from ace_py.design.settings import SETTINGS
from ace_py.errors import AceError
from ace_py.estimators.registry import AnyEstimator
from ace_py.plug_ins import PLUG_INS, AbsentPlugIn, difference, record_of
from ace_py.simulation.catalogue import as_problem, named_problem
from ace_py.simulation.conditions import Conditions, take_conditions
from ace_py.simulation.experiment import Experiment, refuse_if_all_failed, run_experiments
from ace_py.simulation.metrics import SHARES, Metrics, named_metrics
from ace_py.simulation.problems import AnyProblem
from ace_py.simulation.results import Tabular, unequal_plans, unequal_weights
from ace_py.simulation.setup import refuse_unused, set_up
from ace_py.simulation.simulate import several
from ace_py.simulation.workers import Execution, Failure
from ace_py.testing.baseline import (
    SUITES,
    Case,
    changed_design,
    changes_of,
    estimator_refusal,
    is_built_in,
    listed,
    metric_records,
    refuse_untaken,
    run_studies,
    versions,
    with_budget,
)
from ace_py.testing.baseline_file import DECISIONS, TRUTH, Baseline, Recorded, read_baseline, stored_replications
from ace_py.testing.comparison import BETTER, FIGURES, NO_WORSE, OVERALL, UNDECIDED, WORSE, compare
from ace_py.testing.moved import Pairing, moved_in_study, movement
from ace_py.testing.studies import STUDIES
from ace_py.wording import option

MARGIN, COVERAGE_MARGIN = 0.1, 0.05
EXACT_REPLICATIONS = 1
"""Of the quick suite's own cases, for `exact`. The scripted studies reach more in the time that further ones take."""
_QUICK = {case.name for case in SUITES["quick"].cases}


@dataclass(frozen=True, repr=False)
class Regression(Tabular):
    """The result of `regress`."""

    comparisons: list[dict[str, Any]]
    changes: list[dict[str, Any]]
    """The first changed decision of each replication that has one."""
    replications: int
    level: float
    notes: list[str]
    """Cases that were left out, and whatever else differs between the two runs."""
    moved: list[dict[str, Any]]
    """For each `case` or scripted study, `what` moved, the `count` of places, and the `first` with both its values."""
    studies: int
    exact: bool

    def records(self) -> list[dict[str, Any]]:
        """`change`, `lower`, `upper` and `margin` are relative for a loss, and a difference for coverage and power.

        An exact check has no such figures, and gives what `moved`.
        """
        if self.exact:
            return self.moved
        firsts, keys = {change["case"]: change for change in reversed(self.changes)}, ("replication", "decision")
        return [
            record | {f"first_changed_{key}": firsts.get(record["case"], {}).get(key) for key in keys}
            for record in self.comparisons
        ]

    @property
    def verdict(self) -> str:
        """Worse if any comparison is; else undecided if any is; else better if any is. Or, if exact, changed or not."""
        if self.exact:
            return "changed" if self.moved else "unchanged"
        verdicts = {record["verdict"] for record in self.comparisons}
        return next((verdict for verdict in (WORSE, UNDECIDED, BETTER) if verdict in verdicts), NO_WORSE)

    @property
    def passed(self) -> bool:
        return self.verdict not in (WORSE, "changed")

    def decisions(self) -> str:
        """Whether any decision changed, and then a line for each thing that moved."""
        run = f"{self.replications} replications" + f" and {self.studies} scripted studies" * bool(self.studies)
        cases = sum(record["what"] == DECISIONS for record in self.moved)
        head = f"Decisions changed in {cases} of the cases, over {run}." if cases else f"No decision changed in {run}."
        line = "{case}: {what} moved ({count}), first at {first}: {baseline} became {current}."
        return "\n".join([head, *(line.format(**record) for record in self.moved)])

    def conclusion(self) -> str:
        if self.exact:
            return f"Verdict: {self.verdict}, beyond rounding." if self.moved else "Verdict: unchanged."
        verdicts = [record["verdict"] for record in self.comparisons]
        counts = ", ".join(f"{verdicts.count(each)} {each}" for each in (WORSE, UNDECIDED, NO_WORSE, BETTER))
        return f"Verdict: {self.verdict} ({counts}). The intervals hold together at {100 * self.level:g}%."

    def readable(self) -> list[dict[str, Any]]:
        """The comparisons that changed, for a person: in per cent, or in points of coverage."""
        moved = {OVERALL, *(record["case"] for record in self.moved)}
        return [
            {name: record[name] for name in ("case", "figure", "baseline", "current")}
            | {"change": _change(record), "verdict": _verdict(record)}
            for record in self.comparisons
            if record["case"] in moved and (record["change"] or record["verdict"] != NO_WORSE)
        ]

    def __repr__(self) -> str:
        lines = ["{case}, {figure}: {change}, {verdict}".format(**row) for row in self.readable()]
        return "\n".join([self.decisions(), *lines, *self.notes, self.conclusion()])


def regress(
    path: str | os.PathLike[str],
    *,
    exact: bool = False,
    estimator: AnyEstimator = None,
    metrics: Any = None,
    problems: Any = (),
    scenarios: Sequence[str] | str | None = None,
    margin: float = MARGIN,
    coverage_margin: float = COVERAGE_MARGIN,
    level: float = 0.95,
    coins: int = 0,
    **settings: Any,
) -> Regression:
    """Run a baseline's cases again with today's code and the changes given, and say whether anything got worse.

    Parameters
    ----------
    path
        The baseline's file.
    exact
        Whether to fail on any change beyond rounding, good or bad: of a decision, estimate, width or truth.
    estimator
        A change of estimator.
    metrics
        The figures to judge by, as in `simulate`, and "rmse", "coverage" and "half_width". By default, all.
    problems
        Your own problems or cases, passed again. A `Case` runs with the method and model that it now names.
    scenarios
        Only these are run.
    margin
        The relative rise in RMSE, regret or another loss to tolerate, as a share below 1.
    coverage_margin
        The fall in coverage or power to tolerate.
    level
        The level at which all the intervals hold together.
    coins
        A number above 0 gives the method other random numbers, which shows how much is chance.
    **settings
        Changes of `Design`'s settings, such as `method` and `model`, for the new run alone. Cases that cannot take one
        are left out, and one that no case takes is refused. Also the conditions and the execution, as in `simulate`.

    Returns
    -------
    Regression
        It prints each case's comparison.

    Examples
    --------
    >>> comparison = ace.regress("base.json", exact=True, jobs=1)
    """
    execution, conditions, level = Execution.taken_from(settings), take_conditions(settings), checks.level(level)
    if exact and (margin, coverage_margin, level) != (MARGIN, COVERAGE_MARGIN, 0.95):
        raise AceError("An exact check tolerates no change, so leave out margin, coverage_margin and level.")
    margin, coverage_margin = checks.number("margin", margin), checks.number("coverage_margin", coverage_margin, 0.5)
    if margin >= 1:
        raise AceError(f"margin is a share below 1, so {margin:g}% is written {margin / 100:g}.")
    coins = checks.number("coins", coins, whole=True)
    wanted = [
        checks.one_of("scenario", each, SCENARIOS) for each in several(SCENARIOS if scenarios is None else scenarios)
    ]
    changes, stored = changes_of(settings), read_baseline(path)
    own = [as_problem(each.problem if isinstance(each, Case) else each) for each in listed(problems)]
    if unused := {problem.name for problem in own} - {case.problem for case in stored.cases}:
        raise AceError(f"The baseline has no problem called {min(unused)!r}. Record a new one that does.")
    for passed in listed(problems):
        if isinstance(passed, Case):
            _check_recorded(passed, stored.cases, changes)
    if absent := [each for each in wanted if scenarios is not None and each not in {c.scenario for c in stored.cases}]:
        raise AceError(f"The baseline has no case in: {', '.join(absent)}.")
    experiments, cases, refusals, moved = [], [], [], []
    judged, notes = _metrics(stored, metrics, exact)
    passed_cases = {each.name: each for each in listed(problems) if isinstance(each, Case)}
    for case in (case for case in stored.cases if case.scenario in wanted):
        problem, then, again = _problem(case, own), case.settings, _plug_ins(case, passed_cases.get(case.name))
        kept = {"budget": case.n} | then | again
        for name in PLUG_INS:
            if isinstance(record := kept.get(name), dict) and name not in changes:
                raise _own(case, name, record)
        design, idle, refused = changed_design(problem, case.scenario, kept, changes, scenarios is not None, judged)
        refuse_unused([idle], {name: value for name, value in again.items() if name not in {*then, *changes}})
        if design and "method" in again | changes and not exact and design.warms_up and case.n <= (design.warmup or 0):
            reason = f"All {case.n} units of {case.name!r} fall within the warm-up of {design.warmup}"
            design, refused = None, {"method": refusal("method", reason, "Use a larger n, or a smaller warmup")}
        if design is not None and (unfit := estimator_refusal(design, estimator)):
            design, refused = design if changes or conditions else None, refused | unfit
        refusals.append(refused)
        if design is None:
            notes.append(f"Left out {case.name!r}. {next(iter(refused.values()))}")
            continue
        notes += [f"In {case.name!r}: {error}" for error in refused.values()]
        _check_same_truth(case, problem, then, again | changes, design)
        seed = checks.number("The baseline's seed", case.seed, whole=True)
        run = (problem, with_budget(design, case.n), case.n, len(case.replications), seed)
        own_estimator = case.estimator if estimator is None or "estimator" in refused else estimator
        if isinstance(own_estimator, dict):
            raise _own(case, "estimator", own_estimator)
        under = _conditions(case, passed_cases.get(case.name), conditions)
        experiment = Experiment(*run, [own_estimator], coins=coins, conditions=under, metrics=judged)
        if (worlds := experiment.fingerprint()) != case.worlds:
            if not exact:
                raise AceError(
                    f"The units or noise of {case.name!r} are not the baseline's, so the runs cannot be paired. "
                    "Pass the problem as it was, or record a new baseline."
                )
            moved.append(movement(case.name, "units or noise", 1, "their fingerprint", case.worlds, worlds))
        # The noise of bandits that run together depends on their number.
        if exact and stored.studies and stored.suite == "quick" and case.name in _QUICK and not experiment.together:
            experiment = replace(experiment, replications=EXACT_REPLICATIONS)
            if execution == Execution(progress=execution.progress):
                execution = replace(execution, jobs=1)  # Workers would take longer to start than this takes.
        experiments.append(experiment)
        cases.append(case)
    if not refusals:
        raise AceError("The baseline has no case to run.")
    refuse_untaken(refusals)
    results = run_experiments(experiments, execution)
    if not exact and all(isinstance(result, Failure) for each in results for result in each):
        refuse_if_all_failed(experiments[0], results[0])
    pairings = []
    for case, experiment, each in zip(cases, experiments, results, strict=True):
        experiment.report_failures(each)
        after = stored_replications(experiment, each)
        pairings.append(Pairing(case.name, case.seed, experiment.design.arms, case.replications[: len(after)], after))
        moved += pairings[-1].moved.values()
        notes += [f"In {case.name!r}: {note}" for note in unequal_weights(experiment.design.method_name, each)]
        planned = [any(each.planned for each in side) for side in (case.replications, after)]
        if (
            stored.version > 2
            and len(after) == len(case.replications)
            and planned == [True, False]
            and experiment.design.allocator.fits
        ):
            note = unequal_plans(case.method, experiment.design.method_name)
            if others := ", ".join(name for name in changes if name != "method"):
                note = (
                    "The terms differ: the baseline planned its units together, and this run did not. The change of "
                    f"{others} is to this run alone. To compare methods, record the baseline with it too."
                )
            notes.append(f"In {case.name!r}: {note}")
        # A bound on the outcome can cut a drift short, and so change the effect.
        if not exact and "drift" not in conditions and (truth := pairings[-1].moved.get(TRUTH)):
            raise AceError(
                "The true effect in {case!r} has moved: in {first}, {baseline} became {current}. Errors would be of "
                "different things. Undo the change, or record a new baseline if it is meant.".format(**truth)
            )
    # The scripted studies have designs of their own, so they test the installed code and no change that is passed.
    as_it_was = not (changes or conditions or coins) and estimator is None and scenarios is None
    studies = run_studies([name for name in stored.studies if as_it_was and name in STUDIES], execution)
    for name, answers in studies.items():
        moved += moved_in_study(name, stored.studies[name], answers)
    if not exact and any(record["case"] in studies for record in moved):
        notes.append("A scripted study is one run, so the verdict says nothing of it. An exact check would fail.")
    notes += [
        f"The baseline had {name} {stored.versions.get(name)}, and this run {now}."
        for name, now in versions().items()
        if stored.versions.get(name) != now
    ]
    comparisons = [] if exact else compare(pairings, margin, coverage_margin, level, list(judged))
    compared = {record["figure"] for record in comparisons}
    if metrics is not None and not exact and (absent := [name for name in judged if name not in compared]):
        raise AceError(f"No case that was run has the figure {absent[0]!r}, so there is no verdict on it.")
    firsts, count = [each for pairing in pairings for each in pairing.changes], sum(len(p.pairs) for p in pairings)
    return Regression(comparisons, firsts, count, level, notes, moved, len(studies), exact)


def assert_no_regression(path: str | os.PathLike[str], **options: Any) -> Regression:
    """For pytest: `regress` on this `path` with these `options`.

    It raises `AssertionError` with the whole comparison if anything is worse or, with `exact`, has changed.

    Returns
    -------
    Regression
        The comparison, if it passed.

    Examples
    --------
    >>> comparison = ace.assert_no_regression("base.json", exact=True, jobs=1)
    """
    __tracebackhide__ = True
    result = regress(path, **options)
    if not result.passed:
        raise AssertionError(f"{'Not the same as' if result.exact else 'Worse than'} the baseline {path}.\n{result!r}")
    return result


def _metrics(stored: Baseline, named: Any, exact: bool) -> tuple[Metrics, list[str]]:
    """Those to judge by, and a note for each of the user's own that was not passed again."""
    if named is None:
        ours = dict.fromkeys([*FIGURES, *(name for name, record in stored.metrics.items() if record is None)])
        absent = [name for name in stored.metrics if name not in ours]
        if exact and absent:
            raise AceError(
                f"The baseline holds your own metric {absent[0]!r}. Pass it again in {option('metrics')}, or name "
                "there only those to check."
            )
        notes = [f"Left out your metric {name!r}, which was not passed again." for name in absent]
        return named_metrics(list(ours)), notes
    if not (metrics := named_metrics(named)):
        raise AceError("metrics is empty. Leave it out to judge by all that the baseline holds.")
    for name, record in metric_records(metrics).items():
        if name not in (*FIGURES, *stored.metrics):
            raise AceError(f"The baseline does not hold {name!r}. Record one that does: {option('metrics')}.")
        if record and (differs := difference(stored.metrics[name] or record, record)):
            raise AceError(f"The baseline's metric {name!r} is {differs}. Pass it as it was, or record a new baseline.")
    return metrics, []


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
    raise AceError(f"The baseline holds your own problem {case.problem!r}. Pass it again, as when it was recorded.")


def _plug_ins(case: Recorded, passed: Case | None) -> dict[str, Any]:
    """The method, model and so on of a case that was passed again, where the file does not hold the same."""
    settings = passed.settings if passed else {}
    return {name: value for name, value in settings.items() if name in PLUG_INS and value != case.settings.get(name)}


def _check_same_truth(
    case: Recorded, problem: AnyProblem, then: Mapping[str, Any], changes: Mapping[str, Any], design: Design
) -> None:
    if isinstance(own := then.get("estimand"), dict) and not difference(own, record_of(changes["estimand"])):
        then = {**then, "estimand": changes["estimand"]}  # The same function, passed again.
    elif isinstance(own, dict):
        then = {**then, "estimand": AbsentPlugIn("estimand", own)}
    defining = [name for name in changes if SETTINGS[name].metadata.get("truth")]
    others = {name: value for name, value in changes.items() if name not in defining}
    before = set_up(problem, case.scenario, {"budget": case.n, **then, **others})[0] if defining else design
    differing = [name for name in defining if getattr(before, name) != getattr(design, name)]
    # A problem with no propensity of its own takes the design's for the true one.
    known = "propensity" in problem.defaults(case.scenario, design.estimand_name)
    if "propensity" in changes and design.estimand != "ate" and not known:
        differing.append("propensity")
    if differing:
        raise AceError(
            f"In {case.name!r}, {differing[0]} changes what the truth is, so the errors would be of different things. "
            f"Record a baseline with this {differing[0]}."
        )


def _check_recorded(passed: Case, cases: Sequence[Recorded], changes: Mapping[str, Any]) -> None:
    """But for the method and other `PLUG_INS` that it names, a case that is passed again must be as recorded."""
    problem, names = as_problem(passed.problem), passed.settings.keys() - set(PLUG_INS)
    now = set_up(problem, passed.scenario, {"budget": passed.n, **passed.settings})[0].settings() if names else {}
    for case in cases:
        alike = all(case.settings.get(name) == now[name] for name in names - changes.keys())
        for name, value in passed.conditions.settings().items():
            was = case.conditions.get(name)
            is_function = isinstance(was, dict) and "plug_in" in was and callable(getattr(passed.conditions, name))
            alike = alike and (not difference(was or {}, value) if is_function else was == value)
        if alike and (case.name, case.scenario, case.n) == (passed.name, passed.scenario, passed.n):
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
