"""Maximum likelihood for one arm of the paper's model, within the bounds that the authors' scripts use."""

import numpy as np

from ace_py.maths.arrays import Floats
from ace_py.maths.kernels import ROOT_5, matern_polynomial, product_matern52
from ace_py.maths.linalg import blocks, cholesky, invert_factor, whiten
from ace_py.maths.optimise import Derivatives, minimise
from ace_py.maths.prior import Parameters

LENGTHSCALE_BOUNDS = (1e-4, 2.0)
"""In ranges of the covariate."""
NUGGET_BOUNDS = (1e-8 / (1 - 1e-8), 1e8)
"""As a ratio to the process variance."""
TOLERANCE = 1e-4


class ProfileLikelihood:
    """Minus the log-likelihood at the best mean and variance, in the logs of the lengthscales and nugget ratio."""

    def __init__(self, x: Floats, y: Floats) -> None:
        self.x, self.trend_and_y = x, np.column_stack([np.ones(len(y)), y])
        self.mean, self.variance = 0.0, 1.0
        """The best values at the last point evaluated."""

    def __call__(self, point: Floats) -> tuple[float, Derivatives]:
        n, scaled, nugget = len(self.x), self.x * (ROOT_5 * np.exp(-point[:-1])), np.exp(point[-1])
        # Only blocks on or above the diagonal are computed, since the factorisation reads no others.
        correlation = np.zeros((n, n))
        for rows in blocks(n, n):
            correlation[rows, rows.start :] = product_matern52(scaled[rows], scaled[rows.start :])
        correlation.reshape(-1)[:: n + 1] += nugget
        factor = cholesky(correlation)
        trend, y = whiten(factor, self.trend_and_y.copy()).T
        self.mean = float(trend @ y / (trend @ trend))
        residual = y - self.mean * trend
        variance = self.variance = float(residual @ residual / n)

        def derivatives() -> tuple[Floats, Floats]:
            inverse_factor = invert_factor(factor)
            inverse, alpha = inverse_factor.T @ inverse_factor, residual @ inverse_factor
            traces, moved = np.zeros(len(point)), np.zeros((len(point), n))
            for rows in blocks(n, n):
                start, size = rows.start, rows.stop - rows.start
                block = correlation[rows, start:].copy()
                block[:, :size] *= 0.5  # Each block stands for its mirror image too.
                weights = inverse[rows, start:].ravel()
                for index, column in enumerate(scaled.T):
                    slope = _log_slope(np.abs(np.subtract.outer(column[rows], column[start:])))
                    slope *= block
                    traces[index] += 2 * (slope.ravel() @ weights)
                    moved[index, rows] += slope @ alpha[start:]
                    moved[index, start:] += alpha[rows] @ slope
            traces[-1], moved[-1] = nugget * inverse.trace(), nugget * alpha
            fit = moved @ alpha / variance
            whitened = moved @ inverse_factor.T
            # The information left for these parameters once the mean and variance have been profiled out.
            along_trend = whitened @ trend
            information = (whitened @ whitened.T - np.outer(along_trend, along_trend / (trend @ trend))) / variance
            return 0.5 * (traces - fit), 0.5 * (information - np.outer(fit, fit / n))

        value = 0.5 * n * (np.log(2 * np.pi * variance) + 1) + np.log(factor.diagonal()).sum()
        return float(value), derivatives


def _log_slope(s: Floats) -> Floats:
    """d log k / d log lengthscale = s^2 (1 + s) / (3 + 3 s + s^2)."""
    slope = s + 1.0
    slope *= s
    slope *= s
    slope /= matern_polynomial(s)
    slope *= 1 / 3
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
    lower, upper = np.log([LENGTHSCALE_BOUNDS] * int(varies.sum()) + [NUGGET_BOUNDS]).T
    starts = _fresh_starts(likelihood) if restart or last is None else []
    if last is not None:
        spanned = np.maximum(np.array(last["rates"]) * span, 1 / LENGTHSCALE_BOUNDS[1])[varies]
        starts.append(np.log([*(1 / spanned), last["noise"] / last["variance"]]))
    best = min((minimise(likelihood, start, lower, upper, TOLERANCE) for start in starts), key=lambda end: end.value)
    likelihood(best.point)
    rates[varies] = np.exp(-best.point[:-1]) / span[varies]
    variance = likelihood.variance * scale**2
    return {
        "mean": centre + scale * likelihood.mean,
        "variance": variance,
        "noise": variance * float(np.exp(best.point[-1])),
        "rates": rates.tolist(),
    }


def _fresh_starts(likelihood: ProfileLikelihood) -> list[Floats]:
    """The best few of a fixed set of points. Few units make for several optima, so they get more starts."""
    n, columns = likelihood.x.shape
    shapes = [np.full(columns, length * max(columns, 1) ** 0.5) for length in (0.1, 0.3, 0.9)]
    if n < 30:
        shapes += list(np.where(np.eye(columns, dtype=bool), 0.15, 1.5)[:8])
    points = [np.log([*np.minimum(shape, 2.0), nugget]) for shape in shapes for nugget in (1e-4, 0.1)]
    points.sort(key=lambda point: likelihood(point)[0])
    return points[: 4 if n < 30 else 1]
