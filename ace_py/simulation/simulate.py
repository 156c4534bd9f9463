"""Compares methods over many simulated studies."""

import secrets
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from ace_py.decisions import checks
from ace_py.decisions.design import Design
from ace_py.decisions.estimators import ESTIMATORS
from ace_py.errors import AceError, AceWarning
from ace_py.maths.acquisitions import Acquisition
from ace_py.simulation import bandit
from ace_py.simulation.arms import Arms
from ace_py.simulation.catalogue import named_problem
from ace_py.simulation.parallel import Failure, run_all
from ace_py.simulation.problem import AnyProblem
from ace_py.simulation.regret import Curves, curves, regret_figures
from ace_py.simulation.replication import Replication, replicate, world_for
from ace_py.simulation.summary import accuracy, mean_with_error
from ace_py.tables import limits

if TYPE_CHECKING:
    import pandas as pd

MOST_REPLICATIONS = 1_000_000
MOST_DECISIONS = 100_000_000
"""Each is kept, at about 24 bytes."""


@dataclass(frozen=True)
class Run:
    """One method's replications, by number."""

    design: Design
    results: list[Replication | Failure]

    @property
    def replications(self) -> list[Replication]:
        return [result for result in self.results if not isinstance(result, Failure)]

    def records(self) -> list[dict[str, Any]]:
        design, done = self.design, self.replications
        head = {"scenario": design.scenario, "estimand": design.estimand, "method": design.method_name}
        tail = {"replications": len(done), "failed": len(self.results) - len(done)}
        unmeasured = dict.fromkeys(("bias", "rmse", "coverage"))
        if design.scenario == "targeting":
            total = mean_with_error("mean", [replication.total_effect for replication in done])
            return [{**head, "estimand": "total_effect", "n": len(done[0].rows), **total, **unmeasured, **tail}]
        records = []
        for looks in zip(*(replication.looks for replication in done), strict=True):
            n = looks[0].n
            regret = regret_figures(done, n) if design.scenario == "bandit" else {}
            figures = [
                {"estimator": estimator, "contrast": name, "n": n, **accuracy(looks, estimator, contrast)}
                for estimator in looks[0].effects
                for contrast, name in enumerate(design.contrast_names)
            ]
            records += [head | row | regret | tail for row in figures or [{"n": n, "mean": None, **unmeasured}]]
        return records

    def curves(self) -> Curves:
        """Regret, each arm's share and the chance of picking the best arm, as the units go by."""
        return curves(self.replications, len(self.design.arms))


@dataclass(frozen=True)
class Simulation:
    """The result of `simulate`."""

    runs: list[Run]
    seed: int

    def records(self) -> list[dict[str, Any]]:
        """A record for each method, estimator and contrast."""
        return [{**record, "seed": self.seed} for run in self.runs for record in run.records()]

    def summary(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.records())

    def __repr__(self) -> str:
        return str(self.summary().to_string(index=False))


def simulate(
    problem: AnyProblem | str,
    scenario: str,
    *,
    methods: Sequence[str | Acquisition | None] | str | Acquisition = (None, "random"),
    n: int = 100,
    replications: int = 50,
    estimators: Sequence[str | None] | str = (None,),
    looks: Sequence[int] = (),
    seed: int | None = None,
    jobs: int | None = None,
    progress: bool = False,
    redraw_warmup: bool = False,
    **settings: Any,
) -> Simulation:
    """Run each method on the same units and noise. `settings` are those of `Design`; None is the default method.

    `looks` are sizes below `n` at which to estimate as well.
    """
    problem = named_problem(problem) if isinstance(problem, str) else problem
    replications = checks.number("replications", replications, MOST_REPLICATIONS, lowest=1, whole=True)
    seed = resolve_seed(seed)
    designs = [design_for(problem, scenario, method=method, **settings) for method in _several(methods)]
    if not designs:
        raise AceError("methods is empty.")
    together = all(bandit.runs_together(problem, design) for design in designs)
    n = checks.number(
        "n", n, limits.UNITS if together or designs[0].model == "linear" else limits.ENROLLED, lowest=1, whole=True
    )
    limits.check_limit(n * replications * len(designs), MOST_DECISIONS, "units over all replications and methods")
    looks = [checks.number("A look", look, n, lowest=1, whole=True) for look in looks]
    chosen = [name and checks.one_of("estimator", name, ESTIMATORS) for name in _several(estimators)]
    chosen = [] if designs[0].scenario == "targeting" else chosen
    world_for(problem, designs[0], n, seed, 0)  # A problem that cannot run is refused once, not in each replication.
    if designs[0].scenario == "bandit" and designs[0].floor == 0:
        chosen = [name for name in chosen if name]  # A bandit's default estimator needs a floor.
    if together:
        assert isinstance(problem, Arms)
        groups = bandit.groups(replications, designs[0], n)
        group_tasks = [
            partial(bandit.replicate_together, problem, design, n, seed, group, chosen, looks)
            for design in designs
            for group in groups
        ]
        done = iter(run_all(group_tasks, jobs, progress))
        runs = [Run(design, [result for group in groups for result in _each(next(done), group)]) for design in designs]
    else:
        tasks = [
            partial(replicate, problem, design, n, seed, index, chosen, looks, redraw_warmup)
            for index in range(replications)
            for design in designs
        ]
        results = run_all(tasks, jobs, progress)
        runs = [Run(design, results[position :: len(designs)]) for position, design in enumerate(designs)]
    for run in runs:
        _report_failures(run, seed)
    return Simulation(runs, seed)


def design_for(problem: AnyProblem, scenario: str, **settings: Any) -> Design:
    """The design with these settings, and the problem's own for the rest."""
    estimand = str(settings.get("estimand", "ate")).strip().casefold()
    return Design(scenario, **{**problem.defaults(scenario, estimand), **settings})


def resolve_seed(seed: int | None) -> int:
    return secrets.randbits(31) if seed is None else int(checks.number("seed", seed, whole=True))


def _several(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | None) or callable(values) else list(values)


def _each(results: list[Replication | Failure] | Failure, group: range) -> list[Replication | Failure]:
    return [results] * len(group) if isinstance(results, Failure) else results


def _report_failures(run: Run, seed: int) -> None:
    failures = [
        f"Replication {index} of {run.design.method_name!r} with seed {seed} failed. {result.message}"
        for index, result in enumerate(run.results)
        if isinstance(result, Failure)
    ]
    if len(failures) == len(run.results):
        raise AceError(f"Every replication failed. {failures[0]}")
    for failure in failures:
        warnings.warn(failure, AceWarning, stacklevel=3)
