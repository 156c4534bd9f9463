import numpy as np
import pytest

from ace_py import AceError, mirror
from ace_py.models.separate import SeparateGP

X_TEST = np.random.default_rng(0).random((30, 2))
EFFECTS = 1 + 2 * X_TEST[:, 0]
CHANCES = mirror.inv_logit(4 * X_TEST[:, 0] - 2)


@pytest.fixture
def problem():
    """Callbacks in the scripts' conventions. `calls` holds each call of the outcome."""
    rng, calls = np.random.default_rng(1), []

    def outcome(x, a):
        calls.append((*x, a))
        return np.sin(3 * x[1]) + a * (1 + 2 * x[0])

    outcome.calls = calls
    return {"Covariate_model": lambda n: rng.random((n, 2)), "Outcome_model": outcome, "seed": 1}


def logit(x):
    return 4 * x[0] - 2


ESTIMATORS = [
    (mirror.Simulation_random, {}),
    (mirror.Simulation_space_filling, {"n_cand": 80}),
    (mirror.Simulation2_VR, {"n_cand": 80, "n_init": 14}),
    (mirror.Simulation2_ALC, {"n_cand": 80, "n_init": 14}),
]
ARRIVALS = [(mirror.Simulation1_VR, {"n_init": 14}), (mirror.Simulation1_ALC, {"n_init": 14})]


@pytest.mark.parametrize(("simulation", "sizes"), ESTIMATORS + ARRIVALS)
def test_the_ate_is_found_from_one_outcome_for_each_unit(problem, simulation, sizes):
    found = simulation(B=2, n_train=40.0, X_test=X_TEST, **sizes, **problem)
    assert found == pytest.approx([EFFECTS.mean()] * 2, abs=0.03)
    calls = problem["Outcome_model"].calls
    assert len(calls) == len({call[:2] for call in calls}) == 80


@pytest.mark.parametrize(("simulation", "sizes"), ESTIMATORS)
@pytest.mark.parametrize(("target", "weights"), [("ATTE", CHANCES), ("ATO", CHANCES * (1 - CHANCES))])
def test_the_propensity_is_a_logit_that_weights_the_target(problem, simulation, sizes, target, weights):
    (found,) = simulation(1, 60, Propensity_model=logit, X_test=X_TEST, target=target, **sizes, **problem)
    estimated_weights = simulation is mirror.Simulation_space_filling
    assert found == pytest.approx(np.average(EFFECTS, weights=weights), abs=0.15 if estimated_weights else 0.03)


def test_targeting_beats_chance_and_counts_only_the_treated(problem):
    given = {"Propensity_model": logit, **problem}
    (chance,) = mirror.Simulation3_random(1, 30, **given)
    treated = [call for call in problem["Outcome_model"].calls[:30] if call[2] == 1]
    assert chance == pytest.approx(sum(1 + 2 * call[0] for call in treated))
    for simulation in (mirror.Simulation3_greedy, mirror.Simulation3_UCB):
        assert simulation(1, 30, 200, 10, **given)[0] > 1.4 * chance


def test_c_is_the_square_of_the_papers(problem, monkeypatch):
    monkeypatch.setattr(mirror.Script, "run", lambda script, count, seed, design, *sizes: design.c)
    assert mirror.Simulation3_UCB(1, 30, 200, 10, Propensity_model=logit, c=1e-4, **problem) == pytest.approx(0.01)


def test_arrivals_are_refitted_at_multiples_of_the_batch(problem, monkeypatch):
    sizes, fit = [], SeparateGP.fit
    monkeypatch.setattr(
        SeparateGP, "fit", lambda gp, sample, last: sizes.append(len(sample.y)) or fit(gp, sample, last)
    )
    mirror.Simulation1_VR(1, 30, 12, 7, X_test=X_TEST, **problem)
    assert sizes == [12, 14, 21, 28, 30]


def test_a_seed_repeats_the_run(problem):
    problem["Covariate_model"] = lambda n: np.random.default_rng(2).random((n, 2))
    first, again, other = (
        mirror.Simulation_random(2, 20, X_test=X_TEST, **problem | {"seed": seed}) for seed in (1, 1, 2)
    )
    assert first.tolist() == again.tolist()
    assert len({*first, *other}) == 4


def test_eval_gives_bias_and_rmse():
    assert mirror.Eval([1, 2, 6], true=2) == pytest.approx({"bias": 1, "RMSE": (17 / 3) ** 0.5})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": "CATE"}, "Unknown target"),
        ({"target": "ATTE"}, "needs Propensity_model"),
        ({"n_cand": 10}, "n_cand must be"),
        ({"n_init": 30}, "n_init must be"),
        ({"B": 1.5}, "B must be"),
        ({"X_test": None}, "X_test must be a matrix"),
        ({"X_test": X_TEST[:, :1]}, r"Covariate_model\(40\) must give shape \(40, 1\)"),
        ({"Outcome_model": None}, "Outcome_model must be a function"),
        ({"Outcome_model": lambda x, a: np.nan}, "Outcome_model must be one finite number"),
        ({"Propensity_model": lambda x: x}, "Propensity_model must be one number"),
    ],
)
def test_bad_input_is_refused_by_its_name_in_the_scripts(problem, change, message):
    with pytest.raises(AceError, match=message):
        mirror.Simulation2_VR(
            **{"B": 1, "n_train": 20, "n_cand": 40, "n_init": 10, "X_test": X_TEST, **problem, **change}
        )
