"""Slips in tables of results that would otherwise give a wrong answer in silence."""

import numpy as np
import pandas as pd
import pytest

import ace_py as ace
from ace_py.errors import EarlyHorizon, StaleFollowUp


def trial(n=40, **settings):
    design = {"outcome": "days", "outcome_type": "time-to-event", "horizon": 800, "method": "blocks"} | settings
    study = ace.Study(ace.Design("arrivals", covariates=[], **design), seed=1)
    return study, study.ask(arrivals={"id": range(n)})


def test_a_second_word_for_censored_is_refused_in_a_later_table():
    study, _ = trial(event="status=Dead")
    study.tell({"id": [0, 1], "days": [10, 20], "status": ["Alive", "Dead"]})
    study = ace.Study.load(study.dump())
    with pytest.raises(ace.AceError, match="'Expired' is neither"):
        study.tell({"id": [2], "days": [30], "status": ["Expired"]})
    study.tell({"id": [2, 3], "days": [30, 40], "status": ["alive", "DEAD"]})
    study.tell({"id": [4], "days": [30], "status=Dead": [0]})
    assert study.data()["status=Dead"][:5].tolist() == [0, 1, 0, 1, 0]
    assert study.verify().ok


def test_another_word_for_death_is_refused_even_in_the_first_table():
    study, _ = trial(event="status=Dead")
    with pytest.raises(ace.AceError, match="'Died' would count as censored"):
        study.tell({"id": [0], "days": [10], "status": ["Died"]})


def test_a_refused_table_fixes_no_coding():
    study, _ = trial(event="status=Dead")
    with pytest.raises(ace.AceError, match="no unit with the id"):
        study.tell({"id": [77], "days": [10], "status": ["Well"]})
    assert study.tell({"id": [0], "days": [10], "status": ["Alive"]}).recorded == 1


def test_amend_takes_the_event_columns_own_name():
    study, _ = trial(event="status=Dead")
    study.tell({"id": [0, 1], "days": [10, 20], "status": ["Alive", "Alive"]})
    study.amend(0, {"days": 8, "status": "Dead"}, "found in the notes")
    assert study.data().loc[0, ["days", "status=Dead"]].tolist() == [8, 1]
    with pytest.raises(ace.AceError, match="'Expired' is neither"):
        study.amend(1, {"status": "Expired"}, "found in the notes")


def test_an_outcome_in_two_letter_cases_is_refused():
    study = ace.Study(ace.Design("arrivals", covariates=[]), seed=1)
    study.ask(arrivals={"id": [0, 1]})
    with pytest.raises(ace.AceError, match="'outcome' and 'Outcome'"):
        study.tell({"id": [0, 1], "outcome": [1, 2], "Outcome": [5, 6]})


def test_a_count_study_is_told_to_rename_its_exposure():
    study = ace.Study(ace.Design("arrivals", covariates=[], outcome_type="count"), seed=1)
    study.ask(arrivals={"id": [0, 1]})
    with pytest.raises(ace.AceError, match="rename it") as refusal:
        study.tell({"id": [0, 1], "outcome": [1, 2], "person_years": [0.5, 2]})
    assert "continuous" not in str(refusal.value)


@pytest.mark.parametrize(("horizon", "noted"), [(2, True), (400, False)])
def test_a_horizon_before_the_events_has_a_note(horizon, noted, recwarn):
    study, units = trial(horizon=horizon)
    study.tell(units[["id"]].assign(days=np.linspace(30, 700, 40), event=[1, 1, 1, 0] * 10))
    assert [type(note) for note in study.estimate(estimator="difference").notes] == [EarlyHorizon] * noted


def test_stale_times_in_the_smaller_arm_alone_are_refused():
    study, units = trial(150, ratio=(1, 2))
    days = pd.Series(np.random.default_rng(0).exponential(1200, 150))
    full = units[["id"]].assign(days=days.clip(upper=900), event=days < 900)
    study.tell(full.assign(days=days.clip(upper=300), event=days < 300))
    study.tell(full[full.event | (units.arm == "treatment")])
    with pytest.raises(StaleFollowUp, match="no later time"):
        study.estimate(estimator="difference", scale="hazard-ratio")
    study.tell(full)
    assert study.estimate(estimator="difference", scale="hazard-ratio").n == 150
