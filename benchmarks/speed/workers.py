"""What a second worker adds to a simulation."""

import subprocess
import sys
from time import perf_counter

from benchmarks.markdown import table
from benchmarks.runner import section, sized


def _wall_seconds(*arguments):
    start = perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return perf_counter() - start


@section("workers", "Two workers against one")
def workers():
    rows, default = [], 50
    for replications in sized((200, default), (2,)):
        command = "-m", "ace_py", "simulate", "franke", "--seed", "1", "--replications", str(replications), "--jobs"
        one, two = (_wall_seconds(*command, jobs) for jobs in "12")
        rows.append([replications, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}x"])
    return (
        "Wall time of `ace simulate franke --jobs J`, which runs ACE and random assignment, from the start of the "
        f"process to its end. So it includes starting the workers. {default} replications is the default.\n\n"
        + table(["Replications", "One worker (s)", "Two workers (s)", "Throughput"], rows)
    )
