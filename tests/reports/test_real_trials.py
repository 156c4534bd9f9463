"""Real patients, from `init` to `report` on the command line.

Each patient's recorded outcome is used under whichever arm the study gives, so the true effect is zero.
"""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.skipif("ACE_DATA_DIR" not in os.environ, reason="ACE_DATA_DIR names no folder of real data")

BATCHES = 6
ACTG = ("actg175", "pidnum", "cd420", r"^(?!(pidnum|cd420|offtrt|cd496|r|cd820|cens|days|treat|arms)$)")
INDO = ("indo_rct", "id", "outcome", r"^(?!(id|outcome|rx|bleed)$)")
LICORICE = ("licorice_gargle", "id", "pacu30min_throatPain", r"^(preOp|intraOp)_")


def ace(*arguments):
    done = subprocess.run([sys.executable, "-m", "ace_py", *arguments], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("trial", "arms", "outcome_type"),
    [
        (LICORICE, "sugar,licorice", "continuous"),
        (INDO, "placebo,indomethacin", "binary"),
        (ACTG, "zidovudine,other", "continuous"),
        (ACTG, "ZDV,ZDV+ddI,ZDV+ddC,ddI", "continuous"),
    ],
    ids=["licorice", "indomethacin", "actg175", "actg175-four-arms"],
)
def test_a_trial_runs_with_late_and_missing_outcomes(trial, arms, outcome_type, tmp_path, monkeypatch):
    name, id, outcome, covariates = trial
    patients = pd.read_csv(Path(os.environ["ACE_DATA_DIR"]) / "trials" / f"{name}.csv")
    if id not in patients:
        patients[id] = np.arange(len(patients)) + 1
    values = patients[outcome].eq("1_yes") * 1.0 if outcome_type == "binary" else patients[outcome]
    rng = np.random.default_rng(0)
    batch = np.arange(len(patients)) * BATCHES // len(patients)
    due = batch + rng.integers(0, 3, len(patients))
    results = pd.DataFrame({id: patients[id], "outcome": values.where(rng.random(len(patients)) > 0.05)})
    monkeypatch.chdir(tmp_path)

    settings = ["--id", id, "--arms", arms, "--outcome-type", outcome_type, "--seed", "1"]
    ace("init", "trial.ace", "--scenario", "arrivals", *settings)
    for step in range(BATCHES + 2):
        if step < BATCHES:
            patients[batch == step].set_index(id).filter(regex=covariates).to_csv("arrivals.csv")
            assigned = pd.read_csv(io.StringIO(ace("ask", "trial.ace", "--arrivals", "arrivals.csv")))
            assert len(assigned) == np.count_nonzero(batch == step)
        results[due == step].to_csv("results.csv", index=False)
        ace("tell", "trial.ace", "results.csv")
    missing = results[id][results["outcome"].isna()].astype(str).tolist()
    lost = missing[::2]
    ace("withdraw", "trial.ace", *lost, "--reason", "Lost to follow-up")
    ace("report", "trial.ace")

    page, known = Path("trial.html").read_text(encoding="utf-8"), len(patients) - len(missing)
    for tile, count in {"Completed": known, "Waiting": len(missing) - len(lost), "Withdrawn": len(lost)}.items():
        assert f"<dt>{tile}</dt><dd>{count:,}</dd>" in page
    assert 'class="note"' not in page
    effects = json.loads(ace("estimate", "trial.ace", "--json"))
    effects = [row for row in effects if row["estimator"] in ("model", "aipw")]
    assert len(effects) == 2 * arms.count(",")
    assert all(row["n"] == known and abs(row["value"]) < 3.5 * row["se"] for row in effects)
