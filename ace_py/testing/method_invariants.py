"""What the built-in acquisitions obey, and the small made-up study on which plug-ins are checked."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ace_py.allocation.acquisitions import Context
from ace_py.allocation.engine import Engine
from ace_py.data.tables import OWN, Units
from ace_py.design.design import Design
from ace_py.estimators.base import Estimator
from ace_py.gp.linalg import Floats, Ints
from ace_py.gp.posterior import Posterior
from ace_py.simulation.loop import advance

POOL, COMPLETED = 60, 24


class Broken(Exception):
    """An invariant does not hold."""


class NotApplicable(Exception):
    """An invariant says nothing about this plug-in."""


def require(holds: Any, problem: str) -> None:
    if not holds:
        raise Broken(problem)


def require_close(found: ArrayLike, wanted: ArrayLike, tolerance: float, what: str) -> None:
    """Relative to the largest of the wanted values."""
    gap, size = np.abs(np.subtract(found, wanted)).max(), np.abs(wanted).max()
    require(gap <= tolerance * size, f"{what} differ by up to {gap:.3g}, where the largest is {size:.3g}.")


@dataclass(frozen=True)
class Trial:
    """A pool whose first `COMPLETED` units have outcomes. Its last two units are alike."""

    settings: dict[str, Any]
    x: Floats
    arm: Ints
    y: Floats
    propensity: Floats
    estimator: Estimator | None = None
    """One that is being checked. The arms then count as tossed with a fair coin."""

    @classmethod
    def of(cls, arms: int = 2, **settings: Any) -> Self:
        rng = np.random.default_rng(0)
        x, arm = rng.standard_normal((POOL, 3)), np.arange(COMPLETED) % arms
        x[-1] = x[-2]
        y = (
            np.sin(x[:COMPLETED, 0])
            + 0.5 * x[:COMPLETED, 1]
            + arm * (2 + 0.4 * x[:COMPLETED, 0])
            + 0.2 * rng.standard_normal(COMPLETED)
        )
        named = {"arms": list("abc"[:arms]), "better": "higher", "propensity": "propensity"}
        return cls({"scenario": "pool", **named, **settings}, x, arm, y, 1 / (1 + np.exp(-x[:, 0])))

    def shuffled(self) -> tuple[Self, Ints]:
        """The rows in another order, and each candidate's former place."""
        rng = np.random.default_rng(1)
        told, candidates = rng.permutation(COMPLETED), rng.permutation(POOL - COMPLETED)
        rows = np.concatenate([told, COMPLETED + candidates])
        return replace(
            self, x=self.x[rows], arm=self.arm[told], y=self.y[told], propensity=self.propensity[rows]
        ), candidates

    def in_other_units(self) -> Self:
        """Outcomes are 1000 times as large."""
        return replace(self, x=self.x * [100, 0.01, 1] + [5, 0, -40], y=1000 * self.y + 7000)

    def engine(self, **settings: Any) -> Engine:
        settings = self.settings | settings
        engine = Engine.start(Design.taking(settings.pop("scenario"), settings)[0], 0, Units(self.x, self.propensity))
        for row, (arm, outcome) in enumerate(zip(self.arm, self.y, strict=True)):
            if self.estimator is None:
                engine.data.add(row, arm, outcome, OWN)
            else:
                engine.data.enrol(row, arm, np.full(2, 0.5))
                engine.data.record(row, outcome)
        return engine

    def scores(self, **settings: Any) -> Floats:
        return self.engine(**settings).scores()[1]

    def run(self, steps: int) -> Engine:
        """Go on in batches of two, so that units are pending too."""
        engine, rng = self.engine(), np.random.default_rng(2)
        units = Units(self.x, self.propensity)
        advance(
            engine,
            units,
            COMPLETED + steps,
            lambda row, arm: (arm if engine.design.assigns else row % 2, rng.choice(self.y)),
            2,
        )
        return engine


SCORE_TOLERANCE = 1e-3
"""Loose enough for a refit to the same data in another form."""


class MethodInvariants(Trial):
    """Of the acquisition in the settings."""

    def gives_a_finite_score_for_each_candidate(self) -> None:
        self.scores()

    def tells_candidates_apart(self) -> None:
        require(np.ptp(self.scores()) > 0, "All the scores are equal, so every choice is a random one.")

    def gives_the_same_scores_again(self) -> None:
        same = np.array_equal(self.scores(), self.scores())
        require(same, "Two calls differ. Keep no state, and take random numbers from context.rng.")

    def changes_nothing_that_it_is_given(self) -> None:
        def state(posterior: Posterior, context: Context) -> list[Any]:
            target, process = posterior.target, posterior.process
            moments = [posterior.mean, posterior.variance, posterior.noise, posterior.target_covariance]
            return list(map(np.array, [*moments, posterior.x, target.x, target.weights, process.x, context.propensity]))

        def watched(posterior: Posterior, context: Context) -> Any:
            before, scores = state(posterior, context), self.settings["method"](posterior, context)
            unchanged = all(map(np.array_equal, before, state(posterior, context)))
            require(unchanged, "It changed the posterior or the context. Copy an array before writing to it.")
            return scores

        self.scores(method=watched)

    def scores_equal_candidates_equally(self) -> None:
        scores = self._steady_scores()
        gap = np.abs(scores[-1] - scores[-2]).max()
        require(gap <= 1e-6 * np.abs(scores).max(), f"Two units with the same covariates differ by {gap:.3g}.")

    def ignores_the_order_of_rows(self) -> None:
        shuffled, places = self.shuffled()
        require_close(shuffled.scores(), self._steady_scores()[places], SCORE_TOLERANCE, "The scores")

    def ranks_alike_in_other_units_of_measure(self) -> None:
        scores, others = self._steady_scores().ravel(), self.in_other_units().scores().ravel()
        # Taken in the order of the other scores, these may fall by rounding alone. A tie there must be a tie here.
        ordered = scores[np.lexsort([-scores, others])]
        fall = (np.maximum.accumulate(ordered) - ordered).max()
        require(
            fall <= SCORE_TOLERANCE * np.ptp(scores), "The ranking changed when outcomes and covariates were rescaled."
        )

    def treats_the_arms_alike(self) -> None:
        scores = self._steady_scores()
        if scores.ndim == 1:
            raise NotApplicable("The arm is observed here.")
        swapped = replace(self, arm=1 - self.arm).scores()[:, ::-1]
        require_close(swapped, scores, SCORE_TOLERANCE, "With the arms' names swapped, the scores")

    def takes_three_arms(self) -> None:
        if not self.engine().design.assigns:
            raise NotApplicable("This scenario has two arms.")
        Trial.of(3, **{name: self.settings[name] for name in ("scenario", "method")}).scores()

    def takes_a_binary_outcome(self) -> None:
        replace(self, y=(self.y > np.median(self.y)).astype(float)).scores(outcome_type="binary")

    def takes_outcomes_that_are_all_equal(self) -> None:
        replace(self, y=0 * self.y).scores()

    def takes_a_single_candidate(self) -> None:
        self.engine().scores(np.array([len(self.x) - 1]))

    def runs_a_study_in_batches(self) -> None:
        self.run(12)

    def _steady_scores(self) -> Floats:
        """Scores that do not rest on random numbers."""

        def watched(posterior: Posterior, context: Context) -> Any:
            scores = self.settings["method"](posterior, context)
            if "rng" in vars(context):
                raise NotApplicable("It draws random numbers.")
            return scores

        return self.scores(method=watched)
