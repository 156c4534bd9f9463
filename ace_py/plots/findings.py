"""What the plots and the report say about a study, each part worked out once and only when it is asked for."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np

from ace_py import checks
from ace_py.data.analysis_set import AnalysisSet, analysis_set
from ace_py.data.data import STAGES
from ace_py.errors import AceError, NoAnswer, TooFewOutcomes, Unavailable
from ace_py.estimators.model import fitted_model
from ace_py.estimators.registry import AIPW, MODEL
from ace_py.gp.linalg import Floats, Ints
from ace_py.inference.best_arm import ArmBeliefs, arm_beliefs
from ace_py.inference.effects import Effect, ready_set
from ace_py.inference.multiplicity import SubgroupEffect
from ace_py.inference.predictions import unit_effects
from ace_py.progress import working
from ace_py.study import estimates, queries
from ace_py.study.events import State
from ace_py.study.study import Study
from ace_py.tables.covariates import Covariate
from ace_py.wording import function


@dataclass(frozen=True)
class BalanceRow:
    """A number, one level of a category, or a covariate's being missing. A group with no value has a mean of NaN."""

    name: str
    covariate: int
    is_share: bool
    arms: Floats
    """Each arm's mean."""
    enrolled: float
    population: float
    between_arms: float
    """The largest difference between two arms, in standard deviations of the enrolled units."""
    from_population: float
    """The enrolled units' mean less the population's, in standard deviations of the population."""
    counts: Floats
    """For each arm and then for all the enrolled: the units with this level, or with a value of this number."""
    sds: Floats
    """Likewise, the sample's standard deviation."""


def traits(
    covariates: Sequence[Covariate], arms: Sequence[Floats], enrolled: Floats, everyone: Floats
) -> list[BalanceRow]:
    """Each group is an array of (units, covariates), as `Schema` reads them."""
    found = []
    for position, covariate in enumerate(covariates):
        names = [f"{covariate.name}: {level}" for level in covariate.levels] or [covariate.name]
        moments = np.array([_moments(covariate, group[:, position]) for group in (*arms, enrolled, everyone)])
        for index, name in enumerate([*names, f"{covariate.name} (missing)"]):
            means, spreads, counts = moments[:, :, index].T
            is_share = covariate.kind != "number" or index > 0
            mirrors_other = len(names) == 2 and index == 0
            if mirrors_other or np.isnan(means).all() or (is_share and not (means > 0).any()):
                continue
            by_arm = means[:-2][~np.isnan(means[:-2])]
            gap = _standardised(np.ptp(by_arm) if len(by_arm) > 1 else np.nan, spreads[-2])
            shift = _standardised(means[-2] - means[-1], spreads[-1] or spreads[-2])
            sds = (spreads * np.sqrt(counts / np.where(counts > 1, counts - 1, np.nan)))[:-1]
            found.append(
                BalanceRow(name, position, is_share, means[:-2], means[-2], means[-1], gap, shift, counts[:-1], sds)
            )
    return found


def _moments(covariate: Covariate, column: Floats) -> Floats:
    """Means, standard deviations and counts (3, traits): of the number or of each level, and then of being missing."""
    known, width = column[~np.isnan(column)], len(covariate.levels) or 1
    counts = np.bincount(known.astype(int), minlength=width) if covariate.levels else [len(known)]
    counts = np.append(counts, len(column) - len(known))
    shares = counts / (len(column) or np.nan)
    moments = np.array([shares, np.sqrt(shares * (1 - shares)), counts])
    if covariate.kind == "number":
        # About the first value, so that a constant has no spread from rounding.
        moments[:2, 0] = (known[0] + (known - known[0]).mean(), (known - known[0]).std()) if len(known) else np.nan
    return moments


def _standardised(difference: float, spread: float) -> float:
    return float(difference / spread) if spread > 0 else 0.0 if difference == 0 else np.nan


SHOWN_STAGES = ("completed", "pending", "withdrawn", "excluded")
SHOWN_UNITS = 500
"""Of the population, drawn at random, where each is a point in a plot."""
_QUICK_OUTCOMES, _QUICK_PAIRS = 600, 5_000_000
"""Up to so many outcomes, and outcomes times population, a fit is cheap enough to repeat at even steps."""


