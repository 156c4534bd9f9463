"""Whether each kind of interval covers, and how wide it is."""

from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

import ace_py as ace
from ace_py.data.tables import Units
from ace_py.inference.draws import posterior_draws
from ace_py.simulation.catalogue import built_in
from ace_py.simulation.loop import advance, start, world_for
from ace_py.simulation.setup import design_for
from benchmarks.hard_problems import KEPT_ASIDE, hard_problems
from benchmarks.markdown import table
from benchmarks.real_data import ihdp, trials
from benchmarks.runner import coverage_error, estimated, grid, repeat, section, simulated, sized

ASIDE = ("interactions", "heavy-tails", "subgroup", "IHDP 5")
"""These played no part in choosing the defaults."""


def _every_problem():
    """Name, problem, scenarios and settings."""
    for name, problem in (built_in() | {"IHDP 5": ihdp(5)}).items():
        yield name, problem, ("arrivals", "pool") if problem.outcome_type == "continuous" else ("arrivals",), {}
    for name, problem in trials().items():
        yield name, problem, ("arrivals",), {}
    yield "franke, `observed`", "franke", ("observed",), {}
    unknown = {"estimand": "atte", "propensity": None}
    yield "subgroup, `observed`: ATTE with an estimated propensity", "subgroup", ("observed",), unknown


@section("coverage", "Coverage of the default interval")
def coverage():
    replications, sizes, rows, every, failed = sized(400), sized((30, 100), (20, 30)), [], [], 0
    for name, problem, scenarios, settings in _every_problem():
        cells = []
        for scenario in scenarios:
            records = simulated(
                problem, scenario, n=sizes[-1], looks=sizes, replications=replications, **settings
            ).records()
            cells += [f"{each['coverage']:.1%} ({each['half_width'] / each['rmse']:.1f})" for each in records]
            every += [each["coverage"] for each in records]
            failed += records[0]["failed"]
        rows.append([name + " †" * (name in ASIDE), *cells, *[""] * (2 * len(sizes) - len(cells))])
    return (
        f"Over these {len(every)} settings, the coverage is {np.mean(every):.1%} on average and {min(every):.1%} in "
        f"the lowest. Each has {replications} replications (± {coverage_error(replications)} points). In brackets is "
        "the mean half-width over the RMSE, which is about 2 for an interval that is no wider than it need be. Units "
        "arrive, unless a row or column names another scenario. The three trials use each patient's outcome under "
        "both arms, so their effect is zero. † marks problems kept aside while the defaults were chosen. Larger "
        "studies are in the next section.\n\n"
        + table(["Problem", *(f"{n} units" for n in sizes), *(f"{n} from a `pool`" for n in sizes)], rows)
        + f"\n\nReplications that failed, and are left out: {failed}."
    )


LARGEST = 300
BATCHES = sized({30: 10, 100: 10, LARGEST: LARGEST - 100}, {100: 50})
"""The sizes at which each study is analysed, and the batches in which units arrive on the way to each."""
SEED = 7
USELESS = ace.SeparateGP(
    {arm: ace.Hyperparameters(0, variance, [1e-3] * 3, 1) for arm, variance in (("control", 1), ("treatment", 2))}
)
"""It predicts 0 for everyone."""


@dataclass
class Case:
    problem: object
    settings: dict = field(default_factory=dict)
    lost: object = None
    """The chance of losing an outcome, from the covariates and the arm."""
    columns: object = None
    """The units' costs or weights, from the covariates."""
    most: int = LARGEST


def _normal(rng, size):
    return rng.standard_normal((size, 3))


def _means(x):
    return 8 + (x[:, 0] + np.sin(2 * x[:, 1]))[:, None] + np.outer(1 + np.tanh(x[:, 0]), [0, 1])


def _risks(x):
    return 1 / (1 + np.exp(0.5 - x[:, :1] - np.outer(0.5 + x[:, 0], [0, 1])))


def _rare(x):
    return 1 / (1 + np.exp(2 - x[:, :1] / 2 + [0, 1.5]))


