"""The everyday commands: ask, tell, add and extend the pool. Each checks its input, and then writes events."""

import difflib
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ace_py import checks, limits
from ace_py.allocation.base import LEAST_OUTCOMES
from ace_py.allocation.engine import Decision
from ace_py.data.tables import OWN, SINGLES, UNKNOWN_ARM
from ace_py.design.design import Design
from ace_py.errors import AceError, notify
from ace_py.estimators.propensity import check_weights
from ace_py.paired.panel import base_arm_runs
from ace_py.progress import working
from ace_py.study.events import State
from ace_py.study.intake import (
    check_whole_clusters,
    distinct_ids,
    extend_pool,
    read_batch,
    running_numbers,
    take_members,
    take_outsiders,
    take_population,
    write_new_units,
)
from ace_py.study.results import Result, RunName, fields_of, is_later, read_results, recorded_result, secondary_results
from ace_py.study.store import Batch
from ace_py.tables.cells import MISSING, as_key, as_text, id_key
from ace_py.tables.codes import read_numbers
from ace_py.tables.schema import extra_columns
from ace_py.tables.table import Table
from ace_py.wording import option

Assignments = dict[str, list[Any]]
MOST_ALONE = 4
ONE_SIDED = 20
"""Outcomes in one arm, with none in the other, from which the other seems never to be taken."""


def check_room(state: State, more: int, awaited: bool = True) -> None:
    design, data = state.design, state.data
    if data.repeats and awaited:
        limits.check_limit(data.step + more, limits.PAIRED_RUNS, "paired runs")
    most = design.most_units(len(state.roster.schema.covariates))
    limits.check_limit(len(data.runs) + more, most, "enrolled units")
    if most == limits.LOW_RANK and design.allocator.fits and awaited:
        limits.check_limit(len(data.pending) + more, limits.ENROLLED, "units that await an outcome")


def ask(state: State, n: Any, arrivals: Table | None, key: Any = None, confirm: Any = False) -> Assignments:
    """The columns id, arm and probability. Paired runs have no probability, and observed arms leave only the id."""
    design = state.design
    if arrivals is not None and design.chooses:
        raise AceError(
            f"A {design.scenario!r} study chooses from its pool. Ask for a number of units, or extend the pool."
        )
    if arrivals is not None and n is not None:
        raise AceError("Give either a number of units or the arrivals, not both.")
    if arrivals is None:
        n = checks.whole_number(1 if n is None else n, "n", 1)
    if key is not None:
        if not isinstance(key, Hashable) or not (key := as_text(key)):
            raise AceError("key must be a name for this call, such as 'week-12'.")
        if key in state.keys:
            return _assignments(state, _asked_before(state, key, n, arrivals), state.keys[key].get("first_run"))
    before, first_run = state.data.step, len(state.data.runs) if state.data.repeats else None
    if arrivals is None:
        rows = _choose(state, n) if design.chooses else _assign(state, _anonymous_arrivals(state, n))
    else:
        rows = _assign(state, take_members(state, arrivals, "arrivals"))
    ended = state.data.step > before and state.looks and state.looks[-1].ends_study
    checks.confirmed(confirm, f"The study has ended, so it enrols nobody more. {state.looks[-1]}" if ended else None)
    if key is not None:
        state.write("key", {"key": key, "n": n, "rows": rows} | ({} if first_run is None else {"first_run": first_run}))
    return _assignments(state, rows, first_run)


def _assignments(state: State, rows: list[int], first_run: int | None) -> Assignments:
    if first_run is not None:
        return state.assignments(list(range(first_run, first_run + len(rows))))
    return state.assignments([state.data.runs_of[row][0] for row in rows])


