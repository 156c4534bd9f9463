"""Every setting of a design, declared once: its meaning, and when it applies."""

from collections.abc import Callable, Mapping, Sequence

# ruff: noqa: RUF009  (`_setting` is `dataclasses.field`)
from dataclasses import dataclass, field, fields
from functools import cached_property
from types import UnionType
from typing import Any, get_args, get_origin

import numpy as np

from ace_py import checks, limits
from ace_py.allocation.acquisitions import Acquisition, ace
from ace_py.allocation.bandits import needs_gp
from ace_py.allocation.base import Allocator
from ace_py.allocation.planning import as_allocator
from ace_py.allocation.ratio import AceInRatio
from ace_py.design.endpoints import DETAILS, Endpoint, endpoints_of, takes
from ace_py.design.primary import MONITORED, RATIOS, null_at
from ace_py.design.scenarios import SCENARIOS, Scenario
from ace_py.gp.linalg import Floats
from ace_py.gp.prior import Model, PlugInModel
from ace_py.models.joint import JointGP
from ace_py.models.linear import LinearModel
from ace_py.models.separate import SeparateGP
from ace_py.outcomes import BINARY, Outcome, outcome_named
from ace_py.plug_ins import plug_in_name

Condition = Callable[["Settings"], str | None]
"""Gives the reason why a setting could have no effect in a design, or else None."""

MODELS: dict[str, Callable[[], Model]] = {"joint": JointGP, "paper": SeparateGP, "linear": LinearModel}


class Unstated(str):
    """A default that nobody chose, so that a table may call it into question."""


def _always(design: "Settings") -> str | None:
    return None


def _read_by(name: str, readers: str) -> Condition:
    return lambda design: None if name in design.allocator.takes else f"It tunes only {readers}"


def _detail(name: str, reader: str) -> Condition:
    def reason(design: "Settings") -> str | None:
        if takes(name, outcome_named(design.outcome_type), design.secondary):
            return None
        return (
            f"No outcome of this study is {reader} that lacks its own"
            if design.secondary
            else f"The outcome is not {reader}"
        )

    return reason


def _truncated(design: "Settings") -> str | None:
    return None if design.estimand == "truncated" else "Only estimand='truncated' leaves units out"


def _floored(design: "Settings") -> str | None:
    if not design.assigns:
        return f"The {design.scenario!r} scenario only observes the arms"
    if "floor" not in design.allocator.takes or (design.allocator.by_distance and not design.arm_costs):
        return f"The method {design.method_name!r} gives each arm a fixed chance"
    return None


def _floor_above_zero(design: "Settings") -> str | None:
    return _floored(design) or (None if design.floor else "The floor is 0")


def _warms_up(design: "Settings") -> str | None:
    return None if design.warms_up else f"The method {design.method_name!r} has no warm-up"


def _consults_gp(design: "Settings") -> str | None:
    if not design.allocator.fits:
        return f"The method {design.method_name!r} decides without a model"
    if design.cluster:
        return "Outcomes do not steer the assignment of clusters"
    if not design.needs_gp(0 if design.covariates == () else 1):
        return "A bandit with no covariates, or with the linear model, takes in each outcome as it comes"
    return None


def _refits(design: "Settings") -> str | None:
    if design.outcome_model.is_fixed and not (design.estimates_propensity and _uses_propensity(design) is None):
        return "Fixed hyperparameters are never refitted"
    if design.allocator.needs_batches:
        return "A cohort's model is refitted as its batches come"
    return _consults_gp(design)


def _uses_propensity(design: "Settings") -> str | None:
    if "propensity" in design.allocator.takes or (design.estimand != "ate" and "estimand" not in design.traits.refuses):
        return None
    if design.assigns:
        return "The study assigns the arms, and its estimand does not weight units by a propensity"
    costs = design.arm_costs and not (_has_scores(design) or "arm_costs" in design.traits.refuses)
    if _consults_gp(design) is None or costs:
        return None
    return f"Neither the method {design.method_name!r} nor the estimand 'ate' uses a propensity"


def _has_looks(design: "Settings") -> str | None:
    if design.assigns and not design.traits.counts_regret:
        return None
    return "Planned looks need randomised arms that do not follow the outcomes, as in 'arrivals' and 'pool'"


def _has_margin(design: "Settings") -> str | None:
    randomised = MONITORED[0] in design.traits.estimators
    return None if randomised else f"The {design.scenario!r} scenario has no test that rests on randomised arms"


