"""A study that chooses its units must not pass over a kind of them, and then speak for the whole pool."""

import numpy as np
import pandas as pd
import pytest

import ace_py as ace


def run_pool(scenario, pool, y, runs=60, added=(), **settings):
    study = ace.Study(ace.Design(scenario, arms=["a", "b"], **settings), pool=pool, seed=1)
    if len(added):
        study.add({"id": np.repeat(added, 2), "arm": ["a", "b"] * len(added), "outcome": y[added].ravel()})
    study.execute(lambda unit, arm: y[unit["id"], int(arm == "b")], runs=runs, progress=False)
    return study


def covers(study, y):
    return study.estimate().lower < np.diff(y).mean() < study.estimate().upper


@pytest.mark.parametrize("scenario", ["paired", "pool"])
def test_units_in_rare_levels_are_run_and_count(scenario):
    rng = np.random.default_rng(0)
    family, x = np.minimum(rng.zipf(1.5, 600), 150), rng.standard_normal(600)
    rare = np.bincount(family)[family] <= 3
    y = x[:, None] + np.outer(rare, [0, 3]) + rng.normal(0, 0.3, (600, 2))
    study = run_pool(scenario, {"id": range(600), "family": [f"f{each}" for each in family], "x": x}, y)
    assert rare[study.data().id].sum() >= 3
    assert covers(study, y)


def test_added_pairs_that_were_picked_for_their_outcomes_do_not_move_the_rest():
    rng = np.random.default_rng(0)
    y = rng.standard_normal((500, 2))
    study = run_pool("paired", rng.random((500, 3)), y, added=np.argsort(np.diff(y)[:, 0])[-30:])
    assert covers(study, y)


def test_picked_runs_of_one_arm_are_kept_apart_from_ordinary_runs_of_the_other():
    rng = np.random.default_rng(0)
    y, study = (
        rng.standard_normal((500, 2)),
        ace.Study(ace.Design("paired", arms=["a", "b"]), pool=rng.random((500, 2)), seed=1),
    )
    for arm, ids in enumerate([np.arange(350), np.argsort(y[:, 1])[-80:]]):
        study.add({"id": ids, "arm": ["ab"[arm]] * len(ids), "outcome": y[ids, arm]})
    study.execute(lambda unit, arm: y[unit["id"], int(arm == "b")], runs=40, progress=False)
    assert covers(study, y)


@pytest.mark.parametrize("method", ["ace", "sampling", "random"])
@pytest.mark.slow
def test_pairs_that_were_picked_and_added_late_are_not_counted_twice(method):
    """A quarter of the units regress. The study meets some, and the user then adds the others."""
    covered = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        y = rng.normal(0, 0.1, (400, 2)) + np.outer(np.arange(400) < 100, [0, 1])
        study = run_pool("paired", rng.random((400, 2)), y, runs=160, method=method)
        late = np.setdiff1d(np.arange(100), study.data().id)
        study.add({"id": np.repeat(late, 2), "arm": ["a", "b"] * len(late), "outcome": y[late].ravel()})
        covered.append(covers(study, y))
    assert sum(covered) >= 7


def test_dear_units_are_run_though_less_often():
    """Only the dear half gains."""
    rng = np.random.default_rng(0)
    size = rng.random(400)
    y = 1.0 * np.column_stack([size < 0.5, size < 0.95])
    pool = {"id": range(400), "size": size, "price": 10 ** (6 * size)}
    study = run_pool("pool", pool, y, cost="price", covariates=["size"], outcome_type="binary")
    heedless = run_pool("pool", pool, y, covariates=["size"], outcome_type="binary")
    assert 5 <= np.count_nonzero(study.data()["size"] > 0.75) < np.count_nonzero(heedless.data()["size"] > 0.75)
    assert covers(study, y)


