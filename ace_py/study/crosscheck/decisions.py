"""The parts of a case that check the journal's decisions: each draw, each rule's chances, and choices by scores."""

from itertools import takewhile
from typing import Any

import numpy as np

from ace_py.allocation.acquisitions import Scoring
from ace_py.allocation.bandits import Bandit, needs_gp
from ace_py.allocation.cache import SCORING_POINTS, PosteriorCache
from ace_py.allocation.engine import Engine
from ace_py.data.sources import comparable_runs
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.gp.linalg import Ints
from ace_py.gp.scaling import Scaling
from ace_py.models.separate import SeparateGP
from ace_py.study.crosscheck.case import MOST_IN_DETAIL, MOST_OUTCOMES, SOME, Part, ReferenceCase, check_size, some
from ace_py.study.crosscheck.models import model_of, propensity_of, weighting_of
from ace_py.study.crosscheck.paired import paired_choice_part
from ace_py.study.events import Assigned, State
from ace_py.study.journal import Entry
from ace_py.version import __version__

RUNS, RUN = 5, 4
"""Decisions by a model are checked in so many runs of so many, since a run reuses and updates one posterior."""
_CHANGES = ("add", "amend", "correct", "exclude", "close_arm", "add_arm", "history")
"""Entries past which a rule's chances no longer follow from the list of decisions alone."""


def add_decisions(case: ReferenceCase, state: State) -> None:
    design, data = state.design, state.data
    entries = [entry for entry in state.journal.entries[: state.position] if entry.kind == "assign"]
    if design.assigns and entries:
        case.add("draws", draws_part, state, entries[:MOST_OUTCOMES])
        if len(entries) > MOST_OUTCOMES:
            case.unchecked["later draws"] = f"R checks the first {MOST_OUTCOMES:,}. `verify` checks them all."
    if design.has_own_method or design.cluster:
        whose = "a plug-in method" if design.has_own_method else "clusters"
        case.unchecked["scores, choices and chances"] = f"The reference has no rule for {whose}. `verify` replays them."
        return
    by_model = isinstance(design.allocator, Scoring) or (
        isinstance(design.allocator, Bandit) and needs_gp(design.outcome_model, data.x.shape[1])
    )
    checked = _add_paired(case, state, entries) if design.traits.repeats else _add_rules(case, state, by_model)
    if by_model:
        checked += _add_choices(case, state, entries[checked:])
    if checked < len(entries):
        case.unchecked["other decisions"] = f"R worked out {checked} of the {len(entries)}. `verify` replays them all."
    if any("slot" in entry.fields for entry in entries):
        case.unchecked["a cohort's groups"] = "R checks the draw of their arms, and not how they were balanced."
    scores = isinstance(design.allocator, Scoring) and design.allocator.fits
    if scores and (design.chooses or _rule_of(design)["ratio"] is None) and data.completed and not data.changed_course:
        rows = np.flatnonzero(data.free)
        case.add("scores", next_part, state.engine, some(rows if len(rows) else np.sort(data.runs.row[data.completed])))


def draws_part(state: State, entries: list[Entry]) -> Part:
    """From the journal alone."""
    design, data, fields = state.design, state.data, [entry.fields for entry in entries]
    if any("own_draw" in each for each in fields):
        raise AceError("The plug-in drew the arms in its own way.")
    firsts, first, chances = [], 0, np.zeros((len(fields), len(design.arms)))
    for step, each in enumerate(fields):
        first = step if step >= first + fields[first].get("together", 1) else first
        firsts.append(first)
        chances[step, : len(each["probabilities"])] = each["probabilities"]
        if "conditional" in each:
            chances[step, chances[step] > 0] = each["conditional"]
    rows, dealt = [each["row"] for each in fields], "slot" in fields[0] and len(fields) == data.step
    return {
        "kind": "draws",
        "texts": " ".join(_text(state, fields[first], "arm") for first in firsts),
        "chances": chances,
        "slot": [each.get("slot", np.nan) for each in fields],
        "ratio": (chances > 0) * np.array(design.ratio or 1),
        "cluster": data.units.cluster[rows] if design.cluster else np.arange(len(rows)),
        "cohort": firsts,
        "stratum": data.units.stratum[rows],
        "ours": {"arms": [each["arm"] + 1 for each in fields], "slots' unevenness": 0.0 if dealt else None},
    }


