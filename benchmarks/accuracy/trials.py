"""Trials as they are run: strata, cohorts, clusters, older controls, arms that come and go, slips and drift."""

import warnings
from dataclasses import dataclass, field

import numpy as np

import ace_py as ace
from ace_py.allocation.engine import Engine
from ace_py.data.tables import Units
from ace_py.simulation.loop import advance, start
from benchmarks.markdown import table
from benchmarks.real_data import ihdp
from benchmarks.runner import coverage_error, estimated, grid, judged, repeat, rmse, section, sized

STRATIFIED, COHORTS, FITTED, DRAWS = sized(200), sized(250), sized(25, 1), sized(1000)
ESTIMATORS = ("model", "aipw", "difference", "ancova")


def _by(estimators, truth, design, data):
    return {key: value for name in estimators for key, value in estimated(name, truth, design, data, name).items()}


def _coverages(found, *names):
    return [f"{np.nanmean(found[name, 'covers']):.1%}" for name in names]


def _assigned_together(design, seed, units, outcomes=None):
    """The data of a study that assigns all these units at once, and is told their `outcomes` (units, arms)."""
    engine = Engine.start(design, seed, units)
    for row, arm, *_ in engine.decide_all(range(len(units))):
        if outcomes is not None:
            engine.data.record(engine.data.run_of(row), outcomes[row, arm])
    return engine.data


def _in_sites(seed, method):
    rng = np.random.default_rng([seed, 1])
    site, x = rng.choice(3, 150, p=[0.5, 0.3, 0.2]), rng.normal(size=(150, 3))
    y = site + x[:, 0] + 0.5 * x[:, 1] ** 2 + rng.normal(size=150)
    design = ace.Design("arrivals", method=method, ratio=(1, 2), strata=["site"])
    units = Units(np.column_stack([x, np.eye(3)[site]]), factors=np.array([0, 1, 2, 3, 3, 3]), stratum=site)
    engine = start(design, seed, units, None)
    advance(engine, units, 150, lambda row, arm: (arm, y[row] + arm), 10)
    arm = engine.data.runs.arm
    gaps = [x[(site == s) & (arm == 1), 0].mean() - x[(site == s) & (arm == 0), 0].mean() for s in range(3)]
    stray, surest = np.abs(np.bincount(site, arm - 2 / 3)).max(), engine.data.runs.probability.max()
    found = {"stray": stray, "surest": surest, "gap": np.mean(np.square(gaps))}
    return found | _by(ESTIMATORS[:3], 1, design, engine.data)


def _stratified():
    rows = []
    for method in ("ace", "minimisation", "blocks"):
        found = repeat(_in_sites, STRATIFIED, method)
        strays = f"{(found['stray'] <= 3).mean():.1%}", f"{found['stray'].max():.1f}"
        figures = f"{found['surest'].max():.2f}", f"{found['gap'].mean() ** 0.5:.2f}"
        rows.append([method, *strays, *figures, *_coverages(found, *ESTIMATORS[:3])])
    header = ["Method", "All sites within 3", "Furthest", "Largest logged chance", "Gap", "Model", "AIPW", "Difference"]
    return (
        f"Each of {STRATIFIED} studies assigns 150 arrivals in three sites, two to treatment for each control. The "
        "table shows how far a site's treated count ends from two thirds of its units. The gap is the root mean square "
        "difference between the arms' means of a standard normal covariate within a site. The last three columns are "
        f"the coverage of 95% intervals, with a Monte Carlo error of {coverage_error(STRATIFIED)} "
        "points.\n\n" + table(header, rows)
    )


def _in_small_strata(seed, method):
    rng = np.random.default_rng([seed, 2])
    site, x = np.concatenate([rng.permutation(30) for _ in range(4)]), rng.normal(size=120)
    y = x + 1.5 * (np.arange(120) < 30) + rng.normal(size=120)
    design = ace.Design("arrivals", method=method, ratio=(1, 2), strata=["site"])
    data = _assigned_together(design, seed, Units(x[:, None], stratum=site), np.column_stack([y, y]))
    return dict(enumerate(data.runs.arm.reshape(4, 30).mean(axis=1))) | _by(("aipw", "ancova"), 0, design, data)


def _small_strata():
    rows = [
        [method, *(f"{found[place].mean():.1%}" for place in range(4)), *_coverages(found, "aipw", "ancova")]
        for method, found in grid(
            _in_small_strata, {each: (each,) for each in ("ace", "minimisation")}, STRATIFIED
        ).items()
    ]
    return (
        f"Each of {STRATIFIED} studies assigns four arrivals in each of 30 strata, two to treatment for each control. "
        "No arm has any effect, but the outcome of a stratum's first unit is higher by 1.5 times the noise. The table "
        f"gives the share treated at each place in a stratum, and the coverage (± {coverage_error(STRATIFIED)} points)."
        "\n\n" + table(["Method", "First", "Second", "Third", "Fourth", "AIPW", "ANCOVA"], rows)
    )


