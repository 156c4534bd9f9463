"""The parts of a case that check a study's estimates, on every scale, in subgroups and after planned looks."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ace_py.data.data import Data
from ace_py.data.sources import sources_of
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.estimators.aipw import clusters_of, randomised_model
from ace_py.estimators.analysed import analysed_rows, compared_rows, lags, randomised_rows
from ace_py.estimators.bandit import aipw_of
from ace_py.estimators.base import Estimator
from ace_py.estimators.model import fitted_model
from ace_py.estimators.registry import ESTIMATORS
from ace_py.gp.linalg import Floats, Ints
from ace_py.gp.process import Process
from ace_py.inference.effects import Contrasts, Effect, estimates
from ace_py.inference.looks import tests_of
from ace_py.inference.monitoring import information_reached
from ace_py.inference.scales import SCALES
from ace_py.outcomes import (
    Binary,
    Count,
    LogHazardRatio,
    LogOddsRatio,
    LogRank,
    Ordinal,
    Outcome,
    SurvivalAtHorizon,
    TimeToEvent,
)
from ace_py.study.crosscheck.case import SOME, Part, ReferenceCase, check_size, some
from ace_py.study.crosscheck.models import fit_figures, fitted_part, order_of, sites_of, weighting_of
from ace_py.study.estimates import (
    MOST_NUMBERS,
    about,
    effects_by,
    effects_within,
    secondary_effects,
    subgroups,
)
from ace_py.study.events import State
from ace_py.tables.history import history_of
from ace_py.version import __version__

MOST_HISTORY = 20_000
_LEVEL = 0.95
_EVENTS = {"assign": 1, "tell": 2, "update": 2, "amend": 2, "exclude": 3, "reinstate": 4}
_DECISIONS = {"continue": 0, "efficacy": 1, "futility": -1, "harm": -2}
_SUBGROUPS = "R checks AIPW's by one covariate, for a continuous or binary outcome with the same arms throughout."


class Question(NamedTuple):
    """What an estimator was given, and the study's answer. The data may be a view, such as one row for each cluster."""

    design: Design
    data: Data
    contrasts: Contrasts
    effects: list[Effect]


class _Witness(Estimator):
    """A plug-in that answers as a built-in estimator does, and keeps what it was `asked`."""

    def __init__(self, estimator: Estimator) -> None:
        self._estimator, self.name = estimator, estimator.name
        self.counts_groups, self.needs_alike_arms = estimator.counts_groups, estimator.needs_alike_arms
        self.asked: dict[tuple[str, ...], list[tuple[Design, Data, Contrasts]]] = {}

    def estimate(self, design: Design, data: Data, contrasts: Contrasts, level: float) -> list[Effect]:
        effects = self._estimator.estimate(design, data, contrasts, level)
        self.asked.setdefault(tuple(contrasts.names), []).append((design, data, contrasts))
        return effects


def add_estimates(case: ReferenceCase, state: State) -> None:
    design, data = state.design, state.data
    for place, outcome in enumerate(design.endpoints):
        view = about(state, outcome)
        # A scale with responses of its own is another analysis. Any other scale follows from the arms' means.
        for scale in ["difference", *filter(view.design.family.on_scale, SCALES)]:
            for name in design.traits.estimators:
                if name in _PARTS and not ESTIMATORS[name].unavailable(view.design, view.data):
                    details = [scale] * (scale != "difference") + [f"secondary outcome {place}"] * (place > 0)
                    details += ["before allowing for the looks"] * (name == "aipw" and bool(view.looks))
                    label = ", ".join([name, *details])
                    with case.noting(label):
                        _add_answers(case, label, view, name, scale)
    if design.secondary:
        case.add("secondary outcomes", _holm_part, state)
    for number, name in enumerate(design.contrast_names if state.looks else [], 1):
        case.add("looks" + f", comparison {number}" * (len(design.contrasts) > 1), _looks_part, state, name)
    if data.units.score is not None:
        case.add("history", _history_part, state)
    plug_ins = [name for name in ("estimand", "propensity") if not isinstance(getattr(design, name), str | None)]
    case.unchecked |= {f"the plug-in {name}": "R takes its results as given." for name in plug_ins}
    case.add("units analysed", _units_part, state)
    if data.x.shape[1]:
        case.unchecked["the coding of covariates"] = "R takes them from the study, as columns of numbers."
    if data.probabilities:
        case.unchecked["the randomisation test"] = "It replays the design, which R does not."
    case.unchecked["draws and policies"] = "R checks the posterior from which they come."


