import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from scipy import stats

import ace_py as ace
from ace_py import plots
from ace_py.cli import main
from ace_py.gp.prior import Sample
from ace_py.gp.process import Process
from ace_py.inference.draws import latent_draws
from ace_py.simulation.plan import PLAIN

RNG = np.random.default_rng(0)
POOL = pd.DataFrame({"id": range(150), "age": RNG.normal(50, 10, 150), "site": RNG.choice(["north", "south"], 150)})
ARMS = np.tile(["control", "treatment"], 30)
PILOT = pd.DataFrame({"id": range(60), "arm": ARMS, "outcome": POOL.age[:60] / 5 + 3 * (ARMS == "treatment")})
PILOT["outcome"] += stats.zscore(RNG.normal(size=60))
TINY = {"n": 20, "replications": 2, "seed": 1, "jobs": 1}
QUICK = {"scenario": "arrivals", "simulate_to": 60, "replications": 12, "seed": 1, "jobs": 1}


def needed(plan, aim="power"):
    return {record["design"]: record for record in plan.needed() if record["aim"] == aim}


@pytest.fixture(scope="module")
def stated():
    return ace.plan(POOL, effect=2.2, noise=2, explained=0.6, n=[20, 60], width=3, replications=30, seed=1, jobs=1)


@pytest.mark.parametrize(
    ("arguments", "units"),
    [
        # Twice the n of R's power.prop.test and power.t.test, rounded up.
        ({"effect": 0.2, "rate": 0.3}, 186),
        ({"effect": 0.02, "rate": 0.1}, 7682),
        ({"effect": 0.5, "noise": 1}, 128),
        ({"effect": -0.5, "noise": 1, "power": 0.9}, 172),
        ({"effect": 0.5, "noise": 1, "level": 0.99}, 192),
        ({"effect": 0.5, "noise": 0.5**0.5, "explained": 0.5}, 128),
        ({"effect": [0.5, 1], "noise": 1, "arms": ["a", "b", "c"], "n": 30}, 192),
    ],
)
def test_the_textbook_size_stands_beside_our_own(arguments, units):
    plan = ace.plan(POOL, **TINY | arguments)
    assert {record["textbook"] for record in plan.needed()} == {units}
    assert f"the textbook trial ({PLAIN}) needs {units} units" in str(plan)


@pytest.mark.parametrize("seed", [1, 2])
def test_covariates_explain_nothing_unless_stated(seed):
    plan = ace.plan(POOL, effect=0.2, rate=0.3, **QUICK | {"seed": seed})
    own = needed(plan)["ace"]
    assert own["lower"] < own["n"] < own["upper"]
    assert own["n"] == pytest.approx(186, rel=0.1)
    assert plan.sizes[0] < own["n"] < plan.sizes[-1]
    assert "explain nothing" in plan.supposition
    assert "saves" not in str(plan)


@pytest.mark.parametrize("scenario", ["pool", "arrivals"])
def test_thousands_of_units_are_planned_from_a_small_table(scenario):
    plan = ace.plan(POOL[:40], effect=0.02, rate=0.1, **QUICK | {"scenario": scenario, "simulate_to": 120})
    own = needed(plan)["ace"]
    assert 7600 < own["n"] < 8500
    assert (own["source"], own["reached"]) == ("extended", True)
    assert "simulated up to 120 units" in str(plan)
    assert ("pool of 40 units is too small" in str(plan)) == (scenario == "pool")


def test_an_extension_from_too_few_events_is_said_to_be_rough():
    assert "Go by the textbook" in str(ace.plan(POOL, effect=0.01, rate=0.01, **QUICK | {"replications": 2}))


@pytest.mark.slow
def test_the_forecast_power_is_reached():
    arguments = {"covariates": [], "method": "random", "scenario": "arrivals", "seed": 1, "jobs": 1}
    plan = ace.plan(POOL, effect=1, noise=1, n=[20, 34], replications=150, **arguments)
    found = np.mean([each.looks[-1].effects["model"][0].lower > 0 for each in plan.runs[0].replications])
    point = plan.curves["random"][-1]
    assert point["power"] == pytest.approx(found, abs=3 * (0.8 * 0.2 / 150) ** 0.5)
    assert point["power_se"] < 0.5 * (0.8 * 0.2 / 150) ** 0.5


def test_ace_saves_units_where_covariates_matter(stated):
    found = needed(stated, "width")
    assert found[PLAIN]["units_saved"] == found[PLAIN]["n"] - found["ace"]["n"] > 0
    assert f"ace saves {found[PLAIN]['units_saved']}." in str(stated)
    assert stated.summary().units_saved.iloc[-1] > 0
    assert "a standard deviation of 3.162" in stated.supposition


