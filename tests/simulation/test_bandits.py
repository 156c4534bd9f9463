import json

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import ace_py as ace
from ace_py.allocation.engine import Engine
from ace_py.cli import main
from ace_py.data.tables import Units
from ace_py.inference.effects import estimates
from ace_py.simulation.bandits import play
from ace_py.simulation.setup import design_for

GAUSSIAN, BERNOULLI = ace.gaussian_arms([0, 0.5, 1]), ace.bernoulli_arms([0.2, 0.4, 0.7])
METHODS = ["thompson", "ucb", "epsilon-greedy", "exploration", "uniform"]


def simulate(problem, method="thompson", **settings):
    defaults = {"n": 200, "replications": 100, "estimators": [], "seed": 1, "jobs": 1}
    return ace.simulate(problem, "bandit", methods=method, **defaults | settings)


@pytest.mark.parametrize("problem", [GAUSSIAN, BERNOULLI])
@pytest.mark.parametrize("method", METHODS)
def test_the_vectorised_driver_gives_the_engines_probabilities(problem, method):
    design = design_for(problem, "bandit", method=method, better="lower")
    plays = play(problem, design, 30, 1, range(4))
    for index in range(4):
        engine = Engine.start(design, 0, Units(np.empty((30, 0))))
        for row in range(30):
            decision = engine.propose(row)
            assert_allclose(decision.probabilities, plays.probabilities[row, index], atol=1e-9)
            engine.data.enrol(row, int(plays.arms[row, index]), decision.probabilities)
            engine.data.record(row, plays.outcomes[row, index])


@pytest.mark.parametrize("problem", [GAUSSIAN, BERNOULLI])
def test_drawing_without_probabilities_loses_the_same(problem):
    drawn, computed = (simulate(problem, n=60, replications=500, floor=floor).records()[0] for floor in (0, 1e-12))
    assert abs(drawn["regret"] - computed["regret"]) < 3 * np.hypot(drawn["regret_se"], computed["regret_se"])


@pytest.mark.parametrize("problem", [GAUSSIAN, BERNOULLI])
@pytest.mark.parametrize("method", ["thompson", "ucb"])
def test_regret_grows_sublinearly(problem, method):
    early, late = simulate(problem, method, n=2000, looks=[200], replications=20).records()
    assert late["regret"] < 4 * early["regret"]


@pytest.mark.parametrize("problem", [ace.gaussian_arms([0, 1]), BERNOULLI])
def test_a_very_large_alpha_gives_a_plain_randomised_trial(problem):
    plays = play(problem, design_for(problem, "bandit", alpha=1e6), 300, 1, range(30))
    assert_allclose(plays.probabilities[20:], 1 / len(problem.arms), atol=1e-3)


def test_a_very_large_alpha_shares_three_gaussian_arms_equally():
    # With more than two arms the least known is a little more likely, which evens the counts.
    (run,) = simulate(GAUSSIAN, alpha=1e6).runs
    assert_allclose(run.curves().shares.mean(axis=0), 1 / 3, atol=0.02)


def test_a_very_large_alpha_makes_ucb_level_the_standard_errors():
    (run,) = simulate(ace.gaussian_arms([0, 1], sd=[2, 1]), "ucb", alpha=1e6, n=1000, replications=30).runs
    assert_allclose(run.curves().shares.mean(axis=0), [0.8, 0.2], atol=0.02)


def test_intervals_cover_after_thompson_sampling_where_plain_means_do_not():
    ours, naive = simulate("gaussian:0,0", replications=500, estimators=["aipw", "difference"]).records()
    assert ours["coverage"] >= 0.93 > naive["coverage"]


@pytest.mark.slow
def test_intervals_cover_when_rare_large_outcomes_carry_the_mean():
    design = design_for(ace.gaussian_arms([0, 0]), "bandit")
    plays = play(ace.bernoulli_arms([0.05, 0.05]), design, 500, 1, range(300))
    found = [estimates(design, plays.data(design, index, 500))[0] for index in range(300)]
    assert np.mean([effect.lower <= 0 <= effect.upper for effect in found]) >= 0.93


def test_curves_agree_with_the_records():
    (run,) = simulate(GAUSSIAN, n=450).runs
    curves, (record,) = run.curves(), run.records()
    units = np.diff(curves.units, prepend=0)
    assert_allclose((units * (curves.shares @ [1, 0.5, 0])).cumsum(), curves.regret)
    assert_allclose([curves.regret[-1], curves.regret_se[-1]], [record["regret"], record["regret_se"]])
    assert_allclose(curves.given_best, curves.shares[:, 2])
    assert curves.regret_band[0, -1] < curves.regret[-1] < curves.regret_band[1, -1]
    assert curves.picks_best[0] == pytest.approx(1 / 3) and curves.picks_best[-1] > 0.95


def test_the_command_line_takes_arms_as_text():
    arguments = "simulate bernoulli:0.1,0.6 --scenario bandit --floor 0 --seed 1 --jobs 1 --json"
    thompson, random = json.loads(CliRunner().invoke(main, arguments.split()).stdout)
    assert thompson["regret"] < random["regret"] / 3
    assert thompson["coverage"] is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gaussian", "Write arms as"),
        ("gaussian:0,x", "Write arms as"),
        ("gaussian:0", "2 to"),
        ("gaussian:0,nan", "mean"),
        ("gaussian:0,1:1,2,3", "one sd"),
        ("bernoulli:0.5,1.5", "from 0 to 1"),
    ],
)
def test_bad_arms_are_refused(text, cause):
    with pytest.raises(ace.AceError, match=cause):
        simulate(text)


def test_a_table_with_weights_is_refused_since_the_truth_would_be_weighted_and_the_estimate_not():
    table = {"x": np.arange(30.0), "y0": np.zeros(30), "y1": np.arange(30.0), "w": np.arange(30.0)}
    with pytest.raises(ace.AceError, match=r"unweighted.*weights.*table's problem"):
        simulate(ace.table_problem(table, ["y0", "y1"], covariates=["x"], weights="w"), n=20, better="higher")
