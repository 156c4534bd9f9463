"""What a study's planned looks monitor: its AIPW differences, and the information that its outcomes hold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ace_py.data.data import Data
from ace_py.design.design import Design
from ace_py.errors import AceError, TooFewOutcomes
from ace_py.estimators.registry import AIPW
from ace_py.gp.linalg import Bools, Floats
from ace_py.inference.boundaries import ALPHA, spent
from ace_py.inference.effects import Effect, estimates
from ace_py.inference.looks import LEAST_STEP, Interim, Moment, Statistic, allow_for_looks, compare, tests_of

MONITORED = AIPW
"""Its differences are what the looks test."""


def information_reached(design: Design, data: Data, contrast: Floats | None = None) -> float:
    """What the randomised outcomes are worth, as a share of the budget, or of the part for a `contrast`'s arms."""
    assert design.budget is not None
    compared = np.ones(data.arms, bool) if contrast is None else contrast != 0
    runs = _counted(data) & (contrast is None or data.concurrent(np.flatnonzero(compared)))
    worth = data.family.information(data.values(np.flatnonzero(runs)), data.runs.arm[runs]) if runs.any() else 0.0
    return float(worth / design.budget / compared.mean())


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
    if design.interims is None or design.budget is None:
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
    alpha = ALPHA / len(rows)
    for effect in estimates(design, data, estimator=MONITORED, contrasts=due):
        if not np.isfinite(effect.se):
            raise TooFewOutcomes("The outcomes do not yet show how much they vary, so it is too early for a look.")
        statistic = _statistic(design, data, effect, rows[effect.contrast], design.sign)
        tests[effect.contrast] = compare(statistic, tests_of(effect.contrast, earlier), moment, alpha, design.interims)
    used = len(rows) * spent(alpha, moment.spending_time)
    return Interim.of(moment.look, moment.final, time, used, [tests[name] for name in rows if name in tests])


def _statistic(design: Design, data: Data, effect: Effect, contrast: Floats, sign: float) -> Statistic:
    information = information_reached(design, data, contrast)
    return Statistic(effect.contrast, sign * effect.value, effect.se, effect.df, effect.n, information)


def _now(design: Design, data: Data, earlier: Sequence[Interim], withdrawn: int) -> tuple[float, Moment]:
    """The study's information, and the moment of a look that was taken now.

    To end after a near miss and spend all the error would raise the level. So a final look that follows another
    spends by its share of the information that the study could have had. Ordinary losses do not count against it.
    """
    assert design.budget is not None
    time, seen = information_reached(design, data), _counted(data).sum() / design.budget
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


def planned_contrast(design: Design, contrast: Floats) -> tuple[str, float] | None:
    """The planned contrast that this one is a multiple of, if there is one, and the multiple's sign."""
    planned = design.contrast_matrix
    cosines = planned @ contrast / (np.linalg.norm(planned, axis=1) * np.linalg.norm(contrast))
    nearest = int(np.abs(cosines).argmax())
    return (design.contrast_names[nearest], np.sign(cosines[nearest])) if abs(cosines[nearest]) > 1 - 1e-9 else None


def after_looks(
    design: Design,
    data: Data,
    looks: Sequence[Interim],
    effect: Effect,
    contrast: Floats,
    withdrawn: int = 0,
) -> Effect | None:
    """The `effect` with an interval and a p-value that allow for the `looks`, or None if they did not test it.

    Once a contrast's tests have ended, the data take the last one's place, so late outcomes count (Whitehead, 1992).
    """
    planned = planned_contrast(design, contrast)
    if planned is None:
        return None
    if not np.isfinite(effect.se):
        return effect
    earlier, sign, count = tests_of(planned[0], looks), design.sign * planned[1], len(design.contrasts)
    statistic, moment = (
        _statistic(design, data, effect, contrast, sign),
        _now(design, data, looks, withdrawn)[1],
    )
    if not data.open_arms[contrast != 0].all():  # It had no later test, so it spends no later error.
        moment = Moment(moment.look, min(statistic.information, moment.spending_time), False)
    last = earlier[-1] if earlier else None
    grown = last is None or moment.final or moment.spending_time >= last.spending_time + LEAST_STEP
    if last and (last.settled or looks[last.look - 1].final or not grown):
        earlier, moment, shown = earlier[:-1], Moment(last.look, last.spending_time, True), last.decision == "efficacy"
    else:  # A final look that is due counts as taken.
        shown = moment.final and compare(statistic, earlier, moment, ALPHA / count, ()).decision == "efficacy"
    *ends, p = allow_for_looks(statistic, earlier, moment, shown, effect.level, count)
    least, most = design.family.contrast_bounds(contrast[None])
    lower, value, upper = np.sort(np.clip(sign * np.array(ends), least, most)).tolist()
    population = f"{effect.population}, allowing for the planned looks"
    return replace(effect, value=value, lower=lower, upper=upper, p_value=p, df=np.nan, population=population)
