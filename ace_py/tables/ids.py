"""Ids that differ only as software or a typist changes them, and so are probably one person's."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal

from ace_py.tables.cells import as_key
from ace_py.tables.table import Table

_WHOLE_NUMBER = re.compile(r"-?\d+([.,]0+)?|\d(\.\d+)?e\+\d\d")


def id_key(id: str) -> str:
    """One form for A7 and a7, and for 7, 7.0 (from pandas), 007 (before a spreadsheet) and 7e+00 (from R)."""
    key = id.lower() if id.isascii() and " " not in id else as_key(id)
    if (key.isdigit() and key[0] != "0") or not _WHOLE_NUMBER.fullmatch(key):
        return key
    return re.sub(r"\.0+$", "", f"{Decimal(key.replace(',', '.')):f}")


def check_new_ids(
    table: Table, column: str, ids: Sequence[str], new: Sequence[str], known_as: Callable[[str], str | None]
) -> None:
    """Refuses one of the table's `new` ids that is another spelling of a known id, or of one beside it."""
    given = set(ids)
    seen: dict[str, str] = {}
    for id in new:
        key = id_key(id)
        known = known_as(key)
        other = known or seen.setdefault(key, id)
        # Software drops the leading zeros of a whole column, so 007 and 7 side by side are two units.
        if other != id and not (other in given and (id + other).isdigit()):
            where = "the study already has a unit" if known else "there is also a unit"
            raise table.error(
                ids.index(id),
                column,
                f"the id {id!r} is new, but {where} {other!r}. If they are the same unit, write the id as {other!r}, "
                "so that it is not enrolled twice. If not, give it an id that differs in more than letter case or the "
                "way a number is written.",
            )
