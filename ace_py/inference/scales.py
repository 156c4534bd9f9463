"""The scales on which arms are compared. A ratio is marginal: it compares the arms' means over the whole population."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ace_py import checks
from ace_py.data.data import Data
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.estimators.base import Contrasts, Effect, p_values, t_quantile
from ace_py.gp.linalg import Floats
from ace_py.inference.boundaries import root
from ace_py.outcomes import Outcome

Estimate = Callable[[Contrasts], list[Effect]]
"""One estimator on one set of units, ready for any linear contrasts of the arms' means."""
NEAR = 2.0
"""A mean within so many standard errors of its bound, as after four events or fewer, has no normal logarithm."""
_ANGLES = np.linspace(0, 2 * np.pi, 2000, endpoint=False)
_FAR = 40.0
"""Standard errors past which no p-value can be told from 0."""


class Scale:
    """The difference in means, and the base of the other scales."""

    name = "difference"
    logarithmic = False
    """Whether no effect is 1, and the standard error is that of the logarithm."""

    def unavailable(self, design: Design) -> str | None:
        """Why it does not suit this outcome, if it does not."""
        return None

    def effects(self, design: Design, data: Data, estimate: Estimate, contrasts: Contrasts) -> list[Effect]:
        return estimate(contrasts)


class Ratio(Scale):
    """exp(g(mean of the arms compared) - g(mean of the reference)), where g is the log or the logit.

    Its interval is by the delta method, or by `ScoreRegion` where a mean is near its bound.
    """

    logarithmic = True

    def __init__(self, name: str, odds: bool) -> None:
        self.name, self.odds = name, odds

    def unavailable(self, design: Design) -> str | None:
        family = design.family
        if family.on_scale(self.name):
            return None
        if self.odds and family.bounds != (0.0, 1.0):
            return f"An odds ratio needs a binary outcome or ordered levels, not a {family.name} one. Try 'ratio'."
        if family.pairwise:
            return "Ordered levels have no mean, so they have no ratio of means. Use the scale 'odds-ratio'."
        return None

    def effects(self, design: Design, data: Data, estimate: Estimate, contrasts: Contrasts) -> list[Effect]:
        names, matrix = contrasts
        for index in np.flatnonzero(np.abs(matrix.sum(axis=1)) > 1e-9)[:1]:
            raise AceError(f"A ratio compares arms, but the coefficients of {names[index]!r} do not sum to 0.")
        sides = np.maximum(np.stack([matrix, -matrix]), 0.0)
        sides /= sides.sum(axis=2, keepdims=True)
        if design.family.free_noise:
            _refuse_all_zeros(design, data, np.concatenate(sides))
        both = estimate(Contrasts(names * 2, np.concatenate(sides)))
        means = self._means(design, both).reshape(2, -1)
        logs = np.subtract(*self._link(means))
        slopes = 1 / (means * (1 - means) if self.odds else means)
        # The gradient is scaled to a contrast of the usual size, whose interval the outcome's bounds seldom cut.
        size = slopes.max(axis=0)
        gradient = (sides[0] * slopes[0, :, None] - sides[1] * slopes[1, :, None]) / size[:, None]
        linear, found = estimate(Contrasts(names, gradient)), []
        values, errors = np.reshape([(side.value, side.se) for side in both], (2, -1, 2)).T
        near = (np.minimum(values, 1 - values if self.odds else np.inf) < NEAR * errors).any(axis=1)
        plain = estimate(Contrasts(names, sides[0] - sides[1])) if near.any() or np.isnan(linear[0].df) else linear
        for index, (effect, difference, log) in enumerate(zip(linear, plain, logs, strict=True)):
            se = effect.se * size[index]
            if near[index] and np.isfinite([*errors[index], difference.se]).all():
                region = ScoreRegion(design.family, values[index], errors[index], difference.se)
                ends = self._range(region.edge(_multiple(design, difference, sides[0, index] - sides[1, index])))
                t, df = region.distance_to_no_effect(), difference.df
            else:
                reach = _multiple(design, effect, gradient[index]) * se
                ends, t, df = (log - reach, log + reach), log / se, effect.df
            with np.errstate(over="ignore"):
                lower, value, upper = np.exp([ends[0], np.clip(log, *ends), ends[1]]).tolist()
            # An interval that is not Student's has its own test of no difference, which is the same hypothesis.
            p = difference.p_value if np.isnan(df) else float(p_values(np.array(t), np.array(df)))
            found.append(
                replace(effect, value=value, se=float(se), lower=lower, upper=upper, p_value=p, df=df, scale=self.name)
            )
        return found

    def _link(self, means: Floats) -> Floats:
        return np.asarray(np.log(means / (1 - means) if self.odds else means))

    def _range(self, means: Floats) -> tuple[float, float]:
        """Of the ratio's logarithm, over pairs of means (2, points). Two means at one bound allow every ratio."""
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.subtract(*self._link(means))
        return (-np.inf, np.inf) if np.isnan(logs).any() else (logs.min(), logs.max())

    def _means(self, design: Design, sides: list[Effect]) -> Floats:
        means = np.array([side.value for side in sides])
        if not design.family.free_noise:  # An arm with no event counts as having had a fraction of one.
            least = 1 / (np.array([side.n for side in sides]) + 2)
            return np.asarray(np.clip(means, least, design.family.bounds[1] - least))
        if means.min() <= 0:
            raise AceError(
                f"A ratio needs means above 0, but one in {sides[int(means.argmin())].contrast!r} is estimated as "
                f"{means.min():.4g}. Use the scale 'difference'."
            )
        return means


