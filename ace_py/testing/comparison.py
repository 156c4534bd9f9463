"""Sets each case's new replications beside its recorded ones: intervals for paired differences, and verdicts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil, inf, log, sqrt
from typing import Any

import numpy as np
import scipy
from scipy.special import ndtri

from ace_py.gp.linalg import Floats
from ace_py.simulation.metrics import SHARES
from ace_py.testing.baseline_file import DECISIONS, ESTIMATES, StoredReplication
from ace_py.testing.moved import Pairing

BETTER, NO_WORSE, WORSE, UNDECIDED = "better", "no worse", "worse", "undecided"
NOMINAL = 0.95
MOST_GROWTH = 10_000
SADDLE_STEPS = 40
ROUNDING = 1e-10


@dataclass(frozen=True)
class Finding:
    """A change with its interval. `growth` is how many times the replications would decide an undecided one."""

    change: float
    lower: float
    upper: float
    verdict: str
    growth: float | None = None

    def needed(self, replications: int) -> int | None:
        return None if self.growth is None else ceil(replications * self.growth)


UNCHANGED = Finding(0.0, 0.0, 0.0, NO_WORSE)


def compare_losses(before: Floats, after: Floats, power: float, margin: float, tail: float) -> Finding:
    """(mean after / mean before)^power - 1, for paired losses of 0 or more, with `tail` beyond each bound.

    The interval holds the ratios r at which after - r before passes a sign-flip test. If only the random numbers
    changed, after - before is symmetric and that test holds its level. A t-test would lose most of its power to the
    long tail of squared errors.
    """
    total, z = float((before + after).sum()), float(ndtri(1 - tail))
    if total == 0:
        return UNCHANGED

    # A ratio r is handled as the share r / (1 + r), which is bounded.
    def test(share: float) -> Callable[[float], float]:
        differences = (1 - share) * after - share * before
        return sign_flip_score(np.where(np.abs(differences) > ROUNDING * share * before, differences, 0.0))

    def relative(share: float) -> float:
        return float((share / (1 - share)) ** power - 1) if share < 1 else inf

    def bound(end: float, score: float) -> float:
        if test(end)(1) / score <= 1:
            return relative(end)
        return relative(scipy.optimize.brentq(lambda share: test(share)(1) - score, estimate, end, xtol=1e-6))

    estimate = float(after.sum()) / total
    interval = relative(estimate), bound(0.0, z), bound(1.0, -z)
    at_zero, at_margin = test(0.5), test(1 - 1 / (1 + (1 + margin) ** (1 / power)))

    def at(growth: float) -> Finding:
        if at_margin(growth) < -z or at_zero(growth) < -z:
            return Finding(*interval, BETTER if at_zero(growth) < -z else NO_WORSE)
        return Finding(*interval, WORSE if at_zero(growth) > z else UNDECIDED)

    return _with_growth(at)


def sign_flip_score(differences: Floats) -> Callable[[float], float]:
    """The normal score of the sum among all flips of the signs, for so many copies of the data.

    It is the saddlepoint approximation r* to the sum's distribution, whose cumulant function is sum log cosh(t |d|).
    """
    sizes = np.abs(differences) / (np.abs(differences).max() or 1.0)
    sign, total = np.sign(differences.sum()), abs(float(np.sign(differences) @ sizes))
    if total < 1e-4:
        return lambda copies: 0.0
    t = 0.0
    for _ in range(SADDLE_STEPS):  # Newton's method climbs from below, and stopping short errs on the cautious side.
        tilted = np.tanh(t * sizes)
        curvature = max(float(sizes**2 @ (1 - tilted**2)), 1e-300)
        step = (total - float(sizes @ tilted)) / curvature
        if step <= 1e-6 * t or total - sizes @ tilted < 1e-12 * total:
            break
        t += step
    exponent = max(t * total - float((np.logaddexp(t * sizes, -t * sizes) - log(2)).sum()), 1e-300)

    def score(copies: float) -> float:
        w = sqrt(2 * copies * exponent)
        # Where all the signs agree, the least u gives the exact chance, 2^-n.
        u = max(t * sqrt(copies * curvature), min(w, 0.4))
        return float(sign * (w + log(u / w) / w if w > 0.1 else w))

    return score


def compare_coverage(
    before: Floats, after: Floats, margin: float, tail: float, capped: bool = True, pads: bool = True
) -> Finding:
    """The rise in coverage, from each replication's share of intervals that covered.

    Coverage beyond the nominal level is worth nothing: a fall to it is not worse, nor a rise from it better. Power is
    compared in the same way, but is not `capped`. It `pads` the pairs unless they share their decisions.
    """
    z, difference = float(ndtri(1 - tail)), after - before
    change = float(difference.mean())

    def at(growth: float) -> Finding:
        count = len(before) * growth
        # Made-up pairs that disagree each way, as in Agresti and Min (2005), since few real ones may.
        padded = count + (made_up := pads * z**2 / 2)
        centre = change * count / padded
        reach = z * sqrt((((difference**2).mean() * count + made_up) / padded - centre**2 + 1e-12) / padded)
        lower, upper = max(min(centre - reach, change), -1.0), min(max(centre + reach, change), 1.0)

        def above(covered: Floats, level: float) -> float:
            """Standard errors by which a coverage exceeds a level."""
            return float(covered.mean() - level) * sqrt(count / (level * (1 - level)))

        if lower > 0 and (not capped or above(before, NOMINAL) < -z):
            verdict = BETTER
        elif lower >= -margin or (capped and above(after, NOMINAL - margin) > z):
            verdict = NO_WORSE
        else:
            verdict = WORSE if upper < 0 and (not capped or above(after, NOMINAL) < -z) else UNDECIDED
        return Finding(change, lower, upper, verdict)

    return _with_growth(at)


def _with_growth(at: Callable[[float], Finding]) -> Finding:
    """Supposes that further replications look like those seen."""
    found, growth = at(1.0), 1.0
    while found.verdict == UNDECIDED and growth < MOST_GROWTH:
        growth *= 1.1
        if at(growth).verdict != UNDECIDED:
            return Finding(found.change, found.lower, found.upper, UNDECIDED, growth)
    return found


OVERALL = "pooled"

_MEASURES: dict[str, Callable[[StoredReplication], float | None]] = {
    "rmse": lambda outcome: sum(e * e for e in outcome.error) / len(outcome.error) if outcome.error else None,
    "coverage": lambda outcome: sum(outcome.covered) / len(outcome.covered) if outcome.covered else None,
    "half_width": lambda outcome: sum(outcome.widths) / len(outcome.width) / 2 if outcome.width else None,
    "unbounded": lambda outcome: outcome.width.count(None) / len(outcome.width) if outcome.width else None,
    "regret": lambda outcome: outcome.regret,
}
FIGURES = ("rmse", "coverage", "half_width", "regret")
"""Every baseline holds these. Unbounded intervals have no width to compare, so their share is judged beside it."""


def _values(pairing: Pairing, figure: str) -> Floats | None:
    """(2, pairs), if the case has this figure."""
    measure = _MEASURES.get(figure, lambda outcome: outcome.metrics.get(figure))
    values = np.array([list(map(measure, pair)) for pair in pairing.pairs.values()], dtype=float).T
    if len(pairing.pairs) < 2 or np.isnan(values).any() or (figure == "unbounded" and not values.any()):
        return None
    bounded = np.isfinite(values).all(axis=0)
    return values[:, bounded] if bounded.sum() > 1 else None


@dataclass(frozen=True)
class _Row:
    case: str
    figure: str
    values: Floats
    replications: int
    moved: set[str]


def compare(
    pairings: Sequence[Pairing], margin: float, coverage_margin: float, level: float, figures: Sequence[str] = FIGURES
) -> list[dict[str, Any]]:
    """A record for each case and figure, and for each figure pooled. Intervals are Bonferroni's."""
    figures = [*figures, *["unbounded"] * ("half_width" in figures)]
    rows = [row for figure in figures for row in _rows(pairings, figure)]
    records = []
    for row in rows:
        tail, power = (1 - level) / 2 / len(rows), 0.5 if row.figure == "rmse" else 1.0
        (before, after), allowed = row.values, coverage_margin if row.figure in SHARES else margin
        if row.figure in SHARES:
            found = compare_coverage(before, after, allowed, tail, row.figure != "power", DECISIONS in row.moved)
        else:
            found = compare_losses(before, after, power, allowed, tail)
        if not row.moved or (row.figure == "rmse" and not row.moved & {DECISIONS, ESTIMATES}):
            found = UNCHANGED
        elif not row.moved & {DECISIONS, ESTIMATES} and found.verdict == UNDECIDED:
            # Only the intervals moved, so no part of the change is another run's luck.
            harm = -found.change if row.figure in SHARES else found.change
            spare = row.figure in SHARES and row.figure != "power" and after.mean() >= NOMINAL
            found = replace(found, verdict=WORSE if harm > allowed and not spare else NO_WORSE, growth=None)
        if row.figure == "half_width" and found.verdict == BETTER:  # Narrower intervals may merely cover less.
            found = replace(found, verdict=NO_WORSE)
        old, new = (row.values.mean(axis=1) ** power).tolist()
        if row.case == OVERALL and row.figure not in SHARES:
            old = new = None  # The cases have different units.
        records.append(_record(row.case, row.figure, old, new, found, allowed, row.replications))
    for pairing in pairings:
        old, new = (sum(each.failed is not None for each in side) for side in (pairing.before, pairing.after))
        if old or new:
            verdict = WORSE if new > old else BETTER if new < old else NO_WORSE
            counted = Finding(new - old, new - old, new - old, verdict)
            records.append(_record(pairing.name, "failures", old, new, counted, 0, len(pairing.after)))
    return records


