"""The engine of a study in which an arm has closed or been added."""

from collections.abc import Sequence

import numpy as np

from ace_py.allocation.base import Proposal
from ace_py.allocation.cache import Fit
from ace_py.allocation.engine import Decision, Engine
from ace_py.data.data import PRIMARY, Data
from ace_py.data.tables import NONE
from ace_py.design.arms import open_design
from ace_py.design.design import Design
from ace_py.gp.linalg import Floats, Ints


class OpenArmsEngine(Engine):
    """Runs the design as if it had only the open arms. Its proposals and scores are of those arms alone.

    It keeps a smaller study of the same units, with the runs that could have had any open arm. A design that aims at
    precision starts afresh when an arm is added: a new arm that caught up with the others would have few concurrent
    controls. A bandit keeps all that it has learned.
    """

    _runs: int
    _measurements: int
    _own: dict[int, int]
    """The smaller study's number for each run of the whole."""

    def __init__(
        self, design: Design, seed: int, data: Data, named: Ints | None = None, concealed: bool = False
    ) -> None:
        super().__init__(design, seed, data, named, concealed)
        self._arms, self._open_design = np.flatnonzero(data.open_arms), open_design(design, data.open_arms)
        self._start()

    @property
    def fit(self) -> Fit | None:
        return self._inner.fit

    @fit.setter
    def fit(self, fit: Fit | None) -> None:
        self._inner.fit = fit

    def freshen(self) -> None:
        self.current().freshen()

    def proposals(self, rows: Sequence[int] | None = None, count: int = 1) -> Sequence[Proposal]:
        return self.current().proposals(rows, count)

    def draw(self, proposal: Proposal) -> Decision:
        decision, probabilities = self.current().draw(proposal), np.zeros(self.data.arms)
        probabilities[self._arms] = decision.probabilities
        return decision._replace(arm=int(self._arms[decision.arm]), probabilities=probabilities)

    def scores(self, rows: Ints | None = None) -> tuple[Ints, Floats]:
        return self.current().scores(rows)

    def current(self) -> Engine:
        """The smaller study's engine, with the runs and results that have come since it was last asked for."""
        whole = self.data
        if whole.rewrites != self._rewrites:
            fit = self.fit
            self._start()
            self.fit = fit
        data, runs, told = self._inner.data, whole.runs, whole.measurements
        kept = whole.concurrent(self._arms, since_start=self.design.traits.counts_regret)
        for run in (np.flatnonzero(kept[self._runs :]) + self._runs).tolist():
            arm, chances = int(self._arms.searchsorted(runs.arm[run])), runs.probability[run, self._arms]
            self._own[run] = data.begin(
                int(runs.row[run]), arm, chances / chances.sum(), runs.part[run], runs.source[run], runs.step[run]
            )
        for number in range(self._measurements, len(told)):
            if (own := self._own.get(int(told.run[number]), NONE)) != NONE and told.outcome[number] == PRIMARY:
                values = told.values[number, : len(data.family.columns)]
                data.record(
                    own, values, amends=number == runs.settled[told.run[number]] and data.runs.settled[own] != NONE
                )
        self._runs, self._measurements = len(runs), len(told)
        return self._inner

    def _start(self) -> None:
        whole = self.data
        data = Data(whole.units, len(self._arms), [whole.family], whole.decisions)
        self._inner = Engine(self._open_design, self.seed, data, self._named, self.concealed)
        self._rewrites, self._runs, self._measurements, self._own = whole.rewrites, 0, 0, dict[int, int]()
