"""Plans a study by simulating it on its own pool."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ace_py.decisions import checks
from ace_py.decisions.coin import generator
from ace_py.decisions.design import Design
from ace_py.decisions.engine import Engine
from ace_py.decisions.model_estimates import Analysis
from ace_py.decisions.records import Units
from ace_py.decisions.weighting import Weighting
from ace_py.errors import AceError, AceWarning
from ace_py.maths.arrays import Floats
from ace_py.maths.linalg import one_thread
from ace_py.maths.scaling import Scaling
from ace_py.simulation import supposed
from ace_py.simulation.budget import Plan
from ace_py.simulation.experiment import Experiment
from ace_py.simulation.parallel import Execution
from ace_py.simulation.simulate import checked_design, resolve_seed, run_each
from ace_py.study.study import Study
from ace_py.tables import limits

MOST_UNITS = 2000
"""In a planned study, and in a pilot."""
POOL_SAMPLE = 1000
"""A larger pool is stood for by a sample of this many, or of twice the largest size."""
DEFAULT_SIZES = (0.15, 0.25, 0.375, 0.5, 0.75, 1.0)
LEAST_IN_ARM = 5
SMALL_PILOT = 50


def plan(
    pool: Any,
    *,
    pilot: Any = None,
    effect: float | None = None,
    noise: float | None = None,
    rate: float | None = None,
    explained: float | None = None,
    scenario: str = "pool",
    n: int | Sequence[int] | None = None,
    power: float = 0.8,
    width: float | None = None,
    level: float = 0.95,
    replications: int = 100,
    categorical: Sequence[str] = (),
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    client: Any = None,
    resume: str | os.PathLike[str] | None = None,
    progress: bool = False,
    **settings: Any,
) -> Plan:
    """Interval width and power against the number of units, for the design in `settings` and for random assignment.

    Outcomes come from a `pilot` (id, arm, outcome), or else from a stated `effect` with `noise`, or with the
    reference arm's `rate` if they are binary. The covariates then account for the share `explained` of the variance,
    0.5 by default. `n` is the largest size to try, or all the sizes. `power` and `width` are the aims.
    """
    execution, seed = Execution(jobs, scheduler, client, resume, progress), resolve_seed(seed, resume)
    scenario = checks.one_of("scenario for a plan", scenario, ["pool", "arrivals"])
    design = checked_design(scenario, **({} if rate is None else {"outcome_type": "binary"}) | settings)
    power = checks.number("power", power, 0.999, lowest=0.001)
    width = None if width is None else _positive("width", width)
    if effect is not None:
        effect = checks.number("effect", effect, limits.MAGNITUDE, lowest=-limits.MAGNITUDE)
    # A study reads the tables, so that a plan takes just what the real one will.
    study = Study(replace(design, scenario="pool", method=None), pool=pool, seed=seed, categorical=categorical)
    size = len(study.ids)
    if pilot is not None:
        study.add(pilot)
    engine, sizes, rng = study.engine, _sizes(n, size, len(design.arms)), generator(seed, 0, "plan")
    units = supposed.sample_of_pool(engine.records.units(np.arange(size)), max(POOL_SAMPLE, 2 * sizes[-1]), rng)
    weights = Weighting(design, units.x[:0], np.empty(0, np.intp)).weights(units)
    with one_thread():
        if pilot is None:
            latent, means, spread, basis = _stated(design, units, effect, noise, rate, explained, rng)
        elif (noise, rate, explained) != (None, None, None):
            raise AceError(
                "A pilot gives the noise, the rate and what is explained. Only effect may be stated with it."
            )
        else:
            latent, means, spread, basis = _piloted(engine, units, weights, rng)
    if effect is not None:
        means[1:] = means[0] + effect
    if design.binary and not ((means > 0) & (means < 1)).all():
        raise AceError(f"Each arm's rate must lie between 0 and 1, but these are {', '.join(f'{m:g}' for m in means)}.")
    truths = supposed.with_arm_means(latent, means, weights, design.binary)
    units = units if isinstance(design.propensity, str) else replace(units, propensity=None)
    problem = supposed.Supposed(units, truths, None, tuple(design.arms), design.outcome_type, "the plan", noise=spread)
    random = replace(design, method="random")
    plain = ["difference"] if design.estimand == "ate" and design.weights is None else []
    experiments = [
        Experiment(problem, each, sizes[-1], replications, seed, estimators, sizes, level=level)
        for each, estimators in ((design, [None]), (random, [None, *plain]))
    ]
    effects = ", ".join(f"{value:.4g}" for value in design.contrast_matrix @ means)
    runs, supposition = run_each(experiments, execution), f"Supposing an effect of {effects}, {basis}."
    return Plan(runs, power, width, supposition, list(study.covariates().columns), seed)


def _stated(
    design: Design, units: Units, effect: Any, noise: Any, rate: Any, explained: Any, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats | float, str]:
    """Latent surfaces, each arm's mean, the noise, and what was supposed."""
    needed, other = (rate, noise) if design.binary else (noise, rate)
    if effect is None or needed is None or other is not None:
        raise AceError("Give a pilot; or an effect and noise; or, for a binary outcome, an effect and a rate.")
    level = checks.number("rate", rate, 1) if design.binary else 0.0
    spread = 1.0 if design.binary else _positive("noise", noise)
    share = checks.number("explained", 0.5 if explained is None else explained, 0.999)
    x = Scaling.of(units.x, design.gp.standardises)(units.x)
    if np.ptp(x, axis=0).any():
        prior = design.gp.guess(x, len(design.arms), design.binary)
        latent = supposed.scaled_to(supposed.prior_draws(prior, prior.embed(x), rng), spread**2 * share / (1 - share))
    else:
        latent, share = np.zeros((1, len(x), len(design.arms))), 0.0
    stated = f"a rate of {level:g} in {design.arms[0]!r}" if design.binary else f"noise of {spread:g}"
    basis = f"{stated}, and covariates that explain {share:.0%} of the variance"
    return latent, np.full(len(design.arms), level), spread, basis


