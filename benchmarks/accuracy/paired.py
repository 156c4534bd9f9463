"""Paired runs on real experiments, in which every unit's outcome under every arm is known.

A study's seed alone decides its two arms, so all the sections compare the same pairs. The model was tuned on `TUNED`,
with seeds below 1,000.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from scipy.stats import qmc

import ace_py as ace
from ace_py.data.tables import SINGLES, Units
from ace_py.inference.effects import estimates
from ace_py.paired.pool import Pool
from ace_py.simulation.loop import advance, start
from benchmarks.markdown import table
from benchmarks.real_data import read
from benchmarks.runner import coverage_error, judged, repeat, rmse, section, share, simulated, sized

TUNED = ("buchwald", "deoxyfluorination", "asp", "sat", "lrzip", "gsm")
HELD_OUT = ("arylation", "maxsat", "premarshalling", "mariadb", "vp9", "legalbench")
BARE = ("gsm", "legalbench")
"""These have no covariates."""
SEEDS = range(1000, 1000 + sized(200))


@cache
def experiment(name):
    """The covariates with each factor as indicators, each column's covariate, and the outcomes (units, arms)."""
    frame = read(f"experiments/{name}.csv.gz")
    outcomes = frame.filter(regex="^y_")
    columns = [column for _, column in frame.drop(columns=["id", *outcomes]).items()]
    parts = [
        (each.to_frame() if each.dtype.kind in "ifb" else pd.get_dummies(each)).to_numpy(float) for each in columns
    ]
    factors = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
    return np.hstack([np.empty((len(frame), 0)), *parts]), factors, outcomes.to_numpy(float)


def effect_after(engine, y, runs):
    advance(engine, Units(y[:0]), runs, lambda row, arm: (arm, y[row, arm]))
    return estimates(engine.design, engine.data)[0]


def t_intervals(differences, sizes, rng, studies=40):
    """The errors and half-widths of the paired t interval on random units: (studies, sizes)."""
    drawn = rng.permuted(np.tile(differences - differences.mean(), (studies, 1)), axis=1)
    errors = np.column_stack([drawn[:, :n].mean(axis=1) for n in sizes])
    variances = np.column_stack([drawn[:, :n].var(axis=1, ddof=1) * (1 / n - 1 / len(differences)) for n in sizes])
    return errors, stdtrit(np.array(sizes) - 1, 0.975) * np.sqrt(variances)


def one_study(seed, name, kind):
    x, factors, outcomes = experiment(name)
    rng = np.random.default_rng([seed, len(outcomes)])
    pair = rng.choice(outcomes.shape[1], 2, replace=False)
    y, runs = outcomes[:, pair], 60 if name == "deoxyfluorination" else 100
    differences, units = y[:, 1] - y[:, 0], runs if kind == "reference" else runs // 2
    if not (variance := differences.var(ddof=1) * (1 / units - 1 / len(y))):
        return {}
    if kind == "others":
        others = np.delete(outcomes, pair, axis=1)
        x, factors = np.hstack([x, others]), np.append(factors, x.shape[1] + np.arange(others.shape[1]))
    outcome_type = "binary" if np.isin(y, (0, 1)).all() else "continuous"
    design = ace.Design("paired", method="sampling" if kind == "sampling" else "ace", outcome_type=outcome_type)
    engine = start(design, seed, Units(x, factors=factors), None)
    for row in range(len(y) if kind == "reference" else 0):
        engine.data.add(row, 0, y[row, 0], SINGLES)
    width, sizes = np.inf, [units]
    if kind == "stopping":  # Both stop at the width that a random sample would expect with the whole budget.
        width, sizes = 1.96 * variance**0.5, [size for look in range(12) if (size := int(20 * 1.2**look)) < len(y)]
    half = np.inf
    for size in sizes:  # As `execute` does, it stops at the second narrow look in a row.
        found = effect_after(engine, y, len(y) + size if kind == "reference" else 2 * size)
        if max(half, half := (found.upper - found.lower) / 2) <= width:
            break
    errors, halves = t_intervals(differences, sizes, rng)
    stop = np.arange(len(errors)), ((halves <= width) | (np.array(sizes) == sizes[-1])).argmax(axis=1)
    return {
        "variance": variance,
        "error": (found.value - differences.mean()) ** 2,
        "width": half**2,
        "t width": np.mean(halves[stop] ** 2),
        "covers": found.lower - 1e-9 <= differences.mean() <= found.upper + 1e-9,
        "t covers": np.mean(abs(errors[stop]) <= halves[stop] + 1e-9),
    }


def known(found):
    """Without the studies of two arms that never differ."""
    return {key: values[~np.isnan(values)] for key, values in found.items()}


