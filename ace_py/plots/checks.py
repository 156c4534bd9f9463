"""How well the model predicts each outcome from all the others."""

import numpy as np
from matplotlib.axes import Axes

from ace_py.errors import AceError
from ace_py.maths.beliefs import Normal
from ace_py.plots.style import BLUE, GREY, INK, legend, percent, prepared
from ace_py.study.findings import Findings
from ace_py.study.study import Study

_RISK_GROUPS = 5
_REACH = 4.25
"""Errors beyond so many standard deviations are counted in the outermost bars."""


def leave_one_out(study: Study | Findings, ax: Axes | None = None) -> Axes:
    """Outcomes against their predictions. Binary ones are grouped by predicted chance."""
    found = Findings.of(study)
    outcome, predicted, sd = found.left_out
    if found.design.binary:
        ax = prepared(ax, xlabel="Predicted chance of an outcome of 1", ylabel="Share with an outcome of 1")
        groups = np.array_split(np.argsort(predicted), min(_RISK_GROUPS, len(outcome) // 2))
        # The bar is the range that the share should fall in, were the predictions right.
        reach = [2 * np.linalg.norm(sd[group]) / len(group) for group in groups]
        predicted, outcome = (np.array([part[group].mean() for group in groups]) for part in (predicted, outcome))
        low, high = np.maximum(predicted - reach, 0), np.minimum(predicted + reach, 1)
        ax.vlines(predicted, low, high, color=BLUE, alpha=0.2, linewidth=8, label="Expected range")
        ax.plot(predicted, outcome, "o", color=BLUE)
        percent(ax.xaxis)
        percent(ax.yaxis)
    else:
        ax = prepared(ax, xlabel="Predicted from the other units", ylabel="Actual outcome")
        ax.plot(predicted, outcome, ".", color=BLUE, alpha=0.6, markersize=7 if len(outcome) < 200 else 3)
    ends = [predicted.min(), predicted.max()]
    ax.plot(ends, ends, color=GREY, linewidth=1, label="Perfect prediction")
    legend(ax)
    return ax


def prediction_errors(study: Study | Findings, ax: Axes | None = None) -> Axes:
    """Leave-one-out errors in units of the model's own uncertainty, beside the curve that it expects."""
    found = Findings.of(study)
    if found.design.binary:
        raise AceError("A binary outcome's errors follow no bell curve. Use leave_one_out.")
    outcome, predicted, sd = found.left_out
    errors, grid = np.clip((outcome - predicted) / sd, -_REACH, _REACH), np.linspace(-_REACH, _REACH, 103)
    edges = grid[::6]
    ax = prepared(ax, xlabel="Error (in the model's standard deviations)", ylabel="Units")
    ax.stairs(np.histogram(errors, edges)[0], edges, fill=True, color=BLUE, alpha=0.45, label="Actual")
    density = Normal(np.zeros((1, 1)), np.ones((1, 1))).density(grid[:, None])
    ax.plot(grid, len(errors) * (edges[1] - edges[0]) * density, color=INK, linewidth=1.2, label="Expected")
    legend(ax)
    return ax
