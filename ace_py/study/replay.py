"""A study's journal run again with other coins, as a randomisation test needs."""

from collections.abc import Sequence

import numpy as np

from ace_py.data.data import Data
from ace_py.design.design import Design
from ace_py.study.events import Assigned, State, event_of
from ace_py.study.journal import Entry, Journal


def replay(entries: Sequence[Entry], design: Design, seed: int | None) -> Data:
    """The same units and outcomes under another `seed`, or else the study's own. No decision knows more than then."""
    order = [entry.fields["row"] for entry in entries if entry.kind == "assign"]
    state = State(Journal(list(entries)), design, np.sort(order) if design.chooses else None)
    state.seed, state.concealed = state.seed if seed is None else seed, False
    data = state.data
    if seed is None:
        for entry in filter(lambda entry: entry.kind == "assign", entries):
            Assigned(entry).restore_seed(state)
    for entry in entries[1:]:
        if entry.kind != "assign":
            event_of(entry).apply(state)
        elif entry.fields["step"] == data.step:  # The rest of a joint draw has been made already.
            engine = state.engine
            if "plan" in entry.fields:
                engine.freshen()
            engine.decide_all(order[data.step : data.step + entry.fields.get("together", 1)])
            state.fit = engine.fit
    return data
