"""Bandits: the intervals after Thompson sampling, and the regret beside MABWiser's."""

import numpy as np

import ace_py as ace
from ace_py.data.analysis_set import analysis_set
from ace_py.estimators.registry import AIPW
from ace_py.inference.means import Fit
from ace_py.simulation.bandits import play
from ace_py.simulation.problems import Arms
from ace_py.simulation.results import mean_with_error
from ace_py.simulation.setup import design_for
from benchmarks.markdown import table
from benchmarks.peers import BANDIT_UNITS, MATCHES, our_regret, peer_regret, spaced_arms
from benchmarks.runner import coverage_error, section, simulated, sized

REPLICATIONS = sized(1000)


class SkewedArms(Arms):
    """Like revenue: seven outcomes in ten are zero, and the rest log-normal."""

    def draw(self, rng, arms):
        return self.values[arms] * (rng.random(len(arms)) < 0.3) * rng.lognormal(-0.5, 1.0, len(arms)) / 0.3


CASES = (
    ("Equal: 0, 0, 0", ace.gaussian_arms([0, 0, 0]), 1000),
    ("Close: 0, 0.1, 0.2", ace.gaussian_arms([0, 0.1, 0.2]), 1000),
    ("A clear winner: 0, 0, 1", ace.gaussian_arms([0, 0, 1]), 1000),
    ("Ten arms: 0 to 0.5", ace.gaussian_arms(np.linspace(0, 0.5, 10)), 1000),
    ("Equal: 0, 0, 0", ace.gaussian_arms([0, 0, 0]), 60),
    ("Skewed, 70% zeros: 1, 1", SkewedArms(**vars(ace.gaussian_arms([1, 1]))), 1000),
    ("Binary, equal: 0.05, 0.05", ace.bernoulli_arms([0.05, 0.05]), 1000),
    ("Binary, close: 0.45, 0.5", ace.bernoulli_arms([0.45, 0.5]), 1000),
    ("Binary, a clear winner: 0.1, 0.3", ace.bernoulli_arms([0.1, 0.3]), 1000),
)


def _without_covariates(name, problem, n):
    design, count = design_for(problem, "bandit"), len(problem.arms)
    plays = play(problem, design, n, 1, range(REPLICATIONS))
    targets = np.vstack([np.eye(count), design.contrast_matrix])
    truth, covered, naive = targets @ problem.values, [], []
    for index, (arms, outcomes) in enumerate(zip(plays.arms.T, plays.outcomes.T, strict=True)):
        found = Fit.of(AIPW, analysis_set(design, plays.data(design, index, n))).linear(targets, 0.95)[0]
        covered.append((found.lower <= truth) & (truth <= found.upper))
        groups = [outcomes[arms == arm] for arm in range(count)]
        means, variances = np.array([(group.mean(), group.var(ddof=1) / len(group)) for group in groups]).T
        naive.append(np.abs(targets @ means - truth) <= 1.96 * np.sqrt(targets**2 @ variances))
    lowest = [part.min() for hits in (covered, naive) for part in np.split(np.mean(hits, axis=0), [count])]
    return name, n, *(f"{share:.1%}" for share in lowest)


@section("bandits", "Intervals after a bandit")
def intervals():
    plain = ["Means", "Units", "AIPW, arms", "AIPW, contrasts", "Plain, arms", "Plain, contrasts"]
    return (
        f"This is the coverage after Thompson sampling with the defaults and no covariates, over {REPLICATIONS:,} "
        f"replications (± {coverage_error(REPLICATIONS)} points). Each cell is the lowest among the arms, or among the "
        "contrasts with the first arm. Plain intervals are those of the sample means. Gaussian outcomes have an sd of "
        "1.\n\n" + table(plain, (_without_covariates(*case) for case in CASES))
    )


@section("contextual", "Intervals after a bandit with covariates")
def contextual():
    replications, rows = sized(200), []
    settings = {"better": "higher", "estimators": ["aipw", "difference"], "replications": replications}
    for problem, model in ((each, model) for each in ("subgroup", "interactions") for model in ("linear", "joint")):
        records = simulated(problem, "bandit", methods="thompson", model=model, **settings).records()
        rows.append([problem, model, *(f"{record['coverage']:.1%}" for record in records)])
    return (
        f"This is the coverage after Thompson sampling of 100 units, over {replications} replications "
        f"(± {coverage_error(replications)} points at 95%).\n\n"
        + table(["Problem", "Model", "AIPW", "Difference in means"], rows)
    )


FLOORED_REPLICATIONS, PEER_REPLICATIONS, LINTS_REPLICATIONS = sized(200), sized(100), sized(40)


def _regrets(family, count, method, policy):
    problem, seeds = spaced_arms(family, count), range(LINTS_REPLICATIONS if policy == "LinTS" else PEER_REPLICATIONS)
    theirs = mean_with_error("regret", [peer_regret(problem, policy, seed) for seed in seeds])
    for alpha in (None, 0.5) if policy == "LinTS" else (None,):
        ours = our_regret(problem, method, REPLICATIONS, floor=0, alpha=alpha)
        floored = our_regret(problem, method, FLOORED_REPLICATIONS, alpha=alpha)
        peer, bare, default = (f"{each['regret']:.1f} ± {each['regret_se']:.1f}" for each in (theirs, ours, floored))
        name = method if alpha is None else f"{method}, alpha={alpha}"
        yield family, count, name, policy, peer, bare, default


@section("regret", "Bandit regret")
def regret():
    cases = [(family, count, method, policy) for family, method, policy in MATCHES for count in (2, 10)]
    header = ["Outcomes", "Arms", "Method", "MABWiser's", "MABWiser", "ACE, no floor", "ACE, with floor"]
    return (
        f"Regret after {BANDIT_UNITS:,} units, over "
        f"{PEER_REPLICATIONS} replications for MABWiser "
        f"({LINTS_REPLICATIONS} for LinTS), {REPLICATIONS:,} without our floor and {FLOORED_REPLICATIONS} with it. "
        "Means are evenly spaced: 0.3 to 0.5 for Bernoulli arms, and 0 to 0.5 with an sd of 1 for Gaussian ones. "
        "LinTS and UCB1 assume that sd, and ACE estimates it.\n\n"
        "MABWiser has no Gaussian Thompson sampling, so LinTS on a constant stands in. In version 2.7.4 it gives all "
        "arms the same random number, and so explores less than Thompson sampling, much as a smaller `alpha` does.\n\n"
        + table(header, [row for case in cases for row in _regrets(*case)])
    )
