"""AIPW in cluster trials that are very small or very large."""

import numpy as np
import pandas as pd
import pytest

import ace_py as ace


@pytest.mark.parametrize("seed", [88, 158, 167, 239])
def test_an_arms_mean_lies_within_the_range_of_its_clusters(seed):
    """Unbounded, these studies' adjustments take a rate near 0 or below it."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(16), rng.integers(3, 15, 16))
    n = len(site)
    x, weight = rng.normal(size=n) + rng.normal(size=16)[site], rng.lognormal(0, 1, n)
    exposure = rng.uniform(0.5, 2, n)
    units = pd.DataFrame({"id": range(n), "x": x, "z": rng.normal(size=16)[site], "site": site, "w": weight})
    study = ace.Study(
        ace.Design("arrivals", method="random", cluster="site", weights="w", outcome_type="count"), seed=seed
    )
    arm = study.ask(arrivals=units).arm
    count = rng.poisson(exposure * np.exp(x / 2 + rng.normal(size=16)[site] / 2))
    study.tell({"id": units.id, "outcome": count, "exposure": exposure})
    sums = pd.DataFrame({"events": weight * count, "time": weight * exposure}).groupby([arm.astype(str), site]).sum()
    for name, value in zip(study.design.arms, study.arm_values().value, strict=True):
        own = sums.loc[name]
        assert (own.events / own.time).min() < value < (own.events / own.time).max()
        assert value > 0.45 * own.events.sum() / own.time.sum()
    ratio = study.estimate(estimator="aipw", scale="ratio")
    assert ratio.value == pytest.approx(study.arm_values().value[1] / study.arm_values().value[0])


@pytest.mark.slow
def test_a_look_at_10100_pupils_in_100_schools():
    rng, school = np.random.default_rng(0), np.repeat(np.arange(100), 101)
    design = ace.Design("arrivals", method="random", cluster="school", budget=20_200, interims=[0.5], better="higher")
    study, x = ace.Study(design, seed=1), rng.normal(size=len(school))
    batch = study.ask(arrivals={"id": np.arange(len(x)), "x": x, "school": school})
    y = x + rng.normal(size=100)[school] / 3 + rng.normal(size=len(x)) + (batch.arm == "treatment") / 2
    study.tell({"id": batch.id, "outcome": y})
    assert (study.interim().n, study.interim().decision) == (10_100, "efficacy")
    found, least_squares = study.estimate(), study.estimate(estimator="ancova")
    assert found.value == pytest.approx(least_squares.value, abs=found.se / 4)
    assert found.se == pytest.approx(least_squares.se, rel=0.1)
