import numpy as np
import pytest
from numpy.testing import assert_allclose

from ace_py.allocation.bandits import BANDITS, Tuning, epsilon_greedy, exploration, policy_of, thompson, ucb
from ace_py.models.beliefs import Beta, JointNormal, Normal, RunningMeans

POLICIES = list(map(policy_of, BANDITS.values()))
PLAIN = Tuning(None, 0.1, 100)
BELIEFS = [
    Normal(np.array([0.0, 0.3]), np.array([0.5, 0.1])),
    Normal(np.array([0.0, 0.1, 0.12, -1.0]), np.array([1.0, 0.01, 0.03, 2.0])),
    Normal(np.array([0.2, 0.0, 0.1]), np.array([0.0, 1.0, 0.2])),
    Beta(np.array([0.0, 3.0, 400.0]), np.array([2.0, 9.0, 900.0])),
    Beta(np.array([0.0, 1.0]), np.array([300.0, 900.0])),
]


def tally_of(*groups):
    tally = RunningMeans(1, len(groups))
    for arm, outcomes in enumerate(groups):
        for outcome in outcomes:
            tally.add(arm, outcome)
    return tally


@pytest.mark.parametrize("belief", BELIEFS)
def test_thompson_probabilities_are_the_frequencies_of_its_draws(belief):
    many = type(belief)(*(np.tile(part, (200_000, 1)) for part in vars(belief).values()))
    winners = many.draw(np.random.default_rng(0)).argmax(axis=1)
    assert_allclose(thompson(belief, PLAIN), np.bincount(winners) / len(winners), atol=0.005)


@pytest.mark.parametrize("arms", [2, 4])
def test_what_arms_share_changes_no_probability(arms):
    mean, sd = np.linspace(0, 0.6, arms), np.linspace(0.3, 0.6, arms)
    joint = JointNormal(mean, np.diag(sd**2) + 50.0, np.random.default_rng(0))
    assert_allclose(joint.chance_best(), Normal(mean, sd).chance_best(), atol=1e-9 if arms == 2 else 0.03)
    assert_allclose(joint.sd, sd)


@pytest.mark.parametrize("policy", POLICIES)
def test_replications_do_not_affect_each_other(policy):
    mean, sd = np.random.default_rng(1).random((2, 5, 3))
    together = policy(Normal(mean, sd), PLAIN)
    assert_allclose(together, [policy(Normal(*one), PLAIN) for one in zip(mean, sd, strict=True)])
    assert_allclose(together.sum(axis=1), 1)


@pytest.mark.parametrize("policy", POLICIES)
def test_equal_outcomes_give_equal_chances(policy):
    assert_allclose(policy(tally_of([0.1] * 2, [0.1] * 3, [0.1] * 7).normal(), PLAIN), [[1 / 3] * 3])


def test_the_plain_rule_is_the_lectures():
    groups = [1.0, 3.0, 2.5], [2.4, 2.6, 2.5, 2.7]
    belief = tally_of(*groups).normal(plain=True)
    assert_allclose(belief.mean, [[np.mean(group) for group in groups]])
    assert_allclose(belief.sd, [[np.std(group, ddof=1) / len(group) ** 0.5 for group in groups]])
    assert ucb(belief, Tuning(0.5, 0, 7)).tolist() == [[0, 1]]
    assert ucb(belief, Tuning(1.0, 0, 7)).tolist() == [[1, 0]]


def test_two_equal_outcomes_are_not_certainty():
    tally = tally_of([0.0, 0.0], np.random.default_rng(2).normal(0.5, 1, 200))
    assert thompson(tally.normal(plain=True), PLAIN)[0, 0] < 1e-6
    assert thompson(tally.normal(), PLAIN)[0, 0] > 0.1


def test_epsilon_greedy_spreads_epsilon_over_all_arms():
    assert_allclose(epsilon_greedy(BELIEFS[1], Tuning(None, 0.2, 0)), [0.05, 0.05, 0.85, 0.05])


def test_exploration_sampling_never_gives_an_arm_more_than_half():
    chance = thompson(BELIEFS[1], PLAIN)
    assert_allclose(exploration(BELIEFS[1], PLAIN), chance * (1 - chance) / (1 - chance @ chance))
    assert_allclose(exploration(Normal(np.array([0, 0, 1e3]), np.ones(3)), PLAIN), [0.25, 0.25, 0.5], atol=1e-3)
