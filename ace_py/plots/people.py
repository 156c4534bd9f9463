"""Who was enrolled: against each other, against the population, and what became of them."""

from collections import Counter

import numpy as np
from matplotlib.axes import Axes

from ace_py.data.analysis_set import analysis_set
from ace_py.data.data import STAGES
from ace_py.data.tables import UNKNOWN_ARM
from ace_py.errors import AceError, TooFewOutcomes
from ace_py.gp.linalg import Floats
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
from ace_py.study import queries
from ace_py.study.study import Study

MOST_TRAITS, MOST_REASONS = 12, 4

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


def consort(study: Study | Findings, ax: Axes | None = None, *, blind: bool = False, reasons: bool = False) -> Axes:
    """Enrolment, allocation, follow-up and analysis, by arm; or, if `blind`, with the arms pooled.

    With `reasons`, it counts the commonest that were given for discontinuing, withdrawing and excluding.
    """
    if blind and reasons:
        raise AceError("A reason can reveal an arm, so a blind diagram has none.")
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

    def clusters(some: list[int]) -> str:
        count = len(set(data.units.cluster[runs.row[some]].tolist()))
        return f"in {count:,} cluster{'s' * (count != 1)}" if design.cluster else ""

    def why(kind: str, some: list[int]) -> list[str]:
        given = queries.reasons(found.state, kind) if reasons else {}
        counts = Counter(given[row] for row in runs.row[some].tolist() if given.get(row)).most_common(MOST_REASONS)
        rest = len(some) - sum(count for _, count in counts)
        counts += [("other or no reason", rest)] if counts and rest else []
        return [_count(f"\N{EN DASH} {plain(reason)}", count) for reason, count in counts]

    def column(label: str, some: list[int]) -> list[list[str]]:
        counted = [run for run in some if run in analysed]
        fates = {stage: [run for run in some if stages[run] == stage] for stage in STAGES}
        known, stopped = (
            Counter(stages[run] for run in counted),
            [run for run in some if runs.row[run] in found.state.discontinued],
        )
        allocation = [label, _count("Allocated" if design.assigns else "Observed", len(some)), clusters(some)]
        if design.received and not blind:  # Who took the treatment all but gives the arms away.
            took = data.values(some, design.outcome_place(design.received))[:, 0]
            is_comparator = len(design.arms) <= MOST_ARMS and some is groups[0][1]
            yes, no = ("Crossed to treatment", "Did not cross") if is_comparator else ("Received treatment", "Did not")
            allocation += [_count(yes, int((took == 1).sum())), _count(no, int((took == 0).sum()))]
            allocation += _some({"Not yet told": int(np.isnan(took).sum())})
        follow_up = [_count("Awaited", len(fates["pending"])), *_some({"in follow-up": known["pending"]})]
        follow_up += (
            [_count("Discontinued", len(stopped)), *why("discontinue", stopped)] if found.state.discontinued else []
        )
        follow_up += [_count("Withdrawn", len(fates["withdrawn"])), *why("withdraw", fates["withdrawn"])]
        follow_up += _some({"with an outcome": known["withdrawn"]})
        analysis = [_count("Analysed", len(counted)), clusters(counted)]
        analysis += [_count("No outcome", len(some) - len(counted) - len(fates["excluded"]))]
        return [
            allocation,
            follow_up,
            [*analysis, _count("Excluded", len(fates["excluded"])), *why("exclude", fates["excluded"])],
        ]

    members, aside = data.units.member, {}
    free, total = int(data.free.sum()), int(members.sum())
    elsewhere = int(members[runs.row].sum()) - len(own)
    if total > len(own):
        left = {"Still available": free, "Withdrawn or excluded": total - len(own) - free - elsewhere}
        aside[0.79] = [_count("Not enrolled", total - len(own)), *_some(left | {"Run outside": elsewhere})]
    if data.added:
        counts = _count("not shown below", data.added), _count("analysed", len(analysed.difference(own)))
        aside[0.17] = ["Run outside the design,", *counts]
    places = [(place + 0.5) / len(groups) for place in range(len(groups))]
    tiers = [
        {0.5: [_count("In the pool" if design.chooses else "Arrived", total)]},
        aside,
        {0.5: [_count("Randomised" if design.assigns else "Enrolled", len(own)), clusters(own)]},
        *(dict(zip(places, tier, strict=True)) for tier in zip(*(column(*group) for group in groups), strict=True)),
    ]
    ax = prepared(ax)
    middles, ends = _boxes(ax, tiers)
    paths = [([0.5, 0.5, x, x], [middles[0], ends[2], ends[2], middles[-1]]) for x in places]
    for xs, ys in paths + [([0.5, 0.79], [middles[1]] * 2)] * (0.79 in aside):
        ax.plot(xs, ys, color=GREY, linewidth=0.8, zorder=0)
    return ax


def _boxes(ax: Axes, tiers: list[dict[float, list[str]]]) -> tuple[Floats, Floats]:
    """Draws each tier's boxes below the last, in letters that fit. Returns each tier's middle and end, in lines."""
    texts = [{x: "\n".join(filter(None, lines)) for x, lines in tier.items()} for tier in tiers]
    heights = np.array([max((text.count("\n") + 1 for text in tier.values()), default=0) + 2 for tier in texts])
    ends, longest = (
        heights.cumsum(),
        max(len(line) for tier in texts[3:] for text in tier.values() for line in text.splitlines()),
    )
    ax.set(xlim=(0, 1), ylim=(ends[-1], 0))
    ax.set_axis_off()
    width, height = ax.figure.get_size_inches() * ax.get_position().size  # type: ignore[union-attr]
    size = min(8.0, 120 * width / max(len(tiers[-1]) * (longest + 2), 72), 58 * height / ends[-1])
    frame = {"boxstyle": "round,pad=0.45", "facecolor": "white", "edgecolor": GREY, "linewidth": 0.8}
    for tier, y in zip(texts, ends - heights / 2, strict=True):
        for x, text in tier.items():
            ax.text(x, y, text, ha="center", va="center", fontsize=size, color=INK, bbox=frame, linespacing=1.3)
    return ends - heights / 2, ends


def _count(name: str, count: int) -> str:
    return f"{name} (n = {count:,})"


def _some(counts: dict[str, int]) -> list[str]:
    return [_count(name, count) for name, count in counts.items() if count]
