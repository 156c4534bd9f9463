"""The settings of a study: each declared once, checked once, and honoured or refused."""

# ruff: noqa: RUF009  (`_setting` is `dataclasses.field`)

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, InitVar, asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ace_py.decisions import checks, conditions
from ace_py.decisions.conditions import Condition
from ace_py.decisions.methods import DEFAULT_METHODS, SCENARIOS, Method, methods_for
from ace_py.decisions.plug_ins import PLUG_INS, AbsentPlugIn, difference, plug_in_name, record_of
from ace_py.errors import AceError
from ace_py.maths.acquisitions import Acquisition
from ace_py.maths.arrays import Floats
from ace_py.maths.estimands import WEIGHTS
from ace_py.maths.joint import JointGP
from ace_py.maths.joint_prior import TARGETING_MEDIANS
from ace_py.maths.prior import Model
from ace_py.maths.separate import Hyperparameters, SeparateGP

MOST_ARMS = 50
MODELS: dict[str, Callable[[], Model]] = {"joint": JointGP, "paper": SeparateGP, "linear": JointGP}


def _setting(meaning: str, applies: Condition = conditions.always, default: Any = None, **more: Any) -> Any:
    """Declares a setting. `off` is a value that asks for nothing, and `truth` marks what changes the target."""
    return field(default=default, metadata={"meaning": meaning, "applies": applies, **more})