@pytest.mark.parametrize("how", ["grown in parts", "withdrawn", "reinstated"])
def test_paired_runs_give_no_interval_for_units_that_were_out_of_reach(how):
    pool, late = pd.DataFrame({"id": range(90), "x": np.linspace(0, 1, 90)}), list(range(60, 90))
    study = ace.Study(ace.Design("paired"), pool=pool[:60] if how == "grown in parts" else pool, seed=1)

    def run(runs):
        study.execute(lambda unit, arm: np.sin(9 * unit["id"]) * (arm == "control"), runs=runs, progress=False)

    if how != "grown in parts":
        (study.withdraw if how == "withdrawn" else study.exclude)(late, "out of stock")
    run(20)
    if how == "grown in parts":
        study.extend_pool(pool[60:89])
        study.extend_pool(pool[89:])
    elif how == "reinstated":
        study.reinstate(late, "in stock")
    assert study.estimate().se == np.inf
    if how == "withdrawn":
        study.exclude(late, "never in stock")
    else:
        run(40)
    assert np.isfinite(study.estimate().se) and not study.estimate().notes


def test_a_pool_says_when_much_of_it_was_out_of_reach():
    study = ace.Study(ace.Design("pool"), pool={"id": range(90), "x": np.linspace(0, 1, 90)}, seed=1)
    study.withdraw(list(range(60, 90)), "out of stock")
    study.execute(lambda unit, arm: np.sin(9 * unit["id"]), runs=20, progress=False)
    assert "30 units of the pool could not be chosen" in str(study.estimate().notes[0])


@pytest.mark.parametrize("method", ["ace", "sampling", "random"])
def test_the_gaps_of_an_arm_that_was_run_beforehand_may_be_its_worst(method):
    rng = np.random.default_rng(0)
    y = np.sort(rng.standard_normal(400))
    study = ace.Study(ace.Design("paired", method=method), pool=rng.random((400, 2)), seed=1)
    study.add({"id": range(364), "arm": ["control"] * 364, "outcome": y[:364]})
    study.execute(lambda unit, arm: y[unit["id"]] + (arm == "treatment") * np.sin(unit["id"]), runs=20, progress=False)
    assert study.arm_values().upper[0] > y[:364].mean() + 0.15


@pytest.mark.parametrize("method", ["sampling", "random"])
@pytest.mark.slow
def test_one_arm_that_was_added_for_its_best_units_does_not_bias_its_mean(method):
    y, errors = np.sort(np.random.default_rng(0).standard_normal(400)), []
    for seed in range(8):
        study = ace.Study(
            ace.Design("paired", method=method), pool={"id": range(400), "x": np.arange(400) % 2}, seed=seed
        )
        study.add({"id": range(280, 400), "arm": ["control"] * 120, "outcome": y[280:]})
        study.execute(lambda unit, arm: y[unit["id"]] * (1 + (arm == "treatment")), runs=80, progress=False)
        errors.append(study.arm_values().value[0] - y.mean())
    assert abs(np.mean(errors)) < 0.15


def test_added_pairs_that_lack_a_secondary_outcome_widen_its_interval():
    y, ses = np.random.default_rng(0).standard_normal((200, 2)), []
    added = pd.DataFrame(
        {"id": np.repeat(range(60), 2), "arm": ["control", "treatment"] * 60, "outcome": y[:60].ravel()}
    )
    for table in added.assign(memory=added.outcome), added:
        study = ace.Study(ace.Design("paired", secondary={"memory": "continuous"}), pool=y[::-1], seed=1)
        study.add(table)
        batch = study.ask(60)
        found = y[batch.id.astype(int), (batch.arm == "treatment").astype(int)]
        study.tell(batch.assign(outcome=found, memory=found))
        ses.append(study.estimate(outcome="memory").se)
    assert ses[1] > 2 * ses[0]


@pytest.mark.parametrize(("columns", "cause"), [({"excluded": 1}, "is excluded"), ({"x": 9}, "amend")])
def test_added_runs_that_are_excluded_or_of_another_unit_are_refused(columns, cause):
    study = ace.Study(ace.Design("paired"), pool={"id": range(9), "x": range(9)}, seed=1)
    pair = pd.DataFrame({"id": 3, "arm": ["control", "treatment"], "outcome": [1.5, 2.5]})
    with pytest.raises(ace.AceError, match=cause):
        study.add(pair.assign(**columns))
    study.add(pair.assign(excluded=0, x=3))
    assert len(study.data()) == 2
