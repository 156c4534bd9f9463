"""Records a baseline."""

import os
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ace_py.decisions import checks
from ace_py.decisions.coin import uniform
from ace_py.decisions.design import Design
from ace_py.errors import AceError
from ace_py.simulation.arms import FAMILIES
from ace_py.simulation.catalogue import as_problem, built_in
from ace_py.simulation.experiment import MOST_REPLICATIONS, Experiment, refuse_if_all_failed, run_experiments
from ace_py.simulation.parallel import Execution
from ace_py.simulation.problem import AnyProblem
from ace_py.simulation.regression.file import Baseline, Recorded, read_baseline
from ace_py.simulation.regression.outcomes import outcomes_of
from ace_py.simulation.regression.suites import Case, suite_with
from ace_py.simulation.simulate import design_for
from ace_py.version import __version__

LEAST_REPLICATIONS = 2


def baseline(
    path: str | os.PathLike[str],
    suite: str = "quick",
    *,
    problems: Any = (),
    method: Any = None,
    model: Any = None,
    replications: int | None = None,
    seed: int = 1,
    overwrite: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    client: Any = None,
    resume: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> Baseline:
    """Run a suite, and the user's own `problems` or `Case`s, and store each replication in the file at `path`.

    A `method` or `model` is used in each case that takes it. The other cases keep their own.
    """
    path, execution = Path(path), Execution(jobs, scheduler, client, resume, progress)
    _check_destination(path, overwrite, execution)
    chosen, seed = suite_with(suite, problems), checks.number("seed", seed, whole=True)
    count = chosen.replications if replications is None else replications
    count = checks.number("replications", count, MOST_REPLICATIONS, lowest=LEAST_REPLICATIONS, whole=True)
    changes = {name: value for name, value in {"method": method, "model": model}.items() if value is not None}
    experiments, given, refusals = [], [], []
    for case in chosen.cases:
        problem, settings = as_problem(case.problem), {**case.settings, **changes}
        try:
            design = changed_design(problem, case.scenario, case.settings, changes)
        except AceError as refusal:
            design, settings = design_for(problem, case.scenario, **case.settings), dict(case.settings)
            refusals.append(refusal)
        # With a seed of its own, each case is independent of the others, and of which others there are.
        experiments.append(Experiment(problem, design, case.n, count, int(uniform(seed, 0, case.name) * 2**31)))
        given.append({name: value for name, value in design.settings().items() if name in settings})
    if len(refusals) == len(experiments):
        raise refusals[0]
    cases = []
    for case, experiment, settings, results in zip(
        chosen.cases, experiments, given, run_experiments(experiments, execution), strict=True
    ):
        refuse_if_all_failed(experiment, results)
        experiment.report_failures(results)
        cases.append(_recorded(case, experiment, settings, outcomes_of(experiment, results)))
    recorded = Baseline(suite, seed, versions(), cases)
    recorded.write(path)
    return recorded


def changed_design(
    problem: AnyProblem, scenario: str, settings: Mapping[str, Any], changes: Mapping[str, Any], anywhere: bool = False
) -> Design:
    """Raises if the case does not take the changes. A plug-in method aims at precision, unless `anywhere`."""
    if callable(changes.get("method")) and scenario in ("targeting", "bandit") and not anywhere:
        raise AceError(f"A plug-in method runs in the {scenario!r} scenario only when that is asked for.")
    return design_for(problem, scenario, **{**settings, **changes})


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
    known = is_built_in(case.problem)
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
    )


def _check_destination(path: Path, overwrite: bool, execution: Execution) -> None:
    """Before the run, so that none is wasted."""
    if not os.access(path.parent, os.W_OK):
        raise AceError(f"Cannot write {path}: its folder is missing or read-only.")
    if execution.resume is not None and Path(execution.resume).resolve() == path.resolve():
        raise AceError("The file to resume from must not be the baseline itself.")
    if path.exists():
        if not overwrite:
            raise AceError(f"{path} already exists. To replace a baseline, use --overwrite, or overwrite=True.")
        if path.is_dir() or path.stat().st_size:
            read_baseline(path)  # Only a baseline is ever replaced.