def _counts_events(design: "Settings") -> str | None:
    return None if design.analysed.compares_hazards else "The primary analysis is not on the scale 'hazard-ratio'"


def _has_scores(design: "Settings") -> str | None:
    none = f"Costs divide scores, and the method {design.method_name!r} has none"
    return None if "cost" in design.allocator.takes else none


def _ranks_arms(design: "Settings") -> str | None:
    return None if design.traits.repeats and design.better else "Arms are ranked only in paired runs with better"


def _is_trial(design: "Settings") -> str | None:
    trial = design.assigns and not (design.traits.seeks_outcomes or design.traits.repeats)
    return None if trial else f"The {design.scenario!r} scenario does not assign arms by a protocol's rule"


def _has_visits(design: "Settings") -> str | None:
    single = not design.family.pooled and len(design.family.columns) == 1
    return _is_trial(design) or (None if single else "Visits predict only an outcome that is one number or yes or no")


def _kept_by(name: str, methods: str) -> Condition:
    def reason(design: "Settings") -> str | None:
        keeps = design.allocator.can_balance or name in design.allocator.takes
        return _is_trial(design) or (None if keeps else f"Only the methods {methods} keep to it")

    return reason


def _arm_costs_matter(design: "Settings") -> str | None:
    if (design.ratio or design.strata) and "cost" in design.allocator.takes:
        return "With a ratio or strata the arms' shares are fixed"
    blind = design.allocator.by_distance and not design.assigns and design.estimates_propensity
    alike = "Without a known propensity or a cost column, space filling expects all units to cost the same"
    return _has_scores(design) or (alike if blind and design.cost is None else None)


def _unit_costs_matter(design: "Settings") -> str | None:
    alike = not design.chooses and design.arm_costs is None
    return _has_scores(design) or ("Without arm_costs, an arrival costs the same in every arm" if alike else None)


def _setting(meaning: str, applies: Condition = _always, default: Any = None, **more: Any) -> Any:
    """Declares a setting. `off` is a value that asks for nothing, and `truth` marks what changes the target.

    `example` shows how the command line writes a list.
    """
    return field(default=default, metadata={"meaning": meaning, "applies": applies, **more})


@dataclass(frozen=True, kw_only=True)
class TableSettings:
    """How tables are read."""

    covariates: Sequence[str] | None = _setting(
        "The columns that the model sees. By default, all that have no other job."
    )
    id: str = _setting("The column of ids.", default="id")
    allowed: Mapping[str, Any] | None = _setting(
        "The values that each of these columns may hold: a list of them, or a range of numbers."
    )
    missing: checks.Missing | None = _setting(
        "Numbers or words that stand for a missing value, such as -99 and UNK, or each column's own. "
        "If the list is empty, every number is real.",
        written=Sequence[float],
    )


@dataclass(frozen=True, kw_only=True)
class OutcomeSettings:
    """What is measured."""

    outcome_type: str | Outcome = _setting(
        "The type of outcome: continuous, binary, count, ordinal, time-to-event, or a plug-in.",
        default=Unstated("continuous"),
    )
    outcome: str = _setting("The column that holds the outcome.", default="outcome")
    levels: Sequence[str] | None = _setting(
        "An ordinal outcome's levels, the lowest first.",
        _detail("levels", "an ordinal one"),
        truth=True,
        example="low,mid,high",
    )
    horizon: float | None = _setting(
        "The time up to which times to an event are compared.", _detail("horizon", "a time to an event"), truth=True
    )
    event: str | None = _setting(
        "The column that is 1 where a time ended in the event, and 0 where it was censored. By default, event. "
        "For another coding, add the value that marks the event, as in status=Dead.",
        _detail("event", "a time to an event"),
    )
    exposure: str | None = _setting(
        "The column of each count's exposure, such as its time at risk. By default, exposure, if there is one. "
        "An empty name says that no other column is one.",
        _detail("exposure", "a count"),
    )
    secondary: Mapping[str, Any] | None = _setting(
        "Further outcomes, which are analysed and steer nothing: each one's column, with its type.",
        example="pain=ordinal,falls=count",
    )
    visits: Sequence[str] | None = _setting(
        "The columns of earlier measurements of the outcome, in order. They predict a missing one, and steer nothing.",
        _has_visits,
        example="month3,month6",
    )
    received: str | None = _setting("The yes-or-no column that says whether a unit took the treatment.", _is_trial)
    better: str | None = _setting(
        "Which outcomes are better: higher or lower. Bandits, targeting and a ranking need it.", truth=True
    )
    tolerance: float | None = _setting(
        "In a ranking, the difference between two arms' means that counts as a tie.", _ranks_arms, off=0
    )


