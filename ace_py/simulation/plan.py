"""Plans a study by simulating it on its own pool, and says how many units it needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import cycle
from math import ceil, floor, inf, isfinite, nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ace_py import checks, limits
from ace_py.allocation.coin import generator
from ace_py.data.clusters import as_clusters
from ace_py.design.design import Design, known_settings
from ace_py.design.primary import MONITORED, check_tested
from ace_py.errors import AceError, notify
from ace_py.estimators.propensity import known_weights
from ace_py.estimators.registry import AnyEstimator, estimator_named
from ace_py.gp.linalg import Floats, one_thread
from ace_py.inference.boundaries import relative_sizes
from ace_py.inference.intervals import t_quantile
from ace_py.simulation.conditions import Conditions, take_conditions
from ace_py.simulation.experiment import Experiment
from ace_py.simulation.forecast import MOST_UNITS, Forecast, Simulated, Textbook
from ace_py.simulation.paired_plan import PairedTextbook, supposed_pairs
from ace_py.simulation.results import Run, Tabular
from ace_py.simulation.simulate import resolve_seed, run_each
from ace_py.simulation.suppositions import (
    LEAST_IN_ARM,
    PlanningProblem,
    Supposition,
    historical,
    piloted,
    positive,
    stated,
    stated_for_clusters,
)
from ace_py.simulation.workers import Execution
from ace_py.study.study import Study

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
    cluster_size: float | None = None
    """The mean size, in a cluster trial. Every number of units then counts clusters."""
    interims: tuple[float, ...] | None = None

    @property
    def counted(self) -> str:
        return "runs" if self.runs[0].design.traits.repeats else "units" if self.cluster_size is None else "clusters"

    @property
    def power(self) -> float:
        return self.aims.power

    @property
    def width(self) -> float | None:
        return self.aims.width

    @property
    def supposition(self) -> str:
        effects = ", ".join(f"{effect:.4g}" for effect in self.forecasts[0].effects)
        margin = self.forecasts[2].protocol.margin
        test = f" Power is that of showing non-inferiority at a margin of {margin:g}." if margin else ""
        return f"Supposing an effect of {effects}, {self.truth.basis}.{test}"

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
        For a hazard ratio there are the `events` too.
        """
        design = self.runs[0].design
        records, arms = [], sum(design.ratio or [1] * len(design.arms))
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
                    | self._events(name, 1.0)
                )
        return records

    def with_looks(self) -> list[dict[str, Any]]:
        """For planned `interims`: each design's `greatest` and `expected` size at the power aimed for, beside `n`.

        There is a record for a study that stops for efficacy alone, and one for a study that heeds futility too.
        For a hazard ratio, `events` is the greatest number of those.
        """
        if self.interims is None:
            return []
        protocol, records = self.forecasts[2].protocol, []
        for stops_for, heeds in (("efficacy", False), ("efficacy or futility", True)):
            sizes = relative_sizes((*self.interims, 1.0), self.power, heeds, protocol.level, len(protocol.contrasts))
            records += [
                {"design": record["design"], "stops_for": stops_for, "n": record["n"]}
                | {name: _whole(each * record["n"]) for name, each in sizes._asdict().items()}
                | self._events(record["design"], sizes.greatest)
                for record in self.needed()
                if record["aim"] == "power" and record["n"] is not None
            ]
        return records

    def _events(self, design: str, multiple: float) -> dict[str, int | None]:
        share = self.forecasts[2].event_share
        return (
            {"events": _whole(multiple * share * self._versions[design][0].units("power", self.power))} if share else {}
        )

    def conclusions(self) -> list[str]:
        """`needed`, in words, and whatever stands in the way."""
        own, needed, design = next(iter(self._versions)), self.needed(), self.runs[0].design
        lines, simulated, margin = [], self.forecasts[0].sizes, self.forecasts[2].protocol.margin
        for record in needed:
            aim = f"{record['target']:.0%} power" if record["aim"] == "power" else f"a width of {record['target']:g}"
            n, lower, upper, saved = (record[key] for key in ("n", "lower", "upper", "units_saved"))
            plain = record["design"] == PLAIN
            units = f"{'' if plain else 'about '}{n} {self.counted}{_and_events(record)}"
            if n and self.cluster_size:
                units += f", or {ceil(n * self.cluster_size)} units"
            if n is None:
                units = "more units than any study has: an effect is zero, or the aim is too fine"
            elif n <= simulated[0] and not plain:
                units = f"{n} {self.counted} or fewer"
            elif lower != upper:
                span = f"{lower} or more" if upper is None else f"{lower} to {upper}"
                units += f" ({SURE:.0%} interval {span}{'; extended' * (record['source'] == 'extended')})"
            gain = "" if not saved else f": {own} saves {saved}" if saved > 0 else f": {own} takes {-saved} more"
            if saved is None and n is not None and record["design"] != own:
                gain = f": no saving by {own} is shown"
            name = f"the textbook trial ({PLAIN})" if plain else record["design"]
            lines.append(f"For {aim}, {name} needs {units}{gain}.")
        looks = [
            record
            for record in self.with_looks()
            if record["design"] == own or (record["design"] == PLAIN and "events" in record)
        ]
        lines += [
            f"With the planned looks, and stopping for {each['stops_for']}, "
            f"{own if each['design'] == own else 'the textbook trial'} needs at most {each['greatest']} "
            f"{self.counted}{_and_events(each)}. It expects to use {each['expected']}, "
            f"or {each['expected_without_effect']} {'at the margin' if margin else 'if there is no effect'}."
            for each in looks
        ]
        most = max((record["n"] or 0 for record in needed if record["design"] == own), default=0)
        most = max([most, *(each["greatest"] for each in looks)])
        if max(most, self.sizes[-1]) > simulated[-1]:
            lines.append(
                f"Studies were simulated up to {simulated[-1]} {self.counted}. Larger sizes are extended from there as "
                "if the model learned no more, which tends to overstate what it needs."
            )
            rarest = np.minimum(self.truth.means, 1 - self.truth.means).min()
            if not design.family.free_noise and rarest * simulated[-1] / len(design.arms) < FEWEST_EVENTS:
                lines.append(
                    f"At that size an arm expects fewer than {FEWEST_EVENTS} of the rarer outcome, so the "
                    "overstatement may be large. Go by the textbook, or simulate further."
                )
        if design.chooses and not design.traits.repeats and most > self.pool_size:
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
            effect = normal * self.truth.effect_error / forecast.distances.clip(1e-150)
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


