"""Bandits' regret beside MABWiser's, and what the floor costs."""

from ace_py.simulation.results import mean_with_error
from benchmarks.bandit_peer import MATCHES, UNITS, our_record, peer_regret, spaced_arms
from benchmarks.markdown import table

TITLE = "Bandit regret"
REPLICATIONS = 1000
FLOORED_REPLICATIONS = 200
PEER_REPLICATIONS = 100
LINTS_REPLICATIONS = 40


def _rows(family, count, method, policy):
    problem, seeds = spaced_arms(family, count), range(LINTS_REPLICATIONS if policy == "LinTS" else PEER_REPLICATIONS)
    theirs = mean_with_error("regret", [peer_regret(problem, policy, seed) for seed in seeds])
    for alpha in (None, 0.5) if policy == "LinTS" else (None,):
        ours = our_record(problem, method, REPLICATIONS, floor=0, alpha=alpha)
        floored = our_record(problem, method, FLOORED_REPLICATIONS, alpha=alpha)
        peer, bare, default = (f"{each['regret']:.1f} ± {each['regret_se']:.1f}" for each in (theirs, ours, floored))
        name = method if alpha is None else f"{method}, alpha={alpha}"
        yield family, count, name, policy, peer, bare, default


def section():
    cases = [(family, count, method, policy) for family, method, policy in MATCHES for count in (2, 5, 10)]
    header = ["Outcomes", "Arms", "Method", "MABWiser's", "MABWiser", "ACE, no floor", "ACE, with floor"]
    return (
        f"Regret after {UNITS:,} units, ± its Monte Carlo error, over {PEER_REPLICATIONS} replications for MABWiser "
        f"({LINTS_REPLICATIONS} for LinTS), {REPLICATIONS:,} without our floor and {FLOORED_REPLICATIONS} with it. "
        "Means are evenly spaced: 0.3 to 0.5 for Bernoulli arms, and 0 to 0.5 with an sd of 1 for Gaussian ones. "
        "LinTS and UCB1 assume that sd, and ACE estimates it.\n\n"
        "MABWiser has no Gaussian Thompson sampling, so LinTS on a constant stands in. In version 2.7.4 it gives all "
        "arms the same random number, and so explores less than Thompson sampling, much as a smaller `alpha` does.\n\n"
        + table(header, [row for case in cases for row in _rows(*case)])
    )
