"""The estimators by name."""

from ace_py import checks
from ace_py.design.design import Design
from ace_py.errors import Unavailable
from ace_py.estimators.aipw import Aipw
from ace_py.estimators.base import Estimator
from ace_py.estimators.function import EstimatorFunction, FunctionEstimator
from ace_py.estimators.least_squares import LeastSquares
from ace_py.estimators.model import ModelEstimator
from ace_py.estimators.paired import PAIRED_ESTIMATORS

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
    """The estimator itself, whether it was named or plugged in. None is the design's own."""
    if callable(estimator):
        estimator = FunctionEstimator(estimator)
    if isinstance(estimator, Estimator):
        if design.traits.repeats and not estimator.counts_groups:
            raise Unavailable(f"The estimator {estimator.name!r} would take a unit's runs to be independent.")
        return estimator
    known = PAIRED_ESTIMATORS if design.traits.repeats else ESTIMATORS
    suited = design.estimator or design.allocator.estimator
    suited = suited if suited and not known[suited].unavailable(design) else design.primary_estimator
    name = suited if estimator is None else estimator
    if name in ESTIMATORS.keys() - known.keys():
        raise Unavailable(f"The estimator {name!r} is not for paired runs. Choose from {', '.join(known)}.")
    return known[checks.one_of("estimator", name, known)]