@dataclass(frozen=True)
class Design:
    """How a study chooses, assigns and estimates. A setting that could have no effect is refused, with the reason.

    docs/reference.md gives each setting's default.
    """

    scenario: str
    _: KW_ONLY
    covariates: Sequence[str] | None = _setting("The columns that the model sees.")
    estimand: str = _setting("Whom the effect is averaged over.", conditions.weighted, "ate", truth=True)
    method: str | Acquisition | None = _setting("How units are chosen and arms assigned.")
    model: str | Model = _setting("The model of the outcomes.", default="joint")
    arms: Sequence[str] = _setting("The arms, the reference first.", default=("control", "treatment"), truth=True)
    outcome_type: str = _setting("Whether outcomes are continuous or binary.", default="continuous")
    better: str | None = _setting("Whether higher or lower outcomes are better.", truth=True)
    floor: float | None = _setting("Each arm's least probability.", conditions.floored, off=0)
    trim: float = _setting("The truncated estimand's bound on the propensity.", conditions.truncated, truth=True)
    propensity: Any = _setting("Each unit's own chance of the second arm.", conditions.uses_propensity)
    id: str = _setting("The column of ids.", default="id")
    weights: str | None = _setting("A column that multiplies the estimand's weights.", conditions.weighted, truth=True)
    cost: str | None = _setting("A column of each unit's cost.", conditions.unit_costs_matter)
    arm_costs: Mapping[str, float] | None = _setting("Each arm's cost.", conditions.arm_costs_matter)
    contrasts: Any = _setting("The comparisons between arms.", truth=True)
    warmup: int | None = _setting("The units that are taken at random first.", conditions.warms_up, off=0)
    refit_growth: float | None = _setting("The growth in outcomes that brings a refit.", conditions.refits)
    c: float = _setting("The exploration of targeting's upper bound.", conditions.explores_by_c)
    alpha: float | None = _setting(
        "The standard errors in a bandit's bound or draw.", conditions.bandit_with("thompson", "ucb", "exploration")
    )
    epsilon: float = _setting("The share of arms that are drawn at random.", conditions.bandit_with("epsilon-greedy"))
    floor_decay: float | None = _setting("The power by which the floor falls.", conditions.floor_above_zero, off=0)
    missing: Sequence[float] | None = _setting("Numbers that stand for a missing value.")
    _inherited: InitVar[Mapping[str, Any] | Literal["all"] | None] = None
    """Values that nobody asked for just now, and so are not refused. `dataclasses.replace` passes them on."""

    def __post_init__(self, _inherited: Mapping[str, Any] | Literal["all"] | None) -> None:
        absent = [name for name in SETTINGS if getattr(self, name) is None]
        self._resolve_names()
        self._resolve_model()
        self._resolve_numbers()
        self._check_together()
        values = self._values()
        inherited = values if _inherited == "all" else {**(_inherited or {}), **{name: values[name] for name in absent}}
        self._set("_inherited", inherited)
        for name, reason in self.unused().items():
            if not (self.is_off(name, values[name]) or values[name] == inherited.get(name)):
                raise refusal(name, reason)

    @classmethod
    def taking(
        cls, scenario: str, settings: Mapping[str, Any], also: Callable[["Design"], dict[str, str]] = lambda design: {}
    ) -> tuple["Design", dict[str, str]]:
        """The design with those of `settings` that apply, and the reason for each setting that does not.

        `also` gives the caller's own reasons.
        """
        kept, unused = dict(settings), dict[str, str]()
        while True:  # Leaving one setting out can leave another with nothing to do.
            design = cls(scenario, **kept, _inherited="all")
            unused = also(design) | design.unused() | unused
            idle = [name for name in kept if name in unused and not cls.is_off(name, kept[name])]
            if not idle:
                return design, unused
            kept = {name: value for name, value in kept.items() if name not in idle}

    def with_method(self, method: str | Acquisition | None, **changes: Any) -> "Design":
        """This design with another method and any other `changes`, less the settings that it then cannot use."""
        scenario = changes.pop("scenario", self.scenario)
        return self.taking(scenario, self._values() | changes | {"method": method})[0]

    def for_columns(self, columns: Sequence[str]) -> "Design":
        """With lengthscales that were given by name put in order. `columns` names the covariate behind each of x's."""
        if not (isinstance(self.model, SeparateGP) and self.model.by_name):
            return self
        return replace(self, model=self.model.for_columns(columns))

    def unused(self) -> dict[str, str]:
        """Each setting that can have no effect in this design, with the reason."""
        return {name: reason for name, setting in SETTINGS.items() if (reason := setting.metadata["applies"](self))}

    @staticmethod
    def is_off(name: str, value: Any) -> bool:
        """Whether a value asks for nothing, as floor=0 does, so that it holds in any design."""
        setting = SETTINGS[name]
        plain = isinstance(value, str | int | float | None)
        return plain and value in (setting.default, setting.metadata.get("off", setting.default))

    @property
    def fixed(self) -> bool:
        """Whether the hyperparameters are given, and never fitted."""
        return isinstance(self.gp, SeparateGP) and self.gp.fixed is not None

    @property
    def assigns(self) -> bool:
        """Whether the study sets the arm, or only observes it."""
        return self.scenario in ("arrivals", "pool", "bandit")

    @property
    def chooses(self) -> bool:
        """Whether the study picks units from a pool, or takes them as they arrive."""
        return self.scenario in ("pool", "observed", "targeting")

    @property
    def binary(self) -> bool:
        return self.outcome_type == "binary"

    @property
    def estimates_propensity(self) -> bool:
        """True with no propensity, or with a classifier that by scikit-learn's convention is yet to be fitted."""
        return self.propensity is None or (hasattr(self.propensity, "fit") and not hasattr(self.propensity, "classes_"))

    @property
    def sign(self) -> float:
        return -1.0 if self.better == "lower" else 1.0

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

    @cached_property
    def procedure(self) -> Method:
        """The method, whether it was named or plugged in."""
        if isinstance(self.method, str):
            return methods_for(self.scenario)[self.method]
        return Method(SCENARIOS, self.method)

    @cached_property
    def gp(self) -> Model:
        """The model, whether it was named or plugged in."""
        if self.model == "joint" and self.scenario == "targeting":
            return JointGP(medians=TARGETING_MEDIANS)
        return MODELS[self.model]() if isinstance(self.model, str) else self.model

    def floor_at(self, step: int) -> float:
        """The least probability of any arm at a decision, counted from 0."""
        assert self.floor is not None and self.floor_decay is not None
        return float(self.floor * (step + 1) ** -self.floor_decay)

    def settings(self) -> dict[str, Any]:
        """Every setting as plain JSON. A default that does not apply is None, and a plug-in is its `record_of`."""
        unused = self.unused()
        idle = {
            name: None for name, value in self._defaults().items() if name in unused and getattr(self, name) == value
        }
        values = {"scenario": self.scenario} | self._values() | idle | self._plug_ins
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], **plug_ins: Any) -> "Design":
        """The inverse of `settings`. A plug-in that is not passed again raises when the study first needs it.

        A stored setting that has no effect is kept, since a study that is under way must go on.
        """
        values = dict(settings)
        for name in PLUG_INS:
            stored, given = values[name], plug_ins.get(name)
            if isinstance(stored, dict) and "plug_in" in stored:
                values[name] = AbsentPlugIn(name, stored) if given is None else given
                if differs := difference(stored, record_of(values[name])):
                    raise AceError(f"This study's {name} is {differs}. Pass the one that the study was created with.")
                if name == "model" and given in (JointGP(), SeparateGP()):  # These are stored as "joint" and "paper".
                    raise AceError(f"This study's model is a {stored['plug_in']} with its own settings. Pass that one.")
                continue
            if isinstance(stored, dict):
                values[name] = SeparateGP({arm: Hyperparameters(**fixed) for arm, fixed in stored["fixed"].items()})
            if given is not None and given != values[name]:
                raise AceError(f"This study was not designed with a plug-in {name}, so {name}= cannot be given.")
        return cls(**values, _inherited="all")

    @cached_property
    def _plug_ins(self) -> dict[str, Any]:
        """Taken once, so that what a plug-in notes as it runs does not make it another."""
        own = {name: getattr(self, name) for name in PLUG_INS if not isinstance(getattr(self, name), str | None)}
        records = {name: record_of(plug_in) for name, plug_in in own.items()}
        if isinstance(self.model, SeparateGP) and self.model.fixed:
            records["model"] = {"fixed": {arm: asdict(fixed) for arm, fixed in self.model.fixed.items()}}
        return records

    def _values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SETTINGS}

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _resolve_names(self) -> None:
        self._set("scenario", checks.one_of("scenario", self.scenario, SCENARIOS))
        estimand = checks.one_of("estimand", self.estimand, [*WEIGHTS, "att"])
        self._set("estimand", "atte" if estimand == "att" else estimand)
        self._set("outcome_type", checks.one_of("outcome_type", self.outcome_type, ["continuous", "binary"]))
        if self.better is not None:
            self._set("better", checks.one_of("better", self.better, ["higher", "lower"]))
        if not callable(self.method):
            method = DEFAULT_METHODS[self.scenario] if self.method is None else self.method
            self._set("method", checks.one_of(f"method for {self.scenario!r}", method, methods_for(self.scenario)))
        self._set("arms", checks.names("arms", self.arms))
        if not 2 <= len(self.arms) <= (MOST_ARMS if self.assigns else 2):
            allowed = f"2 to {MOST_ARMS}" if self.assigns else "exactly 2"
            raise AceError(f"The {self.scenario!r} scenario takes {allowed} arms, not {len(self.arms)}.")
        if self.covariates is not None:
            self._set("covariates", checks.names("covariates", self.covariates))
        for name in ("id", "weights", "cost"):
            value = getattr(self, name)
            if not isinstance(value, str) and (value is not None or name == "id"):
                raise AceError(f"{name} must be the name of a column, not a {type(value).__name__}.")
        self._set("contrasts", checks.contrasts(self.contrasts, self.arms))

    def _resolve_model(self) -> None:
        if isinstance(self.model, type):
            raise AceError(f"model must be an object, not a class: write {self.model.__name__}().")
        if isinstance(self.model, SeparateGP) and self.model.fixed is not None:
            fixed = checks.for_each_arm("fixed", self.model.fixed, self.arms)
            if not all(isinstance(values, Hyperparameters) for values in fixed.values()):
                raise AceError("fixed must give an ace.Hyperparameters for each arm.")
            self._set("model", SeparateGP(fixed))
        elif self.model in (JointGP(), SeparateGP()):
            self._set("model", "joint" if self.model == JointGP() else "paper")
        elif not all(hasattr(self.model, name) for name in ("fit", "prior", "guess", "standardises")):
            self._set("model", checks.one_of("model", self.model, MODELS))

    def _defaults(self) -> dict[str, Any]:
        arms, bandit, paper = len(self.arms), self.scenario == "bandit", isinstance(self.gp, SeparateGP)
        warmup = 2 * arms if bandit else 0 if self.fixed else 5 * arms if paper else 4 * arms
        if self.scenario == "observed" and self.estimand != "ate" and self.estimates_propensity and not self.fixed:
            warmup = 20  # Weights from fewer units send the design astray, and its interval then covers too seldom.
        return {
            "floor": 0.4 / arms,
            "floor_decay": 0.4 if bandit else 0.0,
            "warmup": warmup,
            "refit_growth": 0.0 if paper else 0.1 if self.scenario == "targeting" else 0.25,
            "trim": 0.1,
            "c": 0.01,
            "epsilon": 0.1,
        }

    def _resolve_numbers(self) -> None:
        limits = {"floor": 1 / len(self.arms), "floor_decay": 1.0, "trim": 0.5, "epsilon": 1.0}
        for name, default in self._defaults().items():
            value = default if getattr(self, name) is None else getattr(self, name)
            self._set(name, checks.number(name, value, limits.get(name, np.inf), whole=name == "warmup"))
        if self.alpha is not None:
            self._set("alpha", checks.number("alpha", self.alpha, 1e12))
        if self.missing is not None:
            codes = np.ravel(self.missing).tolist()
            self._set("missing", tuple(checks.number("A code in missing", code, lowest=-np.inf) for code in codes))
        if self.arm_costs is not None:
            costs = checks.for_each_arm("arm_costs", self.arm_costs, self.arms)
            self._set("arm_costs", {arm: checks.number(f"The cost of {arm!r}", costs[arm]) for arm in costs})
            if not all(self.arm_costs.values()):
                raise AceError("arm_costs must all be above 0.")

    def _check_together(self) -> None:
        if self.scenario in ("targeting", "bandit") and self.better is None:
            raise AceError(f"The {self.scenario!r} scenario needs better='higher' or better='lower'.")
        if isinstance(self.model, SeparateGP) and self.covariates is not None:
            self.model.for_columns(self.covariates)
        if self.method == "matching-on-the-fly" and len(self.arms) != 2:
            raise AceError(f"Matching on the fly makes pairs, so it takes 2 arms, not {len(self.arms)}.")
        if self.model == "linear" and self.scenario != "bandit":
            raise AceError("model='linear' is for the 'bandit' scenario.")
        if self.binary and isinstance(self.gp, SeparateGP):
            raise AceError("The paper's model has no likelihood for a binary outcome. Use model='joint'.")
        propensity = self.propensity
        if not (isinstance(propensity, str | None) or hasattr(propensity, "predict_proba") or callable(propensity)):
            raise AceError("propensity must be a column's name, a function, or an object with predict_proba.")
        second_arm_class(propensity, self.arms)
        if self.scenario in ("arrivals", "pool") and self.estimand != "ate" and self.estimates_propensity:
            raise AceError(
                f"The estimand {self.estimand!r} weights units by a propensity, which cannot be estimated where the "
                "study assigns the arms. Name a column of known propensities with propensity=."
            )


SETTINGS = {setting.name: setting for setting in fields(Design)[1:]}


def known_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Refuses a misspelt setting as bad input."""
    return {checks.one_of("setting", name, SETTINGS): value for name, value in settings.items()}


def refusal(name: str, reason: str, remedy: str = "Leave it out") -> AceError:
    return AceError(f"{reason}, so {name} would have no effect. {remedy}.")


def second_arm_class(propensity: Any, arms: Sequence[str]) -> int:
    """The column of `predict_proba` that is the second arm's. Classes are sorted, so it need not be the last."""
    classes = list(getattr(propensity, "classes_", ()))
    keys = [str(label).casefold() for label in classes]
    if arms[0].casefold() in keys and arms[1].casefold() in keys:
        return keys.index(arms[1].casefold())
    if classes not in ([], [0, 1]):
        raise AceError(
            f"The propensity model has the classes {', '.join(repr(str(label)) for label in classes)}. "
            f"Fit it to the arms' names, or to 0 for {arms[0]!r} and 1 for {arms[1]!r}."
        )
    return -1
