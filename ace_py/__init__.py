"""Choose whom to test next and under which arm, to learn a causal effect from the fewest units."""

from importlib import import_module
from typing import Any

from ace_py.errors import AceError, AceWarning
from ace_py.version import __version__

# Public names load on first use, so that a command pays only for the libraries that it needs.
_HOMES = {
    "Design": "decisions.design",
    "Effect": "decisions.effect",
    "Hyperparameters": "maths.separate",
    "JointGP": "maths.joint",
    "SeparateGP": "maths.separate",
    "Study": "study.study",
    "read_table": "tables.files",
    "Problem": "simulation.problem",
    "bernoulli_arms": "simulation.arms",
    "gaussian_arms": "simulation.arms",
    "report": "reports.page",
    "reproduce": "simulation.reproduce",
    "simulate": "simulation.simulate",
    "plan": "simulation.plan",
    "Case": "simulation.regression.suites",
    "baseline": "simulation.regression.baseline",
    "regress": "simulation.regression.regress",
    "assert_no_regression": "simulation.regression.regress",
    "check_plug_in": "simulation.conformance.check",
    "table_problem": "simulation.catalogue",
}

__all__ = ["AceError", "AceWarning", "__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ace_py' has no attribute {name!r}")
    return getattr(import_module(f"ace_py.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
