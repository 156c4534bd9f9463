"""The propensity that a study works with, and the weights that its estimand gives to the population."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from ace_py.data.data import Data
from ace_py.data.tables import Units
from ace_py.design.design import Design, second_arm_class
from ace_py.errors import AceError, Unavailable
from ace_py.gp.linalg import Floats, Ints, cholesky, solve_positive, unwhiten
from ace_py.gp.process import WEIGHTS
from ace_py.gp.scaling import Scaling
from ace_py.plug_ins import plug_in_name

MOST_COLUMNS_WITH_PRODUCTS = 6


@dataclass(frozen=True)
class Logistic:
    """Coefficients on standardised covariates (and, for a few, their products), and their posterior precision."""

    coefficients: Floats
    precision: Floats

    @classmethod
    def fit(cls, x: Floats, treated: Floats) -> "Logistic":
        terms = _logistic_terms(x)
        columns = x.shape[1]
        # Variances: 6 for the intercept, about 4 in all for the main effects, and 0.1 for each product.
        penalty = np.full(terms.shape[1], 10.0)
        penalty[0], penalty[1 : columns + 1] = 1 / 6, max(columns / 4, 1.0)

        def loss(coefficients: Floats) -> float:
            logit = terms @ coefficients
            return float(np.logaddexp(0, logit).sum() - treated @ logit + 0.5 * penalty @ coefficients**2)

        coefficients = np.zeros(terms.shape[1])
        for _ in range(50):
            chance = scipy.special.expit(terms @ coefficients)
            precision = (terms.T * (chance * (1 - chance))) @ terms + np.diag(penalty)
            step = solve_positive(precision, terms.T @ (treated - chance) - penalty * coefficients)
            if np.abs(step).max() < 1e-10:
                break
            current = loss(coefficients)
            while loss(coefficients + step) > current + 1e-9:
                step /= 2
            coefficients = coefficients + step
        return cls(coefficients, precision)

    def __call__(self, x: Floats, coefficients: Floats | None = None) -> Floats:
        """The chance of the second arm, under the fitted coefficients or others."""
        return np.asarray(
            scipy.special.expit(_logistic_terms(x) @ (self.coefficients if coefficients is None else coefficients))
        )

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Coefficients from the normal approximation to their posterior: (count, terms)."""
        steps = unwhiten(cholesky(self.precision), rng.standard_normal((len(self.coefficients), count)))
        return self.coefficients + steps.T


def _logistic_terms(x: Floats) -> Floats:
    first, second = np.triu_indices(x.shape[1] if x.shape[1] <= MOST_COLUMNS_WITH_PRODUCTS else 0)
    return np.column_stack([np.ones(len(x)), x, x[:, first] * x[:, second]])


class Weighting:
    """Uses the known propensity, or else one fitted to these units' covariates and observed arms."""

    def __init__(self, design: Design, x: Floats, arm: Ints) -> None:
        self.design, self._x, self._arm = design, x, arm

    def propensity(self, units: Units) -> Floats:
        """Each unit's chance of the second arm."""
        source = self.design.propensity
        if self.design.estimates_propensity:
            if len(set(self._arm.tolist())) < 2:
                return np.full(len(units), 0.5)
            if source is None:
                return self._logistic(self._scaling(units.x))
            source = self._trained
        if isinstance(source, str):
            if units.propensity is None or np.isnan(units.propensity).any():
                raise Unavailable(
                    f"The estimand needs the propensity column {source!r} for every unit of the population."
                )
            return units.propensity
        x = Scaling.of(units.x if len(self._x) == 0 else self._x).impute(units.x)
        with _explained(source, x):
            chance = np.asarray(getattr(source, "predict_proba", source)(x), dtype=float)
        chance = chance[:, second_arm_class(self.design.propensity, self.design.arms)] if chance.ndim == 2 else chance
        if chance.shape != (len(units),):
            raise AceError(f"The propensity model gave shape {chance.shape} for {len(units)} units.")
        if len(wrong := np.flatnonzero(~((chance >= 0) & (chance <= 1)))):
            raise AceError(
                f"The propensity model gave {chance[wrong[0]]} for the unit with covariates {x[wrong[0]].tolist()}. "
                "A propensity lies between 0 and 1."
            )
        return chance

    def weights(self, population: Units, else_equal: bool = False) -> Floats:
        """Table 2's weights times the user's own, summing to 1. If all are zero they are refused, or `else_equal`."""
        estimand = self.design.estimand_name
        weights = self._weights(
            population, np.ones(len(population)) if estimand == "ate" else self.propensity(population)
        )
        if not weights.any():
            if else_equal:
                return np.full(len(population), 1 / len(population))
            own = f" and the column {self.design.weights!r}" if self.design.weights else ""
            raise Unavailable(
                f"The weights of the estimand {estimand!r}{own} are zero for every unit of the population."
            )
        return weights

    def plausible_weights(self, population: Units, count: int, rng: np.random.Generator) -> Floats:
        """Weights under `count` draws of the estimated propensity: (draws, units)."""
        if self.design.propensity is None:
            x = self._scaling(population.x)
            chances = [self._logistic(x, coefficients) for coefficients in self._logistic.draw(count, rng)]
        else:
            resamples = rng.integers(len(self._arm), size=(count, len(self._arm)))
            chances = [
                Weighting(self.design, self._x[rows], self._arm[rows]).propensity(population) for rows in resamples
            ]
        weights = np.array([self._weights(population, chance) for chance in chances])
        return weights[weights.any(axis=1)]

    def _weights(self, population: Units, propensity: Floats) -> Floats:
        estimand = self.design.estimand
        if isinstance(estimand, str):
            weights = WEIGHTS[estimand](propensity, self.design.trim)
        else:
            weights = np.asarray(estimand(propensity.copy()), dtype=float)
            if weights.shape != propensity.shape or not (np.isfinite(weights) & (weights >= 0)).all():
                raise AceError(
                    f"The estimand {self.design.estimand_name!r} must give a finite weight of 0 or more for each "
                    "propensity in the array that it is given."
                )
        if population.weight is not None:
            weights = weights * population.weight
        return weights / (weights.sum() or 1.0)

    @cached_property
    def _scaling(self) -> Scaling:
        return Scaling.of(self._x)

    @cached_property
    def _logistic(self) -> Logistic:
        return Logistic.fit(self._scaling(self._x), self._arm.astype(float))

    @cached_property
    def _trained(self) -> Any:
        model = deepcopy(self.design.propensity)
        with _explained(model, self._x):
            model.fit(self._scaling.impute(self._x), self._arm)
        return model


def weights_label(design: Design) -> str:
    """What follows the name of a population."""
    return f", with the weights in {design.weights!r}" if design.weights else ""


@contextmanager
def _explained(model: Any, x: Floats) -> Iterator[None]:
    """A user's model most often fails because it expects a data frame, or other columns."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        if isinstance(error, AceError):
            raise
        raise AceError(
            f"The propensity model {plug_in_name(model)!r} failed on an array of {len(x)} units and {x.shape[1]} "
            f"columns, which are the covariates in order with categories as 0 and 1: {error!r}."
        ) from error


def known_weights(design: Design, units: Units) -> Floats:
    """The estimand's weights where no propensity has to be estimated."""
    return Weighting(design, units.x[:0], np.empty(0, np.intp)).weights(units)


def check_weights(design: Design, data: Data) -> None:
    """Refuses weights that are known to be zero for the whole population."""
    everyone = data.units.population()
    if len(everyone) and (isinstance(design.propensity, str) or design.estimand == "ate"):
        known_weights(design, everyone)
