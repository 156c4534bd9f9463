"""Runs replications in parallel. Each depends only on its own number, so the number of workers changes nothing."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ace_py.decisions import checks

Result = TypeVar("Result")


@dataclass(frozen=True)
class Failure:
    """A replication that raised an error. It is reported, never dropped or redrawn."""

    message: str


def run_all(tasks: Sequence[Callable[[], Result]], jobs: int | None, progress: bool) -> list[Result | Failure]:
    """Each task's result, in order. `jobs=None` uses every core."""
    from joblib import Parallel, delayed
    from tqdm import tqdm

    workers = -1 if jobs is None else checks.number("jobs", jobs, lowest=1, whole=True)
    results = Parallel(workers, return_as="generator")(delayed(_attempt)(task) for task in tasks)
    return list(tqdm(results, total=len(tasks), unit="replication", disable=not progress, file=sys.stderr, leave=False))


def _attempt(task: Callable[[], Result]) -> Result | Failure:
    try:
        return task()
    except Exception as error:
        return Failure(f"{type(error).__name__}: {error}")
