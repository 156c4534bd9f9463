"""The outcomes themselves, arm by arm and unadjusted: survival curves, and the shares at each level."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from ace_py.data.analysis_set import open_set
from ace_py.errors import TooFewOutcomes, Unavailable
from ace_py.gp.linalg import Floats
from ace_py.outcomes import Outcome
from ace_py.outcomes.survival import KaplanMeier
from ace_py.plots.findings import Findings
from ace_py.plots.style import GREY, colours, legend, name_rows, percent, plain, prepared
from ace_py.study.study import Study

_MOST_MARKS = 300
"""Censored times beyond this many in an arm would only thicken its curve."""


def survival_curves(study: Study | Findings, ax: Axes | None = None, outcome: str | None = None) -> Axes:
    """Each arm's Kaplan-Meier curve, with its numbers at risk below. `outcome` names a secondary outcome."""
    name, family, values = _by_arm(study, outcome, "horizon", "a time to an event")
    ax = prepared(ax, xlabel=plain(name), ylabel="Without the event", ylim=(0, 1.03))
    end = max(family.horizon, *(own[:, 0].max() for own in values.values()))
    ax.set_xlim(0, 1.02 * end)
    ticks = [tick for tick in ax.get_xticks() if 0 <= tick <= 1.02 * end]
    ax.set_xticks(ticks)

    def write(text: str, x: float, line: int, colour: str, align: str = "center") -> None:
        offset = (-16 if align == "right" else 0, -42 - 11 * line)
        below = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points", "annotation_clip": False}
        ax.annotate(text, (x, 0), offset, color=colour, ha=align, fontsize="small", **below)  # type: ignore[arg-type]

    write("At risk", 0, 0, GREY, "right")
    for line, ((arm, own), colour) in enumerate(zip(values.items(), colours(len(values)), strict=True), 1):
        curve = KaplanMeier(*own.T)
        ax.step([0, *curve.times], [1, *curve.survival], where="post", color=colour, label=plain(arm))
        if len(censored := own[own[:, 1] == 0, 0]) <= _MOST_MARKS:
            heights = curve.survival[curve.times.searchsorted(censored, "right") - 1]
            ax.plot(censored, heights, "|", color=colour, markersize=4)
        write(plain(arm), 0, line, colour, "right")
        for tick in ticks:
            write(f"{np.count_nonzero(own[:, 0] >= tick):,}", tick, line, colour)
    ax.axvline(family.horizon, color=GREY, linestyle=":", label="Horizon")
    percent(ax.yaxis)
    legend(ax)
    return ax


def level_shares(study: Study | Findings, ax: Axes | None = None, outcome: str | None = None) -> Axes:
    """Each arm's shares at the levels of an ordinal outcome, stacked. `outcome` names a secondary outcome."""
    name, family, values = _by_arm(study, outcome, "levels", "ordinal")
    seen = np.unique(np.concatenate(list(values.values())))
    levels = dict(enumerate(family.levels)) or {level: f"{level:.12g}" for level in seen.tolist()}
    ax = prepared(ax, "x", xlabel=f"{plain(name)}, from the lowest level to the highest", xlim=(0, 1))
    left = np.zeros(len(values))
    for (level, label), depth in zip(levels.items(), np.linspace(0.15, 0.95, len(levels)), strict=True):
        shares = np.array([np.mean(own == level) for own in values.values()])
        style = {"color": colormaps["Blues"](depth), "edgecolor": "white", "label": plain(label)}
        bars = ax.barh(range(len(values)), shares, 0.7, left, **style)
        texts = [f"{share:.0%}" if share >= 0.08 else "" for share in shares]
        ax.bar_label(bars, texts, label_type="center", fontsize="small", color="white" if depth > 0.55 else "black")
        left = left + shares
    name_rows(ax, list(values))
    percent(ax.xaxis)
    legend(ax)
    return ax


def _by_arm(
    study: Study | Findings, outcome: str | None, setting: str, kind: str
) -> tuple[str, Outcome, dict[str, Floats]]:
    """The outcome's label and type, and the values of each open arm that has any, among concurrent units."""
    found = Findings.of(study)
    runs = open_set(found.design, found.data, found.design.endpoint(outcome).name).observed
    if setting not in runs.family.settings:
        raise Unavailable(f"The outcome {runs.outcome!r} is {runs.family.name}, not {kind}.")
    if not len(runs):
        raise TooFewOutcomes(f"No value of {runs.outcome!r} is known yet.")
    values = {runs.design.arms[arm]: runs.values[runs.arm == arm] for arm in np.unique(runs.arm)}
    return runs.outcome + " (open arms, concurrent units)" * found.data.changed_course, runs.family, values
