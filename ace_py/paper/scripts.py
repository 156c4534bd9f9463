"""Simulates a problem that is given as the authors' scripts take it: by callbacks of one unit at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from ace_py import checks, limits
from ace_py.allocation.coin import generator
from ace_py.data.tables import OWN, UNKNOWN_ARM, Units
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.gp.linalg import Floats, one_thread
from ace_py.gp.process import WEIGHTS
from ace_py.inference.effects import estimates
from ace_py.progress import progress_bar
from ace_py.simulation.experiment import MOST_REPLICATIONS
from ace_py.simulation.loop import advance, redrawn_warmup, start, total_effect
from ace_py.simulation.problems import KNOWN_PROPENSITY, natural_arms

Covariates = Callable[[int], ArrayLike]
Logit = Callable[[Floats], ArrayLike]
OutcomeModel = Callable[[Floats, int], ArrayLike]

NEVER = 1e9
"""A `refit_growth` that no study reaches."""


@dataclass(frozen=True)
class Script:
    """The arguments that describe the problem. Messages call them by the scripts' names."""

    covariates: Covariates | None
    logit: Logit | None
    outcome: OutcomeModel | None
    population: ArrayLike | None = None
    progress: bool = True

    def design(self, method: str, target: str, warmup: int = 0, known: bool = True) -> Design:
        """Scenario 2A, or 2B if there is a propensity. The study estimates one that is not `known`."""
        estimand = checks.one_of("target", target, WEIGHTS)
        if self.logit is None:
            if estimand != "ate":
                raise AceError(
                    f"The target {target!r} weights units by their propensity, so it needs Propensity_model."
                )
            return _design("pool", method, warmup)
        return _design("observed", method, warmup, estimand=estimand, propensity=KNOWN_PROPENSITY if known else None)

    def arrivals(self, count: int, seed: int | None, method: str, n: int, warmup: int, refit_every: int) -> Floats:
        refit_every = checks.number("n_batch", refit_every, lowest=1, whole=True)
        return self.run(count, seed, _design("arrivals", method, warmup, refit_growth=NEVER), n, n, refit_every)

    def targeting(
        self, count: int, seed: int | None, method: str, n: int, pool: int, warmup: int = 0, c: float = 0.0
    ) -> Floats:
        design = _design("targeting", method, warmup, propensity=KNOWN_PROPENSITY, better="higher", c=c)
        return self.run(count, seed, design, n, pool)

    def run(self, count: int, seed: int | None, design: Design, n: int, pool: int, refit_every: int = 0) -> Floats:
        """Each replication's estimate, or its total effect in targeting."""
        count = checks.number("B", count, MOST_REPLICATIONS, lowest=1, whole=True)
        n = checks.number("n_train", n, limits.ENROLLED, lowest=1, whole=True)
        pool = checks.number("n_cand", pool, limits.UNITS, lowest=n, whole=True)
        checks.number("n_init", design.warmup, n)
        needed: dict[str, object] = {"Covariate_model": self.covariates, "Outcome_model": self.outcome}
        for name, callback in (needed if design.assigns else {**needed, "Propensity_model": self.logit}).items():
            if not callable(callback):
                raise AceError(f"{name} must be a function, not {callback!r}.")
        seeds = np.random.default_rng(None if seed is None else checks.number("seed", seed, whole=True))
        population = None
        if not design.traits.counts_total_effect:
            test = numbers("X_test", self.population, 2)
            population = Units(test) if design.estimand == "ate" else self._units(test)
        results = np.empty(count)
        with one_thread(), progress_bar(count, 0, self.progress) as bar:
            for index in range(count):
                units = self._draw(pool, population)
                results[index] = self._replicate(design, int(seeds.integers(2**63)), n, units, population, refit_every)
                bar.update()
        return results

    def _draw(self, size: int, population: Units | None) -> Units:
        assert self.covariates is not None
        x = numbers("The result of Covariate_model", self.covariates(size), 2)
        wanted = (size, x.shape[1] if population is None else population.x.shape[1])
        if x.shape != wanted:
            raise AceError(f"Covariate_model({size}) must give shape {wanted}, a row for each unit, not {x.shape}.")
        return self._units(x)

    def _replicate(
        self, design: Design, seed: int, n: int, units: Units, population: Units | None, refit_every: int
    ) -> float:
        engine, x = start(design, seed, units, population), units.x
        taken, data = natural_arms(generator(seed, 0, "world"), units), engine.data

        def respond(row: int, arm: int) -> tuple[int, float]:
            arm = arm if taken is None else int(taken[row])
            return arm, self._outcome(x[row], arm)

        if taken is not None and design.warmup:
            for row in redrawn_warmup(generator(seed, 0, "warm-up"), taken, design.warmup):
                data.add(row, *respond(row, UNKNOWN_ARM), OWN)
        for size in (*range(refit_every, n, refit_every), n) if refit_every else (n,):
            advance(engine, units, size, respond)
            engine.fit = None
        if population is not None:
            return estimates(design, data, estimator="model")[0].value
        treated = data.runs.row[data.runs.arm == 1]
        means = np.reshape([[self._outcome(x[row], arm) for arm in (0, 1)] for row in treated], (-1, 2))
        return total_effect(means, np.ones(len(treated), np.intp))

    def _units(self, x: Floats) -> Units:
        if self.logit is None:
            return Units(x)
        return Units(x, expit([number("The result of Propensity_model", self.logit(row), True) for row in x.copy()]))

    def _outcome(self, x: Floats, arm: int) -> float:
        assert self.outcome is not None
        return number("The result of Outcome_model", self.outcome(x.copy(), int(arm)))


def numbers(name: str, value: Any, dimensions: int) -> Floats:
    array = _floats(value)
    if array.ndim != dimensions or array.size == 0 or not np.isfinite(array).all():
        raise AceError(f"{name} must be a {'matrix' if dimensions == 2 else 'vector'} of finite numbers.")
    return array


def number(name: str, value: Any, may_be_infinite: bool = False) -> float:
    array = _floats(value)
    if array.size != 1 or np.isnan(single := float(array.item())) or (np.isinf(single) and not may_be_infinite):
        raise AceError(f"{name} must be one {'' if may_be_infinite else 'finite '}number, not {value!r}.")
    return single


def _floats(value: Any) -> Floats:
    """NaN for what is not numbers."""
    try:
        return np.array(value, dtype=float)
    except (TypeError, ValueError):
        return np.array(np.nan)


def _design(scenario: str, method: str, warmup: int, **settings: Any) -> Design:
    warmup = checks.number("n_init", warmup, whole=True)
    return Design.taking(scenario, {"method": method, "model": "paper", "floor": 0, "warmup": warmup, **settings})[0]
