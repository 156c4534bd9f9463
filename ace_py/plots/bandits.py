"""What a bandit lost, what it did and what it came to believe: in a live study, or over simulated ones."""

import numpy as np
from matplotlib.axes import Axes

from ace_py import checks
from ace_py.data.tables import UNKNOWN_ARM
from ace_py.errors import TooFewOutcomes
from ace_py.gp.linalg import Floats, Ints
from ace_py.inference.best_arm import ArmBeliefs, expected_outcomes
from ace_py.plots.findings import Findings
from ace_py.plots.style import colours, legend, name_rows, percent, plain, prepared
from ace_py.simulation.results import CURVE_POINTS, Run, Simulation
from ace_py.study.study import Study

_DRAWS = 1000
_BLOCKS, _LEAST_BLOCK = 20, 10


def regret(source: Simulation | Study | Findings, ax: Axes | None = None) -> Axes:
    """The loss so far against always giving the best arm, with a band for the middle 80%.

    In a simulation the band is of single studies. A live study does not know the truth, so its regret is estimated
    and the band is of plausible values; with covariates it has none.
    """
    lines: list[tuple[str | None, Ints, Floats, Floats | None]]
    if isinstance(source, Simulation):
        curves = [(plain(run.design.method_name), run.curves()) for run in source.runs]
        lines = [(name, each.units, each.regret, each.regret_band) for name, each in curves]
    else:
        lines = [(None, *_estimated_regret(Findings.of(source)))]
    ax = prepared(ax, xlabel="Units", ylabel="Total regret" if lines[0][0] else "Estimated total regret")
    for (name, units, mean, band), colour in zip(lines, colours(len(lines)), strict=True):
        ax.plot(units, mean, color=colour, label=name)
        if band is not None:
            ax.fill_between(units, band[0], band[1], color=colour, alpha=0.17, linewidth=0)
    ax.set_ylim(bottom=0)
    ax.margins(x=0)
    legend(ax)
    return ax


def arm_shares(source: Simulation | Study | Findings, ax: Axes | None = None, *, method: str | None = None) -> Axes:
    """Each arm's share of the units as they go by. Of a simulation, for one method: by default its first."""
    if isinstance(source, Simulation):
        run = _run(source, method)
        arms, curves = run.design.arms, run.curves()
        ends, shares = curves.units, curves.shares
    else:
        found = Findings.of(source)
        arms, given = found.design.arms, found.arms[found.arms != UNKNOWN_ARM]
        if not len(given):
            raise TooFewOutcomes("No unit has an arm yet.")
        blocks = np.array_split(given, np.clip(len(given) // _LEAST_BLOCK, 1, _BLOCKS))
        ends = np.cumsum([len(block) for block in blocks])
        shares = np.array([np.bincount(block, minlength=len(arms)) / len(block) for block in blocks])
    ax = prepared(ax, xlabel="Units", ylabel="Share given each arm", xlim=(0, ends[-1]), ylim=(0, 1))
    heights, names = np.vstack([shares[:1], shares]).T, [plain(arm) for arm in arms]
    ax.stackplot([0, *ends], heights, labels=names, colors=colours(len(arms)), step="pre", alpha=0.85, linewidth=0)
    percent(ax.yaxis)
    legend(ax)
    return ax


def best_arm_chance(source: Simulation | Study | Findings, ax: Axes | None = None) -> Axes:
    """In a simulation, how often the arm that looks best is best. In a study, each arm's chance of being best.

    Where a simulation's best arm differs between units, it is the share of units that were given their own best.
    """
    lines: list[tuple[str, Ints, Floats]]
    if isinstance(source, Simulation):
        curves = [(run.design.method_name, run.curves()) for run in source.runs]
        picks = [(name, each.units, each.picks_best) for name, each in curves if each.picks_best is not None]
        if len(picks) == len(curves):
            ax, lines = prepared(ax, xlabel="Units", ylabel="Chance of picking the best"), picks
        else:
            ax = prepared(ax, xlabel="Units", ylabel="Share given their best arm")
            lines = [(name, each.units, each.given_best) for name, each in curves]
    else:
        found = Findings.of(source)
        arms = found.beliefs.arms
        outcomes = np.array([moment.outcomes for moment in found.history if moment.chance_best is not None])
        chances = np.array([moment.chance_best for moment in found.history if moment.chance_best is not None])
        ax = prepared(ax, xlabel="Outcomes known", ylabel="Chance of being the best arm")
        lines = [(arm, outcomes, chance) for arm, chance in zip(arms, chances.T, strict=True)]
    for (name, units, chance), colour in zip(lines, colours(len(lines)), strict=True):
        ax.plot(units, chance, marker="." if len(units) < 30 else "", color=colour, label=plain(name))
    ax.set_ylim(-0.02, 1.02)
    percent(ax.yaxis)
    legend(ax)
    return ax


def arm_intervals(source: Study | Findings | ArmBeliefs, ax: Axes | None = None) -> Axes:
    """Each arm's mean outcome as the bandit believes it, with its interval: what UCB looks at."""
    beliefs = _beliefs(source)
    ax, heights = prepared(ax, grid="x", xlabel="Mean outcome"), range(len(beliefs.arms))
    ax.hlines(heights, beliefs.lower, beliefs.upper, colors=colours(len(heights)), linewidth=2)
    ax.scatter(beliefs.mean, heights, color=colours(len(heights)), zorder=3)
    name_rows(ax, beliefs.arms)
    return ax


def arm_densities(source: Study | Findings | ArmBeliefs, ax: Axes | None = None) -> Axes:
    """The same beliefs as densities: what Thompson sampling draws from."""
    beliefs = _beliefs(source)
    ax = prepared(ax, xlabel="Mean outcome", ylabel="Plausibility")
    for arm, x, y, colour in zip(beliefs.arms, beliefs.grid, beliefs.density, colours(len(beliefs.arms)), strict=True):
        ax.plot(x, y, color=colour, label=plain(arm))
        ax.fill_between(x, y, color=colour, alpha=0.15, linewidth=0)
    ax.set(yticks=[], ylim=(0, None))
    legend(ax)
    return ax


def _beliefs(source: Study | Findings | ArmBeliefs) -> ArmBeliefs:
    return source if isinstance(source, ArmBeliefs) else Findings.of(source).beliefs


def _run(simulation: Simulation, method: str | None) -> Run:
    runs = {run.design.method_name: run for run in simulation.runs}
    return simulation.runs[0] if method is None else runs[checks.one_of("method", method, runs)]


def _estimated_regret(found: Findings) -> tuple[Ints, Floats, Floats | None]:
    beliefs, arms, sign = found.beliefs, found.arms, found.design.sign
    units = np.unique(np.linspace(1, len(arms), CURVE_POINTS).astype(np.intp))
    if found.data.x.shape[1]:
        means = expected_outcomes(found.state.engine, found.data.x[found.data.runs.row])
        losses = (sign * means).max(axis=1) - sign * means[np.arange(len(arms)), arms]
        return units, losses.cumsum()[units - 1], None
    rng = np.random.default_rng(0)
    draws = sign * np.array(
        [rng.choice(x, _DRAWS, p=y / y.sum()) for x, y in zip(beliefs.grid, beliefs.density, strict=True)]
    )
    counts = np.column_stack([np.cumsum(arms == arm)[units - 1] for arm in range(len(draws))])
    totals = counts @ (draws.max(axis=0) - draws)
    return units, totals.mean(axis=1), np.quantile(totals, [0.1, 0.9], axis=1)
