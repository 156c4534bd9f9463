"""The posterior of a long study, at a cost that is linear in its outcomes.

Each kernel is replaced by its projection on a few hundred units (Nystrom's method), and what that leaves out joins the
noise. The model is then a Bayesian linear regression on fixed features. Its posterior serves as the prior of a
`Process`, so that later outcomes, pending units and every acquisition work as in a short study.
"""

from functools import cached_property
from itertools import product

import numpy as np
import scipy
from scipy.linalg import lapack

from ace_py.gp.inference import Estimate, Inference
from ace_py.gp.linalg import Floats, Ints, blocks, factor_with_noise, invert_factor, slices, unwhiten, whiten
from ace_py.gp.prior import Prior, Sample
from ace_py.gp.process import Functional, Process

EXACT_UP_TO = 2000
"""Outcomes."""
BASIS, CANDIDATES = 256, 1000
"""The kernels are projected on about so many units, and one more for each column, chosen from so many."""
SCORING_STEPS, SCORING_TOLERANCE = 6, 1e-6
_AT_ONCE = 4096


class Projection:
    """Features whose inner products approximate a prior's kernels, and how the arms load on unit normal weights."""

    def __init__(self, prior: Prior, x: Floats) -> None:
        self.prior, self._basis = prior, _basis(prior, x)
        self._whiteners = [
            vectors / np.sqrt(values)
            for values, vectors in map(_spectrum, prior.kernels(self._basis, self._basis, slice(None)))
        ]
        ends = np.cumsum([0, *(whitener.shape[1] for whitener in self._whiteners)])
        self._parts, self.size = list(map(slice, ends[:-1], ends[1:])), int(ends[-1])
        self.terms = [
            (vectors * np.sqrt(values), part)
            for (values, vectors), part in zip(map(_spectrum, prior.couplings), self._parts, strict=True)
        ]
        """For each kernel: a root (K, rank) of its coupling, and its features. It has rank x features weights."""

    def features(self, x: Floats, dtype: type = float) -> Floats:
        """(n, size), then room for each arm's prior mean."""
        found: Floats = np.zeros((len(x), self.size + len(self.prior.mean)), dtype)
        for rows in blocks(len(x), 128):
            kernels = self.prior.kernels(self.prior.embed(x[rows]), self._basis, slice(None))
            for kernel, whitener, part in zip(kernels, self._whiteners, self._parts, strict=True):
                found[rows, part] = kernel @ whitener
        return found

    def left_out(self, x: Floats) -> Floats:
        """The prior covariance between the arms that the features miss: (K, K, n)."""
        missed = self.prior.diagonals(self.prior.embed(x)).copy()
        for rows in slices(len(x), _AT_ONCE):
            squares = self.features(x[rows]) ** 2
            missed[:, rows] -= [squares[:, part].sum(axis=1) for part in self._parts]
        return np.asarray(np.tensordot(self.prior.couplings, np.maximum(missed, 0), (0, 0)))


