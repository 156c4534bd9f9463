"""Ways of writing a quantity that are neither a number nor a category, and the remedy for each."""

import datetime
import re
from typing import Any, NamedTuple

import numpy as np

from ace_py.tables.cells import as_key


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
QUANTITY = Notation(
    r"\d[\d.,]* ?[a-z°µμ][a-z/²2]*", "looks like a number with a unit of measure. Give the number alone."
)


def notation_of(cell: Any) -> Notation | None:
    if isinstance(cell, datetime.date | datetime.time | datetime.timedelta | np.datetime64 | np.timedelta64):
        return TIME
    key = as_key(cell)
    notations = (TIME, PERCENTAGE, MONEY, PAIR, BOUND, QUANTITY)
    return next((notation for notation in notations if re.fullmatch(notation.pattern, key)), None)
