"""Correlation functions."""

from collections.abc import Callable, Iterable

import numpy as np

from ace_py.maths.linalg import Floats

RadialKernel = Callable[[Floats], tuple[Floats, Floats]]
"""Maps squared distances, in lengthscales, to the correlations and their derivatives in the squared distance."""

ROOT_5 = 5**0.5


def rational_quadratic(squared: Floats) -> tuple[Floats, Floats]:
    """(1 + r^2)^-1/2: a mixture of Gaussian kernels, whose short lengthscales allow for detail not yet seen."""
    slope = squared + 1.0
    np.divide(1.0, slope, out=slope)
    correlation = np.sqrt(slope)
    slope *= correlation
    slope *= -0.5
    return correlation, slope


def scaled_kernel(kernel: RadialKernel, squared: Floats, variance: Floats) -> Floats:
    """Its correlations times `variance`. The squared distances may have rounded to below 0, and are overwritten."""
    np.abs(squared, out=squared)
    if kernel is not rational_quadratic:
        return variance * kernel(squared)[0]
    squared += 1.0  # Without the derivative, which would double the work.
    return np.divide(variance, np.sqrt(squared, out=squared), out=squared)


def product_matern52(x: Floats, y: Floats) -> Floats:
    """The product kernel of inputs already multiplied by sqrt(5) / lengthscale: (n, d), (m, d) -> (n, m)."""
    # The product of [x, 1] and [1, -y] is exactly x - y, and BLAS makes it faster than broadcasting does.
    left, right = np.ones((x.shape[1], len(x), 2)), np.ones((x.shape[1], 2, len(y)))
    left[:, :, 0], right[:, 1] = x.T, -y.T
    gaps = map(np.dot, left, right)
    return matern_product((np.abs(s, out=s) for s in gaps), (len(x), len(y)))


def matern_product(distances: Iterable[Floats], shape: tuple[int, ...]) -> Floats:
    """The product of (1 + s + s^2/3) exp(-s) over each column's scaled distances s, which are overwritten."""
    columns = iter(distances)
    total = next(columns, None)
    if total is None:
        return np.ones(shape)
    product = matern_polynomial(total)
    for count, s in enumerate(columns, start=2):
        total += s
        product *= matern_polynomial(s)
        if count % 4 == 0:  # So many factors can overflow where exp(-total) has long been zero.
            np.minimum(product, 1e150, out=product)
    product *= np.exp(np.negative(total, out=total), out=total)
    return product


def matern_polynomial(s: Floats) -> Floats:
    """1 + s + s^2/3."""
    value = s * (1 / 3)
    value += 1.0
    value *= s
    value += 1.0
    return value
