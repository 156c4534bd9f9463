"""A study's units: their ids and covariates, and how a batch of them is stored."""

from bisect import bisect_right
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ace_py.decisions.records import Units
from ace_py.maths.arrays import Floats
from ace_py.storage.entry import Entry
from ace_py.tables.covariates import Covariate
from ace_py.tables.schema import Schema

UNIT_KINDS = ("pool", "arrivals", "outside", "population")
"""The kinds of entry that bring units. Those of the population have no row number, and are never enrolled."""
_STORED = np.dtype("<f8")


@dataclass
class Batch:
    """Units that came together: `values` (units, covariates) as `Schema` reads them, and `extras` (units,) by name."""

    values: Floats
    extras: dict[str, Floats]

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: list[int]) -> "Batch":
        return Batch(self.values[rows], {name: column[rows] for name, column in self.extras.items()})

    def stored(self) -> tuple[dict[str, Any], bytes]:
        arrays = (np.ascontiguousarray(array, _STORED) for array in (self.values, *self.extras.values()))
        return {"count": len(self), "extras": list(self.extras)}, b"".join(array.reshape(-1).data for array in arrays)

    @classmethod
    def of(cls, entry: Entry, covariates: int) -> "Batch":
        count, names = entry.fields["count"], entry.fields["extras"]
        numbers = np.frombuffer(entry.data, _STORED)
        extras = numbers[count * covariates :].reshape(len(names), count)
        return cls(numbers[: count * covariates].reshape(count, covariates), dict(zip(names, extras, strict=True)))


class Roster:
    """Units by row number, which is the order in which they became known."""

    def __init__(self) -> None:
        self.schema = Schema(())
        self.settled = False
        """Whether a first table has fixed which columns are the covariates."""
        self.numbered = True
        """Whether every id in the pool, or of an arrival, is a row number that we gave."""
        self.ids: list[str] = []
        self.batches: list[Batch] = []
        self.population: Batch | None = None
        self.population_ids: list[str] = []
        self._starts: list[int] = []
        self._rows: dict[str, int] = {}

    @property
    def rows(self) -> dict[str, int]:
        """Built on demand, since asking from a large pool looks up no id."""
        known = len(self._rows)
        self._rows.update(zip(self.ids[known:], range(known, len(self.ids)), strict=True))
        return self._rows

    def apply(self, entry: Entry) -> None:
        if "covariates" in entry.fields:
            stored = entry.fields["covariates"]
            self._adopt(
                Schema(
                    tuple(Covariate(c["name"], c["kind"], tuple(c["levels"]), c.get("ordered", False)) for c in stored)
                )
            )
        batch = Batch.of(entry, len(self.schema.covariates))
        if entry.kind == "population":
            self.population, self.population_ids = batch, entry.fields["ids"]
            return
        self.numbered &= entry.kind == "outside" or entry.fields["numbered"]
        self._starts.append(len(self.ids))
        self.batches.append(batch)
        self.ids += entry.fields["ids"]

    def changes(self, schema: Schema) -> dict[str, Any]:
        """What an entry must say for its values to be read with `schema`."""
        return {} if self.settled and schema == self.schema else {"covariates": [asdict(c) for c in schema.covariates]}

    def values(self, row: int) -> Floats:
        index = bisect_right(self._starts, row) - 1
        values: Floats = self.batches[index].values[row - self._starts[index]]
        return values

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
        return self.schema.units(batch.values, batch.extras)

    def _adopt(self, schema: Schema) -> None:
        # Words such as NA were kept as levels while the type was unknown. Beside numbers or yes and no, they are gaps.
        for position, (old, new) in enumerate(zip(self.schema.covariates, schema.covariates, strict=False)):
            if old.kind == "unknown" and new.kind in ("number", "boolean"):
                for batch in filter(None, (*self.batches, self.population)):
                    batch.values = batch.values.copy()
                    batch.values[:, position] = np.nan
        self.schema, self.settled = schema, True
