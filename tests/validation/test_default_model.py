"""`ace validate` and the reference of the default model, in live R."""

import shutil
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import Phase, given, settings, strategies as st

import ace_py as ace
from ace_py.allocation import acquisitions
from ace_py.cli import main
from ace_py.estimators import calibration, least_squares
from ace_py.gp import inference, likelihoods
from ace_py.models import joint, prognosis
from ace_py.outcomes import survival
from validation.checks import CLIMB, disagreements
from validation.default_model import check_fit, check_study
from validation.live import STUDIES, study_of

ROOT = Path(__file__).parents[2]
live = pytest.mark.live_r


@live
@pytest.mark.parametrize("name", STUDIES)
def test_each_kind_of_study_agrees_with_r(name):
    checks = list(check_study(study_of(**STUDIES[name])))
    assert any(check.quantity.startswith("model") for check in checks)
    assert disagreements(checks) == []


@live
@pytest.mark.parametrize("name", ["pool", "binary", "estimated propensity", "paper", "counts", "clusters", "thompson"])
@settings(max_examples=2, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
@given(
    seed=st.integers(0, 2**32 - 1),
    added=st.sampled_from([0, 12]),
    lost=st.floats(0, 0.7),
    unit=st.floats(-4, 4).map(lambda power: 10**power),
    noise=st.floats(0.02, 3),
)
def test_a_studys_numbers_equal_rs(name, **drawn):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ace.AceWarning)  # That outcomes were lost.
        checks = list(check_study(study_of(**drawn | STUDIES[name])))
    assert any(check.quantity.startswith("model") for check in checks)
    assert [check for check in checks if not check.passed] == []


@live
def test_outcomes_with_no_noise_raise_no_false_alarm():
    x = np.random.default_rng(0).random(80)
    study = ace.Study(ace.Design("pool"), pool={"id": range(80), "x": x}, seed=1)
    for _ in range(3):
        batch = study.ask(10)
        study.tell(batch.assign(outcome=x[batch.id.astype(int)] + 2 * (batch.arm == "treatment")))
    assert disagreements(check_study(study)) == []


def changed(owner, name, change):
    def plant(patch):
        original = getattr(owner, name)
        patch.setattr(owner, name, lambda *given, **named: change(original(*given, **named)))

    return plant


def own_outcome_in_the_prediction(patch):
    patch.setattr(inference.Inference, "held_out", lambda fit, cluster: fit.process.mean(fit.sample.x).T)


FAULTS = {
    "model: posterior means": changed(joint.JointPrior, "embed", lambda points: points * 1.000001),
    "model: interval": lambda patch: patch.setattr(inference, "MOST_TUNED", 0.0),
    "model: log posterior": lambda patch: patch.setattr(joint, "PRIOR_DF", 5),
    "scores: next decision": changed(acquisitions.Scoring, "_checked", lambda scores: scores * [1, 1.000001]),
    "aipw: estimate": own_outcome_in_the_prediction,
    "aipw: standard error": lambda patch: patch.setattr(calibration, "MOST_LEVERAGE", 0.0),
    "history: prognostic score": changed(prognosis, "_ramps", lambda ramps: ramps**1.001),
    "model's pseudo-outcomes: values": changed(survival.KaplanMeier, "_influence", lambda influence: influence * 0.999),
    "ancova: interval": changed(least_squares, "ancova", lambda found: (*found[:2], found[2] * np.inf)),
    "model: risks at converged sites": changed(
        likelihoods, "expectation_propagation", lambda sites: (sites[0], sites[1] * 1.2)
    ),
}


NEEDS = {
    "model: risks at converged sites": {"outcome_type": "binary"},
    "history: prognostic score": {"history": 400},
    "model's pseudo-outcomes: values": {"outcome_type": "time-to-event", "horizon": 2},
}


@live
@pytest.mark.parametrize("needs", [{}, *NEEDS.values()])
def test_without_a_fault_those_studies_agree(needs):
    assert disagreements(check_study(study_of(**needs))) == []


@live
def test_the_fit_is_a_maximum_and_its_steps_are_the_manuals(monkeypatch):
    assert disagreements(check_fit(1)) == []
    monkeypatch.setattr(joint, "COLD_ROUNDS", ((1, 1e3),))
    assert {CLIMB} <= set(disagreements(check_fit(1)))


@live
@pytest.mark.parametrize("quantity", FAULTS)
def test_a_planted_fault_is_caught(monkeypatch, quantity):
    FAULTS[quantity](monkeypatch)
    assert quantity in disagreements(check_study(study_of(**NEEDS.get(quantity, {}))))


@live
def test_the_command_runs_from_a_wheel_outside_the_checkout(tmp_path):
    from hatchling.builders.wheel import WheelBuilder

    zipfile.ZipFile(next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path)))).extractall(tmp_path)
    study = study_of(path=tmp_path / "trial.ace")
    before = study.dump()
    command = [sys.executable, "-m", "ace_py", "validate", "trial.ace"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    (verdict,) = done.stderr.splitlines()
    assert done.returncode == 0
    assert verdict.startswith("Python and R agree on ")
    assert "not checked: " in done.stdout
    assert "aipw: interval" in done.stdout
    assert study.dump() == before
    shutil.rmtree(tmp_path / "ace_py/r_reference")  # So it was the wheel's own copy that ran.
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 2


@live
def test_a_disagreement_exits_with_1(monkeypatch, tmp_path):
    study_of(path=tmp_path / "trial.ace")
    FAULTS["ancova: interval"](monkeypatch)
    result = CliRunner().invoke(main, ["validate", str(tmp_path / "trial.ace")])
    assert result.exit_code == 1
    assert "disagree on: difference: interval; " in result.stderr
    assert "ancova: interval" in result.stderr


def test_a_missing_r_gets_the_remedy(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    with pytest.raises(ace.AceError, match=r"Rscript is not on the PATH\. Install R"):
        study_of(n=10).validate()


def test_a_study_with_no_units_has_nothing_to_check():
    with pytest.raises(ace.AceError, match="nothing for R to check"):
        ace.Study(ace.Design("arrivals")).validate()
