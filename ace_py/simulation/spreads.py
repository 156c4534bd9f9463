"""For a plan: the mean and variance of each arm's pseudo-outcomes, from what a protocol states about the outcome."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ace_py import checks, limits
from ace_py.errors import AceError
from ace_py.maths.linalg import Floats
from ace_py.maths.ordinal import above_less_below
from ace_py.outcomes import Count, Ordinal, Outcome, TimeToEvent

_STEPS = 2000


class Stated(NamedTuple):
    """The arguments of `plan`, with each arm's effect against the reference."""

    effects: Floats
    rate: Any
    noise: Any
    censoring: Any
    explained: float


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
    listed = [1 / size] * size if given.rate is None else np.ravel(given.rate).tolist()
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
    ratios, listed = (", ".join(f"{each:.3g}" for each in part) for part in (np.exp(shifts[1:]), shares))
    return Spread(given.effects, variance, f"which is an odds ratio of {ratios} from shares of {listed}")


def _times(family: Outcome, given: Stated) -> Spread:
    """Hazards are constant. The variance is the integral of A(t)^2 h / (S(t) G(t)), where G is the share followed."""
    if given.rate is None or given.noise is not None:
        raise AceError(
            "A plan for a time to an event takes no noise. It needs the rate: the reference arm's chance of the event "
            "by the horizon."
        )
    rate = checks.number("rate", given.rate, 1 - 1e-9, lowest=1e-9)
    lost = checks.number("censoring", TimeToEvent.censoring if given.censoring is None else given.censoring, 1)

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
    from scipy.optimize import brentq

    low, high = sorted((function(-25.0), function(25.0)))
    for target in targets[(targets <= low) | (targets >= high)][:1]:
        raise AceError(f"The effect is out of reach: it needs {what} of {target:.4g}, outside {low:.4g} to {high:.4g}.")
    return np.array([brentq(lambda at, target: function(at) - target, -25, 25, (each,)) for each in targets])


SPREADS: dict[type[Outcome], Callable[[Outcome, Stated], Spread]] = {
    Count: _counts,
    Ordinal: _levels,
    TimeToEvent: _times,
}
