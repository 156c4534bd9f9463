"""Every quantity of the paper on one data set, beside r_reference/."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from ace_py.gp.linalg import Ints
from validation import session
from validation.checks import Check, compare
from validation.runs import Fit
from validation.snapshot import Snapshot


def r_data(snapshot: Snapshot) -> dict[str, Any]:
    return {"x": snapshot.sample.x, "arm": snapshot.arms, "outcome": snapshot.outcomes}


def r_fits(snapshot: Snapshot) -> list[Fit]:
    return [Fit.from_r(fit) for fit in session.call("fit_any_arms", r_data(snapshot))]


def r_quantities(snapshot: Snapshot, fits: Sequence[Fit], candidates: Ints) -> dict[str, Any]:
    values = [asdict(fit.hyperparameters) for fit in fits]
    units = (vars(snapshot.units.take(candidates)), vars(snapshot.population))
    quantities: dict[str, Any] = session.call("every_quantity", r_data(snapshot), values, *units, **snapshot.settings)
    return quantities


def check_quantities(
    snapshot: Snapshot, fits: Sequence[Fit], candidates: Ints, theirs: dict[str, Any]
) -> Iterator[Check]:
    condition, scale = theirs["condition"].item(), float(snapshot.outcomes.std())
    mean, variance = snapshot.moments(fits, candidates)
    yield compare("means", mean, theirs["mean"], condition, scale=scale)
    yield compare("variances", variance, theirs["variance"], condition)
    for scenario, by_method in theirs["scores"].items():
        for method, scores in by_method.items():
            ours = snapshot.scores(fits, scenario, method, candidates)
            yield compare(f"scores, {method}", ours, scores, condition, scenario)
    effect = snapshot.effect(fits)
    yield compare("estimates", effect.value, theirs["estimate"].item(), condition, scale=scale)
    yield compare("estimates' variances", effect.se**2, theirs["estimate_variance"].item(), condition)
