"""Bandits. A policy turns a posterior (..., arms), in which higher is better, into every arm's probability."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ace_py.allocation.base import Allocator, ArmRule, CompleteRandomisation, Request
from ace_py.data.data import Data
from ace_py.data.sources import comparable_counts, comparable_runs, levels_of, own_counts
from ace_py.data.tables import OWN
from ace_py.gp.linalg import Floats, Ints
from ace_py.gp.prior import Model
from ace_py.models.beliefs import ArmPosterior, Beta, JointNormal, Normal, RunningMeans
from ace_py.models.linear import LinearFit, Moments, with_outcomes
from ace_py.outcomes import Outcome

WARM_OUTCOMES = 2
"""Outcomes that every arm needs before a policy is followed: the fewest that give a variance."""


@dataclass(frozen=True)
class Tuning:
    """`alpha` is the lecture's, or None for each policy's own. `step` counts the decisions already made."""

    alpha: float | None
    epsilon: float
    step: int
    completed: Floats | float = 1.0
    """The share of each arm's units whose outcomes have come."""

    @property
    def width(self) -> float:
        return 1.0 if self.alpha is None else self.alpha


def thompson(belief: ArmPosterior, tuning: Tuning) -> Floats:
    """The chance that each arm's draw from N(mean, alpha^2 se^2), or from its beta, is the highest (Knaus, Eq. 2)."""
    return belief.widened(tuning.width).chance_best()


def ucb(belief: ArmPosterior, tuning: Tuning) -> Floats:
    """The arm with the highest mean + alpha se (Knaus, Eq. 1).

    A fixed alpha can drop the best arm for good. Without one it is the normal's 1 - 1/t quantile, which grows just
    fast enough (Kaufmann, Cappé and Garivier, 2012). Pending units narrow the bound as their outcomes will, so that a
    batch spreads over the arms.
    """
    alpha = NormalDist().inv_cdf(1 - 1 / (tuning.step + 2)) if tuning.alpha is None else tuning.alpha
    return highest(belief.mean + alpha * np.sqrt(tuning.completed) * belief.sd)


def epsilon_greedy(belief: ArmPosterior, tuning: Tuning) -> Floats:
    """Any arm with chance epsilon, else the one with the highest mean."""
    return (1 - tuning.epsilon) * highest(belief.mean) + tuning.epsilon * equal_chances(belief, tuning)


def equal_chances(belief: ArmPosterior, tuning: Tuning) -> Floats:
    """A plain randomised trial."""
    return np.full(belief.mean.shape, 1 / belief.mean.shape[-1])


def exploration(belief: ArmPosterior, tuning: Tuning) -> Floats:
    """In proportion to p (1 - p), where p is Thompson's probability (Kasy and Sautmann, 2021)."""
    # Once the leader is beyond doubt, its half stays and the rest share the other half.
    chance = thompson(belief, tuning) + 1e-12
    share = chance * (chance.sum(axis=-1, keepdims=True) - chance)
    return np.asarray(share / share.sum(axis=-1, keepdims=True))


def warm_up(assigned: Ints | Floats) -> Floats:
    """The arms furthest from their first two units; all alike while those units' outcomes are awaited."""
    return highest(-np.minimum(assigned, WARM_OUTCOMES))


def highest(scores: Ints | Floats) -> Floats:
    """All the probability on the highest score, shared equally among ties."""
    top = scores == scores.max(axis=-1, keepdims=True)
    return np.asarray(top / top.sum(axis=-1, keepdims=True))


Policy = Callable[[ArmPosterior, Tuning], Floats]