def _asked_before(state: State, key: str, n: int | None, arrivals: Table | None) -> list[int]:
    """The rows that the call with this key gave. Another request is refused, since its units would go unassigned."""
    first, rows = state.keys[key]["n"], list(state.keys[key]["rows"])
    ids, same = [state.roster.ids[row] for row in rows], n == first
    if same and arrivals is not None:
        column = arrivals.find(state.design.id)
        given = ids if column is None else arrivals.ids(column)
        if same := len(arrivals) == len(ids) and set(given) == set(ids):
            # A code such as 999 was accepted once, even if it has been corrected since.
            former = [unit.values[0].tolist() for row, unit in state.roster.corrected if row in rows]
            arrivals.real = [*arrivals.real, *set().union(*former)]
            write_new_units(state, arrivals, "arrivals", given, *read_batch(state, arrivals, given), column is None)
            rows = [state.roster.rows[id] for id in given]
    if not same:
        request = f"n={first}" if first else f"other arrivals ({len(rows)} of them)"
        raise AceError(f"The key {key!r} was used with {request}. Repeat that call, or give this one a new key.")
    gone = sum(bool(state.data.left(row)) for row in rows)
    since = f" Since then, {gone} of them have been withdrawn or excluded." if gone else ""
    notify(f"The key {key!r} was used before, so these are the same units, and nobody new was enrolled.{since}")
    return rows


def _choose(state: State, n: int) -> list[int]:
    left, what = state.data.available, "runs" if state.data.repeats else "units"
    if state.design.cluster and left:
        return _choose_clusters(state, n)
    if n > left:
        problem = f"Only {left} of the {n} {what} asked for are left in the pool" if left else "The pool is used up"
        raise AceError(f"{problem}. Extend the pool to ask for more.")
    check_room(state, n)
    _note_one_arm(state)
    return _decide(state, None, n)


def _note_one_arm(state: State) -> None:
    """Where arms are observed, the warm-up lasts until each has outcomes."""
    design, counts = state.design, state.data.outcome_counts
    if design.assigns or not (design.warms_up and design.warmup):
        return
    if counts.min() < LEAST_OUTCOMES and counts.max() >= ONE_SIDED * (counts.min() + 1):
        notify(
            f"Units are still chosen at random, since {counts.max()} of the {counts.sum()} outcomes are under "
            f"{design.arms[int(counts.argmax())]!r}, and an effect can be learned only from both arms. In the "
            f"{design.scenario!r} scenario each unit takes its own arm. If you decide who is treated, use the scenario "
            f"{'bandit' if design.traits.seeks_outcomes else 'pool'!r}, which assigns the arms."
        )


def _choose_clusters(state: State, n: int) -> list[int]:
    """With them come any new members of the clusters that have an arm already."""
    data = state.data
    left = len(set(data.units.cluster[data.unassigned_members()].tolist()))
    if n > max(left, 1):
        raise AceError(
            f"Whole clusters are assigned, so the number asked for counts clusters, and the pool has {left} left, "
            f"not {n}. Ask for fewer, or extend the pool."
        )
    return _decide(state, None, min(n, left))


def _anonymous_arrivals(state: State, n: int) -> list[str]:
    design, schema = state.design, state.roster.schema
    named = design.covariates or design.strata or state.categorical or extra_columns(design)
    if named or schema.covariates or state.expects_covariates:
        raise AceError(f"This study assigns units as they arrive. Give their covariates with {option('arrivals')}.")
    check_room(state, n)
    ids = running_numbers(state, n)
    write_new_units(state, Table([], [], "the arrivals"), "arrivals", ids, schema, Batch(np.empty((n, 0)), {}), True)
    return ids


def _assign(state: State, ids: list[str]) -> list[int]:
    rows = list(map(state.roster.rows.__getitem__, ids))
    for id, row in zip(ids, rows, strict=True):
        if how := state.data.left(row):
            raise AceError(
                f"Unit {id!r} was {how}, and is not assigned again. Remove it from the arrivals, or reinstate it."
            )
        if (known := enrolment(state, row)) and known.added:
            raise AceError(
                f"Unit {id!r} was added with its outcome, so it cannot be assigned. Remove it from the arrivals."
            )
    new = [row for row in rows if row not in state.data.runs_of]
    check_room(state, len(new))
    if len(new) < len(rows):
        notify(f"{len(rows) - len(new)} of these units had arrived before. Their first assignments stand.")
    # The engine slices what is left at each decision. New arrivals have consecutive rows, and a range is not copied.
    run = range(len(state.data.units) - len(new), len(state.data.units))
    _decide(state, run if new == list(run) else new, len(new))
    return rows


