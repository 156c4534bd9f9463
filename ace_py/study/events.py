"""The kinds of entry in the journal, and the state that follows from them."""

import getpass
import os
import secrets
from dataclasses import asdict
from functools import cache
from itertools import zip_longest
from typing import Any

import numpy as np

from ace_py.allocation.engine import Decision, Engine
from ace_py.allocation.open_arms import OpenArmsEngine
from ace_py.data.data import PRIMARY
from ace_py.design.design import Design
from ace_py.design.endpoints import Endpoint
from ace_py.errors import AceError
from ace_py.gp.linalg import Ints
from ace_py.inference.looks import Comparison, Interim
from ace_py.models.prognosis import Score
from ace_py.study.journal import Entry, Journal
from ace_py.study.store import Batch, Store
from ace_py.tables.cells import as_text
from ace_py.tables.covariates import Covariate
from ace_py.tables.history import EarlierUnits, history_of
from ace_py.tables.schema import Schema
from ace_py.version import __version__


class Event:
    """One entry of the journal. docs/reference/study-file.md gives each kind's fields."""

    def __init__(self, entry: Entry) -> None:
        self.entry, self.fields = entry, entry.fields

    def apply(self, store: Store) -> None:
        """Makes the change that the entry records. The first has none, since the store is made from it."""

    def log_row(self, store: Store) -> dict[str, Any]:
        """Its cells in the log, beside those that every entry has. No seed is shown, since it would foretell arms."""
        return {"units": self.fields.get("count"), "reason": self.fields.get("reason") or None}

    def adopt_covariates(self, store: Store) -> None:
        if "covariates" in self.fields:
            store.adopt(self.schema("covariates"))

    def schema(self, field: str) -> Schema:
        return Schema(tuple(Covariate(**each | {"levels": tuple(each["levels"])}) for each in self.fields[field]))


class UnitsCame(Event):
    """Units of the pool, arrivals, or units that were run outside the design, for each of which an `Added` follows."""

    def apply(self, store: Store) -> None:
        self.adopt_covariates(store)
        store.roster.integer_ids |= self.fields.get("integer_ids", False)
        self.place(store, Batch.of(self.entry, len(store.roster.schema.covariates)))

    def place(self, store: Store, batch: Batch) -> None:
        member = self.entry.kind != "outside"
        store.roster.extend(self.fields["ids"], batch, numbered=not member or self.fields["numbered"])
        store.data.units.append(store.roster.units(batch), member)


class PopulationGiven(UnitsCame):
    """Its units have no row number, and are never enrolled."""

    def place(self, store: Store, batch: Batch) -> None:
        store.roster.population, store.roster.population_ids = batch, self.fields["ids"]
        store.data.units.set_population(store.roster.units(batch))


def in_log(column: str) -> str:
    """The log's name for a column of an outcome's type. Its own `event` is the kind of entry."""
    return "had_event" if column == "event" else column


class HistoryGiven(Event):
    """Earlier units, which have no row number."""

    def apply(self, store: Store) -> None:
        batch = Batch.of(self.entry, len(self.fields["columns"]))
        store.history.append(EarlierUnits(self.schema("columns"), batch.values, **batch.extras))
        store.explained = None


class ScoreLearned(Event):
    """It is logged, so that a reopened study has the same one and need not learn it again."""

    def apply(self, store: Store) -> None:
        score = self.fields["score"]
        store.data.units.set_score(None if score is None else Score.of(score))
        store.fit, store.explained = None, self.fields["explained"]


class UnitEvent(Event):
    """Something that happened to one unit."""

    def endpoint(self, store: Store) -> Endpoint:
        return store.design.endpoints[self.fields.get("name", store.design.outcome)]

    def run(self, store: Store) -> int | None:
        return store.data.run_of(self.fields["row"], self.fields.get("arm"))

    def values(self, store: Store) -> list[float]:
        return [self.fields[column] for column in self.endpoint(store).family.columns]

    def log_row(self, store: Store) -> dict[str, Any]:
        fields, endpoint = self.fields, self.endpoint(store)
        columns, run = endpoint.family.columns, self.run(store)
        return {
            "id": fields["id"],
            "arm": store.arm_name(fields.get("arm", None if run is None else store.data.runs.arm[run])),
            **({"secondary": fields["name"]} if "name" in fields else {}),
            **{in_log(column): endpoint.shown(place, fields.get(column)) for place, column in enumerate(columns)},
            "previous_outcome": endpoint.shown(0, fields.get("previous")),
            **{key: fields[key] for column in columns[1:] if (key := f"previous_{column}") in fields},
            "reason": fields.get("reason") or None,
        }


