"""Earlier units teach how outcomes depend on covariates, and never the effect."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py.cli import main
from ace_py.models.prognosis import History
from tests.helpers import is_repeated

pytestmark = pytest.mark.filterwarnings("ignore:New in column")

NAMES = [*"abcdefgh", "site"]


def people(size, seed, start=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(size, 8)), columns=NAMES[:8]).assign(site=rng.choice(list("xyz"), size))
    mean = np.sin(2 * table.a) + (table.b > 0) * table.c + 1.0 * (table.site == "y")
    return table.assign(id=np.arange(size) + start, outcome=mean + 0.3 * rng.normal(size=size))


EARLIER, NOW = people(500, 1, start=1000), people(40, 2)


def run(history=None, path=None, batch=8, scenario="arrivals", at=0, **settings):
    """The true effect is 1. With a `path`, the study is reopened for every batch."""
    pool = NOW[["id", *NAMES]] if scenario == "pool" else None
    study = ace.Study(ace.Design(scenario, covariates=NAMES, **settings), pool=pool, seed=3, path=path)
    for start in range(0, 32, batch):
        study = study if path is None else ace.Study.open(path)
        if history is not None and start == at:
            study.add_history(history)
        given = study.ask(arrivals=NOW[["id", *NAMES]][start : start + batch]) if pool is None else study.ask(batch)
        outcome = NOW.outcome[given.id.astype(int)].to_numpy() + (given.arm == "treatment").to_numpy()
        study.tell({"id": list(given.id), "outcome": outcome})
    return study


def decisions(study):
    return study.log().query("event == 'assign'")[["id", "arm", "probability"]].to_numpy().tolist()


def test_the_score_finds_curves_and_products_and_knows_its_worth():
    x = people(3000, 4).drop(columns=["id"]).assign(site=lambda t: 1.0 * (t.site == "y")).to_numpy()
    history = History.of(x[:1000, :-1], x[:1000, -1])
    fresh = np.corrcoef(history.score(x[1000:, :-1]), x[1000:, -1])[0, 1] ** 2
    assert fresh > 0.85 and fresh - 0.06 < history.explained() < fresh + 0.02  # Each fold learns from fewer rows.


def test_the_score_finds_a_column_that_matters_only_with_another():
    x = np.random.default_rng(0).normal(size=(1500, 40))
    score = History.of(x[:1000, :-1], (x[:1000, 0] > 0) * x[:1000, 1] + 0.3 * x[:1000, -1]).score
    assert np.corrcoef(score(x[1000:]), (x[1000:, 0] > 0) * x[1000:, 1])[0, 1] ** 2 > 0.8  # A sum could reach 0.5.


def test_the_score_solves_its_ridge_regression():
    history = History.of(EARLIER[NAMES[:8]].to_numpy(), EARLIER.outcome.to_numpy())
    features, score = history.score.features(history.x), history.score
    solved = np.linalg.solve(np.cov(features.T) * 499 + np.diag(score.penalty), features.T @ history.y)
    np.testing.assert_allclose(features @ solved, score(history.x), atol=1e-8)


@pytest.mark.parametrize("model", ["joint", "paper"])
def test_a_history_narrows_the_interval(model):
    plain, taught = run(model=model), run(EARLIER, model=model)
    for estimator in ("model", "aipw", "ancova"):
        assert taught.estimate(estimator=estimator).se < 0.9 * plain.estimate(estimator=estimator).se
    assert taught.estimate().lower < 1 < taught.estimate().upper
    assert len(taught.unit_effects(NOW[NAMES][:3])) == 3


def test_level_scale_and_effect_in_the_history_change_nothing():
    treated = np.arange(len(EARLIER)) % 3 == 0
    history = EARLIER.assign(arm=np.where(treated, "treatment", "control"))
    first, second = run(history), run(history.assign(outcome=40 * history.outcome - 500 + 900 * treated))
    assert decisions(first) == decisions(second)
    assert first.estimate().value == pytest.approx(second.estimate().value, rel=1e-6)


def test_noise_teaches_nothing():
    noise = EARLIER.assign(outcome=np.random.default_rng(0).normal(size=len(EARLIER)))
    assert run(noise).estimate() == run().estimate()


@pytest.mark.parametrize(("scenario", "at"), [("arrivals", 0), ("arrivals", 8), ("pool", 16)])
def test_a_reopened_study_agrees_and_verifies_and_replays(scenario, at, tmp_path):
    stored, kept = (run(EARLIER, path, scenario=scenario, at=at) for path in (tmp_path / "study.ace", None))
    assert decisions(stored) == decisions(kept) != decisions(run(scenario=scenario))
    assert stored.verify().recomputed == 32
    assert is_repeated(stored)


def test_verify_finds_a_score_that_the_history_does_not_give():
    study = run(EARLIER)
    score = study.engine.data.units.score
    forged = replace(score, coefficient=-score.coefficient).settings()
    study.run(lambda state: state.write("score", {"score": forged, "explained": 0.5}))
    assert "prognostic score" in study.verify().problem


def test_columns_may_be_absent_and_categories_come_in_any_order():
    history = EARLIER.drop(columns=["d", "id"]).rename(columns={"site": "SITE"})
    study = ace.Study(ace.Design("arrivals", covariates=NAMES), seed=1)
    with pytest.warns(ace.AceWarning, match="for itself.*: d"):
        assert study.add_history(history).explained is None
    arrivals = NOW.sort_values("site", ascending=False)[["id", *NAMES]]
    with pytest.warns(ace.AceWarning, match="New in column 'site'"):
        for start in range(0, 40, 10):
            study.ask(arrivals=arrivals[start : start + 10])
    at_once = ace.Study(ace.Design("pool", covariates=NAMES), pool=arrivals)
    with pytest.warns(ace.AceWarning, match="for itself"):
        assert at_once.add_history(history).explained > 0.7
    np.testing.assert_allclose(study.engine.data.x[:40, -1], at_once.engine.data.x[:40, -1], atol=1e-6)
    assert study.verify()


def test_a_correction_moves_the_score_and_a_typo_counts_as_missing():
    study = run(EARLIER)
    scores = [study.engine.data.x[0, -1]]
    for value in (1e6, NOW.a[0]):
        study.amend(0, covariates={"a": value}, reason="A slip")
        data = study.engine.data
        assert data.x[0, -1] == pytest.approx(data.units.score(data.x[:1, :-1])[0])
        scores.append(data.x[0, -1])
    assert scores[0] == pytest.approx(scores[2]) and abs(scores[0] - scores[1]) > 0.05


@pytest.mark.parametrize(
    ("settings", "outcomes"),
    [
        ({"outcome_type": "binary"}, lambda y: {"outcome": y > 0.3}),
        ({"outcome_type": "count"}, lambda y: {"outcome": np.exp(y.clip(upper=2)).round()}),
        ({"outcome_type": "ordinal", "levels": [0, 1, 2]}, lambda y: {"outcome": y.round().clip(0, 2)}),
        ({"outcome_type": "time-to-event", "horizon": 3}, lambda y: {"outcome": np.exp(y), "event": y.index % 5 > 0}),
    ],
)
def test_every_type_of_outcome(settings, outcomes):
    study = ace.Study(ace.Design("pool", **settings), pool=NOW[["id", *NAMES]], seed=1)
    assert study.add_history(EARLIER.assign(**outcomes(EARLIER.outcome))).explained > 0.3
    for _ in range(2):
        study.tell(NOW.assign(**outcomes(NOW.outcome)).loc[study.ask(20).id.astype(int)])
    assert study.verify() and study.estimate().se < study.estimate(estimator="difference").se


def test_what_is_refused():
    study = run()
    entries, own = study.entries, study.data()[["id", "outcome", *NAMES]]
    for table, cause in [
        (EARLIER.drop(columns="outcome"), "no column 'outcome'"),
        (EARLIER.assign(outcome=np.nan), "no outcomes"),
        (EARLIER[["outcome"]], "none of the study's covariates"),
        (EARLIER.assign(a=EARLIER.a.mask(EARLIER.index == 3, -999)), "code for a missing value"),
        (own.assign(id=range(5000, 5032)), "study's own units"),
        (own.assign(outcome=1.8 * own.outcome + 32), "study's own units"),
        (own.assign(outcome=own.outcome / 1000).drop(columns="id"), "study's own units"),
        (own.assign(outcome=own.outcome.mask(own.index == 3, 0.5)), "study's own units"),
    ]:
        with pytest.raises(ace.AceError, match=cause):
            study.add_history(table)
    assert study.entries == entries
    for settings in ({"covariates": []}, {"propensity": lambda x: x[:, 0], "estimand": "atte"}):
        with pytest.raises(ace.AceError, match="A history"):
            ace.Study(ace.Design("arrivals", **settings)).add_history(EARLIER)


def test_the_command_line_takes_a_history_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    NOW[["id", *NAMES]].to_csv("pool.csv", index=False)
    EARLIER.to_csv("earlier.csv", index=False)
    CliRunner().invoke(main, ["init", "s.ace", "--scenario", "pool", "--pool", "pool.csv"])
    first, second = (CliRunner().invoke(main, ["add-history", "s.ace", "earlier.csv", "--json"]) for _ in range(2))
    assert json.loads(first.stdout) == json.loads(second.stdout) and json.loads(first.stdout)[0]["units"] == 500
    assert "Nothing changed" in second.stderr


def linear_problem(**fields):
    """The first of twelve covariates has all the signal."""
    return ace.Problem(lambda rng, size: rng.normal(size=(size, 12)), lambda x: 2 * x[:, :1] + [0, 1], 0.5, **fields)


def test_minimisation_balances_on_the_score():
    options = {"methods": "minimisation", "estimators": "difference", "n": 24, "replications": 40, "seed": 1, "jobs": 1}
    plain, taught = (ace.simulate(linear_problem(), "arrivals", history=size, **options) for size in (None, 100))
    assert taught.records()[0]["rmse"] < 0.8 * plain.records()[0]["rmse"]


def test_a_simulated_history_leaves_the_units_as_they_were():
    def constant(rng):
        return rng.normal(size=(50, 12)), np.ones(50)

    options = {"methods": "ace", "n": 16, "replications": 2, "seed": 1, "jobs": 1}
    plain, useless = (ace.simulate(linear_problem(history=each), "pool", **options) for each in (None, constant))
    assert plain.records() == useless.records()
    table = ace.table_problem(EARLIER.assign(treated=EARLIER.outcome + 1), ["outcome", "treated"], covariates=NAMES)
    plain, taught = (ace.simulate(table, "pool", history=size, covariates=["a"], **options) for size in (None, 300))
    assert plain.records() != taught.records() and max(taught.runs[0].replications[0].rows) < 200
    for problem, scenario, size in [(table, "pool", 490), ("gaussian:0,1", "bandit", 100)]:
        with pytest.raises(ace.AceError, match="history"):
            ace.simulate(problem, scenario, history=size, n=16, replications=2, jobs=1)


def test_the_status_the_report_and_the_hyperparameters_name_the_score(tmp_path):
    study = run(EARLIER)
    assert "The history has 500 units. Its prognostic score explains" in str(study.status())
    assert "prognostic score" in study.hyperparameters()["centres"]
    ace.report(study, tmp_path / "report.html")
    assert "500 earlier units" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_plan_finds_what_the_covariates_explain():
    options = {"effect": 0.5, "n": [20, 24], "replications": 3, "seed": 1, "jobs": 1}
    pool, shuffled = people(200, 5)[["id", *NAMES]], EARLIER.assign(outcome=EARLIER.outcome.to_numpy()[::-1])
    taught, useless = (ace.plan(pool, history=history, **options) for history in (EARLIER, shuffled))
    assert 0.7 < taught.truth.explained < 0.92 and useless.truth.explained == pytest.approx(0, abs=0.02)
    assert useless.truth.spread == pytest.approx(EARLIER.outcome.std(), rel=0.02)
    assert taught.records()[0]["width"] < 0.7 * useless.records()[0]["width"]
    binary = ace.plan(
        pool, history=EARLIER.assign(outcome=EARLIER.outcome > 0.5), outcome_type="binary", **options | {"effect": 0.2}
    )
    assert binary.truth.means[0] == pytest.approx((EARLIER.outcome > 0.5).mean()) and binary.truth.explained > 0.3
    piloted = ace.plan(
        pool, history=EARLIER, pilot=people(60, 6, 5000).assign(arm=["control", "treatment"] * 30), **options
    )
    assert piloted.truth.explained > 0.6
    with pytest.raises(ace.AceError, match="not explained"):
        ace.plan(pool, history=EARLIER, explained=0.5, **options)


def test_the_studys_units_may_bring_their_earlier_outcomes_before_they_are_enrolled():
    assert pool_study().add_history(NOW.assign(outcome=NOW.outcome + 0.1)).units == 40


def test_covariates_in_other_units_or_spellings_are_named():
    history = EARLIER.assign(a=EARLIER.a + 273, site=EARLIER.site + "1").rename(columns={"b": "b0"})
    assert "no values like the study's for a, b, site." in str(run(history).status())
    assert run().add_history(EARLIER).unmatched == []


def pool_study(pool=NOW):
    return ace.Study(ace.Design("pool"), pool=pool[["id", *NAMES]], seed=1)


def test_a_second_table_in_other_units_is_named():
    study = pool_study()
    study.add_history(EARLIER[:50])
    assert study.add_history(EARLIER[50:100].assign(a=EARLIER.a + 273)).unmatched == ["a"]


def test_the_studys_own_outcomes_are_refused_on_any_scale():
    own, study = people(60, 7), ace.Study(ace.Design("arrivals", method="random"), seed=1)
    study.ask(arrivals=own[["id", *NAMES]])
    study.tell(own[["id", "outcome"]])
    with pytest.raises(ace.AceError, match="study's own units"):
        study.add_history(own.assign(outcome=np.exp(own.outcome)))


def test_a_unit_counts_once():
    first = EARLIER[:60]
    visits = pd.concat([first.assign(outcome=first.outcome * each) for each in (0.9, 1.1, 1)]).sort_values(
        "id", kind="stable"
    )
    with pytest.warns(ace.AceWarning, match="120 rows .* later row"):
        assert pool_study().add_history(visits) == pool_study().add_history(first)
    assert pool_study().add_history(first.assign(id=np.arange(60) % 20)).units == 60  # Each site numbers its own.
    study = pool_study()
    study.add_history(first.drop(columns="id"))
    with pytest.warns(ace.AceWarning, match="60 rows .* already"):
        assert study.add_history(EARLIER[:80].drop(columns="id")).units == 80
    assert study.verify()


def test_units_that_are_alike_by_chance_all_count():
    study = ace.Study(ace.Design("pool", outcome_type="binary"), pool=NOW[["id", "site"]])
    for rows in (EARLIER[:200], EARLIER[200:]):
        receipt = study.add_history(rows[["site"]].assign(outcome=rows.outcome > 0))
    assert receipt.units == 500


def test_a_plan_counts_what_the_score_cannot_see_as_noise():
    pool = people(200, 5)[["id", "a"]]
    history = EARLIER[["a"]].assign(outcome=EARLIER.a + 0.5 * EARLIER.h)

    def supposed(pool, history):
        return ace.plan(pool, history=history, effect=1, n=20, replications=2, seed=1, jobs=1).truth

    gaps = supposed(pool.assign(a=pool.a.where(pool.id < 40)), history)
    assert gaps.spread == pytest.approx(history.outcome.std(), rel=0.1) and gaps.explained < 0.3
    assert supposed(pool.assign(a=pool.a / 4), history).noise == pytest.approx(0.5, rel=0.1)
    with pytest.warns(ace.AceWarning, match="no values like the study's for a"):
        assert supposed(pool.assign(a=pool.a + 273), history).spread == pytest.approx(history.outcome.std(), rel=0.1)
    assert supposed(pool, history.assign(outcome=history.outcome.mask(history.index == 3, 1234))).explained < 0.01