def _decide(state: State, rows: Sequence[int] | None, count: int) -> list[int]:
    data = state.data
    if state.design.cluster:
        more = count if rows is None else len(set(data.units.cluster[rows].tolist()) - data.leaders.keys())
        limits.check_limit(len(data.leaders) + more, limits.ENROLLED, "clusters")
    elif count == 1 and state.design.allocator.needs_batches:
        notify("A cohort of one cannot be balanced, so it gets a plain draw. Ask for a whole batch at once.")
    state.unsettled, engine = True, state.engine
    data.decisions.seeds.pop(data.step, None)  # A look at the scores or the engine must not fix the next draw.

    def store(decision: Decision, record: Mapping[str, Any]) -> None:
        state.write_event(
            "assign",
            int(decision.row),
            arm=int(decision.arm),
            probabilities=None if decision.probabilities is None else decision.probabilities.tolist(),
            step=int(decision.step),
            **({"part": decision.part} if decision.part else {}),
            **record,
            **({} if engine.fit == state.fit else {"fit": engine.fit}),
        )

    before, budget = data.step, state.design.budget
    total = None if rows is None and state.design.cluster else count if rows is None else len(rows)
    with working("Assigning", total, lambda: data.step - before):
        decided = [int(decision.row) for decision in engine.decide_all(rows, count, store)]
    if budget and before <= budget < data.step:
        notify(f"The study has now made {data.step} assignments, which is past its budget of {budget}.")
    return decided


def begin(state: State, pool: Table | None, population: Table | None) -> None:
    """Takes the tables that a study starts with."""
    if population is not None and state.data.repeats:
        raise AceError("Paired runs are about their pool, so they take no population. Give the pool's units weights.")
    if pool is not None:
        extend_pool(state, pool)
    if population is not None:
        take_population(state, population)
    check_weights(state.design, state.data)


@dataclass(frozen=True)
class Receipt:
    """What became of the rows of a table of results."""

    recorded: int
    unchanged: int = 0
    """Rows that the study already had."""
    empty: int = 0
    """Rows with no outcome. A pending unit stays pending."""

    def __str__(self) -> str:
        parts = [f"Recorded {self.recorded} outcome{'' if self.recorded == 1 else 's'}"]
        parts += [f"{self.unchanged} already recorded"] if self.unchanged else []
        parts += [f"{self.empty} left empty"] if self.empty else []
        return "; ".join(parts) + "."


class Enrolment(NamedTuple):
    """What is known of an enrolled unit, to check a table's row against."""

    arm: int
    outcome: tuple[float, ...] | None
    assigned: bool = False
    added: bool = False


def enrolment(state: State, row: int, arm: int | None = None) -> Enrolment | None:
    """The `arm` tells a unit's paired runs apart."""
    if (run := state.data.run_of(row, arm)) is None:
        return None
    runs = state.data.runs
    assigned = not math.isnan(runs.probability[run, 0])
    return Enrolment(int(runs.arm[run]), state.data.result(run), assigned, bool(runs.source[run] != OWN))


def _write_secondary(state: State, runs: list[RunName], results: dict[tuple[int, str], Result]) -> None:
    for (position, name), result in results.items():
        (id, arm), fields = runs[position], fields_of(state.design.endpoints[name], result)
        state.write_event(
            "measure", state.roster.rows[id], name=name, **fields, **({} if arm is None else {"arm": arm})
        )


def run_names(state: State, table: Table, ids: list[str]) -> list[RunName]:
    if not state.data.repeats:
        return [(id, None) for id in ids]
    if table.find("arm") is None:
        raise AceError(
            f"There is no column 'arm' in {table.source}. A paired study needs a row for each run, with its id, arm "
            f"and {state.design.outcome}. Put any table with a column for each arm into that long form."
        )
    if None in (arms := read_arms(table, state.design)):
        raise table.error(arms.index(None), "arm", "the cell is empty, and a unit has a run under each arm.")
    return list(zip(ids, arms, strict=True))


def _unasked(state: State, name: RunName) -> str:
    return f"unit {name[0]!r} has not been asked for{'' if name[1] is None else f' under {state.arm_name(name[1])!r}'}"


