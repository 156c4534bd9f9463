"""A design: its settings checked together, with their defaults resolved, and as the journal stores them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, InitVar, dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ace_py import checks, limits
from ace_py.allocation.acquisitions import Acquisition
from ace_py.allocation.base import Allocator
from ace_py.data.data import Data
from ace_py.data.tables import UnitTable
from ace_py.design.endpoints import DETAILS, check_endpoints, checked_detail, checked_secondary
from ace_py.design.primary import RATIOS, check_comparator, check_tested, checked_scale, null_at
from ace_py.design.scenarios import SCENARIOS
from ace_py.design.settings import MODELS, SETTINGS, Settings, Unstated
from ace_py.errors import AceError, LimitExceeded, Unavailable
from ace_py.gp.linalg import Floats
from ace_py.gp.prior import Model
from ace_py.gp.process import WEIGHTS
from ace_py.models.joint import JointGP
from ace_py.models.separate import Hyperparameters, SeparateGP
from ace_py.outcomes import OUTCOMES, outcome_named
from ace_py.plug_ins import PLUG_INS, AbsentPlugIn, difference, record_of
from ace_py.wording import option

MOST_ARMS, MOST_RACED = 50, 200
"""In general, and for a method that seeks the best arm."""


@dataclass(frozen=True)
class Design(Settings):
    """How a study chooses, assigns and estimates. A setting that could have no effect is refused, with the reason.

    Parameters
    ----------
    scenario
        "paired", "arrivals", "pool", "observed", "targeting" or "bandit".

    Examples
    --------
    >>> design = ace.Design("arrivals", arms=["placebo", "drug"], ratio=[1, 2], outcome_type="binary")
    """

    _: KW_ONLY
    _inherited: InitVar[Mapping[str, Any] | Literal["all"] | None] = None
    """Values that nobody asked for just now, and so are not refused. `dataclasses.replace` passes them on."""

    def __post_init__(self, _inherited: Mapping[str, Any] | Literal["all"] | None) -> None:
        absent = [name for name in SETTINGS if getattr(self, name) is None]
        self._resolve_outcomes()
        self._resolve_names()
        self._resolve_model()
        self._resolve_numbers()
        self._resolve_analysis()
        self._check_together()
        if self.margin and "contrasts" in absent and _inherited != "all":
            check_comparator(self.arms)
        values = dict(self.values)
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

    def with_method(self, method: str | Acquisition | Allocator | None, **changes: Any) -> "Design":
        """This design with another method and any other `changes`, less the settings that it then cannot use.

        Returns
        -------
        Design
            The new design.
        """
        scenario = changes.pop("scenario", self.scenario)
        return self.taking(scenario, self.values | changes | {"method": method})[0]

    def for_columns(self, columns: Sequence[str]) -> "Design":
        """With lengthscales that were given by name put in order. `columns` names the covariate behind each of x's."""
        model = self.outcome_model.for_columns(columns)
        return self if model is self.outcome_model else replace(self, model=model)

    @cached_property
    def of_clusters(self) -> "Design":
        """The design of the study whose units are this one's clusters, with their mean responses as its outcomes."""
        plain = {"cluster": None, "outcome_type": "continuous", "estimand": "ate", "propensity": None}
        unread = dict.fromkeys(
            (
                "covariates",
                "missing",
                "secondary",
                "visits",
                "received",
                "budget",
                "interims",
                "scale",
                "events",
                *DETAILS,
            )
        )
        return self.taking(self.scenario, self.values | plain | unread | {"weights": "cluster size"})[0]

    def new_data(self, columns: int) -> Data:
        """An empty store for units with so many columns of covariates."""
        data = Data(UnitTable(columns), len(self.arms), [each.family for each in self.endpoints.values()])
        data.repeats = self.traits.repeats
        return data

    def check_width(self, columns: int) -> None:
        if columns > limits.CROSSED_COLUMNS and (self.allocator.crosses_columns or self.outcome_model.crosses_columns):
            raise LimitExceeded(
                f"Too many columns (each category counts as one): {columns:,} is past the limit of "
                f"{limits.CROSSED_COLUMNS:,} for this method and model. The defaults take {limits.COLUMNS:,}."
            )

    def check_coded_columns(self, covariates: Sequence[str]) -> None:
        """Refuses codes for a column that is never read, as when its name is misspelt."""
        others = (self.weights, self.cost, self.cluster, self.propensity, "arm")
        results = [column.partition("=")[0] for column in self.outcome_columns]
        for name in self.missing if isinstance(self.missing, Mapping) else ():
            checks.one_of(
                "column in missing", name, [*covariates, *results, *(c for c in others if isinstance(c, str))]
            )

    def unused(self) -> dict[str, str]:
        """Each setting that can have no effect in this design, with the reason."""
        reasons = {name: setting.metadata["applies"](self) for name, setting in SETTINGS.items()}
        return {name: reason for name, reason in (reasons | dict(self.traits.refuses)).items() if reason}

    @staticmethod
    def is_off(name: str, value: Any) -> bool:
        """Whether a value asks for nothing, as floor=0 does, so that it holds in any design."""
        setting = SETTINGS[name]
        plain = isinstance(value, str | int | float | None)
        return plain and value in (setting.default, setting.metadata.get("off", setting.default))

    def settings(self) -> dict[str, Any]:
        """Every setting as plain JSON. A default that does not apply is None, and a plug-in is its `record_of`."""
        unused = self.unused()
        idle = {
            name: None for name, value in self._defaults().items() if name in unused and getattr(self, name) == value
        }
        values = {"scenario": self.scenario} | self.values | idle | self._plug_ins
        values |= {name: None for name, value in values.items() if isinstance(value, Unstated)}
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
                if name == "outcome_type" and given is None:
                    values[name]()  # Not even the journal can be read without it.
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
        if "model" in records and isinstance(stored := self.outcome_model.settings(), dict):
            records["model"] = stored
        return records

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _resolve_outcomes(self) -> None:
        if self.outcome_type is None:
            self._set("outcome_type", SETTINGS["outcome_type"].default)
        family = outcome_named(self.outcome_type)
        if not isinstance(self.outcome_type, Unstated):
            self._set("outcome_type", family.name if family in OUTCOMES.values() else family)
        for name in ("outcome", *(name for name in DETAILS if getattr(self, name) is not None)):
            self._set(name, checked_detail(name, getattr(self, name)))
        if self.secondary is not None:
            self._set("secondary", checked_secondary(self.secondary) or None)
            if self.outcome.casefold() in map(str.casefold, self.secondary or ()):
                raise AceError(f"{self.outcome!r} is the primary outcome, so it cannot be a secondary one too.")
        if self.visits is not None:
            self._set(
                "visits", checks.names("visits", [self.visits] if isinstance(self.visits, str) else self.visits) or None
            )
        if self.received is not None:
            self._set("received", checked_detail("received", self.received))
        names = [self.outcome, *(self.secondary or ()), *(self.visits or ()), *filter(None, [self.received])]
        checks.names("outcome, secondary, visits and received", names)

    def _check_outcomes(self) -> None:
        named = {"the id": self.id, "the arm": "arm", "the weights": self.weights, "the cost": self.cost}
        jobs = {column: job for job, column in named.items() if column}
        jobs |= {"probability": "the arm's probability", "withdrawn": "the mark of a withdrawal"}
        # A study of version 0.1.0 may have a covariate called outcome.
        jobs |= {name: "a covariate" for name in self.covariates or () if name.casefold() != "outcome"}
        if "levels" in self.family.settings and self.levels is None:
            raise AceError(f"An ordinal outcome needs its levels, the lowest first. Give {option('levels')}.")
        if self.visits and (reason := self.unused().get("visits")):
            raise refusal("visits", reason)
        check_endpoints(list(self.endpoints.values()), jobs, self.missing)
        for name, endpoint in self.endpoints.items():
            family = endpoint.family
            if family.pooled and self.traits.seeks_outcomes:
                raise AceError(
                    f"The {self.scenario!r} scenario follows each unit's own result, but each {family.name} outcome is "
                    f"estimated from whole arms. Make {name!r} one number for each unit, such as a rate or a score, or "
                    "a binary outcome, such as an event by a fixed time."
                )
            if self.traits.repeats and (family.pairwise or family.horizon < np.inf):
                raise AceError(
                    f"Paired runs take continuous, binary and count outcomes, and {name!r} is {family.name}."
                )
            if reason := self.outcome_model.refuses(family.likelihood):
                raise AceError(
                    f"{reason}, so it cannot take a {family.name} outcome, as {name!r} is. Use model='joint'."
                )
            if family.pairwise:
                for contrast, row in zip(self.contrast_names, self.contrast_matrix, strict=True):
                    one_against_the_rest(contrast, row)

    def _resolve_names(self) -> None:
        self._set("scenario", checks.one_of("scenario", self.scenario, SCENARIOS))
        if not callable(self.estimand):
            estimand = checks.one_of("estimand", self.estimand, [*WEIGHTS, "att"])
            self._set("estimand", "atte" if estimand == "att" else estimand)
        if self.better is not None:
            self._set("better", checks.one_of("better", self.better, ["higher", "lower"]))
        if self.has_own_method and self.traits.repeats:
            raise AceError(
                f"Paired runs take no plug-in method. Choose from {', '.join(self.traits.methods)}; or use your rule "
                "in the 'pool' scenario, where each unit gets one arm."
            )
        if not self.has_own_method:
            method = next(iter(self.traits.methods)) if self.method is None else self.method
            self._set("method", checks.one_of(f"method for {self.scenario!r}", method, self.traits.methods))
        self._set("arms", checks.names("arms", self.arms))
        races = not self.has_own_method and self.traits.methods[str(self.method)].seeks_best
        most = MOST_RACED if races else MOST_ARMS if self.assigns else 2
        if not 2 <= len(self.arms) <= most:
            allowed = f"2 to {most}" if self.assigns else "exactly 2"
            raise AceError(f"The {self.scenario!r} scenario takes {allowed} arms, not {len(self.arms)}.")
        if self.covariates is not None:
            self._set("covariates", checks.names("covariates", self.covariates))
        if self.ratio is not None:
            self._set("ratio", checks.ratio(self.ratio, self.arms))
        if self.strata is not None:
            strata = checks.names("strata", [self.strata] if isinstance(self.strata, str) else self.strata)
            self._set("strata", strata or None)
            if self.covariates is not None:  # The strata are always covariates, so that every model allows for them.
                named = [name.casefold() for name in self.covariates]
                self._set("covariates", (*self.covariates, *(name for name in strata if name.casefold() not in named)))
        for name in ("id", "weights", "cost", "cluster"):
            value = getattr(self, name)
            if not isinstance(value, str) and (value is not None or name == "id"):
                raise AceError(f"{name} must be the name of a column, not a {type(value).__name__}.")
        self._set("contrasts", checks.contrasts(self.contrasts, self.arms))

    def _resolve_model(self) -> None:
        if isinstance(self.model, type):
            raise AceError(f"model must be an object, not a class: write {self.model.__name__}().")
        if isinstance(self.model, Model) and self.model.is_fixed:
            self._set("model", self.model.checked(self.arms))
        elif isinstance(self.model, Model) and isinstance(name := self.model.settings(), str):
            self._set("model", name)
        elif not all(hasattr(self.model, name) for name in ("fit", "prior", "guess", "standardises")):
            self._set("model", checks.one_of("model", self.model, MODELS))

    def _defaults(self) -> dict[str, Any]:
        arms, traits, model = len(self.arms), self.traits, self.outcome_model
        warmup = arms * (traits.warmup_per_arm or (0 if model.is_fixed else model.warmup_per_arm))
        aims_by_weights = self.estimand != "ate" and not (traits.assigns or traits.seeks_outcomes)
        if aims_by_weights and self.estimates_propensity and not model.is_fixed:
            warmup = 20  # Weights from fewer units send the design astray, and its interval then covers too seldom.
        growth = traits.refit_growth if model.refit_growth is None else model.refit_growth
        return {
            "floor": 0 if traits.repeats else 0.4 / self.parts,
            "floor_decay": traits.floor_decay,
            "warmup": warmup,
            "refit_growth": 0 if self.allocator.needs_batches else growth,
            "trim": 0.1,
            "c": 0.01,
            "epsilon": 0.1,
        }

    def _resolve_numbers(self) -> None:
        limits = {"floor": 1 / self.parts, "floor_decay": 1.0, "trim": 0.5, "epsilon": 1.0}
        for name, default in self._defaults().items():
            value = default if getattr(self, name) is None else getattr(self, name)
            self._set(name, checks.number(name, value, limits.get(name, np.inf), whole=name == "warmup"))
        if self.alpha is not None:
            self._set("alpha", checks.number("alpha", self.alpha, 1e12))
        if self.tolerance is not None:
            self._set("tolerance", checks.number("tolerance", self.tolerance))
            if self.tolerance >= np.ptp(self.family.bounds):
                raise AceError("That tolerance would tie every arm. It is in the outcome's units: one point is 0.01.")
        if self.budget is not None:
            self._set("budget", checks.whole_number(self.budget, "budget", 1))
        if self.interims is not None:
            self._set("interims", checks.interims(self.interims))
        if self.missing is not None:
            self._set("missing", checks.missing(self.missing))
        if self.arm_costs is not None:
            costs = checks.for_each_arm("arm_costs", self.arm_costs, self.arms)
            self._set("arm_costs", {arm: checks.number(f"The cost of {arm!r}", costs[arm]) for arm in costs})
            if not all(self.arm_costs.values()):
                raise AceError("arm_costs must all be above 0.")

    def _resolve_analysis(self) -> None:
        self._set("level", checks.level(SETTINGS["level"].default if self.level is None else self.level))
        if not isinstance(self.estimator, str | None):
            raise AceError(
                f"The primary analysis must be a built-in estimator's name: {', '.join(self.traits.estimators)}. "
                "Give your own estimator to estimate, or to simulate as estimators=."
            )
        if self.estimator is not None:
            setting = f"estimator for {self.scenario!r}"
            self._set("estimator", checks.one_of(setting, self.estimator, self.traits.estimators))
        if self.events is not None:
            self._set("events", checks.whole_number(self.events, "events", 2))
            if self.scale is None and self.family.on_scale("hazard-ratio"):
                self._set("scale", "hazard-ratio")
        if self.scale is not None:
            self._set("scale", checked_scale(self.scale, self.primary))
        if self.margin is not None:
            self._set("margin", checks.number("margin", self.margin))
            if self.better is None:
                raise AceError("margin needs better, 'higher' or 'lower', to tell harm from benefit.")
            null_at(self.margin, self.scale in RATIOS, self.benefit)
            most = self.analysed.contrast_bounds(self.contrast_matrix)[1].min()
            if self.scale not in RATIOS and self.margin >= most:
                raise AceError(f"margin must be below {most:g}, the greatest difference. For 10 points, write 0.1.")
        if self.allowed is not None:
            self._set("allowed", checks.allowed(self.allowed))

    def _check_together(self) -> None:
        has_looks = self.interims is not None and "interims" not in self.unused()
        check_tested(self.primary_estimator, self.level, has_looks, self.margin is not None)
        if has_looks:
            if self.analysed.compares_hazards and (self.events is None or self.better is None):
                raise AceError(
                    "On the scale 'hazard-ratio', interims needs events, the planned number of them, and better: "
                    "'higher' if a longer time is better, or else 'lower'."
                )
            if (self.events or self.budget) is None or self.better is None:
                raise AceError("interims needs budget, the planned number of units, and better, 'higher' or 'lower'.")
            if self.floor == 0:
                raise AceError("Planned looks rest on the randomisation, so interims needs a floor above 0.")
        if self.traits.seeks_outcomes and self.better is None:
            raise AceError(f"The {self.scenario!r} scenario needs better='higher' or better='lower'.")
        if self.allocator.seeks_best and self.better is None:
            raise AceError(f"The method {self.method_name!r} needs better='higher' or better='lower'.")
        if self.allocator.needs_budget and self.budget is None:
            raise AceError(f"The method {self.method_name!r} needs budget, the planned number of runs.")
        if self.covariates is not None:
            self.outcome_model.for_columns(self.covariates)
            self.check_coded_columns(self.covariates)
        if self.cluster and self.cluster.strip().casefold() in map(str.casefold, self.covariates or self.strata or ()):
            raise AceError(f"{self.cluster!r} names the cluster, so it cannot be a covariate or one of the strata too.")
        if self.cluster and self.outcome_model.is_fixed:
            raise AceError("Fixed hyperparameters describe single units, so they cannot go with cluster. Fit them.")
        if self.allocator.arms not in (None, len(self.arms)):
            raise AceError(f"The method {self.method_name!r} takes {self.allocator.arms} arms, not {len(self.arms)}.")
        if self.outcome_model.has_running_sums and not self.traits.counts_regret:
            raise AceError("model='linear' is for the 'bandit' scenario.")
        self._check_outcomes()
        propensity = self.propensity
        if not (isinstance(propensity, str | None) or hasattr(propensity, "predict_proba") or callable(propensity)):
            raise AceError("propensity must be a column's name, a function, or an object with predict_proba.")
        second_arm_class(propensity, self.arms)
        if self.assigns and not self.traits.seeks_outcomes and self.estimand != "ate" and self.estimates_propensity:
            raise AceError(
                f"The estimand {self.estimand_name!r} weights units by a propensity, which cannot be estimated where "
                "the study assigns the arms. Name a column of known propensities with propensity=."
            )


def known_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Refuses a misspelt setting as bad input."""
    return {checks.one_of("setting", name, SETTINGS): value for name, value in settings.items()}


def refusal(name: str, reason: str, remedy: str = "Leave it out") -> AceError:
    return AceError(f"{reason}, so {name} would have no effect. {remedy}.")


def one_against_the_rest(name: str, contrast: Floats) -> tuple[float, ...]:
    """The contrast, turned if need be so that just one coefficient is negative."""
    for sign in (1, -1):
        if np.count_nonzero(sign * contrast < 0) == 1:
            return tuple((sign * contrast).tolist())
    raise Unavailable(
        f"This effect is defined between two arms, so the contrast {name!r} must have a single arm on one of its sides."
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


_MEANINGS = "".join(f"\n{name}\n    {setting.metadata['meaning']}" for name, setting in SETTINGS.items())
Design.__doc__ = inspect.cleandoc(Design.__doc__ or "").replace("\n\nExamples", _MEANINGS + "\n\nExamples")