def _on_ihdp(index, problems, method):
    design, (file, seed) = ace.Design("arrivals", method=method), divmod(index, COHORTS)
    world = problems[file].world(np.random.default_rng([seed, file + 1]), design, 100)
    data, truth = _assigned_together(design, seed, world.units, world.outcomes), np.diff(world.means).mean()
    arm = data.runs.arm
    shares = np.where(arm == 1, 1 / arm.sum(), -1 / (100 - arm.sum()))
    expected = (shares @ world.means[np.arange(100), arm] - truth) ** 2 + shares @ shares
    return {"expected": expected**0.5} | _by(ESTIMATORS[:3] if seed < FITTED else ["difference"], truth, design, data)


def _cohorts():
    problems, rows = [ihdp(number) for number in range(1, sized(9))], []
    for method in ("cohort", "random"):
        found = repeat(_on_ihdp, len(problems) * COHORTS, problems, method)
        errors = ("{:.3f} ± {:.4f}".format(*rmse(each)) for each in (found["difference", "error"], found["expected"]))
        rows.append([method, *errors, *_coverages(found, "difference", "model", "aipw")])
    design, units = ace.Design("arrivals", method="cohort", ratio=(1, 2)), problems[0].units.take(slice(100))
    treated = np.mean([_assigned_together(design, seed, units).runs.arm for seed in range(DRAWS)], axis=0)
    z = (treated - 2 / 3) / (2 / 9 / DRAWS) ** 0.5
    return (
        f"100 units of IHDP are assigned at once, {COHORTS} times for each of the files 1 to 8, and the estimate is "
        "the plain difference in means. The second RMSE takes the noise at its known variance of 1 in place of drawing "
        "it. Noise alone gives 0.200. The last three columns are coverage. The model's and AIPW's are from "
        f"{8 * FITTED} of the studies (± {coverage_error(8 * FITTED)} points), and the difference's from all "
        f"(± {coverage_error(8 * COHORTS)}).\n\n"
        + table(["Method", "RMSE", "RMSE, noise averaged out", "Difference", "Model", "AIPW"], rows)
        + f"\n\nOver {DRAWS:,} draws of one such cohort at 2:1, each unit's frequency of treatment differs from its "
        f"logged chance by {(z**2).mean() ** 0.5:.2f} standard errors in root mean square, and by "
        f"{np.abs(z).max():.1f} at most."
    )


def _null_clusters(seed, count, method, with_aipw):
    rng = np.random.default_rng([seed, count])
    cluster = np.repeat(np.arange(count), 2 + np.round(rng.lognormal(1.5, 0.8, count)).astype(int))
    x = np.column_stack([rng.normal(size=(len(cluster), 2)), rng.normal(size=(count, 2))[cluster]])
    y = x[:, 0] + 0.4 * x[:, 2] + 0.2**0.5 * rng.normal(size=count)[cluster] + 0.8**0.5 * rng.normal(size=len(x))
    design = ace.Design("arrivals", method=method, cluster="school")
    data = _assigned_together(design, seed, Units(x, cluster=cluster), np.column_stack([y, y]))
    return _by([name for name in ESTIMATORS if name != "aipw" or seed < with_aipw], 0, design, data)


def _clusters():
    rows, names, trials = [], ("model", "difference", "ancova", "aipw"), sized(600)
    for count, method, with_aipw in ((12, "random", trials), (12, "cohort", trials), (60, "random", 50)):
        found = repeat(_null_clusters, trials, count, method, with_aipw)
        figures = ((1 - np.nanmean(found[name, "covers"]), np.nanmedian(found[name, "half-width"])) for name in names)
        rows.append([count, method, f"{trials:,}", *(f"{share:.1%} ({reach:.2f})" for share, reach in figures)])
    return (
        "In these cluster trials no arm has any effect. Clusters have 2 members plus a log-normal number, 8 in all on "
        "average. There are two covariates of members and two of clusters, and the noise has a within-cluster "
        "correlation of 0.2. Each cell is the share of 95% intervals that exclude zero, with the median half-width. "
        "Near 5%, the Monte Carlo error is 0.9 points. With 60 clusters AIPW is from the first 50 trials, and its "
        "error is 3 points.\n\n" + table(["Clusters", "Method", "Trials", *names], rows)
    )


@section("allocation", "Ratios, cohorts and clusters")
def allocation():
    return "\n\n".join([_stratified(), _small_strata(), _cohorts(), _clusters()])


PERIOD, EFFECTS = 40, {"a": 0.0, "b": 0.5, "c": -0.5, "d": 1.0}


