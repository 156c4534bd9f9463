"""Taking a planned look at a live study, and allowing for the looks in its estimates."""

from dataclasses import asdict
from itertools import takewhile
from math import isfinite
from typing import Any

from ace_py.errors import notify
from ace_py.estimators.base import Contrasts, Effect
from ace_py.estimators.looks import Interim, after_stopping, has_stopped, take_look
from ace_py.study.events import State

_CORRECTIONS = {"amend", "exclude", "reinstate", "correct"}


def interim(state: State) -> Interim:
    entries = reversed(state.journal.entries[: state.position])
    since = {entry.kind for entry in takewhile(lambda entry: entry.kind != "look", entries)}
    look = take_look(state.design, state.data, state.looks, state.closed, bool(since & _CORRECTIONS))
    if look in state.looks:
        if look.ends_study and since & {"tell", "update"}:
            notify(
                f"Look {look.look} ended the study, so it is repeated as it was. The estimate uses later results too."
            )
        return look
    if look.look <= len(state.looks):
        notify(f"The data have been corrected, so this replaces what was found before. {state.looks[-1]}")
    elif state.looks and state.closed and len(state.data.probabilities) < (state.design.budget or 0):
        notify(
            "The study was closed short of its budget, so this look spends all the error that is left. That keeps the "
            "level only if the results so far played no part in closing it."
        )
    # JSON has no infinity, and a very early look has no bounds.
    fields = {name: None if isinstance(v, float) and not isfinite(v) else v for name, v in asdict(look).items()}
    state.write("look", fields)
    return look


def stopped(state: State) -> bool:
    """Whether a look has ended the study, so that AIPW must allow for the looks."""
    return has_stopped(state.looks, state.data.step - state.looked_at)


def allowing_for_looks(state: State, effects: list[Effect], contrasts: Any) -> list[Effect]:
    """Only AIPW's estimates were tested, so only they can be adjusted. `contrasts` are those that were estimated."""
    if not stopped(state):
        return effects
    rows = dict(zip(*Contrasts.of(state.design, contrasts), strict=True))
    return [
        after_stopping(state.design, state.data, state.looks, effect, rows[effect.contrast])
        if effect.estimator == "aipw"
        else effect
        for effect in effects
    ]
