"""Sets each case's new replications beside its recorded ones."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ace_py.maths.arrays import Floats
from ace_py.simulation.regression import paired
from ace_py.simulation.regression.outcomes import Outcome

OVERALL = "pooled"

_MEASURES: dict[str, Callable[[Outcome], float | None]] = {
    "rmse": lambda outcome: sum(e * e for e in outcome.error) / len(outcome.error) if outcome.error else None,
    "coverage": lambda outcome: sum(outcome.covered) / len(outcome.covered) if outcome.covered else None,
    "regret": lambda outcome: outcome.regret,
}
_POWERS = {"rmse": 0.5, "coverage": 1.0, "regret": 1.0}


@dataclass(frozen=True)
class Pairing:
    """One case before and after, replication by replication."""

    name: str
    seed: int
    arms: Sequence[str]
    before: Sequence[Outcome]
    after: Sequence[Outcome]

    @cached_property
    def pairs(self) -> dict[int, tuple[Outcome, Outcome]]:
        """By number, those that failed neither time."""
        both = enumerate(zip(self.before, self.after, strict=True))
        return {index: (old, new) for index, (old, new) in both if old.failed is None and new.failed is None}

    def values(self, figure: str) -> Floats | None:
        """(2, pairs), if the case has this figure."""
        values = np.array([list(map(_MEASURES[figure], pair)) for pair in self.pairs.values()], dtype=float).T
        return values if len(self.pairs) > 1 and not np.isnan(values).any() else None

    def same_results(self) -> bool:
        """To within what another processor's rounding does."""
        old, new = (np.array([pair[side].numbers() for pair in self.pairs.values()]) for side in (0, 1))
        size = np.abs(np.nan_to_num(old)).mean(axis=0)
        return old.shape == new.shape and bool(np.isclose(old, new, 0, 1e-3 * size, equal_nan=True).all())

    def changes(self) -> Iterator[dict[str, Any]]:
        """The first decision that differs in each replication. Units and decisions are counted from 0."""
        for index, (old, new) in self.pairs.items():
            if (old.units, old.arms) != (new.units, new.arms):
                steps = enumerate(zip(old.decisions(), new.decisions(), strict=False))
                step, (was, now) = next((step, pair) for step, pair in steps if pair[0] != pair[1])
                yield {
                    **{"case": self.name, "seed": self.seed, "replication": index, "decision": step},
                    **{"baseline_unit": was[0], "baseline_arm": self.arms[was[1]]},
                    **{"current_unit": now[0], "current_arm": self.arms[now[1]]},
                }


@dataclass(frozen=True)
class _Row:
    case: str
    figure: str
    values: Floats
    replications: int
    unchanged: bool


def compare(pairings: Sequence[Pairing], margin: float, coverage_margin: float, level: float) -> list[dict[str, Any]]:
    """A record for each case and figure, and for each figure pooled. Intervals are Bonferroni's."""
    rows = [row for figure in _MEASURES for row in _rows(pairings, figure)]
    records = []
    for row in rows:
        tail, power = (1 - level) / 2 / len(rows), _POWERS[row.figure]
        (before, after), allowed = row.values, coverage_margin if row.figure == "coverage" else margin
        if row.unchanged:
            found = paired.UNCHANGED
        elif row.figure == "coverage":
            found = paired.compare_coverage(before, after, allowed, tail)
        else:
            found = paired.compare_losses(before, after, power, allowed, tail)
        old, new = (row.values.mean(axis=1) ** power).tolist()
        if row.case == OVERALL and row.figure != "coverage":
            old = new = None  # The cases have different units.
        records.append(_record(row.case, row.figure, old, new, found, allowed, row.replications))
    for pairing in pairings:
        old, new = (sum(each.failed is not None for each in side) for side in (pairing.before, pairing.after))
        if old or new:
            verdict = paired.WORSE if new > old else paired.BETTER if new < old else paired.NO_WORSE
            counted = paired.Finding(new - old, new - old, new - old, verdict)
            records.append(_record(pairing.name, "failures", old, new, counted, 0, len(pairing.after)))
    return records


def _rows(pairings: Sequence[Pairing], figure: str) -> list[_Row]:
    rows = [
        _Row(pairing.name, figure, values, len(pairing.pairs), pairing.same_results())
        for pairing in pairings
        if (values := pairing.values(figure)) is not None
    ]
    # A bandit gives up precision for regret, so its RMSE would hide a change in the cases that aim at precision.
    bandits = {pairing.name for pairing in pairings if figure == "rmse" and pairing.values("regret") is not None}
    parts = [row for row in rows if row.case not in bandits]
    # A case that the change did not reach would only pull the pooled figure towards no change.
    parts = [row for row in parts if not row.unchanged] or parts
    if len(parts) < 2:
        return rows
    # Each case is scaled by its mean over both runs, so that all count alike and neither run is favoured.
    pooled = np.hstack([row.values / (1 if figure == "coverage" else row.values.mean() or 1) for row in parts])
    replications = min(row.replications for row in parts)
    return [*rows, _Row(OVERALL, figure, pooled, replications, all(row.unchanged for row in parts))]


def _record(
    case: str, figure: str, old: float | None, new: float | None, found: paired.Finding, margin: float, count: int
) -> dict[str, Any]:
    return {
        **{"case": case, "figure": figure, "baseline": old, "current": new},
        **{"change": found.change, "lower": found.lower, "upper": found.upper, "margin": margin},
        **{"verdict": found.verdict, "replications": count, "replications_needed": found.needed(count)},
    }
