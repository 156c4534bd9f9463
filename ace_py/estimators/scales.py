"""The scales on which arms are compared. A ratio is marginal: it compares the arms' means over the whole population."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ace_py import checks
from ace_py.design import Design
from ace_py.errors import AceError
from ace_py.estimators.base import Contrasts, Effect, p_values, t_quantile
from ace_py.maths.linalg import Floats

Estimate = Callable[[Contrasts], list[Effect]]
"""One estimator on one set of units, ready for any linear contrasts of the arms' means."""


class Scale:
    """The difference in means, and the base of the other scales."""

    name = "difference"
    logarithmic = False
    """Whether no effect is 1, and the standard error is that of the logarithm."""

    def unavailable(self, design: Design) -> str | None:
        """Why it does not suit this outcome, if it does not."""
        return None

    def effects(self, design: Design, estimate: Estimate, contrasts: Contrasts) -> list[Effect]:
        return estimate(contrasts)


class Ratio(Scale):
    """exp(g(mean of the arms compared) - g(mean of the reference)), by the delta method: g is the log or the logit."""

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

    def effects(self, design: Design, estimate: Estimate, contrasts: Contrasts) -> list[Effect]:
        names, matrix = contrasts
        for index in np.flatnonzero(np.abs(matrix.sum(axis=1)) > 1e-9)[:1]:
            raise AceError(f"A ratio compares arms, but the coefficients of {names[index]!r} do not sum to 0.")
        sides = np.maximum(np.stack([matrix, -matrix]), 0.0)
        sides /= sides.sum(axis=2, keepdims=True)
        means = self._means(design, estimate(Contrasts(names * 2, np.concatenate(sides)))).reshape(2, -1)
        links = np.log(means / (1 - means) if self.odds else means)
        slopes = 1 / (means * (1 - means) if self.odds else means)
        # The gradient is scaled to a contrast of the usual size, whose interval the outcome's bounds seldom cut.
        size = slopes.max(axis=0)
        gradient = (sides[0] * slopes[0, :, None] - sides[1] * slopes[1, :, None]) / size[:, None]
        linear, found = estimate(Contrasts(names, gradient)), []
        plain = estimate(contrasts) if any(np.isnan(each.df) for each in linear) else linear
        bounds = zip(*design.family.contrast_bounds(gradient), strict=True)
        for effect, difference, log, times, ends in zip(linear, plain, links[0] - links[1], size, bounds, strict=True):
            se, reach = effect.se * times, _reach(effect, *ends) * times
            with np.errstate(over="ignore"):
                value, lower, upper = np.exp([log, log - reach, log + reach]).tolist()
            # An interval that is not Student's has its own test of no difference, which is the same hypothesis.
            p = difference.p_value if np.isnan(effect.df) else float(p_values(np.array(log / se), np.array(effect.df)))
            found.append(
                replace(effect, value=value, se=float(se), lower=lower, upper=upper, p_value=p, scale=self.name)
            )
        return found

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


class OfTimes(Scale):
    """A scale for times to an event. Its effect comes from other responses, which the outcome's type gives."""

    def __init__(self, name: str, logarithmic: bool) -> None:
        self.name, self.logarithmic = name, logarithmic

    def unavailable(self, design: Design) -> str | None:
        if design.family.on_scale(self.name):
            return None
        return f"The scale {self.name!r} needs a time-to-event outcome, and {design.outcome!r} is {design.family.name}."


def _reach(effect: Effect, least: float, most: float) -> float:
    """The half-width, before the outcome's bounds cut it. If they cut both ends of a sequence, it may be infinite."""
    if np.isnan(effect.df):
        cut = effect.lower <= least and effect.upper >= most
        return np.inf if cut else max(effect.upper - effect.value, effect.value - effect.lower)
    return float(t_quantile(np.array(effect.df), effect.level) * effect.se)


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
