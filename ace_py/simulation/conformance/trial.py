"""The small made-up study on which invariants are checked."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ace_py.decisions.design import Design
from ace_py.decisions.engine import Engine
from ace_py.decisions.records import Units
from ace_py.maths.arrays import Floats, Ints

POOL, TOLD = 60, 24


class Broken(Exception):
    """An invariant does not hold."""


class NotApplicable(Exception):
    """An invariant says nothing about this plug-in."""


def require(holds: Any, problem: str) -> None:
    if not holds:
        raise Broken(problem)


def require_close(found: ArrayLike, wanted: ArrayLike, tolerance: float, what: str) -> None:
    """Relative to the largest of the wanted values."""
    gap, size = np.abs(np.subtract(found, wanted)).max(), np.abs(wanted).max()
    require(gap <= tolerance * size, f"{what} differ by up to {gap:.3g}, where the largest is {size:.3g}.")


@dataclass(frozen=True)
class Trial:
    """A pool whose first `TOLD` units have outcomes. Its last two units are alike."""

    settings: dict[str, Any]
    x: Floats
    arm: Ints
    y: Floats
    propensity: Floats

    @classmethod
    def of(cls, arms: int = 2, **settings: Any) -> "Trial":
        rng = np.random.default_rng(0)
        x, arm = rng.standard_normal((POOL, 3)), np.arange(TOLD) % arms
        x[-1] = x[-2]
        y = np.sin(x[:TOLD, 0]) + 0.5 * x[:TOLD, 1] + arm * (2 + 0.4 * x[:TOLD, 0]) + 0.2 * rng.standard_normal(TOLD)
        named = {"arms": list("abc"[:arms]), "better": "higher", "propensity": "propensity"}
        return cls({"scenario": "pool", **named, **settings}, x, arm, y, 1 / (1 + np.exp(-x[:, 0])))

    def but(self, **changes: Any) -> "Trial":
        return replace(self, **changes)

    def shuffled(self) -> tuple["Trial", Ints]:
        """The rows in another order, and each candidate's former place."""
        rng = np.random.default_rng(1)
        told, candidates = rng.permutation(TOLD), rng.permutation(POOL - TOLD)
        rows = np.concatenate([told, TOLD + candidates])
        return Trial(self.settings, self.x[rows], self.arm[told], self.y[told], self.propensity[rows]), candidates

    def in_other_units(self) -> "Trial":
        """Outcomes are 1000 times as large."""
        return self.but(x=self.x * [100, 0.01, 1] + [5, 0, -40], y=1000 * self.y + 7000)

    def engine(self, **settings: Any) -> Engine:
        settings = self.settings | settings
        engine = Engine(Design.taking(settings.pop("scenario"), settings)[0], 0, Units(self.x, self.propensity))
        for row, (arm, outcome) in enumerate(zip(self.arm, self.y, strict=True)):
            engine.include(row, arm, outcome)
        return engine

    def scores(self, **settings: Any) -> Floats:
        return self.engine(**settings).scores()[1]

    def run(self, steps: int) -> Engine:
        """Go on in batches of two, so that units are pending too."""
        engine, rng = self.engine(), np.random.default_rng(2)
        for start in range(TOLD, TOLD + steps, 2):
            for row, arm, _, _ in [engine.decide(None if engine.design.chooses else start + i) for i in range(2)]:
                engine.record(row, rng.choice(self.y), arm if engine.design.assigns else row % 2)
        return engine
