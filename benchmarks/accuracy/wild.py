"""The same studies with and without one mistyped covariate value."""

from dataclasses import dataclass, replace

import numpy as np

import ace_py as ace
from benchmarks.markdown import table

TITLE = "One wild covariate value"
REPLICATIONS, UNITS, SEED = 200, 60, 1
CASES = (
    ("arrivals", ["model", "aipw"], {}),
    ("pool", ["model", "aipw"], {}),
    ("observed", ["model"], {"propensity": None}),
    ("observed", ["model"], {"propensity": None, "estimand": "atte"}),
    ("bandit", ["aipw"], {"better": "higher", "model": "linear"}),
    ("bandit", ["aipw"], {"better": "higher"}),
)


@dataclass(frozen=True)
class Mistyped(ace.Problem):
    """The study is given one unit's first covariate `times` too large. Its outcomes follow the true value."""

    times: float = 1.0

    def world(self, rng, design, n):
        world = super().world(rng, design, n)
        x = world.units.x.copy()
        x[rng.integers(len(x)), 0] *= self.times
        return replace(world, units=replace(world.units, x=x))


def _people(rng, size):
    return np.column_stack([rng.normal(75, 12, size), rng.uniform(20, 80, size), rng.lognormal(0, 1, size)])


def _means(x):
    control = (x[:, 0] - 75) / 6 + np.sin(x[:, 1] / 15) + 0.3 * x[:, 2]
    return np.column_stack([control, control + 1 + (x[:, 0] - 75) / 36])


def _propensity(x):
    return 1 / (1 + np.exp((75 - x[:, 0]) / 12))


def section():
    rows = []
    for scenario, estimators, settings in CASES:
        options = {"methods": None, "n": UNITS, "replications": REPLICATIONS, "seed": SEED, "estimators": estimators}
        problems = (Mistyped(_people, _means, 1.0, _propensity, pool_size=1000, times=t) for t in (1, 1e3, 1e6))
        runs = [ace.simulate(problem, scenario, **options, **settings).records() for problem in problems]
        name = ", ".join([scenario, *(settings[key] for key in ("estimand", "model") if key in settings)])
        for records in zip(*runs, strict=True):
            rows.append([name, records[0]["estimator"], *(f"{r['rmse']:.3f}, {r['coverage']:.1%}" for r in records)])
    return (
        f"Each cell has the RMSE and the coverage over {REPLICATIONS} studies of {UNITS} units. The outcome depends on "
        "a weight, an age and a log-normal covariate, and one unit's weight is mistyped. Where arms are observed, the "
        "weight confounds them and the propensity is estimated.\n\n"
        + table(["Scenario", "Estimator", "Clean", "Times 1,000", "Times a million"], rows)
    )