def _lost(x, arm):
    return 0.6 / (1 + np.exp(-2 * x[0])) if arm else 0.1


def wrong_on_purpose():
    plain, binary = ace.Problem(_normal, _means, 1.0), ace.Problem(_normal, _risks, outcome_type="binary")
    unequal = replace(plain, noise=lambda rng, x: rng.standard_normal((len(x), 2)) * np.exp(x[:, :1] / 2) * [0.5, 1.5])
    # Where the unit's own cost is small the cheaper arm is favoured, and the cost follows the first covariate.
    costs = {"cost": "cost", "arm_costs": {"control": 1, "treatment": 10}}
    costly = {"columns": lambda x: {"cost": 100 * (x[:, 0] > 0) + 0.1}}
    return {
        "a useless kernel": Case(plain, {"model": USELESS}),
        "noise by arm and covariate": Case(unequal),
        "drop-out, with a useless kernel": Case(plain, {"model": USELESS}, lost=_lost),
        "costs that follow a covariate": Case(plain, costs, most=100, **costly),
        "costs, with a useless kernel": Case(plain, costs | {"model": USELESS}, **costly),
        "weights that follow a covariate": Case(
            plain, {"weights": "w"}, columns=lambda x: {"weight": np.exp(x[:, 0] / 2)}
        ),
        "binary, with drop-out": Case(binary, lost=_lost),
        "binary and rare, with costs": Case(replace(binary, means=_rare), costs, most=100, **costly),
    }


WRONG = wrong_on_purpose()
REAL = ("ihdp", "actg175", "indo_rct", "licorice_gargle", "hard problems")
CELLS = (*REAL, *WRONG)


@cache
def _cases(cell):
    """Those that the cell's replications take in turn."""
    if cell in WRONG:
        return [WRONG[cell]]
    if cell == "hard problems":
        return [Case(each) for each in hard_problems(KEPT_ASIDE).values()]
    return [Case(ihdp(1) if cell == "ihdp" else trials()[cell], most=100 if cell == "licorice_gargle" else LARGEST)]


def _at_each_size(case, design, world, index):
    """At each size: the data, and every unit's true means and weight."""
    rng = np.random.default_rng([SEED, index])
    units = replace(world.units, **case.columns(world.units.x)) if case.columns else world.units
    engine = start(design, index, units, None)

    def respond(row, arm):
        lost = case.lost and rng.random() < case.lost(units.x[row], arm)
        return arm, None if lost else world.outcomes[row, arm]

    for n, batch in BATCHES.items():
        if n <= case.most:
            advance(engine, units, n, respond, batch)
            yield n, engine.data, world.means[:n], engine.data.units.weight[:n]


def _by_the_randomisation(index, cell):
    """One study: at each size, the figures of each interval that was given."""
    case, found = _cases(cell)[index % len(_cases(cell))], {}
    design = replace(design_for(case.problem, "arrivals", method="ace"), **case.settings)
    world = world_for(case.problem, design, case.most, SEED, index)
    for n, data, means, weights in _at_each_size(case, design, world, index):
        first, second = np.average(means, 0, weights)
        for name in ("model", "aipw", "sequence") if cell in REAL else ("model", "aipw"):
            found |= estimated((n, name), second - first, design, data, name)
        if cell in REAL or n != 100:
            continue
        found |= estimated((n, "ratio"), second / first, design, data, "aipw", scale="ratio")
        if design.outcome_type == "binary":
            truth = second * (1 - first) / (first * (1 - second))
            found |= estimated((n, "odds-ratio"), truth, design, data, "aipw", scale="odds-ratio")
        among = data.x[:n, 1] > 0
        truth = np.average(np.diff(means)[:, 0], weights=weights * among)
        found |= estimated((n, "subgroup"), truth, design, data, "aipw", among=among)
    coin = design_for(case.problem, "arrivals", method="random")
    for n, data, means, _ in _at_each_size(case, coin, world, index) if cell in REAL else ():
        if n >= 100:
            found |= estimated((n, "ancova"), np.diff(means).mean(), coin, data, "ancova")
    return found


