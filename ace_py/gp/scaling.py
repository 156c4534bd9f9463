"""From covariates in their own units, with gaps and far values, to the points that a model sees."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ace_py.gp.linalg import BLOCK, Floats, Ints, remembered, slices

NEAR, FAR = 3.0, 30.0
"""Robust standard deviations. Few normal values lie beyond the first, and few values but slips beyond the second."""
HEAVY = 1.25
"""A column is heavy-tailed if compression would divide its standard deviation by more than this."""
WIDE = 300
"""More columns, as of an embedding, are too many for a few outcomes to tell apart."""
RARE, RARE_LEVELS = 0.02, 5
"""A level that holds under this share of the units is rare, and so many of them make a kind of unit."""
_KNOTS = (np.arange(10) + 0.5) / 10
_NORMAL_IQR = 1.349
_SAMPLE = 10_000
_NO_BOUND = np.finfo(float).max / 2  # As JSON allows.


class Compression(NamedTuple):
    """Draws in the values beyond `low` and `high`, so that one weight in grams cannot set a column's scale.

    A value that lies z times `spread` beyond comes back to log(1 + log(1 + z)) times, so the order is kept.
    """

    low: Floats
    high: Floats
    spread: Floats

    @classmethod
    def of(cls, x: Floats, beyond: float = NEAR) -> "Compression":
        """From the quartiles of each column's distinct values, which leave a rare flag or a sparse count as it is."""
        ordered = np.sort(_sample(x).T)
        distinct = ~np.isnan(ordered)
        distinct[:, 1:] &= ordered[:, 1:] > ordered[:, :-1]
        counts, values = distinct.sum(axis=1), np.append(ordered[distinct], 0.0)
        places = counts.cumsum() - counts + np.outer([0.25, 0.5, 0.75], np.maximum(counts - 1, 0))
        lower, median, upper = np.interp(places, np.arange(len(values)), values)
        spread = np.where(upper > lower, (upper - lower) / _NORMAL_IQR, 1.0)
        reach = np.minimum(np.where(upper > lower, beyond * spread, np.inf), _NO_BOUND)
        return cls(median - reach, median + reach, spread)

    def __call__(self, x: Floats) -> Floats:
        """A copy is made only if a value moves."""
        far = (x < self.low) | (x > self.high)
        if not far.any():
            return x
        x, column = x.copy(), np.nonzero(far)[1]
        edge, spread = np.clip(x[far], self.low[column], self.high[column]), self.spread[column]
        excess = (x[far] - edge) / spread
        x[far] = edge + np.sign(excess) * spread * np.log1p(np.log1p(np.abs(excess)))
        return x


class Remoteness(NamedTuple):
    """The log of a unit's mean squared standard score, where that is over 1, as in a rare level or an odd embedding.

    Such units are each unlike all others, so no single one is worth running. With this covariate they are alike.
    """

    mean: Floats
    precision: Floats

    @classmethod
    def of(cls, x: Floats) -> "Remoteness | None":
        """For units that have many rare levels, or very many columns."""
        if x.shape[1] < RARE_LEVELS or not len(x):
            return None
        ones = np.count_nonzero(x == 1, axis=0)
        rare = (ones > 0) & (ones < RARE * len(x)) & (ones == np.count_nonzero(np.abs(x) > 0, axis=0))
        if x.shape[1] <= WIDE and np.count_nonzero(rare) < RARE_LEVELS:
            return None
        known, mean, spread = _summaries(x)
        variance = np.nansum(np.square(x - mean), axis=0) / np.maximum(known, 1)
        found = cls(mean, (spread > 0) / np.where(spread > 0, variance, 1))
        return found if np.ptp(found(x)) > 1e-6 else None  # Equal levels make every unit as remote.

    def __call__(self, x: Floats) -> Floats:
        squares = np.nan_to_num(np.square(x - self.mean), copy=False) @ self.precision
        return np.asarray(np.log(np.maximum(squares / max(np.count_nonzero(self.precision), 1), 1)))


