"""One simulated bandit kept whole, outcomes and all, so that what it came to believe can be drawn."""

from ace_py.decisions.design import Design
from ace_py.decisions.engine import Engine
from ace_py.simulation.problem import AnyProblem
from ace_py.simulation.replication import world_for


def example_bandit(problem: AnyProblem, design: Design, n: int, seed: int) -> Engine:
    world = world_for(problem, design, n, seed, 0)
    engine = Engine(design, seed, world.units.take(slice(0)), world.population)
    for row in range(n):
        engine.add_units(world.units.take(slice(row, row + 1)))
        engine.record(row, world.outcomes[row, engine.decide(row).arm])
    return engine