class Assigned(UnitEvent):
    """A decision."""

    @property
    def decision(self) -> Decision:
        fields = self.fields
        probabilities = None if fields["probabilities"] is None else np.array(fields["probabilities"])
        return Decision(fields["row"], fields["arm"], probabilities, fields["step"], fields.get("part", 0))

    def restore_seed(self, store: Store) -> None:
        if "seed" in self.fields:
            store.data.decisions.seeds[self.fields["step"]] = int(self.fields["seed"], 16)

    def apply(self, store: Store) -> None:
        self.restore_seed(store)
        store.data.decisions.note(self.fields, len(store.data.units))
        row, arm, probabilities, _, part = self.decision
        store.data.enrol(row, arm, probabilities, part)
        # Another version's hyperparameters may belong to another model, so the next decision fits afresh.
        store.fit = self.fields.get("fit", store.fit) if self.entry.version == __version__ else None

    def log_row(self, store: Store) -> dict[str, Any]:
        row = super().log_row(store)
        if chances := self.fields["probabilities"]:
            row["probability"] = chances[self.fields["arm"]]
            row |= {
                f"probability_{arm}": chance for arm, chance in zip_longest(store.design.arms, chances, fillvalue=0.0)
            }
        return row


class Measured(UnitEvent):
    """A result: the first of its run and outcome, a later one of a run that was censored, or a correction."""

    def apply(self, store: Store) -> None:
        if (run := self.run(store)) is None:
            raise AceError(f"Entry {self.entry.number} is a result of {self.fields['id']!r}, which has no such run.")
        place = store.design.outcome_place(self.fields["name"]) if "name" in self.fields else PRIMARY
        store.data.record(run, self.values(store), self.fields.get("arm"), place, self.entry.kind == "amend")


class Failed(UnitEvent):
    """A run that gave no outcome."""

    def apply(self, store: Store) -> None:
        if (run := self.run(store)) is None:
            raise AceError(f"Entry {self.entry.number} is a failure of {self.fields['id']!r}, which has no such run.")
        store.data.fail(run)
        store.failures[run] = self.fields["reason"]


class Added(UnitEvent):
    def apply(self, store: Store) -> None:
        store.data.add(self.fields["row"], self.fields["arm"], self.values(store), self.fields["source"])


class Withdrawn(UnitEvent):
    def apply(self, store: Store) -> None:
        store.data.withdraw(self.fields["row"])


class Excluded(UnitEvent):
    def apply(self, store: Store) -> None:
        store.data.exclude(self.fields["row"])


class Discontinued(UnitEvent):
    def apply(self, store: Store) -> None:
        store.discontinued.add(self.fields["row"])


class Reinstated(UnitEvent):
    """It undoes a withdrawal and an exclusion, or else a discontinuation."""

    def apply(self, store: Store) -> None:
        if not store.data.left(self.fields["row"]):
            store.discontinued.discard(self.fields["row"])
        store.data.reinstate(self.fields["row"])


class CovariatesCorrected(UnitEvent):
    def apply(self, store: Store) -> None:
        self.adopt_covariates(store)
        extras = {name: np.array([value]) for name, value in self.fields["extras"].items()}
        unit = Batch(np.array([self.fields["values"]], float), extras)
        store.roster.correct(self.fields["row"], unit)
        store.data.correct(self.fields["row"], store.roster.units(unit))

    def log_row(self, store: Store) -> dict[str, Any]:
        changes = (
            f"{name} from {as_text(old) or 'missing'} to {as_text(new) or 'missing'}"
            for name, (old, new) in self.fields["changes"].items()
        )
        return super().log_row(store) | {"detail": "; ".join(changes)}


class KeyUsed(Event):
    """Ends a call to `ask` that had a key."""

    def apply(self, store: Store) -> None:
        store.keys[self.fields["key"]] = self.fields

    def log_row(self, store: Store) -> dict[str, Any]:
        return {"units": len(self.fields["rows"]), "detail": self.fields["key"]}


class CodingFixed(Event):
    def apply(self, store: Store) -> None:
        store.codings[self.fields["column"]] = self.fields["censored"]

    def log_row(self, store: Store) -> dict[str, Any]:
        return {"detail": f"{self.fields['column']}, and {self.fields['censored'][0]} is censored"}


class ArmClosed(Event):
    def apply(self, store: Store) -> None:
        store.data.close_arm(self.fields["arm"])
        store.fit = None

    def log_row(self, store: Store) -> dict[str, Any]:
        return {"arm": store.arm_name(self.fields["arm"]), "reason": self.fields["reason"] or None}


class ArmAdded(Event):
    def apply(self, store: Store) -> None:
        store.add_arm(self.fields)

    def log_row(self, store: Store) -> dict[str, Any]:
        return {"arm": self.fields["name"], "reason": self.fields["reason"] or None}


class Closed(Event):
    def apply(self, store: Store) -> None:
        store.data.lock()


