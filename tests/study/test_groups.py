"""Strata and clusters keep their identity through other spellings and corrections."""

import pytest

import ace_py as ace
from ace_py import plots

GROUPINGS = [{"cluster": "site"}, {"strata": ["site"]}]


def study_of(sites, **settings):
    study = ace.Study(ace.Design("arrivals", method="blocks", **settings), seed=1)
    study.ask(arrivals={"id": range(len(sites)), "site": sites})
    return study


@pytest.mark.parametrize("settings", GROUPINGS)
@pytest.mark.parametrize(("first", "later"), [("007", 7), ("7", "007"), ("07", "7.0")])
def test_a_code_that_is_written_another_way_starts_no_new_group(settings, first, later):
    study = study_of([first, "12"], **settings)
    with pytest.raises(ace.AceError, match=f"already has '{first}'"):
        study.ask(arrivals={"id": ["late"], "site": [later]})


@pytest.mark.parametrize("settings", GROUPINGS)
@pytest.mark.parametrize("gap", ["NA", ".", "#N/A"])
def test_a_gap_among_codes_is_no_group(settings, gap):
    with pytest.raises(ace.AceError, match=r"row 2.*missing value"):
        study_of(["1", gap, "2"], **settings)
    with pytest.raises(ace.AceError, match="missing value"):
        study_of(["1", "2"], **settings).ask(arrivals={"id": ["late"], "site": [gap]})


def test_words_and_codes_that_are_side_by_side_are_strata():
    assert study_of(["EU", "NA", "011", "11"], strata=["site"]).data().stratum.nunique() == 4


def test_the_data_keep_the_stratum_of_assignment():
    study = study_of(["Hull", "York", "Hull"], strata=["site"])
    study.amend(0, covariates={"site": "York"}, reason="mistyped")
    assert study.data()[["site", "stratum"]].to_numpy().tolist() == [["York", 1], ["York", 2], ["Hull", 1]]


def test_amending_a_stratum_moves_the_whole_cluster():
    study = ace.Study(ace.Design("arrivals", method="blocks", cluster="school", strata=["site"]), seed=1)
    study.ask(arrivals={"id": range(4), "school": list("aabb"), "site": ["Hull", "Hull", "York", "York"]})
    with pytest.warns(ace.AceWarning, match="1 more"):
        study.amend(1, covariates={"site": "York"}, reason="mistyped")
    study.ask(arrivals={"id": [4], "school": ["a"], "site": ["York"]})
    data = study.data()
    assert set(data.site) == {"York"}
    assert data.arm[4] == data.arm[0]
    assert study.verify()


def test_the_flow_diagram_counts_groups():
    study = study_of(list("aabbc"), cluster="site")
    study.tell({"id": [0, 1], "outcome": [1.5, 2.5]})
    boxes = "|".join(text.get_text() for text in plots.consort(study, blind=True).texts)
    assert "Randomised (n = 5)\nin 3 clusters" in boxes
    assert "Analysed (n = 2)\nin 1 cluster\n" in boxes
