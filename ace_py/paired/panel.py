"""Which arms the model of paired runs must learn, once some have been run on most of the pool already."""

from dataclasses import dataclass

import numpy as np

from ace_py import limits
from ace_py.data.tables import Units
from ace_py.gp.linalg import Floats, Ints
from ace_py.gp.scaling import Remoteness
from ace_py.outcomes import Outcome
from ace_py.paired.pool import Pool
from ace_py.paired.surface import Runs

MOST_OF_THE_POOL, MANY_RUNS = 0.9, 1000
"""Added runs of one arm, as a share of the pool or as a number, from which that arm is the base."""


@dataclass(frozen=True)
class Panel:
    """The `pool`, and the design's arms that are `modelled`.

    An arm that was run on most of the pool beforehand is the `base`. Its outcome is then a covariate, and the model
    learns the other arms' differences from it. Any further arm that is known for every unit is only a covariate.
    """

    pool: Pool
    arms: int
    modelled: Ints
    base: int | None

    @classmethod
    def of(cls, units: Units, weights: Floats, arms: int, added: Runs) -> "Panel":
        """`added` has the runs that were made outside the design."""
        pool, inside = Pool.of(units.x, units.factors, weights), weights > 0
        if remoteness := Remoteness.of(units.x):
            pool = pool.given(remoteness(units.x))
        if units.cost is not None and np.ptp(units.cost):  # Dear units are run less, and seldom behave like cheap ones.
            pool = pool.given(units.cost)
        counts, size = np.bincount(added.arm, inside[added.unit], arms), int(inside.sum())
        base = int(counts.argmax()) if counts.max() >= base_arm_runs(size) else None
        given = np.arange(0) if base is None else np.union1d([base], np.flatnonzero(counts == size))
        for arm in given[::-1].tolist():
            pool = pool.given(by_unit(added, arm, len(weights)))
        # Added units may have been picked for their outcomes, as known regressions are, and otherwise in each arm.
        modelled = np.setdiff1d(np.arange(arms), given)
        picked = [np.isin(np.arange(len(weights)), added.unit[added.arm == arm]) & inside for arm in modelled]
        return cls(pool.with_levels(*picked), arms, modelled, base)

    def place(self, arm: Ints) -> Ints:
        """Each arm's number in the model, or -1."""
        places = np.full(self.arms, -1)
        places[self.modelled] = np.arange(len(self.modelled))
        return places[arm]

    def learned_from(self, runs: Runs) -> Runs:
        """As the model sees them, in the order in which each became known: a difference needs both its runs."""
        y, known_at = runs.y, np.arange(len(runs), dtype=float)
        if self.base is not None:
            size = len(self.pool.weights)
            y = y - by_unit(runs, self.base, size)[runs.unit]
            known_at = np.fmax(known_at, by_unit(Runs(runs.unit, runs.arm, known_at), self.base, size)[runs.unit])
        order, place = np.argsort(known_at, kind="stable"), self.place(runs.arm)
        kept = order[((place >= 0) & ~np.isnan(y))[order]]
        limits.check_limit(len(kept), limits.PAIRED_RUNS, "runs for the model of paired runs")
        return Runs(runs.unit, place, y)[kept]


def is_whole(family: Outcome, y: Floats) -> bool:
    """Whether outcomes move in steps of 1, so that a streak of equal ones shows no lack of spread."""
    return family.counts_events or not family.free_noise or bool(np.isin(y, (-1, 0, 1)).all())


def base_arm_runs(size: int) -> float:
    """The added runs from which an arm is the base, in a pool of this size."""
    return min(MOST_OF_THE_POOL * size, MANY_RUNS)


def by_unit(runs: Runs, arm: int, units: int) -> Floats:
    """Each unit's outcome under one arm, or NaN."""
    column = np.full(units, np.nan)
    column[runs.unit[runs.arm == arm]] = runs.y[runs.arm == arm]
    return column
