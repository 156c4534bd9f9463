"""Turns a problem and a user's settings into a design, and says which of the settings a simulation could not show."""

from collections.abc import Mapping, Sequence
from typing import Any

from ace_py.design.design import Design, known_settings, refusal
from ace_py.errors import AceError
from ace_py.estimators.registry import MODEL, AnyEstimator, estimator_named
from ace_py.outcomes import CONTINUOUS, outcome_named
from ace_py.simulation.metrics import Metrics
from ace_py.simulation.problems import KNOWN_PROPENSITY, AnyProblem, TableProblem
from ace_py.tables.cells import as_key
from ace_py.wording import function


def design_for(problem: AnyProblem, scenario: str, /, **settings: Any) -> Design:
    """The design with these settings, and the problem's own for the rest. Each setting must have an effect."""
    return designs_for(problem, scenario, [settings.pop("method", None)], settings)[0][0]


def designs_for(
    problem: AnyProblem,
    scenario: str,
    methods: Sequence[Any],
    settings: Mapping[str, Any],
    estimators: Sequence[AnyEstimator] = (None,),
    metrics: Metrics | None = None,
) -> list[tuple[Design, dict[str, str]]]:
    """Each method's design, and why it leaves out each given setting that it does. One that none takes is refused."""
    if not methods:
        raise AceError("methods is empty.")
    if "method" in (settings := known_settings(settings)):
        raise AceError("A simulation compares methods, so give methods= in place of method=.")
    found = [
        set_up(problem, scenario, {**settings, "method": method}, estimators, keeps_regret=True, metrics=metrics)
        for method in methods
    ]
    refuse_unused([unused for _, unused in found], given := {**own_columns(problem), **settings})
    on = [name for name, value in given.items() if not Design.is_off(name, value)]
    return [(design, {name: unused[name] for name in on if name in unused}) for design, unused in found]


def set_up(
    problem: AnyProblem,
    scenario: str,
    settings: Mapping[str, Any],
    estimators: Sequence[AnyEstimator] = (None,),
    keeps_regret: bool = False,
    metrics: Metrics | None = None,
) -> tuple[Design, dict[str, str]]:
    """The design with the settings that have an effect, and why each other setting has none.

    `simulate` keeps each unit's regret in every scenario, and so always uses `better`. A baseline does not.
    """
    settings = known_settings(settings)
    if settings.get("interims") is not None:
        raise refusal("interims", "A simulation runs every study to its end", "plan gives the sizes with planned looks")
    for name in ("scale", "events"):
        if not Design.is_off(name, settings.get(name)):
            raise refusal(name, "A simulation knows the truth only as a difference", "plan takes a hazard ratio")
    estimand = str(settings.get("estimand", "ate")).strip().casefold()
    values = {**problem.defaults(scenario, estimand), **own_columns(problem), **settings}
    keeps_regret = keeps_regret or any((metrics or {}).values())
    design, unused = Design.taking(
        scenario, values, lambda design: _unseen(problem, design, estimators, keeps_regret, metrics or {})
    )
    _check_against(problem, design)
    if isinstance(problem, TableProblem):
        design = design.for_columns([problem.columns[position] for position in problem.positions(design)])
    return design, unused


def own_columns(problem: AnyProblem) -> dict[str, str]:
    """A table's weights, costs and clusters, which count as settings that were given."""
    named = problem.named if isinstance(problem, TableProblem) else {}
    return {setting: named[setting] for setting in ("weights", "cost", "cluster") if setting in named}


def refuse_unused(unused: Sequence[Mapping[str, str]], settings: Mapping[str, Any]) -> None:
    """Raises for a setting that every one of these designs left unused."""
    for name, value in settings.items():
        # No propensity is a choice here, since the problem's own is the default.
        given = not Design.is_off(name, value) or name == "propensity"
        if given and all(name in each for each in unused):
            where = ", of a table's problem too" if name in ("weights", "cost", "cluster") else ""
            raise refusal(name, unused[0][name], f"Leave it out{where}")


