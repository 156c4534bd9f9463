"""Outcomes that come sooner in one arm than in another.

The newest units then have outcomes in the quick arm alone, and any drift over time would pass for an effect.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ace_py.data import Data
from ace_py.design import Design
from ace_py.errors import AceError
from ace_py.maths.linalg import Bools, Floats, Ints
from ace_py.maths.sources import linked_arms
from ace_py.sources import sources_of

CLEAR = 3.0
"""Standard errors that count as evidence."""


def check_concurrent(data: Data) -> None:
    if data.changed_course:
        raise AceError(
            "This takes all the arms together, but one was closed or added, so their units are from different "
            "times. The estimates still compare each pair of arms, among the units that could have had either."
        )


class FollowUp:
    """The units that the study assigned, in order, and how long each one's outcome took."""

    def __init__(self, data: Data) -> None:
        check_concurrent(data)
        self._data = data
        self.rows = np.fromiter(data.probabilities, np.intp)
        self._arm, self._arms = data.arm[self.rows], data.arms
        self._known = data.is_completed[self.rows]
        # A cluster's members may all report together, and then count as one.
        sizes = np.bincount(data.cluster[self.rows]) if data.leaders and len(self.rows) else np.ones(1)
        self._clear: float = CLEAR * float(sizes @ sizes / sizes.sum()) ** 0.5

    @cached_property
    def depends_on_arm(self) -> bool:
        """By a log-rank test of the waits, which are counted in assignments."""
        data = self._data
        came = np.where(self._known, data.completed_after[self.rows], len(self.rows))
        return _log_rank(came - np.arange(len(self.rows)), self._known, self._arm, self._arms) > self._clear

    @cached_property
    def due(self) -> int:
        """How many of the first units would have their outcome by now under every arm."""
        if self._known.all() or not self.depends_on_arm:
            return len(self.rows)
        waiting, due = ~self._known, len(self.rows)  # A backlog that was withdrawn is a backlog still.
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
        return _log_rank(np.zeros(self.due, np.intp), known, self._arm[: self.due], self._arms) > self._clear


def uneven_losses(design: Design, data: Data) -> Iterator[str]:
    """Estimators take a loss to be unrelated to the outcome. One that falls on a single arm seldom is."""
    if data.probabilities and (follow_up := FollowUp(data)).losses_depend_on_arm:
        due = follow_up.rows[: follow_up.due]
        lost = np.bincount(data.arm[due], ~data.is_completed[due], data.arms)
        counts = ", ".join(f"{count:.0f} in {arm!r}" for arm, count in zip(design.arms, lost, strict=True))
        yield (
            f"Clearly more outcomes are missing in one arm than in another: {counts}. If that has to do with what "
            "the outcomes would have been, every estimate is biased. Tell any that can still be had."
        )


def analysed_rows(data: Data) -> list[int]:
    """The rows with outcomes, in the order in which they came, less those that are not yet due under every arm."""
    early = set(FollowUp(data).early) if (data.pending or data.dropped) and data.probabilities else set()
    return [row for row in data.completed if row not in early] if early else list(data.completed)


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


def compared_rows(data: Data, arms: Sequence[str]) -> list[int]:
    """The outcomes that an estimate may use. It is refused unless they let every arm be compared."""
    check_concurrent(data)
    rows = analysed_rows(data)
    for arm in np.flatnonzero(np.bincount(data.arm[rows], minlength=len(arms)) == 0)[:1].tolist():
        raise AceError(f"No outcome is known yet in the arm {arms[arm]!r}, so there is nothing to estimate from.")
    if data.added and not (linked := linked_arms(sources_of(data, rows), data.arm[rows], len(arms))).all():
        raise AceError(
            f"The arms {arms[0]!r} and {arms[int(linked.argmin())]!r} cannot be compared yet. Added units count only "
            "against those that were added with them, so the study needs outcomes of its own in both."
        )
    return rows
