"""Whether the default interval covers, on every problem."""

import ace_py as ace
from ace_py.simulation.catalogue import built_in
from benchmarks.markdown import table
from benchmarks.real_data import ihdp, trials

TITLE = "Coverage of the default interval"
REPLICATIONS, SIZES, SEED = 400, (30, 100, 200), 1
LEAST_COVERAGE, MOST_WIDTH = 0.93, 2.5
KEPT_ASIDE = ("interactions", "heavy-tails", "subgroup", "IHDP 5")


def _cases():
    """Name, problem, scenario and settings."""
    problems = {**built_in(), "IHDP 5": ihdp(5)}
    for name, problem in (problems | trials()).items():
        yield name, problem, "arrivals", {}
        if name in problems and name != "binary":
            yield name, problem, "pool", {}
    yield "franke", "franke", "observed", {}
    yield "subgroup, atte, estimated propensity", "subgroup", "observed", {"estimand": "atte", "propensity": None}


def _cell(record, noisy):
    """The text, and whether a target is missed by more than two standard errors."""
    width = record["half_width"] / record["rmse"]
    covers = record["coverage"] + 2 * record["coverage_se"] >= LEAST_COVERAGE
    tight = not noisy or width * (1 - 2 * record["rmse_se"] / record["rmse"]) <= MOST_WIDTH
    coverage, ratio = f"{record['coverage']:.1%}", f"{width:.2f}"
    text = f"{coverage if covers else f'**{coverage}**'}, {ratio if tight else f'**{ratio}**'}"
    return text, not covers, not tight


def section():
    rows, narrow, wide, failed = [], 0, 0, 0
    for name, problem, scenario, settings in _cases():
        records = ace.simulate(
            problem, scenario, methods=None, n=SIZES[-1], looks=SIZES, replications=REPLICATIONS, seed=SEED, **settings
        ).records()
        texts, under, over = zip(*(_cell(record, name != "franke") for record in records), strict=True)
        rows.append([name + " †" * (name in KEPT_ASIDE), scenario, *texts])
        narrow, wide, failed = narrow + sum(under), wide + sum(over), failed + records[0]["failed"]
    return (
        f"Each cell has the coverage of the 95% interval, then its mean half-width over the RMSE, from {REPLICATIONS} "
        "replications; the coverage's Monte Carlo error is about 1.1 points. The targets are 93% and, with noise, 2.5. "
        "Bold marks a miss by more than two standard errors. The three trials use each patient's outcome under "
        "both arms, so their effect is zero. † marks problems kept aside while the defaults were chosen.\n\n"
        + table(["Problem", "Scenario", *(f"n = {n}" for n in SIZES)], rows)
        + f"\n\nOf {len(rows) * len(SIZES)} cells, {narrow} miss the coverage and {wide} miss the width. "
        f"Replications that failed, and are left out: {failed}."
    )
