"""Runs tasks through joblib, in local processes or on Dask. Where a task runs changes nothing in its result."""

import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack
from dataclasses import dataclass, fields
from functools import partial
from pickle import PicklingError
from typing import Any, TypeVar

from ace_py import checks
from ace_py.errors import AceError, WorkerLost
from ace_py.limits import MOST_JOBS

Key = TypeVar("Key")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Failure:
    """A replication that raised an error. It is reported, never dropped or redrawn."""

    message: str

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        return cls(f"{type(error).__name__}: {error}")


@dataclass(frozen=True)
class Execution:
    """Where and how replications run. None of this changes a result."""

    jobs: int | None = None
    """Local processes. None is one for each core."""
    scheduler: str | None = None
    """The address of a Dask scheduler."""
    client: Any = None
    """A `distributed.Client`."""
    resume: str | os.PathLike[str] | None = None
    """A file that keeps finished replications."""
    progress: bool = False

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> "Execution":
        """Removes its own from a public function's keywords."""
        return cls(**{each.name: options.pop(each.name) for each in fields(cls) if each.name in options})

    def __post_init__(self) -> None:
        if sum(value is not None for value in (self.jobs, self.scheduler, self.client)) > 1:
            raise AceError("Give only one of jobs, scheduler and client.")
        if self.jobs is not None:
            object.__setattr__(self, "jobs", checks.number("jobs", self.jobs, MOST_JOBS, lowest=1, whole=True))


def run_all(tasks: Mapping[Key, Callable[[], Result]], execution: Execution) -> Iterator[tuple[Key, Result | Failure]]:
    """Each task's key and result, as soon as it is finished."""
    from joblib import Parallel, cpu_count, delayed

    if not tasks:
        return
    with ExitStack() as stack:
        if execution.scheduler is None and execution.client is None:
            # The backend is named, or the caller's `parallel_config` would pick it. Large arrays reach the workers as
            # memory maps, which by default a problem could not write to as it can with one job.
            jobs = min(execution.jobs or cpu_count(), len(tasks))
            place: dict[str, Any] = {"n_jobs": jobs, "backend": "loky", "mmap_mode": "c"}
        else:
            from ace_py.simulation.dask_backend import DaskBackend, connected

            client = stack.enter_context(connected(execution.client, execution.scheduler))
            place = {"n_jobs": -1, "backend": DaskBackend(client)}
        calls = (delayed(partial(_attempt, key, task))() for key, task in tasks.items())
        try:
            yield from Parallel(return_as="generator_unordered", **place)(calls)
        except PicklingError:
            raise AceError("The problem or a plug-in cannot be sent to other processes. Use one job.") from None
        except BrokenExecutor as error:
            raise WorkerLost(str(error).splitlines()[0]) from error


def _attempt(key: Key, task: Callable[[], Result]) -> tuple[Key, Result | Failure]:
    try:
        return key, task()
    except Exception as error:
        return key, Failure.of(error)
