import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy.optimize import approx_fprime

from ace_py.gp.posterior import Posterior
from ace_py.gp.prior import Sample
from ace_py.gp.process import Process, Target
from ace_py.models import kriging
from ace_py.models.kriging import matern_sums, product_matern52
from ace_py.models.separate import SeparatePrior


def data(n, columns, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random((n, columns))
    return x, np.sin(5 * x.sum(axis=1)) + rng.normal(0, 0.2, n)


@pytest.mark.parametrize(("n", "columns"), [(2, 1), (12, 0), (190, 2)])
def test_the_gradient_holds_for_two_units_no_covariates_and_several_blocks(n, columns):
    likelihood, point = kriging.ProfileLikelihood(*data(n, columns)), np.linspace(-1, -3, columns + 1)
    numerical = approx_fprime(point, lambda moved: likelihood(moved)[0], 1e-6)
    assert likelihood(point)[1]()[0] == pytest.approx(numerical, rel=1e-3, abs=1e-4)


def test_distances_too_many_to_keep_give_the_same_fit(monkeypatch):
    x, y = data(190, 3)
    kept = kriging.fit_kriging(x, y, None, True, y)
    monkeypatch.setattr(kriging, "KEPT_DISTANCES", 20_000)
    assert kriging.fit_kriging(x, y, None, True, y) == kept


def test_a_refit_leaves_a_vanishing_nugget_once_the_outcomes_show_noise():
    x, y = data(60, 2)
    cold = kriging.fit_kriging(x, y, None, True, y)
    warm = kriging.fit_kriging(x, y, cold | {"noise": 1e-8 * cold["variance"]}, False, y)
    assert warm["noise"] == pytest.approx(cold["noise"], rel=0.02)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.integers(2, 25), st.integers(1, 6), st.sampled_from([2, 3, 1000]), st.integers(0, 10_000))
def test_a_fit_stays_within_dice_krigings_bounds(n, columns, levels, seed):
    x, y = data(n, columns, seed)
    x = np.floor(x * levels)
    fit = kriging.fit_kriging(x, y if seed % 2 else x.sum(axis=1), None, True, y)
    span = np.ptp(x, axis=0)
    assert ((np.array(fit["rates"]) * span)[span > 0] >= 0.5 - 1e-9).all()
    assert fit["noise"] >= 0.9999e-8 * (fit["noise"] + fit["variance"]) > 0


def test_many_far_apart_covariates_do_not_overflow_the_kernel():
    assert product_matern52(np.zeros((1, 300)), np.full((1, 300), 1e13)) == 0


@pytest.mark.parametrize(("n", "columns"), [(0, 2), (5, 2), (40, 0), (300, 1), (3000, 3)])
@pytest.mark.parametrize("width", [1e-3, 5, 55, 5000])
def test_the_kernels_sums_are_those_of_its_matrix(n, columns, width):
    rng = np.random.default_rng(0)
    x, support = (1e4 + width * rng.random((size, columns)) for size in (n, 70))
    support[: min(n, 3)] = x[:3]
    for mass in rng.dirichlet(np.ones(70), (2, 3)):
        assert np.abs(matern_sums(x, support, mass) - mass @ product_matern52(support, x)).max(initial=0) < 2e-14


def test_few_units_with_tied_covariates_can_be_fitted():
    """Their information is singular, so that its corrections can round to an indefinite matrix."""
    rng = np.random.default_rng(0)
    for _ in range(60):
        x = np.column_stack([rng.normal(50, 10, 5).round(), rng.integers(0, 2, 5)])
        fit = kriging.fit_kriging(x, y := rng.normal(size=5), None, True, y)
        assert 0 < fit["variance"] + fit["noise"] < np.inf


@pytest.mark.parametrize("arms_seen", [1, 3])
def test_arms_conditioned_apart_have_the_posterior_of_all_together(arms_seen):
    (x, y), candidates, found = data(40, 2), data(700, 2, 1)[0], []
    target = Target(candidates[:50], np.full(50, 0.02), np.array([[-1.0, 1, 0], [-1, 0, 1]]))
    for apart in (True, False):
        prior = SeparatePrior(np.arange(3.0), np.array([2, 0, 0.5]), np.arange(1.0, 7).reshape(3, 2), np.full(3, 0.1))
        prior.independent_arms = apart
        posterior = Posterior(Process(prior, Sample(x, np.arange(40) % arms_seen, y, 3)), candidates, target)
        posterior.condition_on_candidate(5, 2, 1.0)
        found.append([posterior.mean, posterior.arm_covariance, posterior.target_covariance, posterior.target_variance])
    assert all(np.abs(one - other).max() < 1e-12 for one, other in zip(*found, strict=True))
