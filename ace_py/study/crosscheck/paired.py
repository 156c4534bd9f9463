"""The parts for paired runs. R is given the pool's covariates, the runs and the fitted hyperparameters."""

from collections.abc import Callable

import numpy as np

from ace_py.allocation.paired import Knowledge
from ace_py.data.analysis_set import AnalysisSet
from ace_py.errors import AceError
from ace_py.estimators.paired import DrawnMeans, PoolMeans, SampleMeans
from ace_py.gp.linalg import Floats
from ace_py.paired.gains import Gains
from ace_py.paired.pool import WIDEST, Pool
from ace_py.paired.posterior import Frame
from ace_py.paired.surface import Surface, fit, fitted_at
from ace_py.study.crosscheck.case import Part, check_size, some
from ace_py.study.events import Assigned, State
from ace_py.study.journal import Entry

MOST_UNITS = 50_000
_RULES = ("ace", "sampling", "random")
_GIVEN = "R takes them as given."


def _surface(surface: Surface) -> Part:
    sizes = dict(zip(("level", "loading", "own"), surface.sizes, strict=True))
    others = {"length": surface.factors[3], "relevance": surface.factors[6], "curving": surface.factors[7]}
    return sizes | others | {"scale": surface.scale, "moved": surface.relevances}


def _pool(x: Floats, factors: object, pool: Pool, frame: Frame | None = None) -> Part:
    """The covariates, and whatever approximation R must share with the study."""
    check_size(len(x), MOST_UNITS, "units in a pool")
    part: Part = {"x": x, "factors": factors, "unchecked": {"the hyperparameters of paired runs": _GIVEN}}
    if x.shape[1] + np.isnan(x).any(axis=0).sum() > WIDEST:
        own = {name: getattr(pool, name) for name in ("ranks", "values", "numeric", "emphasis")}
        part |= {"x": None, "features": own | {"covariate": pool.covariate + 1}}
        part["unchecked"]["the principal components"] = _GIVEN
    if frame is not None and pool.weights[frame.units].sum() < 1 - 1e-12:
        part["frame"] = {"units": frame.units + 1, "mass": frame.mass}
        part["unchecked"]["the units that stand for a large pool"] = _GIVEN
    return part


def _runs_part(kind: str, analysis: AnalysisSet, means: PoolMeans | SampleMeans | DrawnMeans) -> Part:
    check_size(len(analysis))
    runs = {"unit": analysis.row + 1, "arm": analysis.arm + 1, "y": analysis.y}
    weights = np.zeros(len(analysis.everyone))
    weights[analysis.population_rows] = analysis.population.weight
    found = {"kind": kind, "runs": runs | {"added": analysis.known & (analysis.source > 0)}, "weights": weights}
    return found | {
        "arms": analysis.arms,
        "draws": {"unit": analysis.draws.row + 1, "chance": analysis.draws.chance},
        "excluded": analysis.draws.excluded,
        "cost": analysis.costs,
        "starts": np.array(analysis.starts) + 1,
        "shut_out": np.isin(np.arange(len(weights)), analysis.shut_out),
        "lacking": np.isin(np.arange(len(weights)), analysis.lacking),
        "step": means.step,
        "ours": {},
    }


def _model_part(analysis: AnalysisSet, matrix: Floats) -> Part:
    means = analysis.once(PoolMeans, lambda: PoolMeans(analysis))
    part, pool = _runs_part("pool model", analysis, means), means.panel.pool
    if not len(means.panel.learned_from(means.runs)):
        raise AceError("The model has no run to learn from.")
    fitted, rows = means.fitted, some(np.arange(len(pool.weights)))
    part |= _pool(analysis.everyone, analysis.units.factors, pool, fitted.frame)
    ours = {
        "posterior means": np.column_stack([fitted.predict(arm)[rows] for arm in np.eye(fitted.frame.surface.arms)])
    }
    ours |= {} if "features" in part else {"ranks": pool.ranks[rows], "values": pool.values[rows]}
    return part | {"surface": _surface(fitted.frame.surface), "some": rows + 1, "ours": ours}


