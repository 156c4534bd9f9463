"""Paired runs: choose a unit, and run it under the arms that it lacks, in random order."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ace_py.allocation.base import OVERHEAD, Allocator, Proposal, Ranking, Request
from ace_py.allocation.coin import uniform
from ace_py.data.data import Data
from ace_py.data.tables import NONE, OWN
from ace_py.errors import Unavailable
from ace_py.gp.linalg import Bools, Floats, Ints, one_thread
from ace_py.paired.gains import Gains
from ace_py.paired.panel import Panel
from ace_py.paired.posterior import FRAME, Frame
from ace_py.paired.surface import Runs, Surface, fit, fitted_at

FEWEST_CANDIDATES = 256
"""With many arms the frame is smaller, since memory goes as runs x arms x candidates."""


class Knowledge:
    """What a study's model has learned, kept between decisions. It follows from the data alone."""

    def __init__(self, data: Data) -> None:
        self.data, self.units = data, len(data.units)
        self._fitted: tuple[int, Surface] | None = None

    @cached_property
    def panel(self) -> Panel:
        data, units = self.data, self.data.units
        added = self.outcomes(np.flatnonzero(data.known() & (data.runs.source != OWN)))
        weights = units.weight * (units.member & ~units.excluded)
        return Panel.of(units.take(slice(None)), weights, data.arms, added)

    def outcomes(self, runs: Ints) -> Runs:
        return Runs(self.data.runs.row[runs], self.data.runs.arm[runs], self.data.response(runs))

    def told(self) -> Runs:
        return self.panel.learned_from(self.outcomes(np.array(self.data.completed, np.intp)))

    def made(self) -> tuple[Ints, Ints]:
        """The unit and the model's arm of each run that is told or awaited."""
        runs, arm = self.data.runs, self.panel.place(self.data.runs.arm)
        kept = (self.data.known() | self.data.awaited()) & (arm >= 0)
        return runs.row[kept], arm[kept]

    def surface(self, told: Runs) -> Surface:
        """Fitted afresh each time that the outcomes have doubled."""
        size, pool, arms = fitted_at(len(told)), self.panel.pool, len(self.panel.modelled)
        if self._fitted is None or self._fitted[0] != size:
            self._fitted = size, fit(pool, told[:size], arms)
        return self._fitted[1]


@dataclass
class _Memo:
    knowledge: Knowledge | None = None
    gains: Gains | None = None
    stamp: tuple[int, ...] = ()
    """What the gains took as settled."""


def knowledge_of(request: Request) -> Knowledge:
    memo = request.memo(_Memo)
    if memo.knowledge is None or memo.knowledge.units != len(request.data.units):
        memo.knowledge, memo.gains = Knowledge(request.data), None
    return memo.knowledge


def prices(request: Request, rows: Ints) -> Floats:
    """Each run's cost (units, arms): its unit's with the overhead, and its arm's, or else 1."""
    settings, data = request.settings, request.data
    of_arms = np.array(list((settings["arm_costs"] or {}).values()) or [float(not settings["cost"])] * data.arms)
    return np.asarray(
        (data.units.cost[rows, None] + OVERHEAD * data.units.cost.mean()) * bool(settings["cost"]) + of_arms
    )


class PairedRule(Allocator):
    """A decision is one run. The arms that were open to the last one, and not drawn, come next."""

    takes = frozenset[str]()

    @abstractmethod
    def choose(self, request: Request) -> Proposal:
        """The next unit, with an equal chance for each arm under which it is to be run."""

    def propose(self, request: Request) -> Sequence[Proposal]:
        runs = request.data.runs
        for last in np.flatnonzero(runs.step != NONE)[-1:].tolist():
            if (owed := request.data.unmade(runs.row[[last]])[0] & (runs.probability[last] > 0)).any():
                return [among(int(runs.row[last]), owed)]
        with one_thread(len(runs)):
            return [self.choose(request)]

    def scores(self, request: Request, rows: Ints) -> Floats:
        raise Unavailable("Paired runs are scored by unit and arms together, so they have no table of scores.")


def among(row: int, arms: Bools, ranking: Ranking | None = None) -> Proposal:
    return Proposal(row, arms / arms.sum(), ranking)


