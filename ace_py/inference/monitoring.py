"""What a study's planned looks monitor: its primary analysis, and the information that its outcomes hold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy

from ace_py.data.data import Data
from ace_py.design.design import Design
from ace_py.errors import AceError, TooFewOutcomes
from ace_py.gp.linalg import Bools, Floats
from ace_py.inference.boundaries import one_sided, spent
from ace_py.inference.effects import Effect, estimates, planned_contrast
from ace_py.inference.looks import LEAST_STEP, MOST_Z, Interim, Moment, Statistic, allow_for_looks, compare, tests_of

_MOST_SHIFT = 7.0
"""An estimate errs by more standard errors than this once in 10^11 studies, however the study stops."""


def information_reached(design: Design, data: Data, contrast: Floats | None = None) -> float:
    """The randomised outcomes' worth, as a share of the budget or the events, or of a `contrast`'s part of those."""
    planned, family = design.events or design.budget, design.analysed if design.events else design.family
    assert planned is not None
    compared = np.ones(data.arms, bool) if contrast is None else contrast != 0
    runs = _counted(data) & (contrast is None or data.concurrent(np.flatnonzero(compared)))
    worth = family.information(data.values(np.flatnonzero(runs)), data.runs.arm[runs]) if runs.any() else 0.0
    return float(worth / planned / compared.mean())


def _counted(data: Data) -> Bools:
    return data.known() & data.runs.randomised


def take_look(
    design: Design,
    data: Data,
    earlier: Sequence[Interim],
    corrected: bool = False,
    withdrawn: int = 0,
) -> Interim:
    """The next look; or the last one again, if it ended the study or nothing has been learned since.

    If the data were `corrected` since the last look and have not grown, that look is worked out afresh.
    `withdrawn` counts the units that were withdrawn or excluded since then.
    """
    if design.interims is None:
        raise AceError(
            "Looks must be planned when the study is made, with interims, budget and better. "
            "To look at this study at any time, use the estimator 'sequence'."
        )
    time, moment = _now(design, data, earlier, withdrawn)
    if earlier:
        last = earlier[-1]
        grown = information_reached(design, data) >= last.information + LEAST_STEP
        if last.ends_study or not (grown or moment.final):
            if grown or not corrected:
                return last
            spending = max(each.spending_time for each in last.comparisons)
            earlier, time, moment = earlier[:-1], last.information, Moment(last.look, spending, last.final)
    tests = {each.contrast: each for look in earlier for each in look.comparisons if each.settled}
    # A closed arm gains no more information, so it leaves the test. Its share of the error is not passed on.
    rows = dict(zip(design.contrast_names, design.contrast_matrix, strict=True))
    due = {
        name: design.contrasts[name]
        for name, row in rows.items()
        if name not in tests and data.open_arms[row != 0].all()
    }
    if not due:
        raise AceError("Every planned comparison is settled or has an arm that is closed, so nothing is left to test.")
    alpha = one_sided(design.level) / len(rows)
    for effect in estimates(design, data, contrasts=due, scale=design.scale):
        if not (np.isfinite(effect.se) or effect.p_value < 1):
            raise TooFewOutcomes("The outcomes do not yet show how much they vary, so it is too early for a look.")
        statistic = _statistic(design, data, effect, rows[effect.contrast], design.benefit)
        tests[effect.contrast] = compare(statistic, tests_of(effect.contrast, earlier), moment, alpha, design.interims)
    used = len(rows) * spent(alpha, moment.spending_time)
    look = Interim.of(moment.look, moment.final, time, used, [tests[name] for name in rows if name in tests])
    return replace(look, margin=design.margin or 0.0)


def _statistic(design: Design, data: Data, effect: Effect, contrast: Floats, sign: float) -> Statistic:
    """z is the normal deviate with the effect's own p-value, which keeps the level in small samples (Pocock, 1977)."""
    z = sign * np.sign(effect.value - effect.null_value) * min(-scipy.special.ndtri(effect.p_value / 2), MOST_Z)
    return Statistic(effect.contrast, float(z), effect.n, information_reached(design, data, contrast))


