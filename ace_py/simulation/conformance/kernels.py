"""What the built-in radial kernel obeys. Each function's name is its line in the report."""

from collections.abc import Callable

import numpy as np

from ace_py.maths.kernels import RadialKernel
from ace_py.simulation.conformance.trial import require, require_close


def gives_finite_values_and_slopes_in_the_shape_given(kernel: RadialKernel) -> None:
    squared = np.array([0, *np.geomspace(1e-30, 1e12, 23)]).reshape(2, 3, 4)
    result = kernel(squared)
    require(isinstance(result, tuple) and len(result) == 2, "It must return a pair: correlations and derivatives.")
    for part in result:
        require(np.shape(part) == squared.shape, f"Shape {squared.shape} became {np.shape(part)}.")
        require(np.isfinite(part).all(), "A value is not finite between squared distances of 0 and 1e12.")


def is_one_at_distance_zero(kernel: RadialKernel) -> None:
    require_close(kernel(np.zeros(1))[0], 1.0, 1e-9, "The correlation and 1")


def leaves_the_distances_unchanged(kernel: RadialKernel) -> None:
    squared = np.linspace(0, 9, 10)
    kernel(squared)
    require(np.array_equal(squared, np.linspace(0, 9, 10)), "It wrote over its argument.")


def has_the_derivative_that_it_states(kernel: RadialKernel) -> None:
    squared = np.geomspace(0.01, 30, 40)
    step = 1e-6 * squared
    numerical = (kernel(squared + step)[0] - kernel(squared - step)[0]) / (2 * step)
    require_close(kernel(squared)[1], numerical, 1e-5, "Stated and numerical derivatives in the squared distance")


def is_positive_semidefinite(kernel: RadialKernel) -> None:
    rng = np.random.default_rng(0)
    for columns in (1, 3, 30):
        for spread in (0.1, 0.5, 2.0):
            x = rng.standard_normal((120, columns)) * spread / columns**0.5
            least = np.linalg.eigvalsh(kernel(((x[:, None] - x) ** 2).sum(axis=2))[0])[0]
            require(least > -1e-8, f"Points in {columns} dimensions give an eigenvalue of {least:.3g}.")


INVARIANTS: tuple[Callable[[RadialKernel], None], ...] = (
    gives_finite_values_and_slopes_in_the_shape_given,
    is_one_at_distance_zero,
    leaves_the_distances_unchanged,
    has_the_derivative_that_it_states,
    is_positive_semidefinite,
)
