"""Other software on our problems: R in a process of its own, MABWiser and stochtree."""

import os
import subprocess
from pathlib import Path

import click
import numpy as np

import ace_py as ace
from benchmarks.runner import ROOT, simulated, sized
from validation.oracles import FUNCTIONS

RSCRIPT = ROOT / ".renv" / "bin" / "Rscript"
PREAMBLE = """
for (file in Sys.glob(c("r_reference/*.R", "validation/r/*.R"))) source(file)
invisible(loadNamespace("DiceKriging"))
seconds <- function(work) sum(system.time(work)[c("user.self", "sys.self")])
"""


def r_numbers(code: str, *arguments: object) -> list[float]:
    """The numbers that `code` prints on one thread. `seconds(work)` gives it CPU time, and commandArgs the rest."""
    if not RSCRIPT.exists():
        raise click.ClickException("This section needs R. Build it with `make .renv/.created`.")
    threads = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    command = [RSCRIPT, "-", *map(str, arguments)]
    done = subprocess.run(
        command,
        input=PREAMBLE + code,
        cwd=ROOT,
        env=os.environ | threads,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return list(map(float, done.stdout.split()))


def authors_script():
    if "ACE_AUTHORS_DIR" not in os.environ:
        raise click.ClickException("Set ACE_AUTHORS_DIR to a checkout of github.com/difan1996/Causal-design.")
    return Path(os.environ["ACE_AUTHORS_DIR"], "Simulation.R").resolve()


def authors_seconds(case, replications):
    """The mean CPU time of one replication by the authors' unmodified function for this case."""
    given = vars(case) | sized({}, {"n": case.warmup + 2})
    fields = ", ".join(f"{name} = {value!r}" for name, value in given.items() if name != "seed")
    code = f"""
        given <- commandArgs(TRUE)
        population <- unname(as.matrix(read.csv("ace_py/paper/data/test_points.csv")))
        once <- function(seed) seconds(run_script(given[1], given[2], list({fields}, seed = seed), population))
        cat(mean(sapply(seq_len({replications}), once)))
    """
    return r_numbers(code, authors_script(), FUNCTIONS[case.scenario, case.method])[0]


def bcf(x, arm, y, test):
    """Draws (units, draws) of the `test` units' effects, by stochtree's Bayesian causal forest."""
    from stochtree import BCFModel

    model, general = BCFModel(), {"random_seed": 1, "num_threads": 1}
    model.sample(x, arm.astype(float), y, np.full(len(y), 0.5), num_gfr=10, num_mcmc=100, general_params=general)
    return model.predict(test, np.ones(len(test)), np.full(len(test), 0.5), terms="cate")


BANDIT_UNITS = sized(1000, 40)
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
    """One replication's regret, with our warm-up of two units for each arm."""
    from mabwiser.mab import MAB, LearningPolicy

    rng, arms = np.random.default_rng(seed), np.arange(len(problem.arms))
    outcomes = np.column_stack([problem.draw(rng, np.full(BANDIT_UNITS, arm)) for arm in arms])
    settings = {"epsilon": 0.1} if policy == "EpsilonGreedy" else {}
    bandit = MAB(arms.tolist(), getattr(LearningPolicy, policy)(**settings), seed=seed + 10**6)
    chosen = np.tile(arms, 2).tolist()
    context = np.ones((1, 1)) if policy == "LinTS" else None
    first = outcomes[np.arange(len(chosen)), chosen]
    bandit.fit(chosen, first, None if context is None else context.repeat(len(chosen), axis=0))
    for unit in range(len(chosen), BANDIT_UNITS):
        chosen.append(arm := bandit.predict(context))
        bandit.partial_fit([arm], [outcomes[unit, arm]], context)
    return (problem.values.max() - problem.values)[chosen].sum()


def our_regret(problem, method, replications, n=BANDIT_UNITS, **settings):
    """The regret figures alone, with no estimates."""
    options = {"n": n, "replications": replications, "estimators": [], "jobs": 1}
    return simulated(problem, "bandit", methods=method, **options, **settings).records()[0]
