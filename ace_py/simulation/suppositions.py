"""What a plan supposes: a real pool, with outcomes as the user states them or as a pilot shows them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy

from ace_py import checks, limits
from ace_py.data.data import Data
from ace_py.data.tables import Units
from ace_py.design.design import Design
from ace_py.errors import AceError, notify
from ace_py.estimators.model import fitted_model
from ace_py.estimators.propensity import known_weights
from ace_py.gp.likelihoods import Likelihood
from ace_py.gp.linalg import Floats, Ints, cholesky, symmetric_root
from ace_py.gp.prior import Prior, guessed_prior
from ace_py.inference.draws import latent_draws
from ace_py.inference.effects import estimates, ready_set
from ace_py.models.prognosis import Score, compressed, within
from ace_py.outcomes import Count, Ordinal, Outcome, TimeToEvent, outcome_named
from ace_py.outcomes.ordinal import above_less_below
from ace_py.outcomes.time_to_event import LogHazardRatio
from ace_py.simulation.problems import TableProblem, World, by_arm
from ace_py.tables.covariates import level_key
from ace_py.tables.history import EarlierUnits

SURFACES = 40
LEAST_IN_ARM = 5
SMALL_PILOT, LARGEST_PILOT = 50, 2000
EVIDENCE = 2.0
"""The standard errors by which covariates must improve a pilot's predictions before they count."""
STEEPEST = 12.0
"""The largest standard deviation of a probit surface, at which nearly every risk is 0 or 1."""


