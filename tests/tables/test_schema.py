import datetime

import numpy as np
import pandas as pd
import pytest

import ace_py as ace
from ace_py import limits
from ace_py.tables.schema import Schema, encode_units
from ace_py.tables.table import as_table

POOL = ace.Design("pool")


def kinds(columns, design=POOL, **options):
    table = as_table(columns)
    return {c.name: c.kind for c in Schema.of(table, design, **options).read(table)[0].covariates}


def test_numbers_booleans_and_categories_are_encoded_with_their_gaps():
    frame = pd.DataFrame(
        {
            "age": pd.array([30, None, 50], dtype="Int64"),
            "smoker": pd.array([True, False, None], dtype="boolean"),
            "site": ["South", None, "North"],
            "stage": pd.Categorical([2, 1, 4], categories=[1, 2, 3, 4]),
        }
    )
    expected = [[30, 1, 1, 0, 1, 0], [np.nan, 0, np.nan, 1, 0, 0], [50, np.nan, 0, 0, 0, 1]]
    np.testing.assert_array_equal(encode_units(frame, POOL).x, expected)
    np.testing.assert_array_equal(encode_units(frame[::-1], POOL).x, expected[::-1])


def test_columns_with_another_job_are_never_covariates_by_default():
    design = ace.Design("observed", id="who", propensity="e", weights="w", cost="price")
    names = ["who", "e", "w", "price", "Outcome", "arm", "probability", "propensity", "cost", "weight", "y1"]
    assert list(kinds({name: [0.5, 0.5] for name in names}, design, ignore=["y1"])) == ["weight"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["34", "5l", "47"], "row 2, column 'x': '5l' is not a number"),
        ([34, "forty"], "row 2, column 'x': 'forty' is not a number"),
        (["4O"], "'4O' is not a number"),
        (["12%", "15%", "12%"], "'12%' is not a number"),
        (["$1,200", "$900"], "is not a number"),
        (["70 kg"], "unit of measure"),
        (["2024-01-05", "2024-01-05"], "is a date"),
        (pd.to_datetime(pd.Series(["2024-01-05"])), "is a date"),
        ([1.0, np.inf], "row 2, column 'x': 'inf' is infinite"),
    ],
)
def test_a_column_of_spoilt_numbers_never_becomes_categories(cells, message):
    with pytest.raises(ace.AceError, match=message):
        kinds({"x": cells})


def test_categories_that_look_like_numbers_can_be_declared():
    assert kinds({"stage": ["1", "2", "3a"]}, categorical=["Stage"]) == {"stage": "category"}
    with pytest.raises(ace.AceError, match="not one of the covariates"):
        kinds({"stage": [1]}, categorical=["site"])


@pytest.mark.parametrize(
    "column",
    [
        {"Name": ["A", "A"]},
        {"patientID": [17, 4, 9]},
        {"record": range(1, 31)},
        {"who": [f"person {letter}" for letter in "abcdefghijklmnop"]},
    ],
)
def test_a_name_or_a_second_id_is_refused(column):
    with pytest.raises(ace.AceError, match="looks like a name or a second id"):
        kinds(column)


def test_ordinary_columns_are_not_taken_for_ids():
    columns = {"age": range(20, 60), "site_id": [1, 2] * 20, "drug name": ["a", "b"] * 20, "lipid": np.arange(40) / 3}
    assert len(kinds(columns)) == 4
    assert kinds({"record": range(30)}, ace.Design("pool", covariates=["record"])) == {"record": "number"}


