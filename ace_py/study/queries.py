"""Everything that can be asked of a study without changing it."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, islice
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

from ace_py import checks
from ace_py.data import STAGES, UNKNOWN_ARM
from ace_py.errors import AceError, notify
from ace_py.estimators.aipw import aipw_of, not_randomised
from ace_py.estimators.ascertainment import without_a_time
from ace_py.estimators.base import Effect
from ace_py.estimators.best_arm import ArmBeliefs, arm_beliefs, expected_outcomes
from ace_py.estimators.draws import posterior_draws
from ace_py.estimators.follow_up import warn_of_losses
from ace_py.estimators.model import FittedModel
from ace_py.estimators.pseudo import check_follow_up
from ace_py.estimators.randomisation import RandomisationTest, randomisation_test
from ace_py.estimators.registry import AnyEstimator, estimates, estimator_named, units_needed
from ace_py.estimators.scales import scale_named
from ace_py.estimators.subgroups import SubgroupEffect, subgroup_effects
from ace_py.maths.linalg import Floats
from ace_py.periods import among_open_arms
from ace_py.scenarios import SCENARIOS
from ace_py.study.events import State, event_of, in_log
from ace_py.study.history import summary
from ace_py.study.intake import labels
from ace_py.study.looks import allowing_for_looks
from ace_py.study.results import outcome_columns
from ace_py.study.secondary import about, secondary_effects
from ace_py.study.subgroups import subgroups
from ace_py.tables.covariates import Covariate
from ace_py.tables.table import Table

Columns = dict[str, Any]

MODEL_BESIDE_A_BANDIT = 1000
"""Outcomes up to which a Gaussian process is quick enough to fit without being asked for."""


def estimate(
    state: State, contrast: Any, level: float, estimator: AnyEstimator, scale: str | None = None, outcome: Any = None
) -> Effect:
    if (view := about(state, outcome)) is not state:
        return _with_holm(state, [estimate(view, contrast, level, estimator, scale)], estimator)[0]
    _warn(state)
    design = state.design
    names = design.contrast_names
    if contrast is None and len(names) > 1:
        raise AceError(f"Name one contrast of {', '.join(map(repr, names))}, or use estimates() for them all.")
    if contrast is not None and contrast not in names:
        (wanted,) = checks.contrasts([contrast], design.arms).values()
        matches = [name for name, coefficients in design.contrasts.items() if coefficients == wanted]
        if not matches:
            return effects_by(state, level, estimator, [contrast], scale)[0]
        contrast = matches[0]
    if (state.data.changed_course or design.family.pooled) and contrast is not None:  # Other arms may not be ready.
        return effects_by(state, level, estimator, {contrast: design.contrasts[contrast]}, scale)[0]
    return effects_by(state, level, estimator, scale=scale)[0 if contrast is None else names.index(contrast)]


def effects_on(state: State, /, outcome: Any = None, **arguments: Any) -> list[Effect]:
    """`effects_by` for the named outcome, with the warnings that go with its estimates."""
    view = about(state, outcome)
    _warn(view)
    return effects_by(view, **arguments)


def _warn(state: State) -> None:
    design, data = state.design, state.data
    warn_of_losses(*among_open_arms(design, data))
    if data.completed and isfinite(design.family.horizon) and (untimed := without_a_time(data)):
        notify(
            f"{len(untimed)} enrolled units have no time for {design.outcome!r} yet. If only events are told, "
            "survival looks too short. Tell each with its time so far, or until it was withdrawn, and an event of 0."
        )


def _with_holm(state: State, effects: list[Effect], estimator: AnyEstimator) -> list[Effect]:
    """A secondary outcome's effects. Those that are in the family of `secondary_effects` gain their adjustment."""
    family = (
        secondary_effects(state, partial(effects_by, estimator=estimator))[0]
        if effects[0].scale == "difference"
        else []
    )
    adjusted = {(each.outcome, each.contrast, each.estimator): each.p_holm for each in family}
    return [
        replace(each, p_holm=adjusted.get((each.outcome, each.contrast, each.estimator), np.nan)) for each in effects
    ]


def effects_by(
    state: State,
    level: float = 0.95,
    estimator: AnyEstimator = None,
    contrasts: Any = None,
    scale: str | None = None,
) -> list[Effect]:
    """The design's contrasts, unless others are given, by one estimator."""
    given = state.data.population is not None
    default = "model" if given else "aipw" if state.design.interims else None
    chosen = estimator_named(default if estimator is None else estimator, state.design)
    if given and chosen.about_enrolled:
        raise AceError(
            f"The {chosen.name!r} estimator is about the enrolled units, so it cannot honour the study's population. "
            "Only the model reaches units that were never enrolled."
        )
    return allowing_for_looks(state, estimates(state.design, state.data, level, chosen, contrasts, scale), contrasts)


