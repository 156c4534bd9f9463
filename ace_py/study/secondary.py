"""Asking about a secondary outcome, and Holm's adjustment for there being several."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from math import nan
from typing import Any

from ace_py import checks
from ace_py.errors import AceError
from ace_py.estimators.base import Effect
from ace_py.estimators.pseudo import holm, secondary_view
from ace_py.study.events import State


def about(state: State, outcome: Any) -> State:
    """The study with the named outcome in place of its primary one. It may be read, and never changed."""
    design = state.design
    name = design.outcome if outcome is None else checks.one_of("outcome", outcome, design.endpoints)
    if name == design.outcome:
        return state
    view = copy(state)
    view.design, view.data = secondary_view(design, state.data, name)
    view.looks = []  # They tested the primary outcome.
    return view


def secondary_effects(state: State, estimate: Callable[[State], list[Effect]]) -> tuple[list[Effect], dict[str, str]]:
    """Every contrast of every secondary outcome, adjusted as one family; and why any outcome has no estimate."""
    effects, reasons = [], {}
    for name in state.design.secondary or ():
        try:
            effects += estimate(about(state, name))
        except AceError as reason:
            reasons[name] = str(reason)
    adjusted = holm([effect.p_value for effect in effects] + [nan] * (len(reasons) * len(state.design.contrasts)))
    return [replace(effect, p_holm=p) for effect, p in zip(effects, adjusted, strict=False)], reasons
