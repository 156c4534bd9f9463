"""Binary outcomes: P(y = 1) = Phi(f), with each observation replaced by a Gaussian one that matches its moments."""

from typing import NamedTuple

import numpy as np

from ace_py.maths.arrays import Floats
from ace_py.maths.linalg import cholesky, invert_factor

LOG_ROOT_TWO_PI = 0.5 * float(np.log(2 * np.pi))


class Risk(NamedTuple):
    mean: Floats
    """E Phi(f)."""
    gain: Floats
    """E phi(f): the slope of the best linear predictor of Phi(f)."""
    noise: Floats
    """The Gaussian noise on f that would teach as much, on average, as one binary outcome."""


def linearise(mean: Floats, variance: Floats) -> Risk:
    """The risk where f is Gaussian with this mean and variance."""
    from scipy.special import ndtr

    spread = np.sqrt(1 + variance)
    z = np.clip(mean / spread, -6, 6)
    risk = ndtr(z)
    gain = np.exp(-0.5 * z**2 - LOG_ROOT_TWO_PI) / spread
    return Risk(risk, gain, risk * (1 - risk) / gain**2 - variance)


def expectation_propagation(
    covariance: Floats, y: Floats, start: tuple[Floats, Floats] | None = None
) -> tuple[Floats, Floats]:
    """The stand-in observations and their noise, for a prior of mean zero, by parallel updates (Minka, 2001)."""
    from scipy.special import log_ndtr

    sign = 2 * y - 1
    value, noise = start or (1.25 * sign, np.full(len(y), 2.0))
    for _ in range(50 if len(y) else 0):
        inverse = invert_factor(cholesky(covariance + np.diag(noise)))
        precision = np.einsum("ij,ij->j", inverse, inverse)
        # The cavity of a site is its leave-one-out prediction.
        mean = value - (inverse @ value) @ inverse / precision
        variance = np.maximum(1 / precision - noise, 1e-12)
        spread = np.sqrt(1 + variance)
        z = np.minimum(sign * mean / spread, 5.0)
        hazard = np.exp(-0.5 * z**2 - LOG_ROOT_TWO_PI - log_ndtr(z))
        matched_noise = spread**2 / (hazard * (z + hazard)) - variance
        matched_value = mean + sign * spread / (z + hazard)
        change = np.abs(matched_value / matched_noise - value / noise).max()
        tightness = 0.8 / matched_noise + 0.2 / noise  # Damped, since all sites move at once.
        value, noise = (0.8 * matched_value / matched_noise + 0.2 * value / noise) / tightness, 1 / tightness
        if change < 2e-3:
            break
    return value, noise
