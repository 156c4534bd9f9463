"""A plan's result: the units that each design needs, how sure that is, and what is saved."""

from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from math import ceil, floor, inf, isfinite, nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ace_py.decisions.intervals import t_quantile
from ace_py.maths.arrays import Floats
from ace_py.simulation.forecast import Forecast, Simulated, Textbook
from ace_py.simulation.simulate import Run
from ace_py.simulation.summary import Tabular
from ace_py.simulation.supposed import Supposition
from ace_py.tables import limits

PLAIN = "random, difference in means"
SURE = 0.95
"""The level of the interval for a number of units, whatever that of the study's own intervals."""
FEWEST_EVENTS = 5


class Aims(NamedTuple):
    power: float
    width: float | None

    def targets(self) -> list[tuple[str, float]]:
        return [(name, target) for name, target in self._asdict().items() if target is not None]

    def most(self, *forecasts: Forecast) -> float:
        """The units at which all of these reach every aim that can be reached."""
        needed = [forecast.units(*aim) for forecast in forecasts for aim in self.targets()]
        return max(filter(isfinite, needed), default=inf)


@dataclass(frozen=True, repr=False)
class Plan(Tabular):
    """The result of `plan`. With several contrasts, the widest and the least powerful count."""

    runs: list[Run]
    """The user's design, then random assignment."""
    forecasts: tuple[Simulated, Simulated, Textbook]
    sizes: list[int]
    aims: Aims
    truth: Supposition
    pool_size: int
    covariates: list[str]
    seed: int

    @property
    def power(self) -> float:
        return self.aims.power

    @property
    def width(self) -> float | None:
        return self.aims.width

    @property
    def supposition(self) -> str:
        effects = ", ".join(f"{effect:.4g}" for effect in self.forecasts[0].effects)
        return f"Supposing an effect of {effects}, {self.truth.basis}."

    @cached_property
    def curves(self) -> dict[str, list[dict[str, Any]]]:
        """For each design and size: `width`, `power`, their Monte Carlo errors, `coverage` and their `source`."""
        return {name: [self._point(each, n) for n in self.sizes] for name, each in self._versions.items()}

    def records(self) -> list[dict[str, Any]]:
        """A record for each design and size. `units_saved` is how many fewer the user's design needs for that width."""
        records, own = [], next(iter(self._versions.values()))
        for position, (name, curve) in enumerate(self.curves.items()):
            for point in curve:
                saved = None
                if position:
                    widths = [each.figure("width", point["n"]) for each in self._versions[name]]
                    units = np.array([each.units("width", width) for each, width in zip(own, cycle(widths))])
                    saved = self._saved(np.array([point["n"]]), units, self.forecasts[2].units("width", widths[0]))
                records.append({"design": name, **point, "units_saved": saved, "seed": self.seed})
        return records

    def needed(self) -> list[dict[str, Any]]:
        """The units `n` at which each design reaches each aim, with a 95% interval and the `textbook`'s number.

        The interval allows for Monte Carlo error and for a pilot's; `upper` is None if there is no bound. `reached`
        says if `n` lies among the sizes shown. `units_saved` by the user's design is None unless it is beyond chance.
        """
        records, arms = [], len(self.runs[0].design.arms)
        for aim, target in self.aims.targets():
            found = {name: np.array([f.units(aim, target) for f in each]) for name, each in self._versions.items()}
            own, exact = next(iter(found.values())), found[PLAIN][0]
            found[PLAIN] = arms * np.ceil(found[PLAIN] / arms - 1e-6)
            for (name, units), forecast in zip(found.items(), self.forecasts, strict=True):
                lower, upper = self._interval(aim, forecast, units)
                records.append(
                    {"aim": aim, "target": target, "design": name, "n": _whole(units[0])}
                    | {"lower": lower, "upper": upper, "textbook": _whole(found[PLAIN][0])}
                    | {"source": forecast.source(units[0]), "reached": bool(self.sizes[0] < units[0] <= self.sizes[-1])}
                    | {"units_saved": None if units is own else self._saved(units, own, exact)}
                )
        return records

    def conclusions(self) -> list[str]:
        """`needed`, in words, and whatever stands in the way."""
        own, needed, design = next(iter(self._versions)), self.needed(), self.runs[0].design
        lines, simulated = [], self.forecasts[0].sizes
        for record in needed:
            aim = f"{record['target']:.0%} power" if record["aim"] == "power" else f"a width of {record['target']:g}"
            n, lower, upper, saved = (record[key] for key in ("n", "lower", "upper", "units_saved"))
            plain = record["design"] == PLAIN
            units = f"{n} units" if plain else f"about {n} units"
            if n is None:
                units = "more units than any study has: an effect is zero, or the aim is too fine"
            elif n <= simulated[0] and not plain:
                units = f"{n} units or fewer"
            elif lower != upper:
                span = f"{lower} or more" if upper is None else f"{lower} to {upper}"
                units += f" ({SURE:.0%} interval {span}{'; extended' * (record['source'] == 'extended')})"
            gain = "" if not saved else f": {own} saves {saved}" if saved > 0 else f": {own} takes {-saved} more"
            if saved is None and n is not None and record["design"] != own:
                gain = f": no saving by {own} is shown"
            name = f"the textbook trial ({PLAIN})" if plain else record["design"]
            lines.append(f"For {aim}, {name} needs {units}{gain}.")
        most = max((record["n"] or 0 for record in needed if record["design"] == own), default=0)
        if max(most, self.sizes[-1]) > simulated[-1]:
            lines.append(
                f"Studies were simulated up to {simulated[-1]} units. Larger sizes are extended from there as if the "
                "model learned no more, which tends to overstate what it needs."
            )
            rarest = np.minimum(self.truth.means, 1 - self.truth.means).min()
            if design.binary and rarest * simulated[-1] / len(design.arms) < FEWEST_EVENTS:
                lines.append(
                    f"At that size an arm expects fewer than {FEWEST_EVENTS} of the rarer outcome, so the "
                    "overstatement may be large. Go by the textbook, or simulate further."
                )
        if design.chooses and most > self.pool_size:
            lines.append(
                f"The pool of {self.pool_size} units is too small. These figures suppose more units like them."
            )
        if most > limits.ENROLLED:
            lines.append(f"A study with a Gaussian process takes at most {limits.ENROLLED:,} units.")
        if np.any(self.truth.effect_error):
            lines.append("The effect is the pilot's estimate, which is rough. State the least effect that matters.")
        return lines

    def __repr__(self) -> str:
        return "\n".join([self.supposition, super().__repr__(), *self.conclusions()])

    @cached_property
    def _versions(self) -> dict[str, list[Forecast]]:
        """Each design's forecast, then those of its jackknife."""
        method = self.runs[0].design.method_name
        names = "random (yours)" if method == "random" else method, "random", PLAIN
        return {name: [each, *each.jackknife()] for name, each in zip(names, self.forecasts, strict=True)}

    def _point(self, versions: list[Forecast], n: int) -> dict[str, Any]:
        forecast, design = versions[0], self.runs[0].design
        point: dict[str, Any] = {"n": n}
        for name in ("width", "power"):
            values = [each.figure(name, n) for each in versions]
            point |= {name: values[0], f"{name}_se": _error(values) if isinstance(forecast, Simulated) else 0.0}
        point["coverage"] = forecast.coverage(n) if isinstance(forecast, Simulated) else None
        if design.cost or design.arm_costs:
            point["cost"] = (forecast if isinstance(forecast, Simulated) else self.forecasts[1]).cost(n)
        return point | {"source": forecast.source(n)}

    def _interval(self, aim: str, forecast: Forecast, units: Floats) -> tuple[int | None, int | None]:
        """n goes as (noise / effect)^2. The noise errs by a factor, and the effect by a sum that may reach zero."""
        if not isfinite(units[0]):
            return None, None
        normal = float(t_quantile(np.array(inf), SURE))
        chance = _margin(np.log(units)) if isinstance(forecast, Simulated) else 0.0
        if not isfinite(chance):
            return forecast.smallest, None
        noise, effect = np.hypot(chance / 2, normal * self.truth.noise_error), np.zeros(1)
        if aim == "power" and np.any(self.truth.effect_error):
            effect = normal * self.truth.effect_error / np.abs(forecast.effects).clip(1e-150)
        down, up = np.hypot(noise, np.log1p(effect.max())), inf
        if effect.max() < 1:
            up = np.hypot(noise, np.log1p(-effect.max()))
        return floor(units[0] * np.exp(-2 * down) + 1e-6), _whole(units[0] * np.exp(2 * up)) if up < 20 else None

    def _saved(self, units: Floats, own: Floats, textbook: float) -> int | None:
        """The arrays hold a forecast's figure, then its jackknife's. To beat only our own model is to save nothing."""
        if not np.isfinite([*units, *own]).all() or own[0] <= self.forecasts[0].smallest:
            return None
        if len(units) > 1 and (len(units) != len(own) or units[0] <= self.forecasts[1].smallest):
            return None
        saved = ceil(units[0] - 1e-6) - ceil(own[0] - 1e-6)
        real = saved < 0 or textbook - own[0] > _margin(own) + 1
        return saved if real and abs(saved) > _margin(units - own) + 1 else None


def _error(values: ArrayLike) -> float:
    """The jackknife's standard error of the first value, from the rest."""
    rest = np.asarray(values)[1:]
    return float(rest.std() * (len(rest) - 1) ** 0.5) if len(rest) > 1 and np.isfinite(rest).all() else nan


def _margin(values: Floats) -> float:
    return _error(values) * float(t_quantile(np.array(max(len(values) - 2, 1)), SURE))


def _whole(units: float) -> int | None:
    return ceil(units - 1e-6) if isfinite(units) else None
