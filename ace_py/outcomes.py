"""The types of outcome: what each holds, how it is modelled, and how it is simulated."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from ace_py import checks
from ace_py.maths import ordinal
from ace_py.maths.beliefs import Beta, Normal, RunningMeans
from ace_py.maths.likelihoods import GAUSSIAN, PROBIT, Likelihood
from ace_py.maths.linalg import Bools, Floats, Ints
from ace_py.maths.survival import TIE, Cox, KaplanMeier, log_rank_scores

_BORROWED_OUTCOMES = 2.0
_EXTRA_EVENTS = 1.5


class Outcome:
    """A type of outcome, for `Design(outcome_type=...)`. This base class is the continuous one.

    A unit's *values* are its numbers in the type's `columns`. Its *response* is the one number whose mean the arms
    are compared on. Arrays of values are (units, columns).
    """

    name = "continuous"
    columns: tuple[str, ...] = ("outcome",)
    """Those that a table of results has. A row whose first is empty stays pending."""
    optional: tuple[str, ...] = ()
    """The columns that a study may do without."""
    flags: tuple[str, ...] = ()
    """The later columns that hold yes or no."""
    settings: tuple[str, ...] = ()
    """Which of the design's `levels`, `horizon`, `event` and `exposure` it takes."""
    levels: tuple[str, ...] = ()
    horizon = np.inf
    pooled = False
    """Whether a unit's response depends on other units' values, and so changes as they come."""
    pairwise = False
    """Whether only comparisons have a meaning, and one arm's mean response has none."""
    logged = False
    """Whether a difference in mean responses is the logarithm of a ratio."""
    likelihood: Likelihood = GAUSSIAN
    """The link, and the Gaussian stand-ins for the responses."""
    bounds = (-np.inf, np.inf)
    """Of an expected response."""
    free_noise = True
    """Whether the noise has a size of its own, or follows from the mean."""
    reads_truths = False
    """Whether yes and true are read as 1, and no and false as 0."""
    counts_events = False
    """Whether 0 says that nothing happened, so that people may leave it out."""
    advice = ""
    """What a valid cell holds, for messages."""
    in_points = False
    """Whether people read effects in percentage points."""
    mean_name = "The average outcome"
    effect_name = "difference in means"
    measures: tuple[tuple[str, str], ...] = (("difference", "Difference in means"),)
    """The scales in the report's tables of outcomes, each with its heading."""
    method = ""
    """What the report's methods paragraph says of its estimates."""

    def invalid(self, values: Floats) -> Bools:
        """Which of these cells, which are all finite, cannot be. Same shape."""
        return np.zeros(values.shape, bool)

    def response(self, values: Floats, arm: Ints) -> Floats:
        """(units,)."""
        return values[:, 0]

    def is_open(self, values: Sequence[float]) -> bool:
        """Whether a unit with these values is still followed, so that a later result replaces them."""
        return False

    def information(self, values: Floats, arm: Ints) -> float:
        """How many fully followed units these are worth."""
        return len(arm)

    def least_variance(self, values: Floats) -> float:
        """Of the mean of one arm with these values, which allows for events that so few units may have missed."""
        return 2 * float(self.likelihood.least_variance(np.array([len(values)]))[0])

    def unready(self, values: Mapping[str, Floats]) -> str | None:
        """Why each named arm's values allow no estimate, if they do not."""
        return None

    def on_scale(self, scale: str) -> "Outcome | None":
        """The type whose responses give the effect on this scale, if that takes other responses."""
        return None

    def expected(self, means: Floats) -> Floats:
        """Simulated units' expected responses (units, K), from the `means` that their outcomes are drawn with."""
        return means

    def draw(self, rng: np.random.Generator, means: Floats, noise: Callable[[], Floats]) -> Floats:
        """Simulated outcomes with these expected responses, and a last axis if the type has several columns.

        `noise` draws the problem's own errors, in the shape of `means`.
        """
        return means + noise()

    def arm_posterior(self, means: RunningMeans, plain: bool) -> Normal | Beta:
        """About each arm's mean, in a bandit with no covariates. `plain` is the lecture's rule."""
        return means.normal(plain)

    def bounded(self, means: Floats) -> Floats:
        """A linear model's predictions, brought within `bounds` in a way that keeps their order."""
        return means

    def cautious_variance(self, squares: Floats, count: Ints) -> Floats:
        """Each arm's variance (arms,), from the squared residuals (units, arms) of its `count` units.

        Where rare events carry the variance, an arm that had too few has a low estimate and a low variance together.
        So the events are counted one standard deviation higher, and one and a half more, much as Agresti and Coull do.
        """
        total = squares.sum(axis=0)
        pooled = total.sum() / count.sum()
        # An event's square is the excess kurtosis times the variance, so normal outcomes have none.
        event = max((squares / (total.sum() + 1e-300) * squares).sum() - 3 * pooled, 0.0)
        cautious = total + np.sqrt(total) * np.sqrt(event) + _EXTRA_EVENTS * event
        return np.asarray((cautious + _BORROWED_OUTCOMES * pooled) / (count + _BORROWED_OUTCOMES))

    def contrast_bounds(self, contrasts: Floats) -> tuple[Floats, Floats]:
        """The least and the most that each of `contrasts` (C, arms) can be."""
        low, high = self.bounds
        least, most = (
            np.where(contrasts > 0, a, np.where(contrasts < 0, b, 0.0)) for a, b in ((low, high), (high, low))
        )
        return (contrasts * least).sum(axis=1), (contrasts * most).sum(axis=1)


