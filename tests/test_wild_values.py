"""One mistyped covariate value."""

import numpy as np
import pandas as pd
import pytest

import ace_py as ace
from ace_py.maths.scaling import fences


def run(scenario, typo_at, times, n=80, **settings):
    """The effect is 1, and the weight confounds an observed arm."""
    rng, design = np.random.default_rng(0), ace.Design(scenario, **settings)
    weight, noise = rng.normal(75, 12, (2, 400))
    natural = rng.random(400) < 1 / (1 + np.exp((75 - weight) / 12))
    people = pd.DataFrame({"id": range(400), "weight": weight * np.where(np.arange(400) == typo_at, times, 1)})
    study = ace.Study(design, pool=people if design.chooses else None, seed=1)
    for start in range(0, n, 4):
        batch = study.ask(4) if design.chooses else study.ask(arrivals=people[start : start + 4])
        rows = batch.id.astype(int).to_numpy()
        treated = (batch.arm == "treatment").to_numpy() if design.assigns else natural[rows]
        outcome = weight[rows] / 4 + treated + noise[rows] / 24
        study.tell({"id": rows, "arm": np.where(treated, "treatment", "control"), "outcome": outcome})
    return study


@pytest.mark.parametrize(("typo_at", "times"), [(1, 1e3), (41, 1e6)])
@pytest.mark.parametrize(
    ("scenario", "settings"),
    [
        ("arrivals", {}),
        ("pool", {"method": "atkinson"}),
        ("observed", {}),
        ("observed", {"estimand": "atte", "model": "paper"}),
        ("bandit", {"better": "higher", "model": "linear"}),
    ],
    ids=str,
)
def test_every_estimate_is_about_as_good_as_without_it(scenario, settings, typo_at, times):
    clean, study = run(scenario, 0, 1, **settings).estimates(), run(scenario, typo_at, times, **settings)
    found = study.estimates()
    # A bandit's standard error differs twofold from one run to the next.
    assert (found.se < (3 if scenario == "bandit" else 1.5) * clean.se).all()
    assert ((found.value - 1).abs() < 3 * found.se).all()
    assert study.verify()


def test_it_is_missing_in_the_studys_own_unit_but_a_new_extreme_is_not_passed_off_as_average():
    study = run("arrivals", 41, 1e3)
    assert study.unit_effects().se[41] == pytest.approx(study.unit_effects({"weight": [np.nan]}).se[0])
    assert study.unit_effects({"weight": [7500]}).se[0] > 5


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, shape: rng.normal(size=shape),
        lambda rng, shape: rng.lognormal(size=shape),
        lambda rng, shape: 1.0 * rng.poisson(0.1, shape),
        lambda rng, shape: rng.exponential(size=shape) * (rng.random(shape) < 0.2),
    ],
    ids=["normal", "log-normal", "rare counts", "mostly zero"],
)
@pytest.mark.parametrize("n", [30, 1000])
def test_ordinary_columns_are_left_whole(draw, n):
    x = draw(np.random.default_rng(0), (n, 300))
    low, high = fences(x)
    assert ((x < low) | (x > high)).any(axis=0).mean() < 0.04


def test_several_wild_values_are_found_on_both_sides_and_among_gaps():
    x = np.random.default_rng(0).normal(70, 10, (200, 2))
    x[:3, 0], x[3, 0], x[50:, 1], x[4, 1] = [71_000, 64_000, 8e7], -700, np.nan, 540
    low, high = fences(x)
    assert np.argwhere((x < low) | (x > high)).tolist() == [[0, 0], [1, 0], [2, 0], [3, 0], [4, 1]]


@pytest.mark.parametrize("batch", [1, 200])
def test_a_site_that_records_grams_is_refused_unless_its_values_are_confirmed(batch):
    kilograms = np.random.default_rng(0).normal(70, 10, 200).round(1)
    table = pd.DataFrame({"id": range(200), "mass": np.where(np.arange(200) < 180, kilograms, 1000 * kilograms)})
    study = ace.Study(ace.Design("arrivals", method="random"), seed=1)
    with pytest.raises(ace.AceError, match=r"'mass'.*two units of measure"):
        [study.ask(arrivals=table[start : start + batch]) for start in range(0, 200, batch)]
    assert len(study.ask(arrivals=table, real=table.mass[180])) == 200


def test_one_mistyped_weight_is_refused():
    pool = {"id": range(300), "x": np.arange(300) % 7, "w": [1500, *np.linspace(0.5, 2, 299)]}
    with pytest.raises(ace.AceError, match=r"row 1, column 'w'.*80% of all the weight"):
        ace.Study(ace.Design("pool", weights="w"), pool=pool)
    assert len(ace.Study(ace.Design("pool", weights="w"), pool=pool, real=1500).ids) == 300
