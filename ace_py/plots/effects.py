"""The effect: now, over time, in subgroups and from unit to unit; and how well the model predicts."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ace_py import checks
from ace_py.data.analysis_set import analysis_set
from ace_py.errors import NoAnswer, TooFewOutcomes, Unavailable
from ace_py.inference.scales import SCALES
from ace_py.models.beliefs import Normal
from ace_py.paired.surface import Runs
from ace_py.plots.findings import Findings
from ace_py.plots.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    covariate_label,
    label_effect,
    legend,
    levels,
    name_rows,
    percent,
    plain,
    prepared,
)
from ace_py.study.study import Study

_NAMES = {"model": "Model", "aipw": "Randomisation"}
_COLOURS = {"model": BLUE, "aipw": ORANGE}


def estimates(study: Study | Findings, ax: Axes | None = None) -> Axes:
    """Each contrast with its interval, from the model and from the randomisation."""
    found = Findings.of(study)
    effects = found.available_effects(*found.estimators) or {"": found.effects(found.estimators[0])}
    if not any(np.isfinite(effect.se) for row in effects.values() for effect in row):
        raise TooFewOutcomes("There is no interval until the outcomes show how much they vary.")
    ax = prepared(ax, grid="x")
    ax.axvline(0, color=GREY, linewidth=1)
    for index, (estimator, row) in enumerate(effects.items()):
        value, lower, upper = np.array([(effect.value, effect.lower, effect.upper) for effect in row]).T
        heights = np.arange(len(row)) + 0.3 * (index - (len(effects) - 1) / 2)
        shown, colour = np.isfinite(upper - lower), _COLOURS.get(estimator, BLUE)
        ax.hlines(heights[shown], lower[shown], upper[shown], color=colour, linewidth=2)
        ax.plot(value[shown], heights[shown], "os"[index], color=colour, label=_NAMES.get(estimator, estimator))
    name_rows(ax, found.design.contrast_names)
    label_effect(ax.xaxis, found.design)
    legend(ax)
    return ax


def estimate_over_time(study: Study | Findings, ax: Axes | None = None, *, contrast: str | None = None) -> Axes:
    """One contrast (by default the first) and its interval, against the number of outcomes known."""
    found = Findings.of(study)
    index, paths = _contrast(found, contrast), {}
    for estimator in found.estimators:
        effects = [(m.outcomes, e) for m in found.history for e in m.effects.get(estimator, [])[index : index + 1]]
        if points := [(n, e.value, e.lower, e.upper) for n, e in effects if np.isfinite(e.se)]:
            paths[estimator] = np.array(points).T
    if not any(path.shape[1] > 1 for path in paths.values()):
        found.effects(found.estimators[0])  # Its own refusal says more.
        raise TooFewOutcomes("There are too few outcomes so far to follow the estimate over time.")
    ax = prepared(ax, xlabel="Outcomes known")
    ax.axhline(0, color=GREY, linewidth=1)
    for order, (estimator, (n, value, lower, upper)) in enumerate(paths.items()):
        colour = _COLOURS.get(estimator, BLUE)
        ax.fill_between(n, lower, upper, color=colour, alpha=0.1 if order else 0.22, linewidth=0, zorder=2 - order)
        line = "--" if order else "-"
        ax.plot(n, value, line, marker=".", color=colour, label=_NAMES.get(estimator, estimator), zorder=4 - order)
    # The first intervals can be so wide that they would flatten the rest.
    late = np.concatenate([[0], *(path[2:, path.shape[1] // 2 :].ravel() for path in paths.values())])
    low, high = ax.get_ylim()
    ax.set_ylim(max(low, late.min() - np.ptp(late) / 2), min(high, late.max() + np.ptp(late) / 2))
    ax.locator_params(axis="x", integer=True)
    label_effect(ax.yaxis, found.design)
    legend(ax)
    return ax


def pairs(study: Study | Findings, ax: Axes | None = None, *, contrast: str | None = None) -> Axes:
    """Each unit's outcome under one arm of a `contrast` (by default the first) against that under the other."""
    found = Findings.of(study)
    runs = analysis_set(found.design, found.data).observed
    arms = np.flatnonzero(found.design.contrast_matrix[_contrast(found, contrast)])
    table = Runs(runs.row, runs.arm, runs.y).table(len(found.data.units), runs.arms)
    both = table[:, arms][~np.isnan(table[:, arms]).any(axis=1)]
    if len(arms) != 2 or not len(both):
        raise NoAnswer("This needs a contrast of two arms, and units that were run under both.")
    ax = prepared(ax, xlabel=plain(found.design.arms[arms[0]]), ylabel=plain(found.design.arms[arms[1]]))
    ax.plot(*both.T, ".", color=BLUE, alpha=0.7)
    ax.plot(*[[both.min(), both.max()]] * 2, "--", color=GREY, linewidth=1)
    if both.min() > 0 and both.max() > 100 * both.min():
        ax.set(xscale="log", yscale="log")
    return ax


def unit_effects(study: Study | Findings, ax: Axes | None = None, *, contrast: str | None = None) -> Axes:
    """The population's predicted effects from lowest to highest, each with its interval."""
    found = Findings.of(study)
    index, variation = _contrast(found, contrast), found.variation
    value, lower, upper = (part[:, index] for part in (variation.effect, variation.lower, variation.upper))
    order, rank = np.argsort(value), (np.arange(len(value)) + 0.5) / len(value)
    ax = prepared(ax, xlabel="Units, from lowest effect to highest", xlim=(0, 1))
    ax.axhline(0, color=GREY, linewidth=1)
    interval = f"{100 * found.level:g}% interval"
    ax.plot(rank, value[order], color=BLUE, label="Predicted effect")
    ax.fill_between(rank, lower[order], upper[order], step="mid", color=BLUE, alpha=0.2, linewidth=0, label=interval)
    percent(ax.xaxis)
    label_effect(ax.yaxis, found.design)
    legend(ax)
    return ax


