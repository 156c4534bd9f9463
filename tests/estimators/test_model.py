"""Hard cases for the models, and what must never change an answer, through the public interface."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import ace_py as ace

both_models = pytest.mark.parametrize("model", ["joint", "paper"])
ARMS = np.array(["control", "treatment"])


def people(n, columns=2, seed=0):
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(n, columns))).add_prefix("x")
    return frame.assign(id=[f"p{row}" for row in range(n)])


def outcomes(pool, seed=0):
    """Each id's outcome under each arm. The effect is 1 + x0 / 2."""
    control = np.sin(pool.x0.to_numpy()) + np.random.default_rng(seed).normal(0, 0.3, len(pool))
    return pd.DataFrame({"control": control, "treatment": control + 1 + pool.x0.to_numpy() / 2}, index=pool.id)


def run(pool, truth, n=24, seed=1, **design):
    study, chosen = ace.Study(ace.Design("pool", **design), pool=pool, seed=seed), []
    for _ in range(n):
        ((unit, arm, _),) = study.ask().to_numpy()
        study.tell({"id": [unit], "outcome": [truth.at[unit, arm]]})
        chosen.append((unit, arm))
    return study, chosen


def piloted(pool, y, scenario="pool", arms=None, **design):
    """A study whose first units were run already, in alternate arms."""
    study = ace.Study(ace.Design(scenario, **design), pool=pool, seed=1)
    arms = ARMS[np.arange(len(y)) % 2] if arms is None else arms
    study.add({"id": list(pool.id[: len(y)]), "arm": list(arms), "outcome": list(y)})
    return study


def numbers(effect):
    return np.array([effect.value, effect.se, effect.lower, effect.upper])


@both_models
def test_noisy_arrivals_from_few_distinct_rows_are_all_assigned(model):
    rng = np.random.default_rng(0)
    study = ace.Study(ace.Design("arrivals", model=model), seed=1)
    for unit in range(40):
        age = 20 + 5 * rng.integers(8)
        arm = study.ask(arrivals={"id": [unit], "age": [age], "sex": [rng.choice(["f", "m"])]}).arm[0]
        study.tell({"id": [unit], "outcome": [age / 10 + (arm == "treatment") + rng.normal()]})
    se = study.unit_effects().se
    assert len(se) == study.estimate().n == 40
    assert (np.isfinite(se) & (se > 0)).all()


@both_models
def test_a_candidate_equal_to_an_observed_row_is_like_its_neighbour(model):
    pool = people(22)
    pool.loc[20, ["x0", "x1"]] = pool.loc[0, ["x0", "x1"]]
    pool.loc[21, ["x0", "x1"]] = pool.loc[0, ["x0", "x1"]] + 1e-9
    # Without any noise the scores are so small that their sixth digit is rounding.
    study = piloted(pool, np.sin(pool.x0[:20]) + np.random.default_rng(0).normal(0, 0.01, 20), model=model)
    for table in (study.scores(), study.unit_effects().set_index("id")[["value", "se"]]):
        np.testing.assert_allclose(table.loc["p20"], table.loc["p21"], rtol=1e-6, atol=1e-6 * table.abs().max().max())


@both_models
@pytest.mark.parametrize("known", [0, 1, 2, 3])
def test_many_covariates_and_tiny_arms_get_a_balanced_random_warm_up(model, known):
    pool, picks = people(60, 25), set()
    for seed in range(4):
        study = ace.Study(ace.Design("pool", model=model, floor=0), pool=pool, seed=seed)
        if known:
            study.add({"id": list(pool.id[:known]), "arm": ["control"] * known, "outcome": list(pool.x0[:known])})
        with pytest.raises(ace.AceError, match=r"No outcome .* arm"):
            study.estimate()
        batch = study.ask(8)  # Added controls do not tilt it.
        assert (batch.arm == "treatment").sum() == 4
        picks.add(tuple(batch.id))
    assert len(picks) == 4


@both_models
def test_one_constant_and_identical_covariates_work(model):
    pool = people(60, 1)
    truth = outcomes(pool)
    alone, chosen = run(pool, truth, model=model)
    constant, same = run(pool.assign(ward=7), truth, model=model)
    assert same == chosen
    np.testing.assert_allclose(numbers(constant.estimate()), numbers(alone.estimate()))
    for study in (alone, run(pool.assign(twin=pool.x0), truth, model=model)[0]):
        assert study.estimate().value == pytest.approx((truth.treatment - truth.control).mean(), abs=0.25)


@both_models
@pytest.mark.parametrize("y", [[0.0] * 12, [0.1] * 12, [1.0, 3.0]])
def test_outcomes_that_show_no_noise_are_not_offered_as_certainty(model, y):
    study = piloted(people(30), y, model=model)
    effect = study.estimate()
    assert np.isfinite(effect.value)
    assert (effect.lower, effect.upper) == (-np.inf, np.inf)
    assert np.isfinite(study.scores().to_numpy()).all()
    assert len(study.ask(12)) == 12


def test_a_single_outcome_gives_finite_scores_and_no_estimate():
    study = piloted(people(30), [2.0])
    assert np.isfinite(study.scores().to_numpy()).all()
    with pytest.raises(ace.AceError, match="'treatment'"):
        study.estimate()


@both_models
@pytest.mark.parametrize(("times", "plus"), [(1e9, 0), (1e-9, 0), (1, 1e9)])
def test_units_of_measure_change_no_choice(model, times, plus):
    pool = people(80)
    truth = (outcomes(pool) * 2**20).round() / 2**20  # Adding 1e9 then loses no digits.
    study, chosen = run(pool, truth, model=model)
    other, same = run(pool.assign(x1=1000 * pool.x1 + 50), times * truth + plus, model=model)
    assert same == chosen
    np.testing.assert_allclose(numbers(other.estimate()), times * numbers(study.estimate()), rtol=1e-4)


