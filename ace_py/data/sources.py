"""How units that were run outside the design enter a decision or an estimate: only contrasts within a source count."""

import numpy as np

from ace_py.data.data import Data
from ace_py.gp.levels import cell_counts, comparable, linked_arms, source_levels
from ace_py.gp.linalg import Floats, Ints
from ace_py.gp.prior import Model, Sample
from ace_py.gp.scaling import Scaling
from ace_py.models.scored import with_score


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


def times_of(data: Data, rows: list[int] | Ints) -> Floats:
    """How far through these rows' assignments each came, from 0 to 1, or NaN if the study did not assign it."""
    assigned, time = np.fromiter(data.probabilities, np.intp), np.full(data.size, np.nan)
    assigned = assigned[np.isin(assigned, rows)]
    time[assigned] = (np.arange(len(assigned)) + 0.5) / max(len(assigned), 1)
    return time[rows]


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
