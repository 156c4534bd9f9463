"""What a typed file or frame says of a column is kept, and never guessed at."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py.cli import main

IDS = list("abcd")


def saved(path, columns, labels):
    write = pyreadstat.write_dta if path.suffix == ".dta" else pyreadstat.write_sav
    write(pd.DataFrame({"id": IDS, **columns}), str(path), variable_value_labels=labels)
    return path


def waiting(path=None, horizon=3, **settings):
    design = ace.Design("arrivals", covariates=[], outcome_type="time-to-event", horizon=horizon, **settings)
    study = ace.Study(design, seed=1, path=path)
    study.ask(arrivals={"id": IDS})
    return study


@pytest.fixture(params=[".dta", ".sav"])
def file(request, tmp_path):
    return tmp_path / f"units{request.param}"


@pytest.mark.parametrize(
    "labels", [{0: "Dead", 1: "Censored"}, {0: "Dead"}, {0: "In hospital", 1: "Home"}, {0: "Dead", 1: "Event"}]
)
def test_labels_that_do_not_show_1_to_be_the_event_are_refused(labels, file, tmp_path):
    saved(file, {"outcome": [1, 2, 3, 4], "event": [0, 0, 0, 1]}, {"event": labels})
    waiting(tmp_path / "trial.ace")
    result = CliRunner().invoke(main, ["tell", str(tmp_path / "trial.ace"), str(file)])
    assert result.exit_code == 2 and "does not show that 1 is the event" in result.stderr


@pytest.mark.parametrize(
    ("labels", "event", "events"),
    [
        ({0: "Censored", 1: "Relapse"}, "status", [0, 0, 0, 1]),
        ({0: "Alive", 1: "Dead"}, "status", [0, 0, 0, 1]),
        ({0: "Yes", 1: "No"}, "status", [1, 1, 1, 0]),
        ({0: "Dead", 1: "Censored"}, "status=dead", [1, 1, 1, 0]),
        ({0: "Dead", 1: "Censored"}, "status=0", [1, 1, 1, 0]),
    ],
)
def test_the_event_is_the_value_that_the_labels_or_the_user_name(labels, event, events, file):
    study = waiting(event=event)
    study.tell(ace.read_table(saved(file, {"outcome": [1, 2, 3, 4], "status": [0, 0, 0, 1]}, {"status": labels})))
    assert study.data()[event].tolist() == events
    with pytest.warns(ace.AceWarning, match="Nothing changed"):
        study.tell(study.data())


def test_a_flag_that_marks_censoring_is_read_once_its_event_is_named():
    study = waiting(outcome="AVAL", event="CNSR=0")
    with pytest.raises(ace.AceError, match=r"row 4.*one other value"):
        study.tell({"id": IDS, "AVAL": [1, 2, 3, 4], "CNSR": [0, 1, 0, 7]})
    study.tell({"id": IDS, "AVAL": [1, 2, 3, 4], "CNSR": [0, 1, 0, 1]})
    study.amend("a", {"CNSR=0": 0}, "not an event")
    assert study.data()["CNSR=0"].tolist() == [0, 0, 1, 0]


def test_villages_that_share_a_label_stay_two_clusters(file):
    table = ace.read_table(saved(file, {"village": [3, 3, 7, 9]}, {"village": {3: "Newton", 7: "newton", 9: "Ash"}}))
    study = ace.Study(ace.Design("arrivals", cluster="village", covariates=[]), seed=1)
    study.ask(arrivals=table)
    assert study.data().village.tolist() == ["Newton (3)", "Newton (3)", "newton (7)", "Ash"]


@pytest.mark.parametrize("code", [9, "refused"])
def test_a_labelled_code_is_declared_by_its_number_or_its_label(code, file):
    table = ace.read_table(saved(file, {"sex": [1, 2, 9, 1]}, {"sex": {1: "F", 2: "M", 9: "Refused"}}))
    sex = ace.Study(ace.Design("pool", missing=[code]), pool=table).covariates().sex
    assert sex.dropna().to_dict() == {"a": "F", "b": "M", "d": "F"}


@pytest.mark.parametrize("form", ["stata", "pandas", "nullable", "polars", "arrow"])
def test_single_precision_is_read_as_it_was_typed(form, tmp_path):
    def table(**columns):
        frame = pd.DataFrame({"id": IDS} | {name: np.float32(values) for name, values in columns.items()})
        if form == "stata":
            frame.to_stata(tmp_path / "units.dta", write_index=False)
            return ace.read_table(tmp_path / "units.dta")
        nullable = frame.astype(dict.fromkeys(columns, "Float32"))
        return {"pandas": frame, "nullable": nullable, "polars": pl.from_pandas(frame), "arrow": pa.table(frame)}[form]

    study = ace.Study(ace.Design("pool", missing=[99.9]), pool=table(bmi=[21.3, 99.9, np.nan, 30.1]))
    np.testing.assert_array_equal(study.covariates().bmi, [21.3, np.nan, np.nan, 30.1])
    study = waiting(horizon=0.7)
    study.tell(table(outcome=[0.7] * 4, event=[0] * 4))
    assert study.data().outcome.tolist() == [0.7] * 4


@pytest.mark.parametrize("form", ["arrow", "parquet", "pandas"])
def test_arrow_categories_stay_categories_in_their_order(form, tmp_path):
    def coded(levels, ordered):
        return pa.DictionaryArray.from_arrays(pa.array([2, 0, 1, 0], pa.int8()), levels, ordered=ordered)

    columns = {"site": coded([1, 2, 3], False), "stage": coded([1, 2, 10], True)}
    table = pa.table({"id": IDS, **columns, "risk": coded(["low", "mid", "high"], True)})
    pq.write_table(table, tmp_path / "units.parquet")
    forms = {"arrow": table, "parquet": ace.read_table(tmp_path / "units.parquet")}
    pool = forms.get(form, table.to_pandas(types_mapper=pd.ArrowDtype))
    found = ace.Study(ace.Design("pool"), pool=pool).covariates()
    assert found.site.tolist() == ["3", "1", "2", "1"] and not found.site.cat.ordered
    assert found.stage.cat.categories.tolist() == ["1", "2", "10"] and found.stage.cat.ordered
    assert found.risk.cat.categories.tolist() == ["low", "mid", "high"] and found.risk.cat.ordered


def test_an_empty_stata_file_is_called_empty(tmp_path):
    pd.DataFrame({"id": pd.Series([], dtype=float)}).to_stata(tmp_path / "rows.dta", write_index=False)
    (tmp_path / "bytes.dta").touch()
    for name in ("rows.dta", "bytes.dta"):
        with pytest.raises(ace.AceError, match="is empty"):
            ace.read_table(tmp_path / name)
