"""What each way of choosing units and arms gains, on the paper's problems and beside trialists' designs."""

from dataclasses import replace
from functools import partial

import numpy as np

import ace_py as ace
from ace_py.allocation.coin import generator
from ace_py.estimators.least_squares import ancova
from ace_py.inference.intervals import t_quantile
from ace_py.paper.franke import paper_sizes
from ace_py.simulation.loop import world_for
from benchmarks.hard_problems import KEPT_ASIDE, KINDS, NOISE, TABLES, hard_problem, hard_problems
from benchmarks.markdown import mean_and_error, table
from benchmarks.real_data import ihdp
from benchmarks.runner import coverage_error, repeat, rmse, section, share, simulated, sized, timed

N = 100

BEST = {
    ("1", "arrivals", "ate"): 4.75,
    ("2A", "pool", "ate"): 1.11,
    ("2B", "observed", "ate"): 15.75,
    ("2B", "observed", "atte"): 2.88,
    ("2B", "observed", "ato"): 3.14,
}
"""The least RMSE x 1000 of any method, in the paper or a rerun of its scripts."""
SCRIPTS_TOTAL = 2.63


def _error(replication):
    (look,) = replication.looks
    return next(iter(look.effects.values()))[0].value - look.truth[0]


@section("paper", "The paper's problems")
def paper():
    replications = sized(400)

    def record(scenario, estimand="ate", **settings):
        settings |= {"n": paper_sizes(scenario, estimand)[0], "replications": replications, "estimand": estimand}
        return simulated("franke", scenario, **settings).records()[0]

    def thousandths(found):
        return f"{1000 * found['rmse']:.2f} ± {1000 * found['rmse_se']:.2f}"

    rows, gains, errors = [], [], []
    for (name, scenario, estimand), best in BEST.items():
        plain = record(scenario, estimand, floor=0)
        floored = plain if scenario == "observed" else record(scenario, estimand)
        gains.append(best / 1000 / plain["rmse"])
        errors.append(plain["rmse_se"] / plain["rmse"])
        with_floor = "no arm is assigned" if floored is plain else thousandths(floored)
        coverage = f"{floored['coverage']:.1%}"
        rows.append([f"{name} {estimand}", best, thousandths(plain), f"{gains[-1]:.2f}x", with_floor, coverage])
    mean = np.exp(np.log(gains).mean())
    totals = {
        "The scripts' warm-up, redrawn until three are treated": record("targeting", redraw_warmup=True),
        "A live warm-up": record("targeting"),
    }
    total_rows = [[name, f"{found['mean']:.2f} ± {found['mean_se']:.2f}"] for name, found in totals.items()]
    return (
        f"RMSE x 1000 with the defaults, over {replications:,} replications. The "
        "reference is the best figure of any method in the paper or a rerun of its scripts. The gain is that of "
        "`floor=0`, as the paper runs, over the reference. The default priors "
        "were chosen with these problems in view.\n\n"
        + table(["Cell", "Reference", "`floor=0`", "Gain", "Default floor", "Coverage"], rows)
        + f"\n\nThe geometric mean gain is {mean:.2f}x ± {mean * np.linalg.norm(errors) / len(errors):.2f}.\n\n"
        + table(["Scenario 3", "Total effect"], total_rows)
        + f"\n\nThe scripts' UCB reaches {SCRIPTS_TOTAL} ± 0.09 from their warm-up, and knowing the truth gives about "
        "3.5."
    )


DESIGNS = {
    "ace, the default": {"methods": "ace"},
    "minimisation, ANCOVA": {"methods": "minimisation", "estimators": "ancova"},
    "atkinson, ANCOVA": {"methods": "atkinson", "estimators": "ancova"},
    "matching-on-the-fly, ANCOVA": {"methods": "matching-on-the-fly", "estimators": "ancova"},
    # A warm-up that lasts the whole study, with no floor, assigns in balanced pairs.
    "balanced, ANCOVA": {"methods": "ace", "estimators": "ancova", "warmup": N, "floor": 0},
    "balanced, difference in means": {"methods": "ace", "estimators": "difference", "warmup": N, "floor": 0},
}


