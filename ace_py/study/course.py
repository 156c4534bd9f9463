"""Changes of course: closing an arm, adding one, taking a planned look, and locking the study."""

from dataclasses import replace
from typing import Any

from ace_py import checks
from ace_py.data.analysis_set import analysis_set
from ace_py.design.arms import open_design, with_new_arm
from ace_py.errors import AceError, UntoldOutcomes, notify
from ace_py.estimators.visits import why_unusable
from ace_py.inference.follow_up import check_times
from ace_py.inference.looks import Interim
from ace_py.inference.monitoring import take_look
from ace_py.study.estimates import main_estimator, since_last_look
from ace_py.study.events import Looked, State
from ace_py.study.notes import announced
from ace_py.tables.cells import MISSING, as_key, as_text
from ace_py.wording import option


def close_arm(state: State, arm: Any, reason: Any) -> None:
    design, data = state.design, state.data
    _check_arms_can_change(state)
    name = checks.one_of("arm", as_text(arm), design.arms)
    if not data.open_arms[design.arms.index(name)]:
        return notify(f"Nothing changed: the arm {name!r} was already closed.")
    if data.open_arms.sum() == 2:
        raise AceError(
            f"Closing {name!r} would leave one arm, and nothing to compare it with. Add the next arm first. To end "
            "the study, ask for no more units, tell the outcomes that remain, and close it."
        )
    state.write("close_arm", {"arm": design.arms.index(name), "reason": as_text(reason)})
    open_design(
        design, data.open_arms
    )  # A method that cannot take these arms refuses now, and not at the next arrival.


def add_arm(state: State, arm: Any, reason: Any, cost: Any, ratio: Any) -> None:
    design, data, name = state.design, state.data, as_text(arm)
    _check_arms_can_change(state)
    if design.interims:
        raise AceError("The planned looks have shared out their error among the first arms, so none can be added.")
    if not isinstance(arm, str | int) or as_key(name) in MISSING:
        raise AceError(f"The new arm needs a name, not {arm!r}.")
    for known, is_open in zip(design.arms, data.open_arms, strict=True):
        if as_key(known) == as_key(name):
            remedy = "" if is_open else " A closed arm stays closed, so give the new one another name."
            raise AceError(f"The study already has the arm {known!r}.{remedy}")
    if (cost is None) != (design.arm_costs is None):
        need = f"so the new arm needs its own: give {option('cost')}" if cost is None else "so leave the cost out"
        raise AceError(f"The study has {'' if cost is None else 'no '}arm_costs, {need}.")
    fields = {"name": name, "reference": int(data.open_arms.argmax()), "reason": as_text(reason)}
    if cost is not None:
        fields["cost"] = checks.number("cost", cost)
    if ratio is not None and not design.ratio:
        raise AceError("The study has no ratio, so leave the new arm's out.")
    if design.ratio:
        if ratio is None and len(set(design.ratio)) > 1:
            raise AceError(
                f"The arms are of unequal sizes, so give the new one's as a multiple of {design.arms[0]!r}: "
                f"{option('ratio')}."
            )
        fields["ratio"] = checks.number("ratio", 1 if ratio is None else ratio, lowest=1 / checks.MOST_IN_RATIO)
    with_new_arm(design, fields)
    state.write("add_arm", fields)


def close(state: State, reason: Any, confirm: Any = False) -> None:
    if state.data.locked:
        return notify("Nothing changed: the study was already closed.")
    awaited = []
    for place, name in enumerate(state.design.endpoints):
        if name in (state.design.visits or ()):  # A missed visit never comes.
            continue
        check_times(state.design, state.data, name)  # Once the study is locked, the times could never be put right.
        counts = {"for": state.data.awaited(place).sum(), "in follow-up for": state.data.in_follow_up(place).sum()}
        awaited += [f"{count} {words} {name!r}" for words, count in counts.items() if count]
    problem = f"Results are still awaited ({' and '.join(awaited)}), and a closed study takes none. Tell them first."
    checks.confirmed(confirm, problem if awaited else None)
    if state.design.visits and (reason := why_unusable(analysis_set(state.design, state.data))):
        checks.confirmed(confirm, f"{reason} A closed study would have no estimate, so tell the visit first.")
    state.write("close", {"reason": as_text(reason)})


def _check_arms_can_change(state: State) -> None:
    if not state.design.assigns:
        raise AceError(f"The {state.design.scenario!r} scenario only observes its two arms, so they cannot change.")
    if state.design.cluster:
        raise AceError(
            "A later member gets the arm that its cluster had from the start, so a cluster trial's arms cannot change. "
            "Withdraw the clusters that must stop, and begin a new study for any new ones."
        )


def interim(state: State, confirm: Any = False) -> Interim:
    told, corrected, withdrawn = since_last_look(state)
    look = take_look(state.design, state.data, state.looks, corrected, withdrawn)
    look = replace(look, notes=announced(state, main_estimator(state)))
    if look in state.looks:
        if told and look.ends_study:
            doubt = " It also uses the corrections made since, so check that it bears the look out." * corrected
            notify(
                f"Look {look.look} ended the study, so it is repeated as it was. The estimate uses later results "
                f"too.{doubt}"
            )
        elif told:
            notify(f"The study has hardly more information than at look {look.look}, which is repeated as it was.")
        return look
    planned = len(state.design.interims or ())
    is_extra = look.look > max(planned, len(state.looks)) and not look.final
    extra = f"This would be look {look.look}, but the design plans only {planned} before the final one."
    checks.confirmed(confirm, extra if is_extra else None)
    settles = look.ends_study or any(each.settled and each.look == look.look for each in look.comparisons)
    for note in look.notes:
        if settles and isinstance(note, UntoldOutcomes):
            checks.confirmed(confirm, f"This look would end a comparison for good, so it was not taken. {note}")
    if look.look <= len(state.looks):
        notify(f"The data have been corrected, so this replaces what was found before. {state.looks[-1]}")
    elif look.cut_short:
        notify(
            f"The study ended early, after a look, so it spends an error of only {look.alpha_spent:.2%}, which is "
            "what its information allows."
        )
    state.write("look", Looked.fields_of(look))
    return look
