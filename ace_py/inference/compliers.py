"""The effect among compliers: the assignment's effect on the outcome over its effect on taking the treatment.

The interval is Anderson and Rubin's (1949): every b for which the assignment shows no effect on y - b d, where d is 1
if the treatment was taken. Each is an ordinary test between arms, so it holds however few comply.
"""

from dataclasses import replace

import numpy as np

from ace_py.data.analysis_set import AnalysisSet, analysis_set
from ace_py.data.data import Data
from ace_py.design.design import Design
from ace_py.errors import TooFewOutcomes, Unavailable
from ace_py.estimators.base import Estimator
from ace_py.estimators.visits import completed
from ace_py.gp.inference import Estimate
from ace_py.gp.linalg import Floats
from ace_py.inference.effects import Contrasts, Effect, effects_of
from ace_py.inference.intervals import Intervals, Reference
from ace_py.inference.means import Fit
from ace_py.inference.scales import DIFFERENCE
from ace_py.outcomes import CONTINUOUS
from ace_py.wording import option

_CLEAR = 2.0
"""Standard errors by which the assignment must lower the uptake for the column's coding to be doubted."""


def complier_effects(
    design: Design, data: Data, level: float, estimator: Estimator, contrasts: Contrasts, outcome: str, confirm: bool
) -> list[Effect]:
    """Each of the `contrasts`, which must be of one arm against the first."""
    if design.received is None:
        raise Unavailable(f"Compliers are known by who took the treatment. Create the study with {option('received')}.")
    if (family := design.endpoint(outcome).family).pooled:
        raise Unavailable(f"The effect among compliers needs a continuous or binary outcome, not a {family.name} one.")
    if not estimator.is_linear:
        raise Unavailable(f"The effect among compliers is by 'ancova' or 'difference', not by {estimator.name!r}.")
    if reason := estimator.unavailable(design):
        raise Unavailable(reason)
    for name, row in zip(*contrasts, strict=True):
        if row[0] != -1 or row[row != 0].tolist() != [-1, 1]:
            raise Unavailable(f"Compliers belong to one arm against {design.arms[0]!r}, and {name!r} is not that.")
    took = data.values(outcome=design.outcome_place(design.received))[:, 0]
    if len(design.arms) > 2 and (took[(data.runs.arm == 0) & data.runs.randomised] == 1).any():
        raise Unavailable(f"Some units of {design.arms[0]!r} took a treatment, and nothing says which of the others'.")
    found = []
    for arms, some in contrasts.by_arms(data):
        runs = completed(analysis_set(design, data, outcome, arms).randomised)
        if untold := np.count_nonzero(np.isnan(took[runs.observed.run])):
            raise TooFewOutcomes(f"{untold} of the analysed units have no {design.received!r}. Tell it for each.")
        found += _effects(estimator, runs, np.where(runs.known, took[runs.run], np.nan), some, level, confirm)
    return found


def _effects(
    estimator: Estimator, runs: AnalysisSet, took: Floats, contrasts: Contrasts, level: float, confirm: bool
) -> list[Effect]:
    def fit(y: Floats) -> Fit:
        return Fit.of(estimator, replace(runs, family=CONTINUOUS, values=y[:, None], y=y, visits=runs.visits[:, :0]))

    first, unit = fit(runs.y), float(runs.observed.y.std()) or 1.0
    on_y, on_d, on_gap = (each.means.linear(contrasts.matrix) for each in (first, fit(took), fit(runs.y - unit * took)))
    if (np.abs(on_d.value) < 1e-9).any():
        raise TooFewOutcomes("The treatment was taken equally often in the arms, so no unit is seen to comply.")
    coding = (
        "It may have been coded as 'took what was assigned'. It must say whether the unit took the treatment, and so "
        "be no for a control that kept to its arm. Use amend to correct it."
    )
    column, control = runs.design.received, runs.design.arms[0]
    if (on_d.value < -_CLEAR * np.sqrt(np.maximum(on_d.variance, 0))).any():
        raise Unavailable(
            f"{column!r} is yes clearly more often in {control!r} than in the arm that was assigned the treatment. "
            + coding
        )
    if (crossed := np.nanmean(took[runs.arm == 0])) > 0.5 and (on_d.value > 0).any() and not confirm:
        raise Unavailable(
            f"{column!r} says that {crossed:.0%} of {control!r} took the treatment. {coding} If so many really took "
            f"it, give estimate {option('confirm', True)}."
        )
    covariance = (on_y.variance + unit**2 * on_d.variance - on_gap.variance) / (2 * unit)
    found = anderson_rubin(on_y, on_d, covariance, level)
    value, lower, upper = np.clip(
        [found.value, found.lower, found.upper], *runs.family.contrast_bounds(contrasts.matrix)
    )
    effects = effects_of(first, found._replace(value=value, lower=lower, upper=upper), contrasts, level, DIFFERENCE)
    shares = [f"about {min(share, 1):.0%}" if share >= 0.01 else "under 1%" for share in on_d.value]
    return [
        replace(each, estimand="cace", population=f"the compliers, {share} of {each.population}")
        for each, share in zip(effects, shares, strict=True)
    ]


def anderson_rubin(on_y: Estimate, on_d: Estimate, covariance: Floats, level: float) -> Intervals:
    """The ends solve (y - b d)^2 = t^2 var(y - b d). There are none unless the assignment clearly raises d.

    The standard error is that of two-stage least squares, and the p-value is the assignment's own.
    """
    reference, (y, d) = Reference(on_y.df), (on_y.value, on_d.value)
    value, t2 = y / d, reference.critical(level) ** 2
    a, b, c = d**2 - t2 * on_d.variance, y * d - t2 * covariance, y**2 - t2 * on_y.variance
    bounded, sides = (a > 0) & (d > 0) & (on_y.variance > 0), np.array([[-1.0], [1.0]])
    ends = (b + sides * np.sqrt(np.maximum(b**2 - a * c, 0))) / np.where(bounded, a, 1.0)
    lower, upper = np.where(bounded, ends, sides * np.inf)
    variances = np.array([on_y.variance, on_y.variance - 2 * value * covariance + value**2 * on_d.variance])
    own, se = np.sqrt(np.where(variances > 0, variances, np.inf))
    return Intervals(value, se / np.abs(d), lower, upper, reference.p_value(y / own), on_y.df)
