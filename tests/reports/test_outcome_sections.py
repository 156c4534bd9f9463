"""Times, levels and secondary outcomes, from `init` to `report` on the command line."""

import base64
import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from ace_py.cli import main

real_data = pytest.mark.skipif("ACE_DATA_DIR" not in os.environ, reason="ACE_DATA_DIR names no folder of real data")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command):
    result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def unadjusted(options=""):
    return json.loads(run(f"estimate s.ace --estimator difference --json {options}"))


def page(options=""):
    """The report's text, and that of each plot by its title."""
    run(f"report s.ace {options}")
    text = Path("s.html").read_text(encoding="utf-8")
    images = re.findall(r'src="data:image/svg\+xml;base64,([^"]*)" alt="Plot: ([^"]*)"', text)
    return text, {title: re.findall(r">([^<>]+)</text>", base64.b64decode(svg).decode()) for svg, title in images}


def test_a_trial_of_times_with_secondary_outcomes():
    run(
        "init s.ace --scenario arrivals --covariates '' --method random --seed 1 --outcome days --event died "
        "--outcome-type time-to-event --horizon 20 --secondary pain=ordinal:none:<b>,falls=count"
    )
    batch = pd.DataFrame(json.loads(run("ask s.ace -n 30 --json")))
    batch.assign(days=np.arange(1, 31), died=[1, 1, 0] * 10, pain=["none", "<b>"] * 15).to_csv("r.csv", index=False)
    run("tell s.ace r.csv")
    run("amend s.ace 1 --value 'pain=<b>' --value died=0 --reason slip")
    assert [row["outcome"] for row in unadjusted()] == ["days", "pain"]
    text, plots = page("--individuals")
    assert f"<td>{unadjusted('--scale hazard-ratio')[0]['value']:.2f}<td>" in text
    assert f"<td>{json.loads(run('estimate s.ace --json'))[-1]['p_holm']:.3f}<td>30" in text
    assert "Event corrected" in text and "pain corrected from none to &lt;b&gt;" in text
    at_risk = plots["Kaplan-Meier curves: days"]
    assert at_risk[at_risk.index("At risk") + 1 :][:2] == ["control", str((batch.arm == "control").sum())]
    assert "&lt;b&gt;" in plots["Shares at each level: pain"]


def trial(name):
    return pd.read_csv(Path(os.environ["ACE_DATA_DIR"], "trials", f"{name}.csv"))


@real_data
def test_actg175():
    trial("actg175").query("arms < 2").rename(columns={"arms": "arm"}).to_csv("r.csv", index=False)
    run(
        "init s.ace --scenario arrivals --id pidnum --arms 0,1 --covariates age,karnof,cd40,symptom --outcome days "
        "--event cens --outcome-type time-to-event --horizon 1000 --secondary cd420=continuous"
    )
    run("add s.ace r.csv")
    assert [row["value"] for row in unadjusted()] == pytest.approx([93.07, 67.03], abs=0.01)
    assert unadjusted("--scale hazard-ratio")[0]["value"] == pytest.approx(0.4947, abs=1e-4)
    text, plots = page()
    assert "cd420" in text and {"532", "522"} <= set(plots["Kaplan-Meier curves: days"])


@real_data
def test_licorice():
    trial("licorice_gargle").dropna().rename(columns={"treat": "arm"}).to_csv("r.csv", index_label="id")
    run(
        "init s.ace --scenario arrivals --arms 0,1 --covariates preOp_gender,preOp_age,intraOp_surgerySize "
        "--outcome pacu30min_throatPain --outcome-type ordinal --levels 0,1,2,3,4,5,6,7,8,9,10"
    )
    run("add s.ace r.csv")
    assert unadjusted("--scale odds-ratio")[0]["value"] == pytest.approx(0.3314, abs=1e-4)
    assert "Shares at each level: pacu30min_throatPain" in page()[1]
