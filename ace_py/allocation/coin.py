"""Randomness that depends only on the seed and the decision's number, and the biased coin."""

import hashlib
from itertools import accumulate

import numpy as np

from ace_py.gp.linalg import Bools, Floats, Ints

TIE = 1e-9
"""Scores this close, relative to their size, are tied, so that rounding never makes a decision."""


def _digest(seed: int, step: int, stream: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{seed}/{step}/{stream}".encode()).digest(), "big")


def uniform(seed: int, step: int, stream: str) -> float:
    """A number in [0, 1): the first 53 bits of SHA-256 of "seed/step/stream". No library's version can change it."""
    return (_digest(seed, step, stream) >> 203) / 2**53


def generator(seed: int, step: int, stream: str) -> np.random.Generator:
    return np.random.default_rng(_digest(seed, step, stream))


def draw_arm(seed: int, step: int, probabilities: Floats, stream: str = "arm") -> int:
    """The first arm at which the running sum of the probabilities exceeds the decision's uniform number."""
    threshold, chances = uniform(seed, step, stream), list(map(float, probabilities))
    for arm, total in enumerate(accumulate(chances)):
        if total > threshold:
            return arm
    return max(arm for arm, chance in enumerate(chances) if chance > 0)  # The sum fell short of 1 by rounding.


def near_best(scores: Floats | Ints, tolerance: float) -> Bools:
    """The scores within a relative `tolerance` of the highest."""
    top = scores.max()
    near: Bools = scores >= top - tolerance * abs(top)
    return near


def favour(scores: Floats | Ints) -> Floats:
    """Equal probabilities for the highest scores, and none for the rest."""
    best = near_best(scores, TIE)
    shares: Floats = best / np.count_nonzero(best)
    return shares


def with_floor(probabilities: Floats, floor: float) -> Floats:
    """Lift every arm (the last axis) to at least `floor`, and take the cost from the rest in proportion."""
    excess = np.maximum(probabilities - floor, 0.0)
    spare = max(1 - floor * probabilities.shape[-1], 0.0)
    lifted: Floats = floor + excess * (spare / np.maximum(excess.sum(axis=-1, keepdims=True), 1e-300))
    return lifted


def by_part(probabilities: Floats, ratio: Ints) -> Floats:
    """The chance of each of the ratio's equal parts, from that of each part or of each arm."""
    return np.repeat(probabilities / ratio, ratio) if len(probabilities) == len(ratio) else probabilities


def by_arm(probabilities: Floats, ratio: Ints) -> Floats:
    """The chance of each arm, from that of each part or of each arm."""
    return np.add.reduceat(by_part(probabilities, ratio), ratio.cumsum() - ratio)
