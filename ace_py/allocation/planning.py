"""A score in a pool: it plans the rest of the budget, or a batch, and takes its units from that plan.

One unit at a time, a score takes units that later ones make redundant. A plan only narrows the choice of unit. The arm
is still the best one for that unit at that moment, and the coin still comes last.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any, cast

import numpy as np

from ace_py.allocation.acquisitions import FOR_PRECISION, Acquisition, Context, Scoring, Shortlist
from ace_py.allocation.base import LEAST_OUTCOMES, Allocator, Proposal, Request
from ace_py.gp.exchange import Choice, Exchange
from ace_py.gp.linalg import Floats, Ints, one_thread
from ace_py.gp.posterior import Posterior
from ace_py.plug_ins import plug_in_name

LEAST_PLANNED, LEAST_UNDER_A_COIN, MOST_PLANNED = 3, 16, 200
MOST_CELLS = 4_000_000
"""Planned units times candidates times arms. An exchange keeps two arrays of this size."""
UNDER_A_COIN = 0.5
"""The share of the budget that is planned where a coin can upset the plan."""
SPARE = 1.25
"""Times the chance that the coin upsets an arm, this is the share at the end of a plan that is not followed."""
RENEWED = 2 / 3
"""With no coin, a plan is made again when this share of it is left."""
SWEEPS = 2
_FORESEEN = frozenset({"variance", "target_covariance", "noise", "x", "target"})
"""What an exchange knows of the posterior after the planned units. A score that reads more cannot be planned."""


class _Foreseen:
    """A posterior with some members replaced. It notes which others are `read`."""

    def __init__(self, posterior: Posterior, read: set[str], **members: Floats) -> None:
        self._posterior, self._read, self._members = posterior, read, members

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # A copy asks for these before it has any members.
            raise AttributeError(name)
        self._read.add(name)
        return self._members[name] if name in self._members else getattr(self._posterior, name)


@dataclass(frozen=True)
class Planning(Scoring):
    """A plan is logged with the decision that made it, so a reopened study goes on with the same one."""

    def propose(self, request: Request) -> Sequence[Proposal]:
        if request.rows is not None or not _can_plan(request):
            return super().propose(request)
        data, rows = request.data, request.memo(Shortlist).rows(request)
        places = np.minimum(rows.searchsorted(data.decisions.plan[:, 0]), len(rows) - 1)
        kept = (rows[places] == data.decisions.plan[:, 0]) & data.free[rows[places]]
        places, upset = places[kept], request.floor * (data.arms - 1)
        # With no coin, a plan is renewed as the model learns. With one, its end is left free to make up for the coin.
        if len(places) <= ceil(len(data.decisions.plan) * (SPARE * upset if upset else RENEWED)):
            size = _size(request, rows, has_coin=upset > 0)
            if size > (len(places) if upset else 0):
                alone, context = self._watched(request, rows)
                if context is None:
                    return [alone]
                start = zip(places.tolist(), data.decisions.plan[kept, 1].tolist(), strict=True)
                chosen = self._exchanged(
                    request, rows, size, context, [choice for choice in start if choice[1] < data.arms]
                )
                record = {"plan": [[int(rows[place]), arm] for place, arm in chosen]}
                return [self.best(request, rows, np.array(chosen)[:, 0])._replace(record=record)]
            if upset or not len(places):
                return [self.best(request, rows)]
        return [self.best(request, rows, places)]

    def _watched(self, request: Request, rows: Ints) -> tuple[Proposal, Context | None]:
        """The proposal without a plan; and the score's context, if the score can be planned."""
        read, contexts = set[str](), []

        def watched(posterior: Posterior, context: Context) -> Floats:
            contexts.append(context)
            return self.acquisition(cast(Posterior, _Foreseen(posterior, read)), context)

        watched.__name__ = plug_in_name(self.acquisition)
        proposal = replace(self, acquisition=watched).best(request, rows)
        return proposal, contexts[0] if read <= _FORESEEN and read & {"variance", "target_covariance"} else None

    def _exchanged(
        self, request: Request, rows: Ints, size: int, context: Context, start: list[Choice]
    ) -> list[Choice]:
        data = request.data

        def score(variance: Floats, target_covariance: Floats) -> Floats:
            seen = _Foreseen(posterior, set(), variance=variance, target_covariance=target_covariance)
            return self._checked(self.acquisition(cast(Posterior, seen), context), len(rows), data.arms)

        # Identical units tie, and the order of the pool must not choose among them.
        preference = data.free[rows] * (1 + 1e-6 * request.rng().random((data.arms, len(rows))))
        with one_thread(len(data.runs)):
            request.posteriors.freshen()
            posterior = request.posteriors.at(rows, True)[0]
            exchange = Exchange(posterior, preference, size, score, start)
            for _ in range(SWEEPS):
                exchange.sweep()
        return exchange.chosen


def _can_plan(request: Request) -> bool:
    """Costs make a number of units no budget, the paper's model keeps its method, and a coin may upset too much."""
    costs = request.settings["cost"] or request.settings["arm_costs"]
    if costs or not request.assigns or request.model.is_the_papers:
        return False
    data = request.data
    return bool(request.floor * (data.arms - 1) <= 0.5 and data.outcome_counts.min() >= LEAST_OUTCOMES)


def _size(request: Request, rows: Ints, has_coin: bool) -> int:
    """The rest of the budget if it is time to plan that, or the batch if that is more, or else 0."""
    data, budget = request.data, request.settings["budget"] or 0
    least, rest = LEAST_UNDER_A_COIN if has_coin else LEAST_PLANNED, budget - data.step
    rest = 0 if has_coin and rest > UNDER_A_COIN * budget else rest
    if max(rest, request.count) < least:
        return 0
    most = min(MOST_PLANNED, MOST_CELLS // (len(rows) * data.arms), int(data.free[rows].sum()) - 1)
    return max((size for size in (rest, request.count) if least <= size <= most), default=0)


def as_allocator(method: Acquisition | Allocator) -> Allocator:
    """A user's function may read anything in its context."""
    return method if isinstance(method, Allocator) else Planning(method, Planning.takes | {"c", "propensity"})


PLANNING: dict[str, Allocator] = {name: Planning(each.acquisition) for name, each in FOR_PRECISION.items()}
