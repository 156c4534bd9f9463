"""Figures and curves over replications, each with its Monte Carlo standard error."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import product
from math import nan
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ace_py import checks
from ace_py.design.design import Design
from ace_py.design.scenarios import scenario_named
from ace_py.errors import AceError
from ace_py.gp.linalg import Floats, Ints
from ace_py.inference.effects import Effect
from ace_py.simulation.conditions import IDEAL, Conditions
from ace_py.simulation.loop import Look, Replication
from ace_py.simulation.metrics import OF_A_RACE, detected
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


def population_figures(looks: Sequence[Look], estimator: str, contrast: int) -> dict[str, float]:
    """The error from the one effect that is the same whichever units were chosen."""
    found = error_figures([look.effects[estimator][contrast].value - look.truth[contrast] for look in looks])
    return {f"population_{name}": found[name] for name in ("rmse", "rmse_se")}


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
    labels: Mapping[str, str] = field(default_factory=dict)
    """What its problem, model and method are called."""
    untaken: Mapping[str, str] = field(default_factory=dict)
    """Why it ran without each setting that another method took."""

    @property
    def _head(self) -> dict[str, Any]:
        design = self.design
        named = {"scenario": design.scenario, "estimand": design.estimand_name, "model": None, "method": None}
        return {"problem": None, **named, **self.labels}

    @property
    def replications(self) -> list[Replication]:
        return [result for result in self.results if not isinstance(result, Failure)]

    @cached_property
    def own_truths(self) -> list[str]:
        """The estimators whose truth depends on which units the method chose."""
        return [name for each in self.replications[:1] for name in each.looks[-1].truths if self.design.chooses]

    def records(self) -> list[dict[str, Any]]:
        design, done, head = self.design, self.replications, self._head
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
                | (population_figures(looks, estimator, contrast) if self.own_truths else {})
                | metric_figures(looks, contrast)
                for estimator in looks[0].effects
                for contrast, name in enumerate(design.contrast_names)
            ]
            if not figures:
                names = design.contrast_names if looks[0].metrics.keys() - OF_A_RACE.keys() else [""]
                figures = [
                    ({"contrast": name} if name else {})
                    | {"n": n, "mean": None, **unmeasured, **metric_figures(looks, contrast)}
                    for contrast, name in enumerate(names)
                ]
            records += [head | row | regret | tail for row in figures]
        return records

    def replication_records(self) -> list[dict[str, Any]]:
        """A record for each replication, look, estimator and contrast. One that failed has only its `error`."""
        records: list[dict[str, Any]] = []
        for index, found in enumerate(self.results):
            head = self._head | {"replication": index}
            if isinstance(found, Failure):
                records.append(head | {"error": found.message})
                continue
            for look, (place, contrast) in product(found.looks, enumerate(self.design.contrast_names)):
                shared = {"contrast": contrast, "n": look.n, "total_effect": found.total_effect}
                shared |= {"regret": float(found.regret[: look.n].sum())}
                shared |= {name: values[place] for name, values in look.metrics.items()}
                for name, effects in look.effects.items():
                    truth = float(look.truth_of(name)[place])
                    power = {"power": float(detected(effects[place], truth))} if "power" in self.metrics else {}
                    whole = {"population_truth": float(look.truth[place])} if name in self.own_truths else {}
                    own = {"estimator": name, "truth": truth, **whole}
                    records.append(head | vars(effects[place]) | own | shared | power)
                if not look.effects and look.metrics.keys() != OF_A_RACE.keys():
                    records.append(head | shared)
                elif not (look.effects or place):  # A pick belongs to no contrast.
                    records.append(head | shared | {"contrast": ""})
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
        """A record for each problem, model, size, method, estimator and contrast."""
        used = [name for name in ("weights", "cost") if any(getattr(run.design, name) for run in self.runs)]
        return [
            {**record, **{name: getattr(run.design, name) for name in used}, "seed": self.seed}
            for run in self.runs
            for record in run.records()
        ]

    def replications(self) -> list[dict[str, Any]]:
        """The same records for each single replication, with its estimate and its truth."""
        return [record for run in self.runs for record in run.replication_records()]

    def differences(
        self, method: str | None = None, model: str | None = None, estimator: str | None = None
    ) -> list[dict[str, Any]]:
        """Each figure less that of a reference `method`, `model` or `estimator`: by default, the first method.

        Both met the same units and noise, so `difference_se` is from the pairs of replications. Where either's
        truth depends on the units that it chose, `population_rmse` takes the place of `rmse`.
        """
        return differences(self.replications(), method, model, estimator)

    @property
    def notes(self) -> list[str]:
        """Where methods did not meet on equal terms."""
        notes = [note for run in self.runs for note in unequal_weights(run.labels["method"], run.results)]
        notes += [
            f"The terms differ: {run.labels['method']} ran without {name}, which another method took. {reason}."
            for run in self.runs
            for name, reason in run.untaken.items()
        ]
        for one, other in product(self.runs, repeat=2):
            if one.own_truths and one._head["problem"] == other._head["problem"] and _chose_other_units(one, other):
                notes += [
                    f"The truths differ: {name} is about the units that each method chose, and so are its truth, bias, "
                    "rmse and coverage. Compare the methods by population_rmse."
                    for name in one.own_truths
                ]
            alike = all(one.labels.get(name) == other.labels.get(name) for name in ("problem", "model"))
            if alike and one.design.budget == other.design.budget and other.design.allocator.fits:
                planned = [any(each.planned for each in run.replications) for run in (one, other)]
                notes += [unequal_plans(one.labels["method"], other.labels["method"])] * (planned == [True, False])
                if one.design.allocator.fits and "ratio" in one.design.allocator.takes - other.design.allocator.takes:
                    notes.append(
                        f"The terms differ: {one.labels['method']} kept the arms balanced, and "
                        f"{other.labels['method']} gave each unit its best-scoring arm, as neyman does by Eq. 9."
                    )
        return list(dict.fromkeys(notes))

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *self.notes])

    def failures(self) -> list[dict[str, Any]]:
        """A record for each replication that failed."""
        return [
            {
                **run.labels,
                "n": len(run.replications[0].rows),
                "seed": self.seed,
                "replication": index,
                "error": result.message,
            }
            for run in self.runs
            for index, result in enumerate(run.results)
            if isinstance(result, Failure)
        ]


def _chose_other_units(one: Run, other: Run) -> bool:
    """In any replication of the same size that both finished."""
    pairs = zip(one.results, other.results, strict=False)
    rows = ((a.rows, b.rows) for a, b in pairs if isinstance(a, Replication) and isinstance(b, Replication))
    return any(len(a) == len(b) and set(a) != set(b) for a, b in rows)


def unequal_weights(method: str, results: Sequence[Replication | Failure]) -> list[str]:
    note = (
        f"The terms differ: {method} favoured arms that no built-in score would have. So AIPW weights its units by "
        "their logged chances, which costs precision, and least squares may be biased."
    )
    return [note] * any(isinstance(each, Replication) and each.own_rule for each in results)


def unequal_plans(planned: str, other: str) -> str:
    return (
        f"The terms differ: {planned} planned its units together, and {other} did not. A score is planned only if it "
        "reads variance or target_covariance, and nothing else that the planned units would change."
    )


_CELL = ("problem", "scenario", "model", "method", "estimator", "contrast", "n")
_NO_FIGURES = {*_CELL, *(each.name for each in fields(Effect)), "replication", "truth", "regret", "total_effect"}
_NO_FIGURES |= {"population_truth"}


def differences(
    records: Sequence[Mapping[str, Any]],
    method: str | None = None,
    model: str | None = None,
    estimator: str | None = None,
) -> list[dict[str, Any]]:
    """`Simulation.differences`, from records like those of `Simulation.replications`."""
    cells: dict[tuple[Any, ...], dict[int, Mapping[str, Any]]] = {}
    for record in (each for each in records if not each.get("error")):
        cells.setdefault(tuple(map(record.get, _CELL)), {})[record["replication"]] = record
    reference = {
        name: checks.one_of(name, value, dict.fromkeys(filter(None, (each.get(name) for each in records))))
        for name, value in {"method": method, "model": model, "estimator": estimator}.items()
        if value is not None
    } or {"method": records[0]["method"] if records else ""}
    found = []
    for key, own in cells.items():
        cell = dict(zip(_CELL, key, strict=True))
        other = cells.get(tuple((cell | reference).values()), own)
        if other is not own and (shared := sorted(own.keys() & other.keys())):
            loss = "population_rmse" if "population_truth" in {*own[shared[0]], *other[shared[0]]} else "rmse"
            ours, theirs = (_figures([side[index] for index in shared], loss) for side in (own, other))
            found += [
                cell
                | {"against": ", ".join(reference.values()), "figure": name}
                | mean_with_error("difference", values - theirs[name])
                | {"replications": len(shared)}
                for name, values in ours.items()
            ]
    if not found:
        raise AceError("There is nothing to set against the reference. Simulate a second method, model or estimator.")
    return found


def _figures(records: list[Mapping[str, Any]], loss: str) -> dict[str, Floats]:
    """For each figure, a value for each replication. Their mean is the figure, and their spread gives its error."""

    def column(name: str) -> Floats:
        return np.array([record[name] for record in records], dtype=float)

    first, traits = records[0], scenario_named(records[0]["scenario"])
    names = [name for name, value in first.items() if name not in _NO_FIGURES and isinstance(value, float)]
    names += ["regret"] * traits.counts_regret + ["total_effect"] * traits.counts_total_effect
    figures = {}
    if first.get("estimator"):
        value, truth, lower, upper = map(column, ("value", "truth", "lower", "upper"))
        squares = (value - column("population_truth" if "population_truth" in first else "truth")) ** 2
        rmse = squares.mean() ** 0.5
        figures[loss] = rmse / 2 + squares / (2 * rmse or 1)  # The delta method.
        figures |= {"coverage": 1.0 * ((lower <= truth) & (truth <= upper)), "half_width": (upper - lower) / 2}
    return figures | {name: column(name) for name in names}
