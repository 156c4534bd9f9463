"""Turning a table of units into arrays: which columns are covariates, and how they are encoded."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ace_py import limits
from ace_py.data import Units
from ace_py.errors import AceError
from ace_py.maths.linalg import Floats, Ints
from ace_py.tables.cells import MISSING, TRUTHS, as_key, as_number
from ace_py.tables.codes import read_numbers, read_text
from ace_py.tables.covariates import Covariate
from ace_py.tables.table import Table, as_table

if TYPE_CHECKING:
    from ace_py.design import Design
    from ace_py.endpoints import Endpoint


Key = TypeVar("Key")

NEVER_COVARIATES = frozenset({"outcome", "arm", "probability", "propensity", "weights", "cost"})
"""`weight` is absent, since it is usually a body's. A column that the design names for weights is left out anyway."""

_PERSONAL = frozenset({"name", "surname", "forename", "firstname", "lastname", "fullname", "initials", "email"})
_IDENTIFYING = frozenset({"id", "pid", "pidnum", "uid", "uuid", "identifier", "mrn", "ssn", "phone", "address"})
_NAME_OF_A_PERSON = re.compile(r"((first|last|full|given|family|patient|participant|subject) ?)?name|surname|e ?mail")
_ROWS_TO_JUDGE = 20
_NAME_OF_AN_ID = re.compile(
    r"(study ?|unique ?|u)?(subject|subj|participant|patient|pat|pt|person|individual|respondent|volunteer|record|case"
    r"|user|customer|client|account|student|pupil|child|employee|member|household|unit|sample|animal|mouse|study"
    r"|screening|serial)( ?(id|no|nr|num|number|code|key))?|(.* )?(id|pid|pidnum|uid|uuid|identifier|mrn)|ptid|seqn|eid"
)
_SERIAL = re.compile(r"[a-z]{1,8}[-_]?\d{3,}")
_CENSORING = re.compile(
    r"(is )?(event|cens|censor|censored|censoring|cnsr)( (observed|occurred|flag|indicator|status))?"
)
_EXPOSURE = re.compile(
    r"exposure( time)?|offset|(person|patient) ?(time|years|days)|time at risk|denominator|(n )?trials"
)
_VITAL_STATUS = re.compile(r"(is |has |vital |survival |os )?(status|died|dead|death|deceased|alive)")
_STATES = frozenset({"0", "1", "2", "0.0", "1.0", "2.0", "dead", "died", "alive", "censored", "event", *TRUTHS})
_ANY_OUTCOME = re.compile(r"(primary )?(outcome|endpoint)|y|response|result|value")
_TIME_IN_A_NAME = re.compile(r"time|surv|duration|follow|\b(day|week|month|year|hour)s\b|\b(t|os|[pder]fs|tt[epf])\b")
_COUNT_IN_A_NAME = re.compile(r"count|number|\b(n|num|no)\b|s$")
_DURATION = re.compile(r"(fu|follow ?up |survival )?(time|days|weeks|months|years)")


def default_covariates(table: Table, taken: Collection[str]) -> list[str]:
    """Every column but those `taken` for another job. One that identifies people is refused."""
    names = _other_columns(table, taken)
    for name in names:
        if _identifies(table, name):
            raise AceError(
                f"Column {name!r} of {table.source} looks like a name or a second id, so it cannot be a covariate by "
                "default. Remove it, make it the id (--id, or id=), or list the covariates (--covariates, or "
                "covariates=)."
            )
    return names


def check_no_outcomes(table: Table, design: "Design") -> None:
    """A table that was made after treatment may hold later measurements, and adjusting for those biases the effect."""
    names = _other_columns(table, [design.id, *design.outcome_columns, *extra_columns(design).values()])
    if names and any(holds_values(table, name) for name in ("outcome", *design.endpoints)):
        raise AceError(
            f"There are outcomes in {table.source}, so its other columns may have been measured after treatment: "
            f"{', '.join(names[:30])}. Create the study with the covariates named (--covariates, or covariates=), and "
            "name only those that were known before treatment."
        )


def holds_values(table: Table, name: str) -> bool:
    return table.find(name) is not None and not MISSING.issuperset(map(as_key, set(table.text(name))))


def check_no_other_id(table: Table, taken: Collection[str]) -> None:
    """For a table with no id column. Beside an id under another name, a row number would pass for someone else."""
    for name in _other_columns(table, taken):
        keys = [key for key in map(as_key, table.cells(name)[:10_000].tolist()) if key not in MISSING]
        distinct = set(keys)
        if 2 * len(distinct) <= len(keys) or distinct <= {"0", "1"}:
            continue
        with_digits = all(re.fullmatch(r"[^.]*\d[^.]*", key) for key in distinct)
        serial = len(distinct) == len(keys) >= 3 and all(map(_SERIAL.fullmatch, distinct))
        if serial or (with_digits and _NAME_OF_AN_ID.fullmatch(" ".join(_words(name)))) or _identifies(table, name):
            raise AceError(
                f"There is no id column in {table.source}, and column {name!r} looks like a name or a second id. Make "
                f"it the id: rename it, or create the study with --id {name!r}, or id={name!r}. If it is a covariate, "
                "list the covariates (--covariates, or covariates=)."
            )


