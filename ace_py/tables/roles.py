"""What a column seems to be for. Each guess here only refuses, and the setting that its message names turns it off."""

import re
from collections.abc import Collection
from difflib import SequenceMatcher

import numpy as np

from ace_py.errors import AceError
from ace_py.tables.cells import EVENTS, MISSING, TRUTHS, as_key, as_number, notation_of
from ace_py.tables.table import Table
from ace_py.wording import option

NEVER_COVARIATES = frozenset({"outcome", "arm", "probability", "propensity", "weights", "cost"})
"""`weight` is absent, since it is usually a body's. A column that the design names for weights is left out anyway."""

_EXPORTED = ("analysed", "withdrawn", "excluded", "added", "enrolled", "period", "stratum", "key")
_PERSON = re.compile(r"((first|last|full|given|family|patient|participant|subject) ?)?name|surname|e ?mail")
_ID = re.compile(r"(.* )?(id|pid|u?uid|mrn|u?subjid)|(patient|participant|record|subject(?=.))( ?(id|no|number))?")
_SERIAL = re.compile(r"[a-z]{1,8}[-_]?\d{3,}")
_CENSORING = re.compile(r"(.* )?(cens|censor(ed|ing)?|cnsr)( .*)?|(vital |fu ?)?stat(us)?|event|died|dead|death|alive")
_TIME_AT_RISK = re.compile(r"(person|patient) ?(time|years|days)|time at risk")
_FEW_ROWS = 12
_ROWS_TO_JUDGE_BY = 10_000


def default_covariates(table: Table, taken: Collection[str]) -> list[str]:
    """Every column but those `taken` for another job. One that identifies people is refused."""
    names = _other_columns(table, taken)
    for name in names:
        if _identifies(table, name):
            raise AceError(
                f"Column {name!r} of {table.source} looks like a name or a second id, so it cannot be a covariate by "
                f"default. Remove it, make it the id ({option('id')}), or list the covariates "
                f"({option('covariates')})."
            )
    return names


def check_no_outcomes(table: Table, outcomes: Collection[str], taken: Collection[str]) -> None:
    """A table that was made after treatment may hold later measurements, and adjusting for those biases the effect."""
    names = _other_columns(table, taken)
    if names and any(holds_values(table, name) for name in ("outcome", *outcomes)):
        raise AceError(
            f"There are outcomes in {table.source}, so its other columns may have been measured after treatment: "
            f"{', '.join(names[:30])}. Create the study with the covariates named ({option('covariates')}), and "
            "name only those that were known before treatment."
        )


def holds_values(table: Table, name: str) -> bool:
    return table.find(name) is not None and bool(_values(table, name))


def check_no_other_id(table: Table, taken: Collection[str]) -> None:
    """For a table with no id column. Beside an id under another name, a row number would pass for someone else."""
    for name in _other_columns(table, taken):
        if _identifies(table, name) or _numbers_rows_otherwise(table, name):
            raise AceError(
                f"There is no id column in {table.source}, and column {name!r} looks like a name or a second id. Make "
                f"it the id: rename it, or create the study with {option('id', name)}. If it is a covariate, "
                f"list the covariates ({option('covariates')})."
            )


def check_not_censored(table: Table, outcome: str, taken: Collection[str]) -> None:
    """For an outcome whose type was not given. Censored times that are taken as they stand give a wrong effect."""
    numbers = table.plain_numbers(outcome)
    if numbers is not None and (numbers[~np.isin(numbers, table.codes(outcome))] < 0).any():
        return
    for name in _other_columns(table, taken):
        if _CENSORING.fullmatch(_words(name).removeprefix(f"{_words(outcome)} ")):
            values = _values(table, name)
            if 0 < len(values) <= 2 and all(key in EVENTS or as_number(key, ".") in (0, 1, 2) for key in values):
                raise AceError(
                    f"Column {name!r} of {table.source} suggests that some values of {outcome!r} are censored times. "
                    f"If so, create the study with outcome_type='time-to-event', a horizon, and event={name!r} (or "
                    f"event='{name}=0', if 0 is the event). If not, remove the column, or create the study with "
                    "outcome_type='continuous'."
                )


def check_not_a_count(table: Table, outcome: str, taken: Collection[str]) -> None:
    """For an outcome whose type was not given."""
    for name in _other_columns(table, taken):
        if _TIME_AT_RISK.fullmatch(_words(name)) and holds_values(table, name):
            raise AceError(
                f"Column {name!r} of {table.source} suggests that {outcome!r} counts events over unequal exposures. "
                f"If so, create the study with outcome_type='count' and exposure={name!r}. If not, remove the column, "
                "or create the study with outcome_type='continuous'."
            )


