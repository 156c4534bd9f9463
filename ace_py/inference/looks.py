"""Planned looks: what each one decides, and intervals that allow for them, from z scores and information alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from ace_py.errors import AceWarning
from ace_py.inference.boundaries import efficacy_bounds, futility_bounds, root, stagewise_tail

LEAST_STEP = 0.002
"""Of the planned information. Looks that are closer than this are one look."""
MOST_Z = 30.0
DECISIONS = ("continue", "efficacy", "futility", "harm")
"""A study's decision is the first of these that any of its comparisons has."""
_NEARLY_DUE = 0.05
_LEAST_ALPHA = 1e-10
_USUAL_BOUND = 1.96


@dataclass(frozen=True)
class Comparison:
    """One contrast's test at a planned look.

    Attributes
    ----------
    contrast
        Its name.
    look
        The look at which it was tested. Once it has shown efficacy or harm, later looks repeat that test.
    decision
        "continue", "efficacy", "futility" or "harm".
    n
        The outcomes that the test used.
    information
        The share of the planned information that its own arms had reached.
    spending_time
        The argument of the spending function. At 1, all the contrast's error has been spent.
    z
        Its statistic, which is positive in the better direction.
    efficacy_bound
        The least z that shows efficacy. A z as far below 0 shows harm.
    futility_bound
        The z below which stopping for futility is advised.
    """

    contrast: str
    look: int
    decision: str
    n: int
    information: float
    spending_time: float
    z: float
    efficacy_bound: float
    futility_bound: float

    @property
    def settled(self) -> bool:
        """Whether it is tested no more."""
        return self.decision in ("efficacy", "harm")


@dataclass(frozen=True)
class Interim:
    """One look at a study with planned `interims`.

    Attributes
    ----------
    look
        Its number, from 1.
    decision
        "continue" while any comparison should; or else "efficacy" if any has shown it; or else "futility", or "harm" if
        all have shown that. The final look never says "continue".
    final
        Whether the study had all the information that it will get.
    information
        The share of the planned information that had been reached.
    n
        The outcomes that the test of `contrast` used.
    contrast
        Of the comparisons with that decision, the one that looked best.
    z
        Its statistic, which is positive in the better direction.
    efficacy_bound
        The least z that shows efficacy. A z as far below 0 shows harm.
    futility_bound
        The z below which stopping for futility is advised.
    alpha_spent
        The one-sided error that this look and those before it have used.
    comparisons
        Each contrast's own test and decision.
    margin
        The design's, against which every z is measured, or 0 if it has none.
    notes
        Whatever limits the look, as in an `Effect`.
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
    comparisons: tuple[Comparison, ...]
    margin: float = 0.0
    notes: tuple[AceWarning, ...] = field(default=(), compare=False)

    @classmethod
    def of(cls, look: int, final: bool, information: float, spent: float, tests: Sequence[Comparison]) -> "Interim":
        """The look that these `tests` make up."""
        lead = min(tests, key=lambda each: (DECISIONS.index(each.decision), -each.z))
        figures = lead.n, lead.contrast, lead.z, lead.efficacy_bound, lead.futility_bound
        return cls(look, lead.decision, final, information, *figures, spent, tuple(tests))

    @property
    def ends_study(self) -> bool:
        """Whether nothing is left to test."""
        return self.final or all(each.settled for each in self.comparisons)

    @property
    def cut_short(self) -> bool:
        """Whether it is a final look that came too soon to spend all the error."""
        return self.final and max(each.spending_time for each in self.comparisons) < 1 - 1e-9

    def __str__(self) -> str:
        tests = " ".join(map(self._described, self.comparisons))
        goes_on = " The study as a whole continues." * (self.decision == "continue" and len(self.comparisons) > 1)
        if self.margin:
            goes_on += f" Efficacy means non-inferiority, and harm means more than the margin of {self.margin:g}."
        return (
            f"Look {self.look}{' (final)' * self.final}, with {self.n} outcomes and {self.information:.0%} of the "
            f"information: {tests}{goes_on}"
        ) + "".join(f"\nNote: {note}" for note in self.notes)

    def _described(self, test: Comparison) -> str:
        if test.look < self.look:
            return f"For {test.contrast}, {test.decision} was shown at look {test.look}."
        if np.isnan(test.z):
            return f"For {test.contrast}, z was not logged."
        stop = "Stop" if len(self.comparisons) == 1 else "Stop this comparison"
        advice = {
            "continue": "Continue.",
            "efficacy": "Efficacy is shown." if self.final else f"{stop} for efficacy.",
            "futility": "Efficacy is not shown."
            if self.final
            else "Stopping for futility is advised, but not required.",
            "harm": "The treatment is shown to be worse." + f" {stop} for harm." * (not self.final),
        }[test.decision]
        if test.z < -_USUAL_BOUND and not test.settled:
            advice += " The treatment looks worse, though z has not reached the bound for harm."
        upper, lower, harm = (
            f"{z:.2f}" if np.isfinite(z) else "no bound"
            for z in (test.efficacy_bound, test.futility_bound, -test.efficacy_bound)
        )
        other = f" and {harm} for harm" if test.z < -_USUAL_BOUND else f" and {lower} for futility" * (not self.final)
        return f"z is {test.z:.2f} for {test.contrast}, against {upper} for efficacy{other}. {advice}"


class Statistic(NamedTuple):
    """What a look needs of a contrast. `z` is standard normal at the null, and positive in the better direction."""

    contrast: str
    z: float
    n: int
    information: float


class Moment(NamedTuple):
    """When a test is made: the look's number, its spending time, and whether it is the last."""

    look: int
    spending_time: float
    final: bool


