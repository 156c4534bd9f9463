"""Single comparisons with R, and the verdict on each quantity."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

AGREEMENT = 1e-8
LIKELIHOOD_SLACK = 1e-3
COLD_FITS, WARM_FITS = "cold fit's log-likelihood", "warm refit's log-likelihood"
CLIMB = "optim's gain in log posterior"
REQUIRED_SHARE = {COLD_FITS: 0.98, CLIMB: 0.98, WARM_FITS: None}
"""Of a quantity's checks that must pass, where that is not all. None is a figure that is only reported."""


@dataclass(frozen=True)
class Check:
    quantity: str
    difference: float
    tolerance: float
    condition: float = 1.0
    where: str = ""

    @property
    def passed(self) -> bool:
        return self.difference <= self.tolerance


def compare(
    quantity: str, ours: ArrayLike, theirs: ArrayLike, condition: float = 1.0, where: str = "", scale: float = 0.0
) -> Check:
    """The largest difference, over R's largest value or a larger `scale`.

    A solve loses up to the condition number times the machine's precision, so that is added to the tolerance.
    """
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    gap = np.abs(ours - theirs).max() if ours.shape == theirs.shape else np.inf
    difference = gap / (max(np.abs(theirs).max(), scale) or 1.0)
    return Check(quantity, float(difference), AGREEMENT + float(np.finfo(float).eps) * condition, condition, where)


def by_quantity(checks: Iterable[Check]) -> dict[str, list[Check]]:
    groups = defaultdict(list)
    for check in checks:
        groups[check.quantity].append(check)
    return groups


def verdicts(checks: Iterable[Check]) -> list[dict[str, Any]]:
    """A row for each quantity. The tolerance shown is that of the largest difference."""
    rows = []
    for quantity, group in by_quantity(checks).items():
        largest = group[int(np.argmax([check.difference for check in group]))]
        passed, required = sum(check.passed for check in group), REQUIRED_SHARE.get(quantity, 1.0)
        rows.append(
            {
                "quantity": quantity,
                "checks": len(group),
                "passed": passed,
                "largest_difference": largest.difference,
                "tolerance": largest.tolerance,
                "verdict": "reported"
                if required is None
                else "agree"
                if passed >= required * len(group)
                else "DISAGREE",
            }
        )
    return rows


def disagreements(checks: Iterable[Check]) -> list[str]:
    return [row["quantity"] for row in verdicts(checks) if row["verdict"] == "DISAGREE"]