@both_models
def test_one_huge_outcome_leaves_an_interval_that_covers(model):
    pool, misses = people(60), 0
    for place in range(40):
        y = pool.x0[:40].to_numpy().copy()
        y[place] = 1e6
        study = piloted(pool, y, model=model)
        misses += not study.estimate().lower < 0 < study.estimate().upper
    assert misses <= 5  # A sound interval misses more often with a chance of 0.014.
    assert len(study.ask(3)) == 3


@pytest.mark.slow
def test_heavy_skew_with_many_zeros_is_covered():
    (record,) = ace.simulate("skewed", "arrivals", methods="ace", n=40, replications=150, seed=1, jobs=1).records()
    assert record["coverage"] >= 0.9


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("propensity", [0.9, 0.02])
def test_the_warm_up_goes_on_until_both_arms_have_data(propensity, known):
    pool, rng = people(600).assign(e=propensity), np.random.default_rng(4)
    design = ace.Design("observed", covariates=["x0", "x1"], propensity="e" if known else None)
    study, arms = ace.Study(design, pool=pool, seed=1), []
    while study.engine.fit is None:
        counts = np.bincount(arms, minlength=2)
        unit, arms = study.ask().id[0], [*arms, int(rng.random() < propensity)]
        study.tell({"id": [unit], "arm": [ARMS[arms[-1]]], "outcome": [rng.normal()]})
    assert counts.min() >= 2
    assert np.isfinite(numbers(study.estimate())).all()


def test_impossible_propensities_and_zero_weights_are_named():
    pool = people(10).assign(e=0.02, w=0.0)
    with pytest.raises(ace.AceError, match="p3"):
        ace.Study(ace.Design("observed", propensity="e"), pool=pool.assign(e=np.where(pool.id == "p3", 1.3, 0.5)))
    with pytest.raises(ace.AceError, match="'truncated'"):
        ace.Study(ace.Design("observed", propensity="e", estimand="truncated"), pool=pool)
    with pytest.raises(ace.AceError, match="'w'"):
        ace.Study(ace.Design("pool", weights="w"), pool=pool)


@both_models
def test_tied_candidates_are_chosen_by_the_seed(model):
    pool = people(60, 1).assign(x0=1.0)

    def pick(seed):
        study = ace.Study(ace.Design("pool", model=model), pool=pool, seed=seed)
        study.add({"id": list(pool.id[:12]), "arm": list(ARMS) * 6, "outcome": list(range(12))})
        return study.ask().id[0]

    assert len({pick(seed) for seed in range(8)}) >= 5
    assert pick(3) == pick(3)


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.sampled_from(["joint", "paper"]))
def test_row_order_and_units_change_nothing_and_swapping_the_arms_negates(seed, model):
    pool, rng = people(40, seed=seed), np.random.default_rng(seed)
    arms = ARMS[np.arange(24) % 2]
    y = outcomes(pool, seed).to_numpy()[np.arange(24), np.arange(24) % 2]
    study = piloted(pool, y, model=model)
    expected = numbers(study.estimate())

    shuffled = ace.Study(
        ace.Design("pool", model=model), pool=pool.assign(x0=5 - 30 * pool.x0).iloc[rng.permutation(40)]
    )
    shuffled.add(pd.DataFrame({"id": pool.id[:24], "arm": arms, "outcome": y}).iloc[rng.permutation(24)])
    np.testing.assert_allclose(numbers(shuffled.estimate()), expected, rtol=1e-5)
    np.testing.assert_allclose(shuffled.scores().loc[study.scores().index], study.scores(), rtol=1e-3, atol=1e-9)

    swapped = piloted(pool, y, arms=arms[::-1], model=model).estimate()
    np.testing.assert_allclose([-swapped.value, swapped.se, -swapped.upper, -swapped.lower], expected, rtol=1e-5)


def test_a_missing_covariate_is_imputed_and_flagged():
    pool = people(80)
    gap = np.arange(80) % 8 < 2
    treated = np.arange(64) % 2
    y = np.random.default_rng(0).normal(0, 0.1, 64) + 3 * gap[:64] * treated
    effects = piloted(pool.assign(x1=pool.x1.mask(gap)), y).unit_effects().value
    np.testing.assert_allclose(effects, 3 * gap, atol=0.4)


@pytest.mark.parametrize(
    ("estimand", "weight"),
    [
        ("ate", lambda e: 1 + 0 * e),
        ("att", lambda e: e),
        ("ato", lambda e: e * (1 - e)),
        ("truncated", lambda e: (e > 0.2) & (e < 0.8)),
        ("matching", lambda e: np.minimum(e, 1 - e)),
    ],
)
def test_each_estimand_is_its_weighted_mean_of_the_unit_effects(estimand, weight):
    pool = people(50)
    pool = pool.assign(e=1 / (1 + np.exp(-2 * pool.x0)), w=np.arange(50) % 3)
    y = outcomes(pool).to_numpy()[np.arange(30), np.arange(30) % 2]
    study = piloted(
        pool,
        y,
        "observed",
        estimand=estimand,
        trim=0.2 if estimand == "truncated" else None,
        propensity="e",
        weights="w",
    )
    expected = np.average(study.unit_effects().value, weights=weight(pool.e) * pool.w)
    assert study.estimate().value == pytest.approx(expected)
