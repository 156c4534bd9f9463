"""What keeps the R package in step with Python. These need no R."""

import ast
import re
import runpy
from pathlib import Path

import pytest

from ace_py.settings import SETTINGS

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "r_package"
in_r = runpy.run_path(str(PACKAGE / "inst/python/acecausal/wording.py"))["in_r"]


def test_r_has_every_setting_with_its_help():
    tool = runpy.run_path(str(PACKAGE / "tools/settings.py"))
    assert tool["TARGET"].read_text(encoding="utf-8") == tool["source"](), "Run `make docs-r`."
    page = (PACKAGE / "man/ace_study.Rd").read_text(encoding="utf-8")
    assert set(SETTINGS) <= set(re.findall(r"\\item\{(\w+)\}", page)), "Run `make docs-r`."


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Use --id 'a b', or id='a b'.", "Use id='a b'."),
        ("List them (--covariates, or covariates=).", "List them (covariates=)."),
        ("None (--covariates '', or covariates=[]).", "None (covariates=character())."),
        ("Use --missing -99, or missing=[-99]. If", "Use missing=c(-99). If"),
        ("Use --overwrite, or overwrite=True.", "Use overwrite=TRUE."),
        ("As in --encoding cp1252 or --encoding utf-16.", 'As in encoding = "cp1252" or encoding = "utf-16".'),
        ("Pass it again: Study.open(path, method=...).", "Pass it again: ace_open(path, method=...)."),
        ("The cell '--x' and the id a--b are kept.", "The cell '--x' and the id a--b are kept."),
    ],
)
def test_messages_are_put_in_rs_words(message, expected):
    assert in_r(message) == expected


def test_no_message_reaches_r_with_a_flag():
    files = [path for path in (ROOT / "ace_py").rglob("*.py") if "cli" not in path.parts]
    nodes = (node for path in files for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    flagged = [text for text in texts if re.search(r"\s--[a-z]", text)]
    assert flagged
    assert [text for text in flagged if re.search(r"\s--[a-z]", in_r(text))] == []
