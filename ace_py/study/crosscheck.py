"""A study's own numbers, beside the inputs from which r_reference/study.R computes them again.

Arms and places are counted from 1, as in R.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ace_py.allocation.acquisitions import FOR_PRECISION, FOR_TOTAL_EFFECT, Scoring
from ace_py.allocation.cache import PosteriorCache
from ace_py.allocation.engine import Engine
from ace_py.data import Data
from ace_py.design import Design
from ace_py.errors import AceError, notify
from ace_py.estimators.base import Contrasts, Effect
from ace_py.estimators.efficient import clusters_of, randomised_model, randomised_rows
from ace_py.estimators.follow_up import compared_rows
from ace_py.estimators.model import FittedModel, fitted_model
from ace_py.estimators.propensity import known_weights
from ace_py.estimators.pseudo import secondary_view
from ace_py.estimators.registry import ESTIMATORS, estimates
from ace_py.estimators.scales import SCALES
from ace_py.limits import check_limit
from ace_py.maths.inference import Inference
from ace_py.maths.joint import JointGP, JointLikelihood, Medians
from ace_py.maths.linalg import Floats, Ints
from ace_py.maths.prior import Model, Parameters
from ace_py.maths.process import Process, Target
from ace_py.maths.scaling import Scaling
from ace_py.maths.separate import SeparateGP
from ace_py.maths.terms import Terms, TermSearch
from ace_py.outcomes import Count, LogHazardRatio, Ordinal, Outcome, SurvivalAtHorizon, TimeToEvent
from ace_py.sources import sources_of, with_contrasts
from ace_py.study.estimates import stopped
from ace_py.study.events import State
from ace_py.tables.history import history_of

Part = dict[str, Any]

MOST_OUTCOMES, MOST_HISTORY = 2000, 20_000
"""The reference forms whole matrices, and takes minutes beyond these."""
SOME = 200
"""Units at which predictions and scores are compared."""
_OF_TIMES = ("survival", "hazard-ratio")
"""The scales, other than the difference, on which the reference has the unadjusted analysis."""


class _Unchecked(AceError):
    """The study has an answer, which the reference cannot compute."""


class Question(NamedTuple):
    """What an estimator was given, and the study's answer. The data may be a view, such as one row for each cluster."""

    design: Design
    data: Data
    contrasts: Contrasts
    effects: list[Effect]


def case_of(state: State) -> dict[str, Part]:
    """Every part that applies to the study. It warns of each of the study's answers that it has to leave out."""
    design, data = state.design, state.data
    case: dict[str, Part] = {}
    reasons = []
    scales: set[str] = set()

    def add(name: str, make: Callable[..., Part], *arguments: Any) -> None:
        try:
            case[name] = make(*arguments)
        except AceError as reason:
            reasons.append(reason)
            if isinstance(reason, _Unchecked):
                notify(f"R did not check {name!r}. {reason}")

    for place, outcome in enumerate(design.endpoints):
        view = secondary_view(design, data, outcome) if place else (design, data)
        scales |= {name for name, scale in SCALES.items() if not scale.unavailable(view[0])}
        wanted = [(name, "difference") for name in design.traits.estimators if name in _PARTS]
        wanted += [("difference", scale) for scale in _OF_TIMES if view[0].family.on_scale(scale)]
        for estimator, scale in wanted:
            try:
                questions = _questions(*view, estimator, scale)
            except AceError as reason:  # The study has no such answer.
                reasons.append(reason)
                continue
            for number, question in enumerate(questions, 1):
                details = [scale] * (scale != "difference") + [f"secondary outcome {place}"] * (place > 0)
                if estimator == "aipw" and not place and stopped(state):
                    details.append("before allowing for the looks")
                name = ", ".join([estimator, *details, *[f"comparison {number}"] * (len(questions) > 1)])
                sources = np.ptp(question.data.source[question.data.completed])
                plain = estimator == "difference" and not (sources or design.cluster or design.strata)
                if question.data.family.pooled and (estimator == "model" or plain):
                    add(name if plain else f"{name}'s pseudo-outcomes", pseudo_part, question, plain)
                    if plain:
                        continue
                add(name, _PARTS[estimator], question)
    if (
        data.completed
        and isinstance(design.allocator, Scoring)
        and design.method in [*FOR_PRECISION, *FOR_TOTAL_EFFECT]
    ):
        add("scores", scores_part, state.engine, _some(np.flatnonzero(data.free), data.completed))
    if data.score is not None:
        add("history", history_part, state)
    if not case:
        raise AceError(f"There is nothing for R to check. {reasons[0]}")
    notify(f"R did not recompute: {'; '.join(_passed_over(state, scales))}.")
    return case