def ratio(top, bottom):
    """Of two means, with its relative standard error."""
    return top.mean() / bottom.mean(), np.std(top / top.mean() - bottom / bottom.mean()) / len(top) ** 0.5


def savings(kind):
    rows, means = [], []
    for half, names in (("tuned", TUNED), ("held out", HELD_OUT)):
        figures = []
        for name in names if kind == "others" else [name for name in names if name not in BARE]:
            found = known(repeat(one_study, SEEDS, name, kind))
            (saving, error), width = (
                ratio(found["variance"], found["error"]),
                ratio(found["t width"], found["width"])[0],
            )
            alike = 1 / np.mean(found["error"] / found["variance"])
            covers = found["covers"].mean(), found["t covers"].mean()
            rows.append(
                [
                    f"`{name}`",
                    half,
                    f"{saving:.2f} ± {saving * error:.2f}",
                    f"{alike:.2f}",
                    f"{width:.2f}",
                    *_shares(covers),
                ]
            )
            figures += [[*np.log([saving, alike, width]), *covers]] * (name not in BARE)
        means.append((half, np.mean(figures, axis=0)))
    for half, mean in [*means, ("both", (means[0][1] + means[1][1]) / 2)]:
        rows.append(["Mean, with covariates", half, *(f"{each:.2f}" for each in np.exp(mean[:3])), *_shares(mean[3:])])
    heads = ["Table", "Half", "Saving", "Each pair alike", "By squared width", "Coverage", "The t interval's"]
    return f"{KINDS[kind][1]} There are {len(SEEDS)} studies a table.\n\n{table(heads, rows)}"


def _shares(values):
    return [f"{value:.1%}" for value in values]


KINDS = {
    "plain": (
        "Paired runs on real experiments",
        "Each study draws two of a table's arms at random and has 100 runs, or 60 in `deoxyfluorination`. A saving is "
        "the exact variance of a random sample of as many pairs over our mean squared error, "
        "with a Monte Carlo error. That is led by the pairs of arms that differ most, so the next column gives each "
        "pair the same weight. The third compares squared widths with the paired t interval's. The model was tuned on "
        "one half of the tables. Its interval was widened after the other half had been seen once, so that half's "
        "coverage is not wholly held out.",
    ),
    "others": (
        "Paired runs with the other arms' results as covariates",
        "The same studies, with the results of all a table's other arms as further covariates.",
    ),
    "reference": (
        "Paired runs with the reference arm known",
        "The reference arm is added for every unit, and the rival runs the new arm on as many random units.",
    ),
    "stopping": (
        "Paired runs that stop at a width",
        "Both we and the t interval look at 20 units and then at every fifth more, and stop at the width that a "
        "random sample expects with the whole budget. We stop as `execute` does. Only the coverage is of interest.",
    ),
    "sampling": ("Paired runs drawn with logged chances", 'The first studies again, with `method="sampling"`.'),
}
for _kind, (_title, _) in KINDS.items():
    section(f"paired_{_kind}", _title)(lambda kind=_kind: savings(kind))


def embedded(x, columns=768):
    """A stand-in for an embedding: the covariates' ranks through two random layers, with noise."""
    rng, ranks = np.random.default_rng(0), Pool.of(x).ranks
    hidden = np.tanh(ranks @ rng.normal(size=(ranks.shape[1], 64)))
    return np.tanh(hidden @ rng.normal(size=(64, columns)) / 6) + rng.normal(0, 0.1, (len(x), columns))


def in_another_form(seed, name, form):
    x, factors, outcomes = experiment(name)
    rng = np.random.default_rng([seed, len(outcomes)])
    y = outcomes[:, rng.choice(outcomes.shape[1], 2, replace=False)]
    times, units, settings = (np.e if name == "lrzip" else 10.0) ** y, Units(x, factors=factors), {}
    if form in ("Raw times", "A ratio of total times"):
        y = times
    elif form == "Counts":
        y, settings = 1.0 * rng.poisson(np.exp((y - y.mean()) / y.std())), {"outcome_type": "count"}
    elif form == "Costs":
        units, settings = replace(units, cost=times.mean(axis=1) + np.median(times) / 10), {"cost": "cost"}
    elif form == "An embedding":
        units = Units(embedded(x))
    if not (differences := y[:, 1] - y[:, 0]).var():
        return {}
    engine, truth = start(ace.Design("paired", **settings), seed, units, None), differences.mean()
    found = effect_after(engine, np.dstack([y, np.ones_like(y)]) if form == "Counts" else y, 100)
    if form == "A ratio of total times":
        (found,), truth = estimates(engine.design, engine.data, scale="ratio"), y[:, 1].sum() / y[:, 0].sum()
        differences = y[:, 1] - truth * y[:, 0]  # Fieller's interval covers if the t interval of these does.
    errors, halves = t_intervals(differences, [50], rng)
    return {"covers": found.lower <= truth <= found.upper, "t covers": np.mean(abs(errors) <= halves + 1e-9)}