def _add_answers(case: ReferenceCase, label: str, state: State, estimator: str, scale: str) -> None:
    """A part for each view of the data that the estimator is given, with the answers that the study itself gives."""
    design, family, witness = state.design, state.design.family, _Witness(ESTIMATORS[estimator])
    if not (design.traits.counts_regret and estimator == "aipw"):  # That needs no large matrix.
        check_size(len(state.data.completed))
    estimates(design, state.data, estimator=witness, scale=scale)
    answers, ratios = estimates(design, state.data, estimator=estimator, scale=scale), []
    for name, each in SCALES.items():
        if scale == "difference" and each.logarithmic and not (each.unavailable(design) or family.on_scale(name)):
            with case.noting(f"{label}: {name}"):
                ratios += estimates(design, state.data, estimator=estimator, scale=name)
    for number, (names, views) in enumerate(witness.asked.items(), 1):
        name = label + f", comparison {number}" * (len(witness.asked) > 1)
        effects = [each for each in answers if each.contrast in names]
        if not all(np.isfinite(effect.se) for effect in effects):
            case.unchecked[name] = "Its standard error is still infinite."
            continue
        question, own = Question(*views[0], effects), [each for each in ratios if each.contrast in names]
        part = _answered(case, name, state, estimator, question)
        for ratio in dict.fromkeys(each.scale for each in own):
            if np.any(part.get("weight_variance")):
                case.unchecked[f"{name}: {ratio}"] = "R does not have its variance from estimating the propensity."
            else:
                part["ours"] |= _figures([each for each in own if each.scale == ratio], f"{ratio}, ")
        if len(views) > 1:  # Its p-value comes from other responses.
            p = part["ours"].pop("p-value")
            if part["kind"] == "pseudo-outcomes" and np.count_nonzero(question.contrasts.matrix) == 2:
                part["ours"]["log-rank p-value"] = p
            else:
                test = _answered(case, f"{name}, log-rank", state, estimator, Question(*views[1], effects))
                case.add(f"{name}, log-rank", dict, test | {"ours": {"p-value": p}})
        if state.data.units.given_population is None and (by := _first_grouping(state)):
            if part["kind"] == "aipw" and question.data is state.data and not family.pooled:
                _add_subgroups(part, state, by)
            case.unchecked["other subgroups"] = _SUBGROUPS
        case.add(name, dict, part)


def _answered(case: ReferenceCase, name: str, state: State, estimator: str, question: Question) -> Part:
    """The estimator's part. Responses that were made for it get a part of their own in the `case`."""
    design, data, matrix = state.design, question.data, question.contrasts.matrix
    of_clusters = design.cluster and not ESTIMATORS[estimator].counts_groups
    levels = np.ptp(data.source[data.completed]) or design.cluster or design.strata or lags(data)
    plain = estimator == "difference" and not levels
    if of_clusters and not design.family.pooled:
        case.add(f"{name}'s clusters", _clusters_part, state, data)
    if data.family.pooled and estimator == ("aipw" if design.cluster else "model"):
        case.add(f"{name}'s pseudo-outcomes", _pseudo_part, question)
    part = _pseudo_part(question) if data.family.pooled and plain else _PARTS[estimator](question)
    if of_clusters:  # A cluster trial refuses them.
        del part["ours"]["unit effects' intervals"]
    family = (design.family.on_scale(question.effects[0].scale) or design.family) if of_clusters else data.family
    return part | {
        "contrasts": matrix,
        "bounds": np.column_stack(family.contrast_bounds(matrix)),
        "family": _FAMILIES.get(type(family), "continuous"),
        "range": np.ravel(family.contrast_bounds(np.ones((1, 1)))),
        "n": question.effects[0].n,
        "ours": part.get("ours", {}) | _figures(question.effects),
    }


def _figures(effects: list[Effect], prefix: str = "") -> dict[str, Floats]:
    found = np.array([(effect.value, effect.lower, effect.upper, effect.se, effect.p_value) for effect in effects])
    if SCALES[effects[0].scale].logarithmic:  # Its standard error is already that of the logarithm.
        with np.errstate(divide="ignore"):
            found[:, :3] = np.log(found[:, :3])
    figures = {"estimate": found[:, 0], "standard error": found[:, 3], "interval": found[:, 1:3]}
    figures |= {} if effects[0].estimand == "mean" else {"p-value": found[:, 4]}
    return {prefix + name: values for name, values in figures.items()}