def _add_rules(case: ReferenceCase, state: State, by_model: bool) -> int:
    """The warm-up and, unless decisions are `by_model`, the method's own chances. It gives the number checked."""
    past, decisions, checked = State(state.journal, state.first_design), list[Entry](), 0
    design, stride = past.design, min(state.data.step, MOST_OUTCOMES) // SOME + 1
    follows = not (by_model or (isinstance(design.allocator, Bandit) and design.family.pooled))
    told, left, which = dict[int, tuple[int, int, float]](), dict[int, int](), dict[str, list[int]]()
    for entry in takewhile(lambda entry: entry.kind not in _CHANGES, state.journal.entries[: state.position]):
        if entry.kind == "tell":
            told[entry.fields["row"]] = len(decisions), len(told), entry.fields["outcome"]
        if entry.kind == "withdraw" and entry.fields["row"] not in told:
            left[entry.fields["row"]] = len(decisions)
        if entry.kind != "assign":
            continue
        if entry.version != __version__ or len(decisions) == MOST_OUTCOMES or not design.assigns:
            break
        past.catch_up(entry.number - 1)
        decisions.append(entry)
        method = "warm-up" if _warms_up(past) else design.method_name
        if method == "warm-up" or (follows and not len(decisions) % stride):
            # Decisions share a part while they see the covariates under one compression.
            name, checked = f"{method} #{past.data.rewrites}", checked + 1
            which.setdefault(name, []).append(len(decisions))
            case.parts[name] = _chances_part(past, decisions, which[name], told, left) | {"method": method}
    return checked


def _chances_part(
    past: State, decisions: list[Entry], which: list[int], told: dict[int, tuple[int, int, float]], left: dict[int, int]
) -> Part:
    """For each row, `told` has the decisions and outcomes before its outcome, and that; `left` has when it withdrew."""
    design, data, rows = past.design, past.data, [entry.fields["row"] for entry in decisions]
    when, order, y = np.array([told.get(row, (np.inf, np.inf, np.nan)) for row in rows]).T
    wanted = [decisions[number - 1].fields for number in which]
    part = _rule_of(design) | {
        "kind": "chances",
        "arms": len(design.arms),
        "x": data.units.compression(data.x[rows]),
        "factor": np.arange(data.x.shape[1]) if data.units.factors is None else data.units.factors,
        "stratum": data.units.stratum[rows],
        "arm": [entry.fields["arm"] + 1 for entry in decisions],
        "part": [entry.fields.get("part", 0) for entry in decisions],
        "y": y,
        "told": when,
        "order": order,
        "left": [left.get(row, np.inf) for row in rows],
        "binary": not design.family.likelihood.conjugate,
        "plain": isinstance(design.outcome_model, SeparateGP),
        "which": which,
        "ours": {"chances": [each.get("conditional", each["probabilities"]) for each in wanted]},
    }
    return _with_parts(part, past, wanted)


def _with_parts(part: Part, state: State, decisions: list[dict[str, Any]]) -> Part:
    """Under a ratio, a second draw gives the unit one of its arm's parts."""
    if part["ratio"] is None or "floor" not in state.design.allocator.takes:
        return part
    ours = part["ours"] | {"parts": [each.get("part", 0) for each in decisions]}
    return part | {"texts": " ".join(_text(state, each, "part") for each in decisions), "ours": ours}


def _text(state: State, decision: dict[str, Any], stream: str) -> str:
    """What is hashed for a draw."""
    return f"{int(decision.get('seed', hex(state.seed)), 16)}/{int(decision['step'])}/{stream}"


