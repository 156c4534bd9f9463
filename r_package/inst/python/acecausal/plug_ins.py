"""R functions as Python ones. Each is wrapped by `callback` in R/plug_ins.R, and returns numbers or a complaint."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ace_py import AceError, checks
from ace_py.allocation.acquisitions import Context
from ace_py.data.data import Data
from ace_py.gp.linalg import Floats
from ace_py.gp.posterior import Posterior
from ace_py.inference.intervals import Intervals
from acecausal.calls import Abandoned, from_r
from acecausal.results import Columns, parts, to_r

_AS_THEY_ARE = ["x", "mean", "variance", "arm_covariance", "target_covariance", "target_variance", "rounding"]
_AS_THEY_ARE += ["effect_covariance_squared"]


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
        names = ("level", "truth", "x", "weights", "true_means", "true_effects")
        facts = {name: getattr(study, name) for name in names}
        facts |= {name: np.array([getattr(effect, name) for effect in study.effects]) for name in Intervals._fields}
        lazy = {
            "means": lambda: study.means,
            "unit_effects": lambda: study.unit_effects._asdict(),
            "effects": lambda: to_r(Columns.of(list(map(parts, study.effects)))),
            "design": lambda: to_r(study.design.settings()),
            "data": lambda: _units(study.data),
        }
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


def _units(data: Data) -> dict[str, Any]:
    """The enrolled units, in their order. An outcome that is not known is NaN."""
    runs, outcomes = data.runs, dict(zip(data.family.columns, data.values().T, strict=True))
    return {"x": data.x[runs.row], "arm": runs.arm + 1, "probability": runs.own_probability, **outcomes}


def _moments(posterior: Posterior) -> dict[str, Any]:
    """Each is read only when R uses it, since what a score reads decides whether it can be planned ahead."""

    def after(candidate: float, arm: float, outcome: float | None = None) -> dict[str, Any]:
        return _moments(posterior.after(*_place(posterior, candidate, arm), outcome))

    def covariance_with(candidate: float, arm: float) -> Floats:
        return posterior.covariance_with(*_place(posterior, candidate, arm))

    readers: dict[str, Callable[[], Any]] = {
        # R recycles down the columns, so it would add one noise for each arm to the wrong cells.
        "noise": lambda: np.broadcast_to(posterior.noise, posterior.variance.shape).copy(),
        "process": lambda: {"x": posterior.process.x, "arm": posterior.process.arm + 1},
        "target": lambda: parts(posterior.target),
        "covariance_with": lambda: covariance_with,
        "after": lambda: after,
    }

    def read(name: str) -> Any:
        return readers[name]() if name in readers else getattr(posterior, name)

    return {".names": [*_AS_THEY_ARE, *readers], ".read": read}


def _place(posterior: Posterior, candidate: float, arm: float) -> tuple[int, int]:
    """R counts from 1."""
    candidates, arms = posterior.variance.shape
    candidate = checks.number("candidate", from_r(candidate), candidates, lowest=1, whole=True)
    return candidate - 1, checks.number("arm", from_r(arm), arms, lowest=1, whole=True) - 1


def _facts(context: Context) -> dict[str, Any]:
    """R's own generator stands in for `rng`."""
    return {name: value for name, value in parts(context).items() if name != "make_rng"}
