"""The bandit policies as rules for one study."""

from typing import TYPE_CHECKING

import numpy as np

from ace_py.decisions.records import Records
from ace_py.decisions.sources import comparable_counts, comparable_rows, levels_of, own_counts
from ace_py.decisions.turn import Turn
from ace_py.maths.arrays import Floats
from ace_py.maths.beliefs import Belief, Beta, JointNormal, Normal, Tally
from ace_py.maths.linear import LinearFit, with_outcomes
from ace_py.maths.moments import Moments
from ace_py.maths.policies import WARM_OUTCOMES, Policy, Tuning, warm_up

if TYPE_CHECKING:
    from ace_py.decisions.design import Design


def belief_from(tally: Tally, design: "Design") -> Normal | Beta:
    """Without covariates, turned so that higher is better. `model="paper"` is the lecture's plain rule."""
    return tally.belief(design.binary, plain=design.model == "paper").turned(design.sign)


class _Feed:
    """Hands each outcome over once, at the design's level. Where there are added units it starts again whenever the
    design's own outcomes have doubled, since their levels are then better known."""

    def __init__(self) -> None:
        self._seen, self._stage, self._levels = 0, (0, 0), np.zeros(1)

    def __call__(self, records: Records) -> tuple[bool, list[int], Floats]:
        """Whether to start again, then the rows and their outcomes."""
        rows, self._seen, restart = records.told[self._seen :], len(records.told), False
        if records.added:
            (own,) = np.nonzero(records.source[records.told] == 0)
            if restart := (stage := (records.added, len(own).bit_length())) != self._stage:
                rows, self._stage = comparable_rows(records, records.told), stage
                later = {records.told[place] for place in own[(1 << stage[1]) // 2 :]}
                self._levels = levels_of(records, [row for row in rows if row not in later])
            return restart, rows, records.outcome[rows] - self._levels[records.source[rows]]
        return restart, rows, records.outcome[rows]


class ArmMeans:
    """Each arm's outcomes so far, at a constant cost for each."""

    def __init__(self, design: "Design") -> None:
        self._design, self._tally, self._feed = design, Tally(1, len(design.arms)), _Feed()

    def belief(self, records: Records) -> Normal | Beta:
        """Arrays of (1, arms)."""
        restart, rows, outcomes = self._feed(records)
        if restart:
            self._tally = Tally(1, len(self._design.arms))
        for row, outcome in zip(rows, outcomes, strict=True):
            self._tally.add(records.arm[row], outcome)
        return belief_from(self._tally, self._design)


class LinearArms:
    """The linear model of the outcomes so far, at a constant cost for each."""

    def __init__(self, design: "Design") -> None:
        self._arms, self._feed = len(design.arms), _Feed()
        self._moments: Moments | None = None
        self._fit: LinearFit | None = None

    def fit(self, records: Records) -> LinearFit:
        restart, rows, outcomes = self._feed(records)
        if rows or self._fit is None:
            earlier = (
                Moments.empty(records.x.shape[1] + 1, self._arms) if restart or not self._moments else self._moments
            )
            self._moments = with_outcomes(earlier, records.x[rows], records.arm[rows], outcomes)
            self._fit = LinearFit(self._moments)
        return self._fit


class BanditRule:
    """Follows a policy once every arm has enough outcomes."""

    def __init__(self, policy: Policy, design: "Design") -> None:
        self._policy, self._design = policy, design
        self._means, self._linear = ArmMeans(design), LinearArms(design)

    def __call__(self, turn: Turn) -> Floats:
        records = turn.records
        counts = comparable_counts(records)
        if counts.min() < WARM_OUTCOMES:
            return warm_up(own_counts(records))
        told = counts / (counts + records.arm_counts - records.outcome_counts)
        tuning = Tuning(self._design.alpha, self._design.epsilon, turn.step, told)
        return self._policy(self._belief(turn), tuning).reshape(-1)

    def _belief(self, turn: Turn) -> Belief:
        design, records = self._design, turn.records
        if records.x.shape[1] == 0:
            return self._means.belief(records)
        if design.model == "linear":
            fit, x = self._linear.fit(records), records.x[turn.row : turn.row + 1]
            return Normal(design.sign * fit.mean(x), fit.sd(x))
        mean, covariance = turn.posterior()
        return JointNormal(design.sign * mean, covariance, turn.rng)
