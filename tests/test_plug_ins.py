"""A stored study tells its plug-in from another, and matches lengthscales to covariates by name."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest

import ace_py as ace
from ace_py import plug_ins

POOL = {"id": range(30), "dose": np.linspace(0, 3, 30), "age": 20 + np.arange(30) * 7 % 50}


def rational(squared):
    base = 1 / (1 + squared / 4)
    return base**2, -(base**3) / 2


def powered(posterior, context, power=1, scale=1):
    return scale * posterior.variance**power


def closed_over(power):
    return lambda posterior, context: posterior.variance**power


class Classifier:
    classes_ = (0, 1)

    def __init__(self, *coefficients):
        self.coef_ = np.array(coefficients)

    def predict_proba(self, x):
        return 1 / (1 + np.exp(-x @ self.coef_))


def written(text, **names):
    exec(text, names)
    return names["f"]


PAIRS = [
    ("model", lambda: ace.JointGP(rational), ace.JointGP()),
    ("model", lambda: ace.JointGP(rational), ace.JointGP(rational, (1.0,) * 7)),
    ("method", lambda: lambda p, c: p.variance, lambda p, c: -p.variance),
    ("method", lambda: lambda p, c: p.variance + p.mean, lambda p, c: p.variance - p.mean),
    ("method", lambda: lambda p, c: p.variance**2, lambda p, c: p.variance**3),
    ("method", lambda: partial(powered, power=2), partial(powered, power=3)),
    ("method", lambda: partial(powered, power=2), partial(powered, scale=2)),
    ("method", lambda: closed_over(2), closed_over(3)),
    ("method", lambda: written("f = lambda p, c: p.mean * K", K=1), written("f = lambda p, c: p.mean * K", K=-1)),
    ("propensity", lambda: Classifier(0.1, 0.01), Classifier(0.1, -0.01)),
    ("propensity", lambda: Classifier(0.1, 0.01).predict_proba, Classifier(0.2, 0.01).predict_proba),
]


@pytest.mark.parametrize(("setting", "make", "other"), PAIRS)
def test_another_plug_in_of_the_same_name_is_refused(setting, make, other):
    text = ace.Study(ace.Design("observed", **{setting: make()}), pool=POOL).dump()
    assert len(ace.Study.load(text, **{setting: make()}).ask()) == 1
    with pytest.raises(ace.AceError, match=f"This study's {setting} is another"):
        ace.Study.load(text, **{setting: other})


def test_the_same_plug_in_is_accepted_in_a_new_process_with_other_comments(tmp_path):
    program = """
import sys, numpy as np, ace_py as ace
NAMES, CALLS = {{"a", "b", "c"}}, []
def mine(posterior, context):
    {comment}
    CALLS.append(context.step in {{"x", "y", "z"}})
    return np.sqrt(posterior.variance) * len(NAMES)
{start}
"""
    create = (
        'ace.Study(ace.Design("pool", method=mine, warmup=0), pool={"id": [1, 2], "x": [1, 2]}, path="s.ace").ask()'
    )
    for comment, start in [("# One.", create), ('"""Two."""\n\n', 'ace.Study.open("s.ace", method=mine).ask()')]:
        (tmp_path / "run.py").write_text(program.format(comment=comment, start=start))
        subprocess.run([sys.executable, "run.py"], cwd=tmp_path, check=True)


def test_without_the_source_the_names_and_values_still_count(monkeypatch):
    stored = ace.Design("pool", method=closed_over(2)).settings()
    monkeypatch.setattr(plug_ins, "_source", lambda code: [])
    ace.Design.from_settings(stored, method=closed_over(2))
    for other in (closed_over(3), lambda posterior, context: posterior.mean):
        with pytest.raises(ace.AceError, match="another"):
            ace.Design.from_settings(stored, method=other)


def test_a_record_of_version_0_2_still_tells_its_plug_in_from_another():
    digests = {
        "kind": "003f1a442b63",
        "code": "5d6acf8adb9c",
        "code in cpython-311": "b7903a667dca",
        "defaults": "f30e0443b6e2",
        "power": "64328e4bf842",
    }
    stored = ace.Design("pool").settings() | {"method": {"plug_in": "<lambda>", "fingerprint": digests}}
    ace.Design.from_settings(stored, method=closed_over(2))
    with pytest.raises(ace.AceError, match="differs in its power"):
        ace.Design.from_settings(stored, method=closed_over(3))


def test_a_plug_in_that_holds_something_unreadable_can_be_used():
    class Sealed:
        def __array__(self, *arguments, **options):
            raise RuntimeError

    method = partial(powered, scale=Sealed())
    assert ace.Design.from_settings(ace.Design("pool", method=method).settings(), method=method).method is method


def test_a_record_of_the_name_alone_still_opens():
    stored = ace.Design("pool").settings() | {"model": {"plug_in": "JointGP"}}
    assert ace.Design.from_settings(stored, model=ace.JointGP(rational)).model.kernel is rational
    with pytest.raises(ace.AceError, match="its own settings"):
        ace.Design.from_settings(stored, model=ace.JointGP())


def test_a_resumed_simulation_refuses_another_plug_in(tmp_path):
    run = partial(ace.simulate, "linear", "pool", n=10, replications=2, seed=1, jobs=1, resume=tmp_path / "saved")
    assert run(methods=closed_over(2)).records() == run(methods=closed_over(2)).records()
    with pytest.raises(ace.AceError, match="differs in its power"):
        run(methods=closed_over(3))


def fixed(lengthscales):
    values = ace.Hyperparameters(0, 1, lengthscales, 0.1)
    return ace.SeparateGP({"control": values, "treatment": values})


@pytest.mark.parametrize("named", [{"age": 20, "dose": 1}, pd.Series({"Age": 20, "dose": 1}), pd.Series([1, 20])])
def test_lengthscales_are_matched_by_name(named):
    def scores(lengthscales):
        study = ace.Study(ace.Design("pool", model=fixed(lengthscales)), pool=POOL)
        return ace.Study.load(study.dump()).scores().to_numpy()

    assert np.array_equal(scores(named), scores([1, 20])) and not np.allclose(scores(named), scores([20, 1]))


@pytest.mark.parametrize("named", [{"age": 20}, {"age": 20, "dos": 1}, {"age": 20, "dose": 1, "sex": 1}])
def test_wrong_names_of_lengthscales_are_refused(named):
    with pytest.raises(ace.AceError, match="the covariates are dose, age"):
        ace.Study(ace.Design("pool", model=fixed(named)), pool=POOL)
    study = ace.Study(ace.Design("arrivals", model=fixed(named)))
    with pytest.raises(ace.AceError, match="the covariates are dose, age"):
        study.ask(arrivals=POOL)
    assert study.entries == 1
    with pytest.raises(ace.AceError, match="no names"):
        ace.simulate("rough", "pool", model=fixed(named), n=10, replications=1, jobs=1)
