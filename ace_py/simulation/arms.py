"""The simplest problems: arms with fixed means, and no covariates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ace_py.decisions import checks
from ace_py.errors import AceError
from ace_py.maths.arrays import Floats, Ints
from ace_py.simulation.problem import Problem
from ace_py.tables.limits import MAGNITUDE

FAMILIES = ("gaussian", "bernoulli")


@dataclass(frozen=True)
class Arms(Problem):
    """Made by `gaussian_arms` or `bernoulli_arms`. A bandit runs all its replications on these at once."""

    has_covariates = False

    @cached_property
    def values(self) -> Floats:
        """Each arm's mean."""
        return np.asarray(self.means(np.empty((1, 0)))[0])

    def defaults(self, scenario: str, estimand: str) -> dict[str, Any]:
        return {**super().defaults(scenario, estimand), "better": "higher"}

    def draw(self, rng: np.random.Generator, arms: Ints) -> Floats:
        """An outcome under each of these arms."""
        if self.outcome_type == "binary":
            return np.asarray(rng.random(len(arms)) < self.values[arms], dtype=float)
        return np.asarray(self.values[arms] + np.asarray(self.noise)[arms] * rng.standard_normal(len(arms)))


def gaussian_arms(
    means: Iterable[float], sd: float | Iterable[float] = 1.0, names: Sequence[str] | None = None
) -> Arms:
    """Normal outcomes, with one standard deviation or one for each arm."""
    values = _numbers("An arm's mean", means, -MAGNITUDE, MAGNITUDE)
    spreads = _numbers("sd", sd if isinstance(sd, Iterable) else [sd], 0, MAGNITUDE)
    if len(spreads) not in (1, len(values)):
        raise AceError(f"Give one sd, or one for each of the {len(values)} arms, not {len(spreads)}.")
    return _arms("gaussian", values, names, noise=spreads * (len(values) // len(spreads)))


def bernoulli_arms(chances: Iterable[float], names: Sequence[str] | None = None) -> Arms:
    """Outcomes of 1 with each arm's chance, else 0."""
    return _arms("bernoulli", _numbers("An arm's chance", chances, 0, 1), names, outcome_type="binary")


def written_arms(text: str) -> Arms:
    """From `gaussian:MEANS`, `gaussian:MEANS:SD` or `bernoulli:CHANCES`, with commas between the numbers."""
    family, *lists = text.split(":")
    try:
        numbers = [[float(number) for number in part.split(",")] for part in lists]
    except ValueError:
        numbers = []
    if len(numbers) == 1:
        return gaussian_arms(numbers[0]) if family == "gaussian" else bernoulli_arms(numbers[0])
    if len(numbers) == 2 and family == "gaussian":
        return gaussian_arms(numbers[0], numbers[1])
    raise AceError(f"Write arms as gaussian:0,0.5, or gaussian:0,0.5:2 with an sd, or bernoulli:0.1,0.2, not {text!r}.")


def _numbers(what: str, values: Iterable[float], lowest: float, highest: float) -> tuple[float, ...]:
    if not isinstance(values, Iterable):
        raise AceError(f"Give a list with a number for each arm, not {values!r}.")
    return tuple(checks.number(what, value, highest, lowest=lowest) for value in values)


def _arms(family: str, means: tuple[float, ...], names: Sequence[str] | None, **settings: Any) -> Arms:
    arms = checks.names("names", [f"arm{arm + 1}" for arm in range(len(means))] if names is None else names)
    if len(arms) != len(means):
        raise AceError(f"There are {len(means)} arms, but {len(arms)} names.")
    return Arms(
        covariates=lambda rng, size: np.empty((size, 0)),
        means=lambda x: np.tile(means, (len(x), 1)),
        arms=arms,
        name=family,
        **settings,
    )
