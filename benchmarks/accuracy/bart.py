"""BART, from stochtree, as the model behind ACE's scores and the estimate."""

from dataclasses import replace

import numpy as np

import ace_py as ace
from ace_py.simulation.catalogue import named_problem
from benchmarks.markdown import table

TITLE = "Another model: BART"
REPLICATIONS, UNITS, BATCH, DRAWS, TREES = 30, 60, 10, 300, 50


def bart(x, arm, y, seed):
    from stochtree import BARTModel

    model = BARTModel()
    model.sample(
        np.column_stack([x, arm]),
        y,
        num_gfr=10,
        num_burnin=50,
        num_mcmc=DRAWS,
        general_params={"random_seed": seed, "num_threads": 1},
        mean_forest_params={"num_trees": TREES, "min_samples_leaf": 2},
    )

    def predict(new):
        under = [np.column_stack([new, np.full(len(new), arm)]) for arm in (0, 1)]
        return np.array([model.predict(each, terms="y_hat") for each in under]).T

    return predict


def section():
    problem = replace(named_problem("stepped"), pool_size=200)
    options = {"n": UNITS, "batch": BATCH, "replications": REPLICATIONS, "seed": 1, "metrics": "pehe", "jobs": 1}
    rows = [
        [
            name,
            f"`{found['method']}`",
            f"{found['rmse']:.3f} ± {found['rmse_se']:.3f}",
            f"{found['pehe']:.3f}",
            f"{found['coverage']:.0%}",
        ]
        for name, model in (("BART", ace.DrawsModel(bart)), ("The default", "joint"))
        for found in ace.simulate(problem, "pool", model=model, **options).records()
    ]
    return (
        f"`stochtree`'s BART, with {TREES} trees and {DRAWS} draws, is passed as an `ace.DrawsModel`. It gives both "
        f"the scores and the estimate. Each row is {REPLICATIONS} studies of {UNITS} units, in batches of {BATCH}, "
        "from a pool of 200 on the problem `stepped`. The RMSE is given ± its Monte Carlo error, and the coverage's "
        "error is about 4 points.\n\n" + table(["Model", "Method", "RMSE", "Root PEHE", "Coverage"], rows)
    )
