"""How many more units a study needs."""

from math import ceil

from ace_py.decisions import checks
from ace_py.decisions.engine import Engine
from ace_py.decisions.estimators import estimates
from ace_py.decisions.sources import with_contrasts
from ace_py.errors import AceError

_MOST_NARROWING = 1e4
"""It would take a hundred million times the outcomes."""


def units_needed(engine: Engine, width: float, level: float = 0.95) -> int | None:
    """About how many more outcomes bring the widest interval down to `width`, or None if that is out of reach.

    The width is taken to fall as 1/sqrt(n). That is right where noise dominates, and cautious where it does not.
    """
    if checks.number("width", width) == 0:
        raise AceError("width must be above 0.")
    now = max(effect.upper - effect.lower for effect in estimates(engine, level))
    if now > width * _MOST_NARROWING:
        return None
    records = engine.records
    more = max(ceil(len(with_contrasts(records, records.told)) * ((now / width) ** 2 - 1)), 0)
    in_reach = not engine.design.chooses or more <= records.free.sum() + len(records.pending)
    return more if in_reach else None
