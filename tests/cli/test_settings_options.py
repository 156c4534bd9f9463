"""The command line takes its settings from their one declaration."""

import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py.cli import main
from ace_py.design.settings import SETTINGS


@pytest.mark.parametrize("command", ["init", "plan", "simulate", "regress"])
def test_no_command_lacks_a_setting(command):
    options = {parameter.name for parameter in main.get_command(None, command).params}
    assert set(SETTINGS) - options == ({"method"} if "methods" in options else set())


def test_each_shape_of_setting_reaches_the_design(tmp_path):
    options = "--arms a,b --arm-costs a=1,b=2.5 --missing -9 --missing 99,999 --warmup 6 --floor 0.1 --contrasts a-b"
    result = CliRunner().invoke(main, ["init", str(tmp_path / "s.ace"), "--scenario", "arrivals", *options.split()])
    assert result.exit_code == 0, result.output
    design = ace.Study.open(tmp_path / "s.ace").design
    assert (design.arms, design.arm_costs, design.missing) == (("a", "b"), {"a": 1, "b": 2.5}, (-9, 99, 999))
    assert (design.warmup, design.floor, design.contrast_names) == (6, 0.1, ["a - b"])


@pytest.mark.parametrize(("option", "example"), [("--arm-costs", "A=1,B=5"), ("--missing", "-99,999")])
def test_a_malformed_value_gets_an_example(tmp_path, option, example):
    result = CliRunner().invoke(main, ["init", str(tmp_path / "s.ace"), "--scenario", "arrivals", option, "1;2"])
    assert result.exit_code == 2
    assert example in result.stderr
