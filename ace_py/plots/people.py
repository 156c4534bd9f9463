"""Who was enrolled: against each other, against the population, and what became of them."""

from collections import Counter

import numpy as np
from matplotlib.axes import Axes

from ace_py.data.analysis_set import analysis_set
from ace_py.data.data import STAGES
from ace_py.data.tables import UNKNOWN_ARM
from ace_py.errors import TooFewOutcomes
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
    plain,
    prepared,
)
from ace_py.study.study import Study

MOST_TRAITS = 12

MOST_ARMS = 6
"""That fit side by side. More are pooled."""


def balance(study: Study | Findings, ax: Axes | None = None) -> Axes:
    """The covariates in which the arms differ most, in standard deviations."""
    found = Findings.of(study)
    traits = [trait for trait in found.traits if np.isfinite(trait.between_arms)]
    traits = sorted(traits, key=lambda trait: -trait.between_arms)[:MOST_TRAITS]
    if not traits:
        raise TooFewOutcomes("Balance needs units in at least two arms.")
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
    ax, stages = prepared(ax, grid="x", xlabel="Units"), found.stages[:-1].T
    looks = {"Completed": BLUE, "Waiting": GREY, "Withdrawn": ORANGE, "Excluded": INK}
    for counts, left, (name, colour) in zip(stages, stages.cumsum(axis=0) - stages, looks.items(), strict=False):
        ax.barh(range(len(counts)), counts, 0.6, left, color=colour, label=name)
    ax.set_xlim(0, 1.03 * max(stages.sum(axis=0).max(), 1))
    ax.locator_params(axis="x", integer=True)
    name_rows(ax, found.design.arms)
    legend(ax)
    return ax


def consort(study: Study | Findings, ax: Axes | None = None, *, blind: bool = False) -> Axes:
    """Enrolment, allocation, follow-up and analysis, by arm; or, if `blind`, with the arms pooled."""
    found = Findings.of(study)
    design, data = found.design, found.data
    runs, stages = data.runs, [STAGES[stage] for stage in data.stages().tolist()]
    own, analysed = np.flatnonzero(runs.source == 0).tolist(), set(analysis_set(design, data).observed.run.tolist())
    if blind or len(design.arms) > MOST_ARMS:
        groups = [("All arms", own)]
    else:
        groups = []
        for arm, name in enumerate(design.arms):
            change = ["added later"] * bool(data.opened[arm]) + ["closed"] * (not data.open_arms[arm])
            label = plain(name) + (f"\n({', '.join(change)})" if change else "")
            groups.append((label, [run for run in own if runs.arm[run] == arm]))
        if unknown := [run for run in own if runs.arm[run] == UNKNOWN_ARM]:
            groups.append(("Arm not yet known", unknown))

    ax = prepared(ax, xlim=(0, 1), ylim=(0, 1))
    ax.set_axis_off()
    inches = ax.figure.get_figwidth() * ax.get_position().width  # type: ignore[union-attr]
    longest = max(len(line) for label, _ in groups for line in label.splitlines())
    size = min(8.0, 120 * inches / (max(len(groups), 3) * max(longest + 2, 24)))

    def box(x: float, y: float, *lines: str) -> None:
        frame = {"boxstyle": "round,pad=0.45", "facecolor": "white", "edgecolor": GREY, "linewidth": 0.8}
        text = "\n".join(filter(None, lines))
        ax.text(x, y, text, ha="center", va="center", fontsize=size, color=INK, bbox=frame, linespacing=1.3)

    def line(xs: list[float], ys: list[float]) -> None:
        ax.plot(xs, ys, color=GREY, linewidth=0.8, zorder=0)

    def clusters(some: list[int]) -> str:
        count = len(set(data.units.cluster[runs.row[some]].tolist()))
        return f"in {count:,} cluster{'s' * (count != 1)}" if design.cluster else ""

    members = data.units.member
    free, total = int(data.free.sum()), int(members.sum())
    elsewhere = int(members[runs.row].sum()) - len(own)
    line([0.5, 0.5], [0.96, 0.63])
    box(0.5, 0.96, _count("In the pool" if design.chooses else "Arrived", total))
    if total > len(own):
        line([0.5, 0.79], [0.83, 0.83])
        reasons = {"Still available": free, "Withdrawn or excluded": total - len(own) - free - elsewhere}
        box(0.79, 0.83, _count("Not enrolled", total - len(own)), *_some(reasons | {"Run outside": elsewhere}))
    if data.added:
        counts = _count("not shown below", data.added), _count("analysed", len(analysed.difference(own)))
        box(0.17, 0.83, "Run outside the design,", *counts)
    box(0.5, 0.70, _count("Randomised" if design.assigns else "Enrolled", len(own)), clusters(own))
    for place, (label, rows) in enumerate(groups):
        counted = [row for row in rows if row in analysed]
        x, fates = (place + 0.5) / len(groups), Counter(map(stages.__getitem__, rows))
        line([0.5, x, x], [0.63, 0.63, 0.08])
        box(x, 0.52, label, _count("Allocated" if design.assigns else "Observed", len(rows)), clusters(rows))
        known = Counter(map(stages.__getitem__, counted))
        followed, kept = _some({"in follow-up": known["pending"]}), _some({"with an outcome": known["withdrawn"]})
        box(x, 0.30, _count("Awaited", fates["pending"]), *followed, _count("Withdrawn", fates["withdrawn"]), *kept)
        rest = _count("No outcome", len(rows) - len(counted) - fates["excluded"]), _count("Excluded", fates["excluded"])
        box(x, 0.08, _count("Analysed", len(counted)), clusters(counted), *rest)
    return ax


def _count(name: str, count: int) -> str:
    return f"{name} (n = {count:,})"


def _some(counts: dict[str, int]) -> list[str]:
    return [_count(name, count) for name, count in counts.items() if count]
