"""One simulated study: the live engine, asked for batches and told their outcomes as they fall due."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from ace_py.allocation.coin import generator
from ace_py.allocation.engine import Engine
from ace_py.data.data import Data, Values
from ace_py.data.tables import OWN, Units
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.estimators.base import Estimator
from ace_py.estimators.propensity import known_weights
from ace_py.estimators.registry import AnyEstimator, estimator_named
from ace_py.gp.linalg import Floats, Ints, one_thread
from ace_py.inference.effects import Effect, estimates
from ace_py.models.prognosis import Score
from ace_py.simulation.conditions import IDEAL, Conditions
from ace_py.simulation.metrics import Finished, Metrics, measure
from ace_py.simulation.problems import KNOWN_PROPENSITY, AnyProblem, TableProblem, World
from ace_py.study.history import check_takes_history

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
    metrics: dict[str, list[float]] = field(default_factory=dict)
    """By name, a value for each contrast."""
    assigned: list[list[int]] = field(default_factory=list)
    """Its rows and their arms, where it cut a batch short, and so is not the start of the whole study."""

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
    planned: bool = False
    """Whether any of its units were planned together."""
    own_rule: bool = False
    """`Data.own_rule`, if an estimator here rests on the randomisation."""


Respond = Callable[[int, int], tuple[int, Values | None]]
"""Runs a unit: from its row and the arm that it was given, the arm that it took and its outcome, if it gave one."""


def start(design: Design, seed: int, units: Units, population: Units | None, score: Score | None = None) -> Engine:
    """A study that has all these units as its pool, or else awaits their arrival."""
    engine = Engine.start(design, seed, units if design.chooses else units.take(slice(0)), population)
    engine.data.simulated = True
    if score is not None:
        engine.data.units.set_score(score)
    return engine


def advance(engine: Engine, units: Units, size: int, respond: Respond, batch: int = 1, delay: int = 0) -> None:
    """The one loop: ask for a batch and tell the outcomes that are due, until `size` units are enrolled.

    `units` arrive in order. An outcome is due once `delay` more units have been enrolled.
    """
    data, chooses = engine.data, engine.design.chooses
    while (count := len(data.runs)) < size:
        stop = min(count + batch, size)
        if not chooses and len(data.units) < stop:
            data.units.append(units.take(slice(len(data.units), stop)))
        engine.decide_all(None if chooses else range(count, stop), stop - count)
        _tell(data, respond, delay)


def _tell(data: Data, respond: Respond, delay: int) -> None:
    """A unit that has dropped out is withdrawn when its outcome falls due. A paired run fails alone."""
    for run in list(islice(data.pending, max(len(data.pending) - delay, 0))):
        row = int(data.runs.row[run])
        taken, outcome = respond(row, int(data.runs.arm[run]))
        if outcome is None and data.repeats:
            data.fail(run)
        elif outcome is None:
            data.withdraw(row)
        else:
            data.record(run, outcome, taken)


class Responses:
    """What a world's units do in a study of n. Whether one drops out is fixed beforehand, for every method alike."""

    def __init__(
        self, problem: AnyProblem, design: Design, conditions: Conditions, n: int, seed: int, index: int
    ) -> None:
        world, rng = world_for(problem, design, n, seed, index), generator(seed, index, "conditions")
        self.world, self._design, self._shifts = _as_seen(problem, design, world), design, conditions.shifts(n)
        luck = rng.random((len(world.units), len(design.arms) if design.traits.repeats else 1))
        self._lost = luck < conditions.dropout_chances(design, world.units.x)
        self._seed = int(rng.integers(2**63))

    def to(self, data: Data) -> Respond:
        """For a study that tells its oldest pending unit first."""
        return lambda row, arm: self(row, arm, len(data.runs) - len(data.pending))

    def __call__(self, row: int, arm: int, place: int) -> tuple[int, Values | None]:
        """For the unit that was enrolled at this `place`, counted from 0."""
        world, shift = self.world, self._shifts[place]
        arm = arm if self._design.assigns or world.natural_arm is None else int(world.natural_arm[row])
        if self._lost[row, arm]:
            return arm, None
        if not shift:
            return arm, world.outcomes[row, arm]
        family, means = self._design.family, world.means[[row]]
        rng, shifted = generator(self._seed, row, "drift"), np.clip(means + shift, *family.bounds)
        return arm, family.draw(rng, shifted, lambda: world.outcomes[[row]] - means)[0, arm]

    def averaged(self, size: int) -> World:
        """The world with its means averaged over the first `size` units' drift, which a bound can cut short."""
        if not self._shifts.any():
            return self.world

        def average(means: Floats) -> Floats:
            return np.asarray(sum(np.clip(means + s, *self._design.family.bounds) for s in self._shifts[:size]) / size)

        outside = self.world.population_means
        outside = None if outside is None else average(outside)
        return replace(self.world, means=average(self.world.means), population_means=outside)


def world_for(problem: AnyProblem, design: Design, n: int, seed: int, index: int) -> World:
    """The same for every method and model, so that comparisons are paired."""
    world = problem.world(generator(seed, index, "world"), design, n)
    if design.traits.repeats:  # The truth is what running the whole pool would give, noise and all.
        means = world.outcomes.reshape(*world.means.shape, -1)[..., 0]
        world = replace(world, means=means, population=None, population_means=None)
    if n > len(world.units) * (len(design.arms) if design.traits.repeats else 1):
        raise AceError(f"n is {n}, but the problem {problem.name!r} has only {len(world.units)} units.")
    if problem.history is not None:
        check_takes_history(design, world.units.x.shape[1])
        if world.history is None:
            raise AceError(f"The problem {problem.name!r} makes its own worlds, and gives them no history.")
    if not design.assigns and world.natural_arm is None:
        raise AceError(f"The {design.scenario!r} scenario needs a propensity, and {problem.name!r} has none.")
    return world


