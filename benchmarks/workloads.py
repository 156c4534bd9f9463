"""The calls that were slowest in version 0.2.0. They use only the public names that it has too, so both can run them.

`python workloads.py NAME NUMBER...` prints the CPU seconds that the function of that name gives.
"""

import shutil
import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import pandas as pd

import ace_py as ace

MOST_PENDING = 10_000
OLD_REPLAYS = 199
"""Version 0.2.0 made so many for every effect that was significant but not plain."""


def people(size, columns=5, seed=0):
    """A table of ids and normal covariates."""
    x = np.random.default_rng(seed).normal(size=(size, columns))
    return pd.DataFrame(x).add_prefix("x").assign(id=range(size))


def results(asked, units, effect=0.3):
    """Outcomes for a batch, with a curve, a product, an effect that varies, and noise."""
    own, rng = units.iloc[asked.id.astype(int)], np.random.default_rng(int(asked.id.iloc[0]))
    mean = np.sin(own.x0) + own.x1 * own.x2 / 2 + (asked.arm == "treatment").to_numpy() * effect * (1 + own.x1)
    return asked.assign(outcome=mean.to_numpy() + rng.normal(size=len(own)))


def _arrived(design, units, batch):
    """A study in which all these units have arrived and have outcomes."""
    study = ace.Study(design, seed=1)
    for start in range(0, len(units), batch):
        study.tell(results(study.ask(arrivals=units[start : start + batch]), units))
    return study


def _seconds(work, *arguments, **settings):
    start = process_time()
    work(*arguments, **settings)
    return process_time() - start


def _afresh(study, call):
    """On a copy of the study, which has read its journal and has no fit to reuse."""
    copy = ace.Study.load(study.dump())
    assert copy.entries == study.entries
    return _seconds(call, copy)


def cluster_trial(*sizes):
    def trial(members):
        units = people(members).assign(school=[f"s{place % 60}" for place in range(members)])
        return _afresh(_arrived(ace.Design("arrivals", cluster="school"), units, members), ace.Study.estimates)

    return list(map(trial, (sizes[0], *sizes)))[1:]  # The first pays for the imports.


def large_batch(pool, *sizes):
    study = ace.Study(ace.Design("pool"), pool=(units := people(pool)), seed=1)
    study.tell(results(study.ask(8), units))
    study.tell(results(study.ask(50), units))
    return [_afresh(study, partial(ace.Study.ask, n=size)) for size in sizes]


def many_strata(size, strata):
    rng, arms = np.random.default_rng(0), list("abcdefgh")
    units = people(size).assign(site=[f"site {each}" for each in rng.integers(strata, size=size)])
    design = ace.Design("arrivals", arms=arms, method="blocks", strata=["site"], outcome_type="binary")
    study = ace.Study(design, seed=1)
    study.tell(study.ask(arrivals=units).assign(outcome=units.x0 + rng.normal(size=size) > 0.5))
    return [_afresh(study, lambda each: each.estimate("b - a"))]


def bandit(columns, *sizes):
    """The first ask after a batch may refit, so the second is timed."""

    def open_and_ask(size, folder):
        units = people(size + 2)
        arrivals = units.iloc[:, -1 - columns :]
        study = ace.Study(ace.Design("bandit", better="higher"), seed=1, path=folder / f"{size}.ace")
        for rows in map(slice, cuts := [*range(0, size, MOST_PENDING), size], [*cuts[1:], -1]):
            study.tell(results(study.ask(arrivals=arrivals[rows]), units))
        copies = [shutil.copy(study.path, folder / f"{size}-{copy}.ace") for copy in range(3)]
        return min(_seconds(lambda: ace.Study.open(copies.pop()).ask(arrivals=arrivals[-1:])) for _ in range(3))

    with TemporaryDirectory() as folder:
        return [open_and_ask(size, Path(folder)) for size in sizes]


def new_pool(size):
    pool = people(size, 4).assign(site=np.random.default_rng(0).choice(["north", "south", "east"], size))
    with TemporaryDirectory() as folder:
        return [_seconds(ace.Study, ace.Design("pool"), pool=pool, seed=1, path=Path(folder, "study.ace"))]


def draws(size):
    study = _arrived(ace.Design("arrivals", method="random"), people(size), size)
    return [_afresh(study, lambda each: each.draws(1000))]


def randomisation_test(size):
    """Version 0.2.0's would take minutes, so its time is worked out from tests of two and four replays."""
    small, study = (_arrived(ace.Design("arrivals"), people(each), 20) for each in (40, size))
    small.randomisation_test(1)  # Imports are not timed.
    if ace.__version__ != "0.2.0":
        return [_afresh(study, partial(ace.Study.randomisation_test, jobs=1))]
    two, four = (_afresh(study, partial(ace.Study.randomisation_test, draws=count, jobs=1)) for count in (2, 4))
    return [two + (OLD_REPLAYS - 2) * (four - two) / 2]


def replication(count):
    def once(model):
        run = partial(ace.simulate, "franke", "pool", methods=None, n=100, model=model, seed=1, jobs=1)
        run(replications=1)  # Imports are not timed.
        return _seconds(run, replications=count) / count

    return [once("joint"), once("paper")]


if __name__ == "__main__":
    warnings.simplefilter("ignore", ace.AceWarning)
    print(ace.__version__, *globals()[sys.argv[1]](*map(int, sys.argv[2:])))
