"""The bandit policies as rules for one study."""

from typing import TYPE_CHECKING

from ace_py.decisions.records import Records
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


class ArmMeans:
    """Each arm's outcomes so far, at a constant cost for each."""

    def __init__(self, design: "Design") -> None:
        self._design, self._tally, self._seen = design, Tally(1, len(design.arms)), 0

    def belief(self, records: Records) -> Normal | Beta:
        """Arrays of (1, arms)."""
        for row in records.told[self._seen :]:
            self._tally.add(records.arm[row], records.outcome[row])
        self._seen = len(records.told)
        return belief_from(self._tally, self._design)


class LinearArms:
    """The linear model of the outcomes so far, at a constant cost for each."""

    def __init__(self, design: "Design") -> None:
        self._arms, self._seen = len(design.arms), 0
        self._moments: Moments | None = None
        self._fit: LinearFit | None = None

    def fit(self, records: Records) -> LinearFit:
        rows, self._seen = records.told[self._seen :], len(records.told)
        if rows or self._fit is None:
            earlier = self._moments or Moments.empty(records.x.shape[1] + 1, self._arms)
            self._moments = with_outcomes(earlier, records.x[rows], records.arm[rows], records.outcome[rows])
            self._fit = LinearFit(self._moments)
        return self._fit


class BanditRule:
    """Follows a policy once every arm has enough outcomes."""

    def __init__(self, policy: Policy, design: "Design") -> None:
        self._policy, self._design = policy, design
        self._means, self._linear = ArmMeans(design), LinearArms(design)

    def __call__(self, turn: Turn) -> Floats:
        records = turn.records
        if records.outcome_counts.min() < WARM_OUTCOMES:
            return warm_up(records.arm_counts)
        tuning = Tuning(
            self._design.alpha, self._design.epsilon, turn.step, records.outcome_counts / records.arm_counts
        )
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
