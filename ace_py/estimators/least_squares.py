"""The estimators that a trialist would use: the difference in means, and ANCOVA."""

from dataclasses import dataclass

import numpy as np

from ace_py import limits
from ace_py.data.data import Data
from ace_py.data.sources import sources_of, times_of
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.estimators.analysed import compared_rows, lags
from ace_py.estimators.base import Contrasts, Effect, Estimator, intervals, t_quantile
from ace_py.estimators.clustered import check_clusters
from ace_py.gp.levels import waves
from ace_py.gp.linalg import Floats, Ints
from ace_py.gp.scaling import Scaling

UNITS_PER_WAVE, MOST_WAVES = 20, 6


@dataclass
class LeastSquares(Estimator):
    """The difference in means or, if it `adjusts` for the covariates, ANCOVA. Each source and stratum has a level.

    While an arm lags, the newest units have outcomes in the others alone, so there is a trend over time too.
    """

    name: str
    adjusts: bool
    counts_clusters = needs_alike_arms = True

    def unavailable(self, design: Design, data: Data) -> str | None:
        if design.estimand == "ate" and design.weights is None:
            return None
        given = f"weights={design.weights!r}" if design.estimand == "ate" else f"estimand={design.estimand_name!r}"
        return f"The {self.name!r} estimator counts every unit alike, so it cannot honour {given}."

    def estimate(self, design: Design, data: Data, contrasts: Contrasts, level: float) -> list[Effect]:
        rows = compared_rows(design, data)
        counts, source = np.bincount(data.arm[rows], minlength=len(design.arms)), sources_of(data, rows)
        x = data.x[rows] if self.adjusts else np.empty((len(rows), 0))
        limits.check_limit(len(np.unique(data.stratum[rows])), limits.COLUMNS, "strata for least squares")
        sources, strata = (group[:, None] == np.unique(group)[1:] for group in (source, data.stratum[rows]))
        # The strata are centred, so that an arm's coefficient is its mean over them all, as a ratio needs.
        independent = len(set(data.cluster[rows].tolist())) if design.cluster else len(rows)
        count = min(round(independent / UNITS_PER_WAVE), MOST_WAVES) if lags(data) else 0
        trend = waves(times_of(data, rows), count)
        x = np.column_stack([Scaling.of(x, beyond=np.inf)(x), sources, strata - strata.mean(axis=0), trend])
        cluster = data.cluster[rows] if design.cluster else None
        if design.cluster:
            check_clusters(design, data, rows)
        if counts.min() < 2:
            arm = design.arms[int(counts.argmin())]
            raise AceError(f"The {self.name!r} estimator needs 2 outcomes in each arm, and {arm!r} has {counts.min()}.")
        within = "" if cluster is None else f" in {len(set(cluster))} clusters"
        try:
            value, variance, df = ancova(x, data.arm[rows], data.response(rows), contrasts.matrix, cluster)
        except np.linalg.LinAlgError:
            if not self.adjusts:
                raise AceError("Too few strata have outcomes in more than one arm to compare the arms.") from None
            raise AceError(
                f"ANCOVA cannot tell the arms from {x.shape[1]} covariate columns with {len(rows)} outcomes{within}."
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
            population=f"the {len(rows)} units with outcomes{within}{', allowing for a trend' * bool(count)}",
        )


def why_confounded(design: Design, data: Data) -> str | None:
    """Why the arms hold different kinds of unit, if they do. Least squares on the arms is then biased."""
    if not design.assigns:
        return "The units chose their own arms"
    if design.method in ("random", "uniform"):
        return None
    if design.traits.counts_regret:
        return "A bandit's arms follow its earlier outcomes"
    if data.own_rule:
        return "A plug-in method may give the arms different kinds of unit"
    if design.cost and design.arm_costs:
        return "Each unit's chance of an arm depended on its cost"
    # Neyman allocation at each unit's own covariates: the arm whose risk is nearer one half there gets more units.
    scores = design.allocator.fits and "ratio" not in design.allocator.takes and not design.cluster
    informed = (data.completed_after[data.completed] < data.step).any()
    if scores and informed and data.columns and not design.family.free_noise:
        return "With a binary outcome, each unit's chance of an arm depended on its predicted risks"
    return None


def ancova(
    x: Floats, arms: Ints, y: Floats, contrasts: Floats, cluster: Ints | None = None
) -> tuple[Floats, Floats, Floats]:
    """Each contrast's estimate, HC2 variance (CR2 given each unit's `cluster`) and Bell-McCaffrey degrees of freedom.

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
    if cluster is not None:
        return origin + weights @ y, *_cluster_robust(basis, weights, residual, cluster)
    # A unit with a column to itself is fitted exactly, and says nothing about the noise.
    share = np.divide(weights**2, 1 - leverage, out=np.zeros_like(weights), where=leverage < 1 - 1e-9)
    spread = share**2 @ (1 - 2 * leverage) + np.array([(((basis.T * row) @ basis) ** 2).sum() for row in share])
    return origin + weights @ y, share @ residual**2, (share @ (1 - leverage)) ** 2 / spread


def _cluster_robust(basis: Floats, weights: Floats, residual: Floats, cluster: Ints) -> tuple[Floats, Floats]:
    """Bell and McCaffrey (2002): sum_g (p_g' e_g)^2 with p_g = (I - H_gg)^-1/2 w_g, and Satterthwaite's freedom.

    As in Pustejovsky and Tipton (2018), a direction that one cluster alone determines is left out of the inverse.
    """
    order = np.argsort(cluster, kind="stable")
    errors, lengths, overlaps = [], [], []
    for rows in np.split(order, np.flatnonzero(np.diff(cluster[order])) + 1):
        directions, strength, _ = np.linalg.svd(basis[rows], full_matrices=False)
        left = 1 - strength**2
        stretch = np.where(left > 1e-9, left.clip(1e-9) ** -0.5, 0.0) - 1
        adjusted = weights[:, rows] + (weights[:, rows] @ directions * stretch) @ directions.T
        errors.append(adjusted @ residual[rows])
        lengths.append((adjusted**2).sum(axis=1))
        overlaps.append(adjusted @ basis[rows])
    length, overlap = np.array(lengths), np.array(overlaps)
    shared = (overlap**2).sum(axis=2)
    trace = (length - shared).sum(axis=0)
    # Cluster-level covariates can use up the variation between clusters, which is all that tells of the error.
    if (trace < 0.5 * (weights**2).sum(axis=1)).any():
        raise np.linalg.LinAlgError("too few clusters are left to show the error")
    squares = (length * (length - 2 * shared)).sum(axis=0) + (np.einsum("gci,gcj->cij", overlap, overlap) ** 2).sum(
        (1, 2)
    )
    return np.square(errors).sum(axis=0), trace**2 / squares
