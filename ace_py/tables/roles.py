"""What a column seems to be for, from its name and its values, so that none takes the wrong job in silence."""

import re
from collections.abc import Collection
from os.path import commonprefix

import numpy as np

from ace_py.endpoints import Endpoint
from ace_py.errors import AceError
from ace_py.tables.cells import MISSING, TRUTHS, as_key, as_number
from ace_py.tables.table import Table

NEVER_COVARIATES = frozenset({"outcome", "arm", "probability", "propensity", "weights", "cost"})
"""`weight` is absent, since it is usually a body's. A column that the design names for weights is left out anyway."""

_EXPORTED = ("analysed", "withdrawn", "excluded", "added", "enrolled", "period", "stratum", "key")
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
_VITAL_STATUS = re.compile(r"(is |has |vital |survival |os )?(status|died|dead|death|deceased|alive)")
_STATES = frozenset({"0", "1", "2", "0.0", "1.0", "2.0", "dead", "died", "alive", "censored", "event", *TRUTHS})
_ANY_OUTCOME = re.compile(r"(primary )?(outcome|endpoint)|y|response|result|value")
_TIME_IN_A_NAME = re.compile(r"time|surv|duration|follow|\b(day|week|month|year|hour)s\b|\b(t|os|[pder]fs|tt[epf])\b")
_COUNT_IN_A_NAME = re.compile(r"count|number|\b(n|num|no)\b|s$")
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


def check_no_outcomes(table: Table, outcomes: Collection[str], taken: Collection[str]) -> None:
    """A table that was made after treatment may hold later measurements, and adjusting for those biases the effect."""
    names = _other_columns(table, taken)
    if names and any(holds_values(table, name) for name in ("outcome", *outcomes)):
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
        with_digits = all(re.fullmatch(r"[^.]*\d[^.]*", key) for key in distinct)
        serial = len(distinct) == len(keys) >= 3 and all(map(_SERIAL.fullmatch, distinct))
        if serial or (with_digits and _NAME_OF_AN_ID.fullmatch(" ".join(_words(name)))) or _identifies(table, name):
            raise AceError(
                f"There is no id column in {table.source}, and column {name!r} looks like a name or a second id. Make "
                f"it the id: rename it, or create the study with --id {name!r}, or id={name!r}. If it is a covariate, "
                "list the covariates (--covariates, or covariates=)."
            )


def check_plain_outcomes(table: Table, endpoint: Endpoint, taken: Collection[str]) -> None:
    """An outcome is taken as it stands, so a column that would qualify it cannot be passed over."""
    outcome, family = endpoint.name, endpoint.family
    if family.pooled and not (family.optional and table.find(*endpoint.columns[1:]) is None):
        return
    others = {name: " ".join(_words(name)) for name in _other_columns(table, taken)}
    title = " ".join(_words(outcome))
    is_vague, is_duration = _ANY_OUTCOME.fullmatch(title), _TIME_IN_A_NAME.search(title)
    # In a trial's whole export, a flag beside a duration that is not the outcome belongs to that duration.
    timed = not is_duration and any(
        _DURATION.fullmatch(words)
        and table.plain_numbers(name) is not None
        and holds_values(table, name)
        and table.text(name) != table.text(outcome)
        for name, words in others.items()
    )
    for name, words in others.items():
        flags = _CENSORING.fullmatch(words) or (
            _VITAL_STATUS.fullmatch(words)
            and family.free_noise
            and (MISSING | _STATES).issuperset(map(as_key, set(table.text(name))))
            and not any(
                text.startswith("-") and text not in MISSING and as_number(text, ".") not in table.missing
                for text in table.text(outcome)
            )
        )
        censors = flags and not family.pooled and (is_vague or is_duration) and not (timed and words != "event")
        # A flag that is named after the outcome belongs to it, whatever the outcome is called.
        censors = censors or bool(
            words.startswith(f"{title} ")
            and not family.pooled
            and family.free_noise
            and _CENSORING.fullmatch(words.removeprefix(f"{title} "))
        )
        exposes = _EXPOSURE.fullmatch(words) and (family.pooled or is_vague or _COUNT_IN_A_NAME.search(title))
        if (censors or exposes) and holds_values(table, name):
            meaning, remedy = (
                ("some outcomes are censored times", f"outcome_type='time-to-event', a horizon and event={name!r}")
                if censors
                else ("outcomes are counts over unequal exposures", f"outcome_type='count' and exposure={name!r}")
            )
            raise AceError(
                f"Column {name!r} of {table.source} suggests that {meaning}, which this study cannot analyse. For "
                f"those, create a study with {remedy}. If the column has no bearing on {outcome!r}, remove it."
            )


def unread_columns(table: Table, taken: Collection[str]) -> list[str]:
    """Those that hold values, and are neither `taken` nor of the kind that a study's own export has."""
    names = _other_columns(table, [*taken, *_EXPORTED])
    return [name for name in dict.fromkeys(names) if names.count(name) > 1 or holds_values(table, name)]


def check_spelling(table: Table, wanted: str, taken: Collection[str]) -> None:
    """A table may lack the `wanted` column, but not have it under a misspelt name."""
    for name in () if table.find(wanted) else _other_columns(table, taken):
        if _is_slip("".join(_words(name)), "".join(_words(wanted))) and holds_values(table, name):
            raise AceError(
                f"There is no column {wanted!r} in {table.source}, but there is {name!r}, which the study does not "
                f"read. If they are the same, rename it {wanted!r}. If not, remove it."
            )


def _is_slip(one: str, other: str) -> bool:
    """Whether names differ by two letters swapped, or one dropped, added or changed.

    Short names, first letters and digits tell real measures apart: sbp and dbp, height and weight, cd4 and cd8.
    """
    if one == other:
        return bool(one)
    start, longest = len(commonprefix([one, other])), max(len(one), len(other))  # noqa: RUF071
    end = len(commonprefix([one[start:][::-1], other[start:][::-1]]))  # noqa: RUF071
    short, long = sorted((name[start : len(name) - end] for name in (one, other)), key=len)
    if longest < 4 or not (short + long).isalpha():
        return False
    if len(long) == 2:
        return short == long[::-1]
    return len(long) == 1 and start > 0 and (not short or longest >= 6)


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