def _platform(seed, size):
    rng, study = np.random.default_rng(seed), ace.Study(ace.Design("arrivals", arms=["a", "b", "c"]), seed=seed)
    for first in range(0, 3 * PERIOD, size):
        if first == PERIOD:
            study.add_arm("d")
        if first == 2 * PERIOD:
            study.close_arm("c")
        ids, (x, z, noise) = np.arange(first, first + size), rng.normal(size=(3, size))
        batch = study.ask(arrivals={"id": ids, "x": x, "z": z})
        trend = ids / PERIOD + (ids >= 1.5 * PERIOD)
        study.tell(batch.assign(outcome=batch.arm.map(EFFECTS) + x + np.sin(2 * z) + trend + noise))
    found = {}
    with warnings.catch_warnings(action="ignore", category=ace.AceWarning):
        for estimator in ESTIMATORS:
            for arm, effect in zip("bcd", study.estimates(estimator=estimator).itertuples(), strict=True):
                found |= judged((estimator, arm), effect, EFFECTS[arm])
    return found


@section("platform_trial", "Platform trials")
def platform_trial():
    found, rows = repeat(_platform, replications := sized(400), batch := 20), []
    for estimator in ("model", "aipw", "ancova", "difference"):
        cells = ((found[(estimator, arm), "covers"].mean(), found[(estimator, arm), "error"].mean()) for arm in "bcd")
        rows.append([f"`{estimator}`", *(f"{covers:.1%} ({bias:+.2f})" for covers, bias in cells)])
    return (
        f"The default design assigns {3 * PERIOD} arrivals with two covariates, in batches of {batch}. Arms a, b and c "
        f"are open at first. Arm d is added after {PERIOD} units, and c is closed after {2 * PERIOD}. Over the study, "
        "all outcomes rise steadily by three standard deviations of the noise, and they jump by one more halfway. Each "
        "cell gives the coverage of the 95% interval, and the bias in those standard deviations. With "
        f"{replications} studies, the coverage's Monte Carlo error is {coverage_error(replications)} "
        "points.\n\n" + table(["Estimator", "b - a", "c - a (closed)", "d - a (added)"], rows)
    )


UNITS, BATCH, POOL, EFFECT = 120, 10, 300, 1.0
BANDIT = {"scenario": "bandit", "better": "higher", "model": "linear"}


@dataclass(frozen=True)
class Trouble:
    name: str
    estimators: tuple[str, ...] = ESTIMATORS
    settings: dict = field(default_factory=dict)
    grams: bool = False
    older: tuple[int, int] = (0, 0)
    """Added controls and added treated units, which lie 2 lower and have another slope."""
    drift: float = 0.0
    step: bool = False
    waits: tuple[int, int] = (0, 0)
    """In batches, for each arm."""
    loss: float = 0.0


TROUBLES = (
    Trouble("Sound"),
    Trouble("Sound, late and a tenth lost", waits=(2, 2), loss=0.1),
    Trouble("Sound, binary, late and a tenth lost", ESTIMATORS[:2], {"outcome_type": "binary"}, waits=(2, 2), loss=0.1),
    Trouble("Sound bandit, three batches late", ("aipw",), BANDIT, waits=(3, 3)),
    Trouble("Sound, `observed`", ESTIMATORS[:1], {"scenario": "observed"}),
    Trouble("One weight in grams", grams=True),
    Trouble("One weight in grams, `observed`", ESTIMATORS[:1], {"scenario": "observed"}, grams=True),
    Trouble("One weight in grams, bandit", ("aipw",), BANDIT, grams=True),
    Trouble("500 older controls", older=(500, 0)),
    Trouble("300 older controls and 5 treated", older=(300, 5)),
    Trouble("A trend of 3", drift=3),
    Trouble("A trend of 3, and one arm four batches late", drift=3, waits=(0, 4)),
    Trouble("A step of 2, and one arm four batches late", drift=2, step=True, waits=(0, 4)),
    Trouble("The same step, binary", ESTIMATORS[:2], {"outcome_type": "binary"}, drift=2, step=True, waits=(0, 4)),
    Trouble("A trend of 3, and one arm four batches late, bandit", ("aipw",), BANDIT, drift=3, waits=(0, 4)),
)


def _people(rng, size):
    people = {"weight": rng.normal(75, 12, size), "age": rng.uniform(20, 80, size), "crp": rng.lognormal(0, 1, size)}
    level = (people["weight"] - 75) / 12 + np.sin(people["age"] / 15) + 0.3 * people["crp"]
    return people, level + rng.normal(size=size)


