"""Planned looks: what each one decides, and estimates that allow for having stopped at one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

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
    design: Design, data: Data, earlier: Sequence[Interim], closed: bool = False, corrected: bool = False
) -> Interim:
    """The next look; or the last one again, if it ended the study or nothing has been learned since.

    If the data were `corrected` since the last look and have not grown, that look is worked out afresh.
    """
    if design.interims is None or design.budget is None:
        raise AceError(
            "Looks must be planned when the study is made, with interims, budget and better. "
            "To look at this study at any time, use the estimator 'sequence'."
        )
    time = information_reached(design, data)
    enrolled_all = len(data.probabilities) >= design.budget or (design.chooses and not data.free.any())
    followed_all = not data.pending and time + LEAST_STEP > len(_counted(data)) / design.budget
    final = bool(closed or time > 1 - LEAST_STEP or (enrolled_all and followed_all))
    if earlier:
        last = earlier[-1]
        grown = time >= last.information + LEAST_STEP
        if not last.ends_study and (grown or final):
            time = max(time, last.information + LEAST_STEP)
        elif corrected and not grown:
            earlier, time, final = earlier[:-1], last.information, last.final
        else:
            return last
    effect = max(_open_effects(design, data), key=lambda each: design.sign * _z(each))
    # The looks to come set only the futility bound. One that is nearly due now is taken to be this one.
    later = [] if final else [*(share for share in design.interims if share > time + 0.05), 1.0]
    times, alpha = (*(look.information for look in earlier), time, *later), ALPHA / len(design.contrasts)
    upper, lower = (bounds(times, alpha)[len(earlier)] for bounds in (efficacy_bounds, futility_bounds))
    z = design.sign * _z(effect)
    decision = "efficacy" if z >= upper else "futility" if z < lower else "continue"
    used = len(design.contrasts) * (alpha if final else spent(alpha, time))
    return Interim(len(earlier) + 1, decision, final, time, effect.n, effect.contrast, z, upper, lower, used)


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


def has_stopped(looks: Sequence[Interim], assigned_since: int) -> bool:
    """A study that was advised to stop for futility has done so unless it has enrolled more."""
    return bool(looks) and (looks[-1].ends_study or (looks[-1].decision == "futility" and not assigned_since))


def after_stopping(design: Design, data: Data, looks: Sequence[Interim], effect: Effect, contrast: Floats) -> Effect:
    """The median-unbiased estimate, with its interval and p-value, by the stagewise ordering.

    The data as they are now take the last look's place, so that late outcomes count (Whitehead, 1992). Only a
    `contrast` that was tested can be adjusted: a planned one, or a multiple of one such as its reverse.
    """
    from scipy.special import ndtr, stdtrit

    planned = design.contrast_matrix
    cosines = planned @ contrast / (np.linalg.norm(planned, axis=1) * np.linalg.norm(contrast))
    if np.abs(cosines).max() < 1 - 1e-9:
        return effect
    effect = replace(effect, population=f"{effect.population}, allowing for the planned looks")
    if len(looks) == 1 or not np.isfinite(effect.se):  # With no earlier chance to stop, there is nothing to allow for.
        return effect
    times = [look.information for look in looks[:-1]]
    times.append(max(information_reached(design, data), times[-1] + LEAST_STEP))
    sign = design.sign if cosines.max() >= 1 - 1e-9 else -design.sign
    sign = -sign if effect.scale == "hazard-ratio" else sign  # A lower hazard is a longer time.
    z, outside = sign * _z(effect), (1 - effect.level) / 2
    tail = partial(stagewise_tail, times, [look.efficacy_bound for look in looks[:-1]], z)

    def shift(chance: float) -> float:
        """From the plain estimate to the effect under which the result has this tail, in standard errors."""
        mean = root(lambda mean: tail(mean) - chance, 0.0, 2 * MOST_Z)
        return float(sign * np.sign(z - mean) * stdtrit(effect.df, ndtr(-abs(mean - z))))

    moves = effect.se * np.sort([shift(chance) for chance in (outside, 0.5, 1 - outside)])
    if SCALES[effect.scale].logarithmic:
        ends = effect.value * np.exp(moves)
    else:
        ends = np.clip(effect.value + moves, *design.family.contrast_bounds(contrast[None]))
    (lower, value, upper), p = ends.tolist(), tail(0.0)
    return replace(effect, value=value, lower=lower, upper=upper, p_value=max(2 * min(p, 1 - p), 0.0), df=np.nan)
