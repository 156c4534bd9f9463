"""Two local workers against one."""

import subprocess
import sys
import time

from benchmarks.markdown import table, verdict

TITLE = "Two workers against one"
TARGET = 1.7
LONG, DEFAULT = 480, 50


def seconds(replications: int, *options: str) -> float:
    command = ["simulate", "franke", "--seed", "1", "--replications", str(replications), *options]
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "ace_py", *command], check=True, capture_output=True)
    return time.perf_counter() - start


def section() -> str:
    rows = []
    for replications, target in ((LONG, TARGET), (DEFAULT, 1.0)):
        one, two = (seconds(replications, "--jobs", jobs) for jobs in "12")
        gain = one / two
        rows.append([replications, f"{one:.1f}", f"{two:.1f}", f"{gain:.2f}x", f"{target:g}x", verdict(gain >= target)])
    return (
        "Wall time of `ace simulate franke --jobs J`, which runs ACE and random assignment, from the start of the "
        f"process to its end. So it includes starting the workers. {DEFAULT} replications is the default.\n\n"
        + table(["Replications", "One worker (s)", "Two workers (s)", "Throughput", "Target", "Verdict"], rows)
    )
