"""Replaying a journal, to check that each decision follows from what was known then."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ace_py.allocation.base import Proposal
from ace_py.allocation.cohort import arm_of_slot
from ace_py.allocation.coin import draw_arm
from ace_py.design.arms import open_design
from ace_py.design.design import Design
from ace_py.plug_ins import AbsentPlugIn
from ace_py.progress import working
from ace_py.study import summary
from ace_py.study.events import Assigned, State
from ace_py.study.journal import Entry, Journal
from ace_py.tables.history import history_of
from ace_py.version import __version__

TOLERANCE = 1e-6
"""In a probability: other machines round differently."""
PLAN_ROUNDING = 1e-7
"""An exchange makes thousands of comparisons, so above this relative error one of them may go the other way."""
SCORE_TOLERANCE = 1e-4
"""In the standard deviations of the history's outcomes."""
_NOT_JOINT = "is logged as a joint draw, which the design does not make here."
_BAD_SUMMARY = (
    "the journal is sound, but the saved summary does not match it. The summary is only a cache: delete it with "
    "`sqlite3 STUDY 'DROP TABLE summary'`, and the next call makes it again."
)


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
    state, last = State(journal, design), journal.entries[-1]
    absent = any(isinstance(plug_in, AbsentPlugIn) for plug_in in design.values.values())
    decisions = recomputed = 0
    joint = range(0)
    with working("Verifying the journal", len(journal.entries), lambda: state.position):
        for entry in journal.entries[1:]:
            is_decision = entry.kind == "assign"
            if is_decision and decisions not in joint:
                joint = range(decisions, decisions + entry.fields.get("together", 1))
            recompute = is_decision and entry.version == __version__ and not absent
            if fault := _fault(state, entry, decisions, joint.start, recompute):
                return Verification(False, entry.number - 1, decisions, recomputed, last.checksum, entry.number, fault)
            state.catch_up(entry.number)
            decisions, recomputed = decisions + is_decision, recomputed + recompute
        if not summary.agrees(state):
            return Verification(False, last.number, decisions, recomputed, last.checksum, last.number, _BAD_SUMMARY)
    return Verification(True, last.number, decisions, recomputed, last.checksum)


def _fault(state: State, entry: Entry, step: int, first: int, recompute: bool) -> str | None:
    """What is wrong with the next entry. `first` is the decision that began the latest joint draw."""
    if entry.kind == "score" and entry.version == __version__:
        state.catch_up(entry.number)
        return None if _score_follows(state) else "its prognostic score is not the one that the history gives."
    problem = _check_result(state, entry) if entry.kind in ("tell", "update", "amend") else None
    if entry.kind == "assign":
        Assigned(entry).restore_seed(state)
        problem = _check_draw(state, entry, step, first)
        if not problem and recompute and step == first and (problem := _check_decision(state, entry)):
            # A call that was close in the study, and so made on a posterior built afresh, need not seem close here.
            state.engine.fit = state.fit
            problem = _check_decision(state, entry) and problem
    return problem and f"unit {entry.fields['id']!r} {problem}"


def _score_follows(state: State) -> bool:
    if not state.history:
        return False
    history, logged = history_of(state.history, state.roster.schema), state.data.units.score
    if logged is None or history.score is None:
        return logged is history.score
    x = np.concatenate([history.x, state.data.x[:, :-1]])
    return bool(np.allclose(logged(x), history.score(x), 0, SCORE_TOLERANCE))


def _check_result(state: State, entry: Entry) -> str | None:
    data, row, arm = state.data, entry.fields["row"], entry.fields.get("arm")
    if state.roster.ids[row : row + 1] != [entry.fields["id"]] or (run := data.run_of(row, arm)) is None:
        return f"is not an enrolled unit in row {row}."
    if entry.kind == "tell" and data.result(run) is not None:
        return "already had an outcome."
    if state.design.assigns and data.runs.step[run] >= 0 and arm not in (None, own := data.runs.arm[run]):
        return f"has an outcome under {state.arm_name(arm)!r}, but was assigned to {state.arm_name(own)!r}."
    return None