def _mean_rmse(problems, scenario, **settings):
    """The mean over problems, ± its error. A seed gives every design the same units and noise."""
    runs = [simulated(each, scenario, n=N, seed=seed, **settings).runs[0] for seed, each in enumerate(problems, 1)]
    squares = np.square([list(map(_error, run.results)) for run in runs])
    own = np.sqrt(squares.mean(axis=1, keepdims=True))
    return mean_and_error((own / 2 + squares / (2 * own)).mean(axis=0), ".3f")


@section("ihdp", "Beside the trialists' designs")
def beside_trialists():
    replications, files = sized(60), [ihdp(number) for number in range(1, sized(9))]
    cells = {
        f"{title}, {scenario}": partial(_mean_rmse, problems, scenario, replications=count)
        for title, problems, count in (("IHDP", files, replications), ("Linear", ["linear"], sized(4 * replications)))
        for scenario in ("arrivals", "pool")
    }
    rows = [[name, *(cell(**design) for cell in cells.values())] for name, design in DESIGNS.items()]
    return (
        f"RMSE at n = {N}, on the same units and noise: the mean over IHDP files 1 to {len(files)} with "
        f"{replications} replications each, and the `linear` problem with {4 * replications:,}. "
        "Noise alone allows 0.20 in both. "
        "Files 5 to 8 played no part in choosing the defaults.\n\n" + table(["Design and estimator", *cells], rows)
    )


def _hard_studies(kinds, method, n, replications, **settings):
    """Each study of these kinds, on both tables, as its world and its result. All designs meet the same surfaces."""
    for kind in kinds:
        for seed, name in enumerate(TABLES, 10 * list(KINDS).index(kind)):
            problem, options = hard_problem(name, kind), {"n": n, "replications": replications, "seed": seed}
            (run,) = simulated(problem, "arrivals", methods=method, **options, **settings).runs
            for index, result in enumerate(run.results):
                yield world_for(problem, run.design, n, seed, index), result


def _lasso_error(world, result):
    """The arms' difference in what a cross-validated lasso leaves, with the arm itself unpenalised."""
    from sklearn.linear_model import LassoCV

    treated, x, y = result.arms == 1, world.units.x[result.rows], world.outcomes[result.rows, result.arms]
    both = np.column_stack([x, y])
    within = both - np.where(treated[:, None], both[treated].mean(axis=0), both[~treated].mean(axis=0))
    left = y - x @ LassoCV(alphas=15, eps=0.03, cv=5).fit(within[:, :-1], within[:, -1]).coef_
    return left[treated].mean() - left[~treated].mean() - result.looks[0].truth[0]


