"""Joint posterior draws of every arm's expected outcome, as wide as the model's intervals.

The process is drawn exactly at some anchor units, and at the others given the anchors, so memory is linear in the
units. That gives the draws their dependence. Their widths then come from the intervals, which also allow for the
model's having been fitted: first each unit's effect is scaled to its own, and then the population's.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from ace_py import checks, limits
from ace_py.allocation.coin import generator
from ace_py.data.analysis_set import analysis_set
from ace_py.data.data import Data
from ace_py.design.design import Design
from ace_py.errors import TooFewOutcomes
from ace_py.estimators.model import fitted_model
from ace_py.gp.linalg import Floats, Ints, one_thread, whiten
from ace_py.gp.process import Process
from ace_py.gp.scaling import representatives
from ace_py.inference.effects import estimates
from ace_py.inference.intervals import t_quantile

MOST_NUMBERS = 200_000_000
"""Draws x units x arms, at 8 bytes each."""
LEAST_DRAWS = 1000
"""So many are made however few are kept, to measure their spread."""
ANCHOR_VALUES = 1000
"""Anchors x arms."""
POPULATION_POINTS = 2048
"""Where other units are drawn, a larger population is stood for by this many."""
_CLIPPINGS = 5
_AT_ONCE = 500_000
_MATCHED_LEVEL = 0.95
_TOO_EARLY = "There are no draws until the outcomes show how much they vary."


def posterior_draws(design: Design, data: Data, count: int, x: Floats | None = None, seed: int = 0) -> Floats:
    """(count, units, arms), for the units with covariates `x`, or else for the population."""
    count, arms = checks.whole_number(count, "count", 1), len(design.arms)
    size = len(data.units.population() if x is None else x)
    limits.check_limit(count * size * arms, MOST_NUMBERS, "numbers in the draws (draws x units x arms)")
    for arm in range(1, arms):  # Refuses an arm that was never open with the first, against which it is drawn.
        analysis_set(design, data, None, np.array([0, arm]))
    model, total = fitted_model(analysis_set(design, data)), max(count, LEAST_DRAWS)
    rng, points, weights = generator(checks.whole_number(seed, "seed", 0), 0, "draws"), *model.weighted_population()
    if x is not None:
        rows, own = representatives(points, weights, POPULATION_POINTS)
        points, weights = np.vstack([model.points(x), points[rows]]), np.append(np.zeros(size), own)
    # Units with the same covariates have the same expected outcomes.
    points, place = np.unique(points, axis=0, return_inverse=True)
    shuffled = rng.permutation(len(points))  # So that the first are a random sample, to serve as anchors.
    points, place = points[shuffled], shuffled.argsort()[place.ravel()]
    weights, place = np.bincount(place, weights).astype(float), place[:size]
    # Coordinates: the average of the arms, and then each arm's effect against the first.
    basis = np.vstack([np.full(arms, 1 / arms), np.eye(arms)[1:] - np.eye(arms)[0]])
    kept, averages = np.empty((len(points), arms, count)), np.zeros((arms, total))
    with one_thread(len(data.completed)):
        value, variance, df = model.inference.unit_effects(points, basis)
        if not np.isfinite(variance).all():
            raise TooFewOutcomes(_TOO_EARLY)
        spread = np.sqrt(variance) * t_quantile(df, _MATCHED_LEVEL) / t_quantile(np.array(np.inf), _MATCHED_LEVEL)
        shares, processes = zip(*model.inference.mixture, strict=True)
        counts, order = rng.multinomial(total, shares), rng.permutation(total)
        step = max(_AT_ONCE // (arms * max(total, len(data.completed))), 1)
        cuts = [0, *range(ANCHOR_VALUES // arms, len(points), step), len(points)]
        blocks = list(map(slice, cuts, cuts[1:]))
        streams = [
            latent_draws(each, points, blocks, many, rng) for each, many in zip(processes, counts, strict=True) if many
        ]
        for block, *parts in zip(blocks, *streams, strict=True):
            latent = np.concatenate(parts, axis=2)[..., order]
            draws = basis @ model.inference.process.likelihood.inverse_link(latent)
            draws -= draws.mean(axis=2, keepdims=True)
            draws *= (spread[block] / draws.std(axis=2).clip(1e-300))[..., None]
            draws += value[block, :, None]
            kept[block] = draws[..., :count]
            averages += np.tensordot(weights[block], draws, 1)
    # The population's effect keeps its rank among the draws, and takes that quantile of the interval's t.
    against_first = [(arm, design.arms[0]) for arm in design.arms[1:]]
    effects = estimates(design, data, estimator="model", contrasts=against_first)
    value, se, df = np.array([(effect.value, effect.se, effect.df) for effect in effects]).T[..., None]
    if not np.isfinite(se).all():
        raise TooFewOutcomes(_TOO_EARLY)
    quantiles = (averages[1:].argsort(axis=1).argsort(axis=1) + 0.5) / total
    wanted = value + se * t_quantile(df, 2 * quantiles - 1)
    least, most = (bound[:, None] for bound in design.family.contrast_bounds(basis[1:]))
    for _ in range(_CLIPPINGS if np.isfinite(most).all() else 1):  # What a bound cuts off goes to the other units.
        kept[:, 1:] += wanted[:, :count] - np.tensordot(weights, kept, 1)[1:]
        np.clip(kept[:, 1:], least, most, out=kept[:, 1:])
    return _as_arms(kept, place, basis, design.family.bounds)


def _as_arms(kept: Floats, place: Ints, basis: Floats, bounds: tuple[float, float]) -> Floats:
    """Where an arm would pass a bound, all the unit's arms move together, so that its effects are kept."""
    (low, high), inverse = bounds, np.linalg.inv(basis)
    result = np.empty((kept.shape[2], len(place), len(basis)))
    for draw, coordinates in zip(result, kept.transpose(2, 0, 1), strict=True):
        np.matmul(coordinates[place], inverse.T, out=draw)
        if np.isfinite(bounds).any():
            draw += (np.maximum(low - draw.min(axis=1), 0) - np.maximum(draw.max(axis=1) - high, 0))[:, None]
    return np.clip(result, low, high, out=result)


