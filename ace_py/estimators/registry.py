"""The estimators by name, and how many more outcomes they need."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

from ace_py import checks
from ace_py.data.data import Data
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.estimators.aipw import EfficientAipw
from ace_py.estimators.analysed import analysed_rows
from ace_py.estimators.bandit import Aipw, ConfidenceSequence
from ace_py.estimators.base import Contrasts, Effect, Estimator
from ace_py.estimators.clustered import cluster_effects
from ace_py.estimators.concurrent import concurrent_effects
from ace_py.estimators.function import EstimatorFunction, OwnEstimator
from ace_py.estimators.least_squares import LeastSquares
from ace_py.estimators.model import ModelEstimator
from ace_py.estimators.pseudo import pseudo_effects
from ace_py.gp.linalg import Bools
from ace_py.inference.scales import scale_named
from ace_py.inference.subgroups import restricted

ESTIMATORS: dict[str, Estimator] = {
    estimator.name: estimator
    for estimator in (
        ModelEstimator(),
        Aipw(),
        ConfidenceSequence(),
        LeastSquares("difference", adjusts=False),
        LeastSquares("ancova", adjusts=True),
    )
}
AnyEstimator = str | Estimator | EstimatorFunction | None
_MOST_NARROWING = 1e4
"""It would take a hundred million times the outcomes."""


def estimator_named(estimator: AnyEstimator, design: Design) -> Estimator:
    """The estimator itself, whether it was named or plugged in. None is the scenario's default."""
    if isinstance(estimator, Estimator):
        return estimator
    if callable(estimator):
        return OwnEstimator(estimator)
    return ESTIMATORS[
        checks.one_of("estimator", design.traits.estimators[0] if estimator is None else estimator, ESTIMATORS)
    ]


def estimates(
    design: Design,
    data: Data,
    level: float = 0.95,
    estimator: AnyEstimator = None,
    contrasts: Any = None,
    scale: str | None = None,
    among: Bools | None = None,
) -> list[Effect]:
    """The design's contrasts, or those given, by one estimator, on one `scale`, and perhaps `among` a subgroup."""
    chosen, level, on = estimator_named(estimator, design), checks.level(level), scale_named(scale, design)
    if reason := chosen.unavailable(design, data):
        raise AceError(reason)
    if data.changed_course:
        one = partial(estimates, level=level, estimator=chosen, scale=scale, among=among)
        return concurrent_effects(design, data, Contrasts.of(design, contrasts), one)
    own, wanted = data if among is None else restricted(data, among), Contrasts.of(design, contrasts)
    if design.family.pooled:
        own = own if among is None else own.seen_as(design.family)
        found = pseudo_effects(design, own, chosen, _estimate, wanted, level, on)
    elif among is not None and isinstance(chosen, Aipw) and not design.traits.counts_regret:
        # The whole study's model predicts, but only a subgroup's own residuals correct it, so nothing is shrunk.
        found = on.effects(design, own, partial(chosen.answer, EfficientAipw(design, data, among), level=level), wanted)
    else:
        found = on.effects(design, own, partial(_estimate, chosen, design, own, level=level), wanted)
    return [replace(effect, outcome=design.outcome) for effect in found]


def _estimate(estimator: Estimator, design: Design, data: Data, contrasts: Contrasts, level: float) -> list[Effect]:
    if design.cluster and not estimator.counts_clusters:
        return cluster_effects(estimator, design, data, contrasts, level)
    return estimator.estimate(design, data, contrasts, level)  # A plug-in may give its arguments other names.


def units_needed(design: Design, data: Data, now: float, wanted: float) -> int | None:
    """About how many more outcomes bring an interval's width from `now` to `wanted`, or None if it is out of reach.

    The width is taken to fall as 1/sqrt(n). That is right where noise dominates, and cautious where it does not.
    """
    if now > wanted * _MOST_NARROWING:
        return None
    more = max(math.ceil(len(analysed_rows(design, data)) * ((now / wanted) ** 2 - 1)), 0)
    return more if not design.chooses or more <= data.free.sum() + len(data.pending) else None
