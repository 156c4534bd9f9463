"""Estimates from a fitted model, with variances that allow for its having been fitted.

The posterior variance at the best hyperparameters is too small, for four reasons, and each has its correction:
- A model such as the paper's takes each arm's fitted mean as known. Universal kriging's term adds that uncertainty.
- The hyperparameters were tuned to these outcomes. If they amount to a share p of the units, errors out of sample
  exceed those in sample by (1 + p) / (1 - p), as in Akaike's final prediction error. Where a few units carry the
  error, the share is of those few.
- The model may be wrong about the units that count most. The estimate is sum_i a_i y_i, so the variance is raised by
  sum (a_i r_i)^2 / sum (a_i s_i)^2 if that exceeds 1, for leave-one-out errors r_i of predicted size s_i.
- The size of the errors is itself uncertain. Student's t takes as its degrees of freedom the effective number of terms
  in sum (a_i r_i)^2, which is small when the outcomes are few or a few of them dominate.

A unit's own effect rests above all on how much the effect varies, which a small study hardly shows. Its variance is
therefore the squared error to be expected on average over that.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ace_py.gp.levels import comparable
from ace_py.gp.linalg import Floats, Ints, blocks, cholesky, invert_factor, unwhiten, whiten
from ace_py.gp.prior import Model, Sample
from ace_py.gp.process import Functional, Process, Target

LEAST_DF = 3.0
MOST_TUNED = 0.6
UNITS_PER_TERM = 3
"""Normal errors make a third as many effective terms as there are units."""
NEGLIGIBLE = 15.0
"""A fall in log density past which still more variation is not tried."""


EXACT = float(np.finfo(float).tiny)
"""The variance of what is known exactly. A variance of 0 only says that outcomes have not varied yet."""


class Estimate(NamedTuple):
    """With its variance, and the degrees of freedom of that."""

    value: Floats
    variance: Floats
    df: Floats


def totals(values: Floats, cluster: Ints | None) -> Floats:
    """Sums over each cluster, in order, along the first axis. With no clusters, each unit is its own."""
    if cluster is None:
        return values
    order = np.argsort(cluster, kind="stable")
    return np.add.reduceat(values[order], np.unique(cluster[order], return_index=True)[1])


class Inference:
    """The model is fitted from a cold start, so that the answers depend on the sample alone."""

    def __init__(self, model: Model, sample: Sample) -> None:
        self.model, self.sample = model, sample
        self.parameters = model.fit(sample, None)
        self.prior = model.prior(self.parameters, sample)
        self.process = self._conditioned()

    def estimand(self, everyone: Target, few: Target) -> Estimate:
        """Arrays of (C,). The value is over `everyone`, and its variance over the `few` that stand for them."""
        process = self.process
        functional = process.functional(few)
        whitened = whiten(process.factor, process.covariance_with(functional))
        if len(few.x) != np.count_nonzero(everyone.weights):
            value = process.mean(everyone.x, everyone.contrasts) @ everyone.weights
        elif functional.linear is None:
            value = functional.prior_mean() + process.residual @ whitened
        else:
            value = few.contrasts @ functional.linear.mean @ few.weights
        variance = functional.prior_variance() - (whitened**2).sum(axis=0)
        if (means := self._arm_means) is not None:
            total = few.contrasts * functional.weights.sum(axis=1)
            moved = means.T @ np.linalg.solve(means @ means.T, total.T - means @ whitened)
            variance, whitened = variance + (moved**2).sum(axis=0), whitened + moved
        # With hardly any events, a linearised risk is too sure.
        variance = np.maximum(variance, few.contrasts**2 @ process.likelihood.least_variance(self._counts))
        return self._widened(value, variance, self._influence(functional, whitened) ** 2)

    def unit_effects(self, x: Floats, contrasts: Floats) -> Estimate:
        """Arrays of (m, C)."""
        mean, covariance = self.process.predict(x)
        variance = np.zeros((len(x), len(contrasts)))
        for share, process in self.mixture:
            other, among = (mean, covariance) if process is self.process else process.predict(x)
            error = np.einsum("ca,abm,cb->mc", contrasts, among, contrasts) + (contrasts @ (other - mean)).T ** 2
            variance += share * error
        if (means := self._arm_means) is not None and self.process.likelihood.conjugate:
            spread = np.linalg.inv(means @ means.T)
            for rows in blocks(len(x), 128):
                cross = self.process.whitened_cross(self.process.prior.embed(x[rows]))
                left = contrasts - np.einsum("kn,nam,ca->mck", means, cross, contrasts, optimize=True)
                variance[rows] += np.einsum("mck,kl,mcl->mc", left, spread, left)
        return self._widened((contrasts @ mean).T, variance, contrasts.T[self.sample.arm] ** 2)

    @cached_property
    def mixture(self) -> list[tuple[float, Process]]:
        """The process under each of the prior's variations, with its posterior probability."""
        evidence, processes = [], []
        for weight, prior in self.process.prior.variations():
            processes.append(self.process if prior is self.process.prior else Process(prior, self.sample))
            evidence.append(np.log(weight) + self._log_evidence(processes[-1]))
            if evidence[-1] < max(evidence) - NEGLIGIBLE:
                break
        odds = np.exp(np.array(evidence) - max(evidence))
        return list(zip((odds / odds.sum()).tolist(), processes, strict=True))

    def leave_one_out(self) -> tuple[Floats, Floats]:
        """Each outcome's mean and standard deviation, as predicted from all the others."""
        process, (error, variance) = self.process, self._left_out
        if (likelihood := process.likelihood).conjugate:
            return self.sample.y - error, np.sqrt(variance)
        latent = process.factor @ process.residual - error
        mean = likelihood.linearise(latent, np.maximum(variance - process.noise, 0)).mean
        return mean, np.sqrt(likelihood.variance(mean, variance))

    @property
    def tuned(self) -> float:
        """The effective number of hyperparameters for each outcome."""
        return float(self.parameters.get("tuned", _floats(self.parameters) / self._counts.sum()))

    def held_out(self, cluster: Ints | None) -> Floats:
        """Each arm's expected outcome (n, K) at each observation, had that one and its cluster not been seen.

        With P the inverse covariance and a = P y, leaving out the block B gives errors e = P_BB^-1 a_B, and turns a
        into a - P_.B e. So no fit is repeated.
        """
        process = self.process
        n, prior, inverse = len(process), process.prior, invert_factor(process.factor)
        precision, dual = inverse.T @ inverse, process.residual @ inverse
        error = dual / precision.diagonal()
        for members in [] if cluster is None else [np.flatnonzero(cluster == each) for each in np.unique(cluster)]:
            error[members] = np.linalg.solve(precision[np.ix_(members, members)], dual[members])
        moves = totals(error[:, None] * precision, cluster)
        mean, covariance = process.latent(process.points)
        mean, variance = mean.T, covariance.diagonal().copy()
        for rows in blocks(n, 2 * n):
            cross = prior.cross(process.points, process.arm, process.points[rows])
            move = np.einsum("lai,il->ia", cross, moves[rows if cluster is None else cluster[rows]])
            own = (np.tensordot(dual, cross, 1).T - move)[np.arange(len(move)), process.arm[rows]]
            # An observation's own prediction also carries the level of its source or period, which every arm shares.
            mean[rows] += (process.factor[rows] @ process.residual - error[rows] - own)[:, None] - move
            variance[rows] += np.einsum("lai,il->ia", cross, precision[rows]) ** 2 / precision.diagonal()[rows, None]
        return process.likelihood.linearise(mean, np.maximum(variance, 0.0)).mean

    def _conditioned(self) -> Process:
        return Process(self.prior, self.sample)

    def _influence(self, functional: Functional, whitened: Floats) -> Floats:
        """The a_i of an estimate sum_i a_i y_i: (n, C)."""
        return unwhiten(self.process.factor, whitened)

    def _log_evidence(self, process: Process) -> float:
        """The log density of the outcomes under its prior. Stand-ins stay the fitted process's, to be comparable."""
        fitted, factor = self.process, process.factor
        if not process.likelihood.conjugate:
            factor = cholesky(factor @ factor.T + np.diag(fitted.noise - process.noise))
        residual = whiten(factor, (fitted.factor @ fitted.residual)[:, None])
        return float(-0.5 * (residual**2).sum() - np.log(factor.diagonal()).sum())

    @cached_property
    def _arm_means(self) -> Floats | None:
        """The whitened indicators of the arms (K, n), if their means were fitted and then taken as known."""
        if not self.parameters or self.process.prior.covers_mean:
            return None
        return whiten(self.process.factor, np.eye(self.sample.arms)[self.sample.arm]).T

    @cached_property
    def _counts(self) -> Ints:
        """Each arm's outcomes that can take part in a contrast."""
        arm, arms, source = self.sample.arm, self.sample.arms, self.sample.source
        return np.bincount(arm if source is None else arm[comparable(source, arm, arms)], minlength=arms)

    @cached_property
    def _left_out(self) -> tuple[Floats, Floats]:
        inverse = invert_factor(self.process.factor)
        precision = np.einsum("ij,ij->j", inverse, inverse)
        return self.process.residual @ inverse / precision, 1 / precision

    def _widened(self, value: Floats, variance: Floats, influence: Floats) -> Estimate:
        """`influence` (n, C) holds the a_i^2."""
        sample, variance = self.sample, np.maximum(variance, 0.0)
        if not self.parameters:  # The user fixed the hyperparameters.
            return Estimate(value, variance, np.full(influence.shape[1], np.inf))
        if sample.likelihood.conjugate and (
            np.ptp(sample.y) == 0 or self._counts.sum() <= sample.arms
        ):  # Noise unknown.
            return Estimate(value, np.full_like(variance, np.inf), np.ones(influence.shape[1]))
        n = int(self._counts.sum())
        # The groups' spread is known only as well as their number allows.
        most = np.inf if sample.group is None else max(len(np.unique(sample.group)) - sample.arms, 1)
        if not sample.likelihood.conjugate:  # The mean fixes the noise.
            df = np.full(influence.shape[1], min(max(n / UNITS_PER_TERM, LEAST_DF), most))
            return Estimate(value, variance * _out_of_sample(self.tuned), df)
        error, predicted = self._left_out
        influence = influence / influence.max(axis=0).clip(1e-300) + 1e-12
        terms = influence * (error**2 / predicted.mean())[:, None] + 1e-100
        surprise = terms.sum(axis=0) / (predicted / predicted.mean() @ influence)
        df = np.maximum(terms.sum(axis=0) ** 2 / (terms**2).sum(axis=0), LEAST_DF)
        tuned = self.tuned * np.maximum(n / (UNITS_PER_TERM * df), 1)
        variance = variance * np.maximum(surprise, 1.0) * _out_of_sample(tuned)
        return Estimate(value, variance, np.minimum(df, min(n - sample.arms, most)))


def _out_of_sample(tuned: Floats | float) -> Floats:
    share = np.minimum(tuned, MOST_TUNED)
    return np.asarray((1 + share) / (1 - share))


def _floats(parameters: object) -> int:
    """Where a model does not give its effective share of hyperparameters, each fitted number counts in full."""
    if isinstance(parameters, dict | list):
        return sum(map(_floats, parameters.values() if isinstance(parameters, dict) else parameters))
    return isinstance(parameters, float) and parameters != 0  # A constant column has a rate of 0, which is not fitted.
