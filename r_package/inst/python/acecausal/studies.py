"""Studies for R. Whatever `Study` returns as a data frame is called directly, and needs nothing here."""

from typing import Any

from ace_py.design import Design
from ace_py.study import commands, queries
from ace_py.study.commands import Receipt
from ace_py.study.study import Study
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
    return {"result": result, "copy": _copy(study, since)}


def estimate(study: Study, **arguments: Any) -> Columns:
    return record(study.estimate(**arguments))


def effects(study: Study, level: float = 0.95, estimator: str | None = None) -> Columns:
    """Every contrast by one estimator."""
    return Columns.of(list(map(parts, study.read(queries.effects_by, level, estimator))))


def randomisation_test(study: Study, **arguments: Any) -> Columns:
    return record(study.randomisation_test(**arguments))


def arm_beliefs(study: Study, level: float) -> Columns:
    beliefs = study.arm_beliefs(level)
    return Columns(
        arm=beliefs.arms, **{name: getattr(beliefs, name) for name in ("mean", "lower", "upper", "chance_best")}
    )


def status(study: Study, **arguments: Any) -> dict[str, Any]:
    found = study.status(**arguments)
    arms = Columns.of([{"arm": arm, **counts} for arm, counts in found.arms.items()])
    return parts(found) | {"arms": arms, "text": str(found)}


def verify(study: Study) -> dict[str, Any]:
    found = study.verify()
    return parts(found) | {"text": str(found)}


def enrolled(study: Study) -> Columns:
    """The enrolled units, in their order."""
    return Columns(study.read(queries.enrolled))


def _ask(study: Study, n: int | None = None, arrivals: Table | None = None, real: Any = None) -> Columns:
    """`Study.ask` without pandas, which would cost more than the decision."""
    table = None if arrivals is None else as_table(arrivals, real=real, missing=study.design.missing)
    return Columns(study.run(commands.ask, n, table))


def _handle(study: Study) -> dict[str, Any]:
    fingerprint = study.read(queries.identity)
    settings = study.design.settings()
    return {
        "handle": study,
        "path": study.path,
        "settings": settings | {"method": study.design.method_name},
        "seed": study.seed,
        "fingerprint": fingerprint,
        "named_only": [name for name, value in settings.items() if isinstance(value, dict) and "plug_in" in value],
        "copy": _copy(study, 0),
    }


def _copy(study: Study, since: int) -> dict[str, Any] | None:
    if study.path:
        return None
    text = study.dump(since)
    return {"text": text, "since": since, "entries": since + text.count("\n")}
