"""Bugs that leave a study's numbers consistent with each other, and what `validate` says that it has not checked."""

from dataclasses import replace

import numpy as np
import pytest

import ace_py as ace
from ace_py.allocation import acquisitions, engine
from ace_py.data.data import Data
from ace_py.gp import process
from ace_py.gp.posterior import Posterior
from ace_py.models import joint
from ace_py.study.crosscheck import case_of
from validation.checks import disagreements
from validation.default_model import check_study
from validation.live import STUDIES, study_of

live = pytest.mark.live_r


def found(**arguments):
    return disagreements(check_study(study_of(**arguments)))


@live
def test_a_wrong_weight_for_the_treated_is_caught(monkeypatch):
    monkeypatch.setitem(process.WEIGHTS, "atte", lambda e, trim: 1 - e)
    assert {"model: weights", "model: estimate"} <= set(found(**STUDIES["known propensity"]))


@live
def test_a_coin_that_disagrees_with_the_logged_chance_is_caught(monkeypatch):
    fair = engine.draw_arm
    monkeypatch.setattr(engine, "draw_arm", lambda seed, step, chances: fair(seed, step, [0.5, 0.5]))
    assert found(scenario="arrivals") == ["draws: arms"]


@live
def test_arrivals_that_favour_the_worse_arm_are_caught(monkeypatch):
    favour = acquisitions.favour
    monkeypatch.setattr(acquisitions, "favour", lambda scores: favour(-scores))
    assert found(scenario="arrivals") == ["decisions: chances"]


@live
@pytest.mark.parametrize("scenario", ["pool", "arrivals"])
def test_half_of_the_covariance_update_is_caught(monkeypatch, scenario):
    condition = Posterior.condition_on_candidate

    def halfway(posterior, *observation):
        before = posterior._with_target.copy()
        condition(posterior, *observation)
        posterior._with_target = (before + posterior._with_target) / 2

    monkeypatch.setattr(Posterior, "condition_on_candidate", halfway)
    assert "decisions: chosen unit's scores" in found(scenario=scenario)


@live
def test_a_fit_that_stops_after_one_step_is_caught(monkeypatch):
    monkeypatch.setattr("ace_py.gp.optimise.MOST_STEPS", 1)
    assert "model: fit's shortfall" in found(noise=0.1)


@live
def test_a_fit_that_reports_no_tuning_is_caught(monkeypatch):
    fit = joint.JointGP.fit
    monkeypatch.setattr(joint.JointGP, "fit", lambda *given: fit(*given) | {"tuned": 0.0})
    assert found() == ["model: effective hyperparameters"]


@live
@pytest.mark.filterwarnings("error")
def test_a_plug_in_method_gets_a_row_that_says_not_checked_and_no_warning():
    rows = study_of(method=lambda posterior, context: posterior.variance).validate().set_index("quantity")
    assert rows.note["scores, choices and chances"].startswith("not checked: The reference has no rule for a plug-in")
    assert rows.agrees.isna().equals(rows.note.str.startswith("not checked"))
    assert rows.agrees[["draws: arms", "aipw: interval"]].tolist() == [True, True]
    assert rows.agrees.all()


def test_a_plug_in_model_is_named_and_the_rest_is_still_checked():
    own = replace(ace.JointGP(), kernel=lambda squared: (np.exp(-squared), -np.exp(-squared)))
    case = study_of(model=own).read(case_of)
    assert {"difference", "ancova", "draws"} <= case.parts.keys()
    assert all("this model is another" in case.unchecked[name] for name in ("model", "aipw", "scores", "decisions"))


def test_a_study_past_the_limit_is_named():
    study = ace.Study(ace.Design("arrivals", method="random"), seed=1)
    batch = study.ask(arrivals={"id": range(2001), "x": np.arange(2001) % 7})
    study.tell(batch.assign(outcome=np.arange(2001) % 5))
    case = study.read(case_of)
    assert "past the limit of 2,000" in case.unchecked["difference"]
    assert {"later draws", "other decisions"} <= case.unchecked.keys()


def test_a_setting_that_the_reference_lacks_is_named():
    plain, limited = (study_of(n=10, **own).read(case_of) for own in ({}, {"allowed": {"dose": (0, 1)}}))
    assert limited.unchecked.keys() - plain.unchecked.keys() == {"the setting allowed"}
    assert not [name for name in plain.unchecked if name.startswith(("the setting", "the journal"))]


@live
def test_a_comparison_that_keeps_units_from_after_an_arm_closed_is_caught(monkeypatch):
    monkeypatch.setattr(Data, "concurrent", lambda data, arms, since_start=False: np.isin(data.runs.arm, arms))
    assert "units analysed: arms" in found(**STUDIES["closed arm"])
