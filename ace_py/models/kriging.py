"""One arm of the paper's model: its kernel, and its fit by maximum likelihood.

The kernel is the product over covariates of the Matérn 5/2 correlation g(s) = (1 + s + s^2/3) exp(-s), where s is the
distance between two covariates that have been multiplied by sqrt(5) / lengthscale.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial, reduce
from math import log, pi
from operator import imul
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from ace_py.gp.kernels import RadialKernel
from ace_py.gp.linalg import BLOCK, Floats, blocks, cholesky, remembered, slices, unwhiten, whiten
from ace_py.gp.optimise import Derivatives, Optimum, minimise
from ace_py.gp.prior import Parameters

ROOT_5 = 5**0.5
FACTORED_REACH = 30.0
"""How far from their centre points may lie in `_factored_sums`, whose rounding error grows as the square of that."""
_EXPANSION = np.array([[1, 1, 1 / 3], [1, 2 / 3, 0], [1 / 3, 0, 0]])
_SIGNS = np.array([[1.0], [-1.0]])


def product_matern52(x: Floats, y: Floats) -> Floats:
    """(n, d), (m, d) -> (n, m)."""
    # The product of [x, 1] and [1, -y] is exactly x - y, and BLAS makes it faster than broadcasting does.
    left, right = np.empty((x.shape[1], len(x), 2)), np.empty((x.shape[1], 2, len(y)))
    left[:, :, 0], left[:, :, 1], right[:, 0], right[:, 1] = x.T, 1.0, 1.0, -y.T
    gaps = map(np.dot, left, right)
    return _product((np.abs(s, out=s) for s in gaps), (len(x), len(y)))


def _product(distances: Iterable[Floats], shape: tuple[int, ...]) -> Floats:
    """From each column's distances, which are overwritten."""
    columns = iter(distances)
    total = next(columns, None)
    if total is None:
        return np.ones(shape)
    product = _polynomial(total)
    for count, s in enumerate(columns, start=2):
        total += s
        product *= _polynomial(s)
        if count % 4 == 0:  # So many factors can overflow where exp(-total) has long been zero.
            np.minimum(product, 1e150, out=product)
    product *= np.exp(np.negative(total, out=total), out=total)
    return product


def _polynomial(s: Floats) -> Floats:
    value = s * (1 / 3)
    value += 1.0
    value *= s
    value += 1.0
    return value


def _log_slope(s: Floats) -> Floats:
    """d log g / d log lengthscale = s^2 (1 + s) / (s^2 + 3 (1 + s)), written over s."""
    linear = s + 1.0
    s *= s
    slope = s * linear
    linear *= 3.0
    linear += s
    slope /= linear
    return slope


@remembered  # A refit after one outcome leaves the lengthscales of the other arms as they were.
def matern_sums(x: Floats, support: Floats, mass: Floats) -> Floats:
    """`mass @ product_matern52(support, x)`: (n, d), (m, d), (rows, m) -> (rows, n)."""
    sums = np.empty((len(mass), len(x)))
    for part in blocks(len(x), 3 * x.shape[1]):
        centred, n = np.concatenate([x[part], support]).T.copy(), part.stop - part.start
        centred -= (centred[:, n:].min(axis=1, keepdims=True) + centred[:, n:].max(axis=1, keepdims=True)) / 2
        if x.size and n >= 32 and np.abs(centred).max() <= FACTORED_REACH:
            sums[:, part] = _factored_sums(centred, n, mass)
        else:
            for rows in blocks(n, len(support)):
                sums[:, part][:, rows] = mass @ product_matern52(support, x[part][rows])
    return sums


