"""A randomisation test: run the design again with new coins, as if no arm made any difference to anyone."""

from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from functools import partial
from math import ceil
from pickle import PicklingError
from time import perf_counter

import numpy as np

from ace_py import checks
from ace_py.allocation.coin import TIE, generator
from ace_py.allocation.engine import Engine
from ace_py.data import Change, Data
from ace_py.design import Design
from ace_py.errors import AceError
from ace_py.estimators.aipw import AipwScores, aipw_of
from ace_py.estimators.efficient import EfficientAipw, Predictions, randomised_rows
from ace_py.estimators.follow_up import FollowUp
from ace_py.limits import MOST_JOBS
from ace_py.maths.prognosis import Score
from ace_py.progress import progress_bar

DRAWS = 199
MOST_DRAWS = 100_000
LEAST_AS_EXTREME = 10
_SLOW_SECONDS = 10
"""In all. Below this, starting other processes would cost more than it saved."""


@dataclass(frozen=True)
class RandomisationTest:
    """A test that every unit would have had the same outcome under every arm."""

    p_value: float
    statistic: float
    """The largest AIPW estimate among the contrasts, in standard errors and without its sign."""
    draws: int
    """The replays that were made."""
    exact: bool
    """False if other coins might have led to other units (in a pool) or to other waits for the outcomes."""
    n: int
    population: str
    left_out: int


def randomisation_test(
    design: Design, data: Data, seed: int, draws: int = DRAWS, jobs: int | None = None, progress: bool = False
) -> RandomisationTest:
    """The share of replays, the study itself counted as one, whose statistic is at least the study's.

    It stops once enough have been, and the share among the replays so far is then exact (Besag and Clifford, 1991).
    """
    draws = checks.number("draws", draws, MOST_DRAWS, lowest=1, whole=True)
    jobs = None if jobs is None else checks.number("jobs", jobs, MOST_JOBS, lowest=1, whole=True)
    found, follow_up = aipw_of(design, data), FollowUp(data)
    if follow_up.losses_depend_on_arm:
        raise AceError(
            "Clearly more outcomes are missing in one arm than in another, so other coins would have given other "
            "outcomes, and the design cannot be run again. Tell the missing outcomes first."
        )
    predictions = None if design.traits.counts_regret else _blind_predictions(design, data)
    statistic = partial(_statistic, design, follow_up.due, predictions)
    observed, enough = statistic(data), max(LEAST_AS_EXTREME, -(-(draws + 1) // 20))
    seeds = generator(seed, 0, "replays").integers(2**63, size=draws).tolist()
    made = as_extreme = 0
    with progress_bar(draws, 0, progress, "replay") as bar:
        for other in _in_order(
            partial(_replayed, statistic, design, data),
            seeds,
            jobs,
            design.has_own_method or not isinstance(design.model, str),
        ):
            made, as_extreme = made + 1, as_extreme + (other >= observed * (1 - TIE))
            bar.update()
            if as_extreme == enough:
                break
    exact = not (design.chooses or follow_up.depends_on_arm) and _repeats(design, data, seed)
    p_value = enough / made if as_extreme == enough else (1 + as_extreme) / (1 + draws)
    return RandomisationTest(p_value, observed, made, exact, found.n, found.population, found.left_out)


def _in_order(task: Callable[[int], float], seeds: list[int], jobs: int | None, plugged: bool) -> Iterator[float]:
    """Results come in the order of the seeds, so that when the test stops cannot depend on which finished first."""
    from joblib import Parallel, cpu_count, delayed

    began = perf_counter()
    yield task(seeds[0])
    seconds = perf_counter() - began
    if jobs is None:  # A plug-in may not survive the journey to another process.
        jobs = 1 if plugged or seconds * len(seeds) < _SLOW_SECONDS else cpu_count()
    if (jobs := min(jobs, len(seeds) - 1)) <= 1:
        yield from map(task, seeds[1:])
        return
    parallel, size = Parallel(jobs, backend="loky", mmap_mode="c"), jobs * min(ceil(1 / seconds), 20)
    for start in range(1, len(seeds), size):
        try:
            yield from parallel(map(delayed(task), seeds[start : start + size]))
        except (PicklingError, BrokenExecutor):
            raise AceError("A worker was lost, or a plug-in cannot be sent to other processes. Use one job.") from None


def _blind_predictions(design: Design, data: Data) -> Predictions:
    """From the model with made-up arms. They are the same whatever the coins did, so one fit serves every replay."""
    rows, blind = randomised_rows(data), data.seen_as(data.family)
    # This refuses too few outcomes by the real arms' names.
    EfficientAipw(design, data, predictions=Predictions(np.zeros((len(rows), data.arms)))).linear(
        design.contrast_matrix
    )
    told = [row for row in data.probabilities if data.is_completed[row]]
    blind.arm, blind.pending, blind.dropped = data.arm.copy(), {}, set()
    blind.probabilities = {row: data.probabilities[row] for row in told}
    blind.arm[told] = np.arange(len(told)) % data.arms
    means = Predictions.of(design, blind, rows).means
    return Predictions(np.broadcast_to(means.mean(axis=1, keepdims=True), means.shape))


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


def _statistic(design: Design, due: int, predictions: Predictions | None, data: Data) -> float:
    try:
        if predictions is None:
            effects = AipwScores(design, data, due).effects(0.95)
        else:
            effects = EfficientAipw(design, data, due=due, predictions=predictions).effects(0.95)
    except AceError:  # These coins left an arm nearly empty, which is no evidence of an effect.
        return 0.0
    return max(abs(effect.value / effect.se) for effect in effects)


def _replayed(statistic: Callable[[Data], float], design: Design, data: Data, seed: int) -> float:
    return statistic(replay(design, data, seed))
