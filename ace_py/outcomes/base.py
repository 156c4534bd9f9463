"""Continuous and binary outcomes, whose response is a run's own number."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ace_py.gp.likelihoods import GAUSSIAN, PROBIT, Likelihood
from ace_py.gp.linalg import Bools, Floats, Ints
from ace_py.models.beliefs import Beta, Normal, RunningMeans

_BORROWED_OUTCOMES = 2.0
_EXTRA_EVENTS = 1.5


class Outcome:
    """A type of outcome, for `Design(outcome_type=...)`. This base class is the continuous one.

    A unit's *values* are its numbers in the type's `columns`. Its *response* is the one number whose mean the arms
    are compared on. Arrays of values are (units, columns).

    Examples
    --------
    >>> class Score(ace.Outcome):
    ...     name = "score"
    >>> design = ace.Design("pool", outcome_type=Score())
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
    compares_hazards = False
    """Whether its effect falls as outcomes rise, and its information is the number of events."""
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
        """How many fully followed units these are worth or, for hazards, how many events they have."""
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


CONTINUOUS, BINARY = Outcome(), Binary()
