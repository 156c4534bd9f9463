"""Public data sets as problems, from the folder in ACE_DATA_DIR. docs/reference/source.md credits them."""

import os
from pathlib import Path

import click
import pandas as pd

import ace_py as ace

AFTER_TREATMENT = ["offtrt", "cd496", "r", "cd820", "cens", "days", "treat"]


def read(name):
    if "ACE_DATA_DIR" not in os.environ:
        raise click.ClickException("This section needs the public data. Set ACE_DATA_DIR to its folder.")
    return pd.read_csv(Path(os.environ["ACE_DATA_DIR"], name))


def ihdp(number):
    return ace.table_problem(read(f"ihdp/replicate_{number:02d}.csv"), ["y0", "y1"], ["mu0", "mu1"])


def trials():
    """Each patient has their recorded outcome under both arms, so the true effect is zero."""
    actg, indo, gargle = (read(f"trials/{name}.csv") for name in ("actg175", "indo_rct", "licorice_gargle"))
    return {
        "actg175": _no_effect(actg.drop(columns=["pidnum", "arms", "cd420", *AFTER_TREATMENT]), actg.cd420),
        "indo_rct": _no_effect(indo.drop(columns=["id", "outcome", "rx", "bleed"]), indo.outcome.eq("1_yes"), "binary"),
        "licorice_gargle": _no_effect(gargle.filter(regex="^(pre|intra)Op_"), gargle.pacu30min_throatPain),
    }


def _no_effect(covariates, outcome, outcome_type="continuous"):
    data = covariates.assign(y0=outcome.astype(float), y1=outcome.astype(float))[outcome.notna()]
    return ace.table_problem(data, ["y0", "y1"], covariates=list(covariates), outcome_type=outcome_type)
