"""Levels that every arm shares: one for each source of units, such as a trial or its pilot, and a drift over time.

Source 0 is the reference. Arrays are (units,), and sources and arms are numbered from 0.
"""

import numpy as np

from ace_py.gp.linalg import Bools, Floats, Ints


def cell_counts(source: Ints, arm: Ints, arms: int) -> Ints:
    """(sources, arms)."""
    size = (int(source.max(initial=0)) + 1) * arms
    return np.bincount(source * arms + arm, minlength=size).reshape(-1, arms)


def comparable(source: Ints, arm: Ints, arms: int) -> Bools:
    """The units that can take part in a contrast: the reference's, and those of a source with two arms or more."""
    kept: Bools = (source == 0) | (np.count_nonzero(cell_counts(source, arm, arms), axis=1) > 1)[source]
    return kept


def linked_arms(source: Ints, arm: Ints, arms: int) -> Bools:
    """Which arms can be compared with the first, through a chain of contrasts within sources: (arms,)."""
    present = cell_counts(source, arm, arms) > 0
    linked: Bools = np.arange(arms) == 0
    for _ in range(arms):
        linked = linked | present[present[:, linked].any(axis=1)].any(axis=0)
    return linked


def source_levels(source: Ints, arm: Ints, y: Floats, arms: int) -> Floats:
    """Each source's level above the reference's, by least squares of y on source and arm: (sources,)."""
    counts = cell_counts(source, arm, arms)
    y = y - y[0]
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    normal = np.diag(counts.sum(axis=1)) - shares @ counts.T
    right = np.bincount(source, y) - shares @ np.bincount(arm, y, arms)
    return np.append(0.0, np.linalg.lstsq(normal[1:, 1:], right[1:], rcond=1e-10)[0])


def centred(values: Floats | Bools, time: Floats | None) -> Floats:
    """Each unit's `values`, less their mean over the units that have a `time`, which are those that were assigned."""
    own = values[:0] if time is None else values[~np.isnan(time)]
    return np.asarray(values - own.sum(axis=0) / max(len(own), 1))


def waves(time: Floats, count: int = 16) -> Floats:
    """cos(k pi t) / k for k = 1 to `count`, or 0 where t is NaN: (units, count).

    With standard normal coefficients they sum to a random walk about its own mean (its Karhunen-Loeve expansion).
    """
    k = np.arange(1, count + 1)
    return np.nan_to_num(np.cos(np.pi * k * time[:, None]) / k)


def with_reference(source: Ints, arm: Ints, arms: int) -> Ints:
    """The sources, with one of them as source 0 if none is.

    That is the one with the most in its smallest arm. If the arms were all added apart from each other, that
    comparison is the user's whole study, so they are one source.
    """
    if not source.all():
        return source
    if not len(source) or not linked_arms(source, arm, arms).all():
        return np.zeros_like(source)
    counts = cell_counts(source, arm, arms)
    return np.where(source == np.lexsort([counts.sum(axis=1), counts.min(axis=1)])[-1], 0, source)