def _factored_sums(centred: Floats, n: int, mass: Floats) -> Floats:
    """For n points and then the support, (d, n + m), with no exponential for each pair.

    With a(u) = exp(-u) (1, u, u^2), g(u - v) = a(u)' _EXPANSION a(-v).
    The lesser of that and g(v - u) is g(|u - v|).
    """
    signed = centred[:, None] * _SIGNS
    a = np.empty((*signed.shape[:2], 3, signed.shape[2]))
    np.exp(signed[:, ::-1], out=a[:, :, 0])
    np.multiply(a[:, :, 0], signed, out=a[:, :, 1])
    np.multiply(a[:, :, 1], signed, out=a[:, :, 2])
    left, right = a[..., :n].swapaxes(2, 3), _EXPANSION @ a[:, ::-1, :, n:]
    sums = np.empty((n, len(mass)))
    for rows in blocks(n, mass.shape[1] // 4):
        sums[rows] = reduce(imul, map(_least_product, left[:, :, rows], right)) @ mass.T
    return sums.T


def _least_product(left: Floats, right: Floats) -> Floats:
    first: Floats = left[0] @ right[0]
    np.minimum(first, left[1] @ right[1], out=first)
    return first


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

    def __init__(self, x: Floats, y: Floats, kernel: RadialKernel | None = None) -> None:
        self.x, self._kernel, self._trend_and_y = x, kernel, np.ones((len(y), 2))
        self._trend_and_y[:, 1] = y
        order = np.arange(len(y))
        self._pairs = (order[:, None] <= order).nonzero()
        self._diagonal = self._pairs[0].searchsorted(order)
        size = len(self._pairs[0])
        self._blocks, self._groups = list(blocks(size, 1)), list(slices(x.shape[1], max(BLOCK // size, 1)))
        """Few units' columns are taken several at once, since a call to NumPy then costs more than its arithmetic."""
        self._kept = self._measure(slice(KEPT_DISTANCES // size), slice(None))
        self._latest: tuple[list[float], Floats, Floats] | None = None
        self.lowest = Evaluation(np.inf, np.empty(0), 0.0, 1.0)
        """The best of the points evaluated."""

    def __call__(self, point: Floats) -> tuple[float, Derivatives]:
        n, (*lengthscales, offset_nugget) = len(self.x), (values := np.exp(point)).tolist()
        rates = ROOT_5 / values[:-1, None]
        if self._latest is None or self._latest[0] != lengthscales:  # Fresh starts come in pairs, by their nuggets.
            self._latest = lengthscales, *self._correlate(rates)
        _, correlation, steepness = self._latest
        correlation[self._diagonal] = 1 + (offset_nugget - NUGGET_OFFSET)
        factor = cholesky(lapack.dtpttr(n, correlation, "L")[0].T, overwrite=True)
        trend, y = whiten(factor, self._trend_and_y.copy()).T.copy()
        trend_size = blas.ddot(trend, trend)
        mean = blas.ddot(trend, y) / trend_size
        residual = blas.daxpy(trend, y, n, -mean)
        variance = blas.ddot(residual, residual) / n

        def derivatives() -> tuple[Floats, Floats]:
            alpha = unwhiten(factor, residual)
            inverse = lapack.dtrttp(lapack.dpotri(factor, 1)[0], "L")[0]
            # With D the correlation's derivative in each parameter: tr(inverse D) and D alpha.
            traces, moved = np.empty(len(point)), np.empty((n, len(point)))
            for group in self._groups:
                slopes = np.empty((group.stop - group.start, len(correlation)))
                for pairs in self._blocks:
                    s = rates[group] * self._distances(group, pairs)
                    if self._kernel is None:
                        np.multiply(_log_slope(s), correlation[pairs], slopes[:, pairs])
                    else:
                        np.multiply(-0.4 * s * s, steepness[pairs], slopes[:, pairs])
                for column, slope in enumerate(slopes, group.start):
                    traces[column] = 2 * blas.ddot(slope, inverse)
                    moved[:, column] = blas.dspmv(n, 1.0, slope, alpha, lower=1)
            traces[-1], moved[:, -1] = offset_nugget * blas.dasum(inverse[self._diagonal]), offset_nugget * alpha
            whitened = whiten(factor, moved)
            fit, along_trend = residual.dot(whitened), trend.dot(whitened)
            # The information left for these parameters once the mean and variance have been profiled out.
            information = blas.dgemm(0.5 / variance, whitened.T, whitened.T, trans_b=1)
            information = blas.dger(-0.5 / (variance * trend_size), along_trend, along_trend, a=information)
            return 0.5 * (traces - fit / variance), blas.dger(-0.5 / (n * variance**2), fit, fit, a=information)

        value = 0.5 * n * (log(2 * pi * variance) + 1) + float(np.add.reduce(np.log(factor.diagonal())))
        if value < self.lowest.value:
            self.lowest = Evaluation(value, point, mean, variance)
        return value, derivatives

    def _correlate(self, rates: Floats) -> tuple[Floats, Floats]:
        """Of every pair, and under a kernel of the user's its derivative in the squared distance."""
        correlation, steepness = np.empty(len(self._pairs[0])), np.empty(len(self._pairs[0]))
        for pairs in self._blocks:
            distances = (s for group in self._groups for s in rates[group] * self._distances(group, pairs))
            if self._kernel is None:
                correlation[pairs] = _product(distances, ())
            else:
                squared = sum((s * s for s in distances), np.zeros(pairs.stop - pairs.start)) / 5
                correlation[pairs], steepness[pairs] = self._kernel(squared)
        return correlation, steepness

    def _distances(self, columns: slice, pairs: slice) -> Floats:
        return self._kept[columns, pairs] if columns.stop <= len(self._kept) else self._measure(columns, pairs)

    def _measure(self, columns: slice, pairs: slice) -> Floats:
        values, (first, second) = self.x.T[columns], self._pairs
        distances: Floats = values.take(first[pairs], axis=1)
        distances -= values.take(second[pairs], axis=1)
        return np.abs(distances, out=distances)


def _point(lengthscales: Iterable[float], nugget: float) -> Floats:
    """From lengthscales in ranges of their covariates, and the nugget's ratio to the variance."""
    return np.log([*lengthscales, nugget + NUGGET_OFFSET])


def fit_kriging(
    x: Floats,
    y: Floats,
    last: Parameters | None,
    restart: bool,
    outcomes: Floats,
    kernel: RadialKernel | None = None,
) -> Parameters:
    """The mean, variance, noise and `rates` (1 / lengthscale), from the `last` optimum and, on a restart, fresh starts.

    Outcomes that are all equal have no likelihood to maximise, and are given the variance of every arm's `outcomes`.
    """
    least, centre = x.min(axis=0), float(y.sum()) / len(y)
    span, centred = x.max(axis=0) - least, y - centre
    varies, scale = span > 0, (blas.ddot(centred, centred) / len(y)) ** 0.5
    rates = np.zeros(len(span))
    if (y == y[0]).all():
        rates[varies] = 1 / span[varies]
        variance = float(np.var(outcomes)) or 1.0
        return {"mean": centre, "variance": variance, "noise": variance, "rates": rates.tolist()}
    likelihood = ProfileLikelihood((x - least)[:, varies] / span[varies], centred / scale, kernel)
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
    shapes = [[min(length * columns**0.5, LENGTHSCALE_BOUNDS[1])] * columns for length in (0.1, 0.3, 0.9)]
    if searches > 1:
        shapes += np.where(np.eye(columns, dtype=bool), 0.15, 1.5)[:8].tolist()
    points = [_point(shape, nugget) for shape in shapes for nugget in nuggets]
    points.sort(key=lambda point: likelihood(point)[0])
    return points[:searches]
