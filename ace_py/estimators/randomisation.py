"""A randomisation test: run the design again with new coins, as if no arm made any difference to anyone."""

from dataclasses import dataclass

import numpy as np

from ace_py import checks
from ace_py.allocation.coin import TIE, generator
from ace_py.allocation.engine import Engine
from ace_py.data import Change, Data
from ace_py.design import Design
from ace_py.errors import AceError
from ace_py.estimators.aipw import AipwScores
from ace_py.estimators.base import Contrasts
from ace_py.estimators.follow_up import FollowUp
from ace_py.estimators.least_squares import LeastSquares
from ace_py.maths.prognosis import Score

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


def randomisation_test(design: Design, data: Data, seed: int, draws: int = DRAWS) -> RandomisationTest:
    """The share of replays, the study itself counted as one, whose statistic is at least the study's."""
    draws = checks.number("draws", draws, MOST_DRAWS, lowest=1, whole=True)
    found, follow_up = AipwScores(design, data), FollowUp(data)
    if follow_up.losses_depend_on_arm:
        raise AceError(
            "Clearly more outcomes are missing in one arm than in another, so other coins would have given other "
            "outcomes, and the design cannot be run again. Tell the missing outcomes first."
        )
    observed = _statistic(design, data, follow_up.due)
    seeds = generator(seed, 0, "replays").integers(2**63, size=draws).tolist()
    as_extreme = sum(
        _statistic(design, replay(design, data, other), follow_up.due) >= observed * (1 - TIE) for other in seeds
    )
    exact = not (design.chooses or follow_up.depends_on_arm) and _repeats(design, data, seed)
    p_value = (1 + as_extreme) / (1 + draws)
    return RandomisationTest(p_value, observed, draws, exact, found.n, found.population, found.left_out)


def replay(design: Design, data: Data, seed: int, own_coins: bool = False) -> Data:
    """The same units and outcomes under another seed. Each decision knows only what the study knew at that time."""
    (given, corrections), again = data.as_first_given(), design.new_data(data.columns)
    again.seeds = dict(data.seeds) if own_coins else {}
    named = np.array(sorted(data.probabilities), np.intp) if design.chooses else None
    engine, order = Engine(design, seed, again, named), list(data.probabilities)
    for place, (kind, row, arm, values) in enumerate(data.changes):
        if kind == "append":
            again.append(given.take(slice(row, arm)), bool(data.member[row]))
        elif kind == "enrol":
            if row not in again.enrolled:
                engine.decide_all(order[again.step : again.step + data.together.get(again.step, 1)])
        elif kind in ("withdraw", "forfeit", "exclude", "reinstate"):
            getattr(again, kind)(row)
        elif kind == "correct":
            again.correct(row, corrections.pop(0))
        elif kind == "recode":
            engine.fit = None
        elif kind == "set_score":
            again.set_score(_score_in_last_columns(data.changes[place:]))
            engine.fit = None
        elif kind == "set_population":
            assert data.population is not None
            again.set_population(data.population)
        elif kind == "add":
            again.add(row, arm, values, int(data.source[row]))
        elif kind == "include":
            again.include(row, arm, values)
        else:
            getattr(again, kind)(row, values, None if row in data.probabilities else arm)
    return again


def _score_in_last_columns(changes: list[Change]) -> Score | None:
    """A replay has the study's last columns throughout, so a score of earlier ones gives way to its successor."""
    start = max((place for place, change in enumerate(changes) if change.kind == "recode"), default=0)
    return next((change.values for change in changes[start:] if change.kind == "set_score"), None)


def _repeats(design: Design, data: Data, seed: int) -> bool:
    """Whether the replays are of the design that was really run. They are not if an earlier version began it."""
    again = replay(design, data, seed, own_coins=True).probabilities
    return bool(np.allclose(list(data.probabilities.values()), list(again.values()), 0, 1e-6))


def _statistic(design: Design, data: Data, due: int) -> float:
    try:
        if design.cluster:
            effects = LeastSquares("difference", adjusts=False).estimate(design, data, Contrasts.of(design), 0.95)
            return max(abs(effect.value / effect.se) for effect in effects)
        found = AipwScores(design, data, due).intervals(design.contrast_matrix, 0.95)[0]
    except AceError:  # These coins left an arm nearly empty, which is no evidence of an effect.
        return 0.0
    return float(np.abs(found.value / found.se).max())
