"""The one loop, on arrays: score the candidates, mask those used, pick one, toss the coin."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ace_py.decisions.belief import LEAST_OUTCOMES, Belief, Fit, population_of
from ace_py.decisions.coin import TIE, draw_arm, favour, generator, uniform, with_floor
from ace_py.decisions.contest import Contest
from ace_py.decisions.design import Design
from ace_py.decisions.records import UNKNOWN_ARM, Records, Units
from ace_py.decisions.shortlist import Shortlist
from ace_py.decisions.sources import comparable_rows, own_counts
from ace_py.decisions.turn import Rule, Turn
from ace_py.decisions.weighting import Weighting
from ace_py.errors import AceError
from ace_py.maths.acquisitions import Context
from ace_py.maths.arrays import Floats, Ints
from ace_py.maths.linalg import one_thread

SCORED_AT_ONCE = 50_000


class Decision(NamedTuple):
    row: int
    arm: int
    """`UNKNOWN_ARM` where the arm is observed later."""
    probabilities: Floats | None
    step: int


class Engine:
    """Arms are 0 to K - 1, and units are row numbers. The caller has already checked ids, ranges and repeats."""

    def __init__(self, design: Design, seed: int, units: Units, population: Units | None = None) -> None:
        screens = not getattr(design.gp, "fixed", None)  # Fixed lengthscales have no scale to upset.
        self.design, self.seed, self._given_population = design, seed, population
        self.population = population = population.without_wild_values() if population and screens else population
        self.records = Records(units.x.shape[1], len(design.arms), units.factors, screens)
        self.step = 0
        """The number of decisions made."""
        self._arrived = self.records.append(units, member=True)
        self._belief = Belief(design, seed, self.records, population)
        self._shortlist = Shortlist(seed, self.records, len(design.arms))
        self._rule: Rule | None = None
        self.replayed: Ints = np.empty(0, np.intp)
        """In a replay of a pool, the sorted rows that will be named."""
        self._compared: tuple[Ints, Floats, Floats] | None = None
        self._arm_costs = np.array(list(design.arm_costs.values())) if design.arm_costs else np.zeros(len(design.arms))
        everyone = population_of(self.records, population)
        if len(everyone) and (isinstance(design.propensity, str) or design.estimand == "ate"):
            Weighting(design, units.x[:0], self._arrived[:0]).weights(everyone)  # Refuses weights that are all zero.

    @property
    def fit(self) -> Fit | None:
        """The hyperparameters in force. Only a decision replaces them."""
        return self._belief.fit

    @fit.setter
    def fit(self, fit: Fit | None) -> None:
        self._belief.fit = fit
        self._belief.reset()

    def add_units(self, units: Units, member: bool = True) -> Ints:
        """Arrivals or more of the pool; or, with `member=False`, units from outside the design."""
        rescreenings = self.records.rescreenings
        rows = self.records.append(units, member)
        if self.records.rescreenings != rescreenings:
            self._forget()
        if member:
            self._arrived = rows
        self._belief.units_added()
        return rows

    def decide(self, row: int | None = None) -> Decision:
        """Assign the arrival in `row`, or else pick from the pool, and enrol the unit as pending."""
        decision = self.propose(row)
        self.enrol(decision)
        return decision

    def propose(self, row: int | None = None) -> Decision:
        """The next decision, without enrolling the unit."""
        design = self.design
        if row is None and not self.records.free.any():
            raise AceError("The pool is used up: every unit in it has been enrolled or withdrawn.")
        warming_up, self._compared = self._warming_up(), None
        if design.procedure.acquisition is not None and not warming_up:
            with one_thread(len(self.records.enrolled)):
                row, preference = self._best(row)
        else:
            row = self._random_unit() if row is None else row
            preference = favour(-own_counts(self.records)) if warming_up else self._ask_rule(self._belief, row)
        if not design.assigns:
            return Decision(row, UNKNOWN_ARM, None, self.step)
        probabilities = with_floor(preference, design.floor_at(self.step))
        return Decision(row, draw_arm(self.seed, self.step, probabilities), probabilities, self.step)

    def propose_repeatably(self, row: int | None = None) -> tuple[Decision, Contest | None]:
        """`propose`, but a close call is settled on a posterior built afresh, as it is in a reopened study."""
        decision, contest = self.propose(row), self._contest()
        if contest is None or not contest.is_close():
            return decision, contest
        self._belief.reset()
        return self.propose(row), self._contest()

    def enrol(self, decision: Decision) -> None:
        self.records.enrol(decision.row, decision.arm, decision.probabilities)
        self.step += 1
        if self.step == 1 and self.records.added:
            self._forget()  # From now on the added units' levels differ from the design's.

    def include(self, row: int, arm: int, outcome: float) -> None:
        """Record a unit that counts as the design's own, although it was not chosen here, as a warm-up may be."""
        self.records.enrol(row, arm, None)
        self.records.record(row, outcome, None)

    def add(self, row: int, arm: int, outcome: float) -> None:
        """Record a unit that was run outside the design, and so may be at another level."""
        self._forget()
        self.records.add(row, arm, outcome)

    def screened(self, x: Floats) -> Floats:
        """Covariates of units to predict for, with the study's own wild values missing. Other extremes are kept."""
        wild = {(column, value) for (_, column), value in self.records.wild.items()}
        if self._given_population is not self.population and self._given_population and self.population:
            given = self._given_population.x
            wild |= {(c, given[r, c]) for r, c in np.argwhere(np.isnan(self.population.x) & ~np.isnan(given))}
        x = x.copy() if wild else x
        for column, value in wild:
            x[x[:, column] == value, column] = np.nan
        return x

    def record(self, row: int, outcome: float, arm: int | None = None) -> None:
        """Record a pending unit's outcome, or amend one already known."""
        if row not in self.records.pending:
            self._forget()
        self.records.record(row, outcome, arm)

    def withdraw(self, row: int) -> None:
        self._forget()
        self.records.withdraw(row)

    def scores(self, rows: Ints | None = None) -> tuple[Ints, Floats]:
        """Rows (by default all that are free) and their scores: (m, K) where we assign, else (m,). Changes nothing.

        A method that does not score gives its arm probabilities instead.
        """
        design = self.design
        rows = np.flatnonzero(self.records.free) if rows is None else rows
        belief = Belief(design, self.seed, self.records, self.population)
        belief.fit = self.fit
        shape = (len(rows), len(design.arms))
        if design.procedure.acquisition is None or len(rows) == 0:
            chances = np.reshape([self._ask_rule(belief, row) for row in rows], shape)
            return rows, chances if design.assigns else np.ones(len(rows))
        parts = np.split(rows, range(SCORED_AT_ONCE, len(rows), SCORED_AT_ONCE))
        with one_thread(len(self.records.enrolled)):
            scores = [self._scores(belief, part) for part in parts]
        if design.assigns:
            return rows, np.concatenate(scores)
        return rows, np.concatenate(scores)[:, 0]

    def _contest(self) -> Contest | None:
        """What the last proposal compared, if it scored anything."""
        return None if self._compared is None else Contest(self._belief.posterior(self._compared[0]), *self._compared)

    def _forget(self) -> None:
        self._belief.reset()
        self._rule = None

    def _warming_up(self) -> bool:
        design, records = self.design, self.records
        assert design.warmup is not None
        if not design.procedure.warms_up or design.warmup == 0:
            return False
        if len(comparable_rows(records, records.told)) + len(records.pending) < design.warmup:
            return True
        return not design.assigns and records.outcome_counts.min() < LEAST_OUTCOMES

    def _random_unit(self) -> int:
        """Uniform, except that a warm-up which has overrun looks where a missing arm is known to be likely."""
        design, records = self.design, self.records
        rows, draw = np.flatnonzero(records.free), uniform(self.seed, self.step, "unit")
        assert design.warmup is not None
        if isinstance(design.propensity, str) and len(records.told) >= design.warmup and self._warming_up():
            chance = records.propensity[rows] if records.outcome_counts.argmin() else 1 - records.propensity[rows]
            cumulative = np.cumsum(chance**2 + 1e-12)
            return int(rows[np.searchsorted(cumulative, draw * cumulative[-1])])
        return int(rows[int(draw * len(rows))])

    def _ask_rule(self, belief: Belief, row: int) -> Floats:
        def posterior() -> tuple[Floats, Floats]:
            with one_thread(len(self.records.enrolled)):
                belief.refit_if_due()
                mean, covariance = belief.process().predict(belief.scaling(self.records.x[[row]]))
            return mean[:, 0], covariance[:, :, 0]

        if self._rule is None:
            assert self.design.procedure.rule is not None
            self._rule = self.design.procedure.rule(self.design)
        return self._rule(Turn(self.records, row, self.step, self.seed, posterior))

    def _best(self, row: int | None) -> tuple[int, Floats]:
        """The unit with the best score to be expected from the coin, and the arms that it favours."""
        if row is not None:
            together = not self.design.chooses and len(self._arrived) and self._arrived[0] <= row <= self._arrived[-1]
            rows = self._arrived if together else self._replayed(row)
            place = int(rows.searchsorted(row))
            scores = self._scores(self._belief, rows)[place]
            self._compared = (rows, np.where(rows == row, 0.0, -np.inf), scores)
            return row, favour(scores)
        rows = self._shortlist.rows()
        scores = self._scores(self._belief, rows).T
        floor = self.design.floor_at(self.step) if self.design.assigns else 0.0
        expected = scores.max(axis=0)
        if floor:
            expected = expected * (1 - floor * len(scores)) + floor * scores.sum(axis=0)
        expected[~self.records.free[rows]] = -np.inf
        top = expected.max()
        tied = (expected >= top - TIE * abs(top)).nonzero()[0]
        index = tied[int(uniform(self.seed, self.step, "unit") * len(tied))]
        self._compared = (rows, expected, scores[:, index])
        return int(rows[index]), favour(scores[:, index])

    def _replayed(self, row: int) -> Ints:
        """The rows to score for a unit that is named although it has not just arrived."""
        return self.replayed if row in self.replayed else np.array([row])

    def _scores(self, belief: Belief, rows: Ints) -> Floats:
        """Scores for the money: (m, K) where we assign, else (m, 1)."""
        design, acquisition, arms = self.design, self.design.procedure.acquisition, len(self.design.arms)
        assert acquisition is not None
        if design.procedure.fits:
            belief.refit_if_due()
        posterior = belief.posterior(rows)
        propensity, enrolled = belief.propensity, len(self.records.told) + len(self.records.pending)
        rng = partial(generator, self.seed, self.step, "method")
        scores = _checked(
            acquisition(posterior, Context(propensity, enrolled, rng, design.c, design.sign)), design, len(rows)
        )
        cost = None
        if design.cost or design.arm_costs:
            cost = self._arm_costs + (self.records.cost[rows, None] if design.cost else 0.0)
        if design.assigns:
            scores = scores if scores.ndim == 2 else np.repeat(scores[:, None], arms, axis=1)
            return scores if cost is None else scores / cost
        assert propensity is not None
        if scores.ndim == 2:
            scores = (1 - propensity) * scores[:, 0] + propensity * scores[:, 1]  # Eqs. 11 and 16
        if cost is not None:
            scores = scores / ((1 - propensity) * cost[..., 0] + propensity * cost[..., 1])
        return scores[:, None]


def _checked(result: object, design: Design, candidates: int) -> Floats:
    wanted = f"an array of shape ({candidates}, {len(design.arms)}) or ({candidates},)"
    try:
        scores = np.asarray(result, dtype=float)
    except (TypeError, ValueError):
        raise AceError(f"The method {design.method_name!r} must return {wanted} of numbers.") from None
    if scores.shape not in ((candidates,), (candidates, len(design.arms))):
        raise AceError(f"The method {design.method_name!r} returned shape {scores.shape}, not {wanted}.")
    if not np.isfinite(scores).all():
        raise AceError(f"The method {design.method_name!r} returned a score that is NaN or infinite.")
    return scores