@section("paired_forms", "Paired runs with other outcomes, costs and embeddings")
def forms():
    names, rows = ("sat", "lrzip", "maxsat"), []
    for form in ("Raw times", "A ratio of total times", "Counts", "Costs", "An embedding"):
        found = [known(repeat(in_another_form, SEEDS[: sized(100)], name, form)) for name in names]
        rows.append([form, *(f"{each['covers'].mean():.0%} ({each['t covers'].mean():.0%})" for each in found)])
    return (
        "The cells give coverage in studies of 100 runs, with that of the t interval on random pairs in brackets. "
        "Counts are Poisson draws about the exponential of the standardised outcome. A unit's cost follows its real "
        "time. The embedding is a random network's 768 outputs for the real covariates. "
        f"There are {sized(100)} studies a cell, so allow {coverage_error(sized(100))} points for each.\n\n"
        + table(["Form", *(f"`{name}`" for name in names)], rows)
    )


def with_added_pairs(seed, name, method, when):
    x, _, outcomes = experiment(name)
    y = outcomes[:, np.random.default_rng([seed, len(outcomes)]).choice(outcomes.shape[1], 2, replace=False)]
    differences, study = y[:, 1] - y[:, 0], ace.Study(ace.Design("paired", method=method), pool=x, seed=seed)
    arms, worst = list(study.design.arms), np.argsort(differences, kind="stable")[-len(y) // 10 :]
    for batch in range(6):
        if batch == when:
            ids = np.setdiff1d(worst, study.data().id if batch else [])
            study.add({"id": np.repeat(ids, 2), "arm": arms * len(ids), "outcome": y[ids].ravel()})
        if batch < 5:
            runs = study.ask(20)
            study.tell(runs.assign(outcome=y[runs.id, (runs.arm == arms[1]).astype(int)]))
    found = study.estimate()
    return {"covers": found.lower - 1e-9 <= differences.mean() <= found.upper + 1e-9}


@section("paired_added", "Paired runs with pairs added for their outcomes")
def added():
    names, rows = ("buchwald", "sat", "maxsat"), []
    for method in ("ace", "sampling", "random"):
        for when, words in {0: "Before the first run", 3: "After 60 runs", 5: "After the last run"}.items():
            found = [repeat(with_added_pairs, SEEDS[: sized(60)], name, method, when) for name in names]
            rows.append([f"`{method}`", words, *(f"{known(each)['covers'].mean():.0%}" for each in found)])
    return (
        "The cells give coverage in studies of 100 runs, to which the tenth of the pool with the greatest differences "
        f"is added. There are {sized(60)} studies a cell, so allow {coverage_error(sized(60))} points for each.\n\n"
        + table(["Method", "Added", *(f"`{name}`" for name in names)], rows)
    )


def with_large_units(seed, scenario, noise):
    rng, size = np.random.default_rng(seed), 100 if scenario == "arrivals" else 1000
    spending = rng.permutation([*rng.gamma(4, 10, size - size // 100), *rng.uniform(3000, 6000, size // 100)])
    means, errors = spending[:, None] * [1, 1.1], rng.standard_normal((size, 2))
    y = means * (1 + 0.1 * errors) if noise == "10% of the outcome" else means + noise * errors
    units = Units(np.column_stack([spending, rng.standard_normal((size, 2))]))
    engine = start(ace.Design(scenario), seed, units, None)
    advance(engine, units, 100, lambda row, arm: (arm, y[row, arm]))
    return judged("", estimates(engine.design, engine.data)[0], np.diff(y if scenario == "paired" else means).mean())


@section("large_units", "A few very large units")
def large_units():
    rows = []
    for noise in (5, 20, "10% of the outcome"):
        found = [repeat(with_large_units, SEEDS, scenario, noise) for scenario in ("paired", "pool", "arrivals")]
        rows.append([noise, *(f"{share(each['', 'covers'])} ({rmse(each['', 'error'])[0]:.2f})" for each in found)])
    return (
        "Earlier spending, one of three covariates, is about 40, but 3,000 to 6,000 for one unit in a hundred. "
        "Treatment adds a tenth, so the effect is about 8.5, and half of it is theirs. A study has 100 runs, from a "
        f"pool of 1,000 or as units arrive. The cells give coverage and RMSE over {len(SEEDS)} studies. The model was "
        "chosen with this problem in view.\n\n"
        + table(["The noise's standard deviation", "`paired`", "`pool`", "`arrivals`"], rows)
    )


def borehole(x):
    """Water's flow through a borehole, and the same with its radius up by 2%."""
    low = np.array([0.05, 100, 63070, 990, 63.1, 700, 1120, 9855])
    high = np.array([0.15, 50000, 115600, 1110, 116, 820, 1680, 12045])
    radius, reach, upper, upper_head, lower, lower_head, length, conductivity = (low + x * (high - low)).T[:, :, None]
    radius = radius * [1, 1.02]
    log = np.log(reach / radius)
    resistance = log * (1 + 2 * length * upper / (log * radius**2 * conductivity) + upper / lower)
    return 2 * np.pi * upper * (upper_head - lower_head) / resistance


def ishigami(x):
    a, b, c = ((2 * x - 1) * np.pi).T[:, :, None]
    return np.sin(a) + np.array([7, 7.5]) * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a)


def against_a_hypercube(seed, function, columns):
    """A pool of 1,024 Sobol points, against 20 Latin hypercube pairs that have no weight in it."""
    x, latin = qmc.Sobol(columns, seed=seed).random(1024), qmc.LatinHypercube(columns, seed=seed).random(20)
    truth, design = np.diff(function(x)).mean(), ace.Design("paired", weights="weight")
    ours = effect_after(start(design, seed, Units(x), None), function(x), 40)
    data = start(design, seed, Units(np.vstack([latin, x]), weight=np.repeat([0.0, 1.0], [20, 1024])), None).data
    for (row, arm), value in np.ndenumerate(function(latin)):
        data.add(row, arm, value)
    theirs = estimates(design, data)[0]
    return {"ours": ours.value - truth, "theirs": theirs.value - truth, "covers": ours.lower <= truth <= ours.upper}


@section("paired_simulators", "Paired runs of simulators, with 40 runs")
def simulators():
    rows = []
    for function, columns in ((borehole, 8), (ishigami, 3)):
        found = repeat(against_a_hypercube, SEEDS, function, columns)
        errors = [f"{np.mean(found[name] ** 2) ** 0.5:.2g}" for name in ("ours", "theirs")]
        rows.append([function.__name__.capitalize(), *errors, *_shares([found["covers"].mean()])])
    words = f"A study has a pool of 1,024 Sobol points, and both sides use our model. There are {len(SEEDS)} studies."
    return f"{words}\n\n" + table(["Function", "RMSE", "With 20 Latin hypercube pairs", "Coverage"], rows)


def one_arm_each(seed, name):
    frame = read(f"experiments/{name}.csv.gz")
    outcomes, runs = frame.filter(regex="^y_"), 60 if name == "deoxyfluorination" else 100
    pair = outcomes.iloc[:, np.random.default_rng([seed, len(frame)]).choice(outcomes.shape[1], 2, replace=False)]
    if not (spread := np.diff(pair).var(ddof=1)):
        return {}
    covariates = list(frame.drop(columns=["id", *outcomes]))
    problem = ace.table_problem(frame[[*covariates, *pair]], list(pair), covariates=covariates)
    (found,) = simulated(problem, "pool", n=runs, replications=1, seed=seed, jobs=1).records()
    return {
        "error": found["rmse"] ** 2,
        "covers": found["coverage"],
        "trial": pair.var().sum() * 2 / runs - spread / len(frame),
        "pairs": spread * (2 / runs - 1 / len(frame)),
    }


@section("one_arm", "One arm for each unit, on real experiments")
def one_arm():
    rows, figures = [], []
    for half, names in (("tuned", TUNED), ("held out", HELD_OUT)):
        for name in (name for name in names if name not in BARE):
            found = known(repeat(one_arm_each, SEEDS, name))
            savings = [ratio(found[rival], found["error"]) for rival in ("trial", "pairs")]
            figures.append([*(np.log(saving) for saving, _ in savings), covers := found["covers"].mean()])
            rows.append(
                [
                    f"`{name}`",
                    half,
                    *(f"{each:.2f} ± {each * error:.2f}" for each, error in savings),
                    *_shares([covers]),
                ]
            )
    mean = np.mean(figures, axis=0)
    rows.append(["Mean", "both", *(f"{each:.2f}" for each in np.exp(mean[:2])), *_shares(mean[2:])])
    return (
        "The pairs of arms and the budgets are those of the paired runs, in the `pool` scenario with its defaults. The "
        "savings are over a balanced trial of random units with a difference in means, and over random pairs. Where a "
        f"unit can have both arms, `paired` does far better. There are {len(SEEDS)} studies a table.\n\n"
        + table(["Table", "Half", "Saving over a trial", "Over random pairs", "Coverage"], rows)
    )
