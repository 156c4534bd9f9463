"""Plots as files, for R's graphics device or for keeping."""

from typing import Any

from matplotlib.figure import Figure

from ace_py import AceError, plots
from ace_py.plots import paper
from ace_py.plots.style import SIZE, save

DOTS_PER_INCH = 170


def draw(
    which: str,
    path: str,
    size: list[float],
    source: Any = None,
    level: float | None = None,
    main: str = "",
    **options: Any,
) -> None:
    """`size` is in inches. A smaller panel than the plots were designed for gets a reduced picture."""
    if which == "treated_points":
        figure = paper.points_over_propensity(source)
    elif which == "outcome_surfaces":
        figure = paper.outcome_surfaces()
    else:
        scale = max(1, SIZE[0] / size[0], SIZE[1] / size[1])
        figure = Figure(figsize=(size[0] * scale, size[1] * scale), layout="constrained")
        getattr(plots, which)(plots.Findings(source, level), figure.subplots(), **options)
    if main:
        figure.suptitle(main, parse_math=False)
    try:
        save(figure, path, DOTS_PER_INCH)
    except AceError:
        raise
    except ValueError as error:
        raise AceError(f"Cannot write {path}: {error}") from None
