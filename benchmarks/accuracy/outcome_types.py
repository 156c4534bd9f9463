"""Coverage and width for times to an event, counts and ordered levels, on every scale."""

from collections import defaultdict
from contextlib import suppress

import numpy as np
from joblib import Parallel, delayed

import ace_py as ace
from ace_py.data.tables import Units
from ace_py.gp.linalg import one_thread
from ace_py.inference.effects import estimates
from benchmarks.markdown import table

TITLE = "Times, counts and ordered levels"
REPLICATIONS = {60: 500, 200: 500}
POPULATION, COVARIATES = 400_000, 3
ESTIMATORS = ("model", "aipw", "ancova", "difference")

TIMES = {"outcome_type": "time-to-event", "horizon": 1.5}, ("difference", "ratio", "survival", "hazard-ratio")
COUNTS = {"outcome_type": "count"}, ("difference", "ratio")
LEVELS = {"outcome_type": "ordinal", "levels": range(5)}, ("difference", "odds-ratio")


def _censored(time, end):
    return np.column_stack([np.minimum(time, end), time <= end])


def _times(rng, score, arm):
    time = np.exp(0.3 * arm + 0.6 * score + 0.51 * rng.standard_normal(len(arm)))
    return _censored(time, rng.uniform(0, 10, len(arm)))


def _mostly_censored(rng, score, arm):
    """Seven in ten are censored, sooner under treatment."""
    time = np.exp(1.14 + 0.3 * arm + 0.6 * score) * rng.exponential(size=len(arm))
    return _censored(time, np.minimum(rng.uniform(0, 3.6 - 0.6 * arm), 1.6))


def _crossing(rng, score, arm):
    time = np.exp(0.3 * score) * 1.2 * rng.weibull(np.where(arm, 0.7, 2.0))
    return _censored(time, np.minimum(rng.uniform(0, 6, len(arm)), 2.5))


def _counts(rng, score, arm):
    exposure = rng.uniform(0.5, 1.5, len(arm))
    return np.column_stack([rng.poisson(exposure * np.exp(1.3 - 0.3 * arm + 0.5 * score)), exposure])


def _overdispersed(rng, score, arm):
    """Over half are zeros, and the variance is about ten times the mean."""
    exposure, frailty = rng.uniform(0.5, 1.5, len(arm)), rng.gamma(0.3, 1 / 0.3, len(arm))
    return np.column_stack([rng.poisson(frailty * exposure * np.exp(0.8 - 0.3 * arm + 0.3 * score)), exposure])


def _levels(rng, score, arm):
    return np.digitize(0.5 * arm + 1.15 * score + rng.standard_normal(len(arm)), [-1, -0.2, 0.6, 1.5])[:, None]


def _sparse_levels(rng, score, arm):
    """The middle level has 1% of the units, the lowest over half, and the odds are not proportional."""
    latent = 0.3 * arm + 0.5 * score + (1 + 0.5 * arm) * rng.standard_normal(len(arm))
    return np.digitize(latent, [0.4, 0.9, 0.94, 2.2])[:, None]


def _unexplained(draw):
    return lambda rng, score, arm: draw(rng, rng.standard_normal(len(arm)), arm)


PROBLEMS = {
    "Times": (_times, *TIMES),
    "Times, 70% censored": (_mostly_censored, *TIMES),
    "Times, crossing hazards": (_crossing, *TIMES),
    "Counts": (_counts, *COUNTS),
    "Counts, overdispersed": (_overdispersed, *COUNTS),
    "Levels": (_levels, *LEVELS),
    "Levels, one nearly empty": (_sparse_levels, *LEVELS),
}
UNEXPLAINED = {
    f"{name}, useless covariates": (_unexplained(PROBLEMS[name][0]), PROBLEMS[name][1], ("difference",))
    for name in ("Times", "Counts", "Levels")
}


def _sample(draw, n, rng):
    x, arm = rng.standard_normal((n, COVARIATES)), rng.integers(2, size=n)
    return x, arm, draw(rng, x[:, :2] @ [0.8, 0.6], arm).astype(float)