def _warms_up(state: State) -> bool:
    design, data = state.design, state.data
    return design.warms_up and len(comparable_runs(data, data.completed)) + len(data.pending) < (design.warmup or 0)


def _rule_of(design: Design) -> Part:
    settings = {name: getattr(design, name) for name in ("floor_decay", "alpha", "epsilon", "c", "sign", "assigns")}
    binary = design.method == "ace" and design.assigns and not (design.family.likelihood.conjugate or design.arm_costs)
    return settings | {
        "method": "ace" if design.method == "neyman" else design.method_name,
        "ratio": design.ratio or ([1] * len(design.arms) if design.strata or binary else None),
        "floor": design.floor if design.assigns and "floor" in design.allocator.takes else 0,
    }


def _some_places(state: State, count: int) -> set[int]:
    starts = np.linspace(count - RUN, 0, RUNS if len(state.data.completed) <= MOST_IN_DETAIL else 1).astype(int)
    return {start + later for start in starts for later in range(RUN)} & set(range(count))


def _add_paired(case: ReferenceCase, state: State, entries: list[Entry]) -> int:
    """Some of these decisions, each at the state that it had. It gives the number checked."""
    past, checked = State(state.journal, state.first_design), 0
    for entry in (entries[place] for place in sorted(_some_places(state, len(entries)))):
        past.catch_up(entry.number - 1)
        if entry.version == __version__:
            name = f"decisions #{entry.fields['step'] + 1}"
            case.add(name, paired_choice_part, past, entry, _text(past, entry.fields, "unit"))
            checked += name in case.parts
    return checked


def _add_choices(case: ReferenceCase, state: State, entries: list[Entry]) -> int:
    """Some of these decisions, each at the state and the hyperparameters that it had. It gives the number checked."""
    past, checked, places = State(state.journal, state.first_design), 0, _some_places(state, len(entries))
    for place in sorted(places.union([place for place, each in enumerate(entries) if "plan" in each.fields][:RUNS])):
        entry = entries[place]
        past.catch_up(entry.number - 1)
        past.fit = entry.fields.get("fit", past.fit)
        ready = past.fit is not None or not past.design.allocator.fits
        if ready and not _warms_up(past) and entry.version == __version__ and not past.data.changed_course:
            if "plan" in entry.fields:
                case.add(f"plans #{entry.fields['step'] + 1}", _plan_part, past, entry.fields["plan"])
            name = f"decisions #{entry.fields['step'] + 1}"
            case.add(name, _choice_part, past, entry)
            checked += name in case.parts
    return checked


def _plan_part(past: State, plan: list[list[int]]) -> Part:
    data, rows = past.data, np.flatnonzero(past.data.free)
    check_size(len(rows), SOME, "free units in a plan's pool")
    start, made = (
        {"unit": rows.searchsorted(each[:, 0]) + 1, "arm": each[:, 1] + 1}
        for each in (data.decisions.plan[data.free[data.decisions.plan[:, 0]]], np.array(plan))
    )
    return scores_part(past.engine, rows) | {"start": start, "plan": made, "ours": {"plan's shortfall": 0.0}}


