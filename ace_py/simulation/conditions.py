"""How a real study departs from one unit at a time with its outcome at once: batches, delay, dropout and drift."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ace_py import checks, limits
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.gp.linalg import Floats
from ace_py.plug_ins import record_of

Dropout = float | Sequence[float] | Mapping[str, float] | Callable[[Floats], Floats]
Drift = float | Callable[[Floats], Floats]


@dataclass(unsafe_hash=True)
class Conditions:
    """The arguments of these names are described in `simulate`."""

    batch: int = 1
    delay: int = 0
    dropout: Dropout = 0.0
    drift: Drift = 0.0

    def __post_init__(self) -> None:
        self.batch = checks.number("batch", self.batch, limits.UNITS, lowest=1, whole=True)
        self.delay = checks.number("delay", self.delay, limits.UNITS, whole=True)
        if isinstance(by_arm := checks.labelled(self.dropout), Mapping):
            self.dropout = {arm: checks.number("dropout", chance, 1) for arm, chance in by_arm.items()}
        elif not callable(self.dropout):
            chances = [checks.number("dropout", chance, 1) for chance in np.ravel(by_arm).tolist()]
            self.dropout = chances[0] if len(chances) == 1 else chances
        if not callable(self.drift):
            self.drift = checks.number("drift", self.drift, limits.MAGNITUDE, lowest=-limits.MAGNITUDE)

    def settings(self) -> dict[str, Any]:
        """Those that differ from the defaults, as plain JSON. A function is its `record_of`."""
        return {
            name: record_of(value) if callable(value) else value
            for name, value in vars(self).items()
            if value != getattr(Conditions, name)
        }

    def dropout_chances(self, design: Design, x: Floats) -> Floats:
        """Each unit's chance of giving no outcome under each arm: (units, K)."""
        arms, given = len(design.arms), self.dropout
        if callable(given):
            chances = _values("dropout", given(x.copy()), [(len(x),), (len(x), arms)]).reshape(len(x), -1)
            if chances.min() < 0 or chances.max() > 1:
                raise AceError("The function given as dropout must return chances between 0 and 1.")
        elif isinstance(given, Mapping):
            chances = np.array(list(checks.for_each_arm("dropout", given, design.arms).values()))
        elif (chances := np.array(given)).shape not in ((), (arms,)):
            raise AceError(f"Give one dropout, or one for each of the {arms} arms, not {chances.size}.")
        if chances.min(axis=0).max() == 1 if chances.ndim == 2 else chances.max() == 1:
            raise AceError("With a dropout of 1, an arm would have no outcomes. Give a chance below 1.")
        return np.broadcast_to(chances, (len(x), arms))

    def shifts(self, n: int) -> Floats:
        """What drift adds to the expected outcome of each of n units, in their order of enrolment."""
        time = np.linspace(0, 1, n)
        return _values("drift", self.drift(time), [(n,)]) if callable(self.drift) else self.drift * time


IDEAL = Conditions()
CONDITIONS = tuple(field.name for field in fields(Conditions))


def take_conditions(options: dict[str, Any]) -> dict[str, Any]:
    """Removes them from a public function's keywords. None stands for the default."""
    return {name: value for name in CONDITIONS if (value := options.pop(name, None)) is not None}


def _values(name: str, result: Any, shapes: list[tuple[int, ...]]) -> Floats:
    values = np.asarray(result)
    if values.shape not in shapes or values.dtype.kind not in "fiub" or not np.isfinite(values).all():
        wanted = " or ".join(map(str, shapes))
        raise AceError(f"The function given as {name} must return finite numbers of shape {wanted}.")
    return values.astype(float)
