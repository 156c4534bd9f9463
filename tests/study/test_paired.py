"""Paired runs, as a user makes them."""

import warnings

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py.cli import main
from ace_py.errors import PerfectFit, TooFewOutcomes, Unavailable, UnevenLoss
from ace_py.reports.numbers import shown

ARMS = ["old", "new"]


def world(size=200, arms=ARMS, seed=0):
    rng = np.random.default_rng(seed)
    pool = pd.DataFrame({"id": range(size), "a": rng.random(size), "b": rng.lognormal(size=size)})
    level = 5 * pool.a + pool.b + rng.normal(size=size)
    truth = {arm: level + k * (pool.a**2 + 0.2 * pool.b) + rng.normal(0, 0.05, size) for k, arm in enumerate(arms)}
    return pool, pd.DataFrame(truth)


def start(pool, arms=ARMS, seed=1, path=None, **settings):
    return ace.Study(ace.Design("paired", arms=arms, **settings), pool=pool, seed=seed, path=path)


def results(runs, truth):
    return runs.assign(outcome=[truth.at[id, arm] for id, arm in zip(runs.id, runs.arm, strict=True)])


def run(study, truth, runs, batch=10):
    for _ in range(runs // batch):
        study.tell(results(study.ask(batch), truth))
    return study


def long(truth, arm):
    return pd.DataFrame({"id": truth.index, "arm": arm, "outcome": truth[arm]})


def effect(truth):
    return (truth.new - truth.old).mean()


def test_a_unit_is_run_under_both_arms_in_random_order():
    runs = start(world()[0]).ask(60)
    assert list(runs) == ["id", "arm"]
    assert runs.id[::2].tolist() == runs.id[1::2].tolist()
    assert not runs.duplicated().any()
    assert 5 < (runs.arm[::2] == "old").sum() < 25


def test_it_beats_random_pairs_and_covers():
    errors, covered, variances = [], [], []
    for seed in range(20):
        pool, truth = world(seed=seed)
        found = run(start(pool, seed=seed), truth, 40, 20).estimate()
        errors.append((found.value - effect(truth)) ** 2)
        covered.append(found.lower <= effect(truth) <= found.upper)
        variances.append((truth.new - truth.old).var() * (1 / 20 - 1 / 200))
    assert np.mean(variances) > 4 * np.mean(errors)
    assert sum(covered) >= 16


@pytest.mark.parametrize("method", ["ace", "sampling", "random"])
def test_a_used_up_pool_is_known_exactly_and_a_reopened_study_verifies(method, tmp_path):
    pool, truth = world(20)
    study = start(pool, path=tmp_path / "s.ace", method=method)
    for _ in range(8):
        run(ace.Study.open(study.path), truth, 5, 5)
    found = study.estimate()
    assert (found.lower, found.upper, found.se) == (pytest.approx(effect(truth)), pytest.approx(effect(truth)), 0)
    assert study.verify().recomputed == 40
    with pytest.raises(ace.AceError, match="used up"):
        study.ask()


def test_reopening_changes_no_decision():
    pool, truth = world()
    whole, pieces = run(start(pool), truth, 42, 3), start(pool)
    for _ in range(14):
        pieces = ace.Study.load(run(pieces, truth, 3, 3).dump())
    assert pieces.data()[["id", "arm"]].equals(whole.data()[["id", "arm"]])


def test_random_pairs_get_the_paired_t_interval():
    from scipy import stats

    pool, truth = world()
    study = run(start(pool, method="random"), truth, 40)
    differences = (truth.new - truth.old)[study.data().id.unique()]
    found = study.estimate()
    assert found.value == pytest.approx(differences.mean())
    assert found.upper - found.value == pytest.approx(stats.t.ppf(0.975, 19) * differences.sem() * 0.9**0.5)


def test_drawn_units_give_an_unbiased_estimate_however_wrong_the_model():
    pool, truth = world(30)
    truth["new"] = truth.old + np.where(pool.b < 0.4, 10, 0)  # The model expects the spread in the large units.
    errors = [run(start(pool, seed=s, method="sampling"), truth, 14, 14).estimate().value for s in range(150)]
    assert abs(np.mean(errors) - effect(truth)) < 3 * np.std(errors) / 150**0.5


def test_drawn_units_give_an_unbiased_estimate_of_what_is_left_after_an_exclusion():
    pool, truth = world(30)
    truth["new"], values = truth.old + 10 + pool.a, []
    for seed in range(60):
        study = run(start(pool, seed=seed, method="sampling"), truth, 14, 14)
        study.exclude(pool.id[:12], "Out of scope")
        values.append(run(study, truth, 2, 2).estimate().value)
    assert abs(np.mean(values) - effect(truth[12:])) < 3 * np.std(values) / 60**0.5 < 2


@pytest.mark.parametrize("method", ["sampling", "random"])
def test_draws_do_not_stand_for_withdrawn_units_that_they_missed(method):
    pool, truth = world()
    study = run(start(pool, method=method), truth, 12, 12)
    before, undrawn = study.estimate().value, pool.id[~pool.id.isin(study.data().id)][:50]
    study.withdraw(undrawn)
    assert study.estimate().value == before
    with pytest.warns(ace.AceWarning, match="no estimate.*50 of its units"):
        study.execute(lambda unit, arm: truth.at[unit["id"], arm], 14, progress=False)
    with pytest.raises(Unavailable, match=r"50 of its units.*exclude.*reinstate.*'model'"):
        ace.Study.load(study.dump()).estimate()
    assert np.isfinite(study.estimate(estimator="model").se)
    study.exclude(undrawn, "Too large")
    assert "150 units" in study.estimate().population


@pytest.mark.parametrize("method", ["sampling", "random"])
@pytest.mark.parametrize("leave", [ace.Study.withdraw, ace.Study.exclude])
def test_a_return_to_the_pool_is_like_its_growth(method, leave):
    pool, truth = world()
    study = start(pool, method=method)
    leave(study, pool.id[100:], "Too large")
    run(study, truth, 12, 12).reinstate(pool.id[100:])
    with pytest.raises(TooFewOutcomes, match="regained"):
        study.estimate()
    assert run(study, truth, 2, 2).estimate().se == np.inf
    assert np.isfinite(run(study, truth, 10).estimate().se)


@pytest.mark.parametrize("method", ["sampling", "random"])
def test_units_that_missed_no_draw_may_leave_and_return(method):
    pool, truth = world()
    study = run(start(pool, method=method), truth, 6, 6)
    study.withdraw(drawn := study.data().id.unique())
    run(study, truth, 6, 6).reinstate(drawn)
    study.exclude(pool.id[100:], "A slip")
    study.reinstate(pool.id[100:])
    assert study.estimate().value == run(start(pool, method=method), truth, 12, 6).estimate().value


def test_the_command_line_does_not_speak_of_a_check_that_paired_runs_never_have(tmp_path):
    pool, truth = world()
    study = run(start(pool, path=tmp_path / "s.ace"), truth, 20)
    done = CliRunner().invoke(main, ["estimate", str(study.path)])
    assert "new - old" in done.stdout and "aipw" not in done.output


@pytest.mark.parametrize("gaps", [0, 8])
def test_with_the_old_arm_known_the_budget_goes_to_the_new(gaps):
    pool, truth = world()
    study = start(pool)
    study.add(long(truth, "old")[gaps:])
    own = run(study, truth, 30).data().query("added == 0")
    assert set(own.id[own.arm == "old"]) <= set(range(gaps))
    found = study.estimate()
    assert abs(found.value - effect(truth)) < 0.05
    assert found.upper - found.lower < 0.15
    assert study.verify()
    assert study.arm_values().value.tolist() == pytest.approx(truth.mean().tolist(), abs=0.1)


def test_a_run_whose_partner_failed_counts_and_one_sided_failures_are_noted():
    pool, truth = world()
    study = run(start(pool), truth, 30)
    runs = results(study.ask(6), truth)
    study.tell(runs[runs.arm == "old"])
    for id in runs.id[runs.arm == "new"]:
        study.fail(id, "new", "timed out")
    with pytest.warns(UnevenLoss, match="3 of 18 under 'new'"):
        assert study.estimate().n == 33
    assert study.pending().empty
    assert not set(run(study, truth, 20).data().id[36:]) & set(runs.id)
    study.tell(runs)
    assert not study.estimate().notes
    assert study.verify()


def test_a_perfect_fit_says_how_much_could_differ():
    pool, truth = world()
    truth["new"] = truth.old + 1
    with pytest.warns(PerfectFit, match="up to 13.0% of the pool"):
        run(start(pool), truth, 40).estimate()


def test_costs_weights_and_several_arms():
    arms = ["old", "new", "newer"]
    pool, truth = world(arms=arms)
    pool = pool.assign(price=np.where(pool.id % 2, 100, 1), w=1 + 3 * (pool.a > 0.5))
    study = run(start(pool, arms, cost="price", weights="w"), truth, 60)
    assert study.data().price.mean() < 2 / 3 * pool.price.mean()
    wanted = [np.average(truth[arm] - truth.old, weights=pool.w) for arm in arms[1:]]
    assert study.estimates().value.tolist() == pytest.approx(wanted, abs=0.1)


def test_arms_close_and_open_with_no_run_lost():
    pool, truth = world(arms=[*ARMS, "newer"])
    study = run(start(pool), truth, 30)
    study.add_arm("newer")
    assert study.estimates().n.tolist() == [30, 0]
    study.close_arm("new")
    assert "new" not in set(run(study, truth, 30).data().arm[30:])
    assert study.estimates().value.tolist() == pytest.approx((truth.mean() - truth.old.mean())[1:].tolist(), abs=0.1)
    assert study.verify()


@pytest.mark.parametrize("kind", ["binary", "count"])
def test_whole_numbers_that_have_never_differed_leave_room_for_some_that_do(kind):
    pool, truth = world()
    truth["new"] = truth["old"] = (truth.old > 4) * 1
    with pytest.warns(PerfectFit):
        found = run(start(pool, outcome_type=kind), truth, 60).estimate()
    assert found.lower < -0.05 < 0.05 < found.upper


def test_secondary_outcomes_amendments_and_keys_belong_to_a_run():
    pool, truth = world()
    study = start(pool, secondary={"memory": "continuous"})
    runs = results(study.ask(30, key="first"), truth)
    study.tell(runs.assign(memory=2 * runs.outcome))
    assert study.estimate(outcome="memory").value == pytest.approx(2 * study.estimate().value, rel=1e-4)
    study.amend(runs.id[0], {"outcome": 7.5, "memory": 15}, "typo", arm=runs.arm[1])
    assert study.data().outcome[:2].tolist() == [runs.outcome[0], 7.5]
    assert study.data().memory[:2].tolist() == [2 * runs.outcome[0], 15]
    with warnings.catch_warnings(action="ignore"):
        assert study.ask(30, key="first").equals(runs[["id", "arm"]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda study, runs: study.tell(runs.drop(columns="arm")), "no column 'arm'"),
        (lambda study, runs: study.tell(runs.assign(arm=runs.arm[::-1].to_numpy())[-2:]), "not been asked for under"),
        (lambda study, runs: study.add(pd.DataFrame({"id": [999], "arm": "old", "outcome": 1})), "no unit"),
        (lambda study, runs: study.amend(runs.id[0], 3, "typo"), "say which"),
        (lambda study, runs: study.estimate(estimator="aipw"), "model, sampling, difference"),
        (lambda study, runs: study.estimate(estimator="difference"), "method='random'"),
        (lambda study, runs: study.estimate(estimator=lambda units: (0, 1)), "independent"),
        (lambda study, runs: study.randomisation_test(), "no arm was randomised"),
        (lambda study, runs: study.unit_effects(), "means over the pool"),
        (lambda study, runs: ace.Design("paired", ratio=[1, 2]), "no arm is assigned"),
        (lambda study, runs: ace.Design("paired", outcome_type="time-to-event", horizon=1), "binary and count"),
    ],
)
def test_refusals(call, message):
    pool, truth = world()
    study = run(start(pool), truth, 20)
    runs = results(study.ask(1), truth)
    runs = pd.concat([runs, runs.assign(arm=ARMS[runs.arm[0] == "old"])], ignore_index=True)
    with pytest.raises(ace.AceError, match=message):
        call(study, runs)


