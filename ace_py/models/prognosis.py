"""A prognostic score: the outcome that earlier units' covariates predict, up to its level and scale (Hansen, 2008).

The score is a ridge regression on ramps, and on products of two ramps. A ramp rises from 0 to 1 between two quantiles
of a column, so the score is piecewise linear, and flat beyond the values that the history has seen. Every column has a
ramp over its whole range. Columns and pairs that the residuals depend on gain finer ones, with penalties of their own.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from ace_py.gp.linalg import Floats, Ints, cholesky, invert_factor, one_thread, slices
from ace_py.gp.scaling import Compression

ROUNDS, NEW_COLUMNS, NEW_PAIRS, PAIRED = 3, 10, 6, 8
"""Each round refines at most so many columns, and so many pairs with one of the `PAIRED` that matter most."""
FALSE_ALARMS = 0.1
"""The chance that a round refines a column, or a pair, when the residuals are noise."""
UPDATES = 6
"""Of the penalties, in each round."""
EVIDENCE = 6.0
"""The rows times the log of the factor by which a score must lower the error out of sample, if it is to be used."""
SCORE_NAME = "prognostic score"
FOLDS, HELD_OUT = 5, 2000
_AT_ONCE = 2048


@dataclass(frozen=True, eq=False)
class Score:
    """sum_f coefficient[f] ramp[first[f]] ramp[second[f]], where ramp 0 is the constant 1.

    Ramp r + 1 is clip((x[column[r]] - low[r]) / (high[r] - low[r]), 0, 1) - mean[r], or 0 where x is missing.
    """

    column: Ints
    low: Floats
    high: Floats
    mean: Floats
    first: Ints
    second: Ints
    coefficient: Floats
    penalty: Floats
    """Each coefficient's in the ridge regression, so that the fit can be checked."""

    def __call__(self, x: Floats) -> Floats:
        """(units,), from covariates (units, columns) in their own units."""
        parts = (self.features(x[rows]) @ self.coefficient for rows in slices(len(x), _AT_ONCE))
        return np.concatenate([np.empty(0), *parts])

    def features(self, x: Floats) -> Floats:
        ramps = np.ones((len(self.column) + 1, len(x)))
        ramps[1:] = np.nan_to_num(_ramps(x.T[self.column], self.low, self.high) - self.mean[:, None], copy=False)
        features: Floats = (ramps[self.first] * ramps[self.second]).T
        return features

    def settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name).tolist() for field in fields(self)}

    @classmethod
    def of(cls, settings: dict[str, Any]) -> "Score":
        return cls(**{name: np.array(values) for name, values in settings.items()})


