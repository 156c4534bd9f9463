"""Turns an allocator's proposals into decisions, for live studies and simulations alike."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from ace_py.allocation.acquisitions import departs
from ace_py.allocation.base import Proposal, Request, WarmUp, checked_proposals
from ace_py.allocation.cache import Fit, PosteriorCache
from ace_py.allocation.coin import by_arm, by_part, draw_arm, with_floor
from ace_py.data.clusters import ClusterStudy
from ace_py.data.data import Data
from ace_py.data.tables import UNKNOWN_ARM, Units
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.estimators.propensity import check_weights
from ace_py.gp.linalg import Floats, Ints

ARRIVALS_AT_ONCE = 256
"""Each decision updates the posterior at every unit that shares it, so a whole large batch would be slow."""
_WARM_UP = WarmUp()


class Decision(NamedTuple):
    row: int
    arm: int
    """`UNKNOWN_ARM` where the arm is observed later."""
    probabilities: Floats | None
    step: int
    part: int = 0
    """Which of its arm's equal parts of the ratio the unit fills."""


Storing = Callable[[Decision, Mapping[str, Any]], None]
"""Enrols a decision's unit, given whatever else its entry in the journal must hold."""


class Engine:
    """Makes the decisions of a `design` on `data`, with the random numbers of `seed`.

    It holds nothing but the hyperparameters in force, and caches that it renews as the data change. Where a pool's
    units will be named and not chosen, as in a replay, `named` lists them in sorted order. If it is `concealed`, each
    decision takes a new seed from the operating system, so that nothing known beforehand foretells it.
    """

    def __init__(
        self, design: Design, seed: int, data: Data, named: Ints | None = None, concealed: bool = False
    ) -> None:
        self.concealed = concealed
        self.design, self.seed, self.data, self._named = design, seed, data, named
        self._cache = PosteriorCache(design, seed, data)
        self._memos: dict[Any, Any] = {}
        self._memos_from = 0
        self._clusters: tuple[ClusterStudy, Engine] | None = None

    @classmethod
    def start(cls, design: Design, seed: int, units: Units, population: Units | None = None) -> "Engine":
        """With new data that hold these units."""
        design.check_width(units.x.shape[1])
        data = design.new_data(units.x.shape[1])
        data.units.append(units)
        if population is not None:
            data.units.set_population(population)
        check_weights(design, data)
        return cls(design, seed, data)

    @property
    def fit(self) -> Fit | None:
        """The hyperparameters in force. Only a decision replaces them. Setting them drops the cached posterior."""
        return self._cache.fit

    @fit.setter
    def fit(self, fit: Fit | None) -> None:
        self._cache = PosteriorCache(self.design, self.seed, self.data, fit)

    def current(self) -> "Engine":
        """The engine whose data the allocator is given."""
        return self

    def freshen(self) -> None:
        """Refits as a new plan does."""
        self._cache.freshen()

    def remember(self, make: Callable[[], Any], memo: Any) -> None:
        """Gives the allocator a saved `memo` of the data as they stand, in place of the result of `make`."""
        self._memos, self._memos_from = {make: memo}, self.data.rewrites

    def proposals(self, rows: Sequence[int] | None = None, count: int = 1) -> Sequence[Proposal]:
        """The allocator's next step towards assigning `rows`, or else choosing `count` units. It enrols nobody."""
        if rows is None and not (self.data.free.any() or self.data.available):
            raise AceError("The pool is used up: every unit in it has been enrolled or withdrawn.")
        if self.design.cluster:
            return self._followers(rows) or self._for_new_clusters(rows, count)
        request, allocator = self._request(rows, count, self._cache), self.design.allocator
        if "warmup" in allocator.takes and _WARM_UP.is_needed(request):
            return _WARM_UP.propose(request)
        first, *rest = (
            checked_proposals(allocator, request) if allocator is self.design.method else allocator.propose(request)
        )
        if (
            self.design.has_own_method
            and request.assigns
            and not self.data.decisions.own_rule
            and departs(request, first)
        ):
            first = first._replace(record={**first.record, "own_rule": True})
        return [first, *rest]

    def repeatable_proposals(self, rows: Sequence[int] | None = None, count: int = 1) -> Sequence[Proposal]:
        """`proposals`, but a plan or a close call is made on a posterior built afresh, as it is in a reopened study."""
        proposals = self.proposals(rows, count)
        if not any("plan" in each.record or (each.ranking and each.ranking.is_close()) for each in proposals):
            return proposals
        self.current()._cache.rebuild()
        return self.proposals(rows, count)

    def draw(self, proposal: Proposal) -> Decision:
        """Tosses the coin for a proposal, as the next decision."""
        step = self.data.step
        if not self.design.assigns:
            return Decision(proposal.row, UNKNOWN_ARM, None, step)
        if proposal.arm is not None:
            return Decision(proposal.row, proposal.arm, proposal.probabilities, step)
        seed, floor = self._next_seed(), self.design.floor_at(step)
        if self.design.ratio is None:
            probabilities = with_floor(proposal.probabilities, floor)
            return Decision(proposal.row, draw_arm(seed, step, probabilities), probabilities, step)
        ratio = np.array(self.design.ratio)
        parts = with_floor(by_part(proposal.probabilities, ratio), floor / ratio.min())
        probabilities = by_arm(parts, ratio)
        arm = draw_arm(seed, step, probabilities)
        part = draw_arm(seed, step, np.split(parts, ratio.cumsum())[arm] / probabilities[arm], "part")
        return Decision(proposal.row, arm, probabilities, step, part)

    def propose(self, row: int | None = None) -> Decision:
        """The next decision, for the arrival in `row` or else from the pool. It enrols nobody."""
        return self.draw(self.proposals(None if row is None else [row])[0])

    def decide(self, row: int | None = None) -> Decision:
        """Makes that decision, and enrols the unit as pending."""
        return self.decide_all(None if row is None else [row])[0]

    def decide_all(
        self, rows: Sequence[int] | None = None, count: int = 1, store: Storing | None = None
    ) -> list[Decision]:
        """Assigns `rows`, or else chooses `count` units or whole clusters. A live study's `store` enrols each."""
        decisions: list[Decision] = []
        data, by_cluster = self.data, rows is None and self.design.cluster
        done = data.leaders if by_cluster else decisions
        goal = len(done) + (count if rows is None else len(rows))
        propose = self.proposals if store is None else self.repeatable_proposals
        while len(done) < goal or (by_cluster and self._followers(None)):
            proposals = propose(None if rows is None else rows[len(decisions) :], goal - len(done))
            first = proposals[0]
            joint = {}
            data.decisions.note(first.record, len(data.units))
            if len(proposals) > 1 and first.arm is not None and data.leader(first.row) is None:
                joint["together"] = len(proposals)
            for proposal in proposals:
                decisions.append(decision := self.draw(proposal))
                if store is None:
                    data.enrol(decision.row, decision.arm, decision.probabilities, decision.part)
                else:
                    own = {"own_draw": True} if proposal.arm is not None and self.design.has_own_method else {}
                    store(decision, {**own, **proposal.record, **(joint if proposal is first else {})})
        return decisions

    def _followers(self, rows: Sequence[int] | None) -> list[Proposal]:
        """The first of `rows`, or else all the pool's free units, whose clusters have an arm already."""
        data = self.data
        if rows is None:
            rows = np.flatnonzero(data.free & ~data.unassigned_members()).tolist()
        return [self._follower(row) for row in takewhile(lambda row: data.leader(row) is not None, rows)]

    def _follower(self, row: int) -> Proposal:
        data = self.data
        leader = data.leaders[int(data.units.cluster[row])]
        arm, chances = int(data.runs.arm[leader]), data.runs.probability[leader]
        return Proposal(row, np.eye(data.arms)[arm] if np.isnan(chances[0]) else chances, arm=arm)

    def _for_new_clusters(self, rows: Sequence[int] | None, count: int) -> list[Proposal]:
        """The method decides for whole clusters, and each one's first member carries the decision."""
        data, (clusters, engine) = self.data, self._cluster_engine()
        named = None if rows is None else [int(clusters.place[row]) for row in rows if data.leader(row) is None]
        drawn = {each.row: each for each in engine.proposals(named and list(dict.fromkeys(named)), count)}
        if rows is None:
            rows = np.flatnonzero(data.free & np.isin(clusters.place, list(drawn))).tolist()
        if len(drawn) == 1:
            return [proposal._replace(row=rows[0], ranking=None) for proposal in drawn.values()]
        members = takewhile(lambda row: clusters.place[row] in drawn or data.leader(row) is not None, rows)
        return [
            drawn[place]._replace(row=row) if (place := int(clusters.place[row])) in drawn else self._follower(row)
            for row in members
        ]

    def _cluster_engine(self) -> tuple[ClusterStudy, "Engine"]:
        data = self.data
        if self._clusters is None or self._clusters[0].revision != (data.rewrites, len(data.units)):
            clusters = ClusterStudy(data)
            self._clusters = clusters, Engine(self.design.of_clusters, self.seed, clusters.data)
        self._clusters[0].catch_up(self._next_seed())
        return self._clusters

    def scores(self, rows: Ints | None = None) -> tuple[Ints, Floats]:
        """Rows (by default all that are free) and their scores: (m, K) where we assign, else (m,). Changes nothing.

        A method that does not score gives its arm probabilities instead.
        """
        rows = np.flatnonzero(self.data.free) if rows is None else rows
        if self.design.cluster:
            clusters, engine = self._cluster_engine()
            return rows, engine.scores(np.arange(len(clusters.data.units)))[1][clusters.place[rows]]
        request = self._request(None, 1, PosteriorCache(self.design, self.seed, self.data, self.fit))
        return rows, self.design.allocator.scores(request, rows)

    def _request(self, rows: Sequence[int] | None, count: int, cache: PosteriorCache) -> Request:
        design, data = self.design, self.data
        if self._memos_from != data.rewrites:
            self._memos, self._memos_from = {}, data.rewrites
        floor = design.floor_at(data.step) if design.assigns else 0.0
        candidates = None if rows is None else self._scored_with(rows[0])
        given = (design.values, design.outcome_model, design.assigns, floor, design.sign)
        return Request(data, rows, count, candidates, *given, self._next_seed(), self.seed, cache, self._memos)

    def _next_seed(self) -> int:
        seeds, step = self.data.decisions.seeds, self.data.step
        return seeds.setdefault(step, secrets.randbits(128)) if self.concealed else seeds.get(step, self.seed)

    def _scored_with(self, row: int) -> Ints:
        """Units that arrived together share a posterior."""
        if self._named is not None:
            return self._named[self._named < len(self.data.units)]
        arrived = self.data.units.arrived
        if self.design.chooses or row not in arrived:
            return np.array([row])
        start = row - (row - arrived.start) % ARRIVALS_AT_ONCE
        return np.arange(start, min(start + ARRIVALS_AT_ONCE, arrived.stop))