def _passed_over(state: State, scales: set[str]) -> list[str]:
    """The kinds of estimate that the study can give, on these `scales`, and that no part covers."""
    kinds = {
        "the estimate, interval and p-value after the stop, which allow for the looks": stopped(state),
        "the looks' statistics and bounds": bool(state.looks),
        **{
            f"estimates on the scale {name!r}" + ", except by the estimator 'difference'" * (name in _OF_TIMES): True
            for name in sorted(scales - {"difference"})
        },
        "subgroups": state.data.x.shape[1] > 0,
        "arm values": True,
        "p-values": True,
    }
    return [kind for kind, applies in kinds.items() if applies]


def _questions(design: Design, data: Data, estimator: str, scale: str) -> list[Question]:
    """Estimates as the study does, and notes what reaches the estimator on the way."""
    asked: dict[tuple[str, ...], tuple[Design, Data, Contrasts]] = {}
    watched = copy(ESTIMATORS[estimator])

    def note(design: Design, data: Data, contrasts: Contrasts, level: float) -> list[Effect]:
        effects = ESTIMATORS[estimator].estimate(design, data, contrasts, level)
        asked.setdefault(tuple(contrasts.names), (design, data, contrasts))
        return effects

    watched.estimate = note  # type: ignore[method-assign]
    answers = {effect.contrast: effect for effect in estimates(design, data, estimator=watched, scale=scale)}
    questions = [Question(*given, [answers[name] for name in names]) for names, given in asked.items()]
    if not (questions := [each for each in questions if all(np.isfinite(effect.se) for effect in each.effects)]):
        raise AceError("The outcomes do not yet show how much they vary.")
    return questions


def model_part(question: Question) -> Part:
    design, data, (_, matrix), effects = question
    _check_size(data)
    fitted = fitted_model(design, data)
    process, population = fitted.inference.process, data.population_units().x
    model, (everyone, few) = _fitted(design, fitted), fitted.targets(matrix)
    rows = _some(np.arange(len(population)))
    mean, covariance = process.predict(everyone.x[rows])
    units = fitted.unit_effects(population[rows], 0.95, matrix)
    log_posterior = None
    if "point" in model and ("score" not in model or process.likelihood.conjugate):
        log_posterior = -objective_of(fitted.inference, model.get("medians"))[0](np.array(model["point"]))[0]
    return _contrasts("model", question) | {
        "model": model,
        "variations": {
            str(place): {"times": weight**0.5, "sites": _sites(Process(prior, process.sample))}
            for place, (weight, prior) in enumerate(process.prior.variations())
        },
        "x": data.x[: data.size],
        "rows": fitted.leave_one_out()[0] + 1,
        "standardise": design.outcome_model.for_estimates().standardises,
        "everyone": _target(everyone),
        "few": _target(few),
        "some": everyone.x[rows],
        "weight_variance": fitted.weight_variance(everyone.x, matrix) * np.ones(len(matrix)),
        "ours": {
            "scaled covariates": process.x,
            "posterior means": mean.T,
            "posterior variances": covariance.diagonal(),
            "risks at converged sites": None if process.likelihood.conjugate or len(process) > 2 * SOME else mean.T,
            "log posterior": log_posterior,
            **_effects(effects),
            "unit effects' intervals": np.column_stack([units.lower.ravel("F"), units.upper.ravel("F")]),
        },
    }


def scores_part(engine: Engine, rows: Ints) -> Part:
    """The scores that the next decision would give these rows, at the hyperparameters in force."""
    design, data = engine.design, engine.data
    if design.cluster or data.changed_course:
        raise _Unchecked("The reference does not score clusters, or arms that have been closed or added.")
    _check_size(data)
    cache = PosteriorCache(design, engine.seed, data, engine.fit)
    posterior, e = cache.at(rows, True)
    if cache.fit is None:
        raise AceError("The model has too few outcomes to be fitted.")
    process = posterior.process
    first, told = len(process.sample.y), len(process.sample.y if process.completed is None else process.completed)
    cost = np.ones((len(rows), data.arms))
    if design.cost or design.arm_costs:
        cost = cost * list((design.arm_costs or {"": 0}).values()) + (data.cost[rows, None] if design.cost else 0)
    return {
        "kind": "scores",
        "model": _model(design.outcome_model, cache.fit["parameters"], process, Scaling(**cache.fit["scaling"]))
        | {"decides": True},
        "later": {
            "x": process.x[first:told],
            "arm": process.arm[first:told] + 1,
            "y": data.response(data.completed[first:told]),
        },
        "method": design.method_name,
        "pending": {"x": process.x[told:], "arm": process.arm[told:] + 1},
        "x": posterior.x,
        "target": _target(posterior.target),
        "e": None if design.assigns else e,
        "cost": cost,
        "c": design.c,
        "step": len(data.completed) + len(data.pending),
        "sign": design.sign,
        "ours": {"next decision": engine.scores(rows)[1]},
    }


