"""Who was enrolled: against each other, against the population, and what became of them."""

import numpy as np
from matplotlib.axes import Axes

from ace_py.errors import AceError
from ace_py.plots.findings import Findings
from ace_py.plots.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE,
    covariate_label,
    legend,
    levels,
    name_rows,
    percent,
    prepared,
)
from ace_py.study.study import Study

MOST_TRAITS = 12


def balance(study: Study | Findings, ax: Axes | None = None) -> Axes:
    """The covariates in which the arms differ most, in standard deviations."""
    found = Findings.of(study)
    traits = [trait for trait in found.traits if np.isfinite(trait.between_arms)]
    traits = sorted(traits, key=lambda trait: -trait.between_arms)[:MOST_TRAITS]
    if not traits:
        raise AceError("Balance needs units in at least two arms.")
    gaps, heights = [trait.between_arms for trait in traits], range(len(traits))
    ax = prepared(ax, grid="x", xlabel="Gap between arms (SDs)", xlim=(0, max(0.5, 1.1 * gaps[0])))
    ax.hlines(heights, 0, gaps, color=PALE, linewidth=2)
    ax.plot(gaps, heights, "o", color=BLUE, clip_on=False)
    name_rows(ax, [trait.name for trait in traits])
    return ax


def chosen_units(study: Study | Findings, ax: Axes | None = None, *, covariate: str | None = None) -> Axes:
    """A covariate among the enrolled units and in the population: by default, the one that differs most."""
    found = Findings.of(study)
    found.need_units()
    position = found.covariate(covariate, found.covariates_by_shift)
    chosen = found.covariates[position]
    groups = {"Population": (found.population[:, position], PALE), "Enrolled": (found.enrolled[:, position], BLUE)}
    pooled = np.concatenate([column for column, _ in groups.values()])
    if (codes := levels(chosen, pooled)) is not None:
        ax = prepared(ax, grid="x", xlabel="Share of units", ylabel=covariate_label(chosen))
        for offset, (name, (column, colour)) in zip((-0.19, 0.19), groups.items(), strict=True):
            shares = [np.mean(column == code) for code in codes]
            ax.barh(np.arange(len(codes)) + offset, shares, 0.36, color=colour, label=name)
        name_rows(ax, list(codes.values()))
        percent(ax.xaxis)
    else:
        ax = prepared(ax, xlabel=covariate_label(chosen), ylabel="Share of units")
        edges = np.unique(np.linspace(np.nanmin(pooled), np.nanmax(pooled), 13))
        for name, (column, colour) in groups.items():
            heights = np.histogram(column[~np.isnan(column)], edges)[0] / len(column)
            ax.stairs(heights, edges, fill=colour == PALE, color=colour, linewidth=2 * (colour != PALE), label=name)
        percent(ax.yaxis)
    legend(ax)
    return ax


def drop_outs(study: Study | Findings, ax: Axes | None = None) -> Axes:
    """Each arm's units: with an outcome, waiting for one, withdrawn, and excluded."""
    found = Findings.of(study)
    found.need_units()
    ax, stages = prepared(ax, grid="x", xlabel="Units"), found.stages.T
    looks = {"Completed": BLUE, "Waiting": GREY, "Withdrawn": ORANGE, "Excluded": INK}
    for counts, left, (name, colour) in zip(stages, stages.cumsum(axis=0) - stages, looks.items(), strict=False):
        ax.barh(range(len(counts)), counts, 0.6, left, color=colour, label=name)
    ax.set_xlim(0, 1.03 * max(stages.sum(axis=0).max(), 1))
    ax.locator_params(axis="x", integer=True)
    name_rows(ax, found.design.arms)
    legend(ax)
    return ax
