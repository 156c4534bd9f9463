"""The subgroups that a covariate defines."""

from typing import Any

import numpy as np

from ace_py import checks
from ace_py.errors import AceError
from ace_py.maths.linalg import Bools
from ace_py.study.events import State

MOST_NUMBERS = 10
"""A column of numbers with more values than this is a measurement, and not a set of groups."""


def subgroups(state: State, by: Any) -> tuple[str, dict[str, Bools]]:
    """The covariate's name, and a mask of the data's rows for each value that an enrolled unit has."""
    covariates = {covariate.name: covariate for covariate in state.roster.schema.covariates}
    if not covariates:
        raise AceError("Subgroups are the values of a covariate, and this study has none.")
    name = checks.one_of("by", by, covariates)
    column, levels = state.roster.all_values()[:, list(covariates).index(name)], covariates[name].levels
    enrolled = column[list(state.data.enrolled)]
    values = np.unique(enrolled[~np.isnan(enrolled)]).tolist()
    if not levels and len(values) > MOST_NUMBERS:
        raise AceError(
            f"{name!r} is a number with {len(values)} values, so it does not define subgroups. Use a covariate with "
            "categories, such as bands fixed before the study, or predict each unit's own effect with unit_effects."
        )
    groups = {levels[int(value)] if levels else f"{value:.12g}": column == value for value in values}
    if np.isnan(enrolled).any():
        groups["(missing)"] = np.isnan(column)
    return name, groups
