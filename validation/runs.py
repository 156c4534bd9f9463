"""A run of an experiment in R: its settings, its inputs, and what R saw and chose at each step."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ace_py.gp.linalg import Floats, Ints
from ace_py.models.separate import Hyperparameters


@dataclass(frozen=True)
class Case:
    """The Franke problem, run until `n` of its `units` have outcomes. `noise` is a standard deviation."""

    scenario: str
    method: str
    n: int
    units: int
    warmup: int
    estimand: str = "ate"
    noise: float = 0.0
    refit_every: int = 1
    c: float = 0.01
    seed: int = 1

    @property
    def name(self) -> str:
        return "-".join([self.scenario, self.method, self.estimand] + ["noisy"] * (self.noise > 0))


@dataclass(frozen=True)
class Fit:
    """One arm's hyperparameters. The log-likelihood is None where R kept earlier ones and did not fit."""

    hyperparameters: Hyperparameters
    log_likelihood: float | None

    @classmethod
    def from_r(cls, fit: dict[str, Any], refitted: bool = True) -> "Fit":
        mean, variance, noise = (np.asarray(fit[name]).item() for name in ("mean", "variance", "noise"))
        hyperparameters = Hyperparameters(
            mean=mean, variance=variance, lengthscales=tuple(fit["lengthscales"]), noise=noise
        )
        return cls(hyperparameters, np.asarray(fit["log_likelihood"]).item() if refitted else None)


@dataclass(frozen=True)
class Choice:
    """What R chose from: `candidates` (m,), their `mean` and `variance` (m, 2), and `scores` (m, 2) or (m, 1)."""

    candidates: Ints
    mean: Floats
    variance: Floats
    scores: Floats


@dataclass(frozen=True)
class Step:
    """R's state after `size` outcomes. The last step has no choice."""

    size: int
    fits: tuple[Fit, ...]
    condition: float
    choice: Choice | None


@dataclass(frozen=True)
class Run:
    """`rows` of `x`, counted from 0, were run in that order under `arms`. Targeting's `result` is Eq. 13."""

    case: Case
    x: Floats
    propensity: Floats
    population: Floats
    population_propensity: Floats
    rows: Ints
    arms: Ints
    outcomes: Floats
    steps: list[Step]
    result: float

    @classmethod
    def from_r(cls, case: Case, history: dict[str, Any]) -> "Run":
        """`history` is what r_reference/loops.R returns, with the world that it ran in."""
        inputs = (np.asarray(history[name]) for name in ("x", "propensity", "population", "population_propensity"))
        x, propensity, population, population_propensity = inputs
        return cls(
            case,
            x,
            propensity,
            population,
            population_propensity,
            rows=np.asarray(history["rows"], np.intp) - 1,
            arms=np.asarray(history["arm"], np.intp),
            outcomes=np.asarray(history["outcome"]),
            steps=[_step(step) for step in history["steps"]],
            result=np.asarray(history["total_effect" if case.scenario == "targeting" else "estimate"]).item(),
        )


def _step(step: dict[str, Any]) -> Step:
    choice = None
    if "scores" in step:
        columns = (np.asarray(step[name]) for name in ("mean", "variance", "scores"))
        choice = Choice(np.asarray(step["candidates"], np.intp) - 1, *columns)
    fits = tuple(Fit.from_r(fit, step["refitted"][0]) for fit in step["fits"])
    return Step(int(step["size"][0]), fits, float(step["condition"][0]), choice)
