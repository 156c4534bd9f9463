"""The arms of a paired study in order, by their means over the pool."""

from typing import NamedTuple

import numpy as np

from ace_py.data.analysis_set import AnalysisSet
from ace_py.errors import TooFewOutcomes, Unavailable
from ace_py.estimators.paired import PoolMeans
from ace_py.gp.linalg import Bools, Floats, Ints, one_thread
from ace_py.inference.intervals import t_quantile
from ace_py.paired.arms import Shrinkage, fit_alike
from ace_py.paired.posterior import TINY, Frame, PoolPosterior
from ace_py.wording import option

DRAWS = 4000
DOUBT = 3
"""A few runs say little of an arm's own spread, so its own variance grows by this over their number."""


class Standings(NamedTuple):
    """The columns of `Study.ranking`, with each `arm` by its number."""

    arm: Ints
    mean: Floats
    lower: Floats
    upper: Floats
    chance_best: Floats
    runs: Ints
    gain: Floats
    gain_lower: Floats
    gain_upper: Floats


def standings(analysis: AnalysisSet, is_open: Bools, level: float) -> Standings:
    """The open arms, best first.

    The means are shrunk towards each other, which takes the luck out of the winner's. That would hide one good arm
    among many equals, so half of the draws behind the intervals and chances are not shrunk.
    """
    design, rng = analysis.design, np.random.default_rng(0)
    if not design.traits.repeats:
        raise Unavailable("A ranking needs the 'paired' scenario. In a bandit, arm_beliefs gives the arms' chances.")
    if design.better is None:
        raise Unavailable(f"A ranking needs to know which outcomes are better. Give the design {option('better')}.")
    with one_thread(len(analysis.observed)):
        means, covariance, df, within = _unshrunk(pool := PoolMeans(analysis), design.sign, is_open)
        sizes, vectors = np.linalg.eigh(covariance)
        noise = rng.standard_normal((DRAWS, len(means))) @ (vectors * sizes.clip(0) ** 0.5) @ vectors.T
        shrunk, tails = Shrinkage(means, covariance, within), np.sqrt(df / rng.chisquare(df, (DRAWS, 1)))
        draws = shrunk.means + tails * (shrunk.draws(means + noise, rng) - shrunk.means)
    draws, ends, counts = np.vstack([draws, means + tails * noise]), [(1 - level) / 2, (1 + level) / 2], analysis.counts
    blind = (counts == 0) | (bool(pool.unexplored) & (covariance.diagonal() > 0))
    gains, reach = design.sign * (draws - draws[:, :1]), np.where(blind, [[-np.inf], [np.inf]], 0)
    chances = (gains >= gains[:, is_open].max(axis=1, keepdims=True) - (design.tolerance or 0) - 1e-9 * within).mean(0)
    # By Laplace's rule, a unit unlike all n that an arm has had comes with the chance 1 / (n + 2), whatever the model.
    unrun = 1 - np.bincount(pool.runs.arm, pool.weights[pool.runs.unit], len(means))
    excess = np.maximum(chances - 1 + unrun.round(9) / (counts + 2), 0) * is_open
    rivals = is_open & (excess == 0)
    chances = np.minimum(chances - excess + rivals * excess.max() / max(rivals.sum(), 1), 1)
    chances[:] = np.nan if pool.unexplored and blind[is_open].any() else chances
    bounds, gain = analysis.family.bounds, design.sign * (shrunk.means - shrunk.means[0])
    values = np.clip([shrunk.means, *np.quantile(draws, ends, axis=0) + reach], *bounds)
    # An arm that was dropped early may vary far more than the leaders, to which the model is mostly fitted.
    few = t_quantile(np.minimum(counts, counts[0]).clip(1), level) / t_quantile(np.array(np.inf), level)
    limits = gain + few * (np.quantile(gains, ends, axis=0) - gain) + (reach + reach[:, :1])
    limits[:, 0] = 0
    order = np.argsort(-gain, kind="stable")
    columns = [np.arange(len(means)), *values, chances, counts, gain + 0.0, *limits]
    return Standings._make(column[order[is_open[order]]] for column in columns)


def _unshrunk(pool: PoolMeans, sign: float, is_open: Bools) -> tuple[Floats, Floats, float, float]:
    """The means, their covariance, its degrees of freedom, and the standard deviation within units.

    The covariance is widened as far as leaving units out widens that of the leader's mean and of its lead.
    """
    panel, arms = pool.panel, np.eye(pool.panel.arms)
    exact = np.array([pool.weights[pool.weights > 0] @ pool.values(arm)[pool.weights > 0] for arm in arms])
    means, covariance, df, within = pool.offset.copy(), 0 * arms, float(DRAWS), float(np.std(pool.runs.y)) or 1.0
    if (unsure := np.isnan(exact)[panel.modelled]).any():
        runs = panel.learned_from(pool.runs)
        if len(runs) < len(np.unique(runs.arm)) + 2 or not np.ptp(runs.y):
            raise TooFewOutcomes("A ranking needs some arms to have been run twice, and outcomes that differ.")
        surface = fit_alike(panel.pool, runs, len(panel.modelled), bool(pool.step))
        fitted, within = PoolPosterior(Frame.of(surface, runs.unit, 0), runs), surface.scale * surface.effect
        means[panel.modelled] += fitted.means
        order = np.argsort(np.where(is_open & (pool.analysis.counts > 0), -sign * means, np.inf)[panel.modelled])
        first, *others = np.eye(len(order))[order[unsure[order]][:2]]
        factors = []
        for contrast in (first - sum(others), first):
            _, variance, freedom = fitted.estimate(contrast, pool.step)
            variance += pool.beyond(fitted, contrast)
            factors.append(max(variance / max(contrast @ fitted.covariance @ contrast, TINY), 1))
            df = min(df, freedom)
        common = max(factors[1] - factors[0], 0) * first @ fitted.covariance @ first
        own = 1 / np.linalg.pinv(fitted.covariance, hermitian=True).diagonal().clip(TINY)
        counts, left = (
            np.bincount(runs.arm, minlength=len(own)),
            1 - np.bincount(runs.arm, pool.weights[runs.unit], len(own)),
        )
        own = own * DOUBT / counts.clip(1) + (pool.step * left / (counts + 2)) ** 2  # One more success or failure.
        widened = (factors[0] * (fitted.covariance + np.diag(own)) + common) * np.outer(unsure, unsure)
        covariance[np.ix_(panel.modelled, panel.modelled)] = widened
    if panel.base is not None:  # The gaps in the base's runs move every arm that is learned from it.
        covariance += np.outer(*[np.isnan(exact)] * 2) * pool.linear(arms[[panel.base]]).variance[0]
    return np.where(np.isnan(exact), means, exact), covariance, df, within