def tell(state: State, table: Table) -> Receipt:
    design = state.design
    id_column = table.require(design.id, "id")
    ids = table.ids(id_column)
    outcomes, names = read_results(state, table), run_names(state, table, ids)
    secondary, filled = secondary_results(state, table, names)
    measured = {position for position, _ in secondary}
    arms = (
        read_arms(table, design)
        if table.find("arm") or (table.find(design.outcome) and not design.assigns)
        else [None] * len(ids)
    )
    new: dict[RunName, Enrolment] = {}
    recorded = empty = early_arms = 0
    for position, (id, outcome, arm) in enumerate(zip(ids, outcomes, arms, strict=True)):
        row = find_row(state, table, position, id_column, id)
        known = new.get(name := names[position]) or enrolment(state, row, arm)
        if position in filled and known is None:
            raise table.error(position, id_column, f"{_unasked(state, name)}, so it takes no outcome.")
        if outcome is None:
            empty, recorded = empty + (position not in filled), recorded + (position in measured)
            early_arms += arm is not None and known is not None and known.arm == UNKNOWN_ARM
            if known and design.assigns:
                check_arm(state, table, position, id, arm, known)
            continue
        if known is None:
            problem = f"{_unasked(state, name)}. Use add for a unit that was run outside the design."
            raise table.error(position, id_column, problem)
        if design.assigns or known.outcome is not None:
            check_arm(state, table, position, id, arm, known)
            arm = known.arm
        if arm is None:
            raise table.error(position, "arm", f"unit {id!r} has an outcome, but no arm.")
        if name in new and outcome != known.outcome:
            raise table.error(position, design.outcome, f"unit {id!r} is there twice, with different outcomes.")
        is_news = known.outcome is None or is_later(table, position, id, design.primary, outcome, known.outcome)
        if is_news:
            new[name] = Enrolment(arm, outcome=outcome)
        recorded += is_news or position in measured
    rows = [state.roster.rows[id] for id, _ in new]
    for row, result in zip(rows, new.values(), strict=True):
        kind = "tell" if recorded_result(state, design.primary, row, result.arm) is None else "update"
        state.write_event(kind, row, arm=result.arm, **fields_of(design.primary, result.outcome))
    _write_secondary(state, names, secondary)
    if excluded := np.count_nonzero(state.data.units.excluded[rows]):
        notify(f"{excluded} of these outcomes are of excluded units. They count only if the units are reinstated.")
    if early_arms:
        notify(f"An arm is recorded only with its outcome, so give it again then. Arms not recorded: {early_arms}.")
    return _receipt(recorded, len(ids) - recorded - empty, empty)


def add(state: State, table: Table) -> Receipt:
    id_column = table.require(state.design.id, "id")
    ids = table.ids(id_column) if state.data.repeats else distinct_ids(table, id_column)
    names, seen = run_names(state, table, ids), set[RunName]()
    results = list(zip(ids, read_arms(table, state.design), read_results(state, table), strict=True))
    primary, secondary = state.design.primary, secondary_results(state, table, names)[0]
    new, later = [], []
    for position, (id, arm, outcome) in enumerate(results):
        if arm is None or outcome is None:
            missing = "arm" if arm is None else primary.name
            raise table.error(position, missing, f"unit {id!r} has no {missing}. Leave it out until it has.")
        row = state.roster.rows.get(id, -1)
        if names[position] in seen:
            raise table.error(position, id_column, f"unit {id!r} is there twice under one arm. Give each run one row.")
        if row < 0 and state.data.repeats:
            find_row(state, table, position, id_column, id)
        seen.add(names[position])
        known = enrolment(state, row, arm)
        if known is None and row >= 0 and (how := state.data.left(row)):
            raise table.error(position, id_column, f"unit {id!r} was {how}. Reinstate it first.")
        if known is None:
            new.append((id, arm, outcome))
        elif not known.added or known.outcome is None:
            raise table.error(position, id_column, f"unit {id!r} was enrolled by the study. Use tell for its outcome.")
        else:
            check_arm(state, table, position, id, arm, known)
            if is_later(table, position, id, primary, outcome, known.outcome):
                later.append((id, arm, outcome))
    _check_chances(state.design, table, [arm for _, arm, _ in results])
    _check_none_excluded(state.design, table)
    take_outsiders(state, table, ids)
    check_room(state, len(new), awaited=False)
    check_whole_clusters(state, [state.roster.rows[id] for id, _, _ in new], [arm for _, arm, _ in new])
    source = SINGLES if len(new) == 1 else int(state.data.runs.source.max(initial=SINGLES)) + 1
    for id, arm, outcome in new:
        state.write_event("add", state.roster.rows[id], arm=arm, source=source, **fields_of(primary, outcome))
    for id, arm, outcome in later:
        state.write_event("update", state.roster.rows[id], arm=arm, **fields_of(primary, outcome))
    if state.design.allocator.seeks_best:
        _check_shared_units(state)
    _write_secondary(state, names, secondary)
    recorded = len({(id, arm) for id, arm, _ in new + later} | {results[position][:2] for position, _ in secondary})
    return _receipt(recorded, len(ids) - recorded, 0)


