"""The models of the outcome: each unit's own effect, another model in place of ours, and what the shortcuts cost."""

from dataclasses import dataclass, replace
from unittest.mock import patch

import numpy as np

import ace_py as ace
from ace_py.allocation import acquisitions, cache
from ace_py.estimators import model
from ace_py.gp.inference import Inference
from ace_py.gp.low_rank import LowRankInference
from ace_py.gp.prior import Sample
from ace_py.gp.process import Target
from ace_py.inference.effects import estimates
from ace_py.simulation.catalogue import named_problem
from ace_py.simulation.loop import world_for
from ace_py.simulation.problems import TableProblem
from benchmarks.engines import running_engine
from benchmarks.hard_problems import rare_responders
from benchmarks.markdown import table
from benchmarks.peers import bcf, r_numbers
from benchmarks.real_data import ihdp
from benchmarks.runner import coverage_error, scratch, section, simulated, sized

FILES, SIZES, SPLITS = range(1, sized(9)), sized((100, 200), (20, 30)), sized(5)
FOREST = """
for (file in commandArgs(TRUE)) {
  d <- as.matrix(read.csv(file, header = FALSE))
  seen <- !is.na(d[, 1])
  x <- d[, -(1:2)]
  fit <- grf::causal_forest(x[seen, ], d[seen, 1], d[seen, 2], W.hat = 0.5, num.trees = 500, num.threads = 1, seed = 1)
  cat(predict(fit, x[!seen, ], num.threads = 1)$predictions, "")
}
"""


