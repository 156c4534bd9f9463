"""A value stays with its unit, and keeps its meaning."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import ace_py as ace

ARMS = ["control", "treatment"]


def waiting(people, **settings):
    """A study in which p0 to p3 await their outcomes."""
    study = ace.Study(ace.Design("arrivals", **settings), seed=1)
    return study, study.ask(arrivals=people(4)).id.tolist()


def told(study):
    return study.log().query("event == 'tell'").set_index("id").outcome.to_dict()


@pytest.mark.parametrize(
    "start",
    [
        lambda table, **named: ace.Study(ace.Design("pool", **named), pool=table),
        lambda table, **named: ace.Study(ace.Design("arrivals", **named), population=table),
        lambda table, **named: ace.Study(ace.Design("arrivals", **named)).ask(arrivals=table),
        lambda table, **named: ace.Study(ace.Design("arrivals", **named)).add(table),
    ],
)
def test_a_first_table_with_outcomes_needs_its_covariates_named(start, people):
    export = people(6).assign(arm=ARMS * 3, outcome=np.arange(6.0), later=np.arange(6.0) / 2)
    with pytest.raises(ace.AceError, match=r"after treatment: age, site, smoker, later.*--covariates"):
        start(export)
    start(export, covariates=["age"])


@pytest.mark.parametrize("column", ["event", "Censored", "cens", "is_censored", "personYears"])
def test_a_column_that_qualifies_the_outcome_is_refused_unless_it_is_a_covariate(column, people):
    study, ids = waiting(people)
    with pytest.raises(ace.AceError, match=f"Column '{column}'.*outcome_type="):
        study.tell({"id": ids, "outcome": [3, 9, 9, 4], column: [1, 0, 0, 1]})
    units = people(4, prefix="q").assign(arm=ARMS * 2, outcome=[3, 9, 9, 4], **{column: [1, 0, 0, 1]})
    with pytest.raises(ace.AceError, match="outcome_type="):
        study.add(units)
    assert ace.Study(ace.Design("arrivals", covariates=[column])).add(units).recorded == 4


def test_series_are_never_paired_against_their_indexes(people):
    study, ids = waiting(people)
    outcomes = pd.Series([0.0, 1, 2, 3])
    for table in (
        {"id": pd.Series(ids), "outcome": outcomes[::-1]},
        {"id": pd.Series(range(4)), "outcome": outcomes[::-1] + 0.5},
        {"id": ids, "outcome": outcomes.set_axis(ids)[::-1]},
    ):
        with pytest.raises(ace.AceError, match="index of the Series 'outcome' does not match 'id'"):
            study.tell(table)
    study.tell({"id": pd.Series(ids), "outcome": outcomes.set_axis(ids)})
    assert told(study) == {"p0": 0, "p1": 1, "p2": 2, "p3": 3}


def test_answers_about_a_frame_keep_its_index(people):
    study = ace.Study(ace.Design("arrivals", arms=list("abc")), seed=1)
    units = people(20).sort_values("age")
    batch = study.ask(arrivals=units)
    batch["outcome"] = units.age
    study.tell(batch)
    assert told(study) == dict(zip(units.id, units.age, strict=True))
    for answer in (study.unit_effects(units), study.policy(units, "higher")):
        assert answer.id.tolist() == units.id[answer.index].tolist()
    by_id = study.policy(units.set_index("id"), "higher")
    assert by_id.index.tolist() == by_id.merge(units, on="id").id.tolist() == units.id.tolist()


@pytest.mark.parametrize("wrap", [lambda array: array, list])
def test_a_masked_value_is_missing(wrap, people):
    study, ids = waiting(people)
    study.tell({"id": ids, "outcome": wrap(np.ma.array([1, 2, 3, 4], mask=[0, 1, 0, 0]))})
    assert told(study) == {"p0": 1, "p2": 3, "p3": 4}
    pool = {"id": ids, "site": wrap(np.ma.array(list("abab"), mask=[0, 1, 0, 0]))}
    assert ace.Study(ace.Design("pool"), pool=pool).covariates().site.isna().tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    "cells",
    [
        np.array([48, 72, 48, 48], "m8[h]"),
        np.array([48, 72, 48, 48], "m8[ns]"),
        list(np.array([48, 72, 48, 48], "m8[ns]")),
        np.array(["2024-01-05"] * 4, "M8[ns]"),
        pd.to_timedelta([1, 2, 3, 4], unit="h"),
        pl.Series([datetime.timedelta(hours=1)] * 4),
    ],
)
def test_a_date_or_a_duration_is_never_a_number(cells, people):
    study, ids = waiting(people)
    with pytest.raises(ace.AceError, match=r"row 1, column 'outcome'.*is a date or a time"):
        study.tell({"id": ids, "outcome": cells})
    with pytest.raises(ace.AceError, match=r"row 1, column 'wait'.*is a date or a time"):
        ace.Study(ace.Design("pool"), pool={"id": ids, "wait": cells})


@pytest.mark.parametrize("covariates", [None, ["age"]])
@pytest.mark.parametrize(
    ("name", "ids"),
    [("subject", [87, 111, 48, 9]), ("Patient No", [87, 111, 48, 9]), ("who", ["P087", "P111", "P048", "P009"])],
)
def test_an_id_under_another_name_is_refused(name, ids, covariates):
    pool = {name: ids, "age": [87, 61, 48, 9]}
    with pytest.raises(ace.AceError, match=f"column '{name}'.*--id"):
        ace.Study(ace.Design("pool", covariates=covariates), pool=pool)
    assert ace.Study(ace.Design("pool", covariates=covariates, id=name), pool=pool).ids == ids


def test_ordinary_columns_without_an_id_get_row_numbers():
    pool = {"subject": ["art", "maths", "law"], "age": [87, 61, 48], "student": [0, 1, 0]}
    with pytest.warns(ace.AceWarning, match="ids 1 to 3"):
        assert list(ace.Study(ace.Design("pool"), pool=pool).covariates()) == list(pool)


def test_arrivals_to_a_stored_study_need_ids(path):
    study = ace.Study(ace.Design("arrivals"), path=path)
    with pytest.raises(ace.AceError, match="need ids"):
        study.ask(arrivals={"age": [50]})
    assert study.status().units == 0


def test_a_code_among_outcomes_is_refused_until_it_is_confirmed(people):
    study, _ = waiting(people)
    study.tell({"id": ["p0", "p1"], "outcome": [48, 52]})
    for code in (-999, 999):
        with pytest.raises(ace.AceError, match=f"row 1, column 'outcome': {code} looks like a code.*48 to 52"):
            study.tell({"id": ["p2"], "outcome": [code]})
        with pytest.raises(ace.AceError, match="looks like a code"):
            study.amend("p0", code, "typo")
    study.tell({"id": ["p2"], "outcome": [999]}, real=[999])
    study.tell({"id": ["p3"], "outcome": [999]})
    assert told(study) == {"p0": 48, "p1": 52, "p2": 999, "p3": 999}


def test_a_code_that_came_first_does_not_vouch_for_the_next():
    study = ace.Study(ace.Design("arrivals"), seed=1)
    study.ask(arrivals={"id": ["a"], "age": [999]})
    study.ask(arrivals={"id": ["b"], "age": [45]})
    with pytest.raises(ace.AceError, match="column 'age': 999 looks like a code"):
        study.ask(arrivals={"id": ["c"], "age": [999]})


def test_declared_codes_are_gaps_in_every_table(people, results, path):
    def coded(units, gap):
        first = np.arange(len(units)) == 0
        return units.assign(**{name: units[name].astype(object).mask(first, gap) for name in ("age", "site", "smoker")})

    def run(gap, **options):
        design = ace.Design("pool", missing=[-99, 999])
        study = ace.Study(design, pool=coded(people(), gap), population=coded(people(9), gap), seed=1, **options)
        study = ace.Study.open(path) if options else study
        study.extend_pool(coded(people(3, prefix="q"), gap))
        study.add(coded(people(2, prefix="r"), gap).assign(arm=ARMS, outcome=[1.0, 2.0]))
        outcomes = results(study.ask(12))
        outcomes.loc[0, "outcome"] = gap
        assert study.tell(outcomes).empty == 1
        return study, (study.covariates(), study.population(), study.unit_effects(coded(people(2), gap)))

    study, frames = run(999, path=path)
    for frame, expected in zip(frames, run(np.nan)[1], strict=True):
        pd.testing.assert_frame_equal(frame, expected)
    with pytest.raises(ace.AceError, match="is a code for a missing value"):
        study.amend("r0", -99, "lost")
    with pytest.raises(ace.AceError, match=r"the cost of unit 'p0' is missing"):
        ace.Study(ace.Design("pool", cost="price", missing=[999]), pool=people(2).assign(price=[999, 5]))


def test_an_ordered_categorical_keeps_its_order(path):
    levels = ["low", "medium", "high"]
    study = ace.Study(ace.Design("arrivals"), path=path)
    for id, level in enumerate(["high", "low", "medium"]):
        study.ask(arrivals=pd.DataFrame({"id": [id], "risk": pd.Categorical([level], levels, ordered=True)}))
    risk = ace.Study.open(path).covariates().risk
    assert (risk.tolist(), risk.cat.categories.tolist(), risk.max()) == (["high", "low", "medium"], levels, "high")


def test_a_polars_frame_is_read_as_pandas_would_be():
    columns = {"id": ["a", "b", "c"], "age": [30, None, 50], "site": ["N", "S", None]}
    levels, risk = ["low", "high"], ["high", "low", "high"]
    frames = (
        pl.DataFrame(columns | {"risk": pl.Series(risk, dtype=pl.Enum(levels))}),
        pd.DataFrame(columns | {"risk": pd.Categorical(risk, levels, ordered=True)}),
    )
    pd.testing.assert_frame_equal(*(ace.Study(ace.Design("pool"), pool=frame).covariates() for frame in frames))


def test_text_comes_back_in_the_type_that_reticulate_converts(running):
    for frame in (running.ask(), running.log(), running.estimates(), running.scores(), running.covariates()):
        assert not any(isinstance(t, pd.StringDtype) for t in (*frame.dtypes, frame.index.dtype, frame.columns.dtype))


@pytest.mark.parametrize("settings", [{}, {"covariates": ["bmi"]}, {"missing": [-9]}])
@pytest.mark.parametrize("empty", ["", np.nan, "NA"])
def test_a_covariate_with_no_values_in_a_pool_is_refused(empty, settings, people):
    pool = people(4).assign(bmi=[-9 if "missing" in settings else empty, empty, empty, empty])
    with pytest.raises(ace.AceError, match=r"'bmi' of the pool has no values.*formulas"):
        ace.Study(ace.Design("pool", **settings), pool=pool)


def test_the_engine_knows_which_columns_are_one_covariate(people):
    assert ace.Study(ace.Design("pool"), pool=people()).engine.data.units.factors.tolist() == [0, 1, 1, 1, 2]
