"""An interval covers what its label names."""

import numpy as np
import pandas as pd
import pytest

import ace_py as ace


def subgroup_study(population=False, **settings):
    """The effect is 4 in the quarter that has weight, and -1 in the rest."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(240), "x": np.arange(240) % 4})
    inside = 1.0 * (people.x == 3)
    study = ace.Study(
        ace.Design("arrivals", covariates=["x"], **settings),
        population=people[inside > 0] if population else None,
        seed=1,
    )
    treated = study.ask(arrivals=people.assign(w=inside)).arm == "treatment"
    study.tell({"id": people.id, "outcome": treated * (5 * inside - 1) + rng.normal(0, 0.5, 240)})
    return study


@pytest.mark.parametrize("settings", [{"weights": "w"}, {"estimand": "atte", "propensity": "w"}], ids=str)
def test_every_estimator_has_the_studys_weights_or_is_refused(settings):
    study = subgroup_study(**settings)
    found = study.estimates()
    assert list(found.estimator) == ["model", "aipw", "sequence"]
    assert set(found.estimand) == {settings.get("estimand", "ate")}
    assert ((found.lower < 4) & (found.upper > 4) & (found.lower > 1)).all()
    assert np.diff(study.arm_values().value)[0] == pytest.approx(found.value[1])
    for estimator in ("difference", "ancova"):
        with pytest.raises(ace.AceError, match="cannot honour"):
            study.estimate(estimator=estimator)


def test_only_the_model_speaks_for_a_given_population():
    study = subgroup_study(population=True)
    assert list(study.estimates().estimator) == ["model"]
    assert study.estimate().value == pytest.approx(4, abs=0.4)
    with pytest.raises(ace.AceError, match="population"):
        study.estimate(estimator="aipw")


@pytest.mark.slow
def test_the_papers_model_covers():
    problem = ace.Problem(lambda rng, n: rng.normal(size=(n, 1)), lambda x: np.c_[x, x + 1], 1.0)
    options = {"methods": "random", "model": "paper", "n": 40, "replications": 200, "seed": 1, "jobs": 1}
    (record,) = ace.simulate(problem, "arrivals", **options).records()
    assert record["coverage"] >= 0.93
    assert record["half_width"] < 2.8 * record["rmse"]


def late_study(seed, delays, n=70):
    """Outcomes rise with time, and no arm has any effect. Each arm's come so many arrivals late."""
    rng, study = (
        np.random.default_rng(seed),
        ace.Study(ace.Design("arrivals", method="random", covariates=[]), seed=seed),
    )
    due = {}
    for start in range(0, n, 5):
        for id, arm, _ in study.ask(5).to_numpy():
            due.setdefault(start + delays[arm == "treatment"], []).append((id, start / 10 + rng.normal()))
        if start in due:
            study.tell(pd.DataFrame(due[start], columns=["id", "outcome"]))
    return study


@pytest.mark.slow
def test_outcomes_that_come_late_in_one_arm_make_no_effect():
    studies = [late_study(seed, (0, 30)) for seed in range(40)]
    tests = [study.randomisation_test(19) for study in studies]
    assert sum(test.p_value <= 0.05 for test in tests) <= 5
    assert not any(test.exact for test in tests)
    assert [test.n for test in tests] == [study.status().outcomes for study in studies]
    for estimator in ("model", "difference"):
        effects = [study.estimate(estimator=estimator) for study in studies]
        assert sum(effect.lower < 0 < effect.upper for effect in effects) >= 35


def test_the_randomisation_test_is_not_exact_while_one_arms_outcomes_lag():
    assert not late_study(0, (0, 30)).randomisation_test(3).exact


def test_outcomes_that_are_equally_late_are_all_used_and_the_test_is_exact():
    test = late_study(0, (30, 30)).randomisation_test(3)
    assert (test.n, test.left_out, test.exact) == (40, 0, True)


def test_the_randomisation_test_is_not_exact_with_losses_that_follow_the_arm():
    study = ace.Study(ace.Design("arrivals", method="random", covariates=[]), seed=1)
    batch = study.ask(120)
    kept = batch[(batch.arm == "control") | (batch.index % 2 == 0)]
    study.tell(kept.assign(outcome=np.sin(kept.index)))
    with pytest.warns(ace.AceWarning, match="more outcomes are missing in one arm"):
        assert not study.randomisation_test(3).exact


def test_a_linear_bandits_chances_lie_between_0_and_1_and_keep_their_order():
    rng = np.random.default_rng(0)
    study = ace.Study(ace.Design("bandit", model="linear", outcome_type="binary", better="higher"), seed=1)
    x = rng.normal(size=200)
    treated = study.ask(arrivals={"id": range(200), "x": x}).arm == "treatment"
    study.tell({"id": range(200), "outcome": 1.0 * (x + treated + rng.normal(0, 0.5, 200) > 0.5)})
    policy = study.policy({"x": [-4, 0, 4]})
    means = policy[["mean_control", "mean_treatment"]].to_numpy()
    assert ((means >= 0) & (means <= 1)).all()
    assert (np.diff(means, axis=0) > 0).all()


def risky_study(batch=40, **settings):
    """Treatment raises a risk that rises steeply with x, so each arm's outcome is in most doubt at a different x."""
    rng = np.random.default_rng(0)
    study = ace.Study(ace.Design("arrivals", outcome_type="binary", secondary={"z": "continuous"}, **settings), seed=1)
    for start in range(0, 120, batch):
        x = rng.normal(size=batch)
        asked = study.ask(arrivals={"id": range(start, start + batch), "x": x})
        study.tell(asked.assign(outcome=3 * x + 4 * (asked.arm == "treatment") > 2 + rng.normal(size=batch), z=x))
    return study


@pytest.mark.parametrize("outcome", [None, "z"])
def test_least_squares_is_not_offered_where_arms_followed_the_predicted_risks(outcome):
    study = risky_study(method="neyman")
    assert study.data().groupby("arm").x.mean().diff().iloc[1] < -0.3
    assert set(study.estimates(outcome=outcome).estimator) == {"model", "aipw", "sequence"}
    with pytest.warns(ace.AceWarning, match="predicted risks.*'difference' may be biased"):
        study.estimate(estimator="difference", outcome=outcome)


@pytest.mark.filterwarnings("error::ace_py.AceWarning")
@pytest.mark.parametrize("settings", [{}, {"method": "minimisation"}, {"method": "neyman", "batch": 120}], ids=str)
def test_least_squares_is_offered_where_arms_did_not_follow_them(settings):
    study = risky_study(**settings)
    assert {"difference", "ancova"} <= set(study.estimates().estimator)
    assert abs(study.estimate(estimator="difference", outcome="z").value) < 0.15
