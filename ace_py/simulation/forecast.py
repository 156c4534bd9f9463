"""A design's width and power at any number of units: by the textbook's formula, or from simulated studies."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import ndtr

from ace_py.design.design import Design
from ace_py.gp.linalg import Floats
from ace_py.inference.boundaries import root
from ace_py.inference.intervals import t_quantile
from ace_py.simulation.experiment import Experiment
from ace_py.simulation.loop import Replication, Responses
from ace_py.simulation.results import Run
from ace_py.simulation.suppositions import Supposition
from ace_py.simulation.workers import Failure

MOST_UNITS = 10**9
JACKKNIFE_GROUPS = 20


class Precision(NamedTuple):
    """Of each contrast's estimate."""

    sd: Floats
    threshold: Floats
    """The least estimate whose interval excludes zero."""
    width: Floats


class Forecast(ABC):
    """With several contrasts, the widest and the least powerful count."""

    effects: Floats
    distances: Floats
    """How far each effect lies from no effect, or from the margin."""
    smallest: int
    """Nothing is known of fewer units."""

    @abstractmethod
    def precision(self, n: float) -> Precision:
        """With `n` units in all."""

    @abstractmethod
    def source(self, n: float) -> str:
        """Where the figures at `n` come from."""

    def jackknife(self) -> "list[Forecast]":
        """This forecast again without each group of its replications, if it has any."""
        return []

    def figure(self, name: str, n: float) -> float:
        """The "width" or the "power". Excluding zero on the wrong side is no success."""
        sd, threshold, width = self.precision(n)
        return float(width.max() if name == "width" else ndtr((self.distances - threshold) / sd).min())

    def units(self, name: str, target: float) -> float:
        """Where that figure reaches the target: `smallest` if it does from the start, and infinite if it never does."""

        def surplus(log_n: float) -> float:
            return (self.figure(name, np.exp(log_n)) - target) * (-1 if name == "width" else 1)

        ends = np.log([self.smallest, MOST_UNITS])
        if surplus(ends[0]) >= 0:
            return self.smallest
        return float(np.exp(scipy.optimize.brentq(surplus, *ends, xtol=1e-7))) if surplus(ends[1]) >= 0 else inf


class Textbook(Forecast):
    """A difference in means, with arms in the ratio: the t test, the score test of proportions, or the log-rank."""

    def __init__(
        self,
        design: Design,
        protocol: Design,
        truth: Supposition,
        weights: Floats,
        kept: Floats | float = 1.0,
        drift: float = 0.0,
    ) -> None:
        """The `design` is what is simulated, and the `protocol` what the user stated, with its scale and margin.

        `kept` is each arm's share of units that give an outcome, and `drift` the variance that time adds.
        """
        contrasts, ratio = design.contrast_matrix, np.array(design.ratio or [1] * len(design.arms))
        self._design, self.smallest = design, 2 * len(design.arms)
        self.effects = effects = contrasts @ truth.means
        self.distances = protocol.benefit * (effects - protocol.null) if protocol.better else np.abs(effects)
        self.protocol, self._has_df = protocol, design.family.free_noise and not protocol.analysed.compares_hazards
        # A pool can be sampled in proportion to the weights. Arrivals cannot, and pay Kish's design effect.
        squares = ratio.sum() / ratio * contrasts**2 * (1 if design.chooses else len(weights) * weights @ weights)
        squares, self._kept = squares / kept, float(np.mean(kept))
        self._sd = self._null_sd = np.sqrt(squares @ (truth.spread**2 + drift * design.family.free_noise))
        if not design.family.free_noise:
            rates = np.array([_rates_at(protocol.null, row, truth.means, ratio) for row in contrasts])
            self._null_sd = np.sqrt((squares * rates * (1 - rates)).sum(axis=1))
        self.event_share = float(ratio * kept @ truth.spread**-2 / ratio.sum()) * protocol.analysed.compares_hazards
        """For a hazard ratio, the events that are expected of each unit."""

    def precision(self, n: float) -> Precision:
        return self.with_error(self._sd * (self.unmade(n) / n) ** 0.5, n)

    def unmade(self, n: float) -> float:
        """The correction for a finite pool, which only paired runs can use up."""
        return 1.0

    def freedom(self, n: float) -> float:
        return n * self._kept - len(self._design.arms)

    def with_error(self, se: Floats, n: float) -> Precision:
        """Were `se` the standard error. The noncentral t is taken as normal, by Abramowitz and Stegun's 26.7.10."""
        df = max(self.freedom(n), 1) if self._has_df else inf
        critical = t_quantile(np.array(df), self.protocol.level)
        half = critical * (1 - 0.25 / df) * se
        return Precision(se * np.sqrt(1 + critical**2 / (2 * df)), half * self._null_sd / self._sd, 2 * half)

    def source(self, n: float) -> str:
        return "textbook"


def _rates_at(null: float, contrast: Floats, rates: Floats, ratio: Floats) -> Floats:
    """The likeliest rates whose contrast is `null` (Farrington and Manning, 1990). At 0, two arms' are pooled."""

    def pulled(multiplier: float) -> Floats:
        k = multiplier * contrast / ratio  # Each p solves rate - p = k p (1 - p).
        return np.asarray(2 * rates / (1 + k + np.sqrt((1 + k) ** 2 - 4 * k * rates)))

    return pulled(root(lambda multiplier: float(contrast @ pulled(multiplier)) - null, 0.0, 1e6))


class Studies(NamedTuple):
    """Arrays of (replications, sizes, contrasts)."""

    value: Floats
    truth: Floats
    half_width: Floats
    covers: Floats
    luck: Floats
    """The contrast of the arms' mean noise, which no estimator can tell from an effect."""
    luck_variance: Floats
    cost: Floats