def _check_draw(state: State, entry: Entry, step: int, first: int) -> str | None:
    """`first` is the decision that began the joint draw, if this one is part of one."""
    logged = Assigned(entry).decision
    if logged.step != step:
        return f"is logged as decision {logged.step}, but is decision {step}."
    if state.concealed != ("seed" in entry.fields):
        return "has no seed of its own." if state.concealed else "has a seed of its own, in place of the study's."
    if state.roster.ids[logged.row : logged.row + 1] != [entry.fields["id"]]:
        return f"is not the unit in row {logged.row}."
    if state.data.run_of(logged.row, logged.arm) is not None or state.data.left(logged.row):
        return "had already been enrolled or withdrawn."
    if not state.design.assigns:
        return None
    chances = logged.probabilities
    if chances is None or len(chances) != len(state.design.arms) or chances.min() < 0 or abs(chances.sum() - 1) > 1e-9:
        return "has probabilities that are not one for each arm, summing to 1."
    if chances[~state.data.open_arms].any():
        return "had a chance of an arm that was closed."
    data, seed = state.data, state.data.decisions.seeds.get(first, state.seed)
    if (leader := data.leader(logged.row)) is not None:
        arm, own = data.runs.arm[leader], data.runs.probability[leader]
        if logged.arm != arm or not (np.isnan(own[0]) or np.array_equal(chances, own)):
            return f"does not follow its cluster, which is under {state.arm_name(arm)!r}."
        return None
    design, open_arms = state.design, np.flatnonzero(data.open_arms).tolist()
    if "slot" in entry.fields:
        ratio = (open_design(design, data.open_arms) if data.changed_course else design).ratio or [1] * len(open_arms)
        drawn = open_arms[int(arm_of_slot(np.array(ratio), entry.fields["slot"], seed, first))]
    elif "conditional" in entry.fields:
        drawn = open_arms[draw_arm(seed, step, entry.fields["conditional"])]
    elif design.has_own_method and entry.fields.get("own_draw"):
        return None  # A plug-in drew the arm in its own way, so only running it again can check that.
    else:
        drawn = draw_arm(seed, step, chances)
    if drawn != logged.arm:
        return f"is logged under {state.arm_name(logged.arm)!r}, but the seed draws {state.arm_name(drawn)!r}."
    return None


def _check_decision(state: State, entry: Entry) -> str | None:
    logged = Assigned(entry).decision
    # The logged hyperparameters are used, since an optimiser need not stop at the same point on another machine.
    state.fit = entry.fields.get("fit", state.fit)
    engine, data = state.engine, state.data
    if data.leader(logged.row) is not None:
        return _NOT_JOINT if "together" in entry.fields else None
    if "plan" in entry.fields and not _takes_plan(state, entry.fields["plan"]):
        return "comes with a plan that the design does not make."
    entries = state.journal.entries[entry.number - 1 : entry.number - 1 + entry.fields.get("together", 1)]
    rows = [each.fields["row"] for each in entries if each.kind == "assign"]
    count = len(set(data.units.cluster[rows].tolist())) if state.design.cluster else len(rows)
    proposals = engine.repeatable_proposals(None if state.design.chooses else rows, count)
    proposal = proposals[0]
    again, ranking = engine.draw(proposal), proposal.ranking
    if engine.fit != state.fit:
        return "was decided with hyperparameters that do not belong to the outcomes known then."
    if proposal.arm is not None:
        return _check_joint(state, entries, proposals)
    if entry.fields.keys() & {"together", "own_draw", "slot", "conditional"}:
        return _NOT_JOINT
    if "plan" in proposal.record:
        return "comes without the plan that the design makes."
    if again.row != logged.row:
        if ranking and ranking.could_choose(logged.row):
            return None
        return f"was chosen, but the design chooses {state.roster.ids[again.row]!r}."
    if not np.isclose(entry.fields.get("chance", 0), proposal.record.get("chance", 0), 1e-3, 0):
        return "is logged with a chance of being drawn that the design does not give."
    if again.probabilities is None or logged.probabilities is None or (ranking and ranking.could_favour_another_arm()):
        return None
    if np.abs(again.probabilities - logged.probabilities).max() > TOLERANCE:
        return f"has the probabilities {logged.probabilities}, but the design gives {again.probabilities}."
    if again.part != logged.part:
        return f"is logged in part {logged.part} of its arm, but the seed draws part {again.part}."
    return None


def _takes_plan(state: State, plan: list[list[int]]) -> bool:
    """Puts a logged plan in force, if it is the design's or if outcomes without noise let rounding make another."""
    if not state.design.chooses:
        return False
    engine = state.engine
    engine.fit = state.fit  # A plan is made on a posterior that was built afresh.
    own = engine.proposals(None, len(plan))[0]
    if own.ranking is None or len(own.record.get("plan", ())) != len(plan):
        return False
    state.data.decisions.plan = np.array(plan)
    return own.record["plan"] == plan or own.ranking.posterior.rounding > PLAN_ROUNDING


def _check_joint(state: State, entries: Sequence[Entry], proposals: Sequence[Proposal]) -> str | None:
    """For arms that the method drew itself, for one unit or for several together."""
    if len(entries) != len(proposals) or any(entry.kind != "assign" for entry in entries):
        return f"begins a joint draw that should have {len(proposals)} decisions."
    for entry, proposal in zip(entries, proposals, strict=True):
        found = state.engine.draw(proposal)._asdict() | dict(proposal.record)
        del found["step"], found["part"]
        for name, value in found.items():
            logged = entry.fields.get(name, ())
            if np.shape(logged) != np.shape(value) or not np.allclose(logged, value, 0, TOLERANCE):
                whose = "it has" if entry is entries[0] else f"{entry.fields['id']!r}, drawn with it, has"
                return f"was not drawn by the design: {whose} the {name} {logged}, in place of {value}."
    return None
