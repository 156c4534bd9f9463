"""The defaults on the harder problems, beside trialists' designs with twice as many units."""

import numpy as np

import ace_py as ace
from ace_py.simulation.loop import world_for
from benchmarks.hard_problems import KEPT_ASIDE, KINDS, TABLES, hard_problem
from benchmarks.markdown import mean_and_error, table

TITLE = "Steps, curves and interactions among 60 covariates"
N, REPLICATIONS = 100, 80


def studies(kind, method, n, **settings):
    """Each study of this kind, on both tables, as its world and its result. All designs meet the same surfaces."""
    for seed, name in enumerate(TABLES, 10 * list(KINDS).index(kind)):
        problem = hard_problem(name, kind)
        (run,) = ace.simulate(
            problem, "arrivals", methods=method, n=n, replications=REPLICATIONS, seed=seed, jobs=1, **settings
        ).runs
        for index, result in enumerate(run.results):
            yield world_for(problem, run.design, n, seed, index), result


def _error(result):
    (look,) = result.looks
    return next(iter(look.effects.values()))[0].value - look.truth[0]


def _lasso_error(world, result):
    """The arms' difference in what a cross-validated lasso leaves, with the arm itself unpenalised."""
    from sklearn.linear_model import LassoCV

    treated, x, y = result.arms == 1, world.units.x[result.rows], world.outcomes[result.rows, result.arms]
    both = np.column_stack([x, y])
    within = both - np.where(treated[:, None], both[treated].mean(axis=0), both[~treated].mean(axis=0))
    left = y - x @ LassoCV(alphas=15, eps=0.03, cv=5).fit(within[:, :-1], within[:, -1]).coef_
    return left[treated].mean() - left[~treated].mean() - result.looks[0].truth[0]


def _rmse(errors):
    squares = np.square(errors)
    return mean_and_error(squares.mean() ** 0.5 / 2 + squares / (2 * squares.mean() ** 0.5), ".3f")


def _ours():
    found = {}
    for kind in KEPT_ASIDE:
        results = [result for _, result in studies(kind, "ace", N, metrics=["pehe", "unit_coverage"])]
        found[kind] = [
            (
                _error(result),
                (effect := result.looks[0].effects["model"][0]).lower <= result.looks[0].truth[0] <= effect.upper,
                *(values[0] for values in result.looks[0].metrics.values()),
            )
            for result in results
        ]
    found["All"] = [study for kind in KEPT_ASIDE for study in found[kind]]
    rows = []
    for name, figures in found.items():
        errors, covered, pehe, units = np.transpose(figures)
        shares = mean_and_error(100 * covered, ".1f"), mean_and_error(100 * units, ".1f")
        rows.append([name, _rmse(errors), shares[0], mean_and_error(pehe, ".3f"), shares[1]])
    return table(["Kind", "RMSE", "Coverage, %", "Root PEHE", "Units covered, %"], rows)


def _trialists():
    rows = []
    for method, n in (("minimisation", N), ("minimisation", 2 * N), ("atkinson", N), ("atkinson", 2 * N)):
        found = [study for kind in KEPT_ASIDE for study in studies(kind, method, n, estimators="ancova")]
        errors = [_error(result) for _, result in found], [_lasso_error(*study) for study in found]
        rows.append([method, n, *map(_rmse, errors)])
    return table(["Design", "Units", "RMSE with ANCOVA", "RMSE with a lasso"], rows)


def section():
    return (
        "The covariates are those of IHDP and actg175, padded to 60 columns. Each replication draws new surfaces, in "
        "which five covariates drive the outcome and two the effect; `benchmarks/hard_problems.py` defines them. The "
        f"defaults assign {N} arrivals, in {len(TABLES) * REPLICATIONS} replications of each kind, and noise alone "
        "gives an RMSE of 0.10. Root PEHE is the root mean squared error of the units' own effects, whose standard "
        "deviation is 0.5. Each figure is ± one Monte Carlo standard error. The model was chosen on other kinds, "
        f"although `growth` was also used to try a link and the priors' centres.\n\n{_ours()}\n\n"
        f"These are trialists' designs on the same surfaces, with as many units and with double:\n\n{_trialists()}"
    )
