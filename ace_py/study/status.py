"""How a study stands: its counts, its covariates, and how wide its interval is."""

from dataclasses import dataclass
from itertools import compress
from math import ceil, isfinite

import numpy as np

from ace_py import checks
from ace_py.data.data import STAGES
from ace_py.data.tables import UNKNOWN_ARM
from ace_py.design.arms import open_design
from ace_py.design.scenarios import SCENARIOS
from ace_py.errors import AceError, NoAnswer
from ace_py.gp.scaling import FAR, Compression
from ace_py.inference.monitoring import information_reached
from ace_py.study.estimates import effects_by
from ace_py.study.events import State
from ace_py.study.history import summary
from ace_py.tables.covariates import Covariate

_WILD_VALUES_NAMED = 5
_MOST_NARROWING = 1e4
"""It would take a hundred million times the outcomes."""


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
    """The covariates' values that lie far from the rest, if there are any."""
    history: str = ""
    """What earlier units have taught, if there are any."""
    excluded: int = 0
    outcomes: int = 0
    """Those that count: of the completed units, of those in follow-up, and of any withdrawn unit that has one."""
    closed_arms: tuple[str, ...] = ()
    closed: bool = False
    in_follow_up: int = 0
    """The pending units that have a time so far, but neither an event nor a time that reaches the horizon."""
    discontinued: int = 0
    """The units that stopped their treatment, whatever became of their follow-up."""
    failed: int = 0
    """Runs that gave no outcome. In `arms` they count as withdrawn."""

    events: int | None = None
    """In all the arms together, if the design plans a number of them."""
    planned_events: int | None = None

    def __str__(self) -> str:
        covariates = "; ".join(self.covariates) or ("none" if self.units else "not known yet")
        traits = SCENARIOS[self.scenario]
        runs, failed = " runs" * traits.repeats, f", {self.failed} failed" * bool(self.failed)
        available = f"{self.available}{runs} available, " * traits.chooses
        counted = self.outcomes - self.completed - self.in_follow_up
        kept = f" ({counted} with outcomes that count)" if counted else ""
        followed = f" ({self.in_follow_up} in follow-up)" if self.in_follow_up else ""
        excluded = f", {self.excluded} excluded" if self.excluded else ""
        shown = STAGES if self.excluded else STAGES[:-1]
        lines = [
            f"Scenario {self.scenario}, method {self.method}. Covariates: {covariates}.",
            f"{self.units} units, {available}{self.enrolled}{runs} enrolled ({self.added} of them added): "
            f"{self.pending} pending{followed}, {self.completed} completed, "
            f"{self.withdrawn} withdrawn{kept}{excluded}{failed}.",
            *(
                f"  {arm}: {', '.join(f'{n} {stage}' for stage, n in counts.items() if stage in shown)}"
                for arm, counts in self.arms.items()
            ),
        ]
        if self.planned_events:
            lines.append(f"Events: {self.events} of the {self.planned_events} planned.")
        if self.discontinued:
            lines.append(f"Stopped their treatment: {self.discontinued}.")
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


def status(state: State, target: float | None, level: float | None) -> Status:
    design, data, level = state.design, state.data, state.design.level_or(level)
    if target is not None and not checks.number("width", target):
        raise AceError("width must be above 0.")
    counts = data.stage_counts()
    pending, completed, _, _ = counts.sum(axis=0).tolist()
    width, needed, note = _precision(state, target, level)
    return Status(
        design.scenario,
        design.method_name,
        covariates=state.roster.described() or [str(Covariate(name)) for name in design.covariates or ()],
        units=len(state.roster.ids),
        available=data.available,
        enrolled=len(data.runs),
        added=data.added,
        pending=pending,
        in_follow_up=int(data.in_follow_up().sum()),
        discontinued=len(state.discontinued),
        completed=completed,
        failed=int(data.runs.failed.sum()),
        withdrawn=int(np.count_nonzero(data.units.withdrawn & ~data.units.excluded)),
        excluded=int(data.units.excluded.sum()),
        outcomes=len(data.completed),
        closed_arms=tuple(compress(design.arms, ~data.open_arms)),
        closed=data.locked,
        arms={name: dict(zip(STAGES, counts[arm].tolist(), strict=True)) for arm, name in enumerate(design.arms)},
        cost=_cost(state),
        level=level,
        events=round(information_reached(design, data) * design.events) if design.events else None,
        planned_events=design.events,
        width=width,
        target_width=target,
        units_needed=needed,
        note=note,
        wild=wild_values(state),
        history=str(summary(state)) if state.history else "",
    )


def described_covariates(state: State) -> dict[str, str]:
    """By name. There are none until a first table has fixed them."""
    return dict(zip((each.name for each in state.roster.schema.covariates), state.roster.described(), strict=True))


def wild_values(state: State) -> str:
    x, roster = state.data.x[: len(state.data.units), : state.data.units.columns], state.roster
    wild = np.argwhere(~np.isnan(x) & (Compression.of(x, FAR)(x) != x))
    names = roster.schema.column_names
    cells = [f"{names[at]} {x[row, at]:.12g} (unit {roster.ids[row]})" for row, at in wild[:_WILD_VALUES_NAMED]]
    more = f" and {len(wild) - len(cells)} more" if len(wild) > len(cells) else ""
    return f"Far from the rest, so check them: {', '.join(cells)}{more}." if cells else ""


def _precision(state: State, target: float | None, level: float) -> tuple[float | None, int | None, str]:
    data = state.data
    design = open_design(state.design, data.open_arms) if data.changed_course else state.design
    try:
        effects = effects_by(state, level, None, design.contrasts)
        width = max(effect.upper - effect.lower if effect.n else np.inf for effect in effects)
    except NoAnswer as reason:
        return None, None, f"There is no interval. {reason}"
    if not isfinite(width):
        return None, None, "There is no interval until the outcomes show how much they vary."
    if target is None:
        return width, None, ""
    # The width is taken to fall as 1/sqrt(n). That is right where noise dominates, and cautious where it does not.
    size = data.step if data.repeats else max(effect.n for effect in effects)
    needed = max(ceil(size * (min(width / target, _MOST_NARROWING) ** 2 - 1)), 0)
    needed = min(needed, data.available + len(data.pending)) if data.repeats else needed  # The whole pool is exact.
    if design.chooses and needed > data.available + len(data.pending):
        return width, None, f"A width of {target:g} needs more units than the pool has left."
    if width > target * _MOST_NARROWING:
        return width, None, f"A width of {target:g} is out of reach."
    return width, needed, ""


def _cost(state: State) -> float | None:
    design = state.design
    if not (design.cost or design.arm_costs):
        return None
    costs = list(design.arm_costs.values()) if design.arm_costs else None
    runs = state.data.runs
    of_units = state.data.units.cost[runs.row].sum() if design.cost else 0
    return float(of_units + sum(costs[arm] for arm in runs.arm if costs and arm != UNKNOWN_ARM))
