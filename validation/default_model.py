"""The default model beside r_reference/: a study's numbers, the choices of whole runs, and how good the fit is."""

from collections.abc import Iterator, Mapping
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ace_py.allocation.coin import TIE
from ace_py.allocation.engine import Engine
from ace_py.data import Data, Units
from ace_py.design import Design
from ace_py.estimators.base import Contrasts
from ace_py.estimators.model import fitted_model
from ace_py.maths.linalg import Floats
from ace_py.study.crosscheck import Question, case_of, model_part, objective_of, scores_part
from ace_py.study.reference import write_case
from ace_py.study.study import Study
from validation import session
from validation.checks import CLIMB, Check, compare

CLIMB_TOLERANCE = 0.1
"""In log posterior, as docs/validation.md states it."""
RUNS: list[dict[str, Any]] = [
    {"scenario": "pool"},
    {"scenario": "pool", "outcome_type": "binary"},
    {"scenario": "pool", "method": "imse", "arms": ["a", "b", "c"]},
    {"scenario": "arrivals"},
    {"scenario": "arrivals", "method": "alc"},
    {"scenario": "observed", "estimand": "atte", "propensity": "chance"},
    {"scenario": "targeting", "better": "higher", "propensity": "chance"},
    {"scenario": "targeting", "better": "lower", "method": "greedy", "propensity": "chance"},
]


def in_r(function: str, case: Mapping[str, Any], *arguments: Any) -> Any:
    with TemporaryDirectory() as folder:
        write_case(case, folder)
        return session.call(function, folder, *arguments)


def check_case(case: Mapping[str, Any], where: str = "") -> Iterator[Check]:
    found = in_r("validate_case", case)
    for quantity, difference, tolerance in zip(found["quantity"], found["difference"], found["tolerance"], strict=True):
        yield Check(str(quantity), float(difference), float(tolerance), where=where)


def check_study(study: Study, where: str = "") -> Iterator[Check]:
    """What `ace validate` checks."""
    return check_case(study.read(case_of), where)


def made_up(rng: np.random.Generator, design: Design, size: int, columns: int) -> tuple[Units, Floats]:
    """Units with a skewed covariate and a binary one, and their outcomes (units, arms): a curve, a step and noise."""
    x = rng.normal(size=(size, columns))
    x[:, 1::3], x[:, 2::3] = np.exp(x[:, 1::3] / 2), x[:, 2::3] > 0.5
    effect = rng.normal() + rng.normal() * (x[:, 0] > 0.3) + 0.5 * rng.normal() * x[:, -1]
    means = (np.sin(2 * x[:, 0]) + x @ rng.normal(0, 0.5, columns))[:, None] + np.outer(effect, range(len(design.arms)))
    outcomes = means - means.mean() + rng.uniform(0.1, 1.5) * rng.normal(size=means.shape)
    return Units(x, 1 / (1 + np.exp(-x[:, 0] / 2))), outcomes if design.family.free_noise else 1.0 * (outcomes > 0)


def _model_part(design: Design, data: Data) -> dict[str, Any]:
    return model_part(Question(design, data, Contrasts.of(design), fitted_model(design, data).effects(0.95)))


def check_choices(settings: Mapping[str, Any], n: int, seed: int) -> Iterator[Check]:
    """One engine runs the study and updates its posterior. Before each step R builds its own, and makes its choice.

    Outcomes come in threes, so that most decisions have pending units. A difference is the share of R's best score that
    our choice gives up.
    """
    design, rng = Design(**settings), np.random.default_rng(seed)
    units, outcomes = made_up(rng, design, 3 * n, 3)
    engine = Engine.start(design, seed, units if design.chooses else units.take(slice(0)))
    data, where = engine.data, f"{design.scenario}, {design.method_name}, {design.family.name}"
    assert units.propensity is not None
    for step in range(n):
        rows = np.flatnonzero(data.free) if design.chooses else data.append(units.take(slice(step, step + 1)))
        part = None if engine.fit is None else scores_part(engine, rows)
        decision = engine.decide(None if design.chooses else int(rows[0]))
        if part is not None:
            arm = 0 if decision.probabilities is None else int(decision.probabilities.argmax())
            floor = design.floor_at(decision.step) if design.assigns else 0.0
            loss = in_r("score_given_up", {"scores": part}, rows.searchsorted(decision.row) + 1, arm + 1, floor)
            yield Check("default model's choices", loss.item(), TIE, where=f"{where}, {step} units")
        for row in list(data.pending) if step % 3 == 2 else []:
            arm = int(data.arm[row]) if design.assigns else int(rng.random() < units.propensity[row])
            data.record(row, outcomes[row, arm], arm)
    yield from check_case({"model": _model_part(design, data)}, where)


def check_fit(seed: int) -> Iterator[Check]:
    """On one data set: what R's `optim` gains from our fit, and one more sweep and count of the hyperparameters."""
    rng = np.random.default_rng(seed)
    arms, n = list("abc"[: 2 + (seed % 5 == 0)]), int(rng.integers(20, 81))
    design = Design("pool", arms=arms, outcome_type="binary" if seed % 4 == 0 else "continuous")
    units, outcomes = made_up(rng, design, n, int(rng.integers(1, 7)))
    data = Engine.start(design, seed, units).data
    for row in range(n):
        data.include(row, row % len(arms), outcomes[row, row % len(arms)])
    case, where = {"model": _model_part(design, data)["model"]}, f"seed {seed}"
    yield Check(CLIMB, in_r("climb", case).item(), CLIMB_TOLERANCE, where=where)
    theirs, point = in_r("fit_steps", case), np.array(case["model"]["point"])
    objective, search = objective_of(fitted_model(design, data).inference)
    pinned = 1 - np.linalg.inv(objective(point)[1]()[1]).diagonal() * objective.layout.penalty(point)[2]
    yield compare("effective hyperparameters", pinned, theirs["pinned"], theirs["condition"].item(), where)
    objective.improve(point, search, 1, np.inf)
    variances = np.zeros_like(theirs["v"])
    variances[:, search.terms.columns] = search.terms.variances
    ours, both = np.append(variances, search.expected), np.append(theirs["v"], theirs["mattering"])
    yield compare("sweep of the additive terms", ours, both, theirs["condition"].item(), where)


def check_default_model(quick: bool) -> Iterator[Check]:
    for seed, settings in enumerate(RUNS[:2] if quick else RUNS):
        yield from check_choices(settings, 24 if quick else 60, seed)
    for seed in range(2 if quick else 100):
        yield from check_fit(seed)
