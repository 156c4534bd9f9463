"""What limits a study's results. Each note is found here, and travels with every answer that it bears on."""

from collections.abc import Iterator
from math import isfinite

import numpy as np

from ace_py.data.data import Data
from ace_py.design.design import Design
from ace_py.errors import AceWarning, ConfoundedArms, LateEnrolment, UnevenLoss, UntoldOutcomes, notify
from ace_py.estimators.base import Estimator
from ace_py.estimators.least_squares import why_confounded
from ace_py.gp.inference import totals
from ace_py.study.events import State

CLEAR = 3.0
"""Standard errors that count as evidence."""
_PERIOD = 20
"""Units for each arm."""


def notes_on(state: State, estimator: Estimator | None = None) -> tuple[AceWarning, ...]:
    """About the primary outcome, and any `estimator` of its effect."""
    design, data = state.design, state.data
    notes = [*_uneven_loss(design, data), *_untold(design, data), *_late_enrolment(state)]
    if estimator and estimator.needs_alike_arms and (reason := why_confounded(design, data)):
        problem = f"{reason}, so the estimator {estimator.name!r} may be biased."
        notes.append(ConfoundedArms(f"{problem} The default estimator allows for that."))
    return tuple(notes)


def announced(state: State) -> tuple[AceWarning, ...]:
    """`notes_on`, with a warning of each."""
    for note in (notes := notes_on(state)):
        notify(note)
    return notes


def _uneven_loss(design: Design, data: Data) -> Iterator[AceWarning]:
    """Estimators take a loss to be unrelated to the outcome. One that falls on a single arm seldom is.

    Arms are compared within periods, as by Mantel and Haenszel, since their shares and the losses may both change.
    """
    if not (data.probabilities and (data.pending or data.dropped)):
        return
    rows = np.fromiter(data.probabilities, np.intp)
    step, arm, known = np.arange(len(rows)), data.arm[rows], data.is_completed[rows]
    # An awaited outcome is overdue once every open arm has reported from later on.
    latest = [step[known & (arm == each)].max(initial=0) for each in np.flatnonzero(data.open_arms)]
    due = known | np.isin(rows, list(data.dropped)) | (step < min(latest))
    rows, step, arm, lost = rows[due], step[due], arm[due], ~known[due]
    if not lost.any():
        return
    period = step // (_PERIOD * data.arms) + np.union1d(data.opened, data.closed).searchsorted(step, "right")
    period, given = np.unique(period, return_inverse=True)[1], 1.0 * (arm[:, None] == np.arange(data.arms))
    size, cluster = np.bincount(period)[:, None], data.cluster[rows] if design.cluster else None
    excess, share = (
        lost - (totals(1.0 * lost[:, None], period) / size)[period, 0],
        (totals(given, period) / size)[period],
    )
    variance = (totals(excess[:, None] * np.sqrt(share * (1 - share)), cluster) ** 2).sum(axis=0)
    if (np.abs(excess @ given) > CLEAR * np.sqrt(variance) + 1e-9).any():
        counts = ", ".join(f"{count:.0f} in {name!r}" for name, count in zip(design.arms, lost @ given, strict=True))
        yield UnevenLoss(
            f"Clearly more outcomes are missing in one arm than in another: {counts}. If that has to do with what "
            "the outcomes would have been, every estimate is biased. Tell any that can still be had."
        )


def _untold(design: Design, data: Data) -> Iterator[AceWarning]:
    """The signs that an outcome has been told only for the units that had an event."""
    if not (data.completed and data.pending and (isfinite(design.family.horizon) or design.family.counts_events)):
        return
    rows = np.fromiter(data.enrolled, np.intp)
    passed_over = np.count_nonzero(np.isin(rows[: np.flatnonzero(data.is_completed[rows])[-1]], list(data.pending)))
    if isfinite(design.family.horizon) and passed_over:
        yield UntoldOutcomes(
            f"{passed_over} enrolled units have no time for {design.outcome!r}, though later ones have. If only events "
            "are told, survival looks too short. Tell each with its time so far, and an event of 0."
        )
    elif design.family.counts_events and passed_over >= CLEAR**2 and data.values[data.completed, 0].min() == 1:
        yield UntoldOutcomes(
            f"No {design.outcome!r} told so far is 0, and {passed_over} earlier units have none. If those had no "
            "events, the estimate is wrong, since it leaves them out. Tell each of them with a 0."
        )


def _late_enrolment(state: State) -> Iterator[AceWarning]:
    more = state.data.step - state.looked_at[-1] if state.looks else 0
    if more and state.looks[-1].final and not all(each.settled for each in state.looks[-1].comparisons):
        yield LateEnrolment(
            f"The final look did not show efficacy, and units were enrolled after it: {more}. The intervals and "
            "p-values do not allow for that choice, so they cannot overturn the look."
        )
