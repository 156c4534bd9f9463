"""What every way of choosing units and assigning arms has in common, and the simplest ones."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from ace_py.allocation.coin import TIE, by_arm, favour, generator, near_best, uniform
from ace_py.data.data import Data
from ace_py.data.sources import comparable_runs
from ace_py.errors import AceError
from ace_py.gp.linalg import Floats, Ints
from ace_py.gp.posterior import Posterior
from ace_py.gp.prior import Model
from ace_py.gp.process import Process
from ace_py.gp.scaling import FAR, Compression

Memo = TypeVar("Memo")

OVERHEAD = 0.5
"""This share of the mean cost is added to each, or else the runs would all go to the cheapest corner of the pool."""
_TWINS_STAY_TIED = 1e-6
"""Identical units are rounded almost alike, so up to this error their tie is no close call."""


class Rounded(Protocol):
    @property
    def rounding(self) -> float:
        """The relative error that rounding may leave in a score."""


class Ranking(NamedTuple):
    """The scores behind one decision: of the units in `rows`, and then of the best one's arms.

    Outcomes without noise leave so little variance that a posterior which was updated step by step, one that was built
    afresh, and one on another machine can differ in a score's second digit. This says whether that could have decided.
    """

    posterior: Rounded
    rows: Ints
    unit_scores: Floats
    arm_scores: Floats

    def is_close(self) -> bool:
        return self._is_close(self.unit_scores) or self.could_favour_another_arm()

    def could_choose(self, row: int) -> bool:
        """Whether other rounding could have chosen this unit."""
        contenders = self.rows[near_best(self.unit_scores, TIE + self.posterior.rounding)]
        return self._is_close(self.unit_scores) and row in contenders

    def could_favour_another_arm(self) -> bool:
        return self._is_close(self.arm_scores)

    def _is_close(self, scores: Floats) -> bool:
        rounding = self.posterior.rounding
        safely_tied = near_best(scores, TIE / 10).sum() if rounding < _TWINS_STAY_TIED else 1
        return bool(near_best(scores, TIE + rounding).sum() > safely_tied)


class Proposal(NamedTuple):
    """A unit to enrol, by its `row` in the data, and each arm's `probabilities` before the floor.

    An allocator that draws the arms of several units together also gives each one's `arm`, counted from 0.
    `ranking` and `record` serve the built-in methods, which under a ratio give a probability for each of its parts.

    Examples
    --------
    >>> proposal = ace.Proposal(row=3, probabilities=np.array([0.3, 0.7]))
    """

    row: int
    probabilities: Floats
    ranking: Ranking | None = None
    arm: int | None = None
    """Given only where arms were drawn jointly for several units. The probabilities are then final."""
    record: Mapping[str, Any] = MappingProxyType({})
    """What else the journal needs: a new plan, or the means to check that arm."""


class Posteriors(Protocol):
    """The model's posterior, kept in step with the data."""

    def at(self, rows: Ints, fitted: bool) -> tuple[Posterior, Floats | None]:
        """At sorted candidate rows, with their propensities if there are any. Without `fitted`, nothing is fitted."""

    def freshen(self) -> None:
        """Refits sooner than is due, for a choice that binds many decisions."""

    def process(self, rows: Ints) -> tuple[Process, Floats]:
        """The fitted process, and these units' covariates as it sees them."""

    def predict(self, row: int) -> tuple[Floats, Floats]:
        """The mean (K,) and covariance (K, K) of the arms' expected outcomes at one unit."""


@dataclass(slots=True)
class Request:
    """What an allocator is asked, and all that it may know."""

    data: Data
    rows: Sequence[int] | None
    """The units to assign, in order; or None, to choose `count` of the free ones."""
    count: int
    candidates: Ints | None
    """The sorted rows that are best scored together with the first of `rows`."""
    settings: Mapping[str, Any]
    """The design's, resolved."""
    model: Model
    assigns: bool
    """False where the arm is only observed."""
    floor: float
    sign: float
    """-1 where lower outcomes are better."""
    seed: int
    """This decision's. In a concealed study it did not exist before the decision, and is logged with it."""
    lasting_seed: int
    """The study's, which a reader of its file knows. It is for what must outlast a decision, and never for an arm."""
    posteriors: Posteriors
    memos: dict[Any, Any]

    @property
    def ratio(self) -> Ints:
        """The design's, or else 1 for each arm."""
        return np.array(self.settings["ratio"] or [1] * self.data.arms)

    @property
    def shares(self) -> Floats:
        """The ratio, scaled to sum to 1."""
        ratio = self.ratio
        return np.asarray(ratio / ratio.sum())

    @property
    def parts(self) -> int:
        """The ratio's sum."""
        return int(self.ratio.sum())

    @property
    def keeps_ratio(self) -> bool:
        return bool(self.settings["ratio"] or self.settings["strata"])

    def memo(self, make: Callable[[], Memo]) -> Memo:
        """The one result of `make`, kept between requests until the data are rewritten."""
        if make not in self.memos:
            self.memos[make] = make()
        kept: Memo = self.memos[make]
        return kept

    def rng(self) -> np.random.Generator:
        """The only randomness that a method may use: it follows from the decision's seed and number."""
        return generator(self.seed, self.data.step, "method")

    def pick(self, count: int) -> int:
        """One of so many equal choices of unit."""
        return int(uniform(self.seed, self.data.step, "unit") * count)


