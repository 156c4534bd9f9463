"""The parts of a case that describe a model, its fit and the estimand's weights."""

from dataclasses import replace

import numpy as np

from ace_py.data.analysis_set import AnalysisSet
from ace_py.data.tables import Units
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.estimators.model import fitted_model
from ace_py.estimators.propensity import Weighting
from ace_py.gp.inference import Inference
from ace_py.gp.linalg import Floats, Ints
from ace_py.gp.prior import Model, Parameters
from ace_py.gp.process import Process
from ace_py.gp.scaling import Scaling
from ace_py.models.joint import JointGP, JointLikelihood, Medians
from ace_py.models.separate import SeparateGP
from ace_py.models.terms import Terms, TermSearch
from ace_py.study.crosscheck.case import MOST_IN_DETAIL, Part


def fitted_part(analysis: AnalysisSet, model: Model | None = None) -> Part:
    """By default, of the design's model."""
    fitted, chosen = fitted_model(analysis, model), model or analysis.design.outcome_model.for_estimates()
    inference, order = fitted.inference, order_of(analysis.observed)
    found = model_of(chosen, inference.parameters, inference.process, fitted.scaling)
    if "point" in found and not np.isnan(order).all():
        found["sample"]["order"] = order
    return found | {"tuned": inference.tuned if inference.parameters else None}


def order_of(runs: AnalysisSet) -> Floats:
    """Numbers that rise with the order of assignment, or NaN where the study did not assign the run."""
    return np.where(np.isnan(runs.probability[:, 0]), np.nan, runs.run)


def model_of(model: Model, parameters: Parameters, process: Process, scaling: Scaling) -> Part:
    """The hyperparameters, and the sample that the process was built on."""
    sample = process.sample
    source = np.zeros(len(sample.y)) if sample.source is None else sample.source
    found: Part = {
        "sample": {"x": sample.x, "arm": sample.arm + 1, "y": sample.y, "source": source, "sites": sites_of(process)}
    }
    if "score" in parameters:
        centre, slope = parameters["score"]
        found["score"] = {"column": sum(scaling.columns[0]), "centre": centre, "slope": slope}
    if type(model) is JointGP and model.kernel is JointGP().kernel:
        terms = Terms.read(parameters["terms"])
        found |= {name: parameters.get(name) for name in ("point", "centre", "scale", "mattering")}
        found |= {"terms": {"columns": terms.columns + 1, "v": terms.variances}}
        found |= {} if model.medians is None else {"medians": model.medians}
        return found | {"arms": sample.arms, "constant": sample.likelihood.mean_variance, "fitted_means": False}
    if type(model) is SeparateGP and model.settings() is not None:
        fixed = [vars(own) | {"rates": 1 / np.array(own.lengthscales)} for own in (model.fixed or {}).values()]
        arms = fixed or parameters["arms"]
        own = {name: [arm[name] for arm in arms] for name in ("mean", "variance", "rates", "noise")}
        return found | own | {"fitted_means": not fixed}
    raise AceError("The reference has the joint and the paper's Gaussian process, and this model is another.")


def sites_of(process: Process) -> Part | None:
    """The normal observations that stand in for the binary outcomes of its sample."""
    n = len(process.sample.y)
    if process.completed is None:
        return None
    return {"y": (process.factor @ process.residual)[:n], "noise": process.noise[:n]}


def fit_figures(inference: Inference, model: Part) -> tuple[Part, dict[str, str]]:
    """The numbers that show how the `model` was fitted, and why any are left out."""
    n = len(inference.sample.y)
    if not inference.parameters:
        return {}, {}
    if "score" in model or n > MOST_IN_DETAIL:
        return {}, {"the model's fit": f"R retraces it for up to {MOST_IN_DETAIL} outcomes, and with no history."}
    found: Part = {"fit's shortfall": 0.0, "effective hyperparameters": inference.tuned * n}
    if "point" in model:
        point, (objective, search) = np.array(model["point"]), objective_of(inference, model.get("medians"))
        found["log posterior"] = -objective(point)[0]
        objective.improve(point, search, 1, np.inf)
        variances = np.zeros((2, inference.sample.x.shape[1]))
        variances[:, search.terms.columns] = search.terms.variances
        found |= {"one more sweep": variances, "terms that matter": search.expected}
    return found, {}


def objective_of(inference: Inference, medians: Medians = None) -> tuple[JointLikelihood, TermSearch]:
    """What the default model's fit minimises, with the fitted terms."""
    sample, parameters = inference.sample, inference.parameters
    sample = replace(sample, y=(sample.y - parameters["centre"]) / parameters["scale"])
    objective = JointLikelihood(sample, JointGP().kernel, medians)
    search = TermSearch(sample.x, Terms.read(parameters["terms"]))
    objective.improve(np.array(parameters["point"]), search, 0, np.inf)  # It moves nothing, and finds any sites.
    return objective, search


def weighting_of(design: Design, units: Units, x: Floats | None = None, arm: Ints | None = None) -> Part:
    """What the estimand's weights for these `units` follow from. A propensity is estimated from `x` and `arm`."""
    if x is None or arm is None:
        x, arm = units.x[:0], np.empty(0, np.intp)
    if not isinstance(design.estimand, str):
        return {"estimand": "ate", "weight": Weighting(design, x, arm).weights(units)}
    weight = np.ones(len(units)) if units.weight is None else units.weight
    found = {"estimand": design.estimand, "trim": design.trim, "weight": weight}
    if design.assigns and design.estimand == "ate":
        return found
    if (e := propensity_of(design, units, x, arm)) is not None:
        return found | {"e": e}
    return found | {"x": units.x, "fitted": {"x": x, "arm": arm + 1}}


def propensity_of(design: Design, units: Units, x: Floats, arm: Ints) -> object:
    """The user's column, or what the user's model gives. None is for R to estimate."""
    if design.propensity is None or isinstance(design.propensity, str):
        return None if design.propensity is None else units.propensity
    return Weighting(design, x, arm).propensity(units)