@dataclass(frozen=True)
class Bandit(ArmRule):
    """A policy as an allocator. It is followed once every arm has enough outcomes."""

    policy: Policy
    takes: frozenset[str] = frozenset({"floor", "warmup", "alpha"})
    fits = True
    counts_pending = False  # Counting a large batch as seen would make it sure of a guess.

    def probabilities(self, request: Request, row: int) -> Floats:
        data, settings = request.data, request.settings
        counts = comparable_counts(data)
        if counts.min() < WARM_OUTCOMES:
            return warm_up(own_counts(data))
        completed = counts / (counts + data.arm_counts - data.outcome_counts)
        tuning = Tuning(settings["alpha"], settings["epsilon"], data.step, completed)
        return self.policy(self._posterior(request, row), tuning).reshape(-1)

    def _posterior(self, request: Request, row: int) -> ArmPosterior:
        """Turned so that higher is better."""
        data, sign = request.data, request.sign
        if needs_gp(request.model, data.x.shape[1]):
            mean, covariance = request.posteriors.predict(row)
            return JointNormal(sign * mean, covariance, request.rng())
        sums = request.memo(RunningSums)
        if not data.x.shape[1]:
            return arm_posterior(sums.means(data), data.family, request.model).turned(sign)
        fit, x = sums.linear_fit(data), data.units.compression(data.x[row : row + 1])
        return Normal(sign * fit.mean(x), fit.sd(x))


def needs_gp(model: Model, columns: int) -> bool:
    """Whether a bandit with so many columns of covariates needs a Gaussian process, or can follow running sums."""
    return bool(columns) and not model.has_running_sums


def arm_posterior(means: RunningMeans, family: Outcome, model: Model) -> Normal | Beta:
    """Without covariates. The paper's model stands for the lecture's plain rule."""
    return family.arm_posterior(means, plain=model.is_the_papers)


class RunningSums:
    """Each arm's means, or else the linear model, at a constant cost for each outcome."""

    def __init__(self, means: RunningMeans | None = None, seen: int = 0) -> None:
        """It may start from `means` that hold the first so many outcomes."""
        self._seen, self._stage, self._levels = seen, -1, np.zeros(1)
        self._means = means
        self._moments: Moments | None = None
        self._fit: LinearFit | None = None

    def means(self, data: Data) -> RunningMeans:
        runs, outcomes = self._new_outcomes(data)
        self._means = self._means or RunningMeans(1, data.arms)
        for run, outcome in zip(runs, outcomes, strict=True):
            self._means.add(data.runs.arm[run], outcome)
        return self._means

    def linear_fit(self, data: Data) -> LinearFit:
        runs, outcomes = self._new_outcomes(data)
        if runs or self._fit is None:
            earlier = self._moments or Moments.empty(data.x.shape[1] + 1, data.arms)
            self._moments = with_outcomes(
                earlier, data.units.compression(data.x_of(runs)), data.runs.arm[runs], outcomes
            )
            self._fit = LinearFit(self._moments)
        return self._fit

    def _new_outcomes(self, data: Data) -> tuple[list[int], Floats]:
        """At the design's level. The sums start again each time that its own outcomes double, and fix it better."""
        runs, self._seen = data.completed[self._seen :], len(data.completed)
        if not data.added:
            return runs, data.response(runs) if runs else np.empty(0)
        (own,) = np.nonzero(data.runs.source[data.completed] == OWN)
        if (stage := len(own).bit_length()) != self._stage:
            runs, self._stage, self._means, self._moments = comparable_runs(data, data.completed), stage, None, None
            later = {data.completed[place] for place in own[(1 << stage) // 2 :]}
            self._levels = levels_of(data, [run for run in runs if run not in later])
        return runs, data.response(runs) - self._levels[data.runs.source[runs]]


def policy_of(allocator: Allocator) -> Policy:
    """An allocator with no policy is taken to give equal chances."""
    return getattr(allocator, "policy", equal_chances)


BANDITS: dict[str, Allocator] = {
    "thompson": Bandit(thompson),
    "ucb": Bandit(ucb),
    "epsilon-greedy": Bandit(epsilon_greedy, frozenset({"floor", "warmup", "epsilon"})),
    "uniform": CompleteRandomisation(),
    "exploration": Bandit(exploration),
}
