"""A randomisation test: run the design again with new coins, as if no arm made any difference to anyone."""

from dataclasses import dataclass

import numpy as np

from ace_py.decisions import checks
from ace_py.decisions.coin import TIE, generator
from ace_py.decisions.engine import Engine
from ace_py.decisions.follow_up import FollowUp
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
    """False if other coins might have led to other units (in a pool) or to other waits for the outcomes."""
    n: int
    population: str
    left_out: int


def randomisation_test(engine: Engine, draws: int = DRAWS) -> RandomisationTest:
    """The share of replays, the study itself counted as one, whose statistic is at least the study's."""
    draws = checks.number("draws", draws, MOST_DRAWS, lowest=1, whole=True)
    found, follow_up = Randomised(engine), FollowUp(engine.records)
    if follow_up.losses_depend_on_arm:
        raise AceError(
            "Clearly more outcomes are missing in one arm than in another, so other coins would have given other "
            "outcomes, and the design cannot be run again. Tell the missing outcomes first."
        )
    observed = _statistic(engine, follow_up.due)
    seeds = generator(engine.seed, 0, "replays").integers(2**63, size=draws).tolist()
    as_extreme = sum(_statistic(replay(engine, seed), follow_up.due) >= observed * (1 - TIE) for seed in seeds)
    exact = not (engine.design.chooses or follow_up.depends_on_arm) and _repeats(engine)
    p_value = (1 + as_extreme) / (1 + draws)
    return RandomisationTest(p_value, observed, draws, exact, found.n, found.population, found.left_out)


def replay(engine: Engine, seed: int) -> Engine:
    """The same units and outcomes under another seed. Each decision knows only what the study knew at that time."""
    design, records = engine.design, engine.records
    given = records.as_given()
    again = Engine(design, seed, given.take(slice(0)), engine.population)
    for event, row, arm, outcome in records.history:
        if event == "append":
            again.add_units(given.take(slice(row, arm)), bool(records.member[row]))
            if design.chooses:
                again.replayed = np.array(sorted(row for row in records.probabilities if row < arm), np.intp)
        elif event == "enrol" and row in records.probabilities:
            again.decide(row)
        elif event == "enrol":
            again.records.enrol(row, arm, None)
        elif outcome is None:
            again.withdraw(row)
        elif event == "add":
            again.add(row, arm, outcome)
        else:
            again.record(row, outcome, None if row in records.probabilities else arm)
    return again


def _repeats(engine: Engine) -> bool:
    """Whether the replays are of the design that was really run. They are not if an earlier version began it."""
    own, again = engine.records.probabilities, replay(engine, engine.seed).records.probabilities
    return bool(np.allclose(list(own.values()), list(again.values()), 0, 1e-6))


def _statistic(engine: Engine, due: int) -> float:
    try:
        found = Randomised(engine, due).intervals(engine.design.contrast_matrix, 0.95)
    except AceError:  # These coins left an arm nearly empty, which is no evidence of an effect.
        return 0.0
    return float(np.abs(found.value / found.se).max())