class Binary(Outcome):
    """0 or 1. The effect is a risk difference."""

    name = "binary"
    likelihood = PROBIT
    bounds = (0.0, 1.0)
    free_noise = False
    reads_truths = True
    counts_events = True
    advice = "A binary outcome is 0 or 1, true or false, or yes or no."
    in_points = True
    mean_name = "The chance of an outcome of 1"
    effect_name = "risk difference"
    measures = (("difference", "Risk difference, in points"),)

    def invalid(self, values: Floats) -> Bools:
        return np.asarray((values != 0) & (values != 1))

    def draw(self, rng: np.random.Generator, means: Floats, noise: Callable[[], Floats]) -> Floats:
        """A unit's arms share one uniform number."""
        return (rng.random((len(means), *[1] * (means.ndim - 1))) < means).astype(float)

    def arm_posterior(self, means: RunningMeans, plain: bool) -> Normal | Beta:
        return means.beta()

    def bounded(self, means: Floats) -> Floats:
        beyond = np.maximum(np.abs(means - 0.5) - 0.45, 0.0)
        return np.asarray(np.clip(means, 0.05, 0.95) + np.sign(means - 0.5) * beyond / (1 + 20 * beyond))

    def cautious_variance(self, squares: Floats, count: Ints) -> Floats:
        total = squares.sum(axis=0)
        cautious = (total + np.sqrt(total) + _EXTRA_EVENTS) / (count + 4)
        return np.asarray(np.maximum(np.minimum(cautious, 0.25), total / np.maximum(count, 1)))


@dataclass(frozen=True)
class PseudoOutcome(Outcome):
    """A type whose estimand is no plain mean. Its response is a pseudo-outcome (Andersen and Perme, 2010).

    That is the arm's own estimate, plus the arm's size times the unit's influence on it. Its mean in the arm is the
    estimate, and its variance gives the estimate's, so models and estimators take it as a continuous outcome.
    """

    pooled = True

    def estimate(self, values: Floats, weights: Floats) -> tuple[float, Floats]:
        """One arm's estimate, and each unit's influence on it."""
        raise NotImplementedError

    def linearised(self, values: Floats, arm: Ints, weights: Floats) -> tuple[Floats, Floats]:
        """For each unit, its arm's estimate and its own influence on that."""
        value, influence = np.zeros((2, len(arm)))
        for own in arm == np.unique(arm)[:, None]:
            value[own], influence[own] = self.estimate(values[own], weights[own])
        return value, influence

    def response(self, values: Floats, arm: Ints, weights: Floats | None = None) -> Floats:
        """`weights` make each arm stand for the population, where it does not by design."""
        weights = np.ones(len(arm)) if weights is None else weights
        value, influence = self.linearised(values, arm, weights)
        return np.asarray(
            value + np.bincount(arm, weights)[arm] * influence - np.bincount(arm, weights * influence)[arm]
        )


