"""Scores for candidates: `acquisition(posterior, context)` gives (m, K) or (m,), and the highest is taken.

Where the arm is only observed, the loop averages (m, K) scores over the propensity. That turns Eq. 9 into ACE-E
(Eqs. 11 and 12), and ALC into ALC-E (Eq. 16). Equation numbers are those of Song, Mak and Wu (2023).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ace_py.maths.arrays import Floats
from ace_py.maths.linalg import blocks
from ace_py.maths.posterior import Posterior


@dataclass
class Context:
    """What an acquisition may know beside the posterior."""

    propensity: Floats | None
    """Each candidate's chance of the second arm, where the study has one: (m,)."""
    step: int
    """The number of units enrolled so far."""
    make_rng: Callable[[], np.random.Generator]
    c: float = 0.01
    """Eq. 14's beta is c^2 log(step)."""
    sign: float = 1.0
    """-1 where lower outcomes are better."""

    @cached_property
    def rng(self) -> np.random.Generator:
        """Seeded by the study's seed and the decision's number."""
        return self.make_rng()


Acquisition = Callable[[Posterior, Context], Floats]


def ace(posterior: Posterior, context: Context) -> Floats:
    """Eq. 9: the drop in the estimand's variance, cov(estimand, outcome)^2 / var(outcome), summed over contrasts."""
    drop: Floats = (posterior.target_covariance**2).sum(axis=2) / (posterior.variance + posterior.noise)
    return drop


def alc(posterior: Posterior, context: Context) -> Floats:
    """The outcome's variance. The paper calls this ALC; elsewhere it is known as ALM."""
    return posterior.variance + posterior.noise


def imse(posterior: Posterior, context: Context) -> Floats:
    """The drop in the mean variance of the units' own effects: the rule of the authors' Scenario 1 script."""
    return posterior.effect_covariance_squared() / (posterior.variance + posterior.noise)


def greedy(posterior: Posterior, context: Context) -> Floats:
    """Eq. 17: the propensity times the expected effect."""
    assert context.propensity is not None
    return context.propensity * _benefit(posterior, context)


def ucb(posterior: Posterior, context: Context) -> Floats:
    """Eq. 14: the greedy score plus sqrt(beta) standard deviations of the realised effect."""
    beta = context.c**2 * np.log(max(context.step, 1))
    bound: Floats = greedy(posterior, context) + np.sqrt(beta * realised_effect_variance(posterior, context))
    return bound


def realised_effect_variance(posterior: Posterior, context: Context) -> Floats:
    """Eq. 15: the variance of A (Y1 - Y0), with the noise, and less the covariance between the arms."""
    e = context.propensity
    assert e is not None
    variance: Floats = _effect_variance(posterior) + posterior.noise.sum(axis=-1)
    return e * variance + e * (1 - e) * _benefit(posterior, context) ** 2


def space_filling(posterior: Posterior, context: Context) -> Floats:
    """Minimum energy with equal charges (Joseph, Dasgupta, Tuo and Wu, 2015): the least sum of distance^-4d.

    The score is that sum to the power -1/4d, a soft distance to the nearest unit in the unit cube.
    """
    both = np.concatenate([posterior.x, posterior.process.x])
    span = np.ptp(both, axis=0)
    both = (both - both.min(axis=0))[:, span > 0] / span[span > 0]
    candidates, taken = np.split(both, [len(posterior.x)])
    score = np.zeros(len(candidates))
    if taken.size == 0:
        return score
    power = 2 * both.shape[1]
    for rows in blocks(len(candidates), taken.size):
        squared = ((candidates[rows, None] - taken) ** 2).sum(axis=2) + 1e-300
        nearest = squared.min(axis=1)
        score[rows] = np.sqrt(nearest * ((nearest[:, None] / squared) ** power).sum(axis=1) ** (-1 / power))
    return score


def _benefit(posterior: Posterior, context: Context) -> Floats:
    mean = posterior.mean
    return context.sign * (mean[:, 1] - mean[:, 0])


def _effect_variance(posterior: Posterior) -> Floats:
    covariance = posterior.arm_covariance
    return np.maximum(covariance[:, 0, 0] + covariance[:, 1, 1] - 2 * covariance[:, 0, 1], 0.0)
