"""Correlation functions."""

from collections.abc import Callable

import numpy as np

from ace_py.maths.arrays import Floats

RadialKernel = Callable[[Floats], tuple[Floats, Floats]]
"""Maps squared distances, in lengthscales, to the correlations and their derivatives in the squared distance."""

ROOT_5 = 5**0.5


def matern52(squared: Floats) -> tuple[Floats, Floats]:
    """(1 + s + s^2/3) exp(-s) with s = sqrt(5) r."""
    s = np.sqrt(squared)
    s *= -ROOT_5
    decay = np.exp(s)
    slope = np.subtract(1.0, s, out=s)
    slope *= decay
    decay *= squared
    decay *= 5 / 3
    decay += slope
    slope *= -5 / 6
    return decay, slope


def product_matern52(x: Floats, y: Floats) -> Floats:
    """The product over columns of (1 + s + s^2/3) exp(-s) with s = |x - y|: (n, d), (m, d) -> (n, m).

    The inputs are already multiplied by sqrt(5) / lengthscale.
    """
    total = np.zeros((len(x), len(y)))
    product = np.ones_like(total)
    for x_column, y_column in zip(x.T, y.T, strict=True):
        s = np.subtract.outer(x_column, y_column)
        np.abs(s, out=s)
        total -= s
        product *= matern_polynomial(s)
        if x.shape[1] > 8:  # So many factors can overflow where exp(total) has long been zero.
            np.minimum(product, 1e200, out=product)
    product *= np.exp(total, out=total)
    return product


def matern_polynomial(s: Floats) -> Floats:
    """1 + s + s^2/3."""
    value = s * (1 / 3)
    value += 1.0
    value *= s
    value += 1.0
    return value