class PairedAce(PairedRule):
    """The unit whose missing runs most cut the contrasts' variance over the pool, for their cost (Eq. 9)."""

    takes = frozenset({"cost"})
    rule = "Each unit is the one whose missing runs most reduce the variance of the estimate, for their cost."

    def choose(self, request: Request) -> Proposal:
        knowledge, memo, data = knowledge_of(request), request.memo(_Memo), request.data
        contrasts = _open_contrasts(request)[:, knowledge.panel.modelled]
        if not contrasts.any():
            return any_left(data)
        told, (unit, arm) = knowledge.told(), knowledge.made()
        stamp = fitted_at(len(told)), int(data.runs.failed.sum())
        if (
            memo.gains is None
            or memo.stamp != stamp
            or not np.isin(unit[memo.gains.count :], memo.gains.frame.units).all()
        ):
            count = max(min(FRAME, 4 * FRAME // contrasts.shape[1]), FEWEST_CANDIDATES)
            frame = Frame.of(knowledge.surface(told), told.unit[: stamp[0]], request.lasting_seed, count)
            memo.gains, memo.stamp = Gains(frame, unit, arm, contrasts), stamp
        for place in range(memo.gains.count, len(unit)):
            memo.gains.take(unit[place], arm[place])
        while (proposal := best_gain(request, knowledge.panel, memo.gains)) is None:
            units = memo.gains.frame.units  # They are used up, so more of the pool joins them.
            frame = Frame.of(memo.gains.frame.surface, units, request.lasting_seed)
            if len(frame.units) == len(units):
                return any_left(data)
            memo.gains = Gains(frame, unit, arm, contrasts)
        return proposal


def best_gain(request: Request, panel: Panel, gains: Gains) -> Proposal | None:
    """Among the frame's units, unless none has a run left."""
    data, units, arms = request.data, gains.frame.units, panel.modelled[gains.arms]
    wanted = data.unmade(units) & np.isin(np.arange(data.arms), arms)
    if panel.base is not None:  # A difference needs the base's run too.
        runs = data.runs
        wanted &= ~np.isin(units, runs.row[runs.failed & (runs.arm == panel.base)])[:, None]
        wanted[:, panel.base] = data.unmade(units)[:, panel.base] & wanted.any(axis=1)
    if not (usable := wanted.any(axis=1)).any():
        return None
    cost = np.maximum((prices(request, units) * wanted).sum(axis=1), 1e-10)
    values = (gains.values(wanted[:, arms].T) / cost * gains.frame.shake)[usable]
    best = np.flatnonzero(usable)[values.argmax()]
    return among(int(units[best]), wanted[best], Ranking(gains, units[usable], values, np.ones(1)))


def _open_contrasts(request: Request) -> Floats:
    """The design's; or, once an arm has closed, each open arm against the first."""
    arms, is_open = request.settings["arms"], request.data.open_arms
    if is_open.all():
        return np.array([[row.get(arm, 0.0) for arm in arms] for row in request.settings["contrasts"].values()])
    first, *others = np.eye(len(arms))[is_open]
    return np.asarray(np.array(others) - first)


def any_left(data: Data) -> Proposal:
    """A run that can teach the model nothing, such as one of a unit with no weight."""
    unmade = data.unmade()
    row = int(unmade.any(axis=1).argmax())
    return among(row, unmade[row])


class RandomUnits(PairedRule):
    """Units drawn one by one, with equal chances."""

    estimator = "difference"
    has_fixed_chances = draws_units = True
    rule = "Units are drawn at random, and each is run under every arm."

    def choose(self, request: Request) -> Proposal:
        unmade = request.data.unmade()
        if not (sizes := unmade.any(axis=1) * self.sizes(request, unmade)).any():
            return any_left(request.data)
        totals = sizes.cumsum()
        row = int(totals.searchsorted(uniform(request.seed, request.data.step, "unit") * totals[-1], "right"))
        return among(row, unmade[row])._replace(record={"chance": float(sizes[row] / totals[-1])})

    def sizes(self, request: Request, unmade: Bools) -> Floats:
        """What each unit's chance is in proportion to."""
        return np.ones(len(unmade))


class SampledUnits(RandomUnits):
    """A unit's chance follows its weight times the model's spread for it, over the root of its cost."""

    takes = frozenset({"cost"})
    estimator = "sampling"
    has_fixed_chances = False
    rule = "Units are drawn with logged chances, which are greater where the model expects more spread."

    def sizes(self, request: Request, unmade: Bools) -> Floats:
        knowledge = knowledge_of(request)
        contrasts = _open_contrasts(request)[:, knowledge.panel.modelled]
        cost = np.maximum((prices(request, np.arange(len(unmade))) * unmade).sum(axis=1), 1e-10)
        variance = knowledge.surface(knowledge.told()).own_variance(contrasts) if contrasts.any() else 1.0
        return np.asarray(knowledge.panel.pool.weights * np.sqrt(variance / cost))


PAIRED: dict[str, Allocator] = {"ace": PairedAce(), "sampling": SampledUnits(), "random": RandomUnits()}
