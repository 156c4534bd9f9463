"""Values that the design does not allow are refused wherever they come in, and nothing is stored."""

import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py.cli import main

ALLOWED = {"site": ["Leeds", "York"], "age": (18, 90), "ward": [1, 5], "outcome": (0, None)}
UNIT = {"id": ["a"], "site": ["Leeds"], "age": [18], "ward": [5]}


@pytest.fixture
def study():
    return ace.Study.load(ace.Study(ace.Design("arrivals", allowed=ALLOWED, missing={"age": [-99]}), seed=1).dump())


@pytest.mark.parametrize("slip", [{"site": ["Leds"]}, {"age": [7]}, {"age": [90.5]}, {"ward": [3]}])
def test_a_slip_is_refused_before_anyone_is_randomised(study, slip):
    (name,), entries = slip, study.entries
    for call in (
        lambda: study.ask(arrivals=UNIT | slip),
        lambda: study.add(UNIT | slip | {"arm": ["control"], "outcome": [1]}),
        lambda: ace.Study(ace.Design("pool", allowed=ALLOWED), pool=UNIT | slip),
    ):
        with pytest.raises(ace.AceError, match=f"{name}.*not allowed"):
            call()
    assert study.entries == entries
    study.ask(arrivals=UNIT)
    with pytest.raises(ace.AceError, match="not allowed"):
        study.amend("a", covariates={name: slip[name][0]}, reason="typo")


def test_other_spellings_and_gaps_pass(study):
    units = {"id": [1, 2, 3], "site": [" york", "Leeds", None], "age": [90, -99, None], "ward": [1.0, 5.0, None]}
    assert len(study.ask(arrivals=units)) == 3


def test_outcomes_are_checked_too(study):
    study.ask(arrivals=UNIT)
    with pytest.raises(ace.AceError, match="not allowed"):
        study.tell({"id": ["a"], "outcome": [-2]})
    study.tell({"id": ["a"], "outcome": [2]})
    with pytest.raises(ace.AceError, match="not allowed"):
        study.amend("a", -2, "typo")


def test_a_column_that_never_comes_cannot_switch_the_check_off():
    study = ace.Study(ace.Design("arrivals", allowed={"agee": (18, 90)}))
    with pytest.raises(ace.AceError, match="agee"):
        study.ask(arrivals=UNIT)


@pytest.mark.parametrize("allowed", [["age"], {"age": (90, 18)}, {"age": []}, {"site": "Leeds"}, {"age": (None, None)}])
def test_a_malformed_setting_is_refused(allowed):
    with pytest.raises(ace.AceError, match="allowed"):
        ace.Design("arrivals", allowed=allowed)


def test_the_command_line_writes_the_same_design(tmp_path):
    options = [f"--allowed={each}" for each in ("site=Leeds,York", "age=18..90", "ward=1,5", "outcome=0..")]
    result = CliRunner().invoke(main, ["init", str(tmp_path / "s.ace"), "--scenario", "arrivals", *options])
    assert result.exit_code == 0, result.output
    assert ace.Study.open(tmp_path / "s.ace").design == ace.Design("arrivals", allowed=ALLOWED)
