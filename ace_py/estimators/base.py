"""What every estimator has in common: it takes an analysis set, and gives the arms' means with their covariance."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ace_py.data.analysis_set import AnalysisSet
from ace_py.design.design import Design
from ace_py.gp.inference import Estimate
from ace_py.gp.linalg import Floats


class Means(ABC):
    """An estimator's answer. Some widen each contrast's variance by its own amount, so it is asked for by contrast."""

    @abstractmethod
    def linear(self, contrasts: Floats) -> Estimate:
        """Each of `contrasts` (C, arms) of the arms' means: arrays of (C,)."""

    def check(self, contrasts: Floats) -> None:
        """Refuses what `linear` would, perhaps without its work."""
        self.linear(contrasts)

    def information(self, analysis: AnalysisSet, contrasts: Floats) -> Floats:
        """How many equally randomised units each contrast is worth, which a confidence sequence needs."""
        return np.array([self.about(analysis, contrast)[0] for contrast in contrasts], float)

    def about(self, analysis: AnalysisSet, contrast: Floats) -> tuple[int, str]:
        """The outcomes that a contrast used, and whom it is about, in words."""
        observed = analysis.observed
        within = "" if observed.group is None else f" in {len(np.unique(observed.group))} clusters"
        return len(observed), f"the {len(observed)} units with outcomes{within}"


@dataclass(frozen=True)
class ArmMeans(Means):
    """Each arm's estimated mean response, which is what a plug-in `Estimator` returns.

    Attributes
    ----------
    value
        The means: (arms,).
    covariance
        Their covariance: (arms, arms).
    df
        The degrees of freedom of that, or of each arm's variance. By default the intervals are normal.

    Examples
    --------
    >>> means = ace.ArmMeans(np.array([1.0, 3.0]), np.eye(2))
    >>> means.linear(np.array([[-1.0, 1.0]])).value
    array([2.])
    """

    value: Floats
    covariance: Floats
    df: Floats | float = np.inf

    def linear(self, contrasts: Floats) -> Estimate:
        covariance, df = np.asarray(self.covariance), np.full(len(contrasts), np.max(self.df), float)
        if np.ndim(self.df) and np.isfinite(self.df).any():  # Welch and Satterthwaite
            parts = contrasts**2 * covariance.diagonal()
            shares = parts / (parts.sum(axis=1, keepdims=True) + 1e-300) + 1e-30 * (contrasts != 0)
            df = shares.sum(axis=1) ** 2 / (shares**2 / self.df).sum(axis=1)
        return Estimate(contrasts @ self.value, ((contrasts @ covariance) * contrasts).sum(axis=1), df)


class Estimator(ABC):
    """A way to estimate the arms' means. An object goes wherever an estimator's name does.

    Scales, intervals and subgroups all follow from those means. Unless it says that it `counts_blocks`, it is given
    only runs that a plain mean may pool. Unless it `counts_weights`, it is refused where they are unequal.

    Examples
    --------
    >>> class Plain(ace.Estimator):
    ...     name = "plain"
    ...
    ...     def arm_means(self, analysis):
    ...         runs = analysis.observed
    ...         arms = [runs.y[runs.arm == arm] for arm in range(runs.arms)]
    ...         variances = [y.var(ddof=1) / len(y) for y in arms]
    ...         return ace.ArmMeans(np.array([y.mean() for y in arms]), np.diag(variances), runs.counts - 1)
    """

    name: str
    about_enrolled = True
    """Whether its estimate is about the units with outcomes, and not the study's population."""
    needs_alike_arms = False
    """Whether it is biased where the design gives the arms different kinds of unit."""
    counts_groups = False
    """Whether it allows for `analysis.group` itself. If not, a cluster trial gives it one run for each cluster."""
    counts_blocks = False
    """Whether it gives each `analysis.block` a level of its own. If not, it is given no added units."""
    counts_weights = False
    """Whether it honours `analysis.units.weight`, which holds a cluster's size too, and the design's estimand."""
    is_linear = False
    """Whether its estimate is a weighted sum of the responses, with weights that do not depend on them."""
    anytime = False
    """Whether its interval holds however often one looks."""

    def reads(self, design: Design) -> set[str]:
        """Which of the settings `model` and `covariates` can change its answer."""
        return {"covariates"}

    def unavailable(self, design: Design) -> str | None:
        """Why it cannot serve this design, if it cannot."""
        if self.counts_weights or (design.estimand == "ate" and design.weights is None):
            return None
        return (
            f"The estimator {self.name!r} counts every unit alike, so it cannot honour weights, or an estimand other "
            "than 'ate'. A subclass of ace.Estimator that does honour them sets counts_weights = True."
        )

    @abstractmethod
    def arm_means(self, analysis: AnalysisSet) -> Means:
        """Usually an `ArmMeans`. It changes nothing, and may raise `TooFewOutcomes`."""