@section("hard", "Steps, curves and interactions among 60 covariates")
def hard():
    replications, kinds, metrics = sized(100), sized(KEPT_ASIDE, KEPT_ASIDE[:1]), ["pehe", "unit_coverage"]
    found = {kind: [own for _, own in _hard_studies([kind], "ace", N, replications, metrics=metrics)] for kind in kinds}
    ours, theirs = [], []
    for name, results in (found | {"All": [each for kind in kinds for each in found[kind]]}).items():
        looks = [result.looks[0] for result in results]
        covered = [100 * (own.lower <= look.truth[0] <= own.upper) for look in looks for own in look.effects["model"]]
        pehe, units = (np.ravel([look.metrics[metric] for look in looks]) for metric in metrics)
        shares = mean_and_error(covered, ".1f"), mean_and_error(pehe, ".3f"), mean_and_error(100 * units, ".1f")
        ours.append([name, "{:.3f} ± {:.3f}".format(*rmse(list(map(_error, results)))), *shares])
    for method, n in (("minimisation", N), ("minimisation", 2 * N), ("atkinson", N), ("atkinson", 2 * N)):
        studies = list(_hard_studies(kinds, method, n, replications, estimators="ancova"))
        errors = [_error(result) for _, result in studies], [_lasso_error(*study) for study in studies]
        theirs.append([method, n, *("{:.3f} ± {:.3f}".format(*rmse(each)) for each in errors)])
    ours = table(["Kind", "RMSE", "Coverage, %", "Root PEHE", "Units covered, %"], ours)
    theirs = table(["Design", "Units", "RMSE with ANCOVA", "RMSE with a lasso"], theirs)
    return (
        "The covariates are those of IHDP and actg175, padded to 60 columns. Each replication draws new surfaces, in "
        "which five covariates drive the outcome and two the effect; `benchmarks/hard_problems.py` defines them. The "
        f"defaults assign {N} arrivals, in {len(TABLES) * replications} replications of each kind, and noise alone "
        "gives an RMSE of 0.10. Root PEHE is the root mean squared error of the units' own effects, whose standard "
        "deviation is 0.5. The model was chosen on other kinds, "
        f"although `growth` was also used to try a link and the priors' centres.\n\n{ours}\n\n"
        f"These are trialists' designs on the same surfaces, with as many units and with double:\n\n{theirs}"
    )


@section("batches", "Batches and late outcomes")
def batches():
    replications, rows = sized(100), []
    conditions = {"ace": ((1, 0), (50, 0), (1, 30), (1, 100)), "random": ((1, 0),)}
    for problem in ("franke", "interactions"):
        for method, batch, delay in ((method, *each) for method, own in conditions.items() for each in own):
            settings = {"n": N, "replications": replications, "metrics": "pehe", "batch": batch, "delay": delay}
            [found] = simulated(problem, "pool", methods=method, **settings).records()
            figures = f"{1000 * found['rmse']:.1f} ± {1000 * found['rmse_se']:.1f}", f"{found['pehe']:.3g}"
            rows.append([f"`{problem}`", f"`{method}`", batch, delay, *figures, f"{found['coverage']:.0%}"])
    return (
        f"Each row is {replications} studies of {N} units in the `pool` scenario, on the same units and noise, "
        "with the model's estimate once all the outcomes are in. The delay is the number of further units that are "
        f"enrolled before an outcome is known, so at {N} the design sees no outcome at all. Random assignment "
        "reads no outcome, so no batch or delay changes it. The coverage's Monte Carlo error is "
        f"{coverage_error(replications)} points.\n\n"
        + table(["Problem", "Method", "Batch", "Delay", "RMSE x 1000", "Root PEHE", "Coverage"], rows)
    )


def _planned_or_not(seed, floor):
    """The two take turns, so that a busy machine slows both alike. A budget of 1 leaves nothing to plan."""
    found = {}
    for name, budget in {"One at a time": 1, "Planned": N}.items():
        settings = {"budget": budget, "n": N, "floor": floor, "replications": 1, "seed": seed, "jobs": 1}
        seconds, simulation = timed(simulated, "franke", "pool", **settings)
        [record] = simulation.records()
        found |= {(name, "error"): record["bias"], (name, "covers"): record["coverage"], (name, "seconds"): seconds}
    return found


@section("budget", "Planning the budget")
def budget():
    replications, rows = sized(120), []
    repeat(_planned_or_not, sized(8), 0)  # Imports are not timed.
    for floor in (0, 0.2):
        found = repeat(_planned_or_not, replications, floor)
        for name in ("One at a time", "Planned"):
            error = "{:.2f} ± {:.2f}".format(*rmse(1000 * found[name, "error"]))
            time = found[name, "seconds"].sum() / found["One at a time", "seconds"].sum()
            rows.append([floor, name, error, f"{found[name, 'covers'].mean():.1%}", f"{time:.2f}"])
    return (
        f"The paper's Scenario 2A: {N} units from a pool of 500, on the Franke function, by `ace` with the default "
        f"model. Each row has the same {replications} pools. RMSE is x 1000, and the coverage's Monte Carlo "
        f"error is {coverage_error(replications)} points. CPU time is relative to choosing one unit at a time.\n\n"
        + table(["Floor", "Units are chosen", "RMSE", "Coverage", "CPU time"], rows)
    )


