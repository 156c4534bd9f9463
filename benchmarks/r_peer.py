"""Times R in a process of its own, so that the benchmarks' Python needs no rpy2."""

import os
import subprocess
from pathlib import Path

import click

ROOT = Path(__file__).parents[1]
RSCRIPT = ROOT / ".renv" / "bin" / "Rscript"
PREAMBLE = """
for (file in Sys.glob(c("r_reference/*.R", "validation/r/*.R"))) source(file)
invisible(loadNamespace("DiceKriging"))
seconds <- function(work) sum(system.time(work)[c("user.self", "sys.self")])
"""


def r_numbers(code: str, *arguments: object) -> list[float]:
    """The numbers that `code` prints on one thread. `seconds(work)` gives it CPU time, and commandArgs the rest."""
    if not RSCRIPT.exists():
        raise click.ClickException("This section needs R. Build it with `make .renv/.created`.")
    threads = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    command = [RSCRIPT, "-", *map(str, arguments)]
    done = subprocess.run(
        command,
        input=PREAMBLE + code,
        cwd=ROOT,
        env=os.environ | threads,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return list(map(float, done.stdout.split()))