def _covered(found, n, name):
    covers = found.get(((n, name), "covers"))
    if covers is None:
        return ""
    refused = np.isnan(covers).sum()
    return f"{np.nanmean(covers):.1%}" + f" ({refused} refused)" * bool(refused)


def _widths(found, n):
    aipw, model, sequence = (found[(n, name), "half-width"] for name in ("aipw", "model", "sequence"))

    def over(other):
        finite = np.isfinite(aipw + other)
        return f"{aipw[finite].mean() / other[finite].mean():.2f}"

    ancova = found.get(((n, "ancova"), "half-width"))
    return (
        f"{aipw[np.isfinite(aipw)].mean():.3g}",
        over(model),
        "" if ancova is None else over(ancova),
        f"{np.nanmedian(sequence) / np.nanmedian(model):.2f}",
        f"{np.isinf(aipw).sum()}, {np.isinf(sequence).sum()}",
    )


def _both_covered(found, n):
    return ", ".join(filter(None, (_covered(found, n, name) for name in ("model", "aipw"))))


@section("efficient", "The estimate that rests on the randomisation")
def efficient():
    found = grid(_by_the_randomisation, {cell: (cell,) for cell in CELLS}, count := sized(300))
    sizes = [(cell, n) for cell in REAL for n in BATCHES if ((n, "aipw"), "covers") in found[cell]]
    sharp = [(cell, n, *_widths(found[cell], n), _both_covered(found[cell], n)) for cell, n in sizes]
    covers = [
        [cell]
        + [_both_covered(found[cell], n) for n in BATCHES]
        + [_covered(found[cell], 100, name) for name in ("ratio", "odds-ratio", "subgroup")]
        for cell in WRONG
    ]
    against = ["Over the model's", "Over ANCOVA's", "Sequence over the model's", "Infinite: AIPW, sequence"]
    return (
        f"Each row has {count} studies, so a coverage of 95% has a Monte Carlo error of "
        f"{coverage_error(count)} points. Under the default design, the first 100 units arrive in batches "
        f"of {BATCHES[100]} and the rest in one. The same studies serve every size.\n\n"
        "The first table gives AIPW's mean half-width. It compares that with the model's in the "
        "same study, and with ANCOVA's on the same units after a fair coin. Infinite widths are counted, and left out "
        "of the means. The sequence is compared by medians. The hard problems have "
        "[60 covariates](#steps-curves-and-interactions-among-60-covariates).\n\n"
        + table(["Problem", "Units", "Half-width", *against, "Coverage: model, AIPW"], sharp)
        + "\n\nThe second gives the coverage where something is wrong on purpose: the model's and then AIPW's at each "
        "size, and AIPW's other intervals at 100 units. There are three normal covariates, "
        "the first of which drives the outcome, the effect, and any loss, cost or weight. The useless kernel predicts "
        "0 for everyone. The rare risks are about 13% and 3%. The subgroup is half of the units.\n\n"
        + table(["Case", *(f"{n} units" for n in BATCHES), "Ratio", "Odds ratio", "Subgroup"], covers)
    )


POPULATION, COVARIATES = sized(400_000, 2000), 3
ESTIMATORS = ("model", "aipw", "ancova", "difference")

TIMES = {"outcome_type": "time-to-event", "horizon": 1.5}, ("difference", "ratio", "survival", "hazard-ratio")
COUNTS = {"outcome_type": "count"}, ("difference", "ratio")
LEVELS = {"outcome_type": "ordinal", "levels": range(5)}, ("difference", "odds-ratio")


def _censored(time, end):
    return np.column_stack([np.minimum(time, end), time <= end])


def _times(rng, score, arm):
    time = np.exp(0.3 * arm + 0.6 * score + 0.51 * rng.standard_normal(len(arm)))
    return _censored(time, rng.uniform(0, 10, len(arm)))


def _mostly_censored(rng, score, arm):
    """Seven in ten are censored, sooner under treatment."""
    time = np.exp(1.14 + 0.3 * arm + 0.6 * score) * rng.exponential(size=len(arm))
    return _censored(time, np.minimum(rng.uniform(0, 3.6 - 0.6 * arm), 1.6))