def effects_within(
    state: State, by: str, level: float, estimator: AnyEstimator, scale: str | None, contrasts: Any = None
) -> list[SubgroupEffect]:
    """Within each subgroup of a covariate, by one estimator: by default AIPW, where the study randomises."""
    design, data, level = state.design, state.data, checks.level(level)
    if data.population is not None:
        raise AceError(
            "Subgroups are of the study's own units, so they cannot honour its population. Use unit_effects."
        )
    randomised = data.probabilities and not not_randomised(design)
    chosen = estimator_named("aipw" if estimator is None and randomised else estimator, design)
    if reason := chosen.unavailable(design, data):
        raise AceError(reason)
    scale = scale_named(scale, design).name
    return subgroup_effects(*subgroups(state, by), partial(estimates, design, data, level, chosen, contrasts, scale))


def all_effects(
    state: State,
    level: float,
    estimator: AnyEstimator,
    scale: str | None = None,
    by: str | None = None,
    outcome: Any = None,
) -> list[Effect]:
    """Of the named outcome. With no outcome, scale or subgroups named, the secondary outcomes follow the primary."""
    view = about(state, outcome)
    effects = _by_each_estimator(view, level, estimator, scale, by)
    if by is not None or (view is state and (outcome is not None or scale is not None)):
        return effects
    if view is not state:
        return _with_holm(state, effects, estimator)
    others, reasons = secondary_effects(state, partial(effects_by, level=level, estimator=estimator))
    for name, reason in reasons.items():
        notify(f"There is no estimate for {name!r}. {reason}")
    for name in dict.fromkeys(effect.outcome for effect in others):
        _warn(about(state, name))
    return effects + others


def _by_each_estimator(
    state: State, level: float, estimator: AnyEstimator, scale: str | None, by: str | None
) -> list[Effect]:
    """By the named estimator; or else by the default, and then by each other one that applies."""
    _warn(state)
    if by is not None:
        return list(effects_within(state, by, level, estimator, scale))
    effects = effects_by(state, level, estimator, scale=scale)
    if estimator is not None:
        return effects
    design, skipped = state.design, {effects[0].estimator}
    if design.cost and design.arm_costs:  # The arms' shares then follow the units' costs, which biases these.
        skipped |= {"difference", "ancova"}
    if len(state.data.completed) > MODEL_BESIDE_A_BANDIT:
        skipped.add("model")
    for name in design.traits.estimators:
        if name not in skipped:
            with suppress(AceError):
                effects += effects_by(state, level, name, scale=scale)
    return effects


def _check_follow_up(state: State) -> None:
    design, data = among_open_arms(state.design, state.data)
    check_follow_up(design, data, design.family, design.contrast_matrix)


def arm_values(state: State, level: float) -> list[Effect]:
    if state.design.family.pairwise:
        raise AceError("An ordinal outcome's effect lies between two arms, so one arm has no value. Use estimate.")
    _check_follow_up(state)
    return aipw_of(*among_open_arms(state.design, state.data)).arm_values(checks.level(level))


def beliefs(state: State, level: float) -> ArmBeliefs:
    return arm_beliefs(*among_open_arms(state.design, state.data), level)


def randomisation(state: State, draws: int, jobs: int | None = None, progress: bool = False) -> RandomisationTest:
    _check_follow_up(state)
    found = randomisation_test(state.design, state.data, state.seed, draws, jobs, progress)
    return replace(found, exact=False) if state.looks else found  # Other coins might have stopped it at another look.


def unit_effects(state: State, units: Table | None, level: float) -> Columns:
    design, data = among_open_arms(state.design, state.data)
    _check_follow_up(state)
    analysis = FittedModel(design, data)
    ids, x = described(state, units)
    names = design.contrast_names
    intervals = analysis.unit_effects(x, level)._asdict()
    return {
        "id": [id for id in ids for _ in names],
        "contrast": names * len(ids),
        **{name: values.ravel() for name, values in intervals.items()},
    }


def draws(state: State, count: int, units: Table | None, seed: int) -> tuple[list[str], Floats]:
    """Ids, and joint draws of their expected outcomes: (draws, units, arms)."""
    ids, x = described(state, units)
    _check_follow_up(state)
    return ids, posterior_draws(state.design, state.data, count, None if units is None else x, seed)


def policy(state: State, units: Table | None, better: str | None) -> Columns:
    design, data = among_open_arms(state.design, state.data)
    if better is None and design.better is None:
        raise AceError(
            "The best arm depends on whether a higher or a lower outcome is better. Give --better, or better=."
        )
    sign = 1 if checks.one_of("better", better or design.better, ["higher", "lower"]) == "higher" else -1
    ids, x = described(state, units)
    _check_follow_up(state)
    means = expected_outcomes(design, data, x)
    return {
        "id": ids,
        "arm": [design.arms[arm] for arm in (sign * means).argmax(axis=1)],
        **{f"mean_{arm}": column for arm, column in zip(design.arms, means.T, strict=True)},
    }