def _check_shared_units(state: State) -> None:
    """An arm that is seen alone on some units could lose a race for their being hard, and never be run again."""
    data, size = state.data, len(state.data.units.population())
    runs, added = data.runs, data.runs.source != OWN
    counts = np.bincount(runs.arm[added], minlength=data.arms)
    alone = added & (np.bincount(runs.row)[runs.row] == 1) & (counts < base_arm_runs(size))[runs.arm]
    if (lone := np.bincount(runs.arm[alone], minlength=data.arms)).max() > MOST_ALONE:
        raise AceError(
            f"{lone.max()} added runs of {state.arm_name(int(lone.argmax()))!r} are on units that no other arm has, so "
            "the race could not tell a bad arm from hard units. Add an arm's results for nearly the whole pool in one "
            "table, or several arms' for the same units. Otherwise give them to the pool as a covariate."
        )


def _check_none_excluded(design: Design, table: Table) -> None:
    """As another study's export marks them."""
    if (column := table.find("excluded")) and column not in (design.covariates or ()):
        for position in np.flatnonzero(read_numbers(table, column, truths=True) == 1)[:1].tolist():
            raise table.error(position, column, "the unit is excluded. Leave out such rows, or remove the column.")


def _check_chances(design: Design, table: Table, arms: list[int | None]) -> None:
    """Added units are compared as they stand, so their chances must be alike. In an export, covariates set them."""
    column = table.find("probability")
    if column is None or (table.find("analysed") and table.find("enrolled")) or column in (design.covariates or ()):
        return
    chances = read_numbers(table, column).round(2)
    # A single unit joins all those that came singly, so it must have had the same chance as any of them.
    usual = {arms[0]: round(1 / len(design.arms), 2)} if len(table) == 1 else {}
    for position, (arm, chance) in enumerate(zip(arms, chances.tolist(), strict=True)):
        if not math.isnan(chance) and usual.setdefault(arm, chance) != chance:
            raise table.error(
                position,
                column,
                "the units had unequal chances of their arms, so whatever set those chances could pass for an effect. "
                "Add the units that had the same chances as a table of their own, since each table has its own level. "
                "If the chances followed only the study's covariates, remove the column.",
            )


def _receipt(recorded: int, unchanged: int, empty: int) -> Receipt:
    if unchanged and not recorded:
        notify("Nothing changed: these outcomes were already recorded.")
    return Receipt(recorded, unchanged, empty)


def find_row(state: State, table: Table, position: int, column: str, id: str) -> int:
    if id in state.roster.rows:
        return state.roster.rows[id]
    near = state.roster.known_as(id_key(id))
    hint = f" Did you mean {near!r}? Ids must be exactly as first given." if near else ""
    raise table.error(position, column, f"the study has no unit with the id {id!r}.{hint}")


def read_arms(table: Table, design: Design) -> list[int | None]:
    codes: dict[str, int | None] = dict.fromkeys([*MISSING, *map(as_key, table.codes("arm"))])
    codes |= {as_key(arm): code for code, arm in enumerate(design.arms)}
    texts = table.text("arm")
    for position, text in enumerate(texts):
        if as_key(text) not in codes:
            hint = "".join(f" Did you mean {arm!r}?" for arm in difflib.get_close_matches(text, design.arms, 1))
            arms = ", ".join(map(repr, design.arms))
            raise table.error(position, "arm", f"{text!r} is not one of the study's arms: {arms}.{hint}")
    return [codes[as_key(text)] for text in texts]


def check_arm(state: State, table: Table, position: int, id: str, arm: int | None, known: Enrolment) -> None:
    if arm is None or arm == known.arm:
        return
    given, own = state.arm_name(arm), state.arm_name(known.arm)
    if not known.assigned:
        raise table.error(
            position, "arm", f"unit {id!r} is recorded under {own!r}, not {given!r}. Use amend to correct it."
        )
    problem = (
        f"unit {id!r} was assigned to {own!r}, not {given!r}. Units are analysed under the arm that they were assigned."
    )
    raise table.error(position, "arm", problem)
