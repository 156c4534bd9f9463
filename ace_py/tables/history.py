"""Tables of earlier units: read with columns of their own, and put into a study's columns whenever those change."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ace_py.errors import BadCell, LimitExceeded, notify
from ace_py.gp.linalg import Floats
from ace_py.models.prognosis import History
from ace_py.tables.cells import as_key
from ace_py.tables.covariates import Covariate
from ace_py.tables.schema import Schema
from ace_py.tables.table import Table


@dataclass(frozen=True)
class EarlierUnits:
    """One table: `values` (units, covariates) as its own `schema` reads them, and each unit's response and arm."""

    schema: Schema
    values: Floats
    response: Floats
    arm: Floats

    def encoded(self, schema: Schema) -> Floats:
        return schema.encode(self.read_as(schema))

    def read_as(self, schema: Schema) -> Floats:
        """As a study's covariates. Those that the table lacks, and categories that the study lacks, are missing."""
        own = {as_key(covariate.name): position for position, covariate in enumerate(self.schema.covariates)}
        values = np.full((len(self.values), len(schema.covariates)), np.nan)
        for position, covariate in enumerate(schema.covariates):
            if (place := own.get(as_key(covariate.name))) is not None:
                values[:, position] = _as(covariate, self.schema.covariates[place], self.values[:, place])
        return values


def history_of(tables: Sequence[EarlierUnits], schema: Schema) -> History:
    source = np.repeat(np.arange(len(tables)), [len(each.values) for each in tables])
    x, y = np.concatenate([each.encoded(schema) for each in tables]), np.concatenate([each.response for each in tables])
    return History.of(x, y, np.concatenate([each.arm for each in tables]).astype(np.intp), source)


def _as(wanted: Covariate, given: Covariate, values: Floats) -> Floats:
    """Values that were read as `given`, read again as `wanted`."""
    if wanted.kind == given.kind == "number":
        return values
    present, converted = ~np.isnan(values), np.full(len(values), np.nan)
    distinct, position = np.unique(values[present], return_inverse=True)
    is_number = given.kind == "number" or (given.kind, wanted.kind) == ("boolean", "number")
    cells = distinct.tolist() if is_number else [given.levels[int(code)] for code in distinct]
    if cells and "unknown" not in (wanted.kind, given.kind):
        try:
            codes = wanted.read(Table([wanted.name], [np.array(cells, object)], "the history"))[1]
        except (BadCell, LimitExceeded):
            notify(f"{wanted.name!r} is a {wanted.kind} in the study, but not in the history, which cannot use it.")
        else:
            unseen = codes >= (np.inf if wanted.kind == "number" else len(wanted.levels))
            converted[present] = np.where(unseen, np.nan, codes)[position]
    return converted
