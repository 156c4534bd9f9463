"""A study's units: their ids and covariates as the user gave them, beside the arrays that the models see."""

from bisect import bisect_right
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ace_py.allocation.cache import Fit
from ace_py.data.tables import UNKNOWN_ARM, Units
from ace_py.design.arms import with_new_arm
from ace_py.design.design import Design
from ace_py.gp.linalg import Floats
from ace_py.inference.looks import Interim
from ace_py.study.journal import Entry
from ace_py.tables.cells import id_key
from ace_py.tables.covariates import level_key
from ace_py.tables.history import EarlierUnits
from ace_py.tables.schema import Schema, numbered, stratum_positions

_STORED = np.dtype("<f8")


@dataclass
class Batch:
    """Units that came together: `values` (units, covariates) as `Schema` reads them, and `extras` (units,) by name."""

    values: Floats
    extras: dict[str, Floats]
    clusters: list[str] | None = None

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: list[int]) -> "Batch":
        clusters = None if self.clusters is None else [self.clusters[row] for row in rows]
        return Batch(self.values[rows], {name: column[rows] for name, column in self.extras.items()}, clusters)

    def stored(self) -> tuple[dict[str, Any], bytes]:
        arrays = (np.ascontiguousarray(array, _STORED) for array in (self.values, *self.extras.values()))
        clusters = {} if self.clusters is None else {"clusters": self.clusters}
        fields = {"count": len(self), "extras": list(self.extras), **clusters}
        return fields, b"".join(array.reshape(-1).data for array in arrays)

    @classmethod
    def of(cls, entry: Entry, covariates: int) -> "Batch":
        count, names = entry.fields["count"], entry.fields["extras"]
        numbers = np.frombuffer(entry.data, _STORED)
        extras = numbers[count * covariates :].reshape(len(names), count)
        values = numbers[: count * covariates].reshape(count, covariates)
        return cls(values, dict(zip(names, extras, strict=True)), entry.fields.get("clusters"))


class Roster:
    """Units by row number, which is the order in which they became known."""

    def __init__(self) -> None:
        self.schema = Schema(())
        self.settled = False
        """Whether a first table has fixed which columns are the covariates."""
        self.numbered = True
        """Whether every id in the pool, or of an arrival, is a row number that we gave."""
        self.integer_ids = False
        """Whether the first ids were given as integers."""
        self.ids: list[str] = []
        self.unlisted = 0
        """The study's units that are not here, when a call works from a saved summary."""
        self.batches: list[Batch] = []
        self.population: Batch | None = None
        self.population_ids: list[str] = []
        self.corrected: list[tuple[int, Batch]] = []
        """For each correction, the row and what it had before."""
        self._spellings: dict[str, str] = {}
        self._spelled = 0
        self.strata: list[int] = []
        """The positions of the covariates that make the strata."""
        self.cluster_codes: dict[str, int] = {}
        self._stratum_codes: dict[tuple[float, ...], int] = {}
        self._starts: list[int] = []
        self._rows: dict[str, int] = {}

    @property
    def rows(self) -> dict[str, int]:
        """Built on demand, since asking from a large pool looks up no id."""
        known = len(self._rows)
        self._rows.update(zip(self.ids[known:], range(known, len(self.ids)), strict=True))
        return self._rows

    def known_as(self, key: str) -> str | None:
        """The id that has this `id_key`, if there is one."""
        if self._spelled < len(self.ids):
            self._spellings |= {own: id for id in self.ids[self._spelled :] if (own := id_key(id)) != id}
            self._spelled = len(self.ids)
        return key if key in self.rows else self._spellings.get(key)

    def extend(self, ids: list[str], batch: Batch, numbered: bool) -> None:
        self.numbered &= numbered
        self._starts.append(len(self.ids))
        self.batches.append(batch)
        self.ids += ids

    def changes(self, schema: Schema) -> dict[str, Any]:
        """What an entry must say for its values to be read with `schema`."""
        return {} if self.settled and schema == self.schema else {"covariates": [asdict(c) for c in schema.covariates]}

    def values(self, row: int) -> Floats:
        batch, place = self._locate(row)
        values: Floats = batch.values[place]
        return values

    def unit(self, row: int) -> Batch:
        batch, place = self._locate(row)
        return batch.take([place])

    def correct(self, row: int, unit: Batch) -> None:
        self.corrected.append((row, self.unit(row)))
        batch, place = self._locate(row)
        # The arrays are at first the journal's own bytes, which cannot be written.
        batch.values = np.require(batch.values, requirements="W")
        batch.values[place] = unit.values[0]
        for name, values in unit.extras.items():
            batch.extras[name] = np.require(batch.extras[name], requirements="W")
            batch.extras[name][place] = values[0]

    def cluster_of(self, row: int) -> str:
        """As it was written. It is empty in a study without clusters."""
        batch, place = self._locate(row)
        return "" if batch.clusters is None else batch.clusters[place]

    def stratum_names(self) -> dict[int, str]:
        """By code. Each is its categories."""
        levels = [self.schema.covariates[position].levels for position in self.strata]
        return {
            code: ", ".join(own[int(value)] for own, value in zip(levels, key, strict=True))
            for key, code in self._stratum_codes.items()
        }

    def all_values(self) -> Floats:
        return np.concatenate([np.empty((0, len(self.schema.covariates))), *(batch.values for batch in self.batches)])

    def column(self, key: int | str) -> Floats:
        """Everyone's values, the population's too, of the covariate in a position or of one of the extras."""
        batches = filter(None, (self.population, *self.batches))
        parts = (batch.values[:, key] if isinstance(key, int) else batch.extras.get(key, ()) for batch in batches)
        return np.concatenate([np.empty(0), *parts])

    def described(self) -> list[str]:
        """Each covariate, with its type and its range or categories."""
        return [covariate.described(self.column(position)) for position, covariate in enumerate(self.schema.covariates)]

    def units(self, batch: Batch) -> Units:
        units = self.schema.units(batch.values, batch.extras)
        if self.strata:
            keys = map(tuple, np.nan_to_num(batch.values[:, self.strata], nan=-1).tolist())
            units = replace(units, stratum=numbered(keys, self._stratum_codes))
        if batch.clusters is not None:
            units = replace(units, cluster=numbered(map(level_key, batch.clusters), self.cluster_codes))
        return units

    def adopt(self, schema: Schema) -> None:
        # Words such as NA were kept as levels while the type was unknown. Beside numbers or yes and no, they are gaps.
        for position, (old, new) in enumerate(zip(self.schema.covariates, schema.covariates, strict=False)):
            if old.kind == "unknown" and new.kind in ("number", "boolean"):
                for batch in filter(None, (*self.batches, *(unit for _, unit in self.corrected), self.population)):
                    batch.values = batch.values.copy()
                    batch.values[:, position] = np.nan
        self.schema, self.settled = schema, True

    def _locate(self, row: int) -> tuple[Batch, int]:
        index = bisect_right(self._starts, row) - 1
        return self.batches[index], row - self._starts[index]


