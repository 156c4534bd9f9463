"""What one cell means: text, a number, a truth value, or nothing."""

import math
import re
import string
import unicodedata
from typing import Any

import numpy as np

MISSING = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", ".", "-", "\N{EN DASH}", "\N{EM DASH}"}
    | {f".{letter}" for letter in string.ascii_lowercase}  # Stata's and SAS's
)
"""What stands for a missing number. In ids and categories only the empty cell does."""
TRUTHS = {"false": 0, "no": 0, "true": 1, "yes": 1}

_GAP_TYPES = frozenset({"NoneType", "NAType", "NaTType", "MaskedConstant"})
_INVISIBLE = "\ufeff\u200b\u200e\u200f"
_FORMULA = re.compile(r"[=+@\t\r-]")
_ESCAPED = re.compile(r"'+(?=[=+@-])")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")
_SPACERS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_GROUPING = {".": "," + _SPACERS, ",": "." + _SPACERS}
_NUMBER = {
    mark: re.compile(rf"[-+]?((\d+|[1-9]\d{{0,2}}([{grouping}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?")
    for mark, grouping in _GROUPING.items()
}


def as_text(cell: Any) -> str:
    """The cell as typed, less stray spaces and `escape`'s mark. A whole number has no point, so 7.0 and 7 agree."""
    if isinstance(cell, str):
        if not cell.isascii():
            cell = unicodedata.normalize("NFC", cell).strip().strip(_INVISIBLE)
        text = str(cell).strip()
        return text.lstrip("'") if text[:1] == "'" and _ESCAPED.match(text) else text
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else str(int(cell)) if float(cell).is_integer() else str(cell)
    return "" if type(cell).__name__ in _GAP_TYPES else str(cell)


def as_key(cell: Any) -> str:
    """The form in which headers, arms and categories are compared: letter case and runs of spaces do not count."""
    return " ".join(unicodedata.normalize("NFKC", as_text(cell)).casefold().split())


def as_number(text: str, decimal: str) -> float | None:
    """The number that `text` spells with this decimal mark, if it spells one."""
    text = text.replace("\N{MINUS SIGN}", "-").replace("\N{FULLWIDTH FULL STOP}", ".")
    if not _NUMBER[decimal].fullmatch(text):
        return None
    return float(re.sub(f"[{_GROUPING[decimal]}]", "", text).replace(",", "."))


def escape(text: str) -> str:
    """Text that a spreadsheet will show and never run."""
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text
