"""Inference from the logged probabilities: AIPW, the confidence sequence and the randomisation test."""

import numpy as np

from ace_py.allocation.engine import Engine
from ace_py.errors import AceError
from ace_py.estimators.aipw import AipwScores
from ace_py.estimators.randomisation import randomisation_test
from ace_py.simulation.catalogue import named_problem
from ace_py.simulation.loop import world_for
from ace_py.simulation.setup import design_for
from benchmarks.markdown import table, verdict

TITLE = "Inference from the logged probabilities"
REPLICATIONS = 300
SIZES = (15, 30, 100)
TEST_DRAWS = 19
MARGIN = 2 * np.sqrt(0.05 * 0.95 / REPLICATIONS)


def _steps(name, scenario, method, n, index, null=False, batch=1):
    """Yields the engine, and the mean effect over its units, after each batch's outcomes."""
    problem = named_problem(name)
    design = design_for(problem, scenario, method=method, better="higher")
    world = world_for(problem, design, n, 1, index)
    engine = Engine.start(design, index, world.units if design.chooses else world.units.take(slice(0)))
    for start in range(0, n, batch):
        rows = [None] * batch if design.chooses else engine.data.append(world.units.take(slice(start, start + batch)))
        for row, arm, _, _ in [engine.decide(row) for row in rows]:
            engine.data.record(row, world.outcomes[row, 0 if null else arm])
        yield engine, np.diff(world.means[engine.data.completed]).mean()


def _coverage(name, scenario):
    covered = {size: [] for size in SIZES}
    for index in range(REPLICATIONS):
        for engine, truth in _steps(name, scenario, "ace", max(SIZES), index):
            if engine.data.step in covered:
                (effect,) = AipwScores(engine.design, engine.data).effects(0.95)
                covered[engine.data.step].append(effect.lower <= truth <= effect.upper)
    shares = [np.mean(hits) for hits in covered.values()]
    return name, scenario, *(f"{share:.1%}" for share in shares), verdict(min(shares) >= 0.93 - MARGIN)


def _always_covered(name, scenario, method, n, batch):
    held = np.ones((REPLICATIONS, 2), bool)
    for index in range(REPLICATIONS):
        for engine, truth in _steps(name, scenario, method, n, index, batch=batch):
            try:
                found = AipwScores(engine.design, engine.data)
            except AceError:  # Too early for any interval, so none can miss.
                continue
            held[index] &= [each.lower <= truth <= each.upper for each in found.sequence(0.95) + found.effects(0.95)]
    sequence, fixed = held.mean(axis=0)
    return name, method, n, batch, f"{sequence:.1%}", f"{fixed:.1%}", verdict(sequence >= 0.95 - MARGIN)


def _size(name, scenario, method, n, batch):
    rejected = []
    for index in range(REPLICATIONS):
        *_, (engine, _) = _steps(name, scenario, method, n, index, null=True, batch=batch)
        rejected.append(randomisation_test(engine.design, engine.data, engine.seed, TEST_DRAWS).p_value <= 0.05)
    size = np.mean(rejected)
    return name, scenario, method, n, batch, f"{size:.1%}", verdict(size <= 0.05 + MARGIN)


def section():
    coverage = [
        _coverage(*case)
        for case in (
            ("unequal-noise", "arrivals"),
            ("skewed", "arrivals"),
            ("binary", "arrivals"),
            ("subgroup", "pool"),
        )
    ]
    sequences = [
        _always_covered(*case)
        for case in (
            ("gaussian:0,0.3", "bandit", "thompson", 200, 1),
            ("bernoulli:0.1,0.2", "bandit", "thompson", 1000, 20),
            ("skewed", "arrivals", "minimisation", 60, 3),
        )
    ]
    sizes = [
        _size(*case)
        for case in (
            ("gaussian:0,0", "bandit", "thompson", 40, 4),
            ("skewed", "arrivals", "minimisation", 16, 1),
            ("linear", "pool", "ace", 16, 4),
        )
    ]
    return (
        f"{REPLICATIONS} replications each (Monte Carlo error 1.3 points). Coverage of AIPW's 95% interval for the "
        "mean effect over the randomised units, with the default design:\n\n"
        f"{table(['Problem', 'Scenario', *(f'{size} units' for size in SIZES), 'Target 93%'], coverage)}\n\n"
        "Studies in which the interval covered at every look, looking after each batch:\n\n"
        f"{table(['Problem', 'Method', 'Units', 'Batch', 'Sequence', 'Fixed interval', 'Target 95%'], sequences)}\n\n"
        f"Rejections at 5% by the randomisation test with {TEST_DRAWS} draws, when no arm has any effect:\n\n"
        + table(["Problem", "Scenario", "Method", "Units", "Batch", "Rejected", "Target 5%"], sizes)
    )
