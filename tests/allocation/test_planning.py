"""Planning the rest of the budget, or a batch, by exchange."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import ace_py as ace
from ace_py.allocation.engine import Engine
from ace_py.data.tables import Units
from ace_py.gp.exchange import LEAST_GAIN, Exchange
from ace_py.paper.franke import franke_means
from tests.helpers import is_repeated, record

X = np.random.default_rng(0).random((120, 2))
POOL = pd.DataFrame({"id": range(120), "u": X[:, 0], "v": X[:, 1]})


def posterior(seed=0, size=120, **settings):
    """At the free units, after 16 outcomes."""
    engine = Engine.start(ace.Design("pool", **settings), seed, Units(X[:size]))
    for _ in range(16):
        row, arm, *_ = engine.decide()
        mean = franke_means(X[[row]])[0, min(arm, 1)]
        record(engine.data, row, float(mean > 0.4) if "outcome_type" in settings else mean)
    return engine._cache.at(np.flatnonzero(engine.data.free), True)[0]


def variance_after(posterior, choices):
    for choice in choices:
        posterior = posterior.after(*choice)
    return posterior.target_variance.sum()


def drop(posterior):
    return lambda variance, covariance: (covariance**2).sum(axis=2) / (variance + posterior.noise)


@pytest.mark.parametrize("settings", [{}, {"arms": ["a", "b", "c"]}, {"outcome_type": "binary"}])
def test_no_single_replacement_improves_a_settled_plan(settings):
    now = posterior(size=28, **settings)
    exchange = Exchange(now, np.ones(now.variance.T.shape), 4, drop(now))
    for _ in range(6):
        exchange.sweep()
    plan = exchange.chosen
    assert len({candidate for candidate, _ in plan}) == 4
    for place in range(4):
        others = plan[:place] + plan[place + 1 :]
        without = variance_after(now, others)
        choices = [c for c in product(*map(range, now.variance.shape)) if c[0] not in dict(others)]
        gains = {choice: without - variance_after(now, [*others, choice]) for choice in choices}
        assert max(gains.values()) <= gains[plan[place]] * (1 + 1.1 * LEAST_GAIN)


def test_exchange_leaves_less_variance_than_one_unit_at_a_time():
    now = posterior()
    exchange = Exchange(now, np.ones(now.variance.T.shape), 30, drop(now))
    greedy = variance_after(now, exchange.chosen)
    exchange.sweep()
    assert variance_after(now, exchange.chosen) < greedy


def run(path=None, batch=4, noise=0.1, pool=POOL, n=40, **settings):
    study, errors = ace.Study(ace.Design("pool", **settings), pool=pool, seed=1, path=path), np.random.default_rng(1)
    for _ in range(n // batch):
        study = study if path is None else ace.Study.open(path)
        given = study.ask(batch)
        means = franke_means(pool[["u", "v"]].to_numpy()[given.id.astype(int)])
        outcome = means[np.arange(batch), 1 * (given.arm == "treatment")] + noise * errors.normal(size=batch)
        study.tell({"id": list(given.id), "outcome": outcome})
    return study


def decisions(study):
    return study.log().query("event == 'assign'")[["id", "arm", "probability"]].to_numpy().tolist()


def plans(study):
    entries = study.read(lambda state: state.journal.entries)
    return {each.fields["step"]: len(each.fields["plan"]) for each in entries if "plan" in each.fields}


@pytest.mark.parametrize(
    "settings", [{"budget": 40, "batch": 8}, {"budget": 40, "floor": 0, "noise": 0}, {"batch": 20}]
)
def test_a_reopened_study_follows_the_same_plan(settings, tmp_path):
    stored, kept = (run(path, **settings) for path in (tmp_path / "study.ace", None))
    assert plans(stored) and decisions(stored) == decisions(kept)
    assert stored.verify().recomputed == 40
    assert is_repeated(stored)


def test_what_is_planned_and_when():
    assert plans(run(budget=40)) == {20: 20} and plans(run(batch=20)) == {20: 20}
    assert plans(run(budget=40, floor=0)) == {8: 32, 18: 22, 25: 15, 30: 10, 33: 7, 35: 5, 36: 4, 37: 3}
    for settings in ({"model": "paper"}, {"arm_costs": {"control": 1, "treatment": 2}}, {"ratio": (1, 2)}):
        assert not plans(run(budget=40, **settings))


def test_a_planned_unit_may_leave_and_the_budget_may_be_passed():
    study = run(n=24, budget=40)
    gone = [str(row) for row, _ in study.engine.data.decisions.plan if study.engine.data.free[row]][:10]
    study.withdraw(gone, "Moved away")
    assert not set(study.ask(16).id) & set(gone)
    with pytest.warns(ace.AceWarning, match="budget of 40"):
        study.ask(2)
    assert study.verify()


def test_the_order_of_the_pool_does_not_choose_among_identical_units():
    twins = pd.concat([POOL[:12]] * 10, ignore_index=True).assign(id=range(120))
    study = run(pool=twins, n=12, budget=40, floor=0)
    assert 40 < study.engine.data.decisions.plan[:, 0].mean() < 80 and study.verify()


def test_verify_finds_a_plan_that_the_design_does_not_make():
    study = run(n=20, budget=40)

    def forge(state):
        proposal = state.engine.repeatable_proposals()[0]
        plan, decision = proposal.record["plan"], state.engine.draw(proposal)
        other = next(row for row in np.flatnonzero(state.data.free).tolist() if row not in dict(plan))
        plan[plan[0][0] == decision.row][0] = other
        fields = {"arm": decision.arm, "probabilities": decision.probabilities.tolist(), "step": 20, "plan": plan}
        state.write_event("assign", decision.row, **fields, fit=state.engine.fit)

    study.run(forge)
    assert "plan that the design does not make" in study.verify().problem