def _and_events(record: dict[str, Any]) -> str:
    return f" and {record['events']} events" if "events" in record else ""


def _error(values: ArrayLike) -> float:
    """The jackknife's standard error of the first value, from the rest."""
    rest = np.asarray(values)[1:]
    return float(rest.std() * (len(rest) - 1) ** 0.5) if len(rest) > 1 and np.isfinite(rest).all() else nan


def _margin(values: Floats) -> float:
    return _error(values) * float(t_quantile(np.array(max(len(values) - 2, 1)), SURE))


def _whole(units: float) -> int | None:
    return ceil(units - 1e-6) if isfinite(units) else None


MOST_SIMULATED = 2000
POOL_SAMPLE = 1000
"""A larger pool is stood for by a sample of this many, or of twice the largest size simulated."""
BINARY_CHOICE = 1.5
"""Candidates for each unit enrolled. A binary outcome costs time in their square, and less choice cannot favour us."""
SHARES = (0.15, 0.25, 0.375, 0.5, 0.75, 1.0)
"""Of the largest size."""


def plan(
    pool: Any,
    *,
    pilot: Any = None,
    history: Any = None,
    effect: float | Sequence[float] | None = None,
    noise: float | None = None,
    rate: float | Sequence[float] | None = None,
    censoring: float | None = None,
    explained: float | None = None,
    icc: float | None = None,
    scenario: str = "pool",
    n: int | Sequence[int] | None = None,
    power: float = 0.8,
    width: float | None = None,
    level: float = 0.95,
    estimator: AnyEstimator = None,
    replications: int = 100,
    simulate_to: int = 200,
    categorical: Sequence[str] = (),
    real: float | Sequence[float] | None = None,
    seed: int | None = None,
    **settings: Any,
) -> Plan:
    """Width and power against the number of units: for the design in `settings`, random assignment and the textbook.

    Outcomes come from a `pilot` (id, arm, outcome), or else from a stated `effect` with `noise`, or with the
    reference arm's `rate` if they are binary. The covariates then explain nothing, or else the share `explained` of the
    variance, and `noise` is what they leave. `power` and `width` are the aims. `n` is the largest size to show, or all
    the sizes; by default they lie around the answer. Above `simulate_to` units the simulated curves are extended.
    For a count the `rate` is a mean; for levels, their shares; and for a time, the chance of the event by the horizon,
    where `censoring` is the chance that follow-up ends before then.
    A `history`, as in `Study.add_history`, shows that share by cross-validation, and the noise or the rate too.
    The `pool`, `categorical` and `real` are as in `Study`, and the `scenario` is "pool", "arrivals" or "paired", in
    which sizes count runs and `noise` is that of the difference between a unit's two. Intervals are at
    this `level`, by this `estimator`. `batch`, `delay`, `dropout` and `drift` are as in `simulate`, and a size counts
    the units that drop out. `replications`, `seed`, `jobs`, `scheduler`, `client`, `resume` and `progress` are as in
    `simulate`. With `cluster`, `icc` is the correlation within a cluster, and every size counts clusters. With
    `interims`, it also gives the greatest and the expected size. With `margin`, power is that of showing
    non-inferiority, and the effect is by default none. With `scale="hazard-ratio"`, the `effect` is that ratio, and the
    plan gives the events too.

    Returns
    -------
    Plan
        It prints the sizes that reach the aims.

    Examples
    --------
    >>> people = {"id": range(60), "age": range(20, 80)}
    >>> planned = ace.plan(people, effect=1, noise=1, n=[20], replications=2, seed=1, jobs=1)
    """
    execution, conditions = Execution.taken_from(settings), Conditions(**take_conditions(settings))
    seed = resolve_seed(seed, execution.resume)
    scenario = checks.one_of("scenario for a plan", scenario, ["pool", "arrivals", "paired"])
    if (interims := settings.pop("interims", None)) is not None:
        interims = checks.interims(interims)
    settings = ({} if rate is None else {"outcome_type": "binary"}) | known_settings(settings)
    design = protocol = Design(scenario, **settings, level=level)
    estimator = estimator or (MONITORED[0] if interims or design.margin else None)
    check_tested(estimator, design.level, bool(interims), bool(design.margin))
    _check_analysis(design, bool(interims), pilot is history is width is None)
    if design.margin and effect is pilot is None:
        effect = float(design.analysed.compares_hazards)
    _check_clustered(design, icc, pilot, estimator)
    for name in filter(design.values.get, ("secondary", "visits", "received")):
        raise AceError(f"A plan is for the primary outcome, so {name} would have no effect. Leave it out.")
    if pilot is None and history is None and (design.outcome != "outcome" or design.exposure or design.event):
        raise AceError("outcome, exposure and event name columns of a pilot or a history. Without one, leave them out.")
    if censoring is not None and (pilot is not None or design.horizon is None):
        raise AceError("censoring is for a time to an event without a pilot, so it would have no effect. Leave it out.")
    least = ceil(LEAST_IN_ARM * max(design.parts, 0 if design.cluster else 2 * len(design.arms)))
    aims = Aims(checks.number("power", power, 0.999, lowest=0.001), None if width is None else positive("width", width))
    simulate_to = max(checks.number("simulate_to", simulate_to, MOST_SIMULATED, lowest=20, whole=True), least)
    # A study reads the tables, so that a plan takes just what the real one will.
    if (paired := design.traits.repeats) and design.scale not in (None, "difference"):
        raise AceError("A plan for paired runs supposes differences, so it takes no other scale.")
    study = Study(
        design.with_method(None, scenario="paired" if paired else "pool"),
        pool=pool,
        seed=seed,
        categorical=categorical,
        real=real,
    )
    size, rng = len(study.ids), generator(seed, 0, "plan")
    if size < least:
        ratio = " in this ratio" * bool(design.ratio)
        raise AceError(f"A plan for {len(design.arms)} arms{ratio} needs a pool of at least {least} units, not {size}.")
    if pilot is not None:
        if any(stated is not None for stated in (noise, rate, explained)):
            raise AceError(
                "A pilot gives the noise, the rate and what is explained. Only effect may be stated with it."
            )
        study.add(pilot, real=real)
    if history is not None:
        if design.cluster:
            raise AceError(
                "A history shows what covariates explain of units, not of clusters. State explained instead."
            )
        taught = study.add_history(history, real=real)
        if set(taught.unmatched) & set(taught.covariates):
            notify(str(taught))
    engine = study.engine
    score = engine.data.units.score
    design = replace(design, model=engine.design.model)  # With named lengthscales in the order of the columns.
    units = engine.data.units.take(np.sort(rng.permutation(size)[: max(POOL_SAMPLE, 2 * simulate_to)]))
    units = units if isinstance(design.propensity, str) else replace(units, propensity=None)
    weights = known_weights(design, units)
    figures: dict[str, Any] = {"effect": effect, "noise": noise, "rate": rate, "explained": explained}
    spreads = cluster_size = None
    with one_thread():
        if paired:
            truth = supposed_pairs(design, engine.data, units, weights, rng, **figures)
        elif icc is not None:
            # Estimates rest on the clusters' means, so those are simulated, as arrivals that are like the pool's.
            everyone = engine.data.units.take(slice(size))
            units, place = as_clusters(replace(everyone, weight=known_weights(design, everyone)))
            sample = np.sort(rng.permutation(len(units))[:POOL_SAMPLE])
            size, cluster_size, units = len(units), size / len(units), units.take(sample)
            truth, spreads = stated_for_clusters(design, units, np.bincount(place)[sample], icc, rng, **figures)
            design = design.of_clusters.with_method(design.method, scenario="arrivals")
            weights = known_weights(design, units)
        elif pilot is None and history is not None:
            earlier, schema = study.read(lambda state: (state.history[0], state.roster.schema))
            x, share = earlier.encoded(schema), taught.explained or 0.0
            truth = historical(design, earlier, x, score, share, units, weights, rng, **figures, censoring=censoring)
        elif pilot is None:
            truth = stated(design, units, weights, rng, **figures, censoring=censoring)
        else:
            truth = piloted(study.design, engine.data, units, weights, rng, effect)
    design = replace(design, scale=None, margin=None)
    if design.family.pooled or paired:  # They are simulated as normal, with the supposed means and spread.
        design = replace(design, outcome_type="continuous", levels=None, horizon=None, event=None, exposure=None)
    if score is not None:  # Each simulated study works it out for itself.
        units = replace(units, x=units.x[:, :-1], factors=None if units.factors is None else units.factors[:-1])
    kept = 1 - weights @ conditions.dropout_chances(design, units.x)
    least = ceil(least / kept.min() - 1e-9)
    simulate_to = max(simulate_to, min(least, MOST_SIMULATED))
    formula = partial(PairedTextbook, pool=size) if paired else Textbook
    textbook = formula(design, protocol, truth, weights, kept, float(conditions.shifts(simulate_to).var()))
    if textbook.distances.min() < 0:
        raise AceError(
            f"With better={protocol.better!r}, which is about the outcome itself, this effect is a harm"
            f"{' beyond the margin' * bool(protocol.margin)}, so no size would give power. Check its direction."
        )
    sizes = _sizes(n, least, aims.most(textbook), truth.explained)
    # Units are repeated only if the pool cannot give the study, since choosing among copies is easier.
    limit = min(simulate_to, size) if design.chooses and aims.most(textbook) <= size else simulate_to
    if paired:
        sizes = sorted({min(each, size * len(design.arms)) for each in sizes})
        limit = min(simulate_to, max(len(units) * len(design.arms) * 3 // 4, least))
    looks = sorted({min(each, limit) for each in sizes})
    candidates = _candidates(design, looks[-1], sizes[-1], size, len(units), weighted=bool(np.ptp(weights)))
    arms, kind = tuple(design.arms), design.outcome_type
    problem = PlanningProblem(
        units,
        truth.surfaces,
        None,
        arms,
        kind,
        "the plan",
        noise=truth.noise,
        candidates=candidates,
        spreads=spreads,
        score=score,
    )
    experiments = [
        Experiment(problem, each, looks[-1], replications, seed, [estimator], looks, level=level, conditions=conditions)
        for each in (design, design.with_method("random"))
    ]
    runs = run_each(experiments, execution)
    own, random = (
        Simulated.of(experiment, run, truth, textbook, design)
        for experiment, run in zip(experiments, runs, strict=True)
    )
    if n is None and sizes[-1] < (most := aims.most(own, random)) < MOST_UNITS:
        sizes.append(ceil(1.1 * most))
    covariates = list(study.covariates().columns)
    return Plan(runs, (own, random, textbook), sizes, aims, truth, size, covariates, seed, cluster_size, interims)


def _check_analysis(design: Design, has_looks: bool, is_stated: bool) -> None:
    hazards = design.analysed.compares_hazards
    if design.better is not None and not (design.has_own_method or has_looks or design.margin or hazards):
        raise AceError("A plan does not use better: power is in the direction of the effect. Leave it out.")
    if design.events is not None:
        raise AceError(
            "A plan finds the events that are needed, so leave events out, and give the scale 'hazard-ratio'."
        )
    if not (hazards or design.is_off("scale", design.scale)):
        raise AceError(f"A plan takes a difference or a hazard ratio, so not the scale {design.scale!r}.")
    if hazards and not is_stated:
        raise AceError("A plan on the scale 'hazard-ratio' takes an effect and a rate, and no pilot, history or width.")


def _check_clustered(design: Design, icc: float | None, pilot: Any, estimator: AnyEstimator) -> None:
    if not design.cluster:
        if icc is not None:
            raise AceError(
                "icc is the correlation within a cluster, so name the pool's column of clusters too: cluster."
            )
        return
    if design.family.pooled:
        raise AceError(
            f"A plan with cluster cannot suppose a {design.family.name} outcome. Plan it without clusters, and "
            "multiply the units by 1 + (cluster size - 1) icc."
        )
    if icc is None or pilot is not None:
        raise AceError(
            "A plan with cluster needs the correlation within a cluster, which a pilot has too few clusters to show. "
            "State icc, with the effect and the noise or rate, and give no pilot."
        )
    checks.number("icc", icc, 1)
    if estimator_named(estimator, design).unavailable(design.of_clusters):
        raise AceError(
            "A plan with cluster simulates the clusters' means, and this estimator cannot weight them. Leave it out: "
            "the textbook's row is for the difference in means."
        )


def _sizes(n: Any, least: int, textbook: float, explained: float) -> list[int]:
    """By default, from half of what a perfect adjustment would need to half as many again as the textbook needs."""
    if n is None:
        textbook = min(max(textbook, 2 * least), MOST_UNITS / 2) if isfinite(textbook) else 200
        spaced = np.geomspace(max(0.5 * (1 - explained) * textbook, least), 1.5 * textbook, 5)
        return sorted({round(size) for size in spaced.tolist()})
    sizes = [checks.number("n", size, MOST_UNITS, lowest=least, whole=True) for size in np.ravel(n).tolist()]
    if not sizes:
        raise AceError("n is empty.")
    return sorted(set(sizes) if len(sizes) > 1 else {max(round(share * sizes[0]), least) for share in SHARES})


def _candidates(design: Design, simulated: int, largest: int, pool: int, sample: int, weighted: bool) -> int:
    """A simulated study has no more choice for each unit that it enrols than the largest real one would."""
    if not design.chooses:
        return simulated
    if design.traits.repeats:
        return sample
    most = BINARY_CHOICE * simulated if not design.family.likelihood.conjugate and not weighted else sample
    return max(simulated, int(min(most, sample, pool * simulated / largest)))
