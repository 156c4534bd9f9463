"""Running sums of products of covariates and outcomes, by arm: all that a linear method needs of its data."""

from dataclasses import dataclass

import numpy as np

from ace_py.maths.arrays import Floats, Ints


@dataclass(frozen=True)
class Moments:
    """Sums (arms, terms, terms) of products of the terms: 1, the values, and a flag for each missing value.

    Values are measured from `origin`, the first seen in each column, so that a large offset costs no precision.
    """

    origin: Floats
    sums: Floats

    @classmethod
    def empty(cls, columns: int, arms: int = 1) -> "Moments":
        return cls(np.full(columns, np.nan), np.zeros((arms, 1 + 2 * columns, 1 + 2 * columns)))

    @property
    def counts(self) -> Floats:
        return self.sums[:, 0, 0]

    def plus(self, values: Floats, arms: Ints | None = None) -> "Moments":
        """These sums and those of `values` (units, columns), which are in the first arm unless `arms` says."""
        if not len(values):
            return self
        origin = self.origin
        if (unset := np.isnan(origin)).any():
            first_seen = values[np.isnan(values).argmin(axis=0), np.arange(len(origin))]
            origin = np.where(unset, first_seen, origin)
        more = Moments(origin, self.sums.copy())
        terms = more.terms(values)
        for arm in {0} if arms is None else set(arms.tolist()):
            in_arm = terms if arms is None else terms[arms == arm]
            more.sums[arm] += np.dot(in_arm.T, in_arm)
        return more

    def terms(self, values: Floats) -> Floats:
        """(units, columns) -> (units, terms)."""
        shifted = values - self.origin
        missing = np.isnan(shifted)
        shifted[missing] = 0.0
        return np.concatenate([np.ones((len(values), 1)), shifted, missing], axis=1)

    def standardiser(self, columns: int | None = None) -> Floats:
        """The matrix (terms, features) that takes terms to features of mean 0 and variance 1.

        The features are those values and flags that vary, of the first `columns`. A missing value gets the mean.
        """
        width = len(self.origin)
        total = self.sums.sum(axis=0)
        count, first, second = max(total[0, 0], 1.0), total[0, 1:], total.diagonal()[1:]
        mean = first / count
        mean[:width] = first[:width] / np.maximum(count - first[width:], 1.0)
        scatter = second - first * mean
        if columns is not None:
            scatter.reshape(2, width)[:, columns:] = 0.0
        (kept,) = np.nonzero(scatter > 0)
        scale, feature = np.sqrt(count / scatter[kept]), np.arange(len(kept))
        matrix = np.zeros((len(total), len(kept)))
        matrix[0] = -mean[kept] * scale
        matrix[1 + kept, feature] = scale
        is_value = kept < width
        matrix[1 + width + kept[is_value], feature[is_value]] = -matrix[0, is_value]
        return matrix
