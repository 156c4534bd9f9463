"""A randomisation test: run the design again with new coins, as if no arm made any difference to anyone."""

from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from pickle import PicklingError
from time import perf_counter

import numpy as np
import scipy

from ace_py import checks
from ace_py.allocation.coin import TIE, draw_arm, generator
from ace_py.data.analysis_set import AnalysisSet, analysis_set
from ace_py.data.data import Data
from ace_py.design.design import Design
from ace_py.errors import AceError, AceWarning, TooFewOutcomes, Unavailable
from ace_py.estimators.aipw import CalibratedMeans, Predictions
from ace_py.estimators.bandit import AdaptiveMeans
from ace_py.estimators.propensity import known_weights
from ace_py.estimators.registry import AIPW
from ace_py.gp.linalg import Floats, Ints
from ace_py.inference.effects import Contrasts
from ace_py.inference.means import Fit
from ace_py.limits import MOST_JOBS
from ace_py.progress import progress_bar

Replay = Callable[[int | None], Data]
"""Runs the study again under another seed, or else under its own."""

DRAWS = 199
MOST_DRAWS = 100_000
LEAST_AS_EXTREME = 10
LONG = 1000
"""From so many decisions by a model, a replay takes seconds, so the test also stops once it is plainly significant."""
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
    replay: Replay,
    draws: int | None = None,
    jobs: int | None = None,
    progress: bool = False,
    enough: int | None = None,
) -> RandomisationTest:
    """The share of replays, the study itself counted as one, whose statistic is at least the study's.

    It stops once `enough` have been, and the share so far is then exact (Besag and Clifford, 1991). Unless `draws` is
    given, ten are enough, it makes no replay at all if the logged chances make the effect plain, and a long study's
    test stops if none of the first replays is as extreme.
    """
    most = DRAWS if draws is None else checks.number("draws", draws, MOST_DRAWS, lowest=1, whole=True)
    jobs = None if jobs is None else checks.number("jobs", jobs, MOST_JOBS, lowest=1, whole=True)
    if reason := AIPW.unavailable(design):
        raise Unavailable(reason)
    analysis = analysis_set(design, data)
    means = AIPW.arm_means(analysis)
    if not data.changed_course:
        means.check(design.contrast_matrix)  # It refuses too few outcomes by the real arms' names.
    blind = _with_made_up_arms(analysis.randomised)
    predictions = None if design.traits.counts_regret else _blind_predictions(blind)
    statistic, (n, whom) = partial(_statistic, design, predictions), means.about(analysis, design.contrast_matrix[0])
    observed, bet = statistic(data), _Bet.of(blind.observed, predictions) if draws is None else None
    # Other coins might have led to other units, have closed another arm, or have left other outcomes awaited.
    drawn, step = data.runs.randomised, data.runs.step
    overtaken = (step[drawn & data.awaited()] < step[drawn & data.known()].max(initial=0)).any()
    exact, units = not (design.chooses or data.changed_course or overtaken), (n, whom, analysis.outcomes - n)
    if (by_bet := bet.p_value(data, seed) if bet else 1.0) <= PLAIN:
        return RandomisationTest(by_bet, observed, 0, exact, *units)
    is_long = draws is None and design.allocator.fits and (len(data.leaders) or data.step) >= LONG
    first = round(2 / min(1 - design.level, 0.05)) - 1 if is_long else most
    seeds = generator(seed, 0, "replays").integers(2**63, size=most).tolist()
    made, as_extreme, enough = 0, 0, enough or (LEAST_AS_EXTREME if draws is None else most + 1)
    plugged = design.has_own_method or not isinstance(design.model, str)
    with progress_bar(most, 0, progress, "replay") as bar:
        for other in _in_order(partial(_replayed, statistic, bet, replay), seeds, jobs, plugged):
            made, as_extreme = made + 1, as_extreme + (other >= observed * (1 - TIE))
            bar.update()
            if as_extreme == enough or (made == first and not as_extreme):
                break
    rank, among = (enough, made - 1) if as_extreme == enough else (1 + as_extreme, made)
    p_value = _chance_of_rank(rank, among, first)
    if is_long and not as_extreme:  # Studies that share the least p-value may be put in order by any other.
        p_value = min(p_value, by_bet)
    return RandomisationTest(p_value, observed, made, exact and _repeats(data, replay), *units)