@dataclass
class Simulated(Forecast):
    """A share of 100 studies is too rough to budget on, so power is read off their errors, with a control variate.

    Each estimate is slope x (truth + luck) + a remainder. The variance of luck is known, so only the small remainder is
    left to Monte Carlo. Dividing by the slope undoes shrinkage, which narrows an interval but tells nothing.
    """

    textbook: Textbook
    sizes: list[int]
    studies: Studies
    numbers: list[int]
    """Of the replications that did not fail."""
    replications: int

    def __post_init__(self) -> None:
        self.effects, self.distances, self.smallest = self.textbook.effects, self.textbook.distances, self.sizes[0]

    @cached_property
    def _logs(self) -> Floats:
        """Of the `Precision`: (figures, sizes, contrasts)."""
        value, truth, half_width, _, luck, luck_variance, _ = self.studies
        ideal = truth + luck
        slope = np.clip((value * ideal).sum(axis=0) / (ideal**2).sum(axis=0).clip(1e-300), 1e-3, None)
        variance = (luck_variance + (value / slope - ideal) ** 2).mean(axis=0)
        # An interval earns nothing by being narrower than the textbook's would be for errors of this size.
        fair = Precision(*np.stack(list(map(self.textbook.with_error, np.sqrt(variance), self.sizes)), axis=1))
        half = half_width.mean(axis=0)
        threshold = np.maximum(half / slope, fair.threshold)
        width = np.maximum(2 * half / np.minimum(slope, 1), fair.width)
        sd = np.sqrt(fair.sd**2 + ((truth - self.effects) ** 2).mean(axis=0))
        figures = np.log(np.clip([sd, threshold, width], 1e-150, 1e150))
        # More units never hurt, so a size that looks better than a larger one was lucky.
        return np.asarray(np.maximum.accumulate(figures[:, ::-1], axis=1)[:, ::-1])

    @classmethod
    def of(
        cls, experiment: Experiment, run: Run, truth: Supposition, textbook: Textbook, priced: Design
    ) -> "Simulated":
        """The run is charged the costs of the `priced` design, even where its own method ignores them."""
        numbers = [number for number, result in enumerate(run.results) if not isinstance(result, Failure)]
        found = [_measured(experiment, priced, truth, *pair) for pair in zip(numbers, run.replications, strict=True)]
        studies = Studies(*np.moveaxis(np.array(found), 2, 0))
        return cls(textbook, list(experiment.looks), studies, numbers, experiment.replications)

    def precision(self, n: float) -> Precision:
        """Interpolated on log scales. Past the largest size, errors fall as 1/sqrt(n): the model learns no more."""
        logs = np.apply_along_axis(lambda row: np.interp(np.log(n), np.log(self.sizes), row), 1, self._logs)
        last, unmade = self.sizes[-1], self.textbook.unmade
        return Precision(*np.exp(logs) * min(1, last / n * unmade(n) / unmade(last)) ** 0.5)

    def source(self, n: float) -> str:
        return "simulated" if n <= self.sizes[-1] else "extended"

    def jackknife(self) -> list[Forecast]:
        """Grouped by number, so that two designs lose the same worlds and their difference is paired."""
        groups = min(self.replications, JACKKNIFE_GROUPS)
        kept = [np.array(self.numbers) % groups != group for group in range(groups)]
        if not all(rows.any() for rows in kept):
            return []
        return [replace(self, studies=Studies(*(part[rows] for part in self.studies))) for rows in kept]

    def coverage(self, n: int) -> float | None:
        return float(self.studies.covers[:, self.sizes.index(n)].mean()) if n in self.sizes else None

    def cost(self, n: int) -> float:
        return float(n * np.interp(n, self.sizes, self.studies.cost[..., 0].mean(axis=0)))


def _measured(
    experiment: Experiment, design: Design, truth: Supposition, number: int, replication: Replication
) -> list[Floats]:
    """`Studies`' figures for one replication: (sizes, figures, contrasts)."""
    respond = Responses(experiment.problem, design, experiment.conditions, experiment.n, experiment.seed, number)
    world, contrasts, shifts = respond.world, design.contrast_matrix, experiment.conditions.shifts(experiment.n)
    arm_costs, found = np.array([(design.arm_costs or {}).get(arm, 0.0) for arm in design.arms]), []
    for look in replication.looks:
        rows, arms = np.array(look.assigned or np.stack([replication.rows, replication.arms]))[:, : look.n]
        told = [outcome for _, outcome in map(respond, rows, arms, range(look.n))]
        means = np.clip(world.means[rows, arms] + shifts[: look.n], *design.family.bounds)
        seen = np.array([outcome is not None for outcome in told])
        noise = np.array([0.0 if outcome is None else outcome for outcome in told]) - means
        variance = design.family.likelihood.variance(means, truth.noise[arms] ** 2)
        cost = arm_costs[arms] + (world.units.cost[rows] if design.cost and world.units.cost is not None else 0)
        shares = contrasts[:, arms] * seen / np.bincount(arms, seen)[arms]
        shares *= not design.traits.repeats  # A paired run's noise is part of the truth.
        [(name, effects)] = look.effects.items()
        value, lower, upper = np.array([(e.value, e.lower, e.upper) for e in effects]).T
        covers = (lower <= look.truth_of(name)) & (look.truth_of(name) <= upper)
        figures = value, look.truth, (upper - lower) / 2, covers, shares @ noise, shares**2 @ variance
        found.append(np.array([*figures, np.full(len(value), cost.mean())]))
    return found
