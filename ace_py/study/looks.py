"""Taking a planned look at a live study, and allowing for the looks in its estimates."""

from dataclasses import asdict
from math import isfinite

from ace_py.estimators.base import Effect
from ace_py.estimators.looks import Interim, after_stopping, has_stopped, take_look
from ace_py.study.events import State


def interim(state: State) -> Interim:
    look = take_look(state.design, state.data, state.looks, state.closed)
    if look.look > len(state.looks):
        # JSON has no infinity, and a very early look has no bounds.
        fields = {name: None if isinstance(v, float) and not isfinite(v) else v for name, v in asdict(look).items()}
        state.write("look", fields)
    return look


def stopped(state: State) -> bool:
    """Whether a look has ended the study, so that AIPW must allow for the looks."""
    return has_stopped(state.looks, state.data.step - state.looked_at)


def allowing_for_looks(state: State, effects: list[Effect]) -> list[Effect]:
    """Only AIPW's estimates of the planned contrasts were tested, so only they can be adjusted."""
    planned = state.design.contrast_names if stopped(state) else []
    return [
        after_stopping(state.design, state.data, state.looks, effect)
        if effect.estimator == "aipw" and effect.contrast in planned
        else effect
        for effect in effects
    ]
