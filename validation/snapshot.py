"""Level 1: what the engine makes of one data set at given hyperparameters."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ace_py.allocation.acquisitions import Acquisition
from ace_py.allocation.engine import Engine
from ace_py.data.tables import OWN, Units
from ace_py.design.design import Design
from ace_py.gp.linalg import Floats, Ints
from ace_py.gp.prior import Sample
from ace_py.inference.effects import Effect, estimates
from ace_py.models.separate import SeparateGP
from ace_py.simulation.problems import KNOWN_PROPENSITY
from validation.runs import Fit

ARMS = ("control", "treatment")


def fixed_model(fits: Sequence[Fit]) -> SeparateGP:
    return SeparateGP({arm: fit.hyperparameters for arm, fit in zip(ARMS, fits, strict=True)})


def paper_design(scenario: str, **settings: Any) -> Design:
    """With the paper's deterministic choices and known propensity, and no warm-up of its own."""
    return Design.taking(
        scenario, {"floor": 0, "warmup": 0, "better": "higher", "propensity": KNOWN_PROPENSITY} | settings
    )[0]


@dataclass(frozen=True)
class Snapshot:
    """Of `units`, those in `rows` have `arms` and `outcomes`. `settings` are the design's."""

    units: Units
    population: Units
    rows: Ints
    arms: Ints
    outcomes: Floats
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def sample(self) -> Sample:
        return Sample(self.units.x[self.rows], self.arms, self.outcomes, len(ARMS))

    def engine(self, scenario: str, **settings: Any) -> Engine:
        engine = Engine.start(paper_design(scenario, **self.settings, **settings), 0, self.units, self.population)
        for row, arm, outcome in zip(self.rows, self.arms, self.outcomes, strict=True):
            engine.data.add(row, arm, outcome, OWN)
        return engine

    def scores(self, fits: Sequence[Fit], scenario: str, method: str | Acquisition, candidates: Ints) -> Floats:
        """(m, 2) where we assign, else (m, 1)."""
        _, scores = self.engine(scenario, method=method, model=fixed_model(fits)).scores(candidates)
        return scores.reshape(len(candidates), -1)

    def moments(self, fits: Sequence[Fit], candidates: Ints) -> tuple[Floats, Floats]:
        """The mean and variance (m, 2) of a new outcome, as a plug-in method sees them."""
        seen = []

        def note(posterior: Any, context: Any) -> Floats:
            seen.append((posterior.mean, posterior.variance + posterior.noise))
            return np.zeros(len(candidates))

        self.scores(fits, "pool", note, candidates)
        return seen[0]

    def effect(self, fits: Sequence[Fit]) -> Effect:
        return self.estimate(fixed_model(fits))

    def estimate(self, model: SeparateGP) -> Effect:
        engine = self.engine("pool", model=model)
        return estimates(engine.design, engine.data, estimator="model")[0]
