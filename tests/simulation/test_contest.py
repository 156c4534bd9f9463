"""Methods meet on equal terms, and a simulation gives the tables of a paper."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py.allocation import acquisitions
from ace_py.cli import main
from ace_py.paper import reproduce as paper

SMALL = {"replications": 3, "seed": 1, "jobs": 1}


def copied(posterior, context):
    return (posterior.target_covariance**2).sum(axis=2) / (posterior.variance + posterior.noise)


def by_first_covariate(posterior, context):
    return posterior.x[:, :1] * [0, 1]


@pytest.mark.parametrize(
    ("name", "scenario", "settings"),
    [
        ("ace", "pool", {"floor": 0}),
        ("ace", "pool", {"estimators": ["aipw", "ancova"]}),
        ("ace", "arrivals", {"estimators": "aipw"}),
        ("alc", "pool", {"estimators": "aipw"}),
        ("imse", "pool", {"estimators": "aipw"}),
    ],
)
def test_a_copy_of_a_score_gets_the_same_decisions_and_numbers(name, scenario, settings):
    def mine(posterior, context):
        return (copied if name == "ace" else getattr(acquisitions, name))(posterior, context)

    result = ace.simulate("franke", scenario, methods=[name, mine], n=44, **SMALL, **settings)
    for ours, theirs in zip(*(run.replications for run in result.runs), strict=True):
        assert (ours.rows.tolist(), ours.arms.tolist()) == (theirs.rows.tolist(), theirs.arms.tolist())
        assert theirs.planned == (scenario == "pool" and name != "imse")
    assert {each["difference"] for each in result.differences()} == {0} and result.notes == []


def test_a_score_is_planned_by_its_own_values():
    def left_half(posterior, context):
        return copied(posterior, context) - 1.0 * (posterior.x[:, :1] > 0)

    pool = {"id": range(200), "x": np.linspace(-1, 1, 200)}
    study = ace.Study(ace.Design("pool", method=left_half, floor=0), pool=pool, seed=1)
    study.add({"id": [0, 199, 60, 140, 30, 170], "arm": ["control", "treatment"] * 3, "outcome": [1, 3, 2, 5, 1, 4]})
    study.tell(study.ask(12).assign(outcome=np.arange(12) % 5))
    batch = study.ask(20)
    assert len(study.engine.data.decisions.plan) and study.verify().ok
    assert (np.sort(batch.id.astype(int)) < 120).all()


def test_what_still_differs_is_said(tmp_path):
    methods = ["ace", by_first_covariate]
    result = ace.simulate("linear", "pool", methods=methods, n=36, estimators="aipw", **SMALL)
    weights, truths, plans = result.notes
    assert "Compare the methods by population_rmse" in truths
    assert "by_first_covariate favoured arms" in weights and "ace planned its units together" in plans
    assert plans in repr(result)
    assert ace.simulate("linear", "pool", methods=methods, n=36, budget=1, **SMALL).notes == []
    ace.baseline(tmp_path / "b.json", "none", problems=ace.Case("linear", n=36), estimator="aipw", **SMALL)
    found = ace.regress(tmp_path / "b.json", method=by_first_covariate, jobs=1)
    assert found.notes == [f"In 'linear pool': {note}" for note in (weights, plans)]


@pytest.mark.parametrize(("method", "departs"), [(copied, False), (by_first_covariate, True)])
def test_a_study_opened_without_its_plug_in_gives_the_same_estimate(method, departs):
    study, x = ace.Study(ace.Design("arrivals", method=method), seed=1), np.random.default_rng(0).normal(size=(2, 40))
    for rows in np.split(np.arange(40), 4):
        study.tell(study.ask(arrivals={"id": rows, "x": x[0, rows]}).assign(outcome=x[:, rows].sum(axis=0)))
    opened = ace.Study.load(study.dump())
    assert opened.engine.data.decisions.own_rule == departs and study.verify().ok
    assert opened.estimate(estimator="aipw").value == pytest.approx(study.estimate(estimator="aipw").value)


def test_several_problems_models_and_sizes_give_one_table_with_paired_differences():
    options = {"methods": {"R": "random", "A": "ace"}, "metrics": "pehe", **SMALL}
    result = ace.simulate(["linear", "rough"], "arrivals", models=["joint", "paper"], n=[16, 24], **options)
    table = result.summary().set_index(["problem", "model", "n", "method"])
    assert len(table) == 16 and table.index.is_unique
    alone = ace.simulate("rough", "arrivals", model="paper", n=24, **options)
    assert table.loc["rough", "paper", 24, "A"].rmse == alone.records()[1]["rmse"]
    for reference, level in [({"method": "R"}, 3), ({"model": "paper"}, 1)]:
        found = result.differences(**reference)
        assert len(found) == 8 * 4
        for row in found:
            own = [row[name] for name in table.index.names]
            other = [*own[:level], row["against"], *own[level + 1 :]]
            assert row["difference"] == pytest.approx(table.loc[*own][row["figure"]] - table.loc[*other][row["figure"]])
    pehe = pd.DataFrame(alone.replications()).pivot(index="replication", columns="method", values="pehe")
    assert alone.differences()[-1]["difference_se"] == pytest.approx((pehe.A - pehe.R).sem())
    with pytest.raises(ace.AceError, match="nothing to set against"):
        alone.differences(model="paper")


def test_the_error_of_a_difference_in_rmse_is_the_bootstraps():
    result = ace.simulate(
        "gaussian:0,1", "bandit", methods=["uniform", "thompson"], n=30, replications=300, seed=1, floor=0.2, jobs=1
    )
    rows = pd.DataFrame(result.replications()).assign(square=lambda rows: (rows.value - rows.truth) ** 2)
    squares = rows.pivot(index="replication", columns="method", values="square").to_numpy()
    rmse = squares[np.random.default_rng(0).integers(300, size=(2000, 300))].mean(axis=1) ** 0.5
    assert result.differences()[0]["difference_se"] == pytest.approx(np.diff(rmse).std(), rel=0.1)


def test_reproduce_takes_a_method_as_one_more_row(monkeypatch):
    monkeypatch.setattr(paper, "PAPER", {("pool", "ate"): {"ace": None}, ("targeting", "ate"): {"ucb": None}})
    ours, mine, _ = ace.reproduce(1, jobs=1, method=copied).records()
    assert (mine["method"], mine["model"], mine["rmse"], "verdict" in mine) == ("copied", "paper", ours["rmse"], False)
    rows = ace.reproduce(1, jobs=1, model="joint").records()
    assert [(row["method"], row["model"]) for row in rows[1::2]] == [("ace", "joint"), ("ucb", "joint")]


REAL = {"id": range(6), "x": [0, 1, 10, 11, 20, 21], "y": [1, 0, 0, 1, 1, 1], "group": list("pdpdpd")}


def test_real_data_are_completed_by_an_effect_or_by_the_nearest_unit():
    matched = ace.table_problem(REAL, "y", arm="group", arms=["p", "d"], outcome_type="binary")
    assert (matched.arms, matched.covariates) == (("p", "d"), ("x",))
    assert matched.outcomes.tolist() == [[1, 0], [1, 0], [0, 1], [0, 1], [1, 1], [1, 1]]
    assert np.diff(ace.table_problem(REAL, "y", effect=-2).outcomes).ravel().tolist() == [-2] * 6
    varied = ace.table_problem(REAL, "y", effect="x")
    assert np.diff(varied.outcomes).ravel().tolist() == REAL["x"] and varied.covariates == ("group",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either effect or arm"),
        ({"effect": 1, "arm": "group"}, "either effect or arm"),
        ({"effect": 1, "outcome_type": "binary"}, "cannot be added to a binary"),
        ({"arm": "group", "arms": ["p", "q"]}, "d, p"),
        ({"arm": "group", "covariates": ["group"]}, "cannot be a covariate"),
    ],
)
def test_real_data_that_cannot_be_completed_are_refused(options, message):
    with pytest.raises(ace.AceError, match=message):
        ace.table_problem(REAL, "y", **options)


def test_the_command_line_gives_differences_on_real_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["x", "y"]).to_csv("real.csv", index_label="id")
    command = "simulate real.csv linear --outcomes y --effect -0.5 -n 12,16 --replications 2 --jobs 1 --against random"
    result = CliRunner().invoke(main, command)
    assert result.exit_code == 0 and result.stdout.split()[:5] == ["problem", "method", "n", "figure", "difference"]
    assert len(result.stdout.splitlines()) == 1 + 2 * 2 * 3


def test_with_a_binary_outcome_the_copy_is_neyman_and_the_output_says_so():
    result = ace.simulate("binary", "arrivals", methods=["neyman", copied, "ace"], n=20, **SMALL)
    assert {each["difference"] for each in result.differences() if each["method"] == "copied"} == {0}
    assert "ace kept the arms balanced, and copied gave" in result.notes[1]


def test_a_rule_that_picks_dull_units_is_compared_on_the_populations_effect():
    def dull(posterior, context):
        return -posterior.x[:, :1] * [1, 1]

    problem = ace.Problem(lambda rng, n: rng.random((n, 1)), lambda x: x * [0, 10], 0.1, pool_size=100)
    result = ace.simulate(problem, "pool", methods=["random", dull], estimators=["aipw", "model"], n=30, **SMALL)
    table = result.summary().set_index(["estimator", "method"])
    aipw, model = table.loc["aipw"], table.loc["model"]
    assert aipw.rmse.dull < 0.5 and aipw.population_rmse.dull > 1.5 and model.rmse.equals(model.population_rmse)
    gaps = {(row["estimator"], row["figure"]): row["difference"] for row in result.differences()}
    assert gaps["aipw", "population_rmse"] == pytest.approx(aipw.population_rmse.diff().dull)
    assert gaps["aipw", "coverage"] == pytest.approx(aipw.coverage.diff().dull)
    assert ("aipw", "rmse") not in gaps and ("model", "rmse") in gaps
    gap = result.differences(estimator="model")[-3]
    assert gap["difference"] == pytest.approx(aipw.population_rmse.dull - model.rmse.dull)
    assert sum(note.startswith("The truths differ: aipw") for note in result.notes) == 1


def test_a_rule_for_paired_runs_is_led_to_the_pool():
    with pytest.raises(ace.AceError, match="'pool' scenario"):
        ace.simulate("linear", "paired", methods=copied)
    assert "paired" in CliRunner().invoke(main, ["simulate", "--help"]).output.split("--scenario ")[1][:120]
