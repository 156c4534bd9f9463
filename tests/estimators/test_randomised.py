import numpy as np
import pytest
from numpy.testing import assert_allclose

import ace_py as ace
from ace_py.allocation.coin import draw_arm
from ace_py.allocation.engine import Engine
from ace_py.data.tables import Units
from ace_py.estimators.bandit import AipwScores
from ace_py.inference import randomisation
from tests.helpers import estimates, randomisation_test, replay

BANDIT = {"scenario": "bandit", "better": "higher"}
DESIGNS = [
    (BANDIT, 0),
    ({**BANDIT, "model": "linear"}, 2),
    ({"scenario": "arrivals", "method": "atkinson"}, 2),
    ({"scenario": "pool", "method": "minimisation"}, 2),
]


def run(settings, columns, n=40, effect=1.0, seed=0, outcome=lambda y: y):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, columns))
    y = x.sum(axis=1) + rng.normal(size=n)
    engine = Engine.start(ace.Design(**settings), seed, Units(x))
    for step in range(n):
        row, arm, *_ = engine.decide(None if engine.design.chooses else step)
        engine.data.record(row, outcome(y[row] + effect * arm))
    return engine


def numbers(effect):
    return np.array([effect.value, effect.lower, effect.upper])


@pytest.mark.parametrize(("settings", "columns"), DESIGNS)
@pytest.mark.parametrize("estimator", ["aipw", "sequence"])
def test_the_interval_follows_the_outcomes_units(settings, columns, estimator):
    (plain,) = estimates(run(settings, columns), estimator=estimator)
    for scale, shift in ((1e9, 0), (1e-9, 0), (1, 1e9)):
        (moved,) = estimates(run(settings, columns, outcome=lambda y, a=scale, b=shift: a * y + b), 0.95, estimator)
        assert_allclose(numbers(moved) / scale, numbers(plain), atol=1e-4)


def test_aipw_covers_at_small_n_and_is_not_idly_wide():
    found = np.array([numbers(estimates(run(*DESIGNS[2], n=24, seed=seed), 0.95, "aipw")[0]) for seed in range(150)])
    value, lower, upper = found.T
    assert ((lower < 1) & (upper > 1)).mean() >= 0.93
    assert (upper - value).mean() < 3 * np.sqrt(np.mean((value - 1) ** 2))


def test_contextual_weights_remove_the_bandits_confounding():
    problem = ace.Problem(lambda rng, n: rng.normal(size=n), lambda x: np.c_[x, 3 * x], 0.5)
    options = {"methods": "thompson", "estimators": ["aipw", "difference"], "seed": 1, "jobs": 1}
    simulation = ace.simulate(problem, "bandit", better="higher", model="linear", n=80, replications=25, **options)
    ours, naive = simulation.records()
    assert abs(ours["bias"]) < 3 * ours["bias_se"] < naive["bias"] / 3
    assert ours["coverage"] > 0.9


def test_added_units_are_left_out_and_counted():
    engine = run(*DESIGNS[2])
    rows = engine.data.units.append(Units(np.ones((3, 2))), member=False)
    (before,) = estimates(engine, estimator="aipw")
    for row in rows:
        engine.data.include(row, 1, 1000.0)
    (after,) = estimates(engine, estimator="aipw")
    assert_allclose(numbers(after), numbers(before))
    assert (after.n, after.left_out, after.population) == (40, 3, "the 40 randomised units with outcomes")
    assert randomisation_test(engine, 3).left_out == 3


@pytest.mark.parametrize(
    "infer", [lambda e: estimates(e, 0.95, "aipw"), lambda e: estimates(e, 0.95, "sequence"), randomisation_test]
)
def test_refusals_give_the_reason(infer):
    with pytest.raises(ace.AceError, match="floor=0"):
        infer(run({**BANDIT, "floor": 0}, 0))
    with pytest.raises(ace.AceError, match="only observes"):
        infer(Engine.start(ace.Design("observed"), 0, Units(np.ones((3, 1)))))
    for n in (0, 1, 2):
        with pytest.raises(ace.AceError, match="too few outcomes"):
            infer(run(BANDIT, 0, n=n))


@pytest.mark.parametrize("estimator", ["aipw", "sequence", "difference"])
@pytest.mark.parametrize("effect", [0, 100])
def test_binary_intervals_have_width_and_stay_possible(estimator, effect):
    settings = {"scenario": "arrivals", "method": "minimisation", "outcome_type": "binary"}
    (found,) = estimates(run(settings, 1, 12, effect, outcome=lambda y: float(y > 50)), 0.95, estimator)
    assert -1 <= found.lower <= found.value <= found.upper <= 1
    assert found.upper - found.lower > 0.2


