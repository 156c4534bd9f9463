"""The fitted model's own numbers, named and in the data's units, for use in other software."""

from itertools import compress
from typing import Any

import numpy as np

from ace_py.data.analysis_set import analysis_set
from ace_py.design.primary import RATIOS
from ace_py.errors import Unavailable
from ace_py.estimators.model import fitted_model
from ace_py.gp import prior
from ace_py.gp.linalg import Floats
from ace_py.limits import check_limit
from ace_py.models.prognosis import SCORE_NAME
from ace_py.models.separate import IS_MISSING
from ace_py.study.estimates import effects_by
from ace_py.study.events import State
from ace_py.study.queries import Columns, described
from ace_py.tables.table import Table

MOST_IN_COVARIANCE = 5000
"""Units times arms: a matrix of 200 MB."""


def hyperparameters(state: State) -> dict[str, Any]:
    fitted = fitted_model(analysis_set(state.design, state.data))
    fit, scaling, labels = fitted.inference, fitted.scaling, [*state.roster.schema.column_labels, SCORE_NAME]
    kept = scaling.columns[0]
    added = [*(f"rank of {labels[j]}" for j in scaling.ranked), *(labels[j] + IS_MISSING for j in scaling.flagged)]
    added += ["remoteness"] * bool(scaling.remote)
    columns = prior.Columns(
        [*compress(labels, kept), *added],
        np.append(np.compress(kept, scaling.centre), np.zeros(len(added))),
        np.append(np.compress(kept, scaling.scale), np.ones(len(added))),
    )
    return fit.model.hyperparameters(fit.parameters, fit.sample, state.design.arms, columns)


def covariance(state: State, units: Table | None) -> tuple[list[str], Floats]:
    """Ids, and the posterior covariance of the expected outcomes, with each unit's arms side by side."""
    ids, x = described(state, units)
    check_limit(len(ids) * state.data.arms, MOST_IN_COVARIANCE, "units times arms for one covariance matrix")
    return ids, fitted_model(analysis_set(state.design, state.data)).covariance(x)


def fitted_values(state: State) -> Columns:
    """For each outcome that the model used: its expectation under the unit's own arm, at its source's level."""
    analysis = analysis_set(state.design, state.data)
    runs, fitted = analysis.observed, fitted_model(analysis)
    expected = fitted.predict(runs.x)[np.arange(len(runs)), runs.arm] + fitted.levels[runs.block]
    return {
        "id": [state.roster.ids[row] for row in runs.row.tolist()],
        "fitted": expected,
        "residual": runs.y - expected,
    }


def estimates_covariance(state: State, estimator: str | None) -> tuple[list[str], Floats]:
    """The contrasts' names and covariance, from cov(a, b) = (var a + var b - var(a - b)) / 2.

    So the difference of two contrasts has the standard error that the study itself gives it.
    """
    if state.data.changed_course:
        raise Unavailable(
            "Once an arm has closed or been added, each contrast has its own units, and its own interval."
        )
    if state.design.scale in RATIOS:
        raise Unavailable("The primary analysis is a ratio, whose standard error is its logarithm's. Use its interval.")
    design, effects = state.design, effects_by(state, estimator=estimator)
    variance, matrix = np.array([effect.se for effect in effects]) ** 2, design.contrast_matrix
    apart = np.zeros((len(matrix), len(matrix)))
    pairs = [(i, j) for i in range(len(matrix)) for j in range(i) if (matrix[i] != matrix[j]).any()]
    gaps = {f"{i}, {j}": dict(zip(design.arms, (matrix[i] - matrix[j]).tolist(), strict=True)) for i, j in pairs}
    for (i, j), gap in zip(pairs, effects_by(state, estimator=estimator, contrasts=gaps) if gaps else [], strict=True):
        apart[i, j] = apart[j, i] = gap.se**2
    return [effect.contrast for effect in effects], (variance[:, None] + variance - apart) / 2
