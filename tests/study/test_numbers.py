"""Hyperparameters and covariances that other software can use."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py.cli import main


def people():
    rng = np.random.default_rng(0)
    age = np.where(np.arange(90) % 9 == 4, np.nan, rng.uniform(20, 80, 90))
    return pd.DataFrame({"id": range(90), "age": age, "site": rng.choice(["a", "b", "c"], 90)})


def finished(pool, model="joint", path=None):
    study = ace.Study(ace.Design("pool", method="random", model=model), pool=pool, seed=1, path=path)
    batch = study.ask(40)
    rows = people().loc[batch.id.astype(int)].reset_index()
    noise = np.random.default_rng(1).normal(0, 0.3, 40)
    study.tell(batch.assign(outcome=rows.age.fillna(70) / 20 + (rows.site == "b") + (batch.arm == "treatment") + noise))
    return study


def test_the_papers_hyperparameters_go_back_in_by_name():
    study = finished(people(), "paper")
    values = study.hyperparameters()
    assert list(values["control"].lengthscales) == ["age", "site[a]", "site[b]", "site[c]", "age[is missing]"]
    again = finished(people()[["id", "site", "age"]], ace.SeparateGP(values))
    assert again.estimate().value == pytest.approx(study.estimate().value, rel=1e-9)
    assert again.hyperparameters() == values


def test_the_default_models_lengthscales_are_in_the_datas_units():
    years, months = (finished(people().assign(age=lambda f, k=k: f.age * k)).hyperparameters() for k in (1, 12))
    ratios = {
        name: months["effect"]["lengthscales"][name] / own for name, own in years["effect"]["lengthscales"].items()
    }
    assert ratios == pytest.approx(dict.fromkeys(ratios, 1) | {"age": 12})
    assert years["noise"]["control"] == pytest.approx(0.09, rel=0.7)


def test_the_covariance_gives_the_estimates_variance_at_fixed_hyperparameters():
    study = finished(people(), ace.SeparateGP(finished(people(), "paper").hyperparameters()))
    matrix = study.covariance()
    weights = np.where(matrix.index.get_level_values("arm") == "treatment", 1, -1) / 90
    assert weights @ matrix.to_numpy() @ weights == pytest.approx(study.estimate().se ** 2)


def test_the_command_line_prints_both(tmp_path):
    study = finished(people(), path=tmp_path / "s.ace")
    people().head(2).to_csv(tmp_path / "two.csv", index=False)
    printed = CliRunner().invoke(main, ["hyperparameters", str(study.path)]).stdout
    assert f"noise/control,{study.hyperparameters()['noise']['control']}" in printed
    lines = CliRunner().invoke(main, ["covariance", str(study.path), str(tmp_path / "two.csv")]).stdout.splitlines()
    assert lines[0] == "id,arm,0:control,0:treatment,1:control,1:treatment"
    assert float(lines[2].split(",")[4]) == pytest.approx(study.covariance(people().head(2)).iloc[1, 2])
