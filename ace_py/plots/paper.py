"""The paper's Figures 2 to 4, from our own runs."""

import numpy as np
from matplotlib.figure import Figure

from ace_py.gp.linalg import Floats
from ace_py.paper.franke import franke, franke_means, franke_propensity
from ace_py.paper.reproduce import Reproduction
from ace_py.simulation.loop import world_for
from ace_py.simulation.results import Run

_AXIS = np.linspace(0, 1, 101)
_GRID = np.stack(np.meshgrid(_AXIS, _AXIS), axis=-1).reshape(-1, 2)


def outcome_surfaces(reproduction: Reproduction | None = None) -> Figure:
    """Figure 2: each arm's expected outcome."""
    figure = Figure(figsize=(9, 4), layout="constrained")
    means = franke_means(_GRID)
    levels = np.linspace(means.min(), means.max(), 15)
    for axes, arm, surface in zip(figure.subplots(1, 2), franke().arms, means.T, strict=True):
        filled = axes.contourf(_AXIS, _AXIS, surface.reshape(len(_AXIS), -1), levels)
        axes.set(title=arm.capitalize(), xlabel="$x_1$", ylabel="$x_2$", aspect="equal")
    figure.colorbar(filled, ax=figure.axes, format="%.1f", label="Expected outcome")
    return figure


def treated_points(reproduction: Reproduction) -> Figure:
    """Figure 3: the treated units of one ATTE replication, over the propensity."""
    titles = {"random": "Random", "alc": "ALC-E", "ace": "ACE-E"}
    runs = {title: reproduction.runs["observed", "atte", method] for method, title in titles.items()}
    return points_over_propensity({title: treated_units(run, reproduction.seed) for title, run in runs.items()})


def treated_units(run: Run, seed: int) -> Floats:
    """The covariates of those in the first replication that finished."""
    chosen = run.replications[0]
    index = next(index for index, result in enumerate(run.results) if result is chosen)
    x = world_for(franke(), run.design, len(chosen.rows), seed, index).units.x
    return np.asarray(x[chosen.rows[chosen.arms == 1]])


def points_over_propensity(panels: dict[str, Floats]) -> Figure:
    figure = Figure(figsize=(4 * len(panels), 4), layout="constrained")
    for axes, (title, x) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        filled = axes.contourf(_AXIS, _AXIS, franke_propensity(_GRID).reshape(len(_AXIS), -1), 8, cmap="Blues")
        axes.scatter(*x.T, s=18, color="#d95f02", edgecolor="white", linewidth=0.5)
        axes.set(title=title, xlabel="$x_1$", ylabel="$x_2$", aspect="equal")
    figure.colorbar(filled, ax=figure.axes, label="Propensity")
    return figure


def total_effects(reproduction: Reproduction) -> Figure:
    """Figure 4: Scenario 3's total effect in each replication."""
    figure = Figure(figsize=(5, 4), layout="constrained")
    titles = {"random": "Random", "greedy": "Greedy", "ucb": "ACE-UCB"}
    runs = [reproduction.runs["targeting", "ate", method] for method in titles]
    axes = figure.subplots()
    axes.boxplot([[replication.total_effect for replication in run.replications] for run in runs])
    axes.set(xticklabels=list(titles.values()), ylabel="Total effect (Eq. 13)")
    return figure


FIGURES = {"figure-2.png": outcome_surfaces, "figure-3.png": treated_points, "figure-4.png": total_effects}
