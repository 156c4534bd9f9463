"""The paper's test problem (Section 4): a modified Franke function on the unit square, without noise."""

from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from scipy.special import expit

from ace_py.design.design import Design
from ace_py.design.scenarios import scenario_named
from ace_py.gp.linalg import Floats
from ace_py.simulation.problems import Problem, World


def unit_square(rng: np.random.Generator, size: int) -> Floats:
    return rng.random((size, 2))


def franke_means(x: Floats) -> Floats:
    u, v = 9 * x.T
    control = 0.75 * np.exp(-((u - 2) ** 2 + (v - 2) ** 2) / 4) + 0.75 * np.exp(
        -((u + 1) ** 2) / 49 - (v + 1) ** 2 / 10
    )
    effect = 0.5 * np.exp(-((u - 7) ** 2 + (v - 3) ** 2) / 4) - 0.2 * np.exp(-((u - 4) ** 2) - (v - 7) ** 2)
    return np.column_stack([control, control + effect])


def franke_propensity(x: Floats) -> Floats:
    return np.asarray(expit(2 * x[:, 0] * x[:, 1] - 2))


def paper_sizes(scenario: str, estimand: str) -> tuple[int, int, int]:
    """The units, warm-up and pool of the paper's matching experiment."""
    if (traits := scenario_named(scenario)).counts_total_effect:
        return 50, 10, 1000
    return (200, 50, 1000) if not traits.assigns and estimand != "ate" else (100, 20, 500)


@dataclass(frozen=True)
class _Franke(Problem):
    def defaults(self, scenario: str, estimand: str) -> dict[str, Any]:
        sized = {} if scenario_named(scenario).counts_regret else {"warmup": paper_sizes(scenario, estimand)[1]}
        return {**super().defaults(scenario, estimand), "better": "higher", **sized}

    def world(self, rng: np.random.Generator, design: Design, n: int) -> World:
        size = self.pool_size or paper_sizes(design.scenario, design.estimand_name)[2]
        return Problem.world(replace(self, pool_size=size), rng, design, n)


@cache
def franke() -> Problem:
    """Its population is the paper's 100 test points."""
    with (files("ace_py.paper") / "data" / "test_points.csv").open() as file:
        points = np.loadtxt(file, delimiter=",", skiprows=1)
    return _Franke(unit_square, franke_means, 0.0, franke_propensity, points, pool_size=0, name="franke")
