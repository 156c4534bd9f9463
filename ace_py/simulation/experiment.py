"""One method's replications on one problem: the unit of work behind simulate, baseline, regress and plan."""

import hashlib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ace_py.decisions import checks
from ace_py.decisions.design import Design
from ace_py.decisions.estimators import ESTIMATORS
from ace_py.errors import AceError, AceWarning
from ace_py.simulation import bandit
from ace_py.simulation.arms import Arms
from ace_py.simulation.checkpoint import Checkpoint, Task
from ace_py.simulation.parallel import Execution, Failure, WorkerLost, progress_bar, run_all
from ace_py.simulation.problem import AnyProblem, World
from ace_py.simulation.replication import Replication, replicate, world_for
from ace_py.simulation.setup import estimated_by
from ace_py.tables import limits

Results = list[Replication | Failure]

MOST_REPLICATIONS = 1_000_000
MOST_DECISIONS = 100_000_000
"""Each is kept, at about 24 bytes."""
FINGERPRINTED = 10
LISTED_FAILURES = 20


@dataclass
class Experiment:
    """Checked when it is made, so that bad input is refused once and not in each replication."""

    problem: AnyProblem
    design: Design
    n: int
    replications: int
    seed: int
    estimators: Sequence[str | None] = (None,)
    looks: Sequence[int] = ()
    redraw_warmup: bool = False
    level: float = 0.95
    coins: int = 0
    """Another number gives the method other random numbers, on the same units and noise."""
    together: bool = True
    """Whether a bandit's replications may run at once, which draws the noise in another way."""

    def __post_init__(self) -> None:
        design = self.design
        self.together = self.together and bandit.runs_together(self.problem, design)
        most = limits.UNITS if self.together or design.model == "linear" else limits.ENROLLED
        self.n = checks.number("n", self.n, most, lowest=1, whole=True)
        self.replications = checks.number("replications", self.replications, MOST_REPLICATIONS, lowest=1, whole=True)
        self.looks = [checks.number("A look", look, self.n, lowest=1, whole=True) for look in self.looks]
        self.estimators = [name and checks.one_of("estimator", name, ESTIMATORS) for name in self.estimators]
        self.level = checks.level(self.level)
        self.estimators = estimated_by(design, self.estimators)
        self._world(0)

    def groups(self) -> list[range]:
        """The replications of each task."""
        if self.together:
            return bandit.groups(self.replications, self.design, self.n)
        return [range(index, index + 1) for index in range(self.replications)]

    def run(self, group: range) -> Results:
        shared = {"estimators": self.estimators, "looks": self.looks, "level": self.level, "coins": self.coins}
        study: dict[str, Any] = {"design": self.design, "n": self.n, "seed": self.seed, **shared}
        if self.together:
            assert isinstance(self.problem, Arms)
            return bandit.replicate_together(self.problem, group=group, **study)
        return [replicate(self.problem, index=index, redraw_warmup=self.redraw_warmup, **study) for index in group]

    def settings(self) -> dict[str, Any]:
        """Plain JSON, equal for two experiments that should give the same results."""
        own = vars(self) | {"problem": self.problem.name, "design": self.design.settings()}
        return own | {"worlds": self.fingerprint()}

    def fingerprint(self) -> str:
        """Of the first replications' units and noise: sums to 7 digits, which another processor's rounding leaves."""
        sums = []
        for world in filter(None, map(self._world, range(min(FINGERPRINTED, self.replications)))):
            parts = [*vars(world.units).values(), world.means, world.outcomes, world.population_means]
            arrays = [np.nan_to_num(part.T) for part in parts if part is not None]
            sums.append(np.hstack([(array * np.linspace(1, 2, array.shape[-1])).sum(axis=-1) for array in arrays]))
        text = " ".join(f"{total:.6e}" for total in np.ravel(np.sum(sums, axis=0)))
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    def report_failures(self, results: Results) -> None:
        """One warning, which names the replications that failed."""
        failed = {index: result for index, result in enumerate(results) if isinstance(result, Failure)}
        if failed:
            listed = ", ".join(map(str, list(failed)[:LISTED_FAILURES])) + ", ..." * (len(failed) > LISTED_FAILURES)
            warnings.warn(
                f"{len(failed)} of {len(results)} replications of {self} failed: number {listed}. "
                f"The first: {failed[min(failed)].message}",
                AceWarning,
                stacklevel=4,
            )

    def _world(self, index: int) -> World | None:
        """None if the problem's own code raises: that is reported as this replication's failure."""
        try:
            return world_for(self.problem, self.design, self.n, self.seed, index)
        except Exception as error:
            if index == 0 and isinstance(error, AceError):
                raise
            return None

    def __str__(self) -> str:
        return f"{self.design.method_name!r} on {self.problem.name!r} with seed {self.seed}"


