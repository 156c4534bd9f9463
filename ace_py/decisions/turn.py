"""What a rule sees when it is asked for one unit's arm probabilities."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ace_py.decisions.coin import generator
from ace_py.decisions.records import Records
from ace_py.maths.arrays import Floats


@dataclass
class Turn:
    records: Records
    row: int
    step: int
    seed: int
    posterior: Callable[[], tuple[Floats, Floats]]
    """The GP's mean (K,) and covariance (K, K) of the arms' expected outcomes at this unit."""

    @cached_property
    def rng(self) -> np.random.Generator:
        return generator(self.seed, self.step, "method")


Rule = Callable[[Turn], Floats]
"""Gives each arm's probability before the floor. The answer depends on the records alone."""