@dataclass(frozen=True)
class Scaling:
    """One value for each column: x is compressed, a gap takes `fill`, and then x becomes (x - centre) / scale.

    A column of scale 0 is dropped. Each that is `ranked` adds another, which holds its smooth rank. Then each that is
    `flagged` adds one, which says where the gaps were. Any `Remoteness` comes last.
    """

    fill: list[float]
    centre: list[float]
    scale: list[float]
    flagged: list[int]
    compression: list[list[float]]
    """The fields of a `Compression`."""
    ranked: list[int] = field(default_factory=list)
    knots: list[list[float]] = field(default_factory=list)
    """The quantiles of each ranked column."""
    remote: list[list[float]] = field(default_factory=list)
    """The fields of any `Remoteness`, and then its own centre and scale."""

    @classmethod
    def of(cls, x: Floats, standardise: bool = True, beyond: float = NEAR, ranks: bool = False) -> "Scaling":
        """Values are compressed `beyond` so many robust standard deviations.

        Nothing in a heavy-tailed column says whether outcomes follow its values, as spending does, or only their order,
        as with a slip. With `ranks` it is given both ways, and is not compressed.
        """
        compression = Compression.of(x, beyond)
        compressed = compression(x)
        known, mean, spread = summaries = _summaries(compressed)
        ranked = np.empty(0, np.intp)
        if ranks and compressed is not x:
            whole = _summaries(x)
            ranked = np.flatnonzero(whole[2] > HEAVY * spread)
            summaries[:, ranked] = whole[:, ranked]
            compression.low[ranked], compression.high[ranked] = -_NO_BOUND, _NO_BOUND
        knots = [np.nanquantile(np.unique(_sample(x)[:, column]), _KNOTS).tolist() for column in ranked]
        centre, scale = (mean, spread) if standardise else (np.zeros_like(mean), np.ones_like(mean))
        # Columns that are missing together share a flag.
        gapped = np.flatnonzero(known % max(len(x), 1)).tolist()
        flagged = sorted({np.isnan(x[:, column]).tobytes(): column for column in reversed(gapped)}.values())
        bounds, remote = np.array(compression).tolist(), []
        if ranks and (remoteness := Remoteness.of(x)):
            # Among very many columns, which count alike, it counts as a sixteenth of them.
            own, emphasis = remoteness(x), x.shape[1] ** 0.5 / 4 if x.shape[1] > WIDE else 1
            remote = [*np.array(remoteness).tolist(), [own.mean(), own.std() / emphasis]]
        return cls(mean.tolist(), centre.tolist(), scale.tolist(), flagged, bounds, ranked.tolist(), knots, remote)

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def columns(self) -> tuple[list[bool], list[int], list[int], bool]:
        """Equal for two scalings whose results have the same columns."""
        return [scale > 0 for scale in self.scale], self.ranked, self.flagged, bool(self.remote)

    def impute(self, x: Floats) -> Floats:
        return np.where(np.isnan(x), self.fill, x)

    def __call__(self, x: Floats) -> Floats:
        kept, fill, centre, scale, compression = self._arrays
        scaled = compression(x[:, kept])
        np.copyto(scaled, fill, where=np.isnan(scaled))
        scaled -= centre
        scaled /= scale
        if not (self.ranked or self.flagged or self.remote):
            return scaled
        added = [_smooth_ranks(x[:, self.ranked], self.knots), 2.0 * np.isnan(x[:, self.flagged])]
        if self.remote:
            mean, precision, (own_centre, own_scale) = map(np.array, self.remote)
            added.append((Remoteness(mean, precision)(x) - own_centre) / own_scale)
        return np.column_stack([scaled, *added])

    @cached_property
    def _arrays(self) -> tuple[Ints, Floats, Floats, Floats, Compression]:
        kept = np.flatnonzero(self.scale)
        fill, centre, scale, *compression = np.array([self.fill, self.centre, self.scale, *self.compression])[:, kept]
        return kept, fill, centre, scale, Compression(*compression)


def _sample(x: Floats) -> Floats:
    return x[:: max(len(x) // _SAMPLE, 1)]


def _smooth_ranks(x: Floats, knots: list[list[float]]) -> Floats:
    """A soft step at each inner knot, as wide as the gaps beside it, since true ranks would roughen a smooth outcome.

    The sum has a mean of about 0, which a gap takes, and a standard deviation of about 1.
    """
    q = np.reshape(knots, (-1, len(_KNOTS))).T
    steps = sum(np.arctan(2 * (x - at) / (above - below)) for below, at, above in zip(q, q[1:], q[2:], strict=False))
    return np.asarray(np.nan_to_num(steps) / 6)


def _summaries(x: Floats) -> Floats:
    """The count, mean and spread of the known values in each column: (3, columns)."""
    parts = slices(x.shape[1], max(BLOCK // max(len(x), 1), 1))
    return np.hstack([np.empty((3, 0)), *(_row_summaries(x[:, part].T.copy()) for part in parts)])


def _row_summaries(columns: Floats) -> Floats:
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
    return (rows, weights[rows]) if len(rows) <= count else _stratified(x, weights, count)


@partial(remembered, count=256)  # Every fit and estimate asks again, and every replay for each batch of arrivals.
def _stratified(x: Floats, weights: Floats, count: int) -> tuple[Ints, Floats]:
    rows = np.flatnonzero(weights)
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