def test_the_report_shows_the_estimate_and_keeps_messages_as_text(tmp_path):
    pool, truth = world()
    study = run(start(pool.assign(kind=np.where(pool.a > 0.5, "x", "y"))), truth, 60)
    for id, arm in study.ask(2).itertuples(index=False):
        study.fail(id, arm, "<b>crashed")
    page = ace.report(study, tmp_path / "r.html", individuals=True, by="kind").read_text()
    assert shown([study.estimate()])[0].interval in page
    assert "2 runs failed with: <code>&lt;b&gt;crashed" in page
    assert page.count("<img") == 3


def test_a_table_is_simulated_with_batches_and_failures():
    pool, truth = world()
    problem = ace.table_problem(pool.join(truth), ARMS)
    found = ace.simulate(
        problem, "paired", methods=["ace", "random"], n=60, replications=10, batch=10, dropout=0.1, seed=1, jobs=1
    ).summary()
    assert found.estimator.tolist() == ["model", "difference"]
    assert found.truth.tolist() == pytest.approx([effect(truth)] * 2)
    assert found.rmse[0] < found.rmse[1] / 2


def test_a_plan_has_the_size_of_the_paired_t_test():
    pool = pd.DataFrame({"id": range(20_000), "a": np.linspace(0, 1, 20_000)})
    planned = ace.plan(pool, scenario="paired", effect=0.5, noise=1, replications=4, n=[40], seed=1, jobs=1)
    assert planned.needed()[-1]["n"] == 2 * 34  # R's power.t.test(delta = 0.5, power = 0.8, type = "paired") has 33.4.
    assert "68 runs" in str(planned)


