"""A study part of the way through, for benchmarks."""

import numpy as np

from ace_py.allocation.engine import Engine
from ace_py.data.tables import OWN, Units


def outcome(x, arm):
    return np.sin(x[..., 0] + x[..., -1] / 2) + arm * np.exp(-(x[..., 1] ** 2))


def running_engine(design, pool, columns, n, noise=0.3, population=None):
    """The first n units of a normal pool have outcomes, in alternate arms."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=(pool, columns))
    engine = Engine.start(design, 1, Units(x), population and Units(rng.normal(size=(population, columns))))
    for row in range(n):
        engine.data.add(row, row % 2, outcome(x[row], row % 2) + rng.normal(0, noise), OWN)
    return engine
