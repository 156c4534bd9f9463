"""A few points that stand for a large weighted population, so that nothing is quadratic in it."""

import numpy as np

from ace_py.maths.arrays import Floats, Ints

DRAWS_PER_CELL = 16


def representatives(x: Floats, weights: Floats, count: int) -> tuple[Ints, Floats]:
    """At most `count` rows (a power of two) and their weights. A small population stands for itself.

    It is a stratified sample: the population is halved again and again along its widest column, into cells of equal
    weight, and one unit stands for each cell.
    """
    rows = np.flatnonzero(weights)
    if len(rows) <= count:
        return rows, weights[rows]
    # Sorting along an oblique line first makes the draws even, and independent of the order of the rows.
    rows = rows[np.argsort(x[rows] @ np.sqrt(np.arange(2.0, x.shape[1] + 2)) if x.shape[1] else rows)]
    draws = count * DRAWS_PER_CELL
    cumulative = np.cumsum(weights[rows])
    cells = rows[np.searchsorted(cumulative, (np.arange(draws) + 0.5) * (cumulative[-1] / draws))][None]
    while x.shape[1] and len(cells) < count:
        widest = x[cells[:, :: cells.shape[1] // DRAWS_PER_CELL // 2]].var(axis=1).argmax(axis=1)
        order = np.argsort(x[cells, widest[:, None]], axis=1, kind="stable")
        cells = np.take_along_axis(cells, order, axis=1).reshape(2 * len(cells), -1)
    # Moving through the positions in a cell, not always taking its middle, keeps the population's spread.
    position = np.arange(count) * 7 % DRAWS_PER_CELL
    chosen, repeats = np.unique(cells.reshape(count, -1)[np.arange(count), position], return_counts=True)
    return chosen, repeats / count
