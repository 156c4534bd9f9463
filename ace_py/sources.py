"""How units that were run outside the design enter a decision or an estimate: only contrasts within a source count."""

from dataclasses import replace

import numpy as np

from ace_py.data import Data
from ace_py.maths.linalg import Floats, Ints
from ace_py.maths.prior import Model, Sample
from ace_py.maths.scaling import Scaling
from ace_py.maths.scored import with_score
from ace_py.maths.sources import cell_counts, comparable, linked_arms, source_levels

STRAY = 20
"""A source whose largest arm has over this many times the units of its next is of one arm, with a few strays."""
PERIOD, MOST_PERIODS = 6, 20
"""A period has at least this many units for each arm."""
DRIFT = 1.36
"""The 5% point of the largest excursion of a Brownian bridge."""
TIED = 0.3
"""The bias, in standard errors of an arm's mean, from which a drift in a risk is worth its levels."""


def comparable_rows(data: Data, rows: list[int]) -> list[int]:
    """Without the sources that hold one arm alone, such as older controls."""
    if not data.added:
        return rows
    kept = comparable(data.source[rows], np.maximum(data.arm[rows], 0), data.arms)
    return list(np.array(rows, np.intp)[kept].tolist())


def sources_of(data: Data, rows: list[int]) -> Ints:
    """Each row's source, with the design's own units as the reference.

    Without any of those, the source with the most in its smallest arm is the reference. If the arms were all added
    apart from each other, that comparison is the user's whole study, so they are one source.
    """
    source, arm, arms = data.source[rows], data.arm[rows], data.arms
    if not source.all():
        return source
    if not len(rows) or not linked_arms(source, arm, arms).all():
        return np.zeros_like(source)
    counts = cell_counts(source, arm, arms)
    reference = np.lexsort([counts.sum(axis=1), counts.min(axis=1)])[-1]
    return np.where(source == reference, 0, source)


def levels_of(data: Data, rows: list[int]) -> Floats:
    """How far each source's outcomes lie above the reference's among these rows, by `data.source`."""
    levels, source = np.zeros(data.source[: data.size].max(initial=0) + 1), sources_of(data, rows)
    if source.any():
        found = source_levels(source, data.arm[rows], data.response(rows), data.arms)
        levels[data.source[rows]] = found[source]
    return levels


def balance_weights(data: Data, rows: Ints) -> Floats:
    """For balancing designs. An added source counts in each arm as much as its smallest arm, so it favours none."""
    if not data.added:
        return np.ones(len(rows))
    source, arm = data.source[rows], data.arm[rows]
    counts = cell_counts(source, arm, data.arms)
    return np.where(source == 0, 1.0, counts.min(axis=1)[source] / counts[source, arm])


def own_counts(data: Data) -> Ints:
    """Each arm's units that the design enrolled, pending ones included and withdrawn ones not."""
    if not data.added:
        return data.arm_counts
    told = np.array(data.completed, np.intp)
    added = data.arm[told[data.source[told] > 0]]
    return data.arm_counts - np.bincount(added, minlength=data.arms)


def comparable_counts(data: Data) -> Ints:
    """Each arm's outcomes among `comparable_rows`."""
    if not data.added:
        return data.outcome_counts
    return np.bincount(data.arm[comparable_rows(data, data.completed)], minlength=data.arms)


def with_contrasts(data: Data, rows: list[int]) -> list[int]:
    """`comparable_rows`, for an estimate."""
    if not data.added:
        return rows
    kept = comparable(sources_of(data, rows), data.arm[rows], data.arms)
    return list(np.array(rows, np.intp)[kept].tolist())


def evenly_contrasted(data: Data, rows: list[int], most: float) -> list[int]:
    """`with_contrasts`, where an added source's largest arm has at most `most` times the units of its next.

    Elsewhere outcomes may follow the covariates differently, and a model would take that, in one arm, for an effect.
    """
    if not data.added:
        return rows
    source, arm, kept = sources_of(data, rows), data.arm[rows], np.ones(len(rows), bool)
    for number, counts in enumerate(cell_counts(source, arm, data.arms)[1:], 1):
        if counts.max() > STRAY * (second := np.sort(counts)[-2]):
            kept[source == number] = False
            continue
        (largest,) = np.nonzero((source == number) & (arm == counts.argmax()))
        allowed = min(int(most * second), len(largest))
        kept[largest] = False
        kept[largest[np.arange(allowed) * len(largest) // max(allowed, 1)]] = True
    return list(np.array(rows, np.intp)[kept].tolist())


def by_period(data: Data, rows: list[int], sample: Sample, residuals: Floats) -> Sample | None:
    """The sample with a level for each period, if the standardised `residuals` drift over the study's assignments.

    Late outcomes or an adaptive design can tie the arms to time, and a drift would then pass for an effect.
    """
    step = {row: place for place, row in enumerate(data.probabilities)}
    own = np.array([place for _, place in sorted((step[row], place) for place, row in enumerate(rows) if row in step)])
    periods = min(len(own) // (PERIOD * data.arms), MOST_PERIODS)
    if periods < 2:
        return None
    # A cumulative sum shows a step as well as a trend.
    centred = residuals[own] - residuals[own].mean()
    if np.abs(centred.cumsum()).max() <= DRIFT * np.sqrt(centred @ centred):
        return None
    source = np.zeros(len(rows), np.intp) if sample.source is None else sample.source.copy()
    back, added = np.arange(len(own))[::-1] * periods // len(own), source.max()
    source[own] = np.where(back, added + back, 0)
    levels = source_levels(source, sample.arm, sample.y, data.arms)[source]
    levels -= levels[own].mean()  # A ratio or a risk depends on the level, which must be that of the whole study.
    if sample.likelihood.conjugate:
        return replace(sample, y=sample.y - levels, source=source)
    # No level can be taken off a 0 or a 1. So periods count only where they move the arms apart.
    arm = sample.arm[own]
    counts = np.maximum(np.bincount(arm, minlength=data.arms), 1)
    if np.ptp(np.bincount(arm, levels[own], data.arms) / counts) <= TIED * sample.y[own].std() / counts.min() ** 0.5:
        return None
    back = (back - back[np.abs(levels[own]).argmin()]) % periods
    source[own] = np.where(back, added + back, 0)
    return replace(sample, source=source)


def model_for(data: Data, model: Model, scaling: Scaling) -> Model:
    """With a slope on the prognostic score, if there is one and the scaling has kept it."""
    kept = scaling.columns[0]
    return with_score(model, sum(kept) - 1) if data.score is not None and kept[-1] else model


def sample_of(
    data: Data, model: Model, scaling: Scaling, rows: list[int], fitted: int | None = None, awaits: bool = False
) -> Sample:
    """What a model is given: the outcomes at the reference's level, as the first `fitted` rows show it.

    If the study `awaits` outcomes of its own, no added source can stand for the design.
    """
    x, arm, y, likelihood = scaling(data.x[rows]), data.arm[rows], data.response(rows), data.family.likelihood
    if not (data.added and model.levels_sources):
        return Sample(x, arm, y, data.arms, likelihood)
    source = data.source[rows] if awaits else sources_of(data, rows)
    if likelihood.conjugate:
        y = y - levels_of(data, rows[:fitted])[data.source[rows]]
    return Sample(x, arm, y, data.arms, likelihood, source if source.any() else None)
