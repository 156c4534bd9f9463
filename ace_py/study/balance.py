"""Who is in each arm and in the population, covariate by covariate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ace_py.maths.arrays import Floats
from ace_py.tables.covariates import Covariate


@dataclass(frozen=True)
class Trait:
    """A number, one level of a category, or a covariate's being missing. A group with no value has a mean of NaN."""

    name: str
    covariate: int
    is_share: bool
    arms: Floats
    """Each arm's mean."""
    enrolled: float
    population: float
    between_arms: float
    """The largest difference between two arms, in standard deviations of the enrolled units."""
    from_population: float
    """The enrolled units' mean less the population's, in standard deviations of the population."""


def traits(covariates: Sequence[Covariate], arms: Sequence[Floats], enrolled: Floats, everyone: Floats) -> list[Trait]:
    """Each group is an array of (units, covariates), as `Schema` reads them."""
    found = []
    for position, covariate in enumerate(covariates):
        names = [f"{covariate.name}: {level}" for level in covariate.levels] or [covariate.name]
        moments = np.array([_moments(covariate, group[:, position]) for group in (*arms, enrolled, everyone)])
        for index, name in enumerate([*names, f"{covariate.name} (missing)"]):
            means, spreads = moments[:, :, index].T
            is_share = covariate.kind != "number" or index > 0
            mirrors_other = len(names) == 2 and index == 0
            if mirrors_other or np.isnan(means).all() or (is_share and not (means > 0).any()):
                continue
            by_arm = means[:-2][~np.isnan(means[:-2])]
            gap = _standardised(np.ptp(by_arm) if len(by_arm) > 1 else np.nan, spreads[-2])
            shift = _standardised(means[-2] - means[-1], spreads[-1] or spreads[-2])
            found.append(Trait(name, position, is_share, means[:-2], means[-2], means[-1], gap, shift))
    return found


def _moments(covariate: Covariate, column: Floats) -> Floats:
    """Means and standard deviations (2, traits): of the number or of each level, and then of being missing."""
    known, width = column[~np.isnan(column)], len(covariate.levels) or 1
    counts = np.bincount(known.astype(int), minlength=width) if covariate.levels else [0]
    shares = np.append(counts, len(column) - len(known)) / (len(column) or np.nan)
    moments = np.array([shares, np.sqrt(shares * (1 - shares))])
    if covariate.kind == "number":
        # About the first value, so that a constant has no spread from rounding.
        moments[:, 0] = (known[0] + (known - known[0]).mean(), (known - known[0]).std()) if len(known) else np.nan
    return moments


def _standardised(difference: float, spread: float) -> float:
    return float(difference / spread) if spread > 0 else 0.0 if difference == 0 else np.nan
