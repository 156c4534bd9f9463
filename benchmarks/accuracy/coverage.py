"""Whether the default interval covers, on every problem."""

import ace_py as ace
from ace_py.simulation.catalogue import built_in
from benchmarks.markdown import table
from benchmarks.real_data import ihdp, trials

TITLE = "Coverage of the default interval"
REPLICATIONS, SIZES, SEED = 400, (30, 100, 200), 1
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


def _cell(record):
    return f"{record['coverage']:.1%}, {record['half_width'] / record['rmse']:.2f}"


def section():
    rows, failed = [], 0
    for name, problem, scenario, settings in _cases():
        records = ace.simulate(
            problem, scenario, methods=None, n=SIZES[-1], looks=SIZES, replications=REPLICATIONS, seed=SEED, **settings
        ).records()
        rows.append([name + " †" * (name in KEPT_ASIDE), scenario, *map(_cell, records)])
        failed += records[0]["failed"]
    return (
        f"Each cell has the coverage of the 95% interval, then its mean half-width over the RMSE, from {REPLICATIONS} "
        f"replications; the coverage's Monte Carlo error is about {100 * (0.0475 / REPLICATIONS) ** 0.5:.1f} points. "
        "The three trials use each patient's outcome under "
        "both arms, so their effect is zero. † marks problems kept aside while the defaults were chosen.\n\n"
        + table(["Problem", "Scenario", *(f"n = {n}" for n in SIZES)], rows)
        + f"\n\nReplications that failed, and are left out: {failed}."
    )