def _crossing(rng, score, arm):
    time = np.exp(0.3 * score) * 1.2 * rng.weibull(np.where(arm, 0.7, 2.0))
    return _censored(time, np.minimum(rng.uniform(0, 6, len(arm)), 2.5))


def _counts(rng, score, arm):
    exposure = rng.uniform(0.5, 1.5, len(arm))
    return np.column_stack([rng.poisson(exposure * np.exp(1.3 - 0.3 * arm + 0.5 * score)), exposure])


def _overdispersed(rng, score, arm):
    """Over half are zeros, and the variance is about ten times the mean."""
    exposure, frailty = rng.uniform(0.5, 1.5, len(arm)), rng.gamma(0.3, 1 / 0.3, len(arm))
    return np.column_stack([rng.poisson(frailty * exposure * np.exp(0.8 - 0.3 * arm + 0.3 * score)), exposure])


def _levels(rng, score, arm):
    return np.digitize(0.5 * arm + 1.15 * score + rng.standard_normal(len(arm)), [-1, -0.2, 0.6, 1.5])[:, None]


def _sparse_levels(rng, score, arm):
    """The middle level has 1% of the units, the lowest over half, and the odds are not proportional."""
    latent = 0.3 * arm + 0.5 * score + (1 + 0.5 * arm) * rng.standard_normal(len(arm))
    return np.digitize(latent, [0.4, 0.9, 0.94, 2.2])[:, None]


def _unexplained(draw):
    return lambda rng, score, arm: draw(rng, rng.standard_normal(len(arm)), arm)


TYPED = {
    "Times": (_times, *TIMES),
    "Times, 70% censored": (_mostly_censored, *TIMES),
    "Times, crossing hazards": (_crossing, *TIMES),
    "Counts": (_counts, *COUNTS),
    "Counts, overdispersed": (_overdispersed, *COUNTS),
    "Levels": (_levels, *LEVELS),
    "Levels, one nearly empty": (_sparse_levels, *LEVELS),
}
UNEXPLAINED = {
    f"{name}, useless covariates": (_unexplained(TYPED[name][0]), TYPED[name][1], ("difference",))
    for name in ("Times", "Counts", "Levels")
}


def _sample(draw, n, rng):
    x, arm = rng.standard_normal((n, COVARIATES)), rng.integers(2, size=n)
    return x, arm, draw(rng, x[:, :2] @ [0.8, 0.6], arm).astype(float)


def _truth(draw, settings, scales):
    """Each scale's effect in a very large trial, and the share of the pseudo-outcomes' variance that x explains."""
    family, truths = ace.Design("arrivals", **settings).family, {}
    x, arm, values = _sample(draw, POPULATION, np.random.default_rng(0))
    for scale in scales:
        own = family.on_scale(scale) or family
        first, second = np.bincount(arm, own.response(values, arm)) / np.bincount(arm)
        truths[scale] = second / first if scale == "ratio" else np.exp(second - first) if own.logged else second - first
    y, bands = family.response(values, arm), np.digitize(x[:, :2] @ [0.8, 0.6], np.linspace(-3, 3, 60))
    total, left = (np.var(y - (np.bincount(g, y) / np.bincount(g).clip(1))[g]) for g in (arm, 2 * bands + arm))
    return truths, 1 - left / total


def _typed_trial(seed, draw, settings, truths, n):
    design = ace.Design("arrivals", method="random", **settings)
    x, arm, values = _sample(draw, n, np.random.default_rng([n, seed]))
    data, found = design.new_data(COVARIATES), {}
    for row in data.units.append(Units(x)).tolist():
        data.record(data.enrol(row, arm[row], np.full(2, 0.5)), values[row])
    for scale, estimator in ((scale, estimator) for scale in truths for estimator in ESTIMATORS):
        found |= estimated((scale, estimator), truths[scale], design, data, estimator, scale=scale)
    return found


