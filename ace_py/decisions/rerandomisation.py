"""A randomisation test: run the design again with new coins, as if no arm made any difference to anyone."""

from dataclasses import dataclass

import numpy as np

from ace_py.decisions import checks
from ace_py.decisions.belief import population_of
from ace_py.decisions.coin import TIE, generator
from ace_py.decisions.engine import Engine
from ace_py.decisions.randomised import Randomised
from ace_py.errors import AceError

DRAWS = 199
MOST_DRAWS = 100_000


@dataclass(frozen=True)
class RandomisationTest:
    """A test that every unit would have had the same outcome under every arm."""

    p_value: float
    statistic: float
    """The largest AIPW estimate among the contrasts, in standard errors and without its sign."""
    draws: int
    exact: bool
    """False for a pool, where other coins might have led to other units, whose outcomes nobody knows."""
    n: int
    population: str
    left_out: int


def randomisation_test(engine: Engine, draws: int = DRAWS) -> RandomisationTest:
    """The share of replays, the study itself counted as one, whose statistic is at least the study's."""
    draws = checks.number("draws", draws, MOST_DRAWS, lowest=1, whole=True)
    found, observed = Randomised(engine), _statistic(engine)
    seeds = generator(engine.seed, 0, "replays").integers(2**63, size=draws).tolist()
    as_extreme = sum(_statistic(replay(engine, seed)) >= observed * (1 - TIE) for seed in seeds)
    p_value, exact = (1 + as_extreme) / (1 + draws), not engine.design.chooses
    return RandomisationTest(p_value, observed, draws, exact, found.n, found.population, found.left_out)


def replay(engine: Engine, seed: int) -> Engine:
    """The same units and outcomes under another seed. Each decision knows only what the study knew at that time."""
    design, records = engine.design, engine.records
    if design.chooses:
        place = {row: index for index, row in enumerate(records.enrolled)}
        again = Engine(
            design, seed, records.units(np.array(records.enrolled)), population_of(records, engine.population)
        )
    else:
        place = {row: row for row in range(records.size)}
        again = Engine(design, seed, records.units(slice(0)), engine.population)
    for event, row, value in records.history:
        if event == "append":
            if not design.chooses:
                again.add_units(records.units(slice(row, int(value))), bool(records.member[row]))
        elif event == "enrol" and row in records.probabilities:
            again.decide(place[row])
        elif event == "enrol":
            again.records.enrol(place[row], int(value), None)
        elif event == "record":
            again.record(place[row], value)
        elif row in place:
            again.withdraw(place[row])
    return again


def _statistic(engine: Engine) -> float:
    try:
        found = Randomised(engine).intervals(engine.design.contrast_matrix, 0.95)
    except AceError:  # These coins left an arm nearly empty, which is no evidence of an effect.
        return 0.0
    return float(np.abs(found.value / found.se).max())