def test_a_matrix_that_extends_the_pool_goes_on_from_its_ids():
    matrix = np.random.default_rng(0).random((12, 2))
    study = ace.Study(ace.Design("paired"), pool=matrix[:8], seed=1)
    with pytest.raises(ace.AceError, match="Give only the new rows"):
        study.extend_pool(matrix)
    assert study.extend_pool(matrix[8:]) == 4
    with pytest.raises(ace.AceError, match="Give only the new rows"):
        study.extend_pool(matrix[8:])
    assert study.ids == list(range(12))
    np.testing.assert_array_equal(study.covariates(), matrix)


def test_a_matrix_of_embeddings_is_a_pool_whose_ids_are_its_rows():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(150, 3))
    embeddings = (hidden @ rng.normal(size=(3, 1100)) + rng.normal(size=(150, 1100))).astype(np.float32)
    truth = pd.DataFrame({"old": hidden[:, 0], "new": hidden[:, 0] + 3 * hidden[:, 1]})
    study = run(ace.Study(ace.Design("paired", arms=ARMS), pool=embeddings, seed=1), truth, 30, 15)
    assert (study.data().x7 == embeddings[study.data().id, 7]).all()
    assert abs(study.estimate().value - effect(truth)) < 3 / 15**0.5  # The standard error of 15 random pairs.


