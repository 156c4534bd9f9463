"""Turning a table of units into arrays: its covariates, how they are encoded, and what else a unit carries."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from ace_py import limits
from ace_py.data.tables import Units
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.gp.linalg import Floats, Ints
from ace_py.tables.cells import as_key, as_number
from ace_py.tables.codes import read_numbers, read_text
from ace_py.tables.covariates import Covariate, level_key
from ace_py.tables.roles import default_covariates
from ace_py.tables.table import Table, as_table
from ace_py.wording import option

Key = TypeVar("Key")


_VALID = {
    "propensity": (lambda values: (values >= 0) & (values <= 1), "between 0 and 1"),
    "weight": (lambda values: values >= 0, "0 or more"),
    "cost": (lambda values: values > 0, "above 0"),
}
EXTRAS = tuple(_VALID)
"""What a unit may carry besides its covariates."""


@dataclass(frozen=True)
class Schema:
    """The covariates. Units' `values` (units, covariates) hold numbers, or positions among a category's levels."""

    covariates: tuple[Covariate, ...]

    @classmethod
    def of(
        cls, table: Table, design: Design, categorical: Collection[str] = (), ignore: Collection[str] = ()
    ) -> "Schema":
        """The covariates that the design takes from its first table, before any value is read."""
        names = design.covariates
        if names is None:
            names = tuple(default_covariates(table, [*reserved_columns(design), *ignore]))
        return cls.named(names, [*categorical, *(design.strata or ())])

    @classmethod
    def named(cls, names: Sequence[str], categorical: Collection[str]) -> "Schema":
        limits.check_limit(len(names), limits.COVARIATES, "covariates")
        declared = {as_key(name) for name in categorical}
        for name in categorical:
            if as_key(name) not in map(as_key, names):
                raise AceError(f"{name!r} is declared categorical, but is not one of the covariates.")
        return cls(tuple(Covariate(name, "category" if as_key(name) in declared else "unknown") for name in names))

    def read(self, table: Table, known: Callable[[int], Floats] | None = None) -> tuple["Schema", Floats]:
        """The table's values, and this schema with the types and categories that the table has added.

        `known` gives the values that a study already has of the covariate in a position.
        """
        limits.check_limit(len(table) * len(self.covariates), limits.CELLS, "cells (units times columns)")
        values = np.empty((len(table), len(self.covariates)))
        covariates = []
        for position, covariate in enumerate(self.covariates):
            covariate, values[:, position] = covariate.read(table, known and partial(known, position))
            covariates.append(covariate)
        schema = self if tuple(covariates) == self.covariates else Schema(tuple(covariates))
        schema.check_size(len(table))
        return schema, values

    def check_filled(self, table: Table, values: Floats) -> None:
        """A table that holds everyone must show something of each covariate."""
        for covariate, column in zip(self.covariates, values.T, strict=True):
            if len(column) and (covariate.kind == "unknown" or np.isnan(column).all()):
                raise AceError(
                    f"Column {covariate.name!r} of {table.source} has no values. Fill it in, or leave it out of the "
                    f"covariates ({option('covariates')}). If it holds a workbook's formulas, open the workbook "
                    "and save it, so that they are calculated."
                )

    def check_size(self, units: int) -> None:
        limits.check_limit(units, limits.UNITS, "units")
        limits.check_limit(self.width, limits.COLUMNS, "columns (each category counts as one)")
        limits.check_limit(units * self.width, limits.CELLS, "cells (units times columns, one for each category)")

    @property
    def width(self) -> int:
        return len(self._layout[0])

    @property
    def column_names(self) -> list[str]:
        """The covariate behind each column of `x`."""
        return [self.covariates[source].name for source in self._layout[0]]

    @property
    def column_labels(self) -> list[str]:
        """A name of its own for each column of `x`, such as `age` or `site[north]`."""
        return [
            label
            for each in self.covariates
            for label in ([f"{each.name}[{level}]" for level in each.levels] if each.one_hot else [each.name])
        ]

    def encode(self, values: Floats) -> Floats:
        """The engine's `x` (units, width). A missing category is 0 in each of its columns, which sets it apart."""
        sources, indicators, codes = self._layout
        if not len(indicators) and len(sources) == values.shape[1]:
            return values
        x = values.take(sources, axis=1)
        x[:, indicators] = x[:, indicators] == codes
        return x

    def units(self, values: Floats, extras: dict[str, Floats]) -> Units:
        return Units(
            self.encode(values), extras.get("propensity"), extras.get("weight"), extras.get("cost"), self._layout[0]
        )

    def decode(self, values: Floats) -> dict[str, Any]:
        """Each covariate's column as the user gave it: numbers, or a pandas categorical."""
        import pandas as pd

        return {
            covariate.name: column.copy()
            if covariate.kind == "number"
            else pd.Categorical.from_codes(
                np.nan_to_num(column, nan=-1).astype(int), pd.Index(covariate.levels, dtype=object), covariate.ordered
            )
            for covariate, column in zip(self.covariates, values.T, strict=True)
        }

    def plain(self, values: Floats) -> dict[str, float | str | None]:
        """One unit's covariates by name: numbers, categories, and None where missing."""
        return {
            covariate.name: None if np.isnan(value) else covariate.levels[int(value)] if covariate.levels else value
            for covariate, value in zip(self.covariates, values.tolist(), strict=True)
        }

    @cached_property
    def _layout(self) -> tuple[Ints, Ints, Ints]:
        """Each column's covariate; the columns that indicate a level; and those levels."""
        columns = [
            (position, code)
            for position, covariate in enumerate(self.covariates)
            for code in (range(len(covariate.levels)) if covariate.one_hot else [-1])
        ]
        sources, codes = np.array(columns, np.intp).reshape(-1, 2).T
        return sources, np.flatnonzero(codes >= 0), codes[codes >= 0]


