"""`ace validate` and the reference of the default model, in live R."""

import shutil
import subprocess
import sys
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import ace_py as ace
from ace_py.allocation import acquisitions
from ace_py.cli import main
from ace_py.estimators import calibration, least_squares
from ace_py.maths import inference, joint, likelihoods, prognosis, survival
from ace_py.maths.posterior import Posterior
from ace_py.study import crosscheck
from validation.checks import CLIMB, by_quantity, disagreements
from validation.default_model import RUNS, check_choices, check_fit, check_study

ROOT = Path(__file__).parents[2]
live = pytest.mark.live_r


def study_of(scenario="pool", n=30, seed=1, added=0, lost=0.0, unit=1.0, noise=0.4, path=None, history=0, **settings):
    """With gaps, a category, pending units, and any loss of outcomes among those with a high dose."""
    rng, size, closes = np.random.default_rng(seed), n + 30, settings.pop("closes", None)
    design = ace.Design(scenario, **{"covariates": ["age", "dose", "site"]} | settings)

    def draw(size):
        units = pd.DataFrame({"id": range(size), "dose": rng.random(size), "site": rng.choice(list("abc"), size)})
        units["age"] = np.where(rng.random(size) < 0.1, np.nan, rng.uniform(20, 80, size) * unit)
        units[["share", "chance", "price"]] = rng.uniform(0.3, 0.7, (size, 3))
        return units.assign(school=units.id // 2)

    def results(units, arm, shift=0.0):
        y = np.sin(5 * units.dose) + (arm == design.arms[1]) * 2 * units.dose + rng.normal(shift, noise, len(units))
        level, time = np.digitize(y, [-0.5, 0.5, 1.5]), np.ceil(rng.exponential(3 + np.abs(y)))
        columns = {
            "continuous": {"outcome": y * unit},
            "binary": {"outcome": 1.0 * (y > 0.5)},
            "count": {"outcome": rng.poisson(level), "exposure": units.price},
            "ordinal": {"outcome": level},
            "time-to-event": {"outcome": time, "event": 1 * (rng.random(len(y)) < 0.7), "pain": level},
        }
        return units.assign(arm=arm, **columns[design.outcome_type])

    people = draw(size)
    study = ace.Study(design, pool=people if design.chooses else None, seed=seed, path=path)
    if history:
        study.add_history(results(draw(history), design.arms[0]))
    if added:
        pilot = draw(added).assign(id=range(-added, 0), school=range(-added, 0))
        study.add(results(pilot, np.resize(design.arms, added), 1.0))
    for start in range(0, n + 1, 10):
        count = 10 if start < n else 3
        if closes and start == n - 10:
            study.close_arm(closes, "harm")
        batch = study.ask(count) if design.chooses else study.ask(arrivals=people[start : start + count])
        units = people.loc[batch.id.astype(int)]
        told = results(units, batch.arm.to_numpy() if design.assigns else np.resize(design.arms, count))
        if start < n:
            study.tell(told.drop(columns=people.columns[1:])[rng.random(count) >= lost * (units.dose > 0.5)])
    return study


DESIGNS = [
    *RUNS,
    {"scenario": "pool", "model": "paper"},
    {"scenario": "observed", "estimand": "ato"},
    {"scenario": "pool", "weights": "share", "cost": "price", "arm_costs": {"control": 1, "treatment": 3}},
    {"scenario": "arrivals", "method": "minimisation", "outcome_type": "binary", "arms": ["a", "b", "c"]},
    {"scenario": "bandit", "better": "higher", "covariates": []},
    {"scenario": "bandit", "better": "lower", "covariates": [], "outcome_type": "binary"},
    {"scenario": "arrivals", "outcome_type": "time-to-event", "horizon": 2, "secondary": {"pain": "ordinal"}},
    {"scenario": "pool", "outcome_type": "count", "weights": "share"},
    {"scenario": "observed", "outcome_type": "ordinal", "levels": range(4)},
    {"scenario": "arrivals", "cluster": "school"},
    {"scenario": "pool", "strata": ["site"], "ratio": (1, 2)},
    {"scenario": "arrivals", "arms": ["a", "b", "c"], "closes": "c"},
    {"scenario": "pool", "history": 400},
    {"scenario": "pool", "history": 400, "outcome_type": "binary"},
]


@live
@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: "-".join(map(str, design.values())))
@settings(max_examples=2, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
@given(
    seed=st.integers(0, 2**32 - 1),
    n=st.sampled_from([30, 50]),
    added=st.sampled_from([0, 12]),
    lost=st.floats(0, 0.7),
    unit=st.floats(-4, 4).map(lambda power: 10**power),
    noise=st.floats(0.02, 3),
)
def test_a_studys_numbers_equal_rs(design, **drawn):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ace.AceWarning)  # That outcomes were lost.
        checks = list(check_study(study_of(**design, **drawn)))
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


