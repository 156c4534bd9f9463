"""Which of a study's estimates R checks: each estimator's, for every outcome, comparison and scale."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ace_py.data.analysis_set import AnalysisSet, analysis_set
from ace_py.design.design import Design, one_against_the_rest
from ace_py.design.primary import why_unsuited
from ace_py.estimators.base import Estimator
from ace_py.estimators.registry import AIPW, estimator_named
from ace_py.gp.linalg import Floats, Ints
from ace_py.inference.effects import Contrasts, Effect, arm_values, estimates
from ace_py.inference.means import cluster_set, with_responses
from ace_py.inference.scales import SCALES
from ace_py.outcomes import Outcome, Pairwise
from ace_py.study.crosscheck.case import LEVEL, Part, ReferenceCase
from ace_py.study.crosscheck.estimators import FAMILIES, PARTS, clusters_part, figures, pseudo_part
from ace_py.study.crosscheck.paired import PAIRED_PARTS
from ace_py.study.estimates import MOST_NUMBERS, effects_within, secondary_effects, subgroups
from ace_py.study.events import State

_P_VALUES = ("p-value", "confidence sequence's p-value")
_SUBGROUPS = "R checks AIPW's by one covariate, for a continuous or binary outcome."


def add_estimates(case: ReferenceCase, state: State) -> None:
    design, tested = state.design, state.looks and state.design.primary_estimator
    for place, outcome in enumerate([design.outcome, *(design.secondary or ())]):
        if design.visits and not place:
            case.unchecked["the primary outcome's estimates"] = "The reference does not predict it from visits."
            continue
        endpoint = design.endpoint(outcome)
        # A scale with responses of its own is another analysis. Any other scale follows from the arms' means.
        for scale in ["difference", *filter(endpoint.family.on_scale, SCALES)]:
            family = endpoint.family.on_scale(scale) or endpoint.family
            for name in filter(_parts(design).__contains__, design.traits.estimators):
                details = [scale] * (scale != "difference") + [f"secondary outcome {place}"] * (place > 0)
                details += ["before allowing for the looks"] * (name == tested and not place)
                estimator = estimator_named(name, design)
                comparisons = _comparisons(state, family) if not estimator.unavailable(design) else []
                for number, (arms, contrasts) in enumerate(comparisons, 1):
                    label = ", ".join([name, *details] + [f"comparison {number}"] * (len(comparisons) > 1))
                    with case.noting(label):
                        analysis = analysis_set(design, state.data, outcome, arms)
                        _add_answers(case, label, state, estimator, analysis, contrasts, scale)
    others = [name for name in design.traits.estimators if name not in (*_parts(design), "sequence")]
    case.unchecked |= dict.fromkeys(others, "The reference lacks this estimator.")
    if design.secondary:
        case.add("secondary outcomes", _holm_part, state)


def _parts(design: Design) -> dict[str, Callable[[AnalysisSet, Floats], Part]]:
    return PAIRED_PARTS if design.traits.repeats else PARTS


def _comparisons(state: State, family: Outcome) -> list[tuple[Ints | None, Contrasts]]:
    """The contrasts that share their runs and their responses."""
    found = list(Contrasts.of(state.design).by_arms(state.data))
    if not family.pairwise:
        return found
    return [(arms, Contrasts([name], row[None])) for arms, own in found for name, row in zip(*own, strict=True)]


def _add_answers(
    case: ReferenceCase,
    label: str,
    state: State,
    estimator: Estimator,
    analysis: AnalysisSet,
    contrasts: Contrasts,
    scale: str,
) -> None:
    """The estimator's part, with the answers that the study itself gives."""
    design, (names, matrix) = state.design, contrasts
    wanted = {name: design.contrasts[name] for name in names}
    if design.margin:
        case.unchecked["p-values against the margin"] = "R checks those against no effect."
    answers = partial(
        estimates,
        replace(design, margin=None) if design.margin else design,
        state.data,
        LEVEL,
        contrasts=wanted,
        outcome=analysis.outcome,
    )
    effects, family = answers(estimator, scale=scale), analysis.family.on_scale(scale) or analysis.family
    if not all(np.isfinite(effect.se) for effect in effects):
        case.unchecked[label] = "Its standard error is still infinite."
        return
    if isinstance(family, Pairwise):
        served = one_against_the_rest(names[0], matrix[0])
        family = family if analysis.arms == 2 else replace(family, contrast=served)
        matrix = matrix / (-min(served) if family.logged else 1)
    part = _answered(case, label, estimator, analysis, family, matrix, effects)
    for name, each in SCALES.items():
        suits = each.logarithmic and not (
            why_unsuited(name, design.endpoint(analysis.outcome)) or family.on_scale(name)
        )
        if scale == "difference" and suits and np.any(part.get("weight_variance")):
            case.unchecked[f"{label}: {name}"] = "R does not have its variance from estimating the propensity."
        elif scale == "difference" and suits:
            with case.noting(f"{label}: {name}"):
                part["ours"] |= figures(answers(estimator, scale=name), f"{name}, ")
    if estimator is AIPW:
        sequence = figures(answers("sequence", scale=scale))
        part["ours"]["confidence sequence"] = sequence["interval"]
        part["ours"]["confidence sequence's p-value"] = sequence["p-value"]
        if scale == "difference" and not family.pairwise:
            part["ours"] |= figures(arm_values(estimator, analysis, LEVEL), "arm values, ")
    if isinstance(family, Pairwise) and (test := family.tested_by()):  # Its p-value comes from other responses.
        tested = _answered(case, f"{label}, log-rank", estimator, analysis, test, matrix, effects)
        p_values = {name: part["ours"].pop(name) for name in _P_VALUES if name in part["ours"]}
        case.add(f"{label}, log-rank", dict, tested | {"ours": p_values})
    if analysis.population_rows is not None and (by := _first_grouping(state)):
        if part["kind"] == "aipw" and not (family.pooled or design.margin):
            _add_subgroups(part, state, analysis, wanted, by)
        case.unchecked["other subgroups"] = _SUBGROUPS
    case.add(label, dict, part)


