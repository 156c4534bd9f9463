"""Shorthand for tests that drive an engine directly."""

from ace_py.estimators import registry
from ace_py.inference import randomisation


def estimates(engine, level=0.95, estimator=None):
    return registry.estimates(engine.design, engine.data, level, estimator)


def randomisation_test(engine, draws=19):
    return randomisation.randomisation_test(engine.design, engine.data, engine.seed, draws)


def replay(engine, seed):
    return randomisation.replay(engine.design, engine.data, seed)
