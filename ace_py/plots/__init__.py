"""Plots. Each function draws on the matplotlib axes `ax`, or on new ones, and returns them.

A `study` is a `Study`, or its `Findings`, which several plots can share. A `source` is either of those or, for
`regret`, `arm_shares` and `best_arm_chance`, a bandit's simulation. The others take what
`simulate`, `plan` or `regress` returns.
"""

from ace_py.plots.bandits import arm_densities, arm_intervals, arm_shares, best_arm_chance, regret
from ace_py.plots.effects import (
    effect_by_covariate,
    estimate_over_time,
    estimates,
    leave_one_out,
    pairs,
    prediction_errors,
    subgroups,
    unit_effects,
)
from ace_py.plots.findings import Findings
from ace_py.plots.outcomes import level_shares, survival_curves
from ace_py.plots.people import balance, chosen_units, consort, drop_outs
from ace_py.plots.races import race, ranking
from ace_py.plots.simulations import error_by_units, forest, planned_power, planned_width

__all__ = [
    "Findings",
    "arm_densities",
    "arm_intervals",
    "arm_shares",
    "balance",
    "best_arm_chance",
    "chosen_units",
    "consort",
    "drop_outs",
    "effect_by_covariate",
    "error_by_units",
    "estimate_over_time",
    "estimates",
    "forest",
    "leave_one_out",
    "level_shares",
    "pairs",
    "planned_power",
    "planned_width",
    "prediction_errors",
    "race",
    "ranking",
    "regret",
    "subgroups",
    "survival_curves",
    "unit_effects",
]
