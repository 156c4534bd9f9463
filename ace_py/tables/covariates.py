"""One covariate: its type, and reading its column."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ace_py.maths.arrays import Floats
from ace_py.tables import limits
from ace_py.tables.cells import MISSING, TRUTHS, as_key, as_number
from ace_py.tables.table import Table

Kind = Literal["number", "boolean", "category", "unknown"]

_DECLARE = "If the column holds categories, declare it when the study is created: --categorical, or categorical=."
_BOOLEAN_CODES = {**TRUTHS, "0": 0, "n": 0, "f": 0, "1": 1, "y": 1, "t": 1}
# Digits among signs, currencies and the letters that are typed for 0 and 1: a number, mistyped or formatted.
_NEARLY_NUMBER = re.compile(r"(?=.*\d)[-+(]?[$€£¥]? ?-?\d[\dol.,' ]*[%$€£?*)]?")
_DATE = re.compile(r"\d{4}([-/.])\d\d?\1\d\d?([ t].*)?|\d\d?([-/.])(\d\d?|[a-z]{3})\3(\d\d){1,2}( .*)?")
_TIME = re.compile(r"(-?\d+ days?,? )?\+?\d\d?:\d\d(:\d\d(\.\d+)?)?( [ap]m)?")
_QUANTITY = re.compile(r"\d[\d.,]* ?[a-z°µμ][a-z/²2]*")
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.00?")
_FEW_VALUES = 12


@dataclass(frozen=True)
class Covariate:
    """Values are numbers, or positions in `levels`. The kind is `unknown` until a unit has a value that tells."""

    name: str
    kind: Kind = "unknown"
    levels: tuple[str, ...] = ()

    @property
    def one_hot(self) -> bool:
        """Two levels need only one column of 0 and 1, as a boolean has."""
        return self.kind != "number" and len(self.levels) != 2

    def __str__(self) -> str:
        if self.kind == "unknown":
            return f"{self.name}: no values yet"
        shown = ", ".join(self.levels[:8]) + (f" and {len(self.levels) - 8} more" if len(self.levels) > 8 else "")
        return f"{self.name}: {self.kind}" + (f" ({shown})" if shown else "")

    def read(self, table: Table) -> tuple["Covariate", Floats]:
        """The column's values, NaN where missing, and this covariate with whatever the column has added to it."""
        if self.kind == "unknown":
            return self._first_read(table)
        if self.kind == "number":
            return self, table.numbers(self.name, advice=_DECLARE)
        return self._read_levels(table, table.text(self.name))

    def _first_read(self, table: Table) -> tuple["Covariate", Floats]:
        declared = table.require(self.name) in table.categorical
        plain = None if declared else table.plain_numbers(self.name)
        if plain is not None and not np.isnan(plain).all():
            if not (np.abs(plain) > limits.MAGNITUDE).any():
                return Covariate(self.name, "number"), plain
            return Covariate(self.name, "number").read(table)
        texts = table.text(self.name)
        kind = "category" if declared else _infer_kind(table, self.name, texts)
        if kind == "number":
            return Covariate(self.name, kind).read(table)
        levels = ("no", "yes") if kind == "boolean" else self.levels
        return Covariate(self.name, kind, levels)._read_levels(table, texts)

    def _read_levels(self, table: Table, texts: list[str]) -> tuple["Covariate", Floats]:
        codes: dict[str, float] = {_level_key(level): code for code, level in enumerate(self.levels)} | {"": np.nan}
        if self.kind == "boolean":
            codes |= _BOOLEAN_CODES | dict.fromkeys(MISSING, np.nan)
        keys = {text: _level_key(text) for text in set(texts)}
        levels = list(self.levels)
        # Sorted, so that the order of the rows does not matter.
        for text, key in sorted(keys.items(), key=lambda item: item[::-1]):
            if key not in codes:
                codes[key] = len(levels)
                levels.append(text)
        limits.check_limit(len(levels), limits.CATEGORIES, f"categories in column {self.name!r}")
        by_text = {text: codes[key] for text, key in keys.items()}
        return replace(self, levels=tuple(levels)), np.fromiter(map(by_text.__getitem__, texts), float, len(texts))


def _level_key(text: str) -> str:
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

    def mostly(keys: list[str]) -> bool:
        return 2 * sum(counts[key] for key in keys) >= total

    def refuse(problem: str) -> Exception:
        row = next(row for row, text in enumerate(texts) if as_key(text) in counts)
        return table.error(row, name, f"{texts[row]!r} {problem} {_DECLARE}")

    if mostly([key for key in counts if _DATE.fullmatch(key) or _TIME.fullmatch(key)]):
        raise refuse("is a date or a time. Turn it into a number, such as an age, or leave the column out.")
    if mostly([key for key in counts if as_number(key, ".") is not None or _NEARLY_NUMBER.fullmatch(key)]):
        return "number"
    varied = len(counts) > _FEW_VALUES or len(counts) == total
    if varied and mostly([key for key in counts if _QUANTITY.fullmatch(key)]):
        raise refuse("looks like a number with a unit of measure. Give the number alone.")
    if len(counts) > _FEW_VALUES and len(counts) > 0.8 * total:
        raise refuse("looks like a name or a second id, as nearly every row differs. Leave it out of the covariates.")
    return "category"


def _sample(texts: list[str], size: int = 10_000) -> list[str]:
    filled = [text for text in texts if text]
    return filled[:: 1 + len(filled) // size]
