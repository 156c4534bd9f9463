"""The paper's model: for each arm its own GP, with a product Matérn 5/2 kernel, fitted by maximum likelihood."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ace_py import checks
from ace_py.errors import AceError
from ace_py.gp.kernels import RadialKernel
from ace_py.gp.likelihoods import Likelihood
from ace_py.gp.linalg import Floats, Ints
from ace_py.gp.prior import Columns, Model, Parameters, Prior, Sample
from ace_py.models.kriging import ROOT_5, fit_kriging, matern_sums, product_matern52

RESTART_GROWTH = 1.25
"""An arm is searched from fresh starts as well whenever it has grown by this factor."""
LEAST_NOISE = 1e-14
"""As a share of the variance. Below it, repeated rows cannot be factorised in double precision."""
IS_MISSING = "[is missing]"
"""Ends the name of the column that flags a covariate's gaps."""


@dataclass(frozen=True)
class Hyperparameters:
    """One arm's values in the data's own units: DiceKriging's `trend.coef`, `sd2`, `range.val` and `nugget`.

    Parameters
    ----------
    mean
        The constant mean.
    variance
        The variance of the process.
    lengthscales
        In the order of the covariates' columns, or else by name, in a dictionary or a pandas Series.
    noise
        The variance of an outcome about the process.

    Examples
    --------
    >>> from_r = ace.Hyperparameters(mean=0.3, variance=0.05, lengthscales={"age": 12.0}, noise=1e-4)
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
        """With named lengthscales in the order of these columns, once all of them are known.

        A category's column, such as `site[north]`, has its own lengthscale or else its covariate's.
        """
        if not isinstance(self.lengthscales, Mapping):
            return self
        lengths, keys = {_key(name): length for name, length in self.lengthscales.items()}, list(map(_key, columns))
        if set(map(_covariate, lengths)) != set(map(_covariate, keys)):
            raise AceError(
                f"The lengthscales are named {', '.join(self.lengthscales)}, but the covariates are "
                f"{', '.join(dict.fromkeys(map(_covariate, columns))) or 'none'}. "
                "Give one for each covariate, by its name."
            )
        own = [key if key in lengths else _covariate(key) for key in keys]
        if not lengths.keys() >= set(own):
            return self
        flags = [key + IS_MISSING for key in keys if key + IS_MISSING in lengths]
        return replace(self, lengthscales=[lengths[key] for key in own + flags])


def _covariate(label: str) -> str:
    return label.partition("[")[0] if label.endswith("]") else label


def _key(name: object) -> str:
    return str(name).strip().casefold()


@dataclass(frozen=True)
class SeparateGP(Model):
    """The paper's model, `model="paper"`: an independent Gaussian process for each arm.

    Parameters
    ----------
    fixed
        Every arm's `Hyperparameters`, by the arm's name. Nothing is then fitted.
    mean
        Each arm's prior mean, up to a fitted constant. It maps covariates in their own units, (units, columns), to
        (units,) or (units, arms).
    kernel
        In place of the product Matérn 5/2. It maps squared distances, in lengthscales, to correlations and their
        derivatives.

    Examples
    --------
    >>> from_r = ace.Hyperparameters(mean=0.3, variance=0.05, lengthscales=[0.4, 0.5], noise=1e-4)
    >>> design = ace.Design("pool", model=ace.SeparateGP(fixed={"control": from_r, "treatment": from_r}))
    """

    fixed: Mapping[str, Hyperparameters] | None = None
    mean: Callable[[Floats], Floats] | None = None
    kernel: RadialKernel | None = None
    standardises: ClassVar[bool] = False
    levels_sources: ClassVar[bool] = False  # So that a warm-up which is added gives R's numbers.
    takes_slope = is_the_papers = True
    warmup_per_arm: ClassVar[int] = 5
    refit_growth: ClassVar[float | None] = 0.0

    def __post_init__(self) -> None:
        for name in ("mean", "kernel"):
            if not (getattr(self, name) is None or callable(getattr(self, name))):
                raise AceError(f"A SeparateGP's {name} must be a function, not {getattr(self, name)!r}.")

    @property
    def is_fixed(self) -> bool:
        return self.fixed is not None

    def refuses(self, likelihood: Likelihood) -> str | None:
        return None if likelihood.conjugate else "The paper's model has a Gaussian likelihood alone"

    def settings(self) -> str | dict[str, Any] | None:
        if type(self) is not SeparateGP or self.mean or self.kernel:
            return None
        return "paper" if self.fixed is None else {"fixed": {arm: asdict(each) for arm, each in self.fixed.items()}}

    def hyperparameters(
        self, parameters: Parameters, sample: Sample, arms: Sequence[str], columns: Columns
    ) -> dict[str, Any]:
        if self.fixed is not None:
            return {
                arm: replace(own, lengthscales=columns.named(np.array(own.lengthscales)))
                for arm, own in self.fixed.items()
            }
        with np.errstate(divide="ignore"):  # A column that is constant within an arm has an endless lengthscale.
            return {
                arm: Hyperparameters(
                    own["mean"], own["variance"], columns.named(columns.scales / own["rates"]), own["noise"]
                )
                for arm, own in zip(arms, parameters["arms"], strict=True)
            }

    def description(self) -> str:
        return "a separate Gaussian process for each arm"

    @property
    def by_name(self) -> bool:
        """Whether any lengthscales have yet to be matched to the columns."""
        return any(isinstance(values.lengthscales, Mapping) for values in (self.fixed or {}).values())

    def checked(self, arms: Sequence[str]) -> "SeparateGP":
        fixed = checks.for_each_arm("fixed", self.fixed, arms)
        if not all(isinstance(values, Hyperparameters) for values in fixed.values()):
            raise AceError("fixed must give an ace.Hyperparameters for each arm.")
        return replace(self, fixed=fixed)

    def for_arms(self, arms: Sequence[str]) -> "SeparateGP":
        return replace(self, fixed=self.fixed and {arm: fixed for arm, fixed in self.fixed.items() if arm in arms})

    def for_columns(self, columns: Sequence[str]) -> "SeparateGP":
        if not (self.fixed and self.by_name):
            return self
        return replace(self, fixed={arm: values.for_columns(columns) for arm, values in self.fixed.items()})

    def fit(self, sample: Sample, previous: Parameters | None) -> Parameters:
        if self.fixed is not None:
            return {}
        fits, left = [], sample.y - _trend(self.mean, sample.x, sample.arms)[sample.arm, np.arange(len(sample.y))]
        for arm in range(sample.arms):
            (own,), last = (sample.arm == arm).nonzero(), previous["arms"][arm] if previous else None
            if last is not None and last["count"] == len(own):
                fits.append(last)
                continue
            x, y = sample.x.take(own, axis=0), left[own]
            restarted_at = last["restarted_at"] if last else 0
            restart = len(y) >= RESTART_GROWTH * restarted_at
            fitted = fit_kriging(x, y, last, restart, sample.y, self.kernel)
            fits.append({**fitted, "count": len(y), "restarted_at": len(y) if restart else restarted_at})
        return {"arms": fits}

    def prior(self, parameters: Parameters, sample: Sample) -> Prior:
        columns = sample.x.shape[1]
        if self.by_name:
            raise AceError(
                "These covariates have no names, or a category that the lengthscales do not name. "
                "Name it, or give the lengthscales as a list, in their order."
            )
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
        mean, variance, rates, noise = (
            np.array([arm[key] for arm in arms]) for key in ("mean", "variance", "rates", "noise")
        )
        return SeparatePrior(mean, variance, rates, noise, self)

    def guess(self, x: Floats, arms: int, binary: bool) -> Prior:
        span = np.ptp(x, axis=0)
        rates = np.divide(2.0, span, out=np.zeros((arms, len(span))), where=span > 0)
        return SeparatePrior(np.zeros(arms), np.ones(arms), rates, np.full(arms, 0.1), self)


def _trend(mean: Callable[[Floats], Floats] | None, x: Floats, arms: int) -> Floats:
    """(K, n)."""
    if mean is None or not len(x):
        return np.zeros((arms, len(x)))
    values = np.asarray(mean(x.copy()), dtype=float)
    if values.shape not in ((len(x),), (len(x), arms)) or not np.isfinite(values).all():
        raise AceError(f"A SeparateGP's mean must return finite numbers of shape ({len(x)},) or ({len(x)}, {arms}).")
    return np.broadcast_to(values.T, (arms, len(x)))


class SeparatePrior(Prior):
    """Each B_j selects one arm. `rates` (K, d) are the reciprocals of the lengthscales."""

    independent_arms = True

    def __init__(
        self, mean: Floats, variance: Floats, rates: Floats, noise: Floats, model: SeparateGP | None = None
    ) -> None:
        self._model = model or SeparateGP()
        self.mean, self.noise = mean, np.maximum(noise, LEAST_NOISE * variance)
        self._variance, self._rates = variance, ROOT_5 * rates
        identity = np.eye(len(mean))
        self.couplings = variance[:, None, None] * identity[:, :, None] * identity[:, None, :]

    def mean_at(self, x: Floats) -> Floats:
        return self.mean[:, None] + _trend(self._model.mean, x, len(self.mean))

    def kernels(self, x: Floats, y: Floats, components: slice) -> Floats:
        found = [self._correlation(x * rates, y * rates) for rates in self._rates[components]]
        return found[0][None] if len(found) == 1 else np.array(found)

    def kernel_sums(self, x: Floats, support: Floats, mass: Floats, components: slice) -> Floats:
        if self._model.kernel is not None:
            return super().kernel_sums(x, support, mass, components)
        return np.array([matern_sums(x * rates, support * rates, mass) for rates in self._rates[components]])

    def diagonals(self, x: Floats) -> Floats:
        return np.ones((len(self.mean), len(x)))

    def cross(self, x: Floats, arm: Ints, y: Floats) -> Floats:
        # The arms are independent, so each row needs one kernel only.
        cross = np.zeros((len(x), len(self.mean), len(y)))
        for index, rates in enumerate(self._rates):
            if (rows := arm == index).any():
                cross[rows, index] = self._variance[index] * self._correlation(x[rows] * rates, y * rates)
        return cross

    def _correlation(self, x: Floats, y: Floats) -> Floats:
        """Of covariates that have been multiplied by sqrt(5) / lengthscale."""
        if self._model.kernel is None:
            return product_matern52(x, y)
        squares = (np.subtract.outer(one, other) ** 2 for one, other in zip(x.T, y.T, strict=True))
        return self._model.kernel(sum(squares, np.zeros((len(x), len(y)))) / 5)[0]
