"""Choose whom to test next and under which arm, to learn a causal effect from the fewest units."""

from importlib import import_module
from typing import TYPE_CHECKING

from ace_py.errors import AceError, AceWarning, NoAnswer, TooFewOutcomes, Unavailable
from ace_py.version import __version__

__all__ = [
    "AceError",
    "AceWarning",
    "Allocator",
    "AnalysisSet",
    "ArmMeans",
    "Case",
    "Design",
    "DrawsModel",
    "Effect",
    "Estimator",
    "Hyperparameters",
    "Interim",
    "JointGP",
    "NoAnswer",
    "Outcome",
    "Problem",
    "Proposal",
    "SeparateGP",
    "Study",
    "TooFewOutcomes",
    "Unavailable",
    "__version__",
    "assert_no_regression",
    "baseline",
    "bernoulli_arms",
    "check_plug_in",
    "gaussian_arms",
    "plan",
    "read_table",
    "regress",
    "report",
    "reproduce",
    "simulate",
    "table_problem",
]

if TYPE_CHECKING:
    from ace_py.allocation.base import Allocator, Proposal
    from ace_py.data.analysis_set import AnalysisSet
    from ace_py.design.design import Design
    from ace_py.estimators.base import ArmMeans, Estimator
    from ace_py.inference.effects import Effect
    from ace_py.inference.looks import Interim
    from ace_py.models.joint import JointGP
    from ace_py.models.sampled import DrawsModel
    from ace_py.models.separate import Hyperparameters, SeparateGP
    from ace_py.outcomes.base import Outcome
    from ace_py.paper.reproduce import reproduce
    from ace_py.reports.page import report
    from ace_py.simulation.catalogue import table_problem
    from ace_py.simulation.plan import plan
    from ace_py.simulation.problems import Problem, bernoulli_arms, gaussian_arms
    from ace_py.simulation.simulate import simulate
    from ace_py.study.study import Study
    from ace_py.tables.files import read_table
    from ace_py.testing.baseline import Case, baseline
    from ace_py.testing.conformance import check_plug_in
    from ace_py.testing.regress import assert_no_regression, regress
else:
    # Public names load on first use, so that a command pays only for the libraries that it needs.
    _HOMES = {
        "Design": "design.design",
        "Effect": "inference.effects",
        "AnalysisSet": "data.analysis_set",
        "ArmMeans": "estimators.base",
        "Estimator": "estimators.base",
        "Interim": "inference.looks",
        "Allocator": "allocation.base",
        "Proposal": "allocation.base",
        "Outcome": "outcomes.base",
        "Hyperparameters": "models.separate",
        "SeparateGP": "models.separate",
        "DrawsModel": "models.sampled",
        "JointGP": "models.joint",
        "Study": "study.study",
        "read_table": "tables.files",
        "Problem": "simulation.problems",
        "bernoulli_arms": "simulation.problems",
        "gaussian_arms": "simulation.problems",
        "report": "reports.page",
        "reproduce": "paper.reproduce",
        "simulate": "simulation.simulate",
        "plan": "simulation.plan",
        "Case": "testing.baseline",
        "baseline": "testing.baseline",
        "regress": "testing.regress",
        "assert_no_regression": "testing.regress",
        "check_plug_in": "testing.conformance",
        "table_problem": "simulation.catalogue",
    }

    def __getattr__(name: str) -> object:
        if name == "plots":
            return import_module("ace_py.plots")
        if name not in _HOMES:
            raise AttributeError(f"module 'ace_py' has no attribute {name!r}")
        return getattr(import_module(f"ace_py.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
