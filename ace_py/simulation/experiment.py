"""One method's replications on one problem, run or resumed: the unit of work behind every simulation.

A checkpoint is a file of JSON lines: the settings first, then a line for each finished task.
"""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ace_py import checks, limits
from ace_py.design.design import Design
from ace_py.errors import AceError, WorkerLost, notify
from ace_py.estimators.registry import ESTIMATORS, AnyEstimator, estimator_named
from ace_py.inference.effects import Effect
from ace_py.outcomes import Outcome
from ace_py.plug_ins import PLUG_INS, difference, record_of
from ace_py.progress import progress_bar
from ace_py.simulation.bandits import bandit_groups, replicate_together, runs_together
from ace_py.simulation.conditions import IDEAL, Conditions
from ace_py.simulation.loop import Look, Replication, replicate, world_for
from ace_py.simulation.metrics import OF_A_RACE, Metrics
from ace_py.simulation.problems import AnyProblem, Arms, TableProblem, World
from ace_py.simulation.setup import estimated_by
from ace_py.simulation.suppositions import PlanningProblem
from ace_py.simulation.workers import Execution, Failure, run_all
from ace_py.version import __version__

CHECKPOINT_FORMAT = "ace-replications"

Task = tuple[int, int]
"""An experiment's position, and the number of the task's first replication."""


class Checkpoint:
    """Made only if the file is new, or was begun under these same settings."""

    def __init__(self, path: str | os.PathLike[str], experiments: list[dict[str, Any]]) -> None:
        self.path = Path(path)
        self.saved: dict[Task, list[Replication]] = {}
        header = {"format": CHECKPOINT_FORMAT, "ace": __version__, "experiments": json.loads(_line(experiments))}
        if (found := _header(self.path)) is None:
            self._append(header)
            return
        if cause := _difference("the settings", found, header):
            raise self.refusal(cause)
        with self.path.open("rb+") as file:
            end = len(file.readline())
            for number, line in enumerate(file, 2):
                if not line.endswith(b"\n"):
                    file.truncate(end)  # The run was stopped in the middle of this line.
                    break
                end += len(line)
                try:
                    entry = json.loads(line)
                    self.saved[entry["experiment"], entry["first"]] = list(map(_replication, entry["replications"]))
                except (ValueError, LookupError, TypeError, AttributeError):
                    raise self.refusal(f"line {number} is damaged") from None

    def save(self, task: Task, replications: list[Replication]) -> None:
        self._append({"experiment": task[0], "first": task[1], "replications": list(map(asdict, replications))})

    def refusal(self, cause: str) -> AceError:
        return AceError(f"Cannot resume from {self.path}: {cause}. Name another file to start afresh.")

    def _append(self, entry: dict[str, Any]) -> None:
        try:
            with self.path.open("a", encoding="ascii") as file:
                file.write(_line(entry))
        except OSError as error:
            raise AceError(f"Cannot write {self.path}: {error.strerror}.") from None


def saved_seed(path: str | os.PathLike[str] | None) -> Any:
    """So that a run which drew its own seed can be resumed by the same command."""
    header = None if path is None else _header(Path(path))
    return header and header["experiments"][0]["seed"]


def _header(path: Path) -> dict[str, Any] | None:
    try:
        with path.open("rb") as file:
            line = file.readline()
        if not line:
            return None
        header = dict(json.loads(line))
        if header["format"] == CHECKPOINT_FORMAT and "seed" in header["experiments"][0] and line.endswith(b"\n"):
            return header
    except FileNotFoundError:
        return None
    except (OSError, ValueError, LookupError, TypeError):
        pass
    raise AceError(f"{path} is not a file of saved replications. Name a new file to resume from.")


def _difference(name: str, then: Any, now: Any) -> str | None:
    if then == now:
        return None
    if isinstance(then, dict) and isinstance(now, dict):
        if name in PLUG_INS and "plug_in" in then and "plug_in" in now:
            differs = difference(then, now)
            return differs and f"{name} was {differs}"
        return next(filter(None, (_difference(key, then.get(key), now.get(key)) for key in now | then)), None)
    if name == "experiments":
        if len(then) != len(now):
            return f"it holds {len(then)} methods or cases, not {len(now)}"
        return next(filter(None, (_difference("a method", *pair) for pair in zip(then, now, strict=True))), None)
    return "the problem's units or outcomes differ" if name == "worlds" else f"{name} was {then!r}, and is now {now!r}"


def _line(entry: Any) -> str:
    return json.dumps(entry, separators=(",", ":"), default=lambda array: array.tolist()) + "\n"