class Looked(Event):
    """A planned look. One with the last look's number replaces it."""

    @staticmethod
    def fields_of(look: Interim) -> dict[str, Any]:
        """JSON has no infinity, and a very early look has no bounds, so such a number is stored as null."""

        def finite(items: list[tuple[str, Any]]) -> dict[str, Any]:
            return {name: None if isinstance(v, float) and not np.isfinite(v) else v for name, v in items}

        return {name: value for name, value in asdict(look, dict_factory=finite).items() if name != "notes"}

    @property
    def look(self) -> Interim:
        nulls = {"z": np.nan, "efficacy_bound": np.inf, "futility_bound": -np.inf}

        def restored(fields: dict[str, Any]) -> dict[str, Any]:
            return {name: nulls[name] if value is None else value for name, value in fields.items() if name != "by"}

        comparisons = tuple(Comparison(**restored(each)) for each in self.fields["comparisons"])
        return Interim(**restored(self.fields | {"comparisons": comparisons}))

    def apply(self, store: Store) -> None:
        if self.look.look > len(store.looks):
            store.looked_at.append(store.data.step)
        store.looks[self.look.look - 1 :] = [self.look]

    def log_row(self, store: Store) -> dict[str, Any]:
        return {"detail": str(self.look)}


EVENTS: dict[str, type[Event]] = {
    "create": Event,
    "pool": UnitsCame,
    "arrivals": UnitsCame,
    "outside": UnitsCame,
    "population": PopulationGiven,
    "history": HistoryGiven,
    "score": ScoreLearned,
    "assign": Assigned,
    "tell": Measured,
    "update": Measured,
    "measure": Measured,
    "fail": Failed,
    "add": Added,
    "amend": Measured,
    "look": Looked,
    "withdraw": Withdrawn,
    "discontinue": Discontinued,
    "exclude": Excluded,
    "reinstate": Reinstated,
    "correct": CovariatesCorrected,
    "key": KeyUsed,
    "coding": CodingFixed,
    "close_arm": ArmClosed,
    "add_arm": ArmAdded,
    "close": Closed,
}


def event_of(entry: Entry) -> Event:
    if entry.kind not in EVENTS:
        raise AceError(f"Entry {entry.number} is of a kind, {entry.kind!r}, that this version lacks. Upgrade ACE.")
    return EVENTS[entry.kind](entry)


def author() -> str:
    """Who is making an entry: the name in ACE_USER, or else the login."""
    return os.environ.get("ACE_USER") or _login()


@cache
def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError, ImportError):  # An account may have no name, and Windows has no list of them.
        return ""


class State(Store):
    """The store as the `journal`'s events leave it, with the engine that makes the next decision."""

    def __init__(self, journal: Journal, design: Design, named: Ints | None = None) -> None:
        """`named` is for the engine, in a replay."""
        super().__init__(design)
        self.journal = journal
        created = journal.entries[0].fields
        self.seed = int(created["seed"], 16)
        self.concealed: bool = created["concealed"]
        """Whether each decision has a seed of its own, so that the journal foretells none."""
        self.categorical: list[str] = created["categorical"]
        self.position = 1
        """How many entries have been applied."""
        self.unsettled = False
        """Whether the call under way may have changed this state, which an error must then discard."""
        self._named, self._engine_arms = named, 0
        self._engine: Engine | None = None

    def catch_up(self, position: int | None = None) -> None:
        for entry in self.journal.entries[self.position : position]:
            event_of(entry).apply(self)
            self.position += 1

    def write(self, kind: str, fields: dict[str, Any], data: bytes = b"") -> None:
        """The only way to change a study."""
        if self.data.locked and kind != "look":  # The final analysis follows the lock.
            raise AceError("The study is closed, so nothing in it can change. It can still be read and analysed.")
        self.unsettled = True
        self.journal.append(kind, fields | {"by": author()}, data)
        self.catch_up()
        if self.history and self.explained is None and self.roster.settled:
            history = history_of(self.history, self.roster.schema)
            score = history.score and history.score.settings()
            self.write("score", {"score": score, "explained": history.explained()})

    def write_event(self, kind: str, row: int, **fields: Any) -> None:
        if kind == "assign" and self.concealed:
            fields["seed"] = hex(self.data.decisions.seeds.get(self.data.step) or secrets.randbits(128))
        self.write(kind, {"row": row, "id": self.roster.ids[row], **fields})

    @property
    def engine(self) -> Engine:
        """With the hyperparameters that the journal has in force."""
        arms = int(np.count_nonzero(self.data.open_arms))
        if self._engine is None or self._engine.design is not self.design or self._engine_arms != arms:
            kind = OpenArmsEngine if self.data.changed_course else Engine
            self._engine, self._engine_arms = kind(self.design, self.seed, self.data, self._named, self.concealed), arms
        if self._engine.fit != self.fit:
            self._engine.fit = self.fit
        return self._engine