def _unseen(
    problem: AnyProblem,
    design: Design,
    estimators: Sequence[AnyEstimator],
    keeps_regret: bool,
    metrics: Metrics,
) -> dict[str, str]:
    """The settings that a live study would honour, but that can change no figure of this simulation."""
    unseen = dict.fromkeys(
        ("id", "missing", "outcome", "event", "exposure", "secondary", "allowed", "visits", "received"),
        f"A simulation reads no table ({function('ace.table_problem')} does)",
    )
    bandit, plugged = design.traits.counts_regret, design.has_own_method
    # A metric rests on the model and the estimand.
    chosen = [estimator_named(each, design) for each in estimated_by(design, estimators)]
    chosen += [MODEL] * (any(metrics.values()) or design.allocator.seeks_best)
    read = {setting for each in chosen for setting in each.reads(design)}
    unseen["level"] = "A baseline's intervals are at 95%"
    if None not in estimated_by(design, estimators):
        unseen["estimator"] = "This simulation does not use the design's own estimator"
    if "tolerance" not in design.allocator.takes:
        unseen["tolerance"] = "It changes neither this method's runs nor its pick"
    if design.allocator.seeks_best and not estimated_by(design, estimators):
        unseen["contrasts"] = "A search for the best arm is judged by its pick"
    if "power" not in metrics:
        unseen["margin"] = "Only the metric 'power' tests the effect"
    if not isinstance(problem, TableProblem):
        unnamed = f"The problem {problem.name!r} has no named columns, as one from {function('ace.table_problem')} has"
        unseen |= dict.fromkeys(("covariates", "weights", "cost", "strata", "cluster"), unnamed)
    if not (keeps_regret or plugged or design.traits.seeks_outcomes or design.allocator.seeks_best):
        unseen["better"] = f"The {design.scenario!r} scenario aims at precision, whichever outcomes are better"
    if not (plugged or chosen or (design.allocator.fits and not design.traits.seeks_outcomes)):
        aims = "This simulation estimates no effect"
        unseen = dict.fromkeys(("estimand", "trim", "weights", "contrasts"), aims) | unseen
    bare = not plugged and bandit and (not problem.has_covariates or design.covariates == ())
    if bare:
        unseen["refit_growth"] = "A bandit with no covariates takes in each outcome as it comes"
    # Without covariates, only the lecture's plain rule for a continuous outcome differs from the default.
    decides = design.warms_up and (design.outcome_model.is_the_papers or not bare)
    if not (decides or "model" in read):
        unseen["model"] = f"Neither the method {design.method_name!r} nor the estimator would use it on this problem"
    if design.allocator.has_fixed_chances and "covariates" not in read:
        unseen.setdefault("covariates", "Neither random assignment nor the estimator looks at covariates")
    return unseen


def estimated_by(design: Design, estimators: Sequence[AnyEstimator]) -> list[AnyEstimator]:
    """Targeting is judged by its total effect, and a bandit's default estimator needs a floor.

    A search for the best arm is judged by its pick, unless an estimator is named.
    """
    if design.traits.counts_total_effect:
        return []
    if design.allocator.seeks_best:
        return [name for name in estimators if name]
    return [name for name in estimators if name or not design.traits.counts_regret or design.floor]


def _check_against(problem: AnyProblem, design: Design) -> None:
    """Refuses settings that name what the problem does not have."""
    own, named = list(map(as_key, problem.arms)), problem.named if isinstance(problem, TableProblem) else {}
    arms = list(map(as_key, design.arms))
    if len(arms) != len(own) or any(arm in own and arm != was for arm, was in zip(arms, own, strict=True)):
        raise AceError(
            f"The problem {problem.name!r} has the arms {', '.join(problem.arms)}. arms= can only rename them, in that "
            "order. To compare them in another way, use contrasts=."
        )
    columns = problem.outcome_columns if isinstance(problem, TableProblem) else ()
    for name, arm, column in zip(design.arms, arms, columns, strict=False):
        if arm != as_key(column) and arm in map(as_key, columns):
            raise AceError(
                f"The arm {name!r} would take its outcomes from the column {column!r}. The problem {problem.name!r} "
                f"has the outcomes {', '.join(columns)}, in that order. Name the arms so, or reorder its outcomes."
            )
    if design.family.pairwise and not design.contrast_matrix[:, 0].all():
        raise AceError(f"A simulation knows ordinal effects only against the first arm, {design.arms[0]!r}.")
    drawn = outcome_named(problem.outcome_type)
    if outcome_named(design.outcome_type) not in (drawn, drawn if drawn.pooled else CONTINUOUS):
        raise AceError(
            f"The outcomes of the problem {problem.name!r} are not {design.family.name}, so outcome_type cannot be."
        )
    defaults = problem.defaults(design.scenario, design.estimand_name)
    for setting in ("weights", "cost", "propensity", "cluster"):
        column = getattr(design, setting)
        if setting == "propensity" and column == KNOWN_PROPENSITY and setting in defaults:
            continue
        if isinstance(column, str) and as_key(column) != as_key(named.get(setting, "")):
            raise AceError(
                f"The problem {problem.name!r} has no {setting} column {column!r}. A table's is named when its "
                f"problem is made: {function('ace.table_problem')}(..., {setting}={column!r})."
            )
    if isinstance(problem, TableProblem):
        if design.cluster and design.chooses:
            raise AceError(
                "A simulation counts units, and a pool is asked for whole clusters. With cluster, simulate 'arrivals'."
            )
        for name in (*(design.covariates or ()), *(design.strata or ())):
            if as_key(name) not in map(as_key, problem.covariates):
                have = ", ".join(problem.covariates) or "none"
                raise AceError(f"The problem {problem.name!r} has no covariate {name!r}. It has: {have}.")
