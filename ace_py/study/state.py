"""A study's state, which is a function of its journal."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ace_py.decisions.design import Design
from ace_py.decisions.engine import Decision, Engine
from ace_py.decisions.records import UNKNOWN_ARM
from ace_py.errors import AceError
from ace_py.storage.entry import Entry
from ace_py.storage.journal import Journal
from ace_py.study.roster import UNIT_KINDS, Batch, Roster
from ace_py.version import __version__


@dataclass
class Enrolment:
    arm: int
    probabilities: list[float] | None = None
    outcome: float | None = None
    added: bool = False


class State:
    """Follows the journal entry by entry. The engine follows in turn, but only when something needs it."""

    def __init__(self, journal: Journal, design: Design) -> None:
        self.journal = journal
        self.design = design
        settings = journal.entries[0].fields
        self.seed = int(settings["seed"], 16)
        self.categorical: list[str] = settings["categorical"]
        self.roster = Roster()
        self.enrolments: dict[int, Enrolment] = {}
        self.withdrawn: set[int] = set()
        self.fit: dict[str, Any] | None = None
        self.position = 1
        """How many entries have been applied."""
        self.unsettled = False
        """Whether the call under way may have changed this state, which an error must then discard."""
        self._engine: Engine | None = None
        self._unfed: list[tuple[Entry, Batch | None]] = []
        self._history: list[tuple[Entry, Batch | None]] = []

    def catch_up(self, position: int | None = None) -> None:
        for entry in self.journal.entries[self.position : position]:
            self._apply(entry)
            self.position += 1

    def write(self, kind: str, fields: dict[str, Any], data: bytes = b"") -> None:
        """The only way to change a study."""
        self.unsettled = True
        self.journal.append(kind, fields, data)
        self.catch_up()

    def write_event(self, kind: str, row: int, **fields: Any) -> None:
        self.write(kind, {"row": row, "id": self.roster.ids[row], **fields})

    def arm_name(self, arm: int | None) -> str | None:
        return None if arm is None or arm == UNKNOWN_ARM else self.design.arms[arm]

    @property
    def expects_covariates(self) -> bool:
        """Whether they are yet to come from a first table. A bandit often has none."""
        return self.design.covariates is None and self.design.scenario != "bandit" and not self.roster.settled

    @property
    def engine(self) -> Engine:
        engine, self._engine = self._engine, None  # so that an error on the way leaves no half-fed engine
        if engine is None:
            engine = self._new_engine()
        for entry, batch in self._unfed:
            self._feed(engine, entry, batch)
        self._unfed = []
        if engine.fit != self.fit:
            engine.fit = self.fit
        self._engine = engine
        return engine

    def _apply(self, entry: Entry) -> None:
        fields, batch = entry.fields, None
        if entry.kind in UNIT_KINDS:
            self.roster.apply(entry)
            if "covariates" in fields:
                self._engine = self.fit = None
                self._matched_design()  # Refuses a first table that the lengthscales' names do not fit.
            if entry.kind == "population":
                self._engine = None
                return
            batch = self.roster.batches[-1]
        elif entry.kind == "assign":
            self.enrolments[fields["row"]] = Enrolment(fields["arm"], fields["probabilities"])
            # Another version's hyperparameters may belong to another model, so the next decision fits afresh.
            self.fit = fields.get("fit", self.fit) if entry.version == __version__ else None
        elif entry.kind == "add":
            self.enrolments[fields["row"]] = Enrolment(fields["arm"], outcome=fields["outcome"], added=True)
        elif entry.kind in ("tell", "amend"):
            enrolment = self.enrolments[fields["row"]]
            enrolment.arm, enrolment.outcome = fields["arm"], fields["outcome"]
        elif entry.kind == "withdraw":
            self.withdrawn.add(fields["row"])
        else:
            raise AceError(f"Entry {entry.number} is of a kind, {entry.kind!r}, that this version lacks. Upgrade ACE.")
        self._history.append((entry, batch))
        self._unfed.append((entry, batch))

    def _matched_design(self) -> Design:
        """Lengthscales that were given by name are matched once the covariates are known."""
        return self.design.for_columns(self.roster.schema.column_names) if self.roster.settled else self.design

    def _new_engine(self) -> Engine:
        roster = self.roster
        pooled = self.design.chooses
        first = roster.batches[0] if pooled else Batch(np.empty((0, len(roster.schema.covariates))), {})
        self._unfed = self._history[1 if pooled else 0 :]
        population = None if roster.population is None else roster.units(roster.population)
        return Engine(self._matched_design(), self.seed, roster.units(first), population)

    def _feed(self, engine: Engine, entry: Entry, batch: Batch | None) -> None:
        fields = entry.fields
        if batch is not None:
            engine.add_units(self.roster.units(batch), member=entry.kind != "outside")
        elif entry.kind == "assign":
            engine.enrol(logged_decision(entry))
        elif entry.kind == "add":
            engine.add(fields["row"], fields["arm"], fields["outcome"])
        elif entry.kind == "withdraw":
            engine.withdraw(fields["row"])
        else:
            engine.record(fields["row"], fields["outcome"], fields["arm"])


def logged_decision(entry: Entry) -> Decision:
    fields = entry.fields
    probabilities = None if fields["probabilities"] is None else np.array(fields["probabilities"])
    return Decision(fields["row"], fields["arm"], probabilities, fields["step"])
