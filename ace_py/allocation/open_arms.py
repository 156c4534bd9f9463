"""The engine of a study in which an arm has closed or been added."""

from collections.abc import Sequence

import numpy as np

from ace_py.allocation.base import Proposal
from ace_py.allocation.cache import Fit
from ace_py.allocation.engine import Decision, Engine
from ace_py.data.data import Data
from ace_py.design.arms import Concurrent, open_design
from ace_py.design.design import Design
from ace_py.gp.linalg import Floats, Ints


class OpenArmsEngine(Engine):
    """Runs the design as if it had only the open arms. Its proposals and scores are of those arms alone.

    A design that aims at precision starts afresh when an arm is added: a new arm that caught up with the others would
    have few concurrent controls. A bandit keeps all that it has learned.
    """

    def __init__(self, design: Design, seed: int, data: Data, concealed: bool = False) -> None:
        super().__init__(design, seed, data, concealed=concealed)
        self._arms, self._open_design = np.flatnonzero(data.open_arms), open_design(design, data)
        self._start()

    @property
    def fit(self) -> Fit | None:
        return self._inner.fit

    @fit.setter
    def fit(self, fit: Fit | None) -> None:
        self._inner.fit = fit

    def proposals(self, rows: Sequence[int] | None = None, count: int = 1) -> Sequence[Proposal]:
        return self._current().proposals(rows, count)

    def draw(self, proposal: Proposal) -> Decision:
        decision, probabilities = self._current().draw(proposal), np.zeros(self.data.arms)
        probabilities[self._arms] = decision.probabilities
        return decision._replace(arm=int(self._arms[decision.arm]), probabilities=probabilities)

    def scores(self, rows: Ints | None = None) -> tuple[Ints, Floats]:
        return self._current().scores(rows)

    def _start(self) -> None:
        self._view = Concurrent(self.data, self._arms, since_start=self.design.traits.counts_regret)
        self._inner = Engine(self._open_design, self.seed, self._view, concealed=self.concealed)

    def _current(self) -> Engine:
        if not self._view.follow():
            fit = self.fit
            self._start()
            self.fit = fit
        return self._inner
