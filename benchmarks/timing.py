"""The CPU time of a piece of work, and its memory."""

import os
import resource
import subprocess
import sys
from time import process_time


def least_seconds(work, repeats=3):
    """The best of a few runs."""
    times = []
    for _ in range(repeats):
        start = process_time()
        work()
        times.append(process_time() - start)
    return min(times)


def capped(gigabytes, *arguments):
    """The CPU time and the peak memory of a Python process with these arguments, on one thread."""
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (gigabytes * 2**30,) * 2),
    )
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return f"{used.ru_utime + used.ru_stime:.1f} s, {used.ru_maxrss / 1024:,.0f} MB"
