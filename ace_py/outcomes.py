"""The types of outcome: what each holds, how it is modelled, and how it is simulated."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ace_py import checks
from ace_py.maths.beliefs import Beta, Normal, RunningMeans
from ace_py.maths.likelihoods import GAUSSIAN, PROBIT, Likelihood
from ace_py.maths.linalg import Bools, Floats, Ints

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
    likelihood: Likelihood = GAUSSIAN
    """The link, and the Gaussian stand-ins for the responses."""
    bounds = (-np.inf, np.inf)
    """Of an expected response."""
    free_noise = True
    """Whether the noise has a size of its own, or follows from the mean."""
    reads_truths = False
    """Whether yes and true are read as 1, and no and false as 0."""
    advice = ""
    """What a valid cell holds, for messages."""
    in_points = False
    """Whether people read effects in percentage points."""
    mean_name = "The average outcome"
    effect_name = "difference in means"

    def invalid(self, values: Floats) -> Bools:
        """Which of these cells, which are all finite, cannot be. Same shape."""
        return np.zeros(values.shape, bool)

    def response(self, values: Floats, arm: Ints) -> Floats:
        """(units,)."""
        return values[:, 0]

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

    def cautious_variance(self, squares: Floats, count: Ints, skew_matters: bool) -> Floats:
        """Each arm's variance (arms,), from the squared residuals (units, arms) of its `count` units.

        Where rare events carry the variance, an arm that had too few has a low estimate and a low variance together.
        So the events are counted one standard deviation higher, and one and a half more, much as Agresti and Coull do.
        """
        total = squares.sum(axis=0)
        pooled = total.sum() / count.sum()
        # An event's square is the excess kurtosis times the variance, so normal outcomes have none.
        event = max((squares / (total.sum() + 1e-300) * squares).sum() - 3 * pooled, 0.0) if skew_matters else 0.0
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
    advice = "A binary outcome is 0 or 1, true or false, or yes or no."
    in_points = True
    mean_name = "The chance of an outcome of 1"
    effect_name = "risk difference"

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

    def cautious_variance(self, squares: Floats, count: Ints, skew_matters: bool) -> Floats:
        total = squares.sum(axis=0)
        cautious = (total + np.sqrt(total) + _EXTRA_EVENTS) / (count + 4)
        return np.asarray(np.maximum(np.minimum(cautious, 0.25), total / np.maximum(count, 1)))


CONTINUOUS, BINARY = Outcome(), Binary()
OUTCOMES = {outcome.name: outcome for outcome in (CONTINUOUS, BINARY)}


def outcome_named(outcome_type: Any) -> Outcome:
    """The type itself, whether it was named or plugged in."""
    if isinstance(outcome_type, Outcome):
        return outcome_type
    return OUTCOMES[checks.one_of("outcome_type", outcome_type, OUTCOMES)]
