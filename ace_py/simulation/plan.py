"""Plans a study by simulating it on its own pool."""

import os
from collections.abc import Sequence
from dataclasses import replace
from math import ceil, isfinite
from typing import Any

import numpy as np

from ace_py.decisions import checks
from ace_py.decisions.coin import generator
from ace_py.decisions.design import Design
from ace_py.decisions.weighting import Weighting
from ace_py.errors import AceError
from ace_py.maths.linalg import one_thread
from ace_py.simulation import supposed
from ace_py.simulation.budget import Aims, Plan
from ace_py.simulation.experiment import Experiment
from ace_py.simulation.forecast import MOST_UNITS, Simulated, Textbook
from ace_py.simulation.parallel import Execution
from ace_py.simulation.simulate import checked_design, resolve_seed, run_each
from ace_py.study.study import Study

MOST_SIMULATED = 2000
POOL_SAMPLE = 1000
"""A larger pool is stood for by a sample of this many, or of twice the largest size simulated."""
BINARY_CHOICE = 1.5
"""Candidates for each unit enrolled. A binary outcome costs time in their square, and less choice cannot favour us."""
SHARES = (0.15, 0.25, 0.375, 0.5, 0.75, 1.0)
"""Of the largest size."""


def plan(
    pool: Any,
    *,
    pilot: Any = None,
    effect: float | Sequence[float] | None = None,
    noise: float | None = None,
    rate: float | None = None,
    explained: float | None = None,
    scenario: str = "pool",
    n: int | Sequence[int] | None = None,
    power: float = 0.8,
    width: float | None = None,
    level: float = 0.95,
    replications: int = 100,
    simulate_to: int = 200,
    categorical: Sequence[str] = (),
    real: float | Sequence[float] | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    client: Any = None,
    resume: str | os.PathLike[str] | None = None,
    progress: bool = False,
    **settings: Any,
) -> Plan:
    """Width and power against the number of units: for the design in `settings`, random assignment and the textbook.

    Outcomes come from a `pilot` (id, arm, outcome), or else from a stated `effect` with `noise`, or with the
    reference arm's `rate` if they are binary. The covariates then explain nothing, or else the share `explained` of the
    variance, and `noise` is what they leave. `power` and `width` are the aims. `n` is the largest size to show, or all
    the sizes; by default they lie around the answer. Above `simulate_to` units the simulated curves are extended.
    `real` confirms values that look like codes for a missing value.
    """
    execution, seed = Execution(jobs, scheduler, client, resume, progress), resolve_seed(seed, resume)
    scenario = checks.one_of("scenario for a plan", scenario, ["pool", "arrivals"])
    design = checked_design(scenario, **({} if rate is None else {"outcome_type": "binary"}) | settings)
    if design.better is not None and not callable(design.method):
        raise AceError("A plan does not use better: power is in the direction of the effect. Leave it out.")
    level, least = checks.level(level), 2 * supposed.LEAST_IN_ARM * len(design.arms)
    aims = Aims(
        checks.number("power", power, 0.999, lowest=0.001), None if width is None else supposed.positive("width", width)
    )
    simulate_to = max(checks.number("simulate_to", simulate_to, MOST_SIMULATED, lowest=20, whole=True), least)
    # A study reads the tables, so that a plan takes just what the real one will.
    study = Study(design.with_method(None, scenario="pool"), pool=pool, seed=seed, categorical=categorical, real=real)
    size, rng = len(study.ids), generator(seed, 0, "plan")
    if size < least:
        raise AceError(f"A plan for {len(design.arms)} arms needs a pool of at least {least} units, not {size}.")
    if pilot is not None:
        if any(stated is not None for stated in (noise, rate, explained)):
            raise AceError(
                "A pilot gives the noise, the rate and what is explained. Only effect may be stated with it."
            )
        study.add(pilot, real=real)
    engine = study.engine
    design = replace(design, model=engine.design.model)  # With named lengthscales in the order of the columns.
    units = engine.records.units(np.sort(rng.permutation(size)[: max(POOL_SAMPLE, 2 * simulate_to)]))
    units = units if isinstance(design.propensity, str) else replace(units, propensity=None)
    weights = Weighting(design, units.x[:0], np.empty(0, np.intp)).weights(units)
    with one_thread():
        if pilot is None:
            truth = supposed.stated(
                design, units, weights, rng, effect=effect, noise=noise, rate=rate, explained=explained
            )
        else:
            truth = supposed.piloted(engine, units, weights, rng, effect)
    textbook = Textbook(design, truth, weights, level)
    sizes = _sizes(n, least, aims.most(textbook), truth.explained)
    # Units are repeated only if the pool cannot give the study, since choosing among copies is easier.
    limit = min(simulate_to, size) if design.chooses and aims.most(textbook) <= size else simulate_to
    looks = sorted({min(each, limit) for each in sizes})
    candidates = _candidates(design, looks[-1], sizes[-1], size, len(units), weighted=bool(np.ptp(weights)))
    arms, kind = tuple(design.arms), design.outcome_type
    problem = supposed.Supposed(
        units, truth.surfaces, None, arms, kind, "the plan", noise=truth.noise, candidates=candidates
    )
    experiments = [
        Experiment(problem, each, looks[-1], replications, seed, looks=looks, level=level)
        for each in (design, design.with_method("random"))
    ]
    runs = run_each(experiments, execution)
    own, random = (
        Simulated.of(experiment, run, truth, textbook) for experiment, run in zip(experiments, runs, strict=True)
    )
    if n is None and sizes[-1] < (most := aims.most(own, random)) < MOST_UNITS:
        sizes.append(ceil(1.1 * most))
    return Plan(runs, (own, random, textbook), sizes, aims, truth, size, list(study.covariates().columns), seed)


def _sizes(n: Any, least: int, textbook: float, explained: float) -> list[int]:
    """By default, from half of what a perfect adjustment would need to half as many again as the textbook needs."""
    if n is None:
        textbook = min(max(textbook, 2 * least), MOST_UNITS / 2) if isfinite(textbook) else 200
        spaced = np.geomspace(max(0.5 * (1 - explained) * textbook, least), 1.5 * textbook, 5)
        return sorted({round(size) for size in spaced.tolist()})
    sizes = [checks.number("n", size, MOST_UNITS, lowest=least, whole=True) for size in np.ravel(n).tolist()]
    if not sizes:
        raise AceError("n is empty.")
    return sorted(set(sizes) if len(sizes) > 1 else {max(round(share * sizes[0]), least) for share in SHARES})


def _candidates(design: Design, simulated: int, largest: int, pool: int, sample: int, weighted: bool) -> int:
    """A simulated study has no more choice for each unit that it enrols than the largest real one would."""
    if not design.chooses:
        return simulated
    most = BINARY_CHOICE * simulated if design.binary and not weighted else sample
    return max(simulated, int(min(most, sample, pool * simulated / largest)))
