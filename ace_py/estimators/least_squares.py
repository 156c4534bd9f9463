"""The estimators that a trialist would use: the difference in means, and ANCOVA."""

from dataclasses import dataclass

import numpy as np

from ace_py.data import Data
from ace_py.design import Design
from ace_py.errors import AceError
from ace_py.estimators.base import Contrasts, Effect, Estimator, intervals, t_quantile
from ace_py.estimators.follow_up import compared_rows
from ace_py.maths.linalg import Floats, Ints
from ace_py.maths.scaling import Scaling
from ace_py.sources import sources_of, with_contrasts


@dataclass
class LeastSquares(Estimator):
    """The difference in means or, if it `adjusts` for the covariates, ANCOVA. Each source has its own level."""

    name: str
    adjusts: bool

    def unavailable(self, design: Design, data: Data) -> str | None:
        if design.estimand == "ate" and design.weights is None:
            return None
        given = f"weights={design.weights!r}" if design.estimand == "ate" else f"estimand={design.estimand!r}"
        return f"The {self.name!r} estimator counts every unit alike, so it cannot honour {given}."

    def estimate(self, design: Design, data: Data, contrasts: Contrasts, level: float) -> list[Effect]:
        rows = with_contrasts(data, compared_rows(data, design.arms))
        counts, source = np.bincount(data.arm[rows], minlength=len(design.arms)), sources_of(data, rows)
        x = data.x[rows] if self.adjusts else np.empty((len(rows), 0))
        x = np.column_stack([Scaling.of(x)(x), source[:, None] == np.unique(source)[1:]])
        if counts.min() < 2:
            arm = design.arms[int(counts.argmin())]
            raise AceError(f"The {self.name!r} estimator needs 2 outcomes in each arm, and {arm!r} has {counts.min()}.")
        try:
            value, variance, df = ancova(x, data.arm[rows], data.response(rows), contrasts.matrix)
        except np.linalg.LinAlgError:
            raise AceError(
                f"ANCOVA cannot tell the arms from {x.shape[1]} covariate columns with {len(rows)} outcomes."
            ) from None
        variance = variance + contrasts.matrix**2 @ design.family.likelihood.least_variance(counts)
        found = intervals(value, variance, t_quantile(df, level), contrasts.matrix, design.family)
        return found.effects(
            contrasts.names,
            df,
            estimand="ate",
            estimator=self.name,
            level=level,
            n=len(rows),
            left_out=len(data.completed) - len(rows),
            population=f"the {len(rows)} units with outcomes",
        )


def ancova(x: Floats, arms: Ints, y: Floats, contrasts: Floats) -> tuple[Floats, Floats, Floats]:
    """Each contrast's estimate, HC2 variance and Bell-McCaffrey degrees of freedom.

    `x` is (units, columns), on a common scale; with no columns this is the difference in means with Welch's variance.
    Raises `LinAlgError` if the covariates leave no residual or cannot be told from the arms.
    """
    design = np.column_stack([arms[:, None] == np.arange(contrasts.shape[1]), x])
    basis, strength, directions = np.linalg.svd(design, full_matrices=False)
    rank = int((strength > 1e-9 * strength[0]).sum())
    basis, loading = basis[:, :rank], contrasts @ directions[:rank, : contrasts.shape[1]].T
    if rank >= len(y) or not np.allclose((loading**2).sum(axis=1), (contrasts**2).sum(axis=1)):
        raise np.linalg.LinAlgError("the contrasts are not identified")
    origin, y = y[0] * contrasts.sum(axis=1).round(9), y - y[0]
    weights = (loading / strength[:rank]) @ basis.T
    residual, leverage = y - basis @ (y @ basis), (basis**2).sum(axis=1)
    # A unit with a column to itself is fitted exactly, and says nothing about the noise.
    share = np.divide(weights**2, 1 - leverage, out=np.zeros_like(weights), where=leverage < 1 - 1e-9)
    spread = share**2 @ (1 - 2 * leverage) + np.array([(((basis.T * row) @ basis) ** 2).sum() for row in share])
    return origin + weights @ y, share @ residual**2, (weights**2).sum(axis=1) ** 2 / spread
