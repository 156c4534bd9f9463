"""Outcomes that come sooner in one arm than in another.

The newest units then have outcomes in the quick arm alone, and any drift over time would pass for an effect.
"""

from functools import cached_property

import numpy as np

from ace_py.decisions.records import Records
from ace_py.maths.arrays import Bools, Floats, Ints

CLEAR = 3.0
"""Standard errors that count as evidence."""


class FollowUp:
    """The units that the study assigned, in order, and how long each one's outcome took."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self.rows = np.fromiter(records.probabilities, np.intp)
        self._arm, self._arms = records.arm[self.rows], len(records.arm_counts)
        self._known = ~np.isnan(records.outcome[self.rows])

    @cached_property
    def depends_on_arm(self) -> bool:
        """By a log-rank test of the waits, which are counted in assignments."""
        records = self._records
        came = np.where(self._known, records.told_after[self.rows], len(self.rows))
        return _log_rank(came - np.arange(len(self.rows)), self._known, self._arm, self._arms) > CLEAR

    @cached_property
    def due(self) -> int:
        """How many of the first units would have their outcome by now under every arm."""
        if not self._records.pending or not self.depends_on_arm:
            return len(self.rows)
        waiting, due = np.isin(self.rows, list(self._records.pending)), len(self.rows)
        for arm in range(self._arms):
            (places,) = np.nonzero(self._arm == arm)
            if (start := _backlog_start(waiting[places])) is not None:
                due = min(due, int(places[start]))
        return due

    @property
    def early(self) -> list[int]:
        """Rows whose outcomes have come, but would still be awaited under another arm."""
        return list(self.rows[self.due :][self._known[self.due :]].tolist())

    @property
    def losses_depend_on_arm(self) -> bool:
        """Whether, even among the units that are due, an arm lacks more outcomes than chance explains."""
        known = self._known[: self.due]
        return _log_rank(np.zeros(self.due, np.intp), known, self._arm[: self.due], self._arms) > CLEAR


def analysed_rows(records: Records) -> list[int]:
    """The rows with outcomes, in the order in which they came, less those that are not yet due under every arm."""
    early = set(FollowUp(records).early) if records.pending and records.probabilities else set()
    return [row for row in records.told if row not in early] if early else list(records.told)


def _log_rank(wait: Ints, came: Bools, arm: Ints, arms: int) -> float:
    """The largest standardised excess of outcomes in any arm, over those expected if arms made no difference."""
    times, place = np.unique(wait, return_inverse=True)

    def table(counted: Floats | Bools) -> Floats:
        return np.bincount(place * arms + arm, counted, len(times) * arms).reshape(-1, arms).astype(float)

    events, at_risk = table(came), table(np.ones(len(wait)))[::-1].cumsum(axis=0)[::-1]
    total, everyone = events.sum(axis=1), at_risk.sum(axis=1)
    share = at_risk / everyone[:, None]
    variance = (total * (everyone - total) / np.maximum(everyone - 1, 1)) @ (share * (1 - share))
    return float((np.abs(events.sum(axis=0) - total @ share) / np.sqrt(variance + 1e-9)).max())


def _backlog_start(waiting: Bools) -> int | None:
    """The place from which clearly more of an arm's units are waiting than before it, if there is one."""
    n = len(waiting)
    if not 0 < waiting.sum() < n:
        return None
    before = np.arange(1, n)
    score = -(waiting - waiting.mean()).cumsum()[:-1] / (waiting.std() * np.sqrt(before * (n - before) / n))
    return int(score.argmax()) + 1 if score.max() > CLEAR else None