@dataclass(frozen=True)
class Pairwise(PseudoOutcome):
    """An effect that is defined between two arms. The reference arm's value is 0, and any other's is its effect."""

    contrast: tuple[float, ...] = ()
    """The one that the responses serve, with a sole negative coefficient. By default, all arms against the first."""
    pairwise = True

    def compare(self, values: Floats, treated: Bools, weights: Floats) -> tuple[float, Floats]:
        """The effect between two arms, and each unit's influence on it."""
        raise NotImplementedError

    def tested_by(self) -> "Pairwise | None":
        """The type whose responses test for no effect, if that takes other responses."""
        return None

    def linearised(self, values: Floats, arm: Ints, weights: Floats) -> tuple[Floats, Floats]:
        present = np.unique(arm)
        if len(present) == 1:  # An arm alone is compared with itself.
            twice, second = np.tile(np.arange(len(arm)), 2), np.arange(2 * len(arm)) >= len(arm)
            return np.zeros(len(arm)), self.compare(values[twice], second, weights[twice])[1][second]
        shares = np.take(self.contrast, present) if self.contrast else np.where(present == present[0], -1.0, 1.0)
        base, shares = arm == present[shares.argmin()], np.maximum(shares, 1e-300)
        value, influence = np.zeros((2, len(arm)))
        others = [(arm == each, share) for each, share in zip(present, shares, strict=True) if each != arm[base][0]]
        for own, share in others:
            pair = own | base
            value[own], moved = self.compare(values[pair], own[pair], weights[pair])
            influence[own] = moved[own[pair]]
            influence[base] -= moved[base[pair]] * (share / sum(share for _, share in others))
        return value, influence


@dataclass(frozen=True)
class Count(PseudoOutcome):
    """Events over an exposure. An arm's rate is its events over its exposure, so no distribution is assumed.

    An exposure that was not given is stored as 0, and counts as 1.
    """

    dispersion: float = 0.0
    """In a simulation, the coefficient of variation of a gamma factor on each unit's rate."""

    name = "count"
    columns = ("outcome", "exposure")
    settings = ("exposure",)
    optional = ("exposure",)
    counts_events = True
    bounds = (0.0, np.inf)
    advice = "A count is a whole number, 0 or more, and its exposure is above 0."
    mean_name = "The rate of events"
    effect_name = "difference in rates"
    measures = (("difference", "Difference in rates"), ("ratio", "Ratio of rates"))
    method = "An arm's rate is its events over its exposure, with no distribution assumed."

    def invalid(self, values: Floats) -> Bools:
        return np.column_stack([(values[:, 0] < 0) | (values[:, 0] % 1 != 0), values[:, 1:] <= 0])

    def estimate(self, values: Floats, weights: Floats) -> tuple[float, Floats]:
        count, exposure = values[:, 0], self._exposures(values)
        rate = float(weights @ count / (weights @ exposure))
        return rate, (count - rate * exposure) / (weights @ exposure)

    def least_variance(self, values: Floats) -> float:
        """That of one event."""
        return float(self._exposures(values).sum() ** -2)

    def _exposures(self, values: Floats) -> Floats:
        return np.where(values[:, 1] > 0, values[:, 1], 1.0)

    def draw(self, rng: np.random.Generator, means: Floats, noise: Callable[[], Floats]) -> Floats:
        return np.stack([rng.poisson(means * _gamma(rng, len(means), self.dispersion)), np.ones(means.shape)], axis=-1)


@dataclass(frozen=True)
class Ordinal(Pairwise):
    """Ordered levels, stored as their positions. A secondary outcome with no `levels` holds numbers."""

    levels: tuple[str, ...] = ()

    name = "ordinal"
    settings = ("levels",)
    advice = "If its levels are words, list them, as in the type 'ordinal:none:mild:severe'."
    in_points = True
    mean_name = "The chance of having the higher level of a pair"
    effect_name = "difference between the chances that a unit lies above and below one of the other arm"
    measures = (
        ("difference", "Chance above less chance below, in points"),
        ("odds-ratio", "Odds ratio of a higher level"),
    )
    method = "An ordinal outcome's odds ratio is that of a proportional-odds model of the arms, with a robust variance."

    def compare(self, values: Floats, treated: Bools, weights: Floats) -> tuple[float, Floats]:
        return ordinal.net_benefit(values[:, 0], treated, weights)

    def contrast_bounds(self, contrasts: Floats) -> tuple[Floats, Floats]:
        most = np.maximum(contrasts, 0).sum(axis=1)
        return -most, most

    def on_scale(self, scale: str) -> "Outcome | None":
        return LogOddsRatio() if scale == "odds-ratio" else None

    def draw(self, rng: np.random.Generator, means: Floats, noise: Callable[[], Floats]) -> Floats:
        """`means` are log odds of a higher level. At 0, all levels are equally likely."""
        return np.asarray((rng.random((len(means), 1, 1)) > self._at_most(means)).sum(axis=-1), float)

    def expected(self, means: Floats) -> Floats:
        shares = np.diff(self._at_most(means), prepend=0, append=1)
        placement = ordinal.above_less_below(shares.mean(axis=0))
        expected = shares @ placement[0]
        expected[:, 0] = shares[:, 0] @ placement[1:].mean(axis=0)
        expected[:, 0] -= expected[:, 0].mean()
        return np.asarray(expected)

    def _at_most(self, means: Floats) -> Floats:
        below = np.arange(1, len(self.levels))
        return np.asarray(below / (below + below[::-1] * np.exp(np.minimum(means, 300))[..., None]))


