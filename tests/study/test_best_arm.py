"""The search for the best of many arms, as a user makes it."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py.cli import main
from ace_py.errors import PerfectFit, UnevenLoss
from ace_py.paired.arms import fit_alike
from ace_py.paired.contest import Contest, GridPrior
from ace_py.paired.pool import Pool
from ace_py.paired.posterior import Frame
from ace_py.paired.surface import Runs
from tests.study.test_paired import long, results, run

ARMS = list("abcdefgh")
MEANS = np.array([0, 0.2, 0.4, 0.6, 0.8, 2.2, 3, 1])


def world(size=150, means=MEANS, seed=0):
    rng = np.random.default_rng(seed)
    pool = pd.DataFrame({"id": range(size), "x": rng.random(size)})
    level = 6 * pool.x + 2 * rng.normal(size=size)
    return pool, pd.DataFrame({arm: level + m + rng.normal(size=size) for arm, m in zip(ARMS, means, strict=False)})


def start(pool, arms=ARMS, seed=1, path=None, **settings):
    settings = {"method": "best-arm", "better": "higher"} | settings
    return ace.Study(ace.Design("paired", arms=arms, **settings), pool=pool, seed=seed, path=path)


@pytest.mark.parametrize("method", ["best-arm", "halving"])
@pytest.mark.parametrize(("better", "sign"), [("higher", 1), ("lower", -1)])
def test_the_runs_go_to_the_leaders_and_the_best_comes_first(method, better, sign):
    pool, truth = world()
    study = run(start(pool, method=method, better=better, budget=120), sign * truth, 120, 4)
    found = study.ranking()
    assert list(found)[:6] == ["arm", "mean", "lower", "upper", "chance_best", "runs"]
    assert found.arm.tolist()[:2] == ["g", "f"]
    assert found.runs.sum() == 120
    assert found.runs[:2].sum() > 60
    assert found.chance_best.sum() == pytest.approx(1)
    assert found.lower[0] < sign * truth.g.mean() < found.upper[0]
    assert 0 < found.gain_lower[0] < (truth.g - truth.a).mean() < found.gain_upper[0]
    assert study.ranking(0.5).upper[0] < found.upper[0]
    assert "no allowance for the picking" in study.estimate("g - a").population
    assert study.verify().recomputed == 120


def test_reopening_changes_no_decision_with_late_and_failed_runs(tmp_path):
    pool, truth = world()

    def course(study, reopened):
        waiting = study.ask(5)
        for step in range(14):
            study = reopened(study)
            waiting, due = study.ask(5), results(waiting, truth)
            if step % 4 == 1:
                study.fail(due.id[0], due.arm[0], "crashed")
            study.tell(due[int(step % 4 == 1) :])
        return study

    for method in ("best-arm", "halving"):
        whole = course(start(pool, method=method, budget=75), lambda study: study)
        path = tmp_path / f"{method}.ace"
        pieces = course(start(pool, method=method, budget=75, path=path), lambda study: ace.Study.open(study.path))
        assert pieces.data()[["id", "arm"]].equals(whole.data()[["id", "arm"]])
        assert pieces.verify().recomputed == 75


def test_halving_halves():
    pool, truth = world()
    runs = run(start(pool, method="halving", budget=96), truth, 96, 1).data()
    assert sorted(runs.arm.value_counts()) == [4] * 4 + [12] * 2 + [28] * 2
    assert runs.id.nunique() == 28


def test_execute_stops_when_sure():
    pool, truth = world(400, means=[0, 0, 2.95, 3])
    study = start(pool, ARMS[:4], tolerance=0.6)
    done = study.execute(lambda unit, arm: truth.at[unit["id"], arm], confidence=0.95, progress=False)
    first = study.ranking().iloc[0]
    assert (done.stopped, done.leader.arm, done.leader.chance_best) == ("confidence", first.arm, first.chance_best)
    assert first.arm in "cd" and first.chance_best >= 0.95 and first.runs >= 20
    assert f"{first.arm} leads" in str(done)


def test_arms_within_the_tolerance_are_all_best():
    pool, truth = world(means=[0, 2.95, 3])
    none, wide = (run(start(pool, ARMS[:3], method="random", tolerance=each), truth, 90, 90) for each in (None, 1.5))
    assert none.ranking().chance_best.sum() == pytest.approx(1)
    assert wide.ranking().chance_best.tolist() == pytest.approx([0.975, 0.975, 0.025], abs=0.01)  # Laplace's rule


def test_the_winner_among_equal_arms_loses_its_luck():
    shrunk, plain = [], []
    for seed in range(8):
        pool, truth = world(means=np.zeros(8), seed=seed)
        study = run(start(pool, seed=seed, method="random"), truth, 64, 64)
        first, table = study.ranking().iloc[0], study.data().pivot(index="id", columns="arm", values="outcome")
        true = (truth[first.arm] - truth.a).mean()
        assert first.gain_lower <= true <= first.gain_upper and first.chance_best < 0.9
        shrunk.append(first.gain - true)
        plain.append((table[first.arm] - table.a).mean() - true)
    assert np.mean(shrunk) < np.mean(plain) / 2


def test_arms_that_behave_alike_are_learned_to():
    pool, truth = world(40, means=np.zeros(4))
    truth = truth.assign(b=truth.a + 0.1 * (truth.b - truth.c), d=truth.c + 0.1 * (truth.d - truth.a))
    runs = Runs(*np.divmod(np.arange(160), 4), truth.to_numpy().ravel())
    surface, gap = fit_alike(Pool.of(pool[["x"]].to_numpy()), runs, 4), np.array([[1, -1, 0, 0], [0, 0, 1, -1]])
    alike, unalike = (
        np.einsum("ca,pab,cb->", gap, each.couplings, gap) for each in (surface, replace(surface, likeness=np.eye(4)))
    )
    assert alike < unalike / 2


def test_the_gains_are_those_of_plain_conditioning():
    rng = np.random.default_rng(0)
    runs = Runs(*np.divmod(rng.permutation(120)[:70], 4), rng.normal(size=70))
    surface, units = fit_alike(Pool.of(rng.random((30, 2))), runs, 4), np.arange(30)
    contest = Contest(prior := GridPrior(surface, Frame.of(surface, units, 0), units, 0.7))
    for count in (1, 2, 68, 70):
        contest.take(runs.unit[:count], runs.arm[:count])
    cells, shares, made = np.divmod(np.arange(120), 4), np.array([0.1, 0.2, 0.3, 0.4]), list(runs.unit * 4 + runs.arm)
    covariance, means = prior.of(*cells, *cells), np.tile(np.eye(4), 30) / 30

    def loss(rows):
        left = covariance - covariance[:, rows] @ np.linalg.solve(covariance[np.ix_(rows, rows)], covariance[rows])
        return np.sum((np.diag(shares) - np.outer(shares, shares)) * (means @ left @ means.T))

    free = ~np.isin(np.arange(120), made).reshape(30, 4)
    gains = contest.gains(shares, 3, free)
    assert (gains[1] > 0).any()
    for paired, unit, arm in np.argwhere(gains >= 0):
        fall = loss(made) - loss(made + [4 * unit + arm] + [4 * unit + 3] * paired)
        assert gains[paired, unit, arm] == pytest.approx(fall, rel=1e-2)


def test_costs_steer_the_runs():
    pool, truth = world(means=[0, 0])
    pool["price"] = np.where(pool.id % 2, 100, 1)
    spent = [run(start(pool, ARMS[:2], cost=cost), truth, 40).data().price.sum() for cost in ("price", None)]
    assert spent[0] < spent[1]
    truth = world(means=[0, 0, 0, 0])[1]
    costs = {"a": 1, "b": 1, "c": 1, "d": 50}
    counts = run(start(pool[["id", "x"]], ARMS[:4], arm_costs=costs), truth, 80).data().arm.value_counts()
    assert counts.d < 8


@pytest.mark.parametrize("method", ["best-arm", "halving"])
def test_arms_close_and_join(method):
    pool, truth = world()
    study = run(start(pool, ARMS[:6], method=method, budget=120), truth, 50)
    study.close_arm("f")
    study.add_arm("g")
    found = study.ranking().set_index("arm")
    assert "f" not in found.index
    assert (found.runs.g, found.lower.g, found.upper.g) == (0, -np.inf, np.inf)
    assert found.chance_best.max() < 0.9
    assert "f" not in set(run(study, truth, 60).data().arm[50:])
    assert study.ranking().arm[0] == "g"
    assert study.verify().recomputed == 110


def test_an_arm_that_always_fails_does_not_take_every_run():
    pool, truth = world()
    study = start(pool)
    with pytest.warns(ace.AceWarning) as notes:
        done = study.execute(lambda unit, arm: truth.drop(columns="c").at[unit["id"], arm], 100, progress=False)
    assert UnevenLoss in [note.category for note in notes]
    assert (done.stopped, done.leader.arm) == ("runs", "g")
    assert len(done.failures) < 45


@pytest.mark.parametrize("gaps", [0, 8])
def test_an_arm_that_is_known_already_can_win(gaps):
    pool, truth = world()
    study = start(pool)
    study.add(long(truth, "g")[gaps:])
    found = run(study, truth, 60).ranking()
    assert found.arm.tolist()[:2] == ["g", "f"]
    assert found["mean"][0] == pytest.approx(truth.g.mean(), abs=0.2 if gaps else 1e-9)
    assert study.verify()


@pytest.mark.parametrize("method", ["best-arm", "halving"])
def test_a_used_up_pool_is_known_exactly(method):
    pool, truth = world(6, means=[0, 0, 0])
    truth["c"] = truth.b = truth.a + 1
    found = run(start(pool, ARMS[:3], method=method, budget=10), truth, 18, 3).ranking()
    assert found.chance_best.tolist() == [1, 1, 0]
    assert found.lower.tolist() == found.upper.tolist() == pytest.approx(truth.mean()[found.arm].tolist())


def test_leaders_whose_gap_has_never_varied_are_noted():
    pool, truth = world()
    with pytest.warns(PerfectFit, match="g - f is 0.1 in all"):
        run(start(pool), truth.assign(g=truth.f + 0.1), 60).ranking()


@pytest.mark.parametrize("count", [4, 150])
def test_runs_that_are_added_midway_are_taken_as_a_reopened_study_takes_them(count):
    pool, truth = world()
    study = run(start(pool, ARMS[:4]), truth, 20)
    study.add(long(truth, "d")[~truth.index.isin(study.data().query("arm == 'd'").id)][:count])
    reopened = ace.Study.load(study.dump())
    assert run(study, truth, 20).data()[["id", "arm"]].equals(run(reopened, truth, 20).data()[["id", "arm"]])
    assert reopened.verify()


def test_a_streak_of_right_answers_is_not_taken_for_perfection():
    pool, rng = pd.DataFrame({"id": range(1000)}), np.random.default_rng(0)
    truth = pd.DataFrame(1 * (rng.random((1000, 4)) < [0.5, 0.6, 0.7, 2]), columns=ARMS[:4])
    first = run(start(pool, ARMS[:4], method="random", outcome_type="binary"), truth, 160, 160).ranking().iloc[0]
    assert first.lower < 0.95 < first.upper  # At 0.95, 40 right answers in a row have a chance of 13%.


def test_two_hundred_arms():
    rng, arms = np.random.default_rng(0), [f"m{number}" for number in range(200)]
    truth = pd.DataFrame(rng.normal(size=(12, 200)) + 6 * (np.arange(200) == 77), columns=arms)
    found = run(start(pd.DataFrame({"id": range(12)}), arms), truth, 420, 210).ranking()
    assert found.arm[0] == "m77"
    assert len(found) == 200


def test_runs_from_a_corner_of_the_pool_give_an_order_but_no_chances(tmp_path):
    pool, truth = world()
    study = start(pool, path=tmp_path / "s.ace")
    study.add(pd.concat(long(truth[pool.x < 0.1], arm) for arm in ARMS))
    found = study.ranking()
    assert set(found.arm[:2]) == {"f", "g"} and found.chance_best.isna().all() and (found.upper == np.inf).all()
    assert "too few units" in ace.report(study).read_text()
    assert json.loads(CliRunner().invoke(main, ["ranking", str(study.path), "--json"]).stdout)[0]["chance_best"] is None
    done = study.execute(lambda unit, arm: truth.at[unit["id"], arm], confidence=0.95, progress=False)
    assert study.data().query("added == 0").id.nunique() >= 5 and done.leader.chance_best >= 0.95


def test_the_command_line_and_the_report(tmp_path):
    pool, truth = world()
    study = run(start(pool, path=tmp_path / "s.ace", tolerance=0.25), truth, 60)
    printed = CliRunner().invoke(main, ["ranking", str(study.path), "--json"]).stdout
    assert json.loads(printed) == study.ranking().to_dict("records")
    assert CliRunner().invoke(main, ["ranking", str(study.path)]).stdout.split()[:2] == ["arm", "mean"]
    page = ace.report(study).read_text()
    assert "<strong>g</strong> leads" in page and "within 0.25 of the best" in page
    assert 'alt="Plot: The race"' in page and "p-value" not in page
    assert "No outcome is known yet" in ace.report(start(pool), tmp_path / "empty.html").read_text()


def test_simulate_and_regress_judge_the_pick(tmp_path):
    pool, truth = world(40, means=MEANS / 4)
    problem = ace.table_problem(pool.join(truth), ARMS)
    settings = {"replications": 3, "jobs": 1, "seed": 1, "better": "higher"}
    found = ace.simulate(problem, "paired", methods=["best-arm", "halving"], n=30, **settings)
    assert [record["method"] for record in found.records()] == ["best-arm", "halving"]
    possible = truth.mean().max() - truth.mean()
    regrets = [record["pick_regret"] for run in found.runs for record in run.replication_records()]
    assert len(regrets) == 6 and all(np.isclose(possible, each).any() for each in regrets)
    assert [each["figure"] for each in found.differences()] == ["pick_regret"]
    case = ace.Case(problem, "paired", 30, method="halving", better="higher")
    ace.baseline(path := tmp_path / "base.json", "none", problems=[case], replications=10, jobs=1)
    assert ace.regress(path, problems=[case], exact=True, jobs=1).passed
    assert "regret" in repr(ace.regress(path, problems=[case], method="best-arm", jobs=1)).casefold()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda pool: ace.Design("paired", method="best-arm"), "needs better"),
        (lambda pool: start(pool, method="halving"), "needs budget"),
        (lambda pool: start(pool, method="halving", budget=9, cost="x"), "would have no effect"),
        (lambda pool: start(pool, tolerance=-1), "tolerance"),
        (lambda pool: ace.Design("pool", better="higher", tolerance=1), "only in paired runs"),
        (lambda pool: start(pool, [f"m{number}" for number in range(201)]), "2 to 200"),
        (lambda pool: start(pool, method="ace", better=None).ranking(), "which outcomes are better"),
        (lambda pool: ace.Study(ace.Design("pool"), pool=pool).ranking(), "'paired' scenario"),
        (lambda pool: run(start(pool), world()[1], 8, 8).ranking(), "run twice"),
        (lambda pool: run(start(pool), 0 * world()[1], 40).ranking(), "outcomes that differ"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ace.AceError, match=message):
        call(world()[0])
