"""`python -m validation`, as a user runs it."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py.allocation import acquisitions
from ace_py.allocation.acquisitions import Scoring
from ace_py.design.scenarios import SCENARIOS
from validation import session
from validation.__main__ import main

ROOT = session.HERE.parent


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), env={"ACE_AUTHORS_DIR": None})


@pytest.fixture
def people():
    """Repeated rows, a category, missing values and a constant."""
    rng = np.random.default_rng(0)
    age = rng.choice([20, 30, 40, 50, 60, np.nan], 120)
    return pd.DataFrame({"id": range(120), "age": age, "site": rng.choice(["a", "b"], 120), "year": 2020})


def outcomes(people, treated):
    return people.age.fillna(40) / 20 + treated + np.random.default_rng(1).normal(0, 0.3, len(people))


@pytest.fixture
def table(people, tmp_path):
    treated = people.id % 2
    frame = people.assign(group=np.where(treated, "drug", "placebo"), score=outcomes(people, treated)[:80])
    frame.assign(dose=treated * (people.id % 3)).to_csv(tmp_path / "trial.csv", index=False)
    return [tmp_path / "trial.csv", "--arm", "group", "--outcome", "score"]


@pytest.mark.live_r
def test_a_table_is_cross_checked_with_the_named_reference_arm(table):
    result = invoke("check", *table, "--arms", "placebo,drug")
    assert result.exit_code == 0, result.output
    theirs, ours = map(float, result.stdout.split("drug - placebo")[1].split())
    assert theirs == pytest.approx(1, abs=0.25)
    assert ours == pytest.approx(theirs, abs=0.02)


@pytest.mark.live_r
def test_a_stored_study_of_three_arms_is_cross_checked_and_left_as_it_was(people, tmp_path):
    path = tmp_path / "trial.ace"
    design = ace.Design("pool", covariates=["age", "site"], arms=["a", "b", "c"], method="random")
    study = ace.Study(design, pool=people, seed=1, path=path)
    asked = study.ask(70)
    study.tell(asked[["id"]].assign(outcome=outcomes(people.loc[asked.id.astype(int)].reset_index(), asked.arm == "c")))
    before = study.dump()
    result = invoke("check", path)
    assert result.exit_code == 0, result.output
    assert "b - a" in result.stdout
    assert "c - a" in result.stdout
    assert ace.Study.open(path).dump() == before


@pytest.mark.live_r
def test_a_disagreement_exits_with_1_and_is_in_the_report(monkeypatch, table, tmp_path):
    for name in ("arrivals", "pool", "observed"):
        monkeypatch.setitem(SCENARIOS[name].methods, "ace", Scoring(acquisitions.imse))
    for arguments in (["check", *table], ["run", "--quick", "--report", tmp_path]):
        result = invoke(*arguments)
        assert result.exit_code == 1
        assert "disagree on" in result.stderr
        assert "scores, ace" in result.stderr
    assert "DISAGREE" in (tmp_path / "report.md").read_text()


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--arms", "placebo,pill"], "'drug' is not one of the arms"),
        (["--covariates", "year"], "No covariate varies"),
        (["--arms", "placebo,drug,other"], "The arm 'other' has 0 outcomes"),
        (["--outcome", "scor"], "scor"),
    ],
)
def test_a_table_that_cannot_be_checked_is_refused(table, options, message):
    result = invoke("check", *table, *options)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.live_r
def test_a_folder_without_the_scripts_is_refused(tmp_path):
    result = invoke("run", "--authors", tmp_path)
    assert result.exit_code == 2
    assert "has no Simulation.R" in result.stderr


def test_a_missing_rpy2_names_the_remedy(monkeypatch):
    monkeypatch.setattr(session, "find_spec", lambda name: None)
    monkeypatch.setattr(session, "r", session.r.__wrapped__)
    result = invoke("run")
    assert result.exit_code == 2
    assert "no rpy2. `make validate`" in result.stderr


@pytest.mark.live_r
def test_a_wrong_r_home_gives_way_to_the_environments_own_or_names_the_remedy(tmp_path):
    def start(prefix):
        code = f"import sys, validation.session as s; sys.prefix = {prefix!r}; print(s.versions())"
        environment = {**os.environ, "R_HOME": str(tmp_path)}
        return subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=environment, capture_output=True, text=True)

    assert "DiceKriging" in start(sys.prefix).stdout
    assert "`make validate` builds the right R" in start(str(tmp_path)).stderr


@pytest.mark.parametrize(("ci", "fails"), [("", False), ("true", True)])
def test_make_says_what_it_skips_without_conda_and_fails_in_ci(tmp_path, ci, fails):
    command = ["make", "-f", ROOT / "r.mk", "test-r", "CONDA=", f"CI={ci}"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "every test against live R" in result.stdout
    assert "micromamba" in result.stdout
    assert (result.returncode != 0) == fails