def effect_by_covariate(
    study: Study | Findings, ax: Axes | None = None, *, covariate: str | None = None, contrast: str | None = None
) -> Axes:
    """Predicted effects against a covariate: by default, the one that best accounts for them."""
    found = Findings.of(study)
    index, variation = _contrast(found, contrast), found.variation
    position = found.covariate(covariate, variation.covariates_by_influence(index))
    chosen, x = found.covariates[position], variation.values[:, position]
    ax = prepared(ax, xlabel=covariate_label(chosen))
    if (codes := levels(chosen, x)) is not None:
        places = np.full(len(x), np.nan)
        for place, code in enumerate(codes):
            places[x == code] = place + np.linspace(-0.25, 0.25, np.count_nonzero(x == code) + 2)[1:-1]
        x, names = places, [plain(name) for name in codes.values()]
        crowded = len(names) * max(map(len, names), default=0) > 44
        ax.set_xticks(range(len(codes)), names, rotation=30 * crowded, ha="right" if crowded else "center")
    shown = ~np.isnan(x)
    value, lower, upper = (part[shown, index] for part in (variation.effect, variation.lower, variation.upper))
    ax.axhline(0, color=GREY, linewidth=1)
    ax.vlines(x[shown], lower, upper, color="#dce7f3", linewidth=1, zorder=0.8)
    ax.plot(x[shown], value, ".", color=BLUE, markersize=4, alpha=0.7)
    label_effect(ax.yaxis, found.design)
    return ax


def _contrast(found: Findings, name: str | None) -> int:
    names = found.design.contrast_names
    return 0 if name is None else names.index(checks.one_of("contrast", name, names))


_RISK_GROUPS = 5
_REACH = 4.25
"""Errors beyond so many standard deviations are counted in the outermost bars."""


def leave_one_out(study: Study | Findings, ax: Axes | None = None) -> Axes:
    """Outcomes against their predictions. Binary ones are grouped by predicted chance."""
    found = Findings.of(study)
    outcome, predicted, sd = found.left_out
    if not found.design.family.free_noise:
        ax = prepared(ax, xlabel="Predicted chance of an outcome of 1", ylabel="Share with an outcome of 1")
        groups = np.array_split(np.argsort(predicted), min(_RISK_GROUPS, len(outcome) // 2))
        # The bar is the range that the share should fall in, were the predictions right.
        reach = [2 * np.linalg.norm(sd[group]) / len(group) for group in groups]
        predicted, outcome = (np.array([part[group].mean() for group in groups]) for part in (predicted, outcome))
        low, high = np.maximum(predicted - reach, 0), np.minimum(predicted + reach, 1)
        ax.vlines(predicted, low, high, color=BLUE, alpha=0.2, linewidth=8, label="Expected range")
        ax.plot(predicted, outcome, "o", color=BLUE)
        percent(ax.xaxis)
        percent(ax.yaxis)
    else:
        ax = prepared(ax, xlabel="Predicted from the other units", ylabel="Actual outcome")
        ax.plot(predicted, outcome, ".", color=BLUE, alpha=0.6, markersize=7 if len(outcome) < 200 else 3)
    ends = [predicted.min(), predicted.max()]
    ax.plot(ends, ends, color=GREY, linewidth=1, label="Perfect prediction")
    legend(ax)
    return ax


def prediction_errors(study: Study | Findings, ax: Axes | None = None) -> Axes:
    """Leave-one-out errors in units of the model's own uncertainty, beside the curve that it expects."""
    found = Findings.of(study)
    if not found.design.family.free_noise:
        raise Unavailable("A binary outcome's errors follow no bell curve. Use leave_one_out.")
    outcome, predicted, sd = found.left_out
    errors, grid = np.clip((outcome - predicted) / sd, -_REACH, _REACH), np.linspace(-_REACH, _REACH, 103)
    edges = grid[::6]
    ax = prepared(ax, xlabel="Error (in the model's standard deviations)", ylabel="Units")
    ax.stairs(np.histogram(errors, edges)[0], edges, fill=True, color=BLUE, alpha=0.45, label="Actual")
    density = Normal(np.zeros((1, 1)), np.ones((1, 1))).density(grid[:, None])
    ax.plot(grid, len(errors) * (edges[1] - edges[0]) * density, color=INK, linewidth=1.2, label="Expected")
    legend(ax)
    return ax


def subgroups(
    study: Study | Findings, ax: Axes | None = None, *, by: str, scale: str | None = None, contrast: str | None = None
) -> Axes:
    """One contrast (by default the first) in each subgroup of the covariate `by`, on this `scale`, and overall."""
    found = Findings.of(study)
    name = found.design.contrast_names[index := _contrast(found, contrast)]
    rows = [effect for effect in found.subgroups(by, scale) if effect.contrast == name and np.isfinite(effect.se)]
    if not rows:
        raise TooFewOutcomes("There is no interval until the outcomes show how much they vary.")
    effects = [*rows, found.effects(rows[0].estimator, rows[0].scale)[index]]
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