def _answered(
    case: ReferenceCase,
    label: str,
    estimator: Estimator,
    analysis: AnalysisSet,
    family: Outcome,
    matrix: Floats,
    effects: list[Effect],
) -> Part:
    """With the responses of this `family`. Whatever was made for the estimator gets a part of its own in the `case`."""
    given = analysis = with_responses(analysis, family, not estimator.needs_alike_arms)
    if analysis.group is not None and not estimator.counts_groups:
        given = cluster_set(analysis)
        case.add(f"{label}'s clusters", clusters_part, analysis, given)
    part = _parts(analysis.design)[estimator.name](given, matrix)
    if family.pooled:
        case.add(f"{label}'s pseudo-outcomes", pseudo_part, analysis, not estimator.needs_alike_arms)
    if given is not analysis:
        del part["ours"]["unit effects' intervals"]
        case.unchecked["units' effects"] = "They come from a model with an effect for each cluster, which R lacks."
    return part | {
        "contrasts": matrix,
        "bounds": np.column_stack(family.contrast_bounds(matrix)),
        "family": FAMILIES.get(type(family), "continuous"),
        "binary": not given.family.likelihood.conjugate,
        "range": np.ravel(family.contrast_bounds(np.ones((1, 1)))),
        "n": effects[0].n,
        "ours": part["ours"] | figures(effects),
    }


def _first_grouping(state: State) -> str | None:
    """The covariate with the fewest values, if it defines subgroups."""
    values = state.roster.all_values()[state.data.runs.row].T
    counts = {each.name: len(np.unique(own)) for each, own in zip(state.roster.schema.covariates, values, strict=True)}
    return min((name for name in counts if 1 < counts[name] <= MOST_NUMBERS), key=counts.__getitem__, default=None)


def _add_subgroups(part: Part, state: State, analysis: AnalysisSet, wanted: object, by: str) -> None:
    """If every arm has outcomes enough in each."""
    runs, groups = analysis.randomised, subgroups(state, by)[1]
    subgroup = np.argmax([among[runs.row] for among in groups.values()], axis=0)
    cells = np.unique(np.column_stack([subgroup * runs.arms + runs.arm, part["runs"]["cluster"]])[runs.known], axis=0)
    if np.bincount(cells[:, 0], minlength=len(groups) * runs.arms).min() < 2:
        part["unchecked"] = {"subgroups": f"A subgroup of {by!r} has too few outcomes."}
        return
    effects = effects_within(state, by, LEVEL, AIPW, "difference", wanted, analysis.outcome)
    part["runs"]["subgroup"] = subgroup + 1
    part["ours"] |= figures(list(effects), "subgroups, ")
    part["ours"]["subgroups, interaction"] = [effect.p_interaction for effect in effects[:: len(groups)]]


def _holm_part(state: State) -> Part:
    effects, missing = secondary_effects(state, LEVEL, None)
    blank = [np.nan] * (len(missing) * len(state.design.contrasts))
    p, adjusted = ([getattr(effect, name) for effect in effects] + blank for name in ("p_value", "p_holm"))
    return {"kind": "holm", "p": p, "ours": {"adjusted p-values": adjusted}}
