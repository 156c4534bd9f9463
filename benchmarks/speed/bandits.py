"""Bandit simulation beside MABWiser, and how its time grows with the horizon."""

from time import process_time

import ace_py as ace
from benchmarks.bandit_peer import MATCHES, UNITS, our_record, peer_regret, spaced_arms
from benchmarks.markdown import table

TITLE = "Bandits"
REPLICATIONS = 1000
PEER_REPLICATIONS = 2


def _seconds(function, *arguments, **settings):
    start = process_time()
    function(*arguments, **settings)
    return process_time() - start


def _beside_peer():
    for family, method, policy in MATCHES:
        for count in (2, 10):
            problem = spaced_arms(family, count)
            theirs = min(_seconds(peer_regret, problem, policy, seed) for seed in range(PEER_REPLICATIONS))
            ours = _seconds(our_record, problem, method, REPLICATIONS, floor=0) / REPLICATIONS
            microseconds = (f"{1e6 * seconds / UNITS:.{3 if seconds is ours else 0}f}" for seconds in (theirs, ours))
            yield family, count, method, policy, *microseconds, f"{theirs / ours:.0f}x"


def _horizons():
    def linear(n):
        settings = {"model": "linear", "better": "higher", "methods": "thompson", "replications": 1, "jobs": 1}
        ace.simulate("linear", "bandit", n=n, seed=1, **settings)

    runs = {
        "1,000 replications, 3 arms, no floor": lambda n: our_record(
            spaced_arms("gaussian", 3), "thompson", 1000, n, floor=0
        ),
        "100 replications, 3 arms, with the floor and AIPW": lambda n: ace.simulate(
            spaced_arms("gaussian", 3), "bandit", methods="thompson", n=n, replications=100, seed=1, jobs=1
        ),
        "One study, linear model, 5 covariates, with AIPW": linear,
    }
    for name, run in runs.items():
        run(50)
        short, long = _seconds(run, UNITS), _seconds(run, 10 * UNITS)
        yield name, f"{short:.2f}", f"{long:.2f}", f"{long / short:.1f}x"


def section():
    our_record(spaced_arms("gaussian", 2), "thompson", 2, floor=0)
    beside = ["Outcomes", "Arms", "Method", "MABWiser's", "MABWiser, µs", "ACE, µs", "Faster"]
    growth = ["Thompson sampling", "1,000 units, s", "10,000 units, s", "Ratio"]
    return (
        f"CPU time for one unit of one replication, in studies of {UNITS:,} units. ACE runs {REPLICATIONS:,} "
        "replications with `floor=0`, so it computes no probabilities or estimates. MABWiser runs one replication at "
        f"a time, and the faster of {PEER_REPLICATIONS} counts.\n\n"
        f"{table(beside, _beside_peer())}\n\n{table(growth, _horizons())}"
    )
