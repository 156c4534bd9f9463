"""What limits a study's results. Each note is found here, and travels with every answer that it bears on."""

from collections.abc import Iterator
from math import isfinite

import numpy as np

from ace_py.data.data import Data
from ace_py.design.design import Design
from ace_py.errors import (
    AceWarning,
    ConfoundedArms,
    EarlyHorizon,
    LateEnrolment,
    PerfectFit,
    UnevenLoss,
    UntoldOutcomes,
    notify,
)
from ace_py.estimators.base import Estimator
from ace_py.estimators.least_squares import why_confounded
from ace_py.estimators.paired import LEAST_UNITS
from ace_py.gp.inference import totals
from ace_py.paired.surface import Runs
from ace_py.study.events import State

CLEAR = 3.0
"""Standard errors that count as evidence."""
_MANY_LOST = 5
_PERIOD = 20
"""Units for each arm."""
_LEAST_EVENTS = 5


def notes_on(state: State, estimator: Estimator | None = None, outcome: str | None = None) -> tuple[AceWarning, ...]:
    """About an outcome, by default the primary one, and any `estimator` of its effect."""
    design, data, name = state.design, state.data, outcome or state.design.outcome
    notes = [
        *(_paired if data.repeats else _uneven_loss)(design, data, name),
        *_out_of_reach(design, data),
        *_untold(design, data, name),
        *_early_horizon(design, data, name),
    ]
    notes += _late_enrolment(state) if name == design.outcome else ()
    if estimator and estimator.needs_alike_arms and (reason := why_confounded(design, data)):
        problem = f"{reason}, so the estimator {estimator.name!r} may be biased."
        notes.append(ConfoundedArms(f"{problem} The default estimator allows for that."))
    return tuple(notes)


def announced(state: State, estimator: Estimator | None = None) -> tuple[AceWarning, ...]:
    """`notes_on`, with a warning of each."""
    for note in (notes := notes_on(state, estimator)):
        notify(note)
    return notes


