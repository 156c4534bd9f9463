"""The one step from an estimator's arm means to effects: on a scale, at a level, for each comparison."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from ace_py import checks
from ace_py.data.analysis_set import AnalysisSet, analysis_set, open_set
from ace_py.data.data import Data
from ace_py.design.design import Design
from ace_py.design.primary import LEAST_LEVEL, LEVEL_ADVICE
from ace_py.errors import AceWarning, NoAnswer, Unavailable
from ace_py.estimators.base import Estimator
from ace_py.estimators.registry import AnyEstimator, estimator_named
from ace_py.gp.linalg import Bools, Floats, Ints
from ace_py.inference.follow_up import check_times
from ace_py.inference.intervals import Intervals, score_limits, t_quantile
from ace_py.inference.means import Fit, check_ready
from ace_py.inference.pairwise import between_arms
from ace_py.inference.scales import DIFFERENCE, SCALES, Scale, scale_named
from ace_py.outcomes import Pairwise


@dataclass(frozen=True)
class Effect:
    """One contrast between arms, with its interval and the population that it is about.

    Attributes
    ----------
    contrast
        Its name, such as "treatment - control".
    estimand
        The weighting of the population, such as "ate".
    estimator
        The name of what estimated it.
    value
        The estimate.
    se
        Its standard error or, for a ratio, that of its logarithm.
    lower
        The lower end of the interval.
    upper
        The upper end.
    level
        The interval's coverage.
    n
        The units whose outcomes were used.
    population
        Whom it is about, in words.
    left_out
        The units with an outcome that this estimator could not use.
    p_value
        Two-sided, for the hypothesis that the effect is `null_value`.
    scale
        What `value` is, such as "difference" or "ratio".
    df
        The interval's degrees of freedom, or NaN if it is not Student's.
    outcome
        The name of the outcome.
    p_holm
        For a secondary outcome, the p-value after Holm's adjustment over all of them.
    null_value
        No effect, which is 0 or 1; or the design's margin, on the side of harm.
    claim
        With a margin, which arm is tested as no worse than which, and by how much.
    notes
        Whatever limits the result, such as uneven losses. Each was also given as a warning.
    """

    contrast: str
    estimand: str
    estimator: str
    value: float
    se: float
    lower: float
    upper: float
    level: float
    n: int
    population: str
    left_out: int = 0
    p_value: float = np.nan
    scale: str = "difference"
    df: float = np.nan
    outcome: str = "outcome"
    p_holm: float = np.nan
    null_value: float = 0.0
    claim: str = ""
    notes: tuple[AceWarning, ...] = ()

    @property
    def non_inferior(self) -> bool | None:
        """Whether the whole interval lies on the good side of the margin. None with no margin, or a level below 0.5."""
        harm = self.null_value - SCALES[self.scale].logarithmic if self.level >= LEAST_LEVEL else 0
        return None if not harm else self.upper < self.null_value if harm > 0 else self.lower > self.null_value

    @property
    def verdict(self) -> str:
        """`non_inferior` as a sentence."""
        if self.claim and self.level < LEAST_LEVEL:
            return f"A level of {self.level:g} gives no verdict on non-inferiority. {LEVEL_ADVICE}"
        words = f"Non-inferiority is {'' if self.non_inferior else 'not '}shown at the margin of {self.null_value:g}."
        return "" if self.non_inferior is None else f"{words} The test is of whether {self.claim}."

    def __str__(self) -> str:
        name = self.contrast if self.scale == "difference" else f"{self.contrast}, {self.scale}"
        name = name if self.outcome == "outcome" else f"{self.outcome}, {name}"
        return (
            f"{name}: {self.value:.4g} ({100 * self.level:g}% interval {self.lower:.4g} to {self.upper:.4g}), "
            f"{self.estimand} over {self.population}, from {self.n} outcomes{self.verdict and '. '}{self.verdict}"
        ) + "".join(f"\nNote: {note}" for note in self.notes)


class Contrasts(NamedTuple):
    """Comparisons between arms: their names, and their coefficients (contrasts, arms)."""

    names: list[str]
    matrix: Floats

    @classmethod
    def of(cls, design: Design, contrasts: Any = None) -> "Contrasts":
        """The design's own, unless others are given in any form that `Design` takes."""
        if contrasts is None:
            return cls(design.contrast_names, design.contrast_matrix)
        rows = checks.contrasts(contrasts, design.arms)
        return cls(list(rows), np.array([[row.get(arm, 0.0) for arm in design.arms] for row in rows.values()]))

    def by_arms(self, data: Data) -> Iterator[tuple[Ints | None, "Contrasts"]]:
        """All together; or, once an arm has closed or been added, each with its own arms and so its own units."""
        if not (data.changed_course or data.opened.any()):
            yield None, self
            return
        if data.repeats:  # Only so that a new arm with no outcomes holds up nothing.
            yield from ((None, Contrasts([name], row[None])) for name, row in zip(*self, strict=True))
            return
        for name, row in zip(*self, strict=True):
            yield np.flatnonzero(row), Contrasts([name], row[None, row != 0])


