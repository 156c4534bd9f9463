"""The incremental posterior against dense linear algebra, for both models and any number of arms."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

from ace_py.allocation import acquisitions
from ace_py.allocation.acquisitions import Context
from ace_py.gp.kernels import rational_quadratic
from ace_py.gp.likelihoods import GAUSSIAN
from ace_py.gp.posterior import Posterior
from ace_py.gp.prior import Sample
from ace_py.gp.process import Process, Target
from ace_py.models.joint import JointPrior, Layout
from ace_py.models.separate import SeparatePrior
from ace_py.models.terms import Terms


class Case:
    def __init__(self, seed, joint, arms, columns, n):
        self.rng = rng = np.random.default_rng(seed)
        self.arms = arms
        if joint:
            layout = Layout(arms, columns, GAUSSIAN)
            terms = Terms(np.arange(columns)[::2], rng.uniform(0, 0.3, (2, (columns + 1) // 2)))
            self.prior = JointPrior(
                layout, rng.normal(layout.centre, layout.spread), rational_quadratic, terms, 3.0, 2.0
            )
        else:
            rates = rng.uniform(0.3, 3, (arms, columns))
            self.prior = SeparatePrior(
                rng.normal(size=arms), rng.uniform(0.5, 2, arms), rates, rng.uniform(0.01, 1, arms)
            )
        self.x, self.arm, self.y = rng.normal(size=(n, columns)), rng.integers(arms, size=n), rng.normal(size=n)
        self.candidates = rng.normal(size=(7, columns))
        contrasts = np.eye(arms)[1:] - np.eye(arms)[0]
        self.target = Target(rng.normal(size=(5, columns)), rng.dirichlet(np.ones(5)), contrasts)

    def posterior(self, n=None):
        sample = Sample(self.x[:n], self.arm[:n], self.y[:n], self.arms)
        return Posterior(Process(self.prior, sample), self.candidates, self.target)

    def dense(self):
        """The mean (points, K) and covariance (points, K, points, K) over the candidates, then the population."""
        x = self.prior.embed(np.vstack([self.x, self.candidates, self.target.x]))
        full = np.einsum("jab,jik->iakb", self.prior.couplings, self.prior.kernels(x, x, slice(None)))
        n = len(self.y)
        seen = full[np.arange(n), self.arm]
        inverse = np.linalg.inv(seen[:, np.arange(n), self.arm] + np.diag(self.prior.noise[self.arm]))
        mean = self.prior.mean + np.tensordot(inverse @ (self.y - self.prior.mean[self.arm]), seen, 1)
        covariance = full - np.einsum("nia,nm,mkb->iakb", seen, inverse, seen, optimize=True)
        return mean[n:], covariance[n:, :, n:]


def cases(arms=(2, 3, 4)):
    return st.builds(
        Case, st.integers(0, 10**6), st.booleans(), st.sampled_from(arms), st.integers(1, 4), st.integers(0, 12)
    )


def context(propensity=None):
    return Context(propensity, 10, lambda: np.random.default_rng(0))


def moments(posterior):
    return np.concatenate(
        [
            np.ravel(getattr(posterior, name))
            for name in ("mean", "arm_covariance", "target_covariance", "target_variance")
        ]
    )


@given(cases())
def test_posterior_equals_dense_conditioning(case):
    posterior, (mean, covariance) = case.posterior(), case.dense()
    loading = np.einsum("p,ca->pac", case.target.weights, case.target.contrasts)
    with_target = np.einsum("iapb,pbc->iac", covariance[:, :, 7:], loading)
    np.testing.assert_allclose(posterior.mean, mean[:7], atol=1e-8)
    np.testing.assert_allclose(posterior.process.mean(case.candidates).T, mean[:7], atol=1e-8)
    np.testing.assert_allclose(posterior.arm_covariance, np.einsum("iaib->iab", covariance)[:7], atol=1e-8)
    np.testing.assert_allclose(posterior.process.predict(case.candidates)[1].T, posterior.arm_covariance, atol=1e-8)
    np.testing.assert_allclose(posterior.target_covariance, with_target[:7], atol=1e-8)
    np.testing.assert_allclose(posterior.target_variance, np.einsum("pac,pac->c", with_target[7:], loading), atol=1e-8)
    effects = np.einsum("iapb,cb->iapc", covariance[:7, :, 7:], case.target.contrasts)
    squared = np.einsum("iapc,p->ia", effects**2, case.target.weights)
    np.testing.assert_allclose(posterior.effect_covariance_squared(), squared, rtol=1e-7, atol=1e-10)


@given(cases(), st.integers(1, 4))
def test_incremental_equals_all_at_once(case, batch):
    posterior = case.posterior(0)
    for start in range(0, len(case.y), batch):
        rows = slice(start, start + batch)
        posterior.condition(case.x[rows], case.arm[rows], case.y[rows])
    np.testing.assert_allclose(moments(posterior), moments(case.posterior()), atol=1e-8)


@given(cases())
def test_conditioning_on_a_candidate_equals_conditioning_on_its_covariates(case):
    quick, plain = case.posterior(), case.posterior()
    for index, arm, y in [(2, 1, 0.3), (2, 0, -1.0), (5, 1, None)]:
        quick.condition_on_candidate(index, arm, y)
        plain.condition(case.candidates[[index]], np.array([arm]), None if y is None else np.array([y]))
    np.testing.assert_allclose(moments(quick), moments(plain), atol=1e-8)
    np.testing.assert_allclose(quick.process.factor, plain.process.factor, atol=1e-8)


@given(cases())
def test_pending_units_leave_the_mean_and_can_be_taken_back(case):
    posterior = case.posterior()
    before, mean = moments(posterior), posterior.mean
    posterior.condition(case.candidates[:3], np.array([0, 1, 1]))
    np.testing.assert_array_equal(posterior.mean, mean)
    posterior.rewind(len(case.y))
    np.testing.assert_allclose(moments(posterior), before, atol=1e-9)


@given(cases())
def test_variance_reduction_is_bounded_and_is_the_drop_from_really_conditioning(case):
    posterior = case.posterior()
    scores, before = acquisitions.ace(posterior, context()), posterior.target_variance.sum()
    assert (scores >= 0).all()
    assert (scores <= before).all()
    case.x, case.arm, case.y = np.vstack([case.x, case.candidates[3]]), np.append(case.arm, 1), np.append(case.y, 9.0)
    assert before - case.posterior().target_variance.sum() == pytest.approx(scores[3, 1], abs=1e-8)


@given(cases(arms=(2,)), st.floats(0.1, 0.9))
def test_equation_15_is_the_variance_of_the_realised_effect(case, propensity):
    posterior, (mean, covariance), draws = case.posterior(), case.dense(), 100_000
    outcomes = case.rng.multivariate_normal(mean[0], covariance[0, :, 0] + np.diag(case.prior.noise), draws)
    realised = (case.rng.random(draws) < propensity) * (outcomes[:, 1] - outcomes[:, 0])
    squares = (realised - realised.mean()) ** 2
    formula = acquisitions.realised_effect_variance(posterior, context(np.full(7, propensity)))[0]
    assert formula == pytest.approx(squares.mean(), abs=5 * squares.std() / draws**0.5)


def test_space_filling_takes_the_candidate_of_least_energy():
    case = Case(1, True, 2, 2, 9)
    span = np.ptp(np.vstack([case.x, case.candidates]), axis=0)
    distance = np.linalg.norm((case.candidates[:, None] - case.x) / span, axis=2)
    scores = acquisitions.space_filling(case.posterior(), context())
    np.testing.assert_allclose(scores**-8, (distance**-8).sum(axis=1))


@pytest.mark.parametrize(("noise", "share"), [(1e-4, 0.6), (0.1, 0.8), (1.0, 0.996)])
def test_decisions_shorten_the_lengthscales_only_where_the_noise_is_slight(noise, share):
    def prior(length):
        layout = Layout(2, 2, GAUSSIAN, (1, 1, 1, 1, length, length, noise))
        return JointPrior(layout, layout.centre, rational_quadratic)

    points = prior(1).embed(np.random.default_rng(0).normal(size=(5, 2)))
    found, expected = (each.kernels(points, points, slice(None)) for each in (prior(1).for_decisions(), prior(share)))
    assert_allclose(found, expected, atol=1e-4)
