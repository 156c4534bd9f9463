"""The search for the best arm on real experiments, in which every unit's outcome under every arm is known.

The method was tuned on `TUNED`, with seeds below 1,000. Regret and tolerances are in standard deviations within units.
"""

from math import ceil

import numpy as np

import ace_py as ace
from ace_py.allocation.racing import better_half, halving_sizes
from ace_py.data.analysis_set import analysis_set
from ace_py.data.tables import Units
from ace_py.errors import NoAnswer
from ace_py.inference.ranking import standings
from ace_py.simulation.loop import advance, start
from ace_py.study.execution import GROWTH, LEAST_TO_STOP
from benchmarks.accuracy.paired import BARE, experiment
from benchmarks.markdown import mean_and_error, table
from benchmarks.runner import repeat, section, sized

HALVES = {"tuned": ("asp", "sat", "lrzip", "gsm"), "held out": ("ligands", "maxsat", "mariadb", "vp9", "legalbench")}
HIGHER = ("ligands", *BARE)
"""The other tables hold times."""
FIXED, STOPPED, EQUAL = sized((150, 20), (2, 2)), sized((16, 4), (1, 1)), sized((8, 8), (1, 1))
"""The studies on a table with covariates, and on one of language models, where they are far longer."""
RIVALS = range(1000, 1000 + sized(200))


def seeds_on(name, counts):
    return range(1000, 1000 + counts[name in BARE])


def race_on(name, rng):
    """The units, and the outcomes (units, arms) with higher better and the arms in random order."""
    x, factors, y = experiment(name)
    y = y[:, rng.permutation(y.shape[1])[: 20 if name in BARE else None]]
    return Units(x, factors=factors), y if name in HIGHER else -y


def within(y):
    return y.var(axis=1, ddof=1).mean() ** 0.5


def regret(y, pick):
    return (y.mean(axis=0).max() - y[:, pick].mean()) / within(y)


def runs_on(name):
    return sized(1000 if name in BARE else 120, 60)


def begun(units, y, seed, tolerance=None):
    kind = "binary" if np.isin(y, (0, 1)).all() else "continuous"
    settings = {"arms": [f"arm {each}" for each in range(y.shape[1])], "outcome_type": kind, "tolerance": tolerance}
    return start(ace.Design("paired", method="best-arm", better="higher", **settings), seed, units, None)


def ranked_after(engine, y, runs):
    advance(engine, Units(y[:0]), runs, lambda row, arm: (arm, y[row, arm]))
    return standings(analysis_set(engine.design, engine.data), engine.data.open_arms, 0.95)


def judged(found, y):
    truth, pick = y.mean(axis=0)[found.arm], found.arm[0]
    covers, gain = (found.lower - 1e-9 <= truth) & (truth <= found.upper + 1e-9), truth[0] - y[:, 0].mean()
    gains = {"gain": found.gain_lower[0] - 1e-9 <= gain <= found.gain_upper[0] + 1e-9} if pick else {}
    return {"regret": regret(y, pick), "winner": covers[0], "arms": covers.mean(), **gains}


def ours(seed, name):
    units, y = race_on(name, np.random.default_rng(seed))
    return judged(ranked_after(begun(units, y, seed), y, runs_on(name)), y)


def halving(y, runs, rng):
    alive, order = np.arange(y.shape[1]), rng.permutation(len(y))
    for size in halving_sizes(len(alive), runs):
        alive = better_half(y[order[:size]], alive)
    return alive[0]


def thompson(y, runs, rng):
    """On random units, with normal beliefs. It is told the arms' spreads, and picks the arm that it ran most."""
    units, spread = rng.integers(len(y), size=runs), y.std(axis=0)
    counts, sums = np.ones(y.shape[1]), y[units[: y.shape[1]], np.arange(y.shape[1])]
    for unit, noise in zip(units[len(sums) :], rng.standard_normal((runs - len(sums), len(sums))), strict=True):
        arm = (sums / counts + spread * noise / counts**0.5).argmax()
        counts[arm] += 1
        sums[arm] += y[unit, arm]
    return np.lexsort((sums, counts))[-1]


