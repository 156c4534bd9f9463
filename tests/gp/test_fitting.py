import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import optimize, special, stats

from ace_py.estimators.propensity import Logistic
from ace_py.gp.kernels import rational_quadratic
from ace_py.gp.likelihoods import PROBIT, expectation_propagation
from ace_py.gp.optimise import minimise
from ace_py.gp.prior import Sample
from ace_py.gp.process import Process
from ace_py.gp.scaling import representatives
from ace_py.models.joint import JointLikelihood, JointPrior
from ace_py.models.kriging import ProfileLikelihood
from ace_py.models.terms import TermSearch

seeds = st.integers(0, 10**6)


def assert_gradient_is_numerical(objective, point):
    numerical = [(objective(point + step)[0] - objective(point - step)[0]) / 2e-5 for step in 1e-5 * np.eye(len(point))]
    gradient, curvature = objective(point)[1]()
    np.testing.assert_allclose(gradient, numerical, rtol=1e-4, atol=1e-4)
    assert np.linalg.eigvalsh(curvature).min() > -1e-8


def joint_likelihood(rng, arms, columns, n=15):
    x = rng.normal(size=(n, columns))
    y = np.sin(x.sum(axis=1)) + rng.normal(0, 0.3, n)
    likelihood = JointLikelihood(Sample(x, np.arange(n) % arms, y, arms), rational_quadratic)
    likelihood.additive = TermSearch(x, None).kernels()
    return likelihood


@given(seeds, st.integers(2, 4), st.integers(0, 4))
def test_joint_gradient_equals_the_numerical_one(seed, arms, columns):
    rng = np.random.default_rng(seed)
    likelihood = joint_likelihood(rng, arms, columns)
    assert_gradient_is_numerical(likelihood, rng.normal(likelihood.layout.centre, likelihood.layout.spread))


@given(seeds, st.integers(1, 4), st.sampled_from([8, 30, 150]))
def test_the_papers_gradient_equals_the_numerical_one(seed, columns, n):
    rng = np.random.default_rng(seed)
    assert_gradient_is_numerical(
        ProfileLikelihood(rng.random((n, columns)), rng.normal(size=n)), rng.uniform(-2, 0.5, columns + 1)
    )


@given(seeds)
def test_the_likelihood_is_that_of_the_prior_that_the_posterior_uses(seed):
    rng = np.random.default_rng(seed)
    likelihood = joint_likelihood(rng, 3, 2)
    layout, sample = likelihood.layout, likelihood.sample
    point = rng.normal(layout.centre, layout.spread)
    factor = Process(JointPrior(layout, point, rational_quadratic, TermSearch(sample.x, None).terms), sample).factor
    density = stats.multivariate_normal(cov=factor @ factor.T).logpdf(sample.y) + 7.5 * np.log(2 * np.pi)
    assert likelihood(point)[0] - layout.penalty(point)[0] == pytest.approx(-density)


def test_the_search_reaches_scipys_optimum():
    likelihood = joint_likelihood(np.random.default_rng(3), 2, 3, n=60)
    layout = likelihood.layout
    ours = minimise(likelihood, layout.centre, layout.lower, layout.upper, 1e-6)
    bounds = list(zip(layout.lower, layout.upper, strict=True))
    assert ours.value <= optimize.minimize(lambda point: likelihood(point)[0], layout.centre, bounds=bounds).fun + 1e-3


def test_expectation_propagation_matches_importance_sampling():
    rng = np.random.default_rng(0)
    x, y = np.linspace(0, 3, 6), np.array([0.0, 0, 1, 0, 1, 1])
    covariance = 1 + 2 * rational_quadratic(np.subtract.outer(x, x) ** 2)[0]
    value, noise = expectation_propagation(covariance, y)
    gain = covariance @ np.linalg.inv(covariance + np.diag(noise))
    risk = PROBIT.linearise(gain @ value, (covariance - gain @ covariance).diagonal()).mean
    draws = rng.multivariate_normal(np.zeros(6), covariance, 400_000)
    weights = special.ndtr((2 * y - 1) * draws).prod(axis=1)
    np.testing.assert_allclose(risk, weights @ special.ndtr(draws) / weights.sum(), atol=0.01)


def test_the_logistic_model_survives_separation_and_finds_a_true_propensity():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 2))
    separated = Logistic.fit(x[:30], (x[:30, 0] > 0).astype(float))(x[:30])
    assert ((separated > 1e-4) & (separated < 1 - 1e-4)).all()
    assert np.corrcoef(separated, x[:30, 0])[0, 1] > 0.8
    truth = special.expit(-1 + x[:, 0] + 0.5 * x[:, 0] * x[:, 1])
    assert np.abs(Logistic.fit(x, (rng.random(4000) < truth).astype(float))(x) - truth).mean() < 0.02


@pytest.mark.parametrize("columns", [1, 2, 12])
def test_representatives_keep_the_weighted_moments(columns):
    rng = np.random.default_rng(columns)
    x = rng.normal(size=(30_000, columns))
    weights = np.exp(x[:, 0]) * (x[:, -1] > -1)
    weights /= weights.sum()
    rows, shares = representatives(x, weights, 1024)
    assert len(rows) <= 1024
    assert weights[rows].all()
    for power in (1, 2):
        np.testing.assert_allclose(shares @ x[rows] ** power, weights @ x**power, atol=0.07 * power)
