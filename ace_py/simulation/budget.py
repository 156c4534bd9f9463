"""Reads widths, power and the units saved off a plan's simulated studies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Any

import numpy as np

from ace_py.maths.arrays import Floats
from ace_py.simulation.simulate import Run
from ace_py.simulation.summary import Tabular, mean_with_error

PLAIN = "random, difference in means"


@dataclass(frozen=True, repr=False)
class Plan(Tabular):
    """The result of `plan`. With several contrasts, the widest and the least powerful count."""

    runs: list[Run]
    """The user's design, then random assignment."""
    power: float
    width: float | None
    supposition: str
    covariates: list[str]
    seed: int

    @cached_property
    def curves(self) -> dict[str, list[dict[str, Any]]]:
        """For each design, `n`, `width`, `power`, `coverage` and their Monte Carlo errors at each size."""
        own, random = self.runs
        chosen = "random (yours)" if own.design.method_name == "random" else own.design.method_name
        curves = {chosen: _curve(own, "model"), "random": _curve(random, "model")}
        plain = "difference" in random.replications[0].looks[0].effects
        return curves | ({PLAIN: _curve(random, "difference")} if plain else {})

    def records(self) -> list[dict[str, Any]]:
        """A record for each design and size. `units_saved` is how many fewer the user's design needs for that width."""
        own, *_ = self.curves.values()
        records = []
        for design, curve in self.curves.items():
            for point in curve:
                enough, inside = _units_for_width(own, point["width"])
                unknown = curve is own or (enough == own[0]["n"] and not inside)
                saved = None if unknown or enough is None else point["n"] - enough
                records.append({"design": design, **point, "units_saved": saved, "seed": self.seed})
        return records

    def needed(self) -> list[dict[str, Any]]:
        """The units at which each design reaches each aim, and how many fewer the user's design takes.

        `reached` says if that lies among the sizes tried. If not, `n` is a forecast from the nearest size.
        """
        aims = [("power", self.power, _units_for_power)]
        aims += [("width", self.width, _units_for_width)] if self.width else []
        records = []
        for aim, target, units_for in aims:
            found = {design: units_for(curve, target) for design, curve in self.curves.items()}
            own = next(iter(found.values()))[0]
            for position, (design, (n, inside)) in enumerate(found.items()):
                saved = n - own if position and n is not None and own is not None else None
                records.append(
                    {"aim": aim, "target": target, "design": design, "n": n, "reached": inside, "units_saved": saved}
                )
        return records

    def conclusions(self) -> list[str]:
        """`needed`, in words."""
        own, lines = next(iter(self.curves)), []
        for record in self.needed():
            aim = f"{record['target']:.0%} power" if record["aim"] == "power" else f"a width of {record['target']:g}"
            smallest = self.curves[own][0]["n"]
            if record["n"] is None:
                units = "more units than were tried"
            elif record["n"] <= smallest and not record["reached"]:
                units = f"{smallest} units or fewer"
            else:
                units = f"about {record['n']} units" + " (beyond the sizes tried)" * (not record["reached"])
            saved = record["units_saved"]
            gain = "" if not saved else f": {own} saves {saved}" if saved > 0 else f": {own} takes {-saved} more"
            lines.append(f"For {aim}, {record['design']} needs {units}{gain}.")
        return lines

    def __repr__(self) -> str:
        return "\n".join([self.supposition, super().__repr__(), *self.conclusions()])


def _curve(run: Run, estimator: str) -> list[dict[str, Any]]:
    points = []
    for looks in zip(*(replication.looks for replication in run.replications), strict=True):
        lower, upper = np.array([[(e.lower, e.upper) for e in look.effects[estimator]] for look in looks]).T
        truth = np.array([look.truth for look in looks]).T
        # Excluding zero on the wrong side is no success.
        found = np.where(truth.mean(axis=1, keepdims=True) >= 0, lower > 0, upper < 0)
        points.append(
            {
                "n": looks[0].n,
                **mean_with_error("width", max(upper - lower, key=np.mean)),
                **mean_with_error("power", min(found, key=np.mean)),
                "coverage": float(((lower <= truth) & (truth <= upper)).mean()),
            }
        )
    return points


def _units_for_width(curve: Sequence[dict[str, Any]], target: float) -> tuple[int | None, bool]:
    """Interpolated on log scales. Past the largest size, the width is taken to fall as 1/sqrt(n)."""
    widths = np.minimum.accumulate(np.clip([point["width"] for point in curve], 1e-300, 1e300))
    if not np.isfinite([target, curve[-1]["width"]]).all():
        return None, False
    if target < widths[-1]:
        return ceil(curve[-1]["n"] * min(widths[-1] / target, 1e6) ** 2), False
    return _crossing(curve, -np.log(widths), -np.log(target))


def _units_for_power(curve: Sequence[dict[str, Any]], target: float) -> tuple[int | None, bool]:
    """Power only rises with n, so the simulated shares are first made to."""
    from scipy.optimize import isotonic_regression

    powers = isotonic_regression([point["power"] for point in curve]).x
    return (None, False) if target > powers[-1] else _crossing(curve, powers, target)


def _crossing(curve: Sequence[dict[str, Any]], rising: Floats, target: float) -> tuple[int, bool]:
    first = int(np.argmax(rising >= target))
    if first == 0:
        return curve[0]["n"], bool(rising[0] == target)
    sizes = np.log([curve[first - 1]["n"], curve[first]["n"]])
    return ceil(np.exp(np.interp(target, rising[first - 1 : first + 1], sizes)) - 1e-9), True