def test_one_replication_gives_no_bound_and_no_saving():
    plan = ace.plan(POOL, effect=1, noise=1, explained=0.8, **QUICK | {"replications": 1})
    assert needed(plan)["ace"]["upper"] is None
    assert all(record["units_saved"] is None for record in plan.needed() + plan.records())


def test_binary_explained_is_a_share_of_the_outcomes_variance():
    risks = ace.plan(POOL, effect=0.1, rate=0.3, explained=0.25, **TINY).truth.surfaces
    assert risks.var(axis=1).mean() / np.mean([0.3 * 0.7, 0.4 * 0.6]) == pytest.approx(0.25, abs=0.005)


def test_a_contrast_with_no_effect_has_no_size():
    plan = ace.plan(POOL, effect=1, noise=1, arms=["a", "b", "c"], contrasts=["c - b"], **TINY | {"n": 30})
    assert {record["n"] for record in plan.needed()} == {None}
    assert "an effect is zero" in str(plan)


def test_arrivals_pay_for_weights_and_costs_are_totalled():
    pool = POOL.assign(w=np.arange(150) % 2, price=3)
    plan = ace.plan(
        pool,
        effect=0.5,
        noise=1,
        weights="w",
        cost="price",
        arm_costs={"control": 1, "treatment": 1},
        **QUICK | {"replications": 2},
    )
    assert needed(plan)[PLAIN]["n"] == pytest.approx(2 * 127, abs=2)
    assert all(record["cost"] == pytest.approx(4 * record["n"]) for record in plan.records())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_a_pilot_of_noise_promises_nothing(seed):
    rng = np.random.default_rng(seed)
    pool = pd.DataFrame(rng.normal(size=(150, 8)), columns=list("abcdefgh")).assign(id=range(150))
    plan = ace.plan(pool, pilot=PILOT.assign(outcome=rng.normal(size=60)), effect=0.7, **QUICK)
    assert "explain nothing" in plan.supposition
    assert "saves" not in str(plan)
    assert needed(plan)["ace"]["upper"] > 1.25 * needed(plan)["ace"]["n"]


def test_a_pilots_doubtful_effect_leaves_no_upper_bound():
    noise = stats.zscore(np.random.default_rng(0).normal(size=(30, 2))) + np.array([0, 0.3])
    plan = ace.plan(POOL, pilot=PILOT.assign(outcome=noise.ravel()), covariates=[], **TINY)
    assert [record["upper"] for record in plan.needed()] == [None] * 3
    assert "or more" in str(plan)


def test_a_pilot_of_controls_shows_the_noise_and_what_is_explained():
    controls = PILOT.assign(arm="control", outcome=PILOT.outcome - 3 * (ARMS == "treatment"))
    truth = ace.plan(POOL, pilot=controls, effect=1, **TINY).truth
    assert truth.noise == pytest.approx([1, 1], rel=0.15)
    assert truth.explained == pytest.approx(0.8, abs=0.1)


def test_a_pilot_unlike_the_pool_is_said_to_be_and_lends_it_no_spread():
    pilot = PILOT.assign(id=PILOT.id + 1000, age=POOL.age[:60], site=POOL.site[:60])
    with pytest.warns(ace.AceWarning, match="unlike the pool"):
        plan = ace.plan(POOL.assign(age=62 + POOL.age / 100), pilot=pilot, covariates=["age"], **TINY)
    assert plan.truth.explained < 0.1


def test_the_command_takes_the_designs_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    POOL.assign(w=1 + np.arange(150) % 2, age=POOL.age.mask(POOL.id < 10, 999)).to_csv("pool.csv", index=False)
    options = "--arms a,b,c --effect 1,2 --noise 1 --weights w --arm-costs a=1,b=2,c=3 --missing 999 --warmup 9"
    run = "-n 30,500 --simulate-to 30 --replications 2 --seed 1 --jobs 1 --json"
    result = CliRunner().invoke(main, f"plan --pool pool.csv {options} {run}")
    design = {"arms": ["a", "b", "c"], "weights": "w", "arm_costs": {"a": 1, "b": 2, "c": 3}, "warmup": 9}
    same = {"effect": [1, 2], "noise": 1, "missing": [999], "n": [30, 500], "simulate_to": 30}
    plan = ace.plan(pd.read_csv("pool.csv"), **TINY | design | same)
    records = json.loads(result.stdout)
    assert [record["width"] for record in records] == pytest.approx([record["width"] for record in plan.records()])
    assert [record["source"] for record in records] == ["simulated", "extended"] * 2 + ["textbook"] * 2
    assert "the textbook trial" in result.stderr


@pytest.mark.parametrize(("draw", "figure"), [(plots.planned_width, "width"), (plots.planned_power, "power")])
def test_the_plots_show_the_records(stated, draw, figure):
    ax = Figure().subplots()
    assert draw(stated, ax) is ax
    assert [y for line in ax.lines[:3] for y in line.get_ydata()] == [record[figure] for record in stated.records()]