def _first_grouping(state: State) -> str | None:
    """The covariate with the fewest values, if it defines subgroups."""
    values = state.roster.all_values()[list(state.data.enrolled)].T
    counts = {each.name: len(np.unique(own)) for each, own in zip(state.roster.schema.covariates, values, strict=True)}
    return min((name for name in counts if 1 < counts[name] <= MOST_NUMBERS), key=counts.__getitem__, default=None)


def _add_subgroups(part: Part, state: State, by: str) -> None:
    """Of those in which every arm has outcomes enough."""
    data, rows, arms = state.data, randomised_rows(state.data), len(state.design.arms)
    groups = subgroups(state, by)[1]
    counts = [
        len(set(_clusters(data, rows)[among[rows] & data.is_completed[rows] & (data.arm[rows] == arm)]))
        for among in groups.values()
        for arm in range(arms)
    ]
    if min(counts) < 2:
        part["unchecked"] = {"subgroups": f"A subgroup of {by!r} has too few outcomes."}
        return
    effects = effects_within(state, by, _LEVEL, "aipw", None)
    part["units"]["subgroup"] = np.argmax([among[rows] for among in groups.values()], axis=0) + 1
    part["ours"] |= _figures(list(effects), "subgroups, ")
    part["ours"]["subgroups, interaction"] = [effect.p_interaction for effect in effects[:: len(groups)]]


def model_part(question: Question) -> Part:
    design, data, (_, matrix), _ = question
    fitted = fitted_model(design, data)
    process, population = fitted.inference.process, data.units.population()
    model, (everyone, few) = fitted_part(design, data, fitted), fitted.targets(matrix)
    rows, told = some(np.arange(len(population))), fitted.leave_one_out()[0]
    mean, covariance = process.predict(everyone.x[rows])
    units = fitted.unit_effects(population.x[rows], _LEVEL, matrix)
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
        "x": data.x,
        "rows": told + 1,
        "standardise": design.outcome_model.for_estimates().standardises,
        "everyone": {"x": everyone.x},
        "weighting": weighting_of(design, data, population, compared_rows(design, data)),
        "few": {"x": few.x, "weights": few.weights} if stand_ins else None,
        "some": everyone.x[rows],
        "responses": data.response(told),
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


def _aipw_part(question: Question) -> Part:
    design, data, contrasts, _ = question
    answers = aipw_of(design, data)
    sequence = _figures(answers.sequence(_LEVEL, contrasts))
    ours = {"confidence sequence": sequence["interval"], "confidence sequence's p-value": sequence["p-value"]}
    if not data.family.pairwise and question.effects[0].scale == "difference":
        ours |= _figures(answers.arm_values(_LEVEL), "arm values, ")
    return (_bandit_inputs if design.traits.counts_regret else _efficient_inputs)(design, data) | {"ours": ours}


def _efficient_inputs(design: Design, data: Data) -> Part:
    rows, fitted = randomised_rows(data), randomised_model(design, data)
    known, told = data.is_completed[rows], fitted.leave_one_out()[0]
    y, place = np.full(len(rows), np.nan), np.zeros(len(data.units))
    y[known], place[told] = data.response(rows[known]), np.arange(len(told)) + 1
    chances = [data.probabilities[row][data.arm[row]] if data.decisions.own_rule else 1 for row in rows.tolist()]
    return {
        "kind": "aipw",
        "model": fitted_part(design, data, fitted),
        "tuned": fitted.inference.parameters.get("tuned"),
        "points": fitted.scaling(data.x[rows]),
        "place": place[rows],
        "estimate": _PSEUDO_OUTCOMES.get(type(data.family)),
        "horizon": data.family.horizon,
        "fitted_cluster": _clusters(data, told),
        "levels": data.response(told) - fitted.inference.sample.y,
        "weighting": weighting_of(design, data, data.units.take(rows), []),
        "units": {
            "x": data.units.compression(data.x[rows]),
            "arm": data.arm[rows] + 1,
            "y": y,
            "values": data.values[rows],
            "cost": data.units.cost[rows],
            "cluster": _clusters(data, rows),
            "chance": chances,
            "period": data.source[rows],
        },
    }