def latent_draws(
    process: Process, x: Floats, blocks: list[slice], count: int, rng: np.random.Generator
) -> Iterator[Floats]:
    """Each block's draws (rows, K, count). The first block holds the anchors. What they leave is each unit's own."""
    prior, arms = process.prior, len(process.prior.mean)

    def conditioned(rows: slice) -> tuple[Floats, Floats, Floats]:
        """The embedded points, their whitened covariance with the outcomes (n, K x m), and their means (K x m, 1)."""
        points = prior.embed(x[rows])
        whitened = process.whitened_cross(points).reshape(len(process), arms * len(points))
        return points, whitened, (prior.mean_at(points).ravel() + process.residual @ whitened)[:, None]

    anchors, explained, mean = conditioned(blocks[0])
    each, arm = np.tile(anchors, (arms, 1)), np.repeat(np.arange(arms), len(anchors))
    covariance = prior.cross(each, arm, anchors).reshape(len(arm), -1) - explained.T @ explained
    # Pivoting stops at the values that the others fix but for rounding.
    root, order, rank, _ = lapack.dpstrf(covariance.T, 1e-12 * len(arm) * prior.between_arms(anchors).max(), lower=1)
    root, kept, normal = np.tril(root[:, :rank]), order[:rank] - 1, rng.standard_normal((rank, count))
    yield (mean + (root @ normal)[order.argsort()]).reshape(arms, -1, count).swapaxes(0, 1)
    each, arm, explained, root = each[kept], arm[kept], explained[:, kept], np.asfortranarray(root[:rank])
    for rows in blocks[1:]:
        points, whitened, mean = conditioned(rows)
        loadings = whiten(root, prior.cross(each, arm, points).reshape(rank, len(mean)) - explained.T @ whitened)
        parts = (part.reshape(len(part), arms, len(points)) for part in (whitened, loadings))
        left, axes = np.linalg.eigh(prior.between_arms(points).T - sum(np.einsum("nam,nbm->mab", a, a) for a in parts))
        own = (axes * np.sqrt(np.maximum(left, 0))[:, None]) @ rng.standard_normal((len(points), arms, count))
        yield own + (mean + loadings.T @ normal).reshape(arms, -1, count).swapaxes(0, 1)
