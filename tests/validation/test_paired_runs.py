"""`validate` on paired runs: what agrees with R, which planted errors it catches, and what it takes as given."""

import numpy as np
import pytest

import ace_py as ace
from ace_py.allocation import paired as rules
from ace_py.estimators import paired as estimators
from ace_py.paired import gains, pool, posterior, surface
from ace_py.study.crosscheck import case_of
from validation.checks import disagreements
from validation.default_model import check_study
from validation.live import STUDIES, study_of

live = pytest.mark.live_r
FAULTS = {
    "model: ranks": ("paired", pool, "_ranks", lambda ranks: ranks**1.01),
    "model: posterior means": ("paired", surface.Points, "smooth", lambda kernel: kernel**1.001),
    "model: estimate": ("paired", posterior, "exact_sums", lambda sums: sums * [[1], [1], [1], [0], [0]]),
    "model: standard error": ("paired", posterior.PoolPosterior, "_model_variance", lambda variance: variance * 0.99),
    "model: interval": ("paired", posterior, "freedom", lambda df: df + 1),
    "decisions: gains": ("paired", gains.Gains, "values", lambda values: values * 1.001),
    "decisions: choice": ("paired, with costs", rules, "prices", np.ones_like),
    "decisions: unit's chance": ("paired, drawn", rules.SampledUnits, "sizes", np.square),
    "sampling: estimate": ("paired, drawn", estimators.DrawnMeans, "_predicted", np.zeros_like),
    "difference: interval": ("paired, at random", estimators.SampleMeans, "figures", lambda own: (*own[:2], np.inf)),
}


@live
@pytest.mark.parametrize("quantity", FAULTS)
def test_a_planted_error_is_caught(monkeypatch, quantity):
    study, owner, name, change = FAULTS[quantity]
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: change(original(*given)))
    assert quantity in disagreements(check_study(study_of(**STUDIES[study])))


@live
@pytest.mark.parametrize("name", ["paired, drawn", "paired, at random"])
def test_draws_agree_after_an_exclusion(name):
    study = study_of(**STUDIES[name])
    study.exclude(study.data().id.unique()[::4], "Out of scope")
    checks = list(check_study(study))
    assert {"sampling: interval", "difference: interval"} & {check.quantity for check in checks}
    assert disagreements(checks) == []


@live
@pytest.mark.parametrize("name", ["paired", "paired, drawn", "paired, at random"])
def test_the_interval_agrees_after_runs_were_added_late(name):
    study = study_of(**STUDIES[name])
    ids = [each for each in study.covariates().index if each not in set(study.data().id)][:6]
    study.add({"id": np.repeat(ids, 2), "arm": list(study.design.arms) * 6, "outcome": [0, 1] * 6})
    study.tell(study.ask(4).assign(outcome=1))
    assert study.read(case_of).parts["model"]["without_late"]
    assert disagreements(check_study(study)) == []


@live
@pytest.mark.parametrize("method", ["ace", "sampling", "random"])
@pytest.mark.parametrize("added", [20, 74])
def test_means_agree_when_one_arm_was_added_for_part_of_the_pool(method, added):
    x = np.random.default_rng(0).normal(size=(80, 3))
    study = ace.Study(ace.Design("paired", method=method), pool=x[:, :2], seed=1)
    study.add({"id": range(added), "arm": ["control"] * added, "outcome": x[:added].sum(axis=1)})
    study.add({"id": range(15, 23), "arm": ["treatment"] * 8, "outcome": x[15:23] @ [1, 2, 2]})
    study.execute(
        lambda unit, arm: x[int(unit["id"])] @ ([1, 1, 1] if arm == "control" else [1, 2, 2]), runs=30, progress=False
    )
    assert disagreements(check_study(study)) == []


@live
def test_the_model_agrees_after_units_were_shut_out():
    x = np.random.default_rng(0).normal(size=(80, 3))
    study, out = ace.Study(ace.Design("paired"), pool=x[:, :2], seed=1), list(range(55))
    for change, runs in (study.withdraw, 30), (study.reinstate, 54):
        change(out, "Stock")
        study.execute(lambda unit, arm: x[int(unit["id"])].sum() * (arm != "control"), runs=runs, progress=False)
    assert study.read(case_of).parts["model"]["shut_out"].any() and np.isfinite(study.estimate().se)
    assert disagreements(check_study(study)) == []


def of_matrix(units, columns):
    x = np.random.default_rng(0).normal(size=(units, columns))
    study = ace.Study(ace.Design("paired"), pool=x, seed=1)
    for _ in range(3):
        batch = study.ask(8)
        own = x[batch.id.astype(int)]
        study.tell(batch.assign(outcome=own[:, 0] + (batch.arm == "treatment") * np.sin(3 * own[:, 1])))
    return study


@live
@pytest.mark.parametrize(
    ("units", "columns", "given"),
    [(posterior.FRAME + 200, 2, "the units that stand for a large pool"), (100, 600, "the principal components")],
)
def test_an_approximation_is_named_and_the_rest_agrees(monkeypatch, units, columns, given):
    monkeypatch.setattr("ace_py.study.crosscheck.decisions.RUNS", 1)
    study = of_matrix(units, columns)
    checks = list(check_study(study))
    assert {"model: interval", "decisions: gains"} <= {check.quantity for check in checks}
    assert disagreements(checks) == []
    assert given in study.read(case_of).unchecked


def test_the_hyperparameters_are_named_as_not_checked():
    assert "the hyperparameters of paired runs" in study_of("paired", n=20).read(case_of).unchecked


def test_a_method_that_the_reference_lacks_is_named():
    case = study_of("paired", n=20, method="best-arm", better="higher", arms=list("abc")).read(case_of)
    assert "no rule for 'best-arm'" in case.unchecked["decisions"]
    assert {"model", "draws"} <= case.parts.keys()
