"""Intervals for paired differences, and the verdicts that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, inf, sqrt

import numpy as np
from scipy.special import ndtri, stdtrit

from ace_py.maths.arrays import Floats

BETTER, NO_WORSE, WORSE, UNDECIDED = "better", "no worse", "worse", "undecided"
NOMINAL = 0.95
MOST_GROWTH = 10_000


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

    The interval is Fieller's: the ratios r at which a paired t-test accepts that after - r before has mean 0. If
    nothing changed, after - before is symmetric, so heavy tails make the test cautious and never rash.
    """
    unit = float((before + after).mean())
    if unit == 0:
        return UNCHANGED
    # In terms of the difference, which loses no digits where the two nearly agree.
    pairs = np.array([before, after - before]) / unit
    (base, rise), covariance = pairs.mean(axis=1), np.cov(pairs)

    def relative(ratio_less_one: float) -> float:
        return float(max(1 + ratio_less_one, 0.0) ** power - 1)

    change = relative(rise / base) if base else inf

    def at(growth: float) -> Finding:
        count = len(before) * growth
        (vb, cross), (_, vr) = covariance * stdtrit(count - 1, 1 - tail) ** 2 / count
        # The accepted d = r - 1 satisfy a d^2 - 2 b d + c <= 0.
        a, b, c = base**2 - vb, base * rise - cross, rise**2 - vr
        root = sqrt(max(b * b - a * c, 0.0))
        if a > 0:
            lower, upper = relative((b - root) / a), relative((b + root) / a)
        elif c > 0 and rise > 0:  # The baseline's mean cannot be told from 0, so there is no upper bound.
            lower, upper = relative(c / (b + root)) if b + root > 0 else inf, inf
        else:
            lower, upper = -1.0, inf
        verdict = BETTER if upper < 0 else NO_WORSE if upper <= margin else WORSE if lower > 0 else UNDECIDED
        return Finding(change, lower, upper, verdict)

    return _with_growth(at)


def compare_coverage(before: Floats, after: Floats, margin: float, tail: float) -> Finding:
    """The rise in coverage, from each replication's share of intervals that covered.

    Coverage beyond the nominal level is worth nothing: a fall to it is not worse, nor a rise from it better.
    """
    z, difference = float(ndtri(1 - tail)), after - before
    change = float(difference.mean())

    def at(growth: float) -> Finding:
        count = len(before) * growth
        # Made-up pairs that disagree each way, as in Agresti and Min (2005), since few real ones may.
        padded = count + z**2 / 2
        centre = change * count / padded
        reach = z * sqrt((((difference**2).mean() * count + z**2 / 2) / padded - centre**2) / padded)
        lower, upper = max(min(centre - reach, change), -1.0), min(max(centre + reach, change), 1.0)

        def above(covered: Floats, level: float) -> float:
            """Standard errors by which a coverage exceeds a level."""
            return float(covered.mean() - level) * sqrt(count / (level * (1 - level)))

        if lower > 0 and above(before, NOMINAL) < -z:
            verdict = BETTER
        elif lower >= -margin or above(after, NOMINAL - margin) > z:
            verdict = NO_WORSE
        else:
            verdict = WORSE if upper < 0 and above(after, NOMINAL) < -z else UNDECIDED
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
