"""A real scheduler and two worker processes, on loopback."""

import os
import signal
import time
from contextlib import contextmanager

import pytest

import ace_py as ace

distributed = pytest.importorskip("distributed")

SMALL = {"scenario": "pool", "n": 10, "replications": 24, "seed": 5}


@contextmanager
def two_workers(allowed_failures):
    import dask

    settings = {"distributed.scheduler.allowed-failures": allowed_failures}
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with dask.config.set(settings), distributed.LocalCluster(2, 1, True, silence_logs=50, **loopback) as cluster:
        yield cluster


@pytest.mark.slow
def test_a_worker_killed_midway_changes_no_result(tmp_path):
    home, saved, killed = os.getpid(), tmp_path / "saved.jsonl", tmp_path / "killed"

    def widest(posterior, context):
        if os.getpid() != home:
            (tmp_path / f"worker-{os.getpid()}").touch()
            time.sleep(0.02)  # So that one worker cannot finish before the other starts.
            if len(saved.read_text().splitlines()) > 4 and not killed.exists():
                killed.touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return posterior.variance

    with two_workers(3) as cluster:
        found = ace.simulate("linear", methods=widest, scheduler=cluster.scheduler_address, resume=saved, **SMALL)
    assert killed.exists()
    assert len(list(tmp_path.glob("worker-*"))) >= 2
    assert found.records() == ace.simulate("linear", methods=widest, jobs=1, **SMALL).records()


def test_a_client_serves_each_command_and_a_task_that_dask_gives_up_is_reported(tmp_path):
    pool, own = {"id": range(40), "x": [n * 7 % 11 for n in range(40)]}, ace.Case("linear", "arrivals", 10)
    planned = {"effect": 1, "noise": 1, "n": 20, "replications": 2, "seed": 1}
    with two_workers(0) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        ace.baseline(tmp_path / "b.json", "none", problems=own, replications=2, client=client)
        assert ace.regress(tmp_path / "b.json", client=client).verdict == "no worse"
        assert ace.plan(pool, client=client, **planned).records() == ace.plan(pool, jobs=1, **planned).records()
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) >= 3
        with pytest.raises(ace.AceError, match=r"worker was lost.* Replication 0 .* seed 5.*KilledWorker"):
            ace.simulate("linear", methods=lambda *_: os._exit(1), client=client, **SMALL | {"replications": 1})
    with pytest.raises(ace.AceError, match=r"open distributed\.Client"):
        ace.simulate("linear", client=client, **SMALL)
