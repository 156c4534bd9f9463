"""Counts of events, over an exposure."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ace_py.gp.linalg import Bools, Floats
from ace_py.outcomes.pseudo import PseudoOutcome, gamma_factor


@dataclass(frozen=True)
class Count(PseudoOutcome):
    """Events over an exposure. An arm's rate is its events over its exposure, so no distribution is assumed.

    An exposure that was not given is stored as 0, and counts as 1.
    """

    dispersion: float = 0.0
    """In a simulation, the coefficient of variation of a gamma factor on each unit's rate."""

    name = "count"
    columns = ("outcome", "exposure")
    settings = ("exposure",)
    optional = ("exposure",)
    counts_events = True
    bounds = (0.0, np.inf)
    advice = "A count is a whole number, 0 or more, and its exposure is above 0."
    mean_name = "The rate of events"
    effect_name = "difference in rates"
    measures = (("difference", "Difference in rates"), ("ratio", "Ratio of rates"))
    method = "An arm's rate is its events over its exposure, with no distribution assumed."

    def invalid(self, values: Floats) -> Bools:
        return np.column_stack([(values[:, 0] < 0) | (values[:, 0] % 1 != 0), values[:, 1:] <= 0])

    def estimate(self, values: Floats, weights: Floats) -> tuple[float, Floats]:
        count, exposure = values[:, 0], self._exposures(values)
        rate = float(weights @ count / (weights @ exposure))
        return rate, (count - rate * exposure) / (weights @ exposure)

    def least_variance(self, values: Floats) -> float:
        """That of one event."""
        return float(self._exposures(values).sum() ** -2)

    def _exposures(self, values: Floats) -> Floats:
        return np.where(values[:, 1] > 0, values[:, 1], 1.0)

    def draw(self, rng: np.random.Generator, means: Floats, noise: Callable[[], Floats]) -> Floats:
        return np.stack(
            [rng.poisson(means * gamma_factor(rng, len(means), self.dispersion)), np.ones(means.shape)], axis=-1
        )