def _truth(draw, settings, scales):
    """Each scale's effect in a very large trial, and the share of the pseudo-outcomes' variance that x explains."""
    family, truths = ace.Design("arrivals", **settings).family, {}
    x, arm, values = _sample(draw, POPULATION, np.random.default_rng(0))
    for scale in scales:
        own = family.on_scale(scale) or family
        first, second = np.bincount(arm, own.response(values, arm)) / np.bincount(arm)
        truths[scale] = second / first if scale == "ratio" else np.exp(second - first) if own.logged else second - first
    y, bands = family.response(values, arm), np.digitize(x[:, :2] @ [0.8, 0.6], np.linspace(-3, 3, 60))
    total, left = (np.var(y - (np.bincount(g, y) / np.bincount(g).clip(1))[g]) for g in (arm, 2 * bands + arm))
    return truths, 1 - left / total


def _trial(draw, settings, scales, n, seed):
    design = ace.Design("arrivals", method="random", **settings)
    x, arm, values = _sample(draw, n, np.random.default_rng([n, seed]))
    data, found = design.new_data(COVARIATES), {}
    for row in data.units.append(Units(x)).tolist():
        data.enrol(row, arm[row], np.full(2, 0.5))
        data.record(row, values[row])
    with one_thread():
        for scale in scales:
            for estimator in ESTIMATORS:
                with suppress(ace.AceError):
                    (found[scale, estimator],) = estimates(design, data, 0.95, estimator, scale=scale)
    return found


def measure(problem, n, replications):
    """For each scale and estimator, the effects of the trials that gave one."""
    effects = defaultdict(list)
    for trial in Parallel(-1)(delayed(_trial)(*problem, n, seed) for seed in range(replications)):
        for key, effect in trial.items():
            effects[key].append(effect)
    return effects


def section():
    coverage, widths = [], []
    for name, problem in (PROBLEMS | UNEXPLAINED).items():
        truths, explained = _truth(*problem)
        for n, replications in REPLICATIONS.items():
            found = measure(problem, n, replications)
            for scale, truth in truths.items():
                covered = [np.mean([e.lower <= truth <= e.upper for e in found[scale, each]]) for each in ESTIMATORS]
                refused = 1 - len(found[scale, "difference"]) / replications
                coverage.append([name, scale, n, *(f"{share:.1%}" for share in (*covered, refused))])
            if name.split(",")[0] == name or name in UNEXPLAINED:
                *own, plain = (
                    np.mean([e.upper - e.lower for e in found["difference", each]])
                    for each in ("model", "aipw", "difference")
                )
                cells = [f"{width / plain:.2f} ({1 - (width / plain) ** 2:z.0%})" for width in own]
                widths.append([name, f"{explained:z.0%}", n, *cells])
    sizes = " and ".join(f"{count} trials at n = {n}" for n, count in REPLICATIONS.items())
    errors = " and ".join(f"{100 * (0.95 * 0.05 / count) ** 0.5:.1f}" for count in REPLICATIONS.values())
    return (
        f"Each trial tosses a fair coin for units with {COVARIATES} normal covariates, of which two bear on the "
        f"outcome. The truth is the unadjusted estimate from {POPULATION:,} units. There are {sizes}, so the Monte "
        f"Carlo errors of the 95% intervals' coverage are {errors} points. "
        "Rows of one size share their random numbers, so their errors go together. A trial gives no estimate if "
        "an arm's follow-up stops short of the horizon, or if a ratio is not finite.\n\n"
        + table(["Outcome", "Scale", "n", "`model`", "`aipw`", "`ancova`", "`difference`", "No estimate"], coverage)
        + "\n\nThe next table gives the mean width on the difference scale, as a share of the unadjusted width in the "
        "same trials. In brackets are the units saved at equal width, which is one less the square of that share.\n\n"
        + table(["Outcome", "Variance explained", "n", "`model`", "`aipw`"], widths)
    )
