"""Compares methods over many simulated studies."""

import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ace_py.decisions import checks
from ace_py.decisions.design import Design, known_settings, refusal
from ace_py.errors import AceError
from ace_py.maths.acquisitions import Acquisition
from ace_py.simulation import bandit
from ace_py.simulation.catalogue import as_problem
from ace_py.simulation.checkpoint import saved_seed
from ace_py.simulation.experiment import Experiment, refuse_if_all_failed, run_experiments
from ace_py.simulation.parallel import Execution, Failure
from ace_py.simulation.problem import AnyProblem
from ace_py.simulation.regret import Curves, curves, regret_figures
from ace_py.simulation.replication import Replication
from ace_py.simulation.setup import design_for as design_for
from ace_py.simulation.setup import designs_for
from ace_py.simulation.summary import Tabular, accuracy, mean_with_error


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


@dataclass(frozen=True, repr=False)
class Simulation(Tabular):
    """The result of `simulate`."""

    runs: list[Run]
    seed: int

    def records(self) -> list[dict[str, Any]]:
        """A record for each method, estimator and contrast."""
        used = [name for name in ("weights", "cost") if any(getattr(run.design, name) for run in self.runs)]
        return [
            {**record, **{name: getattr(run.design, name) for name in used}, "seed": self.seed}
            for run in self.runs
            for record in run.records()
        ]

    def failures(self) -> list[dict[str, Any]]:
        """A record for each replication that failed."""
        return [
            {"method": run.design.method_name, "seed": self.seed, "replication": index, "error": result.message}
            for run in self.runs
            for index, result in enumerate(run.results)
            if isinstance(result, Failure)
        ]


def simulate(
    problem: AnyProblem | str,
    scenario: str,
    *,
    methods: Sequence[str | Acquisition | None] | str | Acquisition = (None, "random"),
    n: int = 100,
    replications: int = 50,
    estimators: Sequence[str | None] | str = (None,),
    looks: Sequence[int] = (),
    level: float | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    client: Any = None,
    resume: str | os.PathLike[str] | None = None,
    progress: bool = False,
    redraw_warmup: bool = False,
    **settings: Any,
) -> Simulation:
    """Run each method on the same units and noise. `settings` are those of `Design`; None is the default method.

    A setting goes to each method that takes it, and is refused if none does. `looks` are sizes below `n` at which to
    estimate as well, and `level` is the intervals', 0.95 by default. `Execution` describes `jobs` to `progress`.
    """
    problem, execution = as_problem(problem), Execution(jobs, scheduler, client, resume, progress)
    seed, estimators, looks = resolve_seed(seed, resume), several(estimators), several(looks)
    designs = designs_for(problem, scenario, several(methods), settings, estimators)
    together = all(bandit.runs_together(problem, design) for design in designs)
    shared = (n, replications, seed, estimators, looks, redraw_warmup, 0.95 if level is None else level)
    experiments = [Experiment(problem, design, *shared, together=together) for design in designs]
    if designs[0].scenario == "targeting" and (looks or any(estimators)):
        raise refusal("looks" if looks else "estimators", "Targeting is judged by its total effect at the end")
    if level is not None and not any(experiment.estimators for experiment in experiments):
        raise refusal("level", "This simulation estimates no effect")
    if redraw_warmup:
        _check_redrawing(experiments)
    return Simulation(run_each(experiments, execution), seed)


def _check_redrawing(experiments: Sequence[Experiment]) -> None:
    warmup = max(e.design.warmup or 0 if e.design.procedure.warms_up else 0 for e in experiments)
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
        runs.append(Run(experiment.design, results))
    return runs


def checked_design(scenario: str, /, **settings: Any) -> Design:
    """Refuses a misspelt setting as bad input."""
    return Design(scenario, **known_settings(settings))


def resolve_seed(seed: int | None, resume: str | os.PathLike[str] | None = None) -> int:
    seed = saved_seed(resume) if seed is None else seed
    return secrets.randbits(31) if seed is None else int(checks.number("seed", seed, whole=True))


def several(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | int | None) or callable(values) else list(values)
