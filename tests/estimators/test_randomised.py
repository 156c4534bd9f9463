import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ace_py as ace
from ace_py.allocation.coin import draw_arm
from ace_py.allocation.engine import Engine
from ace_py.data.analysis_set import analysis_set
from ace_py.data.tables import Units
from ace_py.estimators.registry import AIPW
from ace_py.inference import randomisation
from ace_py.inference.effects import arm_values
from tests.helpers import estimates, is_repeated, record, replay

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
        record(engine.data, row, outcome(y[row] + effect * arm))
    return engine


def live(settings, columns, n=40, effect=1.0, seed=0, outcome=lambda y: y):
    """As `run`, in a study. The randomisation test needs its journal."""
    rng, design = np.random.default_rng(seed), ace.Design(**settings)
    x = rng.normal(size=(n, columns))
    y, units = x.sum(axis=1) + rng.normal(size=n), pd.DataFrame(x).add_prefix("x").assign(id=range(n))
    study = ace.Study(design, pool=units if design.chooses else None, seed=seed)
    for step in range(n):
        ((id, arm, _),) = (study.ask() if design.chooses else study.ask(arrivals=units[step : step + 1])).to_numpy()
        study.tell({"id": [id], "outcome": [outcome(y[int(id)] + effect * (arm == "treatment"))]})
    return study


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
    study = live(*DESIGNS[2])
    study.add({"id": list("abc"), "x0": [1] * 3, "x1": [1] * 3, "arm": ["treatment"] * 3, "outcome": [0.0] * 3})
    before = study.estimate(estimator="aipw")
    for id in "abc":
        study.amend(id, 1000.0, "mistyped")
    after = study.estimate(estimator="aipw")
    assert_allclose(numbers(after), numbers(before))
    assert (after.n, after.left_out, after.population) == (40, 3, "the 40 randomised units with outcomes")
    assert study.randomisation_test(3).left_out == 3


@pytest.mark.parametrize(
    "infer",
    [lambda s: s.estimate(estimator="aipw"), lambda s: s.estimate(estimator="sequence"), ace.Study.randomisation_test],
)
def test_refusals_give_the_reason(infer):
    with pytest.raises(ace.AceError, match="floor=0"):
        infer(live({**BANDIT, "floor": 0}, 0))
    with pytest.raises(ace.AceError, match="only observes"):
        infer(ace.Study(ace.Design("observed"), pool={"id": range(3), "x": range(3)}))
    for n in (0, 1, 2):
        with pytest.raises(ace.AceError, match="too few outcomes"):
            infer(live(BANDIT, 0, n=n))


@pytest.mark.parametrize("estimator", ["aipw", "sequence", "difference"])
@pytest.mark.parametrize("effect", [0, 100])
def test_binary_intervals_have_width_and_stay_possible(estimator, effect):
    settings = {"scenario": "arrivals", "method": "minimisation", "outcome_type": "binary"}
    (found,) = estimates(run(settings, 1, 12, effect, outcome=lambda y: float(y > 50)), 0.95, estimator)
    assert -1 <= found.lower <= found.value <= found.upper <= 1
    assert found.upper - found.lower > 0.2


def test_outcomes_that_never_vary_are_not_certainty():
    for settings, columns in DESIGNS:
        study = live(settings, columns, outcome=lambda y: 0.1)
        effect = study.estimate(estimator="aipw")
        assert (effect.lower, effect.upper, study.randomisation_test(2).p_value) == (-np.inf, np.inf, 1)


@pytest.mark.parametrize(("outcome_type", "value"), [("binary", 0), ("binary", 1), ("count", 0)])
def test_equal_outcomes_are_no_evidence_where_the_noise_is_known(outcome_type, value):
    study = live({"scenario": "arrivals", "method": "blocks", "outcome_type": outcome_type}, 2, outcome=lambda y: value)
    found = study.randomisation_test(jobs=1)
    assert (found.statistic, found.p_value) == (0, 1)


