"""Closing and adding arms, and locking a study."""

import numpy as np
import pandas as pd
import pytest

import ace_py as ace
from tests.study.test_corrections import cli

pytestmark = pytest.mark.filterwarnings("ignore::ace_py.AceWarning")

ARMS = ["a", "b", "c"]
EFFECTS = {"a": 0.0, "b": 1.0, "c": -1.0, "d": 2.0}


def enrol(study, count, level=0.0, **settings):
    """`level` is what time adds to every outcome."""
    start = len(study.data())
    rng = np.random.default_rng(start)
    people = {"id": range(start, start + count), "x": rng.normal(size=count), "sex": rng.choice(["f", "m"], count)}
    batch = study.ask(count) if study.design.chooses else study.ask(arrivals=people)
    study.tell(batch.assign(outcome=level + batch.arm.map(EFFECTS) + 0.3 * rng.normal(size=count)))
    return batch


def platform(scenario="arrivals", path=None, **settings):
    pool = {"id": range(150), "x": np.sin(np.arange(150.0))} if scenario == "pool" else None
    study = ace.Study(ace.Design(scenario, arms=ARMS, **settings), pool=pool, seed=1, path=path)
    enrol(study, 30)
    study.close_arm("C", "harmful")
    second = enrol(study, 24, level=10)
    study.add_arm("d", "new drug")
    return study, second, pd.concat([enrol(study, 24, level=20), enrol(study, 12, level=20)])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"scenario": "pool"},
        {"method": "minimisation"},
        {"method": "atkinson"},
        {"method": "random"},
        {"scenario": "bandit", "better": "lower", "model": "linear"},
        {"scenario": "bandit", "better": "lower"},
    ],
    ids=str,
)
def test_a_closed_arm_gets_nobody_and_a_new_one_gets_its_share(settings, path):
    _, second, third = platform(path=path, **settings)
    assert set(second.arm) == {"a", "b"} and set(third.arm) == {"a", "b", "d"}
    assert "better" in settings or 5 <= (third.arm == "d").sum() <= 19
    again = ace.Study.open(path)
    assert again.design.arms == ("a", "b", "c", "d")
    assert again.verify().recomputed == 90
    log = again.log().query("event == 'assign'")
    assert not log.probability_c[30:].any() and not log.probability_d[:54].any()


@pytest.fixture(scope="module")
def changed():
    return platform()[0]


@pytest.mark.parametrize("estimator", ["model", "aipw", "difference", "ancova"])
def test_each_comparison_uses_only_concurrent_units(changed, estimator):
    data = changed.data()
    for arm, periods in {"b": [1, 2, 3], "c": [1], "d": [3]}.items():
        effect = changed.estimate(f"{arm} - a", estimator=estimator)
        assert effect.n == (data.period.isin(periods) & data.arm.isin(["a", arm])).sum()
        assert effect.value == pytest.approx(EFFECTS[arm], abs=0.5)
        assert effect.se < 0.3
    with pytest.raises(ace.AceError, match="never open together"):
        changed.estimate("d - c", estimator=estimator)


def test_the_difference_is_that_of_a_regression_on_arm_and_period(changed):
    data = changed.data().query("arm in ['a', 'b']")
    terms = np.column_stack([data.arm == "b", pd.get_dummies(data.period)]).astype(float)
    expected = np.linalg.lstsq(terms, data.outcome.to_numpy())[0][0]
    assert changed.estimate("b - a", estimator="difference").value == pytest.approx(expected)


def test_answers_about_all_arms_are_about_the_open_ones(changed):
    assert changed.arm_values().contrast.tolist() == ["a", "b", "d"]
    assert set(changed.policy(better="lower").arm) == {"a"}
    assert set(changed.unit_effects().contrast) == {"b - a", "d - a"}
    assert set(changed.estimates(by="sex").contrast) == {"b - a", "c - a", "d - a"}
    assert "Closed arms: c." in str(changed.status(width=0.1))


