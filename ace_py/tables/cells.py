"""What one cell means: text, a number, a truth value, a notation that is none of these, or nothing."""

import datetime
import math
import re
import string
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

MISSING = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", ".", "-", "\N{EN DASH}", "\N{EM DASH}"}
    | {f".{letter}" for letter in string.ascii_lowercase}  # Stata's and SAS's
)
"""What stands for a missing number. In ids and categories only the empty cell does."""
TRUTHS = {"false": 0, "no": 0, "true": 1, "yes": 1}
INITIALS = {"n": 0, "y": 1}
EVENTS = (
    TRUTHS
    | dict.fromkeys(("censored", "censor", "alive", "no event"), 0)
    | dict.fromkeys(("event", "dead", "died", "death", "deceased", "failed", "failure"), 1)
)
"""The words that plainly say whether a time ended in its event."""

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

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_WHOLE_NUMBER = re.compile(r"-?\d+([.,]0+)?|\d(\.\d+)?e\+\d\d")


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


class Notation(NamedTuple):
    pattern: str
    """Matches the whole of a cell, in lower case."""
    problem: str


_AMOUNT = r"[-+]?(\d[\d.,' ]*|[.,]\d+)"
_CURRENCY = (
    r"([a-z]{0,2}[$€£¥₹₩₽₺₪₦]|usd|eur|gbp|chf|jpy|cny|rmb|inr|cad|aud|nzd|sek|nok|dkk|pln|czk|huf|brl|mxn|zar|krw"
    r"|sgd|hkd|kes|ngn|(fr|kr|rs)\.?|zł)"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_DAY = r"\d\d?(st|nd|rd|th)?"
_DATES = (
    r"\d{4}(?P<a>[-/.])\d\d?(?P=a)\d\d?([ t].*)?",
    r"\d\d?(?P<b>[-/.])(\d\d?|[a-z]{3})(?P=b)(\d\d){1,2}( .*)?",
    rf"({_DAY}[-/. ]*)?{_MONTH}[-/ ]*({_DAY},? )?'?(\d\d){{1,2}}([ :].*)?",
    rf"({_DAY}|\d{{4}})[-/. ]*{_MONTH}|{_MONTH}[- ]{_DAY}",
    r"(19|20)\d\d[-/m](0[1-9]|1[0-2])|(0?[1-9]|1[0-2])[-/](19|20)\d\d",
    r"(19|20)\d\d[- ]?(q[1-4]|w\d\d)",
    r"(-?\d+ days?,? )?\+?\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?",
)

TIME = Notation(
    "|".join(_DATES), "is a date or a time. Turn it into a number on one scale, such as an age or a count of days."
)
PERCENTAGE = Notation(rf"{_AMOUNT}%", "is not a number, but a percentage. Give the number without the % sign.")
MONEY = Notation(
    rf"[-(]?{_CURRENCY} ?{_AMOUNT}(\.-)?\)?|{_AMOUNT}{_CURRENCY}",
    "is not a number, but an amount of money. Give the number alone, in one currency.",
)
PAIR = Notation(r"\d{2,3} ?/ ?\d{2,3}( ?mmhg)?", "is not a number, but two. Give each a column of its own.")
BOUND = Notation(
    rf"([<>]=?|[≤≥]) ?{_AMOUNT}",
    "is not a number, but a limit. Put a number in its place, such as the limit itself, or put every value in a band.",
)
DEBIT = Notation(
    rf"\({_AMOUNT}\)|{_AMOUNT}-", "is not a number. If it is a negative one, write it with a minus sign in front."
)
ERROR = Notation(
    r"#(div/0!|value!|ref!|name\?|num!|null!|spill!|calc!|#+)",
    "is not a number, but a spreadsheet's error. Mend its formula, or leave the cell empty.",
)
QUANTITY = Notation(
    r"-?\d[\d.,]* ?([a-z°μ]+[23]?|mm hg|([a-z°μ×*].*|10[e^*]?\d+ ?)?/ ?[a-zμ].*|[x×*] ?10.*)",  # noqa: RUF001
    "looks like a number with a unit of measure. Give the number alone.",
)


def notation_of(cell: Any) -> Notation | None:
    if isinstance(cell, datetime.date | datetime.time | datetime.timedelta | np.datetime64 | np.timedelta64):
        return TIME
    key = as_key(cell)
    notations = (TIME, PERCENTAGE, MONEY, PAIR, BOUND, DEBIT, ERROR, QUANTITY)
    return next((notation for notation in notations if re.fullmatch(notation.pattern, key)), None)


def as_integers(ids: Sequence[str | None]) -> Sequence[str | int | None]:
    """The ids as integers, if each is one as Python writes it."""
    if all(id is None or _INTEGER.fullmatch(id) for id in ids):
        return [None if id is None else int(id) for id in ids]
    return ids


def id_key(id: str) -> str:
    """One form for A7 and a7, and for 7, 7.0 (from pandas), 007 (before a spreadsheet) and 7e+00 (from R)."""
    key = id.lower() if id.isascii() and " " not in id else as_key(id)
    if (key.isdigit() and key[0] != "0") or not _WHOLE_NUMBER.fullmatch(key):
        return key
    return re.sub(r"\.0+$", "", f"{Decimal(key.replace(',', '.')):f}")
