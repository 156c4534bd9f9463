"""Arms that close or are added while a study runs, as in a platform trial.

Each such change starts a period. Arms are compared only among concurrent units: those that could have had any of them.
Allocators and estimators know nothing of this. They are given a smaller design, and a view of the data to match.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from ace_py.data.data import UNKNOWN_ARM, Change, Data
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.gp.linalg import Floats, Ints
from ace_py.models.separate import SeparateGP

_FOLLOW_THE_ARMS = ("floor", "warmup")
"""Settings whose defaults depend on the number of arms."""


def with_arms(design: Design, arms: Sequence[str], contrasts: Any, new: Mapping[str, Any] | None = None) -> Design:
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
    if isinstance(design.model, SeparateGP) and design.model.fixed is not None:
        values["model"] = SeparateGP({arm: fixed for arm, fixed in design.model.fixed.items() if arm in arms})
    values.update(arms=arms, contrasts=contrasts)
    return Design(design.scenario, **values, _inherited="all")


def with_new_arm(design: Design, fields: Mapping[str, Any]) -> Design:
    """From the fields of the entry that added it."""
    name, reference = fields["name"], design.arms[fields["reference"]]
    contrasts = design.contrasts | {f"{name} - {reference}": {name: 1, reference: -1}}
    return with_arms(design, [*design.arms, name], contrasts, fields)


def open_design(design: Design, data: Data) -> Design:
    """With the open arms alone. It keeps the contrasts among them, unless those would leave an arm with no purpose."""
    arms = [arm for arm, is_open in zip(design.arms, data.open_arms, strict=True) if is_open]
    used = {name: {arm: c for arm, c in row.items() if c} for name, row in design.contrasts.items()}
    kept = {name: row for name, row in used.items() if set(row) <= set(arms)}
    return with_arms(design, arms, kept if set().union(*kept.values()) == set(arms) else None)


def among_open_arms(design: Design, data: Data) -> tuple[Design, Data]:
    """For an answer about all the arms at once: the open ones, and the units that could have had any of them."""
    if not data.changed_course:
        return design, data
    return open_design(design, data), Concurrent(data, np.flatnonzero(data.open_arms)).with_levels()


def for_contrast(design: Design, data: Data, name: str, coefficients: Floats) -> tuple[Design, Data]:
    """The arms of one contrast, and the units that could have had any of them."""
    (arms,) = np.nonzero(coefficients)
    names = [design.arms[arm] for arm in arms.tolist()]
    if data.opened[arms].max() >= data.closed[arms].min():
        raise AceError(f"No unit could have had each of the arms of {name!r}, since they were never open together.")
    contrast = {name: dict(zip(names, coefficients[arms].tolist(), strict=True))}
    return with_arms(design, names, contrast), Concurrent(data, arms).with_levels()


class Concurrent(Data):
    """A view of the `whole` data, to be read only, with some `arms` and the units assigned while all were open.

    With `since_start`, it also has those assigned before the last of them opened. Units added from outside count only
    against each other, so they stay. Rows keep their numbers, and whatever is not about arms is the whole's own.
    """

    def __init__(self, whole: Data, arms: Ints, since_start: bool = False) -> None:
        self._whole, self._kept_arms, self._followed = whole, arms, whole.revision
        self._code = np.full(whole.arms, UNKNOWN_ARM)
        self._code[arms] = np.arange(len(arms))
        self.arms, self.open_arms = len(arms), np.ones(len(arms), bool)
        self.opened, self.closed = np.zeros(len(arms)), np.full(len(arms), np.inf)

        assigned = np.fromiter(whole.probabilities, np.intp)
        steps = np.arange(len(assigned))
        start = 0 if since_start else whole.opened[arms].max()
        self.arm = np.where(whole.arm == UNKNOWN_ARM, UNKNOWN_ARM, self._code[whole.arm])
        self.arm[assigned[(steps < start) | (steps >= whole.closed[arms].min())]] = UNKNOWN_ARM
        kept = self.arm != UNKNOWN_ARM
        self._steps = steps[kept[assigned]]
        last_change = max(whole.opened.max(), whole.closed[~whole.open_arms].max(initial=0))
        self.before_last_change = int(np.searchsorted(self._steps, last_change))
        self.enrolled = {row: None for row in whole.enrolled if kept[row]}
        self.pending = {row: None for row in whole.pending if kept[row]}
        self.completed = [row for row in whole.completed if kept[row]]
        self.dropped = whole.dropped | (whole.enrolled.keys() - self.enrolled.keys())
        self.probabilities = {row: self._given_these_arms(row) for row in assigned[self._steps].tolist()}
        self.is_completed = whole.is_completed & kept[: len(whole.is_completed)]
        self.outcome_counts = np.bincount(self.arm[self.completed], minlength=self.arms)
        self.arm_counts = self.outcome_counts + np.bincount(self.arm[list(self.pending)], minlength=self.arms)
        self.added = len(self.enrolled) - len(self.probabilities)
        self._responses = None
        self.changes, self.rewritten = [Change("recode", 0)], 1

    def __getattr__(self, name: str) -> Any:
        if name == "_whole":  # A copy is asked for attributes before it has any.
            raise AttributeError(name)
        return getattr(self._whole, name)

    @cached_property
    def completed_after(self) -> Ints:  # type: ignore[override]
        return np.searchsorted(self._steps, self._whole.completed_after)

    def groups(self) -> dict[int, Ints]:
        """Periods share their pseudo-outcomes, since the last alone may have little follow-up."""
        pooled = copy(self)
        pooled.source = self._whole.source
        return Data.groups(pooled)

    def with_levels(self) -> "Concurrent":
        """For an estimate. Each period is a source with its own level, since the arms' shares differ between them."""
        whole, rows = self._whole, list(self.probabilities)
        period = np.searchsorted(np.union1d(whole.opened, whole.closed), self._steps, side="right")
        largest = np.bincount(period, self.is_completed[rows], 1).argmax()
        self.source, self.step = whole.source.copy(), len(rows)
        self.source[rows] = np.where(period == largest, 0, whole.last_source + period)
        self.added += int(np.count_nonzero(period != largest))
        return self

    def follow(self) -> bool:
        """Takes in the whole's new units, decisions and outcomes. False if its past has changed, which voids a view."""
        whole = self._whole
        if whole.rewritten > self._followed:
            return False
        if more := len(whole.arm) - len(self.arm):
            self.arm = np.append(self.arm, np.full(more, UNKNOWN_ARM))
            self.is_completed = np.append(self.is_completed, np.zeros(more, bool))
        for change in whole.changes[self._followed :]:
            row = change.row
            if change.kind == "enrol":
                self.arm[row] = self._code[change.arm]
                self.enrolled[row] = self.pending[row] = None
                self.probabilities[row] = self._given_these_arms(row)
                self.arm_counts[self.arm[row]] += 1
            elif change.kind == "record" and row in self.pending:
                del self.pending[row]
                self.completed.append(row)
                self.is_completed[row] = True
                self.outcome_counts[self.arm[row]] += 1
            if change.kind == "append" or row in self.enrolled:
                self.changes.append(change if change.kind == "append" else change._replace(arm=int(self.arm[row])))
        self._followed = whole.revision
        return True

    def _given_these_arms(self, row: int) -> Floats:
        chances = self._whole.probabilities[row][self._kept_arms]
        return np.asarray(chances / chances.sum())
