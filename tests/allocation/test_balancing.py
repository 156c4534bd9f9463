import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ace_py as ace
from ace_py.allocation.engine import Engine
from ace_py.data.tables import OWN, Units
from tests.helpers import estimates

METHODS = ["minimisation", "atkinson", "matching-on-the-fly"]


def assigned(method, x, seed=0, **settings):
    engine = Engine.start(ace.Design("arrivals", method=method, **settings), seed, Units(x))
    for row in range(len(x)):
        engine.decide(row)
    return engine


def next_chances(method, x, given, **settings):
    engine = Engine.start(ace.Design("arrivals", method=method, floor=0, **settings), 0, Units(np.array(x, float)))
    for row, arm in enumerate(given):
        engine.data.add(row, arm, 0.0, OWN)
    return engine.propose(len(given)).probabilities


def test_minimisation_gives_the_least_variance_of_marginal_counts_over_factors_of_many_levels():
    rng, sizes = np.random.default_rng(0), (2, 3, 7, 12)
    for _ in range(40):
        levels, arms = rng.integers(sizes, size=(31, 4)), rng.integers(3, size=30)
        x = np.hstack([np.eye(size)[column] for size, column in zip(sizes, levels.T, strict=True)])
        units = Units(x, factors=np.repeat(range(4), sizes))
        engine = Engine.start(ace.Design("arrivals", method="minimisation", floor=0, arms=["a", "b", "c"]), 0, units)
        for row, arm in enumerate(arms):
            engine.data.add(row, arm, 0.0, OWN)
        alike = (levels[:-1] == levels[-1]).T @ np.eye(3)[arms]
        imbalance = np.array([(alike + extra).var(axis=1).sum() for extra in np.eye(3)])
        assert (engine.propose(30).probabilities > 0).tolist() == np.isclose(imbalance, imbalance.min()).tolist()


def test_atkinson_matches_the_closed_form_for_two_arms():
    rng = np.random.default_rng(1)
    x, arms = rng.normal(size=(31, 3)), rng.integers(2, size=30)
    design = np.c_[np.ones(31), x]
    lean = design[-1] @ np.linalg.lstsq(design[:-1], 2.0 * arms - 1)[0]
    expected = (1 - lean) ** 2 / ((1 - lean) ** 2 + (1 + lean) ** 2)
    assert next_chances("atkinson", x, arms)[1] == pytest.approx(expected, abs=1e-3)


def test_matching_follows_the_published_algorithm():
    x = np.random.default_rng(2).normal(size=(60, 3))
    records, reservoir = assigned("matching-on-the-fly", x, floor=0).data, []
    for t in range(1, 61):
        expected = [0.5, 0.5]
        if reservoir and t > 4:
            gaps = x[reservoir] - x[t - 1]
            distance = np.einsum("ij,jk,ik->i", gaps, np.linalg.inv(np.cov(x[:t].T)), gaps) / 2
            if distance.min() <= 3 * (t - 1) / (t - 3) * stats.f.ppf(0.1, 3, t - 3):
                expected = np.eye(2)[1 - records.runs.arm[reservoir.pop(distance.argmin())]]
        if expected[0] == 0.5:
            reservoir.append(t - 1)
        assert_allclose(records.runs.probability[t - 1], expected)
    assert len(reservoir) < 30


@pytest.mark.parametrize("method", METHODS)
def test_covariates_are_better_balanced_than_by_chance(method):
    def imbalance(name):
        worlds = np.random.default_rng(3).normal(size=(40, 60, 2))
        signs = [2 * assigned(name, x, seed).data.runs.arm[:60] - 1 for seed, x in enumerate(worlds)]
        return np.mean(np.einsum("rn,rnd->rd", signs, worlds) ** 2)

    assert imbalance(method) < 0.7 * imbalance("random")


@pytest.mark.parametrize("method", METHODS)
def test_awkward_columns_and_units_of_measure_change_no_arm(method):
    x = np.random.default_rng(4).normal(size=(40, 3))
    x[::7, 1] = np.nan
    other = np.c_[x * [1e6, 1, 1e-6] + [0, 1e6, 0], np.full(40, 0.1)]
    if method == "minimisation":  # A constant is a factor too, whose one level everybody shares.
        x = np.c_[x, np.ones(40)]
    assert_allclose(assigned(method, x).data.runs.arm, assigned(method, other).data.runs.arm)


@pytest.mark.parametrize("method", METHODS)
def test_a_reopened_study_with_a_withdrawal_assigns_the_same(method):
    x = np.random.default_rng(5).normal(size=30)

    def arms(reopen):
        study, given = ace.Study(ace.Design("arrivals", method=method), seed=1), []
        for row in range(30):
            given += list(study.ask(arrivals={"id": [row], "x": [x[row]]})["arm"])
            if row == 12:
                study.withdraw("3")
            study = ace.Study.load(study.dump()) if reopen else study
        assert study.verify()
        return given

    assert arms(True) == arms(False)


def test_matching_refuses_three_arms():
    with pytest.raises(ace.AceError, match="2 arms"):
        ace.Design("arrivals", method="matching-on-the-fly", arms=["a", "b", "c"])


def test_ancova_refuses_more_covariates_than_outcomes():
    engine = assigned("minimisation", np.random.default_rng(6).normal(size=(12, 25)))
    for row in range(12):
        engine.data.record(row, row)
    assert np.isfinite(estimates(engine, estimator="difference")[0].se)
    with pytest.raises(ace.AceError, match="25 covariate columns"):
        estimates(engine, estimator="ancova")
