import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py.cli import main
from ace_py.estimators import model
from ace_py.paper.reproduce import verdict
from ace_py.simulation.loop import world_for

SLOPE = ace.Problem(
    lambda rng, n: rng.normal(size=(n, 2)), lambda x: x[:, :1] * [1, 2] + [0, 1], 0.5, pool_size=60, name="slope"
)
ONCE = {"replications": 1, "seed": 1, "jobs": 1}


def simulated(scenario="arrivals", problem=SLOPE, **options):
    return ace.simulate(problem, scenario, **{"methods": [None], "n": 26, **ONCE, **options})


@pytest.mark.parametrize(
    ("scenario", "settings"), [("pool", {}), ("arrivals", {}), ("bandit", {"better": "higher"})], ids=str
)
def test_a_batch_and_a_delay_give_the_decisions_and_metrics_of_a_live_study(scenario, settings):
    n, batch, delay = 26, 4, 6
    metrics = ["pehe", "unit_coverage", "policy_regret"]
    result = simulated(scenario, batch=batch, delay=delay, looks=[18], metrics=metrics, **settings)
    [run], design = result.runs[0].replications, ace.Design(scenario, budget=n, **settings)
    world = world_for(SLOPE, design, n, 1, 0)
    units = pd.DataFrame(world.units.x, columns=["a", "b"]).rename_axis("id").reset_index()
    study, asked = ace.Study(design, pool=units if design.chooses else None, seed=1 << 32), []

    def tell(due):
        for row, arm in asked[study.status().completed : max(due, 0)]:
            study.tell({"id": [row], "outcome": [world.outcomes[row, arm]]})

    for start in range(0, n, batch):
        size = min(batch, n - start)
        given = study.ask(size) if design.chooses else study.ask(arrivals=units[start : start + size])
        asked += zip(given.id.astype(int), given.arm.map(design.arms.index), strict=True)
        tell(len(asked) - delay)
    tell(n)
    assert asked == list(zip(run.rows, run.arms, strict=True))
    record, found, truth = result.records()[-1], study.unit_effects(), np.diff(world.means)[:, 0]
    best = (study.policy(better="higher").arm == "treatment") == (truth > 0)
    assert [record[name] for name in ("mean", *metrics)] == pytest.approx(
        [
            study.estimate().value,
            ((found.value - truth) ** 2).mean() ** 0.5,
            ((found.lower <= truth) & (truth <= found.upper)).mean(),
            np.abs(truth)[~best].sum() / len(truth),
        ]
    )


def test_a_look_is_the_study_that_stopped_there():
    real = {"batch": 4, "delay": 3, "dropout": 0.1, "budget": 26}
    assert simulated("pool", looks=[18], **real).records()[0] == pytest.approx(
        simulated("pool", n=18, **real).records()[0], nan_ok=True
    )


def test_dropout_by_arm_and_covariate_biases_the_plain_difference():
    def high_treated_leave(x):
        return (x[:, :1] > 0) * [0, 1]

    options = {"methods": "random", "estimators": "difference", "n": 200, "replications": 10}
    [record] = simulated(dropout=high_treated_leave, **options).records()
    assert record["n"] == 200
    assert record["bias"] == pytest.approx(-2 * (2 / np.pi) ** 0.5, abs=4 * record["bias_se"])


@pytest.mark.parametrize("drift", [3, lambda time: 3 * time], ids=["number", "function"])
def test_drift_moves_the_outcomes_and_not_the_effect(drift):
    seen = []

    def noting(units):
        seen.append(units.y)
        return 0, 1

    first, second = (simulated(methods="random", estimators=noting, drift=each).records()[0] for each in (0, drift))
    assert seen[1] - seen[0] == pytest.approx(np.linspace(0, 3, 26))
    assert first["truth"] == pytest.approx(second["truth"])