def scores(state: State) -> tuple[list[str], Columns]:
    """The candidates' ids, and their scores."""
    if not state.design.chooses:
        raise AceError(f"The {state.design.scenario!r} scenario takes units as they arrive, so it has no candidates.")
    rows, values = state.engine.scores()
    arms = compress(state.design.arms, state.data.open_arms)
    columns = dict(zip(arms, values.T, strict=True)) if state.design.assigns else {"score": values}
    return [state.roster.ids[row] for row in rows.tolist()], columns


def population(state: State) -> tuple[list[str], Floats]:
    """Ids and values of the given population, else of the pool or the arrivals, else of the added units."""
    roster, data = state.roster, state.data
    if roster.population is not None:
        return roster.population_ids, roster.population.values
    rows = np.arange(data.size)[data.population_rows()]
    return [roster.ids[row] for row in rows.tolist()], roster.all_values()[rows]


def enrolled(state: State) -> Columns:
    """The enrolled units, in their order."""
    data, rows = state.data, list(state.data.enrolled)
    chances = [data.probabilities[row][data.arm[row]] if row in data.probabilities else np.nan for row in rows]
    return {
        "id": [state.roster.ids[row] for row in rows],
        "arm": [state.arm_name(arm) for arm in data.arm[rows].tolist()],
        "probability": np.array(chances, float),
        **outcome_columns(state, rows),
        "withdrawn": np.isin(rows, list(data.withdrawn)),
    }


def log_rows(state: State) -> list[dict[str, Any]]:
    """One row for each entry of the journal."""
    design = state.design
    chances = ["probability", *(f"probability_{arm}" for arm in design.arms)] if design.assigns else []
    columns = list(dict.fromkeys(column for each in design.endpoints.values() for column in each.family.columns))
    outcomes = [*(["secondary"] if design.secondary else []), *map(in_log, columns)]
    names = [
        "id",
        "arm",
        *chances,
        *outcomes,
        *(f"previous_{column}" for column in columns),
        "reason",
        "detail",
        "units",
    ]
    return [
        {"entry": entry.number, "time": entry.time, "event": entry.kind}
        | dict.fromkeys(names)
        | event_of(entry).log_row(state)
        | {"by": entry.fields.get("by"), "version": entry.version}
        for entry in state.journal.entries[: state.position]
    ]


def identity(state: State) -> str:
    """The checksum of the first entry, which tells this study from any other."""
    return state.journal.entries[0].checksum


def described(state: State, units: Table | None) -> tuple[list[str], Floats]:
    """Ids and encoded covariates of the given units, or else of the population."""
    roster = state.roster
    if units is None:
        ids, values = population(state)
        return ids, roster.schema.encode(values)
    if not len(units):
        raise AceError(f"There are no units in {units.source}.")
    grown, values = roster.schema.read(units, roster.column)
    for known, read, column in zip(roster.schema.covariates, grown.covariates, values.T, strict=True):
        if read != known:
            notify(f"Column {known.name!r} has values unlike any that the study has seen. They count as missing.")
            column[(column >= len(known.levels)) | (read.kind != known.kind)] = np.nan
    return labels(state, units), roster.schema.encode(values)


_WILD_VALUES_NAMED = 5


@dataclass(frozen=True)
class Status:
    """Each enrolled unit is pending, completed, withdrawn or excluded. The last two also count units of the pool."""

    scenario: str
    method: str
    covariates: list[str]
    """Each with its type, and its range or categories."""
    units: int
    available: int
    """Units that the pool can still offer."""
    enrolled: int
    added: int
    """Enrolled units that were run outside the design."""
    pending: int
    completed: int
    withdrawn: int
    arms: dict[str, dict[str, int]]
    """The same four counts within each arm."""
    cost: float | None
    """Of all enrolled units, if the design has costs."""
    level: float
    width: float | None
    """Of the widest interval, by the default estimator."""
    target_width: float | None
    units_needed: int | None
    """More outcomes, the pending ones among them, to reach `target_width`."""
    note: str
    """Why `width` or `units_needed` is missing."""
    wild: str = ""
    """The covariates' values that the models set aside, if there are any."""
    history: str = ""
    """What earlier units have taught, if there are any."""
    excluded: int = 0
    outcomes: int = 0
    """Those that count: of the completed units, and of any withdrawn unit that has one."""
    closed_arms: tuple[str, ...] = ()
    closed: bool = False

    def __str__(self) -> str:
        covariates = "; ".join(self.covariates) or ("none" if self.units else "not known yet")
        available = f"{self.available} available, " if SCENARIOS[self.scenario].chooses else ""
        kept = f" ({self.outcomes - self.completed} with outcomes that count)" if self.outcomes > self.completed else ""
        excluded = f", {self.excluded} excluded" if self.excluded else ""
        shown = STAGES if self.excluded else STAGES[:-1]
        lines = [
            f"Scenario {self.scenario}, method {self.method}. Covariates: {covariates}.",
            f"{self.units} units, {available}{self.enrolled} enrolled ({self.added} of them added): "
            f"{self.pending} pending, {self.completed} completed, {self.withdrawn} withdrawn{kept}{excluded}.",
            *(
                f"  {arm}: {', '.join(f'{n} {stage}' for stage, n in counts.items() if stage in shown)}"
                for arm, counts in self.arms.items()
            ),
        ]
        if self.closed_arms:
            lines.append(f"Closed arms: {', '.join(self.closed_arms)}.")
        if self.closed:
            lines.append("The study is closed.")
        if self.cost is not None:
            lines.append(f"Cost so far: {self.cost:,.10g}.")
        if self.width is not None:
            lines.append(f"The {100 * self.level:g}% interval is {self.width:.4g} wide.")
        if self.units_needed == 0:
            lines.append(f"The width of {self.target_width:g} has been reached.")
        elif self.units_needed:
            lines.append(f"A width of {self.target_width:g} needs about {self.units_needed} more outcomes.")
        return "\n".join(filter(None, [*lines, self.note, self.wild, self.history]))


