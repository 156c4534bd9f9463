"""Scores for candidates: `acquisition(posterior, context)` gives (m, K) or (m,), and the highest is taken.

Where the arm is only observed, the loop averages (m, K) scores over the propensity. That turns Eq. 9 into ACE-E
(Eqs. 11 and 12), and ALC into ALC-E (Eq. 16). Equation numbers are those of Song, Mak and Wu (2023).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import scipy

from ace_py.allocation.base import OVERHEAD, Allocator, Proposal, Ranking, Request
from ace_py.allocation.coin import TIE, favour, generator, near_best
from ace_py.data.data import Data
from ace_py.errors import AceError
from ace_py.gp.linalg import Floats, Ints, blocks, one_thread
from ace_py.gp.posterior import Posterior
from ace_py.plug_ins import plug_in_name


@dataclass
class Context:
    """What an acquisition may know beside the posterior."""

    propensity: Floats | None
    """Each candidate's chance of the second arm, where the study has one: (m,)."""
    step: int
    """The number of units enrolled so far."""
    make_rng: Callable[[], np.random.Generator]
    c: float = 0.01
    """Eq. 14's beta is c^2 log(step)."""
    sign: float = 1.0
    """-1 where lower outcomes are better."""

    @cached_property
    def rng(self) -> np.random.Generator:
        """Seeded by the study's seed and the decision's number."""
        return self.make_rng()


Acquisition = Callable[[Posterior, Context], Floats]


def ace(posterior: Posterior, context: Context) -> Floats:
    """Eq. 9: the drop in the estimand's variance, cov(estimand, outcome)^2 / var(outcome), summed over contrasts."""
    drop: Floats = reduce(np.add, posterior.target_covariance.T**2).T / (posterior.variance + posterior.noise)
    return drop


def alc(posterior: Posterior, context: Context) -> Floats:
    """The outcome's variance. The paper calls this ALC; elsewhere it is known as ALM."""
    return posterior.variance + posterior.noise


def imse(posterior: Posterior, context: Context) -> Floats:
    """The drop in the mean variance of the units' own effects: the rule of the authors' Scenario 1 script."""
    return posterior.effect_covariance_squared() / (posterior.variance + posterior.noise)


def greedy(posterior: Posterior, context: Context) -> Floats:
    """Eq. 17: the propensity times the expected effect."""
    assert context.propensity is not None
    return context.propensity * _benefit(posterior, context)


def ucb(posterior: Posterior, context: Context) -> Floats:
    """Eq. 14: the greedy score plus sqrt(beta) standard deviations of the realised effect."""
    beta = context.c**2 * np.log(max(context.step, 1))
    bound: Floats = greedy(posterior, context) + np.sqrt(beta * realised_effect_variance(posterior, context))
    return bound


def realised_effect_variance(posterior: Posterior, context: Context) -> Floats:
    """Eq. 15: the variance of A (Y1 - Y0), with the noise, and less the covariance between the arms."""
    e = context.propensity
    assert e is not None
    variance: Floats = _effect_variance(posterior) + posterior.noise.sum(axis=-1)
    return e * variance + e * (1 - e) * _benefit(posterior, context) ** 2


def space_filling(posterior: Posterior, context: Context) -> Floats:
    """Minimum energy with equal charges (Joseph, Dasgupta, Tuo and Wu, 2015): the least sum of distance^-4d.

    The score is that sum to the power -1/4d, a soft distance to the nearest unit in the unit cube.
    """
    both = np.concatenate([posterior.x, posterior.process.x])
    span = np.ptp(both, axis=0)
    both = (both - both.min(axis=0))[:, span > 0] / span[span > 0]
    candidates, taken = np.split(both, [len(posterior.x)])
    score = np.zeros(len(candidates))
    if taken.size == 0:
        return score
    power = 2 * both.shape[1]
    for rows in blocks(len(candidates), len(taken)):
        squared = scipy.spatial.distance.cdist(candidates[rows], taken, "sqeuclidean") + 1e-300
        nearest = squared.min(axis=1)
        # Terms below 1e-30 change no sum, and a power that underflows is slow.
        closeness = np.maximum(nearest[:, None] / squared, 1e-30 ** (1 / power))
        score[rows] = np.sqrt(nearest * (closeness**power).sum(axis=1) ** (-1 / power))
    return score


