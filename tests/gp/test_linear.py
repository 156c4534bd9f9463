import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from ace_py.estimators.least_squares import ancova
from ace_py.models.linear import LinearFit, Moments, with_outcomes

SLOPES = np.array([[1.0, 0.0, -1.0], [1.0, 2.0, -1.0]])
CONTRAST = np.array([[-1.0, 1.0]])


def data(n, seed=0):
    rng = np.random.default_rng(seed)
    x, arms = rng.normal(size=(n, 3)), np.arange(n) % 2
    return x, arms, arms + (x * SLOPES[arms]).sum(axis=1) + 0.5 * rng.normal(size=n)


def fit(x, arms, y):
    return LinearFit(with_outcomes(Moments.empty(x.shape[1] + 1, 2), x, arms, y))


def test_sums_standardise_with_gaps_and_drop_constants():
    x = np.c_[[np.nan, 1e9 + 1, 1e9 + 5, 1e9 + 6], np.full(4, 0.1), np.full(4, np.nan)]
    moments = Moments.empty(3).plus(x[:1]).plus(x[1:])
    expected = stats.zscore(np.c_[[4, 1, 5, 6], [1, 0, 0, 0]])
    assert_allclose(moments.terms(x) @ moments.standardiser(), expected, atol=1e-12)


def test_the_fit_tends_to_least_squares_with_its_errors():
    x, arms, y = data(2000)
    model, new = fit(x, arms, y), np.array([[1.0, -2.0, 0.5]])
    for arm in range(2):
        design, row = np.c_[np.ones(1000), x[arms == arm]], np.r_[1, new[0]]
        slopes, (squares,), _, _ = np.linalg.lstsq(design, y[arms == arm])
        se = np.sqrt(squares / 996 * row @ np.linalg.solve(design.T @ design, row))
        assert model.mean(new)[0, arm] == pytest.approx(row @ slopes, abs=0.01)
        assert model.sd(new)[0, arm] == pytest.approx(se, rel=0.02)


def test_units_of_measure_change_nothing():
    x, arms, y = data(20)
    moved = x * [1e6, 1, 1e-6] + [0, 1e6, 0]
    plain, other = fit(x, arms, y), fit(moved, arms, 1e-9 * (y + 1e6))
    assert_allclose(1e9 * other.mean(moved) - 1e6, plain.mean(x), atol=1e-6)
    assert_allclose(1e9 * other.sd(moved), plain.sd(x), rtol=1e-6)


def test_the_difference_has_welchs_variance():
    _, arms, y = data(15)
    (value,), (variance,), (freedom,) = ancova(np.empty((15, 0)), arms, y, CONTRAST)
    assert value / variance**0.5 == pytest.approx(stats.ttest_ind(y[1::2], y[::2], equal_var=False).statistic)
    assert freedom == pytest.approx((1 / 7 + 1 / 8) ** 2 / (1 / (49 * 6) + 1 / (64 * 7)))


def test_ancova_is_least_squares_with_hc2_and_ignores_a_repeated_column():
    x, arms, y = data(30)
    design = np.c_[arms, np.ones(30), x]
    solver = np.linalg.pinv(design)
    hat = design @ solver
    expected = solver[0] @ y, solver[0] ** 2 @ ((y - hat @ y) ** 2 / (1 - hat.diagonal()))
    assert_allclose(np.ravel(ancova(np.c_[x, x[:, 0]], arms, y, CONTRAST)[:2]), expected)
    with pytest.raises(np.linalg.LinAlgError):
        ancova(np.c_[x, arms], arms, y, CONTRAST)
