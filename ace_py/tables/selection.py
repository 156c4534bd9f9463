"""Which columns are covariates when the design does not name them."""

import re
from collections.abc import Collection

import numpy as np

from ace_py.errors import AceError
from ace_py.tables.cells import as_key
from ace_py.tables.table import Table

NEVER_COVARIATES = frozenset({"outcome", "arm", "probability", "propensity", "weights", "cost"})
"""`weight` is absent, since it is usually a body's. A column that the design names for weights is left out anyway."""

_PERSONAL = frozenset({"name", "surname", "forename", "firstname", "lastname", "fullname", "initials", "email"})
_IDENTIFYING = frozenset({"id", "pid", "pidnum", "uid", "uuid", "identifier", "mrn", "ssn", "phone", "address"})
_NAME_OF_A_PERSON = re.compile(r"((first|last|full|given|family|patient|participant|subject) ?)?name|surname|e ?mail")
_ROWS_TO_JUDGE = 20


def default_covariates(table: Table, taken: Collection[str]) -> list[str]:
    """Every column but those `taken` for another job. One that identifies people is refused."""
    skipped = NEVER_COVARIATES | {as_key(name) for name in taken}
    names = [name for name in table.names if as_key(name) not in skipped]
    for name in names:
        if _identifies(table, name):
            raise AceError(
                f"Column {name!r} of {table.source} looks like a name or a second id, so it cannot be a covariate by "
                "default. Remove it, make it the id (--id, or id=), or list the covariates (--covariates, or "
                "covariates=)."
            )
    return names


def _identifies(table: Table, name: str) -> bool:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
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
