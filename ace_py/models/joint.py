"""The default model: a surface that the arms share plus an effect surface.

f_a(x) = g(x) + (h_a(x) - sum_b pi_b h_b(x)) / sqrt(2), where g is shared and the h_a are independent. With two arms and
pi = (1/2, 1/2) that is one effect surface, coded -1/2 and +1/2. The data may move pi towards whichever arm is the
plainer, and its prior favours none. Both kernels are a constant + a linear part + a radial part, on covariates
weighted by one shared vector of relevances, + the additive terms of `terms.py`.
docs/specification/model.md has every equation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ace_py.gp.kernels import RadialKernel, rational_quadratic, scaled_kernel
from ace_py.gp.levels import waves
from ace_py.gp.likelihoods import GAUSSIAN, PROBIT, Likelihood
from ace_py.gp.linalg import Floats, Ints, blocks, cholesky, invert_factor, whiten
from ace_py.gp.optimise import Derivatives, Optimum, minimise
from ace_py.gp.prior import Columns, Model, Parameters, Prior, Sample
from ace_py.gp.process import Process
from ace_py.gp.scaling import WIDE
from ace_py.models.terms import NO_TERMS, Terms, TermSearch

SMOOTH, LINEAR, LENGTH, NOISE = slice(0, 2), slice(2, 4), slice(4, 6), 6
"""Places in the vector of hyperparameters, all logs of standard deviations or lengths. Pairs are (shared, effect)."""

Medians = tuple[float, ...] | None
MEDIANS = (1.2 / 2**0.5, 1.1 / 2**0.5, 0.3, 0.12, 1.3, 1.1, 0.6)
"""For outcomes and covariates of unit variance."""
SPREADS = (1.0, 1.0, 1.0, 1.0, 0.7, 0.7, 0.6)
ARM_NOISE_SPREAD, CODING_SPREAD, RELEVANCE_SPREAD = 0.3, 0.45, 0.4
DRIFT_MEDIAN, DRIFT_SPREAD = 0.25, 1.0
"""Of the drift, and of the groups' spread, as a multiple of the noise."""
PRIOR_DF = 4
"""Each prior is Student's t, whose tails let clear evidence overrule it: outcomes without noise, for one."""
LEAST_NOISE = 1e-4
SHORTENING, SLIGHT_NOISE = 0.4, 0.1
"""Where the noise is slight, what is left to learn is detail that the outcomes have not shown, and so the fitted
lengthscales are too long. Decisions shorten them by up to this share."""
LEAST_EFFECT = 0.7
"""In decisions, each part of the effect has at least this share of the shared part's variance. Eq. 9 looks one unit
ahead, and where the effect varies little, a unit pays only once a like one has had the other arm. So it would stay near
the units that it has, and leave the rest of the pool unseen."""


class Layout:
    """The hyperparameters for K arms and d columns, with their priors. Any drift and any groups' spread come last."""

    def __init__(
        self,
        arms: int,
        columns: int,
        likelihood: Likelihood,
        medians: Medians = None,
        drifts: bool = False,
        grouped: bool = False,
    ) -> None:
        self.arms, self.columns, self.identity = arms, columns, np.eye(arms)
        self.arm_noise, self.coding = slice(7, 7 + arms), slice(7 + arms, 7 + 2 * arms)
        columns *= columns <= WIDE  # More count alike, since a fit is cubic in its hyperparameters.
        end, shifts = 7 + 2 * arms + columns, drifts + grouped
        self.relevance = slice(7 + 2 * arms, end)
        self.drift, self.group = slice(end, end + drifts), slice(end + drifts, end + shifts)
        self.constant = likelihood.mean_variance
        """The variance of the overall mean, and of a mean effect."""
        medians = MEDIANS if medians is None else medians
        self.centre: Floats = np.log([*medians, *[1.0] * (2 * arms + columns), *[DRIFT_MEDIAN] * shifts])
        by_arm = [*[ARM_NOISE_SPREAD] * arms, *[CODING_SPREAD] * arms]
        self.spread: Floats = np.array([*SPREADS, *by_arm, *[RELEVANCE_SPREAD] * columns, *[DRIFT_SPREAD] * shifts])
        self.lower, self.upper = self.centre - 8 * self.spread, self.centre + 5 * self.spread
        self.lower[NOISE] = np.log(LEAST_NOISE)

    @classmethod
    def of(cls, sample: Sample, medians: Medians) -> "Layout":
        drifts, grouped = sample.time is not None, sample.group is not None
        return cls(sample.arms, sample.x.shape[1], sample.likelihood, medians, drifts, grouped)

    def free_arm_noise(self, free: bool) -> None:
        """Lets the arms' noise differ, or holds it equal."""
        spread = self.spread[self.arm_noise] * free
        self.lower[self.arm_noise], self.upper[self.arm_noise] = -8 * spread, 5 * spread

    def penalty(self, point: Floats) -> tuple[float, Floats, Floats]:
        """Minus the log prior, its gradient, and a curvature that bounds it from above."""
        z = (point - self.centre) / self.spread
        room = PRIOR_DF + z * z
        weight = (PRIOR_DF + 1) / (room * self.spread)
        return float((PRIOR_DF + 1) / 2 * np.log(room / PRIOR_DF).sum()), weight * z, weight / self.spread


