"""The estimators that a trialist would use: the difference in means, and ANCOVA. Each source has its own level."""

import numpy as np

from ace_py.decisions.effect import Effect
from ace_py.decisions.engine import Engine
from ace_py.decisions.intervals import intervals, t_quantile
from ace_py.decisions.sources import compared_rows, sources_of, with_contrasts
from ace_py.errors import AceError
from ace_py.maths.ancova import ancova
from ace_py.maths.scaling import Scaling


def difference(engine: Engine, level: float) -> list[Effect]:
    return _least_squares("difference", engine, level)


def adjusted_difference(engine: Engine, level: float) -> list[Effect]:
    return _least_squares("ancova", engine, level)


def _least_squares(estimator: str, engine: Engine, level: float) -> list[Effect]:
    design, records, contrasts = engine.design, engine.records, engine.design.contrast_matrix
    if design.estimand != "ate" or design.weights is not None:
        given = f"weights={design.weights!r}" if design.estimand == "ate" else f"estimand={design.estimand!r}"
        raise AceError(f"The {estimator!r} estimator counts every unit alike, so it cannot honour {given}.")
    rows = with_contrasts(records, compared_rows(records, design.arms))
    counts, source = np.bincount(records.arm[rows], minlength=len(design.arms)), sources_of(records, rows)
    x = records.x[rows] if estimator == "ancova" else np.empty((len(rows), 0))
    x = np.column_stack([Scaling.of(x)(x), source[:, None] == np.unique(source)[1:]])
    if counts.min() < 2:
        arm = design.arms[int(counts.argmin())]
        raise AceError(f"The {estimator!r} estimator needs 2 outcomes in each arm, and {arm!r} has {counts.min()}.")
    try:
        value, variance, freedom = ancova(x, records.arm[rows], records.outcome[rows], contrasts)
    except np.linalg.LinAlgError:
        raise AceError(
            f"ANCOVA cannot tell the arms from {x.shape[1]} covariate columns with {len(rows)} outcomes."
        ) from None
    if design.binary:
        # About one more event in each arm, as in Agresti and Caffo's interval, since an arm may have had none.
        variance = variance + contrasts**2 @ (counts + 2.0) ** -2
    found = intervals(value, variance, t_quantile(freedom, level), contrasts, design.binary)
    return found.effects(
        design.contrast_names,
        estimand="ate",
        estimator=estimator,
        level=level,
        n=len(rows),
        left_out=len(records.told) - len(rows),
        population=f"the {len(rows)} units with outcomes",
    )
