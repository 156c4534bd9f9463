"""The effect among compliers, against estimatr and against the definition of Anderson and Rubin's interval."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import ace_py as ace
from ace_py.cli import main

HERE = Path(__file__).parent


def trial(comply=0.6, n=90, path=None, scale=1.0, **settings):
    """Frail units never take the treatment, and a tenth of the units always do. Taking it adds 2."""
    rng = np.random.default_rng(3)
    people = pd.DataFrame({"id": range(n), "age": rng.integers(30, 70, n), "village": np.arange(n) // 5})
    design = ace.Design("arrivals", **{"method": "random", "covariates": ["age"], "received": "took"} | settings)
    study = ace.Study(design, seed=1, path=path)
    people["arm"], frailty = study.ask(arrivals=people).arm, rng.random(n)
    people["took"] = 1 * ((frailty < 0.1) | ((people.arm != design.arms[0]) & (frailty < 0.1 + comply)))
    people["outcome"] = scale * (2 * people.took - 3 * frailty + people.age / 10 + rng.normal(size=n)).round(3)
    study.tell(people[["id", "outcome", "took"]])
    return study, people


@pytest.mark.parametrize("case", ["difference", "ancova", "clusters"])
def test_it_equals_iv_robust(case):
    study, people = trial(**({"cluster": "village"} if case == "clusters" else {}))
    stored = (
        pd.read_csv(HERE / "compliers.csv").groupby("trial").get_group("clusters" if case == "clusters" else "units")
    )
    assert stored[people.columns].to_numpy().tolist() == people.to_numpy().tolist()
    found = study.estimate(among="compliers", estimator="ancova" if case == "ancova" else "difference")
    assert {"value": found.value, "se": found.se} == pytest.approx(
        json.loads((HERE / "compliers.json").read_text())[case], rel=1e-10
    )


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_each_end_is_where_the_test_between_arms_just_rejects(scale):
    study, people = trial(scale=scale)
    found, treated = study.estimate(among="compliers", estimator="difference"), people.arm == "treatment"
    for end in (found.lower, found.upper):
        rest = people.outcome - end * people.took
        t = stats.ttest_ind(rest[treated], rest[~treated], equal_var=False).statistic
        assert abs(t) == pytest.approx(stats.t.ppf(0.975, found.df))
    assert found.p_value == pytest.approx(study.estimate(estimator="difference").p_value)


def test_with_hardly_a_complier_the_interval_is_unbounded():
    found = trial(comply=0.02)[0].estimate(among="compliers")
    assert (found.lower, found.upper, found.estimator) == (-np.inf, np.inf, "ancova")


def test_if_all_comply_it_is_the_assignments_effect():
    study = ace.Study(ace.Design("arrivals", received="took", method="random"), seed=1)
    batch = study.ask(arrivals={"id": range(30)})
    study.tell(batch.assign(outcome=np.sin(range(30)), took=batch.arm.map({"control": "no", "treatment": "yes"})))
    found, plain = (study.estimate(estimator="difference", among=among) for among in ("compliers", None))
    assert (found.lower, found.upper, found.n) == pytest.approx((plain.lower, plain.upper, 30))


@pytest.mark.parametrize(
    ("settings", "arguments", "words"),
    [
        ({"received": None}, {}, "received"),
        ({}, {"estimator": "aipw"}, "not by 'aipw'"),
        ({}, {"scale": "ratio"}, "leave out scale"),
        ({}, {"among": "takers"}, "compliers"),
        ({}, {"contrast": "control - treatment"}, "one arm against"),
        ({"arms": ["a", "b", "c"], "n": 240}, {"contrast": "b - a"}, "nothing says which"),
        ({"weights": "age"}, {}, "cannot honour"),
    ],
)
def test_what_cannot_be_honoured_is_refused(settings, arguments, words):
    study = trial(**settings)[0]
    with pytest.raises(ace.AceError, match=words):
        study.estimate(**{"among": "compliers"} | arguments)


def test_a_unit_is_not_dropped_for_an_untold_receipt():
    study = trial()[0]
    study.tell(study.ask(arrivals={"id": [500], "age": [40]}).assign(outcome=3))
    with pytest.raises(ace.AceError, match="1 of the analysed units have no 'took'"):
        study.estimate(among="compliers")


def test_on_the_command_line(tmp_path):
    study = trial(path=tmp_path / "trial.ace")[0]
    result = CliRunner().invoke(main, ["estimate", str(study.path), "--among", "compliers", "--json"])
    assert json.loads(result.stdout.strip("[]\n"))["lower"] == study.estimate(among="compliers").lower
