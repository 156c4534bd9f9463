"""The posterior at the candidates, kept up to date at O(n x candidates) for each new observation."""

from copy import copy

import numpy as np

from ace_py import checks
from ace_py.errors import AceError
from ace_py.gp.likelihoods import Linearisation
from ace_py.gp.linalg import Floats, Ints, blocks, whiten
from ace_py.gp.process import Process, Target
from ace_py.gp.unit_covariance import UnitCovariance

ROUNDING = 3e-13
"""The relative error of a prior covariance after many updates, with a wide margin."""


class Posterior:
    """What an acquisition sees: m candidates, K arms and C contrasts, all in the outcome's units.

    It caches V = L^-1 cov(observations, candidates and target). A new observation adds one row to V, and moves every
    mean, variance and covariance by a product of that row's entries.

    Two things spare work: the places of the `observed` units, if all are among the candidates, and the posterior
    `before` a refit, which may have left an independent arm as it was.
    """

    def __init__(
        self,
        process: Process,
        x: Floats,
        target: Target,
        observed: Ints | None = None,
        before: "Posterior | None" = None,
    ) -> None:
        self.target = target
        self.x = x
        """The candidates' covariates as the model sees them: (m, d)."""
        self._points = process.prior.embed(x)
        self._functional = process.functional(target)
        self._prior_with_target = self._functional.covariance_with(self._points)
        self.restart(process, observed, before)

    def restart(self, process: Process, observed: Ints | None, before: "Posterior | None" = None) -> None:
        """Becomes, to the last digit, a new posterior of this process. It must have the same prior and first sample."""
        self.process = process
        self._mean = process.prior.mean_at(self._points)
        self._covariance = process.prior.between_arms(self._points)
        self._with_target = self._prior_with_target.copy()
        self._cache = np.empty((0, self._mean.size + len(self.target.contrasts)))
        self._rows = 0
        self._with_units: UnitCovariance | None = None
        self._linear: Linearisation | None = None
        self._absorb(observed, before)
        if process.completed is not None:
            nothing_pending = len(process) == len(process.completed)
            self._linear = (
                process.likelihood.linearise(self._mean, self._variance)
                if nothing_pending
                else process.linearised(self._points)
            )

    @property
    def mean(self) -> Floats:
        """Each arm's expected outcome: (m, K)."""
        return (self._mean.copy() if self._linear is None else self._linear.mean.copy()).T

    @property
    def variance(self) -> Floats:
        """The variance of each expected outcome, without the noise: (m, K)."""
        return (self._variance if self._linear is None else self._variance * self._linear.gain**2).T

    @property
    def noise(self) -> Floats:
        """The variance of an outcome about its expectation: (K,), or (m, K) where it depends on the mean."""
        return (
            self.process.prior.noise.copy() if self._linear is None else (self._linear.noise * self._linear.gain**2).T
        )

    @property
    def arm_covariance(self) -> Floats:
        """The covariance between the arms' expected outcomes at each candidate: (m, K, K)."""
        gain = self._gain
        return (self._covariance * gain * gain[:, None]).T

    @property
    def target_covariance(self) -> Floats:
        """The covariance of each expected outcome with each contrast's estimand: (m, K, C)."""
        return (self._with_target.copy() if self._linear is None else self._with_target * self._gain).T

    @property
    def target_variance(self) -> Floats:
        """The variance of each contrast's estimand: (C,)."""
        whitened = self._cache[: self._rows, self._mean.size :]
        variance: Floats = np.maximum(self._functional.prior_variance() - (whitened**2).sum(axis=0), 0.0)
        return variance

    @property
    def rounding(self) -> float:
        """A generous bound on a score's relative error: the covariances are what is left of far larger prior ones."""
        prior = float(self.process.prior.between_arms(self._points[:1]).max())
        left = float(np.abs(self._with_target).max())
        return min(ROUNDING * prior / left, 1.0) if left else 1.0

    def covariance_with(self, candidate: int, arm: int) -> Floats:
        """The covariance of every expected outcome with that of one `candidate` under one `arm`: (m, K)."""
        cache, shape = self._cache[: self._rows], self._mean.shape
        covariance = self.process.prior.cross(self._points[candidate : candidate + 1], np.array([arm]), self._points)[0]
        covariance -= (cache[:, arm * len(self.x) + candidate] @ cache)[: self._mean.size].reshape(shape)
        gain = None if self._linear is None else self._linear.gain
        return np.transpose(covariance if gain is None else covariance * gain * gain[arm, candidate])

    def effect_covariance_squared(self) -> Floats:
        """sum_k w_k cov(effect at the population's x_k, expected outcome)^2, summed over contrasts: (m, K)."""
        process, functional, cache = self.process, self._functional, self._cache[: self._rows, : self._mean.size]
        kept = self._with_units and self._with_units.updated(process, functional, cache)
        self._with_units = kept or UnitCovariance.of(process, functional, self._points, cache)
        squares: Floats = np.maximum(self._with_units.sums[-1], 0.0).reshape(self._mean.shape) * self._gain**2
        return squares.T

    def after(self, candidate: int, arm: int, outcome: float | None = None) -> "Posterior":
        """A copy, as if this `candidate` had been run under this `arm`. The original is left as it was.

        Without an `outcome` the variances fall and the means stay. It costs O(observations x candidates).
        """
        candidate = checks.number("candidate", candidate, len(self.x) - 1, whole=True)
        arm = checks.number("arm", arm, len(self._mean) - 1, whole=True)
        ahead = copy(self)
        ahead.process = copy(self.process)  # A process replaces its arrays, and never writes into them.
        for name in ("_mean", "_covariance", "_with_target", "_cache"):
            setattr(ahead, name, getattr(self, name).copy())
        if outcome is not None:
            outcome = checks.number("outcome", outcome, lowest=-np.inf)
            if self._linear is not None and outcome not in (0, 1):
                raise AceError(f"A binary outcome is 0 or 1, not {outcome:g}.")
        ahead.condition_on_candidate(candidate, arm, outcome)
        return ahead

    def condition(self, x: Floats, arm: Ints, y: Floats | None = None) -> None:
        """Add observations. Without `y` the variances fall and the means stay."""
        self.process.condition(x, arm, y)
        self._absorb()
        if y is not None:
            self._settle()

    def restate(self, y: Floats) -> None:
        """`Process.restate`, at the cost of one more observation."""
        before = self.process.residual
        self.process.restate(y)
        moves = (self.process.residual - before) @ self._cache[: self._rows]
        self._mean += moves[: self._mean.size].reshape(self._mean.shape)

    def condition_on_candidate(self, index: int, arm: int, y: float | None = None) -> None:
        """`condition` for one of the candidates, whose own covariances are in the cache already."""
        process, n, size, one = self.process, self._rows, self._mean.size, slice(index, index + 1)
        arms = np.array([arm])
        noise = process.prior.noise[arms] if self._linear is None else self._linear.noise[arms, index]
        if self._linear is not None and y is not None:
            latent = self._mean[arm, one], self._covariance[arm, arm, one]
            (y,), noise = process.likelihood.stand_in(*latent, np.array([y]))
        left = self._cache[:n, arm * len(self.x) + index].copy()
        spread = np.sqrt(max(self._covariance[arm, arm, index], 0.0) + noise)
        self._make_room(n + 1)
        row = np.matmul(left, self._cache[:n], out=self._cache[n])
        np.subtract(process.prior.cross(self._points[one], arms, self._points).ravel(), row[:size], out=row[:size])
        row[size:] = self._with_target[:, arm, index]
        row *= 1 / spread[0]
        residual = (0.0 if y is None else y - self._mean[arm, index]) / spread
        process.append(self.x[one], self._points[one], arms, noise, left, spread, residual)
        self._rows = n + 1
        by_arm = row[:size].reshape(self._mean.shape)
        self._mean += residual[0] * by_arm
        self._with_target -= row[size:, None, None] * by_arm
        self._covariance -= by_arm[:, None] * by_arm
        if y is not None:
            self._settle()

    def rewind(self, n: int) -> None:
        """Keep only the first n observations."""
        self._apply(n, self._rows, -1.0)
        self._rows, self._with_units = n, self._with_units and self._with_units.rewound(n)
        self.process.rewind(n)

    @property
    def _variance(self) -> Floats:
        return np.maximum(self._covariance.diagonal().T, 0.0)

    @property
    def _gain(self) -> Floats:
        return np.ones((1, 1)) if self._linear is None else self._linear.gain

    def _settle(self) -> None:
        if self._linear is not None:
            self.process.settle()
            self._linear = self.process.likelihood.linearise(self._mean, self._variance)

    def _make_room(self, rows: int) -> None:
        if rows > len(self._cache):
            # Enough to last until the next refit. Sizes that repeat let the allocator reuse its pages.
            grown = np.empty(((rows + rows // 3 + 4) | 15, self._cache.shape[1]))
            grown[: self._rows] = self._cache[: self._rows]
            self._cache = grown

    def _absorb(self, observed: Ints | None = None, before: "Posterior | None" = None) -> None:
        process, start, stop = self.process, self._rows, len(self.process)
        if start == stop:
            return
        self._make_room(stop)
        new = self._cache[start:stop]
        by_arm = new[:, : self._mean.size].reshape(stop - start, *self._mean.shape)
        if observed is None:
            with_target = process.covariance_with(self._functional, start)
        else:
            with_target = self._prior_with_target[:, process.arm, observed].T.copy()
        self._rows = stop
        if not start and process.prior.independent_arms and process.sample.source is None:
            new[:, self._mean.size :] = with_target = whiten(process.factor, with_target)
            loadings = np.concatenate([process.residual[None], with_target.T])
            by_arm.fill(0.0)
            for arm in range(len(self._mean)):
                (own,) = (process.arm == arm).nonzero()
                known = before and before._rows_for(self, arm, own)
                for rows, whitened in known or process.whitened_in_arm(self._points, arm, own):
                    by_arm[own, arm, rows], moves = whitened, loadings.take(own, axis=1) @ whitened
                    self._mean[arm, rows] += moves[0]
                    self._with_target[:, arm, rows] -= moves[1:]
                    self._covariance[arm, arm, rows] -= np.einsum("nm,nm->m", whitened, whitened)
            return
        points, arms = process.points[start:], process.arm[start:]
        for rows in blocks(len(self._points), 2 * (stop - start)):
            by_arm[:, :, rows] = process.prior.cross(points, arms, self._points[rows])
        new[:, self._mean.size :] = with_target
        if start:
            new -= process.factor[start:, :start] @ self._cache[:start]
        whiten(process.factor[start:, start:], new)
        self._apply(start, stop, 1.0)

    def _rows_for(self, other: "Posterior", arm: int, theirs: Ints) -> list[tuple[slice, Floats]]:
        """An independent arm's part of the cache, if the `other` posterior has the same kernel and units in it."""
        (own,), size = (self.process.arm == arm).nonzero(), len(self.x)
        if len(own) != len(theirs) or self.x is not other.x or self.target is not other.target:
            return []
        sums, ours, others = self._prior_with_target[:, arm], self.process, other.process
        same_units = (ours.x[own] == others.x[theirs]).all() and (ours.noise[own] == others.noise[theirs]).all()
        same_kernel = sums.any() and (sums == other._prior_with_target[:, arm]).all()
        return [(slice(size), self._cache[own, arm * size : (arm + 1) * size])] if same_units and same_kernel else []

    def _apply(self, start: int, stop: int, sign: float) -> None:
        """Put the effect of some rows of the cache on the moments, or take it off."""
        rows = self._cache[start:stop]
        by_arm = rows[:, : self._mean.size].reshape(stop - start, *self._mean.shape)
        loadings = sign * np.vstack([self.process.residual[start:stop], rows[:, self._mean.size :].T])
        moves = np.dot(loadings, rows)[:, : self._mean.size].reshape(len(loadings), *self._mean.shape)
        self._mean += moves[0]
        self._with_target -= moves[1:]
        self._covariance -= sign * np.einsum("nam,nbm->abm", by_arm, by_arm)
