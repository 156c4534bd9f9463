import copy
from dataclasses import replace

import numpy as np
import pytest

import ace_py as ace
from ace_py.allocation import acquisitions, cache
from ace_py.allocation.base import Ranking
from ace_py.allocation.coin import draw_arm, uniform, with_floor
from ace_py.allocation.engine import Engine
from ace_py.allocation.racing import RACING
from ace_py.data.tables import OWN, Units
from ace_py.design.scenarios import SCENARIOS
from ace_py.estimators import model
from ace_py.simulation.catalogue import named_problem
from ace_py.simulation.loop import replicate
from ace_py.simulation.setup import design_for, set_up
from tests.helpers import estimates, record


def piloted(design, size=200, n=40, columns=2, noise=0.3, **extras):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(size, columns))
    propensity = 1 / (1 + np.exp(-x[:, 0]))
    engine = Engine.start(design, 1, Units(x, propensity, **extras))
    for row in range(n):
        arm = int(rng.random() < propensity[row]) if not design.assigns else row % len(design.arms)
        engine.data.add(row, arm, np.sin(x[row, 1]) + arm * (1 + x[row, 0]) + rng.normal(0, noise), OWN)
    return engine


def test_the_draw_is_a_documented_function_of_seed_and_step():
    # printf '1/0/arm' | sha256sum
    assert uniform(1, 0, "arm") == pytest.approx(0x85FD4ADC / 16**8, abs=1e-9)
    drawn = [draw_arm(1, step, np.array([0.2, 0.0, 0.8])) for step in range(5000)]
    np.testing.assert_allclose(np.bincount(drawn) / 5000, [0.2, 0, 0.8], atol=0.02)


def test_the_floor_lifts_small_chances_and_keeps_the_rest():
    np.testing.assert_allclose(with_floor(np.array([1.0, 0, 0]), 0.1), [0.8, 0.1, 0.1])
    np.testing.assert_allclose(with_floor(np.array([0.3, 0.7]), 0.2), [0.3, 0.7])


@pytest.mark.parametrize("arms", ["ab", "abcd"])
def test_every_assignment_keeps_the_floor_warm_up_included(arms):
    engine = piloted(ace.Design("pool", arms=list(arms)), n=0)
    for _ in range(40):
        decision = engine.decide()
        assert decision.probabilities.min() >= 0.4 / len(arms) - 1e-12
        assert decision.probabilities.sum() == pytest.approx(1)
        record(engine.data, decision.row, decision.row % 7)


def test_without_a_floor_the_best_unit_and_arm_are_taken():
    engine = piloted(ace.Design("pool", floor=0))
    rows, scores = engine.scores()
    index, arm = np.unravel_index(scores.argmax(), scores.shape)
    assert engine.decide()[:2] == (rows[index], arm)


@pytest.mark.parametrize(
    ("scenario", "method"),
    [
        (name, method)
        for name in SCENARIOS
        if name != "bandit"
        for method in SCENARIOS[name].methods
        if method not in RACING
    ],
)
def test_every_method_runs_and_repeats_no_run(scenario, method):
    problem = replace(named_problem("unequal-noise"), noise=0.05)
    replication = replicate(problem, set_up(problem, scenario, {"method": method, "better": "higher"})[0], 40, 1, 0)
    assert len(set(replication.rows)) == (20 if SCENARIOS[scenario].repeats else 40)
    assert len(set(zip(replication.rows, replication.arms, strict=True))) == 40
    (look,) = replication.looks
    ((effect,),) = look.effects.values()
    assert look.truth[0] > 0.35
    assert effect.value == pytest.approx(look.truth[0], abs=0.15)


@pytest.mark.parametrize("scenario", ["pool", "observed"])
@pytest.mark.parametrize("outcome_type", ["continuous", "binary"])
def test_a_posterior_kept_up_through_late_outcomes_equals_a_fresh_one(scenario, outcome_type):
    design, rng = ace.Design(scenario, outcome_type=outcome_type), np.random.default_rng(1)
    engine = piloted(design, n=0)
    for _ in range(15):
        for _ in range(3):
            fresh = copy.deepcopy(engine)
            fresh.fit = engine.fit  # Setting the fit drops everything that was cached.
            assert engine.decide()[:2] == fresh.decide()[:2]
        for run in rng.permutation(list(engine.data.pending))[:2].tolist():
            outcome = rng.integers(2) if design.outcome_type == "binary" else rng.normal()
            engine.data.record(run, outcome, None if design.assigns else int(rng.integers(2)))
    assert engine.fit is not None