@section("outcome_types", "Times, counts and ordered levels")
def outcome_types():
    replications, n, covers, widths, unanswered = sized(500, 3), 100, [], [], 0
    for name, (draw, settings, scales) in (TYPED | UNEXPLAINED).items():
        truths, explained = _truth(draw, settings, scales)
        found = repeat(_typed_trial, replications, draw, settings, truths, n)
        for scale in scales if name in TYPED else ():
            covered = [found[(scale, each), "covers"] for each in ESTIMATORS]
            covers.append([name, scale, *(f"{np.nanmean(each):.1%}" for each in covered)])
            unanswered += np.isnan(covered).sum()
        if "," not in name or name in UNEXPLAINED:
            *own, _, plain = (np.nanmean(found[("difference", each), "half-width"]) for each in ESTIMATORS)
            cells = [f"{width / plain:.2f} ({1 - (width / plain) ** 2:z.0%})" for width in own]
            widths.append([name, f"{explained:z.0%}", *cells])
    return (
        f"Each of {replications} trials tosses a fair coin for {n} units with {COVARIATES} normal covariates, of which "
        f"two bear on the outcome. The truth is the unadjusted estimate from {POPULATION:,} units. The table gives the "
        f"coverage (± {coverage_error(replications)} points). The rows share their random numbers, so their errors go "
        f"together. Estimates that were refused, and are left out: {unanswered}.\n\n"
        + table(["Outcome", "Scale", *(f"`{name}`" for name in ESTIMATORS)], covers)
        + "\n\nThe next table gives the mean width on the difference scale, as a share of the unadjusted width in the "
        "same trials. In brackets are the units saved at equal width, which is one less the square of that share.\n\n"
        + table(["Outcome", "Variance explained", "`model`", "`aipw`"], widths)
    )


def _smooth(effect, noise):
    def means(x):
        return np.column_stack([np.sin(x[:, 0]), np.sin(x[:, 0]) + effect(x.T)])

    return ace.Problem(lambda rng, size: rng.normal(size=(size, 3)), means, noise)


DRAWN = {
    "An effect of 0.5 + x": _smooth(lambda x: 0.5 + x[1], 1.0),
    "An effect of 0.2 + sin(2x)": _smooth(lambda x: 0.2 + np.sin(2 * x[1]), 0.5),
    **{f"`{name}`": name for name in ("rough", "binary", "linear", "interactions", "stepped")},
}
ESTIMANDS = {
    "The mean effect": lambda effects: effects.mean(axis=-1),
    "The lower quartile": lambda effects: np.quantile(effects, 0.25, axis=-1),
    "The median": lambda effects: np.median(effects, axis=-1),
    "The share who benefit": lambda effects: (effects > 0).mean(axis=-1),
}


def _coverage_metrics():
    kept = {}

    def covers(estimand):
        def metric(study):
            if kept.get("data") is not study.data:  # Each metric gets its own copy of the study, with the same data.
                kept.update(data=study.data, effects=np.diff(posterior_draws(study.design, study.data, 1000))[..., 0])
            lower, upper = np.quantile(estimand(kept["effects"]), [0.025, 0.975])
            return lower <= estimand(study.true_effects[:, 0]) <= upper

        return metric

    return {name: covers(estimand) for name, estimand in ESTIMANDS.items()}


@section("draws", "Posterior draws")
def draws():
    replications, n, rows = sized(200, 1), 100, []
    run = partial(simulated, methods="random", n=n, replications=replications, jobs=1)
    for name, problem in DRAWN.items():
        [found] = run(problem, "arrivals", metrics=_coverage_metrics()).records()
        rows.append([name, *(f"{found[each]:.0%}" for each in ESTIMANDS)])
    return (
        f"The table gives how often the middle 95% of 1,000 draws covers the truth, in {replications} randomised "
        f"studies of {n} arrivals. The Monte Carlo error is {coverage_error(replications)} points at 95%, and at "
        f"most {50 / replications**0.5:.1f}. In the last three problems, many units share exactly the same effect, "
        "and in `binary` everyone benefits. A smooth "
        "model gives no weight to such ties, so an estimand that sits on one can be missed nearly always.\n\n"
        + table(["Problem", *ESTIMANDS], rows)
    )