def _chance_of_rank(rank: int, among: int, first: int) -> float:
    """The chance with no effect that fewer than `rank` of so many replays are as extreme, or else none of the `first`.

    The study's place among the replays is uniform. So if it beats the first, the count in the rest is beta-binomial.
    """
    only_first = scipy.stats.betabinom.sf(rank - 1, among - first, 1, first + 1) if among > first else 0.0
    return rank / (among + 1) + float(only_first) / (first + 1)


@dataclass(frozen=True)
class _Bet:
    """A bet on each unit's arm, made with all the outcomes in view. If arms change nothing, they foretell no coin.

    Each arm's logged chance p is tilted to q, in proportion to p exp(stake x coefficient x residual). The product of
    q / p over the arms that were drawn has a mean of 1, so one over it is a p-value, by Markov's inequality.
    """

    runs: Ints
    residuals: Floats
    tilts: Floats
    """Each stake times each contrast: (bets, arms)."""

    @classmethod
    def of(cls, runs: AnalysisSet, predictions: Predictions | None) -> "_Bet":
        design = runs.design
        residuals = runs.y - (
            0.0 if predictions is None else predictions.means[predictions.run.searchsorted(runs.run), 0]
        )
        residuals = (residuals - residuals.mean()) * known_weights(design, runs.units)
        residuals = np.clip(residuals / (residuals.std() or 1.0), -_MOST_RESIDUAL, _MOST_RESIDUAL)
        contrasts = design.contrast_matrix / np.ptp(design.contrast_matrix, axis=1, keepdims=True)
        return cls(runs.run, residuals, np.kron(_STAKES[:, None], contrasts) / np.sqrt(len(residuals)))

    def p_value(self, data: Data, seed: int) -> float:
        """It is 1 unless every arm came from its own coin with the logged chances. In blocks or clusters, few do."""
        runs, seeds = data.runs, data.decisions.seeds
        for run in np.flatnonzero(runs.randomised).tolist():
            if draw_arm(seeds.get(step := int(runs.step[run]), seed), step, runs.probability[run]) != runs.arm[run]:
                return 1.0
        chances = runs.probability[self.runs]
        gains = [
            tilt[runs.arm[self.runs]] @ self.residuals
            - scipy.special.logsumexp(np.outer(self.residuals, tilt), axis=1, b=chances).sum()
            for tilt in self.tilts
        ]
        return float(np.exp(np.clip(np.log(len(gains)) - scipy.special.logsumexp(gains), -700, 0)))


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


def _with_made_up_arms(runs: AnalysisSet) -> AnalysisSet:
    """What is found from these is the same whatever the coins did, so it serves every replay."""
    return replace(runs, arm=(runs.known.cumsum() - 1) % runs.arms).responding(runs.family)


def _blind_predictions(blind: AnalysisSet) -> Predictions:
    means = Predictions.of(blind).means
    return Predictions(blind.run, np.broadcast_to(means.mean(axis=1, keepdims=True), means.shape))


def _repeats(data: Data, replay: Replay) -> bool:
    """Whether the replays are of the design that was really run. They are not if an earlier version began it."""
    return bool(np.allclose(data.runs.probability, replay(None).runs.probability, 0, 1e-6, equal_nan=True))


def _statistic(design: Design, predictions: Predictions | None, data: Data) -> float:
    largest = 0.0
    for arms, (_, contrasts) in Contrasts.of(design).by_arms(data):
        # These coins may have left an arm nearly empty, which is no evidence of an effect.
        with suppress(TooFewOutcomes, Unavailable):
            runs = analysis_set(design, data, arms=arms).randomised
            if len(np.unique(runs.observed.y)) < 2:  # Equal outcomes would leave only the predictions to differ.
                continue
            means = AdaptiveMeans(runs) if predictions is None else CalibratedMeans(runs, predictions)
            found = Fit(AIPW, runs, means).linear(contrasts, 0.95)[0]
            largest = max(largest, float(np.abs(found.value / found.se).max()))
    return largest


def _replayed(statistic: Callable[[Data], float], bet: _Bet | None, replay: Replay, seed: int) -> float:
    """A replay that would have been plain outranks a study that was not, which pays for the chance to stop there."""
    again = replay(seed)
    return np.inf if bet and bet.p_value(again, seed) <= PLAIN else statistic(again)
