"""From an estimate and its variance to an interval and a p-value: Student's, or a confidence sequence's.

The sequence is a normal mixture over standardised effects, of unknown variance (Lai, 1976; Wang and Ramdas, 2023).
"""

from typing import NamedTuple

import numpy as np
import scipy

from ace_py.gp.inference import EXACT, Estimate
from ace_py.gp.linalg import Floats
from ace_py.outcomes import Outcome

_PRIOR_UNITS = 12.5
"""The sequence is then narrowest, against a fixed interval, at about 100 units."""


def t_quantile(df: Floats, level: float | Floats) -> Floats:
    return np.asarray(scipy.special.stdtrit(df, 0.5 + level / 2))


class Reference(NamedTuple):
    """What an estimate's error in standard errors is judged against."""

    df: Floats
    information: Floats | None = None
    """For a sequence, the number of equally randomised units that the data are worth."""

    def critical(self, level: float) -> Floats:
        """For a sequence, where the mixture reaches 1 / (1 - level), which is infinite while the data are too few."""
        if self.information is None:
            return t_quantile(self.df, level)
        ratio = _PRIOR_UNITS / (self.information + _PRIOR_UNITS)
        root = ((1 - level) ** 2 * ratio) ** (1 / (self.df + 1))
        squared = np.divide(self.df * (1 - root), root - ratio, out=np.full(root.shape, np.inf), where=root > ratio)
        return np.asarray(np.sqrt(squared))

    def p_value(self, t: Floats) -> Floats:
        """Two-sided. A sequence's is one over the mixture, and holds at every look."""
        df = self.df
        if self.information is None:
            return np.asarray(2 * scipy.special.stdtr(df, -np.abs(t)))
        ratio = _PRIOR_UNITS / (self.information + _PRIOR_UNITS)
        return np.asarray(np.minimum(((df + ratio * t**2) / (df + t**2)) ** ((df + 1) / 2) / np.sqrt(ratio), 1.0))

    @property
    def shown_df(self) -> Floats:
        """NaN where the interval is not Student's."""
        return self.df if self.information is None else np.full(len(self.df), np.nan)


class Intervals(NamedTuple):
    """Arrays with an entry for each contrast along the last axis."""

    value: Floats
    se: Floats
    lower: Floats
    upper: Floats
    p_value: Floats
    df: Floats

    def columns(self) -> dict[str, Floats]:
        """For a table with a row for each unit and contrast."""
        return {name: getattr(self, name).ravel() for name in ("value", "se", "lower", "upper")}


def intervals(
    estimate: Estimate,
    contrasts: Floats,
    family: Outcome,
    level: float,
    information: Floats | None = None,
    null: Floats | float = 0.0,
) -> Intervals:
    """value +- critical x se, within what the outcome allows of each of `contrasts` (C, arms), and p against `null`.

    Outcomes that never vary give a variance of 0, which is ignorance of the noise and not certainty.
    """
    reference, (least, most) = Reference(estimate.df, information), family.contrast_bounds(contrasts)
    value, se = (
        np.clip(estimate.value, least, most),
        np.sqrt(np.where(estimate.variance > 0, estimate.variance, np.inf)),
    )
    reach = reference.critical(level) * se
    lower, upper = np.maximum(value - reach, least), np.minimum(value + reach, most)
    return Intervals(
        value,
        se * (estimate.variance != EXACT),
        lower,
        upper,
        reference.p_value((value - null) / se),
        reference.shown_df,
    )


def score_limits(mean: Floats, se: Floats, z: Floats, most: Floats | float) -> Floats:
    """The risk or rate p that lies z of its own standard errors, sqrt(p (1 - p / most) / N), from `mean` (Wilson)."""
    # N is the size that gives this standard error. With no event, the error is about what one event would add.
    spread = mean * (1 - mean / most)
    k = (z * se) ** 2 / np.maximum(spread, se)
    limits = (mean + k / 2 + np.sign(z) * np.sqrt(k * spread + k**2 / 4)) / (1 + k / most)
    return np.asarray(np.clip(limits, 0.0, most))
