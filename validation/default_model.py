"""The default model beside r_reference/: whole studies' numbers and decisions, and how good the fit is."""

from collections.abc import Iterator, Mapping
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ace_py.allocation.engine import Engine
from ace_py.data.analysis_set import analysis_set
from ace_py.data.tables import OWN, Units
from ace_py.design.design import Design
from ace_py.gp.linalg import Floats
from ace_py.study.crosscheck import case_of
from ace_py.study.crosscheck.case import write_case
from ace_py.study.crosscheck.models import fitted_part
from ace_py.study.study import Study
from validation import session
from validation.checks import CLIMB, Check
from validation.live import STUDIES, study_of

CLIMB_TOLERANCE = 0.1
"""In log posterior, as docs/validation.md states it."""


def in_r(function: str, case: Mapping[str, Any], *arguments: Any) -> Any:
    with TemporaryDirectory() as folder:
        write_case(case, folder)
        return session.call(function, folder, *arguments)


def check_study(study: Study, where: str = "") -> Iterator[Check]:
    """What `ace validate` checks."""
    found = in_r("validate_case", study.read(case_of).parts)
    for quantity, difference, tolerance in zip(found["quantity"], found["difference"], found["tolerance"], strict=True):
        yield Check(str(quantity), float(difference), float(tolerance), where=where)


def made_up(rng: np.random.Generator, design: Design, size: int, columns: int) -> tuple[Units, Floats]:
    """Units with a skewed covariate and a binary one, and their outcomes (units, arms): a curve, a step and noise."""
    x = rng.normal(size=(size, columns))
    x[:, 1::3], x[:, 2::3] = np.exp(x[:, 1::3] / 2), x[:, 2::3] > 0.5
    effect = rng.normal() + rng.normal() * (x[:, 0] > 0.3) + 0.5 * rng.normal() * x[:, -1]
    means = (np.sin(2 * x[:, 0]) + x @ rng.normal(0, 0.5, columns))[:, None] + np.outer(effect, range(len(design.arms)))
    outcomes = means - means.mean() + rng.uniform(0.1, 1.5) * rng.normal(size=means.shape)
    return Units(x, 1 / (1 + np.exp(-x[:, 0] / 2))), outcomes if design.family.free_noise else 1.0 * (outcomes > 0)


def check_fit(seed: int) -> Iterator[Check]:
    """On one data set: what R's `optim` gains from our fit."""
    rng = np.random.default_rng(seed)
    arms, n = list("abc"[: 2 + (seed % 5 == 0)]), int(rng.integers(20, 81))
    design = Design("pool", arms=arms, outcome_type="binary" if seed % 4 == 0 else "continuous")
    units, outcomes = made_up(rng, design, n, int(rng.integers(1, 7)))
    data = Engine.start(design, seed, units).data
    for row in range(n):
        data.add(row, row % len(arms), outcomes[row, row % len(arms)], OWN)
    case = {"model": fitted_part(analysis_set(design, data))}
    yield Check(CLIMB, in_r("climb", case).item(), CLIMB_TOLERANCE, where=f"seed {seed}")


def check_default_model(quick: bool) -> Iterator[Check]:
    for name, arguments in list(STUDIES.items())[: 2 if quick else None]:
        yield from check_study(study_of(**arguments), name)
    for seed in range(2 if quick else 100):
        yield from check_fit(seed)