def aipw_part(question: Question) -> Part:
    design, data, contrasts, effects = question
    if design.traits.counts_regret:
        return _bandit_part(question)
    _check_size(data)
    sequence = ESTIMATORS["sequence"].estimate(design, data, contrasts, 0.95)
    rows, fitted = randomised_rows(data), randomised_model(design, data)
    known, told = data.is_completed[rows], fitted.leave_one_out()[0]
    y, place = np.full(len(rows), np.nan), np.zeros(data.size)
    y[known], place[told] = data.response(rows[known]), np.arange(len(told)) + 1
    chances = [data.probabilities[row][data.arm[row]] if design.has_own_method else 1 for row in rows.tolist()]
    weighted = design.estimand != "ate" or design.weights is not None
    return _contrasts("aipw", question) | {
        "model": _fitted(design, fitted),
        "tuned": fitted.inference.parameters.get("tuned"),
        "points": fitted.scaling(data.x[rows]),
        "place": place[rows],
        "fitted_cluster": _clusters(data, told),
        "levels": data.response(told) - fitted.inference.sample.y,
        "units": {
            "x": data.x[rows],
            "arm": data.arm[rows] + 1,
            "y": y,
            "weight": known_weights(design, data.units(rows)) if weighted else np.ones(len(rows)),
            "cost": data.cost[rows],
            "cluster": _clusters(data, rows),
            "chance": chances,
            "period": data.source[rows],
        },
        "ours": _effects(effects) | {"confidence sequence": _effects(sequence)["interval"]},
    }


def _bandit_part(question: Question) -> Part:
    data, rows = question.data, randomised_rows(question.data)
    if data.x.shape[1]:
        raise _Unchecked("The reference has a bandit's weights only where there are no covariates.")
    rows = rows[data.is_completed[rows]]
    chances = [data.probabilities[row] for row in rows.tolist()]
    return _contrasts("adaptive aipw", question) | _outcomes(question, rows) | {"e": chances}


def least_squares_part(adjusts: bool, question: Question) -> Part:
    design, data = question[:2]
    _check_size(data)
    rows = np.array(with_contrasts(data, compared_rows(data, design.arms)))
    levels = [group[:, None] == np.unique(group)[1:] for group in (sources_of(data, rows.tolist()), data.stratum[rows])]
    x = data.x[rows] if adjusts else np.empty((len(rows), 0))
    inputs = {"x": x, "levels": np.hstack(levels), "cluster": _clusters(data, rows)}
    return _contrasts("least squares", question) | _outcomes(question, rows) | inputs


def pseudo_part(question: Question, unadjusted: bool) -> Part:
    """The pseudo-outcomes and, if the question is the `unadjusted` difference, its answer."""
    data, family = question.data, question.data.family
    _check_size(data)
    if type(family) not in _PSEUDO_OUTCOMES:
        raise _Unchecked("The reference does not know this type of outcome.")
    groups = [rows for rows in data.groups().values() if np.ptp(data.arm[rows])]
    rows = np.concatenate(groups)
    weighted = data.balance is not None and not isinstance(family, TimeToEvent)
    return _contrasts("pseudo-outcomes", question) | {
        "estimate": _PSEUDO_OUTCOMES[type(family)],
        "horizon": family.horizon,
        "served": getattr(family, "contrast", ()) or [-1] + [1] * (data.arms - 1),
        "values": data.values[rows],
        "arm": data.arm[rows] + 1,
        "weight": data.balance[rows] if weighted and data.balance is not None else np.ones(len(rows)),
        "group": np.repeat(np.arange(len(groups)), list(map(len, groups))),
        "ours": {"values": data.response(rows)} | (_effects(question.effects) if unadjusted else {}),
    }


def history_part(state: State) -> Part:
    """The prognostic score, whose ramps and penalties R takes as given."""
    history, data = history_of(state.history, state.roster.schema), state.data
    assert data.score is not None
    _check_limit(len(history.y), MOST_HISTORY, "units of history")
    x = data.x[_some(np.arange(data.size))]
    past = {"x": history.x, "y": history.y, "group": history.group, "score": data.score.settings()}
    return past | {"kind": "history", "units": x[:, :-1], "ours": {"prognostic score": x[:, -1]}}