class JointPrior(Prior):
    """The covariance at one `point`, for outcomes with this centre and scale."""

    covers_mean = True

    def __init__(
        self,
        layout: Layout,
        point: Floats,
        kernel: RadialKernel,
        terms: Terms = NO_TERMS,
        centre: float = 0.0,
        scale: float = 1.0,
    ) -> None:
        squares = np.exp(2 * point[:NOISE])[:, None, None]
        self.smooth, self.linear, self.sharpness = squares[SMOOTH], squares[LINEAR], 1 / squares[LENGTH]
        self.constant, self.kernel, self.terms, self.weights = layout.constant, kernel, terms, terms.weights
        relevance = point[layout.relevance] if layout.columns <= WIDE else np.zeros(layout.columns)
        self.relevance = np.exp(relevance) / max(layout.columns, 1) ** 0.5
        coding = point[layout.coding]
        self.pi = pi = coding + (1 - coding.sum()) / layout.arms
        coded = layout.identity - pi
        self.couplings = np.empty((2, layout.arms, layout.arms))
        self.couplings[0], self.couplings[1] = scale**2, coded @ coded.T * (scale**2 / 2)
        self.mean, self._noise_share = np.full(layout.arms, centre), np.exp(point[NOISE])
        self.noise = scale**2 * np.exp(2 * (point[NOISE] + point[layout.arm_noise]))
        self._layout, self._point, self.scale = layout, point, scale
        self.drift = scale * float(np.exp(point[NOISE] + point[layout.drift]).sum())
        self.group_spread = scale * float(np.exp(point[NOISE] + point[layout.group]).sum())

    def has_slight_noise(self) -> bool:
        return bool(self._noise_share < SLIGHT_NOISE)

    def for_decisions(self) -> Prior:
        point = self._point.copy()
        point[LENGTH] += np.log1p(-SHORTENING / (1 + (self._noise_share / SLIGHT_NOISE) ** 2))
        for shared in SMOOTH.start, LINEAR.start:
            point[shared + 1] = max(point[shared + 1], point[shared] + np.log(LEAST_EFFECT) / 2)
        point[LENGTH.stop - 1] = point[LENGTH].min()
        variances = np.maximum(self.terms.variances, [[0.0], [LEAST_EFFECT]] * self.terms.variances[0])
        terms = replace(self.terms, variances=variances)
        return JointPrior(self._layout, point, self.kernel, terms, self.mean[0], self.scale)

    def variations(self) -> list[tuple[float, Prior]]:
        """The effect's variation times 1/2, 1, 2, 4 and 8, with a flat prior on its variance."""
        return [(times**2, self._varying(times)) for times in (0.5, 1.0, 2.0, 4.0, 8.0)]

    def _varying(self, times: float) -> Prior:
        if times == 1:
            return self
        point, terms = self._point.copy(), replace(self.terms, variances=self.terms.variances * [[1.0], [times**2]])
        point[[SMOOTH.stop - 1, LINEAR.stop - 1]] += np.log(times)
        return JointPrior(self._layout, point, self.kernel, terms, self.mean[0], self.scale)

    def embed(self, x: Floats) -> Floats:
        """The weighted covariates, their squared length, 1, then the terms' features."""
        d = x.shape[1]
        points = np.empty((len(x), d + 2 + self.weights.shape[1]))
        weighted = x * self.relevance
        points[:, :d], points[:, d], points[:, d + 1] = weighted, np.einsum("ij,ij->i", weighted, weighted), 1
        if self.weights.size:
            for rows in blocks(len(x), self.weights.shape[1]):
                points[rows, d + 2 :] = self.terms.features(x[rows])
        return points

    @cached_property
    def _variances(self) -> Floats:
        """All but the radial part is linear in the embedded columns. These are its coefficients' variances."""
        d = len(self.relevance)
        variances = np.zeros((2, 1, d + 2 + self.weights.shape[1]))
        variances[..., :d], variances[..., d + 1], variances[:, 0, d + 2 :] = self.linear, self.constant, self.weights
        return variances

    @cached_property
    def _metric(self) -> tuple[Ints, Floats]:
        """|x - y|^2 = -2 x.y + |x|^2 + |y|^2, as the column of x that meets each of y, and its factor by surface."""
        d = len(self.relevance)
        return np.array([*range(d), d + 1, d]), self.sharpness * np.append(np.full(d, -2.0), [1.0, 1.0])

    def kernels(self, x: Floats, y: Floats, components: slice) -> Floats:
        kernels = self._radial(x, y, components)
        kernels += np.dot((x * self._variances[components]).reshape(-1, x.shape[1]), y.T).reshape(kernels.shape)
        return kernels

    def kernel_sums(self, x: Floats, support: Floats, mass: Floats, components: slice) -> Floats:
        sums: Floats = (mass @ support * self._variances[components]) @ x.T
        for rows in blocks(len(x), min(len(support), 512)):
            sums[:, :, rows] += mass @ self._radial(x[rows], support, components).transpose(0, 2, 1)
        return sums

    def _radial(self, x: Floats, y: Floats, components: slice) -> Floats:
        order, metric = self._metric[0], self._metric[1][components]
        squared = (x.take(order, axis=1) * metric).reshape(-1, len(order)) @ y[:, : len(order)].T
        return scaled_kernel(self.kernel, squared.reshape(len(metric), len(x), len(y)), self.smooth[components])

    def diagonals(self, x: Floats) -> Floats:
        return self.smooth[:, 0] + self._variances[:, 0] @ (x * x).T