def _bandit_inputs(design: Design, data: Data) -> Part:
    assigned = randomised_rows(data)
    (steps,) = np.nonzero(data.is_completed[assigned])
    rows = assigned[steps]
    return _outcomes(data, rows) | {
        "kind": "adaptive aipw",
        "e": [data.probabilities[row] for row in rows.tolist()],
        "x": data.units.compression(data.x[rows]),
        "decision": steps + 1,
        "assigned": {"arm": data.arm[assigned] + 1, "awaited": np.isin(assigned, list(data.pending))},
    }


def _least_squares_part(adjusts: bool, question: Question) -> Part:
    design, data = question[:2]
    rows = np.array(compared_rows(design, data))
    sources, strata = (
        each[:, None] == np.unique(each)[1:] for each in (sources_of(data, rows.tolist()), data.units.stratum[rows])
    )
    x, levels = (
        data.x[rows] if adjusts else np.empty((len(rows), 0)),
        np.hstack([sources, strata - strata.mean(axis=0)]),
    )
    unchecked = {"whether an arm lags": "R takes it as given."} if data.pending else {}
    found = {"kind": "least squares", "x": x, "levels": levels, "cluster": _clusters(data, rows)}
    return found | _outcomes(data, rows) | {"order": order_of(data, rows), "awaits": lags(data), "unchecked": unchecked}


def _pseudo_part(question: Question) -> Part:
    design, data, family = question.design, question.data, question.data.family
    if type(family) not in _PSEUDO_OUTCOMES:
        raise AceError("The reference has no pseudo-outcomes of this kind.")
    groups = [rows for rows in data.groups().values() if np.ptp(data.arm[rows])]
    by_arm = [{str(arm): data.values[own[data.arm[own] == arm]] for arm in set(data.arm[own])} for own in groups]
    if family.logged and any(map(family.unready, by_arm[1:])):
        raise AceError("A small added source has no finite ratio of its own.")
    rows = np.concatenate(groups)
    weighted = data.balance is not None and not isinstance(family, TimeToEvent)
    return {
        "kind": "pseudo-outcomes",
        "estimate": _PSEUDO_OUTCOMES[type(family)],
        "horizon": family.horizon,
        "served": getattr(family, "contrast", ()) or [-1] + [1] * (data.arms - 1),
        "values": data.values[rows],
        "arm": data.arm[rows] + 1,
        "weighting": weighting_of(design, data, data.units.take(rows), data.completed) if weighted else None,
        "assigns": design.assigns,
        "group": np.repeat(np.arange(len(groups)), list(map(len, groups))),
        "ours": {"values": data.response(rows)},
    }


def _units_part(state: State) -> Part:
    """Each unit's arm and outcome as the estimators have them, beside the journal's entries about it."""
    design, data = state.design, state.data
    if data.added or data.changed_course:
        raise AceError("Where units were added or the arms changed, R takes from the study which units count.")
    entries = state.journal.entries[: state.position]
    facts = [
        (_EVENTS[each.kind], each.fields) for each in entries if each.kind in _EVENTS and "name" not in each.fields
    ]
    table = [(event, own["row"], own.get("arm", np.nan), own.get("outcome", np.nan)) for event, own in facts]
    event, row, arm, outcome = np.array(table, float).T
    rows, ours = analysed_rows(design, data), np.full((2, len(data.units)), np.nan)
    ours[:, rows] = data.arm[rows] + 1, data.values[rows, 0]
    found = {"event": event, "row": row + 1, "arm": arm + 1, "outcome": outcome, "size": len(data.units)}
    return found | {"kind": "units", "ours": {"arms": ours[0], "outcomes": ours[1]}}


def _clusters_part(state: State, clusters: Data) -> Part:
    design, data = state.design, state.data
    rows = compared_rows(design, data)
    members = {"x": data.x[rows], "y": data.response(rows), "cluster": data.units.cluster[rows]}
    ours = {"covariates": clusters.x[: clusters.size], "outcomes": clusters.response(np.arange(clusters.size))}
    population = data.units.population()
    return members | {
        "kind": "clusters",
        "weighting": weighting_of(design, data, data.units.take(rows), []),
        "population": {"cluster": population.cluster, "weighting": weighting_of(design, data, population, [])},
        "ours": ours | {"weights": clusters.population_units().weight},
    }


def _holm_part(state: State) -> Part:
    effects, missing = secondary_effects(state, effects_by)
    blank = [np.nan] * (len(missing) * len(state.design.contrasts))
    p, adjusted = ([getattr(effect, name) for effect in effects] + blank for name in ("p_value", "p_holm"))
    return {"kind": "holm", "p": p, "ours": {"adjusted p-values": adjusted}}


