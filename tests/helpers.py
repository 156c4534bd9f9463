"""Shorthand for tests that look inside a study, or drive an engine directly."""

from ace_py.inference import effects
from ace_py.study import replay as replays


def estimates(engine, level=0.95, estimator=None):
    return effects.estimates(engine.design, engine.data, level, estimator)


def replay(study, seed=None):
    """The data of the study run again under another seed, or else under its own."""
    state = study._state
    return replays.replay(state.journal.entries[: state.position], state.design, seed)
