"""The types of outcome: what each holds, how it is modelled, and how it is simulated."""

from typing import Any

from ace_py import checks
from ace_py.outcomes.base import BINARY, CONTINUOUS, Outcome
from ace_py.outcomes.count import Count
from ace_py.outcomes.ordinal import Ordinal
from ace_py.outcomes.pseudo import Pairwise, PseudoOutcome
from ace_py.outcomes.time_to_event import TimeToEvent

__all__ = [
    "BINARY",
    "CONTINUOUS",
    "OUTCOMES",
    "Count",
    "Ordinal",
    "Outcome",
    "Pairwise",
    "PseudoOutcome",
    "TimeToEvent",
]

OUTCOMES = {outcome.name: outcome for outcome in (CONTINUOUS, BINARY, Count(), Ordinal(), TimeToEvent())}


def outcome_named(outcome_type: Any) -> Outcome:
    """The type itself, whether it was named or plugged in."""
    if isinstance(outcome_type, Outcome):
        return outcome_type
    return OUTCOMES[checks.one_of("outcome_type", outcome_type, OUTCOMES)]
