"""One covariate: its type, and reading its column."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ace_py import limits
from ace_py.gp.linalg import Floats
from ace_py.tables.cells import (
    BOUND,
    MISSING,
    MONEY,
    PAIR,
    PERCENTAGE,
    QUANTITY,
    TIME,
    TRUTHS,
    Notation,
    as_key,
    as_number,
    notation_of,
)
from ace_py.tables.codes import Known, read_numbers, read_text, span
from ace_py.tables.table import Table
from ace_py.wording import option

Kind = Literal["number", "boolean", "category", "unknown"]

_BOOLEAN_CODES = {**TRUTHS, "0": 0, "n": 0, "f": 0, "1": 1, "y": 1, "t": 1}
# Digits among signs, currencies and the letters that are typed for 0 and 1: a number, mistyped or formatted.
_NEARLY_NUMBER = re.compile(r"(?=.*\d)[-+(]?[$€£¥]? ?-?\d[\dol.,' ]*[%$€£?*)]?")
_RANGE = re.compile(r"[\d.,]+ ?(-|\N{EN DASH}|to) ?<?[\d.,]+")
_TOP_BAND = re.compile(r"\d+\+")
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.00?")
_FEW_VALUES = 12


@dataclass(frozen=True)
class Covariate:
    """Values are numbers, or positions in `levels`. The kind is `unknown` until a unit has a value that tells."""

    name: str
    kind: Kind = "unknown"
    levels: tuple[str, ...] = ()
    ordered: bool = False
    """Whether `levels` run from lowest to highest. The models treat them as any other categories."""

    @property
    def one_hot(self) -> bool:
        """Two levels need only one column of 0 and 1, as a boolean has."""
        return self.kind != "number" and len(self.levels) != 2

    def __str__(self) -> str:
        if self.kind == "unknown":
            return f"{self.name}: no values yet"
        shown = ", ".join(self.levels[:8]) + (f" and {len(self.levels) - 8} more" if len(self.levels) > 8 else "")
        return f"{self.name}: {self.kind}" + (f" ({shown})" if shown else "")

    def described(self, values: Floats) -> str:
        """With the range of a number, in which a slip of the keyboard shows."""
        present = values[~np.isnan(values)]
        return f"{self} ({span(present)})" if self.kind == "number" and len(present) else str(self)

    def read(self, table: Table, known: Known | None = None) -> tuple["Covariate", Floats]:
        """The column's values, NaN where missing, and this covariate with whatever the column has added to it."""
        if self.kind == "unknown":
            return self._first_read(table)
        if self.kind == "number":
            return self, read_numbers(table, self.name, known, advice=_declare())
        return self._read_levels(table, read_text(table, self.name))

    def _first_read(self, table: Table) -> tuple["Covariate", Floats]:
        declared = table.require(self.name) in table.categorical
        plain = None if declared else table.plain_numbers(self.name)
        if plain is not None and not (np.isnan(plain) | np.isin(plain, table.codes(self.name))).all():
            return Covariate(self.name, "number").read(table)
        texts = read_text(table, self.name)
        kind = "category" if declared else _infer_kind(table, self.name, texts)
        if kind == "number":
            return Covariate(self.name, kind).read(table)
        levels = ("no", "yes") if kind == "boolean" else self.levels
        return Covariate(self.name, kind, levels)._read_levels(table, texts)

    def _read_levels(self, table: Table, texts: list[str]) -> tuple["Covariate", Floats]:
        codes: dict[str, float] = {level_key(level): code for code, level in enumerate(self.levels)} | {"": np.nan}
        if self.kind == "boolean":
            codes |= _BOOLEAN_CODES | dict.fromkeys(MISSING, np.nan)
        keys = {text: level_key(text) for text in set(texts)}
        levels = list(self.levels)
        order = table.ordered.get(table.require(self.name), ()) if self.kind == "category" else ()
        ranked = [(text, level_key(text)) for text in order if not table.is_code(self.name, text)]
        # The rest are sorted, so that the order of the rows does not matter.
        for text, key in (*ranked, *sorted(keys.items(), key=lambda item: item[::-1])):
            if key not in codes:
                codes[key] = len(levels)
                levels.append(text)
        limits.check_limit(len(levels), limits.CATEGORIES, f"categories in column {self.name!r}")
        by_text = {text: codes[key] for text, key in keys.items()}
        # A category that comes later goes last, which need not be its rank.
        ordered = (
            self.ordered
            if len(levels) == len(self.levels)
            else [key for _, key in ranked] == list(map(level_key, levels))
        )
        grown = replace(self, levels=tuple(levels), ordered=ordered)
        return grown, np.fromiter(map(by_text.__getitem__, texts), float, len(texts))


def level_key(text: str) -> str:
    key = as_key(text)
    # pandas saves the code 1 as 1.0 once its column has a gap.
    whole = _WHOLE_NUMBER.fullmatch(key)
    return whole[1] if whole else key.removesuffix(".") or key


def _infer_kind(table: Table, name: str, texts: list[str]) -> Kind:
    """A column that is mostly numbers is numeric, so that a typo in it is an error and not a category."""
    counts = Counter(key for key in map(as_key, _sample(texts)) if key not in MISSING)
    total = counts.total()
    if not total:
        return "unknown"
    if counts.keys() <= TRUTHS.keys():
        return "boolean"

    cells = dict(zip(texts, table.cells(name).tolist(), strict=True))
    notations = {key: notation_of(cells[text]) for text in set(_sample(texts)) if (key := as_key(text)) in counts}
    numbers = [key for key in counts if as_number(key, ".") is not None]

    def written_as(notation: Notation) -> list[str]:
        return [key for key in counts if notations[key] is notation]

    def mostly(keys: list[str]) -> bool:
        return 2 * sum(counts[key] for key in keys) >= total

    def refuse(keys: Collection[str], problem: str) -> Exception:
        row = next(row for row, text in enumerate(texts) if as_key(text) in keys)
        return table.error(row, name, f"{texts[row]!r} {problem}")

    whole, tops = [int(key) for key in counts if key.isdecimal()], [key for key in counts if _TOP_BAND.fullmatch(key)]
    if len(tops) == 1 and len(whole) == len(counts) - 1 < _FEW_VALUES and max(whole, default=0) < int(tops[0][:-1]):
        return "category"  # As in 0, 1, 2 and 3+.
    if mostly(numbers):
        return "number"
    for notation in (TIME, PERCENTAGE, MONEY, PAIR):
        if (keys := written_as(notation)) and mostly(keys + numbers):
            raise refuse(keys, f"{notation.problem} Or leave the column out of the covariates.")
    # Limits beside numbers are measurements. Beside ranges or each other, as in <50 and >=50, they are bands.
    bounds = written_as(BOUND)
    banded = any(_RANGE.fullmatch(key) for key in counts)
    if bounds and numbers and not banded and mostly(bounds + numbers):
        return "number"
    if mostly(numbers + [key for key in counts if _NEARLY_NUMBER.fullmatch(key) and key not in numbers]):
        return "number"
    varied = len(counts) > _FEW_VALUES or len(counts) == total
    if varied and mostly(keys := written_as(QUANTITY)):
        raise refuse(keys, f"{QUANTITY.problem} {_declare()}")
    return "category"


def _sample(texts: list[str], size: int = 10_000) -> list[str]:
    filled = [text for text in texts if text]
    return filled[:: 1 + len(filled) // size]


def _declare() -> str:
    return f"If the column holds categories, declare it when the study is created: {option('categorical')}."
