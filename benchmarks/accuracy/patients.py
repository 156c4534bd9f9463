"""Visits under loss to follow-up, the effect among compliers, and a policy's value."""

import warnings

import numpy as np

import ace_py as ace
from ace_py.inference.policy import chosen_arms
from benchmarks.markdown import table
from benchmarks.runner import coverage_error, grid, judged, section, sized

UNITS, CORRELATION = 100, 0.8
STUDIES, FITTED = sized(1000), sized(400)
"""The second is the number of studies where each fits a Gaussian process."""
ESTIMATORS = ("model", "aipw", "ancova")


def _enrolled(seed, x, **settings):
    """The study, and whether each unit is treated."""
    study = ace.Study(ace.Design("arrivals", method="random", **settings), seed=seed)
    return study, (study.ask(arrivals={"id": range(UNITS), "x": x}).arm == "treatment").to_numpy()


def _with_loss(seed, follows_visit, binary):
    rng = np.random.default_rng([1, seed])
    x, early, late = rng.normal(size=(3, UNITS))
    visit = 0.3 * x + 0.91**0.5 * early
    outcome = CORRELATION * visit + (1 - CORRELATION**2) ** 0.5 * late
    visit, outcome = 1.0 * (np.array([visit, outcome]) > 0) if binary else (visit, outcome)
    chance, found = rng.random(UNITS), {}
    for name, settings in {"with": {"visits": ["month3"]}, "without": {}}.items():
        study, treated = _enrolled(seed, x, outcome_type="binary" if binary else "continuous", **settings)
        risk = treated * (0.44 * visit if binary else 0.9 * (visit > 0.7)) if follows_visit else 0.2
        told = {"id": range(UNITS), "outcome": np.where(chance < risk, np.nan, outcome), "month3": visit}
        with warnings.catch_warnings(action="ignore", category=ace.AceWarning):
            study.tell(told)
            for estimator in ESTIMATORS:
                found |= judged((estimator, name), study.estimate(estimator=estimator), 0)
    return found


@section("visits", "Earlier visits")
def visits():
    cells = {"Follows the visit": (True, False), "The same, yes or no": (True, True), "At random": (False, False)}
    rows = [
        [name, f"`{estimator}`"]
        + [
            "{:.1%}, {:+.3f}, {:.3f}".format(
                *(found[(estimator, use), key].mean() for key in ("covers", "error", "half-width"))
            )
            for use in ("with", "without")
        ]
        for name, found in grid(_with_loss, cells, FITTED).items()
        for estimator in ESTIMATORS
    ]
    return (
        f"Each of {FITTED} studies randomises {UNITS} units with one covariate and no effect. One visit correlates "
        f"with the outcome at {CORRELATION}, and both have a standard deviation of 1 or are cut at 0 into yes or no. "
        "Either 22% of the treated are lost, all with high visits, or a fifth of all units at random. Each cell gives "
        f"the coverage of the 95% interval (± {coverage_error(FITTED)} points), the bias and the mean half-width.\n\n"
        + table(["Loss", "Estimator", "With `visits`", "Without"], rows)
    )


def _with_refusals(seed, comply, binary):
    rng = np.random.default_rng([2, seed])
    (x, noise), frailty = rng.normal(size=(2, UNITS)), rng.random(UNITS)
    study, treated = _enrolled(seed, x, received="took", outcome_type="binary" if binary else "continuous")
    took = (frailty < 0.1) | (treated & (frailty < 0.1 + comply))
    outcome = rng.random(UNITS) < 0.6 - 0.5 * frailty + 0.3 * took if binary else x - 3 * frailty + noise + took
    study.tell({"id": range(UNITS), "outcome": outcome, "took": took})
    found, truth = {}, 0.3 if binary else 1
    for estimator in ("difference", "ancova"):
        try:
            effect = study.estimate(among="compliers", estimator=estimator)
        except ace.TooFewOutcomes:
            continue
        found |= judged(estimator, effect, truth)
    return found


@section("compliers", "The effect among compliers")
def compliers():
    kinds = {"Continuous": False, "Yes or no": True}
    cells = {(kind, f"{comply:.0%}"): (comply, binary) for kind, binary in kinds.items() for comply in (0.1, 0.6)}
    rows = [
        [
            *name,
            *(
                f"{np.nanmean(found[each, 'covers']):.1%} of {np.isfinite(found[each, 'covers']).sum():,}"
                for each in ("difference", "ancova")
            ),
            f"{np.nanquantile(found['ancova', 'half-width'], 0.5, method='lower'):.2f}",
        ]
        for name, found in grid(_with_refusals, cells, STUDIES).items()
    ]
    return (
        f"Each of {STUDIES:,} studies randomises {UNITS} units. A tenth take the treatment in either arm, and frailer "
        "units, whose outcomes are worse, never take it. Cells give the coverage of the 95% interval "
        f"(± {coverage_error(STUDIES)} points). A study with equal uptake in its arms has no estimate.\n\n"
        + table(["Outcome", "Compliers", "`difference`", "`ancova`", "Median half-width of `ancova`"], rows)
    )


def _with_policy(seed, slope):
    rng = np.random.default_rng([3, seed])
    x, noise = rng.normal(size=(2, UNITS))
    study, treated = _enrolled(seed, x, better="higher")
    study.tell({"id": range(UNITS), "outcome": x + slope * x * treated + noise})
    means, found = study.policy()[["mean_control", "mean_treatment"]].to_numpy(), {}
    for share in (1, 0.2):
        truth = chosen_arms(means, share)[:, 1] @ (slope * x) / UNITS
        found |= judged(share, study.policy_value(share), truth) | {(share, "truth"): truth}
    return found


@section("policy", "A policy's value")
def policy():
    rows = [
        [
            name,
            f"{share:.0%}",
            f"{found[share, 'truth'].mean():.3f}",
            f"{found[share, 'error'].mean():+.3f}",
            f"{found[share, 'covers'].mean():.1%}",
            f"{np.median(found[share, 'half-width']):.3f}",
        ]
        for name, found in grid(_with_policy, {"None": (0,), "0.4 x": (0.4,), "x": (1,)}, FITTED).items()
        for share in (1, 0.2)
    ]
    return (
        f"Each of {FITTED} studies randomises {UNITS} units. The covariate x and the noise are standard normal. The "
        "truth is what the policy that all the units taught really gains among them. The coverage of the 95% interval "
        f"has a Monte Carlo error of {coverage_error(FITTED)} points.\n\n"
        + table(["Effect", "Most treated", "Mean true gain", "Bias", "Coverage", "Median half-width"], rows)
    )
