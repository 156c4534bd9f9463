"""Missing outcomes, predicted from earlier visits by sequential regression within each arm (Bang and Robins, 2005).

From the last visit back, a run that came to it has the response m_i + g_i e_i: its prediction, and its residual, if it
has one, times the weight that makes the runs with residuals stand for all (Kim and Rao, 2009). The responses' mean is
the imputed one, and their spread includes the predictions' error, so any estimator can take them as outcomes.
"""

from dataclasses import replace

import numpy as np

from ace_py.data.analysis_set import AnalysisSet
from ace_py.errors import TooFewOutcomes
from ace_py.estimators.calibration import MOST_LEVERAGE, candidate_terms, selected_terms
from ace_py.gp.linalg import Floats, Ints
from ace_py.gp.scaling import Scaling
from ace_py.outcomes import Outcome

LEAST_SPARE = 8
"""Runs with both a visit and a later result, beyond the regression's columns, from which the visit predicts others'."""


class Completed(Outcome):
    """Responses with the means of the `told` type. One response may be any number."""

    def __init__(self, told: Outcome) -> None:
        self._told, self.name, self.bounds, self.free_noise = told, told.name, told.bounds, told.free_noise

    def least_variance(self, values: Floats) -> float:
        return self._told.least_variance(values)


def why_unusable(runs: AnalysisSet) -> str | None:
    """Why a visit cannot predict the missing outcomes, if it is for the way that it was told."""
    lacking, came = ~runs.known & (runs.source == 0), ~np.isnan(runs.visits.T)
    for name, own in zip(runs.design.visits or (), came, strict=False) if lacking.any() and runs.known.any() else ():
        if not own.any():
            return f"The visit {name!r} has never been told, so it cannot predict the missing outcomes."
        for arm in np.setdiff1d(np.intersect1d(runs.arm[lacking], runs.arm[runs.known]), runs.arm[own & runs.known])[
            :1
        ]:
            return (
                f"In {runs.design.arms[arm]!r}, no unit has both the visit {name!r} and an outcome, so the visit "
                "cannot predict the missing outcomes."
            )
    return None


def completed(analysis: AnalysisSet) -> AnalysisSet:
    """With a response for each run that has a visit and no outcome. It is the set itself if there is no such run."""
    if analysis.visits.size and (reason := why_unusable(analysis.whole or analysis)):
        raise TooFewOutcomes(
            f"{reason} Tell it under that name, for the units with outcomes too. To analyse only the outcomes that "
            "were told, exclude the units that have none."
        )
    if np.isnan(analysis.visits[~analysis.known]).all():
        return analysis
    return analysis.once(completed, lambda: _completed(analysis))


def _completed(runs: AnalysisSet) -> AnalysisSet:
    y, group = runs.y.copy(), np.arange(len(runs)) if runs.group is None else runs.group
    others = np.column_stack([runs.compression(runs.x), np.isnan(runs.x), runs.block[:, None] == np.unique(runs.block)])
    for visit in reversed(range(runs.visits.shape[1])):
        for arm in range(runs.arms):
            came = (runs.arm == arm) & (runs.source == 0) & ~np.isnan(runs.visits[:, visit])
            if np.isnan(y[came]).any():
                y[came] = _regressed(y[came], runs.visits[came, : visit + 1], others[came], group[came])
    if not (predicted := int(np.count_nonzero(~np.isnan(y) & ~runs.known))):
        return runs
    return replace(
        runs,
        family=Completed(runs.family),
        values=y[:, None],
        y=y,
        visits=runs.visits[:, :0],
        awaited=runs.awaited & np.isnan(y),
        predicted=predicted,
        whole=None,
    )


def _regressed(y: Floats, visits: Floats, others: Floats, group: Ints) -> Floats:
    """`y` with its gaps filled, by regression on the `visits` and on what double selection takes of the `others`."""
    seen, columns = ~np.isnan(y), np.column_stack([np.ones(len(y)), Scaling.of(visits, beyond=np.inf)(visits)])
    if seen.sum() < columns.shape[1] + LEAST_SPARE:
        return y
    group, residual = np.unique(group, return_inverse=True)[1], np.zeros(len(y))
    residual[seen] = y[seen] - columns[seen] @ np.linalg.lstsq(columns[seen], y[seen], rcond=None)[0]
    terms = selected_terms(candidate_terms(others), 1.0 * seen[:, None], residual, np.ones(len(y)), group)
    columns = np.column_stack([columns, terms])
    solver = np.linalg.pinv(columns[seen], rcond=1e-9)
    filled, leverage = columns @ (solver @ y[seen]), np.einsum("ij,ji->i", columns[seen], solver)
    # The residuals are HC3's, since a prediction often lies beyond the runs that taught it.
    errors = (columns.sum(axis=0) @ solver) * (y - filled)[seen] / (1 - np.minimum(leverage, MOST_LEVERAGE))
    filled[seen] += errors - errors.mean()
    return np.asarray(filled)