@dataclass(frozen=True)
class LogOddsRatio(Pairwise):
    """Of a higher level, between whole arms, under proportional odds. Its variance does not assume them."""

    logged = True

    def compare(self, values: Floats, treated: Bools, weights: Floats) -> tuple[float, Floats]:
        y = values[:, 0]
        return (ordinal.log_odds_ratio if ordinal.overlap(y, treated) else ordinal.net_benefit)(y, treated, weights)

    def unready(self, values: Mapping[str, Floats]) -> str | None:
        for first, second in combinations(values, 2):
            y = np.concatenate([values[first], values[second]])[:, 0]
            if not ordinal.overlap(y, np.arange(len(y)) < len(values[first])):
                return (
                    f"The levels of {first!r} and {second!r} do not overlap, so there is no finite odds ratio. "
                    "Use the scale 'difference'."
                )
        return None


@dataclass(frozen=True)
class TimeToEvent(PseudoOutcome):
    """A time, and whether it ended in the event (1) or was censored (0). An arm's estimate is its restricted mean."""

    horizon: float = np.inf
    dispersion: float = 1.0
    """In a simulation, the coefficient of variation of the gamma times. At 1 they are exponential."""
    censoring: float | tuple[float, ...] = 0.2
    """In a simulation, the chance that follow-up ends, at a uniform time, before the horizon. It may be by arm."""

    name = "time-to-event"
    columns = ("outcome", "event")
    settings = ("horizon", "event")
    flags = ("event",)
    bounds = (0.0, np.inf)
    advice = "A time is 0 or more. Its event is 1 if the event came at that time, and 0 if it had not come by then."
    mean_name = "The average time without the event, up to the horizon,"
    effect_name = "difference in restricted mean survival time"
    measures = (
        ("difference", "Difference in restricted mean survival"),
        ("survival", "Difference in survival at the horizon, in points"),
        ("hazard-ratio", "Hazard ratio, with the log-rank test"),
    )
    method = (
        "Restricted means and survival came from each arm's Kaplan-Meier curve, which takes censoring to be "
        "independent of the event within the arm. The hazard ratio is Cox's, between whole arms and over all the "
        "follow-up."
    )

    def invalid(self, values: Floats) -> Bools:
        return np.column_stack([values[:, 0] < 0, BINARY.invalid(values[:, 1:])])

    def is_open(self, values: Sequence[float]) -> bool:
        return not values[1]

    def estimate(self, values: Floats, weights: Floats) -> tuple[float, Floats]:
        return self.curve(values).restricted_mean(self.horizon)

    def curve(self, values: Floats) -> KaplanMeier:
        """A time that misses the horizon only by rounding is the horizon."""
        time, event = values.T
        return KaplanMeier(np.where(np.isclose(time, self.horizon, TIE, 0), self.horizon, time), event)

    def least_variance(self, values: Floats) -> float:
        """That of one more event, which could take the whole horizon from a unit that has had none."""
        return (self.horizon * self.curve(values).survival_at(self.horizon)[0] / self._followed(values)) ** 2

    def _followed(self, values: Floats) -> int:
        """How many units were followed to their event or to the horizon."""
        return max(int(((values[:, 1] > 0) | (values[:, 0] >= self.horizon * (1 - TIE))).sum()), 1)

    def response(self, values: Floats, arm: Ints, weights: Floats | None = None) -> Floats:
        """With censoring independent within each arm, these are right at any covariates, and need no weights."""
        return super().response(values, arm)

    def information(self, values: Floats, arm: Ints) -> float:
        return sum(self.curve(values[arm == each]).information(self.horizon) for each in np.unique(arm))

    def contrast_bounds(self, contrasts: Floats) -> tuple[Floats, Floats]:
        least, most = BINARY.contrast_bounds(contrasts)
        return least * self.horizon, most * self.horizon

    def on_scale(self, scale: str) -> "Outcome | None":
        return {"survival": SurvivalAtHorizon(self.horizon), "hazard-ratio": LogHazardRatio()}.get(scale)

    def unready(self, values: Mapping[str, Floats]) -> str | None:
        everyone = np.concatenate(list(values.values()))
        for arm, own in values.items():
            curve = self.curve(own)
            # A curve that has reached 0 is known from there on.
            short = curve.survival[-1] > 0 or (
                everyone[:, 0].max() < self.horizon * (1 - TIE) and not everyone[:, 1].all()
            )
            if short and curve.times[-1] < self.horizon:
                return (
                    f"The horizon, {self.horizon:g}, lies beyond the follow-up: the longest time in {arm!r} is "
                    f"{curve.times[-1]:g}. Tell later times when they come, and check that the times and the horizon "
                    "have one unit. The scale 'hazard-ratio' needs no horizon."
                )
        return None

    def draw(self, rng: np.random.Generator, means: Floats, noise: Callable[[], Floats]) -> Floats:
        """`means` are the expected times to the event, with no horizon."""
        time = means * _gamma(rng, len(means), self.dispersion)
        end = self.horizon * rng.random((len(means), 1)) / np.maximum(self.censoring, 1e-12)
        return np.stack([np.minimum(time, end), time <= end], axis=-1)

    def expected(self, means: Floats) -> Floats:
        from scipy.special import gammainc

        shape = max(self.dispersion, 1e-4) ** -2
        reach = shape * self.horizon / np.maximum(means, 1e-100)
        return np.asarray(means * gammainc(shape + 1, reach) + self.horizon * (1 - gammainc(shape, reach)))


