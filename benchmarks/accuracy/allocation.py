"""Ratios within strata, cohorts and cluster trials."""

import time

import numpy as np
from joblib import Parallel, delayed

import ace_py as ace
from ace_py.allocation.engine import Engine
from ace_py.data.tables import Units
from ace_py.inference.effects import estimates
from benchmarks.markdown import table
from benchmarks.real_data import ihdp

TITLE = "Ratios, cohorts and clusters"
STRATIFIED, COHORTS, FITTED, DRAWS = 200, 250, 25, 1000
CLUSTER_TRIALS = [(12, "random", 600, 600), (12, "cohort", 600, 600), (60, "random", 600, 50)]
"""Clusters, the method, the trials, and how many of those AIPW is found for."""
CLUSTER_ESTIMATORS = ("model", "difference", "ancova", "aipw")


def _each(function, count, *arguments):
    return np.array(Parallel(-1)(delayed(function)(seed, *arguments) for seed in range(count)), float)


def _covered(design, data, names, truth):
    """For each estimator, whether its interval covers, its half-width and its error; or NaN if it is refused."""
    found = []
    for name in names:
        try:
            (effect,) = estimates(design, data, estimator=name)
            found += [effect.lower <= truth <= effect.upper, (effect.upper - effect.lower) / 2, effect.value - truth]
        except ace.AceError:
            found += [np.nan] * 3
    return found


def _in_sites(seed, method):
    rng = np.random.default_rng([seed, 1])
    site, x = rng.choice(3, 150, p=[0.5, 0.3, 0.2]), rng.normal(size=(150, 3))
    y = site + x[:, 0] + 0.5 * x[:, 1] ** 2 + rng.normal(size=150)
    design = ace.Design("arrivals", method=method, ratio=(1, 2), strata=["site"])
    units = Units(np.column_stack([x, np.eye(3)[site]]), factors=np.array([0, 1, 2, 3, 3, 3]), stratum=site)
    engine = Engine.start(design, seed, units.take(slice(0)))
    data = engine.data
    for start in range(0, 150, 10):
        for decision in engine.decide_all(data.units.append(units.take(slice(start, start + 10))).tolist()):
            data.record(decision.row, y[decision.row] + decision.arm)
    arm = data.arm[:150]
    gaps = [x[(site == s) & (arm == 1), 0].mean() - x[(site == s) & (arm == 0), 0].mean() for s in range(3)]
    stray, surest = np.abs(np.bincount(site, arm - 2 / 3)).max(), np.max(list(data.probabilities.values()))
    return [stray, surest, np.mean(np.square(gaps)), *_covered(design, data, ("model", "aipw", "difference"), 1)[::3]]


def _in_small_strata(seed, method):
    rng = np.random.default_rng([seed, 2])
    site, x = np.concatenate([rng.permutation(30) for _ in range(4)]), rng.normal(size=120)
    y = x + 1.5 * (np.arange(120) < 30) + rng.normal(size=120)
    design = ace.Design("arrivals", method=method, ratio=(1, 2), strata=["site"])
    engine = Engine.start(design, seed, Units(x[:, None], stratum=site))
    for decision in engine.decide_all(range(120)):
        engine.data.record(decision.row, y[decision.row])
    return [
        *engine.data.arm[:120].reshape(4, 30).mean(axis=1),
        *_covered(design, engine.data, ("aipw", "ancova"), 0)[::3],
    ]


def small_strata():
    rows = [
        [method, *(f"{share:.1%}" for share in _each(_in_small_strata, STRATIFIED, method).mean(axis=0))]
        for method in ("ace", "minimisation")
    ]
    return (
        f"Each of {STRATIFIED} studies assigns four arrivals in each of 30 strata, two to treatment for each control. "
        "No arm has any effect, but the outcome of a stratum's first unit is higher by 1.5 times the noise. The table "
        "gives the share treated at each place in a stratum, and the coverage of 95% intervals.\n\n"
        + table(["Method", "First", "Second", "Third", "Fourth", "AIPW", "ANCOVA"], rows)
    )


def stratified():
    rows = []
    for method in ("ace", "minimisation", "blocks"):
        stray, surest, gap, *covers = _each(_in_sites, STRATIFIED, method).T
        shares = [f"{each.mean():.1%}" for each in (stray <= 3, *covers)]
        rows.append(
            [method, shares[0], f"{stray.max():.1f}", f"{surest.max():.2f}", f"{gap.mean() ** 0.5:.2f}", *shares[1:]]
        )
    header = ["Method", "All sites within 3", "Furthest", "Largest logged chance", "Gap", "Model", "AIPW", "Difference"]
    return (
        f"Each of {STRATIFIED} studies assigns 150 arrivals in three sites, two to treatment for each control. The "
        "table shows how far a site's treated count ends from two thirds of its units. The gap is the root mean square "
        "difference between the arms' means of a standard normal covariate within a site. The last three columns are "
        f"the coverage of 95% intervals, with a Monte Carlo error of {100 * (0.0475 / STRATIFIED) ** 0.5:.1f} "
        "points.\n\n" + table(header, rows)
    )