def test_two_molecules_that_differ_only_in_case_are_never_run_as_one():
    with pytest.raises(ace.AceError, match="'c1ccccc1' would count as the category 'C1CCCCC1'"):
        start(pd.DataFrame({"id": range(6), "solvent": ["C1CCCCC1", "c1ccccc1", "O"] * 2}))
    assert len(start(pd.DataFrame({"id": range(6), "solvent": ["O", " O ", None] * 2})).ask(2)) == 2


@pytest.mark.parametrize("labels", [["3.1", "3.10"], ["007", "12"], [2**60 + 1, 5]])
def test_a_label_is_never_run_as_another_number(labels):
    with pytest.raises(ace.AceError, match="would be run as the number"):
        start(pd.DataFrame({"id": [1, 2], "version": labels}))
    assert len(start(pd.DataFrame({"id": [1, 2, 3], "size": ["1.50", "2", "2.0"]})).ask(2)) == 2


def test_costs_that_follow_the_effect_do_not_hide_the_dear_units():
    covered = 0
    for seed in range(10):
        pool, truth = world(seed=seed)
        pool["price"] = np.random.default_rng(seed + 99).lognormal(0, 2, len(pool))
        truth["new"] += np.sqrt(pool.price)
        found = run(start(pool, seed=seed, cost="price"), truth, 60, 20).estimate()
        covered += found.lower <= effect(truth) <= found.upper
    assert covered >= 8


def test_runs_from_a_corner_of_the_pool_give_no_interval():
    pool, truth = world()
    study = start(pool[:100])
    study.add(pd.concat([long(truth[:30], arm) for arm in ARMS]))
    assert study.estimate().se == np.inf
    assert "chosen and run 5 more" in study.estimate().population
    assert run(study, truth, 10).estimate().se < 0.1
    study.extend_pool(pool[100:])
    assert study.estimate().se == np.inf
    assert run(study, truth, 30).estimate().se < 0.1


@pytest.mark.parametrize("arms", [["new"], ARMS])
def test_runs_that_are_never_told_are_noted(arms):
    pool, truth = world()
    study = start(pool)
    runs = results(study.ask(40), truth)
    study.tell(runs[~runs.arm.isin(arms) | (runs.index >= 20)])
    with pytest.warns(UnevenLoss, match="10 of 20 under 'new'"):
        study.estimate()


def test_a_failure_is_logged_from_the_command_line(tmp_path):
    from click.testing import CliRunner

    from ace_py.cli import main

    study = start(world()[0], path=tmp_path / "s.ace")
    id, arm = study.ask(2).iloc[0]
    assert CliRunner().invoke(main, ["fail", str(study.path), str(id), "--arm", arm]).exit_code == 0
    assert study.data().failed.tolist() == [1, 0]


def test_a_race_takes_no_corner_of_one_arm_and_no_tolerance_that_ties_everything():
    pool, truth = world()
    study = start(pool, method="best-arm", better="higher")
    with pytest.raises(ace.AceError, match="30 added runs of 'old' are on units that no other arm has"):
        study.add(long(truth[:30], "old"))
    assert study.data().empty
    assert study.add(long(truth, "old")).recorded == 200
    with pytest.raises(ace.AceError, match="tie every arm"):
        start(pool, method="best-arm", better="higher", outcome_type="binary", tolerance=2)


def test_right_and_wrong_answers_leave_the_same_doubt_if_their_type_is_not_given():
    pool, truth = world()
    truth["new"] = truth["old"] = (truth.old > 4) * 1
    with pytest.warns(PerfectFit):
        assert run(start(pool), truth, 60).estimate().upper > 0.05
