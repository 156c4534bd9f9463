"""What 2,000 historical controls gain, and what useless ones cost. The peer needs scikit-learn."""

from dataclasses import replace
from functools import partial

import numpy as np

import ace_py as ace
from ace_py.allocation.coin import generator
from ace_py.estimators.least_squares import ancova
from ace_py.inference.intervals import t_quantile
from benchmarks.hard_problems import KEPT_ASIDE, NOISE, hard_problems
from benchmarks.markdown import table

TITLE = "History"
REPLICATIONS, UNITS, CONTROLS, SEED = 40, 60, 2000, 1


def _controls(problem, rng):
    """Each column is shuffled by itself, so that no control is a copy of a unit in the study."""
    x = rng.permuted(problem.covariates(rng, CONTROLS), axis=0)
    return x, problem.means(x)[:, 0] + NOISE * rng.standard_normal(CONTROLS)


def _shifted(problem, draw, rng):
    x, y = _controls(problem, rng)
    return x + 0.5, 3 * y + 10


def _unrelated(problem, draw, rng):
    return _controls(draw(rng), rng)


def _noise(problem, draw, rng):
    return _controls(problem, rng)[0], rng.standard_normal(CONTROLS)


HISTORIES = {
    "None": None,
    "Of the same surface": lambda problem, draw, rng: _controls(problem, rng),
    "Covariates shifted by half a standard deviation, outcomes times 3 plus 10": _shifted,
    "Of an unrelated surface": _unrelated,
    "Pure noise": _noise,
}


def _study(problem, seed):
    """The error, the half-width and whether the interval covers."""
    found = ace.simulate(problem, "arrivals", methods="ace", n=UNITS, replications=1, seed=seed, jobs=1).records()[0]
    return found["bias"], found["half_width"], found["coverage"]


def _procova(problem, seed):
    """On the same units, controls and noise: half are treated at random, and ANCOVA adjusts for a boosted score."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    world = problem.world(generator(seed, 0, "world"), ace.Design("arrivals"), UNITS)
    boosted = HistGradientBoostingRegressor(max_depth=3, max_iter=150).fit(world.history.x, world.history.y)
    arms = np.random.default_rng(seed).permutation(UNITS) % 2
    score, y = boosted.predict(world.units.x)[:, None], world.outcomes[np.arange(UNITS), arms]
    (value,), (variance,), df = ancova(score, arms, y, np.array([[-1.0, 1.0]]))
    error, reach = value - np.diff(world.means).mean(), variance**0.5 * t_quantile(df, 0.95)[0]
    return error, reach, abs(error) <= reach


def _ratio(values, base):
    ratio = values.mean() / base.mean()
    return ratio, (values - ratio * base).std(ddof=1) / base.mean() / len(base) ** 0.5


def _surface(seed):
    """Each row's study of one surface. The problems take turns."""
    problems = list(hard_problems(KEPT_ASIDE).values())
    draw = problems[seed % len(problems)].draw
    problem = draw(np.random.default_rng([SEED, seed]))
    given = [replace(problem, history=make and partial(make, problem, draw)) for make in HISTORIES.values()]
    return [*(_study(each, seed) for each in given), _procova(given[1], seed)]


def section():
    studies = np.array([_surface(seed) for seed in range(6 * REPLICATIONS)], float)
    found = dict(zip((*HISTORIES, "PROCOVA"), studies.swapaxes(0, 1), strict=True))
    rows, (base_error, base_reach, _) = [], np.transpose(found["None"])
    for name, results in found.items():
        error, reach, covered = np.transpose(results)
        (squared, squared_se), width = _ratio(error**2, base_error**2), _ratio(reach, base_reach)
        rmse = f"{squared**0.5:.2f} ± {squared_se / 2 / squared**0.5:.2f}"
        coverage = f"{covered.mean():.1%} ± {100 * covered.std() / len(covered) ** 0.5:.1f}"
        figures = f"{np.sqrt(np.mean(error**2)):.3f}", rmse, f"{reach.mean():.3f}", "{:.2f} ± {:.2f}".format(*width)
        rows.append([name, *figures, coverage])
    return (
        f"Each study assigns {UNITS} arrivals with the defaults, after a history of {CONTROLS:,} controls. The "
        "problems are the six of `benchmarks/hard_problems.py` that were kept aside, with "
        f"{REPLICATIONS} surfaces each, so a row has {len(studies)} studies. Rows share their units and noise. Ratios "
        "are to the first row, ± one "
        "Monte Carlo standard error. PROCOVA has the history of the same surface: it treats half the units at random, "
        "and adjusts by ANCOVA for a score from scikit-learn's gradient boosting (150 trees of depth 3).\n\n"
        + table(["History", "RMSE", "Ratio", "Half-width", "Ratio", "Coverage"], rows)
    )
