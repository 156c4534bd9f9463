"""One simulated study: the live engine, told each outcome as soon as it has decided."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ace_py.allocation.coin import generator
from ace_py.allocation.engine import Engine
from ace_py.data import UNKNOWN_ARM, Data, Units, Values
from ace_py.design import Design
from ace_py.errors import AceError
from ace_py.estimators.base import Effect, Estimator
from ace_py.estimators.propensity import known_weights
from ace_py.estimators.registry import estimates, estimator_named
from ace_py.maths.linalg import Floats, Ints, one_thread
from ace_py.simulation.problems import KNOWN_PROPENSITY, AnyProblem, TableProblem, World

LEAST_TREATED = 3
"""In the warm-up of the authors' scripts."""


@dataclass(frozen=True)
class Look:
    """The estimates after `n` units, by estimator, and each contrast's true estimand then."""

    n: int
    truth: Floats
    effects: dict[str, list[Effect]]
    truths: dict[str, Floats] = field(default_factory=dict)
    """For the estimators that are about the enrolled units, and not the study's population."""

    def truth_of(self, estimator: str) -> Floats:
        """What the estimator claims to estimate."""
        return self.truths.get(estimator, self.truth)


@dataclass(frozen=True)
class Replication:
    rows: Ints
    """The world's units, in the order of enrolment."""
    arms: Ints
    looks: list[Look]
    total_effect: float
    """Eq. 13: the second arm's expected effect, summed over the units that took it."""
    regret: Floats
    """Each unit's expected loss against its best arm."""
    leads: Floats | None = None
    """For `Arms`: whether, as each unit arrived, the arm that looked best was best."""


Respond = Callable[[int, int], tuple[int, Values]]
"""Runs a unit: from its row and the arm that it was given, the arm that it took and its outcome."""


def start(design: Design, seed: int, units: Units, population: Units | None) -> Engine:
    """A study that has all these units as its pool, or else awaits their arrival."""
    return Engine.start(design, seed, units if design.chooses else units.take(slice(0)), population)


def advance(engine: Engine, units: Units, size: int, respond: Respond, batch: int = 1) -> None:
    """The one loop: ask for a batch and tell its outcomes, until `size` units are enrolled. `units` arrive in order."""
    data, chooses = engine.data, engine.design.chooses
    while (count := len(data.enrolled)) < size:
        stop = min(count + batch, size)
        if data.size < stop:
            data.append(units.take(slice(data.size, stop)))
        for row, arm, _, _ in engine.decide_all(None if chooses else range(count, stop), stop - count):
            taken, outcome = respond(row, arm)
            data.record(row, outcome, taken)


def world_for(problem: AnyProblem, design: Design, n: int, seed: int, index: int) -> World:
    """The same for every method and model, so that comparisons are paired."""
    world = problem.world(generator(seed, index, "world"), design, n)
    if n > len(world.units):
        raise AceError(f"n is {n}, but the problem {problem.name!r} has only {len(world.units)} units.")
    if not design.assigns and world.natural_arm is None:
        raise AceError(f"The {design.scenario!r} scenario needs a propensity, and {problem.name!r} has none.")
    return world


def replicate(
    problem: AnyProblem,
    design: Design,
    n: int,
    seed: int,
    index: int,
    estimators: Sequence[str | Estimator | None] = (None,),
    looks: Sequence[int] = (),
    redraw_warmup: bool = False,
    level: float = 0.95,
    coins: int = 0,
) -> Replication:
    """Replication number `index`, estimated after each of `looks` units and at the end. None is the default estimator.

    `redraw_warmup` draws an observed warm-up until it holds three treated units, as the authors' scripts do and a
    live study cannot. Other `coins` give the method other random numbers in the same world.
    """
    world = _as_seen(problem, design, world_for(problem, design, n, seed, index))
    engine = start(design, (seed << 32 | index) + (coins << 256), world.units, world.population)
    data, taken, respond = engine.data, [], partial(_respond, world, design.assigns)
    if redraw_warmup and not design.assigns and design.warms_up:
        assert world.natural_arm is not None and design.warmup is not None
        for row in redrawn_warmup(generator(seed, index, "warm-up"), world.natural_arm, min(design.warmup, n)):
            data.include(row, *respond(row, UNKNOWN_ARM))
    chosen = [estimator_named(estimator, design) for estimator in estimators]
    with one_thread():
        for size in sorted({*looks, n}):
            advance(engine, world.units, size, respond)
            taken.append(_look(world, design, data, chosen, level))
    rows = np.array(list(data.enrolled))
    arms, means = data.arm[rows], world.means[rows]
    gains = design.sign * means
    return Replication(rows, arms, taken, total_effect(means, arms), gains.max(axis=1) - gains[np.arange(n), arms])


def total_effect(means: Floats, arms: Ints) -> float:
    """Eq. 13, from the expected outcomes (units, K) of the units that were run."""
    return float((means[:, 1] - means[:, 0]) @ (arms == 1))


def redrawn_warmup(rng: np.random.Generator, arm: Ints, size: int) -> Ints:
    """A random sample of rows with at least three in each of two arms."""
    for _ in range(10_000):
        rows = rng.choice(len(arm), size, replace=False)
        if LEAST_TREATED <= arm[rows].sum() <= size - LEAST_TREATED:
            return rows
    raise AceError(f"No warm-up of {size} units with {LEAST_TREATED} in each arm turned up. Use a larger warm-up.")


def example_study(problem: AnyProblem, design: Design, n: int, seed: int) -> Data:
    """One simulated study kept whole, so that what it came to believe can be drawn."""
    world = _as_seen(problem, design, world_for(problem, design, n, seed, 0))
    engine = start(design, seed, world.units, world.population)
    advance(engine, world.units, n, partial(_respond, world, design.assigns))
    return engine.data


def _as_seen(problem: AnyProblem, design: Design, world: World) -> World:
    return replace(world, units=problem.seen(world.units, design)) if isinstance(problem, TableProblem) else world


def _respond(world: World, assigned: bool, row: int, arm: int) -> tuple[int, Values]:
    arm = arm if assigned or world.natural_arm is None else int(world.natural_arm[row])
    return arm, world.outcomes[row, arm]


def _look(world: World, design: Design, data: Data, estimators: Sequence[Estimator], level: float) -> Look:
    units, means = world.population, world.population_means
    if units is None or means is None:
        units, means = world.units.take(slice(data.size)), world.means[: data.size]
    rows = np.array(data.completed)
    effects = {each.name: estimates(design, data, level, each) for each in estimators}
    truths = {
        each.name: _truth(design, world.units.take(rows), world.means[rows])
        for each in estimators
        if each.about_enrolled
    }
    return Look(len(rows), _truth(design, units, means), effects, truths)


def _truth(design: Design, units: Units, means: Floats) -> Floats:
    """The estimand over these units, weighted by the true propensity."""
    if design.estimand != "ate" and units.propensity is not None:
        design = replace(design, propensity=KNOWN_PROPENSITY)
    weights = known_weights(design, units)
    return design.contrast_matrix @ (weights @ means)
