"""What the model expects of single units, with intervals."""

from ace_py.data.analysis_set import AnalysisSet
from ace_py.estimators.model import fitted_model
from ace_py.gp.linalg import Floats
from ace_py.inference.intervals import Intervals, intervals


def unit_effects(analysis: AnalysisSet, x: Floats, level: float, contrasts: Floats | None = None) -> Intervals:
    """Each contrast's expected effect at these covariates, by default the design's: arrays of (m, C)."""
    contrasts = analysis.design.contrast_matrix if contrasts is None else contrasts
    return intervals(fitted_model(analysis).unit_effects(x, contrasts), contrasts, analysis.family, level)
