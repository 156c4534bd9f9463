"""Several observations, each of which has the best score given the others, found by exchange (Fedorov, 1972).

With S the chosen ones and P = (cov(S, S) + noise)^-1, it keeps B = P cov(S, candidates) and w = P cov(S, estimand).
Leaving out member i adds B_i^2 / P_ii to each candidate's variance, and w_i B_i / P_ii to its covariance with the
estimand. So trying every replacement for one member costs O(candidates), and making one costs O(S x candidates).
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg.blas import dger

from ace_py.gp.linalg import Floats
from ace_py.gp.posterior import Posterior

LEAST_GAIN = 1e-3
"""A replacement must beat its member by this share, so that rounding makes no exchange."""

Choice = tuple[int, int]
"""A candidate and an arm."""
Score = Callable[[Floats, Floats], Floats]


class Exchange:
    """`size` different candidates of a posterior, each under an arm.

    `preference` (K, m) multiplies each choice's gain. It is 0 for one that is not allowed, and else near 1, to break
    ties. The first members are those of `start`, and the rest are added one at a time by their `score`. That is
    given the variances (m, K) and the covariances with the estimands (m, K, C) as they would then be.
    """

    def __init__(
        self, posterior: Posterior, preference: Floats, size: int, score: Score, start: Sequence[Choice] = ()
    ) -> None:
        self._score = score
        self._posterior, self._tilt, self._barred = posterior, preference - 1, np.where(preference > 0, 0.0, -np.inf)
        self._closed = self._barred.copy()
        """Added to the gains. It also bars the members' candidates."""
        count, contrasts = preference.size, len(posterior.target.contrasts)
        self._noise = np.broadcast_to(posterior.noise, preference.shape[::-1]).T.ravel()
        self._variance = posterior.variance.T.ravel() + self._noise
        self._target = posterior.target_covariance.T.reshape(contrasts, count).copy()
        self._covariances = np.zeros((size, count))
        self._solved = np.zeros((size, count + contrasts + size))  # B, w and P side by side, to be updated at once.
        self._b, self._w, self._p = np.split(self._solved, [count, count + contrasts], axis=1)
        self._chosen = [0] * size
        """Each is arm x m + candidate."""
        for place in range(size):
            if place < len(start):
                choice = start[place][1] * preference.shape[1] + start[place][0]
            else:
                choice = int(self._gains(self._target, self._variance).argmax())
            self._add(place, choice, place + 1)

    @property
    def chosen(self) -> list[Choice]:
        return [divmod(choice, self._tilt.shape[1])[::-1] for choice in self._chosen]

    def sweep(self) -> None:
        """Replaces each member in turn by the best choice, given all the others."""
        for place, old in enumerate(self._chosen):
            b, p, candidate = self._b[place], self._p[place, place], old % self._tilt.shape[1]
            target, variance = self._target + (self._w[place] / p)[:, None] * b, self._variance + b * b / p
            self._closed[:, candidate] = self._barred[:, candidate]
            gains = self._gains(target, variance)
            if gains[new := int(gains.argmax())] <= gains[old] + LEAST_GAIN * abs(gains[old]):
                self._closed[:, candidate] = -np.inf
                continue
            self._target, self._variance = target, variance
            self._subtract(self._p[:, place] / p, self._solved[place].copy())
            self._solved[place] = self._p[:, place] = 0
            self._add(place, new, len(self._chosen))

    def _gains(self, target: Floats, variance: Floats) -> Floats:
        shape = self._tilt.shape
        left = np.maximum(variance - self._noise, 0).reshape(shape)
        scores = self._score(left.T, target.reshape(-1, *shape).T).T
        return np.ravel(scores + (np.abs(scores) + 1e-200) * self._tilt + self._closed)

    def _add(self, place: int, choice: int, filled: int) -> None:
        """Only the first `filled` places are in use."""
        arm, candidate = divmod(choice, self._tilt.shape[1])
        covariance, weights = self._posterior.covariance_with(candidate, arm).T.ravel(), self._b[:, choice].copy()
        left, target = covariance - weights[:filled] @ self._covariances[:filled], self._target[:, choice].copy()
        weights[place] = -1
        row = np.concatenate([left, target, -weights]) / max(self._variance[choice], self._noise[choice])
        self._subtract(weights[:filled], row)
        self._target -= target[:, None] * row[: len(left)]
        self._variance -= left * row[: len(left)]
        self._covariances[place], self._chosen[place], self._closed[:, candidate] = covariance, choice, -np.inf

    def _subtract(self, column: Floats, row: Floats) -> None:
        dger(-1.0, row, column, a=self._solved[: len(column)].T, overwrite_a=True)