def planned_contrast(design: Design, contrast: Floats) -> tuple[str, float]:
    """The planned contrast that this one is a multiple of, and the multiple, which is 0 if there is none."""
    for name, planned in zip(design.contrast_names, design.contrast_matrix, strict=True):
        if np.allclose((multiple := float(planned @ contrast / (planned @ planned))) * planned, contrast, atol=1e-12):
            return name, multiple
    return "", 0.0


def null_of(design: Design, outcome: str, scale: Scale, contrast: Floats) -> float:
    """What a contrast is tested against: a difference, or a ratio's logarithm. Only the primary one has a margin."""
    if not design.null or (outcome, scale.name) != (design.outcome, design.scale_or(None, outcome)):
        return 0.0
    multiple = planned_contrast(design, contrast)[1]
    return design.null * float(np.sign(multiple) if scale.logarithmic else multiple)


def estimates(
    design: Design,
    data: Data,
    level: float = 0.95,
    estimator: AnyEstimator = None,
    contrasts: Any = None,
    scale: str | None = None,
    among: Bools | None = None,
    outcome: str | None = None,
) -> list[Effect]:
    """The design's contrasts, or those given, by one estimator, on one `scale`, and perhaps `among` a mask of rows.

    A new arm with no outcomes must not hold up the rest, so its effect is empty, and its population says why.
    """
    chosen, level, family = estimator_named(estimator, design), checks.level(level), design.endpoint(outcome).family
    on, wanted = scale_named(scale, design.endpoint(outcome)), Contrasts.of(design, contrasts)
    if reason := chosen.unavailable(design):
        raise Unavailable(reason)
    check_times(design, data, outcome, (family.on_scale(on.name) or family).horizon)
    nulls = {name: null_of(design, outcome or design.outcome, on, row) for name, row in zip(*wanted, strict=True)}
    found: list[Effect] = []
    reasons: dict[str, NoAnswer] = {}
    for arms, some in wanted.by_arms(data):
        try:
            analysis = analysis_set(design, data, outcome, arms)
            analysis = analysis if among is None else analysis.subgroup(among)
            found += compare(
                chosen, analysis, some, level, on, [nulls[name] for name in some.names], not data.simulated
            )
        except NoAnswer as error:
            reasons[some.names[0]] = error
    if not found:
        raise next(iter(reasons.values()))
    claims = {
        name: design.claim(planned_contrast(design, row)[0]) for name, row in zip(*wanted, strict=True) if nulls[name]
    }
    found = [replace(each, claim=claims[each.contrast]) if each.contrast in claims else each for each in found]
    words = ", by concurrent comparison" * data.changed_course
    if not (words or reasons):
        return found
    named = {each.contrast: replace(each, population=each.population + words) for each in found}
    empty = replace(found[0], value=np.nan, se=np.inf, lower=-np.inf, upper=np.inf, p_value=np.nan, df=np.nan, n=0)
    return [
        named.get(name)
        or replace(empty, contrast=name, population=f"nobody. {reasons[name]}", left_out=0, claim=claims.get(name, ""))
        for name in wanted.names
    ]