def theirs(seed, name):
    y, runs = race_on(name, rng := np.random.default_rng(seed))[1], runs_on(name)
    halved = {times: np.mean([regret(y, halving(y, times * runs, rng)) for _ in range(3)]) for times in (1, 2)}
    return halved | {3: regret(y, thompson(y, 3 * runs, rng))}


def _count(values):
    return f"{np.nansum(values):.0f} of {np.count_nonzero(~np.isnan(values))}"


@section("best_arm", "The best of many arms")
def fixed_budget():
    rows = []
    for half, names in HALVES.items():
        found = [(repeat(ours, seeds_on(name, FIXED), name), repeat(theirs, RIVALS, name)) for name in names]
        for name, (own, others) in zip(names, found, strict=True):
            regrets = [mean_and_error(values, ".3f") for values in (own["regret"], *others.values())]
            covers = _count(own["winner"]), _count(own.get("gain", np.zeros(0))), f"{own['arms'].mean():.1%}"
            rows.append([f"`{name}`", half, *regrets, *covers])
        means = np.mean([[each.mean() for each in (own["regret"], *others.values())] for own, others in found], axis=0)
        rows.append(["Mean", half, *(f"{each:.3f}" for each in means), "", "", ""])
    rivals = ["Halving", "With twice the runs", "Thompson, with three times"]
    return (
        "Each study has 120 runs. For the language models of `gsm` and `legalbench` it draws 20 arms and has 1,000. "
        "Regret is the best arm's mean less the chosen one's, in standard deviations within units. "
        "Halving picks its last survivor. Thompson sampling takes random units, is told each arm's spread, and "
        f"picks the arm that it ran most. Those two have {len(RIVALS)} studies a table, and the winner's column counts "
        "ours. The gain is over an arm drawn at random.\n\n"
    ) + table(["Table", "Half", "Regret", *rivals, "Winner covered", "Its gain covered", "All arms covered"], rows)


def stopped(seed, name, tolerance, equal):
    """It looks when `execute` does. `equal` takes 6 arms and 40 units, and shuffles each unit's outcomes."""
    units, y = race_on(name, rng := np.random.default_rng(seed))
    if equal:
        rows = rng.permutation(len(y))[:40]
        units, y = units.take(rows), rng.permuted(y[rows, :6], axis=1)
    engine, runs = begun(units, y, seed, tolerance * within(y)), LEAST_TO_STOP
    while True:
        try:
            if (found := ranked_after(engine, y, runs)).chance_best[0] >= 0.95 and found.runs[0] >= LEAST_TO_STOP:
                return judged(found, y) | {"runs": runs}
        except NoAnswer:
            pass
        runs = min(ceil(GROWTH * runs), y.size)


@section("best_arm_stopping", "Stopping when sure of the best arm")
def stopping():
    rows = []
    for arms, tolerance, equal in (("As they are", sized(0.3, 1.5), False), ("Equal", 0.05, True)):
        for half, names in HALVES.items():
            found = [
                repeat(stopped, seeds_on(name, EQUAL if equal else STOPPED), name, tolerance, equal) for name in names
            ]
            regrets, winner, runs = (np.hstack([each[key] for each in found]) for key in ("regret", "winner", "runs"))
            rows.append([arms, half, tolerance, _count(regrets <= tolerance), _count(winner), f"{np.median(runs):.0f}"])
    return (
        "On the same tables, each study stops where `execute(confidence=0.95)` would. For equal arms, a study takes 6 "
        "arms and 40 units, and shuffles each unit's outcomes among the arms. Their means over that small pool then "
        "differ by chance alone, yet by more than the tolerance, which is in standard deviations within units.\n\n"
    ) + table(["Arms", "Half", "Tolerance", "Pick within it", "Winner covered", "Median runs"], rows)
