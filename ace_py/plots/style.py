"""What all the plots share: colours, axes, legends, and users' text as text."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ace_py.design.design import Design
from ace_py.gp.linalg import Floats
from ace_py.progress import working
from ace_py.tables.covariates import Covariate
from ace_py.tables.export import write_whole

BLUE, ORANGE, GREY, PALE, INK = "#1f63a8", "#d9730d", "#7b8794", "#cbd2d9", "#1f2933"
_PALETTE = (BLUE, ORANGE, "#13927a", "#a0519f", "#c2383c", "#56b4e9", "#8c6d31", GREY)
SIZE = (4.8, 3.2)
"""In inches: two fit side by side on a page, and one is legible on a telephone."""
_LONGEST_LABEL = 28
_LONGEST_LEGEND = 12
_MOST_LEVELS = 8


def plain(text: str) -> str:
    """A user's text as a label: on one line, of a length that fits, and never read as mathematics."""
    text = "".join(character if character.isprintable() else " " for character in text)
    if len(text) > _LONGEST_LABEL:
        text = f"{text[: _LONGEST_LABEL - 12]}…{text[-11:]}"
    # A legend drops a label that starts with an underscore.
    return ("\N{ZERO WIDTH SPACE}" if text.startswith("_") else "") + text.replace("$", r"\$")


def levels(covariate: Covariate, column: Floats) -> dict[float, str] | None:
    """The commonest values that a plot has room for, in order and with their names. None for a number with more."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if covariate.kind == "number":
        return {value: f"{value:.12g}" for value in values.tolist()} if len(values) <= _MOST_LEVELS else None
    codes = np.sort(values[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]])
    return {code: covariate.levels[int(code)] for code in codes.tolist()}


def covariate_label(covariate: Covariate) -> str:
    return plain(covariate.name) + (f" (commonest {_MOST_LEVELS})" if len(covariate.levels) > _MOST_LEVELS else "")


def colours(count: int) -> list[Any]:
    if count <= len(_PALETTE):
        return list(_PALETTE[:count])
    return [colormaps["turbo"]((index + 0.5) / count) for index in range(count)]


def prepared(ax: Axes | None, grid: str = "y", **labels: Any) -> Axes:
    """The given axes, or new ones that pyplot can show."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=SIZE, layout="constrained")[1]
    ax.set(axisbelow=True, **labels)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(PALE)
    ax.tick_params(color=PALE)
    (ax.yaxis if grid == "y" else ax.xaxis).grid(color="#edf0f3")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    return ax


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Labels the heights 0, 1, ... from the top down."""
    ax.set_yticks(range(len(names)), [plain(name) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def legend(ax: Axes) -> None:
    """Above the axes, where it hides no data. One of too many entries to tell apart is left out."""
    labels = ax.get_legend_handles_labels()[1]
    if 0 < len(labels) <= _LONGEST_LEGEND:
        columns = max(1, 52 // (max(map(len, labels)) + 5))
        spacing = {"handlelength": 1.3, "handletextpad": 0.5, "columnspacing": 1.2, "borderaxespad": 0.2}
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=columns, frameon=False, fontsize="small", **spacing)


def percent(axis: Any, symbol: str = "%") -> None:
    axis.set_major_formatter(lambda value, _: f"{round(100 * value, 6):zg}{symbol}".replace("-", "\N{MINUS SIGN}"))


def label_effect(axis: Any, design: Design) -> None:
    axis.set_label_text("Effect (% points)" if design.family.in_points else "Effect")
    if design.family.in_points:
        percent(axis, symbol="")


@working("Drawing")
def save(figure: Figure, path: str | os.PathLike[str], dpi: int | None = None) -> None:
    """The name's ending sets the format. A failure leaves an earlier picture as it was."""
    content = io.BytesIO()
    figure.savefig(content, format=Path(path).suffix[1:].lower() or None, dpi=dpi)
    write_whole(path, content.getvalue())
