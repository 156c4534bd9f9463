"""MABWiser's policies on our problems, with our warm-up of two units for each arm."""

import numpy as np

import ace_py as ace

UNITS = 1000
MATCHES = (
    ("bernoulli", "thompson", "ThompsonSampling"),
    ("bernoulli", "ucb", "UCB1"),
    ("bernoulli", "epsilon-greedy", "EpsilonGreedy"),
    ("gaussian", "thompson", "LinTS"),
    ("gaussian", "ucb", "UCB1"),
    ("gaussian", "epsilon-greedy", "EpsilonGreedy"),
)
"""MABWiser's only Gaussian Thompson sampling is LinTS, here on a constant. It and UCB1 assume the true sd of 1."""


def spaced_arms(family, count):
    if family == "gaussian":
        return ace.gaussian_arms(np.linspace(0, 0.5, count))
    return ace.bernoulli_arms(np.linspace(0.3, 0.5, count))


def peer_regret(problem, policy, seed):
    """One replication's regret."""
    from mabwiser.mab import MAB, LearningPolicy

    rng, arms = np.random.default_rng(seed), np.arange(len(problem.arms))
    outcomes = np.column_stack([problem.draw(rng, np.full(UNITS, arm)) for arm in arms])
    settings = {"epsilon": 0.1} if policy == "EpsilonGreedy" else {}
    bandit = MAB(arms.tolist(), getattr(LearningPolicy, policy)(**settings), seed=seed + 10**6)
    chosen = np.tile(arms, 2).tolist()
    context = np.ones((1, 1)) if policy == "LinTS" else None
    first = outcomes[np.arange(len(chosen)), chosen]
    bandit.fit(chosen, first, None if context is None else context.repeat(len(chosen), axis=0))
    for unit in range(len(chosen), UNITS):
        chosen.append(arm := bandit.predict(context))
        bandit.partial_fit([arm], [outcomes[unit, arm]], context)
    return (problem.values.max() - problem.values)[chosen].sum()


def our_record(problem, method, replications, n=UNITS, **settings):
    """The regret figures alone, with no estimates."""
    options = {"n": n, "replications": replications, "estimators": [], "seed": 1, "jobs": 1}
    return ace.simulate(problem, "bandit", methods=method, **options, **settings).records()[0]
