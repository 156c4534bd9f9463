"""Replications of one cell of a benchmark, on all the cores."""

import numpy as np
from joblib import Parallel, delayed

REPLICATIONS = 1000


def on_all_cores(replication, cell, count=REPLICATIONS):
    """The results of `replication(cell, index)`, which are dictionaries of plain numbers."""
    return Parallel(-1)(delayed(replication)(cell, index) for index in range(count))


def columns(results):
    """An array for each name, with NaN where a replication had no such number."""
    names = dict.fromkeys(name for result in results for name in result)
    return {name: np.array([result.get(name, np.nan) for result in results], float) for name in names}


def share(happened):
    """With its Monte Carlo error, in points."""
    mean = np.mean(happened)
    return f"{mean:.1%} ± {100 * (mean * (1 - mean) / len(happened)) ** 0.5:.1f}"
