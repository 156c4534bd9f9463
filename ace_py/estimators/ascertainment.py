"""Events that are told while the times of the other units are not.

The units without an event then drop out of the risk sets, and survival looks far too short in every arm.
"""

from math import inf

import numpy as np

from ace_py.data import OWN, Data
from ace_py.design import Design
from ace_py.errors import AceError

_LEAST_UNITS, _LEAST_SHARE = 5, 0.1
"""Fewer than these could be chance, and move a curve little."""


def without_a_time(data: Data) -> list[int]:
    """The enrolled units that are in no risk set, though they were not excluded."""
    return [row for row in data.enrolled if not data.is_completed[row] and row not in data.excluded]


def check_ascertainment(design: Design, data: Data, horizon: float = inf) -> None:
    """Raises if follow-up before the horizon was told only where it ended in the event."""
    if design.family.horizon == inf or data.simulated:
        return
    own = [row for row in data.completed if data.source[row] == OWN]
    if own and data.values[own, 1].all() and (data.pending or len(without_a_time(data)) > _LEAST_SHARE * len(own)):
        raise AceError(
            f"Every time told so far for {design.outcome!r} is an event, while other units are awaited or were "
            "withdrawn with no time. That would make survival look too short. Tell each of those with the time for "
            "which it was followed, and an event of 0."
        )
    events, behind = _left_behind(data, horizon)
    if min(events, behind) >= _LEAST_UNITS and events > _LEAST_SHARE * data.values[data.completed, 1].sum():
        raise AceError(
            f"{events} later events have been told for {design.outcome!r}, but no later time for {behind} units that "
            "were censored before them. That would make survival look too short. Tell each of those with its time so "
            "far and an event of 0, or withdraw it if it was lost to follow-up, which keeps its time."
        )


def _left_behind(data: Data, horizon: float) -> tuple[int, int]:
    """How many updates in a row have ended in the event, and how many censored units were passed over meanwhile.

    A table's censored updates are recorded last, so one that holds any ends the run, however it was sorted.
    """
    last, before = np.full((2, len(data.arm)), -1)
    for place, row in enumerate(data.told[None]):
        before[row], last[row] = last[row], place
    rows = np.array(data.completed, np.intp)
    last, before, time, event = last[rows], before[rows], data.values[rows, 0], data.values[rows, 1] > 0
    run = (before >= 0) & (last > last[(before >= 0) & ~event].max(initial=-1))
    if not run.any():
        return 0, 0
    followed = ~event & (last < last[run].min()) & ~np.isin(rows, list(data.withdrawn))
    # The censored times may have come just before the events, in a table of their own.
    if 2 * np.count_nonzero(followed & (before >= 0) & (last > before[run].max())) >= followed.sum():
        return 0, 0
    return int(run.sum()), int(np.count_nonzero(followed & (time < min(horizon, time[run].max()))))
