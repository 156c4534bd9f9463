"""The scenarios, as the rows of one table."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

from ace_py import checks
from ace_py.allocation.acquisitions import FOR_PRECISION, FOR_TOTAL_EFFECT, SPACE_FILLING, Scoring
from ace_py.allocation.balancing import BALANCING
from ace_py.allocation.bandits import BANDITS
from ace_py.allocation.base import Allocator, CompleteRandomisation
from ace_py.allocation.blocks import PermutedBlocks
from ace_py.allocation.cohort import Cohort
from ace_py.allocation.paired import PAIRED
from ace_py.allocation.planning import PLANNING
from ace_py.allocation.racing import RACING


@dataclass(frozen=True)
class Scenario:
    """Who picks the unit and the arm, what the study aims at, and what follows from that."""

    name: str
    chooses: bool
    """Whether the study picks units from a pool, or takes them as they arrive."""
    assigns: bool
    """Whether the study sets the arm, or only observes it."""
    methods: Mapping[str, Allocator]
    """The default first."""
    estimators: tuple[str, ...]
    """Those that are given unasked, the default first. Any other would be biased, or cannot be had."""
    repeats: bool = False
    """Whether a unit may be run under every arm, once."""
    seeks_outcomes: bool = False
    """Whether it aims at good outcomes rather than at a precise effect. It then needs `better`."""
    refit_growth: float = 0.5
    floor_decay: float = 0.0
    warmup_per_arm: int | None = None
    """In place of the model's own."""
    refuses: Mapping[str, str] = field(default_factory=dict)
    """Settings that never apply, with the reason."""

    @property
    def counts_regret(self) -> bool:
        """Whether arms follow the outcomes, so that the study is judged by what it loses."""
        return self.seeks_outcomes and self.assigns

    @property
    def counts_total_effect(self) -> bool:
        """Whether the study is judged by the total effect among its units (Eq. 13)."""
        return self.seeks_outcomes and not self.assigns


_RANDOM: dict[str, Allocator] = {"random": CompleteRandomisation()}
_FROM_A_POOL: dict[str, Allocator] = FOR_PRECISION | {"space-filling": SPACE_FILLING} | _RANDOM
_FOR_TRIALS = BALANCING | {"blocks": PermutedBlocks(), "cohort": Cohort()}
_EVERY_ESTIMATOR = ("model", "aipw", "sequence", "difference", "ancova")


def _with_neyman(methods: dict[str, Allocator]) -> dict[str, Allocator]:
    """`ace` balances the arms where the outcome is binary. Under this name it follows Eq. 9 there too."""
    return methods | {"ace": replace(cast(Scoring, methods["ace"]), can_balance=True), "neyman": methods["ace"]}


def _no_costs(name: str) -> dict[str, str]:
    return dict.fromkeys(("cost", "arm_costs"), f"Costs buy precision, which the {name!r} scenario does not aim at")


SCENARIOS = {
    scenario.name: scenario
    for scenario in (
        Scenario("arrivals", False, True, _with_neyman(FOR_PRECISION | _RANDOM | _FOR_TRIALS), _EVERY_ESTIMATOR),
        Scenario("pool", True, True, _with_neyman(_FROM_A_POOL | PLANNING | _FOR_TRIALS), _EVERY_ESTIMATOR),
        Scenario(
            "paired",
            True,
            True,
            PAIRED | RACING,
            ("model", "sampling", "difference"),
            repeats=True,
            refuses=dict.fromkeys(
                ("ratio", "strata", "cluster", "interims", "floor", "floor_decay"),
                "In paired runs a unit has every arm, so no arm is assigned",
            )
            | dict.fromkeys(("estimand", "propensity", "exposure"), "Paired runs estimate the mean over the pool")
            | dict.fromkeys(("model", "refit_growth"), "Paired runs have a model of their own"),
        ),
        Scenario("observed", True, False, _FROM_A_POOL, ("model",)),
        Scenario(
            "targeting",
            True,
            False,
            FOR_TOTAL_EFFECT | _RANDOM,
            ("model",),
            seeks_outcomes=True,
            refit_growth=0.1,
            refuses=_no_costs("targeting"),
        ),
        Scenario(
            "bandit",
            False,
            True,
            BANDITS | _RANDOM,
            ("aipw", "model", "sequence"),
            seeks_outcomes=True,
            refit_growth=0.25,
            floor_decay=0.4,
            warmup_per_arm=2,
            refuses=_no_costs("bandit")
            | dict.fromkeys(("estimand", "weights"), "A bandit estimates the unweighted effect among its units"),
        ),
    )
}


def scenario_named(name: Any) -> Scenario:
    return SCENARIOS[checks.one_of("scenario", name, SCENARIOS)]
