"""A pool's covariates as the model of paired runs sees them: each by its rank, and by its value."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ace_py.gp.linalg import Bools, Floats, Ints

HARMONICS, MOST_WAVES = 8, 128
"""A curve has at most so many cosines, and fewer where there are many covariates."""
FURTHEST = 256
"""Over the number of covariates, the standard deviations at which values are cut. Among a hundred heavy-tailed ones,
the runs would otherwise go to units that are far out in some covariate that does not matter."""
LEVEL_SPREAD = 4.0
"""A level's column has this value, which makes its prior spread several times that of the units' differences."""
WIDEST, COMPONENTS = 512, 64
"""More columns than the first are replaced by so many principal components."""


@dataclass(frozen=True)
class Pool:
    """Units as the model sees them.

    `ranks` and `values` are (units, columns). Each column has a `covariate`, and is `numeric` if it has more than two
    values. Its `emphasis` is its expected relevance. The `weights` sum to 1.
    """

    ranks: Floats
    values: Floats
    covariate: Ints
    numeric: Bools
    weights: Floats
    emphasis: Floats | float = 1.0

    @classmethod
    def of(cls, x: Floats, covariate: Ints | None = None, weights: Floats | None = None) -> "Pool":
        """From numbers with gaps as NaN. A factor is a column of 0 and 1 for each level, all with one `covariate`."""
        covariate = np.arange(x.shape[1]) if covariate is None else covariate
        weights = np.full(len(x), 1 / len(x)) if weights is None else weights / weights.sum()
        flags = list({gap.tobytes(): 1.0 * gap for gap in np.isnan(x).T if gap.any()}.values())
        owners = [*covariate, *(covariate.max(initial=0) + 1 + np.arange(len(flags)))]
        kept = [(owner, column) for owner, column in zip(owners, [*x.T, *flags], strict=True) if _varies(column)]
        _, covariate, levels = np.unique([owner for owner, _ in kept], return_inverse=True, return_counts=True)
        ranks, values = np.empty((2, len(x), len(kept)))
        numeric, furthest = np.zeros(len(kept), bool), max(FURTHEST / max(len(levels), 1), 2)
        for place, (_, column) in enumerate(kept):
            forms, numeric[place] = _forms(column)
            forms = forms.clip(-furthest, furthest)
            halving = 2 if levels[covariate[place]] > 1 else 1  # Two levels of a factor differ in two columns.
            ranks[:, place], values[:, place] = forms / (halving * len(levels) ** 0.5)
        if len(kept) > WIDEST:
            scores = _principal_components(ranks)
            return cls(scores, scores, np.arange(scores.shape[1]), np.zeros(scores.shape[1], bool), weights)
        return cls(ranks, values, covariate, numeric, weights)

    def given(self, reference: Floats) -> "Pool":
        """With an arm's outcome on each unit as a covariate that is expected to matter much."""
        added, count = Pool.of(reference[:, None]), self.covariates + 1
        ranks, values = (
            np.hstack([old * (count - 1) ** 0.5, new]) / count**0.5
            for old, new in ((self.ranks, added.ranks), (self.values, added.values))
        )
        covariate, numeric = (
            np.append(self.covariate, added.covariate + count - 1),
            np.append(self.numeric, added.numeric),
        )
        emphasis = np.where(covariate == count - 1, max(count**0.5 / 2, 1), 1)
        return Pool(ranks, values, covariate, numeric, self.weights, emphasis)

    def with_levels(self, *sets: Bools) -> "Pool":
        """With a level for each set of units. Its runs then show how outcomes vary, but not how high others' are."""
        distinct = list({among.tobytes(): among for among in sets if among.any()}.values())
        if not distinct:
            return self
        pool, first = self, self.ranks.shape[1]
        for _ in distinct:
            pool = pool.given(np.arange(len(self.weights)) == 0)
        pool.ranks[:, first:], pool.values[:, first:] = 0, LEVEL_SPREAD * np.column_stack(distinct)
        return replace(pool, emphasis=np.where(pool.covariate >= self.covariates, np.max(pool.emphasis), 1))

    @cached_property
    def covariates(self) -> int:
        return int(self.covariate.max(initial=-1)) + 1

    @property
    def fewness(self) -> float:
        """Among many covariates, some fit by chance, and many units are far out in one that does not matter."""
        return 8 / max(self.covariates, 8)

    @cached_property
    def harmonics(self) -> Ints:
        """The first is left to the smooth and linear parts."""
        return np.arange(2, min(HARMONICS, MOST_WAVES // max(int(self.numeric.sum()), 1)) + 1)

    def waves(self, units: Ints) -> Floats:
        """cos(k pi p) / k, where p is about the rank's share of the pool: (units, numeric columns, harmonics)."""
        share = 0.5 + self.ranks[units][:, self.numeric, None] * (self.covariates / 12) ** 0.5
        return np.asarray(
            np.cos(np.pi * self.harmonics * share) * (2 / self.harmonics / max(self.covariates, 1) ** 0.5)
        )


def _varies(column: Floats) -> bool:
    return bool(np.fmin.reduce(column) < np.fmax.reduce(column))


def _forms(column: Floats) -> tuple[Floats, bool]:
    """Ranks and values (2, units) with mean 0 and standard deviation 1, if numeric. Two values are put 2 apart."""
    known = np.sort(column[~np.isnan(column)])
    filled = np.where(np.isnan(column), known[len(known) // 2], column)
    forms = np.array([_ranks(filled), filled])
    forms -= forms.mean(axis=1, keepdims=True)
    numeric = bool(((known > known[0]) & (known < known[-1])).any())
    return forms / (forms.std(axis=1) if numeric else np.ptp(forms, axis=1) / 2)[:, None], numeric


def _ranks(column: Floats) -> Floats:
    """Ties share their mean rank."""
    _, place, counts = np.unique(column, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[place])


def _principal_components(x: Floats) -> Floats:
    sample = x[:: 1 + len(x) // 1024]
    squares, vectors = np.linalg.eigh(sample @ sample.T)
    squares, vectors = squares[-COMPONENTS:], vectors[:, -COMPONENTS:]
    scores = x @ (sample.T @ vectors / np.sqrt(np.maximum(squares, 1e-10 * squares[-1])))
    return np.asarray(scores / np.sqrt(scores.var(axis=0).sum()))
