import numpy as np
import pytest
from numpy.testing import assert_allclose

import ace_py as ace
from ace_py.allocation.engine import Engine
from ace_py.data.tables import Units

ARMS = ["a", "b", "c"]


def bandit(seed=1, **settings):
    return ace.Study(ace.Design("bandit", **{"better": "higher", **settings}), seed=seed)


def run(n, outcome, seed=0, **settings):
    engine = Engine.start(ace.Design("bandit", **{"better": "higher", **settings}), seed, Units(np.empty((n, 0))))
    rng = np.random.default_rng(seed)
    for row in range(n):
        arm = engine.decide(row).arm
        engine.data.record(row, outcome(arm, engine.data.outcome_counts[arm], rng))
    return engine.data


def noisy(arm, seen, rng):
    return rng.normal(0.5 * arm)


@pytest.mark.parametrize("method", ["thompson", "ucb", "epsilon-greedy", "exploration", "uniform"])
def test_logged_probabilities_match_the_frequencies_seen(method):
    records = run(1500, noisy, method=method, arms=ARMS)
    chances = records.runs.probability
    assert (np.abs(records.arm_counts - chances.sum(axis=0)) < 3.5 * np.sqrt((chances * (1 - chances)).sum(0))).all()
    assert (chances.min(axis=1) >= 0.4 / 3 * np.arange(1, 1501) ** -0.4 - 1e-12).all()


def test_the_warm_up_gives_each_arm_two_units():
    assert run(6, noisy, arms=ARMS, floor=0).arm_counts.tolist() == [2, 2, 2]


@pytest.mark.parametrize("method", ["thompson", "ucb"])
@pytest.mark.parametrize("first", [(0.0, 0.0), (-3.0, -3.01)])
def test_bad_first_outcomes_starve_an_arm_only_under_the_plain_rule(method, first):
    def outcome(arm, seen, rng):
        return first[seen] if arm == 1 and seen < 2 else rng.normal(1 + arm)

    assert run(200, outcome, method=method, model="paper", alpha=1, floor=0).arm_counts[1] == 2
    assert all(run(1500, outcome, seed, method=method).runs.arm[-100:].mean() > 0.8 for seed in range(2))


@pytest.mark.parametrize("outcome_type", ["continuous", "binary"])
def test_lower_is_better_mirrors_higher(outcome_type):
    def outcome(arm, seen, rng):
        return float(rng.random() < 0.3 + 0.4 * arm)

    higher = run(150, outcome, outcome_type=outcome_type)
    lower = run(150, lambda *unit: 1 - outcome(*unit), outcome_type=outcome_type, better="lower")
    assert higher.runs.arm.tolist() == lower.runs.arm.tolist()
    assert higher.runs.arm.mean() > 0.7


def test_a_batch_without_outcomes_is_a_randomised_trial():
    assert_allclose(bandit(arms=ARMS).ask(60)["probability"][20:], 1 / 3)


@pytest.mark.parametrize("covariates", [False, True])
def test_pending_units_leave_thompson_alone_and_spread_ucb(covariates):
    def batch(method):
        study = bandit(method=method, floor=0)

        def ask(start, n):
            return study.ask(arrivals={"id": list(range(start, start + n)), **({"x": [1.0] * n} if covariates else {})})

        first = ask(0, 8)
        study.tell({"id": first["id"], "outcome": first.groupby("arm").cumcount() % 2 + 0.2 * (first["arm"] > "d")})
        return ask(8, 40)

    thompson = batch("thompson")
    assert np.ptp(np.where(thompson["arm"] == "control", thompson["probability"], 1 - thompson["probability"])) < 1e-9
    assert batch("ucb")["arm"].nunique() == 2


@pytest.mark.parametrize(("model", "method"), [("joint", "thompson"), ("joint", "ucb"), ("linear", "thompson")])
@pytest.mark.parametrize("better", ["higher", "lower"])
def test_a_contextual_bandit_learns_who_needs_which_arm(model, method, better):
    rng, study = np.random.default_rng(0), bandit(model=model, method=method, arms=ARMS, better=better)
    sign = 1 if better == "higher" else -1
    for start in range(0, 120, 20):
        x = rng.uniform(-1, 1, 20)
        batch = study.ask(arrivals={"id": list(range(start, start + 20)), "x": x})
        gain = np.select([batch["arm"] == "a", batch["arm"] == "c"], [-x, x], -1)
        study.tell({"id": batch["id"], "outcome": sign * gain + 0.1 * rng.normal(size=20)})
    assert (gain == np.abs(x)).mean() >= 0.75
    assert study.policy({"id": [1000, 1001], "x": [-0.8, 0.8]})["arm"].tolist() == ["a", "c"]
    assert study.arm_beliefs().chance_best[1] < 0.05
    assert study.verify()


@pytest.mark.parametrize("outcome_type", ["continuous", "binary"])
def test_a_study_without_covariates_reports_its_beliefs(outcome_type):
    rng, study = np.random.default_rng(0), bandit(outcome_type=outcome_type, better="lower")
    with pytest.raises(ace.AceError, match="2 outcomes in each arm"):
        study.arm_beliefs()
    batch = study.ask(200)
    study.tell({"id": batch["id"], "outcome": 1.0 * (rng.random(200) < np.where(batch["arm"] == "control", 0.6, 0.2))})
    beliefs = study.arm_beliefs()
    arms = study.data().groupby("arm", observed=True).outcome
    reach = 1.96 * arms.sem().to_numpy()
    assert_allclose([beliefs.lower, beliefs.upper], [arms.mean() - reach, arms.mean() + reach], atol=0.02)
    assert beliefs.chance_best[1] > 0.99
    assert_allclose(np.trapezoid(beliefs.density, beliefs.grid), 1, atol=1e-3)
    assert set(study.policy()["arm"]) == {"treatment"}
    assert study.estimate().estimator == "aipw"


@pytest.mark.parametrize(("setting", "value"), [("weights", "w"), ("estimand", "ato")])
def test_weights_that_the_estimate_would_ignore_are_refused(setting, value):
    with pytest.raises(ace.AceError, match=f"unweighted.*{setting}"):
        bandit(**{setting: value})


def test_beliefs_that_need_the_logged_chances_are_refused_without_a_floor():
    study = bandit(model="linear", floor=0)
    study.tell(study.ask(arrivals={"id": range(20), "x": np.arange(20) % 7}).assign(outcome=np.arange(20) % 3))
    with pytest.raises(ace.AceError, match="floor=0"):
        study.arm_beliefs()
