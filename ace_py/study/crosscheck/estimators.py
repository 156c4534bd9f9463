"""A part for each estimator. R is given the analysis set, and works out the answers from it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ace_py.data.analysis_set import AnalysisSet
from ace_py.data.data import pooled_together
from ace_py.errors import AceError
from ace_py.estimators.model import fitted_model
from ace_py.gp.linalg import Floats
from ace_py.gp.process import Process
from ace_py.inference.effects import Effect
from ace_py.inference.means import balance
from ace_py.inference.predictions import unit_effects
from ace_py.inference.scales import SCALES
from ace_py.models.joint import JointGP
from ace_py.outcomes import Count, Ordinal, Outcome, TimeToEvent
from ace_py.outcomes.base import Binary
from ace_py.outcomes.ordinal import LogOddsRatio
from ace_py.outcomes.time_to_event import LogHazardRatio, LogRank, SurvivalAtHorizon
from ace_py.study.crosscheck.case import LEVEL, SOME, Part, check_size, some
from ace_py.study.crosscheck.models import fit_figures, fitted_part, order_of, sites_of, weighting_of

FAMILIES: dict[type[Outcome], str] = {
    Binary: "binary",
    Count: "count",
    Ordinal: "ordinal",
    TimeToEvent: "time-to-event",
}
_PSEUDO_OUTCOMES: dict[type[Outcome], str] = {
    Count: "rate",
    Ordinal: "net benefit",
    TimeToEvent: "restricted mean",
    SurvivalAtHorizon: "survival",
    LogHazardRatio: "log hazard ratio",
    LogRank: "log-rank score",
    LogOddsRatio: "log odds ratio",
}


def runs_of(runs: AnalysisSet) -> Part:
    """The set's columns. Where there are no groups, each run is one."""
    return {
        "x": runs.x,
        "arm": runs.arm + 1,
        "y": runs.y,
        "values": runs.values,
        "probability": runs.probability,
        "awaited": runs.awaited,
        "order": order_of(runs),
        "source": runs.source,
        "block": runs.block,
        "cluster": np.arange(len(runs)) if runs.group is None else runs.group,
        "stratum": np.zeros(len(runs)) if runs.units.stratum is None else runs.units.stratum,
        "cost": runs.units.cost,
    }


def figures(effects: list[Effect], prefix: str = "") -> dict[str, Floats]:
    found = np.array([(effect.value, effect.lower, effect.upper, effect.se, effect.p_value) for effect in effects])
    if SCALES[effects[0].scale].logarithmic:  # Its standard error is already that of the logarithm.
        with np.errstate(divide="ignore"):
            found[:, :3] = np.log(found[:, :3])
    named = {"estimate": found[:, 0], "standard error": found[:, 3], "interval": found[:, 1:3]}
    named |= {} if effects[0].estimand == "mean" else {"p-value": found[:, 4]}
    return {prefix + name: values for name, values in named.items()}


def model_part(analysis: AnalysisSet, matrix: Floats) -> Part:
    check_size(int(analysis.known.sum()))
    design, runs, population, fitted = analysis.design, analysis.observed, analysis.population, fitted_model(analysis)
    process, model, (everyone, few) = fitted.inference.process, fitted_part(analysis), fitted.targets(matrix)
    rows = some(np.arange(len(population)))
    mean, covariance = process.predict(everyone.x[rows])
    units = unit_effects(analysis, population.x[rows], LEVEL, matrix)
    fit, unchecked = fit_figures(fitted.inference, model)
    spread = fitted.weight_variance(everyone.x, matrix) * np.ones(len(matrix))
    stand_ins = len(few.x) < np.count_nonzero(everyone.weights)
    given = {
        "the variance from estimating the propensity": spread.any(),
        "the points that stand for a large population": stand_ins,
    }
    return {
        "kind": "model",
        "model": model,
        "variations": {
            str(place): {"times": weight**0.5, "sites": sites_of(Process(prior, process.sample))}
            for place, (weight, prior) in enumerate(process.prior.variations())
        },
        "runs": runs_of(runs),
        "basis": analysis.everyone,
        "estimate": _PSEUDO_OUTCOMES.get(type(runs.family)),
        "horizon": runs.family.horizon,
        "standardise": design.outcome_model.for_estimates().standardises,
        "everyone": {"x": everyone.x, "within": fitted.within(everyone.x)},
        "weighting": weighting_of(design, population, runs.x, runs.arm),
        "few": {"x": few.x, "weights": few.weights} if stand_ins else None,
        "some": everyone.x[rows],
        "weight_variance": spread,
        "unchecked": unchecked | {name: "R takes this as given." for name, applies in given.items() if applies},
        "ours": {
            "scaled covariates": process.x,
            "outcomes less their sources' levels": process.sample.y,
            "weights": everyone.weights,
            **fit,
            "posterior means": mean.T,
            "posterior variances": covariance.diagonal(),
            "risks at converged sites": None if process.likelihood.conjugate or len(process) > 2 * SOME else mean.T,
            "unit effects' intervals": np.column_stack([units.lower.ravel("F"), units.upper.ravel("F")]),
        },
    }


