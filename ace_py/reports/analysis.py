"""What an analysis plan names: each scale with its p-value, the subgroups, and the planned looks."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from ace_py import plots
from ace_py.errors import AceError
from ace_py.estimators.base import Effect
from ace_py.estimators.scales import SCALES
from ace_py.plots.findings import Findings
from ace_py.reports.numbers import shown
from ace_py.reports.sections import MOST_CONTRASTS, picture
from ace_py.study.looks import stopped


def analysis(found: Findings, by: Sequence[str], scale: str | None) -> dict[str, Any]:
    """The scales are by AIPW wherever it can be had. Subgroups that were asked for and cannot be had are refused."""
    estimator = next(iter(found.available_effects("aipw", "model")), None)
    return {
        "estimator": estimator,
        "scales": [] if estimator is None else _scales(found, estimator),
        "subgroups": [_subgroups(found, name, scale) for name in by],
        "looks": found.state.looks,
        "stopped": stopped(found.state),
    }


def _rows(found: Findings, effects: Sequence[Effect]) -> list[dict[str, Any]]:
    scale = SCALES[effects[0].scale]
    in_points = found.design.family.in_points and not scale.logarithmic
    name = scale.name.replace("-", " ").capitalize() + " (%\N{NO-BREAK SPACE}points)" * in_points
    texts = shown(effects, 100 if in_points else 1)
    return [{"scale": name, "effect": effect, "shown": text} for effect, text in zip(effects, texts, strict=True)]


def _scales(found: Findings, estimator: str) -> list[dict[str, Any]]:
    # A ratio of outcomes that can be negative depends on where their zero lies, so it is not offered unasked.
    signed, rows = bool((found.data.values[found.data.completed, 0] < 0).any()), []
    for name in SCALES:
        if name != "ratio" or not signed:
            with suppress(AceError):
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
