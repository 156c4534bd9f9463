"""The estimators by name."""

from ace_py import checks
from ace_py.design.design import Design
from ace_py.estimators.aipw import Aipw
from ace_py.estimators.base import Estimator
from ace_py.estimators.function import EstimatorFunction, FunctionEstimator
from ace_py.estimators.least_squares import LeastSquares
from ace_py.estimators.model import ModelEstimator

MODEL, AIPW = ModelEstimator(), Aipw()
ESTIMATORS: dict[str, Estimator] = {
    estimator.name: estimator
    for estimator in (
        MODEL,
        AIPW,
        Aipw("sequence", anytime=True),
        LeastSquares("difference", adjusts=False),
        LeastSquares("ancova", adjusts=True),
    )
}
AnyEstimator = str | Estimator | EstimatorFunction | None


def estimator_named(estimator: AnyEstimator, design: Design) -> Estimator:
    """The estimator itself, whether it was named or plugged in. None is the scenario's default."""
    if isinstance(estimator, Estimator):
        return estimator
    if callable(estimator):
        return FunctionEstimator(estimator)
    name = design.traits.estimators[0] if estimator is None else estimator
    return ESTIMATORS[checks.one_of("estimator", name, ESTIMATORS)]
