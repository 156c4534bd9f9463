"""Looking more than once, and testing by replay: the confidence sequence and the randomisation test."""

from contextlib import suppress

import numpy as np

from ace_py.allocation.engine import Engine
from ace_py.errors import AceError
from ace_py.estimators.bandit import aipw_of
from ace_py.gp.linalg import one_thread
from ace_py.inference.effects import estimates
from ace_py.inference.randomisation import randomisation_test
from ace_py.simulation.catalogue import named_problem
from ace_py.simulation.loop import world_for
from ace_py.simulation.setup import design_for
from benchmarks.markdown import table
from benchmarks.replications import REPLICATIONS, columns, on_all_cores, share

TITLE = "The confidence sequence and the randomisation test"
SEQUENCES = {
    "sequence, normal bandit": ("gaussian:0,0.3", "bandit", "thompson", 200, 10),
    "sequence, binary bandit": ("bernoulli:0.1,0.2", "bandit", "thompson", 400, 20),
    "sequence, arrivals": ("skewed", "arrivals", "ace", 100, 10),
}
"""The problem, scenario, method, units and batch."""
TESTS = {
    "level, bandit": ("gaussian:0,0", "bandit", "thompson", 40, 4, 0.0, 19),
    "level, arrivals": ("skewed", "arrivals", "ace", 30, 15, 0.0, 19),
    "level, 100 arrivals": ("skewed", "arrivals", "ace", 100, 25, 0.0, 19),
    "level, 400 arrivals": ("skewed", "arrivals", "ace", 400, 200, 0.0, 19),
    "power, arrivals": ("linear", "arrivals", "ace", 30, 15, 0.9, 59),
    "power, 100 arrivals": ("linear", "arrivals", "ace", 100, 25, 0.45, 59),
    "power, 400 arrivals": ("linear", "arrivals", "ace", 400, 200, 0.22, 59),
}
"""Also every unit's effect, and the replays."""
FEWER = {"power, 400 arrivals": 300}
"""The studies in a cell where each takes seconds."""
CELLS = (*SEQUENCES, *TESTS)


def _steps(name, scenario, method, n, batch, index, effect=None):
    """Yields the engine, and the mean effect over its units, after each batch. An `effect` replaces the problem's."""
    problem = named_problem(name)
    design = design_for(problem, scenario, method=method, better="higher")
    world = world_for(problem, design, n, 1, index)
    engine = Engine.start(design, index, world.units if design.chooses else world.units.take(slice(0)))
    for start in range(0, n, batch):
        rows = (
            None if design.chooses else engine.data.units.append(world.units.take(slice(start, start + batch))).tolist()
        )
        for row, arm, *_ in engine.decide_all(rows, batch):
            engine.data.record(
                row, world.outcomes[row, arm] if effect is None else world.outcomes[row, 0] + effect * arm
            )
        yield engine, np.diff(world.means[engine.data.completed]).mean()


def _always_covered(index, *case):
    held = np.ones(2)
    for engine, truth in _steps(*case, index):
        with suppress(AceError):  # Too early for any interval, so none can miss.
            found = aipw_of(engine.design, engine.data)
            held *= [each.lower <= truth <= each.upper for each in found.sequence(0.95) + found.effects(0.95)]
    return dict(zip(["sequence", "fixed"], held.tolist(), strict=True))


def _rejected(index, *case):
    *study, effect, draws = case
    *_, (engine, _) = _steps(*study, index, effect)
    # Once a twentieth of the replays have been as extreme, the rest cannot change the verdict at 5%.
    test = randomisation_test(engine.design, engine.data, engine.seed, draws, jobs=1, enough=(draws + 1) // 20)
    (model,) = estimates(engine.design, engine.data, estimator="model")
    return {"test": float(test.p_value <= 0.05), "model": float(model.p_value <= 0.05)}


def replication(cell, index):
    """One study: whether each interval covered at every look, or whether each test rejected."""
    with one_thread():
        return _always_covered(index, *SEQUENCES[cell]) if cell in SEQUENCES else _rejected(index, *TESTS[cell])


def section(run=on_all_cores):
    """`run(replication, cell, count)` gives a cell's results."""

    def row(cell, case):
        results = run(replication, cell, FEWER.get(cell, REPLICATIONS))
        return *case, f"{len(results):,}", *map(share, columns(results).values())

    sequences, tests = ([row(*each) for each in cells.items()] for cells in (SEQUENCES, TESTS))
    study = ["Problem", "Scenario", "Method", "Units", "Batch"]
    return (
        "The first table gives the share of studies in which the 95% interval covered at every look, looking after "
        "each batch. Shares are given with their Monte Carlo errors.\n\n"
        f"{table([*study, 'Studies', 'Sequence', 'Fixed interval'], sequences)}\n\n"
        "The second gives the rejections at 5% by the randomisation test and by the model's interval, in the same "
        "studies. Every unit has the same effect. More replays, as the test makes by default, give a little more "
        "power.\n\n" + table([*study, "Effect", "Replays", "Studies", "Test", "Model"], tests)
    )
