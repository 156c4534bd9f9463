"""R functions as Python ones. Each is wrapped by `callback` in R/plug_ins.R, and returns numbers or a complaint."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ace_py import AceError
from ace_py.allocation.acquisitions import Context
from ace_py.maths.linalg import Floats
from ace_py.maths.posterior import Posterior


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
        result = self.run(*arguments)
        if isinstance(result, str):
            raise AceError(f"The R function `{self.name}` {result}")
        # An array is a view of R's memory.
        return result if isinstance(result, float) else np.array(result, dtype=float)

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


class Acquisition(Function):
    def __call__(self, *arguments: Any) -> Any:
        posterior, context = arguments

        def note_draw() -> None:
            """The check of plug-ins knows a random one by its use of `context.rng`."""
            _ = context.rng

        return super().__call__(_seed(context.make_rng()), note_draw, _moments(posterior), _facts(context))


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def _moments(posterior: Posterior) -> dict[str, Floats | Callable[[], Floats]]:
    names = ("x", "mean", "variance", "arm_covariance", "target_covariance", "target_variance")
    moments = {name: getattr(posterior, name) for name in names}
    # R recycles down the columns, so it would add one noise for each arm to the wrong cells.
    moments["noise"] = np.broadcast_to(posterior.noise, moments["mean"].shape).copy()
    return moments | {"effect_covariance_squared": posterior.effect_covariance_squared}


def _facts(context: Context) -> dict[str, Any]:
    return {"propensity": context.propensity, "step": context.step, "c": context.c, "sign": context.sign}
