"""Checks of single settings, each of which returns the setting in its plain form."""

import os
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from math import gcd, inf, isfinite, lcm
from numbers import Integral, Real
from typing import Any

from ace_py.errors import AceError
from ace_py.wording import option

Missing = Sequence[float | str] | Mapping[str, Sequence[float | str]]
"""The codes for a missing value: in every column, or in each column that is named."""


def confirmed(confirm: Any, problem: str | None) -> None:
    """Refuses a step that cannot be undone and has this `problem`, unless the caller confirms it."""
    if confirm not in (True, False):
        raise AceError(f"confirm must be true or false, not {confirm!r}.")
    if problem and not confirm:
        raise AceError(f"{problem} To go ahead all the same, give {option('confirm', True)}.")


def one_of(setting: str, value: Any, choices: Iterable[str]) -> str:
    by_key = {choice.casefold(): choice for choice in choices}
    if not isinstance(value, str) or value.strip().casefold() not in by_key:
        raise AceError(f"Unknown {setting}: {value!r}. Choose from {', '.join(by_key.values())}.")
    return by_key[value.strip().casefold()]


def number(setting: str, value: Any, highest: float = inf, *, lowest: float = 0, whole: bool = False) -> Any:
    numeric = isinstance(value, Real) and not isinstance(value, bool) and isfinite(value)
    if not (numeric and lowest <= value <= highest and not (whole and value % 1)):
        span = f"from {lowest:g} to {highest:g}" if highest < inf else f"of {lowest:g} or more"
        raise AceError(f"{setting} must be a {'whole ' if whole else ''}number {span}, not {value!r}.")
    return int(value) if whole else float(value)


def whole_number(value: Any, name: str, least: int) -> int:
    """Of any size, as a seed may be. R and spreadsheets give 5.0 for 5."""
    exact = isinstance(value, Integral) or (isinstance(value, Real) and value % 1 == 0 and abs(float(value)) < 2**53)
    if isinstance(value, bool) or not exact or value < least:
        raise AceError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def level(value: Any) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise AceError(f"level must lie between 0 and 1, such as 0.95, not {value!r}.")
    return float(value)