@dataclass(frozen=True)
class SurvivalAtHorizon(TimeToEvent):
    """The chance of being without the event at the horizon."""

    bounds = (0.0, 1.0)
    in_points = True

    def contrast_bounds(self, contrasts: Floats) -> tuple[Floats, Floats]:
        return BINARY.contrast_bounds(contrasts)

    def estimate(self, values: Floats, weights: Floats) -> tuple[float, Floats]:
        return self.curve(values).survival_at(self.horizon)

    def least_variance(self, values: Floats) -> float:
        return float(self._followed(values) ** -2)


@dataclass(frozen=True)
class LogHazardRatio(Pairwise):
    """Between whole arms, over all the follow-up. Adjusting its pseudo-outcomes follows Ye, Shao and Yi (2024)."""

    logged = True

    def compare(self, values: Floats, treated: Bools, weights: Floats) -> tuple[float, Floats]:
        cox = Cox(values[:, 0], values[:, 1], treated, weights)
        return cox.step_from(cox.fit() if cox.had_event.all() else 0.0)

    def tested_by(self) -> "Pairwise":
        return LogRank(self.contrast)

    def unready(self, values: Mapping[str, Floats]) -> str | None:
        for first, second in combinations(values, 2):
            time, event = np.concatenate([values[first], values[second]]).T
            if not Cox(time, event, np.arange(len(time)) < len(values[first]), np.ones(len(time))).had_event.all():
                return (
                    f"There is no finite hazard ratio until each of {first!r} and {second!r} has had an event while "
                    "the other still had units at risk."
                )
        return None


@dataclass(frozen=True)
class LogRank(Pairwise):
    """Log-rank scores. They take no account of the arms, so a test of their means keeps its level in a small study."""

    def compare(self, values: Floats, treated: Bools, weights: Floats) -> tuple[float, Floats]:
        scores, group = log_rank_scores(values[:, 0], values[:, 1], weights), treated.astype(np.intp)
        sizes = np.bincount(group, weights)
        means = np.bincount(group, weights * scores) / sizes
        return float(means[1] - means[0]), (2 * group - 1) * (scores - means[group]) / sizes[group]


def _gamma(rng: np.random.Generator, units: int, variation: float) -> Floats:
    """A factor of mean 1 for each unit, which its arms share."""
    return rng.gamma(variation**-2, variation**2, (units, 1)) if variation else np.ones((units, 1))


CONTINUOUS, BINARY = Outcome(), Binary()
OUTCOMES = {outcome.name: outcome for outcome in (CONTINUOUS, BINARY, Count(), Ordinal(), TimeToEvent())}


def outcome_named(outcome_type: Any) -> Outcome:
    """The type itself, whether it was named or plugged in."""
    if isinstance(outcome_type, Outcome):
        return outcome_type
    return OUTCOMES[checks.one_of("outcome_type", outcome_type, OUTCOMES)]