@dataclass(frozen=True, kw_only=True)
class AllocationSettings:
    """How units are chosen and arms assigned."""

    method: str | Acquisition | Allocator | None = _setting(
        "How to choose and assign, by name or as a plug-in. By default ace; ucb in targeting; thompson in a bandit."
    )
    arms: Sequence[str] = _setting("The arms, the reference first.", default=("control", "treatment"), truth=True)
    ratio: Sequence[float] | None = _setting(
        "The arms' relative sizes, in their order: 1, 2 treats two units for each control.",
        _kept_by("ratio", "'ace', 'minimisation', 'blocks', 'cohort' and 'random'"),
        example="1,2",
    )
    strata: Sequence[str] | None = _setting(
        "Columns of categories. The ratio is kept within each combination of them.",
        _kept_by("strata", "'ace', 'minimisation', 'blocks' and 'cohort'"),
    )
    cluster: str | None = _setting("The column that names each unit's cluster, which is assigned whole.", _is_trial)
    budget: int | None = _setting("The planned number of units, or of paired runs.")
    floor: float | None = _setting(
        "Each arm's least probability. By default, 0.4 of the smallest arm's share.", _floored, off=0
    )
    floor_decay: float | None = _setting("The power by which the floor falls.", _floor_above_zero, off=0)
    warmup: int | None = _setting("The units that are taken at random first.", _warms_up, off=0)
    refit_growth: float | None = _setting("The growth in outcomes that brings a refit.", _refits)
    cost: str | None = _setting("A column of each unit's cost.", _unit_costs_matter)
    arm_costs: Mapping[str, float] | None = _setting("Each arm's cost.", _arm_costs_matter, example="A=1,B=5")
    c: float = _setting(
        "The exploration of targeting's upper bound.",
        _read_by("c", "'ucb' in the 'targeting' scenario, or a plug-in method"),
    )
    alpha: float | None = _setting(
        "The standard errors in a bandit's bound or draw.",
        _read_by("alpha", "a bandit's 'thompson', 'ucb' or 'exploration'"),
    )
    epsilon: float = _setting(
        "The share of arms that are drawn at random.", _read_by("epsilon", "a bandit's 'epsilon-greedy'")
    )


@dataclass(frozen=True, kw_only=True)
class AnalysisSettings:
    """What is estimated, and how."""

    estimand: str | Callable[[Floats], Floats] = _setting(
        "Whom the effect is averaged over: ate, atte, ato, truncated or matching. "
        "In Python, it may be a function from propensities to weights.",
        default="ate",
        truth=True,
    )
    trim: float = _setting(
        "The propensity below which, or above one minus which, the truncated estimand gives no weight.",
        _truncated,
        truth=True,
    )
    propensity: Any = _setting(
        "Each unit's own chance of the second arm: a column, a function or a classifier. By default it is estimated.",
        _uses_propensity,
    )
    weights: str | None = _setting("A column that multiplies the estimand's weights.", truth=True)
    contrasts: Any = _setting(
        "The comparisons, such as 'b - a'. By default, each arm against the first.",
        truth=True,
        written=Sequence[str],
        example="B-A,C-A",
    )
    model: str | Model = _setting(
        "The model of the outcomes: joint, paper, linear (for bandits) or a plug-in.", default="joint"
    )
    estimator: str | None = _setting(
        "The primary analysis's estimator: model, aipw, sequence, difference or ancova. "
        "By default model, or aipw in a bandit, with interims or with a margin."
    )
    scale: str | None = _setting(
        "The primary analysis's scale: difference, ratio, odds-ratio, hazard-ratio or survival. "
        "By default difference, or hazard-ratio with events.",
        off="difference",
    )
    level: float = _setting("The intervals' level. Planned looks spend half of what it leaves.", default=0.95)
    margin: float | None = _setting(
        "For non-inferiority, the greatest harm that is tolerated: a positive difference, or a ratio on the scale. "
        "It needs better.",
        _has_margin,
    )
    interims: Sequence[float] | None = _setting(
        "The shares of the budget, or of the events, at which to look early, such as 0.5 and 0.75. It needs better.",
        _has_looks,
        example="0.5,0.75",
    )
    events: int | None = _setting(
        "The planned number of events, by which looks on the hazard ratio are timed.", _counts_events
    )


