"""What differs from a baseline by more than rounding: decisions, estimates, widths, metrics or the truth."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ace_py.gp.linalg import Bools, Floats
from ace_py.simulation.workers import Failure
from ace_py.testing.baseline_file import DECISIONS, ESTIMATES, TRUTH, WIDTHS, StoredReplication
from ace_py.testing.studies import Answers

ROUNDING, OLD_ROUNDING = 1e-5, 1e-3
"""Relative to the largest of like numbers. Baselines before version 3 have five digits, and no truth."""
NOTHING = 1e-9
"""The scripted studies' numbers are near 1, so a difference this small is rounding, even of a zero."""
_OF_COLUMNS = dict.fromkeys(("se", "lower", "upper", "df", "width", "half_width"), WIDTHS) | {"truth": TRUTH}


def _differ(old: Floats, new: Floats, tolerance: float) -> Bools:
    return ~np.isclose(old, new, 0, tolerance, equal_nan=True)


def _size(values: Floats) -> float:
    return float(np.abs(np.nan_to_num(values, posinf=0)).max(initial=0))


def movement(case: str, what: str, count: int, first: str, old: Any, new: Any) -> dict[str, Any]:
    old, new = (f"{each:.7g}" if isinstance(each, float) else str(each) for each in (old, new))
    return {"case": case, "what": what, "count": count, "first": first, "baseline": old, "current": new}


@dataclass(frozen=True)
class Pairing:
    """One case before and after, replication by replication."""

    name: str
    seed: int
    arms: Sequence[str]
    before: Sequence[StoredReplication]
    after: Sequence[StoredReplication]

    @cached_property
    def pairs(self) -> dict[int, tuple[StoredReplication, StoredReplication]]:
        """By number, those that failed neither time."""
        both = enumerate(zip(self.before, self.after, strict=True))
        return {index: (old, new) for index, (old, new) in both if old.failed is None and new.failed is None}

    @cached_property
    def changes(self) -> list[dict[str, Any]]:
        """The first decision that differs in each replication. Units and decisions are counted from 0."""
        return [
            {"case": self.name, "seed": self.seed, "replication": index, "decision": step}
            | {"baseline_unit": was[0], "baseline_arm": self.arms[was[1]]}
            | {"current_unit": now[0], "current_arm": self.arms[now[1]]}
            for index, (old, new) in self.pairs.items()
            for step, (was, now) in [
                each for each in enumerate(zip(old.decisions(), new.decisions(), strict=False)) if len(set(each[1])) > 1
            ][:1]
        ]

    @cached_property
    def moved(self) -> dict[str, dict[str, Any]]:
        """For each thing that moved: in how many replications, and the first place."""
        found = []
        both = enumerate(zip(self.before, self.after, strict=True))
        if failed := [
            (f"replication {n}", a.failed, b.failed) for n, (a, b) in both if bool(a.failed) != bool(b.failed)
        ]:
            found.append(movement(self.name, "failures", len(failed), *failed[0]))
        for first in self.changes[:1]:
            was, now = (f"unit {first[f'{side}_unit']} in {first[f'{side}_arm']!r}" for side in ("baseline", "current"))
            place = "replication {replication}, decision {decision}".format(**first)
            found.append(movement(self.name, DECISIONS, len(self.changes), place, was, now))
        return {record["what"]: record for record in (*found, *self._moved_numbers())}

    def _moved_numbers(self) -> Iterator[dict[str, Any]]:
        exact = all(old.truth for old, _ in self.pairs.values())
        old, new = ([pair[side].numbers(exact) for pair in self.pairs.values()] for side in (0, 1))
        errors = _size(np.array([each.error for each, _ in self.pairs.values()]))
        for what in [name for name in old[0] if name in new[0]] if old else []:
            then, now = (np.array([each.get(what, [np.nan]) for each in side], float) for side in (old, new))
            if then.shape != now.shape:
                yield movement(self.name, what, len(old), "their number", then.shape[1], now.shape[1])
                continue
            # An effect is measured against the errors, since it may be zero or far from it.
            size = errors + 1e-3 * _size(then) if what in (ESTIMATES, TRUTH) else _size(then)
            differs = _differ(then, now, (ROUNDING if exact else OLD_ROUNDING) * size)
            for row, column in np.argwhere(differs)[:1]:
                place, count = f"replication {list(self.pairs)[row]}", int(differs.any(axis=1).sum())
                yield movement(self.name, what, count, place, then[row, column], now[row, column])


def moved_in_study(name: str, before: Answers, after: Answers | Failure) -> list[dict[str, Any]]:
    """For each thing that moved: in how many numbers, and the first. A column that is new is no change."""
    if isinstance(after, Failure):
        return [movement(name, "failures", 1, "the study", None, after.message)]
    found: dict[str, dict[str, Any]] = {}
    for label, old in before.items():
        new, what = after.get(label, []), _OF_COLUMNS.get(label.rpartition(": ")[2], ESTIMATES)
        what = DECISIONS if "enrol(" in label else what
        if len(old) != len(new):
            places = [(label, f"{len(old)} values", f"{len(new)} values")]
        else:
            if any(isinstance(value, str) for value in (*old, *new)):
                differs = np.array(old, object) != np.array(new, object)
            else:
                then = np.array(old, float)
                differs = _differ(then, np.array(new, float), ROUNDING * _size(then) + NOTHING)
            places = [(f"call {label}[{row}]", old[row], new[row]) for row in np.flatnonzero(differs)]
        if places:
            found.setdefault(what, movement(name, what, 0, *places[0]))["count"] += len(places)
    return list(found.values())