FIT_LIMIT, WARM_LIMIT = 1000, 300
"""A cold and a warm fit use at most so many units, evenly spaced in each arm. The posterior uses all."""
ADDED_LIMIT = 300
"""Of those, at most this many come from other sources, unless the reference has more."""
COLD_ROUNDS: tuple[tuple[int, float], ...] = ((3, 1.0), (1, 0.002))
WARM_ROUNDS = ((1, 0.3),)
"""Each round of a fit makes so many sweeps over the terms, then finds the other hyperparameters to within so much log
density. A warm fit only steers the next few decisions, so it can be rougher."""


@dataclass(frozen=True)
class JointGP(Model):
    """The default model, `model="joint"`: a surface that the arms share, plus a surface for the effect.

    Parameters
    ----------
    kernel
        Maps squared distances, in lengthscales, to correlations and their derivatives.
    medians
        The centres of the priors, for standardised data: the shared and the effect surface's smooth amplitudes, their
        linear amplitudes, their lengthscales, and the noise.

    Examples
    --------
    >>> smooth = ace.JointGP(kernel=lambda r2: (np.exp(-r2 / 2), -np.exp(-r2 / 2) / 2))
    >>> design = ace.Design("pool", model=smooth)
    """

    kernel: RadialKernel = rational_quadratic
    medians: Medians = None
    has_low_rank = takes_slope = counts_groups = True
    crosses_columns = False

    def fit(self, sample: Sample, previous: Parameters | None) -> Parameters:
        centre, scale = sample.likelihood.centre_and_scale(sample.y)
        rows, source = np.argsort(sample.arm, kind="stable"), sample.source
        if source is not None:
            # Thousands of older controls must not drown the units that the estimate rests on.
            own, others = rows[source[rows] == 0], rows[source[rows] > 0]
            rows = np.concatenate([own, _evenly(others, max(len(own), ADDED_LIMIT))])
        rows = _evenly(rows, FIT_LIMIT if previous is None else WARM_LIMIT)
        standard = replace(sample, y=(sample.y - centre) / scale).take(rows)
        likelihood = JointLikelihood(standard, self.kernel, self.medians)
        layout = likelihood.layout
        if previous is None:
            search, point, rounds = TermSearch(standard.x, None), layout.centre, COLD_ROUNDS
        else:
            search, point = TermSearch(standard.x, Terms.read(previous["terms"])), np.array(previous["point"])
            rounds = WARM_ROUNDS
        # Stand-ins depend on the hyperparameters, so they need a further round to settle.
        for sweeps, tolerance in rounds if sample.likelihood.conjugate else (*rounds, (0, rounds[-1][1])):
            optimum = likelihood.improve(point, search, sweeps, tolerance)
            point = optimum.point
        # The effective number of hyperparameters: each counts by how far the data, not the prior, pin it down, and
        # each term by the chance that it matters.
        pinned = 1 - np.linalg.inv(optimum.curvature).diagonal() * layout.penalty(point)[2]
        tuned = float(pinned @ (layout.lower < layout.upper) + search.expected) / len(rows)
        return {
            "centre": centre,
            "scale": scale,
            "point": point.tolist(),
            "terms": search.terms.stored(),
            "tuned": tuned,
            "mattering": search.expected,
        }

    def prior(self, parameters: Parameters, sample: Sample) -> JointPrior:
        layout = Layout.of(sample, self.medians)
        point, terms = np.array(parameters["point"]), Terms.read(parameters["terms"])
        return JointPrior(layout, point, self.kernel, terms, parameters["centre"], parameters["scale"])

    def guess(self, x: Floats, arms: int, binary: bool) -> Prior:
        layout = Layout(arms, x.shape[1], PROBIT if binary else GAUSSIAN, self.medians)
        return JointPrior(layout, layout.centre, self.kernel)

    def hyperparameters(
        self, parameters: Parameters, sample: Sample, arms: Sequence[str], columns: Columns
    ) -> dict[str, Any]:
        prior, terms = self.prior(parameters, sample), np.zeros((2, len(columns.names)))
        square, rates = prior.scale**2, prior.relevance / columns.scales
        terms[:, prior.terms.columns] = prior.terms.variances
        found: dict[str, Any] = {"mean": float(prior.mean[0])}
        for index, surface in enumerate(["shared", "effect"]):
            found[surface] = {
                "constant_variance": square * prior.constant,
                "slope_variances": columns.named(square * prior.linear[index].item() * rates**2),
                "variance": square * prior.smooth[index].item(),
                "lengthscales": columns.named(1 / (rates * prior.sharpness[index].item() ** 0.5)),
                "term_variances": columns.named(square * terms[index]),
            }
        found["coding"] = dict(zip(arms, prior.pi.tolist(), strict=True))
        if sample.likelihood.conjugate:
            found["noise"] = dict(zip(arms, prior.noise.tolist(), strict=True))
        if sample.group is not None:
            found["cluster_variance"] = prior.group_spread**2
        return found | {"centres": columns.named(columns.centres), "scales": columns.named(columns.scales)}

    def settings(self) -> str | None:
        return "joint" if self == JointGP() else None

    def description(self) -> str | None:
        known = type(self) is JointGP and self.kernel is rational_quadratic
        return "a Gaussian process with a surface shared by the arms and a surface for the effect" if known else None