@dataclass(frozen=True)
class Settings(AnalysisSettings, AllocationSettings, OutcomeSettings, TableSettings):
    """What can be set, and the objects that the settings name. `Design` checks them and resolves their defaults."""

    scenario: str

    @cached_property
    def values(self) -> dict[str, Any]:
        """Every setting by name. It is shared, so copy it before changing it."""
        return {name: getattr(self, name) for name in SETTINGS}

    @cached_property
    def traits(self) -> Scenario:
        """The scenario's row."""
        return SCENARIOS[self.scenario]

    @cached_property
    def family(self) -> Outcome:
        """The type of outcome, whether it was named or plugged in."""
        return self.primary.family

    @cached_property
    def endpoints(self) -> dict[str, Endpoint]:
        """All that is measured after assignment, by name: the primary outcome, the secondary, visits and receipt."""
        details = {name: getattr(self, name) for name in DETAILS}
        found = endpoints_of(self.outcome, outcome_named(self.outcome_type), details, self.secondary)
        found |= {name: Endpoint(found[self.outcome].family, (name,)) for name in self.visits or ()}
        return found | ({self.received: Endpoint(BINARY, (self.received,))} if self.received else {})

    @property
    def primary(self) -> Endpoint:
        return self.endpoints[self.outcome]

    def endpoint(self, outcome: Any = None) -> Endpoint:
        """The outcome of this name, by default the primary one."""
        return self.primary if outcome is None else self.endpoints[checks.one_of("outcome", outcome, self.endpoints)]

    def outcome_place(self, outcome: str | None) -> int:
        """Its number in the table of measurements."""
        return list(self.endpoints).index(outcome or self.outcome)

    @property
    def outcome_columns(self) -> list[str]:
        """Every column that a table of results may have for its outcomes."""
        return list(dict.fromkeys(column for endpoint in self.endpoints.values() for column in endpoint.columns))

    @cached_property
    def allocator(self) -> Allocator:
        """The method, whether it was named or plugged in."""
        assert self.method is not None
        # Where the noise follows the mean, Eq. 9 gives each kind of unit to the arm in which it is less certain.
        sets_arms_apart = not (self.family.free_noise or self.arm_costs or self.cluster)
        given = self.traits.methods[self.method] if isinstance(self.method, str) else as_allocator(self.method)
        if given.can_balance and (self.ratio or self.strata or sets_arms_apart):
            return AceInRatio(ace, counts_pending=self.chooses)
        return given

    @cached_property
    def outcome_model(self) -> Model:
        """The model, whether it was named or plugged in."""
        if isinstance(self.model, str):
            return MODELS[self.model]()
        return self.model if isinstance(self.model, Model) else PlugInModel(self.model)

    @property
    def not_a_trial(self) -> str | None:
        """Why the study does not give each unit one arm by a protocol's rule, if it does not."""
        return _is_trial(self)

    @property
    def has_own_method(self) -> bool:
        return callable(self.method) or isinstance(self.method, Allocator)

    @property
    def warms_up(self) -> bool:
        return "warmup" in self.allocator.takes

    @property
    def assigns(self) -> bool:
        """Whether the study sets the arm, or only observes it."""
        return self.traits.assigns

    @property
    def chooses(self) -> bool:
        """Whether the study picks units from a pool, or takes them as they arrive."""
        return self.traits.chooses

    def needs_gp(self, columns: int) -> bool:
        """Whether a study with so many columns of covariates needs a Gaussian process, whose cost is cubic."""
        return not self.traits.counts_regret or self.has_own_method or needs_gp(self.outcome_model, columns)

    def most_units(self, columns: int) -> int:
        """How many a study with so many columns of covariates can enrol. Space filling looks at every earlier unit."""
        if self.cluster or self.traits.repeats or not self.needs_gp(columns):
            return limits.UNITS
        low_rank = self.outcome_model.has_low_rank and not self.allocator.by_distance
        return limits.LOW_RANK if low_rank else limits.ENROLLED

    @property
    def estimates_propensity(self) -> bool:
        """True with no propensity, or with a classifier that by scikit-learn's convention is yet to be fitted."""
        return self.propensity is None or (hasattr(self.propensity, "fit") and not hasattr(self.propensity, "classes_"))

    @property
    def sign(self) -> float:
        return -1.0 if self.better == "lower" else 1.0

    @property
    def primary_estimator(self) -> str:
        return self.estimator or (MONITORED if self.interims or self.margin else self.traits.estimators)[0]

    @property
    def analysed(self) -> Outcome:
        """The type whose responses the primary analysis compares."""
        return self.family.on_scale(self.scale or "") or self.family

    @property
    def benefit(self) -> float:
        """The sign of a good effect on the primary scale. A longer time is a lower hazard."""
        return -self.sign if self.analysed.compares_hazards else self.sign

    @property
    def null(self) -> float:
        """What the planned contrasts are tested against on the primary scale: a difference, or a ratio's logarithm."""
        return 0.0 if self.margin is None else null_at(self.margin, self.scale in RATIOS, self.benefit)

    @property
    def primary_analysis(self) -> str:
        """In words, if the design names one."""
        if not (self.estimator or self.scale or self.margin):
            return ""
        scale, side = self.scale_or(None, self.outcome), "above" if self.benefit > 0 else "below"
        words = f"The primary analysis is on the scale {scale!r}, by the estimator {self.primary_estimator!r}."
        words += f" A benefit lies {side} {int(scale in RATIOS)}." * bool(self.better)
        claims = ", and whether ".join(map(self.claim, self.contrasts)) if self.margin else ""
        return words + (claims and f" It tests for non-inferiority: whether {claims}.")

    def claim(self, contrast: str) -> str:
        """What the non-inferiority of a planned contrast means, in words."""
        assert self.margin is not None
        row, scale = self.contrasts[contrast], self.scale_or(None, self.outcome)
        tested, comparator = (" with ".join(repr(arm) for arm in row if side * row[arm] > 0) for side in (1, -1))
        amount = f"{100 * self.margin:g} percentage points" if self.analysed.in_points else f"{self.margin:g} units"
        amount = f"a factor of {self.margin:g} in the {scale.replace('-', ' ')}" if scale in RATIOS else amount
        return f"{tested} is no worse than {comparator}, to within {amount} of {self.outcome!r}"

    def level_or(self, level: float | None) -> float:
        """The level that a call asks for, or else the design's."""
        return self.level if level is None else checks.level(level)

    def scale_or(self, scale: str | None, outcome: str) -> str:
        """The scale that a call asks for, or else the design's for its primary outcome."""
        return (outcome == self.outcome and self.scale) or "difference" if scale is None else scale

    @property
    def contrast_names(self) -> list[str]:
        return list(self.contrasts)

    @cached_property
    def contrast_matrix(self) -> Floats:
        """(contrasts, arms)."""
        return np.array([[row.get(arm, 0.0) for arm in self.arms] for row in self.contrasts.values()])

    @property
    def method_name(self) -> str:
        return self.method if isinstance(self.method, str) else plug_in_name(self.method)

    @property
    def estimand_name(self) -> str:
        """A function's is written so that it is never taken for one of ours."""
        return self.estimand if isinstance(self.estimand, str) else f"{plug_in_name(self.estimand)}(propensity)"

    def floor_at(self, step: int) -> float:
        """The least probability of any arm at a decision, counted from 0."""
        assert self.floor is not None and self.floor_decay is not None
        return float(self.floor * (step + 1) ** -self.floor_decay)

    @property
    def parts(self) -> float:
        """The units that are assigned for each one in the smallest arm."""
        return len(self.arms) if self.ratio is None else sum(self.ratio) / min(self.ratio)


SETTINGS = {setting.name: setting for setting in fields(Settings) if setting.kw_only}


def shape_of(name: str) -> tuple[str, type]:
    """How the command line and R write a setting: "one", a "list" or "pairs", and the type of each item.

    It is the first type of the setting's annotation, unless the declaration says how it is `written`.
    """
    hint = SETTINGS[name].metadata.get("written", SETTINGS[name].type)
    hint = get_args(hint)[0] if isinstance(hint, UnionType) else hint
    form = {Sequence: "list", Mapping: "pairs"}.get(get_origin(hint), "one")
    item = hint if form == "one" else get_args(hint)[-1]
    return form, item if item in (int, float) else str
