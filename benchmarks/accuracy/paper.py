"""The defaults on the paper's own problems."""

import numpy as np

import ace_py as ace
from ace_py.paper.franke import paper_sizes
from benchmarks.markdown import table

TITLE = "The paper's problems"
REPLICATIONS, SEED = 300, 1
BEST = {
    ("1", "arrivals", "ate"): 4.75,
    ("2A", "pool", "ate"): 1.11,
    ("2B", "observed", "ate"): 15.75,
    ("2B", "observed", "atte"): 2.88,
    ("2B", "observed", "ato"): 3.14,
}
"""The least RMSE x 1000 of any method, in the paper or a rerun of its scripts."""
SCRIPTS_TOTAL = 2.63


def _record(scenario, estimand="ate", **settings):
    n = paper_sizes(scenario, estimand)[0]
    simulation = ace.simulate(
        "franke", scenario, methods=None, n=n, replications=REPLICATIONS, seed=SEED, estimand=estimand, **settings
    )
    return simulation.records()[0]


def _rmse(record):
    return f"{1000 * record['rmse']:.2f} ± {1000 * record['rmse_se']:.2f}"


def section():
    rows, gains, errors = [], [], []
    for (name, scenario, estimand), best in BEST.items():
        plain = _record(scenario, estimand, floor=0)
        floored = plain if scenario == "observed" else _record(scenario, estimand)
        gains.append(best / 1000 / plain["rmse"])
        errors.append(plain["rmse_se"] / plain["rmse"])
        with_floor = "no arm is assigned" if floored is plain else _rmse(floored)
        coverage = f"{floored['coverage']:.1%}"
        rows.append([f"{name} {estimand}", best, _rmse(plain), f"{gains[-1]:.2f}x", with_floor, coverage])
    mean = np.exp(np.log(gains).mean())
    totals = {
        "The scripts' warm-up, redrawn until three are treated": _record("targeting", redraw_warmup=True),
        "A live warm-up": _record("targeting"),
    }
    total_rows = [[name, f"{record['mean']:.2f} ± {record['mean_se']:.2f}"] for name, record in totals.items()]
    return (
        f"RMSE x 1000 with the defaults, over {REPLICATIONS:,} replications, ± one Monte Carlo standard error. The "
        "reference is the best figure of any method in the paper or a rerun of its scripts. The gain is that of "
        "`floor=0`, as the paper runs, over the reference. The default priors "
        "were chosen with these problems in view.\n\n"
        + table(["Cell", "Reference", "`floor=0`", "Gain", "Default floor", "Coverage"], rows)
        + f"\n\nThe geometric mean gain is {mean:.2f}x ± {mean * np.linalg.norm(errors) / len(errors):.2f}.\n\n"
        + table(["Scenario 3", "Total effect"], total_rows)
        + f"\n\nThe scripts' UCB reaches {SCRIPTS_TOTAL} ± 0.09 from their warm-up, and knowing the truth gives about "
        "3.5."
    )
