"""`Study`: the public face of a live study, with data frames in and out."""

import os
import secrets
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ace_py.decisions import checks
from ace_py.decisions.design import Design
from ace_py.decisions.effect import Effect
from ace_py.decisions.engine import Engine
from ace_py.decisions.learned import ArmBeliefs, arm_beliefs
from ace_py.decisions.randomised import Randomised
from ace_py.decisions.rerandomisation import DRAWS, RandomisationTest, randomisation_test
from ace_py.errors import AceError
from ace_py.storage.entry import dump_entries, load_entries
from ace_py.storage.file import FileJournal, already_exists
from ace_py.storage.journal import Journal
from ace_py.study import answers, asking, intake, results
from ace_py.study.log import log_rows
from ace_py.study.state import State
from ace_py.study.status import Status, status
from ace_py.study.verify import Verification, verify
from ace_py.tables.schema import Schema
from ace_py.tables.table import Table, as_table, is_table

if TYPE_CHECKING:
    from pandas import DataFrame

Data = Any
"""A data frame from pandas or polars, a dictionary of columns, or what `read_table` gives."""
Real = Sequence[float] | float | None


class Study:
    """A study in memory or, given a `path`, in one file that several processes may share.

    Each call happens wholly or not at all. The population, which the estimate is about, defaults to the pool or to
    the units that have arrived. `categorical` names covariates whose categories look like numbers. Here and in each
    call that takes values, `real` confirms numbers that look like codes for a missing value, such as 999.
    """

    design: Design
    _journal: Journal
    _state: State | None
    _lock: "threading.RLock"

    def __init__(
        self,
        design: Design,
        *,
        pool: Data = None,
        population: Data = None,
        seed: int | None = None,
        path: str | os.PathLike[str] | None = None,
        categorical: Sequence[str] = (),
        real: Real = None,
    ) -> None:
        if not isinstance(design, Design):
            raise AceError(
                f"A study starts from an ace.Design, not a {type(design).__name__}. Study.open reads a file."
            )
        if path is not None and os.path.lexists(checks.file_name(path)):
            raise already_exists(path)
        if design.chooses and pool is None:
            raise AceError(f"The {design.scenario!r} scenario chooses among units, so it needs a pool.")
        if not design.chooses and pool is not None:
            raise AceError(f"The {design.scenario!r} scenario takes units as they arrive, so it has no pool.")
        seed = secrets.randbits(128) if seed is None else asking.whole_number(seed, "seed", 0)
        declared = checks.names("categorical", [categorical] if isinstance(categorical, str) else categorical)
        if design.covariates is not None:
            Schema.named(design.covariates, declared)  # Refused now, and not while the first arrival waits.
        journal = Journal()
        journal.append("create", {"design": design.settings(), "seed": hex(seed), "categorical": declared})
        self._attach(journal, design)
        with self.session(write=True) as state:
            if pool is not None:
                intake.take_pool(state, self._table(pool, "the pool", real))
            if population is not None:
                intake.take_population(state, self._table(population, "the population", real))
            _ = state.engine  # Whatever the engine refuses must be refused before there is a file.
        if path is not None:
            self._journal = state.journal = FileJournal.create(path, journal.entries)

    @classmethod
    def open(
        cls, path: str | os.PathLike[str], *, method: Any = None, propensity: Any = None, model: Any = None
    ) -> "Study":
        """A file holds only a plug-in's name, so pass the plug-in again."""
        return cls._restore(FileJournal(checks.file_name(path)), method=method, propensity=propensity, model=model)

    @classmethod
    def load(cls, text: str, *, method: Any = None, propensity: Any = None, model: Any = None) -> "Study":
        """A study in memory, from what `dump` gave."""
        if not isinstance(text, str):
            raise AceError(f"Study.load takes the text that Study.dump gave, not a {type(text).__name__}.")
        journal = Journal()
        journal.receive(load_entries(text), "The text")
        return cls._restore(journal, method=method, propensity=propensity, model=model)

    def ask(self, n: int | None = None, *, arrivals: Data = None, real: Real = None) -> "DataFrame":
        """Choose `n` units (one by default), or assign the `arrivals`: id, arm, and the probability of that arm."""
        if is_table(n):
            raise AceError("n is a number of units. To assign a table of units, use ask(arrivals=table).")
        table = None if arrivals is None else self._table(arrivals, "the arrivals", real)
        with self.session(write=True) as state:
            return _frame_about(table, asking.ask(state, n, table))

    def tell(self, outcomes: Data, *, real: Real = None) -> results.Receipt:
        """Record outcomes: id, outcome, and arm where it is observed. An empty outcome stays pending."""
        table = self._table(outcomes, "the results", real)
        with self.session(write=True) as state:
            return results.tell(state, table)

    def add(self, units: Data, *, real: Real = None) -> results.Receipt:
        """Record units run outside the design: id, arm, outcome, and covariates unless they are in the pool."""
        table = self._table(units, "the added units", real)
        with self.session(write=True) as state:
            return results.add(state, table)

    def withdraw(self, ids: Any, reason: str = "") -> int:
        """Stop offering, awaiting and fitting one unit or several. They stay in the log. Returns how many left."""
        if is_table(ids):
            raise AceError("withdraw takes one id or a list of ids, not a table. Give its column of ids.")
        with self.session(write=True) as state:
            return results.withdraw(state, ids, reason)

    def amend(self, id: Any, outcome: Any = None, reason: str = "", *, arm: Any = None, real: Real = None) -> None:
        """Correct an outcome, or an arm that was not assigned, for a reason. No past assignment changes."""
        with self.session(write=True) as state:
            results.amend(state, id, outcome, arm, reason, real)

    def extend_pool(self, units: Data, *, real: Real = None) -> int:
        """Add candidates to the pool. Returns how many were new."""
        if not self.design.chooses:
            raise AceError(f"The {self.design.scenario!r} scenario takes units as they arrive, so it has no pool.")
        table = self._table(units, "the new units", real)
        with self.session(write=True) as state:
            return intake.take_pool(state, table)

    def estimate(self, contrast: Any = None, level: float = 0.95, estimator: str | None = None) -> Effect:
        """One effect. With more than two arms, name the contrast: "b - a", or ("b", "a")."""
        with self.session() as state:
            return answers.estimate(state, contrast, level, estimator)

    def estimates(self, level: float = 0.95, estimator: str | None = None) -> "DataFrame":
        """Every contrast: by the default estimator and then the others that apply, or by the one named."""
        with self.session() as state:
            return _frame(list(map(asdict, answers.all_effects(state, level, estimator))))

    def arm_values(self, level: float = 0.95) -> "DataFrame":
        """The mean outcome had everyone been given each arm, from the logged probabilities."""
        with self.session() as state:
            return _frame(list(map(asdict, Randomised(state.engine).arm_values(checks.level(level)))))

    def arm_beliefs(self, level: float = 0.95) -> ArmBeliefs:
        """What a bandit now believes about each arm: its mean, interval, density and chance of being best."""
        with self.session() as state:
            return arm_beliefs(state.engine, level)

    def randomisation_test(self, draws: int = DRAWS) -> RandomisationTest:
        """Test that no arm made any difference to anyone, by running the design again with new coins."""
        with self.session() as state:
            return randomisation_test(state.engine, draws)

    def unit_effects(self, units: Data = None, level: float = 0.95, *, real: Real = None) -> "DataFrame":
        """The effect expected at each unit's covariates, with its interval. The default is the population."""
        table = None if units is None else self._table(units, "the units", real)
        with self.session() as state:
            return _frame_about(table, answers.unit_effects(state, table, level))

    def policy(self, units: Data = None, better: str | None = None, *, real: Real = None) -> "DataFrame":
        """The arm expected to be best for each unit, and every arm's expected outcome."""
        table = None if units is None else self._table(units, "the units", real)
        with self.session() as state:
            return _frame_about(table, answers.policy(state, table, better))

    def scores(self) -> "DataFrame":
        """A row for each candidate, indexed by id: a column for each arm where we assign, else one `score`."""
        with self.session() as state:
            ids, columns = answers.scores(state)
        return _frame(columns, ids)

    def status(self, width: float | None = None, level: float = 0.95) -> Status:
        """Counts, the interval's width, and about how many more outcomes would bring it down to `width`."""
        with self.session() as state:
            return status(state, width, level)

    def log(self) -> "DataFrame":
        """A row for each entry of the journal."""
        with self.session() as state:
            return _frame(log_rows(state)).astype({"outcome": float, "previous_outcome": float})

    def verify(self) -> Verification:
        """Replay the journal, checking each draw and recomputing each decision."""
        with self._lock:
            journal = self._journal.reread()
        with journal.transaction(write=False):
            return verify(journal, self.design)

    def covariates(self) -> "DataFrame":
        """Every unit's covariates, indexed by id, in the order of the engine's rows. Text is categorical."""
        with self.session() as state:
            return _frame(state.roster.schema.decode(state.roster.all_values()), state.roster.ids)

    def population(self) -> "DataFrame":
        """The covariates of the units that the estimate is about, indexed by id."""
        with self.session() as state:
            ids, values = answers.population(state)
            return _frame(state.roster.schema.decode(values), ids)

    def at(self, entry: int) -> "Study":
        """A copy in memory of the study as it stood after this entry of the log."""
        with self.session() as state:
            entries = self._journal.entries
            first = 1 + self.design.chooses + (state.roster.population is not None)
            if not first <= asking.whole_number(entry, "entry", 1) <= len(entries):
                raise AceError(f"entry must be from {first} to {len(entries)}, not {entry}.")
            return _attached(Journal(entries[: int(entry)]), self.design)

    def dump(self, since: int = 0) -> str:
        """The journal after entry `since`, as plain text with a line for each entry. Texts may be joined for `load`."""
        with self.session():
            return dump_entries(self._journal.entries[asking.whole_number(since, "since", 0) :])

    @property
    def entries(self) -> int:
        """The length of the journal."""
        with self.session() as state:
            return state.position

    @property
    def ids(self) -> list[str]:
        """Every unit's id, in the order of the engine's rows."""
        with self.session() as state:
            return list(state.roster.ids)

    @property
    def engine(self) -> Engine:
        """The arrays behind the study, to be read and never changed."""
        with self.session() as state:
            return state.engine

    @property
    def seed(self) -> int:
        with self.session() as state:
            return state.seed

    @property
    def path(self) -> Path | None:
        return self._journal.path if isinstance(self._journal, FileJournal) else None

    @contextmanager
    def session(self, write: bool = False) -> Iterator[State]:
        """The up-to-date state, for one atomic call. Front ends use it to do without data frames."""
        with self._lock:
            try:
                with self._journal.transaction(write):
                    state, self._state = self._state or State(self._journal, self.design), None
                    state.catch_up()
                    self._state = state
                    yield state
                state.unsettled = False
            except BaseException as error:
                # A refusal that came before any change leaves the state sound. Otherwise the next call rebuilds it.
                if not isinstance(error, AceError) or (self._state and self._state.unsettled):
                    self._state = None
                raise

    def __repr__(self) -> str:
        return f"<Study {self.design.scenario!r} {'in memory' if self.path is None else f'at {self.path}'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a stored study is another handle on the same file."""
        return _attached, (self._journal.reread(), self.design)

    @classmethod
    def _restore(cls, journal: Journal, **plug_ins: Any) -> "Study":
        with journal.transaction(write=False):
            return _attached(journal, Design.from_settings(journal.entries[0].fields["design"], **plug_ins))

    def _table(self, data: Data, source: str, real: Real) -> Table:
        return as_table(data, source, real, self.design.missing)

    def _attach(self, journal: Journal, design: Design) -> None:
        self.design = design
        self._journal = journal
        self._state = None
        self._lock = threading.RLock()


def _attached(journal: Journal, design: Design) -> Study:
    study = Study.__new__(Study)
    study._attach(journal, design)
    return study


def _frame_about(table: Table | None, columns: Mapping[str, Any]) -> "DataFrame":
    """Rows about a table's units keep its index, so that pandas pairs each with its own unit."""
    frame = _frame(columns)
    if table is not None and table.index is not None and len(table):
        frame.index = table.index.repeat(len(frame) // len(table))
        # pandas cannot merge or sort on a name that is both a column's and the index's.
        frame.index.names = [None if name in frame.columns else name for name in frame.index.names]
    return frame


def _frame(data: Mapping[str, Any] | Sequence[Mapping[str, Any]], ids: list[str] | None = None) -> "DataFrame":
    import pandas as pd

    frame = pd.DataFrame(data, index=None if ids is None else pd.Index(ids, dtype=object, name="id"))
    # reticulate cannot turn pandas' own type for text, which Arrow may hold, into R's.
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.StringDtype):
            frame[name] = pd.Series(frame[name].to_numpy(object, na_value=None), frame.index, object)
    frame.columns = frame.columns.astype(object)
    return frame
