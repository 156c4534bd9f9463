"""What job a column has when the design does not name it: a covariate, an id, or a part of the outcome."""

import re
from collections.abc import Collection

import numpy as np

from ace_py.errors import AceError
from ace_py.tables.cells import MISSING, as_key
from ace_py.tables.table import Table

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


def check_no_outcomes(table: Table, taken: Collection[str]) -> None:
    """A table that was made after treatment may hold later measurements, and adjusting for those biases the effect."""
    if (names := _other_columns(table, taken)) and holds_values(table, "outcome"):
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
        numbered = all(re.fullmatch(r"[^.]*\d[^.]*", key) for key in distinct)
        serial = len(distinct) == len(keys) >= 3 and all(map(_SERIAL.fullmatch, distinct))
        if serial or (numbered and _NAME_OF_AN_ID.fullmatch(" ".join(_words(name)))) or _identifies(table, name):
            raise AceError(
                f"There is no id column in {table.source}, and column {name!r} looks like a name or a second id. Make "
                f"it the id: rename it, or create the study with --id {name!r}, or id={name!r}. If it is a covariate, "
                "list the covariates (--covariates, or covariates=)."
            )


def check_plain_outcomes(table: Table, taken: Collection[str]) -> None:
    """An outcome is taken as it stands, so a column that would qualify it cannot be passed over."""
    others = {name: " ".join(_words(name)) for name in _other_columns(table, taken)}
    # In a trial's whole export, a flag beside a duration that is not the outcome belongs to that duration.
    timed = any(
        _DURATION.fullmatch(words)
        and table.plain_numbers(name) is not None
        and holds_values(table, name)
        and table.text(name) != table.text("outcome")
        for name, words in others.items()
    )
    for name, words in others.items():
        censors = _CENSORING.fullmatch(words) and not (timed and words != "event")
        if (censors or _EXPOSURE.fullmatch(words)) and holds_values(table, name):
            meaning, remedy = (
                ("some outcomes are censored times", "whether the event came by a fixed time")
                if censors
                else ("outcomes are counts over unequal exposures", "a rate")
            )
            raise AceError(
                f"Column {name!r} of {table.source} suggests that {meaning}, which ACE cannot analyse. Give an outcome "
                f"that means the same for every unit, such as {remedy}, and remove the column."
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
