"""Cross-checks a user's table or stored study: R fits the paper's model to it, and both sides use that fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ace_py.allocation.cache import SCORING_POINTS
from ace_py.allocation.engine import Engine
from ace_py.data.tables import OWN, Units
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.estimators.propensity import Weighting
from ace_py.gp.linalg import Ints
from ace_py.gp.scaling import Scaling
from ace_py.limits import check_limit
from ace_py.models.separate import SeparateGP
from ace_py.tables.schema import encode_units
from ace_py.tables.table import Table
from validation.checks import COLD_FITS, Check
from validation.data_set import check_quantities, r_fits, r_quantities
from validation.fits import check_arm
from validation.snapshot import Snapshot

MOST_OUTCOMES = 1500
"""In an arm. DiceKriging takes minutes beyond this."""
MOST_CANDIDATES = 500


def engine_of_table(table: Table, arm: str, outcome: str, arms: Sequence[str] | None, **settings: Any) -> Engine:
    """Rows with no outcome are candidates."""
    outcomes, labels = table.numbers(outcome), table.text(arm)
    told = np.flatnonzero(~np.isnan(outcomes)).tolist()
    design = Design("pool", arms=arms or sorted({labels[row] for row in told} - {"", None}), **settings)
    engine = Engine.start(design, 0, encode_units(table, design, ignore=[arm, outcome]))
    for row in told:
        if labels[row] not in design.arms:
            raise table.error(row, arm, f"{labels[row]!r} is not one of the arms {', '.join(design.arms)}.")
        engine.data.add(row, design.arms.index(labels[row]), outcomes[row], OWN)
    return engine


def check_engine(engine: Engine) -> tuple[list[Check], list[dict[str, Any]]]:
    """Each arm against the first: the checks, and the estimates from each side's own fit."""
    check_limit(engine.data.outcome_counts.max(), MOST_OUTCOMES, "outcomes in one arm for DiceKriging")
    checks: list[Check] = []
    rows = []
    for arm, name in enumerate(engine.design.arms[1:], start=1):
        snapshot, candidates = _snapshot(engine, arm)
        contrast, sample, fits = f"{name} - {engine.design.arms[0]}", snapshot.sample, r_fits(snapshot)
        theirs, cold = r_quantities(snapshot, fits, candidates), {COLD_FITS: SeparateGP().fit(sample, None)}
        checks += check_quantities(snapshot, fits, candidates, theirs)
        for side in (0, 1):
            checks += check_arm(sample, side, fits, cold, theirs["condition"].item(), contrast)
        ours = snapshot.estimate(SeparateGP())
        rows.append({"contrast": contrast, "r_estimate": theirs["estimate"].item(), "our_estimate": ours.value})
    return checks, rows


def _snapshot(engine: Engine, arm: int) -> tuple[Snapshot, Ints]:
    """The first arm and `arm`, as complete numbers that R can take, and the candidates to score."""
    design, records = engine.design, engine.data
    runs = np.array([run for run in records.completed if records.runs.arm[run] in (0, arm)], np.intp)
    rows, arms, y = records.runs.row[runs], (records.runs.arm[runs] == arm).astype(np.intp), records.response(runs)
    units = records.units.take(slice(None))
    scaling = Scaling.of(units.x, standardise=False)
    x = scaling(units.x)
    varies = np.ptp(x, axis=0) > 0 if len(x) else np.ones(x.shape[1], bool)
    if not varies.any():
        raise AceError("No covariate varies, so there is no Gaussian process to check.")
    for side, name in enumerate((design.arms[0], design.arms[arm])):
        outcomes = y[arms == side]
        if len(outcomes) <= varies.sum() or np.ptp(outcomes) == 0:
            raise AceError(
                f"The arm {name!r} has {len(outcomes)} outcomes. DiceKriging needs outcomes that vary, and more of "
                f"them than the {varies.sum()} columns that the covariates make."
            )
    estimated = Weighting(Design("observed"), units.x[rows], arms)

    def complete(some: Units) -> Units:
        known = some.propensity is not None and not np.isnan(some.propensity).any()
        propensity = some.propensity if known else estimated.propensity(some)
        return replace(some, x=scaling(some.x)[:, varies], propensity=propensity, cost=None)

    # R forms whole covariance matrices, and the engine is exact up to SCORING_POINTS, so both get the same sample.
    population, rng = records.units.population(), np.random.default_rng(0)
    population = population.take(rng.permutation(len(population))[:SCORING_POINTS])
    free = np.flatnonzero(records.free)
    candidates = rng.permutation(free if len(free) else rows)[:MOST_CANDIDATES]
    settings = {"estimand": design.estimand, "trim": design.trim, "c": design.c}
    return Snapshot(complete(units), complete(population), rows, arms, y, settings), candidates
