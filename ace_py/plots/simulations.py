"""Methods compared over simulated studies."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ace_py.decisions.learned import arm_beliefs
from ace_py.errors import AceError
from ace_py.plots import bandits
from ace_py.plots.style import SIZE, colours, legend, plain, prepared
from ace_py.simulation.example import example_bandit
from ace_py.simulation.problem import AnyProblem
from ace_py.simulation.simulate import Simulation

_LONGEST_EXAMPLE = 10_000


def error_by_units(
    simulation: Simulation, ax: Axes | None = None, *, lines: Mapping[tuple[str, str], str] | None = None
) -> Axes:
    """The first contrast's RMSE at each of the simulation's looks, with two Monte Carlo standard errors either side.

    `lines` picks and labels pairs of method and estimator. By default, all are drawn.
    """
    first, paths = simulation.runs[0].design.contrast_names[0], dict[tuple[str, str], list[list[float]]]()
    for row in simulation.records():
        if row.get("contrast") == first:
            paths.setdefault((row["method"], row["estimator"]), []).append([row["n"], row["rmse"], row["rmse_se"]])
    lines = lines or {pair: plain(", ".join(pair)) for pair in paths}
    if not lines or not lines.keys() <= paths.keys():
        raise AceError(f"The simulation has errors for these methods and estimators only: {list(paths) or 'none'}.")
    ax = prepared(ax, xlabel="Units", ylabel="Error in the effect (RMSE)")
    for (pair, label), colour in zip(lines.items(), colours(len(lines)), strict=True):
        n, rmse, se = np.array(paths[pair]).T
        ax.plot(n, rmse, marker="o", markersize=4, color=colour, label=label)
        ax.fill_between(n, rmse - 2 * se, rmse + 2 * se, color=colour, alpha=0.15, linewidth=0)
    ax.set_ylim(bottom=0)
    legend(ax)
    return ax


def error_figure(simulation: Simulation, lines: Mapping[tuple[str, str], str]) -> Figure:
    figure = Figure(figsize=(6.2, 3.3), layout="constrained")
    ax = error_by_units(simulation, figure.subplots(), lines=lines)
    ax.legend(frameon=False)
    return figure


def bandit_figure(simulation: Simulation, problem: AnyProblem) -> Figure:
    """Regret and the best arm for all methods; then, for each, its shares and one example study's beliefs."""
    rows = len(simulation.runs)
    figure = Figure(figsize=(3 * SIZE[0] * 0.9, SIZE[1] * (rows + 1)), layout="constrained")
    top, *parts = figure.subfigures(rows + 1, squeeze=False)[:, 0]
    left, right = top.subplots(1, 2)
    bandits.regret(simulation, left)
    bandits.best_arm_chance(simulation, right)
    top.suptitle("All methods. Bands hold the middle 80% of studies.", fontweight="bold")
    for run, part in zip(simulation.runs, parts, strict=True):
        name, n = run.design.method_name, min(len(run.replications[0].arms), _LONGEST_EXAMPLE)
        shares, intervals, densities = part.subplots(1, 3)
        part.suptitle(f"{plain(name)}: mean shares, and one study's beliefs after {n:,} units", fontweight="bold")
        bandits.arm_shares(Simulation([run], simulation.seed), shares)
        try:
            beliefs = arm_beliefs(example_bandit(problem, run.design, n, simulation.seed))
        except AceError as reason:
            intervals.text(0, 0.5, str(reason).replace("$", r"\$"), wrap=True)
            intervals.set_axis_off()
            densities.set_axis_off()
        else:
            bandits.arm_intervals(beliefs, intervals)
            bandits.arm_densities(beliefs, densities)
    return figure
