"""Draws the pictures in docs/images: the measured savings, and the first study of some of the guide's pages."""

import contextlib
import io
import re
import tempfile

from matplotlib.figure import Figure

from ace_py import plots
from ace_py.plots.style import BLUE, GREY, ORANGE, SIZE, legend, name_rows, prepared, save
from benchmarks.runner import ROOT

DOCS = ROOT / "docs"
GUIDE = {"compare": plots.pairs, "trial": plots.estimate_over_time, "bandit": plots.arm_shares}
KINDS = {
    "reactions": ("buchwald", "deoxyfluorination", "arylation"),
    "solvers": ("asp", "sat", "maxsat", "premarshalling"),
    "releases": ("lrzip", "mariadb", "vp9"),
}


def measured_savings():
    """Each table's row of the accuracy page, by column."""
    section = (DOCS / "accuracy.md").read_text(encoding="utf-8").split("<!-- paired_plain -->")[1]
    lines = [line for line in section.split("<!--")[0].splitlines() if line.startswith("|")]
    header, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    return {row[0].strip("`"): dict(zip(header, row, strict=True)) for row in rows}


def savings(ax):
    measured = measured_savings()
    rows = [(kind, name, measured[name]) for kind, names in KINDS.items() for name in names]
    prepared(ax, grid="x", xlabel="Random pairs' squared error over ACE's, at equal runs\n† held out from tuning")
    for column, style in (("Saving", {"color": BLUE}), ("Each pair alike", {"color": ORANGE, "marker": "D", "s": 18})):
        ax.scatter([float(row[column].split()[0]) for *_, row in rows], range(len(rows)), label=column, **style)
    ax.axvline(1, color=GREY, linestyle="--", linewidth=1)
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}\N{MULTIPLICATION SIGN}")
    ax.set_xticks([1, 2, 5, 10, 100, 500])
    ax.minorticks_off()
    name_rows(ax, [f"{name}{' †' * (row['Half'] == 'held out')}" for _, name, row in rows])
    top = -0.5
    for kind, names in KINDS.items():
        ax.text(1.02, top + len(names) / 2, kind, transform=ax.get_yaxis_transform(), rotation=-90, va="center")
        ax.axhline(top := top + len(names), color=GREY, linewidth=0.4)
    legend(ax)


def first_study(page):
    """The `study` that the page's first example leaves."""
    text = (DOCS / "guide" / f"{page}.md").read_text(encoding="utf-8")
    namespace = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
        exec(re.search(r"^```python\n(.*?)^```", text, flags=re.MULTILINE | re.DOTALL)[1], namespace)
        return namespace["study"].at(namespace["study"].entries)


@contextlib.contextmanager
def picture(name, size=SIZE):
    figure = Figure(size, layout="constrained")
    yield figure.subplots()
    save(figure, DOCS / "images" / f"{name}.png", dpi=110)


if __name__ == "__main__":
    with picture("savings", (5.8, 3.8)) as ax:
        savings(ax)
    for page, plot in GUIDE.items():
        with picture(page) as ax:
            plot(first_study(page), ax)