def _now(design: Design, data: Data, earlier: Sequence[Interim], withdrawn: int) -> tuple[float, Moment]:
    """The study's information, and the moment of a look that was taken now.

    To end after a near miss and spend all the error would raise the level. So a final look that follows another
    spends by its share of the information that the study could have had. Ordinary losses do not count against it.
    """
    time = information_reached(design, data)
    if design.events:  # Longer follow-up would have brought the events that are lacking.
        final = data.locked or time > 1 - LEAST_STEP
        time = max(time, earlier[-1].information + LEAST_STEP) if final and earlier else time
        return time, Moment(len(earlier) + 1, 1.0 if (final and not earlier) or time > 1 - LEAST_STEP else time, final)
    assert design.budget is not None
    seen = _counted(data).sum() / design.budget
    exhausted = design.chooses and not data.free.any()
    unenrolled = 0.0 if exhausted else max(1 - data.step / design.budget, 0.0)
    followed_all = not data.pending and time + LEAST_STEP > seen
    final = bool(data.locked or time > 1 - LEAST_STEP or (followed_all and not unenrolled))
    if not (final and earlier):
        return time, Moment(len(earlier) + 1, 1.0 if final else time, final)
    time = max(time, earlier[-1].information + LEAST_STEP)
    lost = min(seen + (len(data.pending) + withdrawn) / design.budget, 1.0) - time
    forgone = min(unenrolled + max(lost - (time - earlier[-1].information), 0.0), max(1 - time, 0.0))
    return time, Moment(len(earlier) + 1, time / (time + forgone), True)


def after_looks(
    design: Design,
    data: Data,
    looks: Sequence[Interim],
    effect: Effect,
    contrast: Floats,
    withdrawn: int = 0,
) -> Effect | None:
    """The primary `effect` with an interval and a p-value that allow for the `looks`, or None if they did not test it.

    Once a contrast's tests have ended, the data take the last one's place, so late outcomes count (Whitehead, 1992).
    """
    (name, multiple), count = planned_contrast(design, contrast), len(design.contrasts)
    if not (multiple and np.isfinite(effect.se)):
        return None
    earlier, sign = tests_of(name, looks), design.benefit * np.sign(multiple)
    statistic, moment = _statistic(design, data, effect, contrast, sign), _now(design, data, looks, withdrawn)[1]
    if not data.open_arms[contrast != 0].all():  # It had no later test, so it spends no later error.
        moment = Moment(moment.look, min(statistic.information, moment.spending_time), False)
    last = earlier[-1] if earlier else None
    grown = last is None or moment.final or moment.spending_time >= last.spending_time + LEAST_STEP
    if last and (last.settled or looks[last.look - 1].final or not grown):
        earlier, moment, shown = earlier[:-1], Moment(last.look, last.spending_time, True), last.decision == "efficacy"
    else:  # A final look that is due counts as taken.
        alpha = one_sided(design.level) / count
        shown = moment.final and compare(statistic, earlier, moment, alpha, ()).decision == "efficacy"
    *shifts, p = allow_for_looks(statistic, earlier, moment, shown, effect.level, count)
    wanted = {effect.contrast: dict(zip(design.arms, contrast.tolist(), strict=True))}

    def moved(shift: float) -> float:
        """The end of the plain interval that lies so many normal deviates above the estimate."""
        if abs(shift) < 1e-7:
            return effect.value
        (plain,) = estimates(
            design, data, scipy.special.erf(min(abs(shift), _MOST_SHIFT) / 2**0.5), None, wanted, design.scale
        )
        return plain.upper if shift > 0 else plain.lower

    lower, value, upper = sorted(moved(sign * shift) for shift in shifts)
    population = f"{effect.population}, allowing for the planned looks"
    return replace(effect, value=value, lower=lower, upper=upper, p_value=p, df=np.nan, population=population)
