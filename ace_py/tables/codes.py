"""Missing-value codes, such as -99 and 999: declared ones are gaps, and undeclared ones are queried."""

from collections.abc import Callable

import numpy as np

from ace_py.gp.linalg import Bools, Floats
from ace_py.tables.cells import as_number
from ace_py.tables.table import Table
from ace_py.wording import option

Known = Callable[[], Floats]
"""A column's values that the study already has, oldest first. They are fetched only to judge a code."""

_NINES = [10**digits - 1 for digits in range(2, 10)]
_POSITIVE = [code for n in _NINES for code in (n, n + 0.9, round(n + 0.99, 2), n - 1, n - 2, n // 9 * 8, n // 9 * 7)]
_CODES = np.sort([*_POSITIVE, *(-code for code in _POSITIVE), -9, -8, -7, -1])
_ENOUGH_FOR_A_RANGE = 10


def read_numbers(
    table: Table, name: str, known: Known | None = None, *, truths: bool = False, advice: str = ""
) -> Floats:
    """`Table.numbers`, with NaN for the declared codes. Another code that stands apart is refused."""
    values = table.numbers(name, truths=truths, advice=advice)
    values[_gaps(table, name, values, known)] = np.nan
    coded = is_code(values)
    suspects = [code for code in np.unique(values[coded]).tolist() if code not in table.real]
    if not suspects or table.is_declared(name):
        return values
    stored = np.empty(0) if known is None else known()
    ordinary = ~is_code(stored) & ~np.isnan(stored)
    # A code that was stored before any ordinary value had nothing to be judged against, so it vouches for nothing.
    accepted = stored[ordinary.argmax() :] if ordinary.any() else stored[:0]
    others = np.concatenate([values[~coded & ~np.isnan(values)], stored[ordinary]])
    for code in suspects:
        if code not in accepted and _stands_apart(code, others):
            beside = f", as the column's other values are {span(others)}" if len(others) else ""
            raise table.error(
                int(np.argmax(values == code)),
                name,
                f"{code:.12g} looks like a code for a missing value{beside}. If it is one, leave the cell empty, or "
                f"create the study with {option('missing', [code])}. If it is real, confirm it "
                f"with {option('real', [code])}. With {option('missing', [])}, a study takes "
                "every number as real.",
            )
    return values


def read_text(table: Table, name: str) -> list[str]:
    """`Table.text`, with the declared codes left empty."""
    texts = table.text(name)
    if not table.codes(name):
        return texts
    cells = table.unlabelled(name)
    numbers = {cell: as_number(cell, ".") for cell in set(cells)}
    gaps = _gaps(table, name, np.array([numbers[cell] for cell in cells], float), None)
    return ["" if gap else text for text, gap in zip(texts, gaps.tolist(), strict=True)]


def _gaps(table: Table, name: str, values: Floats, known: Known | None) -> Bools:
    """Where the declared codes are. One that was declared for every column may be a real value in this one."""
    gaps = np.isin(values, table.codes(name))
    if not gaps.any():
        return gaps
    others = np.concatenate([values[~gaps], () if known is None else known()])
    others = others[~np.isnan(others)]
    for code in np.unique(values[gaps]).tolist():
        row, in_doubt = int(np.argmax(values == code)), not table.is_declared(name) and _is_ordinary(code, others)
        if in_doubt and code in table.real:
            gaps &= values != code
        elif in_doubt:
            raise table.error(
                row,
                name,
                f"{code:.12g} is a code for a missing value, but could be real here, as the column's other values are "
                f"{span(others)}. If it is missing, leave the cell empty, or create the study with each column's own "
                f"codes: {option('missing', {name: [code]})}. If it is real, confirm "
                f"it with {option('real', [code])}.",
            )
        elif code in table.real and not table.is_declared(name):
            problem = "cannot be real here, since it is a code for a missing value. Leave the cell empty."
            raise table.error(row, name, f"{code:.12g} {problem}")
    return gaps


def check_no_unit_dominates(table: Table, name: str, weights: Floats, stored: Floats) -> None:
    """Refuses a weight that would take over the estimate, as a slip of the keyboard does."""
    row = int(weights.argmax())
    others = np.concatenate([np.delete(weights, row), stored])
    if np.count_nonzero(others) < _ENOUGH_FOR_A_RANGE or (top := weights[row]) in table.real or table.is_declared(name):
        return
    if top > 10 * others.max() and top > others.sum() / 4:
        raise table.error(
            row,
            name,
            f"this unit would hold {top / (top + others.sum()):.0%} of all the weight, as the others are "
            f"{span(others)}. Correct it, or confirm it with {option('real', [top])}.",
        )


def span(values: Floats) -> str:
    """The range, for a person to read."""
    low, high = (f"{end:.0f}" if 1e5 <= abs(end) < 1e15 else f"{end:.5g}" for end in (values.min(), values.max()))
    return f"all {low}" if low == high else f"{low} to {high}"


def is_code(values: Floats) -> np.ndarray:
    found: np.ndarray = _CODES.take(np.searchsorted(_CODES, values), mode="clip") == values
    return found


def _without_slips(code: float, others: Floats) -> Floats:
    """One slip of the keyboard must not hide a code."""
    wild = np.abs(others) > 10 * max(abs(code), 99)
    return others[~wild] if wild.sum() <= 1 + len(others) // 100 else others


def _is_ordinary(code: float, others: Floats) -> bool:
    """Whether a value is within half a range of the column's `others`, and has a sign that they have."""
    if not len(others := _without_slips(code, others)):
        return False
    low, high = others.min(), others.max()
    return bool(abs(code - (low + high) / 2) < high - low and not (code <= 0 < low or code < 0 <= low))


def _stands_apart(code: float, others: Floats) -> bool:
    """Whether a value is too far from the column's `others` to be taken on trust."""
    if -code in _NINES and not (others < 0).any():
        return True
    if not len(others := _without_slips(code, others)):
        return False
    low, high, few = float(others.min()), float(others.max()), len(others) < _ENOUGH_FOR_A_RANGE
    if low <= code <= high:
        return False
    gap, width = max(low - code, code - high), high - low
    if code < 0 <= low and gap >= 20 and len(others) >= 3 and gap > width * (3 if few else 1 / 3):
        return True  # The only negative value, such as -9 among ages.
    if few:
        return abs(code) > 80 + 5 * max(-low, high)
    nearest = low if code < low else high
    if gap < 5 or gap <= width or 0.5 <= nearest / code <= 2:
        return False
    # Counts and amounts have long tails, so there the gap must also exceed the upper half's width in logarithms.
    return not 0 <= low <= high < code or (1 + code) / (1 + high) > (1 + high) / (1 + float(np.median(others)))