def test_a_new_arm_holds_up_no_other_estimate(path):
    study = ace.Study(ace.Design("arrivals", arm_costs={"a": 1, "b": 2}, arms=["a", "b"]), seed=1, path=path)
    enrol(study, 20)
    before = study.estimate(estimator="ancova")
    assert "needs its own" in cli("add-arm", path, "d", status=2)
    cli("add-arm", path, "d", "--cost", 3)
    cli("close-arm", path, "a")
    found = study.estimates(estimator="ancova")
    assert found.value[0] == before.value and np.isnan(found.value[1])
    assert study.design.arm_costs == {"a": 1, "b": 2, "d": 3}
    enrol(study, 20)
    assert study.estimate("d - b").value == pytest.approx(1, abs=0.5)


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda study: study.close_arm("control"), "leave one arm"),
        (lambda study: study.close_arm("placebo"), "Unknown arm"),
        (lambda study: study.add_arm("Control"), "already has"),
        (lambda study: study.add_arm(""), "needs a name"),
        (lambda study: study.add_arm("new", cost=2), "no arm_costs"),
    ],
)
def test_an_impossible_change_is_refused(running, call, problem):
    entries = running.entries
    with pytest.raises(ace.AceError, match=problem):
        call(running)
    assert running.entries == entries and len(running.design.arms) == 2


def test_a_closed_study_is_only_read(running, path, people):
    batch, before = running.ask(2, key="last"), running.estimate()
    cli("close", path, "--reason", "database lock", "--confirm")
    for call in (
        running.ask,
        lambda: running.tell(batch.assign(outcome=1.0)),
        lambda: running.exclude("p1", "late"),
        lambda: running.amend("p1", covariates={"age": 19}, reason="late"),
        lambda: running.extend_pool(people(2, prefix="q")),
        lambda: running.add_arm("new"),
    ):
        with pytest.raises(ace.AceError, match="The study is closed"):
            call()
    assert running.ask(2, key="last").equals(batch)
    assert running.estimate() == before and running.status().closed and running.verify()


def test_censored_times_and_a_secondary_outcome_are_compared_concurrently():
    outcomes = {"outcome_type": "time-to-event", "horizon": 1, "secondary": {"pain": "continuous"}}
    study, rng = (
        ace.Study(ace.Design("arrivals", method="blocks", covariates=[], **outcomes), seed=1),
        np.random.default_rng(0),
    )
    for first, level in ((0, 0), (40, 10), (70, 10)):
        batch = study.ask(arrivals={"id": range(first, first + (30 if first else 40))})
        pain = level + (batch.arm == "new") + 0.1 * rng.normal(size=len(batch))
        study.tell(batch.assign(outcome=2 * rng.exponential(size=len(batch)), event=1, pain=pain))
        if not first:
            before = study.estimate(estimator="difference")
            study.add_arm("new")
            assert study.estimates(estimator="difference").value[0] == pytest.approx(before.value)
    concurrent = study.data().query("period == 2 and arm != 'treatment'")
    for options in ({}, {"scale": "hazard-ratio"}, {"outcome": "pain"}):
        effect = study.estimate("new - control", estimator="difference", **options)
        assert effect.n == len(concurrent)
    assert effect.value == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("later", [(2, 12), (0, 3)])
def test_aipw_is_unmoved_by_the_level_of_a_lopsided_period(later):
    def estimate(shift):
        rng = np.random.default_rng(0)
        study = ace.Study(ace.Design("arrivals", arms=["a", "b", "c"], method="blocks", covariates=[]), seed=1)
        first = study.ask(60)
        study.close_arm("c")
        second = study.ask(30)
        told = [second[second.arm == arm][:count] for arm, count in zip("ab", later, strict=True)]
        for batch, level in [(first, 0), *((part, shift) for part in told)]:
            if len(batch):
                study.tell(batch.assign(outcome=level + 2 * (batch.arm == "b") + rng.normal(size=len(batch))))
        effect = study.estimate("b - a", estimator="aipw")
        return effect.value, effect.se

    assert estimate(100) == pytest.approx(estimate(0), abs=1e-3)