@pytest.mark.parametrize(
    "columns",
    [
        {f"x{n}": [0.5] for n in range(limits.COVARIATES + 1)},
        {"x": [f"c{n}" for n in range(limits.CATEGORIES + 1)] * 3},
        {
            f"x{n}": [f"c{n}" for n in range(limits.CATEGORIES)] * 3
            for n in range(limits.COLUMNS // limits.CATEGORIES + 1)
        },
        {"x": np.zeros(limits.UNITS + 1, np.int8)},
    ],
)
def test_tables_past_a_limit_are_refused(columns):
    with pytest.raises(ace.AceError, match="past the limit"):
        kinds(columns)


@pytest.mark.parametrize("data", ["people.csv", [[1, 2]], {"a": [1, 2], "b": [1]}, {"a": np.zeros((2, 2))}])
def test_what_is_not_a_table_is_refused(data):
    with pytest.raises(ace.AceError, match=r"data frame|one length"):
        as_table(data)


@pytest.mark.parametrize(
    "cells", [pd.to_timedelta([3, 4, 3], unit="D"), [datetime.timedelta(days=2, hours=1)] * 3, ["9:30", "14:05:00", ""]]
)
def test_a_time_is_refused_rather_than_taken_for_categories(cells):
    with pytest.raises(ace.AceError, match="is a date or a time"):
        kinds({"wait": cells})


def test_a_code_saved_with_a_decimal_point_is_the_same_category():
    first = as_table({"site": ["1", "10"], "smoker": ["yes", "no"]})
    schema = Schema.of(first, POOL, categorical=["site"]).read(first)[0]
    grown, values = schema.read(as_table({"site": ["10.0", "1.00"], "smoker": ["0.0", "1.0"]}))
    assert grown == schema and values.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["CHF 12", "CHF 15", "CHF 12"], "money"),
        (["12 EUR", "15 EUR", "12 EUR"], "money"),
        (["120/80", "135/85", "120/80"], "but two"),
        (["Jan-24", "Feb-24", "Jan-24"], "a date"),
        (["1970 Q1", "1970 Q2"], "a date"),
        (["March 2024", "March 2024"], "a date"),
        ([f"{day}Feb2024" for day in range(1, 29)], "a date"),
        (["78%", "81%"], "percentage"),
        (["<5", "<5", "<5", "7.2", "<5"], "a limit"),
    ],
)
def test_a_written_quantity_is_refused_with_its_own_remedy(cells, cause):
    with pytest.raises(ace.AceError, match=f"row 1, column 'x'.*{cause}") as refusal:
        kinds({"x": cells})
    assert "--categorical" not in str(refusal.value)


@pytest.mark.parametrize(
    "cells",
    [
        ["0", "1", "2", "3+"],
        ["<30", "30-50", ">50"],
        ["<5", ">=5"],
        ["0", "1-4", ">4"],
        ["Jan", "May"],
        ["ICU 1", "ICU 2"],
        ["0/1", "1/1"],
    ],
)
def test_bands_and_labels_are_categories(cells):
    assert kinds({"x": cells * 3}) == {"x": "category"}


def test_the_missing_values_of_stata_are_gaps():
    np.testing.assert_array_equal(encode_units({"x": [".a", "3", ".z"]}, POOL).x[:, 0], [np.nan, 3, np.nan])


AGES = [20 + n * 7 % 61 for n in range(40)]


@pytest.mark.parametrize(
    ("others", "code"),
    [
        *((AGES, code) for code in (-9, -99, -999, 888, 999, 9999, 999.9)),
        ([*AGES, 72000], 999),
        ([1, 2, 3, 4, 5] * 4, 99),
        ([0, 1] * 8, -9),
        ([0, 500, 30_000, 250_000], -99),
    ],
)
def test_a_code_far_from_its_column_is_refused_until_it_is_declared(others, code):
    table = {"x": [*others, code, code]}
    with pytest.raises(ace.AceError, match=f"row {len(others) + 1}, column 'x': {code} looks like a code"):
        encode_units(table, POOL)
    declared = encode_units(table, ace.Design("pool", missing=[code]))
    np.testing.assert_array_equal(declared.x[:, 0], [*others, np.nan, np.nan])


@pytest.mark.parametrize(
    "values",
    [
        [*AGES, 99],
        [*AGES, 72000],
        [52, 55, 99],
        [0, 0, 0, 1, 1, 2, 3, 5, 8, 14, 30, 99],
        [0, 1, 1, 2, 4, 7, 12, 40, 95, 260, 999],
        [-1, 1] * 8,
        [-9, 2, 5, 7, 10, 12, 13, 15, 16, 20, 24],
    ],
)
def test_ordinary_and_wild_values_are_not_taken_for_codes(values):
    assert encode_units({"x": values}, POOL).x[:, 0].tolist() == values


@pytest.mark.parametrize(("cell", "remedy"), [("(1.5)", "minus sign"), ("1.5-", "minus sign"), ("#DIV/0!", "formula")])
def test_a_spreadsheets_own_notation_gets_a_remedy_that_fits(cell, remedy):
    with pytest.raises(ace.AceError, match=f"row 2.*{remedy}"):
        ace.Study(ace.Design("pool"), pool={"id": [1, 2, 3], "change": ["2.5", cell, "0.5"]})