def run_experiments(experiments: Sequence[Experiment], execution: Execution) -> list[Results]:
    """Each experiment's results, by replication. One that failed is not saved, so a resumed run tries it again."""
    total = sum(experiment.replications for experiment in experiments)
    decisions = sum(experiment.n * experiment.replications for experiment in experiments)
    limits.check_limit(decisions, MOST_DECISIONS, "units over all replications and methods")
    groups = {
        (position, group.start): group
        for position, experiment in enumerate(experiments)
        for group in experiment.groups()
    }
    # Methods take turns, so that the progress bar's forecast holds.
    tasks = {task: partial(experiments[task[0]].run, groups[task]) for task in sorted(groups, key=lambda task: task[1])}
    done: dict[Task, Results] = {}
    checkpoint = None
    try:
        if execution.resume is not None:
            checkpoint = Checkpoint(execution.resume, [experiment.settings() for experiment in experiments])
            done = {task: list(checkpoint.saved[task]) for task in tasks if task in checkpoint.saved}
            # Code can change under the same name, so one saved task of each experiment is run again.
            for task, again in run_all({task: tasks[task] for task in dict(done.keys()).items()}, execution):
                if (
                    isinstance(again, Failure)
                    or len(again) != len(done[task])
                    or not all(map(_same, again, done[task]))
                ):
                    raise checkpoint.refusal(
                        f"replication {task[1]} of {experiments[task[0]]} now gives another result"
                    )
        with progress_bar(total, sum(map(len, done.values())), execution.progress) as bar:
            for task, found in run_all({task: run for task, run in tasks.items() if task not in done}, execution):
                done[task] = [found] * len(groups[task]) if isinstance(found, Failure) else found
                finished = [result for result in done[task] if isinstance(result, Replication)]
                if checkpoint and len(finished) == len(groups[task]):
                    checkpoint.save(task, finished)
                bar.update(len(groups[task]))
    except WorkerLost as error:
        position, first = next((task for task in tasks if task not in done), (0, 0))
        raise AceError(
            f"A worker was lost, or could not import a plug-in. Replication {first} of {experiments[position]} is the "
            f"first unfinished. One job needs no workers. The cause: {error}"
        ) from None
    results: list[Results] = [[] for _ in experiments]
    for task in groups:
        results[task[0]] += done[task]
    return results


def refuse_if_all_failed(experiment: Experiment, results: Results) -> None:
    if isinstance(first := results[0], Failure) and all(isinstance(result, Failure) for result in results):
        raise AceError(f"Every replication of {experiment} failed. {first.message}")


def _same(one: Replication | Failure, other: Replication | Failure) -> bool:
    if isinstance(one, Failure) or isinstance(other, Failure):
        return False
    first, second = (
        [(e.value, e.lower, e.upper) for look in each.looks for effects in look.effects.values() for e in effects]
        for each in (one, other)
    )
    decided_alike = np.array_equal(one.rows, other.rows) and np.array_equal(one.arms, other.arms)
    return decided_alike and len(first) == len(second) and np.allclose(first, second, 1e-4, 0, equal_nan=True)
