"""Maximum likelihood for one arm of the paper's model, within the bounds that the authors' scripts use."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from math import log
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from ace_py.maths.arrays import Floats
from ace_py.maths.kernels import ROOT_5, matern_product
from ace_py.maths.linalg import blocks, cholesky, unwhiten, whiten
from ace_py.maths.optimise import Derivatives, Optimum, minimise
from ace_py.maths.prior import Parameters

LENGTHSCALE_BOUNDS = (1e-4, 2.0)
"""In ranges of the covariate."""
NUGGET_BOUNDS = (1e-8 / (1 - 1e-8), 1e8)
"""As a ratio to the process variance."""
TOLERANCE = 1e-4
NUGGET_OFFSET = 1e-3
"""The search is in log(nugget + offset). Without the offset it crawls or sticks where the nugget is near 0."""
NEARBY = 0.35
"""Two points of the search are near each other if no coordinate differs by more."""
KEPT_DISTANCES = 2**23
"""Distances between units are kept for as many covariates as fit in this many numbers."""


class Evaluation(NamedTuple):
    value: float
    point: Floats
    mean: float
    variance: float


class ProfileLikelihood:
    """Minus the log-likelihood at the best mean and variance, at a point made by `_point`.

    Symmetric matrices are kept as LAPACK's packed triangles, which halves the work on them.
    """

    def __init__(self, x: Floats, y: Floats) -> None:
        self.x, self._trend_and_y = x, np.array([np.ones(len(y)), y]).T.copy()
        order = np.arange(len(y))
        self._pairs = np.nonzero(order[:, None] <= order)
        self._diagonal = order * len(y) - order * (order - 1) // 2
        size = len(self._pairs[0])
        self._blocks = list(blocks(size, 1))
        self._kept = [self._measure(column, slice(None)) for column in range(min(x.shape[1], KEPT_DISTANCES // size))]
        self.lowest = Evaluation(np.inf, np.empty(0), 0.0, 1.0)
        """The best of the points evaluated."""

    def __call__(self, point: Floats) -> tuple[float, Derivatives]:
        n, exponentials = len(self.x), np.exp(point)
        rates, nugget = (ROOT_5 / exponentials[:-1]).tolist(), exponentials[-1] - NUGGET_OFFSET
        correlation = np.empty(len(self._pairs[0]))
        for pairs in self._blocks:
            distances = (rate * self._distances(column, pairs) for column, rate in enumerate(rates))
            correlation[pairs] = matern_product(distances, ())
        correlation[self._diagonal] = 1 + nugget
        factor = cholesky(lapack.dtpttr(n, correlation, uplo="L")[0].T)
        trend, y = whiten(factor, self._trend_and_y.copy()).T
        trend_size = trend @ trend
        mean = trend @ y / trend_size
        residual = y - mean * trend
        variance = float(residual @ residual) / n

        def derivatives() -> tuple[Floats, Floats]:
            alpha = unwhiten(factor, residual)
            inverse = lapack.dtrttp(lapack.dpotri(factor, lower=1)[0], uplo="L")[0]
            # With D the correlation's derivative in each parameter: tr(inverse D) and D alpha.
            traces, moved, slope = np.empty(len(point)), np.empty((len(point), n)), np.empty_like(correlation)
            for column, rate in enumerate(rates):
                for pairs in self._blocks:
                    np.multiply(_log_slope(rate * self._distances(column, pairs)), correlation[pairs], out=slope[pairs])
                traces[column], moved[column] = 2 * slope.dot(inverse), blas.dspmv(n, 1.0, slope, alpha, lower=1)
            traces[-1], moved[-1] = exponentials[-1] * inverse[self._diagonal].sum(), exponentials[-1] * alpha
            whitened = whiten(factor, moved.T.copy())
            fit, along_trend = residual @ whitened / variance, trend @ whitened
            # The information left for these parameters once the mean and variance have been profiled out.
            information = (whitened.T @ whitened - along_trend[:, None] * (along_trend / trend_size)) / variance
            return 0.5 * (traces - fit), 0.5 * (information - fit[:, None] * (fit / n))

        value = 0.5 * n * (log(2 * np.pi * variance) + 1) + float(np.log(factor.diagonal()).sum())
        if value < self.lowest.value:
            self.lowest = Evaluation(value, point, float(mean), variance)
        return value, derivatives

    def _distances(self, column: int, pairs: slice) -> Floats:
        return self._kept[column][pairs] if column < len(self._kept) else self._measure(column, pairs)

    def _measure(self, column: int, pairs: slice) -> Floats:
        values, (first, second) = self.x[:, column], self._pairs
        distances: Floats = np.abs(values.take(first[pairs]) - values.take(second[pairs]))
        return distances


def _point(lengthscales: Iterable[float], nugget: float) -> Floats:
    """From lengthscales in ranges of their covariates, and the nugget's ratio to the variance."""
    return np.log([*lengthscales, nugget + NUGGET_OFFSET])


