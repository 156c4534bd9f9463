"""From covariates in their own units, with gaps and wild values, to the points that a model sees."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ace_py.maths.linalg import BLOCK, Floats, Ints

LEAST_TO_JUDGE = 5
"""Values in a column, below which none can be called wild."""
_SAMPLE = 10_000


def fences(x: Floats) -> Floats:
    """For each column, the bounds (2, columns) beyond which a value is wild, as a weight typed in grams is.

    A wild value is one of the outermost 2% (or two), and lies beyond a gap: at least 3 times as far from the median as
    the furthest ordinary value, or up to 10 times where the ordinary tail is long. Under 100 values, whose furthest
    says less, the gap must be wider still. So a skewed column is left whole.
    """
    if len(x) <= 2 * _SAMPLE:
        return _exact_fences(x)
    bounds = _exact_fences(x[:: len(x) // _SAMPLE])  # A sample clears most columns without their being sorted.
    for column in np.unique(np.flatnonzero((x < bounds[0]) | (x > bounds[1])) % max(x.shape[1], 1)):
        bounds[:, [column]] = _exact_fences(x[:, [column]])
    return bounds


def _exact_fences(x: Floats) -> Floats:
    bounds, width = np.empty((2, x.shape[1])), max(BLOCK // max(len(x), 1), 1)
    for start in range(0, x.shape[1], width):
        ordered = np.sort(x[:, start : start + width].T)
        counts = np.count_nonzero(~np.isnan(ordered), axis=1)
        for count in set(counts.tolist()):
            (alike,) = np.nonzero(counts == count)
            known = ordered[alike, :count]
            bounds[:, start + alike] = -_upper_fence(-known[:, ::-1]), _upper_fence(known)
    return bounds


def _upper_fence(ordered: Floats) -> Floats:
    """Of sorted rows (columns, n)."""
    columns, n = ordered.shape
    if n < LEAST_TO_JUDGE:
        return np.full(columns, np.inf)
    outer = max(n // 50, 2 if n >= 10 else 1)
    least, lower, median, upper = ordered[:, [outer, n // 4, n // 2, n - 1 - n // 4]].T[:, :, None]
    edges = ordered[:, n - 1 - outer :]
    reach = np.maximum(edges - median, (edges - least) / 2)
    times = np.clip(1 + reach / np.maximum(upper - lower, reach / 9 + 1e-300), 3, 10) * max(100 / n, 1) ** 0.5
    candidates = np.where(reach > 0, median + times * reach, np.inf)
    # The first edge whose next value lies beyond its fence, or else the largest value.
    gap = np.column_stack([edges[:, 1:] > candidates[:, :-1], np.ones(columns, bool)])
    return np.asarray(candidates[np.arange(columns), gap.argmax(axis=1)])


@dataclass(frozen=True)
class Scaling:
    """One value for each column: a gap takes `fill`, then x becomes (x - centre) / scale.

    A column of scale 0 is dropped. Each column that is `flagged` adds another, which says where the gaps were.
    """

    fill: list[float]
    centre: list[float]
    scale: list[float]
    flagged: list[int]

    @classmethod
    def of(cls, x: Floats, standardise: bool = True) -> "Scaling":
        width = max(BLOCK // max(len(x), 1), 1)
        parts = [_summaries(x[:, start : start + width].T.copy()) for start in range(0, x.shape[1], width)]
        known, mean, spread = np.hstack([np.empty((3, 0)), *parts])
        centre, scale = (mean, spread) if standardise else (np.zeros_like(mean), np.ones_like(mean))
        return cls(mean.tolist(), centre.tolist(), scale.tolist(), np.flatnonzero(known % max(len(x), 1)).tolist())

    def settings(self) -> dict[str, object]:
        return {"fill": self.fill, "centre": self.centre, "scale": self.scale, "flagged": self.flagged}

    @property
    def columns(self) -> tuple[list[bool], list[int]]:
        """Equal for two scalings whose results have the same columns."""
        return [scale > 0 for scale in self.scale], self.flagged

    def impute(self, x: Floats) -> Floats:
        return np.where(np.isnan(x), self.fill, x)

    def __call__(self, x: Floats) -> Floats:
        kept, fill, centre, scale = self._arrays
        scaled = x[:, kept]
        np.copyto(scaled, fill, where=np.isnan(scaled))
        scaled -= centre
        scaled /= scale
        return np.hstack([scaled, 2.0 * np.isnan(x[:, self.flagged])]) if self.flagged else scaled

    @cached_property
    def _arrays(self) -> tuple[Ints, Floats, Floats, Floats]:
        kept = np.flatnonzero(self.scale)
        fill, centre, scale = np.array([self.fill, self.centre, self.scale])[:, kept]
        return kept, fill, centre, scale


def _summaries(columns: Floats) -> Floats:
    """The count, mean and spread of the known values in each row: (3, rows). The rows are overwritten."""
    gaps = np.isnan(columns)
    known = columns.shape[1] - gaps.sum(axis=1)
    low, high = np.fmin.reduce(columns, axis=1, initial=np.inf), np.fmax.reduce(columns, axis=1, initial=-np.inf)
    # Dividing a rare indicator by its standard deviation would put its few units far from everybody.
    two_valued = ~((columns > low[:, None]) & (columns < high[:, None])).any(axis=1)
    columns[gaps] = 0
    mean = columns.sum(axis=1) / np.maximum(known, 1)
    columns -= mean[:, None]
    columns[gaps] = 0
    deviation = np.sqrt(np.square(columns, out=columns).sum(axis=1) / np.maximum(known, 1))
    return np.array([known, mean, np.where(two_valued, np.maximum(high - low, 0) / 2, deviation)])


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
