"""The whole loop of a study, on a function or a command: ask, run, store, and decide whether to stop."""

import re
import reprlib
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, floor, inf
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from ace_py import checks
from ace_py.data.analysis_set import analysis_set
from ace_py.data.tables import OWN
from ace_py.design.arms import open_design
from ace_py.design.design import Design
from ace_py.errors import AceError, NoAnswer, PerfectFit, Unavailable, notify
from ace_py.gp.linalg import Ints
from ace_py.inference.effects import Effect
from ace_py.inference.ranking import standings
from ace_py.limits import MOST_JOBS
from ace_py.progress import progress_bar
from ace_py.study import commands, corrections
from ace_py.study.estimates import effects_by
from ace_py.study.events import State
from ace_py.study.notes import announced
from ace_py.study.results import read_results
from ace_py.study.runners import Program, Reply, Unit, runners
from ace_py.tables.cells import as_integers, as_key
from ace_py.tables.table import Table, as_table
from ace_py.wording import function as named, option

LEAST_TO_STOP, GROWTH = 20, Fraction(6, 5)
"""The first look needs this many units, and each later one this many times the outcomes of the last."""
FAILURES_AT_FIRST, FAILURES_LATER = 5, 20
"""Failures in a row that stop a call, before and after its first outcome."""
COHORT = 20
"""Units asked for at once, where the method balances whole batches."""
_LONGEST_MESSAGE = 500
_ROUNDING = 1e-9
_REASONS = {
    "runs": "the runs are spent",
    "width": "the interval is narrow enough",
    "confidence": "the leading arm is sure enough",
    "pool": "the pool is used up",
    "failures": "one run after another failed",
}


class FailedRun(NamedTuple):
    id: Any
    arm: str
    message: str


@dataclass(frozen=True)
class Leader:
    """The first row of `Study.ranking`, in short."""

    arm: str
    mean: float
    lower: float
    upper: float
    chance_best: float
    runs: int
    tolerance: float

    def __str__(self) -> str:
        if np.isnan(self.chance_best):
            return f"{self.arm} leads, but the study has run too few units to say how surely."
        near = f"within {self.tolerance:g} of " if self.tolerance else ""
        return (
            f"{self.arm} leads, with a mean of {self.mean:.4g} ({self.lower:.4g} to {self.upper:.4g}). "
            f"Its chance of being {near}the best is {self.chance_best:.1%}."
        )


@dataclass(frozen=True)
class Executed:
    """How a call to `Study.execute` ended.

    Attributes
    ----------
    stopped : str
        Why: "runs", "width", "confidence", "pool" or "failures".
    made : int
        The runs that this call made, failed ones included.
    runs : int
        The runs that the study has chosen in all.
    estimates : tuple of Effect
        Each contrast by the main estimator. It is empty while there are too few outcomes, or if the best arm is sought.
    failures : tuple
        The `id`, `arm` and `message` of each of the study's failed runs.
    leader : Leader or None
        If the best arm is sought, the ranking's first row, less its gain.
    """

    stopped: str
    made: int
    runs: int
    estimates: tuple[Effect, ...]
    failures: tuple[FailedRun, ...]
    leader: Leader | None = None

    def __str__(self) -> str:
        counts = f"Runs: {self.made} now, {self.runs} in all, {len(self.failures)} failed."
        answers = [self.leader] if self.leader else self.estimates
        return "\n".join([f"Stopped because {_REASONS[self.stopped]}. {counts}", *map(str, answers)])


@dataclass(frozen=True)
class Goal:
    """When to stop. `runs` is the study's total."""

    runs: float
    width: float | None
    confidence: float | None

    @classmethod
    def of(cls, design: Design, runs: Any, width: Any, confidence: Any) -> "Goal":
        if not (design.chooses and design.assigns):
            raise AceError(
                f"{named('execute')} needs a study that chooses its units from a pool and assigns their arms, which "
                f"the {design.scenario!r} scenario does not. Use {named('ask')} and {named('tell')}."
            )
        if design.interims and (runs is None or width is not None):
            raise AceError(
                f"This study stops only at its planned looks. Give {option('runs')} up to the next look and no width, "
                f"then take the look with {named('interim')}."
            )
        if confidence is not None and not design.allocator.seeks_best:
            raise AceError(f"confidence is about the best arm, so the study needs {option('method', 'best-arm')}.")
        if confidence is not None and not 0 < checks.number("confidence", confidence, 1) < 1:
            raise AceError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence!r}.")
        if width is not None and not checks.number("width", width):
            raise AceError("width must be above 0.")
        runs = design.budget if runs is None else checks.whole_number(runs, "runs", 1)
        if not (runs or width or confidence):
            raise AceError(f"The study has no budget, so say when to stop: give {option('runs')}, or a width.")
        return cls(runs or inf, width, confidence)


