"""Replaying a journal, to check that each decision follows from what was known then."""

from dataclasses import dataclass

import numpy as np

from ace_py.allocation.coin import draw_arm
from ace_py.design import Design
from ace_py.plug_ins import AbsentPlugIn
from ace_py.study.events import Assigned, State
from ace_py.study.journal import Entry, Journal
from ace_py.version import __version__

TOLERANCE = 1e-6
"""In a probability: other machines round differently."""


@dataclass(frozen=True)
class Verification:
    """True if every check passed. The counts are of what passed, up to the first failure."""

    ok: bool
    entries: int
    decisions: int
    recomputed: int
    """Decisions that were also worked out again. The rest are by another version, or by a plug-in that is absent."""
    checksum: str
    """Of the last entry. It vouches for the whole journal, so a copy kept elsewhere shows any later rewriting."""
    failed_entry: int | None = None
    problem: str = ""

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        if not self.ok:
            return f"Entry {self.failed_entry} fails: {self.problem}"
        rest = self.decisions - self.recomputed
        return (
            f"Verified {self.entries} entries, with {self.decisions} decisions ({self.recomputed} recomputed)."
            + (
                f" The other {rest} need the version or the plug-in that made them: only their draws were checked."
                if rest
                else ""
            )
            + f"\nChecksum: {self.checksum}"
        )


def verify(journal: Journal, design: Design) -> Verification:
    state, checksum = State(journal, design), journal.entries[-1].checksum
    absent = any(isinstance(plug_in, AbsentPlugIn) for plug_in in (design.method, design.model, design.propensity))
    decisions = recomputed = 0
    for entry in journal.entries:
        if entry.kind != "assign":
            continue
        state.catch_up(entry.number - 1)
        Assigned(entry).restore_seed(state)
        recompute = entry.version == __version__ and not absent
        problem = _check_draw(state, entry, decisions) or (_check_decision(state, entry) if recompute else None)
        if problem:
            problem = f"unit {entry.fields['id']!r} {problem}"
            return Verification(False, entry.number - 1, decisions, recomputed, checksum, entry.number, problem)
        decisions, recomputed = decisions + 1, recomputed + recompute
    state.catch_up()
    return Verification(True, len(journal.entries), decisions, recomputed, checksum)


def _check_draw(state: State, entry: Entry, step: int) -> str | None:
    logged = Assigned(entry).decision
    if logged.step != step:
        return f"is logged as decision {logged.step}, but is decision {step}."
    if state.concealed != ("seed" in entry.fields):
        return "has no seed of its own." if state.concealed else "has a seed of its own, in place of the study's."
    if state.roster.ids[logged.row : logged.row + 1] != [entry.fields["id"]]:
        return f"is not the unit in row {logged.row}."
    if logged.row in state.data.enrolled or logged.row in state.data.dropped:
        return "had already been enrolled or withdrawn."
    if not state.design.assigns:
        return None
    chances = logged.probabilities
    if chances is None or len(chances) != len(state.design.arms) or chances.min() < 0 or abs(chances.sum() - 1) > 1e-9:
        return "has probabilities that are not one for each arm, summing to 1."
    if chances[~state.data.open_arms].any():
        return "had a chance of an arm that was closed."
    drawn = draw_arm(state.data.seeds.get(step, state.seed), step, chances)
    if drawn != logged.arm:
        return f"is logged under {state.arm_name(logged.arm)!r}, but the seed draws {state.arm_name(drawn)!r}."
    return None


def _check_decision(state: State, entry: Entry) -> str | None:
    logged = Assigned(entry).decision
    # The logged hyperparameters are used, since an optimiser need not stop at the same point on another machine.
    state.fit = entry.fields.get("fit", state.fit)
    engine = state.engine
    proposal = engine.repeatable_proposals(None if state.design.chooses else [logged.row])[0]
    again, ranking = engine.draw(proposal), proposal.ranking
    if engine.fit != state.fit:
        return "was decided with hyperparameters that do not belong to the outcomes known then."
    if again.row != logged.row:
        if ranking and ranking.could_choose(logged.row):
            return None
        return f"was chosen, but the design chooses {state.roster.ids[again.row]!r}."
    if again.probabilities is None or logged.probabilities is None or (ranking and ranking.could_favour_another_arm()):
        return None
    if np.abs(again.probabilities - logged.probabilities).max() > TOLERANCE:
        return f"has the probabilities {logged.probabilities}, but the design gives {again.probabilities}."
    return None
