"""The search for the best arm in paired runs."""

import numpy as np
from matplotlib.axes import Axes

from ace_py.plots.findings import Findings
from ace_py.plots.style import BLUE, GREY, ORANGE, name_rows, plain, prepared
from ace_py.study.study import Study

MOST_ROWS = 30


def ranking(study: Study | Findings, ax: Axes | None = None) -> Axes:
    """The 30 leading arms' means over the pool, with their intervals, as `Study.ranking` gives them."""
    found = Findings.of(study)
    arms, mean, lower, upper = (found.ranking[name][:MOST_ROWS] for name in ("arm", "mean", "lower", "upper"))
    ax, colours = prepared(ax, grid="x", xlabel=f"Mean {plain(found.design.outcome)}"), [ORANGE] + [BLUE] * len(arms)
    ax.hlines(range(len(arms)), lower, upper, colors=colours, linewidth=2)
    ax.scatter(mean, range(len(arms)), color=colours[:-1], zorder=3)
    name_rows(ax, arms)
    return ax


def race(study: Study | Findings, ax: Axes | None = None) -> Axes:
    """A mark for each run that the study chose, in the row of its arm, for the 30 leading arms. A cross failed."""
    found = Findings.of(study)
    arms, runs = found.ranking["arm"][:MOST_ROWS], found.data.runs
    ax = prepared(ax, grid="x", xlabel="Run")
    for height, arm in enumerate(arms):
        own = (runs.arm == found.design.arms.index(arm)) & (runs.step >= 0)
        for kept, mark, colour in ((~runs.failed, "|", BLUE if height else ORANGE), (runs.failed, "x", GREY)):
            ax.plot(runs.step[own & kept] + 1, np.full((own & kept).sum(), height), mark, color=colour)
    name_rows(ax, arms)
    return ax
