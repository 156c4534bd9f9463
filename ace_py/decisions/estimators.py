"""The estimators, by name."""

from collections.abc import Callable

from ace_py.decisions import checks, classical
from ace_py.decisions.effect import Effect
from ace_py.decisions.engine import Engine
from ace_py.decisions.model_estimates import Analysis
from ace_py.decisions.randomised import Randomised

ESTIMATORS: dict[str, Callable[[Engine, float], list[Effect]]] = {
    "model": lambda engine, level: Analysis(engine).effects(level),
    "aipw": lambda engine, level: Randomised(engine).effects(level),
    "sequence": lambda engine, level: Randomised(engine).sequence(level),
    "difference": classical.difference,
    "ancova": classical.adjusted_difference,
}


def estimates(engine: Engine, level: float = 0.95, estimator: str | None = None) -> list[Effect]:
    """Every contrast of the design, by the named estimator or else the default."""
    default = "aipw" if engine.design.scenario == "bandit" else "model"
    name = default if estimator is None else checks.one_of("estimator", estimator, ESTIMATORS)
    return ESTIMATORS[name](engine, checks.level(level))
