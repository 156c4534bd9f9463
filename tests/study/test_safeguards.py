"""Steps that lose data or leak arms are refused, and nothing that a study did is misreported."""

import getpass
import shutil
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py.cli import main
from ace_py.progress import above_progress
from ace_py.study import events
from tests.study.test_journal import FORMAT_1
from tests.study.test_verify import forged

pytestmark = pytest.mark.filterwarnings("ignore::ace_py.AceWarning")


def command(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def enrol(study, count, effect):
    batch = study.ask(count)
    study.tell(batch.assign(outcome=np.sin(np.arange(count)) + effect * (batch.arm == "treatment")))


@pytest.fixture
def monitored(path):
    design = ace.Design("arrivals", covariates=[], method="blocks", budget=100, interims=[0.5], better="higher")
    return ace.Study(design, seed=1, path=path)


def test_closing_with_outcomes_awaited_must_be_confirmed(running, path):
    with pytest.raises(ace.AceError, match=r"still awaited \(2 for 'outcome'\).*confirm=True"):
        running.close()
    with pytest.raises(ace.AceError, match="true or false"):
        running.close(confirm="no")
    refused = command("close", path)
    assert refused.exit_code == 2 and "--confirm" in refused.output and not running.status().closed
    assert command("close", path, "--confirm").exit_code == 0 and running.status().closed


def test_a_secondary_outcome_is_awaited_too():
    study = ace.Study(ace.Design("arrivals", covariates=[], secondary={"pain": "continuous"}), seed=1)
    enrol(study, 6, 0)
    with pytest.raises(ace.AceError, match="6 for 'pain'"):
        study.close()
    study.tell({"id": study.ids, "pain": range(6)})
    study.close()
    assert study.status().closed


def test_units_after_a_stop_must_be_confirmed(monitored, path):
    last = monitored.ask(2, key="before")
    enrol(monitored, 50, 5)
    assert monitored.interim().decision == "efficacy"
    entries = monitored.entries
    with pytest.raises(ace.AceError, match=r"has ended.*confirm=True"):
        monitored.ask()
    assert command("ask", path).exit_code == 2 and monitored.entries == entries
    assert monitored.ask(2, key="before").equals(last)
    assert command("ask", path, "--confirm").exit_code == 0 and len(monitored.ask(confirm=True)) == 1
    assert monitored.verify().decisions == 54


def test_a_look_that_was_not_planned_must_be_confirmed(monitored, path):
    enrol(monitored, 50, 0)
    first = monitored.interim()
    assert monitored.interim() == first
    enrol(monitored, 10, 0)
    with pytest.raises(ace.AceError, match=r"look 2, but the design plans only 1.*confirm=True"):
        monitored.interim()
    assert command("interim", path).exit_code == 2
    assert "Look 2" in command("interim", path, "--confirm").output
    enrol(monitored, 40, 0)
    assert monitored.interim().final


def test_an_unblinded_report_never_replaces_a_blind_one(path):
    study, page = ace.Study(ace.Design("arrivals", covariates=[]), path=path), path.with_name("board.html")
    study.ask(2)
    for _ in range(2):
        ace.report(study, page, blind=True)
    before, refused = page.read_bytes(), command("report", path, "-o", page)
    assert refused.exit_code == 2 and "is a blind report" in refused.output and page.read_bytes() == before


def test_a_study_of_format_1_takes_fresh_randomness(tmp_path):
    copies = [ace.Study.open(shutil.copy(FORMAT_1, tmp_path / name)) for name in ("a.ace", "b.ace")]
    for study in copies:
        study.ask(2)
        assert study.seed is None and study.verify().recomputed == 2
    first, second = (study.engine.data.decisions.seeds for study in copies)
    assert [first[step] == second[step] for step in range(16)] == [True] * 14 + [False] * 2


def test_verify_checks_each_outcome_against_its_assignment(running):
    entry = int(running.log().query("event == 'tell'").index[0]) + 1
    swapped = forged(running, lambda number, fields: number == entry and fields.update(arm=1 - fields["arm"]))
    assert swapped.verify().failed_entry == entry and "but was assigned to" in swapped.verify().problem
    assert swapped.data().arm.equals(running.data().arm)
    misnamed = forged(running, lambda number, fields: number == entry and fields.update(id="p999"))
    assert misnamed.verify().failed_entry == entry


def test_a_machine_with_no_login_and_no_standard_error(monkeypatch, path):
    for name in ("ACE_USER", "LOGNAME", "USER", "LNAME", "USERNAME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setitem(sys.modules, "pwd", None)  # As on Windows.
    monkeypatch.setattr(events, "_login", events._login.__wrapped__)
    with pytest.raises((ImportError, OSError)):
        getpass.getuser()
    monkeypatch.setattr(sys, "stderr", None)
    monkeypatch.setattr(sys, "stdout", None)
    study = ace.Study(ace.Design("arrivals", covariates=[], method="blocks"), path=path)
    enrol(study, 12, 1)
    above_progress("A note")
    assert study.randomisation_test(3, progress=True).draws == 3 and study.verify()


def overlap(propensity):
    return propensity * (1 - propensity)


@pytest.mark.parametrize("scenario", ["arrivals", "observed"])
def test_a_study_without_its_estimand_chooses_nobody(scenario, path, people, results):
    table = people(40).assign(chance=np.linspace(0.1, 0.9, 40))
    if scenario == "arrivals":
        study = ace.Study(ace.Design(scenario, estimand=overlap, propensity="chance"), path=path)
        first, later = {"arrivals": table[:24]}, {"arrivals": table[24:26]}
    else:
        study = ace.Study(ace.Design(scenario, estimand=overlap), pool=table, path=path, seed=1)
        first, later = {"n": 24}, {"n": 2}
    batch = results(study.ask(**first))
    study.tell(batch if scenario == "arrivals" else batch.assign(arm=["control", "treatment"] * 12))
    with pytest.raises(ace.AceError, match=r"Pass it again: Study.open\(path, estimand="):
        ace.Study.open(path).ask(**later)
    study.ask(**later)
    assert study.verify().recomputed == 26 and ace.Study.open(path).verify().decisions == 26


def test_targeting_says_why_it_learns_nothing_from_treated_units_alone(people, path):
    study = ace.Study(ace.Design("targeting", better="higher"), pool=people(60), path=path)
    study.tell(study.ask(20).assign(arm="treatment", outcome=np.sin(np.arange(20))))
    with pytest.warns(ace.AceWarning, match="20 of the 20 outcomes are under 'treatment'.*'bandit'"):
        study.ask()
    assert "still chosen at random" in command("ask", path).output


def test_the_report_says_what_was_run(people, tmp_path):
    design = ace.Design("arrivals", ratio=(1, 2), strata="site", outcome_type="time-to-event", horizon=2)
    study = ace.Study(design, seed=1)
    study.tell(study.ask(arrivals=people(36)[["id", "site"]]).assign(outcome=np.linspace(0.1, 4, 36), event=1))
    page = " ".join(ace.report(study, tmp_path / "report.html").read_text().split())
    assert "kept the arms in ratio" in page and "ACE criterion" not in page
    assert "no use of the covariates" not in page and "allows for the strata (site)" in page
