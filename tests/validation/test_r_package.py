"""What keeps the R package in step with Python. These need no R."""

import ast
import re
import runpy
from pathlib import Path

import pytest

from ace_py.design.settings import SETTINGS
from ace_py.wording import option

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "r_package"
InR = runpy.run_path(str(PACKAGE / "inst/python/acecausal/wording.py"))["InR"]


def test_r_has_every_setting_with_its_help():
    tool = runpy.run_path(str(PACKAGE / "tools/settings.py"))
    assert tool["TARGET"].read_text(encoding="utf-8") == tool["source"](), "Run `make docs-r`."
    page = (PACKAGE / "man/ace_study.Rd").read_text(encoding="utf-8")
    assert set(SETTINGS) <= set(re.findall(r"\\item\{(\w+)\}", page)), "Run `make docs-r`."


@pytest.mark.parametrize(
    ("name", "value", "in_python", "in_r"),
    [
        ("arm_costs", None, "--arm-costs, or arm_costs=", "`arm_costs`"),
        ("id", "a b", "--id 'a b', or id='a b'", 'id = "a b"'),
        ("covariates", [], "--covariates '', or covariates=[]", "covariates = character()"),
        ("missing", [-99.0], "--missing -99, or missing=[-99]", "missing = -99"),
        ("real", [9.0, 9.5], "--real 9,9.5, or real=[9, 9.5]", "real = c(9, 9.5)"),
        ("missing", {"age": [999.0]}, "--missing age=999, or missing={'age': [999]}", "missing = list(`age` = 999)"),
        ("overwrite", True, "--overwrite, or overwrite=True", "overwrite = TRUE"),
    ],
)
def test_an_option_is_named_in_each_language(name, value, in_python, in_r):
    assert option(name, value) == in_python
    assert InR().option(name, value) == in_r


def test_no_message_outside_the_command_line_spells_a_flag():
    """R would show it as it is."""
    found = []
    for path in (path for path in (ROOT / "ace_py").rglob("*.py") if "cli" not in path.parts):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = [node.value for node in nodes if isinstance(node, ast.Expr)]
        texts = [node for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
        found += [
            f"{path.name}:{node.lineno}"
            for node in texts
            if re.search(r"[\s(]--[a-z]", node.value) and node not in docstrings
        ]
    assert found == [], "Use ace_py.wording.option."
