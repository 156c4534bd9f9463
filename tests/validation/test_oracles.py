"""Whole runs in live R."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from ace_py.gp.posterior import Posterior
from ace_py.models import beliefs
from validation import session
from validation.bandits import check_bandits
from validation.checks import by_quantity, disagreements
from validation.oracles import Authors, Recorded, Reference
from validation.replay import check_choices, check_values
from validation.suite import check_oracle

pytestmark = pytest.mark.live_r


def test_the_engine_agrees_with_the_reference():
    checks = check_oracle(Reference(quick=True))
    assert disagreements(checks) == []
    assert {"scores, imse", "total effects", "choices", "bandit, UCB's arms"} <= set(by_quantity(checks))


def test_a_replay_catches_a_posterior_that_goes_stale_between_refits(monkeypatch):
    oracle = Reference(quick=True)
    run = oracle.run(next(case for case in oracle.cases() if case.name == "pool-ace-ate"))
    monkeypatch.setattr(Posterior, "condition_on_candidate", lambda posterior, *observation: None)
    assert disagreements(check_values(run)) == []
    assert disagreements(check_choices(run)) == ["choices"]


def test_a_wrong_standard_error_in_the_bandit_is_caught(monkeypatch):
    belief = beliefs.RunningMeans.normal
    monkeypatch.setattr(beliefs.RunningMeans, "normal", lambda *given, **named: belief(*given, **named).widened(2.0))
    assert len(disagreements(check_bandits(30))) == 3


def test_the_references_thompson_rule_draws_with_its_stated_probabilities():
    arms = {"mean": np.array([0.0, 0.3, 0.2]), "se": np.array([0.5, 0.01, 0.2])}
    draws = session.call("function(arms) { set.seed(1); replicate(20000, thompson_arm(arms, 2)) }", arms)
    shares = np.bincount(draws.astype(int)) / len(draws)
    assert shares == pytest.approx(session.call("thompson_probabilities", arms, 2), abs=0.015)


def test_an_error_in_r_arrives_with_its_message():
    with pytest.raises(session.RError, match="Unknown estimand: cate"):
        session.call("estimand_weights", "cate", 0.5)


def test_the_engine_agrees_with_the_authors_scripts(checkout):
    checks = check_oracle(Authors(checkout, quick=True))
    assert disagreements(checks) == []
    assert len(by_quantity(checks)["mirror's arguments"]) == 10


def test_the_recordings_are_what_the_scripts_do(checkout):
    authors = Authors(checkout, quick=True)
    assert set(Recorded().cases()) == {case for case in authors.cases() if case.method != "space-filling"}
    case = next(case for case in authors.cases() if case.name == "observed-ace-atte")
    live, recorded = authors.run(case), Recorded().run(case)
    assert live.rows.tolist() == recorded.rows.tolist()
    assert live.result == pytest.approx(recorded.result, rel=1e-4)


@pytest.mark.parametrize("name", ["Simulation1_VR", "Simulation2_VR"])
def test_watching_changes_no_result(checkout, name):
    authors = Authors(checkout, quick=True)
    case = authors.cases()[0]
    case = case if name == "Simulation1_VR" else replace(case, scenario="pool", method="ace", units=45)
    unwatched = session.call("run_script", authors.script, name, vars(case), authors.population)
    assert authors.run(case).result == unwatched.item()


def test_a_changed_script_is_reported(checkout, tmp_path):
    for script in checkout.glob("*.R"):
        shutil.copy(script, tmp_path)
    with (tmp_path / "Simulation.R").open("a") as script:
        script.write("\n")
    assert [note.split()[3] for note in Authors(tmp_path).notes if "checksum" in note] == ["Simulation.R"]
