"""A plan's curves."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ace_py.plots.style import BLUE, GREY, INK, ORANGE, SIZE, legend, percent, plain, prepared

if TYPE_CHECKING:
    from ace_py.simulation.budget import Plan


def planned_width(plan: "Plan", ax: Axes | None = None) -> Axes:
    """The interval's mean width against the number of units."""
    ax = _curves(plan, "width", plan.width, prepared(ax, xlabel="Units", ylabel="Width of the interval"))
    ax.set_ylim(bottom=0)
    return ax


def planned_power(plan: "Plan", ax: Axes | None = None) -> Axes:
    """The chance that the interval excludes zero against the number of units."""
    ax = _curves(plan, "power", plan.power, prepared(ax, xlabel="Units", ylabel="Power"))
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