@dataclass(frozen=True)
class PlanningProblem(TableProblem):
    """Each replication takes one of several plausible truths, `outcomes` (surfaces, units, K), and adds `noise`."""

    noise: Floats | float = 0.0
    candidates: int = 0
    """The units that each replication draws. None comes again until all have come."""
    spreads: Floats | None = None
    """What each unit's noise is multiplied by."""
    score: Score | None = None

    def world(self, rng: np.random.Generator, design: Design, n: int) -> World:
        rounds = -(-self.candidates // len(self.units))
        rows = np.concatenate([rng.permutation(len(self.units)) for _ in range(rounds)])[: self.candidates]
        means = self.outcomes[rng.integers(len(self.outcomes)), rows]
        family = outcome_named(self.outcome_type)
        noise = self.noise if self.spreads is None else self.noise * self.spreads[rows, None]
        outcomes = family.draw(rng, means, lambda: noise * rng.standard_normal(means.shape))
        return World(self.units.take(rows), means, outcomes, None, score=self.score)


@dataclass(frozen=True)
class Supposition:
    """Outcomes for the units of a pool."""

    surfaces: Floats
    """Expected outcomes: (surfaces, units, K)."""
    means: Floats
    """Each arm's, weighted as the estimand is."""
    noise: Floats
    """Each arm's standard deviation about its surface."""
    spread: Floats
    """Each arm's standard deviation in all."""
    basis: str
    effect_error: Floats | float = 0.0
    """Each contrast's standard error, if the effect is a pilot's estimate."""
    noise_error: float = 0.0
    """The relative standard error of a pilot's noise."""

    @property
    def explained(self) -> float:
        return float(1 - (self.noise**2).sum() / (self.spread**2).sum())


def stated(
    design: Design,
    units: Units,
    weights: Floats,
    rng: np.random.Generator,
    *,
    effect: Any,
    noise: Any,
    rate: Any,
    explained: Any,
    censoring: Any = None,
    shape: Floats | None = None,
) -> Supposition:
    """Surfaces that explain just the stated share of the variance: smooth ones, or of this `shape` (units,)."""
    family, spread, basis = design.analysed, SPREADS.get(type(design.analysed)), ""
    needed, other = (noise, rate) if family.free_noise else (rate, noise)
    if effect is None or (spread is None and (needed is None or other is not None)):
        raise AceError("Give a pilot; or an effect and noise; or, for a binary outcome, an effect and a rate.")
    means, share = _effects(effect, design), checks.number("explained", 0 if explained is None else explained, 0.999)
    if spread is not None:
        means, variance, basis = spread(family, Stated(means, rate, noise, censoring, share, design.ratio))
    elif family.free_noise:
        variance = np.array(positive("noise", noise) ** 2 / (1 - share))
    else:
        means = means + checks.number("rate", rate, 1)
        variance = _risk_variance(means)
    shapes = np.zeros((1, len(units), len(means)))
    if share and shape is not None:
        shapes = shapes + shape[:, None]
    elif share:
        x = design.outcome_model.scaling(units.x)(units.x)
        if not np.ptp(x[weights > 0], axis=0).any():
            raise AceError(f"explained is {share:g}, but no covariate varies in the pool. Leave it out.")
        prior = guessed_prior(design.outcome_model, x, len(means), design.family.likelihood)
        shapes = _prior_draws(prior, prior.embed(x), rng)
    found = _supposition(design, shapes, weights, means, share * variance, (1 - share) * variance)
    if found.explained < share - 0.01:
        raise AceError(f"At these rates the covariates can explain {found.explained:.0%} at most, not {share:.0%}.")
    scale = f"a standard deviation of {np.mean(variance) ** 0.5:.4g}"
    scale = f"a rate of {means[0]:g} in {design.arms[0]!r}" if not design.family.free_noise else scale
    left = f", which leaves noise of {noise:g}" if share and family.free_noise and not basis else ""
    return replace(found, basis=f"{basis or scale}, and covariates that explain {_share(share)}{left}")


def stated_for_clusters(
    design: Design, clusters: Units, sizes: Ints, icc: float, rng: np.random.Generator, **figures: Any
) -> tuple[Supposition, Floats]:
    """What is `stated` of single units, for the means of `clusters`; and the multiple of the noise that each one has.

    The mean of m outcomes has the share icc + (1 - icc) / m of one's variance, and is taken to be normal.
    """
    weights, explained = known_weights(design.of_clusters, clusters), figures["explained"]
    single = stated(design, clusters, weights, rng, **figures | {"explained": None})
    shares, spread = icc + (1 - icc) / sizes, float(np.sqrt(np.mean(single.spread**2)))
    left = 1 if design.family.free_noise else 1 - checks.number("explained", explained or 0, 0.999)
    # Weighted so, the textbook's formula has the design effect of unequal clusters (Eldridge, Ashby and Kerry, 2006).
    weighted = np.average(shares, weights=weights**2)
    scaled: dict[str, Any] = {"noise": spread * (left * weighted) ** 0.5, "rate": None}
    found, by_arm = stated(design.of_clusters, clusters, weights, rng, **figures | scaled), single.spread / spread
    basis = (
        f"{single.basis.partition(', and covariates')[0]}, a correlation of {icc:g} within clusters of "
        f"{sizes.mean():.3g} units on average, and covariates that explain {_share(explained or 0)}"
        f"{' between them' * bool(explained)}"
    )
    noise = found.noise * by_arm * (shares.mean() / weighted) ** 0.5
    return replace(found, noise=noise, spread=found.spread * by_arm, basis=basis), np.sqrt(shares / shares.mean())


def historical(
    design: Design,
    earlier: EarlierUnits,
    x: Floats,
    score: Score | None,
    share: float,
    units: Units,
    weights: Floats,
    rng: np.random.Generator,
    **figures: Any,
) -> Supposition:
    """The outcome follows the history's score, the last of the units' columns, as far as cross-validation bore it out.

    That is the `share` of the variance. A continuous or binary outcome also has the history's noise or rate, unless
    that is stated. The history's covariates are `x`, in the study's columns.
    """
    if figures["explained"] is not None or figures["effect"] is None:
        raise AceError(
            "A history shows what the covariates explain, and never the effect. State effect, not explained."
        )
    arm, y = earlier.arm.astype(np.intp), earlier.response
    squares = within(y, arm) ** 2
    signal, left, error = 0.0, 1.0, 0.0  # The first two are shares of the history's variance.
    if share and score is not None:
        # The score is in the history's standard deviations. A pool that is narrower has less to explain. What the
        # score cannot see in the pool is noise there, and so is what was compressed of far outcomes.
        scores = np.column_stack([units.x[:, -1], score(_filled(units.x[:, :-1], x))])
        seen, whole = _variance(scores[None], weights)[0].clip(max=share)
        learned_on = np.mean(within(compressed(y, arm), arm) ** 2) / squares.mean()
        signal, left = learned_on * seen, 1 - learned_on * (share - max(whole - seen, 0))
    if figures["noise"] is None and figures["rate"] is None and not design.family.pooled:
        if not squares.any() or not (design.family.free_noise or (arm == 0).any()):
            raise AceError("The history does not show how the reference arm's outcomes vary. State the noise or rate.")
        if len(y) < SMALL_PILOT:
            notify(f"A history of {len(y)} gives only a rough idea of the noise, and so of the widths.")
        error = float(squares.std() / squares.mean() / len(arm) ** 0.5 / 2)
        if design.family.free_noise:
            figures["noise"] = float(f"{np.sqrt(left * squares.sum() / (len(arm) - len(set(arm)))):.4g}")
        else:
            figures["rate"] = float(f"{y[arm == 0].mean():.4g}")
    figures["explained"] = min(signal / (signal + left), 0.999)
    found = stated(design, units, weights, rng, **figures, shape=units.x[:, -1] if signal else None)
    return replace(found, basis=f"{found.basis}, by a history of {len(arm):,} units", noise_error=error)


def _filled(x: Floats, earlier: Floats) -> Floats:
    """With an earlier unit's value in place of each that is missing, or beyond all the earlier ones."""
    known = (np.fmin.reduce(earlier) <= x) & (x <= np.fmax.reduce(earlier))
    return np.where(known, x, earlier[np.arange(len(x)) * len(earlier) // len(x)])


def piloted(
    design: Design, data: Data, units: Units, weights: Floats, rng: np.random.Generator, effect: Any
) -> Supposition:
    """Covariates explain only what they predict of outcomes that were left out, and only if that is beyond chance.

    The surfaces take their shapes from the posterior, so they are as rough as the truth may be.
    """
    sole = _checked_pilot(design, data, effect)
    pilot = ready_set(design, data).observed
    # A narrow pool must not set the covariates' scale, or its small differences would pass for the pilot's large ones.
    pilot = replace(pilot, everyone=pilot.x)
    arm, y, counts, analysis = pilot.arm, pilot.y, pilot.counts, fitted_model(pilot)
    means = weights @ analysis.predict(units.x)
    if effect is not None:
        effects = _effects(effect, design)
        means = effects + (means[0] if sole is None else means.mean() - effects[sole])
        if np.isin(y, (0, 1)).all() and not 0 <= means.min() <= means.max() <= 1:
            raise AceError("The pilot's outcomes are 0 or 1, and this effect would take their mean beyond those.")
    # Each outcome's squared error: about its arm's true mean, and as the model predicts it from the others.
    total = (y - (np.bincount(arm, y) / counts)[arm]) ** 2 * (counts / (counts - 1))[arm]
    left = (y - analysis.leave_one_out()[0]) ** 2
    if (total - left).mean() <= EVIDENCE * (total - left).std(ddof=1) / len(y) ** 0.5:
        left = total
    signal = (total - left).mean()
    if not design.family.free_noise:
        variance = _risk_variance(means)
        signal *= variance.mean() / total.mean()
    else:
        # Unequal noise is something that a design can gain from, so it too must be beyond chance.
        variance = np.bincount(arm, left) / counts
        chance = EVIDENCE * left.std(ddof=1) * np.sqrt(1 / counts - 1 / len(y))
        if sole is not None or (np.abs(variance - left.mean()) <= chance).all():
            variance = np.full(len(means), left.mean())
    shapes = np.zeros((1, len(units), len(means)))
    if signal:
        (drawn,) = latent_draws(analysis.inference.process, analysis.scaling(units.x), [slice(None)], SURFACES, rng)
        shapes = drawn.transpose(2, 0, 1)
        # A pool that is narrower than the pilot has less to explain.
        signal = min(signal, _variance(design.family.likelihood.inverse_link(shapes), weights).mean())
    found = _supposition(design, shapes, weights, means, signal, variance)
    _warn_if_shifted(analysis.scaling(pilot.x), analysis.scaling(units.x))
    spread = (
        "" if not design.family.free_noise else f"noise of {', '.join(f'{each:.3g}' for each in found.noise)}, and "
    )
    basis = f"with outcomes like those of the pilot's {len(y)} units: {spread}covariates that explain "
    # A stated effect ties every arm's rate to the reference's, so only that arm's units tell of the noise.
    telling = counts[0] if not design.family.free_noise and sole is None else len(y)
    return replace(
        found,
        basis=basis + _share(found.explained if signal else 0),
        effect_error=np.array([each.se for each in estimates(design, data, estimator="model")])
        if effect is None
        else 0.0,
        noise_error=float(left.std(ddof=1) / left.mean() / telling**0.5 / 2),
    )


def _checked_pilot(design: Design, data: Data, effect: Any) -> int | None:
    """A pilot of one arm is dealt out to stand for every arm, and that arm is returned."""
    count, counts, sole = len(data.completed), data.outcome_counts, None
    limits.check_limit(count, LARGEST_PILOT, "units in the pilot")
    if np.count_nonzero(counts) == 1:
        sole = int(counts.argmax())
        if effect is None or count < LEAST_IN_ARM * len(counts):
            wanted = "a stated effect" if effect is None else f"{LEAST_IN_ARM * len(counts)} outcomes, not {count}"
            raise AceError(f"A pilot of the arm {design.arms[sole]!r} alone needs {wanted}.")
        for position, run in enumerate(list(data.completed)):
            data.record(run, data.values([run])[0], position % len(counts), amends=True)
    elif counts.min() < LEAST_IN_ARM:
        have = f"{design.arms[int(counts.argmin())]!r} has {counts.min()}"
        raise AceError(f"A pilot needs {LEAST_IN_ARM} outcomes in each arm, and {have}. State an effect and noise.")
    arm, y = data.runs.arm[data.completed], data.response(data.completed)
    if not any(np.ptp(y[arm == each]) for each in range(len(counts))):
        raise AceError("The pilot's outcomes are all equal within each arm, so they say nothing of the noise.")
    if count < SMALL_PILOT:
        notify(f"A pilot of {count} gives only a rough idea of the noise, and so of the widths.")
    return sole


def _warn_if_shifted(pilot: Floats, pool: Floats) -> None:
    """Half a standard deviation in any column, over and above what sampling explains."""
    allowed = (0.5 + 3 / min(len(pilot), len(pool)) ** 0.5) * np.maximum(pilot.std(axis=0), pool.std(axis=0))
    if (np.abs(pilot.mean(axis=0) - pool.mean(axis=0)) > allowed + 1e-9).any():
        notify("The pilot's covariates are unlike the pool's, so its noise and effect may not hold there.")


def _supposition(
    design: Design, shapes: Floats, weights: Floats, means: Floats, signal: Floats | float, noise: Floats | float
) -> Supposition:
    """Scales `shapes` until the expected outcomes have the variance `signal`. A risk makes its own `noise`."""
    wanted = float(np.mean(signal))
    shapes = shapes / np.sqrt(_variance(shapes, weights).mean(axis=1).clip(1e-300))[:, None, None]

    def surfaces(scale: float) -> Floats:
        return _with_arm_means(scale * (shapes - (weights @ shapes)[:, None]), means, weights, design.family.likelihood)

    def excess(scale: float) -> float:
        return float(_variance(surfaces(scale), weights).mean() - wanted)

    scale = wanted**0.5
    if not design.family.free_noise and wanted:
        scale = STEEPEST if excess(STEEPEST) < 0 else scipy.optimize.brentq(excess, 0, STEEPEST, rtol=1e-3)
    found = surfaces(scale)
    between = _variance(found, weights).mean(axis=0)
    within = _risk_variance(means) - between if not design.family.free_noise else np.broadcast_to(noise, means.shape)
    return Supposition(found, means, np.sqrt(within), np.sqrt(within + between), "")


def _variance(surfaces: Floats, weights: Floats) -> Floats:
    """Over the units: (surfaces, K)."""
    return np.asarray(weights @ (surfaces - (weights @ surfaces)[:, None]) ** 2)


def _risk_variance(rates: Floats) -> Floats:
    if not ((rates > 0) & (rates < 1)).all():
        raise AceError(f"Each arm's rate must lie between 0 and 1, but these are {', '.join(f'{r:g}' for r in rates)}.")
    return rates * (1 - rates)


def _effects(effect: Any, design: Design) -> Floats:
    """Each arm's against the reference, whose own is 0."""
    others = len(design.arms) - 1
    listed = by_arm("effect", effect, design.arms[1:])
    given = [checks.number("effect", each, limits.MAGNITUDE, lowest=-limits.MAGNITUDE) for each in listed]
    if len(given) not in (1, others):
        raise AceError(f"effect has {len(given)} numbers. Give one, or one for each arm after the first.")
    return np.array([0.0, *np.broadcast_to(given, others)])


def _share(share: float) -> str:
    return f"{share:.0%} of the variance" if share else "nothing"


def positive(name: str, value: Any) -> float:
    if checks.number(name, value, limits.MAGNITUDE) == 0:
        raise AceError(f"{name} must be above 0.")
    return float(value)


def _prior_draws(prior: Prior, points: Floats, rng: np.random.Generator) -> Floats:
    """Draws less the prior's mean, at embedded points: (surfaces, m, K)."""
    draws = np.zeros((SURFACES, len(points), len(prior.mean)))
    for component, coupling in enumerate(prior.couplings):
        kernel = prior.kernels(points, points, slice(component, component + 1))[0]
        kernel[np.diag_indices(len(points))] *= 1 + 1e-9
        draws += cholesky(kernel) @ rng.standard_normal(draws.shape) @ symmetric_root(coupling)
    return draws


def _with_arm_means(latent: Floats, wanted: Floats, weights: Floats, likelihood: Likelihood) -> Floats:
    """Expected outcomes from `latent` (surfaces, m, K), with each arm shifted until its mean is `wanted` (K,)."""
    if likelihood.conjugate:
        return np.asarray(latent - (weights @ latent - wanted)[:, None])
    shift = np.zeros((len(latent), 1, len(wanted)))
    for halving in range(-5, 30):
        shift += np.sign(wanted - weights @ likelihood.inverse_link(latent + shift))[:, None] * 0.5**halving
    return np.asarray(likelihood.inverse_link(latent + shift))


# The mean and variance of each arm's pseudo-outcomes, from what a protocol states about the outcome.

_STEPS = 2000


class Stated(NamedTuple):
    """The arguments of `plan`, with each arm's effect against the reference."""

    effects: Floats
    rate: Any
    noise: Any
    censoring: Any
    explained: float
    ratio: Sequence[float] | None


class Spread(NamedTuple):
    means: Floats
    variance: Floats
    basis: str


def _counts(family: Outcome, given: Stated) -> Spread:
    """The variance is proportional to the mean, as in a quasi-Poisson model. Covariates add to it."""
    if given.rate is None:
        raise AceError("A plan for a count needs the rate: the reference arm's mean count for a unit.")
    means = checks.number("rate", given.rate, limits.MAGNITUDE) + given.effects
    if means.min() <= 0:
        raise AceError(f"Each arm's rate must be above 0, but these are {', '.join(f'{m:g}' for m in means)}.")
    noise = means[0] ** 0.5 if given.noise is None else checks.number("noise", given.noise, lowest=1e-12)
    variance = noise**2 / (1 - given.explained) * means / means[0]
    poisson = " (Poisson's; state the noise if counts vary more)" if given.noise is None else ""
    return Spread(means, variance, f"a mean count of {means[0]:g} with noise of {noise:.4g}{poisson}")


def _levels(family: Outcome, given: Stated) -> Spread:
    """The other arms follow from the reference's shares by proportional odds."""
    size = len(family.levels)
    listed = [1 / size] * size if given.rate is None else _by_level(given.rate, family.levels)
    shares = np.array([checks.number("A share in rate", share, 1) for share in listed])
    if given.noise is not None or len(shares) != size or abs(shares.sum() - 1) > 0.02:
        raise AceError(
            f"A plan for an ordinal outcome takes no noise. Its rate lists the reference arm's share at each of the "
            f"{size} levels, and these sum to 1."
        )
    shares = shares / shares.sum()
    below, own = shares.cumsum().clip(0, 1), above_less_below(shares)

    def shifted(log_odds: float) -> Floats:
        return np.asarray(np.diff(below / (below + (1 - below) * np.exp(log_odds)), prepend=0))

    shifts = _solved(lambda shift: float(shifted(shift) @ own), given.effects, "an effect")
    arms = np.array([shifted(shift) for shift in shifts])
    variance = arms @ own**2 - given.effects**2
    variance[0] = np.mean(above_less_below(arms[1:]) ** 2 @ shares - given.effects[1:] ** 2)
    ratios, written = (", ".join(f"{each:.3g}" for each in part) for part in (np.exp(shifts[1:]), shares))
    return Spread(given.effects, variance, f"which is an odds ratio of {ratios} from shares of {written}")


def _by_level(shares: Any, levels: tuple[str, ...]) -> list[Any]:
    """A dictionary or a Series is matched by name, since `value_counts` sorts by frequency and omits empty levels."""
    if not (isinstance(shares, Mapping) or (getattr(shares, "ndim", 0) == 1 and hasattr(shares, "iloc"))):
        return list(np.ravel(shares).tolist())
    named, keys = {level_key(str(name)): share for name, share in shares.items()}, list(map(level_key, levels))
    if len(named) == len(shares) and named.keys() <= set(keys):
        return [named.get(key, 0.0) for key in keys]
    if isinstance(shares, Mapping) or list(shares.index) != list(range(len(shares))):
        raise AceError(f"rate names {', '.join(named)}, but the levels are {', '.join(levels)}. Name each level once.")
    return list(shares)


def _follow_up(given: Stated) -> tuple[float, float]:
    """The reference arm's chance of the event by the horizon, and the chance that follow-up ends before then."""
    if given.rate is None or given.noise is not None:
        raise AceError(
            "A plan for a time to an event takes no noise. It needs the rate: the reference arm's chance of the event "
            "by the horizon."
        )
    rate = checks.number("rate", given.rate, 1 - 1e-9, lowest=1e-9)
    return rate, checks.number("censoring", TimeToEvent.censoring if given.censoring is None else given.censoring, 1)


def _hazards(family: Outcome, given: Stated) -> Spread:
    """The effects are hazard ratios. A unit's variance is one over its chance of an event (Schoenfeld, 1983)."""
    (rate, lost), ratios = _follow_up(given), [positive("A hazard ratio", each) for each in given.effects[1:].tolist()]
    hazard = -np.log1p(-rate) * np.array([1, *ratios])
    seen = -np.expm1(-hazard) * (1 - lost / hazard) + lost * np.exp(-hazard)  # The integral of h S(t) G(t).
    basis = f"which is the logarithm of a hazard ratio of {', '.join(f'{each:g}' for each in ratios)}"
    basis += f" where {rate:.0%} have the event by the horizon, censoring of {lost:.0%}"
    return Spread(np.log([1, *ratios]), np.array(1 / np.average(seen, weights=given.ratio)), basis)


def _times(family: Outcome, given: Stated) -> Spread:
    """Hazards are constant. The variance is the integral of A(t)^2 h / (S(t) G(t)), where G is the share followed."""
    rate, lost = _follow_up(given)

    def restricted_mean(log_hazard: float) -> float:
        return float(-family.horizon * np.expm1(-np.exp(log_hazard)) / np.exp(log_hazard))

    means = restricted_mean(np.log(-np.log1p(-rate))) + given.effects
    hazard = np.exp(_solved(restricted_mean, means, "a restricted mean"))[:, None]
    time = (np.arange(_STEPS) + 0.5) / _STEPS  # In horizons.
    integrand = np.exp(-hazard * time) * np.expm1(-hazard * (1 - time)) ** 2 / hazard / (1 - lost * time)
    ratios = ", ".join(f"{each:.3g}" for each in hazard[1:, 0] / hazard[0])
    basis = f"which is a hazard ratio of {ratios} where {rate:.0%} have the event by the horizon"
    return Spread(means, family.horizon**2 * integrand.mean(axis=1), f"{basis}, censoring of {lost:.0%}")


def _solved(function: Callable[[float], float], targets: Floats, what: str) -> Floats:
    low, high = sorted((function(-25.0), function(25.0)))
    for target in targets[(targets <= low) | (targets >= high)][:1]:
        raise AceError(f"The effect is out of reach: it needs {what} of {target:.4g}, outside {low:.4g} to {high:.4g}.")
    return np.array(
        [scipy.optimize.brentq(lambda at, target: function(at) - target, -25, 25, (each,)) for each in targets]
    )


SPREADS: dict[type[Outcome], Callable[[Outcome, Stated], Spread]] = {
    Count: _counts,
    Ordinal: _levels,
    TimeToEvent: _times,
    LogHazardRatio: _hazards,
}