def earlier_runs(data: Data, row: int | None = None) -> Ints:
    """Every run that the study assigned, or those in this `row`'s stratum.

    Withdrawals may depend on the arm, so they must not steer later arms.
    """
    runs, stratum = np.flatnonzero(data.runs.randomised), data.units.stratum
    return runs if row is None else runs[stratum[data.runs.row[runs]] == stratum[row]]


def parts_of(request: Request, runs: Ints) -> Ints:
    """Each assigned run's part of the ratio. At 1:2 the first arm has part 0, and the second has parts 1 and 2."""
    ratio, arms, within = request.ratio, request.data.runs.arm[runs], request.data.runs.part[runs]
    return np.asarray((ratio.cumsum() - ratio)[arms] + within % ratio[arms])  # Closing an arm may reduce the ratio.


RATIO_BAND = 1.0
"""The units by which a part may stray from its share of a stratum before only those behind are favoured."""


def keep_ratio(request: Request, row: int, cost: Floats | None = None) -> Floats:
    """Favours the ratio's part with the least `cost`, or else count. A stratum that strays must first catch up.

    The parts are treated alike, so every place in a sequence has the ratio's chances (Kuznetsova and Tymofyeyev, 2012).
    """
    counts = np.bincount(parts_of(request, earlier_runs(request.data, row)), minlength=request.parts)
    if cost is None:
        return favour(-counts)
    strayed = np.abs(counts - counts.mean()).max() > RATIO_BAND + TIE
    return favour(np.where(strayed & (counts >= counts.mean()), -np.inf, -cost))


class Allocator(ABC):
    """A way to choose units and assign arms, for `Design(method=...)`.

    It keeps no state of its own: its proposals follow from the request, so a reopened study makes the same ones.

    Examples
    --------
    >>> class InOrder(ace.Allocator):
    ...     def propose(self, request):
    ...         return [ace.Proposal(int(request.data.free.argmax()), np.array([0.5, 0.5]))]
    ...
    ...     def scores(self, request, rows):
    ...         return np.zeros((len(rows), 2))
    >>> ace.Study(ace.Design("pool", method=InOrder()), pool={"id": [7, 8], "x": [0, 1]}).ask().id.tolist()
    [7]
    """

    takes: frozenset[str] = frozenset({"floor"})
    """The optional settings that it reads. With `warmup`, the study takes its first units at random."""
    fits = False
    """Whether it consults a fitted model."""
    counts_pending = True
    """Whether the posterior should count pending units as seen."""
    has_fixed_chances = False
    """Whether every unit has the same chances, whatever came before."""
    draws_units = False
    """Whether it logs the chance with which it drew each unit."""
    estimator: str | None = None
    """The name of the one that suits it, in place of the scenario's default."""
    by_distance = False
    """Whether it chooses a unit by its distance from every earlier one, and scores all its arms alike."""
    crosses_columns = False
    """Whether its work is cubic in the columns, so that it takes fewer."""
    can_balance = False
    """Whether its score gives way to `AceInRatio` where the arms must be kept alike."""
    seeks_best = False
    """Whether it aims to find the best arm, so that a study can stop once it is sure of one."""
    needs_budget = False
    """Whether it plans by the design's budget."""
    needs_batches = False
    """Whether it has nothing to do with a single unit, so that a simulation's default batch is everyone."""
    rule: str | None = None
    """How a report describes it, where the method's name would mislead."""
    arms: int | None = None
    """The number of arms that it needs, if only one will do."""

    @abstractmethod
    def propose(self, request: Request) -> Sequence[Proposal]:
        """The next unit, or the next several at once. The study asks again for any that are left."""

    @abstractmethod
    def scores(self, request: Request, rows: Ints) -> Floats:
        """What it makes of these candidates: (m, K) where the study assigns, else (m,)."""