@contextmanager
def alone(lock: Lock, path: Path | None) -> Iterator[None]:
    """Refuses a second executor, which would take the first one's pending runs for abandoned ones."""
    busy = AceError("This study is being executed already. Wait for that to end, or stop it and give it more jobs.")
    if not lock.acquire(blocking=False):
        raise busy
    # SQLite locks a file in the same way on every system, and the lock ends with its process.
    name = ":memory:" if path is None else f"{path.resolve()}-lock"
    try:
        with closing(sqlite3.connect(name, timeout=0, isolation_level=None)) as database:
            database.execute("PRAGMA journal_mode = OFF")
            database.execute("BEGIN IMMEDIATE")
            yield
    except sqlite3.Error as error:
        is_busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
        raise busy if is_busy else AceError(f"Cannot lock the study with {name}: {error}.") from None
    finally:
        lock.release()


def execute(
    study: Any, function: Any, goal: Goal, jobs: Any, timeout: Any, retry: Any, client: Any, progress: bool
) -> Executed:
    if client is not None and getattr(client, "status", None) != "running":
        raise AceError("client must be an open distributed.Client.")
    if jobs is None:
        jobs = 1 if client is None else min(max(sum(client.nthreads().values()), 1), MOST_JOBS)
    jobs = checks.number("jobs", jobs, MOST_JOBS, lowest=1, whole=True)
    if timeout is not None and not checks.number("timeout", timeout):
        raise AceError("timeout must be above 0 seconds.")
    if retry not in (True, False):
        raise AceError(f"retry must be true or false, not {retry!r}.")
    loop = _Loop(study, goal, retry)
    if not callable(function):
        function = Program.of(function, ["arm", *study.read(loop.unit, 0)], is_local=client is None)
    total = study.read(loop.most)
    with (
        runners(function, jobs := max(min(jobs, total - loop.earlier), 1), timeout, client) as start,
        progress_bar(total, loop.earlier, progress, "run") as bar,
    ):
        stopped = loop.run(start, jobs, bar.update)
    result: Executed = study.read(loop.result, stopped)
    if loop.failed:
        stop = ", so no more were started" if stopped == "failures" else ""
        notify(
            f"{len(loop.failed)} of {loop.made} runs failed{stop}. To make them again, give {option('retry', True)}. "
            f"The last message: {loop.failed[-1]}"
        )
    for note in dict.fromkeys(note for effect in result.estimates for note in effect.notes):
        notify(note)
    return result