@pytest.mark.parametrize(
    "settings", [{}, {"outcome_type": "binary"}, {"model": "paper", "refit_growth": 1.0}, {"method": "imse"}]
)
def test_a_close_call_has_every_digit_of_a_reopened_study(settings, monkeypatch):
    monkeypatch.setattr(Ranking, "is_close", lambda _: True)
    engine, rng = piloted(ace.Design("pool", **settings), n=0), np.random.default_rng(1)
    compared = 0
    for _ in range(20):
        own, fresh = engine.repeatable_proposals()[0], Engine(engine.design, engine.seed, engine.data)
        fresh.fit = engine.fit
        if own.ranking:
            compared += 1
            np.testing.assert_array_equal(own.ranking.unit_scores, fresh.proposals()[0].ranking.unit_scores)
        engine.decide()
        for run in list(engine.data.pending)[:-1]:
            engine.data.record(run, rng.integers(2))
    assert compared >= 10


def test_arms_that_a_refit_leaves_alone_have_the_scores_of_a_fresh_posterior():
    engine, rng = piloted(ace.Design("pool", arms=["a", "b", "c"], model="paper")), np.random.default_rng(1)
    for _ in range(12):
        ranking = engine.proposals()[0].ranking
        fresh = Engine(engine.design, engine.seed, engine.data)
        fresh.fit = engine.fit
        np.testing.assert_allclose(ranking.unit_scores, fresh.proposals()[0].ranking.unit_scores, 1e-6, 1e-15)
        engine.decide()
        for run in list(engine.data.pending)[: rng.integers(3)]:
            engine.data.record(run, rng.normal())


def test_an_amended_outcome_is_refitted():
    engine = piloted(ace.Design("pool"))
    engine.data.record(3, 5100.0, amends=True)
    engine.decide()
    assert engine.fit["parameters"]["scale"] > 100
    engine.data.record(3, 5.1, amends=True)
    engine.decide()
    assert engine.fit["parameters"]["scale"] < 3


@pytest.mark.slow
def test_allocation_tends_to_neymans():
    problem = named_problem("unequal-noise")
    shares = [replicate(problem, design_for(problem, "arrivals"), 400, 1, index, ()).arms.mean() for index in range(3)]
    assert np.mean(shares) == pytest.approx(1.5 / (0.5 + 1.5), abs=0.06)


def test_costs_shift_the_allocation_by_their_square_root_and_spare_dear_units():
    problem = named_problem("linear")
    design = design_for(problem, "arrivals", arm_costs={"control": 1, "treatment": 4})
    assert np.mean([replicate(problem, design, 150, 1, index, ()).arms.mean() for index in range(4)]) == pytest.approx(
        1 / 3, abs=0.06
    )
    engine = piloted(ace.Design("pool", cost="cost"), cost=np.where(np.arange(200) % 2, 1.0, 20.0))
    assert all(engine.decide().row % 2 for _ in range(10))


def test_named_contrasts_draw_the_units_to_their_arms():
    engine = piloted(ace.Design("pool", arms=["a", "b", "c"], contrasts=[("c", "b")], floor=0), n=30)
    assert np.bincount([engine.decide().arm for _ in range(30)])[0] <= 3
    assert [effect.contrast for effect in estimates(engine)] == ["c - b"]


def test_lower_is_better_targets_the_other_end():
    def mean_x0(better):
        engine = piloted(ace.Design("targeting", better=better, propensity="e"), n=80)
        return np.mean([engine.data.x[engine.decide().row, 0] for _ in range(5)])

    assert mean_x0("higher") > 1
    assert mean_x0("lower") < -1


def test_a_binary_interval_stays_within_what_is_possible():
    engine = piloted(ace.Design("pool", outcome_type="binary"), n=0)
    for row in range(6):
        engine.data.add(row, row % 2, row % 2, OWN)
    (effect,) = estimates(engine)
    assert -1 <= effect.lower < effect.value < effect.upper <= 1


class Share:
    """A classifier that ignores the covariates."""

    def fit(self, x, arm):
        self.share = arm.mean()

    def predict_proba(self, x):
        return np.tile([1 - self.share, self.share], (len(x), 1))


def test_a_users_classifier_is_fitted_on_a_copy_and_used():
    classifier, seen = Share(), []
    design = ace.Design(
        "observed",
        propensity=classifier,
        method=lambda _, context: seen.append(context.propensity) or context.propensity,
    )
    engine = piloted(design)
    engine.decide()
    np.testing.assert_allclose(seen[0], engine.data.runs.arm[:40].mean())
    assert not hasattr(classifier, "share")


