"""Progress: a bar for long runs, and a line on a terminal for any slow call."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from time import monotonic
from typing import Any, NamedTuple

QUIET_SECONDS, REDRAWN_SECONDS = 1.0, 0.25


def progress_bar(total: int, done: int, shown: bool, unit: str = "replication") -> Any:
    """Outside a terminal, where each update stays in the log, there are at most ten."""
    from tqdm import tqdm

    shown = shown and sys.stderr is not None  # As under pythonw.
    pace = (
        {}
        if shown and sys.stderr.isatty()
        else {"miniters": total / 10, "mininterval": 3, "maxinterval": inf, "delay": 3}
    )
    return tqdm(total=total, initial=done, unit=unit, disable=not shown, file=sys.stderr, leave=False, **pace)


def above_progress(message: str) -> None:
    """Prints to standard error, on a line that it shares with no progress."""
    from tqdm import tqdm

    if sys.stderr is not None:
        tqdm.write(message, sys.stderr)


class _Work(NamedTuple):
    name: str
    total: int | None
    done: Callable[[], int]


class _Running(threading.local):
    def __init__(self) -> None:
        self.stack: list[_Work] = []


_RUNNING = _Running()


@contextmanager
def working(name: str, total: int | None = None, done: Callable[[], int] = int) -> Iterator[None]:
    """On a terminal, shows the time that slow work has taken, and how much of a `total` is `done`.

    A thread draws the line, so it moves even during one long computation. Work within other work shares its line.
    """
    stack, stop, drawing = _RUNNING.stack, None, None
    stack.append(_Work(name, total, done))
    try:
        # A stream that stands in for the real one, as R's does, may not be safe to use from another thread.
        if len(stack) == 1 and sys.stderr is sys.__stderr__ and sys.stderr is not None and sys.stderr.isatty():
            stop = threading.Event()
            drawing = threading.Thread(target=_draw, args=(stack, stop), daemon=True)
            drawing.start()
        yield
    finally:
        stack.pop()
        if stop and drawing:
            stop.set()
            drawing.join()


def _draw(stack: list[_Work], stop: threading.Event) -> None:
    began = monotonic()
    if stop.wait(QUIET_SECONDS):
        return
    from tqdm import tqdm

    with tqdm(file=sys.stderr, leave=False, bar_format="{desc}") as line:
        while (now := stack[:]) and not stop.is_set():
            name, total, done = next((work for work in now if work.total), now[0])
            count = f": {done():,} of {total:,}" if total else ""
            line.set_description_str(f"{name}{count} [{tqdm.format_interval(monotonic() - began)}]")
            stop.wait(REDRAWN_SECONDS)
