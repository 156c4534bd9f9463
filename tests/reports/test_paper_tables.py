"""Discontinuations, and the tables and the flow diagram that a paper needs."""

import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py import plots
from ace_py.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::ace_py.AceWarning")


def trial(path=None):
    rng = np.random.default_rng(0)
    settings = {"strata": ["site"], "received": "took", "visits": ["month3"], "outcome_type": "binary"}
    design = ace.Design("arrivals", method="blocks", arms=["placebo", "drug"], better="lower", **settings)
    study = ace.Study(design, seed=1, path=path)
    people = pd.DataFrame({"id": range(48), "age": rng.integers(30, 70, 48), "site": ["Leeds", "<York>"] * 24})
    people["arm"] = study.ask(arrivals=people).arm
    people["took"] = 1 * ((people.arm == "drug") & (people.id % 5 > 0))
    people["month3"], people["outcome"] = 1.0 * (rng.random((2, 48)) < 0.4)
    people.loc[40:, "outcome"] = np.nan
    study.tell(people[["id", "took", "month3", "outcome"]])
    study.discontinue([40, 41, 3], "nausea")
    study.withdraw([46], "moved away")
    return study, people


def rows(page, section):
    part = page.split(f'<section id="{section}">')[1].split("</section>")[0]
    found = [
        [cell.strip() for cell in re.split("<t[dh][^>]*>", row)[1:]] for row in re.findall("<tr>(.*?)</tr>", part, re.S)
    ]
    return {row[0]: row[1:] for row in reversed(found)}


def test_a_unit_that_discontinues_is_still_awaited(tmp_path):
    study = trial(tmp_path / "trial.ace")[0]
    before = study.estimate(estimator="difference")
    assert CliRunner().invoke(main, ["discontinue", str(study.path), "42", "--reason", "rash"]).exit_code == 0
    assert {40, 41, 42} <= set(study.pending().id) and study.estimate(estimator="difference") == before
    assert study.data().query("discontinued == 1").id.tolist() == [3, 40, 41, 42]
    study.withdraw(42)
    study.reinstate(42)
    assert study.status().discontinued == 4
    study.reinstate(42)
    assert study.status().discontinued == 3 and study.verify()


def test_only_a_unit_with_an_arm_can_discontinue():
    study = ace.Study(ace.Design("pool"), pool={"id": [1, 2, 3], "age": [30, 40, 50]})
    with pytest.raises(ace.AceError, match="no arm to discontinue"):
        study.discontinue(1)


def test_the_flow_diagram_counts_receipt_and_reasons():
    study, people = trial()
    text = "\n".join(each.get_text() for each in plots.consort(study, reasons=True).texts)
    assert re.findall(r"(?:Crossed to|Received) treatment \(n = (\d+)", text) == ["0", str(people.took.sum())]
    for name, total in {"Discontinued": 3, "nausea": 3, "moved away": 1}.items():
        assert sum(map(int, re.findall(rf"{name} \(n = (\d+)", text))) == total
    assert not any("nausea" in each.get_text() for each in plots.consort(study).texts)


def test_the_report_has_a_baseline_table_and_events_over_units(tmp_path):
    study, people = trial()
    page, drug = ace.report(study, tmp_path / "report.html").read_text("utf-8"), people[people.arm == "drug"]
    baseline, outcomes = rows(page, "balance"), rows(page, "by-arm")
    assert baseline["Characteristic"][1:3] == [f"drug (n = {len(drug)})", "All (n = 48)"]
    assert baseline["age"][1] == f"{drug.age.mean():.1f} ({drug.age.std():.3g})"
    assert next(cells for name, cells in baseline.items() if name.startswith("site"))[2] == "24 (50%)"
    assert outcomes["outcome"][1] == f"{drug.outcome.sum():.0f}/{drug.outcome.count()} ({drug.outcome.mean():.0%})"
    assert "drug - placebo" in rows(page, "compliers") and "policy - placebo" in rows(page, "policy")
    assert 'id="secondary"' not in page and "nausea" not in page


def test_the_blind_report_has_accrual_and_completeness_by_stratum(tmp_path):
    page = ace.report(trial()[0], tmp_path / "blind.html", blind=True).read_text("utf-8")
    found = rows(page, "accrual")
    assert found["Leeds"] == ["24", "20", "3", "1", "0", "20/24 (83%)", "24/24 (100%)"]
    assert found["&lt;York&gt;"][:3] == ["24", "20", "4"] and found["All"][0] == "48"
    assert not re.search("placebo|drug|nausea", re.sub('src="[^"]*"', "", page))