def _aipw_part(analysis: AnalysisSet, matrix: Floats) -> Part:
    design, runs = analysis.design, analysis.randomised
    given = {"runs": runs_of(runs) | {"x": runs.compression(runs.x)}, "ours": {}}
    if design.traits.counts_regret:
        return given | {"kind": "adaptive aipw"}
    check_size(int(runs.known.sum()))
    singly, model = replace(runs, group=None), None if design.outcome_model.leaves_one_out else JointGP()
    fitted = fitted_model(singly, model)
    return given | {
        "kind": "aipw",
        "model": fitted_part(singly, model),
        "tuned": fitted.inference.parameters.get("tuned"),
        "points": fitted.within(fitted.scaling(runs.x)),
        "estimate": _PSEUDO_OUTCOMES.get(type(runs.family)),
        "horizon": runs.family.horizon,
        "weighting": weighting_of(design, runs.units),
        "own_rule": runs.own_rule,
        "clustered": runs.group is not None,
    }


def _least_squares_part(adjusts: bool, analysis: AnalysisSet, matrix: Floats) -> Part:
    check_size(int(analysis.known.sum()))
    runs = runs_of(analysis) | ({} if adjusts else {"x": analysis.x[:, :0]})
    found = {"kind": "least squares", "runs": runs, "ours": {}}
    if adjusts or not analysis.family.pooled or analysis.design.strata or analysis.group is not None:
        return found
    return found | {"textbook": pseudo_part(analysis, weighs=False) | {"ours": None}}


def pseudo_part(analysis: AnalysisSet, weighs: bool = True) -> Part:
    """If the estimator `weighs`, its responses are about the estimand's population."""
    design, runs, family = analysis.design, analysis.observed, analysis.family
    if type(family) not in _PSEUDO_OUTCOMES:
        raise AceError("The reference has no pseudo-outcomes of this kind.")
    groups = [np.flatnonzero(own) for own in pooled_together(runs.arm, runs.source).values() if np.ptp(runs.arm[own])]
    by_arm = [{str(arm): runs.values[own[runs.arm[own] == arm]] for arm in set(runs.arm[own])} for own in groups]
    if family.logged and any(map(family.unready, by_arm[1:])):
        raise AceError("A small added source has no finite ratio of its own.")
    rows = np.concatenate(groups)
    weighs = weighs and not isinstance(family, TimeToEvent) and balance(analysis) is not None
    return {
        "kind": "pseudo-outcomes",
        "estimate": _PSEUDO_OUTCOMES[type(family)],
        "family": FAMILIES.get(type(family), "continuous"),
        "horizon": family.horizon,
        "served": getattr(family, "contrast", ()) or [-1] + [1] * (runs.arms - 1),
        "values": runs.values[rows],
        "arm": runs.arm[rows] + 1,
        "weighting": weighting_of(design, runs.units.take(rows), runs.x, runs.arm) if weighs else None,
        "assigns": design.assigns,
        "group": np.repeat(np.arange(len(groups)), list(map(len, groups))),
        "ours": {"values": runs.y[rows]},
    }


def clusters_part(members: AnalysisSet, clusters: AnalysisSet) -> Part:
    design, runs, population = members.design, members.observed, members.population
    return {
        "kind": "clusters",
        "runs": runs_of(runs),
        "weighting": weighting_of(design, runs.units),
        "population": {"cluster": population.cluster, "weighting": weighting_of(design, population)},
        "ours": {"covariates": clusters.x, "outcomes": clusters.y, "weights": clusters.population.weight},
    }


PARTS: dict[str, Callable[[AnalysisSet, Floats], Part]] = {
    "model": model_part,
    "aipw": _aipw_part,
    "difference": partial(_least_squares_part, False),
    "ancova": partial(_least_squares_part, True),
}
"""By estimator, from an analysis set and the contrasts."""
