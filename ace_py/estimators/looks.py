"""Planned looks: what each one decides, and estimates that allow for having stopped at one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from ace_py.data import Data
from ace_py.design import Design
from ace_py.errors import AceError
from ace_py.estimators.base import Effect
from ace_py.estimators.follow_up import analysed_rows
from ace_py.estimators.registry import estimates
from ace_py.estimators.scales import SCALES
from ace_py.maths.boundaries import ALPHA, efficacy_bounds, futility_bounds, root, spent, stagewise_tail
from ace_py.maths.linalg import Floats

LEAST_STEP = 0.002
"""Of the planned information. Looks that are closer than this are one look."""
MOST_Z = 30.0
MOST_SHIFT = 7.0
"""An estimate errs by more standard errors than this once in 10^11 studies, however the study stops."""
_LEAST_ALPHA = 1e-10


@dataclass(frozen=True)
class Interim:
    """One look at a study with planned `interims`.

    Attributes:
        look: Its number, from 1.
        decision: "continue", "efficacy" or "futility". The final look never says "continue".
        final: Whether the study had all the information that it will get.
        information: The share of the planned information that had been reached.
        n: The outcomes that it used.
        contrast: The comparison that looked best.
        z: Its AIPW statistic, which is positive where the contrast is in the better direction.
        efficacy_bound: The least z that stops the study for efficacy.
        futility_bound: The z below which stopping for futility is advised.
        alpha_spent: The one-sided error that this look and those before it have used.
    """

    look: int
    decision: str
    final: bool
    information: float
    n: int
    contrast: str
    z: float
    efficacy_bound: float
    futility_bound: float
    alpha_spent: float

    @property
    def ends_study(self) -> bool:
        return self.final or self.decision == "efficacy"

    @property
    def cut_short(self) -> bool:
        """Whether it is a final look that came too soon to spend all the error."""
        return self.final and self.alpha_spent < ALPHA * (1 - 1e-9)

    def __str__(self) -> str:
        advice = {
            "continue": "Continue.",
            "efficacy": "Efficacy is shown." if self.final else "Stop for efficacy.",
            "futility": "Efficacy is not shown."
            if self.final
            else "Stopping for futility is advised, but not required.",
        }
        upper, lower = (
            f"{z:.2f}" if np.isfinite(z) else "no bound" for z in (self.efficacy_bound, self.futility_bound)
        )
        bounds = f"{upper} for efficacy" + ("" if self.final else f" and {lower} for futility")
        return (
            f"Look {self.look}{' (final)' * self.final}, with {self.n} outcomes and {self.information:.0%} of the "
            f"information: z is {self.z:.2f} for {self.contrast}, against {bounds}. {advice[self.decision]}"
        )


def information_reached(design: Design, data: Data) -> float:
    """What the randomised outcomes are worth, as a share of the budget."""
    assert design.budget is not None
    rows = _counted(data)
    return float(data.family.information(data.values[rows], data.arm[rows]) / design.budget) if rows else 0.0


def _counted(data: Data) -> list[int]:
    return [
        row for row in (data.completed if data.changed_course else analysed_rows(data)) if row in data.probabilities
    ]


def take_look(
    design: Design,
    data: Data,
    earlier: Sequence[Interim],
    closed: bool = False,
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
    time = information_reached(design, data)
    final, short = closed or _is_complete(design, data), False
    if earlier:
        last = earlier[-1]
        grown = time >= last.information + LEAST_STEP
        if not last.ends_study and (grown or final):
            time = max(time, last.information + LEAST_STEP)
            short = final and _ends_too_soon(design, data, last, withdrawn)
        elif corrected and not grown:
            earlier, time, final, short = earlier[:-1], last.information, last.final, last.cut_short
        else:
            return last
    effect = max(_open_effects(design, data), key=lambda each: design.sign * _z(each))
    # The looks to come set only the futility bound. One that is nearly due now is taken to be this one.
    spends_all = final and not short
    later = [] if spends_all else [*(share for share in design.interims if share > time + 0.05), 1.0]
    times, alpha = (*(look.information for look in earlier), time, *later), ALPHA / len(design.contrasts)
    upper = efficacy_bounds(times, alpha)[len(earlier)]
    lower = upper if final else futility_bounds(times, alpha)[len(earlier)]
    z = design.sign * _z(effect)
    decision = "efficacy" if z >= upper else "futility" if z < lower else "continue"
    used = len(design.contrasts) * (alpha if spends_all else spent(alpha, time))
    return Interim(len(earlier) + 1, decision, final, time, effect.n, effect.contrast, z, upper, lower, used)


def _is_complete(design: Design, data: Data) -> bool:
    """Whether the study has the information that it planned, or all that its units can give."""
    assert design.budget is not None
    time = information_reached(design, data)
    followed_all = not data.pending and time + LEAST_STEP > len(_counted(data)) / design.budget
    return bool(time > 1 - LEAST_STEP or (_enrolled_all(design, data) and followed_all))


def _enrolled_all(design: Design, data: Data) -> bool:
    assert design.budget is not None
    return len(data.probabilities) >= design.budget or (design.chooses and not data.free.any())


def _ends_too_soon(design: Design, data: Data, last: Interim, withdrawn: int) -> bool:
    """Whether to end now could be to pick the moment by the `last` look's result, as after a near miss.

    That is so with units still to enrol, or if more information has been given up since that look than has come.
    """
    assert design.budget is not None
    time = max(information_reached(design, data), last.information + LEAST_STEP)
    possible = min((len(_counted(data)) + len(data.pending) + withdrawn) / design.budget, 1.0)
    gave_up = possible - time > time - last.information + 1e-9
    return time <= 1 - LEAST_STEP and (gave_up or not _enrolled_all(design, data))


def _open_effects(design: Design, data: Data) -> list[Effect]:
    """A closed arm gains no more information, so it leaves the test. Its share of the error is not passed on."""
    if not (kept := ~design.contrast_matrix[:, ~data.open_arms].any(axis=1)).any():
        raise AceError("Every planned comparison has an arm that is closed, so there is nothing left to test.")
    effects = estimates(
        design, data, estimator="aipw", contrasts=dict(compress(design.contrasts.items(), np.ravel(kept)))
    )
    if not all(np.isfinite(effect.se) for effect in effects):
        raise AceError("The outcomes do not yet show how much they vary, so it is too early for a look.")
    return effects


def _z(effect: Effect) -> float:
    """The normal deviate with the same p-value, which keeps the level in small samples (Pocock, 1977)."""
    from scipy.special import ndtri

    above = effect.value > SCALES[effect.scale].logarithmic
    return (1 if above else -1) * min(abs(float(ndtri(effect.p_value / 2))), MOST_Z)


class Ending(NamedTuple):
    """How a study with planned looks ended, or would have if it ended now."""

    earlier: Sequence[Interim]
    """The looks at which it might have stopped, and did not."""
    unplanned: bool
    """Whether that is against their advice."""


def ending_of(
    design: Design,
    data: Data,
    looks: Sequence[Interim],
    went_on: bool = False,
    closed: bool = False,
    withdrawn: int = 0,
) -> Ending | None:
    """None before any look. Advice to stop for futility was taken unless the study `went_on` to enrol more."""
    if not looks:
        return None
    *earlier, last = looks
    advice = earlier[-1] if last.final and earlier else last
    running = went_on or advice.decision == "continue"
    if last.ends_study:
        return Ending(earlier, running and last.cut_short)
    if (closed and running) or _is_complete(design, data):  # As if the final look had been taken.
        return Ending(looks, running and _ends_too_soon(design, data, last, withdrawn))
    return Ending(looks, True) if running else Ending(earlier, False)


def after_stopping(design: Design, data: Data, ending: Ending, effect: Effect, contrast: Floats) -> Effect:
    """An AIPW `effect` whose interval and p-value allow for the looks.

    The data as they are now take the last look's place, so that late outcomes count (Whitehead, 1992). Only a
    `contrast` that was tested can be adjusted: a planned one, or a multiple of one such as its reverse.
    """
    from scipy.special import ndtr

    planned = design.contrast_matrix
    cosines = planned @ contrast / (np.linalg.norm(planned, axis=1) * np.linalg.norm(contrast))
    if np.abs(cosines).max() < 1 - 1e-9:
        return effect
    effect = replace(effect, population=f"{effect.population}, allowing for the planned looks")
    if not ending.earlier or not np.isfinite(effect.se):  # With no earlier chance to stop, nothing changes.
        return effect
    times = [look.information for look in ending.earlier]
    times.append(max(information_reached(design, data), times[-1] + LEAST_STEP))
    sign = design.sign if cosines.max() >= 1 - 1e-9 else -design.sign
    sign = -sign if effect.scale == "hazard-ratio" else sign  # A lower hazard is a longer time.
    z, outside = sign * _z(effect), (1 - effect.level) / 2
    if ending.unplanned:
        shifts, p = _repeated(times, z, outside)
    else:
        shifts, p = _stagewise(times, [look.efficacy_bound for look in ending.earlier], z, outside)
    named = {effect.contrast: dict(zip(design.arms, contrast.tolist(), strict=True))}

    def moved(shift: float) -> float:
        """The end of the plain interval that lies so many normal deviates above the plain estimate."""
        if abs(shift) < 1e-9:
            return effect.value
        (plain,) = estimates(design, data, 2 * ndtr(min(abs(shift), MOST_SHIFT)) - 1, "aipw", named, effect.scale)
        # With no event, a ratio is that of a fraction of one, which a narrow score interval does not reach.
        return max(plain.upper, effect.value) if shift > 0 else min(plain.lower, effect.value)

    lower, value, upper = sorted(moved(sign * shift) for shift in shifts)
    return replace(effect, value=value, lower=lower, upper=upper, p_value=p, df=np.nan)


def _stagewise(times: list[float], bounds: list[float], z: float, outside: float) -> tuple[list[float], float]:
    """From z to the ends of the interval and the median-unbiased estimate, by the stagewise ordering; and p."""
    tail = partial(stagewise_tail, times, bounds, z)

    def shift(chance: float) -> float:
        return root(lambda mean: tail(mean) - chance, 0.0, 2 * MOST_Z) - z

    return list(map(shift, (outside, 0.5, 1 - outside))), max(2 * min(tail(0.0), 1 - tail(0.0)), 0.0)


def _repeated(times: list[float], z: float, outside: float) -> tuple[list[float], float]:
    """The same for the repeated confidence interval, which holds however the study stops (Jennison and Turnbull, 1989).

    It reaches as far as the efficacy bound that spends its error, and p is twice the error whose bound is z.
    """

    def bound(log_alpha: float) -> float:
        return min(efficacy_bounds((*times, max(times[-1], 1.0) + LEAST_STEP), np.exp(log_alpha))[-2], 2 * MOST_Z)

    reach, (least, most) = bound(np.log(outside)), np.log([_LEAST_ALPHA, 0.5])
    if bound(most) < abs(z) < bound(least):
        log_alpha = root(lambda each: bound(each) - abs(z), (least + most) / 2, (most - least) / 2)
    else:
        log_alpha = most if abs(z) <= bound(most) else least
    return [-reach, 0.0, reach], float(2 * np.exp(log_alpha))