@dataclass(frozen=True, eq=False)
class History:
    """Earlier units: covariates `x` (units, columns), NaN where missing, and responses `y` (units,).

    Each `group`, such as one arm of one table, has a level of its own, so no difference between arms is ever learned.
    """

    x: Floats
    y: Floats
    group: Ints

    @classmethod
    def of(cls, x: Floats, y: Floats, arm: Ints | None = None, table: Ints | None = None) -> "History":
        """With far values drawn in, and each table's responses in its own standard deviations within arms."""
        arm, table = (np.zeros(len(y), np.intp) if codes is None else codes for codes in (arm, table))
        group = np.unique(table * (arm.max() + 1) + arm, return_inverse=True)[1]
        y = within(compressed(y, group), group)
        spread = np.sqrt(np.bincount(table, y * y) / np.bincount(table).clip(1))[table]
        # The ramps must be in the covariates' own units, so they are only cut short.
        ends = Compression.of(x)(np.array([np.fmin.reduce(x), np.fmax.reduce(x)]))
        return cls(np.clip(x, *ends), y / np.where(spread > 0, spread, 1.0), group)

    @cached_property
    def score(self) -> Score | None:
        """None if the covariates explain no more than chance would."""
        with one_thread():
            return _Learner(self).score() if self.y.any() else None

    def explained(self) -> float:
        """The share of the variance within groups that the score explains.

        It is cross-validated: every fifth row is held out in turn, until 2,000 rows or all have been.
        """
        if self.score is None:
            return 0.0
        fold, predicted = np.arange(len(self.y)) % FOLDS, np.full(len(self.y), np.nan)
        for each in range(min(FOLDS, -(-HELD_OUT * FOLDS // len(fold)))):
            out = fold == each
            score = History(self.x[~out], self.y[~out], self.group[~out]).score
            predicted[out] = 0.0 if score is None else score(self.x[out])
        out = ~np.isnan(predicted)
        total, left = (within(each[out], self.group[out]) ** 2 for each in (self.y, self.y - predicted))
        return max(float(1 - left.sum() / max(total.sum(), 1e-300)), 0.0)


def _ramps(values: Floats, low: Floats, high: Floats) -> Floats:
    """(ramps, units)."""
    return np.clip((values - low[:, None]) / (high - low)[:, None], 0.0, 1.0)


def compressed(values: Floats, group: Ints) -> Floats:
    """Within each group."""
    values = values.copy()
    for own in (group == each for each in np.unique(group)):
        values[own] = Compression.of(values[own, None])(values[own, None])[:, 0]
    return values


def within(values: Floats, group: Ints) -> Floats:
    """Less each group's mean."""
    return np.asarray(values - (np.bincount(group, values) / np.bincount(group).clip(1))[group])


class _Learner:
    """Grows the features. They come in terms, each of which has one penalty; term 0 holds every column's line."""

    def __init__(self, history: History) -> None:
        self._x, self._group = history.x, np.unique(history.group, return_inverse=True)[1]
        self._y = within(history.y, self._group)
        self._df = len(self._y) - self._group.max() - 1
        self._fine = int(np.clip(1.5 * len(self._y) ** (1 / 3), 4, 32))
        self._coarse = int(np.clip(self._fine // 3, 2, 6))
        self._sorted = [np.sort(column[~np.isnan(column)]) for column in self._x.T]
        self._usable = [j for j, known in enumerate(self._sorted) if len(known) and known[0] < known[-1]]
        self._bins = {j: self._binned(j) for j in self._usable}
        self._ramps: list[tuple[int, float, float, float]] = []
        self._lines = {j: self._new_ramps(j, 1)[0] for j in self._usable}
        self._features = [(ramp, 0, 0) for ramp in self._lines.values()]
        """Two ramps and a term."""
        self._penalties = [10.0]
        self._refined: set[tuple[int, ...]] = set()

    def score(self) -> Score | None:
        if not self._usable or self._df < 10:
            return None
        residual, score, df = self._y, None, 0.0
        for _ in range(ROUNDS):
            columns = self._notable([(j,) for j in self._usable], residual, NEW_COLUMNS)
            pairs: list[tuple[int, ...]] = (
                [] if score is None else self._notable(self._pairs(score), residual, NEW_PAIRS)
            )
            if score is not None and not (columns or pairs):
                break
            for chosen in (*columns, *pairs):
                self._refine(chosen)
            score, df = self._fit()
            residual = within(self._y - score(self._x), self._group)
        # Generalised cross-validation.
        error = (residual @ residual) / (self._y @ self._y) / (1 - df / self._df) ** 2
        return score if error < np.exp(-EVIDENCE / self._df) else None

    def _knots(self, column: int, pieces: int) -> Floats:
        known = self._sorted[column]
        return np.unique(known[np.arange(pieces + 1) * (len(known) - 1) // pieces])

    def _binned(self, column: int) -> Any:
        """Each unit's piece of the column, counted from 1, or 0 where it is missing."""
        values = self._x[:, column]
        pieces = self._knots(column, self._coarse + 1)[:-1].searchsorted(values).clip(self._is_varied(column)) + 1
        return np.where(np.isnan(values), 0, pieces).astype(np.uint8)

    def _is_varied(self, column: int) -> int:
        """1 if the least value is too rare for a piece of its own."""
        known = self._sorted[column]
        return int(known[0] < known[len(known) // 20])

    def _new_ramps(self, column: int, pieces: int) -> list[int]:
        knots, start = self._knots(column, pieces), len(self._ramps) + 1
        means = _ramps(self._sorted[column], knots[:-1], knots[1:]).mean(axis=1)
        self._ramps += [(column, *each) for each in zip(knots[:-1], knots[1:], means, strict=True)]
        return list(range(start, len(self._ramps) + 1))

    def _notable(self, candidates: list[tuple[int, ...]], residual: Floats, most: int) -> list[tuple[int, ...]]:
        """Those columns or pairs among whose pieces the mean residual differs most, by a chi-squared test."""
        found, variance = [], residual @ residual / len(residual) + 1e-12
        for columns in (each for each in candidates if each not in self._refined):
            cells = sum(self._bins[j] * 16**place for place, j in enumerate(columns))
            counts = np.bincount(cells)
            statistic = (np.bincount(cells, residual) ** 2 / counts.clip(1)).sum() / variance
            df = max(np.count_nonzero(counts) - 1, 1)
            if scipy.special.chdtrc(df, statistic) < FALSE_ALARMS / len(candidates):
                found.append((round(df - statistic, 6), columns))
        return [columns for _, columns in sorted(found)[:most]]

    def _pairs(self, score: Score) -> list[tuple[int, ...]]:
        alone, size = score.second == 0, {}
        features = score.features(self._x[:: 1 + len(self._x) // _AT_ONCE])
        for j in self._usable:
            own = alone & (score.column[score.first - 1] == j)
            size[j] = round(float((features[:, own] @ score.coefficient[own]).std()), 9)
        leading = sorted(size, key=lambda j: -size[j])[:PAIRED]
        return sorted({(min(j, k), max(j, k)) for j in leading for k in self._usable if j != k})

    def _refine(self, columns: tuple[int, ...]) -> None:
        self._refined.add(columns)
        if len(columns) == 2:
            left, right = (self._new_ramps(j, self._coarse) for j in columns)
            terms = [[(one, other) for one in left for other in right]]
        else:
            terms = [[(self._lines[columns[0]], 0)]]
            if len(self._knots(columns[0], self._fine)) > 2:
                terms.append([(ramp, 0) for ramp in self._new_ramps(columns[0], self._fine)])
        for term in terms:
            self._features += [(*ramps, len(self._penalties)) for ramps in term]
            self._penalties.append(1.0)

    def _fit(self) -> tuple[Score, float]:
        """The ridge regression and its effective number of coefficients. The penalties follow MacKay's (1992) rule."""
        (first, second, term), (column, low, high, mean) = np.array(self._features).T, np.array(self._ramps).T
        score = Score(column.astype(np.intp), low, high, mean, first, second, np.zeros(len(term)), np.zeros(len(term)))
        counts = np.bincount(self._group)
        gram, moment, sums = np.zeros((len(term), len(term))), np.zeros(len(term)), np.zeros((len(counts), len(term)))
        for rows in slices(len(self._y), _AT_ONCE):
            features = score.features(self._x[rows])
            gram += features.T @ features
            moment += self._y[rows] @ features
            sums += np.eye(len(counts))[self._group[rows]].T @ features
        gram -= sums.T / counts @ sums
        penalties = np.array(self._penalties)
        for _ in range(UPDATES):
            score.penalty[:] = penalties[term]
            root = invert_factor(cholesky(gram + np.diag(score.penalty)))
            score.coefficient[:] = beta = root @ moment @ root
            df = np.bincount(term, 1 - score.penalty * np.einsum("ij,ij->j", root, root))
            noise = (self._y @ self._y - beta @ (moment + score.penalty * beta)) / max(self._df - df.sum(), 1)
            penalties = np.clip(noise * df / (np.bincount(term, beta * beta) + 1e-30), 1e-3, 1e8)
        self._penalties = penalties.tolist()
        return score, min(float(df.sum()), self._df - 1)
