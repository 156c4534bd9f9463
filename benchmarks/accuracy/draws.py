"""Whether intervals from `Study.draws` cover estimands that are no plain mean."""

import numpy as np

import ace_py as ace
from ace_py.estimators.draws import posterior_draws
from benchmarks.markdown import table

TITLE = "Posterior draws"
REPLICATIONS, UNITS = 100, 100
PROBLEMS = ("linear", "rough", "interactions", "subgroup", "binary")
ESTIMANDS = {
    "The mean effect": lambda effects: effects.mean(axis=-1),
    "Its lower quartile": lambda effects: np.quantile(effects, 0.25, axis=-1),
    "Its median": lambda effects: np.median(effects, axis=-1),
    "The share who benefit": lambda effects: (effects > 0).mean(axis=-1),
}


def _coverage_metrics():
    kept = {}

    def covers(estimand):
        def metric(study):
            if kept.get("study") is not study:
                kept.update(study=study, effects=np.diff(posterior_draws(study.design, study.data, 1000))[..., 0])
            lower, upper = np.quantile(estimand(kept["effects"]), [0.025, 0.975])
            return lower <= estimand(study.true_effects[:, 0]) <= upper

        return metric

    return {name: covers(estimand) for name, estimand in ESTIMANDS.items()}


def section():
    options = {"methods": "random", "n": UNITS, "replications": REPLICATIONS, "seed": 1, "jobs": 1}
    rows = []
    for problem in PROBLEMS:
        [found] = ace.simulate(problem, "arrivals", metrics=_coverage_metrics(), **options).records()
        rows.append([f"`{problem}`", *(f"{found[name]:.0%}" for name in ESTIMANDS)])
    return (
        f"The table gives how often the middle 95% of 1,000 draws covers the truth, in {REPLICATIONS} randomised "
        f"studies of {UNITS} arrivals. The Monte Carlo error is about 2 points at 95%, and 4 at 80%.\n\n"
        + table(["Problem", *ESTIMANDS], rows)
    )
