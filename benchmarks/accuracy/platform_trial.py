"""A platform trial under a time trend, with one arm closed and one added."""

import warnings

import numpy as np
from joblib import Parallel, delayed

import ace_py as ace
from benchmarks.markdown import table

TITLE = "Platform trials"
REPLICATIONS, PERIOD, BATCH = 400, 40, 20
EFFECTS = {"a": 0.0, "b": 0.5, "c": -0.5, "d": 1.0}
ESTIMATORS = ("model", "aipw", "ancova", "difference")


def _trial(seed):
    """For each estimator and contrast: whether its interval covers, and its error."""
    rng, study = np.random.default_rng(seed), ace.Study(ace.Design("arrivals", arms=["a", "b", "c"]), seed=seed)
    for start in range(0, 3 * PERIOD, BATCH):
        if start == PERIOD:
            study.add_arm("d")
        if start == 2 * PERIOD:
            study.close_arm("c")
        ids, (x, z, noise) = np.arange(start, start + BATCH), rng.normal(size=(3, BATCH))
        batch = study.ask(arrivals={"id": ids, "x": x, "z": z})
        trend = ids / PERIOD + (ids >= 1.5 * PERIOD)
        study.tell(batch.assign(outcome=batch.arm.map(EFFECTS) + x + np.sin(2 * z) + trend + noise))
    with warnings.catch_warnings(action="ignore", category=ace.AceWarning):
        found = [study.estimates(estimator=estimator) for estimator in ESTIMATORS]
    truth = np.array(list(EFFECTS.values())[1:])
    return [[(each.lower <= truth) & (truth <= each.upper), each.value - truth] for each in found]


def section():
    covered, error = np.array(Parallel(-1)(map(delayed(_trial), range(REPLICATIONS)))).transpose(2, 1, 3, 0)
    rows = [
        [f"`{estimator}`", *(f"{hits.mean():.1%} ({errors.mean():+.2f})" for hits, errors in zip(*own, strict=True))]
        for estimator, *own in zip(ESTIMATORS, covered, error, strict=True)
    ]
    return (
        f"The default design assigns {3 * PERIOD} arrivals with two covariates, in batches of {BATCH}. Arms a, b and c "
        f"are open at first. Arm d is added after {PERIOD} units, and c is closed after {2 * PERIOD}. Over the study, "
        "all outcomes rise steadily by three standard deviations of the noise, and they jump by one more halfway. Each "
        "cell gives the coverage of the 95% interval, and the bias in those standard deviations. With "
        f"{REPLICATIONS} studies, the coverage's Monte Carlo error is {100 * (0.0475 / REPLICATIONS) ** 0.5:.1f} "
        "points.\n\n" + table(["Estimator", "b - a", "c - a (closed)", "d - a (added)"], rows)
    )
