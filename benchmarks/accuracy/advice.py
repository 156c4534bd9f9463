"""Whether the tools that advise are right: the forecasts of `ace plan`, and the verdicts of `ace regress`."""

import warnings
from dataclasses import replace

import numpy as np

import ace_py as ace
from ace_py.simulation.catalogue import as_problem
from ace_py.simulation.experiment import Experiment, run_experiments
from ace_py.simulation.setup import design_for
from ace_py.simulation.workers import Execution
from ace_py.testing.baseline import SUITES
from ace_py.testing.baseline_file import stored_replications
from ace_py.testing.comparison import compare
from ace_py.testing.moved import Pairing
from ace_py.testing.regress import COVERAGE_MARGIN, MARGIN
from benchmarks.markdown import table
from benchmarks.real_data import ihdp, read, trials
from benchmarks.runner import section, share, sized

FILES, WILD_FILES = sized((1, 2, 3, 4), (1,)), (10,)
REPLICATIONS, PILOT, SIZE = sized(8), 100, 60
SOURCES = (f"A pilot of {PILOT}", "The true noise and `explained`", "The true standard deviation alone")
STUDIES, PLANS = sized(200), sized(100)
ARMS = np.array(["control", "treatment"])


def widths(number):
    """ACE's width: reached, then as forecast from each of `SOURCES`."""
    data = read(f"ihdp/replicate_{number:02d}.csv")
    pool = data.drop(columns=["y0", "y1", "mu0", "mu1"])
    shared = {"replications": REPLICATIONS, "seed": number, "jobs": 1}
    chosen, arm = data.sample(PILOT, random_state=number), np.arange(PILOT) % 2
    (reached,) = ace.simulate(ihdp(number), "pool", methods="ace", n=SIZE, **shared).records()
    signal = data[["mu0", "mu1"]].var().mean()
    sources = (
        {"pilot": {"id": chosen.id.tolist(), "arm": ARMS[arm], "outcome": np.where(arm, chosen.y1, chosen.y0)}},
        {"effect": 4, "noise": 1, "explained": signal / (signal + 1)},
        {"effect": 4, "noise": (signal + 1) ** 0.5},
    )
    plans = [ace.plan(pool, n=[SIZE, SIZE + 1], simulate_to=SIZE, **source, **shared) for source in sources]
    return [2 * reached["half_width"], *(plan.curves["ace"][0]["width"] for plan in plans)]


def power_row(name, simulate_to, shift):
    """Real patients and outcomes, with an effect of `shift` standard deviations added."""
    null = trials()[name]
    pool = {"id": range(len(null.units)), **{f"x{j}": column for j, column in enumerate(null.units.x.T)}}
    y = null.outcomes[:, 0]
    stated = {"effect": shift * y.std(), "noise": y.std(), "simulate_to": simulate_to}
    own = ace.plan(pool, **stated, scenario="arrivals", replications=sized(20), seed=1, jobs=1).needed()[0]
    problem = ace.table_problem(pool | {"y0": y, "y1": y + stated["effect"]}, ["y0", "y1"])
    (run,) = ace.simulate(problem, "arrivals", methods="ace", n=own["n"], replications=STUDIES, seed=2, jobs=1).runs
    reached = np.mean([each.looks[-1].effects["model"][0].lower > 0 for each in run.replications])
    return [name, shift, own["textbook"], f"{own['n']}, {own['source']}", f"{reached:.0%}"]


def intervals(seed):
    """For the units needed: from a statement, then from a pilot with and without a stated effect."""
    rng, arm = np.random.default_rng(seed), np.arange(60) % 2
    pilot = {"id": range(60), "arm": ARMS[arm], "outcome": 0.7 * arm + rng.normal(size=60)}
    shared = {"covariates": [], "method": "random", "n": 20, "seed": seed, "jobs": 1}
    sources = ({"effect": 0.7, "noise": 1, "replications": 10}, {"pilot": pilot, "effect": 0.7}, {"pilot": pilot})
    stated, *piloted = (ace.plan({"id": range(60)}, **shared | {"replications": 1} | each).needed() for each in sources)
    return [(each["lower"], each["upper"] or np.inf) for each in (stated[0], *(records[-1] for records in piloted))]