def test_outcomes_that_never_vary_are_not_certainty():
    for settings, columns in DESIGNS:
        engine = run(settings, columns, outcome=lambda y: 0.1)
        assert [(each.lower, each.upper) for each in estimates(engine, 0.95, "aipw")] == [(-np.inf, np.inf)]
        assert randomisation_test(engine, 2).p_value == 1


def test_arm_values_give_the_contrast():
    found = AipwScores((engine := run(*DESIGNS[1])).design, engine.data)
    control, treatment = found.arm_values(0.95)
    assert found.effects(0.95)[0].value == pytest.approx(treatment.value - control.value)


@pytest.mark.parametrize("settings", [BANDIT, {**BANDIT, "model": "linear"}, {"scenario": "arrivals"}])
def test_a_replay_with_the_same_seed_repeats_a_study_with_late_and_changed_outcomes(settings):
    rng, study = np.random.default_rng(3), ace.Study(ace.Design(**settings, covariates=["x"]), seed=5)
    study.add({"id": ["pilot"], "arm": ["control"], "outcome": [0.3], "x": [0.1]})
    for start in range(0, 32, 4):
        study.ask(arrivals={"id": list(range(start, start + 4)), "x": rng.normal(size=4)})
        if start:
            study.tell({"id": [start - 1, start - 3, start - 4], "outcome": rng.normal(size=3)})
        if start == 16:
            study.amend("3", 4.0, "mistyped")
            study.withdraw(["5", "6"])
    engine = ace.Study.load(study.dump()).engine
    again = replay(engine, engine.seed)
    assert_allclose(list(again.probabilities.values()), list(engine.data.probabilities.values()), atol=1e-6)
    assert again.changes == [change for change in engine.data.changes if change.kind != "recode"]
    assert replay(engine, 6).changes != again.changes


@pytest.mark.slow
def test_the_test_holds_its_size_after_a_bandit():
    p_values = [randomisation_test(run(BANDIT, 0, 12, 0.0, seed), 4).p_value for seed in range(200)]
    assert np.mean(np.array(p_values) <= 0.2) == pytest.approx(0.2, abs=0.07)


@pytest.mark.parametrize(("settings", "columns"), DESIGNS[2:])
def test_the_test_finds_a_large_effect(settings, columns):
    found = randomisation_test(run(settings, columns, effect=4.0), 19)
    assert (found.p_value, found.exact) == (0.05, settings["scenario"] != "pool")


def test_stopping_early_keeps_the_p_value_exact(monkeypatch):
    """With no effect, the study's statistic and the replays' are exchangeable."""
    engine, rng = run(BANDIT, 0, 12), np.random.default_rng(0)
    monkeypatch.setattr(randomisation, "replay", lambda design, data, *_, **__: data)
    monkeypatch.setattr(randomisation, "_statistic", lambda *_: rng.random())
    monkeypatch.setattr(randomisation, "DRAWS", 39)
    monkeypatch.setattr(randomisation._Bet, "of", lambda *_: None)
    tests = [randomisation.randomisation_test(engine.design, engine.data, 0, jobs=1) for _ in range(400)]
    for level in (0.05, 0.25, 0.5):
        error = np.sqrt(level * (1 - level) / len(tests))
        assert np.mean([test.p_value <= level for test in tests]) == pytest.approx(level, abs=3 * error)
    assert np.median([test.draws for test in tests]) < 25


def test_the_bet_on_the_coins_is_fair_and_is_not_made_in_blocks():
    """Over every path of coins whose chances follow the earlier arms, the winnings have a mean of at most 1."""
    design, y = ace.Design(**BANDIT), np.array([3.0, -1, 0.5, 2])
    bet = randomisation._Bet(np.arange(4), y, np.array([[-0.1, 0.1], [0.3, -0.3]]))
    chances, paths = np.array([[0.5, 0.5], [0.2, 0.8], [0.8, 0.2]]), {}
    for seed in range(1000):
        arms = []
        for step in range(4):
            arms.append(draw_arm(seed, step, chances[sum(arms) % 3]))
        paths.setdefault(tuple(arms), seed)
    assert len(paths) == 16
    tails = []
    for arms, seed in paths.items():
        data = design.new_data(0)
        for row in data.units.append(Units(np.empty((4, 0)))).tolist():
            data.enrol(row, arms[row], chances[sum(arms[:row]) % 3])
        tails.append((bet.p_value(data, seed), np.prod([data.probabilities[row][arms[row]] for row in range(4)])))
    p, chance = np.array(tails).T
    assert p.min() < 0.5 and (chance / p)[p < 1].sum() <= 1
    engine = run({"scenario": "arrivals", "method": "blocks"}, 0, 60, effect=9.0)
    bet = randomisation._Bet.of(engine.design, engine.data, engine.data, None)
    assert bet.p_value(engine.data, engine.seed) == 1