def test_an_estimated_propensity_widens_the_interval():
    (known,) = estimates(piloted(ace.Design("observed", estimand="atte", propensity="e"), noise=0.05))
    (estimated,) = estimates(piloted(ace.Design("observed", estimand="atte"), noise=0.05))
    assert estimated.se > 2 * known.se
    assert estimated.lower < known.value < estimated.upper


@pytest.mark.parametrize("result", [np.zeros(3), np.full(200, np.nan), "high"])
def test_a_plug_ins_bad_scores_are_refused_by_name(result):
    def mine(posterior, context):
        return result

    with pytest.raises(ace.AceError, match="'mine'"):
        piloted(ace.Design("pool", method=mine)).decide()


@pytest.mark.parametrize(("columns", "noise"), [(2, 0.0), (10, 0.3)])
@pytest.mark.slow
def test_a_large_pool_loses_almost_nothing_to_representatives_and_a_shortlist(monkeypatch, columns, noise):
    def engine():
        return piloted(ace.Design("pool", floor=0), 6000, 60, columns, noise)

    monkeypatch.setattr(acquisitions, "CACHE_SIZE", 2 * 256 * 3000)
    (choice,), se = engine().proposals(), estimates(engine())[0].se
    monkeypatch.setattr(cache, "SCORING_POINTS", 8192)
    monkeypatch.setattr(model, "VARIANCE_POINTS", 8192)
    rows, exact = engine().scores()
    chosen = exact[rows == choice.row, choice.probabilities.argmax()]
    assert chosen >= 0.97 * exact[np.isin(rows, choice.ranking.rows)].max()
    # A shortlist of half the pool misses each of the best units with a chance of a half.
    assert np.count_nonzero(exact > chosen) < 7
    assert se == pytest.approx(estimates(engine())[0].se, rel=0.05)


def test_units_needed_follows_the_square_root_law_until_the_pool_runs_out():
    x = np.random.default_rng(0).normal(size=200)
    study = ace.Study(ace.Design("pool"), pool={"id": range(200), "x": x}, seed=1)
    batch = study.ask(40)
    study.tell(batch.assign(outcome=np.sin(7.0 * batch.id.astype(int))))
    width = study.status().width
    assert [study.status(width=width * share).units_needed for share in (2, 0.5001, 0.1)] == [0, 120, None]


@pytest.mark.parametrize(
    ("scenario", "settings", "named"),
    [
        ("pol", {}, "scenario"),
        ("pool", {"estimand": "mean"}, "estimand"),
        ("pool", {"method": "ucb"}, "method"),
        ("pool", {"floor": 0.6}, "floor"),
        ("pool", {"warmup": 2.5}, "warmup"),
        ("pool", {"arms": ["a", "A"]}, "twice"),
        ("pool", {"covariates": "age"}, "covariates"),
        ("pool", {"estimand": "atte"}, "propensity"),
        ("pool", {"contrasts": [("treatment", "placebo")]}, "placebo"),
        ("pool", {"arm_costs": {"control": 1}}, "treatment"),
        ("pool", {"model": "paper", "outcome_type": "binary"}, "binary"),
        ("observed", {"arms": ["a", "b", "c"]}, "exactly 2"),
        ("targeting", {}, "better"),
        ("bandit", {}, "better"),
    ],
)
def test_a_bad_setting_is_named(scenario, settings, named):
    with pytest.raises(ace.AceError, match=named):
        ace.Design(scenario, **settings)


@pytest.mark.slow
def test_rare_events_are_covered():
    rare = ace.Problem(
        lambda rng, size: rng.normal(size=(size, 1)),
        lambda x: np.tile([0.01, 0.08], (len(x), 1)),
        outcome_type="binary",
    )
    (found,) = ace.simulate(rare, "arrivals", methods="random", n=60, replications=300, seed=1, jobs=1).records()
    assert found["coverage"] >= 0.94


@pytest.mark.parametrize("method", ["ace", "imse"])
def test_a_large_batch_of_arrivals_is_assigned_the_same_in_parts(monkeypatch, method):
    def arms():
        engine = piloted(ace.Design("arrivals", method=method), size=40)
        rows = engine.data.units.append(Units(np.random.default_rng(1).normal(size=(60, 2))))
        return [decision.arm for decision in engine.decide_all(rows.tolist())]

    whole = arms()
    monkeypatch.setattr("ace_py.allocation.engine.ARRIVALS_AT_ONCE", 7)
    assert arms() == whole