def _drawn_part(analysis: AnalysisSet, matrix: Floats) -> Part:
    means = DrawnMeans(analysis)
    part, panel, units = _runs_part("drawn units", analysis, means), means.panel, analysis.draws.row
    part |= _pool(analysis.everyone, analysis.units.factors, panel.pool) | {"surfaces": {}}
    for size in {fitted_at(draw * panel.arms) // panel.arms for draw in range(len(units))}:
        earlier = panel.learned_from(means.before(units[size:]))
        part["surfaces"][str(size)] = _surface(fit(panel.pool, earlier, len(panel.modelled)))
    return part


def _with_late(
    means: type[PoolMeans | SampleMeans | DrawnMeans], build: Callable[[AnalysisSet, Floats], Part]
) -> Callable[[AnalysisSet, Floats], Part]:
    """Adds the same part for the study as it would be without the runs that were added late."""

    def part(analysis: AnalysisSet, matrix: Floats) -> Part:
        found, own = build(analysis, matrix), analysis.once(means, lambda: means(analysis))
        if own.late.any():
            other = build(own.without_late.analysis, matrix)
            found["without_late"] = {name: other[name] for name in other.keys() - {"ours", "unchecked"}}
        return found

    return part


PAIRED_PARTS: dict[str, Callable[[AnalysisSet, Floats], Part]] = {
    "model": _with_late(PoolMeans, _model_part),
    "sampling": _with_late(DrawnMeans, _drawn_part),
    "difference": _with_late(SampleMeans, lambda analysis, _: _runs_part("paired t", analysis, SampleMeans(analysis))),
}
"""By estimator, from an analysis set and the contrasts."""


def paired_choice_part(past: State, entry: Entry, text: str) -> Part:
    """One logged decision, from the state before it. A drawn unit follows from the hash of the `text`."""
    design, data, runs, units, logged = past.design, past.data, past.data.runs, past.data.units, entry.fields
    if design.method_name not in _RULES:
        raise AceError(f"The reference has no rule for {design.method_name!r}. `verify` replays its decisions.")
    check_size(len(runs))
    Assigned(entry).restore_seed(past)
    # The engine updates its gains from one decision to the next, as it did in the study. R builds its own afresh.
    knowledge, ranking = Knowledge(data), past.engine.proposals()[0].ranking
    gains, (first, *others) = None if ranking is None else ranking.posterior, np.eye(data.arms)[data.open_arms]
    contrasts = design.contrast_matrix if data.open_arms.all() else np.array(others) - first
    if not (contrasts[:, knowledge.panel.modelled].any() and data.unmade()[knowledge.panel.pool.weights > 0].any()):
        raise AceError("No run was left that could teach the model anything.")
    part = _pool(units.x, units.factors, knowledge.panel.pool, gains.frame if isinstance(gains, Gains) else None)
    ours = {"chances": logged["probabilities"], "unit": logged["row"] + 1, "unit's chance": logged.get("chance")}
    if ranking is not None and isinstance(gains, Gains):
        part |= {"candidates": gains.frame.units + 1, "shake": gains.frame.shake}
        ours |= {"gains": ranking.unit_scores, "choice": 0.0, "unit": None}
    for last in np.flatnonzero(runs.step >= 0)[-1:]:
        part["last"] = {"unit": runs.row[last] + 1, "probability": runs.probability[last]}
    known = data.known()
    return part | {
        "kind": "paired choice",
        "method": design.method_name,
        "runs": {
            "unit": runs.row + 1,
            "arm": runs.arm + 1,
            "y": np.where(known, data.values()[:, 0], np.nan),
            "added": known & (runs.source > 0),
            "awaited": data.awaited(),
            "failed": runs.failed,
        },
        "arms": data.arms,
        "open": data.open_arms,
        "offered": units.member & ~units.withdrawn & ~units.excluded,
        "weights": units.weight * (units.member & ~units.excluded),
        "cost": units.cost,
        "has_costs": bool(design.cost),
        "arm_cost": list(design.arm_costs.values()) if design.arm_costs else [not design.cost] * data.arms,
        "contrasts": contrasts,
        "surface": _surface(knowledge.surface(knowledge.told())),
        "chosen": logged["row"] + 1,
        "text": text,
        "ours": ours,
    }