def _looks_part(state: State, name: str) -> Part:
    """A contrast's tests, each from the plain estimate at its time; and the estimate that allows for them."""
    design, data, tests = state.design, state.data, tests_of(name, state.looks)
    if not tests or any(np.isnan(test.z) for test in tests):
        raise AceError("No test of this contrast was logged.")
    wanted, row = {name: design.contrasts[name]}, design.contrast_matrix[design.contrast_names.index(name)]
    last = {entry.fields["look"]: entry for entry in state.journal.entries[: state.position] if entry.kind == "look"}
    past, plain, outcomes = State(state.journal, state.first_design), [], []
    for test in tests:
        if last[test.look].version != __version__:
            raise AceError("Another version of ACE took a look, by its own rules.")
        past.catch_up(last[test.look].number)
        plain += estimates(past.design, past.data, estimator="aipw", contrasts=wanted)
        own = [row for row in past.data.completed if row in past.data.probabilities]
        outcomes.append(np.bincount(past.data.arm[own], minlength=data.arms))
    times = {"information": [test.information for test in tests], "spending": [test.spending_time for test in tests]}
    ours: Part = {
        "z": [test.z for test in tests],
        "efficacy bounds": [test.efficacy_bound for test in tests],
        "futility bounds": [test.futility_bound for test in tests],
        "decisions": [_DECISIONS[test.decision] for test in tests],
    }
    final, unchecked = [state.looks[test.look - 1].final for test in tests], dict[str, str]()
    part = times | _plain(plain) | {"kind": "looks", "final": final, "ours": ours, "unchecked": unchecked}
    if data.changed_course or isinstance(design.family, TimeToEvent):
        unchecked["the looks' information"] = "R takes it as given for times to an event, and after an arm has closed."
    else:
        part |= {"outcomes": outcomes, "budget": design.budget, "contrast": row}
        ours |= {"information": times["information"], "spending times": times["spending"]}
    if any(final):
        unchecked["the final look's spending time"] = "R takes it as given."
    if tests[-1].settled or final[-1] or last[tests[-1].look].number > _last_change(state):
        now = _plain(estimates(design, data, estimator="aipw", contrasts=wanted))
        part |= {"now": now | {"information": information_reached(design, data, row)}}
        ours |= _figures(effects_by(state, estimator="aipw", contrasts=wanted), "after stopping, ")
        del ours["after stopping, standard error"]
    else:
        unchecked["the estimate between looks"] = "R checks the allowance for the looks just after one, or at the end."
    bounds = np.ravel(design.family.contrast_bounds(row[None]))
    return part | {"bounds": bounds, "interims": design.interims, "tests": len(design.contrasts), "sign": design.sign}


def _last_change(state: State) -> int:
    """The last entry that did more than enrol a unit or log a look."""
    entries = state.journal.entries[: state.position]
    return max(entry.number for entry in entries if entry.kind not in ("look", "arrivals", "assign", "key"))


def _plain(effects: list[Effect]) -> Part:
    return {name: [getattr(effect, name) for effect in effects] for name in ("value", "se", "df")}


def _history_part(state: State) -> Part:
    history, data = history_of(state.history, state.roster.schema), state.data
    assert data.units.score is not None
    check_size(len(history.y), MOST_HISTORY, "units of history")
    x = data.x[some(np.arange(len(data.units)))]
    past = {"x": history.x, "y": history.y, "group": history.group, "score": data.units.score.settings()}
    unchecked = {"the prognostic score's ramps and penalties": "R takes them as given."}
    return past | {
        "kind": "history",
        "units": x[:, :-1],
        "unchecked": unchecked,
        "ours": {"prognostic score": x[:, -1]},
    }


_PARTS: dict[str, Callable[[Question], Part]] = {
    "model": model_part,
    "aipw": _aipw_part,
    "difference": partial(_least_squares_part, False),
    "ancova": partial(_least_squares_part, True),
}
_FAMILIES: dict[type[Outcome], str] = {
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


def _outcomes(data: Data, rows: Ints) -> Part:
    return {"arm": data.arm[rows] + 1, "y": data.response(rows), "binary": not data.family.likelihood.conjugate}


def _clusters(data: Data, rows: Ints) -> Ints:
    cluster = clusters_of(data, rows)
    return np.arange(len(rows)) if cluster is None else cluster
