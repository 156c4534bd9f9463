"""Effects that are defined between two arms, and have no mean in one: odds ratios, hazard ratios and net benefit."""

from dataclasses import replace

import numpy as np
import scipy

from ace_py.data.analysis_set import AnalysisSet
from ace_py.design.design import one_against_the_rest
from ace_py.estimators.base import Estimator
from ace_py.gp.linalg import Floats
from ace_py.inference.boundaries import root
from ace_py.inference.intervals import Intervals
from ace_py.inference.means import Fit, check_ready
from ace_py.outcomes import Pairwise
from ace_py.outcomes.survival import Cox


def between_arms(
    estimator: Estimator,
    analysis: AnalysisSet,
    family: Pairwise,
    name: str,
    contrast: Floats,
    null: float,
    level: float,
) -> tuple[Fit, Intervals]:
    """One contrast, from the pseudo-outcomes that serve it. A type's own test is of no effect, so not for a margin."""
    served = one_against_the_rest(name, contrast)
    family = family if len(contrast) == 2 else replace(family, contrast=served)
    # A ratio compares the two sides' averages, whatever the size of the coefficients.
    row, test = contrast[None] / (-min(served) if family.logged else 1), family.tested_by()
    cox = _cox(analysis.observed, contrast) if test and np.count_nonzero(contrast) == 2 else None
    one_sided = cox is not None and cox.had_event.sum() == 1
    if family.logged:
        check_ready(analysis, test if test and one_sided else family, row)
    fit = Fit.of(estimator, analysis, family)
    found = fit.linear(row, level, null)[0]
    if test and (one_sided or not null):
        found = found._replace(p_value=Fit.of(estimator, analysis, test).linear(row, level)[0].p_value)
    if cox and one_sided:
        found = _one_sided(cox, float(found.p_value[0]), level, null)
    if family.logged:
        with np.errstate(over="ignore"):
            found = found._replace(value=np.exp(found.value), lower=np.exp(found.lower), upper=np.exp(found.upper))
    return fit, found


def _cox(runs: AnalysisSet, contrast: Floats) -> Cox | None:
    """Of the two arms that it compares, unadjusted, if they have outcomes."""
    compared = contrast[runs.arm] != 0
    time, event = runs.values[compared].T
    return Cox(time, event, contrast[runs.arm[compared]] > 0, np.ones(len(time))) if len(time) else None


def _one_sided(cox: Cox, p_value: float, level: float, null: float) -> Intervals:
    """With events in one arm alone, the log hazard ratio is infinite, and its interval ends where a score test rejects.

    The score is scaled to give the estimator's own p-value at no effect, so that clusters and covariates count.
    """
    side, far = (1 if cox.had_event[1] else -1), 30.0
    critical, z = (
        abs(cox.score_statistic(0.0) * scipy.special.ndtri((1 - level) / 2)),
        abs(scipy.special.ndtri(max(p_value, 1e-300) / 2)),
    )

    def excess(beta: float) -> float:
        return float(side * cox.score_statistic(beta) * z - critical)

    if null:
        p_value = 2 * scipy.special.ndtr(-abs(z * cox.score_statistic(null) / cox.score_statistic(0.0)))
    end = root(excess, 0.0, far) if excess(-far) * excess(far) < 0 else -side * np.inf
    return Intervals(*np.array([[side * np.inf, np.inf, *sorted([end, side * np.inf]), p_value, np.nan]]).T)
