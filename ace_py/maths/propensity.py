"""A logistic model of the propensity, whose normal prior keeps it finite under separation."""

from dataclasses import dataclass

import numpy as np

from ace_py.maths.arrays import Floats
from ace_py.maths.linalg import cholesky, solve_positive, unwhiten

MOST_COLUMNS_WITH_PRODUCTS = 6


@dataclass(frozen=True)
class Logistic:
    """Coefficients on standardised covariates (and, for a few, their products), and their posterior precision."""

    coefficients: Floats
    precision: Floats

    @classmethod
    def fit(cls, x: Floats, treated: Floats) -> "Logistic":
        terms = _terms(x)
        columns = x.shape[1]
        # Variances: 6 for the intercept, about 4 in all for the main effects, and 0.1 for each product.
        penalty = np.full(terms.shape[1], 10.0)
        penalty[0], penalty[1 : columns + 1] = 1 / 6, max(columns / 4, 1.0)

        def loss(coefficients: Floats) -> float:
            logit = terms @ coefficients
            return float(np.logaddexp(0, logit).sum() - treated @ logit + 0.5 * penalty @ coefficients**2)

        coefficients = np.zeros(terms.shape[1])
        for _ in range(50):
            chance = _expit(terms @ coefficients)
            precision = (terms.T * (chance * (1 - chance))) @ terms + np.diag(penalty)
            step = solve_positive(precision, terms.T @ (treated - chance) - penalty * coefficients)
            if np.abs(step).max() < 1e-7:
                break
            current = loss(coefficients)
            while loss(coefficients + step) > current + 1e-9:
                step /= 2
            coefficients = coefficients + step
        return cls(coefficients, precision)

    def __call__(self, x: Floats, coefficients: Floats | None = None) -> Floats:
        """The chance of the second arm, under the fitted coefficients or others."""
        return _expit(_terms(x) @ (self.coefficients if coefficients is None else coefficients))

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Coefficients from the normal approximation to their posterior: (count, terms)."""
        steps = unwhiten(cholesky(self.precision), rng.standard_normal((len(self.coefficients), count)))
        return self.coefficients + steps.T


def _terms(x: Floats) -> Floats:
    first, second = np.triu_indices(x.shape[1] if x.shape[1] <= MOST_COLUMNS_WITH_PRODUCTS else 0)
    return np.column_stack([np.ones(len(x)), x, x[:, first] * x[:, second]])


def _expit(logit: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(0.5 * logit)
