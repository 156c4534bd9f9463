"""Plots as images within the page."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from ace_py.errors import AceError
from ace_py.plots.style import INK, SIZE

# Text stays text, so that the reader's browser supplies the letters of any script.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "ace", "text.color": INK, "axes.labelcolor": INK}
_ROW_INCHES, _MARGIN_INCHES = 0.2, 0.9

MOST_CONTRASTS = 4
"""That get plots of their own. The table has them all."""
FLOW_ROWS, FLOW_INCHES = 24, 7.2


@dataclass(frozen=True)
class Picture:
    """An image as a data address, or else the reason why there is none."""

    title: str
    source: str = ""
    reason: str = ""


def picture(title: str, draw: Callable[[Axes], object], rows: int | None = None, width: float = SIZE[0]) -> Picture:
    """A plot of `rows` named rows is as tall as they need."""
    height = SIZE[1] if rows is None else _MARGIN_INCHES + _ROW_INCHES * max(rows, 5)
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, svg = Figure(figsize=(width, height), dpi=72), io.BytesIO()
        FigureCanvasSVG(figure)
        try:
            draw(figure.subplots())
        except AceError as reason:
            return Picture(title, reason=str(reason))
        ConstrainedLayoutEngine().execute(figure)  # With an engine of its own, a figure is drawn twice.
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return Picture(title, f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}")
