"""The CONSORT flow diagram: what became of every unit, from the pool or its arrival to the analysis."""

from collections import Counter

from matplotlib.axes import Axes

from ace_py.data import UNKNOWN_ARM, Data
from ace_py.plots.findings import Findings
from ace_py.plots.style import GREY, INK, plain, prepared
from ace_py.study.study import Study

MOST_ARMS = 6
"""That fit side by side. More are pooled."""


def consort(study: Study | Findings, ax: Axes | None = None, *, blind: bool = False) -> Axes:
    """Enrolment, allocation, follow-up and analysis, by arm; or, if `blind`, with the arms pooled."""
    found = Findings.of(study)
    design, data = found.design, found.data
    own = [row for row in data.enrolled if not data.source[row]]
    if blind or len(design.arms) > MOST_ARMS:
        groups = [("All arms", own)]
    else:
        groups = []
        for arm, name in enumerate(design.arms):
            change = ["added later"] * bool(data.opened[arm]) + ["closed"] * (not data.open_arms[arm])
            label = plain(name) + (f"\n({', '.join(change)})" if change else "")
            groups.append((label, [row for row in own if data.arm[row] == arm]))
        if unknown := [row for row in own if data.arm[row] == UNKNOWN_ARM]:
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

    def clusters(rows: list[int]) -> str:
        count = len(set(data.cluster[rows].tolist()))
        return f"in {count:,} cluster{'s' * (count != 1)}" if design.cluster else ""

    members = data.member[: data.size]
    free, total = int(data.free.sum()), int(members.sum())
    elsewhere = sum(bool(members[row]) for row in data.enrolled) - len(own)
    line([0.5, 0.5], [0.96, 0.63])
    box(0.5, 0.96, _count("In the pool" if design.chooses else "Arrived", total))
    if total > len(own):
        line([0.5, 0.79], [0.83, 0.83])
        reasons = {"Still available": free, "Withdrawn or excluded": total - len(own) - free - elsewhere}
        box(0.79, 0.83, _count("Not enrolled", total - len(own)), *_some(reasons | {"Run outside": elsewhere}))
    if data.added:
        box(0.17, 0.83, "Run outside the design,", _count("not shown below", data.added))
    box(0.5, 0.70, _count("Randomised" if design.assigns else "Enrolled", len(own)), clusters(own))
    for place, (label, rows) in enumerate(groups):
        x, fates = (place + 0.5) / len(groups), _fates(data, rows)
        line([0.5, x, x], [0.63, 0.63, 0.08])
        box(x, 0.52, label, _count("Allocated" if design.assigns else "Observed", len(rows)), clusters(rows))
        kept = _some({"with an outcome": fates["withdrawn with an outcome"]})
        box(x, 0.30, _count("Awaited", fates["pending"]), _count("Withdrawn", fates["withdrawn"]), *kept)
        missing = len(rows) - fates["analysed"] - fates["excluded"]
        analysed = _count("Analysed", fates["analysed"]), clusters([row for row in rows if data.is_completed[row]])
        box(x, 0.08, *analysed, _count("No outcome", missing), _count("Excluded", fates["excluded"]))
    return ax


def _fates(data: Data, rows: list[int]) -> Counter[str]:
    fates = Counter(map(data.stage, rows))
    fates["analysed"] = int(data.is_completed[rows].sum())
    fates["withdrawn with an outcome"] = fates["analysed"] - fates["completed"]
    return fates


def _count(name: str, count: int) -> str:
    return f"{name} (n = {count:,})"


def _some(counts: dict[str, int]) -> list[str]:
    return [_count(name, count) for name, count in counts.items() if count]
