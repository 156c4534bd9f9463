"""How outcomes arise from the latent Gaussian process."""

from typing import NamedTuple

import numpy as np
import scipy

from ace_py.gp.linalg import Floats, Ints, factor_with_noise, invert_factor

LOG_ROOT_TWO_PI = 0.5 * float(np.log(2 * np.pi))


class Linearisation(NamedTuple):
    """An outcome whose latent value f is Gaussian, as a linear function of f with Gaussian noise."""

    mean: Floats
    """The expected outcome."""
    gain: Floats
    """The slope of its best linear predictor in f."""
    noise: Floats
    """The Gaussian noise on f that would teach as much, on average, as one outcome."""


class Likelihood:
    """How an outcome arises from the latent process f. This base class is the Gaussian one: y = f + noise."""

    conjugate = True
    """Whether conditioning is exact. If not, each outcome has a Gaussian stand-in."""
    mean_variance = 25.0
    """The prior variance of the overall mean and of a mean effect, on the standardised latent scale."""
    description = ""
    """What a report adds after the model's."""

    def centre_and_scale(self, y: Floats) -> tuple[float, float]:
        """What standardises the latent scale."""
        return float(y.mean()), float(y.std()) or 1.0

    def stand_ins(self, covariance: Floats, y: Floats, noise: Floats) -> tuple[Floats, Floats]:
        """Gaussian observations and their noise, which give about the same posterior as the outcomes `y` (n,)."""
        return y, noise

    def stand_in(self, mean: Floats, variance: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The same for one more outcome, where f has this mean and variance. Only if it is not conjugate."""
        raise NotImplementedError

    def linearise(self, mean: Floats, variance: Floats) -> Linearisation:
        """Where f has this mean and variance. A conjugate likelihood's noise is the prior's, so none is given."""
        return Linearisation(mean, np.ones_like(mean), np.zeros_like(mean))

    def inverse_link(self, latent: Floats) -> Floats:
        """The expected outcome at a known f."""
        return latent

    def variance(self, mean: Floats, noise: Floats) -> Floats:
        """The variance of an outcome with this expectation, where Gaussian noise would have the variance `noise`."""
        return noise

    def least_variance(self, counts: Ints) -> Floats:
        """What each arm's mean must allow for events that so many outcomes may have missed: (arms,)."""
        return np.zeros(len(counts))


class Probit(Likelihood):
    """P(y = 1) = Phi(f), with each observation replaced by a Gaussian one that matches its moments."""

    conjugate = False
    mean_variance = 2.0
    description = ", through a probit link"

    def centre_and_scale(self, y: Floats) -> tuple[float, float]:
        return 0.0, 1.0

    def stand_ins(self, covariance: Floats, y: Floats, noise: Floats) -> tuple[Floats, Floats]:
        return expectation_propagation(covariance, y)

    def stand_in(self, mean: Floats, variance: Floats, y: Floats) -> tuple[Floats, Floats]:
        return _matched(mean, np.maximum(variance, 1e-12), 2 * y - 1)

    def linearise(self, mean: Floats, variance: Floats) -> Linearisation:
        spread = np.sqrt(1 + variance)
        z = np.clip(mean / spread, -6, 6)
        risk = self.inverse_link(z)
        gain = np.exp(-0.5 * z**2 - LOG_ROOT_TWO_PI) / spread
        return Linearisation(risk, gain, risk * (1 - risk) / gain**2 - variance)

    def inverse_link(self, latent: Floats) -> Floats:
        return np.asarray(scipy.special.ndtr(latent))

    def variance(self, mean: Floats, noise: Floats) -> Floats:
        return mean * (1 - mean)

    def least_variance(self, counts: Ints) -> Floats:
        """One more event would move an arm's risk by 1 / (n + 2), as in Agresti and Caffo's interval."""
        return (counts + 2.0) ** -2


GAUSSIAN, PROBIT = Likelihood(), Probit()


def _matched(mean: Floats, variance: Floats, sign: Floats) -> tuple[Floats, Floats]:
    """The Gaussian observation and noise that move this mean and variance of f as a probit outcome does."""
    spread = np.sqrt(1 + variance)
    z = np.minimum(sign * mean / spread, 5.0)
    hazard = np.exp(-0.5 * z**2 - LOG_ROOT_TWO_PI - scipy.special.log_ndtr(z))
    return mean + sign * spread / (z + hazard), spread**2 / (hazard * (z + hazard)) - variance


def expectation_propagation(covariance: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The stand-in observations and their noise, for a prior of mean zero, by parallel updates (Minka, 2001)."""
    sign, room = 2 * y - 1, np.empty(covariance.shape)
    value, noise = 1.25 * sign, np.full(len(y), 2.0)
    for _ in range(50 if len(y) else 0):
        np.copyto(room, covariance)
        inverse = invert_factor(factor_with_noise(room, noise), overwrite=True)
        precision = np.einsum("ij,ij->j", inverse, inverse)
        # The cavity of a site is its leave-one-out prediction.
        mean = value - (inverse @ value) @ inverse / precision
        variance = np.maximum(1 / precision - noise, 1e-12)
        matched_value, matched_noise = _matched(mean, variance, sign)
        change = np.abs(matched_value / matched_noise - value / noise).max()
        tightness = 0.8 / matched_noise + 0.2 / noise  # Damped, since all sites move at once.
        value, noise = (0.8 * matched_value / matched_noise + 0.2 * value / noise) / tightness, 1 / tightness
        if change < 2e-3:
            break
    return value, noise