def check_no_exposure(table: Table, outcome: str, taken: Collection[str], exposure: str, any_name: bool) -> None:
    """For a count whose column of exposures is absent. With `any_name`, any unread column of amounts could be that."""
    for name in unread_columns(table, taken):
        numbers = {as_number(key, table.decimal or ".") for key in _values(table, name)} if any_name else set()
        is_amount = not numbers <= {0, 1} and all(number is not None and number >= 0 for number in numbers)
        if is_amount or _TIME_AT_RISK.fullmatch(_words(name)):
            raise AceError(
                f"Column {name!r} of {table.source} is not read, and could be the exposure over which {outcome!r} was "
                f"counted. If so, rename it {exposure!r}, or create the study with exposure={name!r}. If not, remove "
                "it, or create the study with exposure=''."
            )


def unread_columns(table: Table, taken: Collection[str]) -> list[str]:
    """Those that hold values, and are neither `taken` nor of the kind that a study's own export has."""
    names = _other_columns(table, [*taken, *_EXPORTED])
    return [name for name in dict.fromkeys(names) if names.count(name) > 1 or holds_values(table, name)]


def check_spelling(table: Table, wanted: str, taken: Collection[str]) -> None:
    """A table may lack the `wanted` column, but not have it twice, or under a misspelt name.

    First letters and digits tell real measures apart: height and weight, cd4_week2 and cd4_week4.
    """
    twins = [name for name in table.names if as_key(name) == as_key(wanted) and (name == wanted or name not in taken)]
    if len(twins) > 1:
        raise AceError(f"Either of {' and '.join(map(repr, twins))} in {table.source} could be {wanted!r}. Keep one.")
    for name in () if table.find(wanted) else _other_columns(table, taken):
        one, other = (_words(each).replace(" ", "") for each in (name, wanted))
        alike = one[:1] == other[:1] and re.findall(r"\d", one) == re.findall(r"\d", other)
        is_slip = sorted(one) == sorted(other) or SequenceMatcher(None, one, other).ratio() > 0.85
        if one and alike and is_slip and holds_values(table, name):
            raise AceError(
                f"There is no column {wanted!r} in {table.source}, but there is {name!r}, which the study does not "
                f"read. If they are the same, rename it {wanted!r}. If not, remove it."
            )


def _other_columns(table: Table, taken: Collection[str]) -> list[str]:
    skipped = NEVER_COVARIATES | {as_key(name) for name in taken}
    return [name for name in table.names if as_key(name) not in skipped]


def _values(table: Table, name: str) -> set[str]:
    return set(map(as_key, set(table.text(name)))) - MISSING


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def _identifies(table: Table, name: str) -> bool:
    """Whether a column is headed as people's names are, or tells the rows apart and measures nothing."""
    if _PERSON.fullmatch(_words(name)):
        return not (values := _values(table, name)) or not values <= {"0", "1", *TRUTHS}
    is_named_so = _ID.fullmatch(_words(name)) or _words(name) == "subject"
    if not is_named_so and table.plain_numbers(name) is not None:
        return False
    keys = [key for key in map(as_key, table.cells(name)[:_ROWS_TO_JUDGE_BY].tolist()) if key not in MISSING]
    distinct = set(keys)
    if len(distinct) <= 0.8 * len(keys):
        return False
    if _ID.fullmatch(_words(name)) or (_words(name) == "subject" and re.search(r"\d", keys[0])):  # Or else a school's.
        return True
    if len(keys) <= _FEW_ROWS:
        return len(keys) >= 3 and all(map(_SERIAL.fullmatch, distinct))
    # Numbers measure something, and dates and amounts have a refusal of their own.
    words = (key for key in distinct if as_number(key, ".") is None and notation_of(key) is None)
    return 2 * sum(any(map(str.isalpha, key)) for key in words) > len(distinct) and name not in table.categorical


def _numbers_rows_otherwise(table: Table, name: str) -> bool:
    """Whether a column counts the rows, but would disagree with the numbers that the study gives them."""
    values = table.plain_numbers(name)
    if values is None or len(values) <= _FEW_ROWS or values.min() not in (0, 1):
        return False
    return bool((np.diff(np.sort(values)) == 1).all() and (values != np.arange(len(values)) + 1).any())