def _in_trouble(seed, trouble):
    rng = np.random.default_rng(seed)
    design = ace.Design(**{"scenario": "arrivals"} | trouble.settings, covariates=["weight", "age", "crp"])
    (people, control), binary = _people(rng, POOL), design.outcome_type == "binary"
    effect = 0.0 if binary or trouble.drift else EFFECT
    natural = rng.random(POOL) < 1 / (1 + np.exp((75 - people["weight"]) / 12))
    people["weight"][rng.integers(POOL if design.chooses else UNITS)] *= 1000 if trouble.grams else 1
    people["id"] = np.arange(POOL)
    study = ace.Study(design, pool=people if design.chooses else None, seed=seed)
    if count := sum(trouble.older):
        (older, outcome), treated = _people(rng, count), np.arange(count) < trouble.older[1]
        outcome += effect * treated - 2 + (older["age"] - 20) / 20
        study.add(older | {"id": np.arange(count) + POOL, "arm": np.take(design.arms, treated), "outcome": outcome})
    due, outcome, arm = np.full(POOL, -1), np.zeros(POOL), np.zeros(POOL, int)
    for week in range(UNITS // BATCH):
        coming = {name: column[week * BATCH : (week + 1) * BATCH] for name, column in people.items()}
        batch = study.ask(BATCH) if design.chooses else study.ask(arrivals=coming)
        rows, time = batch.id.astype(int).to_numpy(), (week * BATCH + np.arange(BATCH)) / UNITS
        arm[rows] = batch.arm == "treatment" if design.assigns else natural[rows]
        outcome[rows] = control[rows] + effect * arm[rows] + trouble.drift * (time > 0.7 if trouble.step else time)
        lost = rng.random(BATCH) < trouble.loss
        due[rows[~lost]] = week + np.take(trouble.waits, arm[rows[~lost]])
        study.withdraw(rows[lost])
        if len(now := np.flatnonzero(due == week)):
            told = outcome[now] > 1 if binary else outcome[now]
            study.tell({"id": now, "arm": np.take(design.arms, arm[now]), "outcome": told})
    found = {}
    with warnings.catch_warnings(action="ignore"):
        for name in trouble.estimators:
            found |= judged(name, own := study.estimate(estimator=name), effect) | {(name, "noted"): bool(own.notes)}
    return found


@section("robustness", "Slips, older controls, late arms and drift")
def robustness():
    replications, rows = sized(200), []
    for trouble in TROUBLES:
        found = repeat(_in_trouble, replications, trouble)
        cells = [
            "{}, {:.2f}".format(*_coverages(found, name), found[name, "half-width"].mean())
            if name in trouble.estimators
            else ""
            for name in ESTIMATORS
        ]
        first = trouble.estimators[0]
        figures = "{:.2f} ± {:.2f}".format(*rmse(found[first, "error"])), f"{found[first, 'noted'].mean():.0%}"
        rows.append([trouble.name, *cells, *figures])
    return (
        f"Each row has {replications} live studies of {UNITS} units in batches of {BATCH}. The outcome depends on a "
        "weight, an age and a log-normal covariate, and its noise has a standard deviation of 1. The estimate is made "
        "when the last batch has been assigned, with late outcomes still awaited. Older units lie 2 lower and have "
        "another slope on age. In `observed`, weight confounds the arms. Each estimator has its coverage "
        f"(± {coverage_error(replications)} points) and its mean half-width. The last two columns are for the first "
        "estimator in the row.\n\n"
        + table(["Study", *(f"`{name}`" for name in ESTIMATORS), "RMSE", "Has a note"], rows)
    )


def _members(seed, count):
    rng = np.random.default_rng([seed, count])
    cluster = np.repeat(np.arange(count), 8)
    x = rng.normal(size=(len(cluster), 2))
    y, effects = x[:, 0] + 0.2**0.5 * rng.normal(size=count)[cluster] + 0.8**0.5 * rng.normal(size=len(x)), x[:, 1] / 2
    study = ace.Study(ace.Design("arrivals", method="cohort", cluster="school"), seed=seed)
    given = study.ask(arrivals={"id": range(len(x)), "school": cluster, "a": x[:, 0], "b": x[:, 1]})
    study.tell({"id": given.id, "outcome": y + effects * (given.arm == "treatment")})
    found = study.unit_effects()
    return {"covers": np.mean((found.lower <= effects) & (effects <= found.upper))}


@section("members", "A member's own effect in a cluster trial")
def members():
    found = {count: repeat(_members, sized(100), count)["covers"] for count in (12, 30)}
    rows = [[count, f"{each.mean():.1%} ± {100 * each.std() / len(each) ** 0.5:.1f}"] for count, each in found.items()]
    return (
        "Clusters have 8 members, whose noise correlates at 0.2, and the effect is half of one covariate. There are "
        f"{sized(100)} trials a row.\n\n" + table(["Clusters", "Members' effects covered"], rows)
    )