def score_limits(mean: Floats, se: Floats, z: Floats, most: float) -> Floats:
    """The risk or rate p that lies z of its own standard errors, sqrt(p (1 - p / most) / N), from `mean` (Wilson)."""
    # N is the size that gives this standard error. With no event, the error is about what one event would add.
    spread = mean * (1 - mean / most)
    k = (z * se) ** 2 / np.maximum(spread, se)
    limits = (mean + k / 2 + np.sign(z) * np.sqrt(k * spread + k**2 / 4)) / (1 + k / most)
    return np.asarray(np.clip(limits, 0.0, most))


@dataclass(frozen=True)
class ScoreRegion:
    """The pairs of means that a score test accepts, from two estimates (2,) and their standard errors (2,).

    The variance of a risk p is taken as p (1 - p) / N, and of a rate as p / N, which give Wilson's limits. For a
    continuous outcome it is fixed, and the range of the ratio over the region is then Fieller's interval.
    """

    family: Outcome
    means: Floats
    errors: Floats
    error_of_difference: float

    def edge(self, multiple: float) -> Floats:
        """(2, points): where the two scores lie this `multiple` of a standard error from 0, as a correlated pair."""
        if np.isinf(multiple):
            return np.zeros((2, 1))
        mean, se, (least, most) = self.means[:, None], self.errors[:, None], self.family.bounds
        correlation = np.clip(((se**2).sum() - self.error_of_difference**2) / (2 * se.prod()), -0.99, 0.99)
        z = multiple * np.cos([_ANGLES, _ANGLES - np.arccos(correlation)])
        if least < 0:
            return np.asarray(np.maximum(mean + z * se, 0.0))
        return score_limits(mean, se, z, most)

    def distance_to_no_effect(self) -> float:
        """The multiple at which the region first holds two equal means."""
        sign = np.sign(self.means[0] - self.means[1])

        def gap(multiple: float) -> float:
            return float((sign * np.subtract(*self.edge(multiple))).min())

        return _FAR if gap(_FAR) > 0 else root(gap, _FAR / 2, _FAR / 2)


def _refuse_all_zeros(design: Design, data: Data, sides: Floats) -> None:
    """Such an arm's estimate would be the model's rounding, with a standard error to match."""
    positive = np.bincount(data.arm[data.completed], data.values[data.completed, 0] != 0, data.arms)
    for side in sides[(sides @ positive == 0) & (sides @ data.outcome_counts > 0)][:1]:
        raise AceError(
            f"Every outcome in {design.arms[int(side.argmax())]!r} is 0, so there is no ratio yet. "
            "Use the scale 'difference'."
        )


class OfTimes(Scale):
    """A scale for times to an event. Its effect comes from other responses, which the outcome's type gives."""

    def __init__(self, name: str, logarithmic: bool) -> None:
        self.name, self.logarithmic = name, logarithmic

    def unavailable(self, design: Design) -> str | None:
        if design.family.on_scale(self.name):
            return None
        return f"The scale {self.name!r} needs a time-to-event outcome, and {design.outcome!r} is {design.family.name}."


def _multiple(design: Design, effect: Effect, contrast: Floats) -> float:
    """The half-width in standard errors, before the outcome's bounds cut it. If they cut both ends, it is unknown."""
    if not np.isnan(effect.df):
        return float(t_quantile(np.array(effect.df), effect.level))
    least, most = design.family.contrast_bounds(contrast[None])
    if np.isinf(effect.se) or (effect.lower <= least[0] and effect.upper >= most[0]):
        return np.inf
    return max(effect.upper - effect.value, effect.value - effect.lower) / effect.se


SCALES: dict[str, Scale] = {
    scale.name: scale
    for scale in (
        Scale(),
        Ratio("ratio", odds=False),
        Ratio("odds-ratio", odds=True),
        OfTimes("hazard-ratio", logarithmic=True),
        OfTimes("survival", logarithmic=False),
    )
}


def scale_named(scale: str | None, design: Design) -> Scale:
    """None is the difference. One that does not suit the outcome is refused."""
    found = SCALES[checks.one_of("scale", "difference" if scale is None else scale, SCALES)]
    if reason := found.unavailable(design):
        raise AceError(reason)
    return found