@live
@pytest.mark.parametrize("design", RUNS[::2], ids=lambda design: design["scenario"])
def test_a_whole_run_makes_rs_choices(design):
    checks = list(check_choices(design, 24, 1))
    assert len(by_quantity(checks)["default model's choices"]) >= 5
    assert disagreements(checks) == []


@live
def test_a_posterior_that_goes_stale_within_a_run_is_caught(monkeypatch):
    condition = Posterior.condition_on_candidate

    def forgetful(posterior, *observation):
        before = posterior._with_target.copy()
        condition(posterior, *observation)
        posterior._with_target = before

    monkeypatch.setattr(Posterior, "condition_on_candidate", forgetful)
    assert disagreements(check_choices(RUNS[0], 24, 1)) == ["default model's choices"]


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
    "difference: values": changed(survival.KaplanMeier, "_influence", lambda influence: influence * 0.999),
    "ancova: interval": changed(least_squares, "t_quantile", lambda quantile: quantile * 0 + 1.96),
    "model: risks at converged sites": changed(
        likelihoods, "expectation_propagation", lambda sites: (sites[0], sites[1] * 1.2)
    ),
}


NEEDS = {
    "model: risks at converged sites": {"outcome_type": "binary"},
    "history: prognostic score": {"history": 400},
    "difference: values": {"outcome_type": "time-to-event", "horizon": 2},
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
    note, verdict = done.stderr.splitlines()
    assert (done.returncode, verdict) == (0, "Python and R agree.")
    assert "R did not recompute: estimates on the scale 'ratio'; subgroups" in note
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
    assert "disagree on: difference: interval; ancova: interval" in result.stderr


def test_a_missing_r_gets_the_remedy(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    with pytest.raises(ace.AceError, match=r"Rscript is not on the PATH\. Install R"):
        study_of(n=10).validate()


def test_what_r_cannot_check_is_named(monkeypatch):
    own = replace(ace.JointGP(), kernel=lambda squared: (np.exp(-squared), -np.exp(-squared)))
    with pytest.warns(ace.AceWarning, match="R did not check .* plug-in"):
        assert set(study_of(model=own).read(crosscheck.case_of)) == {"difference", "ancova"}
    monkeypatch.setattr(crosscheck, "MOST_OUTCOMES", 5)
    with pytest.warns(ace.AceWarning), pytest.raises(ace.AceError, match="past the limit of 5"):
        study_of(n=10).validate()


def test_the_kinds_of_estimate_that_r_passes_over_are_named():
    with pytest.warns(ace.AceWarning, match="recompute: .*'hazard-ratio', except by .*'odds-ratio'.*'ratio'; "):
        study_of(outcome_type="time-to-event", horizon=2, secondary={"pain": "ordinal"}).read(crosscheck.case_of)
    study = study_of(budget=50, interims=[0.6], better="higher", noise=0.05)
    with pytest.warns(ace.AceWarning, match="recompute: estimates on the scale 'ratio'; subgroups"):
        assert "aipw" in study.read(crosscheck.case_of)
    assert study.interim().decision == "efficacy"
    with pytest.warns(ace.AceWarning, match="recompute: .* after the stop.* bounds"):
        assert "aipw, before allowing for the looks" in study.read(crosscheck.case_of)


def test_a_study_with_no_outcomes_has_nothing_to_check():
    with pytest.raises(ace.AceError, match="nothing for R to check"):
        ace.Study(ace.Design("arrivals")).validate()
