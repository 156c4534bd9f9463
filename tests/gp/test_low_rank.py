"""The low-rank posterior of a long study, against the exact one."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ace_py as ace
from ace_py.allocation import cache
from ace_py.estimators import model
from ace_py.gp.inference import Inference
from ace_py.gp.likelihoods import GAUSSIAN, PROBIT
from ace_py.gp.low_rank import LowRankInference
from ace_py.gp.prior import Sample
from ace_py.gp.process import Target


@pytest.mark.parametrize(
    ("likelihood", "sources", "close"), [(GAUSSIAN, 1, 1e-3), (GAUSSIAN, 3, 1e-2), (PROBIT, 1, 0.15)]
)
def test_it_agrees_with_the_exact_posterior(likelihood, sources, close):
    rng, n = np.random.default_rng(0), 300
    x, arm, source = rng.normal(size=(n, 2)), rng.integers(3, size=n), rng.integers(sources, size=n)
    y = np.sin(x[:, 0]) + (arm == 1) * x[:, 1] / 2 + source + rng.normal(size=n)
    sample = Sample(x, arm, y if likelihood.conjugate else 1.0 * (y > 0), 3, likelihood)
    sample = replace(sample, source=source) if sources > 1 else sample
    exact, low = Inference(ace.JointGP(), sample), LowRankInference(ace.JointGP(), sample)
    target = Target(x, np.full(n, 1 / n), np.array([[-1.0, 1, 0], [-1, 0, 1]]))
    one, other = exact.estimand(target, target), low.estimand(target, target)
    assert_allclose(other.value, one.value, atol=close * one.variance.min() ** 0.5)
    assert_allclose(other.variance, one.variance, rtol=close)
    assert_allclose(other.df, one.df, rtol=close)
    assert_allclose(low.held_out(None), exact.held_out(None), atol=close / 2)
    if likelihood.conjugate:
        for cluster in (np.arange(n) // 7, 1 * (np.arange(n) >= 20)):  # Smaller than the basis, and larger.
            assert_allclose(low.held_out(cluster), exact.held_out(cluster), atol=5 * close)
    assert_allclose(low.leave_one_out()[0], exact.leave_one_out()[0], atol=close / 2)
    units = [each.unit_effects(x, target.contrasts).value for each in (low, exact)]
    assert_allclose(*units, atol=close / 2)


@pytest.mark.parametrize("outcome_type", ["continuous", "binary"])
def test_a_long_study_decides_alike_when_it_is_reopened(outcome_type, monkeypatch):
    for module in (cache, model):
        monkeypatch.setattr(module, "EXACT_UP_TO", 40)
    monkeypatch.setattr(cache, "LOW_RANK_BLOCK", 8)
    rng = np.random.default_rng(1)
    pool = pd.DataFrame({"id": range(200), "x": rng.normal(size=200)})
    study = ace.Study(ace.Design("pool", outcome_type=outcome_type), pool=pool, seed=1)
    for size in (30, 30, 3, 3, 3, 3, 20):
        again, batch = ace.Study.load(study.dump()).ask(size), study.ask(size)
        assert again.equals(batch)
        y = pool.x.to_numpy()[batch.id.astype(int)] + 2 * (batch.arm == "treatment") - 1 + rng.normal(size=size)
        study.tell(batch.assign(outcome=y if outcome_type == "continuous" else y > 0))
    assert len(study.engine.proposals()[0].ranking.posterior.process) < 8
    effects, draws, covariance = study.estimates(), study.draws(200), study.covariance(pool[:3])
    monkeypatch.undo()
    exact = ace.Study.load(study.dump())
    assert_allclose(effects.value, exact.estimates().value, atol=effects.se.min() / 2)
    assert np.diff(draws).mean() == pytest.approx(effects.value[0], abs=effects.se[0] / 2)
    assert_allclose(np.diag(covariance), np.diag(exact.covariance(pool[:3])), rtol=0.5)
