"""Choose whom to test next and under which arm, to learn a causal effect from the fewest units."""

from importlib import import_module
from typing import TYPE_CHECKING

from ace_py.errors import (
    AceError as AceError,
    AceWarning as AceWarning,
    NoAnswer as NoAnswer,
    TooFewOutcomes as TooFewOutcomes,
    Unavailable as Unavailable,
)
from ace_py.version import __version__ as __version__

if TYPE_CHECKING:
    from ace_py.allocation.base import Allocator as Allocator, Proposal as Proposal
    from ace_py.data.analysis_set import AnalysisSet as AnalysisSet
    from ace_py.design.design import Design as Design
    from ace_py.estimators.base import ArmMeans as ArmMeans, Estimator as Estimator
    from ace_py.inference.effects import Effect as Effect
    from ace_py.inference.looks import Interim as Interim
    from ace_py.models.joint import JointGP as JointGP
    from ace_py.models.sampled import DrawsModel as DrawsModel
    from ace_py.models.separate import Hyperparameters as Hyperparameters, SeparateGP as SeparateGP
    from ace_py.outcomes.base import Outcome as Outcome
    from ace_py.paper.reproduce import reproduce as reproduce
    from ace_py.reports.page import report as report
    from ace_py.simulation.catalogue import table_problem as table_problem
    from ace_py.simulation.plan import plan as plan
    from ace_py.simulation.problems import (
        Problem as Problem,
        bernoulli_arms as bernoulli_arms,
        gaussian_arms as gaussian_arms,
    )
    from ace_py.simulation.simulate import simulate as simulate
    from ace_py.study.study import Study as Study
    from ace_py.tables.files import read_table as read_table
    from ace_py.testing.baseline import Case as Case, baseline as baseline
    from ace_py.testing.conformance import check_plug_in as check_plug_in
    from ace_py.testing.regress import assert_no_regression as assert_no_regression, regress as regress
else:
    # Public names load on first use, so that a command pays only for the libraries that it needs.
    _MODULES = {
        "allocation.base": ["Allocator", "Proposal"],
        "data.analysis_set": ["AnalysisSet"],
        "design.design": ["Design"],
        "estimators.base": ["ArmMeans", "Estimator"],
        "inference.effects": ["Effect"],
        "inference.looks": ["Interim"],
        "models.joint": ["JointGP"],
        "models.sampled": ["DrawsModel"],
        "models.separate": ["Hyperparameters", "SeparateGP"],
        "outcomes.base": ["Outcome"],
        "paper.reproduce": ["reproduce"],
        "reports.page": ["report"],
        "simulation.catalogue": ["table_problem"],
        "simulation.plan": ["plan"],
        "simulation.problems": ["Problem", "bernoulli_arms", "gaussian_arms"],
        "simulation.simulate": ["simulate"],
        "study.study": ["Study"],
        "tables.files": ["read_table"],
        "testing.baseline": ["Case", "baseline"],
        "testing.conformance": ["check_plug_in"],
        "testing.regress": ["assert_no_regression", "regress"],
    }
    _HOMES = {name: module for module, names in _MODULES.items() for name in names}
    __all__ = sorted([*_HOMES, "AceError", "AceWarning", "NoAnswer", "TooFewOutcomes", "Unavailable", "__version__"])

    def __getattr__(name: str) -> object:
        if name == "plots":
            return import_module("ace_py.plots")
        if name not in _HOMES:
            raise AttributeError(f"module 'ace_py' has no attribute {name!r}")
        return getattr(import_module(f"ace_py.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
