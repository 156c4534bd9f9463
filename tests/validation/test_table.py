"""The validation page says what every estimator and method is checked against."""

import re
from pathlib import Path

from ace_py.design.scenarios import SCENARIOS
from ace_py.estimators.registry import ESTIMATORS


def test_no_estimator_or_method_lacks_a_row_and_no_row_is_empty():
    page = (Path(__file__).parents[2] / "docs/validation.md").read_text(encoding="utf-8")
    table = page.split("| Estimator or design |")[1].split("\n\n")[0]
    rows = [line.split("|")[1:3] for line in table.splitlines()[2:]]
    named = {name for row in rows for name in re.findall(r"`(.+?)`", row[0])}
    assert {*ESTIMATORS, *(method for scenario in SCENARIOS.values() for method in scenario.methods)} <= named
    assert all(row[1].strip() for row in rows)