def status(state: State, target: float | None, level: float) -> Status:
    design, data, level = state.design, state.data, checks.level(level)
    if target is not None and not checks.number("width", target):
        raise AceError("width must be above 0.")
    counts = Counter((int(data.arm[row]), data.stage(row)) for row in data.enrolled)
    width, needed, note = _precision(state, target, level)
    return Status(
        design.scenario,
        design.method_name,
        covariates=state.roster.described() or [str(Covariate(name)) for name in design.covariates or ()],
        units=len(state.roster.ids),
        available=int(data.free.sum()),
        enrolled=len(data.enrolled),
        added=data.added,
        pending=len(data.pending),
        completed=sum(n for (_, stage), n in counts.items() if stage == "completed"),
        withdrawn=len(data.withdrawn - data.excluded),
        excluded=len(data.excluded),
        outcomes=len(data.completed),
        closed_arms=tuple(compress(design.arms, ~data.open_arms)),
        closed=state.closed,
        arms={name: {stage: counts[arm, stage] for stage in STAGES} for arm, name in enumerate(design.arms)},
        cost=_cost(state),
        level=level,
        width=width,
        target_width=target,
        units_needed=needed,
        note=note,
        wild=wild_values(state),
        history=str(summary(state)) if state.history else "",
    )


class Overview(NamedTuple):
    """The units and covariates that a study has so far."""

    units: int
    names: list[str] | None
    """None until a first table has fixed the covariates."""
    described: list[str]
    wild: str


def overview(state: State) -> Overview:
    roster = state.roster
    names = [covariate.name for covariate in roster.schema.covariates] if roster.settled else None
    return Overview(len(roster.ids), names, roster.described(), wild_values(state))


def has_covariates(state: State) -> bool:
    return bool(state.roster.schema.covariates)


def wild_values(state: State) -> str:
    wild, roster = state.data.wild, state.roster
    names = roster.schema.column_names
    cells = [
        f"{names[column]} {value:.12g} (unit {roster.ids[row]})"
        for (row, column), value in islice(wild.items(), _WILD_VALUES_NAMED)
    ]
    more = f" and {len(wild) - len(cells)} more" if len(wild) > len(cells) else ""
    return f"Far from the rest, so the models treat them as missing: {', '.join(cells)}{more}." if wild else ""


def _precision(state: State, target: float | None, level: float) -> tuple[float | None, int | None, str]:
    design, data = among_open_arms(state.design, state.data)
    try:
        effects = effects_by(state, level, None, design.contrasts)
        width = max(effect.upper - effect.lower if effect.n else np.inf for effect in effects)
    except AceError as reason:
        return None, None, f"There is no interval. {reason}"
    if not isfinite(width):
        return None, None, "There is no interval until the outcomes show how much they vary."
    if target is None:
        return width, None, ""
    needed = units_needed(design, data, width, target)
    why_not = "needs more units than the pool has left" if state.design.chooses else "is out of reach"
    return width, needed, f"A width of {target:g} {why_not}." if needed is None else ""


def _cost(state: State) -> float | None:
    design = state.design
    if not (design.cost or design.arm_costs):
        return None
    costs = list(design.arm_costs.values()) if design.arm_costs else None
    rows = list(state.data.enrolled)
    of_units = state.data.cost[rows].sum() if design.cost else 0
    return float(of_units + sum(costs[arm] for arm in state.data.arm[rows] if costs and arm != UNKNOWN_ARM))