def file_name(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise AceError(f"path must be the name of a file, not {reprlib.repr(value)}.")
    return os.fsdecode(value)


def names(setting: str, values: Any) -> tuple[str, ...]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise AceError(f"{setting} must be a list of names, such as ['a', 'b'], not {values!r}.")
    texts = tuple(str(value).strip() for value in values)
    keys = [text.casefold() for text in texts]
    for text, key in zip(texts, keys, strict=True):
        if not text or keys.count(key) > 1:
            raise AceError(f"{setting} has {f'{text!r} twice' if text else 'an empty name'}.")
    return texts


def missing(given: Any) -> Missing:
    def code(value: Any) -> float | str:
        if isinstance(value, str):
            try:
                value = float(value)
            except ValueError:
                return str(value.strip())
        return float(number("A code in missing", value, lowest=-inf))

    def codes(values: Any) -> list[float | str]:
        return list(map(code, values if isinstance(values, Iterable) and not isinstance(values, str) else [values]))

    if isinstance(given, Mapping) and given:
        return dict(zip(names("missing", given), map(codes, given.values()), strict=True))
    return tuple(codes(given))


def allowed(given: Any) -> dict[str, Any] | None:
    """Each column's values as a list of texts, or its range as {"least": ..., "most": ...} without any open end."""
    if not isinstance(given, Mapping):
        raise AceError("allowed must map each column to a list of its values, or to a tuple of its least and most.")
    found: dict[str, Any] = {}
    for name, values in zip(names("allowed", given), given.values(), strict=True):
        if isinstance(values, tuple) and len(values) == 2 and all(isinstance(end, Real | None) for end in values):
            values = {"least": values[0], "most": values[1]}
        if isinstance(values, Mapping):
            found[name] = ends = {
                one_of("end of a range in allowed", end, ("least", "most")): number(name, value, lowest=-inf)
                for end, value in values.items()
                if value not in (None, -inf, inf)
            }
            if ends.get("least", -inf) > ends.get("most", inf):
                raise AceError(f"In allowed, the range of {name!r} must start with its least value.")
        else:
            found[name] = list(names(f"allowed[{name!r}]", values))
        if not found[name]:
            raise AceError(f"allowed gives {name!r} no values and no limit.")
    return found or None


def codes_in(missing: Missing | None, column: str) -> Sequence[float | str]:
    if isinstance(missing, Mapping):
        return next((codes for name, codes in missing.items() if name.casefold() == column.casefold()), ())
    return missing or ()


def labelled(values: Any) -> Any:
    """A pandas Series that is labelled with text as a dictionary, so that it is never read by position."""
    if hasattr(values, "iloc") and values.ndim == 1 and any(isinstance(label, str) for label in values.index):
        return values.to_dict()
    return values


def for_each_arm(setting: str, values: Any, arms: Sequence[str]) -> dict[str, Any]:
    """A mapping with an entry for every arm, in the arms' order."""
    if not isinstance(values, Mapping):
        raise AceError(f"{setting} must map each arm's name to its value.")
    given = {one_of(f"arm in {setting}", str(arm), arms): value for arm, value in values.items()}
    if absent := [arm for arm in arms if arm not in given]:
        raise AceError(f"{setting} has no value for the arm {absent[0]!r}.")
    return {arm: given[arm] for arm in arms}


MOST_IN_RATIO = 100


def ratio(values: Any, arms: Sequence[str]) -> tuple[int, ...]:
    """The least whole numbers in the same proportion, from a number for each arm, in their order or by name."""
    if isinstance(values := labelled(values), Mapping):
        values = for_each_arm("ratio", values, arms).values()
    given = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if len(given) != len(arms) or not all(number("Each part of ratio", each) for each in given):
        example = ", ".join(["1"] * (len(arms) - 1) + ["2"])
        raise AceError(f"ratio needs a number above 0 for each of {', '.join(arms)}, such as {example}.")
    parts = [each / max(given) for each in map(float, given)]
    fractions = [Fraction(part).limit_denominator(MOST_IN_RATIO) for part in parts]
    whole = [int(each * lcm(*(other.denominator for other in fractions))) for each in fractions]
    if sum(whole) > MOST_IN_RATIO or any(abs(a - b) > 1e-6 * b for a, b in zip(fractions, parts, strict=True)):
        raise AceError(f"ratio must reduce to whole numbers whose sum is {MOST_IN_RATIO} at most. Round it.")
    return tuple(each // gcd(*whole) for each in whole)


def contrasts(value: Any, arms: Sequence[str]) -> dict[str, dict[str, float]]:
    """{name: {arm: coefficient}}, from that, from pairs (arm, reference), or from texts "arm - reference"."""
    if value is None:
        value = [(arm, arms[0]) for arm in arms[1:]]
    if not isinstance(value, Mapping):
        pairs = [_pair(pair, arms) for pair in (value if isinstance(value, list | tuple) else [value])]
        value = {f"{arm} - {reference}": {arm: 1, reference: -1} for arm, reference in pairs}
    if not value:
        raise AceError("contrasts is empty.")
    resolved = {}
    for name, row in value.items():
        if not isinstance(row, Mapping):
            raise AceError(f"The contrast {name!r} must map arms to coefficients.")
        coefficients = {
            one_of(f"arm in the contrast {name!r}", str(arm), arms): number(f"{name!r}", weight, lowest=-inf)
            for arm, weight in row.items()
        }
        if not any(coefficients.values()) or abs(sum(coefficients.values())) > 1e-9:
            raise AceError(f"The contrast {name!r} must compare different arms, with coefficients that sum to 0.")
        resolved[str(name)] = coefficients
    return resolved


def _pair(pair: Any, arms: Sequence[str]) -> tuple[str, str]:
    if isinstance(pair, str):
        written = {f"{a}{dash}{b}".casefold(): (a, b) for a in arms for b in arms for dash in ("-", " - ")}
        pair = written.get(pair.strip().casefold(), pair)
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise AceError(f"The contrast {pair!r} must be a pair of arms, such as '{arms[1]} - {arms[0]}'.")
    return one_of("arm in contrasts", str(pair[0]), arms), one_of("arm in contrasts", str(pair[1]), arms)


MOST_INTERIMS = 19


def interims(value: Any) -> tuple[float, ...]:
    """Rising shares of a budget. The final look is always there, so a last share of 1 is dropped."""
    given = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    shares = [number("Each share in interims", share, 1.0, lowest=0.01) for share in given]
    shares = shares[:-1] if shares[-1:] == [1.0] else shares
    if not 0 < len(shares) <= MOST_INTERIMS or any(b - a < 0.00999 for a, b in pairwise([*shares, 1.0])):
        raise AceError(
            f"interims must be 1 to {MOST_INTERIMS} shares of the budget, which rise by at least 0.01 and stay below "
            "1, such as 0.5 and 0.75."
        )
    return tuple(shares)
