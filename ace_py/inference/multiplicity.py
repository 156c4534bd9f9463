"""Many effects at once: subgroups with the test that they differ, and Holm's adjustment."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from ace_py.errors import NoAnswer, TooFewOutcomes, notify
from ace_py.gp.linalg import Bools
from ace_py.inference.effects import Effect
from ace_py.inference.scales import SCALES


@dataclass(frozen=True)
class SubgroupEffect(Effect):
    """An effect among the units whose covariate `by` has the value `subgroup`."""

    by: str = ""
    subgroup: str = ""
    p_interaction: float = np.nan
    """For the hypothesis that this contrast is the same, on this scale, in every subgroup."""


def subgroup_effects(
    by: str, groups: Mapping[str, Bools], within: Callable[[Bools], list[Effect]]
) -> list[SubgroupEffect]:
    """Each contrast in each of the `groups`, which are masks of the data's rows. One that is too small is named."""
    found, reasons = {}, {}
    for name, among in groups.items():
        try:
            found[name] = within(among)
        except NoAnswer as reason:
            reasons[name] = f"There is no estimate where {by} is {name}. {reason}"
    if not found:
        raise TooFewOutcomes(next(iter(reasons.values()), f"No unit has been enrolled, so {by!r} has no subgroups."))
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
    effects = [effect for effect in effects if np.isfinite(effect.se)]
    if (k := len(effects)) < 2:
        return np.nan
    value, se, df = np.array([(effect.value, effect.se, effect.df) for effect in effects]).T
    value = np.log(value) if SCALES[effects[0].scale].logarithmic else value
    share = (se.min() / se) ** 2 / ((se.min() / se) ** 2).sum()
    q, doubt = (((value - share @ value) / se) ** 2).sum(), ((1 - share) ** 2 / df).sum() + 1e-12
    return float(scipy.special.fdtrc(k - 1, (k**2 - 1) / (3 * doubt), q / (k - 1 + 2 * (k - 2) / (k + 1) * doubt)))


def holm(p: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment. A test that could not be made counts as one with a p-value of 1."""
    given = np.nan_to_num(np.array(p, float), nan=1.0)
    order, adjusted = np.argsort(given), np.empty(len(given))
    adjusted[order] = np.maximum.accumulate(given[order] * np.arange(len(given), 0, -1))
    return list(np.where(np.isnan(p), np.nan, np.minimum(adjusted, 1)).tolist())
