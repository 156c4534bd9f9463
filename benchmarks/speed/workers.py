"""Two local workers against one."""

import subprocess
import sys
import time

from benchmarks.markdown import table

TITLE = "Two workers against one"
LONG, DEFAULT = 480, 50


def seconds(replications: int, *options: str) -> float:
    command = ["simulate", "franke", "--seed", "1", "--replications", str(replications), *options]
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "ace_py", *command], check=True, capture_output=True)
    return time.perf_counter() - start


def section() -> str:
    rows = []
    for replications in (LONG, DEFAULT):
        one, two = (seconds(replications, "--jobs", jobs) for jobs in "12")
        rows.append([replications, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}x"])
    return (
        "Wall time of `ace simulate franke --jobs J`, which runs ACE and random assignment, from the start of the "
        f"process to its end. So it includes starting the workers. {DEFAULT} replications is the default.\n\n"
        + table(["Replications", "One worker (s)", "Two workers (s)", "Throughput"], rows)
    )
