"""R functions as Python ones. Each is wrapped by `callback` in R/plug_ins.R, and returns numbers or a complaint."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ace_py import AceError
from ace_py.allocation.acquisitions import Context
from ace_py.estimators.base import Intervals
from ace_py.maths.posterior import Posterior
from acecausal.calls import Abandoned


@dataclass(frozen=True)
class Function:
    run: Callable[..., Any]
    name: str
    fingerprint: str = field(repr=False)
    """Text by which a stored study tells this function from another."""

    @property
    def __name__(self) -> str:
        return self.name

    def __call__(self, *arguments: Any) -> Any:
        result = self._unless_failed(self.run(*arguments))
        # An array is a view of R's memory.
        return result if isinstance(result, float) else np.array(result, dtype=float)

    def _unless_failed(self, result: Any) -> Any:
        if isinstance(result, str):
            raise AceError(f"The R function `{self.name}` {result}") if result else Abandoned()
        return result

    def __reduce__(self) -> Any:
        raise AceError(f"The R function `{self.name}` cannot leave this R session, so it runs on one job.")

    def __deepcopy__(self, memo: Any) -> "Function":
        return self


class Random(Function):
    """Takes a generator first, from which R's own is seeded."""

    def __call__(self, *arguments: Any) -> Any:
        rng, *rest = arguments
        return super().__call__(_seed(rng), *rest)


class Kernel(Function):
    """R sees a plain vector, and returns the correlations followed by their derivatives."""

    def __call__(self, *arguments: Any) -> Any:
        (squared,) = arguments
        both = np.ravel(super().__call__(squared.ravel()))
        if both.size != 2 * squared.size:
            raise AceError("A kernel must return a list of correlations and derivatives, one for each distance.")
        return tuple(both.reshape(2, *squared.shape))


class Estimator(Function):
    def __call__(self, *arguments: Any) -> Any:
        (units,) = arguments
        return dict(zip(["value", "se", "df"], np.ravel(super().__call__(units._asdict())), strict=False))


class Metric(Function):
    """What needs another fit is a function, so that it costs nothing unless it is used."""

    def __call__(self, *arguments: Any) -> Any:
        (study,) = arguments
        facts = {name: getattr(study, name) for name in ("truth", "x", "weights", "true_means", "true_effects")}
        facts |= {name: np.array([getattr(effect, name) for effect in study.effects]) for name in Intervals._fields}
        lazy = {"means": lambda: study.means, "unit_effects": lambda: study.unit_effects._asdict()}
        return super().__call__(facts | lazy)


class History(Random):
    """R returns the covariates with the outcomes as a last column."""

    def __call__(self, *arguments: Any) -> Any:
        both = super().__call__(*arguments)
        return both[:, :-1], both[:, -1]


class Sampler(Function):
    """R returns the function that predicts."""

    def __call__(self, *arguments: Any) -> Any:
        predict = self._unless_failed(self.run(*arguments))
        if not callable(predict):
            raise AceError(f"The R function `{self.name}` must return a function.")
        return Function(predict, self.name, self.fingerprint)


class Acquisition(Function):
    def __call__(self, *arguments: Any) -> Any:
        posterior, context = arguments

        def note_draw() -> None:
            """The check of plug-ins knows a random one by its use of `context.rng`."""
            _ = context.rng

        return super().__call__(_seed(context.make_rng()), note_draw, _moments(posterior), _facts(context))


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def _moments(posterior: Posterior) -> dict[str, Any]:
    names = ("x", "mean", "variance", "arm_covariance", "target_covariance", "target_variance")
    moments = {name: getattr(posterior, name) for name in names}
    # R recycles down the columns, so it would add one noise for each arm to the wrong cells.
    moments["noise"] = np.broadcast_to(posterior.noise, moments["mean"].shape).copy()

    def after(candidate: float, arm: float, outcome: float | None = None) -> dict[str, Any]:
        return _moments(posterior.after(int(candidate) - 1, int(arm) - 1, outcome))

    return moments | {"effect_covariance_squared": posterior.effect_covariance_squared, "after": after}


def _facts(context: Context) -> dict[str, Any]:
    return {"propensity": context.propensity, "step": context.step, "c": context.c, "sign": context.sign}
