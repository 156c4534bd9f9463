"""Plots as files, for R's graphics device or for keeping."""

from typing import Any

from matplotlib.figure import Figure

from ace_py import AceError, Study, plots
from ace_py.plots import paper
from ace_py.plots.style import SIZE, save

DOTS_PER_INCH = 170


def draw(
    source: Any, which: str, path: str, size: list[float], level: float = 0.95, main: str = "", **options: Any
) -> None:
    """`size` is in inches. A smaller panel than the plots were designed for gets a reduced picture."""
    if hasattr(paper, which):
        figure = getattr(paper, which)(source)
    else:
        scale = max(1, SIZE[0] / size[0], SIZE[1] / size[1])
        figure = Figure(figsize=(size[0] * scale, size[1] * scale), layout="constrained")
        source = plots.Findings(source, level) if isinstance(source, Study) else source
        getattr(plots, which)(source, figure.subplots(), **options)
    if main:
        figure.suptitle(main, parse_math=False)
    try:
        save(figure, path, DOTS_PER_INCH)
    except AceError:
        raise
    except ValueError as error:
        raise AceError(f"Cannot write {path}: {error}") from None
