"""Where a study stands, and how far it has to go."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice
from math import isfinite

from ace_py.decisions import checks
from ace_py.decisions.records import UNKNOWN_ARM
from ace_py.decisions.stopping import units_needed
from ace_py.errors import AceError
from ace_py.study.answers import effects_by
from ace_py.study.state import State
from ace_py.tables.covariates import Covariate

STAGES = ("pending", "completed", "withdrawn")
_WILD_VALUES_NAMED = 5


@dataclass(frozen=True)
class Status:
    """Each enrolled unit is pending, completed or withdrawn. `withdrawn` also counts units that left the pool."""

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
    """The same three counts within each arm."""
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

    def __str__(self) -> str:
        covariates = "; ".join(self.covariates) or ("none" if self.units else "not known yet")
        available = "" if self.scenario in ("arrivals", "bandit") else f"{self.available} available, "
        lines = [
            f"Scenario {self.scenario}, method {self.method}. Covariates: {covariates}.",
            f"{self.units} units, {available}{self.enrolled} enrolled ({self.added} of them added): "
            f"{self.pending} pending, {self.completed} completed, {self.withdrawn} withdrawn.",
            *(
                f"  {arm}: {', '.join(f'{n} {stage}' for stage, n in counts.items())}"
                for arm, counts in self.arms.items()
            ),
        ]
        if self.cost is not None:
            lines.append(f"Cost so far: {self.cost:,.10g}.")
        if self.width is not None:
            lines.append(f"The {100 * self.level:g}% interval is {self.width:.4g} wide.")
        if self.units_needed == 0:
            lines.append(f"The width of {self.target_width:g} has been reached.")
        elif self.units_needed:
            lines.append(f"A width of {self.target_width:g} needs about {self.units_needed} more outcomes.")
        return "\n".join(filter(None, [*lines, self.note, self.wild]))


def status(state: State, target: float | None, level: float) -> Status:
    design, engine, level = state.design, state.engine, checks.level(level)
    if target is not None and not checks.number("width", target):
        raise AceError("width must be above 0.")
    counts = Counter(
        (e.arm, "withdrawn" if row in state.withdrawn else "pending" if e.outcome is None else "completed")
        for row, e in state.enrolments.items()
    )
    width, needed, note = _precision(state, target, level)
    return Status(
        design.scenario,
        design.method_name,
        covariates=state.roster.described() or [str(Covariate(name)) for name in design.covariates or ()],
        units=len(state.roster.ids),
        available=int(engine.records.free.sum()),
        enrolled=len(state.enrolments),
        added=sum(e.added for e in state.enrolments.values()),
        pending=len(engine.records.pending),
        completed=len(engine.records.told),
        withdrawn=len(state.withdrawn),
        arms={name: {stage: counts[arm, stage] for stage in STAGES} for arm, name in enumerate(design.arms)},
        cost=_cost(state),
        level=level,
        width=width,
        target_width=target,
        units_needed=needed,
        note=note,
        wild=wild_values(state),
    )


def wild_values(state: State) -> str:
    wild, roster = state.engine.records.wild, state.roster
    names = roster.schema.column_names
    cells = [
        f"{names[column]} {value:.12g} (unit {roster.ids[row]})"
        for (row, column), value in islice(wild.items(), _WILD_VALUES_NAMED)
    ]
    more = f" and {len(wild) - len(cells)} more" if len(wild) > len(cells) else ""
    return f"Far from the rest, so the models treat them as missing: {', '.join(cells)}{more}." if wild else ""


def _precision(state: State, target: float | None, level: float) -> tuple[float | None, int | None, str]:
    try:
        width = max(effect.upper - effect.lower for effect in effects_by(state, level, None))
    except AceError as reason:
        return None, None, f"There is no interval. {reason}"
    if not isfinite(width):
        return None, None, "There is no interval until the outcomes show how much they vary."
    if target is None:
        return width, None, ""
    needed = units_needed(state.engine, target, level)
    why_not = "needs more units than the pool has left" if state.design.chooses else "is out of reach"
    return width, needed, f"A width of {target:g} {why_not}." if needed is None else ""


def _cost(state: State) -> float | None:
    design = state.design
    if not (design.cost or design.arm_costs):
        return None
    costs = list(design.arm_costs.values()) if design.arm_costs else None
    of_units = state.engine.records.cost[list(state.enrolments)].sum() if design.cost else 0
    return float(of_units + sum(costs[e.arm] for e in state.enrolments.values() if costs and e.arm != UNKNOWN_ARM))
