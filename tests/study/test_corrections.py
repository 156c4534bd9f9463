"""Withdrawals, exclusions, corrected covariates, retries, and ids that are spelt another way."""

import copy
import csv
import io
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py.cli import main
from tests.helpers import is_repeated
from tests.study.test_journal import FORMAT_1

pytestmark = pytest.mark.filterwarnings("ignore::ace_py.AceWarning")


def cli(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == status, result.output
    return list(csv.DictReader(io.StringIO(result.stdout))) if not status else result.stderr


def test_only_an_exclusion_takes_an_outcome_out_and_reinstating_undoes_it(running):
    before, id = running.estimate(), running.data().id[0]
    running.withdraw(id, "stopped drug")
    assert running.estimate() == before
    assert running.exclude(id, "never eligible") == 1
    assert (running.estimate().n, running.estimate().population) == (13, "the pool of 39 units")
    status = running.status()
    assert (status.completed, status.withdrawn, status.excluded) == (13, 0, 1)
    running.ask()
    assert running.reinstate(id, "eligible after all") == 1
    assert running.estimate().value == pytest.approx(before.value, rel=1e-4)
    assert running.status().withdrawn == 0
    assert running.verify()
    with pytest.raises(ace.AceError, match="needs a reason"):
        running.exclude(id)


def test_an_excluded_units_outcome_is_kept_for_a_reinstatement(running):
    id = running.pending().id[0]
    running.exclude(id, "duplicate")
    with pytest.warns(ace.AceWarning, match="only if the units are reinstated"):
        running.tell({"id": [id], "outcome": [1.5]})
    running.amend(id, 2.5, "typo")
    assert running.status().outcomes == 14
    running.reinstate(id)
    assert running.data().set_index("id").loc[id, ["outcome", "analysed"]].tolist() == [2.5, 1]


def test_a_withdrawal_of_format_1_keeps_its_meaning_until_it_is_undone(tmp_path):
    study = ace.Study.open(shutil.copy(FORMAT_1, tmp_path))
    (gone,) = study.data().query("withdrawn == 1").itertuples()
    assert not gone.analysed and study.status().outcomes == 12
    study.reinstate(gone.id)
    study.tell({"id": [gone.id], "outcome": [np.nan_to_num(gone.outcome)]})
    assert study.status().outcomes == 13


@pytest.mark.parametrize("method", ["ace", "minimisation"])
def test_a_corrected_covariate_changes_the_estimate_and_no_past_assignment(path, people, results, method):
    right = people(24)
    wrong = right.assign(age=[540, *right.age[1:]], site=["Nroth", *right.site[1:]])
    study = ace.Study(ace.Design("arrivals", method=method), path=path)
    batch = study.ask(arrivals=wrong[:20])
    study.tell(results(batch))
    before = study.estimate(estimator="ancova")
    changes = ["--covariate", f"AGE={right.age[0]}", "--covariate", f"site={right.site[0]}"]
    cli("amend", path, "p0", *changes, "--reason", "typed 540")
    assert study.log().detail.iloc[-1] == f"age from 540 to {right.age[0]}; site from Nroth to {right.site[0]}"
    assert study.ask(arrivals=right)[:20].equals(batch)
    assert study.covariates().age.tolist() == right.age.tolist()
    assert study.estimate(estimator="ancova").value != before.value
    assert ace.Study.open(path).verify().recomputed == 24


def test_a_replay_knows_each_covariate_as_it_was_at_the_time(people):
    study, everyone = ace.Study(ace.Design("arrivals", method="atkinson"), seed=1), people(30)
    for start in (0, 10, 20):
        study.ask(arrivals=everyone[start : start + 10])
        study.amend("p1", covariates={"age": 20 + 2 * start, "smoker": start == 10}, reason="typo")
    assert is_repeated(study)


def test_a_unit_of_the_pool_takes_a_new_category_a_gap_and_a_weight(people):
    study = ace.Study(ace.Design("pool", weights="w"), pool=people().assign(w=1.0))
    study.amend("p3", covariates={"age": 31}, reason="typo")
    study.amend("p3", covariates={"site": "West", "age": None, "w": 2}, reason="moved")
    again = ace.Study.load(study.dump())
    assert again.covariates().site["p3"] == "West" and np.isnan(again.covariates().age["p3"])
    assert again.engine.data.units.weight[3] == 2


@pytest.mark.parametrize(
    ("covariates", "problem"),
    [({"agee": 3}, "Unknown covariate"), ({"age": "old"}, "not a number"), ({"age": 999}, "code"), ({}, "must map")],
)
def test_a_bad_correction_changes_nothing(running, covariates, problem):
    entries = running.entries
    with pytest.raises(ace.AceError, match=problem):
        running.amend("p0", covariates=covariates, reason="typo")
    assert running.entries == entries


def test_a_key_gives_the_same_units_and_refuses_another_request(running, path, people):
    batch = running.ask(3, key="week 1")
    assert ace.Study.open(path).ask(3, key="week 1").equals(batch)
    assert running.pending().query("key == 'week 1'").id.tolist() == batch.id.tolist()
    with pytest.raises(ace.AceError, match="was used with n=3"):
        running.ask(4, key="week 1")
    study = ace.Study(ace.Design("arrivals"))
    nameless = people(6).drop(columns="id")
    assert study.ask(arrivals=nameless[:3], key=1).equals(study.ask(arrivals=nameless[:3], key=1))
    with pytest.raises(ace.AceError, match="another value"):
        study.ask(arrivals=nameless[3:], key=1)
    assert len(study.pending()) == 3


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("sink", ["full disk", "closed pipe"])
def test_a_call_that_was_stored_but_not_printed_says_so(path, sink):
    ace.Study(ace.Design("bandit", better="higher"), path=path)
    reader, writer = os.pipe()
    os.close(reader)
    with open("/dev/full", "w") as full, open(writer, "w") as pipe:
        command = [sys.executable, "-m", "ace_py", "ask", path, "-n", "5", "--key", "k"]
        failed = subprocess.run(command, stdout=full if sink == "full disk" else pipe, stderr=subprocess.PIPE)
    assert failed.returncode == 3 and b"was stored" in failed.stderr and b"Exception" not in failed.stderr
    again = cli("ask", path, "-n", 5, "--key", "k")
    assert [row["id"] for row in again] == [row["id"] for row in cli("pending", path)] == list("12345")


@pytest.mark.parametrize(
    ("first", "again"), [("1", "1.0"), ("2.0", "2"), ("A7", "a7"), ("é7", "É7"), ("007", "7"), ("100000", "1e+05")]
)
def test_an_id_spelt_another_way_is_not_enrolled_twice(first, again):
    unit = {"id": [again], "age": [30]}
    arrivals = ace.Study(ace.Design("arrivals"))
    arrivals.ask(arrivals=unit | {"id": [first]})
    pool = ace.Study(ace.Design("pool"), pool=unit | {"id": [first]})
    added = unit | {"arm": ["control"], "outcome": [1]}
    for call in (lambda: arrivals.ask(arrivals=unit), lambda: pool.extend_pool(unit), lambda: pool.add(added)):
        with pytest.raises(ace.AceError, match=f"already has a unit '{first}'"):
            call()


def test_ids_that_really_differ_are_accepted():
    ids = ["1.1", "1.10", "10", "1", "007", "7", "1e5", "100000", "A-7", "A7"]
    study = ace.Study(ace.Design("arrivals", covariates=[]))
    for part in (ids[::2], ids):
        assert study.ask(arrivals={"id": part}).id.tolist() == part
    with pytest.raises(ace.AceError, match="there is also a unit 'B1'"):
        study.ask(arrivals={"id": ["B1", "b1"]})


def test_data_has_a_row_for_each_enrolled_unit(running, path, people):
    ids = running.log().query("event == 'assign'").id.tolist()
    cli("withdraw", path, ids[0])
    cli("exclude", path, ids[1], "--reason", "duplicate")
    data = running.data()
    assert data.id.tolist() == ids
    assert data.age.tolist() == people().set_index("id").age[ids].tolist()
    assert data[["analysed", "withdrawn", "excluded"]][:3].to_numpy().tolist() == [[1, 1, 0], [0, 0, 1], [1, 0, 0]]
    means = data.query("analysed == 1").groupby("arm", observed=True).outcome.mean()
    assert means.diff().iloc[1] == pytest.approx(running.estimate(estimator="difference").value)
    printed = pd.DataFrame(cli("data", path))
    assert list(printed) == list(data) and printed.site.tolist() == data.site.tolist()


def test_a_covariate_keeps_its_name_in_the_data():
    study = ace.Study(ace.Design("arrivals"))
    assert study.data().empty and study.pending().empty
    study.ask(arrivals={"id": ["a"], "enrolled": [2019]})
    assert study.data().enrolled[0] == 2019 and "ace_enrolled" in study.data()


@pytest.mark.parametrize("settings", [{}, {"cluster": "school", "strata": ["site"], "method": "blocks"}])
def test_a_call_can_be_repeated_as_it_was_sent_after_a_correction(settings):
    study = ace.Study(ace.Design("arrivals", covariates=["age", "site"], **settings), seed=1)
    sent = pd.DataFrame({"id": list("abcd"), "age": [999, 41, 540, 50], "site": list("NNSS"), "school": list("xxyy")})
    first = study.ask(arrivals=sent, key="monday", real=999)
    study.amend("a", covariates={"age": 39, "site": "S"}, reason="typo")
    study.amend("c", covariates={"age": 54}, reason="typo")
    assert study.ask(arrivals=sent, key="monday").equals(first)
    assert study.ask(arrivals=sent[1:]).equals(first[1:])
    assert list(study.data().age) == [39, 41, 54, 50]
    with pytest.raises(ace.AceError, match="another value here"):
        study.ask(arrivals=sent.assign(age=[39, 41, 55, 50]), key="monday")


def test_a_known_unit_with_another_weight_is_noted():
    study = ace.Study(ace.Design("pool", weights="w"), pool={"id": [1, 2], "x": [3, 4], "w": [1, 1]})
    with pytest.warns(ace.AceWarning, match="1 known units have another weight"):
        assert study.extend_pool({"id": [2, 3], "x": [4, 5], "w": [2, 1]}) == 1


def test_a_copy_of_a_stored_study_has_its_added_arms(path):
    study = ace.Study(ace.Design("arrivals"), path=path)
    study.add_arm("new")
    assert copy.copy(study).design.arms[-1] == "new"