def _benefit(posterior: Posterior, context: Context) -> Floats:
    mean = posterior.mean
    return context.sign * (mean[:, 1] - mean[:, 0])


def _effect_variance(posterior: Posterior) -> Floats:
    covariance = posterior.arm_covariance
    return np.maximum(covariance[:, 0, 0] + covariance[:, 1, 1] - 2 * covariance[:, 0, 1], 0.0)


CACHE_SIZE = 2**26
"""Observations x arms x candidates. A pool that needs more is scored through a seeded shortlist."""
LARGE_BATCH, LARGE_POOL, BATCH_SHORTLIST = 64, 32_768, 8192
"""Each unit of a batch reads the whole cache. So with so many pending from so large a pool, only so many are scored."""
SCORED_AT_ONCE = 50_000
_EVERY_SCORE = frozenset({"floor", "warmup", "cost", "arm_costs"})


@dataclass(frozen=True)
class Scoring(Allocator):
    """An acquisition as an allocator: the unit with the best score to be expected from the coin, and its best arm."""

    acquisition: Acquisition
    takes: frozenset[str] = _EVERY_SCORE
    fits: bool = True
    by_distance: bool = False
    can_balance: bool = False

    def propose(self, request: Request) -> Sequence[Proposal]:
        if request.rows is not None:
            row, rows = request.rows[0], request.candidates
            assert rows is not None
            posterior, scores = self._for_the_money(request, rows)
            own = scores[rows.searchsorted(row)]
            return [Proposal(row, favour(own), Ranking(posterior, np.array([row]), np.zeros(1), own))]
        return [self.best(request, request.memo(Shortlist).rows(request))]

    def best(self, request: Request, rows: Ints, among: Ints | None = None) -> Proposal:
        """Of the free units in `rows`, or only of those at some places `among` them."""
        posterior, scores = self._for_the_money(request, rows)
        scores, floor = scores.T, request.floor
        expected = scores.max(axis=0)
        if floor:
            expected = expected * (1 - floor * len(scores)) + floor * scores.sum(axis=0)
        allowed = request.data.free[rows] if among is None else np.bincount(among, minlength=len(rows)) > 0
        expected[~allowed] = -np.inf
        (tied,) = near_best(expected, TIE).nonzero()
        best = tied[request.pick(len(tied)) if len(tied) > 1 else 0]
        return Proposal(int(rows[best]), favour(scores[:, best]), Ranking(posterior, rows, expected, scores[:, best]))

    def scores(self, request: Request, rows: Ints) -> Floats:
        parts = (rows[start : start + SCORED_AT_ONCE] for start in range(0, len(rows), SCORED_AT_ONCE))
        none = np.empty((0, request.data.arms if request.assigns else 1))
        scores = np.concatenate([none, *(self._for_the_money(request, part)[1] for part in parts)])
        return scores if request.assigns else scores[:, 0]

    def _for_the_money(self, request: Request, rows: Ints) -> tuple[Posterior, Floats]:
        """Scores over costs: (m, K) where the study assigns, else (m, 1)."""
        data, settings = request.data, request.settings
        with one_thread(len(data.runs)):
            posterior, propensity = request.posteriors.at(rows, self.fits)
            context = Context(
                propensity, len(data.completed) + len(data.pending), request.rng, settings["c"], request.sign
            )
            scores = self._checked(self.acquisition(posterior, context), len(rows), data.arms)
        cost = None
        if settings["cost"] or settings["arm_costs"]:
            cost = np.array(list(settings["arm_costs"].values())) if settings["arm_costs"] else np.zeros(data.arms)
            if settings["cost"]:
                cost = (cost + data.units.cost[rows, None]) * surcharges(data, cost.mean())[rows, None]
        if request.assigns:
            scores = scores if scores.ndim == 2 else np.repeat(scores[:, None], data.arms, axis=1)
            return posterior, scores if cost is None else scores / cost
        assert propensity is not None
        if scores.ndim == 2:
            scores = (1 - propensity) * scores[:, 0] + propensity * scores[:, 1]  # Eqs. 11 and 16
        if cost is not None:
            scores = scores / ((1 - propensity) * cost[..., 0] + propensity * cost[..., 1])
        return posterior, scores[:, None]

    def _checked(self, result: object, candidates: int, arms: int) -> Floats:
        try:
            scores = np.asarray(result, dtype=float)
        except (TypeError, ValueError):
            scores = np.empty(0)
        if scores.shape in ((candidates,), (candidates, arms)) and np.isfinite(scores).all():
            return scores
        wanted = f"an array of shape ({candidates}, {arms}) or ({candidates},)"
        if scores.shape in ((candidates,), (candidates, arms)):
            problem = "returned a score that is NaN or infinite"
        else:
            problem = (
                f"returned shape {scores.shape}, not {wanted}" if scores.size else f"must return {wanted} of numbers"
            )
        raise AceError(f"The method {plug_in_name(self.acquisition)!r} {problem}.")