HISTORY_UNITS, CONTROLS = 60, 2000


def _controls(problem, rng):
    """Each column is shuffled by itself, so that no control is a copy of a unit in the study."""
    x = rng.permuted(problem.covariates(rng, CONTROLS), axis=0)
    return x, problem.means(x)[:, 0] + NOISE * rng.standard_normal(CONTROLS)


def _shifted(problem, draw, rng):
    x, y = _controls(problem, rng)
    return x + 0.5, 3 * y + 10


def _unrelated(problem, draw, rng):
    return _controls(draw(rng), rng)


HISTORIES = {
    "None": None,
    "Of the same surface": lambda problem, draw, rng: _controls(problem, rng),
    "Covariates shifted by half a standard deviation, outcomes times 3 plus 10": _shifted,
    "Of an unrelated surface": _unrelated,
}


def _after_history(problem, seed):
    [found] = simulated(problem, "arrivals", n=HISTORY_UNITS, replications=1, seed=seed, jobs=1).records()
    return found["bias"], found["half_width"], found["coverage"]


def _procova(problem, seed):
    """On the same units, controls and noise: half are treated at random, and ANCOVA adjusts for a boosted score."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    world = problem.world(generator(seed, 0, "world"), ace.Design("arrivals"), HISTORY_UNITS)
    boosted = HistGradientBoostingRegressor(max_depth=3, max_iter=150).fit(world.history.x, world.history.y)
    arms = np.random.default_rng(seed).permutation(HISTORY_UNITS) % 2
    score, y = boosted.predict(world.units.x)[:, None], world.outcomes[np.arange(HISTORY_UNITS), arms]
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
    problem = draw(np.random.default_rng([1, seed]))
    given = {name: replace(problem, history=make and partial(make, problem, draw)) for name, make in HISTORIES.items()}
    found = {name: _after_history(each, seed) for name, each in given.items()}
    found["PROCOVA"] = _procova(given["Of the same surface"], seed)
    figures = "error", "half-width", "covers"
    return {(name, figure): value for name in found for figure, value in zip(figures, found[name], strict=True)}


@section("history", "History")
def history():
    surfaces, rows = 40, []
    found = repeat(_surface, studies := sized(6 * surfaces))
    for name in (*HISTORIES, "PROCOVA"):
        error, reach = found[name, "error"], found[name, "half-width"]
        squared, squared_se = _ratio(error**2, found["None", "error"] ** 2)
        errors = f"{rmse(error)[0]:.3f}", f"{squared**0.5:.2f} ± {squared_se / 2 / squared**0.5:.2f}"
        widths = f"{reach.mean():.3f}", "{:.2f} ± {:.2f}".format(*_ratio(reach, found["None", "half-width"]))
        rows.append([name, *errors, *widths, share(found[name, "covers"])])
    return (
        f"Each study assigns {HISTORY_UNITS} arrivals with the defaults, after a history of {CONTROLS:,} controls. The "
        "problems are the six of `benchmarks/hard_problems.py` that were kept aside, with "
        f"{surfaces} surfaces each, so a row has {studies} studies. Rows share their units and noise. Ratios "
        "are to the first row. PROCOVA has the history of the same surface: it treats half the units at random, "
        "and adjusts by ANCOVA for a score from scikit-learn's gradient boosting (150 trees of depth 3).\n\n"
        + table(["History", "RMSE", "Ratio", "Half-width", "Ratio", "Coverage"], rows)
    )