@pytest.mark.slow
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
        {"effect": -0.1, "noise": 1, "arms": ["a", "b", "c"]},
        {"effect": -0.1, "noise": 1, "covariates": []},
        {"effect": -0.1, "pilot": PILOT.assign(arm="treatment")},
    ],
)
def test_the_stated_effect_is_the_truth_of_every_replication(source):
    for run in ace.plan(POOL[:60], **TINY | source | {"n": [30, 60]}).runs:
        assert np.allclose([replication.looks[-1].truth for replication in run.replications], -0.1)


def test_the_surfaces_have_the_posteriors_mean_and_variance():
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(12, 2)), rng.normal(size=(5, 2))
    process = Process(ace.JointGP().guess(x, 2, False), Sample(x, np.arange(12) % 2, 3 * x[:, 0], 2))
    (drawn,) = latent_draws(process, new, [slice(None)], 4000, rng)
    draws, (mean, covariance) = drawn.transpose(2, 0, 1), process.predict(new)
    variance = covariance.diagonal()
    assert (np.abs(draws.mean(axis=0) - mean.T) < 4 * np.sqrt(variance / 4000)).all()
    assert draws.var(axis=0) == pytest.approx(variance, rel=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give a pilot"),
        ({"effect": 1, "noise": 0}, "noise must be above 0"),
        ({"effect": 0.5, "rate": 0.6}, "between 0 and 1"),
        ({"effect": 1, "noise": 1, "n": 19}, "n must be .* from 20"),
        ({"effect": 1, "noise": 1, "simulate_to": 5000}, "simulate_to must be"),
        ({"effect": 1, "noise": 1, "level": 95}, "level must"),
        ({"effect": [1, 2], "noise": 1}, "one for each arm"),
        ({"effect": 1, "noise": 1, "better": "lower"}, "better"),
        ({"effect": 1, "noise": 1, "explained": 0.5, "covariates": []}, "no covariate varies"),
        ({"effect": 0.02, "rate": 0.05, "explained": 0.5, "covariates": ["site"]}, "at most"),
        ({"effect": 0.1, "rate": 0.3, "noise": 1}, "Give a pilot"),
        ({"pilot": PILOT.assign(arm="control")}, "alone needs a stated effect"),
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


def linear_sampler(x, arm, y, seed):
    def terms(x, arm):
        return np.column_stack([np.ones(len(x)), x, np.broadcast_to(arm, len(x))])

    slopes = np.linalg.lstsq(terms(x, arm), y)[0] + np.random.default_rng(seed).normal(0, 0.1, (30, x.shape[1] + 2))
    return lambda x: np.stack([slopes @ terms(x, each).T for each in (0, 1)], axis=2)


@pytest.mark.parametrize("model", [ace.DrawsModel(linear_sampler), ace.SeparateGP(mean=lambda x: x[:, 0] / 5)])
def test_a_pilots_surfaces_follow_the_mean_of_a_model_that_has_its_own(model):
    found = ace.plan(POOL[["id", "age"]], pilot=PILOT, model=model, **TINY | {"n": [20], "scenario": "arrivals"})
    assert np.corrcoef(found.truth.surfaces[:, :, 0].mean(axis=0), POOL.age)[0, 1] > 0.95
    assert found.truth.explained == pytest.approx(0.8, abs=0.1)


def test_effects_and_shares_with_names_are_matched_by_name():
    settings = TINY | {"n": [30], "scenario": "arrivals", "method": "random", "estimator": "difference"}
    found = ace.plan(POOL, arms=list("abc"), effect=pd.Series({"c": 2, "b": 1}), noise=1, **settings)
    assert found.truth.means.tolist() == [0, 1, 2]
    settings |= {"outcome_type": "ordinal", "levels": [1, 2, 3, 4], "effect": 0.1}
    counted = pd.Series([3, 3, 3, 3, 3, 3, 3, 1, 1, 2]).value_counts(normalize=True)
    for rate in (counted, dict(counted), pd.Series([0.2, 0.1, 0.7, 0])):
        assert "shares of 0.2, 0.1, 0.7, 0," in ace.plan(POOL, rate=rate, **settings).supposition
    with pytest.raises(ace.AceError, match="rate names 1, 5, but the levels are"):
        ace.plan(POOL, rate={1: 0.5, 5: 0.5}, **settings)


def test_a_size_that_cuts_a_batch_short_is_measured_on_its_own_units():
    found = ace.plan(
        POOL[:60], effect=0.5, noise=1, batch=14, floor=0, estimator="difference", **TINY | {"n": [22, 28]}
    )
    studies = found.forecasts[0].studies
    assert studies.value == pytest.approx(studies.truth + studies.luck)
