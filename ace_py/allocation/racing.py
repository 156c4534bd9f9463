"""Paired runs that seek the arm with the best mean over the pool."""

from dataclasses import dataclass
from math import ceil, log2

import numpy as np

from ace_py.allocation.base import Allocator, Proposal, Ranking, Request
from ace_py.allocation.coin import generator
from ace_py.allocation.paired import Knowledge, PairedRule, among, any_left, knowledge_of, prices
from ace_py.gp.linalg import Floats, Ints
from ace_py.paired.arms import Shrinkage, fit_alike
from ace_py.paired.contest import Belief, Contest, GridPrior, shares_of
from ace_py.paired.panel import by_unit, is_whole
from ace_py.paired.posterior import TIE, Frame, PoolPosterior
from ace_py.paired.surface import FIRST_FIT, Runs

OPENING, GROWTH, CANDIDATES = 2, 1.6, 128
"""Each arm's runs before any is favoured, the growth in runs that brings a refit, and the fewest new units on offer."""
LEAST_SPREAD = 0.3
"""Of the arms' means, over the standard deviation within units, so that one good arm among equals is looked for."""


def _stage(count: int, arms: int) -> int:
    """The last of the sizes at which the model is renewed, or 0."""
    size, following = 0, max(OPENING * arms, FIRST_FIT)
    while following <= count:
        size, following = following, ceil(GROWTH * following)
    return size


