"""Faults that users of ask-and-tell libraries report."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import ace_py as ace

pytestmark = pytest.mark.filterwarnings("ignore:New in column")

DESIGNS = {
    "pool": ace.Design("pool"),
    "arrivals": ace.Design("arrivals"),
    "observed": ace.Design("observed", estimand="atte"),
    "targeting": ace.Design("targeting", better="higher"),
    "bandit": ace.Design("bandit", better="higher"),
}


def pending(study):
    log = study.log()
    return sorted(set(log.id[log.event == "assign"]) - set(log.id[log.event.isin(["tell", "withdraw"])]))


@pytest.mark.parametrize("scenario", DESIGNS)
def test_reopening_after_each_step_changes_no_assignment(scenario, people, results, path, tmp_path):
    design, units = DESIGNS[scenario], people()
    straight = ace.Study(design, pool=units if design.chooses else None, seed=1, path=path)
    copy = shutil.copy(path, tmp_path / "copy.ace")
    for step in range(30):
        arrivals = None if design.chooses else units[step : step + 1]
        batch = straight.ask(arrivals=arrivals)
        straight.tell(results(batch))
        pd.testing.assert_frame_equal(ace.Study.open(copy).ask(arrivals=arrivals), batch, atol=1e-7)
        ace.Study.open(copy).tell(results(batch))
    assert straight.verify().recomputed == 30


def test_a_pool_of_two_is_used_up_at_the_third_ask(people):
    study = ace.Study(ace.Design("pool"), pool=people(2))
    assert {study.ask().id[0], study.ask().id[0]} == {"p0", "p1"}
    with pytest.raises(ace.AceError, match="pool is used up"):
        study.ask()


@pytest.mark.parametrize("warmup", [None, 0])
def test_the_second_of_two_identical_arrivals_leans_to_the_other_arm(warmup):
    study = ace.Study(ace.Design("arrivals", warmup=warmup), seed=3)
    first = study.ask(arrivals={"id": ["a"], "age": [50]}).arm[0]
    study.ask(arrivals={"id": ["b"], "age": [50]})
    assert study.log().iloc[-1][f"probability_{first}"] < 0.5


def test_an_arrival_sent_twice_keeps_its_assignment(people):
    study = ace.Study(ace.Design("arrivals"), seed=1)
    first = study.ask(arrivals=people(6)[:4])
    with pytest.warns(ace.AceWarning, match="4 of these units had arrived before"):
        again = study.ask(arrivals=people(6))
    pd.testing.assert_frame_equal(again[:4], first)
    assert study.status().enrolled == 6


def test_a_known_id_with_other_covariates_is_refused(people):
    study = ace.Study(ace.Design("arrivals"), seed=1)
    study.ask(arrivals=people(3))
    with pytest.raises(ace.AceError, match=r"row 1, column 'age'.*already has a unit 'p0'"):
        study.ask(arrivals=people(3).assign(age=19))


def test_a_withdrawn_unit_is_not_awaited_and_its_outcome_counts(running):
    waiting, told = pending(running)[0], running.log().query("event == 'tell'").id.iloc[0]
    assert running.withdraw([waiting, told], "moved away") == 2
    status = running.status()
    assert (status.enrolled, status.pending, status.completed, status.withdrawn) == (16, 1, 13, 2)
    assert sum(counts["withdrawn"] for counts in status.arms.values()) == 2
    assert running.estimate().n == status.outcomes == 14
    assert running.log().query("reason == 'moved away'").id.tolist() == [waiting, told]
    assert not {waiting, told} & set(running.ask(24).id)
    running.tell({"id": [waiting], "outcome": [1]})
    assert running.status().outcomes == 15


def test_a_withdrawn_arrival_is_not_assigned_again(people):
    study = ace.Study(ace.Design("arrivals"))
    study.withdraw(study.ask(arrivals=people(1)).id)
    with pytest.raises(ace.AceError, match="'p0' was withdrawn"):
        study.ask(arrivals=people(1))


def test_a_second_outcome_needs_an_amendment(running):
    id = pending(running)[0]
    running.tell({"id": [id], "outcome": [51]})
    running.ask(3)
    before, wrong = running.log(), running.estimate()
    with pytest.raises(ace.AceError, match=r"already has the outcome 51, not 5.1. Use amend"):
        running.tell({"id": [id], "outcome": [5.1]})
    with pytest.raises(ace.AceError, match="needs a reason"):
        running.amend(id, 5.1)
    running.amend(id, 5.1, "slipped decimal point")
    log = running.log()
    assert log[log.event == "assign"][["id", "arm"]].equals(before[before.event == "assign"][["id", "arm"]])
    assert log.iloc[-1][["outcome", "previous_outcome", "reason"]].tolist() == [5.1, 51, "slipped decimal point"]
    assert running.estimate().se < wrong.se
    running.ask()
    assert running.verify()


def test_the_same_results_twice_change_nothing_and_say_so(running, results):
    outcomes = results(running.ask(3))
    assert running.tell(outcomes).recorded == 3
    before = running.path.read_bytes()
    with pytest.warns(ace.AceWarning, match="Nothing changed"):
        receipt = running.tell(outcomes)
    assert (receipt.recorded, receipt.unchanged) == (0, 3)
    assert running.path.read_bytes() == before


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("outcome", "1.2.3", "is not a number"),
        ("outcome", np.inf, "is infinite"),
        ("outcome", 1e200, "past the limit"),
        ("outcome", True, "is not a number"),
        ("id", "nobody", "no unit with the id 'nobody'"),
        ("id", None, "the id is empty"),
        ("id", 1.5, "not an exact whole number"),
        ("arm", "placebo", "not one of the study's arms"),
    ],
)
def test_one_bad_row_records_nothing(running, results, column, value, message):
    outcomes = results(running.ask(3)).astype(object)
    outcomes.loc[2, column] = value
    before = running.dump()
    with pytest.raises(ace.AceError, match=f"row 3, column '{column}'.*{message}"):
        running.tell(outcomes)
    assert running.dump() == before
    assert running.status().pending == 5


@pytest.mark.parametrize("empty", ["", " ", None, np.nan, pd.NA, "NA"])
def test_an_empty_outcome_stays_pending(running, empty):
    ids = pending(running)
    receipt = running.tell(pd.DataFrame({"id": ids, "outcome": [0, empty]}))
    assert (receipt.recorded, receipt.empty) == (1, 1)
    assert pending(running) == ids[1:]


def test_ids_and_categories_stay_as_typed(tmp_path, path):
    (tmp_path / "pool.csv").write_text("id,drug\n007,None\n7,NA\n1e5,aspirin\nNA,\n")
    ace.Study(ace.Design("pool"), pool=ace.read_table(tmp_path / "pool.csv"), path=path)
    study = ace.Study.open(path)
    assert sorted(study.ask(4).id) == ["007", "1e5", "7", "NA"]
    assert study.covariates().drug.dropna().to_dict() == {"007": "None", "7": "NA", "1e5": "aspirin"}


def later_format(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 4")


def other_database(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE journal (note)")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (later_format, "is in format 4.*Upgrade"),
        (lambda path: path.write_bytes(path.read_bytes()[:8192]), "damaged or cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:-10]), "damaged or cut short"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b'"step":3', b'"step":4')), "entry 6 does not match"),
        (lambda path: path.write_text("id,age\n1,2\n" * 50), "not an ACE study"),
        (lambda path: path.write_text(""), "not an ACE study"),
        (other_database, "not an ACE study"),
    ],
)
def test_a_file_that_cannot_be_read_is_left_untouched(running, path, spoil, message):
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(ace.AceError, match=message):
        ace.Study.open(path).ask()
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