def _uneven_loss(design: Design, data: Data, outcome: str) -> Iterator[AceWarning]:
    """Estimators take a loss to be unrelated to the outcome. One that falls on a single arm seldom is.

    Arms are compared within periods, as by Mantel and Haenszel, since their shares and the losses may both change.
    """
    place, runs = design.outcome_place(outcome), data.runs
    drawn, known = runs.randomised, data.known(place)
    # An awaited outcome is overdue once every open arm has reported from later on.
    latest = [runs.step[known & (runs.arm == each)].max(initial=0) for each in np.flatnonzero(data.open_arms)]
    due = drawn & (~data.awaited(place) | (runs.step < min(latest)))
    if not (lost := ~known[due]).any():
        return
    period = np.unique(runs.step[due] // (_PERIOD * data.arms) + data.periods()[due], return_inverse=True)[1]
    given, size = 1.0 * (runs.arm[due, None] == np.arange(data.arms)), np.bincount(period)
    excess, share = lost - (np.bincount(period, lost) / size)[period], (totals(given, period) / size[:, None])[period]
    cluster = data.units.cluster[runs.row[due]] if design.cluster else None
    variance = (totals(excess[:, None] * np.sqrt(share * (1 - share)), cluster) ** 2).sum(axis=0)
    if (np.abs(excess @ given) > CLEAR * np.sqrt(variance) + 1e-9).any():
        counts = ", ".join(f"{count:.0f} in {name!r}" for name, count in zip(design.arms, lost @ given, strict=True))
        yield UnevenLoss(
            f"Clearly more outcomes are missing in one arm than in another: {counts}. If that has to do with what "
            "the outcomes would have been, every estimate is biased. Tell any that can still be had."
        )


def _paired(design: Design, data: Data, outcome: str) -> Iterator[AceWarning]:
    """Losses that are many or fall on one arm, and differences that have never varied."""
    runs, place = data.runs, design.outcome_place(outcome)
    told, counted = data.known(place), ~data.units.excluded[runs.row]
    # An awaited run is overdue once a later one has reported. A few may only be slow.
    due = counted & (~data.awaited(place) | (runs.step < runs.step[told].max(initial=0)))
    lost, tried = (np.bincount(runs.arm[own], minlength=data.arms) for own in (due & ~told, due))
    worst, chosen = int((lost / np.maximum(tried, 1)).argmax()), np.count_nonzero(due & (runs.source == 0))
    is_uneven = lost[worst] * (tried.sum() - tried[worst]) > CLEAR * (lost.sum() - lost[worst]) * tried[worst]
    if (is_uneven or lost.sum() > chosen / 5) and (lost[worst] >= _MANY_LOST or (is_uneven and runs.failed.any())):
        counts = ", ".join(f"{n} of {of} under {arm!r}" for arm, n, of in zip(design.arms, lost, tried, strict=True))
        yield UnevenLoss(
            f"{'Mostly in one arm,' if is_uneven else 'Many'} runs have no {outcome}: {counts}. The estimate takes "
            "them to be like the rest. If they were lost for being slow or bad, it is biased. Tell any that you can."
        )
    known = np.flatnonzero(data.known(place))
    units, unit = np.unique(runs.row[known], return_inverse=True)
    table = Runs(unit, runs.arm[known], data.values(known, place)[:, 0]).table(len(units), data.arms)
    size = len(data.units.population())
    contrasts = dict(zip(design.contrast_names, design.contrast_matrix, strict=True))
    if design.allocator.seeks_best:  # Only the arms with most runs, since a loser's few often tie by chance.
        a, b = np.sort(np.argsort(-tried, kind="stable")[:2])
        contrasts = {f"{design.arms[b]} - {design.arms[a]}": np.eye(data.arms)[b] - np.eye(data.arms)[a]}
    for name, contrast in contrasts.items():
        own = table[:, contrast != 0]
        values = own[~np.isnan(own).any(axis=1)] @ contrast[contrast != 0]
        if CLEAR <= len(values) < size and np.ptp(values) <= 1e-9 * np.nanmax(np.abs(own)):
            # By the hypergeometric law, the chance that n random units miss each of 1, 2, ... that differ.
            missed = np.cumprod(1 - len(values) / (size - np.arange(size - len(values))))
            yield PerfectFit(
                f"{name} is {values[0]:.6g} in all {len(values)} units so far. Even had they been drawn at random, "
                f"up to {np.count_nonzero(missed > 0.05) / size:.1%} of the pool could behave otherwise (at 95% "
                "confidence), and the interval cannot know by how much."
            )


def _out_of_reach(design: Design, data: Data) -> Iterator[AceWarning]:
    if not (design.chooses and len(rows := data.shut_out())):
        return
    weights = data.units.weight * (data.units.member & ~data.units.excluded)
    run = np.isin(rows, data.runs.row).sum()
    if run < LEAST_UNITS and 20 * weights[rows].sum() >= weights.sum() * (1 + run):
        yield UnevenLoss(
            f"{np.count_nonzero(weights[rows])} units of the pool could not be chosen for most of the study, so their "
            "effect is extrapolated. Exclude them if the estimate should leave them out, or else let some be run."
        )


def _untold(design: Design, data: Data, outcome: str) -> Iterator[AceWarning]:
    """The signs that an outcome has been told only for the units that had an event."""
    place, family = design.outcome_place(outcome), design.endpoint(outcome).family
    if not (isfinite(family.horizon) or family.counts_events):
        return
    (known,) = np.nonzero(data.known(place))
    passed_over = np.count_nonzero(data.awaited(place)[: known.max(initial=0)])
    if isfinite(family.horizon) and passed_over:
        yield UntoldOutcomes(
            f"{passed_over} enrolled units have no time for {outcome!r}, though later ones have. If only events "
            "are told, survival looks too short. Tell each with its time so far, and an event of 0."
        )
    elif family.counts_events and passed_over >= CLEAR**2 and data.values(known, place)[:, 0].min() == 1:
        yield UntoldOutcomes(
            f"No {outcome!r} told so far is 0, and {passed_over} earlier units have none. If those had no "
            "events, the estimate is wrong, since it leaves them out. Tell each of them with a 0."
        )


def _early_horizon(design: Design, data: Data, outcome: str) -> Iterator[AceWarning]:
    place, horizon = design.outcome_place(outcome), design.endpoint(outcome).family.horizon
    if not isfinite(horizon):
        return
    time, event = data.values(np.flatnonzero(data.known(place)), place).T
    if len(times := time[event > 0]) >= _LEAST_EVENTS and np.quantile(times, 0.01) > horizon:
        yield EarlyHorizon(
            f"Of {len(times)} events for {outcome!r}, {np.count_nonzero(times <= horizon)} came by the horizon of "
            f"{horizon:g}, so the restricted mean and the survival can hardly differ between the arms. The median "
            f"event came at {np.median(times):g}. Check that the times and the horizon have one unit."
        )


def _late_enrolment(state: State) -> Iterator[AceWarning]:
    more = state.data.step - state.looked_at[-1] if state.looks else 0
    if more and state.looks[-1].final and not all(each.settled for each in state.looks[-1].comparisons):
        yield LateEnrolment(
            f"The final look did not show efficacy, and units were enrolled after it: {more}. The intervals and "
            "p-values do not allow for that choice, so they cannot overturn the look."
        )
