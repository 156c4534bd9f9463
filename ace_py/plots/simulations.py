"""What simulations show: methods compared, plans, and regression checks."""

from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ace_py.errors import AceError
from ace_py.inference.best_arm import arm_beliefs
from ace_py.plots import bandits
from ace_py.plots.style import BLUE, GREY, INK, ORANGE, SIZE, colours, legend, name_rows, percent, plain, prepared
from ace_py.progress import working
from ace_py.simulation.loop import example_study
from ace_py.simulation.metrics import SHARES
from ace_py.simulation.problems import AnyProblem
from ace_py.simulation.results import Simulation

if TYPE_CHECKING:
    from ace_py.simulation.plan import Plan
    from ace_py.testing.regress import Regression


_LONGEST_EXAMPLE = 10_000


def error_by_units(
    simulation: Simulation, ax: Axes | None = None, *, lines: Mapping[tuple[str, str], str] | None = None
) -> Axes:
    """The first contrast's RMSE at each of the simulation's looks, with two Monte Carlo standard errors either side.

    `lines` picks and labels pairs of method and estimator. By default, all are drawn.
    """
    first, paths = simulation.runs[0].design.contrast_names[0], dict[tuple[str, str], list[list[float]]]()
    if len({(run.labels.get("problem"), run.labels.get("model")) for run in simulation.runs}) > 1:
        raise AceError("This plot is of one problem and one model. Draw several from the simulation's summary.")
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


@working("Drawing")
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
            beliefs = arm_beliefs(example_study(problem, run.design, n, simulation.seed, run.conditions))
        except AceError as reason:
            intervals.text(0, 0.5, str(reason).replace("$", r"\$"), wrap=True)
            intervals.set_axis_off()
            densities.set_axis_off()
        else:
            bandits.arm_intervals(beliefs, intervals)
            bandits.arm_densities(beliefs, densities)
    return figure


def planned_width(plan: "Plan", ax: Axes | None = None) -> Axes:
    """The interval's mean width against the number of units."""
    ax = _curves(
        plan, "width", plan.width, prepared(ax, xlabel=plan.counted.capitalize(), ylabel="Width of the interval")
    )
    ax.set_ylim(bottom=0)
    return ax


def planned_power(plan: "Plan", ax: Axes | None = None) -> Axes:
    """The chance that the interval excludes zero against the number of units."""
    ax = _curves(plan, "power", plan.power, prepared(ax, xlabel=plan.counted.capitalize(), ylabel="Power"))
    ax.set_ylim(0, 1.02)
    percent(ax.yaxis)
    return ax


def plan_figure(plan: "Plan") -> Figure:
    figure = Figure(figsize=(2 * SIZE[0], 1.2 * SIZE[1]), layout="constrained")
    left, right = figure.subplots(1, 2)
    planned_width(plan, left)
    planned_power(plan, right)
    return figure


def _curves(plan: "Plan", figure: str, aim: float | None, ax: Axes) -> Axes:
    """Bands are two Monte Carlo errors wide on each side. Only the sizes that were simulated have a dot."""
    for (design, curve), colour in zip(plan.curves.items(), (BLUE, ORANGE, GREY), strict=False):
        n, value, error = np.array([[point["n"], point[figure], point[f"{figure}_se"]] for point in curve]).T
        dots = [point["source"] == "simulated" for point in curve]
        label = {"simulated": design, "extended": f"{design} (extended)"}.get(curve[-1]["source"], "textbook")
        ax.plot(n, value, "o-", color=colour, markersize=3, markevery=dots, label=plain(label))
        ax.fill_between(n, value - 2 * error, value + 2 * error, color=colour, alpha=0.15, linewidth=0)
    if aim is not None:
        ax.axhline(aim, color=INK, linewidth=0.8, linestyle=":")
    legend(ax)
    return ax


_STYLES = {"better": (BLUE, "<"), "no worse": (GREY, "o"), "undecided": (ORANGE, "D"), "worse": ("#c2383c", ">")}
_FURTHEST = 10.0


def _figure_name(figure: str) -> str:
    return figure.upper() if figure in ("rmse", "pehe") else figure.replace("_", " ").capitalize()


def forest(regression: "Regression", ax: Axes | None = None) -> Axes:
    """Each comparison's interval, with worse to the right. The band is the margin."""
    records = [record for record in regression.records() if record["figure"] != "failures"]
    ax = _with_room(prepared(None, "x"), regression) if ax is None else prepared(ax, "x")
    ax.set_xlabel("Rise in a loss, or fall in coverage or power (points)")
    signs = np.array([-1 if record["figure"] in SHARES else 1 for record in records])
    harms = np.array([[record[name] for name in ("change", "lower", "upper")] for record in records]).reshape(-1, 3)
    harms = np.minimum(harms * signs[:, None], _FURTHEST)
    ax.barh(range(len(records)), [record["margin"] for record in records], 1, color="#edf0f3", label="margin")
    ax.axvline(0, color=INK, linewidth=0.8)
    for verdict, (colour, marker) in _STYLES.items():
        if rows := [row for row, record in enumerate(records) if record["verdict"] == verdict]:
            ax.hlines(rows, harms[rows, 1], harms[rows, 2], color=colour)
            ax.plot(harms[rows, 0], rows, marker, color=colour, markersize=5, label=verdict)
    for row in np.flatnonzero([one["figure"] != other["figure"] for one, other in pairwise(records)]):
        ax.axhline(row + 0.5, color=GREY, linewidth=0.5)
    name_rows(ax, [record["case"] for record in records])
    ax.set_yticklabels(
        [plain(f"{_figure_name(record['figure'])}: {record['case']}") for record in records], size="small"
    )
    ax.set_xscale("function", functions=(lambda harm: np.arcsinh(4 * harm), lambda place: np.sinh(place) / 4))
    low, high = harms.min(initial=-0.1), harms.max(initial=0.2)
    ax.set_xlim(1.1 * low, 1.1 * high if high < _FURTHEST else high)
    marks = np.array([-1, -0.5, -0.2, 0, 0.2, 0.5, 1, 2, 5] if high - low > 0.6 else np.arange(-5, 6) / 10)
    ax.set_xticks(marks[(marks >= 1.1 * low) & (marks <= 1.1 * high)])
    percent(ax.xaxis)
    legend(ax)
    return ax


def forest_figure(regression: "Regression") -> Figure:
    figure = Figure(layout="constrained")
    forest(regression, _with_room(figure.subplots(), regression))
    return figure


def _with_room(ax: Axes, regression: "Regression") -> Axes:
    assert isinstance(ax.figure, Figure)
    ax.figure.set_size_inches(8, 1.4 + 0.22 * len(regression.comparisons))
    return ax
