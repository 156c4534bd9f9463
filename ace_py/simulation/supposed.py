"""Problems made up for planning: a real pool, with outcomes as a pilot suggests them or as the user states them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from ace_py.decisions.design import Design
from ace_py.decisions.records import Units
from ace_py.maths.arrays import Floats
from ace_py.maths.linalg import cholesky, symmetric_root, whiten
from ace_py.maths.prior import Prior
from ace_py.maths.process import Process
from ace_py.simulation.problem import TableProblem, World

SURFACES = 40


@dataclass(frozen=True)
class Supposed(TableProblem):
    """Each replication takes one of several plausible truths, `outcomes` (surfaces, units, K), and adds `noise`."""

    noise: Floats | float = 0.0

    def world(self, rng: np.random.Generator, design: Design, n: int) -> World:
        means = self.outcomes[rng.integers(len(self.outcomes))]
        # With the mean as its outcome, a table draws binary outcomes itself and leaves continuous ones to us.
        world = TableProblem(self.units, means, means, self.arms, self.outcome_type).world(rng, design, n)
        if self.outcome_type == "binary":
            return world
        return replace(world, outcomes=world.means + self.noise * rng.standard_normal(world.means.shape))


def prior_draws(prior: Prior, points: Floats, rng: np.random.Generator) -> Floats:
    """Draws less the prior's mean, at embedded points: (surfaces, m, K)."""
    draws = np.zeros((SURFACES, len(points), len(prior.mean)))
    for component, coupling in enumerate(prior.couplings):
        kernel = prior.kernels(points, points, slice(component, component + 1))[0]
        kernel[np.diag_indices(len(points))] *= 1 + 1e-9
        draws += cholesky(kernel) @ rng.standard_normal(draws.shape) @ symmetric_root(coupling)
    return draws


def posterior_draws(process: Process, x: Floats, rng: np.random.Generator) -> Floats:
    """By Matheron's rule: a draw from the prior, moved by what it would have got wrong. (surfaces, m, K)."""
    points, n = process.prior.embed(x), len(process)
    draws = prior_draws(process.prior, np.concatenate([process.points, points]), rng)
    imagined = draws[:, np.arange(n), process.arm] + np.sqrt(process.noise) * rng.standard_normal((SURFACES, n))
    misses = process.residual[:, None] - whiten(process.factor, imagined.T.copy())
    moves: Floats = np.einsum("ns,nam->sma", misses, process.whitened_cross(points))
    return process.prior.mean + draws[:, n:] + moves


def with_arm_means(latent: Floats, wanted: Floats, weights: Floats, binary: bool) -> Floats:
    """Expected outcomes from `latent` (surfaces, m, K), with each arm shifted until its mean is `wanted` (K,)."""
    if not binary:
        return np.asarray(latent - (weights @ latent - wanted)[:, None])
    shift = np.zeros((len(latent), 1, len(wanted)))
    for halving in range(-5, 30):
        shift += np.sign(wanted - weights @ ndtr(latent + shift))[:, None] * 0.5**halving
    return np.asarray(ndtr(latent + shift))


def scaled_to(draws: Floats, variance: float) -> Floats:
    """Centred, and with this variance over the units, as an average over the arms."""
    centred = draws - draws.mean(axis=1, keepdims=True)
    spread = np.sqrt((centred**2).mean(axis=(1, 2), keepdims=True))
    return np.asarray(centred * variance**0.5 / spread)


def sample_of_pool(units: Units, size: int, rng: np.random.Generator) -> Units:
    return units if len(units) <= size else units.take(np.sort(rng.choice(len(units), size, replace=False)))