def _choice_part(past: State, entry: Entry) -> Part:
    design, data, engine, row = past.design, past.data, past.engine, entry.fields["row"]
    Assigned(entry).restore_seed(past)
    if "plan" in entry.fields:
        data.decisions.plan = np.array(entry.fields["plan"], np.intp).reshape(-1, 2)
    rows = np.array([row])
    if design.chooses:
        planned = data.decisions.plan[data.free[data.decisions.plan[:, 0]], 0]
        free = np.flatnonzero(data.free)
        if _rule_of(design)["ratio"]:  # A unit's standing then depends on all the others.
            check_size(len(free), what="free units")
            rows = free
        else:
            rows = np.union1d(planned if row in planned else some(free), rows)
    ours = {"chances": entry.fields["probabilities"], "choice": 0.0 if design.chooses else None}
    part = scores_part(engine, rows) | {"chosen": rows.searchsorted(row) + 1, "decision": data.step, "ours": ours}
    if part["ratio"] is not None:
        assert past.fit is not None
        earlier = np.flatnonzero(data.runs.randomised)
        x, stratum = Scaling(**past.fit["scaling"])(data.x_of(earlier)), data.units.stratum[data.runs.row[earlier]]
        logged = [each.fields.get("part", 0) for each in past.journal.entries[: past.position] if each.kind == "assign"]
        own = {"x": x, "arm": data.runs.arm[earlier] + 1, "part": logged, "stratum": stratum}
        part |= {"earlier": own, "stratum": data.units.stratum[row], "arm": entry.fields["arm"] + 1}
        return _with_parts(part, past, [entry.fields])
    # The engine updates its posterior from one decision to the next, as it did in the study. R builds its own afresh.
    proposal = engine.proposals(None if design.chooses else [row])[0]
    if proposal.ranking is not None and proposal.row == row:
        ours["chosen unit's scores"] = proposal.ranking.arm_scores
    return part


def next_part(engine: Engine, rows: Ints) -> Part:
    """The scores that the next decision would give these rows."""
    return scores_part(engine, rows) | {"ours": {"next decision": engine.scores(rows)[1]}}


def scores_part(engine: Engine, rows: Ints) -> Part:
    """What the scores of these rows follow from, at the hyperparameters in force."""
    design, data = engine.design, engine.data
    check_size(len(data.completed))
    cache = PosteriorCache(design, engine.seed, data, engine.fit)
    posterior, _ = cache.at(rows, design.allocator.fits)
    part = _rule_of(design) | {
        "kind": "scores",
        "x": posterior.x,
        "arm_cost": list(design.arm_costs.values()) if design.arm_costs else None,
        "costs": {"pool": data.units.cost, "rows": rows + 1, "run": data.runs.row + 1} if design.cost else None,
    }
    process, fit = posterior.process, cache.fit
    if not design.allocator.fits:
        check_size(len(data.units), what="units")
        return part | {"taken": process.x, "pool": cache.at(np.flatnonzero(data.units.member), False)[0].x}
    if fit is None:
        raise AceError("The model has too few outcomes to be fitted.")
    scaling, population, pending = Scaling(**fit["scaling"]), data.units.population(), list(data.pending)
    pending += np.flatnonzero(data.runs.randomised & ~data.known() & ~data.awaited()).tolist()
    first, told = len(process.sample.y), len(process.sample.y if process.completed is None else process.completed)
    fitted, later = comparable_runs(data, data.completed[: fit["count"]]), data.completed[first:told]
    arm = data.runs.arm
    target = {"x": scaling(population.x), "contrasts": design.contrast_matrix}
    if len(population) > SCORING_POINTS:
        target |= {"x": posterior.target.x, "weights": posterior.target.weights}
        part["unchecked"] = {"the points that stand for a large population": "R takes them as given."}
    return part | {
        "model": model_of(design.outcome_model, fit["parameters"], process, scaling) | {"decides": True},
        "later": {"x": scaling(data.x_of(later)), "arm": arm[later] + 1, "y": data.response(later)},
        # An arm that is yet to be observed is the study's seeded guess.
        "pending": {
            "x": scaling(data.x_of(pending)),
            "arm": (arm[pending] if design.assigns else process.arm[told:]) + 1,
        },
        "target": target,
        "weighting": weighting_of(design, population, data.x_of(fitted), arm[fitted]),
        "e": None if design.assigns else propensity_of(design, data.units.take(rows), data.x_of(fitted), arm[fitted]),
        "raw": None if design.assigns else data.x[rows],
        "step": len(data.completed) + len(data.pending),
        "awaited": np.bincount(arm[list(data.pending)], minlength=data.arms) if design.assigns else None,
    }
