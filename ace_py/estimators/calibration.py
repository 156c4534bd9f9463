"""Weights that make one arm's outcomes stand for all the randomised units.

With nothing to correct they are 1 / (the arm's count). Where the arm, or the loss of outcomes, follows a covariate,
they are calibrated on it (Deville and Särndal, 1992). The terms to calibrate on are picked by double selection
(Belloni, Chernozhukov and Hansen, 2014): a term can bias the estimate only if it is both out of balance and related to
the residuals, so one that is clearly either is taken.
"""

from typing import NamedTuple

import numpy as np

from ace_py.gp.inference import totals
from ace_py.gp.linalg import Floats, Ints

MOST_COLUMNS_WITH_PRODUCTS = 10
UNITS_PER_TERM, MOST_TERMS = 8, 20
MOST_LEVERAGE, RIDGE = 0.9, 0.5
FEW_CLUSTERS = 8


class Candidates(NamedTuple):
    """Terms (units, J), and the squared score statistic (J,) that each must pass to be taken."""

    terms: Floats
    thresholds: Floats


def candidate_terms(columns: Floats) -> Candidates:
    """Each column, its steps at the quartiles and, for a few columns, their products: centred, and of unit variance.

    A missing value takes its term's mean. The largest of J chance scores is about 2 log J. The plain columns are
    fewer and likelier to matter, so theirs is a lower bar: in a small study a step would leave much of a slope's bias.
    """
    columns = columns[:, np.fmax.reduce(columns) > np.fmin.reduce(columns)]
    linear = _standardised(columns)
    (graded,) = np.nonzero([len(np.unique(column[~np.isnan(column)])) > 2 for column in columns.T])
    cuts = [np.nanquantile(columns[:, column], [0.25, 0.5, 0.75]) for column in graded]
    steps = [
        np.where(np.isnan(columns[:, [column]]), np.nan, columns[:, [column]] > cut)
        for column, cut in zip(graded, cuts, strict=True)
    ]
    first, second = np.triu_indices(linear.shape[1] if linear.shape[1] <= MOST_COLUMNS_WITH_PRODUCTS else 0)
    terms = _standardised(np.column_stack([linear, *steps, linear[:, first] * linear[:, second]]))
    (kept,) = np.nonzero(terms.any(axis=0))
    is_plain = kept < linear.shape[1]
    counts = np.where(is_plain, is_plain.sum(), len(kept))
    return Candidates(terms[:, kept], 2 * np.log(counts) + np.where(is_plain, 1, 2))


def _standardised(columns: Floats) -> Floats:
    centred = np.nan_to_num(columns - np.nanmean(columns, axis=0))
    spread = centred.std(axis=0)
    varies = spread > 1e-9 * np.nanmax(np.abs(columns), axis=0, initial=0)
    return np.asarray(np.divide(centred, spread, out=np.zeros_like(centred), where=varies))


def selected_terms(offered: Candidates, seen: Floats, residual: Floats, weight: Floats, cluster: Ints | None) -> Floats:
    """Forward selection of the terms that predict who is `seen` in an arm (units, arms), or their residuals.

    Each step takes the term with the score statistic, given those already taken, that most exceeds its threshold.
    """
    terms, thresholds = offered
    most = min(int(np.count_nonzero(totals(seen, cluster), axis=0).min()) // UNITS_PER_TERM + 1, MOST_TERMS)
    root = np.sqrt(weight)[:, None]
    # Each target with what is already accounted for: a constant, or each arm's mean among those seen.
    known = root * seen.any(axis=1, keepdims=True)
    problems = [(root * seen, root, root * terms), (known * residual[:, None], root * (seen > 0), known * terms)]
    chosen: list[int] = []
    while terms.shape[1] and len(chosen) < most:
        evidence = np.zeros(terms.shape[1])
        for targets, fixed, candidates in problems:
            basis = _basis(np.column_stack([fixed, candidates[:, chosen]]))
            left, unexplained = (each - basis @ (basis.T @ each) for each in (candidates, targets))
            is_new = (left**2).sum(axis=0) > 1e-9 * weight.sum()
            for target in unexplained.T[(unexplained**2).sum(axis=0) > 1e-18 * (targets**2).sum(axis=0)]:
                parts = totals(left * target[:, None], cluster)
                evidence = np.maximum(evidence, is_new * parts.sum(axis=0) ** 2 / ((parts**2).sum(axis=0) + 1e-300))
        evidence /= thresholds
        if evidence.max() <= 1:
            break
        chosen.append(int(np.argmax(evidence >= evidence.max() * (1 - 1e-9))))
    return terms[:, chosen]


def _basis(columns: Floats) -> Floats:
    basis, strength, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(basis[:, strength > 1e-9 * strength[0]])


class Correction(NamedTuple):
    """What the residuals add to one arm's mean, each cluster's influence on that, and its degrees of freedom."""

    value: float
    influence: Floats
    df: float


def calibrated(terms: Floats, seen: Floats, residual: Floats, weight: Floats, cluster: Ints | None) -> Correction:
    """sum_i g_i r_i, with the g nearest to `weight` x `seen` that give the `terms` their mean over all the units.

    That is the intercept of a weighted regression of the arm's residuals on the centred terms, and a ridge worth half a
    unit keeps it defined. The influences are HC2's for the intercept, and HC3's for the terms, which the data chose.
    """
    base = weight * seen
    design = np.column_stack([np.ones(len(terms)), terms - weight @ terms / weight.sum()])
    ridge = np.diag([0.0, *[RIDGE * base @ base / base.sum()] * terms.shape[1]])
    solver = np.linalg.solve((design.T * base) @ design + ridge, design.T * base)
    g, left = solver[0], residual - design @ (solver @ residual)
    leverages = np.column_stack([np.einsum("ij,ji->i", design, solver), base / base.sum()])
    room, plain_room = 1 - np.minimum(totals(leverages, cluster), MOST_LEVERAGE).T
    shares = totals(g**2, cluster)
    effective = shares.sum() ** 2 / (shares**2).sum()
    df = effective * (1 - design.shape[1] / np.count_nonzero(totals(base, cluster)))
    return Correction(float(g @ residual), totals(g * left, cluster) * np.sqrt(plain_room) / room, max(float(df), 1.0))


def within_range(mean: float, y: Floats, weight: Floats, cluster: Ints, bounds: tuple[float, float]) -> float:
    """An arm's adjusted `mean`, kept inside the range of its clusters' means, since a few clusters extrapolate badly.

    It may go half of the way from the plain mean to either end of the range, and nearly all of it with many clusters.
    """
    sums = totals(np.column_stack([weight * y, weight]), cluster)
    own, plain = np.clip(sums[:, 0] / sums[:, 1], *bounds), weight @ y / weight.sum()
    reach = 1 - FEW_CLUSTERS / 2 / max(len(own), FEW_CLUSTERS)
    return float(plain + np.clip(mean - plain, reach * (own.min() - plain), reach * (own.max() - plain)))
