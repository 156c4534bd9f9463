"""Looking more than once, and testing by replay: planned looks, the confidence sequence and the randomisation test."""

from dataclasses import replace
from functools import cache

import numpy as np

import ace_py as ace
from ace_py.data.tables import Units
from ace_py.errors import NoAnswer
from ace_py.inference.effects import estimates
from ace_py.inference.monitoring import after_looks, take_look
from ace_py.inference.randomisation import randomisation_test
from ace_py.simulation.catalogue import named_problem
from ace_py.simulation.loop import advance, start, world_for
from ace_py.simulation.setup import design_for
from benchmarks.accuracy import primary
from benchmarks.markdown import table
from benchmarks.runner import estimated, repeat, section, share, sized

BUDGET, BATCH, SEED = 100, 20, 3
NEAR_MISS, HORIZON = 1.96, 1.0
FIVE = {"interims": (0.2, 0.4, 0.6, 0.8)}
CELLS = {
    "the default design": (FIVE, 0.0),
    "the same, with an effect": (FIVE, 0.7),
    "stopped for futility when advised": ({"method": "random"}, 0.6),
    "closed after a near miss": ({"method": "random"}, 0.0),
    "blocks within strata": ({"method": "blocks", "strata": ["site"]}, 0.0),
    "clusters": ({"method": "random", "cluster": "school"}, 0.0),
    "censored times": ({"method": "random", "outcome_type": "time-to-event", "horizon": HORIZON}, 0.0),
}
"""The design's settings, and every unit's effect."""


@cache
def _design(cell):
    return ace.Design("arrivals", **{"budget": BUDGET, "interims": (0.6, 0.8), "better": "higher"} | CELLS[cell][0])


def _world(design, rng):
    """The units, and their outcomes under control."""
    x = rng.standard_normal((BUDGET, 2))
    units, y = Units(x), x[:, 0] + rng.standard_normal(BUDGET)
    if design.strata:
        x[:, 1] = x[:, 1] > 0
        units, y = replace(units, stratum=x[:, 1].astype(np.intp)), y + x[:, 1]
    if design.cluster:
        cluster = np.repeat(np.arange(BUDGET), rng.integers(1, 8, BUDGET))[:BUDGET]
        units, y = replace(units, cluster=cluster), y + rng.standard_normal(BUDGET)[cluster] / 2
    return units, np.exp(y / 2) if design.family.pooled else y


def _with_looks(index, cell):
    """One study, looked at as planned until a look ends it."""
    design, effect = _design(cell), CELLS[cell][1]
    units, y = _world(design, np.random.default_rng([SEED, index]))
    engine, looks = start(design, index, units, None), []
    data = engine.data

    def followed(row, now):
        """Units enter evenly over three horizons, and the last is followed for one."""
        so_far = min(3 * HORIZON * (now - row) / BUDGET, HORIZON)
        return min(y[row], so_far), float(y[row] <= so_far)

    def respond(row, arm):
        return arm, followed(row, len(data.units)) if design.family.pooled else y[row] + effect * arm

    for size in (round(BUDGET * each) for each in (*design.interims, 1)):
        advance(engine, units, size, respond, BATCH)
        for row in range(size) if design.family.pooled else ():
            data.record(data.run_of(row), followed(row, size if size < BUDGET else 2 * BUDGET))
        try:
            looks.append(take_look(design, data, looks))
        except NoAnswer:  # An arm has too few clusters so far.
            continue
        if cell == "closed after a near miss" and looks[-1].z > NEAR_MISS and not looks[-1].ends_study:
            data.lock()
            looks.append(take_look(design, data, looks))
        if looks[-1].ends_study or (cell == "stopped for futility when advised" and looks[-1].decision == "futility"):
            break
    (plain,) = estimates(design, data, estimator="aipw")
    allowed = after_looks(design, data, looks, plain, design.contrast_matrix[0])
    return {
        "efficacy": float(looks[-1].decision == "efficacy"),
        "covers": float(allowed.lower <= effect <= allowed.upper),
        "too low": float(allowed.upper < effect),
        "size": looks[-1].n,
        "plain": plain.value,
        "allowed": allowed.value,
    }


