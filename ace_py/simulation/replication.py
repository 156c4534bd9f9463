"""One simulated study: the live engine, told each outcome as soon as it has decided."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ace_py.decisions.coin import generator
from ace_py.decisions.design import Design
from ace_py.decisions.effect import Effect
from ace_py.decisions.engine import Engine
from ace_py.decisions.estimators import estimates
from ace_py.decisions.records import Units
from ace_py.decisions.weighting import Weighting
from ace_py.errors import AceError
from ace_py.maths.arrays import Floats, Ints
from ace_py.maths.linalg import one_thread
from ace_py.simulation.problem import KNOWN_PROPENSITY, AnyProblem, TableProblem, World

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
    estimators: Sequence[str | None] = (None,),
    looks: Sequence[int] = (),
    redraw_warmup: bool = False,
    level: float = 0.95,
    coins: int = 0,
) -> Replication:
    """Replication number `index`, estimated after each of `looks` units and at the end. None is the default estimator.

    `redraw_warmup` draws an observed warm-up until it holds three treated units, as the authors' scripts do and a
    live study cannot. Other `coins` give the method other random numbers in the same world.
    """
    world = world_for(problem, design, n, seed, index)
    if isinstance(problem, TableProblem):
        world = replace(world, units=problem.seen(world.units, design))
    units = world.units
    own_seed = (seed << 32 | index) + (coins << 256)
    engine = Engine(design, own_seed, units if design.chooses else units.take(slice(0)), world.population)
    records, taken = engine.records, []
    if redraw_warmup and not design.assigns and design.procedure.warms_up:
        assert world.natural_arm is not None and design.warmup is not None
        for row in redrawn_warmup(generator(seed, index, "warm-up"), world.natural_arm, min(design.warmup, n)):
            engine.include(row, world.natural_arm[row], world.outcomes[row, world.natural_arm[row]])
    with one_thread():
        for size in sorted({*looks, n}):
            while (count := len(records.enrolled)) < size:
                arrival = None if design.chooses else int(engine.add_units(units.take(slice(count, count + 1)))[0])
                row, arm, _, _ = engine.decide(arrival)
                if world.natural_arm is not None and not design.assigns:
                    arm = int(world.natural_arm[row])
                engine.record(row, world.outcomes[row, arm], arm)
            found = [estimates(engine, level, estimator) for estimator in estimators]
            taken.append(_look(world, engine, {row[0].estimator: row for row in found}))
    rows = np.array(records.enrolled)
    arms, means = records.arm[rows], world.means[rows]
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


def _look(world: World, engine: Engine, effects: dict[str, list[Effect]]) -> Look:
    design, records = engine.design, engine.records
    units, means = world.population, world.population_means
    if units is None or means is None:
        units, means = world.units.take(slice(records.size)), world.means[: records.size]
    rows = np.array(records.told)
    truths = {
        estimator: _truth(design, world.units.take(rows), world.means[rows])
        for estimator, found in effects.items()
        if "units with outcomes" in found[0].population
    }
    return Look(len(rows), _truth(design, units, means), effects, truths)


def _truth(design: Design, units: Units, means: Floats) -> Floats:
    """The estimand over these units, weighted by the true propensity."""
    if design.estimand != "ate" and units.propensity is not None:
        design = replace(design, propensity=KNOWN_PROPENSITY)
    weights = Weighting(design, units.x[:0], np.empty(0, np.intp)).weights(units)
    return design.contrast_matrix @ (weights @ means)