@dataclass(frozen=True)
class Halved(TableProblem):
    """Half the units are the pool, and the other half the population."""

    def world(self, rng, design, n):
        whole = super().world(rng, design, n)
        pool, rest = slice(len(whole.units) // 2), slice(len(whole.units) // 2, None)
        halves = {"units": whole.units.take(pool), "means": whole.means[pool], "outcomes": whole.outcomes[pool]}
        return replace(whole, **halves, population=whole.units.take(rest), population_means=whole.means[rest])


def _forests(studies):
    with scratch() as folder:
        files = [f"{folder}/{index}.csv" for index in range(len(studies))]
        for file, (x, arm, y, test) in zip(files, studies, strict=True):
            unseen = np.column_stack([np.full((len(test), 2), np.nan), test])
            np.savetxt(file, np.vstack([np.column_stack([y, arm, x]), unseen]), delimiter=",")
        return np.reshape(r_numbers(FOREST, *files), (len(studies), -1))


def _ihdp():
    ours, studies, truths = [], [], []
    for number in FILES:
        problem = Halved(**vars(ihdp(number)))
        settings = {"n": SIZES[-1], "looks": SIZES, "replications": SPLITS, "seed": number}
        (run,) = simulated(problem, "pool", methods="imse", metrics="pehe", **settings).runs
        for index, result in enumerate(run.results):
            world = world_for(problem, run.design, SIZES[-1], number, index)
            for look in result.looks:
                rows, arm = result.rows[: look.n], result.arms[: look.n]
                ours.append(look.metrics["pehe"][0])
                studies.append((world.units.x[rows], arm, world.outcomes[rows, arm], world.population.x))
                truths.append(world.population_means @ [-1, 1])
    peers = {
        "grf's causal forest": _forests(studies),
        "stochtree's BCF": [bcf(*study).mean(axis=1) for study in studies],
    }
    errors = {"ACE": ours} | {
        name: np.mean(np.subtract(each, truths) ** 2, axis=1) ** 0.5 for name, each in peers.items()
    }
    rows = []
    for name, each in errors.items():
        by_file = np.reshape(each, (len(FILES), SPLITS, len(SIZES)))
        error = np.sqrt(by_file.var(axis=1, ddof=1).mean(axis=0) / (len(FILES) * SPLITS))
        rows.append([name, *(f"{a:.2f} ± {b:.2f}" for a, b in zip(by_file.mean(axis=(0, 1)), error, strict=True))])
    return table(["Model", *(f"n = {n}" for n in SIZES)], rows)


def responders_covered(study):
    found, responds = study.unit_effects, study.true_effects > 0.5
    return np.mean(((found.lower <= 1) & (found.upper >= 1))[responds])


@section("units", "Each unit's own effect")
def unit_effects():
    replications, names = sized(200), ("unit_coverage", "responders_covered")
    settings = {"n": 100, "looks": [40], "replications": replications, "metrics": [names[0], responders_covered]}
    rare = [
        [found["n"], *(f"{100 * found[name]:.1f} ± {100 * found[f'{name}_se']:.1f}" for name in names)]
        for found in simulated(rare_responders(), "arrivals", **settings).records()
    ]
    return (
        f"This is the root mean squared error of the units' effects on IHDP files {FILES[0]} to {FILES[-1]}. "
        f"Each file is split at random {SPLITS} times, into a pool and a population of "
        'equal size. `method="imse"` chooses from the pool, and all three models are fitted to the same outcomes. '
        "The forest has 500 trees and BCF keeps 100 draws; neither is tuned.\n\n"
        f"{_ihdp()}\n\n"
        "In the next problem a fifth of the units have an effect of 1, the rest have none, and the noise is 0.3. The "
        f"table gives the share of the 95% intervals that hold their unit's effect, over {replications} replications."
        "\n\n" + table(["Units", "All units covered, %", "Responders covered, %"], rare)
    )


DRAWS, TREES = 300, 50


def bart(x, arm, y, seed):
    from stochtree import BARTModel

    fitted = BARTModel()
    fitted.sample(
        np.column_stack([x, arm]),
        y,
        num_gfr=10,
        num_burnin=50,
        num_mcmc=DRAWS,
        general_params={"random_seed": seed, "num_threads": 1},
        mean_forest_params={"num_trees": TREES, "min_samples_leaf": 2},
    )

    def predict(new):
        under = [np.column_stack([new, np.full(len(new), arm)]) for arm in (0, 1)]
        return np.array([fitted.predict(each, terms="y_hat") for each in under]).T

    return predict


@section("bart", "Another model: BART")
def another_model():
    replications, n, batch = sized(30), 60, 10
    problem = replace(named_problem("stepped"), pool_size=200)
    options = {"n": n, "batch": batch, "replications": replications, "metrics": "pehe", "jobs": 1}
    rows = [
        [
            name,
            f"`{found['method']}`",
            f"{found['rmse']:.3f} ± {found['rmse_se']:.3f}",
            f"{found['pehe']:.3f}",
            f"{found['coverage']:.0%}",
        ]
        for name, each in (("BART", ace.DrawsModel(bart)), ("The default", "joint"))
        for found in simulated(problem, "pool", model=each, methods=("ace", "random"), **options).records()
    ]
    return (
        f"`stochtree`'s BART, with {TREES} trees and {DRAWS} draws, is passed as an `ace.DrawsModel`. It gives both "
        f"the scores and the estimate. Each row is {replications} studies of {n} units, in batches of {batch}, "
        "from a pool of 200 on the problem `stepped`. The coverage's Monte Carlo error is "
        f"{coverage_error(replications)} points.\n\n"
        + table(["Model", "Method", "RMSE", "Root PEHE", "Coverage"], rows)
    )


POOL, SHORTLIST, OUTCOMES, BATCH = sized(20_000, 1500), sized(5_000, 400), 100, sized(20)


def _exact():
    return patch.object(cache, "SCORING_POINTS", 2 * POOL), patch.object(model, "VARIANCE_POINTS", 2 * POOL)


def _engine(columns, noise):
    return running_engine(ace.Design("pool", floor=0), POOL, columns, OUTCOMES, noise)


def _se(engine):
    return estimates(engine.design, engine.data)[0].se


def _drop(columns, noise, decisions):
    """The fall in the estimand's exact variance from these choices, and the same from exact choices."""
    drops = []
    for replay in (decisions, [None] * BATCH):
        engine = _engine(columns, noise)
        posterior = engine.proposals()[0].ranking.posterior
        before = posterior.target_variance[0]
        for decision in replay:
            engine.data.enrol(*(decision or engine.propose())[:3])
        engine.propose()
        drops.append(before - posterior.target_variance[0])
    return drops[0] / drops[1]


@section("large", "Large pools")
def large_pools():
    rows = []
    for columns, noise in ((2, 0.0), (2, 0.3), (10, 0.0), (10, 0.3), (25, 0.3)):
        with patch.object(acquisitions, "CACHE_SIZE", 2 * 256 * SHORTLIST):
            engine = _engine(columns, noise)
            se = _se(engine)
            decisions = [engine.decide() for _ in range(BATCH)]
        scores, variance = _exact()
        with scores, variance:
            ratio, kept = se / _se(_engine(columns, noise)), _drop(columns, noise, decisions)
        rows.append([columns, noise, f"{kept:.1%}", f"{ratio:.3f}"])
    return (
        f"A pool of {POOL:,} is its own population, with {OUTCOMES} outcomes known. A "
        f"batch of {BATCH} is chosen through "
        f"representative points and a shortlist forced down to {SHORTLIST:,}, "
        "and again from exact sums over everyone.\n\n"
        + table(
            ["Covariates", "Noise", "Share of the exact batch's drop in variance", "Standard error / exact"],
            rows,
        )
    )


LONG = sized(5000, 200)


def _beside_exact(columns, noise):
    rng = np.random.default_rng(columns)
    x, arm = rng.normal(size=(LONG, columns)), rng.integers(2, size=LONG)
    first, second, last = x[:, 0], x[:, 1], x[:, -1]
    effect = 1 + np.tanh(2 * second) / 2
    y = np.sin(first) + first * last / 2 + (last > 0.5) + arm * effect + noise * rng.normal(size=LONG)
    sample, target = Sample(x, arm, y, 2), Target(x, np.full(LONG, 1 / LONG), np.array([[-1.0, 1]]))
    fits = [each(ace.JointGP(), sample) for each in (Inference, LowRankInference)]
    exact, low = (fit.estimand(target, target) for fit in fits)
    pehe = [np.sqrt(np.mean((fit.process.mean(x, target.contrasts)[0] - effect) ** 2)) for fit in fits]
    moved = abs(low.value - exact.value)[0] / exact.variance[0] ** 0.5
    return (
        columns,
        noise,
        f"{moved:.2f}",
        f"{np.sqrt(low.variance / exact.variance)[0]:.3f}",
        f"{pehe[1] / pehe[0]:.2f}",
    )


@section("low_rank", "Long studies")
def long_studies():
    return (
        f"One randomised study of {LONG:,} units in each row is analysed with the "
        "low-rank posterior and with the exact "
        "one, at the same hyperparameters. The outcome has a curve, a step and an interaction, and the effect varies. "
        "An estimate that moves by d standard errors has about sqrt(1 + d^2) times the RMSE.\n\n"
        + table(
            ["Covariates", "Noise", "Move, in standard errors", "Standard error / exact", "Root PEHE / exact"],
            [_beside_exact(*case) for case in ((2, 0.1), (10, 0.3), (40, 1.0))],
        )
    )