def tests_of(contrast: str, looks: Sequence[Interim]) -> list[Comparison]:
    """Those that were made of it, in order."""
    return [each for look in looks for each in look.comparisons if (each.contrast, each.look) == (contrast, look.look)]


def compare(
    statistic: Statistic, earlier: Sequence[Comparison], moment: Moment, alpha: float, planned: Sequence[float]
) -> Comparison:
    """The test that follows a contrast's `earlier` ones, which may all together spend a one-sided error of `alpha`.

    The times of the `planned` looks set only the futility bound. One that is nearly due is taken to be this one.
    """
    times, spending = _schedule(statistic, earlier, moment)
    upper = lower = efficacy_bounds(times, alpha, spending)[-1]
    if not moment.final:
        later = [time for time in planned if time > moment.spending_time + _NEARLY_DUE]
        lower = futility_bounds((*spending, *later, 1.0), alpha)[len(earlier)]
    z = statistic.z
    decision = "efficacy" if z >= upper else "harm" if z <= -upper else "futility" if z < lower else "continue"
    return Comparison(statistic.contrast, moment.look, decision, statistic.n, times[-1], spending[-1], z, upper, lower)


def _schedule(
    statistic: Statistic, earlier: Sequence[Comparison], moment: Moment
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The information and the spending time of each test."""
    times = [each.information for each in earlier]
    times.append(max(statistic.information, times[-1] + LEAST_STEP) if times else statistic.information)
    return tuple(times), (*(each.spending_time for each in earlier), moment.spending_time)


class Allowed(NamedTuple):
    """An interval and an estimate, in normal deviates from z, and a two-sided p-value, that allow for the looks."""

    lower: float
    value: float
    upper: float
    p_value: float


def allow_for_looks(
    statistic: Statistic, earlier: Sequence[Comparison], moment: Moment, shown: bool, level: float, contrasts: int
) -> Allowed:
    """For a test at this `moment`, after the `earlier` ones. The intervals of so many `contrasts` all hold together.

    Where efficacy is `shown`, a binding rule stopped the test, so results can be ranked stagewise. Any other stop is a
    matter of choice, and needs the repeated interval.
    """
    times, spending = _schedule(statistic, earlier, moment)
    outside = (1 - level) / 2 / contrasts
    if shown:
        shifts, tail = _stagewise(times, [each.efficacy_bound for each in earlier], statistic.z, outside)
    else:
        shifts, tail = _repeated(times, spending, statistic.z, outside)
    lower, value, upper = shifts
    return Allowed(lower, value, upper, min(2 * contrasts * tail, 1.0))


def _stagewise(times: Sequence[float], bounds: list[float], z: float, outside: float) -> tuple[list[float], float]:
    """From z to the interval's lower end, the median-unbiased estimate and the upper end; and the one-sided p."""
    tail = partial(stagewise_tail, times, bounds, z)

    def shift(chance: float) -> float:
        return root(lambda mean: tail(mean) - chance, 0.0, 2 * MOST_Z) - z

    return list(map(shift, (outside, 0.5, 1 - outside))), max(min(tail(0.0), 1 - tail(0.0)), 0.0)


def _repeated(
    times: tuple[float, ...], spending: tuple[float, ...], z: float, outside: float
) -> tuple[list[float], float]:
    """The same for the repeated confidence interval, which holds however the study stops (Jennison and Turnbull, 1989).

    It reaches as far as the efficacy bound that spends its error, and p is the error whose bound is z.
    """

    def bound(log_alpha: float) -> float:
        return min(efficacy_bounds(times, np.exp(log_alpha), spending)[-1], 2 * MOST_Z)

    reach, (least, most) = bound(np.log(outside)), np.log([_LEAST_ALPHA, 0.5])
    if bound(most) < abs(z) < bound(least):
        log_alpha = root(lambda each: bound(each) - abs(z), (least + most) / 2, (most - least) / 2)
    else:
        log_alpha = most if abs(z) <= bound(most) else least
    return [-reach, 0.0, reach], float(np.exp(log_alpha))
