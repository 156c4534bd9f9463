"""Covariate values far from the rest are compressed, and never blanked."""

import numpy as np
import pandas as pd
import pytest

import ace_py as ace
from ace_py.gp.scaling import FAR, Compression, Scaling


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


def spending_study(seed, scenario="pool", noise=5):
    """Ten of 1,000 units spend a hundred times what the rest do, and treatment adds a tenth."""
    rng = np.random.default_rng(seed)
    spending = np.append(rng.gamma(4, 10, 990), rng.uniform(3000, 6000, 10))
    y = spending[:, None] * [1, 1.1] + rng.normal(0, noise, (1000, 2))
    study = ace.Study(ace.Design(scenario), pool={"id": range(1000), "before": spending}, seed=seed)
    study.execute(lambda unit, arm: y[unit["id"], int(arm == "treatment")], runs=100, progress=False)
    return study, spending.mean() / 10


@pytest.mark.parametrize("noise", [5, 20])
def test_a_few_very_large_units_are_tried_and_count(noise):
    covered = 0
    for seed in range(6):
        study, truth = spending_study(seed, noise=noise)
        assert np.count_nonzero(study.data().before > 1000) >= 4
        covered += study.estimate().lower < truth < study.estimate().upper
    assert covered >= 5
    assert list(study.hyperparameters()["shared"]["lengthscales"]) == ["before", "rank of before"]


def test_a_heavy_tailed_column_is_given_by_value_and_by_rank():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.exp(3 * rng.standard_normal(500)), rng.standard_normal(500), rng.random(500)])
    x[:50, :2] = np.nan
    scaling = Scaling.of(x, ranks=True)
    value, _, _, rank, gaps = scaling(x).T
    assert np.corrcoef(value[50:], x[50:, 0])[0, 1] == pytest.approx(1)
    assert np.corrcoef(rank[50:], x[50:, 0].argsort().argsort())[0, 1] > 0.99
    assert (gaps == 2 * np.isnan(x[:, 0])).all() and not rank[:50].any()


@pytest.mark.parametrize("outcome_type", ["continuous", "time-to-event"])
def test_one_odd_outcome_among_equal_ones_is_no_certainty(outcome_type):
    """The odd unit is alone in lacking its age, so the model can explain it exactly."""
    rng, odd = np.random.default_rng(0), np.arange(30) == 3
    units = {"id": range(30), "age": np.where(odd, np.nan, rng.uniform(20, 80, 30)), "dose": rng.random(30)}
    timed = {"horizon": 2} if outcome_type == "time-to-event" else {}
    study = ace.Study(ace.Design("arrivals", method="blocks", outcome_type=outcome_type, **timed), seed=1)
    study.ask(arrivals=units)
    study.tell({"id": range(30), "outcome": np.where(odd, 1.0, 2.0)} | ({"event": 1 * odd} if timed else {}))
    assert study.estimate().se >= 1 / 15


@pytest.mark.parametrize("scenario", ["pool", "arrivals"])
def test_an_embedding_is_taken_wherever_the_work_is_not_cubic(scenario):
    rng = np.random.default_rng(0)
    topics = rng.standard_normal((60, 3))
    x = pd.DataFrame(topics @ rng.standard_normal((3, 1200))).add_prefix("x").assign(id=range(60))

    def first_units(**settings):
        study = ace.Study(ace.Design(scenario, **settings), pool=x if scenario == "pool" else None, seed=1)
        return study, study.ask(30) if scenario == "pool" else study.ask(arrivals=x[:30])

    study, given = first_units()
    study.tell({"id": given.id, "outcome": 5 * topics[given.id, 0] + (given.arm == "treatment")})
    assert study.estimate().value == pytest.approx(1, abs=0.2)
    assert study.estimate().se < study.estimate(estimator="difference").se / 5
    with pytest.raises(ace.AceError, match="1,200 is past the limit of 1,000"):
        first_units(method="atkinson")


def costly_trial(slip=1, population=None):
    """The outcome follows a skewed cost, and treatment saves 30% of it. The last outcome is awaited."""
    rng = np.random.default_rng(0)
    cost = np.exp(rng.normal(6, 1.5, 150))
    units = {"id": range(150), "before": cost * np.append(np.ones(149), slip)}
    study = ace.Study(ace.Design("arrivals", method="blocks"), population=population, seed=1)
    treated = (study.ask(arrivals=units).arm == "treatment").to_numpy()
    study.tell({"id": range(149), "outcome": (cost * (1 - 0.3 * treated) + rng.normal(0, 200, 150))[:149]})
    return study, cost


@pytest.mark.parametrize("estimator", ["model", "aipw"])
def test_a_slip_in_a_unit_without_an_outcome_gives_no_false_interval(estimator):
    study, cost = costly_trial(slip=10_000)
    effect = study.estimate(estimator=estimator)
    assert effect.lower < -0.3 * cost.mean() < effect.upper
    assert estimator == "model" or abs(effect.value + 0.3 * cost.mean()) < 150


def test_effects_do_not_flatten_beyond_the_largest_unit():
    study, cost = costly_trial()
    far = {"id": ["a", "b"], "before": [2 * cost.max(), 5 * cost.max()]}
    effects, truth = study.unit_effects(far), -0.3 * np.array(far["before"])
    assert (effects.lower < truth).all() and (truth < effects.upper).all()
    effect = costly_trial(population=far)[0].estimate()
    assert effect.lower < truth.mean() < effect.upper