class Store:
    """What a study knows: the `roster` of its units as the user gave them, and their `data` as the models see them."""

    def __init__(self, design: Design) -> None:
        self.first_design = self.design = self.stated_design = design
        """As it was created; as the models use it; and as the user would state it now, with any added arms."""
        self.roster = Roster()
        self.data = design.new_data(0)
        self.fit: Fit | None = None
        """The hyperparameters of the last decision."""
        self.history: list[EarlierUnits] = []
        self.explained: float | None = None
        """The share of the history's variance that its score explains. None while the score is yet to be learned."""
        self.keys: dict[str, dict[str, Any]] = {}
        """For each key that `ask` was given, the `n` asked for and the `rows` that it returned."""
        self.codings: dict[str, list[str]] = {}
        """For each flag such as `status=Dead`, the label and the code that mark a censored time."""
        self.failures: dict[int, str] = {}
        """By run, the last message of each that has ever failed."""
        self.discontinued: set[int] = set()
        """The rows of the units that stopped their treatment. No estimate depends on it."""
        self.looks: list[Interim] = []
        self.looked_at: list[int] = []
        """How many decisions had been made at each look."""

    def adopt(self, schema: Schema) -> None:
        """Takes covariates that are new, or have gained a type or a category."""
        roster = self.roster
        roster.adopt(schema)
        roster.strata = stratum_positions(schema, self.design)
        self.design, self.fit = self.stated_design.for_columns(schema.column_labels), None
        self.explained = None
        self.data.units.recode(schema.encode(roster.all_values()))
        if roster.population is not None:
            self.data.units.set_population(roster.units(roster.population))

    def add_arm(self, fields: dict[str, Any]) -> None:
        self.design, self.stated_design = with_new_arm(self.design, fields), with_new_arm(self.stated_design, fields)
        self.data.add_arm()
        self.fit = None

    def assignments(self, runs: list[int]) -> dict[str, list[Any]]:
        """The columns id, arm and probability. Where arms are observed, there is only the id."""
        table = self.data.runs
        columns: dict[str, list[Any]] = {"id": [self.roster.ids[row] for row in table.row[runs].tolist()]}
        if self.design.assigns:
            columns["arm"] = [self.design.arms[arm] for arm in table.arm[runs].tolist()]
        if self.design.assigns and not self.data.repeats:
            columns["probability"] = table.probability[runs, table.arm[runs]].tolist()
        return columns

    def arm_name(self, arm: int | None) -> str | None:
        return None if arm is None or arm == UNKNOWN_ARM else self.design.arms[arm]

    @property
    def expects_covariates(self) -> bool:
        """Whether they are yet to come from a first table. A bandit often has none."""
        return self.design.covariates is None and not (self.design.traits.counts_regret or self.roster.settled)