def compare(
    estimator: Estimator,
    analysis: AnalysisSet,
    contrasts: Contrasts,
    level: float,
    scale: Scale,
    nulls: list[float],
    checked: bool = True,
) -> list[Effect]:
    """Unless it is `checked`, a survival curve that stops short is carried forward, as a simulation needs."""
    own = analysis.family.on_scale(scale.name)
    family = own or analysis.family
    effects = []
    if family.pairwise:
        for name, row, null in zip(*contrasts, nulls, strict=True):
            fit, found = between_arms(estimator, analysis, cast(Pairwise, family), name, row, null, level)
            effects += effects_of(fit, found, Contrasts([name], row[None]), level, scale)
    else:
        if checked:
            check_ready(analysis, family, contrasts.matrix)
        fit = Fit.of(estimator, analysis, family)
        # Where the scale has responses of its own, their difference is the effect.
        found = (DIFFERENCE if own else scale).intervals(fit, *contrasts, level, np.array(nulls))
        effects = effects_of(fit, found, contrasts, level, scale)
    tested = np.exp(nulls).round(12) if scale.logarithmic else np.add(nulls, 0.0)
    return [replace(effect, null_value=null) for effect, null in zip(effects, tested.tolist(), strict=True)]


def ready_set(design: Design, data: Data) -> AnalysisSet:
    """The open arms' set, which is refused unless its outcomes allow an answer."""
    analysis = open_set(design, data)
    check_times(design, data, None, analysis.family.horizon)
    if not data.simulated:
        check_ready(analysis, analysis.family, np.eye(analysis.arms))
    return analysis


def arm_values(estimator: Estimator, analysis: AnalysisSet, level: float) -> list[Effect]:
    """The mean outcome had everyone been given each arm. It is no effect, so it has nothing to test."""
    family, arms = analysis.family, Contrasts(list(analysis.design.arms), np.eye(analysis.arms))
    if family.pairwise:
        raise Unavailable("An ordinal outcome's effect lies between two arms, so one arm has no value. Use estimate.")
    if reason := estimator.unavailable(analysis.design):
        raise Unavailable(reason)
    fit = Fit.of(estimator, analysis)
    found, (least, most) = fit.linear(arms.matrix, level)[0], family.contrast_bounds(arms.matrix)
    # With few events, a symmetric interval ends too near the bound.
    for arm in np.flatnonzero((least == 0) & np.isfinite(found.se) & (found.se > 0)):
        z = t_quantile(found.df[arm], level) * np.array([-1, 1])
        found.lower[arm], found.upper[arm] = score_limits(found.value[arm], found.se[arm], z, most[arm])
    return [replace(each, estimand="mean", p_value=np.nan) for each in effects_of(fit, found, arms, level, DIFFERENCE)]


def effects_of(fit: Fit, found: Intervals, contrasts: Contrasts, level: float, scale: Scale) -> list[Effect]:
    analysis, effects = fit.analysis, []
    for name, row, figures in zip(*contrasts, np.array(found).T.tolist(), strict=True):
        n, whom = fit.means.about(analysis, row)
        if analysis.predicted:
            n -= analysis.predicted
            whom += f" ({n} outcomes told and {analysis.predicted} predicted from visits)"
        effects.append(
            Effect(
                name,
                analysis.design.estimand_name,
                fit.estimator.name,
                **dict(zip(found._fields, figures, strict=True)),
                level=level,
                n=n,
                population=whom + fit.limit,
                left_out=analysis.outcomes - n,
                scale=scale.name,
                outcome=analysis.outcome,
            )
        )
    return effects
