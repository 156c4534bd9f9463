"""Runs a baseline's cases again, on the same units and noise, and says whether anything got worse."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ace_py.decisions import checks
from ace_py.decisions.methods import SCENARIOS
from ace_py.errors import AceError
from ace_py.simulation.catalogue import as_problem, named_problem
from ace_py.simulation.experiment import Experiment, refuse_if_all_failed, run_experiments
from ace_py.simulation.parallel import Execution, Failure
from ace_py.simulation.problem import AnyProblem
from ace_py.simulation.regression.baseline import changed_design, is_built_in, versions
from ace_py.simulation.regression.comparison import Pairing, compare
from ace_py.simulation.regression.file import Recorded, read_baseline
from ace_py.simulation.regression.outcomes import outcomes_of
from ace_py.simulation.regression.paired import BETTER, NO_WORSE, UNDECIDED, WORSE
from ace_py.simulation.regression.suites import Case, listed
from ace_py.simulation.simulate import several
from ace_py.simulation.summary import Tabular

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
        """`change`, `lower`, `upper` and `margin` are relative for RMSE and regret, and a difference for coverage."""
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
    """Compare today's code, with this method, model and other `settings` of `Design`, against a baseline.

    The user's own `problems` are passed again. Cases outside `scenarios`, or that cannot take the change, are left
    out. Other `coins` give the method other random numbers, which shows how much is chance.
    """
    execution, level = Execution(jobs, scheduler, client, resume, progress), checks.level(level)
    margin, coverage_margin = checks.number("margin", margin), checks.number("coverage_margin", coverage_margin, 0.5)
    coins = checks.number("coins", coins, whole=True)
    wanted = SCENARIOS if scenarios is None else [checks.one_of("scenario", s, SCENARIOS) for s in several(scenarios)]
    changes = {
        name: value for name, value in {"method": method, "model": model}.items() if value is not None
    } | settings
    stored = read_baseline(path)
    own = [as_problem(each.problem if isinstance(each, Case) else each) for each in listed(problems)]
    if unused := {problem.name for problem in own} - {case.problem for case in stored.cases}:
        raise AceError(f"The baseline has no problem called {min(unused)!r}. Record a new one that does.")
    experiments, cases, refusals = [], [], {}
    for case in (case for case in stored.cases if case.scenario in wanted):
        problem, kept = _problem(case, own), _settings(case, changes)
        try:
            design = changed_design(problem, case.scenario, kept, changes, anywhere=scenarios is not None)
        except AceError as refusal:
            if not changes:
                raise
            refusals[case.name] = refusal
            continue
        seed = checks.number("The baseline's seed", case.seed, whole=True)
        experiments.append(Experiment(problem, design, case.n, len(case.replications), seed, coins=coins))
        cases.append(case)
        if experiments[-1].fingerprint() != case.worlds:
            raise AceError(
                f"The units or noise of {case.name!r} are not the baseline's, so the runs cannot be paired. "
                "Pass the problem as it was, or record a new baseline."
            )
    if not cases:
        raise next(iter(refusals.values()), AceError(f"The baseline has no case in: {', '.join(wanted)}."))
    results = run_experiments(experiments, execution)
    if all(isinstance(result, Failure) for each in results for result in each):
        refuse_if_all_failed(experiments[0], results[0])
    pairings = []
    for case, experiment, each in zip(cases, experiments, results, strict=True):
        experiment.report_failures(each)
        after = outcomes_of(experiment, each)
        pairings.append(Pairing(case.name, case.seed, experiment.design.arms, case.replications, after))
    notes = [f"Left out {name!r}. {refusal}" for name, refusal in refusals.items()]
    notes += [
        f"The baseline had {name} {stored.versions.get(name)}, and this run {now}."
        for name, now in versions().items()
        if stored.versions.get(name) != now
    ]
    return Regression(
        compare(pairings, margin, coverage_margin, level),
        [change for pairing in pairings for change in pairing.changes()],
        sum(len(pairing.pairs) for pairing in pairings),
        level,
        notes,
    )


def assert_no_regression(path: str | os.PathLike[str], **options: Any) -> Regression:
    """For pytest: `regress`, raising `AssertionError` with the whole comparison if anything is worse."""
    __tracebackhide__ = True
    result = regress(path, **options)
    if not result.passed:
        raise AssertionError(f"Worse than the baseline {path}.\n{result!r}")
    return result


def _problem(case: Recorded, own: list[AnyProblem]) -> AnyProblem:
    if case.built_in and is_built_in(case.problem):
        return named_problem(case.problem)
    for problem in own:
        if problem.name == case.problem:
            return problem
    raise AceError(f"The baseline holds your own problem {case.problem!r}. Pass it again: --problem, or problems=.")


def _settings(case: Recorded, changes: Mapping[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in case.settings.items() if name not in changes}
    for name in ("method", "model", "propensity"):
        if isinstance(value := kept.get(name), dict):
            raise AceError(
                f"The baseline's {name} in {case.name!r} is your own, {value.get('plug_in', 'SeparateGP')!r}. "
                f"Pass it or its successor again: --{name}, or {name}=."
            )
    return kept


def _change(record: Mapping[str, Any]) -> str:
    if record["figure"] == "failures":
        return f"{record['change']:+d}"
    change, lower, upper = (f"{100 * record[name]:+.1f}" for name in ("change", "lower", "upper"))
    return f"{change}{' points' if record['figure'] == 'coverage' else '%'} ({lower} to {upper})"


def _verdict(record: Mapping[str, Any]) -> str:
    verdict, needed = str(record["verdict"]), record["replications_needed"]
    if verdict == NO_WORSE and record["figure"] != "failures":
        return f"no worse within {100 * record['margin']:g}{' points' if record['figure'] == 'coverage' else '%'}"
    return f"undecided: about {needed} replications would decide" if needed else verdict
