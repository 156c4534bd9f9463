"""Looking more than once, and testing by replay: the confidence sequence and the randomisation test."""

from contextlib import suppress

import numpy as np

from ace_py.allocation.engine import Engine
from ace_py.errors import AceError
from ace_py.estimators.aipw import aipw_of
from ace_py.estimators.randomisation import randomisation_test
from ace_py.estimators.registry import estimates
from ace_py.maths.linalg import one_thread
from ace_py.simulation.catalogue import named_problem
from ace_py.simulation.loop import world_for
from ace_py.simulation.setup import design_for
from benchmarks.markdown import table

TITLE = "The confidence sequence and the randomisation test"
REPLICATIONS = 100
TEST_DRAWS, POWER_DRAWS, POWER_REPLICATIONS = 19, 59, 80


def _steps(name, scenario, method, n, index, batch, effect=None):
    """Yields the engine, and the mean effect over its units, after each batch. An `effect` replaces the problem's."""
    problem = named_problem(name)
    design = design_for(problem, scenario, method=method, better="higher")
    world = world_for(problem, design, n, 1, index)
    engine = Engine.start(design, index, world.units if design.chooses else world.units.take(slice(0)))
    for start in range(0, n, batch):
        rows = None if design.chooses else engine.data.append(world.units.take(slice(start, start + batch))).tolist()
        for row, arm, _, _ in engine.decide_all(rows, batch):
            engine.data.record(
                row, world.outcomes[row, arm] if effect is None else world.outcomes[row, 0] + effect * arm
            )
        yield engine, np.diff(world.means[engine.data.completed]).mean()


def _always_covered(name, scenario, method, n, batch):
    held = np.ones((REPLICATIONS, 2), bool)
    for index in range(REPLICATIONS):
        for engine, truth in _steps(name, scenario, method, n, index, batch):
            with suppress(AceError):  # Too early for any interval, so none can miss.
                found = aipw_of(engine.design, engine.data)
                held[index] &= [e.lower <= truth <= e.upper for e in found.sequence(0.95) + found.effects(0.95)]
    return name, method, n, batch, *(f"{share:.1%}" for share in held.mean(axis=0))


def _rejections(name, scenario, method, n, batch, effect=0.0):
    replications, draws = (POWER_REPLICATIONS, POWER_DRAWS) if effect else (REPLICATIONS, TEST_DRAWS)
    rejected = []
    for index in range(replications):
        *_, (engine, _) = _steps(name, scenario, method, n, index, batch, effect)
        test = randomisation_test(engine.design, engine.data, engine.seed, draws, jobs=1)
        (model,) = estimates(engine.design, engine.data, estimator="model")
        rejected.append((test.p_value <= 0.05, model.p_value <= 0.05))
    return name, scenario, method, n, effect, replications, draws, *(f"{s:.1%}" for s in np.mean(rejected, axis=0))


def section():
    with one_thread():
        sequences = [
            _always_covered(*case)
            for case in (
                ("gaussian:0,0.3", "bandit", "thompson", 200, 5),
                ("bernoulli:0.1,0.2", "bandit", "thompson", 400, 20),
                ("skewed", "arrivals", "ace", 100, 10),
            )
        ]
        tests = [
            _rejections(*case)
            for case in (
                ("gaussian:0,0", "bandit", "thompson", 40, 4),
                ("skewed", "arrivals", "ace", 16, 8),
                ("linear", "arrivals", "random", 60, 60, 0.6),
            )
        ]
    return (
        f"Of {REPLICATIONS} studies (Monte Carlo error 2.2 points), those in which the 95% interval covered at every "
        "look, looking after each batch:\n\n"
        f"{table(['Problem', 'Method', 'Units', 'Batch', 'Sequence', 'Fixed interval'], sequences)}\n\n"
        "Rejections at 5% by the randomisation test and by the model's interval, in the same studies. Every unit has "
        "the same effect. The Monte Carlo error is 2.2 points with no effect, and up to 6 with one.\n\n"
        + table(["Problem", "Scenario", "Method", "Units", "Effect", "Studies", "Draws", "Test", "Model"], tests)
    )