def surcharges(data: Data, arm_cost: float) -> Floats:
    """A factor on each unit's cost. The model does not see costs, and dear units seldom behave like cheap ones.

    It adds an overhead, and grows as the square of how far the unit's quarter of the pool, by cost, has had its share.
    The quarters are then run as in the best stratified sample, at a rate of one over the root of their cost.
    """
    costs = data.units.cost + arm_cost
    quarter = np.quantile(costs, [0.25, 0.5, 0.75]).searchsorted(costs)
    share = np.bincount(quarter)[quarter] / len(costs)
    had = (np.bincount(quarter[data.runs.row], minlength=4)[quarter] / share + 4) / (len(data.runs) + 4)
    return np.asarray((1 + OVERHEAD * costs.mean() / costs) / (1 + OVERHEAD) * had**2)


class Shortlist:
    """The pool's rows that are scored: all of them if the cache allows, else a seeded sample."""

    def __init__(self) -> None:
        self._made_for = (-1, -1, -1)
        self._rows: Ints = np.empty(0, np.intp)

    def rows(self, request: Request) -> Ints:
        """They change only with the pool, in a large batch, or when the used units pass a power of two."""
        data = request.data
        capacity = max(256, 1 << (len(data.runs) + data.dropped).bit_length())
        room = CACHE_SIZE // (data.arms * capacity)
        if len(data.units) > LARGE_POOL and len(data.pending) >= LARGE_BATCH:
            room = min(room, BATCH_SHORTLIST)
        # Half as many again as can have been used, so that the list never runs out before the pool.
        room = min(max(room, capacity + capacity // 2), len(data.units))
        if self._made_for != (capacity, room, len(data.units)):
            self._made_for, self._rows = (capacity, room, len(data.units)), np.flatnonzero(data.units.member)
            if len(self._rows) > room:
                rng = generator(request.lasting_seed, capacity, "shortlist")
                self._rows = np.sort(rng.choice(self._rows, room, False))
        return self._rows


def departs(request: Request, proposal: Proposal) -> bool:
    """Whether a plug-in gives no chance to any arm that one of our scores favours. Ours keep the arms alike."""
    if proposal.ranking is None:
        return True
    rows = request.memo(Shortlist).rows(request) if request.candidates is None else request.candidates
    scores = (each._for_the_money(request, rows)[1][rows.searchsorted(proposal.row)] for each in FOR_PRECISION.values())
    return not any(proposal.probabilities[each.argmax()] for each in scores)


FOR_PRECISION = {"ace": Scoring(ace), "alc": Scoring(alc), "imse": Scoring(imse)}
FOR_TOTAL_EFFECT: dict[str, Allocator] = {"ucb": Scoring(ucb, _EVERY_SCORE | {"c"}), "greedy": Scoring(greedy)}
SPACE_FILLING = Scoring(space_filling, _EVERY_SCORE - {"warmup"}, fits=False, by_distance=True)
