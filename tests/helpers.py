"""Shorthand for tests that look inside a study, or drive an engine directly."""

import numpy as np

from ace_py.inference import effects
from ace_py.study import replay as replays


def estimates(engine, level=0.95, estimator=None):
    return effects.estimates(engine.design, engine.data, level, estimator)


def replay(study, seed=None):
    """The data of the study run again under another seed, or else under its own."""
    return study.read(lambda state: replays.replay(state.journal.entries, state.first_design, seed))


def record(data, row, values, arm=None):
    """Tells the outcome of the unit in this row."""
    data.record(data.run_of(row), values, arm)


def is_repeated(study):
    """Whether a replay with the study's own coins gives the same units the same arms and chances."""
    data, again = study.engine.data, replay(study)
    return (
        np.array_equal(again.runs.row, data.runs.row)
        and np.array_equal(again.runs.arm, data.runs.arm)
        and np.allclose(again.runs.probability, data.runs.probability, 0, 1e-6, equal_nan=True)
        and np.array_equal(again.values(), data.values(), equal_nan=True)
        and np.allclose(again.x, data.x, equal_nan=True)
    )