@dataclass(frozen=True)
class Snapshot:
    """What the study said when so many outcomes were known. An estimator that could say nothing is absent."""

    outcomes: int
    time: str
    effects: dict[str, list[Effect]]
    chance_best: Floats | None


@dataclass(frozen=True)
class Variation:
    """A sample of the population: covariates (units, covariates), and predicted effects with intervals (units, C)."""

    values: Floats
    effect: Floats
    lower: Floats
    upper: Floats

    def covariates_by_influence(self, contrast: int) -> list[int]:
        """The covariates that vary, from the one whose values best account for the predicted effects."""
        effect, explained = self.effect[:, contrast], {}
        for position, column in enumerate(self.values.T):
            known = ~np.isnan(column)
            distinct, groups = np.unique(column[known], return_inverse=True)
            if len(distinct) > 1:
                groups = groups * min(len(distinct), 10) // len(distinct)
                sums = np.bincount(groups, effect[known] - effect[known].mean())
                explained[position] = (sums**2 / np.bincount(groups)).sum()
        return sorted(explained, key=lambda position: -explained[position])


class Findings:
    """What plots say of a copy of the `study` as it stands, with intervals at this `level`, or the design's.

    A part that cannot be had raises `NoAnswer` with the reason.
    """

    def __init__(self, study: Study, level: float | None = None) -> None:
        if not isinstance(study, Study):
            raise AceError(
                f"This needs an ace.Study, not a {type(study).__name__}. {function('Study.open')} reads a file."
            )
        self.state = state = study.at(study.entries).read(lambda copied: copied)
        self.design, self.data, self.level = state.design, state.data, state.design.level_or(level)
        self.covariates = state.roster.schema.covariates
        self.is_bandit = self.design.traits.counts_regret
        self.estimators = (AIPW.name, MODEL.name)[:: -1 if estimates.main_estimator(state) is MODEL else 1]
        """The main one, and the one that stands beside it."""
        if self.data.repeats:
            self.estimators = (estimates.main_estimator(state).name,)
        self.arms = self.data.runs.arm
        """In the order of enrolment."""
        self._effects = cache(partial(estimates.effects_by, state, self.level))
        self._subgroups = cache(partial(estimates.effects_within, state))

    @classmethod
    def of(cls, source: "Study | Findings") -> "Findings":
        return source if isinstance(source, Findings) else cls(source)

    @working("Estimating")
    def effects(self, estimator: str, scale: str = "difference") -> list[Effect]:
        return self._effects(estimator, scale=scale)

    @working("Estimating")
    def subgroups(self, by: str, scale: str | None = None) -> list[SubgroupEffect]:
        return self._subgroups(by, self.level, None, scale)

    def available_effects(self, *estimators: str) -> dict[str, list[Effect]]:
        found = {}
        for estimator in estimators:
            with suppress(NoAnswer):
                found[estimator] = self.effects(estimator)
        return found

    @cached_property
    @working("Estimating")
    def analysis(self) -> AnalysisSet:
        """Of all the arms, for the Gaussian process."""
        ready_set(self.design, self.data)
        if self.is_bandit and len(self.data.completed) > estimates.MODEL_BESIDE_A_BANDIT:
            raise Unavailable(
                f"A bandit with over {estimates.MODEL_BESIDE_A_BANDIT:,} outcomes is reported without the Gaussian "
                "process, which is slow to fit to so many."
            )
        return analysis_set(self.design, self.data)

    @cached_property
    @working("Estimating")
    def beliefs(self) -> ArmBeliefs:
        return arm_beliefs(self.state.engine, self.level)

    @cached_property
    @working("Estimating")
    def ranking(self) -> queries.Columns:
        return queries.ranking(self.state, self.level)

    @cached_property
    @working("Estimating")
    def history(self) -> list[Snapshot]:
        """Exactly what the study would have said at some earlier entries of its log, and then now."""
        followed = self.estimators[:1] if self.is_bandit else self.estimators
        past, moments = State(self.state.journal, self.state.first_design), []
        for entry in self._earlier_entries():
            past.catch_up(entry)
            effects = {}
            for estimator in followed:
                with suppress(NoAnswer):
                    effects[estimator] = estimates.effects_by(past, self.level, estimator, scale="difference")
            moments.append(self._moment(past, effects))
        moments.append(self._moment(self.state, self.available_effects(*followed)))
        # An exclusion can take the count back. The later moment then stands for those that it has undone.
        return [m for at, m in enumerate(moments) if all(m.outcomes < later.outcomes for later in moments[at + 1 :])]

    @cached_property
    def population(self) -> Floats:
        return queries.population(self.state)[1]

    @cached_property
    def enrolled(self) -> Floats:
        """The covariates of every enrolled unit, withdrawn or not, in the order of enrolment."""
        return self.state.roster.all_values()[self.data.runs.row]

    @cached_property
    def traits(self) -> list[BalanceRow]:
        self._need_covariates()
        groups = [self.enrolled[self.arms == arm] for arm in range(len(self.design.arms))]
        return traits(self.covariates, groups, self.enrolled, self.population)

    @cached_property
    def stages(self) -> Ints:
        """As `Data.stage_counts`, at each of `SHOWN_STAGES`, of which the last is left out if it has nobody."""
        counts = self.data.stage_counts()[:, [STAGES.index(stage) for stage in SHOWN_STAGES]]
        return counts if counts[:, -1].any() else counts[:, :-1]

    @cached_property
    @working("Estimating")
    def variation(self) -> Variation:
        self._need_covariates()
        size = len(self.population)
        values = self.population[np.random.default_rng(0).choice(size, min(size, SHOWN_UNITS), replace=False)]
        effects = unit_effects(self.analysis, self.state.roster.schema.encode(values), self.level)
        self._need_noise()
        return Variation(values, effects.value, effects.lower, effects.upper)

    @cached_property
    @working("Estimating")
    def left_out(self) -> tuple[Floats, Floats, Floats]:
        """Each outcome, and its mean and standard deviation as predicted from all the others."""
        if not self.design.outcome_model.leaves_one_out:
            raise Unavailable("A model that supplies only draws cannot leave an outcome out.")
        mean, sd = fitted_model(self.analysis).leave_one_out()
        self._need_noise()
        if self.data.outcome_counts.min() < 2:
            raise TooFewOutcomes("Leaving an outcome out needs at least two in each arm.")
        return self.analysis.observed.y, mean, sd

    def covariate(self, name: str | None, ranked: list[int]) -> int:
        """The position of the named covariate, or else of the first that is ranked."""
        if name is not None:
            names = [covariate.name for covariate in self.covariates]
            return names.index(checks.one_of("covariate", name, names))
        if not ranked:
            raise Unavailable("No covariate varies.")
        return ranked[0]

    @cached_property
    def covariates_by_shift(self) -> list[int]:
        """From the covariate in which the enrolled units are least like the population."""
        known = [trait for trait in self.traits if np.isfinite(trait.from_population)]
        return list(dict.fromkeys(trait.covariate for trait in sorted(known, key=lambda t: -abs(t.from_population))))

    def need_units(self) -> None:
        if not len(self.data.runs):
            raise TooFewOutcomes("No unit has been enrolled yet.")

    def _need_covariates(self) -> None:
        if not self.covariates:
            raise Unavailable("The study has no covariates." if len(self.data.units) else "No unit has arrived yet.")

    def _need_noise(self) -> None:
        if not all(np.isfinite(effect.se) for effect in self.effects("model")):
            raise TooFewOutcomes("The outcomes do not yet show how much they vary.")

    def _moment(self, state: State, effects: dict[str, list[Effect]]) -> Snapshot:
        chance_best = None
        with suppress(NoAnswer):
            chance_best = arm_beliefs(state.engine, self.level).chance_best
            chance_best = np.pad(chance_best, (0, self.data.arms - state.data.arms))  # Arms that came later.
        time = state.journal.entries[state.position - 1].time
        return Snapshot(len(state.data.completed), time, effects, chance_best)

    def _earlier_entries(self) -> list[int]:
        told = [entry.number for entry in self.state.journal.entries if entry.kind in ("tell", "add", "update")]
        fractions: Iterable[float]
        if self.is_bandit:
            fractions = np.arange(1, 20) / 20
        elif len(told) <= _QUICK_OUTCOMES and len(told) * len(self.population) <= _QUICK_PAIRS:
            fractions = np.arange(1, 8) / 8
        else:
            fractions = 0.5 ** np.arange(1, 5)  # Together these cost less than the last fit.
        counts = sorted({int(fraction * len(told)) for fraction in fractions})
        return [told[count - 1] for count in counts if count > len(self.design.arms)]
