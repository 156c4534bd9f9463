"""How runs that were made outside the design enter a decision: only contrasts within a source count."""

import numpy as np

from ace_py.data.data import Data
from ace_py.data.tables import OWN
from ace_py.gp.levels import cell_counts, comparable, source_levels, with_reference
from ace_py.gp.linalg import Floats, Ints
from ace_py.gp.prior import Model, Sample
from ace_py.gp.scaling import Scaling


def comparable_runs(data: Data, runs: list[int]) -> list[int]:
    """Without the sources that hold one arm alone, such as older controls."""
    if not data.added:
        return runs
    kept = comparable(data.runs.source[runs], np.maximum(data.runs.arm[runs], 0), data.arms)
    return list(np.array(runs, np.intp)[kept].tolist())


def comparable_counts(data: Data) -> Ints:
    """Each arm's outcomes among `comparable_runs`."""
    if not data.added:
        return data.outcome_counts
    return np.bincount(data.runs.arm[comparable_runs(data, data.completed)], minlength=data.arms)


def own_counts(data: Data) -> Ints:
    """Each arm's runs that the design made, and that are pending or completed."""
    if not data.added:
        return data.arm_counts
    return data.arm_counts - np.bincount(data.runs.arm[data.known() & (data.runs.source != OWN)], minlength=data.arms)


def levels_of(data: Data, runs: list[int]) -> Floats:
    """How far each source's outcomes lie above the reference's among these runs, by source."""
    source, arm = data.runs.source[runs], data.runs.arm[runs]
    levels, block = np.zeros(data.runs.source.max(initial=0) + 1), with_reference(source, arm, data.arms)
    if block.any():
        levels[source] = source_levels(block, arm, data.response(runs), data.arms)[block]
    return levels


def balance_weights(data: Data, runs: Ints) -> Floats:
    """For balancing designs. An added source counts in each arm as much as its smallest arm, so it favours none."""
    if not data.added:
        return np.ones(len(runs))
    source, arm = data.runs.source[runs], data.runs.arm[runs]
    counts = cell_counts(source, arm, data.arms)
    return np.where(source == OWN, 1.0, counts.min(axis=1)[source] / counts[source, arm])


def sample_of(
    data: Data, model: Model, scaling: Scaling, runs: list[int], fitted: int | None = None, awaits: bool = False
) -> Sample:
    """What a model is given: the outcomes at the reference's level, as the first `fitted` runs show it.

    If the study `awaits` outcomes of its own, no added source can stand for the design.
    """
    own, likelihood = np.array(runs, np.intp), data.family.likelihood
    x, arm, y = scaling(data.x_of(own)), data.runs.arm[own], data.response(own)
    if not (data.added and model.levels_sources):
        return Sample(x, arm, y, data.arms, likelihood)
    source = data.runs.source[runs]
    if likelihood.conjugate:
        y = y - levels_of(data, runs[:fitted])[source]
    source = source if awaits else with_reference(source, arm, data.arms)
    return Sample(x, arm, y, data.arms, likelihood, source if source.any() else None)