class _Lap:
    """The model between two refits. It is `fitted` to the first outcomes, and offers the `sure` units and some more."""

    def __init__(self, knowledge: Knowledge, fitted: Runs, sure: Ints, made: Ints, seed: int) -> None:
        arms, spread = len(knowledge.panel.modelled), 1.0
        family = knowledge.data.family
        surface = fit_alike(knowledge.panel.pool, fitted, arms, is_whole(family, fitted.y))
        frame = Frame.of(surface, np.union1d(sure, fitted.unit), seed, CANDIDATES + len(sure) // 4)
        if len(fitted) and arms > 1:
            flat = PoolPosterior(frame, fitted)
            shrunk = Shrinkage(flat.means / surface.scale, flat.covariance / surface.scale**2, surface.effect)
            spread = np.hypot(shrunk.chances @ shrunk.spreads, LEAST_SPREAD * surface.effect)
        prior = GridPrior(surface, frame, np.union1d(frame.units, made), spread)
        self.units, self.scale, self.belief, self.contest = prior.units, surface.scale, Belief(prior), Contest(prior)
        self.is_fitted, offered = bool(len(fitted)), np.isin(prior.units, frame.units)
        self.shake = np.zeros((len(offered), arms))
        self.shake[offered] = np.exp(TIE * generator(seed, len(sure), "shake").normal(size=(offered.sum(), arms)))


@dataclass
class _Race:
    lap: _Lap | None = None
    stamp: tuple[object, ...] = ()


class BestArm(PairedRule):
    """The run, or pair of runs, that most cuts the variance of the gaps between the likely winners, for its cost."""

    takes = frozenset({"cost", "tolerance"})
    seeks_best = True
    rule = "Each run is the unit and arm that best tell the leading arms apart, for their cost."

    def choose(self, request: Request) -> Proposal:
        data, knowledge = request.data, knowledge_of(request)
        panel, modelled = knowledge.panel, knowledge.panel.modelled
        if not data.open_arms[modelled].any():
            return any_left(data)
        lap, told = self._lap(request, knowledge)
        shares = self._shares(request, knowledge, lap, told)
        unmade, cost = data.unmade(lap.units), prices(request, lap.units)
        free, extra = unmade[:, modelled] & (lap.shake > 0), np.zeros_like(unmade)
        if panel.base is not None:  # A difference needs the base's run too.
            free &= ~np.isin(lap.units, data.runs.row[data.runs.failed & (data.runs.arm == panel.base)])[:, None]
            extra[:, panel.base] = unmade[:, panel.base]
        if (opening := free & (np.bincount(data.runs.arm, minlength=data.arms)[modelled] < OPENING)).any():
            free = opening
        if not free.any():
            return any_left(data)
        partner = int(np.where(free.any(axis=0), shares * lap.shake.max(axis=0), -1).argmax())
        alone = cost[:, modelled] + (cost * extra).sum(axis=1, keepdims=True)
        costs = np.maximum([alone, alone + cost[:, modelled[[partner]]]], 1e-10)
        values = lap.contest.gains(shares, partner, free) / costs * (lap.shake + (lap.shake == 0))
        paired, at, arm = np.unravel_index(values.argmax(), values.shape)
        extra[at, modelled[[arm, partner if paired else arm]]] = True
        ranking = Ranking(lap.contest, lap.units, values.max(axis=(0, 2)), values[:, at].ravel())
        return among(int(lap.units[at]), extra[at], ranking)

    def _lap(self, request: Request, knowledge: Knowledge) -> tuple[_Lap, Runs]:
        """A failed run counts as made, or else an arm that always fails would take every run."""
        memo, runs, told, arms = request.memo(_Race), request.data.runs, knowledge.told(), knowledge.panel.modelled
        arm = knowledge.panel.place(runs.arm)
        unit, arm = runs.row[arm >= 0], arm[arm >= 0]
        fitted, sure = _stage(len(told), len(arms)), _stage(len(unit), len(arms))
        stamp = knowledge, fitted, sure
        if memo.lap is None or memo.stamp != stamp or not np.isin(unit[memo.lap.contest.count :], memo.lap.units).all():
            memo.lap, memo.stamp = _Lap(knowledge, told[:fitted], unit[:sure], unit, request.lasting_seed), stamp
        memo.lap.contest.take(unit, arm)
        memo.lap.belief.take(told.unit, told.arm)
        return memo.lap, told

    def _shares(self, request: Request, knowledge: Knowledge, lap: _Lap, told: Runs) -> Floats:
        """The weight of each of the model's arms. A closed arm has none."""
        data, panel, is_open = request.data, knowledge.panel, request.data.open_arms
        shares, means, covariance = is_open / is_open.sum(), np.zeros(data.arms), np.zeros((data.arms, data.arms))
        if lap.is_fitted and is_open.sum() > 1:
            if panel.base is not None:
                known, size = knowledge.outcomes(np.flatnonzero(data.known())), len(data.units)
                for arm in np.setdiff1d(np.arange(data.arms), panel.modelled).tolist():
                    gaps = by_unit(known, arm, size) - by_unit(known, panel.base, size)
                    means[arm] = panel.pool.weights @ np.where(np.isnan(gaps), np.nanmean(gaps), gaps)
            means[panel.modelled] = told.y.mean() + (told.y - told.y.mean()) @ lap.belief.coefficients
            covariance[np.ix_(panel.modelled, panel.modelled)] = lap.belief.covariance
            means, tolerance = request.sign * means / lap.scale, (request.settings["tolerance"] or 0) / lap.scale
            shares[is_open] = shares_of(means[is_open], covariance[np.ix_(is_open, is_open)], tolerance)
        return np.asarray(shares[panel.modelled])


class Halving(PairedRule):
    """Successive halving (Karnin et al., 2013), with the same random units for every arm."""

    seeks_best = needs_budget = True
    rule = "The budget is split into rounds on random units, and the worse half of the arms is dropped after each."

    def choose(self, request: Request) -> Proposal:
        data, knowledge, rng = request.data, knowledge_of(request), generator(request.lasting_seed, 0, "halving")
        alive, weights = rng.permutation(np.flatnonzero(data.open_arms)), knowledge.panel.pool.weights
        keys, order = rng.exponential(size=len(weights)), np.flatnonzero(weights)
        order = order[np.argsort(keys[order] / weights[order])]
        y = request.sign * knowledge.outcomes(np.flatnonzero(data.known())).table(len(weights), data.arms)
        unmade = data.unmade()
        owed = unmade.copy()
        owed[data.runs.row, data.runs.arm] = data.awaited()
        for size in halving_sizes(len(alive), request.settings["budget"])[:-1]:
            if owed[np.ix_(order[:size], alive)].any():  # The round goes on until its outcomes are in.
                break
            alive = better_half(y[order[:size]], alive)
        wanted = unmade[order] & np.isin(np.arange(data.arms), alive)
        first = int(wanted.any(axis=1).argmax())
        return among(int(order[first]), wanted[first]) if wanted.any() else any_left(data)


def halving_sizes(arms: int, budget: int) -> list[int]:
    """How many units each arm that is left has been run on, by the end of each round."""
    sizes = [0]
    for rounds in range(ceil(log2(arms)), 0, -1):
        more = max(budget // rounds // arms, 1)
        sizes.append(sizes[-1] + more)
        arms, budget = ceil(arms / 2), budget - more * arms
    return sizes[1:]


def better_half(y: Floats, alive: Ints) -> Ints:
    """By the outcomes (units, arms) less each unit's mean, so that a gap favours nobody. A tie goes to the earlier."""
    table = np.ma.masked_invalid(y[:, alive])
    means = (table - table.mean(axis=1, keepdims=True)).mean(axis=0).filled(-np.inf)
    return alive[np.argsort(-means, kind="stable")[: ceil(len(alive) / 2)]]


RACING: dict[str, Allocator] = {"best-arm": BestArm(), "halving": Halving()}