def check_plain_outcomes(table: Table, endpoint: "Endpoint", taken: Collection[str]) -> None:
    """An outcome is taken as it stands, so a column that would qualify it cannot be passed over."""
    outcome, family = endpoint.name, endpoint.family
    if family.pooled and not (family.optional and table.find(*endpoint.columns[1:]) is None):
        return
    others = {name: " ".join(_words(name)) for name in _other_columns(table, taken)}
    title = " ".join(_words(outcome))
    is_vague, is_duration = _ANY_OUTCOME.fullmatch(title), _TIME_IN_A_NAME.search(title)
    # In a trial's whole export, a flag beside a duration that is not the outcome belongs to that duration.
    timed = not is_duration and any(
        _DURATION.fullmatch(words)
        and table.plain_numbers(name) is not None
        and holds_values(table, name)
        and table.text(name) != table.text(outcome)
        for name, words in others.items()
    )
    for name, words in others.items():
        flags = _CENSORING.fullmatch(words) or (
            _VITAL_STATUS.fullmatch(words)
            and family.free_noise
            and (MISSING | _STATES).issuperset(map(as_key, set(table.text(name))))
            and not any(
                text.startswith("-") and text not in MISSING and as_number(text, ".") not in table.missing
                for text in table.text(outcome)
            )
        )
        censors = flags and not family.pooled and (is_vague or is_duration) and not (timed and words != "event")
        # A flag that is named after the outcome belongs to it, whatever the outcome is called.
        censors = censors or bool(
            words.startswith(f"{title} ")
            and not family.pooled
            and family.free_noise
            and _CENSORING.fullmatch(words.removeprefix(f"{title} "))
        )
        exposes = _EXPOSURE.fullmatch(words) and (family.pooled or is_vague or _COUNT_IN_A_NAME.search(title))
        if (censors or exposes) and holds_values(table, name):
            meaning, remedy = (
                ("some outcomes are censored times", f"outcome_type='time-to-event', a horizon and event={name!r}")
                if censors
                else ("outcomes are counts over unequal exposures", f"outcome_type='count' and exposure={name!r}")
            )
            raise AceError(
                f"Column {name!r} of {table.source} suggests that {meaning}, which this study cannot analyse. For "
                f"those, create a study with {remedy}. If the column has no bearing on {outcome!r}, remove it."
            )


def _other_columns(table: Table, taken: Collection[str]) -> list[str]:
    skipped = NEVER_COVARIATES | {as_key(name) for name in taken}
    return [name for name in table.names if as_key(name) not in skipped]


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _identifies(table: Table, name: str) -> bool:
    words = _words(name)
    if _NAME_OF_A_PERSON.fullmatch(" ".join(words)):
        return True
    cells = table.cells(name)[:10_000]
    if len(set(map(as_key, cells.tolist()))) < len(cells) or not len(cells):
        return False
    if words and words[-1] in _PERSONAL | _IDENTIFYING:
        return True
    values = Table([name], [cells], table.source).plain_numbers(name)
    if values is None or len(values) < _ROWS_TO_JUDGE or not np.isfinite(values).all() or (values % 1).any():
        return False
    low, high = values.min(), values.max()
    counter = high - low == len(table) - 1 or (np.diff(values) == 1).all()
    record_number = low >= 1e5 and len(str(int(low))) == len(str(int(high)))
    # A run of ages or years is a covariate; one that starts as counting does is not.
    return bool(record_number or (counter and (low in (0, 1) or low % 100 == 1 or len(values) > 100)))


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
        cls, table: Table, design: "Design", categorical: Collection[str] = (), ignore: Collection[str] = ()
    ) -> "Schema":
        """The covariates that the design takes from its first table, before any value is read."""
        names = design.covariates
        if names is None:
            names = tuple(
                default_covariates(
                    table, [design.id, *design.outcome_columns, *extra_columns(design).values(), *ignore]
                )
            )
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
                    "covariates (--covariates, or covariates=). If it holds a workbook's formulas, open the workbook "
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


def extra_columns(design: "Design") -> dict[str, str]:
    """The column that the design names for each of `EXTRAS` and for the cluster, if it does."""
    named = zip((*EXTRAS, "cluster"), (design.propensity, design.weights, design.cost, design.cluster), strict=True)
    return {extra: column for extra, column in named if isinstance(column, str)}


def read_labels(table: Table, column: str, what: str) -> list[str]:
    """A column that puts every unit in a stratum or a cluster."""
    texts = read_text(table, table.require(column), table.missing)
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


def stratum_positions(schema: Schema, design: "Design") -> list[int]:
    """Of the covariates that make the strata."""
    keys = set(map(as_key, design.strata or ()))
    return [position for position, covariate in enumerate(schema.covariates) if as_key(covariate.name) in keys]


def numbered(keys: Iterable[Key], codes: dict[Key, int]) -> Ints:
    """Each key's code. A new key is added to `codes` with the next number."""
    return np.array([codes.setdefault(key, len(codes)) for key in keys], np.intp)


def read_extras(
    table: Table,
    design: "Design",
    ids: Sequence[str] | None = None,
    optional: Collection[str] = (),
    known: Callable[[str], Floats] | None = None,
) -> dict[str, Floats]:
    extras = {}
    for extra, column in extra_columns(design).items():
        if extra not in EXTRAS or (extra in optional and table.find(column) is None):
            continue
        extras[extra] = values = read_numbers(table, column, design.missing, known and partial(known, extra))
        valid, allowed = _VALID[extra]
        for row in np.flatnonzero(~valid(values))[:1]:  # type: ignore[no-untyped-call]
            unit = f" of unit {ids[row]!r}" if ids else ""
            given = "missing" if np.isnan(values[row]) else f"{values[row]:g}"
            raise table.error(row, column, f"the {extra}{unit} is {given}, but must be {allowed}.")
    return extras


def encode_units(
    data: Any, design: "Design", *, categorical: Collection[str] = (), ignore: Collection[str] = ()
) -> Units:
    """A whole table at once. Columns in `ignore`, such as outcomes, are never covariates by default."""
    table = as_table(data, missing=design.missing)
    schema, values = Schema.of(table, design, categorical, ignore).read(table)
    schema.check_filled(table, values)
    return schema.units(values, read_extras(table, design))
