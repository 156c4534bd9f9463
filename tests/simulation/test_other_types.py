"""Times, counts and ordered levels in simulations, plans and baselines."""

import numpy as np
import pytest

import ace_py as ace
from ace_py.simulation.catalogue import built_in
from ace_py.simulation.setup import design_for
from ace_py.simulation.suppositions import SPREADS, Stated

NAMES = ("time-to-event", "count", "ordinal")
POOL = {"id": range(60), "x": np.linspace(0, 1, 60) ** 2}


def large_trial(problem, n=60_000):
    """The truth, and each arm's pseudo-outcomes (units, arms) had everyone been given each arm."""
    design = design_for(problem, "arrivals")
    world = problem.world(np.random.default_rng(0), design, n)
    responses = design.family.response(world.outcomes.reshape(2 * n, -1), np.arange(2 * n) % 2).reshape(n, 2)
    return np.diff(world.means.mean(axis=0))[0], responses


@pytest.mark.parametrize("name", NAMES)
def test_a_problems_truth_is_what_a_large_trial_finds(name):
    truth, responses = large_trial(built_in()[name])
    se = np.sqrt(responses.var(axis=0).sum() / len(responses))
    assert abs(np.diff(responses.mean(axis=0))[0] - truth) < 3 * se < abs(truth) / 5


@pytest.mark.parametrize(
    ("means", "details", "rate"),
    [
        ([2, 3], {"outcome_type": "time-to-event", "horizon": 2, "censoring": 0.6}, 1 - np.exp(-1)),
        ([2, 1.4], {"outcome_type": "count"}, 2),
        ([0, 1], {"outcome_type": "ordinal", "levels": list("abcd")}, None),
    ],
    ids=NAMES,
)
def test_a_plan_supposes_the_variance_that_such_a_trial_has(means, details, rate):
    problem = ace.Problem(lambda rng, n: np.zeros((n, 1)), lambda x: np.tile(means, (len(x), 1)), **details)
    (truth, responses), family = large_trial(problem), design_for(problem, "arrivals").family
    stated = Stated(np.array([0, truth]), rate, None, details.get("censoring"), 0.0, None)
    supposed = SPREADS[type(family)](family, stated)
    assert supposed.variance == pytest.approx(responses.var(axis=0), rel=0.03)


def test_a_plan_for_a_count_needs_about_the_textbooks_units():
    found = ace.plan(POOL, outcome_type="count", rate=2, effect=-0.5, replications=2, simulate_to=20, seed=1, jobs=1)
    assert found.needed()[0]["textbook"] == pytest.approx(2 * 2.8016**2 * (2 + 1.5) / 0.5**2, abs=4)


@pytest.mark.parametrize(("name", "scenario"), list(zip(NAMES, ("pool", "arrivals", "observed"), strict=True)))
def test_a_method_is_no_worse_than_its_own_baseline(name, scenario, tmp_path):
    ace.baseline(tmp_path / "b.json", "none", problems=ace.Case(name, scenario, n=20), replications=3, jobs=1)
    assert "worse" not in ace.regress(tmp_path / "b.json", jobs=1).verdict.replace("no worse", "")


def test_a_tables_truth_is_the_estimate_from_all_its_units():
    table = {"x": [1, 4, 2, 8] * 5, "a": ["low", "low", "high", "low"] * 5, "b": ["high", "low", "high", "high"] * 5}
    problem = ace.table_problem(table, ["a", "b"], outcome_type="ordinal", levels=["low", "high"])
    world = problem.world(np.random.default_rng(0), design_for(problem, "pool"), 20)
    assert np.diff(world.means.mean(axis=0)) == pytest.approx(0.75 * 0.75 - 0.25 * 0.25)
    with pytest.raises(ace.AceError, match="events must name a column for each"):
        ace.table_problem({"a": [1, 2], "b": [2, 3]}, ["a", "b"], outcome_type="time-to-event", horizon=1)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: ace.simulate("count", "pool", drift=1, jobs=1), "Drift"),
        (lambda: ace.simulate("count", "pool", outcome_type="continuous", jobs=1), "are not continuous"),
        (
            lambda: ace.simulate("linear", "pool", secondary={"pain": "ordinal"}, jobs=1),
            "secondary would have no effect",
        ),
        (lambda: ace.plan(POOL, effect=1, noise=1, censoring=0.1), "censoring is for a time"),
        (lambda: ace.plan(POOL, outcome_type="time-to-event", horizon=5, rate=0.1, effect=3), "out of reach"),
    ],
)
def test_what_cannot_be_simulated_is_refused(call, reason):
    with pytest.raises(ace.AceError, match=reason):
        call()
