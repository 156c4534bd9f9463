"""The estimators and boundaries that established R packages also have, on the same trials."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ace_py.design.design import Design
from ace_py.gp.linalg import Floats
from ace_py.inference import boundaries
from ace_py.study.study import Study
from validation import session
from validation.checks import AGREEMENT, Check

HORIZON = 8.0
TIMES = {"outcome": "time", "outcome_type": "time-to-event", "horizon": HORIZON}
LEVELS = {"outcome": "level", "outcome_type": "ordinal", "levels": range(5)}
BINARY = {"outcome": "yes", "outcome_type": "binary"}
ESTIMATES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "difference": ("difference", "difference", {}),
    "ancova": ("ancova", "difference", {}),
    "strata": ("ancova", "difference", {"strata": ["region"]}),
    "difference, clusters": ("difference", "difference", {"cluster": "school"}),
    "ancova, clusters": ("ancova", "difference", {"cluster": "school"}),
    "mean ratio": ("difference", "ratio", {"outcome": "raised"}),
    "adjusted mean ratio": ("ancova", "ratio", {"outcome": "raised"}),
    "risk ratio": ("difference", "ratio", BINARY),
    "odds ratio": ("difference", "odds-ratio", BINARY),
    "rate ratio": ("difference", "ratio", {"outcome": "count", "outcome_type": "count"}),
    "restricted mean": ("difference", "difference", TIMES),
    "survival": ("difference", "survival", TIMES),
    "hazard ratio": ("difference", "hazard-ratio", TIMES),
    "log-rank": ("difference", "hazard-ratio", TIMES),
    "net benefit": ("difference", "difference", LEVELS),
    "ordinal odds ratio": ("difference", "odds-ratio", LEVELS),
}
"""By its name in r/packages.R: the estimator, the scale and the settings."""
NUMERICAL = 1e-6
"""Where R's side differentiates numerically."""
BOUNDS = 1e-4
LOOKS = ((0.5, 1.0), (0.5, 0.75, 1.0), (0.2, 0.4, 0.6, 0.8, 1.0), (0.31, 0.47, 0.9, 1.0))


def trial(seed: int) -> dict[str, Floats]:
    """Schools of unequal sizes, with unequal noise, tied and censored times, and overdispersed counts."""
    rng = np.random.default_rng(seed)
    school = np.repeat(np.arange(16), rng.integers(3, 15, 16))
    z, (x, noise) = school % 2, rng.normal(size=(2, len(school)))
    y = x + 0.5 * z + rng.normal(0, 0.5, 16)[school] + noise * (1 + z / 2)
    time, end = np.ceil([rng.exponential(8 * np.exp(y / 4)), rng.uniform(0, 30, len(y))])
    exposure = rng.uniform(0.5, 2, len(y))
    columns = {"z": z, "x": x, "school": school, "region": school // 6, "y": y, "raised": y + 10, "yes": y > 0.3}
    columns |= {
        "count": rng.poisson(exposure * np.exp(y / 2)),
        "exposure": exposure,
        "level": (y + 2).round().clip(0, 4),
    }
    return {name: 1.0 * own for name, own in (columns | {"time": np.minimum(time, end), "event": time <= end}).items()}


def ours(name: str, data: dict[str, Floats]) -> list[float]:
    estimator, scale, settings = ESTIMATES[name]
    settings = {"covariates": ["x"], "outcome": "y"} | settings
    design = Design("arrivals", **settings)
    wanted = {"x", "school", "region", *design.outcome_columns}
    study = Study(design)
    arms = np.take(design.arms, data["z"].astype(int))
    study.add({"id": range(len(arms)), "arm": arms} | {key: own for key, own in data.items() if key in wanted})
    effect = study.estimate(estimator=estimator, scale=scale)
    value = np.log(effect.value) if "ratio" in scale else effect.value
    return [effect.p_value] if name == "log-rank" else [value, effect.se, effect.df]


def check_estimates(package: str, tolerance: float, *arguments: float) -> Iterator[Check]:
    for seed in range(5):
        data = trial(seed)
        for name, theirs in session.call(f"by_{package}", data, *arguments).items():
            gap = np.abs(np.array(ours(name, data)[: len(theirs)]) - theirs) / np.abs(theirs).clip(1e-3)
            yield Check(f"{package}: {name}", float(gap.max()), tolerance, where=f"seed {seed}")


def check_bounds() -> Iterator[Check]:
    for times in LOOKS:
        efficacy = boundaries.efficacy_bounds(times)
        found = efficacy, boundaries.futility_bounds(times)[:-1], boundaries.relative_sizes(times, 0.9, True)
        for (name, theirs), own in zip(session.call("by_rpact", np.array(times)).items(), found, strict=True):
            yield Check(f"rpact: {name}", float(np.abs(np.array(own) - theirs).max()), BOUNDS, where=str(times))
        z = efficacy[1] + 0.4
        means = session.call("rpact_stagewise", np.array(times), np.array([1.0, z]))
        tails = [boundaries.stagewise_tail(times[:2], efficacy[:1], z, mean) for mean in means]
        gap = float(np.abs(np.array(tails) - [0.025, 0.5, 0.975]).max())
        yield Check("rpact: interval after stopping", gap, BOUNDS, where=str(times))


PACKAGES: dict[str, Callable[[], Iterator[Check]]] = {
    "estimatr": partial(check_estimates, "estimatr", AGREEMENT),
    "marginaleffects": partial(check_estimates, "marginaleffects", NUMERICAL),
    "survival": partial(check_estimates, "survival", AGREEMENT, HORIZON),
    "ordinal": partial(check_estimates, "ordinal", NUMERICAL),
    "rpact": check_bounds,
}
