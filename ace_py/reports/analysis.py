"""What an analysis plan names: each scale and outcome with its p-value, the subgroups, and the planned looks."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from ace_py import plots
from ace_py.design.endpoints import Endpoint
from ace_py.errors import AceError, NoAnswer
from ace_py.inference.effects import Effect
from ace_py.inference.scales import SCALES
from ace_py.plots.findings import Findings
from ace_py.reports.numbers import shown
from ace_py.reports.pictures import MOST_CONTRASTS, picture
from ace_py.study.estimates import effects_by, main_estimator, secondary_effects, since_last_look
from ace_py.study.notes import notes_on

Section = dict[str, Any]
_PLOTS = {
    "levels": ("Shares at each level", plots.level_shares),
    "horizon": ("Kaplan-Meier curves", plots.survival_curves),
}
"""For an outcome that takes this setting."""


def analysis(found: Findings, by: Sequence[str], scale: str | None) -> dict[str, Any]:
    """The scales are by AIPW wherever it can be had. Subgroups that were asked for and cannot be had are refused."""
    tested = () if found.design.allocator.seeks_best else ("aipw", "model")  # No test allows for a winner's picking.
    estimator = next(iter(found.available_effects(*tested)), None)
    return {
        "primary": found.design.primary_analysis
        and or_reason(lambda _: {"rows": _rows(found, effects_by(found.state))}, found),
        "estimator": estimator,
        "scales": [] if estimator is None else _scales(found, estimator),
        "subgroups": [_subgroups(found, name, scale) for name in by],
        "looks": found.state.looks,
        "corrected": bool(found.state.looks) and since_last_look(found.state).corrected,
    }


def or_reason(section: Callable[[Findings], Section], found: Findings) -> Section:
    try:
        return {"reason": None, **section(found)}
    except AceError as reason:
        return {"reason": str(reason)}


def _rows(found: Findings, effects: Sequence[Effect]) -> list[Section]:
    """Of one outcome, on one scale."""
    scale, outcome = SCALES[effects[0].scale], found.design.endpoint(effects[0].outcome)
    in_points = (outcome.family.on_scale(scale.name) or outcome.family).in_points and not scale.logarithmic
    name = scale.name.replace("-", " ").capitalize() + " (%\N{NO-BREAK SPACE}points)" * in_points
    texts = shown(effects, 100 if in_points else 1)
    return [{"scale": name, "effect": effect, "shown": text} for effect, text in zip(effects, texts, strict=True)]


def _scales(found: Findings, estimator: str) -> list[dict[str, Any]]:
    # A ratio of outcomes that can be negative depends on where their zero lies, so it is not offered unasked.
    signed, rows = bool((found.data.values(found.data.completed)[:, 0] < 0).any()), []
    for name in SCALES:
        if name != "ratio" or not signed:
            with suppress(NoAnswer):
                rows += _rows(found, found.effects(estimator, name))
    return rows


def _subgroups(found: Findings, by: str, scale: str | None) -> dict[str, Any]:
    effects = found.subgroups(by, scale)
    groups = len({effect.subgroup for effect in effects})
    return {
        "by": effects[0].by,
        "estimator": effects[0].estimator,
        "rows": _rows(found, effects),
        "pictures": [
            picture(name, partial(plots.subgroups, found, by=by, scale=scale, contrast=name), 2 * groups + 2)
            for name in found.design.contrast_names[:MOST_CONTRASTS]
        ],
    }


def outcomes(found: Findings) -> dict[str, Any]:
    design, main = found.design, main_estimator(found.state).name
    primary, *others = every = [design.primary, *map(design.endpoint, design.secondary or ())]
    scales = dict(primary.family.measures) if primary.family.pooled else {}
    is_weighted = design.estimand != "ate" or design.weights is not None
    plain = design.assigns and not is_weighted and found.data.units.given_population is None
    effects, reasons = secondary_effects(found.state, found.level, main)
    secondary = []
    for endpoint in others:
        first, *later = dict(endpoint.family.measures)
        if endpoint.name in reasons:
            secondary.append(_heading(endpoint, first) | {"reason": reasons[endpoint.name]})
        secondary += [_row(found, effect) for effect in effects if effect.outcome == endpoint.name]
        secondary += [row for scale in later for row in _outcome_rows(found, endpoint, scale, main)]

    def pictures(endpoints: list[Endpoint]) -> list[Any]:
        drawn = [(each.name, *_PLOTS[key]) for each in endpoints for key in each.family.settings if key in _PLOTS]
        return [picture(f"{title}: {name}", partial(plot, found, outcome=name)) for name, title, plot in drawn]

    return {
        "primary": [row for scale in scales if plain for row in _outcome_rows(found, primary, scale, "difference")],
        "primary_pictures": pictures([primary]),
        "secondary": secondary,
        "secondary_pictures": pictures(others),
        "methods": list(dict.fromkeys(each.family.method for each in every if each.family.method)),
        "pooled": any(each.family.pooled for each in every),
        "notes": dict.fromkeys(note for each in every for note in notes_on(found.state, None, each.name)),
        "horizons": {each.name: each.family.horizon for each in every if "horizon" in each.family.settings},
    }


def _outcome_rows(found: Findings, endpoint: Endpoint, scale: str, estimator: str) -> list[Section]:
    try:
        effects = effects_by(found.state, found.level, estimator, scale=scale, outcome=endpoint.name)
    except AceError as reason:
        return [_heading(endpoint, scale) | {"reason": str(reason)}]
    return [_row(found, effect) for effect in effects]


def _heading(endpoint: Endpoint, scale: str) -> Section:
    return {"outcome": endpoint.name, "measure": dict(endpoint.family.measures)[scale], "reason": None}


def _row(found: Findings, effect: Effect) -> Section:
    return _heading(found.design.endpoint(effect.outcome), effect.scale) | _rows(found, [effect])[0]
