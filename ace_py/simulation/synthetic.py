"""Test problems unlike Franke's. Covariates are independent standard normals, and the pool is the population."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ace_py.maths.arrays import Floats
from ace_py.simulation.problem import Problem

Surface = Callable[[Floats], Floats]


def _normal(columns: int, rng: np.random.Generator, size: int) -> Floats:
    return rng.standard_normal((size, columns))


def _propensity(x: Floats) -> Floats:
    chance: Floats = 1 / (1 + np.exp(0.5 - 0.8 * x[:, 0]))
    return chance


def _problem(
    name: str,
    columns: int,
    control: Surface,
    effect: Surface,
    noise: float | tuple[float, ...] | Callable[[np.random.Generator, Floats], Floats],
    outcome_type: str = "continuous",
) -> Problem:
    """The surfaces take the covariates column by column: x[0] is the first."""

    def means(x: Floats) -> Floats:
        return np.column_stack([control(x.T), control(x.T) + effect(x.T)])

    return Problem(partial(_normal, columns), means, noise, _propensity, outcome_type=outcome_type, name=name)


def _none(x: Floats) -> Floats:
    return np.zeros(x.shape[1])


def _skewed_noise(rng: np.random.Generator, x: Floats) -> Floats:
    """Seven outcomes in ten are zero, and the rest log-normal. The mean is taken off, to be added back."""
    shape = (len(x), 2)
    multiplier = (rng.random(shape) < 0.3) * rng.lognormal(-0.5, 1.0, shape) / 0.3
    return (multiplier - 1) * np.exp(0.3 * x[:, :1]) * [1.0, 1.3]


SYNTHETIC = (
    _problem("linear", 5, lambda x: x[0] + 0.7 * x[1] - 0.5 * x[2] + 0.3 * x[3], lambda x: 1 + _none(x), 1.0),
    _problem(
        "rough",
        2,
        lambda x: np.abs(np.sin(3 * x[0])) + np.sqrt(np.abs(x[1])),
        lambda x: np.abs(x[0] - x[1]) ** 0.5,
        0.1,
    ),
    _problem("stepped", 3, lambda x: 1.0 * (x[0] > 0) + 1.0 * (x[1] > 0.5), lambda x: 1.0 * (x[2] > 0), 0.3),
    _problem("no-effect", 4, lambda x: np.sin(2 * x[0]) + 0.5 * x[1] ** 2, _none, 0.5),
    _problem("unequal-noise", 3, lambda x: x[0] + np.cos(x[1]), lambda x: 0.5 + 0.5 * x[0], (0.5, 1.5)),
    _problem("irrelevant", 30, lambda x: 1.5 * x[0] + np.sin(2 * x[1]), lambda x: 1 + 0.5 * x[0], 0.7),
    _problem(
        "binary", 4, lambda x: 0.7 / (1 + np.exp(0.5 - 1.5 * x[0])), lambda x: 0.15 + 0.1 * np.tanh(x[1]), 0.0, "binary"
    ),
    _problem("skewed", 3, lambda x: np.exp(0.3 * x[0]), lambda x: 0.3 * np.exp(0.3 * x[0]), _skewed_noise),
    _problem("interactions", 6, lambda x: x[0] * x[1] + np.tanh(2 * x[2]), lambda x: 0.5 + x[3] * (x[4] > 0), 0.5),
    _problem(
        "heavy-tails",
        3,
        lambda x: np.exp(0.5 * x[0]) - x[1],
        lambda x: np.maximum(x[2], 0),
        lambda rng, x: 0.5 * rng.standard_t(3, (len(x), 2)),
    ),
    _problem("subgroup", 8, lambda x: 0.4 * x.sum(axis=0), lambda x: 3.0 * (x[0] > 1), 0.5),
)
