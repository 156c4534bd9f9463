"""When a setting applies. Each condition gives the reason why it could have no effect in a design, or else None."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ace_py.decisions.design import Design

Condition = Callable[["Design"], str | None]


def always(design: "Design") -> str | None:
    return None


def weighted(design: "Design") -> str | None:
    return "A bandit estimates the unweighted effect among its units" if design.scenario == "bandit" else None


def truncated(design: "Design") -> str | None:
    return None if design.estimand == "truncated" else "Only estimand='truncated' leaves units out"


def floored(design: "Design") -> str | None:
    if not design.assigns:
        return f"The {design.scenario!r} scenario only observes the arms"
    if design.method in ("random", "uniform") or (design.method == "space-filling" and not design.arm_costs):
        return f"The method {design.method!r} gives all arms equal chances"
    return None


def floor_above_zero(design: "Design") -> str | None:
    return floored(design) or (None if design.floor else "The floor is 0")


def warms_up(design: "Design") -> str | None:
    return None if design.procedure.warms_up else f"The method {design.method_name!r} has no warm-up"


def consults_gp(design: "Design") -> str | None:
    if design.procedure.acquisition is not None and design.procedure.fits:
        return None
    if design.scenario != "bandit" or not design.procedure.warms_up:
        return f"The method {design.method_name!r} decides without a model"
    if design.model == "linear" or design.covariates == ():
        return "A bandit with no covariates, or with the linear model, takes in each outcome as it comes"
    return None


def refits(design: "Design") -> str | None:
    if design.fixed and not (design.estimates_propensity and uses_propensity(design) is None):
        return "Fixed hyperparameters are never refitted"
    return consults_gp(design)


def uses_propensity(design: "Design") -> str | None:
    if callable(design.method) or (design.estimand != "ate" and design.scenario != "bandit"):
        return None
    if design.assigns:
        return "The study assigns the arms, and its estimand does not weight units by a propensity"
    if consults_gp(design) is None or (design.arm_costs and scores_for_money(design) is None):
        return None
    return f"Neither the method {design.method_name!r} nor the estimand 'ate' uses a propensity"


def scores_for_money(design: "Design") -> str | None:
    if design.scenario in ("targeting", "bandit"):
        return f"Costs buy precision, which the {design.scenario!r} scenario does not aim at"
    if design.procedure.acquisition is None:
        return f"Costs divide scores, and the method {design.method_name!r} has none"
    return None


def arm_costs_matter(design: "Design") -> str | None:
    blind = (design.scenario, design.method) == ("observed", "space-filling") and design.estimates_propensity
    alike = "Without a known propensity or a cost column, space filling expects all units to cost the same"
    return scores_for_money(design) or (alike if blind and design.cost is None else None)


def unit_costs_matter(design: "Design") -> str | None:
    alike = design.scenario == "arrivals" and design.arm_costs is None
    return scores_for_money(design) or ("Without arm_costs, an arrival costs the same in every arm" if alike else None)


def explores_by_c(design: "Design") -> str | None:
    reads_it = callable(design.method) or (design.scenario, design.method) == ("targeting", "ucb")
    return None if reads_it else "Only 'ucb' in the 'targeting' scenario, or a plug-in method, explores by c"


def bandit_with(*methods: str) -> Condition:
    def condition(design: "Design") -> str | None:
        if design.scenario == "bandit" and design.method in methods:
            return None
        return f"It tunes only a bandit's {' or '.join(map(repr, methods))}"

    return condition
