"""Group-sequential boundaries by error spending (Lan and DeMets, 1983).

The statistic at information t is Z = B(t) / sqrt(t), where B is Brownian motion with some drift. The paths that have
not yet stopped are followed by numerical integration (Armitage, McPherson and Rowe, 1969). Bounds are on Z.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np
import scipy

from ace_py.gp.linalg import Floats

ALPHA, BETA = 0.025, 0.1
"""The usual one-sided error for the efficacy bounds to spend, and the loss of power that the futility bounds spend."""
_REACH = 8.5
_NEGLIGIBLE = 1e-14
_NODES_PER_SD, _FEWEST_NODES, _MOST_NODES = 2.5, 32, 512


def one_sided(level: float) -> float:
    """The error in one tail of an interval."""
    return round((1 - level) / 2, 12)


def spent(total: float, information: float) -> float:
    """The O'Brien-Fleming spending function: 2 - 2 Phi(z_(total / 2) / sqrt(t))."""
    return (
        total if information >= 1 else float(2 * scipy.special.ndtr(scipy.special.ndtri(total / 2) / information**0.5))
    )


@cache
def _quadrature(count: int) -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(count)


class Paths(NamedTuple):
    """Those still going at information `time`: the `mass` at each value of B."""

    drift: float
    time: float = 0.0
    points: Floats = np.zeros(1)
    mass: Floats = np.ones(1)

    def beyond(self, time: float, side: int, bound: float) -> float:
        """The chance of being above (`side` 1) or below (-1) the bound at the next look."""
        step = time - self.time
        return float(
            self.mass @ scipy.special.ndtr(side * (self.points + self.drift * step - bound * time**0.5) / step**0.5)
        )

    def bound(self, time: float, side: int, chance: float) -> float:
        """The bound that so many of them pass at the next look."""
        if not _NEGLIGIBLE < chance < self.mass.sum() - _NEGLIGIBLE:
            return side * np.inf if chance <= _NEGLIGIBLE else -side * np.inf
        return root(lambda bound: self.beyond(time, side, bound) - chance, self.drift * time**0.5, 3 * _REACH)

    def between(self, time: float, lower: float, upper: float, next_time: float) -> "Paths":
        """Those that go on after a look."""
        step, centre = time - self.time, self.drift * time**0.5
        low, high = np.clip([lower, upper], centre - _REACH, centre + _REACH) * time**0.5
        wanted = _NODES_PER_SD * (high - low) / min(step, next_time - time) ** 0.5
        nodes, weights = _quadrature(int(2 ** np.ceil(np.log2(np.clip(wanted, _FEWEST_NODES, _MOST_NODES)))))
        points = (high + low) / 2 + (high - low) / 2 * nodes
        density = np.exp(-((points[:, None] - self.points - self.drift * step) ** 2) / (2 * step)) @ self.mass
        return Paths(self.drift, time, points, density * weights * (high - low) / (8 * np.pi * step) ** 0.5)


def root(function: Callable[[float], float], centre: float, reach: float) -> float:
    return float(scipy.optimize.brentq(function, centre - reach, centre + reach, xtol=1e-9))


def _increments(total: float, times: Sequence[float]) -> list[float]:
    return list(np.diff([0.0, *(spent(total, time) for time in times)]).tolist())


@lru_cache(256)
def efficacy_bounds(
    times: tuple[float, ...], alpha: float = ALPHA, spending: tuple[float, ...] = ()
) -> tuple[float, ...]:
    """For looks at these shares of the planned information. They take no credit for stopping for futility.

    The `times` set the statistics' correlations, and `spending` the error that is spent. By default it is the same,
    except that the last look spends whatever is left.
    """
    paths, bounds = Paths(0.0), list[float]()
    for index, (time, chance) in enumerate(zip(times, _increments(alpha, spending or (*times[:-1], 1)), strict=True)):
        if index:
            paths = paths.between(times[index - 1], -np.inf, bounds[-1], time)
        bounds.append(paths.bound(time, 1, chance))
    return tuple(bounds)


@lru_cache(256)
def futility_bounds(times: tuple[float, ...], alpha: float = ALPHA) -> tuple[float, ...]:
    """They spend `BETA` under the drift at which the two bounds meet at the last look (Pampallona and others, 2001)."""
    upper, chances = efficacy_bounds(times, alpha), _increments(BETA, times)

    def follow(drift: float) -> tuple[list[float], float]:
        paths, lower, missed = Paths(drift), [], 0.0
        for index, time in enumerate(times[:-1]):
            lower.append(min(paths.bound(time, -1, chances[index]), upper[index]))
            missed += paths.beyond(time, -1, lower[-1])
            paths = paths.between(time, lower[-1], upper[index], times[index + 1])
        return [*lower, upper[-1]], missed + paths.beyond(times[-1], -1, upper[-1])

    middle = _REACH / times[-1] ** 0.5
    return tuple(follow(root(lambda drift: follow(drift)[1] - BETA, middle, middle))[0])


def stopping_chances(times: Sequence[float], lower: Sequence[float], upper: Sequence[float], drift: float) -> Floats:
    """(looks, 2): of stopping below and above, at each look."""
    paths, found = Paths(drift), []
    for index, time in enumerate(times):
        if index:
            paths = paths.between(times[index - 1], lower[index - 1], upper[index - 1], time)
        found.append((paths.beyond(time, -1, lower[index]), paths.beyond(time, 1, upper[index])))
    return np.array(found)


def stagewise_tail(times: Sequence[float], bounds: Sequence[float], z: float, mean: float) -> float:
    """The chance of passing an earlier efficacy bound, or else `z` at the last look, if Z has this `mean` there.

    This is the stagewise ordering of Tsiatis, Rosner and Mehta (1984).
    """
    return float(stopping_chances(times, [-np.inf] * len(times), [*bounds, z], mean / times[-1] ** 0.5)[:, 1].sum())


class Sizes(NamedTuple):
    """As multiples of the size of a study with one look and the same power."""

    greatest: float
    expected: float
    """Under the effect."""
    expected_without_effect: float


def relative_sizes(
    times: tuple[float, ...], power: float, heeds_futility: bool, level: float = 0.95, contrasts: int = 1
) -> Sizes:
    """Against one look at this `level`, for bounds that share its one-sided error among so many `contrasts`."""
    alpha = one_sided(level) / contrasts
    upper = efficacy_bounds(times, alpha)
    lower = futility_bounds(times, alpha) if heeds_futility else (*[-np.inf] * (len(times) - 1), upper[-1])
    chances = partial(stopping_chances, times, lower, upper)
    drift = root(lambda drift: chances(drift)[:, 1].sum() - power, 0.0, 2 * _REACH)
    greatest = float(drift / (scipy.special.ndtri(power) - scipy.special.ndtri(one_sided(level)))) ** 2
    return Sizes(greatest, *(greatest * float(chances(each).sum(axis=1) @ times) for each in (drift, 0.0)))
