"""The estimators that a trialist would use: the difference in means, and ANCOVA. Neither weights by an estimand."""

import numpy as np

from ace_py.decisions.effect import Effect
from ace_py.decisions.engine import Engine
from ace_py.decisions.intervals import intervals, t_quantile
from ace_py.errors import AceError
from ace_py.maths.ancova import ancova
from ace_py.maths.arrays import Floats
from ace_py.maths.scaling import Scaling


def difference(engine: Engine, level: float) -> list[Effect]:
    return _least_squares("difference", engine, np.empty((len(engine.records.told), 0)), level)


def adjusted_difference(engine: Engine, level: float) -> list[Effect]:
    x = engine.records.x[engine.records.told]
    return _least_squares("ancova", engine, Scaling.of(x)(x), level)


def _least_squares(estimator: str, engine: Engine, x: Floats, level: float) -> list[Effect]:
    design, records = engine.design, engine.records
    rows, counts, contrasts = records.told, records.outcome_counts, design.contrast_matrix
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
        population=f"the {len(rows)} units with outcomes",
    )
