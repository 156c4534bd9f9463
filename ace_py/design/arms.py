"""Arms that close or are added while a study runs, as in a platform trial.

Each such change starts a period. Allocators and estimators know nothing of this, and are given a smaller design.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from ace_py.design.design import Design
from ace_py.gp.linalg import Bools

_FOLLOW_THE_ARMS = ("floor", "warmup")
"""Settings whose defaults depend on the number of arms."""


def with_arms(
    design: Design, arms: Sequence[str], contrasts: Any = None, new: Mapping[str, Any] | None = None
) -> Design:
    """The design with other `arms`. `new` has a new arm's value of each setting that gives one to every arm."""
    values = dict(design.values)
    unset: dict[str, Any] = values | dict.fromkeys(_FOLLOW_THE_ARMS)
    defaults = Design(design.scenario, **unset, _inherited="all")
    values |= {name: None for name in _FOLLOW_THE_ARMS if values[name] == getattr(defaults, name)}
    if design.arm_costs:
        values["arm_costs"] = {arm: design.arm_costs.get(arm, (new or {}).get("cost")) for arm in arms}
    if design.ratio:
        parts = dict(zip(design.arms, design.ratio, strict=True))
        values["ratio"] = [parts.get(arm) or (new or {})["ratio"] * design.ratio[0] for arm in arms]
    if design.outcome_model.is_fixed:
        values["model"] = design.outcome_model.for_arms(arms)
    values.update(arms=arms, contrasts=contrasts)
    return Design(design.scenario, **values, _inherited="all")


def with_new_arm(design: Design, fields: Mapping[str, Any]) -> Design:
    """From the fields of the entry that added it."""
    name, reference = fields["name"], design.arms[fields["reference"]]
    contrasts = design.contrasts | {f"{name} - {reference}": {name: 1, reference: -1}}
    return with_arms(design, [*design.arms, name], contrasts, fields)


def open_design(design: Design, open_arms: Bools) -> Design:
    """With the open arms alone. It keeps the contrasts among them, unless those would leave an arm with no purpose."""
    arms = [arm for arm, is_open in zip(design.arms, open_arms, strict=True) if is_open]
    used = {name: {arm: c for arm, c in row.items() if c} for name, row in design.contrasts.items()}
    kept = {name: row for name, row in used.items() if set(row) <= set(arms)}
    return with_arms(design, arms, kept if set().union(*kept.values()) == set(arms) else None)
