"""Lets joblib hand its batches to Dask, whose scheduler places them and runs a lost worker's share again."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pickle import PicklingError
from typing import Any

from joblib.parallel import AutoBatchingMixin, ParallelBackendBase

from ace_py.errors import AceError, WorkerLost

CONNECT_SECONDS = 10
WORKER_SECONDS = 300


@contextmanager
def connected(client: Any, scheduler: str | None) -> Iterator[Any]:
    """The user's client, which stays open, or one of our own at the scheduler's address."""
    try:
        from distributed import Client
    except ImportError:
        raise AceError("A scheduler needs Dask. Install this package with its extra, ace-causal[dask].") from None
    if client is not None:
        if not isinstance(client, Client) or client.status != "running":
            raise AceError("client must be an open distributed.Client. For an address, use scheduler=.")
        yield client
        return
    if not isinstance(scheduler, str) or not scheduler.strip():
        raise AceError(f"scheduler must be an address such as tcp://host:8786, not {scheduler!r}.")
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise AceError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from None
    with client:
        yield client


class DaskBackend(AutoBatchingMixin, ParallelBackendBase):  # type: ignore[misc]
    """joblib's own "dask" backend waits for ever on a task that Dask gives up, and skips a lone thread."""

    supports_retrieve_callback = True

    def __init__(self, client: Any) -> None:
        super().__init__(nesting_level=0)
        self._client, self._futures = client, set[Any]()
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise AceError(f"No worker joined the Dask scheduler in {WORKER_SECONDS} seconds.") from None

    def effective_n_jobs(self, n_jobs: int) -> int:
        return max(int(sum(self._client.nthreads().values())), 2)  # At 1, joblib would run the tasks here.

    def submit(self, func: Callable[[], Any], callback: Callable[[Any], None]) -> Any:
        try:
            future = self._client.submit(func, pure=False)
        except TypeError as error:
            raise PicklingError from error
        self._futures.add(future)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Any) -> Any:
        self._futures.discard(future)
        try:
            return future.result()
        except (Exception, CancelledError) as error:
            raise WorkerLost(f"{type(error).__name__}: {error}") from error

    def abort_everything(self, ensure_ready: bool = True) -> None:
        if self._client.status == "running":
            self._client.cancel(list(self._futures))
