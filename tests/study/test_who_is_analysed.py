"""The design and the journal alone decide who is analysed, and every count of them agrees."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import Phase, given, settings, strategies as st
from matplotlib.figure import Figure

import ace_py as ace
from ace_py.cli import main
from ace_py.errors import ConfoundedArms, UnevenLoss, UntoldOutcomes
from ace_py.plots import consort


def arrivals(n, seed=0, **columns):
    return pd.DataFrame({"id": range(n), "x": np.random.default_rng(seed).normal(size=n), **columns})


def assigned(people, path=None, **design):
    study = ace.Study(ace.Design("arrivals", **{"method": "random"} | design), seed=1, path=path)
    return study, study.ask(arrivals=people).assign(id=people.id)


def in_flow_diagram(study):
    texts = [text.get_text() for text in consort(study, Figure().subplots()).texts]
    return sum(int(text.split()[3].rstrip(")")) for text in texts if text.startswith("Analysed"))


def test_patients_with_a_true_extreme_value_count_and_carry_their_events():
    extreme = assigned(arrivals(500))[1].groupby("arm").head(5).id  # The seed alone fixes these arms.
    creatinine = np.random.default_rng(0).normal(80, 15, 500)
    people = arrivals(500, creatinine=creatinine + 720 * np.isin(range(500), extreme))
    study, batch = assigned(people, outcome_type="binary", budget=500, interims=[0.5], better="lower")
    treated = batch.arm == "treatment"
    event = np.where(people.creatinine > 500, ~treated, False)
    event[np.flatnonzero(treated & (people.creatinine < 500))[:2]] = True
    study.tell(batch.assign(outcome=event))
    assert study.interim().n == study.data().analysed.sum() == 500
    effect = study.estimate()
    assert (effect.n, effect.estimator) == (500, "aipw")
    assert effect.value < 0


def test_a_locked_trial_with_a_late_arm_uses_every_outcome():
    people, rng = arrivals(300), np.random.default_rng(1)
    study, told = ace.Study(ace.Design("arrivals", method="blocks"), seed=1), pd.DataFrame()
    lost = np.r_[rng.choice(240, 5, replace=False), 240 + rng.choice(60, 35, replace=False)]
    for month in range(14):
        if month < 10:
            batch = study.ask(arrivals=people[30 * month : 30 * month + 30])
            told = pd.concat([told, batch.assign(due=month + 3 + (batch.arm == "treatment"), y=rng.normal(size=30))])
        now = told[(told.due == month) & ~told.index.isin(lost)]
        study.tell({"id": now.id, "outcome": now.y})
    study.withdraw(lost, "lost")
    study.close()
    assert study.estimates().n.tolist() == [260] * 5
    assert study.data().analysed.sum() == in_flow_diagram(study) == 260


def test_a_lopsided_period_is_not_thinned():
    people = arrivals(240)
    study, first = assigned(people[:140], arms=["a", "b", "c"], ratio=(1, 5, 1), method="blocks")
    study.close_arm("c")
    both = pd.concat([first, study.ask(arrivals=people[140:])])
    study.tell(both.assign(outcome=people.x + np.sin(people.id)))
    found = study.estimates().query("contrast == 'b - a'")
    assert found.n.tolist() == [(both.arm != "c").sum()] * 5


@pytest.mark.parametrize("estimator", ["model", "aipw", "difference", "ancova"])
def test_a_late_arm_and_a_trend_make_no_effect(estimator):
    study, batch = assigned(people := arrivals(200))
    outcome = people.id / 40 + np.random.default_rng(2).normal(0, 0.5, 200)
    came = batch.assign(outcome=outcome)[(batch.arm == "control") | (people.id < 120)]
    study.tell(came)
    effect = study.estimate(estimator=estimator)
    assert came.groupby("arm").outcome.mean().diff().iloc[-1] < -0.7
    assert (effect.n, effect.notes) == (len(came), ())
    assert abs(effect.value) < 0.3


FEATURES = [
    {},
    {"method": "blocks", "strata": ["site"], "ratio": (1, 5, 1)},
    {"method": "minimisation", "outcome_type": "binary"},
    {"method": "cohort", "cluster": "school", "covariates": ["x"]},
    {"method": "atkinson", "outcome_type": "count", "exposure": "", "weights": "w"},
    {"method": "random", "outcome_type": "time-to-event", "horizon": 1.0},
    {"method": "random", "outcome_type": "ordinal", "levels": [0, 1, 2], "secondary": {"pain": "continuous"}},
    {"method": "random", "budget": 96, "interims": [0.5], "better": "higher"},
    {"scenario": "bandit", "better": "higher", "model": "linear", "floor": 0.3, "floor_decay": 0},
]


@pytest.mark.filterwarnings("ignore::ace_py.AceWarning")
@pytest.mark.parametrize("features", FEATURES, ids=str)
@settings(max_examples=3, phases=[Phase.generate])
@given(
    seed=st.integers(0, 10**6),
    steps=st.sets(st.sampled_from(["wild", "late", "loss", "exclude", "add", "history", "close_arm"])),
)
def test_once_locked_each_randomised_unit_with_an_outcome_counts(features, seed, steps):
    rng, features = np.random.default_rng(seed), {"scenario": "arrivals", "covariates": ["x", "site"]} | features
    design = ace.Design(**features, arms=["a", "b", "c"])
    people = arrivals(156, seed, site=rng.choice(["N", "S"], 156), school=np.arange(156) // 4, w=rng.uniform(1, 2, 156))
    people.loc[rng.integers(96, size=2), "x"] *= 1e4 if "wild" in steps else 1
    results = {
        "continuous": people.id / 30 + rng.normal(size=156),
        "binary": rng.integers(2, size=156),
        "time-to-event": rng.exponential(1, 156).clip(max=1),
    }
    people = people.assign(outcome=results.get(design.family.name, rng.integers(3, size=156)), pain=rng.random(156))
    people = people.assign(event=people.outcome < 1) if design.horizon else people
    given_at_first = people.drop(columns=["outcome", "pain", "event"], errors="ignore")
    study = ace.Study(design, seed=seed)
    if "history" in steps:
        study.add_history(people[96:].drop(columns="id").assign(x=rng.normal(size=60)))
    if "add" in steps:
        study.add(people[96:].assign(arm=np.repeat(["a"] * 13 + ["b", "c"], 4)))
    batches = [study.ask(arrivals=given_at_first[:48])]
    study.tell(people[:24])
    if closes := "close_arm" in steps and not design.cluster:
        study.close_arm("c")
    arm = pd.concat([*batches, study.ask(arrivals=given_at_first[48:96])]).arm
    lost = ((arm == "b") & (arm.index > 70) & ("late" in steps)) | (rng.random(96) < 0.1 * ("loss" in steps))
    lost[:24] = False
    study.tell(people[:96][~lost])
    if "loss" in steps:
        study.withdraw(rng.choice(96, 10), "moved")
    excluded = rng.choice(96, 3 * ("exclude" in steps), replace=False)
    study.exclude(excluded, "ineligible")
    study.close(confirm=True)

    counted = ~lost & ~arm.index.isin(excluded)
    export = study.data().query("added == 0")
    assert export.analysed.tolist() == counted.astype(int).tolist()
    assert in_flow_diagram(study) == counted.sum()
    expected = (counted & (arm != "c")).sum() if closes else counted.sum()
    for estimator in ("aipw", "sequence"):
        assert study.estimate("b - a", estimator=estimator).n == expected
    if not closes:
        assert study.estimate("b - a", estimator="model").n == study.data().analysed.sum()
    if design.interims:
        assert study.interim().comparisons[0].n == expected


@pytest.fixture
def followed():
    """All have been told at day 90 of a year."""
    study, batch = assigned(arrivals(300), outcome_type="time-to-event", horizon=365)
    batch["time"] = np.random.default_rng(3).exponential(700, 300).round()
    study.tell({"id": batch.id, "outcome": batch.time.clip(upper=90), "event": batch.time <= 90})
    return study, batch[batch.time > 90]


def test_units_that_are_alive_before_the_horizon_are_pending(followed):
    study, alive = followed
    status = study.status()
    assert (status.pending, status.in_follow_up, status.completed) == (len(alive), len(alive), 300 - len(alive))
    assert study.pending().id.astype(int).tolist() == alive.id.tolist()
    with pytest.raises(ace.AceError, match=f"{len(alive)} in follow-up"):
        study.close()
    study.tell({"id": alive.id, "outcome": alive.time.clip(upper=365), "event": alive.time <= 365})
    assert study.pending().empty
    study.close()


@pytest.mark.parametrize("way", ["lost row first", "lost row last", "amend"])
def test_later_events_alone_are_refused_until_the_others_follow_up_is_stated(followed, way):
    study, alive = followed
    died, rest = alive[alive.time <= 365], alive[alive.time > 365]
    rows = pd.DataFrame({"id": [*died.id, rest.id.iloc[0]], "outcome": [*died.time, 200], "event": 1})
    rows.loc[len(died), "event"] = 0
    if way == "amend":
        for row in rows.itertuples():
            study.amend(row.id, {"outcome": row.outcome, "event": row.event}, "later news")
    else:
        study.tell(rows if way == "lost row last" else rows[::-1])
    for call in (study.estimate, study.arm_values, lambda: study.close(confirm=True)):
        with pytest.raises(ace.AceError, match="still in follow-up"):
            call()
    study.tell({"id": rest.id, "outcome": [365] * len(rest), "event": [0] * len(rest)})
    assert study.estimate().n == 300


@pytest.mark.parametrize("columns", [["id", "x", "arm", "outcome"], ["x", "arm", "outcome"]])
def test_results_that_are_given_as_a_history_do_not_enter_the_score(columns):
    study, batch = assigned(people := arrivals(100))
    results = batch.assign(x=people.x, outcome=people.x + (batch.arm == "treatment"))
    with pytest.raises(ace.AceError, match="study's own units"):
        study.add_history(results[columns])
    earlier = arrivals(200, 1).assign(id=range(500, 700), arm="control", outcome=lambda table: table.x)
    with pytest.warns(ace.AceWarning, match="100 rows .* left out"):
        assert study.add_history(pd.concat([earlier, results])[columns]).units == 200


def test_added_units_with_unequal_chances_are_refused_but_an_export_is_not():
    rng = np.random.default_rng(4)
    chance = rng.choice([0.9, 0.1], 200)
    arm = np.where(rng.random(200) < chance, "treatment", "control")
    table = arrivals(200, arm=arm, probability=chance, outcome=2 * chance + rng.normal(0, 0.3, 200))
    study = ace.Study(ace.Design("arrivals", covariates=["x"]), seed=1)
    for rows in (table, table[:1]):
        with pytest.raises(ace.AceError, match=r"'probability'.*unequal chances"):
            study.add(rows)
    for _, alike in table.groupby("probability"):
        study.add(alike)
    assert abs(study.estimate().value) < 0.2
    first, batch = assigned(arrivals(20), method="minimisation")
    first.tell(batch.assign(outcome=rng.normal(size=20)))
    assert ace.Study(ace.Design("arrivals", covariates=["x"])).add(first.data()).recorded == 20


def test_every_answer_carries_the_same_notes(tmp_path):
    path = tmp_path / "trial.ace"
    study, batch = assigned(arrivals(120), path, budget=200, interims=[0.5], better="higher")
    batch["outcome"] = np.random.default_rng(5).normal(size=120)
    bad = (batch.arm == "treatment") & (batch.outcome < 0)
    study.withdraw(batch.id[bad], "felt worse")
    study.tell(batch[~bad])
    with pytest.warns(UnevenLoss, match=f"0 in 'control', {bad.sum()} in 'treatment'"):
        (note,) = study.estimate().notes
    for call in (study.interim, lambda: study.randomisation_test(3)):
        with pytest.warns(UnevenLoss):
            assert call().notes == (note,)
    for call in (study.estimates, study.arm_values):
        with pytest.warns(UnevenLoss):
            assert set(call().notes) == {str(note)}
    with pytest.warns(UnevenLoss):
        study.unit_effects()
    for arguments in (["estimate"], ["estimate", "--arm-values"], ["interim"]):
        records = json.loads(CliRunner().invoke(main, [*arguments, str(path), "--json"]).stdout)
        assert {tuple(record["notes"]) for record in records} == {(str(note),)}
    assert "Clearly more outcomes are missing" in ace.report(study, tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("seed", range(5))
def test_a_bandit_whose_outcomes_all_come_late_has_no_note(seed):
    study, rng, batches = ace.Study(ace.Design("bandit", better="higher"), seed=seed), np.random.default_rng(seed), []
    for week in range(12):
        batch = study.ask(40)
        batches.append(batch.assign(outcome=rng.normal(batch.arm == "treatment")))
        if week >= 3:
            study.tell(batches[week - 3])
    with warnings.catch_warnings(action="error"):
        assert study.estimate().notes == ()


@pytest.mark.parametrize("name", ["ancova", "ANCOVA"])
def test_least_squares_on_observed_arms_has_a_note_however_it_is_spelt(name):
    study = ace.Study(ace.Design("observed"), pool=arrivals(60), seed=1)
    study.tell(study.ask(30).assign(arm=["control", "treatment"] * 15, outcome=np.sin(np.arange(30))))
    with pytest.warns(ConfoundedArms):
        assert len(study.estimate(estimator=name).notes) == 1


def test_events_that_are_told_without_the_zeros_have_a_note():
    study, batch = assigned(arrivals(100), outcome_type="binary")
    study.tell(batch[::3].assign(outcome=1))
    with pytest.warns(UntoldOutcomes, match="Tell each of them with a 0"):
        study.estimate()
