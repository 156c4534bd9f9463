"""The calls that were slowest in version 0.2.0, beside that version."""

import os
import subprocess
import sys
from pathlib import Path

import click

from benchmarks.markdown import table
from benchmarks.runner import ROOT, scratch, section, sized

OLD_VERSION, OLD_COMMIT = "0.2.0", "d654d17"
MEMBERS, (POOL, *BATCHES) = sized((600, 6000), (120, 240)), sized((100_000, 50, 1000), (200, 2, 20))
STRATA, LENGTHS = sized((2500, 119), (200, 3)), sized((200, 2000, 20_000), (20, 40))
CREATED, DRAWN, TESTED, REPLICATIONS = sized((2_000_000, 1500, 2000, 20), (100, 30, 40, 1))
WORK = {
    ("cluster_trial", *MEMBERS): [f"`estimates()`, {size:,} members in 60 clusters" for size in MEMBERS],
    ("large_batch", POOL, *BATCHES): [f"`ask({size})` from a pool of {POOL:,}" for size in BATCHES],
    ("many_strata", *STRATA): ["`estimate()`, eight arms, {:,} binary outcomes and {} strata".format(*STRATA)],
    ("bandit", 5, *LENGTHS): [f"Open and ask, a contextual bandit of {size:,}" for size in LENGTHS],
    ("bandit", 0, *LENGTHS): [f"Open and ask, a bandit of {size:,} with no covariates" for size in LENGTHS],
    ("new_pool", CREATED): [f"Storing a pool of {CREATED:,}, with four numbers and a category"],
    ("draws", DRAWN): [f"`draws(1000)` at {DRAWN:,} units, with the model's fit"],
    ("randomisation_test", TESTED): [f"`randomisation_test(jobs=1)`, {TESTED:,} arrivals in batches of 20"],
    ("replication", REPLICATIONS): ["One replication of Scenario 2A", "The same, with the paper's model"],
}
"""For a function of `workloads.py` and its arguments, what each of its figures is."""


def _old_version(folder):
    if "ACE_OLD_DIR" in os.environ:
        return Path(os.environ["ACE_OLD_DIR"]).resolve()
    archive = subprocess.run(["git", "archive", OLD_COMMIT, "ace_py"], cwd=ROOT, check=True, stdout=subprocess.PIPE)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def _seconds(source, work):
    """By the `ace_py` in the folder `source`."""
    done = subprocess.run(
        [sys.executable, "-P", ROOT / "benchmarks" / "workloads.py", *map(str, work)],
        env=os.environ | {"PYTHONPATH": str(source), "OPENBLAS_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    version, *seconds = done.stdout.split()
    if (version == OLD_VERSION) == (source == ROOT):
        raise click.ClickException(f"{source} gave version {version}. ACE_OLD_DIR must hold {OLD_VERSION}'s ace_py.")
    return map(float, seconds)


@section("hard_calls", "The hardest calls")
def hard_calls():
    with scratch() as folder:
        old = _old_version(folder)
        rows = [
            [name, f"{before:.3g}", f"{now:.3g}", f"{before / now:.1f}x"]
            for work, names in WORK.items()
            for name, before, now in zip(names, _seconds(old, work), _seconds(ROOT, work), strict=True)
        ]
    return (
        "These are CPU seconds on one thread, with five normal covariates and the defaults unless a row says "
        f"otherwise. Version {OLD_VERSION} is measured in the same run, from the commit {OLD_COMMIT} or the folder "
        "`ACE_OLD_DIR`. The randomisation test is of an effect of 0.3 standard deviations of the noise, and "
        f"{OLD_VERSION}'s time for it is worked out from a few of its 199 replays.\n\n"
        + table(["Call", OLD_VERSION, "Now", "Faster"], rows)
    )
