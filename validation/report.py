"""Writes the results as Markdown with plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ace_py.cli.options import shown
from benchmarks.markdown import table
from validation.checks import AGREEMENT, COLD_FITS, LIKELIHOOD_SLACK, WARM_FITS, Check, by_quantity, verdicts

Results = Mapping[str, Sequence[Check]]
"""By oracle."""

MOST_LISTED = 20


def write_report(folder: Path, results: Results, notes: Sequence[str]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    parts = ["# Python beside R", *notes]
    for name, checks in results.items():
        rows = verdicts(checks)
        header = [key.replace("_", " ").capitalize() for key in rows[0]]
        parts += [f"## Oracle: {name}", table(header, (list(map(shown, row.values())) for row in rows))]
        if COLD_FITS in by_quantity(checks):
            _plots(checks).savefig(folder / f"{name}.png", dpi=120)
            parts.append(f"![Differences by condition number, and the fits' log-likelihoods]({name}.png)")
        if missed := [check for check in checks if not check.passed]:
            missed.sort(key=lambda check: check.quantity == WARM_FITS)
            listed = [(check.quantity, check.where, shown(check.difference)) for check in missed[:MOST_LISTED]]
            parts.append(f"{len(listed)} of the {len(missed)} checks outside their tolerance:")
            parts.append(table(["Quantity", "Where", "Difference"], listed))
    report = folder / "report.md"
    report.write_text("\n\n".join(parts) + "\n")
    return report


def _plots(checks: Sequence[Check]) -> Figure:
    figure = Figure(figsize=(12, 4.5), layout="constrained")
    agreement, likelihood = figure.subplots(1, 2)
    groups = by_quantity(checks)
    for quantity, group in groups.items():
        if quantity.startswith(("means", "variances", "scores", "estimates")):
            points = np.array([(check.condition, max(check.difference, 1e-17)) for check in group])
            agreement.scatter(*points.T, s=6, alpha=0.6, label=quantity)
    conditions, tolerances = np.unique([(c.condition, c.tolerance) for c in groups["means"]], axis=0).T
    agreement.plot(conditions, tolerances, color="black", label="tolerance")
    agreement.set(xscale="log", yscale="log", ylim=(5e-18, 1e5 * AGREEMENT), title="Same data and hyperparameters")
    agreement.set(xlabel="Condition number", ylabel="Difference from R, over its scale")
    agreement.legend(ncols=3, fontsize="small", markerscale=2, loc="upper left")
    for quantity in (COLD_FITS, WARM_FITS):
        gains = np.sort([-check.difference for check in groups[quantity]])
        likelihood.plot(np.linspace(0, 100, len(gains)), gains, label=quantity)
    likelihood.axhline(-LIKELIHOOD_SLACK, color="black", label="tolerance")
    likelihood.set_yscale("symlog", linthresh=LIKELIHOOD_SLACK)
    likelihood.set(xlabel="Data sets, in order (%)", ylabel="Ours less DiceKriging's", title="Our own fits")
    likelihood.legend(fontsize="small")
    return figure
