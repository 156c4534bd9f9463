"""The report's sections on the primary outcome without adjustment, and on the secondary outcomes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ace_py import plots
from ace_py.endpoints import Endpoint
from ace_py.errors import AceError
from ace_py.estimators.base import Effect
from ace_py.estimators.scales import SCALES
from ace_py.plots.findings import Findings
from ace_py.reports.numbers import NONE, shown
from ace_py.study.queries import effects_by
from ace_py.study.secondary import about, secondary_effects

_MEASURES = {
    "continuous": {"difference": "Difference in means"},
    "binary": {"difference": "Risk difference, in points"},
    "count": {"difference": "Difference in rates", "ratio": "Ratio of rates"},
    "ordinal": {
        "difference": "Chance above less chance below, in points",
        "odds-ratio": "Odds ratio of a higher level",
    },
    "time-to-event": {
        "difference": "Difference in restricted mean survival",
        "survival": "Difference in survival at the horizon, in points",
        "hazard-ratio": "Hazard ratio, with the log-rank test",
    },
}
_PLOTS = {
    "ordinal": ("Shares at each level", plots.level_shares),
    "time-to-event": ("Kaplan-Meier curves", plots.survival_curves),
}


@dataclass(frozen=True)
class OutcomeRow:
    """An effect as text, or else the `reason` why there is none."""

    outcome: str
    measure: str
    contrast: str = ""
    value: str = ""
    interval: str = ""
    p: str = ""
    p_holm: str = ""
    n: int = 0
    reason: str = ""


def outcomes(found: Findings, picture: Callable[..., Any]) -> dict[str, Any]:
    design, main = found.design, found.estimators[0]
    primary, others = design.primary, list(design.endpoints.values())[1:]
    scales = _MEASURES.get(primary.family.name, {}) if primary.family.pooled else {}
    plain = design.assigns and design.estimand == "ate" and design.weights is None and found.data.population is None
    effects, reasons = secondary_effects(found.state, partial(effects_by, level=found.level, estimator=main))
    secondary = []
    for endpoint in others:
        first, *later = _MEASURES[endpoint.family.name]
        if endpoint.name in reasons:
            secondary.append(_absent(endpoint, first, reasons[endpoint.name]))
        secondary += [_row(endpoint, effect) for effect in effects if effect.outcome == endpoint.name]
        secondary += [row for scale in later for row in _rows(found, endpoint, scale, main)]

    def pictures(endpoints: list[Endpoint]) -> list[Any]:
        drawn = [(each.name, *_PLOTS[each.family.name]) for each in endpoints if each.family.name in _PLOTS]
        return [picture(f"{title}: {name}", partial(plot, found, outcome=name)) for name, title, plot in drawn]

    return {
        "primary": [row for scale in scales if plain for row in _rows(found, primary, scale, "difference")],
        "primary_pictures": pictures([primary]),
        "secondary": secondary,
        "secondary_pictures": pictures(others),
        "types": {endpoint.family.name for endpoint in design.endpoints.values()},
        "horizons": {
            each.name: each.family.horizon for each in (primary, *others) if "horizon" in each.family.settings
        },
    }


def _rows(found: Findings, endpoint: Endpoint, scale: str, estimator: str) -> list[OutcomeRow]:
    try:
        effects = effects_by(about(found.state, endpoint.name), found.level, estimator, scale=scale)
    except AceError as reason:
        return [_absent(endpoint, scale, str(reason))]
    return [_row(endpoint, effect) for effect in effects]


def _absent(endpoint: Endpoint, scale: str, reason: str) -> OutcomeRow:
    return OutcomeRow(endpoint.name, _MEASURES[endpoint.family.name][scale], reason=reason)


def _row(endpoint: Endpoint, effect: Effect) -> OutcomeRow:
    family = endpoint.family.on_scale(effect.scale) or endpoint.family
    if SCALES[effect.scale].logarithmic:
        value, interval = f"{effect.value:.3g}", f"{effect.lower:.3g} to {effect.upper:.3g}" if effect.lower else None
    else:
        (text,) = shown([effect], 100 if family.in_points else 1)
        value, interval = text.value, text.interval
    p, p_holm = ("<0.001" if p < 0.001 else f"{p:.3f}" if p <= 1 else NONE for p in (effect.p_value, effect.p_holm))
    measure = _MEASURES[endpoint.family.name][effect.scale]
    return OutcomeRow(endpoint.name, measure, effect.contrast, value, interval or "unbounded", p, p_holm, effect.n)
