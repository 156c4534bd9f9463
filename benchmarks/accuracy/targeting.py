"""Scenario 3 beside its ceiling: the same rule, given hyperparameters from a dense fit."""

from dataclasses import dataclass

import numpy as np

import ace_py as ace
from ace_py.gp.prior import Sample
from ace_py.gp.scaling import Scaling
from ace_py.simulation.catalogue import as_problem
from benchmarks.markdown import mean_and_error, table

TITLE = "Targeting beside its ceiling"
PROBLEMS, REPLICATIONS, N, WARMUP, DENSE, SEED = ("franke", "stepped", "subgroup"), 100, 50, 10, 400, 11


@dataclass(frozen=True)
class Informed(ace.JointGP):
    parameters: dict | None = None

    def fit(self, sample, previous):
        return self.parameters


def informed(name):
    world = as_problem(name).world(np.random.default_rng(0), ace.Design("arrivals"), DENSE)
    x, arm = world.units.x, np.arange(DENSE) % 2
    sample = Sample(Scaling.of(x)(x), arm, world.outcomes[np.arange(DENSE), arm], 2)
    return Informed(parameters=ace.JointGP().fit(sample, None))


def totals(name, replications=REPLICATIONS, seed=SEED, **settings):
    settings = {"methods": None, "warmup": WARMUP, "redraw_warmup": True, "better": "higher", "jobs": 1, **settings}
    (run,) = ace.simulate(name, "targeting", n=N, replications=replications, seed=seed, **settings).runs
    return np.array([result.total_effect for result in run.results])


def section():
    rows = []
    for name in PROBLEMS:
        ours, ceiling = totals(name), totals(name, model=informed(name))
        rows.append([name, *(mean_and_error(each, ".2f") for each in (ours, ceiling, ceiling - ours))])
    return (
        f"This is the total effect among {N} units chosen by `ucb`, over {REPLICATIONS} replications, ± one Monte "
        f"Carlo standard error. The warm-up of {WARMUP} is redrawn until three are treated. The ceiling is the same "
        f"rule, with its hyperparameters fitted beforehand to {DENSE} other units in equal arms.\n\n"
        + table(["Problem", "Defaults", "Ceiling", "Difference"], rows)
    )