def _log_slope(s: Floats) -> Floats:
    """d log k / d log lengthscale = s^2 (1 + s) / (s^2 + 3 (1 + s)), written over s."""
    linear = s + 1.0
    s *= s
    slope = s * linear
    linear *= 3.0
    linear += s
    slope /= linear
    return slope


def fit_kriging(x: Floats, y: Floats, last: Parameters | None, restart: bool, flat_variance: float) -> Parameters:
    """The mean, variance, noise and `rates` (1 / lengthscale), from the `last` optimum and, on a restart, fresh starts.

    Outcomes that are all equal have no likelihood to maximise, and are given `flat_variance`.
    """
    span, centre, scale = np.ptp(x, axis=0), float(y.mean()), float(y.std())
    varies = span > 0
    rates = np.zeros(len(span))
    if np.ptp(y) == 0:
        rates[varies] = 1 / span[varies]
        return {"mean": centre, "variance": flat_variance, "noise": flat_variance, "rates": rates.tolist()}
    likelihood = ProfileLikelihood((x - x.min(axis=0))[:, varies] / span[varies], (y - centre) / scale)
    lower, upper = (
        _point([length] * likelihood.x.shape[1], nugget)
        for length, nugget in zip(LENGTHSCALE_BOUNDS, NUGGET_BOUNDS, strict=True)
    )
    starts = []
    if last is not None:
        spanned = np.maximum(np.array(last["rates"]) * span, 1 / LENGTHSCALE_BOUNDS[1])[varies]
        starts.append(_point(1 / spanned, last["noise"] / last["variance"]))
    if restart or last is None:
        starts += _fresh_starts(likelihood)
    ends: list[Optimum] = []
    for start in starts:
        with suppress(_Retreading):
            ends.append(minimise(partial(_unless_retreading, likelihood, ends), start, lower, upper, TOLERANCE))
    best = likelihood.lowest
    rates[varies] = np.exp(-best.point[:-1]) / span[varies]
    variance = best.variance * scale**2
    return {
        "mean": centre + scale * best.mean,
        "variance": variance,
        "noise": variance * (float(np.exp(best.point[-1])) - NUGGET_OFFSET),
        "rates": rates.tolist(),
    }


class _Retreading(Exception):
    """A search has come to the slopes of an optimum already found, and would only find it again."""


def _unless_retreading(likelihood: ProfileLikelihood, ends: list[Optimum], point: Floats) -> tuple[float, Derivatives]:
    value, derivatives = likelihood(point)
    for end in ends:
        if value > end.value and np.abs(point - end.point).max() < NEARBY:
            raise _Retreading
    return value, derivatives


def _fresh_starts(likelihood: ProfileLikelihood) -> list[Floats]:
    """The best few of a fixed set of points. Few units or discrete covariates make for several optima."""
    n, columns = likelihood.x.shape
    ordered = np.sort(likelihood.x, axis=0)
    discrete = n < 500 and (np.count_nonzero(ordered[1:] == ordered[:-1], axis=0) > n / 2).any()
    searches, nuggets = (8, (1e-4, 1.0)) if discrete else (4 if n < 30 else 1, (1e-4, 0.1))
    shapes = [np.full(columns, length * max(columns, 1) ** 0.5) for length in (0.1, 0.3, 0.9)]
    if searches > 1:
        shapes += list(np.where(np.eye(columns, dtype=bool), 0.15, 1.5)[:8])
    points = [_point(np.minimum(shape, 2.0), nugget) for shape in shapes for nugget in nuggets]
    points.sort(key=lambda point: likelihood(point)[0])
    return points[:searches]
