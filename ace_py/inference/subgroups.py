"""Effects within subgroups, which are not shrunk towards each other, and the test that they differ."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from ace_py.data.data import Data
from ace_py.errors import AceError, notify
from ace_py.estimators.base import Effect
from ace_py.gp.linalg import Bools
from ace_py.inference.scales import SCALES


@dataclass(frozen=True)
class SubgroupEffect(Effect):
    """An effect among the units whose covariate `by` has the value `subgroup`."""

    by: str = ""
    subgroup: str = ""
    p_interaction: float = np.nan
    """For the hypothesis that this contrast is the same, on this scale, in every subgroup."""


def restricted(data: Data, among: Bools) -> Data:
    """A view of the data, to be read only, as if the study had met only the units `among` a mask of its rows."""
    if data.family.pooled:
        data.response([])  # The view shares the pseudo-outcomes of the whole.
    view, rows = copy(data), [row for row in data.completed if among[row]]
    view.completed, view.pending, view.dropped = rows, {}, set()
    view.is_completed = np.isin(np.arange(len(data.arm)), rows)
    view.probabilities = {row: chances for row, chances in data.probabilities.items() if view.is_completed[row]}
    view.outcome_counts = np.bincount(data.arm[rows], minlength=data.arms)
    view.member = among & np.isin(np.arange(data.size), np.arange(data.size)[data.population_rows()])
    return view


def subgroup_effects(
    by: str, groups: Mapping[str, Bools], within: Callable[[Bools], list[Effect]]
) -> list[SubgroupEffect]:
    """Each contrast in each of the `groups`, which are masks of the data's rows. One that is too small is named."""
    found, reasons = {}, {}
    for name, among in groups.items():
        try:
            found[name] = within(among)
        except AceError as reason:
            reasons[name] = f"There is no estimate where {by} is {name}. {reason}"
    if not found:
        raise AceError(next(iter(reasons.values()), f"No unit has been enrolled, so {by!r} has no subgroups."))
    for message in reasons.values():
        notify(message)
    rows: list[SubgroupEffect] = []
    for effects in zip(*found.values(), strict=True):
        p = interaction_p_value(list(effects))
        rows += [
            SubgroupEffect(
                **vars(replace(effect, population=f"{effect.population}, where {by} is {name}")),
                by=by,
                subgroup=name,
                p_interaction=p,
            )
            for name, effect in zip(found, effects, strict=True)
        ]
    return rows


def interaction_p_value(effects: list[Effect]) -> float:
    """Welch's (1951) test that independent estimates have one mean. It is Cochran's Q when the samples are large."""
    from scipy.special import fdtrc

    effects = [effect for effect in effects if np.isfinite(effect.se)]
    if (k := len(effects)) < 2:
        return np.nan
    value, se, df = np.array([(effect.value, effect.se, effect.df) for effect in effects]).T
    value = np.log(value) if SCALES[effects[0].scale].logarithmic else value
    share = (se.min() / se) ** 2 / ((se.min() / se) ** 2).sum()
    q, doubt = (((value - share @ value) / se) ** 2).sum(), ((1 - share) ** 2 / df).sum() + 1e-12
    return float(fdtrc(k - 1, (k**2 - 1) / (3 * doubt), q / (k - 1 + 2 * (k - 2) / (k + 1) * doubt)))
