"""The estimators that a trialist would use: the difference in means, and ANCOVA."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from ace_py import limits
from ace_py.data.analysis_set import AnalysisSet
from ace_py.data.data import Data
from ace_py.data.tables import OWN
from ace_py.design.design import Design
from ace_py.errors import TooFewOutcomes
from ace_py.estimators.base import Estimator, Means
from ace_py.gp.inference import Estimate
from ace_py.gp.levels import waves
from ace_py.gp.linalg import Floats, Ints
from ace_py.gp.scaling import Scaling
from ace_py.outcomes import PseudoOutcome

UNITS_PER_WAVE, MOST_WAVES = 20, 6


@dataclass(frozen=True)
class LeastSquares(Estimator):
    """The difference in means or, if it `adjusts` for the covariates, ANCOVA."""

    name: str
    adjusts: bool
    counts_groups = counts_blocks = needs_alike_arms = is_linear = True

    def reads(self, design: Design) -> set[str]:
        return {"covariates"} if self.adjusts else set()

    def unavailable(self, design: Design) -> str | None:
        if design.estimand == "ate" and design.weights is None:
            return None
        given = f"weights={design.weights!r}" if design.estimand == "ate" else f"estimand={design.estimand_name!r}"
        return f"The {self.name!r} estimator counts every unit alike, so it cannot honour {given}."

    def arm_means(self, analysis: AnalysisSet) -> Means:
        analysis.check_arms()
        analysis.check_groups()
        if (counts := analysis.counts).min() < 2:
            arm = analysis.design.arms[int(counts.argmin())]
            raise TooFewOutcomes(
                f"The {self.name!r} estimator needs 2 outcomes in each arm, and {arm!r} has {counts.min()}."
            )
        return RegressionMeans(analysis, self.adjusts)


def lags(analysis: AnalysisSet) -> bool:
    """Whether an arm still awaits a run from after its own last outcome, and from before another arm's."""
    runs = analysis.randomised
    place = np.arange(len(runs))
    last = np.array([place[runs.known & (runs.arm == each)].max(initial=-1) for each in range(runs.arms)])
    return bool((runs.awaited & (last[runs.arm] < place) & (place < last.max())).any())


class RegressionMeans(Means):
    """The response on the arms, with a level for each block and stratum.

    While an arm lags, the newest units have outcomes in the others alone, so there is a trend over time too.
    """

    def __init__(self, analysis: AnalysisSet, adjusts: bool) -> None:
        self._runs, self._adjusts = (runs := analysis.observed), adjusts
        x, stratum = runs.x if adjusts else runs.x[:, :0], runs.units.stratum
        stratum = np.zeros_like(runs.arm) if stratum is None else stratum
        limits.check_limit(len(np.unique(stratum)), limits.CROSSED_COLUMNS, "strata for least squares")
        blocks, strata = (each[:, None] == np.unique(each)[1:] for each in (runs.block, stratum))
        independent = len(runs if runs.group is None else np.unique(runs.group))
        self._waves = min(round(independent / UNITS_PER_WAVE), MOST_WAVES) if lags(analysis) else 0
        # The strata and the periods are centred, so that an arm's coefficient is its mean over them, as a ratio needs.
        periods = (runs.source == OWN) @ (1.0 * blocks) / max(np.count_nonzero(runs.source == OWN), 1)
        columns = (
            Scaling.of(x, beyond=np.inf)(x),
            blocks - periods,
            strata - strata.mean(axis=0),
            waves(runs.time, self._waves),
        )
        self._x = np.column_stack(columns)

    def linear(self, contrasts: Floats) -> Estimate:
        runs, family = self._runs, self._runs.family
        if family.pooled and not (self._adjusts or self._x.size or runs.design.strata) and runs.group is None:
            return cast(PseudoOutcome, family).textbook(runs.values, runs.arm, contrasts)
        try:
            value, variance, df = ancova(self._x, runs.arm, runs.y, contrasts, runs.group)
        except np.linalg.LinAlgError:
            if not self._adjusts:
                raise TooFewOutcomes("Too few strata have outcomes in more than one arm to compare the arms.") from None
            within = "" if runs.group is None else f" in {len(np.unique(runs.group))} clusters"
            raise TooFewOutcomes(
                f"ANCOVA cannot tell the arms from {self._x.shape[1]} covariate columns "
                f"with {len(runs)} outcomes{within}."
            ) from None
        return Estimate(value, variance + contrasts**2 @ family.likelihood.least_variance(runs.counts), df)

    def about(self, analysis: AnalysisSet, contrast: Floats) -> tuple[int, str]:
        n, whom = super().about(analysis, contrast)
        return n, whom + ", allowing for a trend" * bool(self._waves)


def why_confounded(design: Design, data: Data) -> str | None:
    """Why the arms hold different kinds of unit, if they do. Least squares on the arms is then biased."""
    if not design.assigns:
        return "The units chose their own arms"
    if design.allocator.has_fixed_chances:
        return None
    if design.traits.counts_regret:
        return "A bandit's arms follow its earlier outcomes"
    if data.decisions.own_rule:
        return "A plug-in method may give the arms different kinds of unit"
    if design.cost and design.arm_costs:
        return "Each unit's chance of an arm depended on its cost"
    # Neyman allocation at each unit's own covariates: the arm whose risk is nearer one half there gets more units.
    scores = design.allocator.fits and "ratio" not in design.allocator.takes and not design.cluster
    if scores and data.decisions.informed and data.units.columns and not design.family.free_noise:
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
