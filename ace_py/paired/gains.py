"""Eq. 9 for paired runs: how far each unit's runs would cut the variance of the contrasts over the pool."""

import numpy as np

from ace_py.gp.linalg import Bools, Floats, Ints
from ace_py.paired.posterior import Frame, with_means
from ace_py.paired.surface import FLAT, JITTER, Points


class Gains:
    """For the units of a `frame` and `contrasts` (c, K), given the `unit` and `arm` of each run made or awaited.

    It needs no outcome, so a batch is just the first few choices.
    """

    def __init__(self, frame: Frame, unit: Ints, arm: Ints, contrasts: Floats) -> None:
        surface, arms = frame.surface, np.flatnonzero(contrasts.any(axis=0))
        self.frame, self.arms, self.count = frame, arms, len(unit)
        self._couplings, made = surface.couplings[:, :, arms], surface.points(unit)
        whitener = surface.whitener(made.kernels(made), arm)
        self._rows = np.tensordot(whitener, self._prior_rows(made, arm), 1)
        known = whitener @ with_means(surface, frame.sums_at(made), arm) @ contrasts.T
        # Kept up to date: the candidates' covariance with the contrasts (c, k, m), and within each unit (k, k, m).
        self._target = np.tensordot(contrasts, self._couplings.transpose(1, 2, 0) @ frame.sums, 1)
        self._target += FLAT * contrasts[:, arms, None] - np.tensordot(known.T, self._rows, 1)
        self._within = self._couplings[:, arms].transpose(1, 2, 0) @ frame.points.diagonals
        self._within += (FLAT + JITTER) * np.eye(len(arms))[:, :, None]
        self._within -= (self._rows.transpose(2, 1, 0) @ self._rows.transpose(2, 0, 1)).transpose(1, 2, 0)

    @property
    def rounding(self) -> float:
        """The relative error in a gain. Outcomes without noise leave so little of `FLAT` that its last digits count."""
        error = 100 * FLAT * np.finfo(float).eps
        return float(1e-3 + 2 * error / max(np.abs(self._target).max(), 2 * error))

    def take(self, unit: int, arm: int) -> None:
        """One more run, of a unit of the frame under one of `arms`."""
        at, place, rows = self.frame.units.searchsorted(unit), self.arms.searchsorted(arm), self._rows[: self.count]
        (row,) = self._prior_rows(self.frame.points[np.array([at])], np.array([arm]))
        deviation = np.sqrt(max(self._within[place, place, at], JITTER))
        row = (row - np.tensordot(rows[:, place, at], rows, 1)) / deviation
        if self.count == len(self._rows):
            self._rows = np.concatenate([rows, np.empty((self.count // 2 + 8, *row.shape))])
        self._rows[self.count], self.count = row, self.count + 1
        self._target -= self._target[:, place, at, None, None] / deviation * row
        self._within -= row[:, None] * row

    def values(self, free: Bools) -> Floats:
        """The sum of t' W^-1 t over the contrasts, for each unit's `free` arms (k, m), eliminating one at a time."""
        gains, target, within = np.zeros(free.shape[1]), self._target, self._within
        for usable in free:
            precision = usable / np.maximum(within[0, 0], JITTER)
            gains += np.square(target[:, 0]).sum(axis=0) * precision
            slope = within[0, 1:] * precision
            target, within = target[:, 1:] - target[:, :1] * slope, within[1:, 1:] - within[1:, :1] * slope
        return gains

    def _prior_rows(self, points: Points, arm: Ints) -> Floats:
        rows = self._couplings[:, arm].transpose(1, 2, 0) @ points.kernels(self.frame.points).transpose(1, 0, 2)
        return np.asarray(rows + FLAT * (arm[:, None] == self.arms)[:, :, None])
