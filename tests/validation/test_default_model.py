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
from ace_py.maths import inference, joint, likelihoods
from ace_py.maths.posterior import Posterior
from ace_py.study import crosscheck
from validation.checks import by_quantity, disagreements
from validation.default_model import RUNS, check_choices, check_study

ROOT = Path(__file__).parents[2]
live = pytest.mark.live_r


def study_of(scenario="pool", n=30, seed=1, added=0, lost=0.0, unit=1.0, noise=0.4, path=None, **settings):
    """With gaps, a category, pending units, and any loss of outcomes among those with a high dose."""
    rng = np.random.default_rng(seed)
    size = n + 30
    people = pd.DataFrame({"id": range(size), "dose": rng.random(size), "site": rng.choice(list("abc"), size)})
    people["age"] = np.where(rng.random(size) < 0.1, np.nan, rng.uniform(20, 80, size) * unit)
    people[["share", "chance", "price"]] = rng.uniform(0.3, 0.7, (size, 3))
    design = ace.Design(scenario, **{"covariates": ["age", "dose", "site"]} | settings)
    study = ace.Study(design, pool=people if design.chooses else None, seed=seed, path=path)

    def results(units, arm, shift=0.0):
        y = np.sin(5 * units.dose) + (arm == design.arms[1]) * 2 * units.dose + rng.normal(shift, noise, len(units))
        return units.assign(arm=arm, outcome=y * unit if design.family.free_noise else 1.0 * (y > 0.5))

    if added:
        pilot = people.head(added).assign(id=range(-added, 0))
        study.add(results(pilot, np.resize(design.arms, added), 1.0))
    for start in range(0, n + 1, 10):
        count = 10 if start < n else 3
        batch = study.ask(count) if design.chooses else study.ask(arrivals=people[start : start + count])
        units = people.loc[batch.id.astype(int)]
        told = results(units, batch.arm.to_numpy() if design.assigns else np.resize(design.arms, count))
        if start < n:
            study.tell(told[["id", "arm", "outcome"]][rng.random(count) >= lost * (units.dose > 0.5)])
    return study


DESIGNS = [
    *RUNS,
    {"scenario": "pool", "model": "paper"},
    {"scenario": "observed", "estimand": "ato"},
    {"scenario": "pool", "weights": "share", "cost": "price", "arm_costs": {"control": 1, "treatment": 3}},
    {"scenario": "arrivals", "method": "minimisation", "outcome_type": "binary", "arms": ["a", "b", "c"]},
    {"scenario": "bandit", "better": "higher", "covariates": []},
    {"scenario": "bandit", "better": "lower", "covariates": [], "outcome_type": "binary"},
]


@live
@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: "-".join(map(str, design.values())))
@settings(max_examples=3, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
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
    assert {"model: interval", "model: posterior variances"} <= set(by_quantity(checks))
    assert [check for check in checks if not check.passed] == []


@live
@pytest.mark.parametrize("design", RUNS[::2], ids=lambda design: design["scenario"])
def test_a_whole_run_makes_rs_choices(design):
    checks = list(check_choices(design, 24, 1))
    assert len(by_quantity(checks)["default model's choices"]) >= 5
    assert disagreements(checks) == []


@live
def test_a_posterior_that_goes_stale_within_a_run_is_caught(monkeypatch):
    monkeypatch.setattr(Posterior, "condition_on_candidate", lambda posterior, *observation: None)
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
    "ancova: interval": changed(least_squares, "t_quantile", lambda quantile: quantile * 0 + 1.96),
    "model: risks at converged sites": changed(
        likelihoods, "expectation_propagation", lambda sites: (sites[0], sites[1] * 1.2)
    ),
}


@live
@pytest.mark.parametrize("quantity", FAULTS)
def test_a_planted_fault_is_caught(monkeypatch, quantity):
    outcome_type = "binary" if "risks" in quantity else "continuous"
    assert disagreements(check_study(study_of(outcome_type=outcome_type))) == []
    FAULTS[quantity](monkeypatch)
    assert quantity in disagreements(check_study(study_of(outcome_type=outcome_type)))


@live
def test_the_command_runs_from_a_wheel_outside_the_checkout(tmp_path):
    from hatchling.builders.wheel import WheelBuilder

    zipfile.ZipFile(next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path)))).extractall(tmp_path)
    study = study_of(path=tmp_path / "trial.ace")
    before = study.dump()
    command = [sys.executable, "-m", "ace_py", "validate", "trial.ace"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "Python and R agree.\n")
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


def test_a_study_with_no_outcomes_has_nothing_to_check():
    with pytest.raises(ace.AceError, match="nothing for R to check"):
        ace.Study(ace.Design("arrivals")).validate()
