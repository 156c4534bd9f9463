"""Studies for R. Whatever `Study` returns as a data frame is called directly, and needs nothing here."""

from dataclasses import is_dataclass
from typing import Any

from ace_py.design.design import Design
from ace_py.inference.looks import Interim
from ace_py.study import commands, crosscheck, estimates, numbers, queries
from ace_py.study.commands import Receipt
from ace_py.study.crosscheck import case
from ace_py.study.events import State
from ace_py.study.study import Study
from ace_py.tables.cells import as_integers
from ace_py.tables.table import Table, as_table
from acecausal.results import Columns, parts, record


def create(settings: dict[str, Any], **options: Any) -> dict[str, Any]:
    return _handle(Study(Design(**settings), **options))


def restore(path: str | None = None, text: str = "", **plug_ins: Any) -> dict[str, Any]:
    return _handle(Study.load(text, **plug_ins) if path is None else Study.open(path, **plug_ins))


def at(study: Study, entry: int) -> dict[str, Any]:
    return _handle(study.at(entry))


def call(study: Study, method: str, **arguments: Any) -> Any:
    return getattr(study, method)(**arguments)


def change(study: Study, method: str, since: int = 0, **arguments: Any) -> dict[str, Any]:
    """R keeps a copy of an in-memory journal, so that saveRDS saves the study. It has the entries up to `since`."""
    result: Any = _ask(study, **arguments) if method == "ask" else call(study, method, **arguments)
    if isinstance(result, Receipt):
        result = str(result) if result.empty else None
    elif is_dataclass(result):
        result = _statement(result)
    return {"result": result, "arms": study.design.arms, "copy": _copy(study, since)}


def estimate(study: Study, **arguments: Any) -> Columns:
    return record(study.estimate(**arguments))


def effects(study: Study, **arguments: Any) -> Columns:
    """Every contrast by one estimator."""
    return Columns.of(list(map(parts, study.read(estimates.effects_on, **arguments))))


def policy_value(study: Study, **arguments: Any) -> Columns:
    return record(study.policy_value(**arguments))


def randomisation_test(study: Study, **arguments: Any) -> Columns:
    return record(study.randomisation_test(**arguments))


def arm_beliefs(study: Study, level: float | None = None) -> Columns:
    beliefs = study.arm_beliefs(level)
    return Columns(
        arm=beliefs.arms, **{name: getattr(beliefs, name) for name in ("mean", "lower", "upper", "chance_best")}
    )


def status(study: Study, **arguments: Any) -> dict[str, Any]:
    found = study.status(**arguments)
    arms = Columns.of([{"arm": arm, **counts} for arm, counts in found.arms.items()])
    return _statement(found) | {"arms": arms}


def verify(study: Study) -> dict[str, Any]:
    return _statement(study.verify())


def enrolled(study: Study) -> Columns:
    """The enrolled units, in their order."""
    return _about(study, None, study.read(queries.enrolled))


def hyperparameters(study: Study) -> dict[str, Any]:
    return {name: parts(own) if is_dataclass(own) else own for name, own in study.hyperparameters().items()}


def covariance(study: Study, **arguments: Any) -> dict[str, Any]:
    frame = study.covariance(**arguments)
    return {"names": [f"{id}:{arm}" for id, arm in frame.index], "matrix": frame.to_numpy()}


def vcov(study: Study, estimator: str | None = None) -> dict[str, Any]:
    return dict(zip(["names", "matrix"], study.read(numbers.estimates_covariance, estimator), strict=True))


def arm_means(study: Study, units: Table | None = None, level: float | None = None, real: Any = None) -> Columns:
    table = _table(study, units, real)
    return _about(study, table, study.read(queries.unit_effects, table, level, by_arm=True))


def fitted_values(study: Study) -> Columns:
    return _about(study, None, study.read(numbers.fitted_values))


def write_case(study: Study, folder: str) -> dict[str, str]:
    """It gives a note for each thing that the case leaves unchecked."""
    found = study.read(crosscheck.case_of)
    case.write_case(found.parts, folder)
    return found.notes()


def first_propensities(study: Study) -> list[float]:
    """Those of the study's first table of its own units, or none if units were added before it."""

    def first(state: State) -> list[float]:
        count = len(state.roster.batches[0]) if len(state.data.units) and state.data.units.member[0] else 0
        return list(state.data.units.propensity[:count])

    return study.read(first)


def counts(study: Study) -> dict[str, Any]:
    """Unlike `status`, this fits nothing."""

    def count(state: State) -> dict[str, Any]:
        data = state.data
        stages = {"enrolled": len(data.runs), "pending": len(data.pending), "completed": len(data.completed)}
        return {"arms": state.design.arms, "withdrawn": int(data.units.withdrawn.sum()), **stages}

    return study.read(count)


def draws(study: Study, count: int, seed: int, units: Table | None = None, real: Any = None) -> dict[str, Any]:
    ids, found = study.read(queries.draws, count, _table(study, units, real), seed)
    return {"draws": found, "ids": ids, "arms": study.design.arms}


def _events(design: Design) -> dict[str, str]:
    """Each outcome's column of events, or "" if it is not a time to an event."""
    return {name: own.columns[1] if "event" in own.family.columns else "" for name, own in design.endpoints.items()}


def _statement(result: Any) -> dict[str, Any]:
    tables = {"comparisons": Columns.of(list(map(parts, result.comparisons)))} if isinstance(result, Interim) else {}
    return parts(result) | tables | {"text": str(result)}


def _table(study: Study, table: Table | None, real: Any) -> Table | None:
    return None if table is None else as_table(table, real=real, missing=study.design.missing)


def _ask(
    study: Study,
    n: int | None = None,
    arrivals: Table | None = None,
    key: Any = None,
    real: Any = None,
    confirm: bool = False,
) -> Columns:
    """`Study.ask` without pandas, which would cost more than the decision."""
    table = _table(study, arrivals, real)
    columns = study.run(commands.ask, n, table, key, confirm)
    # A bandit that numbers its own units was given no ids, and must not read its whole journal to learn that.
    return _about(study, table, columns) if study.design.chooses or table is not None else Columns(columns)


def _about(study: Study, table: Table | None, columns: dict[str, Any]) -> Columns:
    """Ids come back as integers if the `table`, or else the study, was given them as numbers."""
    if table is None:
        numeric = study.read(lambda state: state.roster.integer_ids)
    else:
        numeric = table.has_integer_ids(study.design.id)
    return Columns(columns | {"id": as_integers(columns["id"])} if numeric else columns)


def _handle(study: Study) -> dict[str, Any]:
    fingerprint = study.read(lambda state: state.journal.entries[0].checksum)  # It tells this study from any other.
    settings = study.design.settings()
    return {
        "handle": study,
        "path": study.path,
        "settings": settings | {"method": study.design.method_name},
        "seed": study.seed,
        "events": _events(study.design),
        "fingerprint": fingerprint,
        "named_only": [name for name, value in settings.items() if isinstance(value, dict) and "plug_in" in value],
        "copy": _copy(study, 0),
    }


def _copy(study: Study, since: int) -> dict[str, Any] | None:
    if study.path:
        return None
    text = study.dump(since)
    return {"text": text, "since": since, "entries": since + text.count("\n")}
