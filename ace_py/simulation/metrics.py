"""What a simulated study is judged by, beside its estimate. Each metric is worked out only if it is asked for."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from ace_py import checks
from ace_py.allocation.engine import Engine
from ace_py.data.analysis_set import analysis_set
from ace_py.data.data import Data
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.gp.linalg import Floats
from ace_py.inference.best_arm import expected_outcomes
from ace_py.inference.effects import Effect
from ace_py.inference.intervals import Intervals
from ace_py.inference.predictions import unit_effects
from ace_py.inference.ranking import standings
from ace_py.plug_ins import plug_in_name


@dataclass(frozen=True)
class Finished:
    """What a metric is given: a simulated study and the truth, for a population of m, K arms and C contrasts."""

    engine: Engine
    level: float
    effects: list[Effect]
    """By the first estimator."""
    truth: Floats
    """What that estimator aims at: (C,)."""
    x: Floats
    """(m, d)."""
    weights: Floats
    """The estimand's, which sum to 1: (m,)."""
    true_means: Floats
    """(m, K)."""

    def copy(self) -> "Finished":
        """For a user's metric, whose arithmetic in place must reach no other figure."""
        own = ("effects", "truth", "x", "weights", "true_means")
        return replace(self, **{name: deepcopy(getattr(self, name)) for name in own})

    @property
    def design(self) -> Design:
        return self.engine.design

    @property
    def data(self) -> Data:
        return self.engine.data

    @property
    def true_effects(self) -> Floats:
        """(m, C)."""
        return self.true_means @ self.design.contrast_matrix.T

    @cached_property
    def means(self) -> Floats:
        """Each arm's expected outcome, as `Study.policy` gives it: (m, K)."""
        return expected_outcomes(self.engine, self.x)

    @cached_property
    def unit_effects(self) -> Intervals:
        """As `Study.unit_effects` gives them: arrays of (m, C)."""
        return unit_effects(analysis_set(self.design, self.data), self.x, self.level)


Metric = Callable[[Finished], Any]
"""Gives one number, or one for each contrast."""


def pehe(study: Finished) -> Floats:
    """The root mean squared error of the units' expected effects (Hill, 2011)."""
    return np.asarray(np.sqrt(study.weights @ (study.unit_effects.value - study.true_effects) ** 2))


def unit_coverage(study: Finished) -> Floats:
    found, truth = study.unit_effects, study.true_effects
    return np.asarray(study.weights @ ((found.lower <= truth) & (truth <= found.upper)))


def policy_regret(study: Finished) -> float:
    """The mean loss from giving each unit the arm that looks best, and not the one that is."""
    gains, chosen = study.design.sign * study.true_means, (study.design.sign * study.means).argmax(axis=1)
    return float(study.weights @ (gains.max(axis=1) - gains[np.arange(len(gains)), chosen]))


def pick_regret(study: Finished) -> float:
    """In paired runs, how far the mean of the ranking's first arm falls short of the best arm's."""
    pick = standings(analysis_set(study.design, study.data), study.data.open_arms, study.level).arm[0]
    means = study.design.sign * study.weights @ study.true_means
    return float(means.max() - means[pick])


def detected(effect: Effect, truth: float) -> bool:
    """Whether the interval excludes zero, and not on the wrong side; or, with a margin, shows non-inferiority."""
    if effect.non_inferior is not None:
        return effect.non_inferior
    return bool((effect.lower > 0 and truth >= 0) or (effect.upper < 0 and truth <= 0))


METRICS: dict[str, Metric] = {metric.__name__: metric for metric in (pehe, unit_coverage, policy_regret, pick_regret)}
OF_A_RACE: dict[str, Metric | None] = {"pick_regret": pick_regret}
"""What a method that seeks the best arm is always judged by."""
OF_ESTIMATES = ("rmse", "coverage", "half_width", "power")
"""These are read off the estimates, and "regret" off the decisions, so they need no function."""
SHARES = ("coverage", "unit_coverage", "power")
"""Higher is better, and a change is in points. Any other figure is a loss, and its change is relative."""
_COLUMNS = {"scenario", "estimand", "method", "estimator", "contrast", "n", "mean", "truth", "bias", "half_width"}
_COLUMNS |= {"given_best", "picks_best", "replications", "failed", "failures", "seed", "weights", "cost", "case"}
_COLUMNS |= {"population_rmse", "population_truth"}
_COLUMNS |= {"problem", "model", "replication", "error", "total_effect", *(each.name for each in fields(Effect))}

Metrics = Mapping[str, Metric | None]


def named_metrics(metrics: Any) -> dict[str, Metric | None]:
    """From names and functions: one, a list, or a dictionary that names the functions."""
    known: dict[str, Metric | None] = dict.fromkeys((*OF_ESTIMATES, "regret")) | METRICS
    if not isinstance(metrics, Mapping):
        listed = [] if metrics is None else list(metrics) if isinstance(metrics, list | tuple | set) else [metrics]
        names = [plug_in_name(each) if callable(each) else checks.one_of("metric", each, known) for each in listed]
        if len(set(names)) < len(names):
            raise AceError("Two metrics have the same name. Give each function a name of its own, in a dictionary.")
        metrics = {name: each if callable(each) else known[name] for name, each in zip(names, listed, strict=True)}
    for name, metric in metrics.items():
        if name in known and metric is known[name]:
            continue
        if not (callable(metric) and isinstance(name, str)):
            raise AceError(f"A dictionary of metrics maps names to functions, and {name!r} is given {metric!r}.")
        if name in known or name in _COLUMNS or name.endswith("_se"):
            raise AceError(f"The results have a column {name!r} of their own. Give your metric another name.")
    return dict(metrics)


def measure(metrics: Metrics, study: Finished) -> dict[str, list[float]]:
    """Each function's value for each contrast."""
    found, count = {}, len(study.design.contrasts)
    for name, metric in metrics.items():
        if metric is not None:
            values = np.ravel(metric(study if name in METRICS else study.copy()))
            if values.dtype.kind not in "fiub" or len(values) not in (1, count) or not np.isfinite(values).all():
                raise AceError(f"The metric {name!r} must return one finite number, or one for each contrast.")
            found[name] = np.broadcast_to(values, count).astype(float).tolist()
    return found
