"""What a plan for paired runs supposes. Only the differences between a unit's runs matter, and its pool is finite."""

from dataclasses import replace
from typing import Any

import numpy as np

from ace_py.data.data import Data
from ace_py.data.tables import Units
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.gp.linalg import Floats
from ace_py.paired.surface import Runs
from ace_py.simulation.forecast import Textbook
from ace_py.simulation.suppositions import LEAST_IN_ARM, Supposition, positive, stated


class PairedTextbook(Textbook):
    """The paired t interval on random units of a `pool` of so many."""

    def __init__(self, *arguments: Any, pool: int) -> None:
        super().__init__(*arguments)
        self._runs = pool * len(self._design.arms)

    def unmade(self, n: float) -> float:
        return max(1 - n * self._kept / self._runs, 1e-12)

    def freedom(self, n: float) -> float:
        return n * self._kept / len(self._design.arms) - 1


def supposed_pairs(
    design: Design, pilot: Data, units: Units, weights: Floats, rng: np.random.Generator, **figures: Any
) -> Supposition:
    """`noise` is the standard deviation of a unit's difference, less the share that covariates have `explained`."""
    effect, noise, explained = figures["effect"], figures["noise"], figures["explained"]
    if (
        figures["rate"] is not None
        or (len(pilot.runs) == 0) == (noise is None)
        or (noise is not None and effect is None)
    ):
        raise AceError(
            "A plan for paired runs needs a pilot of pairs; or else effect and noise, which are the mean and the "
            "standard deviation of the difference between a unit's two runs, whatever the type of outcome."
        )
    errors: dict[str, Any] = {}
    if noise is None:
        table = Runs(pilot.runs.row, pilot.runs.arm, pilot.values()[:, 0]).table(len(pilot.units), pilot.arms)
        differences = (table[:, 1:] - table[:, :1])[~np.isnan(table).any(axis=1)]
        if len(differences) < LEAST_IN_ARM or not np.ptp(differences, axis=0).any():
            raise AceError(f"A pilot needs {LEAST_IN_ARM} units that were run under every arm, and differ in effect.")
        squares = np.square(differences - differences.mean(axis=0))
        noise = float(f"{differences.std(axis=0, ddof=1).max():.4g}")
        errors = {"noise_error": float(squares.std() / squares.mean() / len(squares) ** 0.5 / 2)}
        if effect is None:
            effect, errors["effect_error"] = differences.mean(axis=0).tolist(), noise / len(squares) ** 0.5
    # A plan without a model of its own takes the surfaces' shapes from the default one.
    plain = Design("pool", arms=design.arms, contrasts=design.contrasts)
    each = positive("noise", noise) / 2**0.5
    found = stated(plain, units, weights, rng, effect=effect, noise=each, rate=None, explained=explained)
    # What the arms share would cancel, so each takes its shape from another draw.
    surfaces = np.stack([np.roll(found.surfaces[..., arm], arm, axis=0) for arm in range(len(design.arms))], axis=-1)
    basis = f"differences with a standard deviation of {noise / (1 - found.explained) ** 0.5:.4g} between units"
    return replace(
        found, surfaces=surfaces, basis=f"{basis}, of which covariates explain {found.explained:.0%}", **errors
    )
