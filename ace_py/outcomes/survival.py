"""Right-censored times: Kaplan and Meier's curve, Cox's hazard ratio and the log-rank test.

A unit's *influence* on an estimate is the derivative in that unit's weight (the infinitesimal jackknife). The squared
influences sum to Greenwood's variance for the curve, and to Lin and Wei's for the hazard ratio.
"""

import numpy as np
import scipy

from ace_py.gp.linalg import Bools, Floats, Ints

TIE = float(np.finfo(float).eps) ** 0.5
"""Times that are this close, or this close for their size, differ only by rounding. R's survival has the same rule."""


def distinct_times(time: Floats) -> tuple[Floats, Ints]:
    """In order, and each unit's place among them. A run of tied times is its earliest."""
    times, place = np.unique(time, return_inverse=True)
    is_new = np.diff(times, prepend=-np.inf) > TIE * max(times.mean(), 1.0)
    return times[is_new], (is_new.cumsum() - 1)[place]


class KaplanMeier:
    """The curve of one group. Its arrays have an entry for each distinct time."""

    def __init__(self, time: Floats, event: Floats) -> None:
        self.times, self._place = distinct_times(time)
        self._event = event
        self.events = np.bincount(self._place, event)
        self.at_risk = np.bincount(self._place)[::-1].cumsum()[::-1]
        self.survival = np.cumprod(1 - self.events / self.at_risk)

    def survival_at(self, horizon: float) -> tuple[float, Floats]:
        """S(horizon), and each unit's influence on it."""
        reached = self.times <= horizon
        value = float(self.survival[reached].min(initial=1.0))
        return value, self._influence(np.where(reached, value, 0.0))

    def restricted_mean(self, horizon: float) -> tuple[float, Floats]:
        """The area under the curve up to the horizon, and each unit's influence on it."""
        edges = np.append(np.minimum(self.times, horizon), horizon)
        later = (np.diff(edges) * self.survival)[::-1].cumsum()[::-1]
        return float(edges[0] + later[0]), self._influence(later)

    def information(self, horizon: float) -> float:
        """The number of fully followed units that would give the restricted mean as precisely."""
        mean, influence = self.restricted_mean(horizon)
        mass = -np.diff([1.0, *self.survival, 0.0])
        spread = mass @ (np.append(np.minimum(self.times, horizon), horizon) - mean) ** 2
        followed = (self._event > 0) | (self.times[self._place] >= horizon)
        # A curve that stops short of the horizon understates its own variance.
        unknown = not influence.any() or (self.times[-1] < horizon and self.survival[-1] > 0)
        return float(followed.sum() if unknown else spread / (influence**2).sum())

    def _influence(self, exposed: Floats) -> Floats:
        """-sum_j A_j (dN_ij - Y_ij h_j) / (r_j - d_j), where A_j is the part of the estimate that lies after time j."""
        loss = exposed / np.maximum(self.at_risk - self.events, 1)
        return np.asarray((loss * self.events / self.at_risk).cumsum()[self._place] - self._event * loss[self._place])


def log_rank_scores(time: Floats, event: Floats, weights: Floats) -> Floats:
    """Each unit's events less those expected from the pooled Nelson-Aalen hazard (Peto and Peto, 1972)."""
    place = distinct_times(time)[1]
    hazard = np.bincount(place, weights * event) / np.bincount(place, weights)[::-1].cumsum()[::-1]
    return np.asarray(event - hazard.cumsum()[place])


class Cox:
    """Two groups under proportional hazards, with Efron's rule for ties. Arrays have an entry for each event."""

    def __init__(self, time: Floats, event: Floats, treated: Bools, weights: Floats) -> None:
        self._event, self._treated = event, treated
        times, self._place = distinct_times(time)
        self._ties = np.bincount(self._place, event).astype(np.intp)
        self._when = when = np.repeat(np.arange(len(times)), self._ties)
        self._gone = (np.arange(len(when)) - (self._ties.cumsum() - self._ties)[when]) / self._ties[when]
        groups = np.array([~treated, treated]) * weights
        self._at_risk = np.array([np.bincount(self._place, group)[::-1].cumsum()[::-1] for group in groups])[:, when]
        self._ended = np.array([np.bincount(self._place, group * event) for group in groups])[:, when]
        self._weight = self._ended.sum(axis=0) / self._ties[when]
        self._observed = float(groups[1] @ event)

    @property
    def had_event(self) -> Bools:
        """For each group, whether it had one while the other was still at risk. A finite ratio needs both."""
        return np.asarray(((self._ended > 0) & (self._at_risk[::-1] > 0)).any(axis=1))

    def fit(self) -> float:
        """The log hazard ratio."""
        return float(
            scipy.optimize.brentq(
                lambda beta: self._observed - self._weight @ self._shares(beta)[0], -40, 40, xtol=1e-13
            )
        )

    def score_statistic(self, beta: float) -> float:
        """Standard normal if `beta` is the log hazard ratio. It falls as `beta` rises."""
        share = self._shares(beta)[0]
        return float((self._observed - self._weight @ share) / np.sqrt(self._weight @ (share * (1 - share)) + 1e-300))

    def step_from(self, beta: float) -> tuple[float, Floats]:
        """One Newton step from `beta`, and each unit's influence on it."""
        share, hazard = self._shares(beta)
        information = max(float(self._weight @ (share * (1 - share))), 1e-12)

        def by_time(terms: Floats) -> Floats:
            return np.bincount(self._when, terms, len(self._ties)).astype(float)

        def accrued(terms: Floats) -> Floats:
            return np.asarray(by_time(terms).cumsum()[place] - self._event * by_time(terms * self._gone)[place])

        place, z = self._place, self._treated
        expected = by_time(share)[place] / np.maximum(self._ties[place], 1)
        residual = self._event * (z - expected) - np.exp(beta * z) * (z * accrued(hazard) - accrued(hazard * share))
        return beta + (self._observed - float(self._weight @ share)) / information, residual / information

    def log_rank(self) -> float:
        """The plain log-rank statistic, which is standard normal if the groups are alike. Every weight must be 1."""
        everyone, ties = self._at_risk.sum(axis=0), self._ties[self._when]
        share = self._at_risk[1] / everyone
        variance = (share * (1 - share)) @ ((everyone - ties) / np.maximum(everyone - 1, 1))
        return float((self._observed - share.sum()) / np.sqrt(max(variance, 1e-12)))

    def _shares(self, beta: float) -> tuple[Floats, Floats]:
        """The treated group's share of the risk, and the baseline hazard."""
        control, treated = self._at_risk - self._gone * self._ended
        total = control + treated * np.exp(beta)
        return treated * np.exp(beta) / total, self._weight / total
