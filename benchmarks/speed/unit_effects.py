"""Learning each unit's own effect: `imse` beside `ace`, and the intervals beside stochtree's BCF."""

from functools import partial
from time import process_time

import numpy as np
import pandas as pd

import ace_py as ace
from ace_py.gp.linalg import one_thread
from benchmarks.markdown import mean_and_error, table
from benchmarks.real_data import ihdp, read

TITLE = "Each unit's own effect"
N, FILES = 200, range(5, 9)


def _timed(work, *arguments):
    start = process_time()
    result = work(*arguments)
    return process_time() - start, result


def _study(problem, method, n=N):
    ace.simulate(problem, "pool", methods=method, n=n, replications=1, seed=1, jobs=1)


def _designs():
    problems = list(map(ihdp, FILES))
    _study(problems[0], "imse", 20)  # Imports are not timed.
    by_ace, by_imse = np.mean([[_timed(_study, each, method)[0] for method in ("ace", "imse")] for each in problems], 0)
    return table(["`ace`", "`imse`", "Ratio"], [[f"{by_ace:.2f}", f"{by_imse:.2f}", f"{by_imse / by_ace:.1f}x"]])


def _ours(x, arm, y, rest):
    units = pd.DataFrame(np.vstack([x, rest])).add_prefix("x").assign(id=range(len(x) + len(rest)))
    study = ace.Study(ace.Design("pool"), pool=units, seed=1)
    study.add({"id": range(len(x)), "arm": np.where(arm, "treatment", "control"), "outcome": y})
    seconds, found = _timed(study.unit_effects)
    return seconds, found[["value", "lower", "upper"]].to_numpy()[len(x) :].T


def _bcf(draws, x, arm, y, rest):
    from stochtree import BCFModel

    def fit():
        model, general = BCFModel(), {"random_seed": 1, "num_threads": 1}
        model.sample(x, arm.astype(float), y, np.full(len(y), 0.5), num_gfr=10, num_mcmc=draws, general_params=general)
        effects = model.predict(rest, np.ones(len(rest)), np.full(len(rest), 0.5), terms="cate")
        return effects.mean(axis=1), *np.quantile(effects, [0.025, 0.975], axis=1)

    return _timed(fit)


def _randomised(number):
    """N random units with their arms and outcomes, the other units, and those units' true effects."""
    rng = np.random.default_rng(number)
    data = read(f"ihdp/replicate_{number:02d}.csv").sample(frac=1, random_state=rng)
    x, arm = data.drop(columns=["id", "y0", "y1", "mu0", "mu1"]).to_numpy(float), np.arange(N) % 2
    return (x[:N], arm, np.where(arm, data.y1[:N], data.y0[:N]), x[N:]), (data.mu1 - data.mu0).to_numpy()[N:]


def _intervals():
    models = {"ACE": _ours, "BCF, 100 draws": partial(_bcf, 100), "BCF, 1,000 draws": partial(_bcf, 1000)}
    results = {name: [] for name in models}
    _ours(*_randomised(1)[0])  # Imports are not timed.
    for study, truth in map(_randomised, FILES):
        for name, model in models.items():
            seconds, (value, lower, upper) = model(*study)
            covered = np.mean((lower <= truth) & (truth <= upper))
            results[name].append((seconds, np.mean((value - truth) ** 2) ** 0.5, covered))
    rows, ours = [], np.mean(results["ACE"], axis=0)[0]
    for name, each in results.items():
        seconds, pehe, covered = np.transpose(each)
        times = f"{seconds.mean():.3f}", f"{seconds.mean() / ours:.0f}x"
        rows.append([name, *times, mean_and_error(pehe, ".2f"), mean_and_error(100 * covered, ".0f")])
    return table(["Model", "Seconds", "Beside ACE", "Root PEHE", "Units covered, %"], rows)


def section():
    with one_thread():
        return (
            f"Times are CPU seconds on one thread, and means over IHDP files {FILES[0]} to {FILES[-1]}, which have 25 "
            f"covariates. The first table is for a whole study of {N} units from the pool of 747.\n\n{_designs()}\n\n"
            f"In the second, {N} units of each file are randomised. Each model is fitted to them, and gives the effect "
            "of each of the other units with a 95% interval. BCF is `stochtree`'s, untuned; 100 draws is its default. "
            f"The ± is the standard error over the files.\n\n{_intervals()}"
        )
