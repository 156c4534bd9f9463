"""Where one run is made: in this process, in one that can be killed, as a program, or on Dask."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf
from queue import SimpleQueue
from time import monotonic
from typing import IO, Any, NamedTuple

from ace_py.errors import AceError, WorkerLost
from ace_py.tables.cells import as_key, as_text

Unit = dict[str, Any]
Function = Callable[[Unit, str], Any]
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")
_TAIL_BYTES = 2**16
_WATCH_SECONDS = 0.05


class Reply(NamedTuple):
    """What a run gave, or else why it failed."""

    value: Any = None
    failure: str | None = None


def attempt(function: Function, unit: Unit, arm: str) -> Reply:
    try:
        return Reply(function(unit, arm))
    except WorkerLost as error:
        return Reply(failure=str(error))
    except (Exception, SystemExit) as error:
        return Reply(failure=f"{type(error).__name__}: {error}")


@dataclass(frozen=True)
class Watch:
    """Ends a run that is late, or that is no longer wanted."""

    timeout: float | None = None
    abandoned: threading.Event | None = None

    @contextmanager
    def over(self, pid: int) -> Iterator[None]:
        finished, late, deadline = threading.Event(), threading.Event(), monotonic() + (self.timeout or inf)

        def watch() -> None:
            while not finished.wait(_WATCH_SECONDS):
                if monotonic() > deadline or (self.abandoned and self.abandoned.is_set()):
                    late.set()
                    return _kill(pid)

        thread = threading.Thread(target=watch, daemon=True)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()
        if late.is_set():
            raise WorkerLost(f"Timed out after {self.timeout or 0:g} seconds.")


def _kill(pid: int) -> None:
    """With all that it started."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def _ending(status: int) -> str:
    return f"Killed by signal {-status}." if status < 0 else f"Exit status {status}."


@dataclass(frozen=True)
class Program:
    """A command as a function. It gives the last line printed: text, or a dictionary if that is a JSON object."""

    arguments: Sequence[str]
    watch: Watch = field(default_factory=Watch)

    @classmethod
    def of(cls, command: Any, names: Collection[str], is_local: bool) -> "Program":
        """`names` are those that may stand in braces."""
        if not isinstance(command, list | tuple) or not command:
            raise AceError(
                f"Give a function of a unit and an arm, or a command as a list such as ['./bench', '{{arm}}'], not "
                f"{command!r}. No shell splits a command into its arguments."
            )
        arguments, known = list(map(str, command)), set(map(as_key, names))
        used = [found for argument in arguments for found in _PLACEHOLDER.finditer(argument) if found[1] is not None]
        for found in used:
            if as_key(found[1]) not in known:
                raise AceError(
                    f"The command has {found[0]}, which is not one of {', '.join(list(names)[:30])}. For a brace "
                    "itself, write it twice."
                )
        if is_local and not _PLACEHOLDER.search(arguments[0]) and not shutil.which(arguments[0]):
            raise AceError(f"There is no program {arguments[0]!r} that can be run. Give each argument separately.")
        if not any(as_key(found[1]) == "arm" for found in used):
            raise AceError("The command has no {arm}, so it would do the same under every arm. Put {arm} in it.")
        return cls(arguments)

    def __call__(self, unit: Unit, arm: str) -> Any:
        texts = {as_key(name): _argument(value) for name, value in unit.items()} | {"arm": arm}
        filled = partial(_PLACEHOLDER.sub, lambda found: found[0][0] if found[1] is None else texts[as_key(found[1])])
        return self.run(list(map(filled, self.arguments)))

    def run(self, arguments: list[str]) -> Any:
        # Unlike pipes, files take any amount, and a child that outlives the program cannot hold them open against us.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            process = subprocess.Popen(
                arguments, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, start_new_session=True
            )
            with self.watch.over(process.pid):
                status = process.wait()
            printed = _last_lines(output, 1)
            if status or not printed:
                problem = _ending(status) if status else "Nothing was printed."
                raise WorkerLost(f"{problem} {_last_lines(errors, 3) or printed}".strip())
        return json.loads(printed) if printed.startswith("{") else printed