def test_a_drifting_risk_stays_a_risk():
    options = {"methods": "random", "estimators": "difference", "n": 400}
    [record] = simulated(problem="bernoulli:0.5,0.9", drift=lambda time: 0 * time + 0.3, **options).records()
    assert record["truth"] == pytest.approx(0.2)
    assert record["mean"] == pytest.approx(0.2, abs=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch": 0}, "batch must"),
        ({"delay": 1.5}, "delay must"),
        ({"dropout": 1}, "below 1"),
        ({"dropout": [0.1, 0.2, 0.3]}, "each of the 2 arms"),
        ({"dropout": lambda x: x[:, 0]}, "between 0 and 1"),
        ({"drift": lambda time: 1}, "shape"),
        ({"metrics": "pehee"}, "pehe"),
        ({"metrics": {"bias": len}}, "another name"),
        ({"metrics": lambda study: "text"}, "one finite number"),
        ({"estimators": lambda units: 1.0}, "standard error"),
        ({"estimators": [lambda units: (0, 1), lambda units: (1, 1)]}, "name of its own"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ace.AceError, match=message):
        simulated(methods="random", **options)


def test_no_model_is_fitted_for_a_metric_that_was_not_asked_for(monkeypatch):
    monkeypatch.setattr(model, "FittedModel", None)
    [record] = simulated(methods="random", estimators="difference", metrics="power", n=200).records()
    assert (record["power"], "pehe" in record) == (1, False)


def welch(units):
    one, other = units.y[units.treated], units.y[~units.treated]
    return one.mean() - other.mean(), (one.var(ddof=1) / len(one) + other.var(ddof=1) / len(other)) ** 0.5


def test_a_function_is_an_estimator_and_is_checked():
    own, ours = simulated(methods="random", estimators=[welch, "difference"]).records()
    assert (own["estimator"], own["mean"]) == ("welch", pytest.approx(ours["mean"]))
    assert ace.check_plug_in(estimator=welch)
    overconfident = ace.check_plug_in(estimator=lambda units: np.multiply(welch(units), [1, 0.6]))
    assert "failed: the estimator covers the truth" in repr(overconfident)


@pytest.mark.parametrize("outcome_type", ["continuous", "binary"])
def test_looking_ahead_gives_the_forecast_drop_and_changes_nothing(outcome_type):
    def checked(posterior, context):
        mean, variance = posterior.mean, posterior.target_variance
        drop = posterior.target_covariance[..., 0] ** 2 / (posterior.variance + posterior.noise)
        ahead = posterior.after(3, 1)
        assert variance - ahead.target_variance == pytest.approx(drop[3, 1])
        assert ahead.mean == pytest.approx(mean)
        assert ahead.after(3, 1).target_variance < ahead.target_variance
        assert posterior.after(3, 1, 1.0).mean[3, 1] > posterior.after(3, 1, 0.0).mean[3, 1]
        assert np.array_equal(posterior.mean, mean) and np.array_equal(posterior.target_variance, variance)
        return drop

    problem = "binary" if outcome_type == "binary" else SLOPE
    own, ours = simulated("pool", problem, methods=[checked, "neyman"], n=12).runs
    assert np.array_equal(own.replications[0].rows, ours.replications[0].rows)


def worst(study):
    return np.abs(study.unit_effects.value - study.true_effects).max()


def test_a_baseline_keeps_its_conditions_estimator_and_metrics(tmp_path):
    path, own = tmp_path / "b.json", {"problems": SLOPE, "jobs": 1}
    case = ace.Case(SLOPE, "arrivals", 24, batch=6, dropout=0.1)
    ace.baseline(path, "none", problems=case, estimator=welch, metrics=["pehe", "power", worst], replications=8, jobs=1)
    same = ace.regress(path, estimator=welch, **own)
    assert [row["figure"] for row in same.records()] == ["rmse", "coverage", "half_width", "pehe", "power"]
    assert (same.verdict, same.changes, "'worst'" in same.notes[0]) == ("no worse", [], True)
    changed = ace.regress(path, estimator="ancova", metrics=worst, batch=24, **own)
    assert changed.changes and [row["figure"] for row in changed.records()] == ["worst"]
    for options, message in [
        ({}, "your own, 'welch'"),
        ({"metrics": "unit_coverage"}, "does not hold"),
        ({"metrics": {"worst": lambda study: 0}}, "Pass it as it was"),
        ({"metrics": "regret", "estimator": welch}, "no verdict"),
    ]:
        with pytest.raises(ace.AceError, match=message):
            ace.regress(path, **own, **options)


def test_a_plan_allows_for_dropout():
    options = {"effect": 2, "noise": 4, "n": [40], "replications": 2, "seed": 1, "jobs": 1, "scenario": "arrivals"}
    pool = {"id": range(50), "age": np.sin(range(50))}
    whole, halved = (ace.plan(pool, dropout=share, batch=10, **options).needed() for share in (0, 0.5))
    assert halved[2]["n"] == pytest.approx(2 * whole[2]["n"], abs=2)
    assert halved[0]["n"] > 1.5 * whole[0]["n"]


def test_the_command_line_takes_them():
    line = "simulate linear -n 20 --replications 1 --seed 1 --jobs 1 --methods ace --json --metrics pehe"
    printed = CliRunner().invoke(main, f"{line} --batch 5 --delay 2 --dropout 0,0.1 --drift 1".split()).stdout
    [record] = simulated("pool", "linear", n=20, metrics="pehe", batch=5, delay=2, dropout=[0, 0.1], drift=1).records()
    assert json.loads(printed)[0]["pehe"] == pytest.approx(record["pehe"])


def test_the_paper_gets_no_verdict_from_few_runs_or_from_chance():
    rng = np.random.default_rng(0)
    theirs = rng.normal(size=50) ** 2
    assert verdict(np.zeros(3), theirs, 18) == "too few runs"
    assert {verdict(rng.normal(size=10) ** 2, theirs, 18) for _ in range(18)} == {"agrees"}
    assert [verdict(scale * theirs, theirs, 18) for scale in (0.1, 10)] == ["better", "worse"]


def test_a_series_is_read_by_the_arms_names():
    dropout, ratio = {"treatment": 0.5, "control": 0.0}, {"treatment": 2, "control": 1}
    by_name = simulated(methods="random", dropout=dropout, ratio=ratio).records()
    series = simulated(methods="random", dropout=pd.Series(dropout), ratio=pd.Series(ratio)).records()
    assert series[0]["mean"] == by_name[0]["mean"]


def test_a_metric_that_works_in_place_changes_no_other_figure():
    def careless(study):
        for array in (study.truth, study.true_means, study.weights, study.unit_effects.value):
            array *= 0
        return 1

    clean, after = (simulated(methods="random", metrics=each).records()[0] for each in (["pehe"], [careless, "pehe"]))
    assert (after["rmse"], after["pehe"]) == (clean["rmse"], clean["pehe"])


def test_arms_that_have_drifted_to_a_bound_cost_no_regret():
    result = simulated(
        "bandit", ace.bernoulli_arms([0.1, 0.5]), methods="uniform", drift=lambda time: 1.0 * (time > 0.5)
    )
    regret = result.runs[0].replications[0].regret
    assert regret[:13].max() == pytest.approx(0.4)
    assert not regret[13:].any()


def test_unit_coverage_needs_a_tables_means():
    x = np.linspace(0, 1, 30)
    table = ace.table_problem({"id": range(30), "x": x, "a": x**2, "b": 2 * x}, ["a", "b"])
    with pytest.raises(ace.AceError, match="Give its means"):
        simulated(problem=table, metrics="unit_coverage")