_PARTS: dict[str, Callable[[Question], Part]] = {
    "model": model_part,
    "aipw": aipw_part,
    "difference": partial(least_squares_part, False),
    "ancova": partial(least_squares_part, True),
}
_PSEUDO_OUTCOMES: dict[type[Outcome], str] = {
    Count: "rate",
    Ordinal: "net benefit",
    TimeToEvent: "restricted mean",
    SurvivalAtHorizon: "survival",
    LogHazardRatio: "log hazard ratio",
}


def _outcomes(question: Question, rows: Ints) -> Part:
    data = question.data
    binary = not question.design.family.likelihood.conjugate
    return {"arm": data.arm[rows] + 1, "y": data.response(rows), "binary": binary, "ours": _effects(question.effects)}


def _check_size(data: Data) -> None:
    _check_limit(len(data.completed), MOST_OUTCOMES, "outcomes")


def _check_limit(count: int, most: int, what: str) -> None:
    try:
        check_limit(count, most, f"{what} for the reference in R")
    except AceError as reason:
        raise _Unchecked(reason) from None


def _fitted(design: Design, fitted: FittedModel) -> Part:
    inference = fitted.inference
    model = _model(design.outcome_model.for_estimates(), inference.parameters, inference.process, fitted.scaling)
    return model | {"tuned": inference.tuned if inference.parameters else None}


def _model(model: Model, parameters: Parameters, process: Process, scaling: Scaling) -> Part:
    """The hyperparameters, and the sample that the process was built on."""
    sample = process.sample
    source = np.zeros(len(sample.y)) if sample.source is None else sample.source
    found: Part = {
        "sample": {"x": sample.x, "arm": sample.arm + 1, "y": sample.y, "source": source, "sites": _sites(process)}
    }
    if "score" in parameters:
        centre, slope = parameters["score"]
        found["score"] = {"column": sum(scaling.columns[0]), "centre": centre, "slope": slope}
    if type(model) is JointGP and model.kernel is JointGP().kernel:
        terms = Terms.read(parameters["terms"])
        found |= {name: parameters[name] for name in ("point", "centre", "scale")}
        found |= {"terms": {"columns": terms.columns + 1, "v": terms.variances}}
        found |= {} if model.medians is None else {"medians": model.medians}
        return found | {"arms": sample.arms, "constant": sample.likelihood.mean_variance, "fitted_means": False}
    if type(model) is SeparateGP and model.settings() is not None:
        fixed = [vars(own) | {"rates": 1 / np.array(own.lengthscales)} for own in (model.fixed or {}).values()]
        arms = fixed or parameters["arms"]
        own = {name: [arm[name] for arm in arms] for name in ("mean", "variance", "rates", "noise")}
        return found | own | {"fitted_means": not fixed}
    raise _Unchecked("The reference has the joint and the paper's model, and this study's is a plug-in.")


def _sites(process: Process) -> Part | None:
    """The normal observations that stand in for the binary outcomes of its sample."""
    n = len(process.sample.y)
    return (
        None
        if process.completed is None
        else {"y": (process.factor @ process.residual)[:n], "noise": process.noise[:n]}
    )


def objective_of(inference: Inference, medians: Medians = None) -> tuple[JointLikelihood, TermSearch]:
    """What the default model's fit minimises, with the fitted terms."""
    sample, parameters = inference.sample, inference.parameters
    sample = replace(sample, y=(sample.y - parameters["centre"]) / parameters["scale"])
    objective = JointLikelihood(sample, JointGP().kernel, medians)
    search = TermSearch(sample.x, Terms.read(parameters["terms"]))
    objective.improve(np.array(parameters["point"]), search, 0, np.inf)  # It moves nothing, and finds any sites.
    return objective, search


def _contrasts(kind: str, question: Question) -> Part:
    matrix = question.contrasts.matrix
    return {
        "kind": kind,
        "contrasts": matrix,
        "bounds": np.column_stack(question.design.family.contrast_bounds(matrix)),
    }


def _target(target: Target) -> Part:
    return {"x": target.x, "weights": target.weights, "contrasts": target.contrasts}


def _effects(effects: list[Effect]) -> dict[str, Floats]:
    found = np.array([(effect.value, effect.se, effect.lower, effect.upper) for effect in effects])
    if effects[0].scale == "hazard-ratio":  # Its standard error is already that of the logarithm.
        found[:, [0, 2, 3]] = np.log(found[:, [0, 2, 3]])
    return {"estimate": found[:, 0], "standard error": found[:, 1], "interval": found[:, 2:]}


def _clusters(data: Data, rows: Ints) -> Ints:
    cluster = clusters_of(data, rows)
    return np.arange(len(rows)) if cluster is None else cluster


def _some(rows: Ints, otherwise: list[int] | None = None) -> Ints:
    rows = rows if len(rows) else np.sort(np.array(otherwise, np.intp))
    return rows[:: len(rows) // SOME + 1]