def _basis(prior: Prior, x: Floats) -> Floats:
    """Half are typical units. The rest are those that the others explain worst, such as a rare category's."""
    rows = np.union1d(np.linspace(0, len(x) - 1, CANDIDATES).astype(int), [*x.argmax(axis=0), *x.argmin(axis=0), 0])
    points = prior.embed(x[rows])
    _, pivots, rank, _ = lapack.dpstrf(prior.similarity(points, points))
    unusual = pivots[: min(rank, BASIS // 2 + x.shape[1])] - 1
    return points.take(np.union1d(unusual, np.linspace(0, len(rows) - 1, BASIS // 2).astype(int)), axis=0)


def _spectrum(matrix: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues that are more than rounding, and their vectors."""
    values, vectors = np.linalg.eigh(matrix)
    real = values > 1e-11 * values[-1]
    return values[real], vectors[:, real]


class LowRankPrior(Prior):
    """The regression's posterior. Each pair of arms has a kernel: (features' root_a) . (features' root_b)."""

    covers_mean = True

    def __init__(self, projection: Projection, weights: Floats, roots: Floats, noise: Floats) -> None:
        arms, size = len(noise), projection.size
        self._projection, self._weights, self._roots = projection, weights[:, :size], roots[:, :size]
        self.couplings, self.mean, self.noise = np.eye(arms**2).reshape(-1, arms, arms), projection.prior.mean, noise

    def embed(self, x: Floats) -> Floats:
        points, prior, size = self._projection.features(x), self._projection.prior, self._projection.size
        points[:, size:] = (prior.mean_at(prior.embed(x)) + self._weights @ points[:, :size].T).T
        return points

    def mean_at(self, x: Floats) -> Floats:
        return x[:, self._projection.size :].T.copy()

    def kernels(self, x: Floats, y: Floats, components: slice) -> Floats:
        size, roots = self._projection.size, self._roots
        few, many = (x, y) if len(x) <= len(y) else (y, x)
        rooted = (few[:, :size] @ roots).reshape(-1, roots.shape[2])
        found = (rooted @ roots.swapaxes(1, 2) @ many[:, :size].T).reshape(len(roots), len(roots), len(few), len(many))
        found = found.swapaxes(0, 1) if few is x else found.swapaxes(2, 3)
        return np.asarray(found.reshape(len(self.couplings), len(x), len(y))[components])

    def diagonals(self, x: Floats) -> Floats:
        found = np.empty((len(self.couplings), len(x)))
        for rows in slices(len(x), _AT_ONCE):
            rooted = x[rows, : self._projection.size] @ self._roots
            found[:, rows] = np.einsum("anp,bnp->abn", rooted, rooted).reshape(len(found), -1)
        return found

    def variance(self, x: Floats, arm: int) -> Floats:
        features, root = x[:, : self._projection.size], self._roots[arm]
        return np.asarray(np.einsum("nf,nf->n", features @ (root @ root.T), features))

    def kernel_sums(self, x: Floats, support: Floats, mass: Floats, components: slice) -> Floats:
        return self.kernels(x, mass @ support, components).transpose(0, 2, 1)


class LowRankFit:
    """A sample's regression on the features, the sources' levels and its shifts. `process` holds its posterior."""

    def __init__(self, prior: Prior, sample: Sample) -> None:
        self.projection = projection = Projection(prior, sample.x)
        self._features = projection.features(sample.x, np.float32)
        self._arm, self._each = sample.arm, np.arange(len(sample.y))
        some = sample.x[:: -(-len(sample.x) // CANDIDATES)]
        variance = prior.between_arms(prior.embed(some)).mean(axis=2).diagonal()
        noise = prior.noise + projection.left_out(some).mean(axis=2).diagonal() + 1e-9 * variance
        levels = np.sqrt(2 * variance.mean()) * sample.levels()
        self._shifts = np.hstack([levels, sample.shifts(prior.drift, prior.scale, prior.group_spread)])
        self._size = projection.size + self._shifts.shape[1]
        self._terms = [*projection.terms, (np.ones((sample.arms, 1)), slice(projection.size, self._size))]
        ends = np.cumsum([0, *(root.shape[1] * (part.stop - part.start) for root, part in self._terms)])
        self._places = list(map(slice, ends[:-1], ends[1:]))
        """Each term's unit normal weights."""
        self.means = base = prior.mean_at(prior.embed(sample.x))
        """Each arm's latent mean at each outcome, at the level of its source: (K, n)."""
        self.y, self.noise, likelihood = sample.y, noise[sample.arm], sample.likelihood
        unit = np.zeros(ends[-1])
        for to_come in reversed(range(1 if likelihood.conjugate else SCORING_STEPS)):
            if not likelihood.conjugate:  # Fisher's scoring: each step is a weighted regression of stand-ins.
                latent = np.clip(self.means[sample.arm, self._each], -4, 4)
                linear = likelihood.linearise(latent, np.zeros(len(latent)))
                self.y, self.noise = latent + (sample.y - linear.mean) / linear.gain, linear.noise
            gram, right = self._normal_equations(self.y - base[sample.arm, self._each])
            if to_come:  # Only the last step's factor is needed, and with many arms it is most of the work.
                unit = self._iterated(gram, right, unit)
            else:
                factor = factor_with_noise(self._information(gram), np.ones(len(unit)))
                unit = unwhiten(factor, whiten(factor, right[:, None]))[:, 0]
            weights = self._by_arm(unit[:, None])[:, :, 0]
            self.means = base + np.hstack([weights @ self._design(rows).T for rows in slices(len(sample.y), _AT_ONCE)])
        self._roots = self._by_arm(invert_factor(factor, overwrite=True).T)
        nobody = Sample(sample.x[:0], sample.arm[:0], sample.y[:0], sample.arms, likelihood)
        self.process = Process(LowRankPrior(projection, weights, self._roots, noise), nobody)

    def leverages(self) -> Floats:
        """How far each outcome moves each arm's mean at its own unit, for each unit of its residual: (K, n)."""
        found = np.empty_like(self.means)
        for rows in slices(len(self.y), _AT_ONCE):
            rooted, arm = self._design(rows) @ self._roots, self._arm[rows]
            found[:, rows] = np.einsum("anp,np->an", rooted, rooted[arm, np.arange(len(arm))])
        return np.asarray(found / self.noise)

    def without_own_cluster(self, cluster: Ints) -> Floats:
        """`means`, had each outcome's cluster not been seen.

        With R the cluster's whitened rows and r its residuals, the weights move by R' (I - R R')^-1 r, which equals
        (I - R' R)^-1 R' r. The smaller system is solved.
        """
        found, order = self.means.copy(), np.argsort(cluster, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(cluster[order])) + 1):
            design, arm, spread = self._design(rows), self._arm[rows], np.sqrt(self.noise[rows])
            own = np.empty((len(rows), self._roots.shape[2]))
            for each in np.unique(arm):
                own[arm == each] = design[arm == each] @ self._roots[each]
            own, residual = own / spread[:, None], (self.y[rows] - self.means[arm, rows]) / spread
            if len(own) < own.shape[1]:
                move = np.linalg.solve(np.eye(len(own)) - own @ own.T, residual) @ own
            else:
                move = np.linalg.solve(np.eye(own.shape[1]) - own.T @ own, residual @ own)
            found[:, rows] -= self._roots @ move @ design.T
        return found

    def influence(self, functional: Functional) -> Floats:
        """How far each outcome moves the functional's estimate: (n, C)."""
        size = self.projection.size
        by_arm = ((functional.weights @ functional.points[:, :size])[:, None] @ self._roots[:, :size])[:, 0]
        moves = self._roots @ (functional.target.contrasts @ by_arm).T
        found = np.concatenate([self._design(rows) @ moves for rows in slices(len(self.y), _AT_ONCE)], axis=1)
        return np.asarray(found[self._arm, self._each] / self.noise[:, None])

    def _design(self, rows: Ints | slice) -> Floats:
        features = self._features[rows, : self.projection.size]
        return np.hstack([features, self._shifts[rows]], dtype=float)

    def _normal_equations(self, y: Floats) -> tuple[Floats, Floats]:
        """Each arm's weighted inner products of the features, and the right-hand side for the unit normal weights."""
        arms = len(self.means)
        gram, moment = np.zeros((arms, self._size, self._size)), np.zeros((arms, self._size))
        for arm in range(arms):
            own = np.flatnonzero(self._arm == arm)
            for rows in (own[chunk] for chunk in slices(len(own), _AT_ONCE)):
                spread = np.sqrt(self.noise[rows])
                design = self._design(rows) / spread[:, None]
                gram[arm] += design.T @ design
                moment[arm] += (y[rows] / spread) @ design
        return gram, self._by_weight(moment)

    def _information(self, gram: Floats) -> Floats:
        """On the unit normal weights. A block is the sum over the arms of (root' other) x gram, a Kronecker product."""
        found, terms = np.empty((self._places[-1].stop,) * 2), list(zip(self._terms, self._places, strict=True))
        for ((root, rows), down), ((other, columns), across) in product(terms, terms):
            own = gram[:, rows, columns].swapaxes(0, 1)
            block = found[down, across].reshape(root.shape[1], len(own), other.shape[1], own.shape[2])
            np.matmul(root.T[:, None, None] * other.T, own, out=block)
        return found

    def _iterated(self, gram: Floats, right: Floats, start: Floats) -> Floats:
        """(I + information)^-1 right, by conjugate gradients."""

        def times_precision(unit: Floats) -> Floats:
            return unit + self._by_weight((gram @ self._by_arm(unit[:, None]))[:, :, 0])

        precision = scipy.sparse.linalg.LinearOperator((len(right), len(right)), times_precision, dtype=float)
        return np.asarray(scipy.sparse.linalg.cg(precision, right, start, rtol=SCORING_TOLERANCE)[0])

    def _by_arm(self, weights: Floats) -> Floats:
        """From the unit normal weights (weights, m) to each arm's weights on the features: (K, features, m)."""
        found = np.empty((len(self.means), self._size, weights.shape[1]))
        for (root, part), place in zip(self._terms, self._places, strict=True):
            own = found[:, part].reshape(len(root), -1)
            np.matmul(root, weights[place].reshape(root.shape[1], own.shape[1]), out=own)
        return found

    def _by_weight(self, by_arm: Floats) -> Floats:
        """The transpose of `_by_arm`: (K, features) -> (weights,)."""
        return np.concatenate([(root.T @ by_arm[:, part]).ravel() for root, part in self._terms])


class LowRankInference(Inference):
    """`Inference`, with each outcome's influence and leave-one-out error taken from the regression."""

    def _conditioned(self) -> Process:
        self._regression = LowRankFit(self.prior, self.sample)
        return self._regression.process

    def unit_effects(self, x: Floats, contrasts: Floats) -> Estimate:
        """What the features miss of a unit's effect is as uncertain as it was before any outcome."""
        values, variances, process = [], [], self.process
        for rows in slices(max(len(x), 1), _AT_ONCE):
            points = process.prior.embed(x[rows])
            mean, covariance = process.latent(points)
            covariance += self._regression.projection.left_out(x[rows])
            linear = process.likelihood.linearise(mean, np.einsum("aam->am", covariance))
            values.append((contrasts @ linear.mean).T)
            covariance *= linear.gain * linear.gain[:, None]
            variances.append(np.einsum("ca,abm,cb->mc", contrasts, covariance, contrasts))
        return self._widened(np.vstack(values), np.vstack(variances), contrasts.T[self.sample.arm] ** 2)

    def held_out(self, cluster: Ints | None) -> Floats:
        fit = self._regression
        means = (
            fit.means - self._leverages * self._left_out[0] if cluster is None else fit.without_own_cluster(cluster)
        ).T
        return self.sample.likelihood.linearise(means, np.zeros_like(means)).mean

    def leave_one_out(self) -> tuple[Floats, Floats]:
        mean = self.held_out(None)[np.arange(len(self.sample.y)), self.sample.arm]
        return mean, np.sqrt(self.sample.likelihood.variance(mean, self._left_out[1]))

    @cached_property
    def mixture(self) -> list[tuple[float, Process]]:
        """So many outcomes show how much the effect varies."""
        return [(1.0, self.process)]

    def _influence(self, functional: Functional, whitened: Floats) -> Floats:
        return self._regression.influence(functional)

    @cached_property
    def _leverages(self) -> Floats:
        return self._regression.leverages()

    @cached_property
    def _left_out(self) -> tuple[Floats, Floats]:
        fit, own = self._regression, (self.sample.arm, np.arange(len(self.sample.y)))
        kept = np.maximum(1 - self._leverages[own], 1e-9)
        return (fit.y - fit.means[own]) / kept, fit.noise / kept
