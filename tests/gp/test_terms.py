import numpy as np
import pytest
from scipy import stats

from ace_py.gp.inference import Inference
from ace_py.gp.prior import Sample
from ace_py.models.joint import JointGP, spreads_differ
from ace_py.models.terms import MOST_TERMS, SLAB, averaged, features

DIFFERENCE = np.array([[-1.0, 1.0]])


@pytest.mark.parametrize("present", [0.0, 0.2])
def test_a_terms_posterior_is_that_of_dense_normal_densities(present):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 1))
    y, f = 0.5 * (x[:, 0] > 0) + rng.normal(0, 0.5, 40), features(x)[:, 0]

    def covariance(variance):
        return 1 + 0.25 * np.eye(40) + variance * f @ f.T

    def explained(variance):
        return y @ (np.linalg.inv(covariance(0)) - np.linalg.inv(covariance(variance))) @ y

    weights = np.array([0.7, 0.1, 0.1, 0.1]) * [stats.multivariate_normal(cov=covariance(v)).pdf(y) for v in (0, *SLAB)]
    weights /= weights.sum()
    inverse = np.linalg.inv(np.linalg.cholesky(covariance(present)))
    (variance,), (chance,) = averaged((inverse @ f).T[None], inverse @ y, np.array([present]), 0.3)
    assert 0.05 < chance < 0.99
    assert chance == pytest.approx(1 - weights[0])
    assert explained(variance) == pytest.approx(weights @ [explained(v) for v in (0, *SLAB)], rel=0.1)


@pytest.mark.parametrize("arms", [2, 3])
def test_steps_are_found_among_many_columns(arms):
    rng = np.random.default_rng(arms)
    x, arm = rng.normal(size=(150, 40)), np.arange(150) % arms
    y = 2.0 * (x[:, 3] > 0.5) + 3.0 * (arm == 1) * (np.abs(x[:, 7]) > 0.7) + rng.normal(0, 0.3, 150)
    terms = JointGP().fit(Sample(x, arm, y, arms), None)["terms"]
    assert len(terms["columns"]) <= MOST_TERMS
    assert terms["shared"][terms["columns"].index(3)] > 0.03
    assert terms["columns"][np.argmax(terms["effect"])] == 7


def test_skewed_errors_seldom_pass_for_unequal_noise_and_unequal_noise_is_seen():
    rng, in_arm = np.random.default_rng(0), np.eye(2)[np.arange(100) % 2]
    assert np.mean([spreads_differ(rng.lognormal(0, 1.5, 100), in_arm) for _ in range(300)]) < 0.02
    assert np.mean([spreads_differ(rng.normal(0, in_arm @ [1, 3]), in_arm) for _ in range(100)]) > 0.95


def test_the_intervals_of_rare_responders_mostly_hold_their_effect():
    rng, arm, covered = np.random.default_rng(0), np.arange(40) % 2, []
    responders = np.column_stack([np.linspace(0.8, 1, 9), np.full(9, 0.5)])
    for _ in range(30):
        x = rng.random((40, 2))
        y = x[:, 1] + arm * (x[:, 0] > 0.8) + rng.normal(0, 0.3, 40)
        inference = Inference(JointGP(), Sample((x - 0.5) * 12**0.5, arm, y, 2))
        value, variance, df = inference.unit_effects((responders - 0.5) * 12**0.5, DIFFERENCE)
        covered.append(np.abs(value - 1) < stats.t.ppf(0.975, df) * np.sqrt(variance))
    assert np.mean(covered) > 0.7
