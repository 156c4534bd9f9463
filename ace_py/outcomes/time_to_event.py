"""Times to an event: the restricted mean, survival at the horizon, and the hazard ratio."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import scipy

from ace_py.gp.inference import Estimate
from ace_py.gp.linalg import Bools, Floats, Ints
from ace_py.outcomes.base import BINARY, Outcome
from ace_py.outcomes.pseudo import Pairwise, PseudoOutcome, gamma_factor
from ace_py.outcomes.survival import TIE, Cox, KaplanMeier, log_rank_scores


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
        time = means * gamma_factor(rng, len(means), self.dispersion)
        end = self.horizon * rng.random((len(means), 1)) / np.maximum(self.censoring, 1e-12)
        return np.stack([np.minimum(time, end), time <= end], axis=-1)

    def expected(self, means: Floats) -> Floats:
        shape = max(self.dispersion, 1e-4) ** -2
        reach = shape * self.horizon / np.maximum(means, 1e-100)
        return np.asarray(
            means * scipy.special.gammainc(shape + 1, reach) + self.horizon * (1 - scipy.special.gammainc(shape, reach))
        )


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

    logged = compares_hazards = True

    def information(self, values: Floats, arm: Ints) -> float:
        return float(values[:, 1].sum())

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

    def textbook(self, values: Floats, arm: Ints, contrasts: Floats) -> Estimate:
        """Between two arms, the log-rank statistic itself."""
        if np.count_nonzero(contrasts) != 2:
            return super().textbook(values, arm, contrasts)
        side = contrasts[0, arm]
        time, event = values[side != 0].T
        z = Cox(time, event, side[side != 0] > 0, np.ones(len(time))).log_rank()
        return Estimate(*np.array([[z], [1.0], [np.inf]]))