def _argument(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else as_text(value)


def _last_lines(file: IO[bytes], count: int) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    return " ".join(file.read().decode(errors="replace").strip().splitlines()[-count:]).strip()


def _serve(function: Function, connection: Any) -> None:
    """A worker's life. It ends with the process that started it, whose end of the connection then closes."""
    if sys.platform != "win32":
        os.setsid()
    with suppress(EOFError, ConnectionError):
        connection.send(None)
        while True:
            connection.send(attempt(function, *connection.recv()))


class _Worker:
    """A function in a process of its own, so that a crash or a time-out costs one run. Another then takes over."""

    def __init__(self, function: Function, watch: Watch) -> None:
        self._function, self._watch = function, watch
        self._start()

    def _start(self) -> None:
        from joblib.externals.loky.backend import get_context

        context = get_context("loky")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(self._function, theirs))
        with theirs, _sending():
            self._process.start()
        self._is_ready = False

    def wait(self) -> None:
        """Starting is no part of a run's time."""
        if not self._is_ready:
            with _sending():
                self._connection.recv()
            self._is_ready = True

    def run(self, unit: Unit, arm: str) -> Reply:
        if not self._process.is_alive():
            self.close()
            self._start()
        self.wait()
        try:
            with self._watch.over(self._process.pid), suppress(EOFError, ConnectionError):
                self._connection.send((unit, arm))
                reply: Reply = self._connection.recv()
                return reply
        except WorkerLost as late:
            return Reply(failure=str(late))
        self._process.join()
        return Reply(failure=f"The function's process died. {_ending(self._process.exitcode)}")

    def close(self) -> None:
        self._connection.close()
        self._process.join(1)
        if self._process.is_alive():
            _kill(self._process.pid)
            self._process.terminate()
        self._process.join()


@contextmanager
def _sending() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise AceError(
            f"The function cannot be sent to another process ({type(error).__name__}: {error}). Use one job with no "
            "timeout, or a command."
        ) from error


@contextmanager
def runners(
    function: Function, jobs: int, timeout: float | None, client: Any
) -> Iterator[Callable[[Unit, str], Future[Reply]]]:
    """Gives a function that starts a run. At most `jobs` may be under way, and those left at the end are killed."""
    watch = Watch(timeout, abandoned := threading.Event())
    with ExitStack() as stack:
        if client is not None:
            yield stack.enter_context(_on_dask(function, timeout, client))
            return
        if isinstance(function, Program):
            run = partial(attempt, replace(function, watch=watch))
        elif jobs == 1 and timeout is None:
            yield partial(_here, function)
            return
        else:
            run = stack.enter_context(_in_processes(function, jobs, watch))
        threads = stack.enter_context(ThreadPoolExecutor(jobs))
        stack.callback(abandoned.set)
        yield partial(threads.submit, run)


def _here(function: Function, unit: Unit, arm: str) -> Future[Reply]:
    future: Future[Reply] = Future()
    future.set_result(attempt(function, unit, arm))
    return future


@contextmanager
def _in_processes(function: Function, jobs: int, watch: Watch) -> Iterator[Any]:
    idle: SimpleQueue[_Worker] = SimpleQueue()

    def run(unit: Unit, arm: str) -> Reply:
        worker = idle.get()
        try:
            return worker.run(unit, arm)
        finally:
            idle.put(worker)

    with ExitStack() as stack:
        workers = []
        for _ in range(jobs):
            workers.append(_Worker(function, watch))
            stack.callback(workers[-1].close)
        for worker in workers:
            worker.wait()
            idle.put(worker)
        yield run


@contextmanager
def _on_dask(function: Function, timeout: float | None, client: Any) -> Iterator[Any]:
    from distributed import KilledWorker

    if isinstance(function, Program):
        function = replace(function, watch=Watch(timeout))
    elif timeout is not None:
        raise AceError("Dask cannot stop a function that has started, so a timeout there needs a command.")
    with _sending():
        client.submit(callable, partial(attempt, function), pure=False).result()
    started: set[Any] = set()

    def submit(unit: Unit, arm: str) -> Future[Reply]:
        def finish(task: Any) -> None:
            started.discard(task)
            try:
                future.set_result(task.result())
            except KilledWorker as error:
                future.set_result(Reply(failure=f"KilledWorker: {error}"))
            except BaseException as error:  # The cluster's fault and not the run's, which stays pending.
                future.set_exception(WorkerLost(f"Dask lost a run. {type(error).__name__}: {error}"))

        future: Future[Reply] = Future()
        # Within a partial, Dask cannot take a unit's text for the key of a task.
        started.add(task := client.submit(partial(attempt, function, unit, arm), pure=False))
        task.add_done_callback(finish)
        return future

    try:
        yield submit
    finally:
        if started and client.status == "running":
            client.cancel(list(started))
