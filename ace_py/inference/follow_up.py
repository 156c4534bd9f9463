"""Times to an event that are told for the units with an event, and not for those that are still in follow-up.

The units without an event then drop out of the risk sets, and survival looks far too short in every arm.
"""

from math import inf

import numpy as np

from ace_py.data.data import Data
from ace_py.data.tables import OWN
from ace_py.design.design import Design
from ace_py.errors import StaleFollowUp
from ace_py.gp.linalg import Ints

_LEAST_EVENTS, _LEAST_SHARE = 5, 0.1
"""Fewer than these could be chance, and move a curve little."""


def check_times(design: Design, data: Data, outcome: str | None = None, horizon: float = inf) -> None:
    """Raises if events are known from later than most other times in some arm. A withdrawal makes a time final."""
    name, place, runs = outcome or design.outcome, design.outcome_place(outcome), data.runs
    if data.families[place].horizon == inf or data.simulated:
        return
    known, (time, event) = data.known(place), data.values(outcome=place).T
    event, own, withdrawn = known & (event > 0), known & (runs.source == OWN), data.units.withdrawn[runs.row]
    untold = np.count_nonzero(withdrawn & ~known & ~data.units.excluded[runs.row])
    if own.any() and event[own].all() and (data.awaited(place).any() or untold > _LEAST_SHARE * own.sum()):
        raise StaleFollowUp(
            f"Every time told so far for {name!r} is an event, while other units are awaited or were withdrawn with "
            "no time. That would make survival look too short. Tell each of those with the time for which it was "
            "followed, and an event of 0."
        )
    if not (followed := data.in_follow_up(place, horizon)).any():
        return
    rounds, statements = _rounds(data, place)
    current, quiet = np.where(followed, rounds, rounds.max()), known & ~event & ~withdrawn
    stalest = min(np.median(current[quiet & (runs.arm == arm)]) for arm in np.unique(runs.arm[quiet]))
    later = event & (statements > 1) & (rounds > stalest)
    later &= (time > np.median(time[followed])) & (time <= horizon)
    if later.sum() >= max(_LEAST_EVENTS, _LEAST_SHARE * event.sum()):
        raise StaleFollowUp(
            f"{later.sum()} later events have been told for {name!r}, but no later time for "
            f"{np.count_nonzero(followed & (rounds < rounds[later].max()))} units that are still in follow-up. That "
            "would make survival look too short. Tell each of those with its time so far and an event of 0, or "
            "withdraw it if its follow-up has ended, which keeps its time."
        )


def _rounds(data: Data, outcome: int) -> Ints:
    """For each run, the round in which its time was last stated, and how often it was. A round states no run twice."""
    (rounds, statements), latest, ended = (found := np.zeros((2, len(data.runs)), np.intp)), 1, set[int]()
    told = data.measurements.outcome == outcome
    for run, event in zip(data.measurements.run[told].tolist(), data.measurements.values[told, 1], strict=True):
        if run not in ended:  # A change after the event is a correction, and no follow-up.
            latest += rounds[run] == latest
            rounds[run], statements[run] = latest, statements[run] + 1
        (ended.add if event else ended.discard)(run)
    return found
