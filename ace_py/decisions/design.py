"""The settings of a study: checked once, with every default resolved."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from ace_py.decisions import checks
from ace_py.decisions.methods import DEFAULT_METHODS, SCENARIOS, Method, methods_for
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


@dataclass(frozen=True)
class Design:
    """How a study chooses, assigns and estimates. docs/reference.md describes each setting."""

    scenario: str
    _: KW_ONLY
    covariates: Sequence[str] | None = None
    estimand: str = "ate"
    method: str | Acquisition | None = None
    model: str | Model = "joint"
    arms: Sequence[str] = ("control", "treatment")
    outcome_type: str = "continuous"
    better: str | None = None
    floor: float | None = None
    trim: float = 0.1
    propensity: Any = None
    id: str = "id"
    weights: str | None = None
    cost: str | None = None
    arm_costs: Mapping[str, float] | None = None
    contrasts: Any = None
    warmup: int | None = None
    refit_growth: float | None = None
    c: float = 0.01
    alpha: float | None = None
    epsilon: float = 0.1
    floor_decay: float | None = None
    missing: Sequence[float] | None = None

    def __post_init__(self) -> None:
        self._resolve_names()
        self._resolve_model()
        self._resolve_numbers()
        self._check_together()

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
        """Every setting as plain JSON. A plug-in appears by its name alone."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        if isinstance(self.model, SeparateGP) and self.model.fixed:
            values["model"] = {"fixed": {arm: asdict(fixed) for arm, fixed in self.model.fixed.items()}}
        for name in ("method", "model", "propensity"):
            if not isinstance(values[name], str | dict | None):
                values[name] = {"plug_in": plug_in_name(values[name])}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], **plug_ins: Any) -> "Design":
        """The inverse of `settings`. A plug-in that is not passed again raises when the study first needs it."""
        values = dict(settings)
        for name in ("method", "model", "propensity"):
            stored, given = values[name], plug_ins.get(name)
            if isinstance(stored, dict) and "plug_in" in stored:
                values[name] = AbsentPlugIn(name, stored["plug_in"]) if given is None else given
                if plug_in_name(values[name]) != stored["plug_in"]:
                    raise AceError(f"This study's {name} is {stored['plug_in']!r}, not {plug_in_name(given)!r}.")
            elif given is not None and given != stored:
                raise AceError(f"This study was not designed with a plug-in {name}, so {name}= cannot be given.")
            elif isinstance(stored, dict):
                values[name] = SeparateGP({arm: Hyperparameters(**fixed) for arm, fixed in stored["fixed"].items()})
        return cls(**values)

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

    def _resolve_numbers(self) -> None:
        arms, bandit, paper = len(self.arms), self.scenario == "bandit", isinstance(self.gp, SeparateGP)
        fixed = isinstance(self.gp, SeparateGP) and self.gp.fixed is not None
        warmup = 2 * arms if bandit else 0 if fixed else 5 * arms if paper else 4 * arms
        if self.scenario == "observed" and self.estimand != "ate" and self.estimates_propensity and not fixed:
            warmup = 20  # Weights from fewer units send the design astray, and its interval then covers too seldom.
        defaults = {
            "floor": 0.4 / arms,
            "floor_decay": 0.4 if bandit else 0.0,
            "warmup": warmup,
            "refit_growth": 0.0 if paper else 0.1 if self.scenario == "targeting" else 0.25,
        }
        limits = {"floor": 1 / arms, "floor_decay": 1.0, "trim": 0.5, "epsilon": 1.0}
        for name in (*defaults, "trim", "c", "epsilon"):
            value = defaults.get(name) if getattr(self, name) is None else getattr(self, name)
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
        aims_at_outcomes = self.scenario in ("targeting", "bandit")
        if aims_at_outcomes and self.better is None:
            raise AceError(f"The {self.scenario!r} scenario needs better='higher' or better='lower'.")
        if aims_at_outcomes and (self.cost or self.arm_costs):
            raise AceError(f"Costs buy precision, which the {self.scenario!r} scenario does not aim at.")
        if self.scenario == "bandit" and (self.weights is not None or self.estimand != "ate"):
            given = f"weights={self.weights!r}" if self.estimand == "ate" else f"estimand={self.estimand!r}"
            raise AceError(f"A bandit estimates the unweighted effect among its units, so it cannot take {given}.")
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
        if self.assigns and self.estimand != "ate" and self.estimates_propensity:
            raise AceError(
                f"The estimand {self.estimand!r} weights units by a propensity, which cannot be estimated where the "
                "study assigns the arms. Name a column of known propensities with propensity=."
            )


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


def plug_in_name(plug_in: Any) -> str:
    return str(getattr(plug_in, "__name__", type(plug_in).__name__))


class AbsentPlugIn:
    """Stands in for a plug-in that a stored study names, so that the study can be read and told without it."""

    standardises = True

    def __init__(self, setting: str, name: str) -> None:
        self._setting, self.__name__ = setting, name

    def __call__(self, *arguments: Any) -> Any:
        raise AceError(
            f"This study's {self._setting} is the plug-in {self.__name__!r}. "
            f"Pass it again: Study.open(path, {self._setting}=...)."
        )

    def __getattr__(self, name: str) -> Any:
        if name in ("fit", "prior", "guess") and self._setting == "model":
            return self
        raise AttributeError(name)
