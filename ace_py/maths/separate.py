"""The paper's model: for each arm its own GP, with a product Matérn 5/2 kernel, fitted by maximum likelihood."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ace_py.errors import AceError
from ace_py.maths.arrays import Floats, Ints
from ace_py.maths.kernels import ROOT_5, product_matern52
from ace_py.maths.kriging import fit_kriging
from ace_py.maths.prior import Parameters, Prior, Sample

RESTART_GROWTH = 1.25
"""An arm is searched from fresh starts as well whenever it has grown by this factor."""
LEAST_NOISE = 1e-14
"""As a share of the variance. Below it, repeated rows cannot be factorised in double precision."""


@dataclass(frozen=True)
class Hyperparameters:
    """One arm's values in the data's own units: DiceKriging's `trend.coef`, `sd2`, `range.val` and `nugget`.

    `lengthscales` are in the order of the covariates' columns, or else by name, in a dictionary or a pandas Series.
    """

    mean: float
    variance: float
    lengthscales: Sequence[float] | Mapping[str, float]
    noise: float

    def __post_init__(self) -> None:
        given: Any = self.lengthscales
        names = list(given.keys()) if hasattr(given, "keys") else []
        if not isinstance(given, Mapping) and names == list(range(len(names))):
            names = []  # A Series with no index of its own.
        if len({_key(name) for name in names}) < len(names):
            raise AceError(f"lengthscales names a covariate twice: {', '.join(map(str, names))}.")
        try:
            lengths = tuple(map(float, [given[name] for name in names] or np.atleast_1d(given)))
            named = dict(zip(map(str, names), lengths, strict=False))
            object.__setattr__(self, "lengthscales", named or lengths)
            for name in ("mean", "variance", "noise"):
                object.__setattr__(self, name, float(getattr(self, name)))
        except (TypeError, ValueError) as error:
            raise AceError(f"Hyperparameters must be numbers: {error}.") from None
        for name, valid, wanted in (
            ("mean", np.isfinite(self.mean), "finite"),
            ("variance", 0 <= self.variance < np.inf, "zero or more"),
            (
                "noise",
                0 <= self.noise < np.inf and self.variance + self.noise > 0,
                "zero or more, and not zero with the variance",
            ),
            ("lengthscales", all(length > 0 for length in lengths), "positive"),
        ):
            if not valid:
                raise AceError(f"The hyperparameter {name} must be {wanted}, not {getattr(self, name)}.")

    def for_columns(self, columns: Sequence[str]) -> "Hyperparameters":
        """With named lengthscales in the order of these columns. All of a category's columns share its lengthscale."""
        if not isinstance(self.lengthscales, Mapping):
            return self
        lengths = {_key(name): length for name, length in self.lengthscales.items()}
        if lengths.keys() != set(map(_key, columns)):
            raise AceError(
                f"The lengthscales are named {', '.join(self.lengthscales)}, but the covariates are "
                f"{', '.join(dict.fromkeys(columns)) or 'none'}. Give one for each covariate, by its name."
            )
        return replace(self, lengthscales=[lengths[_key(column)] for column in columns])


def _key(name: object) -> str:
    return str(name).strip().casefold()


@dataclass(frozen=True)
class SeparateGP:
    """`model="paper"`. `fixed` gives every arm's hyperparameters, by the arm's name, and then nothing is fitted."""

    fixed: Mapping[str, Hyperparameters] | None = None
    standardises: ClassVar[bool] = False

    @property
    def by_name(self) -> bool:
        """Whether any lengthscales have yet to be matched to the columns."""
        return any(isinstance(values.lengthscales, Mapping) for values in (self.fixed or {}).values())

    def for_columns(self, columns: Sequence[str]) -> "SeparateGP":
        return SeparateGP(self.fixed and {arm: values.for_columns(columns) for arm, values in self.fixed.items()})

    def fit(self, sample: Sample, previous: Parameters | None) -> Parameters:
        if self.fixed is not None:
            return {}
        fits = []
        for arm in range(sample.arms):
            x, y = sample.x[sample.arm == arm], sample.y[sample.arm == arm]
            last = previous["arms"][arm] if previous else None
            if last is not None and last["count"] == len(y):
                fits.append(last)
                continue
            restarted_at = last["restarted_at"] if last else 0
            restart = len(y) >= RESTART_GROWTH * restarted_at
            fitted = fit_kriging(x, y, last, restart, flat_variance=float(sample.y.var()) or 1.0)
            fits.append({**fitted, "count": len(y), "restarted_at": len(y) if restart else restarted_at})
        return {"arms": fits}

    def prior(self, parameters: Parameters, sample: Sample) -> Prior:
        columns = sample.x.shape[1]
        if self.by_name:
            raise AceError("These covariates have no names, so give the lengthscales as a list, in their order.")
        if self.fixed is not None:
            for name, values in self.fixed.items():
                if len(values.lengthscales) != columns:
                    raise AceError(
                        f"Arm {name!r} has {len(values.lengthscales)} lengthscales, but the covariates make "
                        f"{columns} columns. Give one for each, in order."
                    )
            arms = [{**vars(values), "rates": 1 / np.array(values.lengthscales)} for values in self.fixed.values()]
        else:
            arms = parameters["arms"]
        return SeparatePrior(*(np.array([arm[key] for arm in arms]) for key in ("mean", "variance", "rates", "noise")))

    def guess(self, x: Floats, arms: int, binary: bool) -> Prior:
        span = np.ptp(x, axis=0)
        rates = np.divide(2.0, span, out=np.zeros((arms, len(span))), where=span > 0)
        return SeparatePrior(np.zeros(arms), np.ones(arms), rates, np.full(arms, 0.1))


class SeparatePrior(Prior):
    """Each B_j selects one arm. `rates` (K, d) are the reciprocals of the lengthscales."""

    def __init__(self, mean: Floats, variance: Floats, rates: Floats, noise: Floats) -> None:
        self.mean, self.noise = mean, np.maximum(noise, LEAST_NOISE * variance)
        self._variance, self._rates = variance, ROOT_5 * rates
        identity = np.eye(len(mean))
        self.couplings = variance[:, None, None] * identity[:, :, None] * identity[:, None, :]

    def kernels(self, x: Floats, y: Floats, components: slice) -> Floats:
        return np.array([product_matern52(x * rates, y * rates) for rates in self._rates[components]])

    def diagonals(self, x: Floats) -> Floats:
        return np.ones((len(self.mean), len(x)))

    def cross(self, x: Floats, arm: Ints, y: Floats) -> Floats:
        # The arms are independent, so each row needs one kernel only.
        cross = np.zeros((len(x), len(self.mean), len(y)))
        for index, rates in enumerate(self._rates):
            rows = arm == index
            cross[rows, index] = self._variance[index] * product_matern52(x[rows] * rates, y * rates)
        return cross
