"""Each unit's own effect: its error beside causal forests, and its interval among rare responders."""

import tempfile
from dataclasses import dataclass, replace

import numpy as np

import ace_py as ace
from ace_py.simulation.loop import world_for
from ace_py.simulation.problems import TableProblem
from benchmarks.hard_problems import rare_responders
from benchmarks.markdown import table
from benchmarks.r_peer import r_numbers
from benchmarks.real_data import ihdp

TITLE = "Each unit's own effect"
FILES, SIZES, SPLITS, REPLICATIONS = range(1, 9), (100, 200), 5, 200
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


def _bcf(x, arm, y, test):
    from stochtree import BCFModel

    model, even = BCFModel(), np.full(len(y), 0.5)
    model.sample(
        x, arm.astype(float), y, even, num_gfr=10, num_mcmc=100, general_params={"random_seed": 1, "num_threads": 1}
    )
    return model.predict(test, np.ones(len(test)), np.full(len(test), 0.5), type="mean", terms="cate")


def _forests(studies):
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{index}.csv" for index in range(len(studies))]
        for file, (x, arm, y, test) in zip(files, studies, strict=True):
            unseen = np.column_stack([np.full((len(test), 2), np.nan), test])
            np.savetxt(file, np.vstack([np.column_stack([y, arm, x]), unseen]), delimiter=",")
        return np.reshape(r_numbers(FOREST, *files), (len(studies), -1))


def _ihdp():
    ours, studies, truths = [], [], []
    for number in FILES:
        problem = Halved(**vars(ihdp(number)))
        settings = {"n": SIZES[-1], "looks": SIZES, "replications": SPLITS, "seed": number, "jobs": 1}
        (run,) = ace.simulate(problem, "pool", methods="imse", metrics="pehe", **settings).runs
        for index, result in enumerate(run.results):
            world = world_for(problem, run.design, SIZES[-1], number, index)
            for look in result.looks:
                rows, arm = result.rows[: look.n], result.arms[: look.n]
                ours.append(look.metrics["pehe"][0])
                studies.append((world.units.x[rows], arm, world.outcomes[rows, arm], world.population.x))
                truths.append(world.population_means @ [-1, 1])
    peers = {"grf's causal forest": _forests(studies), "stochtree's BCF": [_bcf(*study) for study in studies]}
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


def _rare():
    settings = {"n": 100, "looks": [40], "replications": REPLICATIONS, "seed": 1, "jobs": 1}
    metrics = ["unit_coverage", responders_covered]
    records = ace.simulate(rare_responders(), "arrivals", methods=None, metrics=metrics, **settings).records()
    names = ("unit_coverage", "responders_covered")
    rows = [[r["n"], *(f"{100 * r[name]:.1f} ± {100 * r[f'{name}_se']:.1f}" for name in names)] for r in records]
    return table(["Units", "All units covered, %", "Responders covered, %"], rows)


def section():
    return (
        f"This is the root mean squared error of the units' effects on IHDP files {FILES[0]} to {FILES[-1]}, ± one "
        f"Monte Carlo standard error. Each file is split at random {SPLITS} times, into a pool and a population of "
        'equal size. `method="imse"` chooses from the pool, and all three models are fitted to the same outcomes. '
        "The forest has 500 trees and BCF keeps 100 draws; neither is tuned.\n\n"
        f"{_ihdp()}\n\n"
        "In the next problem a fifth of the units have an effect of 1, the rest have none, and the noise is 0.3. The "
        f"table gives the share of the 95% intervals that hold their unit's effect, over {REPLICATIONS} replications."
        f"\n\n{_rare()}"
    )
