"""Figures and curves over replications, each with its Monte Carlo standard error."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ace_py.design import Design
from ace_py.maths.linalg import Floats, Ints
from ace_py.simulation.conditions import IDEAL, Conditions
from ace_py.simulation.loop import Look, Replication
from ace_py.simulation.metrics import detected
from ace_py.simulation.workers import Failure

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


def accuracy(looks: Sequence[Look], estimator: str, contrast: int = 0, power: bool = False) -> dict[str, float]:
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
        **(mean_with_error("power", list(map(detected, effects, truth))) if power else {}),
    }


def metric_figures(looks: Sequence[Look], contrast: int = 0) -> dict[str, float]:
    """Each metric's mean, from one look in each replication."""
    means = [mean_with_error(name, [look.metrics[name][contrast] for look in looks]) for name in looks[0].metrics]
    return {name: value for each in means for name, value in each.items()}


CURVE_POINTS = 200


@dataclass(frozen=True)
class Curves:
    """Averages over replications, at each of `units`. A share is of the units since the point before."""

    units: Ints
    regret: Floats
    """The expected loss so far against always giving each unit its best arm."""
    regret_se: Floats
    """The Monte Carlo error of that mean."""
    regret_band: Floats
    """(2, points): the middle 80% of single studies."""
    shares: Floats
    """(points, arms)."""
    given_best: Floats
    """The share of units that got their best arm."""
    picks_best: Floats | None
    """The chance that the arm which looks best is best. None where that differs between units."""


def curves(replications: Sequence[Replication], arm_count: int) -> Curves:
    n, count = len(replications[0].arms), len(replications)
    units = np.unique(np.linspace(1, n, CURVE_POINTS).round().astype(np.intp))
    starts = np.concatenate([[0], units[:-1]])

    def share(flags: Any) -> Floats:
        return np.asarray(np.add.reduceat(sum(flags), starts) / (units - starts) / count)

    regret = np.array([replication.regret.cumsum()[units - 1] for replication in replications])
    leads = [replication.leads[units - 1] for replication in replications if replication.leads is not None]
    return Curves(
        units,
        regret.mean(axis=0),
        regret.std(axis=0) / max(count - 1, 1) ** 0.5,
        np.quantile(regret, [0.1, 0.9], axis=0),
        np.column_stack([share(each.arms == arm for each in replications) for arm in range(arm_count)]),
        share(each.regret == 0 for each in replications),
        np.mean(leads, axis=0) if leads else None,
    )


def regret_figures(replications: Sequence[Replication], n: int) -> dict[str, Any]:
    """Over the first n units."""
    leads = [replication.leads[n - 1] for replication in replications if replication.leads is not None]
    return {
        **mean_with_error("regret", [replication.regret[:n].sum() for replication in replications]),
        "given_best": float(np.mean([(replication.regret[:n] == 0).mean() for replication in replications])),
        "picks_best": float(np.mean(leads)) if leads else None,
    }


@dataclass(frozen=True)
class Run:
    """One method's replications, by number."""

    design: Design
    results: list[Replication | Failure]
    metrics: tuple[str, ...] = ()
    conditions: Conditions = IDEAL

    @property
    def replications(self) -> list[Replication]:
        return [result for result in self.results if not isinstance(result, Failure)]

    def records(self) -> list[dict[str, Any]]:
        design, done = self.design, self.replications
        head = {"scenario": design.scenario, "estimand": design.estimand_name, "method": design.method_name}
        tail = {"replications": len(done), "failed": len(self.results) - len(done)}
        unmeasured = dict.fromkeys(("bias", "rmse", "coverage"))
        if design.traits.counts_total_effect:
            total = mean_with_error("mean", [replication.total_effect for replication in done])
            total |= metric_figures([replication.looks[-1] for replication in done])
            return [{**head, "estimand": "total_effect", "n": len(done[0].rows), **total, **unmeasured, **tail}]
        records = []
        for looks in zip(*(replication.looks for replication in done), strict=True):
            n = looks[0].n
            regret = regret_figures(done, n) if design.traits.counts_regret or "regret" in self.metrics else {}
            figures = [
                {"estimator": estimator, "contrast": name, "n": n}
                | accuracy(looks, estimator, contrast, "power" in self.metrics)
                | metric_figures(looks, contrast)
                for estimator in looks[0].effects
                for contrast, name in enumerate(design.contrast_names)
            ]
            if not figures:
                names = design.contrast_names if looks[0].metrics else [""]
                figures = [
                    ({"contrast": name} if name else {})
                    | {"n": n, "mean": None, **unmeasured, **metric_figures(looks, contrast)}
                    for contrast, name in enumerate(names)
                ]
            records += [head | row | regret | tail for row in figures]
        return records

    def curves(self) -> Curves:
        """Regret, each arm's share and the chance of picking the best arm, as the units go by."""
        return curves(self.replications, len(self.design.arms))


@dataclass(frozen=True, repr=False)
class Simulation(Tabular):
    """The result of `simulate`."""

    runs: list[Run]
    seed: int

    def records(self) -> list[dict[str, Any]]:
        """A record for each method, estimator and contrast."""
        used = [name for name in ("weights", "cost") if any(getattr(run.design, name) for run in self.runs)]
        return [
            {**record, **{name: getattr(run.design, name) for name in used}, "seed": self.seed}
            for run in self.runs
            for record in run.records()
        ]

    def failures(self) -> list[dict[str, Any]]:
        """A record for each replication that failed."""
        return [
            {"method": run.design.method_name, "seed": self.seed, "replication": index, "error": result.message}
            for run in self.runs
            for index, result in enumerate(run.results)
            if isinstance(result, Failure)
        ]