def _rows(pairings: Sequence[Pairing], figure: str) -> list[_Row]:
    rows = [
        _Row(pairing.name, figure, values, len(pairing.pairs), pairing.moved.keys() - {"failures"})
        for pairing in pairings
        if (values := _values(pairing, figure)) is not None
    ]
    # A bandit gives up precision for regret, so its RMSE would hide a change in the cases that aim at precision.
    of_precision = figure in ("rmse", "half_width")
    bandits = {pairing.name for pairing in pairings if of_precision and _values(pairing, "regret") is not None}
    parts = [row for row in rows if row.case not in bandits]
    # A case that the change did not reach would only pull the pooled figure towards no change.
    parts = [row for row in parts if row.moved] or parts
    if len(parts) < 2:
        return rows
    # Each case is scaled by its mean over both runs, so that all count alike and neither run is favoured.
    pooled = np.hstack([row.values / (1 if figure in SHARES else row.values.mean() or 1) for row in parts])
    replications = min(row.replications for row in parts)
    return [*rows, _Row(OVERALL, figure, pooled, replications, {each for row in parts for each in row.moved})]


def _record(
    case: str, figure: str, old: float | None, new: float | None, found: Finding, margin: float, count: int
) -> dict[str, Any]:
    return {
        **{"case": case, "figure": figure, "baseline": old, "current": new},
        **{"change": found.change, "lower": found.lower, "upper": found.upper, "margin": margin},
        **{"verdict": found.verdict, "replications": count, "replications_needed": found.needed(count)},
    }
