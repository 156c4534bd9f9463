"""A bounded Newton search for objectives that bring their own curvature.

A Gaussian likelihood gives its average information (Gilmour, Thompson and Cullis, 1995) for little more than the
price of its gradient. With it a refit takes a few evaluations, where L-BFGS takes dozens.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from ace_py.gp.linalg import Bools, Floats, solve_positive

Derivatives = Callable[[], tuple[Floats, Floats]]
Objective = Callable[[Floats], tuple[float, Derivatives]]
"""Gives the value at a point, and a function for the gradient and a positive semi-definite curvature there."""

LONGEST_STEP = 1.5
MOST_STEPS = 60
SECANTS = 5
"""The latest steps, whose changes in the gradient correct the curvature."""


class Optimum(NamedTuple):
    point: Floats
    value: float
    curvature: Floats


def minimise(objective: Objective, start: Floats, lower: Floats, upper: Floats, tolerance: float) -> Optimum:
    """Descend from `start` until the quadratic model promises less than `tolerance`."""
    point = np.minimum(np.maximum(start, lower), upper)
    value, derivatives = objective(point)
    gradient, information = derivatives()
    curvature = information
    secants: deque[tuple[Floats, Floats]] = deque(maxlen=SECANTS)
    for _ in range(MOST_STEPS):
        free = (np.where(gradient > 0, lower, upper) != point) | (gradient == 0)
        try:
            step = _newton_step(gradient, curvature, free)
        except np.linalg.LinAlgError:  # Corrections to a singular information magnify its rounding errors.
            secants.clear()
            step = _newton_step(gradient, information, free)
        if -0.5 * blas.ddot(gradient, step) < tolerance:
            break
        for _ in range(8):
            trial = np.minimum(np.maximum(point + step, lower), upper)
            try:
                trial_value, derivatives = objective(trial)
            except np.linalg.LinAlgError:
                trial_value = np.inf
            if trial_value < value:
                break
            step *= 0.3
        else:
            break
        previous = gradient
        gradient, information = derivatives()
        secants.append((trial - point, gradient - previous))
        curvature = information
        for moved, change in secants:
            curvature = _match_secant(curvature, moved, change)
        point, value = trial, trial_value
    return Optimum(point, value, information)


def _newton_step(gradient: Floats, curvature: Floats, free: Bools) -> Floats:
    """Each coordinate is damped by its own gradient, so that a flat one cannot use up the whole step."""
    matrix = curvature.copy()
    if np.count_nonzero(free) < len(free):
        matrix *= free[:, None] & free
        gradient = gradient * free
    diagonal = matrix.reshape(-1)[:: len(gradient) + 1]
    diagonal += 1e-9 * diagonal + np.abs(gradient) / (2 * LONGEST_STEP) + 1e-12
    ascent = solve_positive(matrix, gradient)
    return ascent * (-LONGEST_STEP / max(abs(float(ascent[blas.idamax(ascent)])), LONGEST_STEP))


def _match_secant(information: Floats, moved: Floats, change: Floats) -> Floats:
    """One BFGS update, since the information is the Hessian only on average."""
    predicted = information.dot(moved)
    expected, seen = blas.ddot(predicted, moved), blas.ddot(change, moved)
    if expected <= 1e-12:
        return information
    if seen < 0.2 * expected:  # Powell's damping keeps the matrix positive definite.
        share = 0.8 * expected / (expected - seen)
        change, seen = share * change + (1 - share) * predicted, 0.2 * expected
    updated: Floats = blas.dger(-1 / expected, predicted, predicted, a=information, overwrite_a=0)
    return np.asarray(blas.dger(1 / seen, change, change, a=updated))
