"""The parts that follow a study's journal: who is analysed, the planned looks, and the history."""

import numpy as np

from ace_py.data.analysis_set import analysis_set
from ace_py.errors import AceError
from ace_py.gp.linalg import Ints
from ace_py.inference.effects import Effect, estimates
from ace_py.inference.looks import tests_of
from ace_py.inference.monitoring import information_reached
from ace_py.outcomes import TimeToEvent
from ace_py.study.crosscheck.case import LEVEL, Part, check_size, some
from ace_py.study.crosscheck.estimators import figures
from ace_py.study.estimates import effects_by
from ace_py.study.events import State
from ace_py.tables.history import history_of
from ace_py.version import __version__

MOST_HISTORY = 20_000
_EVENTS = {"assign": 1, "tell": 2, "update": 2, "amend": 2, "exclude": 3, "reinstate": 4, "add_arm": 5, "close_arm": 6}
_DECISIONS = {"continue": 0, "efficacy": 1, "futility": -1, "harm": -2}


def units_part(state: State, arms: Ints | None) -> Part:
    """The arm and outcome of each unit in a comparison of these `arms`, beside the journal's entries."""
    design, data = state.design, state.data
    timed = not design.traits.repeats  # A paired run counts whenever it was made.
    arms, facts = np.arange(data.arms) if arms is None else arms, []
    for entry in state.journal.entries[: state.position]:
        own = entry.fields
        if entry.kind in ("add_arm", "close_arm") and timed:
            facts.append((_EVENTS[entry.kind], np.nan, own.get("arm", np.nan), np.nan))
        elif entry.kind in _EVENTS and "row" in own and "name" not in own:
            facts.append((_EVENTS[entry.kind], own["row"], own.get("arm", np.nan), own.get("outcome", np.nan)))
    event, row, arm, outcome = np.array(facts, float).reshape(-1, 4).T
    runs, each = analysis_set(design, data, arms=arms).observed, data.arms if design.traits.repeats else 1
    runs, ours = runs.take(data.runs.step[runs.run] >= 0), np.full((2, len(data.units), each), np.nan)
    ours[:, runs.row, arms[runs.arm] % each] = arms[runs.arm] + 1, runs.values[:, 0]
    added = {"which added units count": "R takes them from the study."} if data.step < len(data.runs) else {}
    return {
        "kind": "units",
        "journal": {"event": event, "row": row + 1, "arm": arm + 1, "outcome": outcome},
        "size": len(data.units),
        "runs_each": each,
        "first_arms": len(state.first_design.arms) if timed else data.arms,
        "compared": arms + 1,
        "unchecked": added,
        "ours": {"arms": ours[0], "outcomes": ours[1]},
    }


def looks_part(state: State, name: str) -> Part:
    """A contrast's tests, each from the plain estimate at its time; and the estimate that allows for them."""
    design, data, tests = state.design, state.data, tests_of(name, state.looks)
    if not tests or any(np.isnan(test.z) for test in tests):
        raise AceError("No test of this contrast was logged.")
    if design.margin or design.level != LEVEL or not design.is_off("scale", design.scale):
        raise AceError("R checks looks on the difference, at 95% and with no margin.")
    wanted, row = {name: design.contrasts[name]}, design.contrast_matrix[design.contrast_names.index(name)]
    last = {entry.fields["look"]: entry for entry in state.journal.entries[: state.position] if entry.kind == "look"}
    past, plain, outcomes = State(state.journal, state.first_design), [], []
    for test in tests:
        if last[test.look].version != __version__:
            raise AceError("Another version of ACE took a look, by its own rules.")
        past.catch_up(last[test.look].number)
        plain += estimates(past.design, past.data, contrasts=wanted)
        outcomes.append(analysis_set(past.design, past.data).randomised.counts)
    times = {"information": [test.information for test in tests], "spending": [test.spending_time for test in tests]}
    ours: Part = {
        "z": [test.z for test in tests],
        "efficacy bounds": [test.efficacy_bound for test in tests],
        "futility bounds": [test.futility_bound for test in tests],
        "decisions": [_DECISIONS[test.decision] for test in tests],
    }
    final, unchecked = [state.looks[test.look - 1].final for test in tests], dict[str, str]()
    part = times | _plain(plain) | {"kind": "looks", "final": final, "ours": ours, "unchecked": unchecked}
    if data.changed_course or isinstance(design.family, TimeToEvent):
        unchecked["the looks' information"] = "R takes it as given for times to an event, and after an arm has closed."
    else:
        part |= {"outcomes": outcomes, "budget": design.budget, "contrast": row}
        ours |= {"information": times["information"], "spending times": times["spending"]}
    if any(final):
        unchecked["the final look's spending time"] = "R takes it as given."
    if tests[-1].settled or final[-1] or last[tests[-1].look].number > _last_change(state):
        now = _plain(estimates(design, data, contrasts=wanted))
        part |= {"now": now | {"information": information_reached(design, data, row)}}
        ours |= figures(effects_by(state, contrasts=wanted), "after stopping, ")
        del ours["after stopping, standard error"]
    else:
        unchecked["the estimate between looks"] = "R checks the allowance for the looks just after one, or at the end."
    bounds = np.ravel(design.family.contrast_bounds(row[None]))
    return part | {"bounds": bounds, "interims": design.interims, "tests": len(design.contrasts), "sign": design.sign}


def _last_change(state: State) -> int:
    """The last entry that did more than enrol a unit or log a look."""
    entries = state.journal.entries[: state.position]
    return max(entry.number for entry in entries if entry.kind not in ("look", "arrivals", "assign", "key"))


def _plain(effects: list[Effect]) -> Part:
    return {name: [getattr(effect, name) for effect in effects] for name in ("value", "se", "df")}


def history_part(state: State) -> Part:
    history, data = history_of(state.history, state.roster.schema), state.data
    assert data.units.score is not None
    check_size(len(history.y), MOST_HISTORY, "units of history")
    x = data.x[some(np.arange(len(data.units)))]
    past = {"x": history.x, "y": history.y, "group": history.group, "score": data.units.score.settings()}
    unchecked = {"the prognostic score's ramps and penalties": "R takes them as given."}
    return past | {
        "kind": "history",
        "units": x[:, :-1],
        "unchecked": unchecked,
        "ours": {"prognostic score": x[:, -1]},
    }