def _piloted(
    engine: Engine, units: Units, weights: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats | float, str]:
    """As `_stated`. The surfaces are draws from the posterior, so they are as rough as the truth may be."""
    design, records = engine.design, engine.records
    count, fewest = len(records.told), int(records.outcome_counts.argmin())
    limits.check_limit(count, MOST_UNITS, "units in the pilot")
    if records.outcome_counts[fewest] < LEAST_IN_ARM:
        have = f"{design.arms[fewest]!r} has {records.outcome_counts[fewest]}"
        raise AceError(f"A pilot needs {LEAST_IN_ARM} outcomes in each arm, and {have}. State an effect and noise.")
    if np.ptp(records.outcome[records.told]) == 0:
        raise AceError("The pilot's outcomes are all equal, so they say nothing of the noise.")
    if count < SMALL_PILOT:
        warnings.warn(f"A pilot of {count} gives only a rough idea of the noise, and so of the widths.", AceWarning, 3)
    analysis = Analysis(engine)
    process = analysis.inference.process
    latent = supposed.posterior_draws(process, analysis.scaling(units.x), rng)
    spread = np.sqrt(process.prior.noise)
    basis = f"with outcomes like those of the pilot's {count} units"
    basis += "" if design.binary else f" (noise of {', '.join(f'{each:.3g}' for each in spread)})"
    return latent, weights @ analysis.arm_means(units.x), spread, basis


def _sizes(n: Any, pool: int, arms: int) -> list[int]:
    least = 2 * LEAST_IN_ARM * arms
    if pool < least:
        raise AceError(f"A plan for {arms} arms needs a pool of at least {least} units, not {pool}.")
    listed = [min(max(200, 2 * least), pool)] if n is None else np.ravel(n).tolist()
    sizes = [checks.number("n", size, min(pool, MOST_UNITS), lowest=least, whole=True) for size in listed]
    if not sizes:
        raise AceError("n is empty.")
    return sorted(set(sizes) if len(sizes) > 1 else {max(round(share * sizes[0]), least) for share in DEFAULT_SIZES})


def _positive(name: str, value: Any) -> float:
    if checks.number(name, value, limits.MAGNITUDE) == 0:
        raise AceError(f"{name} must be above 0.")
    return float(value)
