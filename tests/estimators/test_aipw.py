import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ace_py as ace
from ace_py.estimators import bandit as aipw
from ace_py.inference.intervals import Reference

R = {
    name: np.array(value) for name, value in json.loads(Path(__file__).with_name("banditsci.json").read_text()).items()
}
CHANCES = R["policies"][R["epoch"], np.arange(len(R["epoch"]))]
SCORES = aipw.AssignmentLog(R["arms"], R["outcomes"], CHANCES).scores(R["predictions"])


def standard_errors(average):
    return np.sqrt((average.influence**2).sum(axis=0))


def test_scores_agree_with_banditsci():
    assert_allclose(SCORES, R["scores"], atol=1e-10)


@pytest.mark.parametrize(("name", "power"), [("uniform", 0), ("non_contextual_stablevar", 0.5)])
def test_values_and_separate_contrasts_agree_with_banditsci(name, power):
    average = aipw.weighted_average(SCORES, CHANCES**power)
    value, se = average.value, standard_errors(average)
    assert_allclose(np.c_[value, se], R[f"arms_{name}"], atol=1e-10)
    assert_allclose(np.c_[value[1:] - value[0], np.hypot(se[1:], se[0])], R[f"contrasts_{name}"], atol=1e-10)


def test_scores_are_unbiased_over_every_path_of_an_adaptive_design():
    potential = np.random.default_rng(0).normal(size=(5, 2))
    expected = np.zeros((5, 2))
    for path in product(range(2), repeat=5):
        arms = np.array(path)
        outcomes = potential[np.arange(5), arms]
        second = np.r_[0.5, np.where(outcomes[:-1] > 0, 0.9, 0.3)]
        log = aipw.AssignmentLog(arms, outcomes, np.c_[1 - second, second])
        scores = log.scores(np.r_[0, outcomes[:-1]][:, None] * [1, 2])
        expected += log.probabilities[np.arange(5), arms].prod() * scores
    assert_allclose(expected[1:], potential[1:])


def test_a_prediction_never_uses_its_own_or_a_later_outcome():
    rng = np.random.default_rng(1)
    x, arms, y = rng.normal(size=(60, 3)), rng.integers(2, size=60), rng.normal(size=60)

    def predictions(outcomes):
        fits = aipw.earlier_fits(aipw.AssignmentLog(arms, outcomes, np.full((60, 2), 0.5)), x)
        return np.concatenate([np.zeros((fits[0][0].start, 2)), *(fit.mean(x[epoch]) for epoch, fit in fits)])

    before = predictions(y)
    for unit in range(0, 45, 4):
        after = predictions(y + 5 * (np.arange(60) >= unit) * x[:, 0])
        assert_allclose(after[: unit + 1], before[: unit + 1])
        assert not np.allclose(after, before)


def test_the_sequence_holds_at_every_look_for_normal_data():
    draws, n = np.random.default_rng(2).normal(size=(3000, 400)), np.arange(2, 401)
    mean = draws.cumsum(axis=1)[:, 1:] / n
    t = np.abs(mean) / np.sqrt(((draws**2).cumsum(axis=1)[:, 1:] / n - mean**2) / (n - 1))
    critical = Reference(n - 1.0, n).critical(0.95)
    assert 0.015 < (t > critical).any(axis=1).mean() <= 0.05
    assert np.isinf(critical[0])


@pytest.mark.parametrize("estimator", ["aipw", "sequence"])
def test_a_bandits_ratio_is_of_the_arms_own_means(estimator):
    study, rng = ace.Study(ace.Design("bandit", better="higher"), seed=1), np.random.default_rng(0)
    for _ in range(4):
        batch = study.ask(20)
        study.tell(batch.assign(outcome=100 + 20 * (batch.arm == "treatment") + rng.normal(size=20)))
    assert study.estimate(estimator=estimator, scale="ratio").value == pytest.approx(1.2, abs=0.02)


@pytest.mark.parametrize("covariates", [[], ["x"]])
def test_a_drift_is_no_effect_in_a_bandit(covariates):
    errors = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        study = ace.Study(ace.Design("bandit", better="higher", model="linear", covariates=covariates), seed=seed)
        for week in range(10):
            batch = study.ask(arrivals={"id": 20 * week + np.arange(20), "x": rng.normal(size=20)})
            study.tell(batch.assign(outcome=week + (batch.arm == "treatment") + rng.normal(0, 0.5, 20)))
        errors.append(study.estimate().value - 1)
    assert np.sqrt(np.mean(np.square(errors))) < 0.3
