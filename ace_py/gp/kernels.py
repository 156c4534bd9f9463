"""Correlation functions."""

from collections.abc import Callable

import numpy as np

from ace_py.gp.linalg import Floats

RadialKernel = Callable[[Floats], tuple[Floats, Floats]]
"""Maps squared distances, in lengthscales, to the correlations and their derivatives in the squared distance."""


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
