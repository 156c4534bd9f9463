"""Times to an event that are told for the units with an event, and not for those that are still in follow-up.

The units without an event then drop out of the risk sets, and survival looks far too short in every arm.
"""

from math import inf

import numpy as np

from ace_py.data.data import OWN, Data
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.gp.linalg import Ints

_LEAST_EVENTS, _LEAST_SHARE = 5, 0.1
"""Fewer than these could be chance, and move a curve little."""


def check_times(design: Design, data: Data, horizon: float = inf) -> None:
    """Raises if events are known from later than most other units' times. A withdrawal says that a time is final."""
    if design.family.horizon == inf or data.simulated:
        return
    rows = np.array(data.completed, np.intp)
    time, event, own = data.values[rows, 0], data.values[rows, 1] > 0, data.source[rows] == OWN
    untold = len(data.dropped & data.enrolled.keys() - data.excluded)
    if own.any() and event[own].all() and (data.pending or untold > _LEAST_SHARE * own.sum()):
        raise AceError(
            f"Every time told so far for {design.outcome!r} is an event, while other units are awaited or were "
            "withdrawn with no time. That would make survival look too short. Tell each of those with the time for "
            "which it was followed, and an event of 0."
        )
    if not (followed := np.isin(rows, data.in_follow_up(horizon))).any():
        return
    rounds, updated = _rounds(data)[rows], np.bincount(data.told[None], minlength=data.size)[rows] > 1
    current = np.where(followed, rounds, rounds.max())[~event & ~np.isin(rows, list(data.withdrawn))]
    later = updated & event & (rounds > np.median(current)) & (time > np.median(time[followed])) & (time <= horizon)
    if later.sum() >= max(_LEAST_EVENTS, _LEAST_SHARE * event.sum()):
        raise AceError(
            f"{later.sum()} later events have been told for {design.outcome!r}, but no later time for "
            f"{np.count_nonzero(followed & (rounds < rounds[later].max()))} units that are still in follow-up. That "
            "would make survival look too short. Tell each of those with its time so far and an event of 0, or "
            "withdraw it if its follow-up has ended, which keeps its time."
        )


def _rounds(data: Data) -> Ints:
    """The round of follow-up in which each row's time was last stated. A round states no unit twice."""
    rounds, latest = np.zeros(data.size, np.intp), 1
    for row in data.told[None]:
        latest += rounds[row] == latest
        rounds[row] = latest
    return rounds