def extra_columns(design: Design) -> dict[str, str]:
    """The column that the design names for each of `EXTRAS` and for the cluster, if it does."""
    named = zip((*EXTRAS, "cluster"), (design.propensity, design.weights, design.cost, design.cluster), strict=True)
    return {extra: column for extra, column in named if isinstance(column, str)}


def reserved_columns(design: Design) -> list[str]:
    """Those to which the design gives a job other than that of a covariate."""
    coded = [column.partition("=")[0] for column in design.outcome_columns]
    return [design.id, *design.outcome_columns, *coded, *extra_columns(design).values()]


def read_labels(table: Table, column: str, what: str) -> list[str]:
    """A column that puts every unit in a stratum or a cluster."""
    texts = read_text(table, table.require(column))
    if "" in texts:
        raise table.error(texts.index(""), column, f"this unit has no {what}, and every unit needs one.")
    return texts


def check_strata(table: Table, strata: Sequence[str]) -> None:
    for name in strata:
        texts = read_labels(table, name, "stratum")
        for text in dict.fromkeys(texts):
            if (as_number(text, ".") or 0) % 1:
                problem = f"{text} is a measurement, and strata are categories. Cut it into bands, or name each one."
                raise table.error(texts.index(text), name, problem)


def check_allowed(table: Table, design: Design, whole_units: bool = False) -> None:
    """Refuses a value that the design does not allow. An empty cell passes.

    A table of `whole_units` must have each such column, so that a misspelt name cannot switch the check off.
    """
    later = set(map(as_key, reserved_columns(design)))
    for name, values in (design.allowed or {}).items():
        if table.find(name) is None:
            if whole_units and as_key(name) not in later:
                raise AceError(f"allowed names the column {name!r}, but there is none in {table.source}.")
            continue
        if isinstance(values, dict):
            least, most = values.get("least", -np.inf), values.get("most", np.inf)
            numbers, words = read_numbers(table, name), f"numbers from {least:g} to {most:g}"
            wrong = (numbers < least) | (numbers > most)
        else:
            keys, words = {"", *map(level_key, values)}, ", ".join(values)
            wrong = np.array([level_key(text) not in keys for text in read_text(table, name)])
        for row in np.flatnonzero(wrong)[:1].tolist():
            raise table.error(row, name, f"{table.text(name)[row]!r} is not allowed. The design allows {words}.")


def stratum_positions(schema: Schema, design: Design) -> list[int]:
    """Of the covariates that make the strata."""
    keys = set(map(as_key, design.strata or ()))
    return [position for position, covariate in enumerate(schema.covariates) if as_key(covariate.name) in keys]


def numbered(keys: Iterable[Key], codes: dict[Key, int]) -> Ints:
    """Each key's code. A new key is added to `codes` with the next number."""
    return np.array([codes.setdefault(key, len(codes)) for key in keys], np.intp)


def read_extras(
    table: Table,
    design: Design,
    ids: Sequence[str] | None = None,
    optional: Collection[str] = (),
    known: Callable[[str], Floats] | None = None,
) -> dict[str, Floats]:
    extras = {}
    for extra, column in extra_columns(design).items():
        if extra not in EXTRAS or (extra in optional and table.find(column) is None):
            continue
        extras[extra] = values = read_numbers(table, column, known and partial(known, extra))
        valid, allowed = _VALID[extra]
        for row in np.flatnonzero(~valid(values))[:1]:  # type: ignore[no-untyped-call]
            unit = f" of unit {ids[row]!r}" if ids else ""
            given = "missing" if np.isnan(values[row]) else f"{values[row]:g}"
            raise table.error(row, column, f"the {extra}{unit} is {given}, but must be {allowed}.")
    return extras


def encode_units(
    data: Any, design: Design, *, categorical: Collection[str] = (), ignore: Collection[str] = ()
) -> Units:
    """A whole table at once. Columns in `ignore`, such as outcomes, are never covariates by default."""
    table = as_table(data, missing=design.missing)
    schema, values = Schema.of(table, design, categorical, ignore).read(table)
    schema.check_filled(table, values)
    return schema.units(values, read_extras(table, design))
