"""Kills `ace ask`, `tell` and `execute` at random moments, and checks the study: `python -m benchmarks.kills`."""

import csv
import math
import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from multiprocessing.synchronize import Event
from pathlib import Path

import click

import ace_py as ace
from ace_py.cli import main

BATCH = 3


def _call(arguments: list[str], output: Path, started: Event) -> None:
    with output.open("w") as sys.stdout:
        sys.stderr = sys.stdout
        started.set()
        main(arguments, standalone_mode=False)


def _modified(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return 0


def _run(arguments: list[str], output: Path, delay: float | None, trigger: Path | None) -> tuple[bool, float]:
    """Kill the command `delay` seconds after it starts, or after `trigger` changes. Says if it died, and when."""
    # Forked from a process that has done the imports, so that the kills fall on the work and not on the start-up.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["ace_py.cli.study", "ace_py.cli.execution", "scipy.optimize", __name__])
    started, before = context.Event(), trigger and _modified(trigger)
    process = context.Process(target=_call, args=(arguments, output, started))
    process.start()
    assert started.wait(120)
    start = time.perf_counter()
    while trigger and _modified(trigger) == before and process.is_alive():
        time.sleep(0.0001)
    if delay is not None:
        time.sleep(delay)
        process.kill()
    process.join()
    assert process.exitcode in (0, -9), output.read_text()
    return process.exitcode != 0, time.perf_counter() - start


def _contents(path: Path) -> tuple[dict[str, str], dict[str, float]]:
    log = ace.Study.open(path).log().astype({"id": str}).set_index("id")
    return log.arm[log.event == "assign"].to_dict(), log.outcome[log.event == "tell"].to_dict()


def survive(kills: int, folder: Path, seed: int = 0, method: str = "ace") -> Counter[str]:
    """Raises if a call is half recorded, if anything acknowledged or recorded is lost, or if `verify` fails."""
    rng = random.Random(seed)
    path, output, results, rollback = (folder / name for name in ("s.ace", "out", "results.csv", "s.ace-journal"))
    size = 100 + 10 * kills
    pool = {"id": range(size), "x": [rng.random() for _ in range(size)]}
    ace.Study(ace.Design("pool", method=method), pool=pool, seed=1, path=path)
    counts: Counter[str] = Counter()
    durations: dict[str, float] = {}
    assigned, told = _contents(path)
    while counts["killed"] < kills:
        waiting = {id: rng.gauss() for id in assigned if id not in told}
        results.write_text("id,outcome\n" + "".join(f"{id},{outcome!r}\n" for id, outcome in waiting.items()))
        command, *rest = ["tell", str(results)] if waiting else ["ask", "-n", str(BATCH)]
        # The commit is brief, so most kills are aimed at its two writes. Every fifth call runs to its end.
        trigger = rng.choice([None, rollback, path, path])
        spared = command not in durations or counts["calls"] % 5 == 0
        delay = None if spared else rng.expovariate(1000) if trigger else rng.uniform(0, durations[command])
        before = _modified(path)
        killed, duration = _run([command, str(path), *rest], output, delay, trigger)
        if not killed:
            durations[command] = duration
        counts["killed with the file half written"] += _modified(path) != before and rollback.exists()
        now_assigned, now_told = _contents(path)
        assert assigned.items() <= now_assigned.items() and told.items() <= now_told.items(), "an entry was lost"
        recorded = len(now_assigned) - len(assigned) + len(now_told) - len(told)
        assert recorded in (0, BATCH), "a batch was half written"
        shown = output.read_text()
        assert recorded or (killed and not shown), "something was acknowledged but not stored"
        if command == "ask":
            assert all(now_assigned[row["id"]] == row["arm"] for row in csv.DictReader(shown.splitlines()))
        elif recorded:
            assert waiting.items() <= now_told.items()
        counts.update({"calls": 1, "killed": killed, "killed after the commit": bool(killed and recorded)})
        assigned, told = now_assigned, now_told
    verification = ace.Study.open(path).verify()
    assert verification and verification.recomputed == len(assigned), verification
    return counts


def _runs(path: Path) -> dict[str, float]:
    return {f"{run.id} {run.arm}": run.outcome for run in ace.Study.open(path).data().itertuples()}


def survive_executing(kills: int, folder: Path, seed: int = 0, scenario: str = "paired", jobs: int = 2) -> Counter[str]:
    """Raises if an outcome is lost or wrong, if a run is made again that was not under way, or if `verify` fails."""
    rng = random.Random(seed)
    path, output, started, cue = (folder / name for name in ("e.ace", "out", "started", "started.cue"))
    sizes = [rng.randrange(100) for _ in range(5000)]
    ace.Study(ace.Design(scenario), pool={"id": range(len(sizes)), "size": sizes}, seed=1, path=path)
    # About every eighth run gives the cue for a kill, so that the study gets on between them.
    script = 'echo "$1 $2" >> "$0"; [ $(($(wc -l < "$0") % 8)) = 0 ] && touch "$0.cue"; echo "$3.${{#2}}"'
    bench = ["--jobs", str(jobs), "--", "sh", "-c", script, str(started), "{id}", "{arm}", "{size}"]
    counts: Counter[str] = Counter()
    cut_short: Counter[str] = Counter()
    stored: dict[str, float] = {}
    while counts["killed"] < kills:
        killed, _ = _run(["execute", str(path), "--runs", "5000", *bench], output, rng.expovariate(50), cue)
        assert killed, output.read_text()
        counts.update({"killed": 1, "killed during a commit": path.with_name("e.ace-journal").exists()})
        runs = _runs(path)
        assert stored.items() <= runs.items(), "an outcome was lost"
        stored = {run: outcome for run, outcome in runs.items() if not math.isnan(outcome)}
        assert len(runs) - len(stored) <= jobs, "a result was not stored as it came"
        cut_short.update(runs.keys() - stored.keys())
    total = len(_runs(path)) + jobs
    _run(["execute", str(path), "--runs", str(total), *bench], output, None, None)
    runs, starts = _runs(path), Counter(started.read_text().splitlines())
    assert len(runs) == total and runs == {
        run: float(f"{sizes[int(run.split()[0])]}.{len(run.split()[1])}") for run in starts
    }, "a run has no outcome, or another's"
    assert all(count <= 1 + cut_short[run] for run, count in starts.items()), "a stored run was made again"
    verification = ace.Study.open(path).verify()
    assert verification, verification
    return counts + Counter({"runs": total, "started again after a kill": starts.total() - total})


@click.command()
@click.argument("kills", default=200)
@click.option("--method", default="ace")
@click.option("--execute", "scenario", metavar="SCENARIO", help="Kill `ace execute`, in a study of this scenario.")
def command(kills: int, method: str, scenario: str | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        place = Path(folder)
        counts = (
            survive_executing(kills, place, scenario=scenario) if scenario else survive(kills, place, method=method)
        )
    click.echo(", ".join(f"{count} {name}" for name, count in counts.most_common()) + ". Nothing lost; verify passes.")


if __name__ == "__main__":
    command()
