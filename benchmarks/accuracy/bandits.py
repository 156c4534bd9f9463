"""Coverage after Thompson sampling: the default intervals beside those of plain means."""

import numpy as np

import ace_py as ace
from ace_py.estimators.bandit import AipwScores
from ace_py.simulation.bandits import play
from ace_py.simulation.problems import Arms
from ace_py.simulation.setup import design_for
from benchmarks.markdown import table

TITLE = "Intervals after a bandit"
REPLICATIONS = 1000
CONTEXTUAL_REPLICATIONS = 200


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
        found = AipwScores(design, plays.data(design, index, n)).intervals(targets, 0.95)[0]
        covered.append((found.lower <= truth) & (truth <= found.upper))
        groups = [outcomes[arms == arm] for arm in range(count)]
        means, variances = np.array([(group.mean(), group.var(ddof=1) / len(group)) for group in groups]).T
        naive.append(np.abs(targets @ means - truth) <= 1.96 * np.sqrt(targets**2 @ variances))
    lowest = [part.min() for hits in (covered, naive) for part in np.split(np.mean(hits, axis=0), [count])]
    return name, n, *(f"{share:.1%}" for share in lowest)


def _with_covariates(problem, model):
    settings = {"better": "higher", "model": model, "estimators": ["aipw", "difference"], "seed": 1, "jobs": 1}
    simulation = ace.simulate(problem, "bandit", methods="thompson", replications=CONTEXTUAL_REPLICATIONS, **settings)
    ours, naive = (record["coverage"] for record in simulation.records())
    return problem, model, f"{ours:.1%}", f"{naive:.1%}"


def section():
    plain = ["Means", "Units", "AIPW, arms", "AIPW, contrasts", "Plain, arms", "Plain, contrasts"]
    contextual = [
        _with_covariates(name, model) for name in ("subgroup", "interactions") for model in ("linear", "joint")
    ]
    return (
        f"Coverage of 95% intervals after Thompson sampling with the defaults, over {REPLICATIONS:,} replications "
        "(Monte Carlo error 0.7 points). Each cell is the lowest among the arms, or among the contrasts with the "
        "first arm. Gaussian outcomes have an sd of 1.\n\n"
        f"{table(plain, (_without_covariates(*case) for case in CASES))}\n\n"
        f"With covariates, 100 units and {CONTEXTUAL_REPLICATIONS} replications (error 1.5 points):\n\n"
        + table(["Problem", "Model", "AIPW", "Difference in means"], contextual)
    )