def _evenly(rows: Ints, most: int) -> Ints:
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(int)]


def spreads_differ(errors: Floats, in_arm: Floats) -> bool:
    """Whether the errors (n,) clearly differ in size between the arms (n, K), by Brown and Forsythe's test.

    Unlike the normal likelihood, it is not misled by a few large outcomes that happen to fall in one arm. Equal spreads
    pass the threshold about 3 times in 1,000.
    """
    groups = [np.sort(errors[member > 0]) for member in in_arm.T if member.any()]
    sizes = [np.abs(group - (group[len(group) // 2] + group[~(len(group) // 2)]) / 2) for group in groups]
    within = sum(map(_sum_of_squares, sizes))
    between = _sum_of_squares(np.concatenate(sizes)) - within
    return min(map(len, groups)) > 3 and between * (len(errors) - len(groups)) > (2 * len(groups) + 5) * within


def _sum_of_squares(values: Floats) -> float:
    centred = values - values.sum() / len(values)
    return float(centred @ centred)


class JointLikelihood:
    """Minus the log density, for a sample whose outcomes are on the standardised latent scale."""

    def __init__(self, sample: Sample, kernel: RadialKernel, medians: Medians = None) -> None:
        self.sample, self.kernel = sample, kernel
        self.layout = Layout.of(sample, medians)
        if sample.likelihood.conjugate:
            # The variance of a log variance is (kurtosis - 1) / n, not the normal's 2 / n. Under heavy tails the
            # likelihood overstates the evidence that the arms' spreads differ, and the quieter arm would be starved.
            self.layout.spread[self.layout.arm_noise.start : self.layout.coding.stop] *= 2 / max(
                np.mean(sample.y**4) - 1, 2
            )
        self._in_arm = np.eye(sample.arms)[sample.arm]
        self._y, self._columns = sample.y, sample.x.T.copy()
        self._levels: Floats | float = self.layout.constant
        if sample.source is not None:
            slopes, levels = sample.shifts(0.0, 1.0), sample.levels()
            self._levels = self.layout.constant * (1.0 + 2 * levels @ levels.T) + slopes @ slopes.T
        self._shifts: dict[int, Floats] = {}
        """The kernels of the drift and the groups, by the place of their size, which is a multiple of the noise."""
        if sample.time is not None:
            self._shifts[self.layout.drift.start] = waves(sample.time) @ waves(sample.time).T
        if sample.group is not None:
            self._shifts[self.layout.group.start] = 1.0 * (sample.group[:, None] == sample.group)
        self._site_noise: Floats | None = None
        self.additive: Floats = np.zeros((2, 1, 1))
        """The terms' kernels between the units, in the shared and the effect surface."""

    def improve(self, point: Floats, search: TermSearch, sweeps: int, tolerance: float) -> Optimum:
        """One round of the fit. The terms go first, since the relevances would otherwise fit what is theirs."""
        layout, sample = self.layout, self.sample
        if not sample.likelihood.conjugate:
            # At a fixed point of expectation propagation, the gradient is that of its Gaussian stand-ins.
            process = Process(JointPrior(layout, point, self.kernel, search.terms), sample)
            self._y, self._site_noise = process.factor @ process.residual, process.noise
        self.additive = search.kernels()
        if sweeps:
            self._sweep(point, search, sweeps)
        return minimise(self, point, layout.lower, layout.upper, tolerance)

    def _sweep(self, point: Floats, search: TermSearch, sweeps: int) -> None:
        layout, sample = self.layout, self.sample
        prior = JointPrior(layout, point, self.kernel)
        points = prior.embed(sample.x)
        shared, effect = prior.kernels(points, points, slice(None))
        sizes, vectors = np.linalg.eigh(prior.couplings[1])  # The least is 0.
        loadings = (vectors[:, 1:] * np.sqrt(sizes[1:]))[sample.arm].T
        coupling = loadings.T @ loadings
        rest = shared + coupling * effect + (self._levels - layout.constant)
        rest += sum(self._shifts_at(point).values())
        rest.reshape(-1)[:: len(rest) + 1] += prior.noise[sample.arm] if self._site_noise is None else self._site_noise
        for _ in range(sweeps):
            inverse = invert_factor(cholesky(rest + self.additive[0] + coupling * self.additive[1], True), True)
            residual = inverse @ self._y
            search.sweep(inverse, residual, loadings)
            self.additive = search.kernels()
        if self._site_noise is None:
            layout.free_arm_noise(spreads_differ(residual @ inverse / (inverse**2).sum(axis=0), self._in_arm))

    def _shifts_at(self, point: Floats) -> dict[int, Floats]:
        return {place: np.exp(point[NOISE] + point[place]) ** 2 * kernel for place, kernel in self._shifts.items()}

    def __call__(self, point: Floats) -> tuple[float, Derivatives]:
        layout, arm, in_arm, n = self.layout, self.sample.arm, self._in_arm, len(self._y)
        prior = JointPrior(layout, point, self.kernel)
        x = self._columns * prior.relevance[:, None]
        inner = x.T.copy() @ x
        lengths = inner.diagonal()
        squared = inner * -2.0
        squared += lengths
        squared += lengths[:, None]
        smooth, slope = self.kernel(np.abs(squared, out=squared) * prior.sharpness)
        smooth *= prior.smooth
        coupling = prior.couplings[1][arm] @ in_arm.T
        effect = inner * prior.linear[1]
        effect += smooth[1]
        effect += prior.constant
        effect += self.additive[1]
        covariance = effect * coupling
        covariance += smooth[0]
        covariance += inner * prior.linear[0]
        covariance += self._levels
        covariance += self.additive[0]
        for shift in (shifts := self._shifts_at(point)).values():
            covariance += shift
        noise = prior.noise[arm] if self._site_noise is None else self._site_noise
        covariance.reshape(-1)[:: n + 1] += noise
        factor = cholesky(covariance, overwrite=True)
        residual = whiten(factor, self._y[:, None].copy())[:, 0]
        penalty, penalty_gradient, penalty_curvature = layout.penalty(point)

        def derivatives() -> tuple[Floats, Floats]:
            """For each parameter, with D = dK/dp: the gradient is tr(K^-1 D)/2 - alpha' D alpha/2."""
            inverse_factor = invert_factor(factor)
            inverse, alpha = inverse_factor.T @ inverse_factor, residual @ inverse_factor
            traces, moved = np.zeros(len(point)), np.zeros((len(point), n))

            def put(place: slice, matrices: Floats) -> None:
                traces[place] = matrices.reshape(2, -1).dot(inverse.ravel())
                moved[place] = matrices.reshape(-1, n).dot(alpha).reshape(2, n)

            smooth[1] *= coupling
            put(SMOOTH, smooth)
            smooth[0] = inner
            np.multiply(inner, coupling, out=smooth[1])
            put(LINEAR, smooth)
            slope[1] *= coupling
            np.multiply(slope, prior.smooth * prior.sharpness, out=slope)
            put(LENGTH, np.multiply(slope, squared, out=smooth))
            times = np.array([2, 2, *(2 * prior.linear.ravel()), -2, -2])
            traces[:NOISE] *= times
            moved[:NOISE] *= times[:, None]

            if self._site_noise is None:
                by_arm = 2 * noise * in_arm.T
                traces[layout.arm_noise], moved[layout.arm_noise] = by_arm @ inverse.diagonal(), by_arm * alpha
                traces[NOISE], moved[NOISE] = traces[layout.arm_noise].sum(), 2 * noise * alpha

            for place, shift in shifts.items():
                traces[[NOISE, place]] += 2 * shift.ravel().dot(inverse.ravel())
                moved[[NOISE, place]] += 2 * (shift @ alpha)
            # dB[a, b]/d pi_c = (u_a + u_b)/2 with u_a = pi_c - [a = c]. The pi sum to one, and so the u to zero.
            u = prior.pi - in_arm
            traces[layout.coding] = np.einsum("ij,ij->i", inverse, effect) @ u
            moved[layout.coding] = 0.5 * (u.T * (effect @ alpha) + (u.T * alpha) @ effect)

            if layout.columns <= WIDE:
                # A relevance moves K[i, k] by 2 (S[i, k] (x_i^2 + x_k^2) + Q[i, k] x_i x_k), in its own column of x.
                s = np.add(slope[0], slope[1], out=slope[0])
                q = np.multiply(coupling, prior.linear[1], out=slope[1])
                q += prior.linear[0]
                q -= s
                q -= s
                x2 = x * x
                moved[layout.relevance] = 2 * (x2 * (s @ alpha) + (x2 * alpha) @ s + x * ((x * alpha) @ q))
                q *= inverse
                traces[layout.relevance] = 4 * x2 @ np.einsum("ij,ij->i", inverse, s) + 2 * ((x @ q) * x).sum(axis=1)

            whitened = moved @ inverse_factor.T
            gradient = 0.5 * (traces - moved @ alpha) + penalty_gradient
            return gradient, 0.5 * whitened @ whitened.T + np.diag(penalty_curvature)

        return float(0.5 * residual @ residual + np.log(factor.diagonal()).sum() + penalty), derivatives
