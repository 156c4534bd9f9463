import sys
from datetime import date

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import ace_py as ace
from ace_py import limits

FRAME = pd.DataFrame(
    {
        "id": ["007", "7", "NA", "Zoë"],
        "age": [30.5, np.nan, 50, 60],
        "site": [1.0, 2, np.nan, 3],
        "pain": [0.0, 4, 7, 10],
        "arm": [0.0, 1, 1, 0],
        "cured": [1.0, 2, 2, np.nan],
        "dose": [1.0, 2, 1, 2],
        "seen": [date(2024, 2, day) for day in (1, 2, 3, 4)],
    }
)
LABELS = {
    "site": {1: "North", 2: "Other", 3: "Other"},
    "pain": {0: "None", 10: "Worst"},
    "arm": {0: "Control", 1: "Treatment"},
    "cured": {1: "Yes", 2: "No"},
    "dose": {1: "5", 2: "20"},
}


def save(path, frame=FRAME, **options):
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix == ".dta":
        pyreadstat.write_dta(frame, str(path), **options)
    else:
        pyreadstat.write_sav(frame, str(path), compress=path.suffix == ".zsav", **options)
    return path


@pytest.fixture(params=[".dta", ".sav", ".zsav", ".parquet"])
def path(request, tmp_path):
    return tmp_path / f"units{request.param}"


def test_ids_numbers_gaps_and_dates_keep_their_meaning(path):
    table = ace.read_table(save(path))
    assert table.ids("id") == FRAME.id.tolist()
    np.testing.assert_array_equal(table.numbers("age"), FRAME.age)
    with pytest.raises(ace.AceError, match=r"'seen'.*date"):
        ace.Study(ace.Design("pool", covariates=["seen"]), pool=table)


@pytest.mark.parametrize("name", ["units.dta", "units.sav"])
def test_labels_are_categories_and_codes_are_numbers(tmp_path, name):
    table = ace.read_table(save(tmp_path / name, variable_value_labels=LABELS))
    found = ace.Study(ace.Design("pool", covariates=["site", "pain"]), pool=table).covariates()
    assert found.site.astype(object).fillna("").tolist() == ["North", "Other (2)", "", "Other (3)"]
    assert found.pain.tolist() == [0, 4, 7, 10]
    assert table.text("arm") == ["Control", "Treatment", "Treatment", "Control"]
    assert table.numbers("arm").tolist() == [0, 1, 1, 0]
    assert table.numbers("dose").tolist() == [5, 20, 5, 20]
    np.testing.assert_array_equal(table.numbers("cured", truths=True), [1, 0, 0, np.nan])


def test_a_labelled_export_is_added_under_the_right_arms(tmp_path):
    frame = FRAME[["id", "pain", "arm", "cured"]].rename(columns={"cured": "outcome"})[:3]
    labels = {"arm": LABELS["arm"], "outcome": LABELS["cured"]}
    study = ace.Study(ace.Design("arrivals", covariates=["pain"], outcome_type="binary"))
    study.add(ace.read_table(save(tmp_path / "pilot.dta", frame, variable_value_labels=labels)))
    added = study.log().dropna(subset="outcome")
    assert (added.arm.tolist(), added.outcome.tolist()) == (["control", "treatment", "treatment"], [1, 0, 0])


@pytest.mark.parametrize(
    ("name", "code", "options"),
    [("a.dta", "a", {"missing_user_values": {"age": ["a"]}}), ("a.sav", 99, {"missing_ranges": {"age": [99]}})],
)
def test_declared_missing_values_are_missing(tmp_path, name, code, options):
    frame, labels = pd.DataFrame({"age": [30, code, 50]}), {"age": {code: "Refused"}}
    table = ace.read_table(save(tmp_path / name, frame, variable_value_labels=labels, **options))
    np.testing.assert_array_equal(table.numbers("age"), [30, np.nan, 50])
    assert table.text("age") == ["30", "", "50"] and not table.categorical


def test_parquet_keeps_an_index_of_ids_long_integers_and_categories(tmp_path):
    frame = pd.DataFrame({"id": [2**60 + 1, 7], "site": pd.Categorical([3, 1])}).set_index("id")
    table = ace.read_table(save(tmp_path / "units.parquet", frame))
    assert table.ids("id") == [str(2**60 + 1), "7"] and list(table.categorical) == ["site"]


def test_a_broken_or_oversized_file_is_refused(path, monkeypatch):
    content = save(path).read_bytes()
    with monkeypatch.context() as patch, pytest.raises(ace.AceError, match="past the limit of 2"):
        patch.setattr(limits, "UNITS", 2)
        ace.read_table(path)
    for broken in (content[: len(content) // 2], b"id,age\n1,2\n"):
        path.write_bytes(broken)
        with pytest.raises(ace.AceError, match="Cannot read"):
            ace.read_table(path)


@pytest.mark.parametrize(("name", "library"), [("a.sav", "pyreadstat"), ("a.parquet", "pyarrow")])
def test_an_absent_library_is_named(tmp_path, monkeypatch, name, library):
    path = save(tmp_path / name)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ace.AceError, match=f"pip install {library}"):
        ace.read_table(path)
