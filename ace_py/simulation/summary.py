"""Figures over replications, each with its Monte Carlo standard error."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import nan
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ace_py.simulation.replication import Look

if TYPE_CHECKING:
    import pandas as pd


class Tabular(ABC):
    """A result that turns into plain records, or a data frame."""

    @abstractmethod
    def records(self) -> list[dict[str, Any]]:
        """The rows, as numbers, text and None."""

    def summary(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.records())

    def __repr__(self) -> str:
        return str(self.summary().to_string(index=False))


def mean_with_error(name: str, values: ArrayLike) -> dict[str, float]:
    values = np.asarray(values, dtype=float)
    if not np.isfinite(values).all():
        return {name: float(values.mean()), f"{name}_se": nan}
    error = values.std(ddof=1) / len(values) ** 0.5 if len(values) > 1 else nan
    return {name: float(values.mean()), f"{name}_se": float(error)}


def error_figures(errors: ArrayLike) -> dict[str, float]:
    """Bias and RMSE. The RMSE's standard error is the delta method's."""
    square, square_error = mean_with_error("square", np.square(errors)).values()
    rmse = square**0.5
    return {**mean_with_error("bias", errors), "rmse": rmse, "rmse_se": square_error / (2 * rmse) if rmse else 0.0}


def accuracy(looks: Sequence[Look], estimator: str, contrast: int = 0) -> dict[str, float]:
    """The figures of one estimator, from one look in each replication."""
    effects = [look.effects[estimator][contrast] for look in looks]
    value, lower, upper = np.array([(effect.value, effect.lower, effect.upper) for effect in effects]).T
    truth = np.array([look.truth_of(estimator)[contrast] for look in looks])
    return {
        "mean": float(value.mean()),
        "truth": float(truth.mean()),
        **error_figures(value - truth),
        **mean_with_error("coverage", (lower <= truth) & (truth <= upper)),
        "half_width": float((upper - lower).mean() / 2),
    }
