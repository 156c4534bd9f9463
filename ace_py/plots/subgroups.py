"""The forest plot of subgroups."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ace_py import checks
from ace_py.errors import AceError
from ace_py.estimators.scales import SCALES
from ace_py.plots.findings import Findings
from ace_py.plots.style import GREY, INK, ORANGE, label_effect, name_rows, plain, prepared
from ace_py.study.study import Study


def subgroups(
    study: Study | Findings, ax: Axes | None = None, *, by: str, scale: str | None = None, contrast: str | None = None
) -> Axes:
    """One contrast (by default the first) in each subgroup of the covariate `by`, on this `scale`, and overall."""
    found = Findings.of(study)
    names = found.design.contrast_names
    name = names[0] if contrast is None else checks.one_of("contrast", contrast, names)
    rows = [effect for effect in found.subgroups(by, scale) if effect.contrast == name and np.isfinite(effect.se)]
    if not rows:
        raise AceError("There is no interval until the outcomes show how much they vary.")
    effects = [*rows, found.effects(rows[0].estimator, scale)[names.index(name)]]
    value, lower, upper = np.array([(effect.value, effect.lower, effect.upper) for effect in effects]).T
    ax, heights = prepared(ax, grid="x"), np.arange(len(effects))
    if is_ratio := SCALES[rows[0].scale].logarithmic:
        ax.set(xscale="log", xlabel=rows[0].scale.replace("-", " ").capitalize())
        if upper.max() < 10 * lower.min():
            ax.xaxis.set_major_locator(MaxNLocator(5))
        else:
            ax.locator_params(axis="x", subs=(1, 2, 5) if upper.max() < 100 * lower.min() else (1,))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.minorticks_off()
    else:
        label_effect(ax.xaxis, found.design)
    ax.axvline(int(is_ratio), color=GREY, linewidth=1)
    ax.hlines(heights, lower, upper, color=[*[ORANGE] * len(rows), INK], linewidth=2)
    ax.plot(value[:-1], heights[:-1], "s", color=ORANGE)
    ax.plot(value[-1], heights[-1], "D", color=INK)
    name_rows(ax, [*(f"{row.subgroup} ({row.n})" for row in rows), f"All ({effects[-1].n})"])
    test = f": p = {rows[0].p_interaction:.2g} for interaction" if len(rows) > 1 else ""
    ax.set_title(plain(rows[0].by) + test, fontsize="medium", loc="left")
    return ax
