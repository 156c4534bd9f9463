"""Hypothesis draws the data, and live R gives the answers."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings, strategies as st

from ace_py import Hyperparameters
from ace_py.data.tables import Units
from ace_py.gp.process import WEIGHTS
from validation import session
from validation.data_set import check_quantities, r_quantities
from validation.runs import Fit
from validation.snapshot import Snapshot

pytestmark = pytest.mark.live_r


def powers_of_ten(lowest, highest):
    return st.floats(lowest, highest).map(lambda power: 10**power)


@st.composite
def problems(draw):
    """A snapshot, its hyperparameters and candidates. On a grid, rows repeat and candidates equal observed rows."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    columns = draw(st.integers(1, 6))
    counts = [draw(st.integers(columns + 1, 25)) for _ in range(2)]
    spans = np.array([draw(powers_of_ten(-3, 3)) for _ in range(columns)])
    levels, scale = draw(st.sampled_from([None, 2, 5])), draw(powers_of_ten(-4, 4))
    centre, slope = draw(st.floats(-3, 3)), draw(st.floats(0, 4))

    def units(count):
        x = rng.random((count, columns)) if levels is None else rng.integers(levels, size=(count, columns)) / levels
        return Units(x * spans, 1 / (1 + np.exp(-centre - slope * rng.standard_normal(count))))

    n, candidates, population = sum(counts), draw(st.integers(1, 12)), units(draw(st.integers(1, 20)))
    if draw(st.booleans()):
        population = replace(population, weight=rng.exponential(size=len(population)))
    estimand, trim = draw(st.sampled_from(list(WEIGHTS))), draw(st.floats(0, 0.3))
    assume(WEIGHTS[estimand](population.propensity, trim).any())
    arms, outcomes = rng.permutation(np.repeat([0, 1], counts)), scale * rng.normal(size=n)
    design = {"estimand": estimand, "trim": trim, "c": draw(st.floats(0, 3))}
    fits = []
    for _ in range(2):
        variance, lengthscales = scale**2 * draw(powers_of_ten(-1, 1)), spans * rng.uniform(0.2, 2, columns)
        # With less noise than this, covariances at repeated rows are mostly rounding error, in R as in Python.
        noise = variance * draw(powers_of_ten(-8 if levels is None else -5, 1))
        fits.append(Fit(Hyperparameters(scale * rng.normal(), variance, lengthscales, noise), None))
    return (
        Snapshot(units(n + candidates), population, np.arange(n), arms, outcomes, design),
        fits,
        n + np.arange(candidates),
    )


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(problems())
def test_every_quantity_equals_r(problem):
    checks = list(check_quantities(*problem, r_quantities(*problem)))
    assert len(checks) == 12
    assert [check for check in checks if not check.passed] == []


NUGGET_MODEL = """function(x, y, points) {
  model <- DiceKriging::km(design = data.frame(x), response = y, covtype = "matern5_2",
                           coef.trend = 0, coef.cov = 0.01, coef.var = 1, nugget = 0.5)
  found <- DiceKriging::predict(model, data.frame(points), type = "SK", cov.compute = TRUE, checkNames = FALSE)
  list(mean = found$mean, variance = diag(found$cov))
}"""


@pytest.mark.parametrize(("outcomes", "r_mean", "r_variance"), [([1.0], 1.0, 0.0), ([1.0, 3.0], 2.4, -0.3)])
def test_repeated_rows_are_replicates_although_a_nugget_in_r_interpolates_them(outcomes, r_mean, r_variance):
    # The scripts' model, at a point seen k times and at its neighbour 1e-12 away. Other rows are too far to matter.
    k, fit = len(outcomes), Fit(Hyperparameters(mean=0, variance=1, lengthscales=[0.01], noise=0.5), None)
    x, y = np.array([0.0] * k + [10, 20, 30, 0, 1e-12])[:, None], np.array([*outcomes, 0, 0, 0])
    right_mean, right_variance = sum(outcomes) / (k + 0.5), 0.5 / (k + 0.5) + 0.5

    theirs = session.call(NUGGET_MODEL, x[: k + 1], y[: k + 1], x[-2:])
    assert theirs["mean"] == pytest.approx([r_mean, right_mean])
    assert theirs["variance"] == pytest.approx([r_variance, right_variance], abs=1e-9)

    units, candidates = Units(x, np.full(len(x), 0.5)), np.array([k + 3, k + 4])
    snapshot = Snapshot(units, units, np.arange(k + 3), np.array([0] * (k + 1) + [1, 1]), y)
    reference = r_quantities(snapshot, [fit, fit], candidates)
    for mean, variance in (snapshot.moments([fit, fit], candidates), (reference["mean"], reference["variance"])):
        assert mean[:, 0] == pytest.approx([right_mean] * 2)
        assert variance[:, 0] == pytest.approx([right_variance] * 2)