@section("looks", "Planned looks")
def planned_looks():
    studies, by_events, rows = sized(600), sized(400), []
    for cell, (_, effect) in CELLS.items():
        efficacy, covers, too_low, size, *values = repeat(_with_looks, studies, cell).values()
        figures = *map(share, (efficacy, covers, too_low)), f"{size.mean():.0f}"
        figures += (", ".join(f"{np.median(each):z.2f}" for each in values),)
        rows.append((cell, len(_design(cell).interims) + 1, effect, *figures))
    shares = ["Efficacy shown", "Coverage", "Upper limit under the truth"]
    timed = repeat(primary.one_study, by_events, primary.TIMES | {"estimator": "aipw"}, 1.0)
    return (
        f"Each row is {studies} studies, analysed by AIPW. Up to {BUDGET} units arrive in batches of {BATCH}. One of "
        "two covariates explains half of the outcome's variance, and every unit has the same effect. Five looks are "
        "equally spaced, and three fall after 60, 80 and 100 units. Except in one row, advice to stop for futility is "
        "ignored, which is the worst case for the level of 2.5%.\n\n"
        f"The last five rows assign by a fair coin or by blocks. A near miss is a z above {NEAR_MISS} at any look. "
        "Clusters have 1 to 7 members. Times are censored at each look, where a third of the budget can be under "
        "follow-up.\n\n"
        + table(["Study", "Looks", "Effect", *shares, "Mean size", "Median estimate: plain, allowing for looks"], rows)
        + f"\n\nIn {by_events} studies of the hazard ratio by AIPW, with no effect and the looks timed by events as in "
        f"the next section, efficacy is shown in {share(timed['shown'])} and the coverage is {share(timed['covers'])}."
    )


SEQUENCES = {
    "sequence, normal bandit": ("gaussian:0,0.3", "bandit", "thompson", 200, 10),
    "sequence, binary bandit": ("bernoulli:0.1,0.2", "bandit", "thompson", 400, 20),
    "sequence, arrivals": ("skewed", "arrivals", "ace", 100, 10),
}
"""The problem, scenario, method, units and batch."""
TESTS = {
    "level, bandit": ("gaussian:0,0", "bandit", "thompson", 40, 4, 0.0, 19),
    "level, arrivals": ("skewed", "arrivals", "ace", 30, 15, 0.0, 19),
    "level, 100 arrivals": ("skewed", "arrivals", "ace", 100, 25, 0.0, 19),
    "power, arrivals": ("linear", "arrivals", "ace", 30, 15, 0.9, 39),
    "power, 100 arrivals": ("linear", "arrivals", "ace", 100, 25, 0.45, 39),
}
"""Also every unit's effect, and the replays."""
STUDIES = {"sequence": 300, "level": 400, "power": 120}
"""A study with an effect needs most of its replays, and one with none only a few."""


def _looked_at(name, scenario, method, n, batch, index, effect=None):
    """Yields the engine, and the mean effect over its units, after each batch. An `effect` replaces the problem's."""
    problem = named_problem(name)
    design = design_for(problem, scenario, method=method, better="higher")
    world = world_for(problem, design, n, 1, index)
    engine, outcomes = start(design, index, world.units, None), world.outcomes
    if effect is not None:
        outcomes = outcomes[:, :1] + [0, effect]
    for size in range(batch, n + 1, batch):
        advance(engine, world.units, size, lambda row, arm: (arm, outcomes[row, arm]), batch)
        yield engine, np.diff(world.means[:size]).mean()


def _always_covered(index, *case):
    held = {"sequence": True, "aipw": True}
    for engine, truth in _looked_at(*case, index):
        for name in held:  # Where it is too early for an interval, none can miss.
            held[name] &= estimated(name, truth, engine.design, engine.data, name).get((name, "covers"), True)
    return held


def _rejected(index, name, scenario, method, n, batch, effect, draws):
    *_, (engine, _) = _looked_at(name, scenario, method, n, batch, index, effect)
    design, data = engine.design, engine.data
    units, y = data.units.take(slice(None)), data.response(range(n))

    def replay(seed):
        again = start(design, index if seed is None else seed, units, None)
        advance(again, units, n, lambda row, arm: (arm, y[row]), batch)
        return again.data

    # Once a twentieth of the replays have been as extreme, the rest cannot change the verdict at 5%.
    test = randomisation_test(design, data, index, replay, sized(draws), jobs=1, enough=(draws + 1) // 20)
    (model,) = estimates(design, data, estimator="model")
    return {"test": test.p_value <= 0.05, "model": model.p_value <= 0.05}


@section("randomised", "The confidence sequence and the randomisation test")
def sequences_and_replays():
    def row(study, cell, case):
        found = repeat(study, count := sized(STUDIES[cell.split(",")[0]], 1), *case)
        return *case, f"{count:,}", *map(share, found.values())

    sequences = [row(_always_covered, *each) for each in SEQUENCES.items()]
    tests = [row(_rejected, *each) for each in TESTS.items()]
    study = ["Problem", "Scenario", "Method", "Units", "Batch"]
    return (
        "The first table gives the share of studies in which the 95% interval covered at every look, looking after "
        "each batch.\n\n"
        f"{table([*study, 'Studies', 'Sequence', 'Fixed interval'], sequences)}\n\n"
        "The second gives the rejections at 5% by the randomisation test and by the model's interval, in the same "
        "studies. Every unit has the same effect. More replays, as the test makes by default, give a little more "
        "power.\n\n" + table([*study, "Effect", "Replays", "Studies", "Test", "Model"], tests)
    )
