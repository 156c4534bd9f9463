"""The scales on which arms are compared. A ratio is marginal: it compares the arms' means over the whole population."""

from dataclasses import dataclass

import numpy as np

from ace_py.data.analysis_set import AnalysisSet
from ace_py.design.endpoints import Endpoint
from ace_py.design.primary import RATIOS, SCALE_NAMES, checked_scale
from ace_py.errors import AceError, TooFewOutcomes, Unavailable
from ace_py.gp.linalg import Floats
from ace_py.inference.boundaries import root
from ace_py.inference.intervals import Intervals, score_limits
from ace_py.inference.means import Fit
from ace_py.outcomes import Outcome

NEAR = 2.0
"""A mean within so many standard errors of its bound, as after four events or fewer, has no normal logarithm."""
_ANGLES = np.linspace(0, 2 * np.pi, 2000, endpoint=False)
_FAR = 40.0
"""Standard errors past which no p-value can be told from 0."""


@dataclass(frozen=True)
class Scale:
    """A difference in mean responses. The outcome's type may give a scale responses of its own."""

    name: str

    @property
    def logarithmic(self) -> bool:
        """Whether no effect is 1, and the standard error is that of the logarithm."""
        return self.name in RATIOS

    def intervals(self, fit: Fit, names: list[str], contrasts: Floats, level: float, nulls: Floats) -> Intervals:
        return fit.linear(contrasts, level, nulls)[0]


@dataclass(frozen=True)
class Ratio(Scale):
    """exp(g(mean of the arms compared) - g(mean of the reference)), where g is the log or the logit.

    Its interval is by the delta method, or by `ScoreRegion` where a mean is near its bound.
    """

    odds: bool

    def intervals(self, fit: Fit, names: list[str], contrasts: Floats, level: float, nulls: Floats) -> Intervals:
        for index in np.flatnonzero(np.abs(contrasts.sum(axis=1)) > 1e-9)[:1]:
            raise AceError(f"A ratio compares arms, but the coefficients of {names[index]!r} do not sum to 0.")
        found = [self._ratio(fit, level, *each) for each in zip(names, contrasts, nulls, strict=True)]
        return Intervals(*np.array(found).T)

    def _ratio(self, fit: Fit, level: float, name: str, contrast: Floats, null: float) -> list[float]:
        sides, family = np.maximum(np.stack([contrast, -contrast]), 0.0), fit.analysis.family
        sides /= sides.sum(axis=1, keepdims=True)
        if family.free_noise:
            _refuse_all_zeros(fit.analysis, sides)
        values, errors, *_ = fit.linear(sides, level)[0]
        means = self._means(fit, name, contrast, values)
        log, slopes = float(np.subtract(*self._link(means))), 1 / (means * (1 - means) if self.odds else means)
        # The gradient is scaled to a contrast of the usual size, whose interval the outcome's bounds seldom cut.
        gradient, difference = (slopes * [1, -1]) @ sides / slopes.max(), sides[0] - sides[1]
        found, reference = fit.linear(np.stack([gradient, difference]), level)
        se, critical = float(found.se[0] * slopes.max()), reference.critical(level)
        edge = (np.minimum(values, 1 - values if self.odds else np.inf) < NEAR * errors).any()
        if near := bool(edge and np.isfinite([*errors, found.se[1]]).all()):
            region = ScoreRegion(family, values, errors, found.se[1])
            ends, t = self._range(region.edge(critical[1])), region.distance_to(np.exp(null), self.odds)
        else:
            ends, t = (log - critical[0] * se, log + critical[0] * se), (log - null) / se
        with np.errstate(over="ignore"):
            lower, value, upper = np.exp([ends[0], np.clip(log, *ends), ends[1]]).tolist()
        # A sequence has its own test of no difference, which is the same hypothesis.
        df, p = found.df[int(near)], reference.p_value(np.full(2, t))[int(near)]
        return [value, se, lower, upper, float(found.p_value[1] if np.isnan(df) and not null else p), df]

    def _link(self, means: Floats) -> Floats:
        return np.asarray(np.log(means / (1 - means) if self.odds else means))

    def _range(self, means: Floats) -> tuple[float, float]:
        """Of the ratio's logarithm, over pairs of means (2, points). Two means at one bound allow every ratio."""
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.subtract(*self._link(np.maximum(means, 0.0)))
        return (-np.inf, np.inf) if np.isnan(logs).any() else (logs.min(), logs.max())

    def _means(self, fit: Fit, name: str, contrast: Floats, means: Floats) -> Floats:
        if not (family := fit.analysis.family).free_noise:  # An arm with no event counts as having had part of one.
            least = 1 / (fit.means.about(fit.analysis, contrast)[0] + 2)
            return np.asarray(np.clip(means, least, family.bounds[1] - least))
        if means.min() <= 0:
            raise Unavailable(
                f"A ratio needs means above 0, but one in {name!r} is estimated as {means.min():.4g}. "
                "Use the scale 'difference'."
            )
        return means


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
        return np.asarray(mean + z * se) if least < 0 else score_limits(mean, se, z, most)

    def distance_to(self, ratio: float, of_odds: bool) -> float:
        """The multiple at which the region first holds two means in this `ratio`."""

        def excess(means: Floats) -> Floats:
            return np.asarray(means[0] - ratio * means[1] / (1 + of_odds * (ratio - 1) * means[1]))

        def gap(multiple: float) -> float:
            return float((np.sign(excess(self.means)) * excess(self.edge(multiple))).min())

        return _FAR if gap(_FAR) > 0 else root(gap, _FAR / 2, _FAR / 2)


def _refuse_all_zeros(analysis: AnalysisSet, sides: Floats) -> None:
    """Such an arm's estimate would be the model's rounding, with a standard error to match."""
    runs = analysis.observed
    positive = np.bincount(runs.arm, runs.values[:, 0] != 0, runs.arms)
    for side in sides[(sides @ positive == 0) & (sides @ runs.counts > 0)][:1]:
        raise TooFewOutcomes(
            f"Every outcome in {runs.design.arms[int(side.argmax())]!r} is 0, so there is no ratio yet. "
            "Use the scale 'difference'."
        )


SCALES = {name: Scale(name) for name in SCALE_NAMES}
SCALES |= {each.name: each for each in (Ratio("ratio", odds=False), Ratio("odds-ratio", odds=True))}
DIFFERENCE = SCALES["difference"]


def scale_named(scale: str | None, outcome: Endpoint) -> Scale:
    return SCALES[checked_scale(scale, outcome)]
