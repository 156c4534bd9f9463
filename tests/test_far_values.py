"""Covariate values far from the rest are compressed, and never blanked."""

import numpy as np
import pandas as pd
import pytest

import ace_py as ace
from ace_py.gp.scaling import FAR, Compression


def run(scenario, typo_at, times, n=80, **settings):
    """The effect is 1, and the weight confounds an observed arm."""
    rng, design = np.random.default_rng(0), ace.Design(scenario, **settings)
    weight, noise = rng.normal(75, 12, 400), rng.normal(size=400)
    natural = rng.random(400) < 1 / (1 + np.exp((75 - weight) / 12))
    people = pd.DataFrame({"id": range(400), "weight": weight * np.where(np.arange(400) == typo_at, times, 1)})
    study = ace.Study(design, pool=people if design.chooses else None, seed=1)
    for start in range(0, n, 4):
        batch = study.ask(4) if design.chooses else study.ask(arrivals=people[start : start + 4])
        rows = batch.id.astype(int).to_numpy()
        treated = (batch.arm == "treatment").to_numpy() if design.assigns else natural[rows]
        outcome = weight[rows] / 8 + treated + noise[rows]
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
def test_one_slip_leaves_the_estimate_about_as_good(scenario, settings, typo_at, times):
    clean, study = run(scenario, 0, 1, **settings).estimate(), run(scenario, typo_at, times, **settings)
    found = study.estimate()
    # A bandit's standard error differs twofold from one run to the next.
    assert found.se < (3 if scenario == "bandit" else 1.5) * clean.se
    assert abs(found.value - 1) < 3 * found.se
    assert found.n == 80
    assert f"(unit {typo_at})" in study.status().wild
    assert study.verify()


def test_compression_keeps_the_order_the_gaps_and_the_ordinary_values():
    x = np.column_stack([[*range(1, 10), 1e3, 1e6, -1e3], [0] * 11 + [1], [np.nan] * 11 + [5]]).astype(float)
    found = Compression.of(x)(x)
    spread = 5.5 / 1.349
    edge = 5.5 + 3 * spread
    assert found[9, 0] == pytest.approx(edge + spread * np.log1p(np.log1p((1e3 - edge) / spread)))
    assert (found[:, 0].argsort() == x[:, 0].argsort()).all()
    np.testing.assert_array_equal(found[:9], x[:9])
    np.testing.assert_array_equal(found[:, 1:], x[:, 1:])


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, shape: rng.normal(size=shape),
        lambda rng, shape: rng.gamma(1, size=shape),
        lambda rng, shape: 1.0 * rng.poisson(0.1, shape),
        lambda rng, shape: rng.exponential(size=shape) * (rng.random(shape) < 0.2),
    ],
    ids=["normal", "exponential", "rare counts", "mostly zero"],
)
@pytest.mark.parametrize("n", [30, 1000])
def test_ordinary_columns_have_no_value_that_is_called_a_slip(draw, n):
    x = draw(np.random.default_rng(0), (n, 300))
    assert (Compression.of(x, FAR)(x) != x).any(axis=0).mean() < 0.04