def _cohort(design, seed, units):
    engine = Engine.start(design, seed, units)
    engine.decide_all(range(len(units)))
    return engine.data


def _on_ihdp(seed, problem, number, method):
    design = ace.Design("arrivals", method=method)
    world = problem.world(np.random.default_rng([seed, number]), design, 100)
    data, truth = _cohort(design, seed, world.units), np.diff(world.means.mean(axis=0)).item()
    arm = data.arm[:100]
    for row in range(100):
        data.record(row, world.outcomes[row, arm[row]])
    shares = np.where(arm == 1, 1 / arm.sum(), -1 / (100 - arm.sum()))
    expected = (shares @ world.means[np.arange(100), arm] - truth) ** 2 + shares @ shares
    fitted = _covered(design, data, ("model", "aipw"), truth) if seed < FITTED else [np.nan] * 6
    return [expected, *_covered(design, data, ["difference"], truth), *fitted]


def cohorts():
    problems, rows = {number: ihdp(number) for number in range(1, 9)}, []
    for method in ("cohort", "random"):
        found = np.concatenate([_each(_on_ihdp, COHORTS, each, number, method) for number, each in problems.items()])
        rmse = [
            f"{each.mean() ** 0.5:.3f} ± {each.std() / (4 * each.mean() * len(each)) ** 0.5:.4f}"
            for each in (found[:, 3] ** 2, found[:, 0])
        ]
        rows.append([method, *rmse, *(f"{share:.1%}" for share in np.nanmean(found[:, 1::3], axis=0))])
    design, units = ace.Design("arrivals", method="cohort", ratio=(1, 2)), problems[1].units.take(slice(100))
    treated = np.mean([_cohort(design, seed, units).arm[:100] for seed in range(DRAWS)], axis=0)
    z, seconds = (treated - 2 / 3) / (2 / 9 / DRAWS) ** 0.5, []
    for size in (1000, 10_000):
        many, start = Units(np.random.default_rng(size).normal(size=(size, 25))), time.process_time()
        _cohort(design, 0, many)
        seconds.append(time.process_time() - start)
    return (
        f"100 units of IHDP are assigned at once, {COHORTS} times for each of the files 1 to 8, and the estimate is "
        "the plain difference in means. The second RMSE takes the noise at its known variance of 1 in place of drawing "
        "it. Noise alone gives 0.200. The last three columns are coverage. The model's and AIPW's are from "
        f"{8 * FITTED} of the studies.\n\n"
        + table(["Method", "RMSE", "RMSE, noise averaged out", "Difference", "Model", "AIPW"], rows)
        + f"\n\nOver {DRAWS:,} draws of one such cohort at 2:1, each unit's frequency of treatment differs from its "
        f"logged chance by {(z**2).mean() ** 0.5:.2f} standard errors in root mean square, and by "
        f"{np.abs(z).max():.1f} at most. With 25 covariates, a cohort of 1,000 takes {seconds[0]:.2f} s of CPU time "
        f"and one of 10,000 takes {seconds[1]:.2f} s."
    )


def _null_clusters(seed, count, method, with_aipw):
    rng = np.random.default_rng([seed, count])
    cluster = np.repeat(np.arange(count), 2 + np.round(rng.lognormal(1.5, 0.8, count)).astype(int))
    x = np.column_stack([rng.normal(size=(len(cluster), 2)), rng.normal(size=(count, 2))[cluster]])
    y = x[:, 0] + 0.4 * x[:, 2] + 0.2**0.5 * rng.normal(size=count)[cluster] + 0.8**0.5 * rng.normal(size=len(x))
    design = ace.Design("arrivals", method=method, cluster="school")
    data = _cohort(design, seed, Units(x, cluster=cluster))
    for row, outcome in enumerate(y):
        data.record(row, outcome)
    return [*_covered(design, data, CLUSTER_ESTIMATORS[: 3 + (seed < with_aipw)], 0), *[np.nan] * 3][:12]


def clusters():
    rows = []
    for count, method, trials, with_aipw in CLUSTER_TRIALS:
        found = _each(_null_clusters, trials, count, method, with_aipw)
        figures = zip(1 - np.nanmean(found[:, ::3], axis=0), np.nanmedian(found[:, 1::3], axis=0), strict=True)
        rows.append([count, method, f"{trials:,}", *(f"{share:.1%} ({reach:.2f})" for share, reach in figures)])
    return (
        "In these cluster trials no arm has any effect. Clusters have 2 members plus a log-normal number, 8 in all on "
        "average. There are two covariates of members and two of clusters, and the noise has a within-cluster "
        "correlation of 0.2. Each cell is the share of 95% intervals that exclude zero, with the median half-width. "
        "Near 5%, the Monte Carlo error is 0.9 points. With 60 clusters AIPW is from the first 50 trials, and its "
        "error is 3 points.\n\n" + table(["Clusters", "Method", "Trials", *CLUSTER_ESTIMATORS], rows)
    )


def section():
    return "\n\n".join([stratified(), small_strata(), cohorts(), clusters()])
