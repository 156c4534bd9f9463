"""Whether intervals from `Study.draws` cover estimands that are no plain mean."""

import numpy as np

import ace_py as ace
from ace_py.inference.draws import posterior_draws
from benchmarks.markdown import table

TITLE = "Posterior draws"
REPLICATIONS, UNITS = 200, 100


def _smooth(effect, noise):
    def means(x):
        return np.column_stack([np.sin(x[:, 0]), np.sin(x[:, 0]) + effect(x.T)])

    return ace.Problem(lambda rng, size: rng.normal(size=(size, 3)), means, noise)


PROBLEMS = {
    "An effect of 0.5 + x": _smooth(lambda x: 0.5 + x[1], 1.0),
    "An effect of 0.2 + sin(2x)": _smooth(lambda x: 0.2 + np.sin(2 * x[1]), 0.5),
    **{f"`{name}`": name for name in ("rough", "binary", "linear", "interactions", "stepped")},
}
ESTIMANDS = {
    "The mean effect": lambda effects: effects.mean(axis=-1),
    "The lower quartile": lambda effects: np.quantile(effects, 0.25, axis=-1),
    "The median": lambda effects: np.median(effects, axis=-1),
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
    for name, problem in PROBLEMS.items():
        [found] = ace.simulate(problem, "arrivals", metrics=_coverage_metrics(), **options).records()
        rows.append([name, *(f"{found[each]:.0%}" for each in ESTIMANDS)])
    return (
        f"The table gives how often the middle 95% of 1,000 draws covers the truth, in {REPLICATIONS} randomised "
        f"studies of {UNITS} arrivals. The Monte Carlo error is about 1.5 points at 95%, and 3 at 80%. In the last "
        "three problems, many units share exactly the same effect, and in `binary` everyone benefits. A smooth "
        "model gives no weight to such ties, so an estimand that sits on one can be missed nearly always.\n\n"
        + table(["Problem", *ESTIMANDS], rows)
    )
