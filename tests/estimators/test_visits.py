"""Earlier visits predict a missing outcome, for every estimator, and steer nothing."""

import numpy as np
import pandas as pd
import pytest

import ace_py as ace

pytestmark = pytest.mark.filterwarnings("ignore::ace_py.AceWarning")


def trial(n=300, loses=True, **settings):
    """No effect. The treated with a high value at the third month leave."""
    rng = np.random.default_rng(0)
    study = ace.Study(ace.Design("arrivals", method="random", covariates=["sex"], **settings), seed=2)
    people = pd.DataFrame({"id": range(n), "sex": rng.choice(["f", "m"], n), "village": np.arange(n) // 5})
    people["arm"], people["month3"] = study.ask(arrivals=people).arm, rng.normal(size=n)
    people["month6"] = people.month3 + 0.3 * rng.normal(size=n)
    people["outcome"] = people.month6 + 0.3 * rng.normal(size=n)
    if settings.get("outcome_type") == "binary":
        people[["month3", "month6", "outcome"]] = 1.0 * (people[["month3", "month6", "outcome"]] > 0)
    if loses:
        people.loc[(people.arm == "treatment") & (people.month3 > 0.2) & (people.id % 4 > 0), ["month6", "outcome"]] = (
            np.nan
        )
        people.loc[(people.arm == "treatment") & (people.month6 > 0.5) & (people.id % 8 > 0), "outcome"] = np.nan
    study.tell(people[["id", *study.design.endpoints]])
    return study, people


@pytest.mark.parametrize("settings", [{}, {"outcome_type": "binary"}, {"cluster": "village"}])
def test_every_estimator_loses_its_bias(settings):
    study, people = trial(visits=["month3", "month6"], **settings)
    found, without = study.estimates(), trial(**settings)[0].estimates()
    whole = trial(loses=False, **settings)[0].estimate(estimator="difference").value
    assert len(found) == 5
    assert ((found.value - whole).abs() < (without.value - whole).abs() / 3).all()
    assert (found.n == people.outcome.count()).all() and (found.left_out == 0).all()
    assert found.population.str.contains(f"{people.outcome.isna().sum()} predicted from visits").all()


def test_the_difference_is_that_of_regression_imputation():
    study, people = trial(visits="month3")
    means = {}
    for arm, own in people.groupby("arm"):
        seen = own.dropna(subset="outcome")
        means[arm] = np.polyval(np.polyfit(seen.month3, seen.outcome, 1), own.month3).mean()
    assert study.estimate(estimator="difference").value == pytest.approx(means["treatment"] - means["control"])


def test_with_no_outcome_missing_they_change_nothing():
    first, second = (trial(60, False, **settings)[0] for settings in ({}, {"visits": ["month3"]}))
    pd.testing.assert_frame_equal(first.estimates(), second.estimates())


def test_subgroups_ratios_and_arm_values_use_them():
    study = trial(visits=["month3"], outcome_type="binary")[0]
    for found in (study.estimates(by="sex"), study.estimates(scale="odds-ratio"), study.arm_values()):
        assert found.population.str.contains("predicted from visits").all()


def test_a_visit_is_exported_and_amended_and_does_not_hold_up_the_lock():
    study = trial(40, False, visits=["month3", "month6"])[0]
    study.amend(0, {"month3": 7}, "mistyped")
    study.tell(study.ask(arrivals={"id": [99], "sex": ["f"]}).assign(outcome=1))
    study.close()
    assert study.data().month3[0] == 7 and study.verify()


@pytest.mark.parametrize(
    ("scenario", "settings", "words"),
    [
        ("arrivals", {"visits": ["outcome"]}, "twice"),
        ("arrivals", {"visits": ["pain"], "secondary": {"pain": "continuous"}}, "twice"),
        ("arrivals", {"visits": ["a"], "covariates": ["a"]}, "both a covariate"),
        ("arrivals", {"visits": ["a"], "outcome_type": "count"}, "visits would have no effect"),
        ("bandit", {"visits": ["a"], "better": "higher"}, "visits would have no effect"),
        ("observed", {"received": "took"}, "received would have no effect"),
    ],
)
def test_what_cannot_be_honoured_is_refused(scenario, settings, words):
    with pytest.raises(ace.AceError, match=words):
        ace.Design(scenario, **settings)
