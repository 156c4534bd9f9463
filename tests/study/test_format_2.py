"""Files of format 2 open for ever. A study has a pool or arrivals, never both, so every kind of entry takes two."""

import shutil
from pathlib import Path

import pytest

import ace_py as ace
from ace_py.study.events import EVENTS

STORAGE = Path(__file__).parents[1] / "storage"


@pytest.fixture
def studies(tmp_path):
    return [ace.Study.open(shutil.copy(STORAGE / name, tmp_path)) for name in ("format_2.ace", "format_2_pool.ace")]


def test_the_files_hold_every_kind_of_entry_and_the_manual_describes_each(studies):
    new_in_format_3 = {"coding", "discontinue", "fail"}
    assert {kind for study in studies for kind in study.log().event} == EVENTS.keys() - new_in_format_3
    manual = (STORAGE.parents[1] / "docs/reference/study-file.md").read_text()
    assert [kind for kind in EVENTS if f"`{kind}`" not in manual] == []


def test_a_closed_study_opens_whole(studies):
    study = studies[0]
    status, data = study.status(), study.data().set_index("id")
    assert (status.enrolled, status.added, status.pending, status.withdrawn, status.excluded) == (54, 2, 2, 1, 1)
    assert status.closed and status.closed_arms == ("treatment",) and study.seed is None
    assert study.design.arms == ("control", "treatment", "high dose")
    assert (data.outcome["P00"], data.outcome["P01"], data.age["P02"]) == (14, 21.5, 54)
    assert data.analysed[["P03", "P04", "P05"]].tolist() == [1, 0, 1]
    assert data.period[["P29", "P30", "P50"]].tolist() == [1, 2, 3]
    assert data.pain.count() == 52 and set(study.log().by) == {"statistician"}
    found = study.verify()
    assert found and found.decisions == 52


def test_a_cluster_trial_goes_on(studies):
    study = studies[1]
    assert len(study.ask(2)) == 6
    assert study.data().groupby("school").arm.nunique().tolist() == [1] * 12
    assert study.verify().decisions == 36


@pytest.mark.parametrize(
    ("name", "entries", "units", "treated", "total"),
    [
        ("ratio", 81, 39, 27, 205.4),
        ("binary", 76, 36, 19, 20),
        ("times", 94, 44, 22, 160.86),
        ("bandit", 89, 40, 34, 26),
        ("history", 53, 24, 12, 127.93),
    ],
)
def test_each_kind_of_study_opens_whole_verifies_and_goes_on(tmp_path, name, entries, units, treated, total):
    """The figures are those that version 0.2.0 gave."""
    study = ace.Study.open(shutil.copy(STORAGE / f"format_2_{name}.ace", tmp_path))
    data, found = study.data(), study.verify()
    assert (len(data), (data.arm == "treatment").sum(), data.outcome.sum()) == (units, treated, pytest.approx(total))
    assert found and (found.entries, found.decisions) == (entries, units)
    assert study.estimate().se > 0
    covariates = {} if name == "bandit" else {"age": [30, 50, 70], "site": ["Leeds", "York", "Hull"]}
    study.ask(arrivals={"id": ["a", "b", "c"], **covariates})
    found = ace.Study.open(study.path).verify()
    assert found and (found.decisions, found.recomputed) == (units + 3, 3)
