"""Missing-value codes, such as -99 and 999: declared ones are gaps, and undeclared ones are queried."""

from collections.abc import Callable, Sequence

import numpy as np

from ace_py.maths.linalg import Floats
from ace_py.tables.cells import as_number
from ace_py.tables.table import Table

Known = Callable[[], Floats]
"""A column's values that the study already has, oldest first. They are fetched only to judge a code."""

_NINES = [10**digits - 1 for digits in range(2, 10)]
_POSITIVE = [code for n in _NINES for code in (n, n + 0.9, round(n + 0.99, 2), n - 1, n - 2, n // 9 * 8, n // 9 * 7)]
_CODES = np.sort([*_POSITIVE, *(-code for code in _POSITIVE), -9, -8, -7, -1])
_ENOUGH_FOR_A_RANGE = 10
_UNIT_GAP = 30


def read_numbers(
    table: Table,
    name: str,
    missing: Sequence[float] | None,
    known: Known | None = None,
    *,
    truths: bool = False,
    advice: str = "",
) -> Floats:
    """`Table.numbers`, with NaN for the codes in `missing`. Another code that stands apart is refused."""
    values = table.numbers(name, truths=truths, advice=advice)
    if missing:
        values[np.isin(values, missing)] = np.nan
    coded = is_code(values)
    suspects = [code for code in np.unique(values[coded]).tolist() if code not in table.real]
    if not suspects:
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
                f"create the study with --missing {code:.12g}, or missing=[{code:.12g}]. If it is real, confirm it "
                f"with --real {code:.12g}, or real=[{code:.12g}].",
            )
    return values


def check_one_unit(table: Table, name: str, values: Floats, stored: Floats) -> None:
    """Refuses a covariate that falls into two groups far apart, as when one site records grams and the rest kilograms.

    A few such values are wild, and do no harm. More would be taken as real, and spoil the column for everyone.
    """
    if (cut := _between_units(np.concatenate([values, stored]))) is None or _between_units(stored) is not None:
        return
    everyone = np.concatenate([values, stored])
    low, high = everyone[everyone < cut], everyone[everyone > cut]
    odd = values > cut if len(high) <= len(low) else values < cut
    value = values[row := int(odd.argmax() if odd.any() else np.argmax(~np.isnan(values)))]
    if value not in table.real:
        raise table.error(
            row,
            name,
            f"the values seem to be in two units of measure: {len(low)} are {span(low)}, and {len(high)} are "
            f"{span(high)}. Convert them to one. If they are real, give the column's logarithm, or confirm them with "
            f"--real {value:.12g}, or real=[{value:.12g}].",
        )


def _between_units(values: Floats) -> float | None:
    """A value inside a gap of 30 times or more, which is wider than either of the measured groups beside it."""
    values = np.sort(values[~np.isnan(values)])
    if len(values) < _ENOUGH_FOR_A_RANGE or values[0] <= 0 or values[-1] < _UNIT_GAP * values[0]:
        return None
    ratios = values[1:] / values[:-1]
    low, high = np.split(values, [ratios.argmax() + 1])
    if min(len(low), len(high)) <= max(len(values) // 50, 2) or min(len(set(low)), len(set(high))) < 3:
        return None
    apart = ratios.max() >= max(_UNIT_GAP, low[-1] / low[0], high[-1] / high[0])
    return float(np.sqrt(low[-1] * high[0])) if apart else None


def check_no_unit_dominates(table: Table, name: str, weights: Floats, stored: Floats) -> None:
    """Refuses a weight that would take over the estimate, as a slip of the keyboard does."""
    row = int(weights.argmax())
    others = np.concatenate([np.delete(weights, row), stored])
    if np.count_nonzero(others) < _ENOUGH_FOR_A_RANGE or (top := weights[row]) in table.real:
        return
    if top > 10 * others.max() and top > others.sum() / 4:
        raise table.error(
            row,
            name,
            f"this unit would hold {top / (top + others.sum()):.0%} of all the weight, as the others are "
            f"{span(others)}. Correct it, or confirm it with --real {top:.12g}, or real=[{top:.12g}].",
        )


def read_text(table: Table, name: str, missing: Sequence[float] | None) -> list[str]:
    """`Table.text`, with the codes in `missing` left empty."""
    texts = table.text(name)
    gaps = {text for text in set(texts) if as_number(text, ".") in missing} if missing else ()
    return ["" if text in gaps else text for text in texts] if gaps else texts


def span(values: Floats) -> str:
    """The range, for a person to read."""
    low, high = (f"{end:.0f}" if 1e5 <= abs(end) < 1e15 else f"{end:.5g}" for end in (values.min(), values.max()))
    return f"all {low}" if low == high else f"{low} to {high}"


def is_code(values: Floats) -> np.ndarray:
    found: np.ndarray = _CODES.take(np.searchsorted(_CODES, values), mode="clip") == values
    return found


def _stands_apart(code: float, others: Floats) -> bool:
    """Whether a value is too far from the column's `others` to be taken on trust."""
    if -code in _NINES and not (others < 0).any():
        return True
    wild = np.abs(others) > 10 * max(abs(code), 99)
    if wild.sum() <= 1 + len(others) // 100:
        others = others[~wild]  # One slip of the keyboard must not hide a code.
    if not len(others):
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
