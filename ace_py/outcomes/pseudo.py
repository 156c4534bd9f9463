"""Types whose estimand is no plain mean, and whose responses are therefore pseudo-outcomes."""

from dataclasses import dataclass

import numpy as np

from ace_py.gp.inference import LEAST_DF, Estimate
from ace_py.gp.linalg import Bools, Floats, Ints
from ace_py.outcomes.base import Outcome


@dataclass(frozen=True)
class PseudoOutcome(Outcome):
    """A type whose estimand is no plain mean. Its response is a pseudo-outcome (Andersen and Perme, 2010).

    That is the arm's own estimate, plus the arm's size times the unit's influence on it. Its mean in the arm is the
    estimate, and its variance gives the estimate's, so models and estimators take it as a continuous outcome.
    """

    pooled = True

    def estimate(self, values: Floats, weights: Floats) -> tuple[float, Floats]:
        """One arm's estimate, and each unit's influence on it."""
        raise NotImplementedError

    def linearised(self, values: Floats, arm: Ints, weights: Floats) -> tuple[Floats, Floats]:
        """For each unit, its arm's estimate and its own influence on that."""
        value, influence = np.zeros((2, len(arm)))
        for own in arm == np.unique(arm)[:, None]:
            value[own], influence[own] = self.estimate(values[own], weights[own])
        return value, influence

    def textbook(self, values: Floats, arm: Ints, contrasts: Floats) -> Estimate:
        """Unadjusted contrasts, with the field's usual standard errors, such as Greenwood's.

        The degrees of freedom count their terms. That count is at most n / 3, as normal errors would make it.
        """
        (value, influence), arms = self.linearised(values, arm, np.ones(len(arm))), contrasts.shape[1]
        means = np.bincount(arm, value, arms) / np.bincount(arm, minlength=arms).clip(1)
        terms = (contrasts[:, arm] * influence) ** 2
        shares = terms / (terms.sum(axis=1, keepdims=True) + 1e-300)
        df = np.clip(1 / ((shares**2).sum(axis=1) + 1e-300), LEAST_DF, max(len(arm) / 3, LEAST_DF))
        return Estimate(contrasts @ means, terms.sum(axis=1), df)

    def response(self, values: Floats, arm: Ints, weights: Floats | None = None) -> Floats:
        """`weights` make each arm stand for the population, where it does not by design."""
        weights = np.ones(len(arm)) if weights is None else weights
        value, influence = self.linearised(values, arm, weights)
        return np.asarray(
            value + np.bincount(arm, weights)[arm] * influence - np.bincount(arm, weights * influence)[arm]
        )


@dataclass(frozen=True)
class Pairwise(PseudoOutcome):
    """An effect that is defined between two arms. The reference arm's value is 0, and any other's is its effect."""

    contrast: tuple[float, ...] = ()
    """The one that the responses serve, with a sole negative coefficient. By default, all arms against the first."""
    pairwise = True

    def compare(self, values: Floats, treated: Bools, weights: Floats) -> tuple[float, Floats]:
        """The effect between two arms, and each unit's influence on it."""
        raise NotImplementedError

    def tested_by(self) -> "Pairwise | None":
        """The type whose responses test for no effect, if that takes other responses."""
        return None

    def linearised(self, values: Floats, arm: Ints, weights: Floats) -> tuple[Floats, Floats]:
        present = np.unique(arm)
        if len(present) == 1:  # An arm alone is compared with itself.
            twice, second = np.tile(np.arange(len(arm)), 2), np.arange(2 * len(arm)) >= len(arm)
            return np.zeros(len(arm)), self.compare(values[twice], second, weights[twice])[1][second]
        shares = np.take(self.contrast, present) if self.contrast else np.where(present == present[0], -1.0, 1.0)
        base, shares = arm == present[shares.argmin()], np.maximum(shares, 1e-300)
        value, influence = np.zeros((2, len(arm)))
        others = [(arm == each, share) for each, share in zip(present, shares, strict=True) if each != arm[base][0]]
        for own, share in others:
            pair = own | base
            value[own], moved = self.compare(values[pair], own[pair], weights[pair])
            influence[own] = moved[own[pair]]
            influence[base] -= moved[base[pair]] * (share / sum(share for _, share in others))
        return value, influence


def gamma_factor(rng: np.random.Generator, units: int, variation: float) -> Floats:
    """A factor of mean 1 for each unit, which its arms share."""
    return rng.gamma(variation**-2, variation**2, (units, 1)) if variation else np.ones((units, 1))
