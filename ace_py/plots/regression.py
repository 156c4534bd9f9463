"""The forest plot of a regression check."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ace_py.plots.style import BLUE, GREY, INK, ORANGE, legend, name_rows, percent, plain, prepared

if TYPE_CHECKING:
    from ace_py.simulation.regression.regress import Regression

_STYLES = {"better": (BLUE, "<"), "no worse": (GREY, "o"), "undecided": (ORANGE, "D"), "worse": ("#c2383c", ">")}
_LOSSES = {"rmse": "RMSE", "regret": "Regret", "coverage": "Coverage"}
_FURTHEST = 10.0


def forest(regression: "Regression", ax: Axes | None = None) -> Axes:
    """Each comparison's interval, with worse to the right. The band is the margin."""
    records = [record for record in regression.records() if record["figure"] in _LOSSES]
    ax = _with_room(prepared(None, "x"), regression) if ax is None else prepared(ax, "x")
    ax.set_xlabel("Rise in RMSE or regret, or fall in coverage (points)")
    signs = np.array([-1 if record["figure"] == "coverage" else 1 for record in records])
    harms = np.array([[record[name] for name in ("change", "lower", "upper")] for record in records]).reshape(-1, 3)
    harms = np.minimum(harms * signs[:, None], _FURTHEST)
    ax.barh(range(len(records)), [record["margin"] for record in records], 1, color="#edf0f3", label="margin")
    ax.axvline(0, color=INK, linewidth=0.8)
    for verdict, (colour, marker) in _STYLES.items():
        if rows := [row for row, record in enumerate(records) if record["verdict"] == verdict]:
            ax.hlines(rows, harms[rows, 1], harms[rows, 2], color=colour)
            ax.plot(harms[rows, 0], rows, marker, color=colour, markersize=5, label=verdict)
    for row in np.flatnonzero(np.diff([list(_LOSSES).index(record["figure"]) for record in records])):
        ax.axhline(row + 0.5, color=GREY, linewidth=0.5)
    name_rows(ax, [record["case"] for record in records])
    ax.set_yticklabels([f"{_LOSSES[record['figure']]}: {plain(record['case'])}" for record in records], size="small")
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