def checked_proposals(allocator: Allocator, request: Request) -> list[Proposal]:
    """Those of a user's allocator. A slip here would enrol a unit twice, or log a chance that it never had."""
    data, proposals = request.data, allocator.propose(request)

    def refusal(duty: str) -> AceError:
        return AceError(f"{type(allocator).__name__}.propose must {duty}.")

    if not (isinstance(proposals, Sequence) and proposals and all(isinstance(each, Proposal) for each in proposals)):
        raise refusal("return a list of one or more ace.Proposal")
    rows = [each.row for each in proposals]
    if request.rows is None:
        free = all(isinstance(row, Integral) and 0 <= int(row) < len(data.units) and data.free[row] for row in rows)
        if not free or not len(set(rows)) == len(rows) <= request.count:
            raise refusal("name at most request.count rows, each once, where request.data.free is true")
    else:
        by_row, first = dict(zip(rows, proposals, strict=True)), request.rows[: len(rows)]
        if len(first) < len(rows) or by_row.keys() != set(first):
            raise refusal("name the first of request.rows, or the first several, each once")
        proposals = [by_row[row] for row in first]
    if not request.assigns:
        return list(proposals)
    proposals = [each._replace(probabilities=np.array(each.probabilities, float)) for each in proposals]
    for each in proposals:
        chances, arm = each.probabilities, each.arm
        if chances.shape != (data.arms,) or not (chances.min() >= 0 and abs(chances.sum() - 1) < 1e-6):
            raise refusal(f"give {data.arms} probabilities, of 0 or more, that sum to 1, and not {chances.tolist()}")
        if arm is not None and not (isinstance(arm, Integral) and 0 <= arm < data.arms and chances[arm]):
            raise refusal(f"give an arm from 0 to {data.arms - 1} whose probability is above 0, and not {arm!r}")
    return proposals


class ArmRule(Allocator):
    """An allocator that only gives arms. In a pool it takes the units at random."""

    @abstractmethod
    def probabilities(self, request: Request, row: int) -> Floats:
        """The probability of each arm for this unit, or of each part of the ratio, before the floor."""

    def propose(self, request: Request) -> Sequence[Proposal]:
        row = self.choose(request) if request.rows is None else request.rows[0]
        return [Proposal(row, self.probabilities(request, row))]

    def choose(self, request: Request) -> int:
        """A free unit."""
        rows = np.flatnonzero(request.data.free)
        return int(rows[request.pick(len(rows))])

    def scores(self, request: Request, rows: Ints) -> Floats:
        if not request.assigns:
            return np.ones(len(rows))
        chances = [by_arm(self.probabilities(request, row), request.ratio) for row in rows]
        return np.reshape(chances, (len(rows), request.data.arms))


class CompleteRandomisation(ArmRule):
    """The ratio's chances, which by default are equal."""

    takes = frozenset({"ratio"})
    has_fixed_chances = True

    def probabilities(self, request: Request, row: int) -> Floats:
        return request.shares


class WarmUp(ArmRule):
    """Units at random, in balanced arms, until there are outcomes enough to fit."""

    def is_needed(self, request: Request) -> bool:
        data, size = request.data, request.settings["warmup"]
        if size and len(comparable_runs(data, data.completed)) + len(data.pending) < size:
            return True
        return bool(size) and not request.assigns and data.outcome_counts.min() < LEAST_OUTCOMES

    def probabilities(self, request: Request, row: int) -> Floats:
        return keep_ratio(request, row)

    def choose(self, request: Request) -> int:
        """Half of it goes to any units with far values, since only outcomes can tell if they hold most of the effect.

        Once it has overrun, it looks where the missing arm is known to be likely.
        """
        data = request.data
        if 2 * data.step < request.settings["warmup"] and (near := Compression.of(data.x, FAR)(data.x)) is not data.x:
            (far,) = np.nonzero(data.free & (np.abs(near - data.x) > 0).any(axis=1))
            if len(far):
                return int(far[request.pick(len(far))])
        if not isinstance(request.settings["propensity"], str) or len(data.completed) < request.settings["warmup"]:
            return super().choose(request)
        rows = np.flatnonzero(data.free)
        chance = data.units.propensity[rows] if data.outcome_counts.argmin() else 1 - data.units.propensity[rows]
        cumulative = np.cumsum(chance**2 + 1e-12)
        return int(rows[np.searchsorted(cumulative, uniform(request.seed, data.step, "unit") * cumulative[-1])])


LEAST_OUTCOMES = 2
"""In each arm, for a fit."""
