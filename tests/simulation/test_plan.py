import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import ace_py as ace
from ace_py import plots
from ace_py.maths.prior import Sample
from ace_py.maths.process import Process
from ace_py.simulation import supposed
from ace_py.simulation.budget import PLAIN, _units_for_power, _units_for_width

RNG = np.random.default_rng(0)
POOL = pd.DataFrame({"id": range(150), "age": RNG.normal(50, 10, 150), "site": RNG.choice(["north", "south"], 150)})
ARMS = np.tile(["control", "treatment"], 30)
PILOT = pd.DataFrame({"id": range(60), "arm": ARMS, "outcome": POOL.age[:60] / 5 + 3 * (ARMS == "treatment")})
PILOT["outcome"] += stats.zscore(RNG.normal(size=60))
TINY = {"n": 20, "replications": 2, "seed": 1, "jobs": 1}


@pytest.fixture(scope="module")
def stated():
    return ace.plan(POOL, effect=2.2, noise=2, explained=0.6, n=[20, 60], width=3, replications=30, seed=1, jobs=1)


def test_the_plain_trial_matches_the_textbook(stated):
    last, se = stated.curves[PLAIN][-1], 2 * (4 / 0.4 / 60) ** 0.5
    assert last["width"] == pytest.approx(2 * stats.t.ppf(0.975, 58) * se, rel=0.1)
    power = stats.norm.cdf(2.2 / se - 2)
    assert last["power"] == pytest.approx(power, abs=3 * (power * (1 - power) / 30) ** 0.5)


def test_ace_saves_units_where_covariates_matter(stated):
    needed = {record["design"]: record for record in stated.needed() if record["aim"] == "width"}
    assert needed[PLAIN]["units_saved"] == needed[PLAIN]["n"] - needed["ace"]["n"] > 0
    assert f"ace saves {needed[PLAIN]['units_saved']}." in stated.conclusions()[-1]
    assert stated.summary().units_saved.iloc[-1] > 0


@pytest.mark.parametrize(("draw", "figure"), [(plots.planned_width, "width"), (plots.planned_power, "power")])
def test_the_plots_show_the_records(stated, draw, figure):
    ax = Figure().subplots()
    assert draw(stated, ax) is ax
    assert [y for line in ax.lines[:3] for y in line.get_ydata()] == [record[figure] for record in stated.records()]


def test_a_pilots_forecast_is_near_what_studies_reach():
    forecast = ace.plan(POOL, pilot=PILOT, n=[20, 50], replications=12, seed=1, jobs=1).curves["ace"][-1]["width"]
    means = {"mu0": POOL.age / 5, "mu1": POOL.age / 5 + 3}
    noise = stats.zscore(np.random.default_rng(1).normal(size=(2, 150)), axis=1)  # Just as noisy as the pilot.
    table = POOL.assign(**means, y0=means["mu0"] + noise[0], y1=means["mu1"] + noise[1])
    problem = ace.table_problem(table, ["y0", "y1"], list(means))
    (reached,) = ace.simulate(problem, "pool", methods="ace", n=50, replications=12, seed=1, jobs=1).records()
    assert forecast == pytest.approx(2 * reached["half_width"], rel=0.2)


@pytest.mark.parametrize(
    "source",
    [
        {"effect": -0.1, "rate": 0.4},
        {"effect": -0.1, "pilot": PILOT},
        {"effect": -0.1, "pilot": PILOT.assign(outcome=1 * (PILOT.outcome > 11)), "outcome_type": "binary"},
        {"effect": -0.1, "noise": 1, "arms": ["a", "b", "c"], "n": 30},
        {"effect": -0.1, "noise": 1, "covariates": []},
    ],
)
def test_the_stated_effect_is_the_truth_of_every_replication(source):
    for run in ace.plan(POOL, **TINY | source).runs:
        assert np.allclose([replication.looks[-1].truth for replication in run.replications], -0.1)


def test_the_surfaces_have_the_posteriors_mean_and_variance(monkeypatch):
    monkeypatch.setattr(supposed, "SURFACES", 4000)
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(12, 2)), rng.normal(size=(5, 2))
    process = Process(ace.JointGP().guess(x, 2, False), Sample(x, np.arange(12) % 2, 3 * x[:, 0], 2))
    draws, (mean, covariance) = supposed.posterior_draws(process, new, rng), process.predict(new)
    variance = covariance.diagonal()
    assert (np.abs(draws.mean(axis=0) - mean.T) < 4 * np.sqrt(variance / 4000)).all()
    assert draws.var(axis=0) == pytest.approx(variance, rel=0.1)


def test_units_are_read_off_a_curve():
    curve = [{"n": n, "width": 20 / n**0.5, "power": power} for n, power in ((25, 0.6), (100, 0.5), (400, 0.95))]
    assert [_units_for_width(curve, width) for width in (5, 2.5, 0.5)] == [(25, False), (64, True), (1600, False)]
    assert [_units_for_power(curve, power) for power in (0.75, 0.99)] == [(200, True), (None, False)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give a pilot"),
        ({"effect": 1, "noise": 0}, "noise must be above 0"),
        ({"effect": 0.5, "rate": 0.6}, "between 0 and 1"),
        ({"effect": 1, "noise": 1, "n": 151}, "n must be .* to 150"),
        ({"effect": 1, "noise": 1, "scenario": "bandit"}, "pool, arrivals"),
        ({"pilot": PILOT, "noise": 1}, "Only effect"),
        ({"pilot": PILOT[:8]}, "5 outcomes in each arm"),
        ({"pilot": PILOT.assign(outcome=1)}, "all equal"),
        ({"pilot": PILOT.assign(id=PILOT.id + 1000)}, "needs its covariates"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ace.AceError, match=message):
        ace.plan(POOL, **TINY | arguments)
