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
from ace_py.allocation.coin import TIE, draw_arm, generator
from ace_py.allocation.engine import Engine
from ace_py.data.data import Change, Data
from ace_py.design.design import Design
from ace_py.errors import AceError, AceWarning
from ace_py.estimators.aipw import EfficientAipw, Predictions
from ace_py.estimators.analysed import randomised_rows
from ace_py.estimators.bandit import AipwScores, aipw_of
from ace_py.estimators.propensity import known_weights
from ace_py.gp.linalg import Floats, Ints
from ace_py.limits import MOST_JOBS
from ace_py.models.prognosis import Score
from ace_py.progress import progress_bar

DRAWS = 199
MOST_DRAWS = 100_000
LEAST_AS_EXTREME = 10
PLAIN = 1e-5
"""A p-value from the logged chances that is below this needs no replay."""
_STAKES = np.array([-32, -16, -8, 8, 16, 32])
"""Times 1 / sqrt(units). They suit effects of 4 to 16 standard errors, and a larger one wins with any of them."""
_MOST_RESIDUAL = 3.0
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
    """False if other coins might have led to other units (in a pool), another look or other losses."""
    n: int
    population: str
    left_out: int
    notes: tuple[AceWarning, ...] = ()


def randomisation_test(
    design: Design,
    data: Data,
    seed: int,
    draws: int | None = None,
    jobs: int | None = None,
    progress: bool = False,
    enough: int | None = None,
) -> RandomisationTest:
    """The share of replays, the study itself counted as one, whose statistic is at least the study's.

    It stops once `enough` have been, and the share so far is then exact (Besag and Clifford, 1991). Unless `draws` is
    given, ten are enough, and it makes no replay at all if the logged chances make the effect plain.
    """
    most = DRAWS if draws is None else checks.number("draws", draws, MOST_DRAWS, lowest=1, whole=True)
    jobs = None if jobs is None else checks.number("jobs", jobs, MOST_JOBS, lowest=1, whole=True)
    found = aipw_of(design, data)
    blind = _with_made_up_arms(data)
    predictions = None if design.traits.counts_regret else _blind_predictions(design, data, blind)
    statistic = partial(_statistic, design, predictions)
    observed = statistic(data)
    bet = _Bet.of(design, data, blind, predictions) if draws is None else None
    exact = not design.chooses
    units = found.n, found.population, found.left_out
    if bet and (p_value := bet.p_value(data, seed)) <= PLAIN:
        return RandomisationTest(p_value, observed, 0, exact, *units)
    seeds = generator(seed, 0, "replays").integers(2**63, size=most).tolist()
    made, as_extreme, enough = 0, 0, enough or (LEAST_AS_EXTREME if draws is None else most + 1)
    plugged = design.has_own_method or not isinstance(design.model, str)
    with progress_bar(most, 0, progress, "replay") as bar:
        for other in _in_order(partial(_replayed, statistic, bet, design, data), seeds, jobs, plugged):
            made, as_extreme = made + 1, as_extreme + (other >= observed * (1 - TIE))
            bar.update()
            if as_extreme == enough:
                break
    p_value = enough / made if as_extreme == enough else (1 + as_extreme) / (1 + most)
    return RandomisationTest(p_value, observed, made, exact and _repeats(design, data, seed), *units)


@dataclass(frozen=True)
class _Bet:
    """A bet on each unit's arm, made with all the outcomes in view. If arms change nothing, they foretell no coin.

    Each arm's logged chance p is tilted to q, in proportion to p exp(stake x coefficient x residual). The product of
    q / p over the arms that were drawn has a mean of 1, so one over it is a p-value, by Markov's inequality.
    """

    rows: Ints
    residuals: Floats
    tilts: Floats
    """Each stake times each contrast: (bets, arms)."""

    @classmethod
    def of(cls, design: Design, data: Data, blind: Data, predictions: Predictions | None) -> "_Bet":
        rows = randomised_rows(data)
        known = data.is_completed[rows]
        residuals = blind.response(rows[known]) - (0.0 if predictions is None else predictions.means[known, 0])
        residuals = (residuals - residuals.mean()) * known_weights(design, data.units(rows[known]))
        residuals = np.clip(residuals / (residuals.std() or 1.0), -_MOST_RESIDUAL, _MOST_RESIDUAL)
        contrasts = design.contrast_matrix / np.ptp(design.contrast_matrix, axis=1, keepdims=True)
        return cls(rows[known], residuals, np.kron(_STAKES[:, None], contrasts) / np.sqrt(len(residuals)))

    def p_value(self, data: Data, seed: int) -> float:
        """It is 1 unless every arm came from its own coin with the logged chances. In blocks or clusters, few do."""
        from scipy.special import logsumexp

        for step, (row, chances) in enumerate(data.probabilities.items()):
            if draw_arm(data.seeds.get(step, seed), step, chances) != data.arm[row]:
                return 1.0
        chances = np.array([data.probabilities[row] for row in self.rows.tolist()])
        gains = [
            tilt[data.arm[self.rows]] @ self.residuals
            - logsumexp(np.outer(self.residuals, tilt), axis=1, b=chances).sum()
            for tilt in self.tilts
        ]
        return float(np.exp(np.clip(np.log(len(gains)) - logsumexp(gains), -700, 0)))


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


def _with_made_up_arms(data: Data) -> Data:
    """What is found from this view is the same whatever the coins did, so it serves every replay."""
    blind, told = data.seen_as(data.family), [row for row in data.probabilities if data.is_completed[row]]
    blind.arm, blind.pending, blind.dropped = data.arm.copy(), {}, set()
    blind.probabilities = {row: data.probabilities[row] for row in told}
    blind.arm[told] = np.arange(len(told)) % data.arms
    return blind


def _blind_predictions(design: Design, data: Data, blind: Data) -> Predictions:
    rows = randomised_rows(data)
    EfficientAipw(design, data).check_outcomes(design.contrast_matrix)  # By the real arms' names.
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
                if again.step in data.planned_at:
                    engine.freshen()
                engine.decide_all(order[again.step : again.step + data.together.get(again.step, 1)])
        elif kind in ("withdraw", "exclude", "reinstate"):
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
        elif kind != "add_arm":  # It came before any assignment, and the design has the arm.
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


def _statistic(design: Design, predictions: Predictions | None, data: Data) -> float:
    try:
        if predictions is None:
            effects = AipwScores(design, data).effects(0.95)
        else:
            effects = EfficientAipw(design, data, predictions=predictions).effects(0.95)
    except AceError:  # These coins left an arm nearly empty, which is no evidence of an effect.
        return 0.0
    return max(abs(effect.value / effect.se) for effect in effects)


def _replayed(statistic: Callable[[Data], float], bet: _Bet | None, design: Design, data: Data, seed: int) -> float:
    """A replay that would have been plain outranks a study that was not, which pays for the chance to stop there."""
    again = replay(design, data, seed)
    return np.inf if bet and bet.p_value(again, seed) <= PLAIN else statistic(again)