def _replication(fields: dict[str, Any]) -> Replication:
    looks = [
        Look(
            look["n"],
            np.array(look["truth"]),
            {name: [Effect(**effect) for effect in effects] for name, effects in look["effects"].items()},
            {name: np.array(truth) for name, truth in look["truths"].items()},
            look["metrics"],
            look["assigned"],
        )
        for look in fields["looks"]
    ]
    arrays = {name: np.array(value) for name, value in fields.items() if isinstance(value, list) and name != "looks"}
    fields.update(arrays, looks=looks)
    return Replication(**fields)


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
    estimators: Sequence[AnyEstimator] = (None,)
    looks: Sequence[int] = ()
    redraw_warmup: bool = False
    level: float = 0.95
    coins: int = 0
    """Another number gives the method other random numbers, on the same units and noise."""
    together: bool = True
    """Whether a bandit's replications may run at once, which draws the noise in another way."""
    conditions: Conditions = IDEAL
    metrics: Metrics = field(default_factory=dict)

    def __post_init__(self) -> None:
        design = self.design
        self.together = self.together and self.conditions == IDEAL and runs_together(self.problem, design)
        most = limits.ENROLLED if design.needs_gp(int(self.problem.has_covariates)) else limits.UNITS
        self.n = checks.number("n", self.n, most, lowest=1, whole=True)
        self.replications = checks.number("replications", self.replications, MOST_REPLICATIONS, lowest=1, whole=True)
        self.looks = [checks.number("A look", look, self.n, lowest=1, whole=True) for look in self.looks]
        self.estimators = [
            checks.one_of("estimator", each, ESTIMATORS) if isinstance(each, str) else each for each in self.estimators
        ]
        self.level = checks.level(self.level)
        self.estimators = estimated_by(design, self.estimators)
        self.metrics = {**self.metrics, **OF_A_RACE} if design.allocator.seeks_best else self.metrics
        own = [
            estimator_named(each, design).name
            for each in self.estimators
            if not isinstance(each, str | None) and each not in ESTIMATORS.values()
        ]
        if len({*own, *ESTIMATORS}) < len(own) + len(ESTIMATORS):
            raise AceError(f"Each estimator of your own needs a name of its own, and these are {', '.join(own)}.")
        self._check_truth()
        if world := self._world(0):
            self.conditions.dropout_chances(design, world.units.x)

    def _check_truth(self) -> None:
        """Refuses what would be scored against a truth that the simulation does not know."""
        family, problem, drifts = self.design.family, self.problem, self.conditions.shifts(self.n).any()
        if drifts and family.pooled:
            raise AceError(f"Drift shifts a plain mean, which a {family.name} outcome does not have. Leave it out.")
        fixed = type(problem) is TableProblem and problem.means is None
        if fixed and "unit_coverage" in self.metrics:
            raise AceError(
                f"unit_coverage is about expected effects, and the table {problem.name!r} has only outcomes, with "
                "their noise. Give its means too, or leave the metric out."
            )
        kind = type(family)
        if family.pooled or kind.response is Outcome.response or kind.draw is not Outcome.draw:
            return
        if drifts or (not fixed and (kind.expected is Outcome.expected or type(problem) is PlanningProblem)):
            raise AceError(
                f"{kind.__name__} has a response of its own, so it needs a draw of its own to be simulated. Write one "
                "that gives outcomes whose expected responses are the means that it is given."
            )

    def groups(self) -> list[range]:
        """The replications of each task."""
        if self.together:
            return bandit_groups(self.replications, self.design, self.n)
        return [range(index, index + 1) for index in range(self.replications)]

    def run(self, group: range) -> Results:
        shared = ("design", "n", "seed", "estimators", "looks", "level", "coins", "metrics")
        study = {name: getattr(self, name) for name in shared}
        if self.together:
            assert isinstance(self.problem, Arms)
            return replicate_together(self.problem, group=group, **study)
        study |= {"redraw_warmup": self.redraw_warmup, "conditions": self.conditions}
        return [replicate(self.problem, index=index, **study) for index in group]

    def settings(self) -> dict[str, Any]:
        """Plain JSON, equal for two experiments that should give the same results."""
        own = {"n": self.n} | vars(self) | {"problem": self.problem.name, "design": self.design.settings()}
        own["estimators"] = [each if isinstance(each, str | None) else record_of(each) for each in self.estimators]
        own["metrics"] = {name: metric and record_of(metric) for name, metric in self.metrics.items()}
        return own | {"conditions": self.conditions.settings(), "worlds": self.fingerprint()}

    def fingerprint(self) -> str:
        """Of the first replications' units and noise: sums to 7 digits, which another processor's rounding leaves."""
        sums = []
        for world in filter(None, map(self._world, range(min(FINGERPRINTED, self.replications)))):
            parts = [*vars(world.units).values(), world.means, world.outcomes, world.population_means]
            parts += [world.history.x, world.history.y] if world.history else []
            arrays = [np.nan_to_num(part.T) for part in parts if part is not None]
            sums.append(
                np.hstack([(array * np.linspace(1, 2, array.shape[-1])).sum(axis=-1).ravel() for array in arrays])
            )
        text = " ".join(f"{total:.6e}" for total in np.ravel(np.sum(sums, axis=0)))
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    def report_failures(self, results: Results) -> None:
        """One warning, which names the replications that failed."""
        failed = {index: result for index, result in enumerate(results) if isinstance(result, Failure)}
        if failed:
            listed = ", ".join(map(str, list(failed)[:LISTED_FAILURES])) + ", ..." * (len(failed) > LISTED_FAILURES)
            notify(
                f"{len(failed)} of {len(results)} replications of {self} failed: number {listed}. "
                f"The first: {failed[min(failed)].message}"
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
