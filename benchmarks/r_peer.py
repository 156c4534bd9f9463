"""Times R in a process of its own, so that the benchmarks' Python needs no rpy2."""

import os
import subprocess
from pathlib import Path

import click

from validation.oracles import FUNCTIONS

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


def authors_seconds(case, replications):
    """The mean CPU time of one replication by the authors' unmodified function for this case."""
    if "ACE_AUTHORS_DIR" not in os.environ:
        raise click.ClickException("Set ACE_AUTHORS_DIR to a checkout of github.com/difan1996/Causal-design.")
    fields = ", ".join(f"{name} = {value!r}" for name, value in vars(case).items() if name != "seed")
    code = f"""
        given <- commandArgs(TRUE)
        population <- unname(as.matrix(read.csv("ace_py/paper/data/test_points.csv")))
        once <- function(seed) seconds(run_script(given[1], given[2], list({fields}, seed = seed), population))
        cat(mean(sapply(seq_len({replications}), once)))
    """
    script = Path(os.environ["ACE_AUTHORS_DIR"], "Simulation.R").resolve()
    return r_numbers(code, script, FUNCTIONS[case.scenario, case.method])[0]