def test_arm_values_give_the_contrast():
    engine = run(*DESIGNS[1])
    control, treatment = arm_values(AIPW, analysis_set(engine.design, engine.data), 0.95)
    assert estimates(engine, 0.95, "aipw")[0].value == pytest.approx(treatment.value - control.value)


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
    study = ace.Study.load(study.dump())
    assert is_repeated(study)
    assert not np.array_equal(replay(study, 6).runs.arm, study.engine.data.runs.arm)


@pytest.mark.slow
def test_the_test_holds_its_size_after_a_bandit():
    p_values = [live(BANDIT, 0, 12, 0.0, seed).randomisation_test(4).p_value for seed in range(200)]
    assert np.mean(np.array(p_values) <= 0.2) == pytest.approx(0.2, abs=0.07)


@pytest.mark.parametrize(("settings", "columns"), DESIGNS[2:])
def test_the_test_finds_a_large_effect(settings, columns):
    found = live(settings, columns, effect=4.0).randomisation_test(19)
    assert (found.p_value, found.exact) == (0.05, settings["scenario"] != "pool")


def test_stopping_early_keeps_the_p_value_exact(monkeypatch):
    """With no effect, the study's statistic and the replays' are exchangeable."""
    engine, rng = run(BANDIT, 0, 12), np.random.default_rng(0)
    monkeypatch.setattr(randomisation, "_statistic", lambda *_: rng.random())
    monkeypatch.setattr(randomisation, "DRAWS", 39)
    monkeypatch.setattr(randomisation._Bet, "of", lambda *_: None)
    tests = [
        randomisation.randomisation_test(engine.design, engine.data, 0, lambda _: engine.data, jobs=1)
        for _ in range(400)
    ]
    for level in (0.05, 0.25, 0.5):
        error = np.sqrt(level * (1 - level) / len(tests))
        assert np.mean([test.p_value <= level for test in tests]) == pytest.approx(level, abs=3 * error)
    assert np.median([test.draws for test in tests]) < 25


def test_a_long_studys_test_stops_when_significant_and_its_p_value_is_exact(monkeypatch):
    """The test is run along every way to end, and a Polya urn gives each one's chance with no effect."""
    engine, script = run(BANDIT, 0, 12), []
    for name, value in {"LONG": 12, "DRAWS": 60, "LEAST_AS_EXTREME": 4, "_statistic": lambda *_: 1.0}.items():
        monkeypatch.setattr(randomisation, name, value)
    monkeypatch.setattr(randomisation, "_in_order", lambda *_: [*script, *[0.0] * 60][:60])
    monkeypatch.setattr(randomisation._Bet, "p_value", lambda *_: 1.0)

    def tested(design=engine.design, draws=None):
        return randomisation.randomisation_test(design, engine.data, 0, lambda _: engine.data, draws, jobs=1)

    running, ends = {0: 1.0}, []
    for made in range(1, 61):
        after = dict.fromkeys(range(5), 0.0)
        for count, chance in running.items():
            after[count + 1] += chance * (count + 1) / (made + 1)
            after[count] += chance * (made - count) / (made + 1)
        running = {count: chance for count, chance in after.items() if chance}
        for count in [count for count in running if count == 4 or made == 60 or (made, count) == (39, 0)]:
            script[:] = [2.0] * (count - (count == 4)) + [0.0] * (made - count) + [2.0] * (count == 4)
            found = tested()
            assert found.draws == made
            ends.append((found.p_value, running.pop(count)))
    p_values, chances = np.array(sorted(ends)).T
    assert_allclose(p_values, chances.cumsum())
    assert p_values[0] == 0.025
    script.clear()
    assert tested(draws=60).draws == tested(ace.Design(**BANDIT, level=0.99)).draws == 60
    monkeypatch.setattr(randomisation._Bet, "p_value", lambda *_: 0.001)
    assert (tested().p_value, tested().draws) == (0.001, 39)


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
        tails.append((bet.p_value(data, seed), data.runs.own_probability.prod()))
    p, chance = np.array(tails).T
    assert p.min() < 0.5 and (chance / p)[p < 1].sum() <= 1
    engine = run({"scenario": "arrivals", "method": "blocks"}, 0, 60, effect=9.0)
    bet = randomisation._Bet.of(analysis_set(engine.design, engine.data), None)
    assert bet.p_value(engine.data, engine.seed) == 1