@section("planning", "Planning")
def planning():
    with warnings.catch_warnings(action="ignore", category=ace.AceWarning):
        found = np.array([widths(number) for number in (*FILES, *WILD_FILES)])
    misses, rows = found[:, 1:] / found[:, :1] - 1, []
    for name, column in zip(SOURCES, misses.T, strict=True):
        usual, wild = np.split(column, [len(FILES)])
        rows.append([name, f"{usual.min():+.0%} to {usual.max():+.0%}", ", ".join(f"{miss:+.0%}" for miss in wild)])
    powers = [power_row("actg175", 40, 0.75), power_row("licorice_gargle", 200, 0.75)]
    long = {"covariates": [], "method": "random", "n": 20, "replications": sized(2000, 10), "seed": PLANS, "jobs": 1}
    true = ace.plan({"id": range(60)}, effect=0.7, noise=1, **long).needed()[0]
    truths = true["n"], true["textbook"], true["textbook"]
    lower, upper = np.array([intervals(seed) for seed in range(PLANS)]).transpose(2, 0, 1)
    stated, with_effect, without = ((lower <= truths) & (truths <= upper)).mean(axis=0)
    return (
        f"The width that `ace plan` forecasts for ACE at {SIZE} units in the pool scenario, against the mean width "
        f"that studies on IHDP then reach, with {REPLICATIONS} replications each. A positive miss is a forecast that "
        "was too wide. The pilot is one random sample of the file, in balanced arms. In file 10, the units' effects "
        "have a standard deviation of 9 times the noise's.\n\n"
        + table(["Plan from", "Miss, files 1 to 4", "Miss, file 10"], rows)
        + "\n\nThe units that a plan of 20 replications gives for 80% power in the arrivals scenario, from the "
        f"outcome's standard deviation alone, and the power that {STUDIES} studies of that size reach (Monte Carlo "
        f"error at most {50 / STUDIES**0.5:.1f} points). They use each trial's own patients and outcomes, with a "
        "constant effect added. For actg175, `simulate_to` is 40.\n\n"
        + table(["Trial", "Effect, in standard deviations", "Textbook units", "ACE's units", "Power reached"], powers)
        + f"\n\nThe 95% interval for the number of units was tried on {PLANS} small plans, with normal noise, an "
        "effect of 0.7 standard deviations, random assignment and no covariates. With 10 replications it held the "
        f"answer of 2,000 replications in {stated:.0%} of them. From a pilot of 60, it held the true textbook size in "
        f"{with_effect:.0%} with the effect stated, and in {without:.0%} with the pilot's own estimate."
    )


RISE = 1.3
FULL, QUICK = SUITES["full"], SUITES["quick"]


def twin_runs(pairs):
    """For each case, pairs of replications on the same units and noise, with other random numbers."""
    twins = {}
    for seed, case in enumerate(FULL.cases):
        problem = as_problem(case.problem)
        design = design_for(problem, case.scenario, **case.settings)
        both = [Experiment(problem, design, case.n, pairs, seed, coins=coins) for coins in (0, 1)]
        twins[case.name] = list(
            zip(*map(stored_replications, both, run_experiments(both, Execution(sized(None, 1)))), strict=True)
        )
    return twins


def called_worse(twins, replications, planted, rng):
    pairings = []
    for name, pairs in twins.items():
        drawn = zip(rng.integers(len(pairs), size=replications), rng.integers(2, size=replications), strict=True)
        before, after = zip(*((pairs[pair][side], pairs[pair][1 - side]) for pair, side in drawn), strict=True)
        if name in planted:
            after = [replace(outcome, error=[RISE * error for error in outcome.error]) for outcome in after]
        pairings.append(Pairing(name, 0, range(3), before, after))
    return any(record["verdict"] == "worse" for record in compare(pairings, MARGIN, COVERAGE_MARGIN, 0.95))


@section("regression", "Regression checks")
def regression():
    pairs, repeats = sized(40), sized(100, 1)
    twins, rng = twin_runs(pairs), np.random.default_rng(1)
    estimating = [case.name for case in FULL.cases if case.scenario not in ("targeting", "bandit")]
    rows = []
    for change, replications, planted in (
        ("Random numbers alone", QUICK.replications, lambda: ()),
        ("Random numbers alone", FULL.replications, lambda: ()),
        ("And RMSE up 30% in just one case", FULL.replications, lambda: [rng.choice(estimating)]),
    ):
        worse = [called_worse(twins, replications, planted(), rng) for _ in range(repeats)]
        rows.append([change, replications, share(worse)])
    return (
        f"Each case of the full suite is run {pairs} times with two sets of random numbers. Each of {repeats} "
        "trials draws its replications from those pairs with replacement, tosses a coin for which half of each is the "
        f"baseline, and applies `ace regress`'s test. A rise is planted by multiplying the errors by {RISE}.\n\n"
        + table(["Change", "Replications in a case", "Called worse"], rows)
    )
