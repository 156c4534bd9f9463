"""The cases that a baseline holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ace_py.decisions import checks
from ace_py.decisions.design import known_settings
from ace_py.decisions.methods import SCENARIOS
from ace_py.errors import AceError
from ace_py.simulation.catalogue import as_problem
from ace_py.simulation.problem import AnyProblem


@dataclass(frozen=True, init=False)
class Case:
    """A problem, a scenario, a number of units, and settings of `Design`. The rest follow the package's defaults."""

    problem: AnyProblem | str
    scenario: str
    n: int
    name: str
    settings: Mapping[str, Any]

    def __init__(
        self, problem: AnyProblem | str, scenario: str = "pool", n: int = 60, name: str | None = None, **settings: Any
    ) -> None:
        scenario = checks.one_of("scenario", scenario, SCENARIOS)
        settings = known_settings(settings)
        label = problem if isinstance(problem, str) else as_problem(problem).name
        name = str(name or f"{label} {scenario} {settings.get('estimand', '')}").strip()
        vars(self).update(problem=problem, scenario=scenario, n=n, name=name, settings=settings)


@dataclass(frozen=True)
class Suite:
    replications: int
    cases: tuple[Case, ...]


_THREE_ARMS = "gaussian:0,0.3,0.6"

SUITES = {
    "quick": Suite(
        50,
        (
            Case("franke", "arrivals", 60),
            Case("franke", "pool", 50),
            Case("franke", "observed", 50),
            Case("franke", "targeting", 30),
            Case("linear", "arrivals", 40),
            Case("stepped", "pool", 40),
            Case("binary", "arrivals", 30),
            Case("rough", "bandit", 50, better="higher"),
            Case(_THREE_ARMS, "bandit", 100),
        ),
    ),
    "full": Suite(
        400,
        (
            Case("franke", "arrivals", 100),
            Case("franke", "pool", 100),
            Case("franke", "observed", 100),
            Case("franke", "observed", 100, estimand="atte"),
            Case("franke", "targeting", 50),
            Case("linear", "arrivals", 60),
            Case("rough", "pool", 60),
            Case("stepped", "pool", 60),
            Case("no-effect", "observed", 60),
            Case("unequal-noise", "arrivals", 60),
            Case("irrelevant", "pool", 60),
            Case("heavy-tails", "arrivals", 60),
            Case("binary", "arrivals", 60),
            Case("rough", "bandit", 100, better="higher"),
            Case(_THREE_ARMS, "bandit", 300),
            Case("bernoulli:0.2,0.35", "bandit", 300),
        ),
    ),
    "none": Suite(100, ()),
}


def suite_with(name: str, extra: Any) -> Suite:
    """A suite and the user's own cases. A bare problem runs in the pool scenario."""
    suite = SUITES[checks.one_of("suite", name, SUITES)]
    cases = (*suite.cases, *(each if isinstance(each, Case) else Case(each) for each in listed(extra)))
    if not cases:
        raise AceError("The suite 'none' is empty, so add a problem of your own.")
    checks.names("The suite", [case.name for case in cases])
    return Suite(suite.replications, cases)


def listed(problems: Any) -> list[Any]:
    return list(problems) if isinstance(problems, list | tuple) else [] if problems is None else [problems]
