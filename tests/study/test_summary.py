"""A long bandit's saved summary changes nothing but the time that a call takes."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

import ace_py as ace
from ace_py.study import journal, summary
from tests.study.test_corrections import cli

pytestmark = pytest.mark.filterwarnings("ignore::ace_py.AceWarning")


@pytest.fixture(autouse=True)
def short_studies_have_one(monkeypatch):
    monkeypatch.setattr(summary, "LEAST_UNITS", 10)


def started(path, named=False, **settings):
    design = ace.Design("bandit", arms=["a", "b", "c"], better="higher", **settings)
    study = ace.Study(design, seed=4, path=path)
    batch = study.ask(arrivals={"id": [f"U{n}" for n in range(30)]}) if named else study.ask(30)
    study.tell(batch[:24].assign(outcome=np.arange(24) % 2))
    return study


def edit(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


@pytest.mark.parametrize("settings", [{}, {"method": "ucb", "named": True}, {"outcome_type": "binary", "named": True}])
def test_it_gives_the_study_that_the_whole_journal_gives(path, settings, monkeypatch):
    stored, twin = started(path, **settings), started(None, **settings)
    for study in (stored, twin):
        study.withdraw(study.ids[25])
        study.exclude(study.ids[2], "a robot")
        study.exclude(study.ids[26], "a robot")
        study.tell({"id": [study.ids[24]], "outcome": [1]})
    with monkeypatch.context() as patch:
        patch.setattr(journal.FileJournal, "transaction", None)  # Nothing may read the whole journal.
        for step in range(8):
            for study in (ace.Study.open(path), twin):
                request = {"arrivals": {"id": ["U3", f"v{step}", f"w{step}"]}} if settings else {"n": 3}
                batch = study.ask(**request, key=step)
                assert study.ask(**request, key=step).equals(batch)
                late = twin.ids[25 + step // 2]
                study.tell({"id": [batch.id[2], batch.id[1], late], "outcome": [step % 2, None, 0]})
        assert len(cli("ask", path, *(["-n", 3, "--key", 0] if not settings else ["--help"]))) >= 3
    assert stored.log().drop(columns="time").equals(twin.log().drop(columns="time"))
    assert stored.verify()


def test_it_refuses_what_the_whole_journal_refuses(path):
    study = started(path, named=True)
    for call, problem in (
        (lambda: study.ask(arrivals={"id": ["u3"]}), "already has a unit 'U3'"),
        (lambda: study.tell({"id": ["U0"], "outcome": [5]}), "already has the outcome"),
        (lambda: study.tell({"id": ["U29"], "outcome": [999]}), "other values are 0 to 1"),
        (lambda: study.tell({"id": ["U99"], "outcome": [1]}), "no unit"),
    ):
        with pytest.raises(ace.AceError, match=problem):
            call()
    study.close(confirm=True)
    with pytest.raises(ace.AceError, match="closed"):
        ace.Study.open(path).ask(arrivals={"id": ["new"]})


@pytest.mark.parametrize(
    "changes",
    [
        ["UPDATE summary_index SET name = 'id 30' WHERE name = 'id 29'"],
        ["DELETE FROM summary_index WHERE name = 'id 1'"],
        ["DROP TRIGGER summary_delete", "DELETE FROM summary_index WHERE name IN ('id 1', 'id 30')"],
    ],
)
def test_a_changed_index_puts_nothing_into_the_journal(path, changes):
    study, twin = started(path), started(None)
    for change in changes:
        edit(path, change)
    for each in (ace.Study.open(path), twin):
        assert each.tell({"id": ["1", "29", "30"], "outcome": [0, 1, 1]}).recorded == 2
        each.ask(3)
    assert study.log().drop(columns="time").equals(twin.log().drop(columns="time"))
    assert study.verify()


def test_the_entries_that_the_index_leads_to_are_checked(path):
    started(path)
    edit(path, "DROP TRIGGER no_update_journal")
    edit(path, "UPDATE journal SET body = json_set(body, '$.arm', 7) WHERE kind = 'assign' AND body LIKE '%\"30\"%'")
    before = path.read_bytes()
    with pytest.raises(ace.AceError, match="does not match its checksum"):
        ace.Study.open(path).tell({"id": ["30"], "outcome": [1]})
    assert path.read_bytes() == before


def test_verify_finds_totals_that_were_sealed_although_wrong(path, monkeypatch):
    right = summary._totals
    with monkeypatch.context() as patch:
        patch.setattr(summary, "_totals", lambda *given: right(*given) | {"arms": [9, 9, 9]})
        study = started(path)
    assert "summary" in study.verify().problem
    edit(path, "DROP TABLE summary")
    study.ask()
    assert study.verify()


def test_damaged_totals_are_not_used(path):
    study, twin = started(path), started(None)
    edit(path, """UPDATE summary SET body = replace(body, '"units": 30', '"units": 31')""")
    assert study.ask(5).equals(twin.ask(5))
    assert study.verify()