def replicate(
    problem: AnyProblem,
    design: Design,
    n: int,
    seed: int,
    index: int,
    estimators: Sequence[AnyEstimator] = (None,),
    looks: Sequence[int] = (),
    redraw_warmup: bool = False,
    level: float = 0.95,
    coins: int = 0,
    conditions: Conditions = IDEAL,
    metrics: Metrics | None = None,
) -> Replication:
    """Replication number `index`, estimated after each of `looks` units and at the end. None is the default estimator.

    `redraw_warmup` draws an observed warm-up until it holds three treated units, as the authors' scripts do and a
    live study cannot. Other `coins` give the method other random numbers in the same world.
    """
    respond = Responses(problem, design, conditions, n, seed, index)
    world = respond.world
    engine = start(design, (seed << 32 | index) + (coins << 256), world.units, world.population, world.score)
    data, taken = engine.data, []
    if redraw_warmup and not design.assigns and design.warms_up:
        assert world.natural_arm is not None and design.warmup is not None
        for row in redrawn_warmup(generator(seed, index, "warm-up"), world.natural_arm, min(design.warmup, n)):
            data.add(row, int(world.natural_arm[row]), world.outcomes[row, world.natural_arm[row]], OWN)
    chosen = [estimator_named(estimator, design) for estimator in estimators]
    with one_thread():
        for size in sorted({*looks, n}):
            ended = _ended_at(size, engine, respond, conditions)
            taken.append(look_at(respond.averaged(size), ended, chosen, level, metrics))
            if len(data.runs) < size < n:
                taken[-1].assigned.extend([ended.data.runs.row.tolist(), ended.data.runs.arm.tolist()])
    data = ended.data
    rows = data.runs.row.copy()
    arms = data.runs.arm.copy() if design.assigns or world.natural_arm is None else world.natural_arm[rows]
    means = world.means[rows]
    if (shifts := conditions.shifts(n)[:, None]).any():  # Arms that drift to a bound no longer differ.
        means = np.clip(means, *(bound - shifts for bound in design.family.bounds))
    gains = design.sign * means
    regret = gains.max(axis=1) - gains[np.arange(n), arms]
    own_rule = data.decisions.own_rule and bool(taken[-1].truths) and not design.traits.counts_regret
    return Replication(
        rows, arms, taken, total_effect(means, arms), regret, None, bool(len(data.decisions.plan)), own_rule
    )


def _ended_at(size: int, engine: Engine, respond: Responses, conditions: Conditions) -> Engine:
    """The study had it stopped at `size` units and awaited their outcomes. The study itself can go on."""
    units, batch, delay = respond.world.units, conditions.batch, conditions.delay
    if batch == 1 and engine.design.allocator.needs_batches:
        batch = size + 1  # Each look is then a study of its own.
    advance(engine, units, size - (size - len(engine.data.runs)) % batch, respond.to(engine.data), batch, delay)
    if len(engine.data.runs) < size or engine.data.pending:
        data, fit = engine.data, engine.fit
        engine = Engine(engine.design, engine.seed, deepcopy(data, {id(data.family): data.family}))
        engine.fit = fit
        advance(engine, units, size, respond.to(engine.data), batch, delay)
        _tell(engine.data, respond.to(engine.data), 0)
    return engine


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


def example_study(problem: AnyProblem, design: Design, n: int, seed: int, conditions: Conditions = IDEAL) -> Engine:
    """One simulated study kept whole, so that what it came to believe can be drawn."""
    respond = Responses(problem, design, conditions, n, seed, 0)
    engine = start(design, seed, respond.world.units, respond.world.population, respond.world.score)
    return _ended_at(n, engine, respond, conditions)


def _as_seen(problem: AnyProblem, design: Design, world: World) -> World:
    history = world.history
    if isinstance(problem, TableProblem):
        world = replace(world, units=problem.seen(world.units, design))
        history = history and replace(history, x=history.x[:, problem.positions(design)])
    return world if history is None else replace(world, score=history.score)


def look_at(
    world: World, engine: Engine, estimators: Sequence[Estimator], level: float, metrics: Metrics | None
) -> Look:
    """The truth about the enrolled units includes those that dropped out, so a bias from their loss shows."""
    design, data, units, means = engine.design, engine.data, world.population, world.population_means
    if units is None or means is None:
        units, means = world.units.take(slice(len(data.units))), world.means[: len(data.units)]
    rows, weights = data.runs.row, _true_weights(design, units)
    effects = {each.name: estimates(design, data, level, each) for each in estimators}
    truths = {
        each.name: design.contrast_matrix @ (_true_weights(design, world.units.take(rows)) @ world.means[rows])
        for each in estimators
        if each.about_enrolled
    }
    look, first = Look(len(rows), design.contrast_matrix @ (weights @ means), effects, truths), next(iter(effects), "")
    study = Finished(engine, level, effects.get(first, []), look.truth_of(first), units.x, weights, means)
    return replace(look, metrics=measure(metrics, study)) if metrics else look


def _true_weights(design: Design, units: Units) -> Floats:
    """The estimand's weights by the true propensity."""
    if design.estimand != "ate" and units.propensity is not None:
        design = replace(design, propensity=KNOWN_PROPENSITY)
    return known_weights(design, units)