class _Loop:
    """One call. Runs are known by their numbers in the study's table of runs."""

    def __init__(self, study: Any, goal: Goal, retry: bool) -> None:
        self.study, self.goal = study, goal
        self.made = self.streak = self.next_look = 0
        self.patience = FAILURES_AT_FIRST
        self.reached: str | None = None
        self.failed: list[str] = []
        self.ignored: set[str] = set()
        study.read(self._resume, retry)

    def _resume(self, state: State, retry: bool) -> None:
        data = state.data
        if data.locked:
            raise AceError("The study is closed, so nothing more can be run.")
        self.whole = _whole_columns(state)
        self.retried = [run for run in _failed(state) if retry and not data.left(data.runs.row[run])]
        self.earlier = data.step - len(data.pending) - len(self.retried)
        room = int(min(max(self.goal.runs - data.step + len(data.pending), 0), len(data.pending)))
        self.queue = deque([*list(data.pending)[:room], *self.retried])

    def unit(self, state: State, row: int) -> Unit:
        """Its id and covariates, as plain Python values."""
        schema, values = state.roster.schema, state.roster.values(row)
        unit: Unit = {state.design.id: _id_at(state, row), **schema.plain(values)}
        for covariate, is_whole, value in zip(schema.covariates, self.whole, values.tolist(), strict=True):
            if is_whole and value.is_integer() and covariate.kind in ("boolean", "number"):
                unit[covariate.name] = bool(value) if covariate.kind == "boolean" else int(value)
        return unit

    def most(self, state: State) -> int:
        """The runs that the study will have made, unless it stops early."""
        more = min(max(self.goal.runs - state.data.step, 0), state.data.available)
        return int(self.earlier + len(self.queue) + more)

    def run(self, start: Callable[[Unit, str], Future[Reply]], jobs: int, count: Callable[[], Any]) -> str:
        running: dict[Future[Reply], int] = {}

        def store_finished() -> None:
            for future in [future for future in running if future.done()]:
                self.study.run(self._store, running[future], future.result())
                del running[future]
                count()

        try:
            while True:
                stopped = self._advance(is_idle=not running) if len(running) < jobs else None
                if not stopped and len(running) < jobs:
                    run = self.queue.popleft()
                    running[start(*self.study.read(self._task, run))] = run
                elif running:
                    wait(running, return_when=FIRST_COMPLETED)
                else:
                    return str(stopped)
                store_finished()
        except KeyboardInterrupt:
            store_finished()
            raise

    def _advance(self, is_idle: bool) -> str | None:
        """Puts a run in the queue, or says why not. Runs that were asked for are made, unless runs keep failing."""
        if self.streak >= self.patience:
            return "failures"
        if self.queue:
            return None
        # Runs that were under way at a look have come in since, and the result must hold with them.
        if self.reached and not is_idle:
            return self.reached
        self.reached = self.study.read(self._look)
        stopped: str | None = self.reached or self.study.run(self._ask)
        return stopped

    def _look(self, state: State) -> str | None:
        width, confidence, outcomes = self.goal.width, self.goal.confidence, len(_told(state))
        if outcomes < self.next_look and not self.reached:
            return None
        if width and _units_run(state) >= LEAST_TO_STOP:
            self.next_look = ceil(GROWTH * outcomes)
            # One narrow interval may be luck. The look before is taken from the journal, so it outlasts a kill.
            if _is_narrow(state, width):
                tells = [entry.number for entry in state.journal.entries if entry.kind == "tell"]
                if self.study.at(tells[floor(len(tells) / GROWTH) - 1]).read(_is_narrow, width):
                    return "width"
        if confidence and outcomes >= LEAST_TO_STOP:
            self.next_look = ceil(GROWTH * outcomes)
            # On its first few units an arm may tie with all, or fit a smooth surface, and so seem to be known.
            least = min(LEAST_TO_STOP, len(state.data.units.population()))
            if (leader := _leader(state)) and leader.chance_best >= confidence and leader.runs >= least:
                return "confidence"
        return None

    def _ask(self, state: State) -> str | None:
        data, before = state.data, len(state.data.runs)
        if data.step >= self.goal.runs:
            return "runs"
        if not (left := data.available):
            return "pool"
        batch = COHORT if state.design.allocator.needs_batches and not state.design.cluster else 1
        commands.ask(state, int(min(batch, left, self.goal.runs - data.step)), None)
        self.queue.extend(range(before, len(data.runs)))
        return None

    def _task(self, state: State, run: int) -> tuple[Unit, str]:
        runs = state.data.runs
        return self.unit(state, int(runs.row[run])), state.design.arms[runs.arm[run]]

    def _store(self, state: State, run: int, reply: Reply) -> None:
        runs, failure = state.data.runs, reply.failure
        if state.data.result(run) is not None:  # It was told by hand meanwhile, or just before an interrupt.
            return
        id, arm = state.roster.ids[runs.row[run]], state.design.arms[runs.arm[run]]
        if failure is None:
            try:
                commands.tell(state, self._table(state, id, arm, reply.value))
            except Exception as error:
                if state.unsettled:  # The result had passed its checks, so the fault is not the run's.
                    raise
                failure = f"{reprlib.repr(reply.value)} is no outcome. {error}".strip()
        if failure is None:
            self.streak, self.patience = 0, FAILURES_LATER
        else:
            self.failed.append(failure[:_LONGEST_MESSAGE])
            corrections.fail(state, id, arm, self.failed[-1])
            self.streak += run not in self.retried  # A run that failed before may fail for reasons of its own.
        self.made += 1

    def _table(self, state: State, id: str, arm: str, value: Any) -> Table:
        """One run's result as `tell` takes it. It raises an error unless that holds an outcome."""
        design = state.design
        given = dict(value.items()) if hasattr(value, "items") else {design.outcome: value}
        read = {as_key(name) for column in design.outcome_columns for name in (column, column.partition("=")[0])}
        cells = {name: np.ravel(cell) for name, cell in given.items() if as_key(name) in read}
        if any(len(cell) != 1 for cell in cells.values()):
            raise AceError("Give one value, or a dictionary with one for each of the outcome's columns.")
        if any(re.fullmatch(r"[-+]?\d+,\d{3}", str(cell[0]).strip()) for cell in cells.values()):
            raise AceError("A comma may mark decimals or thousands. Give the number with a decimal point and no comma.")
        if others := {str(name) for name in given if name not in cells} - self.ignored:
            self.ignored |= others
            notify(f"These parts of a result are not the study's outcomes, so are not stored: {sorted(others)}.")
        # Code means the numbers that it gives, so only a declared code for a missing value counts as one.
        codes = {name: checks.codes_in(design.missing, name) for name in map(str, cells)}
        table = as_table({design.id: [id], "arm": [arm], **cells}, "the result", missing=codes)
        table.given_decimal = "."
        if read_results(state, table) == [None]:
            raise AceError()
        return table

    def result(self, state: State, stopped: str) -> Executed:
        runs, names = state.data.runs, state.design.arms
        failures = (
            FailedRun(_id_at(state, runs.row[run]), names[runs.arm[run]], state.failures[run]) for run in _failed(state)
        )
        if state.design.allocator.seeks_best:
            announced(state)
            return Executed(stopped, self.made, state.data.step, (), tuple(failures), _leader(state))
        return Executed(stopped, self.made, state.data.step, tuple(_estimates(state)), tuple(failures))


def _told(state: State) -> Ints:
    """The study's own runs that have outcomes."""
    return np.flatnonzero(state.data.known() & (state.data.runs.source == OWN))


def _units_run(state: State) -> int:
    """Where runs are paired, a unit counts once it has two outcomes to compare."""
    data = state.data
    rows, counts = np.unique(data.runs.row[data.known()], return_counts=True)
    return len(np.intersect1d(rows[counts > data.repeats], data.runs.row[_told(state)]))


def _is_narrow(state: State, width: float) -> bool:
    """An interval of no width is not, since runs that agree so far say little of the rest of the pool."""
    if _units_run(state) < LEAST_TO_STOP or not (effects := _estimates(state)):
        return False
    least = _ROUNDING * np.abs(state.data.response(_told(state))).max()
    is_perfect = any(isinstance(note, PerfectFit) for effect in effects for note in effect.notes)
    return not is_perfect and all(least < effect.upper - effect.lower <= width for effect in effects)


def _failed(state: State) -> list[int]:
    return [run for run in state.failures if state.data.runs.failed[run]]


def _whole_columns(state: State) -> list[bool]:
    """For each covariate, whether all of its numbers are whole, so that a function may count with them."""
    values = state.roster.all_values()
    return list(((values == values.round()) & (np.abs(values) < 2**53) | np.isnan(values)).all(axis=0))


def _id_at(state: State, row: int) -> Any:
    id = state.roster.ids[row]
    return as_integers([id])[0] if state.roster.integer_ids else id


def _leader(state: State) -> Leader | None:
    design, data = state.design, state.data
    try:
        found = standings(analysis_set(design, data), data.open_arms, design.level)
    except NoAnswer:
        return None
    mean, lower, upper, chance = (float(each[0]) for each in (found.mean, found.lower, found.upper, found.chance_best))
    return Leader(design.arms[found.arm[0]], mean, lower, upper, chance, int(found.runs[0]), design.tolerance or 0)


def _estimates(state: State) -> list[Effect]:
    data = state.data
    design = state.design if data.open_arms.all() else open_design(state.design, data.open_arms)
    try:
        return effects_by(state, contrasts=design.contrasts)
    except NoAnswer as reason:
        if isinstance(reason, Unavailable):  # More runs will not mend it.
            notify(f"There is no estimate. {reason}")
        return []
